"""What a covariate that was left out could do to an estimate.

An estimate Σ v y has the Riesz representer α = n v. A covariate that explains the share R²y of the
outcome's residual variance σ², and the share R²α of the α that would adjust for it too, biases the
estimate by at most √(σ² E α²) √(R²y R²α / (1 − R²α)) (Chernozhukov, Cinelli, Newey, Sharma and
Syrgkanis).
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genmatch.data.named import term_named
from genmatch.inference.effect import Effect
from genmatch.inference.estimator import Estimator
from genmatch.inference.findings import Findings
from genmatch.inference.outcome import Link
from genmatch.presentation import drawing, tables
from genmatch.presentation.drawing import Axes
from genmatch_core.arrays import Floats
from genmatch_core.errors import OptionError
from genmatch_core.options import strict

Share = float | Floats
SHARES = ["outcome_share", "treatment_share"]
STRENGTHS = ["robustness_value", "robustness_value_interval", "e_value", "e_value_interval"]
# The log of a risk ratio is about this multiple of a standardised difference (VanderWeele and Ding).
LOG_RISK_PER_SD = 0.91


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity:
    """How strong a hidden covariate would have to be to explain an effect away.

    Parameters
    ----------
    effect
        The difference in means, or the hazard ratio, that is at stake.
    robustness_value, robustness_value_interval
        The share of the residual variance of both outcome and treatment that the covariate must
        explain to take the estimate, or its interval, to 0. They are NaN for a ratio of rates.
    e_value, e_value_interval
        The risk ratio by which it must be tied to both to do the same.
    scale, shares
        √(σ² E α²); and the shares that a hidden covariate would explain, were it as strong as each
        measured one. For a partial R² that is R² / (1 − R²), and at most 1.
    table
        Rosenbaum's bounds, or None. By `gamma`: the least and greatest p-value of no effect and,
        for pairs whose outcome is not binary, Hodges-Lehmann estimate of a constant effect.
    critical_gamma
        The Γ at which the greatest p-value reaches `alpha`; 1 if it does so without any bias.
    direction
        1 if the test finds the treated's outcomes higher, −1 if lower, and 0 if neither. It sees
        the unadjusted differences, so an adjusted estimate can have the other sign.
    alternative, alpha, test, n_pairs
        What was tested, at which level, how, and on how many pairs or sets.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.sensitivity(genmatch.match_optimal(sample), "re78").test
    'Wilcoxon signed-rank'
    """

    effect: Effect
    robustness_value: float = np.nan
    robustness_value_interval: float = np.nan
    e_value: float
    e_value_interval: float
    scale: float = np.nan
    shares: pd.DataFrame | None = None
    table: pd.DataFrame | None = None
    critical_gamma: float = np.nan
    direction: int = 0
    alternative: str = "two-sided"
    alpha: float = 0.05
    test: str = ""
    n_pairs: int = 0

    def bounds(self, outcome_share: Share, treatment_share: Share) -> dict[str, Any]:
        """The least and greatest estimate, and the interval's ends, under a hidden covariate.

        Parameters
        ----------
        outcome_share, treatment_share
            The shares of residual variance that it explains: numbers, or arrays of them.

        Returns
        -------
        dict
            `estimate_lower`, `estimate_upper`, `low` and `high`.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> bias = genmatch.sensitivity(genmatch.match(sample), "re78")
        >>> bool(bias.bounds(0.2, 0.2)["estimate_lower"] < 0)
        True
        """
        if self.shares is None:
            raise OptionError("A ratio of rates has E-values, and no bounds by variance explained.")
        is_share = (outcome_share >= 0) & (outcome_share <= 1) & (treatment_share >= 0)
        if not np.all(is_share & (treatment_share < 1)):
            raise OptionError("Each share must lie from 0 to 1, and the treatment's below 1.")
        bias = self.scale * np.sqrt(outcome_share * treatment_share / (1 - treatment_share))
        estimate, (low, high) = self.effect.estimate, self.effect.ci
        ends = {"low": low - bias, "high": high + bias}
        return {"estimate_lower": estimate - bias, "estimate_upper": estimate + bias, **ends}

    @property
    def benchmarks(self) -> pd.DataFrame:
        """By covariate, strongest first: its `shares`, and the `bounds` under a hidden one like it."""
        table = pd.DataFrame(self.shares, columns=SHARES)
        return table.assign(**self.bounds(*table.to_numpy().T)).sort_values("estimate_lower")

    @strict
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw contours of the estimate at its worst, with the five strongest `benchmarks`."""
        shown, ax = self.benchmarks[SHARES[::-1]].head(), drawing.axes(ax)
        reach = np.maximum(1.3 * shown.max(), max(2 * self.robustness_value, 0.02)).clip(0, 0.99)
        across, up = np.meshgrid(*np.linspace(0, reach, 80).T)
        end = "estimate_lower" if self.effect.estimate > 0 else "estimate_upper"
        worst = self.bounds(up, across)[end]
        for levels, colour in ((8, drawing.GREY), ([0], drawing.VERMILION)):
            ax.contour(across, up, worst, levels, colors=colour, linestyles="solid").clabel()
        for (name, *place), marker in zip(shown.itertuples(), "os^Dv", strict=False):
            ax.plot(*place, marker, color=drawing.BLUE, clip_on=False, label=drawing.literal(name))
        ax.legend(title="As strong as", loc="upper right", framealpha=1)
        ax.set(xlabel="Share of the treatment explained", ylabel="Share of the outcome explained")
        return ax

    def _repr_html_(self) -> str:
        strengths = pd.DataFrame([vars(self)], [self.effect.outcome], STRENGTHS).dropna(axis=1)
        bounds = [] if self.table is None else [self.table]
        return tables.for_notebook(repr(self).partition("\n")[0], strengths, *bounds)

    def __repr__(self) -> str:
        strengths = ", ".join(f"{name} {getattr(self, name):.3g}" for name in STRENGTHS)
        lines = [explained_away(self, str(self.effect.outcome)), strengths]
        if self.table is not None:
            lines += [f"critical_gamma {self.critical_gamma:.3g} ({self.test})", str(self.table)]
        return "\n".join(lines)


