"""Optimal pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

from genmatch.data.sample import Sample
from genmatch.designs.nearest import OptimalKeywords, match
from genmatch.designs.paired import OnMetric
from genmatch.distance.options import MatchOptions, match_options
from genmatch.results.match import Match
from genmatch_core.options import forwards_to
from genmatch_core.progress import showing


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
