"""Censored times as complete outcomes, by a doubly robust transformation.

Let ψ be any function of the time to the event, and m(t) its expected value for a unit that is still
without the event at t. As a unit is followed, m is revised until it reaches ψ. The transformed
outcome is m at the start plus each revision that was seen, over the chance of following the unit
that long. Its mean given the covariates is ψ's if either the model of censoring or that of the event
is right. Without censoring it is ψ itself. A competing event settles ψ, as the event does.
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
        self, inputs: Inputs, codes: Ints, known: Flags, slots: Ints, events: Flags, competing: Flags
    ) -> None:  # fmt: skip
        self.codes, self.known, self.slots, self.competing = codes, known, slots, competing
        self.ended = events | competing
        # At a tied time, events come before censoring.
        self.ranks = 2 * slots + ~self.ended
        self.of_censoring = HazardModel(inputs, codes, known, self.ranks, ~self.ended)
        self.causes = [
            HazardModel(inputs, codes, known, 2 * slots + ~ends, ends)
            for ends in (events, competing)[: 1 + int(competing.any())]
        ]

    def transformed(self, widths: Floats, if_competing: Floats) -> Floats:
        """For ψ the sum of a group's row of `widths` over the slots before an event of either kind,
        and of `if_competing` over those from a competing one."""
        codes, slots = self.codes, self.slots
        end = np.flatnonzero(widths.any(axis=0) | if_competing.any(axis=0)).max(initial=0)
        before, after = _from_zero(np.cumsum([widths, if_competing], axis=2))
        after = after[:, -1:] - after
        earlier = np.sort(slots[self.known & (slots < end)])
        knots = np.unique(np.append(earlier[:: len(earlier) // N_KNOTS + 1], end))
        reached = self.ended & (slots <= end)
        complete = before[codes, slots] + self.competing * after[codes, slots]
        at_event = self._odds_of_loss(slots) * reached
        # Backwards through the knots: `ahead` is the part of m that is still to come.
        ahead, later = np.zeros(len(slots)), before[codes, end + 1]
        seen = np.where(reached, complete, later)
        corrections = np.zeros(len(slots))
        hazards = _from_zero(np.array([cause.baselines[:, ::2] for cause in self.causes]))
        relative = np.array([cause.relative for cause in self.causes])
        for start, stop in zip(np.append(-1, knots[:-1])[::-1], knots[::-1], strict=True):
            block = widths[:, start + 1 : stop + 1]
            since = hazards[..., start + 2 : stop + 2] - hazards[..., [start + 1]]
            typical = (np.abs(block) * since).sum(axis=2) / np.abs(block).sum(axis=1).clip(1e-300)
            by_cause = since[..., -1].take(codes, axis=1) * relative
            free = np.exp(-by_cause.sum(axis=0))
            free_within = np.exp(-(typical.take(codes, axis=1) * relative).sum(axis=0))
            ahead = ahead * free + block.sum(axis=1)[codes] * free_within
            if self.causes[1:]:
                rest, share = after[codes, stop + 1], _competing_share(by_cause)
                within = after[codes, start + 1] - rest
                ahead += share * ((1 - free) * rest + (1 - free_within) * within)
            expected = before[codes, start + 1] + ahead
            survives = self.ranks > 2 * stop
            leaves = (self.ranks > 2 * start) & ~survives
            corrections += survives * (later - expected) * self._odds_of_loss(stop)
            corrections += leaves * (complete - expected) * at_event
            seen = np.where(leaves & ~self.ended, expected, seen)
            later = expected
        return np.where(self.known, seen + corrections, np.nan)

    def curves(self, target: Floats) -> tuple[Floats, Floats]:
        """By group and slot, the target's mean chance of no event, and that of a competing one."""
        hazards = np.array([cause.baselines[:, ::2] for cause in self.causes])
        relative = np.array([cause.by_group[:, target > 0] for cause in self.causes])
        order, rows = relative[0].argsort(axis=1), np.arange(hazards.shape[1])
        shares = target[target > 0][order].cumsum(axis=1) / target.sum()
        free, competing = np.zeros((2, *hazards.shape[1:]))
        # The units at quantiles of the event's relative hazard stand for all of the target.
        for level in (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES:
            own = hazards * relative[:, rows, order[rows, (shares < level).sum(axis=1)], None]
            free += (curve := np.exp(-own.sum(axis=0)))
            if self.causes[1:]:
                competing -= np.diff(curve, prepend=1) * _competing_share(np.diff(own, prepend=0))
        return free / N_QUANTILES, competing.cumsum(axis=1) / N_QUANTILES

    def _odds_of_loss(self, slot: int | Ints) -> Floats:
        """The odds against each unit's being followed up to a slot."""
        typical = self.of_censoring.baselines[self.codes, 2 * slot]
        own = np.minimum(self.of_censoring.cumulative(2 * slot), typical - np.log(LEAST_CHANCE))
        return np.asarray(np.expm1(own.clip(max=300)))


def _from_zero(sums: Floats) -> Floats:
    return np.insert(sums, 0, 0, axis=-1)


def _competing_share(hazards: Floats) -> Floats:
    return np.asarray(hazards[1] / hazards.sum(axis=0).clip(1e-300))
