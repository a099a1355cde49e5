"""The sample as it is."""

from dataclasses import dataclass

from genmatch.data.sample import Sample
from genmatch.results.design import Design
from genmatch.results.match import Match


@dataclass(frozen=True, kw_only=True, eq=False)
class Unmatched(Design):
    """Every unit at its own weight: the baseline that matching must beat."""

    name = "unmatched"

    def apply(self, sample: Sample) -> Match:
        return Match.of_units(sample, self, sample.weights)

    def strata(self, sample: Sample) -> None:
        return None

    def describe(self, matched: Match) -> str:
        return "We compared the groups without matching."
