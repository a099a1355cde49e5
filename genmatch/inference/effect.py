"""What an analysis returns: one contrast's `Effect`, and the effects of arms, outcomes and subgroups."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genmatch.presentation.tables import for_notebook, of_estimates, rounding
from genmatch.results.design import Inference

Method = Literal[Inference, "subsampling"]
Target = Literal["population", "sample"]


@dataclass(frozen=True, kw_only=True)
class ErrorMethod:
    """How a standard error was computed."""

    kind: Method | Literal["influence"] = "influence"
    target: Target = "population"
    in_sets: bool = False  # Influence values were summed within matched sets.
    cluster: Hashable = None
    n_clusters: int = 0
    survey_strata: Hashable = None
    n_strata: int = 0
    local_variance: bool = False  # Abadie and Imbens' variances come from neighbours,
    corrected: bool = False  # and allow for the regression.
    score: Literal["known", "estimated"] | None = None  # How a propensity score was taken
    n_subsamples: int = 0
    n_imputations: int = 1

    def __str__(self) -> str:
        variance = "local" if self.local_variance else "constant"
        name = {
            "influence": "influence values",
            "abadie_imbens": f"Abadie-Imbens, {self.target}, {variance} variance",
            "clustered": "weighted regression, clustered on the matched set",
            "regression": "weighted regression, HC3",
            "subsampling": f"subsampling, {self.n_subsamples} draws",
        }[self.kind]
        details = {
            "summed within matched sets": self.in_sets,
            f"in {self.n_clusters:,} clusters of {self.cluster}": self.n_clusters,
            f"in {self.n_strata:,} survey strata of {self.survey_strata}": self.n_strata,
            "regression-corrected": self.corrected,
            "taking the score as known": self.score == "known",
            "2016 adjustment": self.score == "estimated",
            "sample": self.target == "sample" and self.kind != "abadie_imbens",
        }
        method = ", ".join([name, *(text for text, holds in details.items() if holds)])
        pooling = f"Rubin's rules over {self.n_imputations} imputations; "
        return pooling + method if self.n_imputations > 1 else method


@dataclass(frozen=True, kw_only=True)
class Effect:
    """An estimated treatment effect.

    Parameters
    ----------
    outcome, contrast, arm, versus
        What is compared and how, between the treated level of the treatment and the controls'.
    estimand
        Whose effect it is; `"FSATT"` and its like mean that focal units were dropped.
    method, error
        How the standard error was computed, in words and as fields.
    estimate, se
        The effect and its standard error, which for a ratio is that of its logarithm.
    unadjusted, bias_adjusted
        The same contrast without bias adjustment, and whether `estimate` has it.
    adjustment
        `"flexible"`, `"linear"`, `"none"`, or the class of the regressor that was given.
    linear
        The same contrast under the linear adjustment. It is NaN without adjustment, and where
        that adjustment would give an impossible risk or ratio.
    treated_mean, control_mean
        The target's mean outcome, or risk, with treatment and without, adjusted as `estimate` is.
    level, df
        The coverage of `ci`, and its degrees of freedom, which published formulas take as infinite.
    concerns
        Reasons for caution: the matching's, and then the estimate's own, such as adjustments that
        disagree or a model that extrapolates.
    restarts
        After a search with restarts, the estimate that each leads to, this one first.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> effect = genmatch.estimate(genmatch.match(sample), "re78")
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
    arm: str = "treated"
    versus: str = "control"
    error: ErrorMethod = ErrorMethod()
    restarts: tuple[float, ...] = ()

    @property
    def restart_sd(self) -> float:
        """The SD of `restarts`, on the scale of `se`: how far the seed alone moves the estimate."""
        values = np.log(self.restarts) if self.is_ratio else self.restarts
        return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

    @property
    def is_ratio(self) -> bool:
        return self.contrast.endswith("ratio")

    @property
    def difference(self) -> float:
        """The estimate on the scale of `se`: for a ratio, its logarithm."""
        return float(np.log(self.estimate)) if self.is_ratio else self.estimate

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
        if self.se == 0:
            return float(self.difference == 0)
        return float(2 * special.stdtr(self.df, -abs(self.difference / self.se)))

    def _repr_html_(self) -> str:
        table = of_estimates(pd.DataFrame([effect_row(self)], [self.contrast]), self.level)
        details = repr(self).split("\n", 2)[2]  # The table has the first two lines.
        return for_notebook(f"{self.estimand} on {self.outcome}; {details}", table)

    def __repr__(self) -> str:
        shown, scale = rounding((self.estimate, *self.ci)), " of the log" if self.is_ratio else ""
        freedom = f", on {self.df:,.0f} degrees of freedom" if np.isfinite(self.df) else ""
        lines = [
            f"{self.estimand} on {self.outcome}, {self.contrast}: {shown(self.estimate)}",
            f"{100 * self.level:g}% interval {' to '.join(map(shown, self.ci))}{freedom}",
            f"treated level {self.arm}, against {self.versus}",
            f"standard error{scale} {self.se:.4g} ({self.method})",
        ]
        if len(self.restarts) > 1:
            lines.append(f"SD{scale} over {len(self.restarts)} restarts {self.restart_sd:.4g}")
        if np.isfinite(self.treated_mean):
            means = self.treated_mean, self.control_mean
            treated, control = map(rounding(means), means)
            lines.append(f"mean with treatment {treated}, and without {control}")
        if self.bias_adjusted:
            plain = f"without bias adjustment {shown(self.unadjusted)}"
            linear = f"; with the linear one {shown(self.linear)}" if self.has_linear else ""
            lines.append(f"{self.adjustment} adjustment; {plain}{linear}")
        return "\n".join([*lines, *self.concerns])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ArmEffects:
    """Every contrast of the arms on one outcome, all for the same target.

    Parameters
    ----------
    outcome, estimand, contrast, method, adjustment, level, concerns
        As in `Effect`.
    table
        `estimate`, `se`, `low`, `high` and `p_value`, by `arm` and `versus`, later level first.
    effects
        The same contrasts, each as an `Effect`.
    covariance
        Their covariance matrix. It and `se` are of logarithms for ratios.
    means
        The target's mean outcome under each arm: its `estimate` and `se`.
    joint_test
        Wald's test that all arms are equal: the F `statistic`, on `df` and `df_denominator`
        degrees of freedom, and its `p_value`.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    >>> effects = genmatch.Arms(data, "arm", ["age", "educ"]).match().estimate("re78")
    >>> int(effects.joint_test["df"])
    2
    """

    outcome: Hashable
    estimand: str
    contrast: str
    method: str
    adjustment: str
    level: float
    table: pd.DataFrame
    effects: dict[tuple[Hashable, Hashable], Effect]
    covariance: pd.DataFrame
    means: pd.DataFrame
    joint_test: pd.Series
    concerns: tuple[str, ...]

    @property
    def description(self) -> str:
        """What the table holds, and the joint test, in words."""
        test, scale = self.joint_test, " of the logs" if self.contrast.endswith("ratio") else ""
        return (
            f"{self.estimand} on {self.outcome}: {self.contrast}, with {100 * self.level:g}% "
            f"intervals. Bias adjustment: {self.adjustment}. Standard errors{scale}: {self.method}. "
            f"Test that all arms are equal: F({test['df']:.0f}, {test['df_denominator']:.0f}) = "
            f"{test['statistic']:.3g}, p = {test['p_value']:.3g}."
        )

    def _repr_html_(self) -> str:
        text = "\n".join([self.description, *self.concerns])
        return for_notebook(text, of_estimates(self.table, self.level))

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(), self.description, *self.concerns])


class Key(NamedTuple):
    """`by` and `subgroup` are None for everybody."""

    outcome: Hashable
    by: Hashable
    subgroup: Hashable
    arm: Hashable
    versus: Hashable


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimates:
    """Everything that one analysis found, pooled over any imputations.

    A contrast that could not be estimated has no effect, and a row of NaN in the `table`. `results`
    and `further` are by outcome, for everybody. `concerns` include the `failures`.
    """

    table: pd.DataFrame
    effects: dict[Key, Effect] = field(default_factory=dict)
    results: dict[Hashable, Effect | ArmEffects] = field(default_factory=dict)
    further: dict[Hashable, Any] = field(default_factory=dict)
    concerns: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()


def effect_row(effect: Effect) -> dict[str, object]:
    row = effect.estimate, effect.se, *effect.ci, effect.p_value
    spread: dict[str, object] = {"restart_sd": effect.restart_sd} if effect.restarts else {}
    return dict(zip(("estimate", "se", "low", "high", "p_value"), row, strict=True)) | spread
