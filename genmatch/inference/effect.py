"""`estimate`: the treatment effect in a matched sample, by the method that fits its design."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from scipy import special

from genmatch.distance.neighbours.index import MOST_LINKS
from genmatch.inference import contrasts
from genmatch.inference.abadie_imbens import abadie_imbens, as_published
from genmatch.inference.adjustment import squared_predictions
from genmatch.inference.estimated_score import with_estimated_score
from genmatch.inference.options import Contrast, EstimateOptions, Method, Target
from genmatch.inference.outcome import Estimated, Settings, outcome_values
from genmatch.inference.regression import clustered, robust
from genmatch.inference.subsampling import subsampled_se
from genmatch.results.design import Inference
from genmatch.results.match import Match, Matched, as_match
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import strict

DEFAULT_NEIGHBOURS = 2


@dataclass(frozen=True, kw_only=True)
class Effect:
    """An estimated treatment effect.

    Parameters
    ----------
    outcome
        The outcome's column.
    estimand
        Whose effect it is; `"FSATT"` and its like mean that focal units were dropped.
    contrast, method
        What is compared, and how the standard error was computed.
    estimate, se
        The effect and its standard error, which for a ratio is that of its logarithm.
    unadjusted, bias_adjusted
        The same contrast without bias adjustment, and whether `estimate` has it.
    level
        The coverage of `ci`.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> effect = genmatch.estimate(matched, "re78")
    >>> effect.contrast, effect.ci[0] < effect.estimate < effect.ci[1]
    ('difference in means', True)
    """

    outcome: Hashable
    estimand: str
    contrast: str
    estimate: float
    se: float
    unadjusted: float
    level: float
    bias_adjusted: bool
    method: str

    @property
    def is_ratio(self) -> bool:
        return self.contrast.endswith("ratio")

    @property
    def ci(self) -> tuple[float, float]:
        """The normal confidence interval at `level`, on the log scale for a ratio."""
        margin = NormalDist().inv_cdf((1 + self.level) / 2) * self.se
        if self.is_ratio:
            return self.estimate / float(np.exp(margin)), self.estimate * float(np.exp(margin))
        return self.estimate - margin, self.estimate + margin

    @property
    def p_value(self) -> float:
        """The two-sided p-value of no effect."""
        distance = np.log(self.estimate) if self.is_ratio else self.estimate
        if self.se == 0:
            return float(distance == 0)
        return float(2 * special.ndtr(-abs(distance / self.se)))

    def __repr__(self) -> str:
        low, high = self.ci
        scale = " of the log" if self.is_ratio else ""
        return (
            f"{self.estimand} on {self.outcome}, {self.contrast}: {self.estimate:.6g}\n"
            f"standard error{scale} {self.se:.4g} ({self.method})\n"
            f"{100 * self.level:g}% interval {low:.6g} to {high:.6g}"
        )


@strict
def estimate(
    matched: Matched,
    outcome: Hashable,
    *,
    bias_adjust: bool = True,
    variance_neighbors: int | None = None,
    target: Target = "population",
    contrast: Contrast = "difference",
    quantile: float = 0.5,
    method: Method | None = None,
    level: float = 0.95,
    n_subsamples: int = 200,
    seed: int = 0,
) -> Effect:
    """Estimate the effect of treatment on an outcome.

    Parameters
    ----------
    matched
        A `Match`, or a search's result.
    outcome
        A column of the sample's data. It may be missing only in rows that are unused.
    bias_adjust
        Correct, by linear regression, for the differences in covariates that matching leaves
        (Abadie and Imbens 2011).
    variance_neighbors
        How many own-group neighbours give each unit's outcome variance in the Abadie-Imbens
        standard error; 0 assumes one constant variance. A count gives the published formula. The
        default is two neighbours, with a correction for the noise of the bias adjustment.
    target
        Whether the error is about the effect in the `"population"` or in this `"sample"`.
    contrast, quantile
        The `"difference"` or `"ratio"` of means, which for a 0/1 outcome are risks; the difference
        at a `"quantile"`; or the difference in `"sd"`.
    method
        By default `"abadie_imbens"` with replacement, adjusted for an estimated propensity score;
        `"clustered"` on the matched set without replacement; and robust `"regression"` for strata
        and weights. `"subsampling"` matches again on parts of the sample.
    level
        The coverage of `Effect.ci`.
    n_subsamples, seed
        How many parts subsampling draws, and from which seed.

    Returns
    -------
    Effect
        The estimate, with its standard error, interval and p-value.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> round(genmatch.estimate(matched, "re78", bias_adjust=False).estimate)
    1705
    """
    options = EstimateOptions(
        bias_adjust=bias_adjust, variance_neighbors=variance_neighbors, target=target,
        contrast=contrast, quantile=quantile, method=method, level=level,
        n_subsamples=n_subsamples, seed=seed,
    )  # fmt: skip
    matched = as_match(matched) if variance_neighbors is None else as_published(as_match(matched))
    values, sample = outcome_values(matched, outcome), matched.sample
    chosen = options.method_for(matched)
    for name, needed in options.idle(matched).items():
        raise OptionError(
            Option(name), " cannot act on this estimate, whose standard error is of the kind "
            f"{chosen!r}. Leave it out, or pass ", needed, ".",
        )  # fmt: skip
    if variance_neighbors:
        _require_neighbours(matched, values, variance_neighbors)
    weighted = values, matched.unit_weights, sample.treated
    is_binary = np.isin(values[matched.unit_weights > 0], (0, 1)).all()
    regressors = sample.covariates.values if bias_adjust else None
    if regressors is not None and (is_binary or contrast in ("quantile", "sd")):
        regressors = np.hstack(
            [regressors, squared_predictions(regressors, values, _supplying(matched))]
        )
    settings = Settings(
        regressors=regressors,
        variance_neighbors=DEFAULT_NEIGHBOURS if variance_neighbors is None else variance_neighbors,
        of_population=target == "population",
        corrected=variance_neighbors is None and regressors is not None,
    )
    estimator = matched.design.inference(matched.pairing) if chosen == "subsampling" else chosen

    def point(of: Match, transformed: Floats, units: Ints | slice = slice(None)) -> float:
        own = None if regressors is None else regressors[units]
        quick = replace(settings, regressors=own, variance_neighbors=0, of_population=False)
        return _difference(of, transformed[units], quick, estimator).estimate

    if contrast == "ratio":
        linear = contrasts.log_ratio(*weighted, lambda part: point(matched, part))
        label = "risk ratio" if is_binary else "mean ratio"
    elif contrast == "quantile":
        linear = contrasts.quantile_difference(*weighted, quantile)
        label = f"difference at the {quantile:g} quantile"
    elif contrast == "sd":
        linear, label = contrasts.sd_difference(*weighted), "difference in SD"
    else:
        linear = contrasts.difference(*weighted)
        label = "risk difference" if is_binary else "difference in means"

    effect, se, described = _difference(matched, linear.outcome, settings, estimator)
    if chosen == "subsampling":
        se = subsampled_se(
            matched,
            linear.outcome,
            lambda of, units: point(of, linear.outcome, units),
            n_subsamples,
            seed,
        )
        described = f"subsampling, {n_subsamples} draws"
    if np.isnan(se) or min(matched.n_treated, matched.n_controls) < 2:
        se = np.nan
        warn("There are too few matched units for a standard error, so it is NaN.")
    finish = np.exp if contrast == "ratio" else float
    return Effect(
        outcome=outcome,
        estimand=matched.estimand,
        contrast=label,
        estimate=float(finish(linear.offset + effect)),
        se=se,
        unadjusted=float(finish(linear.unadjusted)),
        level=level,
        bias_adjusted=bool(bias_adjust),
        method=described,
    )


def _supplying(matched: Match) -> list[Flags]:
    """The groups from which matches come."""
    treated = matched.sample.treated
    return {"ATT": [~treated], "ATC": [treated], "ATE": [treated, ~treated]}[
        matched.requested_estimand
    ]


def _require_neighbours(matched: Match, values: Floats, n_neighbours: int) -> None:
    most = min(int((group & ~np.isnan(values)).sum()) - 1 for group in _supplying(matched))
    most = min(most, MOST_LINKS // len(values))
    if n_neighbours > max(most, DEFAULT_NEIGHBOURS):
        raise OptionError(
            Option("variance_neighbors"),
            f" can be at most {most:,} in a sample of this size, not {n_neighbours:,}. For one "
            "variance in the whole sample, pass 0.",
        )


def _difference(
    matched: Match, outcome: Floats, settings: Settings, method: Inference
) -> Estimated:
    if method != "abadie_imbens":
        return (robust if method == "regression" else clustered)(matched, outcome, settings)
    on_score = matched.design.matches_on_score
    return (with_estimated_score if on_score else abadie_imbens)(matched, outcome, settings)
