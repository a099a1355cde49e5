"""Censored times as complete outcomes, by a doubly robust transformation.

Let ψ be any function of the time to the event, and m(t) its expected value for a unit that is still
without the event at t. As a unit is followed, m is revised until it reaches ψ. The transformed
outcome is m at the start plus each revision that was seen, over the chance of following the unit
that long. Its mean given the covariates is ψ's if either the model of censoring or that of the event
is right. Without censoring it is ψ itself.
"""

import numpy as np

from genmatch.models.inputs import Inputs
from genmatch.outcomes.hazard_model import HazardModel
from genmatch_core.arrays import Flags, Floats, Ints

# The times at which m is revised.
N_KNOTS = 20
N_QUANTILES = 40
# No unit's chance of being followed is taken as less than this share of a typical unit's.
LEAST_CHANCE = 0.05


class Censoring:
    """The models of one data set's times, which are given as `slots` among all distinct times."""

    def __init__(
        self, inputs: Inputs, codes: Ints, known: Flags, slots: Ints, events: Flags
    ) -> None:
        self.codes, self.known, self.slots, self.events = codes, known, slots, events
        # At a tied time, events come before censoring.
        self.ranks = 2 * slots + ~events
        self.of_event = HazardModel(inputs, codes, known, self.ranks, events)
        self.of_censoring = HazardModel(inputs, codes, known, self.ranks, ~events)

    def transformed(self, widths: Floats) -> Floats:
        """For ψ the sum of a group's row of `widths` over the slots before the event."""
        codes, slots, end = (
            self.codes,
            self.slots,
            np.flatnonzero(widths.any(axis=0)).max(initial=0),
        )
        before = np.column_stack([np.zeros(len(widths)), widths.cumsum(axis=1)])
        earlier = np.sort(slots[self.known & (slots < end)])
        knots = np.unique(np.append(earlier[:: len(earlier) // N_KNOTS + 1], end))
        reached = self.events & (slots <= end)
        complete = before[codes, slots]
        at_event = self._odds_of_loss(slots) * reached
        # Backwards through the knots: `ahead` is the part of m that is still to come.
        ahead, later = np.zeros(len(slots)), before[codes, end + 1]
        seen = np.where(reached, complete, later)
        corrections = np.zeros(len(slots))
        hazards = np.column_stack([np.zeros(len(widths)), self.of_event.baselines[:, ::2]])
        for start, stop in zip(np.append(-1, knots[:-1])[::-1], knots[::-1], strict=True):
            block, since = (
                widths[:, start + 1 : stop + 1],
                hazards[:, start + 2 : stop + 2] - hazards[:, [start + 1]],
            )
            typical = (np.abs(block) * since).sum(axis=1) / np.maximum(
                np.abs(block).sum(axis=1), 1e-300
            )
            ahead *= np.exp(-since[codes, -1] * self.of_event.relative)
            ahead += block.sum(axis=1)[codes] * np.exp(-typical[codes] * self.of_event.relative)
            expected = before[codes, start + 1] + ahead
            survives = self.ranks > 2 * stop
            leaves = (self.ranks > 2 * start) & ~survives
            corrections += survives * (later - expected) * self._odds_of_loss(stop)
            corrections += leaves * (complete - expected) * at_event
            seen = np.where(leaves & ~self.events, expected, seen)
            later = expected
        return np.where(self.known, seen + corrections, np.nan)

    def curves(self, target: Floats) -> Floats:
        """By group and slot, the target's mean chance of no event, by the model of the event."""
        model, used = self.of_event, target > 0
        # Quantiles of the target's relative hazards stand for all of its units.
        levels = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
        typical = np.quantile(
            model.by_group[:, used], levels, axis=1, weights=target[used], method="inverted_cdf"
        )
        return np.asarray(
            sum(np.exp(-model.baselines[:, ::2] * row[:, None]) for row in typical) / N_QUANTILES
        )

    def _odds_of_loss(self, slot: int | Ints) -> Floats:
        """The odds against each unit's being followed up to a slot."""
        typical = self.of_censoring.baselines[self.codes, 2 * slot]
        return np.asarray(
            np.expm1(
                np.minimum(self.of_censoring.cumulative(2 * slot), typical - np.log(LEAST_CHANCE))
            )
        )
