"""`estimate`: the treatment effect in a matched sample."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np
from scipy import special

from fitness.core.arrays import Floats
from fitness.core.errors import (
    DataError,
    MatchingWarning,
    OptionError,
    require_choice,
    require_count,
    require_non_negative,
)
from genmatch.data.columns import as_numbers, count_by_group
from genmatch.data.sample import Sample
from genmatch.inference.abadie_imbens import pair_effects, standard_error
from genmatch.inference.regression import regression_effect
from genmatch.matching.result import Match


@dataclass(frozen=True, kw_only=True)
class Effect:
    """An estimated treatment effect.

    Attributes
    ----------
    unadjusted
        The weighted difference in means, without bias adjustment.
    estimand
        Whose effect it is; `"FSATT"` and its like mean that focal units were dropped.
    method
        How the standard error was computed.
    """

    outcome: Hashable
    estimand: str
    estimate: float
    se: float
    unadjusted: float
    level: float
    bias_adjusted: bool
    method: str

    @property
    def ci(self) -> tuple[float, float]:
        """The normal confidence interval at `level`."""
        margin = NormalDist().inv_cdf((1 + self.level) / 2) * self.se
        return self.estimate - margin, self.estimate + margin

    @property
    def p_value(self) -> float:
        """The two-sided p-value of no effect."""
        if self.se == 0:
            return float(self.estimate == 0)
        return float(2 * special.ndtr(-abs(self.estimate / self.se)))

    def __str__(self) -> str:
        low, high = self.ci
        return (
            f"{self.estimand} on {self.outcome}: {self.estimate:.6g} (standard error {self.se:.4g}, "
            f"{100 * self.level:g}% interval {low:.6g} to {high:.6g}; {self.method})"
        )


def estimate(
    matched: Match,
    outcome: Hashable,
    *,
    bias_adjust: bool = True,
    variance_neighbors: int = 2,
    target: Literal["population", "sample"] = "population",
    level: float = 0.95,
) -> Effect:
    """Estimate the effect of treatment on an outcome.

    Pairs get the matching estimator with the standard error of Abadie and Imbens (2006). A
    matching that is only weights gets a weighted regression with robust errors.

    Parameters
    ----------
    outcome
        A column of the sample's data. It may be missing only in rows that are unused.
    bias_adjust
        Correct each match's outcome, by regression, for its covariates' distance from those of
        the unit that it stands in for (Abadie and Imbens 2011).
    variance_neighbors
        How many own-group neighbours give each unit's outcome variance; 0 assumes one constant.
    target
        Whether the error is about the effect in the `"population"` or in this `"sample"`.
    level
        The coverage of `Effect.ci`.
    """
    if not isinstance(matched, Match):
        raise DataError(
            f"Expected a Match, not a {type(matched).__name__}. A search's is result.match."
        )
    require_count("variance_neighbors", variance_neighbors, least=0)
    require_choice("target", target, ("population", "sample"))
    require_non_negative("level", level)
    if not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    values = outcome_values(matched.sample, outcome)
    observed, weights, treated = ~np.isnan(values), matched.unit_weights, matched.sample.treated
    if (gaps := ~observed & (weights > 0)).any():
        raise DataError(
            f"The outcome {outcome!r} is missing for {gaps.sum()} matched units "
            f"({count_by_group(gaps, treated)}). Remove or impute those rows, then match again."
        )
    values = np.nan_to_num(values - values[weights > 0][0])

    if matched.pairing is None:
        point, se = regression_effect(matched, values, bias_adjust)
        method = "weighted regression, HC3"
    else:
        effects = pair_effects(matched, matched.pairing, values, bias_adjust)
        point, of_population = effects.estimate, target == "population"
        se = standard_error(
            matched, matched.pairing, effects, values, observed, variance_neighbors, of_population
        )
        method = (
            f"Abadie-Imbens, {target}, {'local' if variance_neighbors else 'constant'} variance"
        )
    if np.isnan(se) or min(matched.n_treated, matched.n_controls) < 2:
        se = np.nan
        message = "There are too few matched units for a standard error, so it is NaN."
        warnings.warn(message, MatchingWarning, stacklevel=2)
    means = [np.average(values[group], weights=weights[group]) for group in (treated, ~treated)]
    return Effect(
        outcome=outcome,
        estimand=matched.estimand,
        estimate=point,
        se=se,
        unadjusted=float(means[0] - means[1]),
        level=level,
        bias_adjusted=bool(bias_adjust),
        method=method,
    )


def outcome_values(sample: Sample, outcome: Hashable) -> Floats:
    """The units' outcomes, NaN where missing. A column that shaped the design is refused."""
    column = sample.column(outcome)
    if outcome == sample.treatment:
        raise DataError(f"The outcome {outcome!r} is the treatment. Name another column.")
    if outcome in sample.variables:
        raise DataError(
            f"The outcome {outcome!r} is among the covariates, and balancing it would hide the "
            "effect. Remove it from them."
        )
    return as_numbers(column)
