"""`estimate`: the treatment effect in a matched sample, by the method that fits its design."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from genmatch.inference import contrasts
from genmatch.inference.abadie_imbens import as_published
from genmatch.inference.concerns import concerns_about
from genmatch.inference.estimator import Estimator
from genmatch.inference.influence import Sampling
from genmatch.inference.options import BiasAdjust, Contrast, EstimateOptions, Method, Target
from genmatch.inference.outcome import outcome_values
from genmatch.results.match import Match, Matched, as_match
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import strict
from genmatch_core.progress import showing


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
    adjustment
        `"flexible"`, `"linear"`, `"none"`, or the class of the regressor that was given.
    linear
        The same contrast under the linear adjustment. It is NaN without adjustment, and where
        that adjustment would give an impossible risk or ratio.
    treated_mean, control_mean
        The target's mean outcome, or risk, with treatment and without, adjusted as `estimate` is.
    df
        The degrees of freedom of the interval and the p-value; infinite for the published formulas.
    concerns
        Reasons for caution, such as adjustments that disagree or a model that extrapolates.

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
    adjustment: str = "none"
    linear: float = np.nan
    treated_mean: float = np.nan
    control_mean: float = np.nan
    df: float = np.inf
    concerns: tuple[str, ...] = ()

    @property
    def is_ratio(self) -> bool:
        return self.contrast.endswith("ratio")

    @property
    def has_linear(self) -> bool:
        """Whether `linear` is a number that says something besides `estimate`."""
        return self.adjustment != "linear" and bool(np.isfinite(self.linear))

    @property
    def ci(self) -> tuple[float, float]:
        """The confidence interval at `level`, on the log scale for a ratio."""
        margin = float(special.stdtrit(self.df, (1 + self.level) / 2)) * self.se
        if self.is_ratio:
            factor = float(np.exp(min(margin, 700)))
            return self.estimate / factor, self.estimate * factor
        if self.contrast == "risk difference" and np.isfinite(self.df):
            return max(self.estimate - margin, -1.0), min(self.estimate + margin, 1.0)
        return self.estimate - margin, self.estimate + margin

    @property
    def p_value(self) -> float:
        """The two-sided p-value of no effect."""
        distance = np.log(self.estimate) if self.is_ratio else self.estimate
        if self.se == 0:
            return float(distance == 0)
        return float(2 * special.stdtr(self.df, -abs(distance / self.se)))

    def __repr__(self) -> str:
        low, high = self.ci
        scale = " of the log" if self.is_ratio else ""
        freedom = f", on {self.df:,.0f} degrees of freedom" if np.isfinite(self.df) else ""
        lines = [
            f"{self.estimand} on {self.outcome}, {self.contrast}: {self.estimate:.6g}",
            f"standard error{scale} {self.se:.4g} ({self.method})",
            f"{100 * self.level:g}% interval {low:.6g} to {high:.6g}{freedom}",
        ]
        if np.isfinite(self.treated_mean):
            lines.append(
                f"mean with treatment {self.treated_mean:.6g}, and without {self.control_mean:.6g}"
            )
        if self.bias_adjusted:
            linear = f"; with the linear one {self.linear:.6g}" if self.has_linear else ""
            lines.append(
                f"{self.adjustment} adjustment; without bias adjustment {self.unadjusted:.6g}{linear}"
            )
        return "\n".join([*lines, *self.concerns])


@strict
@showing("Estimating the effect")
def estimate(
    matched: Matched,
    outcome: Hashable,
    *,
    bias_adjust: BiasAdjust = None,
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
        How to correct for the differences in covariates that matching leaves. The default is
        `"flexible"`: a mixture of ridge, kernel and boosted models of the outcome. `True` or
        `"linear"` is the regression of Abadie and Imbens (2011), and is the default where
        `variance_neighbors` or `method` asks for a published formula. A scikit-learn regressor is
        cloned, seeded and cross-fitted. `False` makes no correction.
    variance_neighbors
        How many own-group neighbours give each unit's outcome variance in the Abadie-Imbens
        standard error; 0 assumes one constant variance. A count gives the published formula. The
        linear adjustment's default is two neighbours, with a correction for its own noise.
    target
        Whether the error is about the effect in the `"population"` or in this `"sample"`.
    contrast, quantile
        The `"difference"` or `"ratio"` of means, which for a 0/1 outcome are risks; their
        `"odds_ratio"`; the difference at a `"quantile"`; or the difference in `"sd"`.
    method
        By default the error comes from influence values, which allow for the sample's `cluster`
        and `survey_strata`. Without those, the linear adjustment and none take the design's
        published formula: `"abadie_imbens"` with replacement; `"clustered"` on the matched set,
        which is no cluster of the data, without replacement; and robust `"regression"` for strata
        and weights. `"subsampling"` matches again on parts of the sample.
    level
        The coverage of `Effect.ci`.
    n_subsamples, seed
        How many parts subsampling draws; and the seed of those and of the models' folds.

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
    matched = checked_options(as_match(matched), options)
    return effect_of(Estimator(matched, outcome_values(matched, outcome), options), outcome)


def rehearse(matched: Match, outcome: Hashable, options: EstimateOptions) -> None:
    """Raise what `estimate` would, without the work that cannot fail: models and most subsamples."""
    if options.method == "subsampling":
        options = replace(options, n_subsamples=2)
    matched = checked_options(matched, options)
    estimator = Estimator(matched, outcome_values(matched, outcome), options)
    if options.adjustment == "flexible" and options.method is None:
        Sampling.of(matched)
    else:
        estimator.inferred()


def checked_options(matched: Match, options: EstimateOptions) -> Match:
    """The matching as the options need it. Those that cannot act on it are refused."""
    matched = matched if options.variance_neighbors is None else as_published(matched)
    for name, needed in options.idle(matched).items():
        raise OptionError(
            Option(name), " cannot act on this estimate, whose standard error is of the kind "
            f"{options.method_for(matched)!r}. Leave it out, or pass ", needed, ".",
        )  # fmt: skip
    if options.method == "clustered" and matched.sample.cluster is None:
        warn(
            Option("method", options.method), " clusters on the matched sets alone. If units were "
            "sampled or treated in clusters, such as schools, name their column in ",
            Option("cluster", python="Sample(cluster=...)"), ".",
        )  # fmt: skip
    return matched


def effect_of(estimator: Estimator, outcome: Hashable) -> Effect:
    """The result of an estimator, whose outcome has this name."""
    matched, options = estimator.matched, estimator.options
    value, se, df, method = estimator.inferred()
    if np.isnan(se) or min(matched.n_treated, matched.n_controls) < 2:
        se = np.nan
        warn("There are too few matched units for a standard error, so it is NaN.")

    def shown(value: float) -> float:
        return float(np.exp(value)) if options.contrast.endswith("ratio") else value

    adjustment: str = options.adjustment
    treated_mean, control_mean = map(float, estimator.outcome_means)
    return Effect(
        outcome=outcome,
        estimand=matched.estimand,
        contrast=contrasts.label(options.contrast, estimator.is_binary, options.quantile),
        estimate=shown(value),
        se=se,
        unadjusted=shown(estimator.contrast_of(estimator.plain.means(estimator.outcome))),
        level=options.level,
        bias_adjusted=adjustment != "none",
        method=method,
        adjustment=type(options.bias_adjust).__name__ if adjustment == "regressor" else adjustment,
        linear=np.nan
        if adjustment == "none"
        else shown(estimator.contrast_of(estimator.linear_means)),
        treated_mean=treated_mean,
        control_mean=control_mean,
        df=df,
        concerns=tuple(concerns_about(estimator, se)),
    )
