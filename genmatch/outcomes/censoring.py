"""Censored times as complete outcomes, by a doubly robust transformation.

Let ψ be any function of the time to the event, and m(t) its expected value for a unit that is still
without the event at t. As a unit is followed, m is revised until it reaches ψ. The transformed
outcome is m at the start plus each revision that was seen, over the chance of following the unit
that long. Its mean given the covariates is ψ's if either the model of censoring or that of the event
is right. Without censoring it is ψ itself. A competing event settles ψ, as the event does.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from fitness.toolkit import effective_size
from genmatch.models.features import Features, layout_of
from genmatch.models.inputs import Inputs
from genmatch.models.regression import FEWEST_FOR_CURVES, chunks
from genmatch.models.ridge import Layout, Moments, penalised_slopes
from genmatch_core.arrays import Flags, Floats, Ints

# The times at which m is revised.
N_KNOTS = 20
N_QUANTILES = 40
# No unit's chance of being followed is taken as less than this share of a typical unit's.
LEAST_CHANCE = 0.05
N_STEPS, MOST_UNITS = 3, 20_000
ByUnits = Callable[[Ints], Floats]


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
        own = np.minimum(typical * self.of_censoring.relative, typical - np.log(LEAST_CHANCE))
        return np.asarray(np.expm1(own.clip(max=300)))


def _from_zero(sums: Floats) -> Floats:
    return np.insert(sums, 0, 0, axis=-1)


def _competing_share(hazards: Floats) -> Floats:
    return np.asarray(hazards[1] / hazards.sum(axis=0).clip(1e-300))


class HazardModel:
    """A penalised Cox model of the event, or of censoring, with a baseline hazard for each group.

    Its terms are the outcome model's lines, splines and products, and each group's own departure from
    the lines. Their penalties are learned by the evidence, as the ridge's are.

    `ranks` order the units' last times, and `ends` marks those whose time the model is of. Units
    of one rank must agree in `ends`. `relative` has each unit's relative hazard, and `by_group` that
    as a member of each group. `baselines` are cumulative hazards by group, up to and with each rank.
    """

    def __init__(self, inputs: Inputs, codes: Ints, known: Flags, ranks: Ints, ends: Flags) -> None:
        self.codes, self.ranks, self.ends = codes, ranks, ends & known
        self.n_groups = int(codes.max()) + 1
        everybody = self._by_group(np.flatnonzero(known))
        sets = [_EfronSets(ranks[units], ends[units], inputs.weights[units]) for units in everybody]
        # A time that takes most of those at risk, as the end of a study does, singles nobody out.
        for units, group in zip(everybody, sets, strict=True):
            is_most = 2 * (group.stops - group.starts) > len(units) - group.starts
            self.ends[units[group.events[is_most]]] = False
        drawn = inputs.drawn(known, 1.0 * ranks)[:MOST_UNITS]
        self.by_group = np.ones((self.n_groups, len(codes)))
        if self.ends[drawn].sum() >= FEWEST_FOR_CURVES:
            self.by_group = np.exp(self._log_relative(inputs, drawn))
        self.relative = self.by_group[codes, np.arange(len(codes))]
        self.baselines = np.zeros((self.n_groups, (ranks.max() | 1) + 1))
        for row, units, group in zip(self.baselines, everybody, sets, strict=True):
            jumps = group.event_weights / group.at_risk(group.weights * self.relative[units])
            row[:] = np.bincount(group.ranks, jumps, len(row)).cumsum()

    def _log_relative(self, inputs: Inputs, drawn: Ints) -> Floats:
        values, n_columns = inputs.values, inputs.values.shape[1]
        total, lines = inputs.weights[drawn].sum(), layout_of([1] * n_columns)
        weights = inputs.weights * effective_size(inputs.weights[drawn]) / total
        slopes = self._fit(values.__getitem__, lines, drawn, weights, np.zeros(n_columns))
        curves = Features(values[inputs.everybody], np.abs(slopes) * values[drawn].std(axis=0))
        departures = (np.eye(self.n_groups) - 1 / self.n_groups)[:, int(self.n_groups == 2) :]

        def features(units: Ints) -> Floats:
            by_group = values[units, :, None] * departures[self.codes[units], None, :]
            return np.hstack([curves.smooth(values[units]), by_group.reshape(len(units), -1)])

        layout = layout_of(*curves.widths, [departures.shape[1]] * n_columns)
        start = np.append(slopes, np.zeros(len(layout.groups) - n_columns))
        slopes = self._fit(features, layout, drawn, weights, start)
        smooth, by_column = np.split(slopes, [sum(map(sum, curves.widths))])
        shared = [curves.smooth(values[rows]) @ smooth for rows in chunks(np.arange(len(values)))]
        scores = np.concatenate(shared) + departures @ (values @ by_column.reshape(n_columns, -1)).T
        seen = scores[self.codes[drawn], drawn]
        return np.asarray(scores.clip(seen.min(), seen.max()) - seen.mean())

    def _fit(
        self, features: ByUnits, layout: Layout, drawn: Ints, weights: Floats, slopes: Floats
    ) -> Floats:
        """Newton's steps on the partial likelihood, each under the prior that the evidence favours."""
        strata = [
            (_EfronSets(self.ranks[units], self.ends[units], weights[units]), features(units))
            for units in self._by_group(drawn)
            if len(units)
        ]
        n_ends = float(weights[drawn] @ self.ends[drawn])
        for _ in range(N_STEPS):
            derivatives = [sets.derivatives(design, slopes) for sets, design in strata]
            score, information = (np.sum(parts, axis=0) for parts in zip(*derivatives, strict=True))
            # The first place is a ridge's intercept, which a Cox model lacks. Its noise is 1.
            gram, pulls = linalg.block_diag(1, information), score + information @ slopes
            moments = Moments(gram, np.append(0, pulls), 0, n_ends, least_noise=1)
            step = penalised_slopes(moments, layout)[0][1:] - slopes
            # A step that moves any unit's log hazard far would leave the quadratic's reach.
            reach = max(np.ptp(design @ step) for _, design in strata)
            slopes = slopes + step / max(reach / 8, 1)
        return slopes

    def _by_group(self, units: Ints) -> list[Ints]:
        units = units[np.argsort(self.ranks[units], kind="stable")]
        return [units[self.codes[units] == code] for code in range(self.n_groups)]


