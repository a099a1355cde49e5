"""Optimal full matching."""

from dataclasses import dataclass
from typing import Unpack

from genmatch.data.sample import Sample
from genmatch.designs.nearest import match
from genmatch.designs.optimal import OptimalKeywords
from genmatch.designs.paired import Paired, covariates_in_words
from genmatch.distance.constraints import named_windows
from genmatch.distance.matcher import Matcher
from genmatch.distance.metric import Metric, MetricWeights
from genmatch.distance.space import Basis
from genmatch.results.design import Inference
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing
from genmatch.results.strata import matched_within
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import forwards_to
from genmatch_core.progress import showing


@dataclass(frozen=True, kw_only=True, eq=False)
class Full(Paired):
    """The design of `match_full`. Records of format 1 were made without `spreads_ties`."""

    name = "full"
    has_sets = True
    replays = False
    references = (
        "Rosenbaum, P. R. (1991). A characterization of optimal designs for observational "
        "studies. Journal of the Royal Statistical Society B 53(3), 597-610.",
    )
    basis: Basis = "mahalanobis"
    metric_weights: MetricWeights = None
    spreads_ties: bool = True

    def metric(self, sample: Sample) -> Metric:
        return self.metric_of(sample, self.basis, self.metric_weights)

    def pair(self, matcher: Matcher, metric: Metric) -> Pairing:
        if self.estimand == "ATE" and any(named_windows(self.options)):
            raise OptionError(
                "A one-sided ", Option("raw_caliper"), " runs from a focal unit to its match, and in "
                "a set for ATE both are focal. Give one width, or ", Option("estimand", "ATT"), ".",
            )  # fmt: skip
        sets = matcher.directions[0].optimal.full_sets(self.spreads_ties)
        return matched_within(matcher.problem.sample, sets, self.estimand)

    def inference(self, pairing: Pairing | None) -> Inference:
        return "clustered"

    def describe(self, matched: Match) -> str:
        return (
            "We used optimal full matching (Rosenbaum 1991) on "
            f"{covariates_in_words(matched.sample)}, in the {self.basis} basis."
            f"{self.describe_rules(matched.sample)}"
        )


@forwards_to(match)
@showing("Matching")
def match_full(sample: Sample, **options: Unpack[OptimalKeywords]) -> Match:
    """Optimal full matching (Rosenbaum 1991).

    Every unit joins a set of one treated unit with some controls, or one control with some
    treated units, so that the total treated-to-control distance within sets is the least. Units
    that several sets would suit equally are spread evenly over them.

    Parameters
    ----------
    sample
        The units, with their covariates.
    estimand, caliper, raw_caliper, exact, differ, forbidden, common_support, seed
        As in `match`.
    basis, metric_weights
        As in `match`; they can come from a search.

    Returns
    -------
    Match
        Disjoint sets that hold every unit with an allowed partner.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_full(sample).n_controls
    260
    """
    return Full(**options).apply(sample)
