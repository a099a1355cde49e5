"""Matching on one metric, given or learned: to the nearest units, or at the least total distance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, Unpack

from fitness import Fitness
from fitness.toolkit import measure_from_json
from genmatch.data.sample import Sample
from genmatch.designs.paired import DISTANCES, OnMetric, covariates_in_words
from genmatch.distance.metric import MetricWeights
from genmatch.distance.options import MatchKeywords, MatchOptions, RuleKeywords, match_options
from genmatch.distance.space import Basis
from genmatch.distance.table import OwnDistance
from genmatch.results.match import Match
from genmatch_core.options import forwards_to
from genmatch_core.progress import showing
from genmatch_core.storage import Json


class OptimalKeywords(RuleKeywords, total=False):
    basis: Basis
    metric_weights: MetricWeights
    distance: OwnDistance | None
    seed: int


class NearestKeywords(MatchKeywords, OptimalKeywords, total=False):
    tie_tolerance: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Nearest(OnMetric, MatchOptions):
    """The design of `match`."""

    name = "nearest"
    tie_tolerance: float | None = None

    def describe(self, matched: Match) -> str:
        distance = self.describe_distance(sample := matched.sample)
        return f"We used nearest-neighbour matching on {distance}. {self.describe_pairs(sample)}"


@forwards_to(Nearest)
@showing("Matching")
def match(sample: Sample, **options: Unpack[NearestKeywords]) -> Match:
    """Match each focal unit to its nearest units in the other group.

    The squared distance is δ' B W B' δ, for covariates that differ by δ, a basis B and weights W
    (Diamond and Sekhon 2013).

    Parameters
    ----------
    sample
        The units, with their covariates.
    basis
        `"mahalanobis"` whitens symmetrically, so unit weights give Mahalanobis matching and column
        order is irrelevant. `"cholesky"` whitens in column order, as the papers do.
        `"standardized"` only divides by the SDs, as R's GenMatch does. `"rank"` is Rosenbaum's
        Mahalanobis distance of ranks, which outliers do not sway. `"euclidean"` keeps raw units.
    metric_weights
        A dict or Series by covariate (1 where left out), a sequence in column order, or a full
        positive semidefinite matrix. The default is 1 for every column.
    distance
        Your own, in place of those two: a DataFrame of treated labels by control labels, or a
        function that takes the treated's rows and the controls' and returns that matrix.
        Infinity forbids a pair.
    tie_tolerance
        With replacement, units within this much of the last needed squared distance share the
        weight. By default only distances equal up to rounding do.
    estimand
        Who seeks matches: the treated (`"ATT"`), the controls (`"ATC"`) or both (`"ATE"`).
    n_matches, min_matches
        How many matches each takes, and the fewest with which it stays: by default all of them.
        A unit with fewer is dropped, and listed. With a lower `min_matches` and no replacement,
        every unit takes a first match before any takes a second.
    replace
        Whether a unit may be the match of several others.
    order
        Without replacement: `"closest"` pair first, focal units in `"data"` order, those with the
        `"largest"` propensity score for their own group first (one match each in a round), or the
        `"optimal"` assignment, which has the least total distance.
    caliper, raw_caliper
        The largest difference allowed within a pair, in whole-sample SDs or in raw units: one
        number for every covariate, or a number per named column. In `raw_caliper` a column may
        have `(low, high)`, the ends between which the match's value minus the focal unit's lies.
        `"propensity"` and `"propensity_logit"` name the score. If the sample has none, a logit is
        fitted, and stays out of the distance.
    exact, differ
        Columns on which a pair must agree, and in each of which it must differ.
        They need not be covariates.
    forbidden
        Pairs of index labels that may not be matched.
    common_support
        Drop units outside the range that both groups cover, before anything else. Name the
        columns, or pass `True` for the propensity score if there is one and otherwise every
        covariate.
    seed
        Settles equal distances without replacement.

    Returns
    -------
    Match
        The pairs, each row's weight, and the reason for each dropped row.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample, n_matches=2, exact=["married"])
    >>> matched.estimand, matched.n_treated
    ('ATT', 185)
    """
    return Nearest(**options).apply(sample)


def plain_match(sample: Sample, options: MatchOptions) -> Match:
    """Mahalanobis matching under these options. The sample keeps it, as a run asks several times."""
    design, kept = Nearest(**vars(options.by_column(sample))), vars(sample).get("_plain_match")
    if not (kept and kept.sample is sample and kept.design == design):
        kept = vars(sample)["_plain_match"] = design.apply(sample)
    return kept


@dataclass(frozen=True, kw_only=True, eq=False)
class Genetic(Nearest):
    """The design of a search's result. Applying it again keeps the weights, and does not search."""

    name = "genetic"
    is_searched = True
    references = (
        "Diamond, A. and Sekhon, J. S. (2013). Genetic matching for estimating causal effects. "
        "Review of Economics and Statistics 95(3), 932-945.",
    )
    measure: Fitness | None = None
    # The basis, metric_weights and tie_tolerance of each restart that lost.
    other_metrics: Sequence[Json] = field(default=(), repr=False)

    @property
    def restarts(self) -> tuple[Self, ...]:
        return tuple(replace(self, **metric, other_metrics=()) for metric in self.other_metrics)

    @property
    def optimised(self) -> Fitness | None:
        return self.measure

    def describe(self, matched: Match) -> str:
        ties = ""
        if self.tie_tolerance:
            ties = (
                f" Units within {self.tie_tolerance:.3g} of the last match's squared distance "
                "counted as tied."
            )
        return (
            "We used genetic matching (Diamond and Sekhon 2013) on "
            f"{covariates_in_words(matched.sample)}. A genetic algorithm chose how much each "
            f"counts in a weighted {DISTANCES[self.basis]}. "
            f"{self.describe_pairing(matched.sample)}{ties}{self.describe_rules(matched.sample)}"
        )

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        measure = measure_from_json(options["measure"])
        return super().from_json(options | {"measure": measure}, sample)


@dataclass(frozen=True, kw_only=True, eq=False)
class Optimal(OnMetric):
    """The design of `match_optimal`."""

    name = "optimal"
    n_matches: int = 1

    @cached_property
    def options(self) -> MatchOptions:
        return match_options(vars(self) | {"replace": False, "order": "optimal"})

    def describe(self, matched: Match) -> str:
        distance = self.describe_distance(matched.sample)
        return f"We used optimal matching on {distance}. {self.describe_pairs(matched.sample)}"


@forwards_to(match)
@showing("Matching")
def match_optimal(
    sample: Sample, *, n_matches: int = 1, **options: Unpack[OptimalKeywords]
) -> Match:
    """Give each focal unit matches of its own, at the least total distance.

    Parameters
    ----------
    sample
        The units, with their covariates.
    n_matches, estimand, caliper, raw_caliper, exact, differ, forbidden, common_support, seed
        As in `match`.
    basis, metric_weights, distance
        As in `match`; the first two can come from a search.

    Returns
    -------
    Match
        Disjoint sets of one focal unit and `n_matches` others.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> len(genmatch.match_optimal(sample).pairs)
    185
    """
    return Optimal(n_matches=n_matches, **options).apply(sample)
