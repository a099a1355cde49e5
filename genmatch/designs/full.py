"""Optimal full matching."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from genmatch.data.sample import Sample
from genmatch.designs.nearest import OptimalKeywords, match
from genmatch.designs.paired import OnMetric
from genmatch.distance.assignment.bounded import Sizes
from genmatch.distance.constraints import named_windows
from genmatch.distance.matcher import Matcher
from genmatch.distance.metric import Metric
from genmatch.results.audit import Audit
from genmatch.results.design import Inference, in_words
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing, matched_within
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import forwards_to, require_count
from genmatch_core.progress import showing


@dataclass(frozen=True, kw_only=True, eq=False)
class Full(OnMetric):
    """The design of `match_full`."""

    name = "full"
    has_sets = True
    replays = False
    shortage = "no set within the limits on size could hold it"
    references = (
        "Rosenbaum, P. R. (1991). A characterization of optimal designs for observational "
        "studies. Journal of the Royal Statistical Society B 53(3), 597-610.",
    )
    min_controls: int = 1
    max_controls: int | None = None
    max_treated: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("min_controls", self.min_controls)
        if self.max_controls is not None:
            require_count("max_controls", self.max_controls, least=self.min_controls)
        if self.max_treated is not None:
            require_count("max_treated", self.max_treated)
            if self.max_treated > 1 and self.min_controls > 1:
                raise OptionError(
                    Option("max_treated", self.max_treated), " cannot act with ",
                    Option("min_controls", self.min_controls),
                    ": a set with several controls has one treated unit. Leave one out.",
                )  # fmt: skip

    @property
    def _sizes(self) -> Sizes | None:
        sizes = Sizes(self.min_controls, self.max_controls or np.inf, self.max_treated or np.inf)
        return None if sizes == (1, np.inf, np.inf) else sizes

    def pair(self, matcher: Matcher, metric: Metric) -> Pairing:
        if self.estimand == "ATE" and any(named_windows(self.options)):
            raise OptionError(
                "A one-sided ", Option("raw_caliper"), " runs from a focal unit to its match, and in "
                "a set for ATE both are focal. Give one width, or ", Option("estimand", "ATT"), ".",
            )  # fmt: skip
        sets = matcher.directions[0].optimal.full_sets(self._sizes)
        return matched_within(matcher.problem.sample, sets, self.estimand)

    def confirm(self, matched: Match) -> None:
        super().confirm(matched)
        if matched.pairing is not None and self._sizes is not None:
            Audit(matched.sample, matched.pairing).set_sizes(*self._sizes)

    def inference(self, pairing: Pairing | None) -> Inference:
        return "clustered"

    def describe(self, matched: Match) -> str:
        limits = [f"at least {self.min_controls} controls"] if self.min_controls > 1 else []
        for most, noun in ((self.max_controls, "control"), (self.max_treated, "treated unit")):
            if most is not None:
                limits.append(f"at most {most} {noun}{'' if most == 1 else 's'}")
        sizes = f" Each set held {in_words(limits)}." if limits else ""
        distance = self.describe_distance(matched.sample)
        rules = self.describe_rules(matched.sample)
        return f"We used optimal full matching (Rosenbaum 1991) on {distance}.{sizes}{rules}"


@forwards_to(match)
@showing("Matching")
def match_full(
    sample: Sample,
    *,
    min_controls: int = 1,
    max_controls: int | None = None,
    max_treated: int | None = None,
    **options: Unpack[OptimalKeywords],
) -> Match:
    """Optimal full matching (Rosenbaum 1991).

    Every unit joins a set of one treated unit with some controls, or one control with some
    treated units, so that the total treated-to-control distance within sets is the least. Units
    that several sets would suit equally are spread evenly over them.

    Parameters
    ----------
    sample
        The units, with their covariates.
    min_controls, max_controls, max_treated
        Limits on what a set holds. The sets then hold as many units as the limits allow, at the
        least total distance. A treated unit with fewer than `min_controls` allowed controls is
        left out, and it is an error if the others cannot all have that many of their own.
    estimand, caliper, raw_caliper, exact, differ, forbidden, common_support, seed
        As in `match`.
    basis, metric_weights, distance
        As in `match`; the first two can come from a search.

    Returns
    -------
    Match
        Disjoint sets that hold every unit with an allowed partner, if the limits let them.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_full(sample).n_controls
    260
    """
    return Full(
        min_controls=min_controls, max_controls=max_controls, max_treated=max_treated, **options
    ).apply(sample)
