"""Nearest-neighbour matching under the weights that a search learned."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from fitness import Fitness
from fitness.toolkit import measure_from_json
from genmatch.data.sample import Sample
from genmatch.designs.nearest import Nearest
from genmatch.designs.paired import DISTANCES, covariates_in_words
from genmatch.results.match import Match
from genmatch_core.storage import Json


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
        return super().from_json(
            options | {"measure": measure_from_json(options["measure"])}, sample
        )
