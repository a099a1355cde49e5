"""A sample on a frontier, as a design."""

from dataclasses import dataclass

from genmatch import Design, Match, Sample, register_design
from genmatch_core.errors import OptionError


@register_design
@dataclass(frozen=True, kw_only=True, eq=False)
class OnFrontier(Design):
    """A solver's sample. It may depend on the time allowed, so records hold its units."""

    name = "frontier"
    replays = False

    def apply(self, sample: Sample) -> Match:
        raise OptionError("A frontier's sample cannot be repeated. Compute the other frontier.")

    def describe(self, matched: Match) -> str:
        return (
            "We took a sample on the balance-sample size frontier (King, Lucas and Nielsen 2017)."
        )