def explained_away(found: Sensitivity, subject: str, shown: Callable[[Hashable], str] = str) -> str:
    """One sentence on what it would take. `shown` gives a covariate's name."""
    needs = f"be tied to both treatment and outcome by a risk ratio of {found.e_value:.2f} (the E-value)"
    if found.shares is not None:
        name, strongest = next(found.benchmarks.iterrows())
        erases = strongest["estimate_lower"] <= 0 <= strongest["estimate_upper"]
        share = strongest["outcome_share"]
        needs = (
            f"explain {found.robustness_value:.1%} of the remaining variation in both treatment and "
            f"outcome; a hidden one as strong as {shown(name)}, the strongest measured, would explain "
            f"{strongest['treatment_share']:.1%} of the treatment's and "
            f"{'up to all' if share >= 1 else f'{share:.1%}'} of the outcome's, and the two together "
            f"{'could' if erases else 'could not'} erase the effect"
        )
    low, high = found.effect.ci
    already = ", whose interval already includes no effect" * (low <= found.effect.is_ratio <= high)
    return f"To explain away the estimate for {subject}{already}, a hidden covariate must {needs}."


def robustness(
    effect: Effect, ratios: Floats, scale: float = np.nan, shares: pd.DataFrame | None = None
) -> Sensitivity:
    """`ratios` are the effect and the ends of its interval, as risk ratios."""
    with np.errstate(divide="ignore", invalid="ignore"):
        strong = np.exp(_from_zero(*np.log(ratios)))
        needed = 2 / (1 + np.hypot(1, 2 * scale / _from_zero(*with_ends(effect))))
    values = *needed, *(strong + np.sqrt(strong * (strong - 1)))
    strengths: dict[str, Any] = dict(zip(STRENGTHS, map(float, values), strict=True))
    return Sensitivity(effect=effect, scale=scale, shares=shares, **strengths)


def with_ends(effect: Effect) -> Floats:
    return np.array([effect.estimate, *effect.ci])


def _from_zero(estimate: float, low: float, high: float) -> Floats:
    """How far an estimate, and its interval, lie from 0."""
    return np.array([abs(estimate), np.max([low, -high, 0])])


