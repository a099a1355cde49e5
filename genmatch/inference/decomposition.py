"""The effect on all focal units, split into its feasible and non-feasible parts."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from genmatch.inference.adjustment import linear_fit
from genmatch.inference.effect import Effect, estimate
from genmatch.inference.outcome import outcome_values, warn_unreached
from genmatch.presentation.tables import significant
from genmatch.results.match import Match
from genmatch_core.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class Decomposition:
    """overall = feasible_share × feasible + (1 − feasible_share) × non_feasible.

    This is equation 1 of King, Lucas and Nielsen (2017). Only `feasible` rests on matching;
    `non_feasible` rests on the model that `extrapolation` states, and is NaN if nobody was dropped.
    """

    feasible: Effect
    non_feasible: float
    feasible_share: float
    overall: float
    extrapolation: str

    def __str__(self) -> str:
        return (
            f"The matched {self.feasible_share:.1%} of the focal units have an effect of "
            f"{significant(self.feasible.estimate)}. For the rest it is "
            f"{significant(self.non_feasible)}, extrapolated by "
            f"{self.extrapolation}. Together that is "
            f"{significant(self.overall)}."
        )


def decompose(matched: Match, outcome: Hashable, **options: Any) -> Decomposition:
    """Split SATT, or SATC, into the effect on the units that remain and on those that left.

    The options are those of `estimate`. Rows dropped as incomplete are outside the sample, and so
    outside both parts.
    """
    feasible = estimate(matched, outcome, **options)
    if matched.requested_estimand == "ATE" or options.get("contrast", "difference") != "difference":
        raise OptionError("Only a difference in means, for ATT or ATC, splits into two parts.")
    sample = matched.sample
    focal = sample.to_balance(matched.requested_estimand).focal
    left = focal & (matched.unit_weights == 0)
    values = outcome_values(matched, outcome, needed=left)
    share, non_feasible = 1 - sample.weights[left].sum() / sample.weights[focal].sum(), np.nan
    informative = ~focal & ~np.isnan(values)
    if left.any():
        weights = sample.weights * informative, sample.weights * left
        fit = linear_fit(sample.covariates.values, np.nan_to_num(values), *weights)
        warn_unreached(sample, fit.unreached)
        gap = np.average((values - fit.fitted)[left], weights=sample.weights[left])
        non_feasible = float(gap if matched.requested_estimand == "ATT" else -gap)
    others = "controls" if matched.requested_estimand == "ATT" else "treated units"
    return Decomposition(
        feasible=feasible,
        non_feasible=non_feasible,
        feasible_share=float(share),
        overall=float(share * feasible.estimate + (1 - share) * np.nan_to_num(non_feasible)),
        extrapolation=(
            f"a linear regression of the outcome on the covariates, fitted to the "
            f"{informative.sum()} {others} with an outcome"
        ),
    )
