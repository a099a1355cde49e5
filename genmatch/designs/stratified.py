"""What the designs that match within strata have in common."""

from abc import abstractmethod
from dataclasses import dataclass

from genmatch.data.cells import number_distinct
from genmatch.data.sample import Sample, require_no_windows, require_sample
from genmatch.results.design import Design, Inference
from genmatch.results.match import Match, announced, with_exact_shares
from genmatch.results.pairing import Pairing
from genmatch.results.strata import matched_within
from genmatch_core.arrays import Ints
from genmatch_core.errors import DataError


@dataclass(frozen=True, kw_only=True, eq=False)
class Stratified(Design):
    """Each focal unit is matched to all of the other group in its stratum."""

    has_sets = True

    @abstractmethod
    def classes(self, sample: Sample) -> Ints:
        """Each unit's stratum, counting from 0, before the sample's own strata divide them."""

    def strata(self, sample: Sample) -> Ints:
        classes, own = self.classes(sample), super().strata(sample)
        return classes if own is None else number_distinct([classes, own], len(sample))

    @property
    def confining(self) -> Design:
        return self

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        require_no_windows(sample)
        strata = self.strata(sample)
        if set_apart := sample.set_apart:
            strata = number_distinct([strata, *set_apart], len(sample))
        pairing = matched_within(sample, strata, self.estimand)
        if not len(pairing.weights):
            raise DataError(
                f"No unit can be matched: none of the {strata.max() + 1} strata holds both groups. "
                "Use fewer columns, or coarser bins."
            )
        pairing = with_exact_shares(pairing, sample, self)
        reason = "its stratum lacks the other group"
        return announced(Match.of_units(sample, self, pairing.unit_weights, pairing, reason))

    def inference(self, pairing: Pairing | None) -> Inference:
        return "regression"
