"""Overlap weights."""

from dataclasses import dataclass

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.named import score_of
from genmatch.data.sample import Sample, require_sample
from genmatch.results.design import Design, score_in_words, sources_in_words
from genmatch.results.match import Match
from genmatch_core.errors import OptionError
from genmatch_core.options import strict


@dataclass(frozen=True, kw_only=True, eq=False)
class Overlap(Design):
    """The design of `weight_overlap`."""

    name = "overlap"
    matches_on_score = True
    estimands = ("ATO",)
    estimand: Estimand = "ATO"  # type: ignore[assignment]

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        if sample.timing is not None:
            raise OptionError("Overlap weights cannot keep to a panel's periods, or to risk sets.")
        weights = sample.weights * np.abs(sample.treated - score_of(sample).values)
        return Match.of_units(sample, self, weights, reason="its score leaves it no other group")

    def describe(self, matched: Match) -> str:
        origin = score_in_words(score_of(matched.sample).model, sources_in_words(matched.sample))
        return (
            "We used overlap weights (Li, Morgan and Zaslavsky): each unit's probability of being in "
            f"the other group, by a propensity score from {origin}."
        )


@strict
def weight_overlap(sample: Sample) -> Match:
    """Weight the treated by 1 − e and the controls by e, for a score e (Li, Morgan and Zaslavsky).

    Parameters
    ----------
    sample
        The units. The score is the sample's own, or else a logit's, which balances means exactly.

    Returns
    -------
    Match
        Weights for the `"ATO"`: the effect among units counted in proportion to e (1 − e).

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.weight_overlap(sample).estimand
    'ATO'
    """
    return Overlap().apply(sample)
