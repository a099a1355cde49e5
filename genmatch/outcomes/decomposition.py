"""The effect on all focal units, split into its feasible and non-feasible parts."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from genmatch.inference.adjustment import linear_fit, warn_unreached
from genmatch.inference.effect import Effect
from genmatch.inference.options import AllEstimateKeywords
from genmatch.inference.reading import outcome_values
from genmatch.outcomes.effects import estimate
from genmatch.presentation.tables import significant
from genmatch.results.match import FOCAL_NOUNS, Match, Matched, as_match
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import forwards_to
from genmatch_core.progress import showing

MEAN_DIFFERENCES = ("difference in means", "risk difference")


@dataclass(frozen=True, kw_only=True)
class Decomposition:
    """overall = feasible_share × feasible + (1 − feasible_share) × non_feasible.

    This is equation 1 of King, Lucas and Nielsen (2017).

    Parameters
    ----------
    feasible, feasible_share
        The effect on the focal units that were matched, and their share. Only this rests on matching.
    non_feasible, extrapolation
        The effect on the others, NaN if there are none, and the model on which it rests.
    overall
        The effect on all focal units.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.decompose(genmatch.match(sample), "re78").feasible_share
    1.0
    """

    feasible: Effect
    non_feasible: float
    feasible_share: float
    overall: float
    extrapolation: str

    def __str__(self) -> str:
        noun = FOCAL_NOUNS[self.feasible.estimand[-3:]]
        feasible, rest = significant(self.feasible.estimate), significant(self.non_feasible)
        return (
            f"The matched {self.feasible_share:.1%} of the {noun} have an effect of {feasible}. For the "
            f"rest it is {rest}, extrapolated by {self.extrapolation}. Together that is "
            f"{significant(self.overall)}."
        )


@forwards_to(estimate)
@showing("Estimating the effect")
def decompose(
    matched: Matched, outcome: Hashable, **options: Unpack[AllEstimateKeywords]
) -> Decomposition:
    """Split SATT, or SATC, into the effect on the units that remain and on those that left.

    Rows dropped as incomplete are outside the sample, and so outside both parts.

    Parameters
    ----------
    matched, outcome, bias_adjust, variance_neighbors, target, contrast, quantile, method, level
        As in `estimate`, which gives the feasible part. The contrast must be the difference.
    n_subsamples, seed
        The same.

    Returns
    -------
    Decomposition
        Both parts, and their weighted mean.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> split = genmatch.decompose(genmatch.match(sample, caliper=0.2), "re78")
    >>> round(split.feasible_share, 2)
    0.73
    """
    matched = as_match(matched)
    return split_effect(matched, estimate(matched, outcome, **options))


def split_effect(matched: Match, feasible: Effect) -> Decomposition:
    """The decomposition around an effect that is already estimated."""
    if matched.requested_estimand == "ATE" or feasible.contrast not in MEAN_DIFFERENCES:
        needs = "Only for ATT or ATC, and with ", Option("contrast", "difference")
        raise OptionError(*needs, ", does an effect split into two parts.")
    sample = matched.sample
    focal = sample.to_balance(matched.requested_estimand).focal
    left = focal & (matched.unit_weights == 0)
    values = outcome_values(matched, feasible.outcome, needed=left)
    share, non_feasible = 1 - sample.weights[left].sum() / sample.weights[focal].sum(), np.nan
    informative = ~focal & ~np.isnan(values)
    if left.any():
        weights = sample.weights * informative, sample.weights * left
        fit = linear_fit(sample.covariates.values, np.nan_to_num(values), *weights)
        warn_unreached(sample, fit.unreached)
        gap = np.average((values - fit.fitted)[left], weights=sample.weights[left])
        non_feasible = float(gap if matched.requested_estimand == "ATT" else -gap)
    noun = "controls" if matched.requested_estimand == "ATT" else "treated units"
    others = f"{informative.sum()} {noun} with an outcome"
    return Decomposition(
        feasible=feasible,
        non_feasible=non_feasible,
        feasible_share=float(share),
        overall=float(share * feasible.estimate + (1 - share) * np.nan_to_num(non_feasible)),
        extrapolation=f"a linear regression of the outcome on the covariates, fitted to the {others}",
    )