class _EfronSets:
    """The risk set of each event among units in order of rank. Tied events leave it by degrees."""

    def __init__(self, ranks: Ints, ends: Flags, weights: Floats) -> None:
        self.weights, self.events = weights, np.flatnonzero(ends)
        self.ranks = ranks[self.events]
        self.starts = ranks.searchsorted(self.ranks)
        self.stops = ranks.searchsorted(self.ranks, "right")
        self.gone = (self.events - self.starts) / (self.stops - self.starts)
        totals = np.append(0, weights.cumsum())
        self.event_weights = (totals[self.stops] - totals[self.starts]) / (self.stops - self.starts)

    def at_risk(self, values: Floats) -> Floats:
        """For each event, the sum over its risk set. `values` has units along its last axis."""
        later = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        later[..., :-1] = values[..., ::-1].cumsum(axis=-1)[..., ::-1]
        with_ties, without = later[..., self.starts], later[..., self.stops]
        return np.asarray((1 - self.gone) * with_ties + self.gone * without)

    def derivatives(self, design: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """The score and the information."""
        scores = design @ slopes
        risks = self.weights * np.exp(scores - scores.max())
        totals = self.at_risk(risks)
        jumps, means = self.event_weights / totals, self.at_risk(design.T * risks) / totals
        entering = np.bincount(self.starts, jumps * (1 - self.gone), len(risks) + 1)
        entering += np.bincount(self.stops, jumps * self.gone, len(risks) + 1)
        expected = risks * entering.cumsum()[:-1]
        score = self.weights[self.events] @ design[self.events] - means @ self.event_weights
        return score, design.T * expected @ design - means * self.event_weights @ means.T