def sensitivities(findings: Findings) -> list[Sensitivity]:
    """One for each contrast. Quantiles and SDs have none, and a ratio of rates only its E-values."""
    outcome, adjustment = findings.each[0].outcome, findings.each[0].options.spelled_adjustment
    if not outcome.is_mean:
        return [robustness(one, with_ends(one)) for one in findings.effects if one.is_ratio]

    def compared_by(link: Link) -> list[Effect]:
        if link == outcome.link:
            return findings.effects
        usual = {"bias_adjust": adjustment, "method": None, "variance_neighbors": None}
        return findings.varied(link=link, **usual).effects

    is_ratio = outcome.is_risk or outcome.link == "ratio"
    has_ratio = is_ratio and all(one.means.min() > 0 for one in findings.each)
    found, as_ratios = [], compared_by("ratio") if has_ratio else []
    for at, effect in enumerate(compared_by("difference")):
        scales, sds, shares = zip(*(_exposure(one, at) for one in findings.each), strict=True)
        ratios = with_ends(as_ratios[at]) if has_ratio else np.full(3, np.nan)
        if not is_ratio:
            logs = LOG_RISK_PER_SD * with_ends(effect) / (np.mean(sds) or np.nan)
            ratios = np.exp(logs.clip(-300, 300))
        averaged = pd.concat(shares).groupby(level=0, sort=False).mean()
        found.append(robustness(effect, ratios, float(np.mean(scales)), averaged))
    return found


def _exposure(estimator: Estimator, contrast: int) -> tuple[float, float, pd.DataFrame]:
    """√(σ² E α²), the matched outcomes' SD, and each covariate's shares of σ² and of E α².

    A share is what a covariate's columns and their squares add to a regression within each group.
    In a large group, the units that its model learned from stand for all.
    """
    groups, sample, residuals = estimator.groups, estimator.groups.sample, estimator.residuals
    pair, known = groups.contrasts[contrast], estimator.outcome.known & ~estimator.outcome.outliers
    one, other = (estimator.influenced_means[code].weights for code in pair)
    weights = sample.weights * known / (sample.weights @ known)
    representer = np.divide(one - other, weights, out=np.zeros(len(known)), where=known)
    responses = np.column_stack([np.nan_to_num(estimator.values), representer])
    variances = [np.cov(responses[:, 0], aweights=groups.shares[code], ddof=0) for code in pair]

    values, sources = sample.balance.values[~np.isnan(residuals)], sample.balance.sources
    is_inside = (values > values.min(axis=0)) & (values < values.max(axis=0))
    curved = np.flatnonzero(is_inside.any(axis=0))
    blocks: dict[str, list[int]] = {}
    for place, column in enumerate([*range(len(sources)), *curved]):
        term = term_named(sample, sources[column])
        for name in term.variables if term else [sources[column]]:
            blocks.setdefault(str(name), []).append(place)
    gains, totals = np.zeros((len(blocks), 2)), np.array([0, weights @ representer**2])
    for members in groups.members:
        units = np.flatnonzero(members & ~np.isnan(residuals))
        own = weights[units] * (weights @ members) / weights[units].sum()
        totals[0] += own @ residuals[units] ** 2
        axes = sample.balance.values[units] - sample.balance.values[units[0]]
        axes -= own @ axes / own.sum()
        axes = np.hstack([axes, axes[:, curved] ** 2 - own @ axes[:, curved] ** 2 / own.sum()])
        axes *= np.sqrt(own[:, None] / (own @ axes**2 + 1e-300))
        # The slight ridge lets a category keep all of its levels.
        inverse = np.linalg.inv(axes.T @ axes + 1e-8 * np.eye(axes.shape[1]))
        slopes = inverse @ (axes.T @ (np.sqrt(own[:, None]) * responses[units]))
        for gain, block in zip(gains, blocks.values(), strict=True):
            precision = np.linalg.inv(inverse[block][:, block])
            gain += (slopes[block] * (precision @ slopes[block])).sum(axis=0)
    shares = (gains / np.where(totals > 0, totals, np.inf)).clip(0, [1, 1 - 1e-9])
    table = pd.DataFrame(shares, pd.Index(list(blocks), name="covariate"), SHARES)
    return float(np.sqrt(totals.prod())), float(np.sqrt(np.mean(variances))), table
