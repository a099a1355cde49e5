"""Part of a matching: a subgroup's focal units with their matches, or the pairs with an outcome."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genmatch.data.cells import Cells
from genmatch.data.sample import Sample
from genmatch.distance.metric import Metric
from genmatch.distance.options import MatchOptions
from genmatch.inference.weighting import target_weights
from genmatch.results.design import Design, Inference
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Flags
from genmatch_core.errors import Option, OptionError


@dataclass(frozen=True, kw_only=True, eq=False)
class Part(Design):
    """Answers for inference as the whole's design does, without that design's guarantees."""

    name = "part"
    replays = False

    whole: Design

    def apply(self, sample: Sample) -> Match:
        raise OptionError(Option("method", "subsampling"), " needs an outcome without gaps.")

    def describe(self, matched: Match) -> str:
        return self.whole.describe(matched)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.whole.columns

    @property
    def options(self) -> MatchOptions:
        return self.whole.options

    def metric(self, sample: Sample) -> Metric:
        return self.whole.metric(sample)

    def inference(self, pairing: Pairing | None) -> Inference:
        return self.whole.inference(pairing)


def subgroup(matched: Match, members: Flags) -> Match:
    """The focal members with all of their matches or, without pairs, the members of both groups."""
    return _part(matched, members, members | (matched.pairing is not None))


def observed_part(matched: Match, observed: Flags) -> Match:
    """The pairs in which both units are observed. Focal units left without one count as dropped."""
    if observed[matched.unit_weights > 0].all():
        return matched
    part = _part(matched, observed, observed)
    lost = np.flatnonzero((target_weights(matched) > 0) & (target_weights(part) == 0))
    reasons = pd.Series("no outcome", index=lost, dtype=object)
    return replace(part, reasons=pd.concat([matched.reasons, reasons]))


def _part(matched: Match, seeking: Flags, supplying: Flags) -> Match:
    design = Part(estimand=matched.requested_estimand, whole=matched.design)
    if (pairing := matched.pairing) is None:
        return replace(matched, design=design, unit_weights=matched.unit_weights * seeking)
    cells = Cells.of_equal([pairing.cells.of_unit, seeking, supplying], matched.sample.weights)
    pairing = pairing.split(cells)
    is_kept = seeking[cells.first][pairing.seekers] & supplying[cells.first][pairing.partners]
    kept = pairing.take(np.flatnonzero(is_kept))
    # The matches that remain share out all of their focal unit's weight.
    before, after = (np.bincount(one.seekers, one.weights)[kept.seekers] for one in (pairing, kept))
    kept = replace(kept, weights=kept.weights * before / after)
    return replace(matched, design=design, unit_weights=kept.unit_weights, pairing=kept)
