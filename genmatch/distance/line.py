"""Single matches without replacement on one score, where the nearest free unit is a neighbour."""

import heapq
from typing import NamedTuple

import numpy as np

from genmatch.distance.problem import Problem
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.kernels import light_kernel

# Gaps between probabilities that differ by more than this are not equal up to rounding.
DISTINCT = 128 * EPSILON


class Runs(NamedTuple):
    """A run is the units of one group at one score, which go out in order of rank."""

    scores: Floats
    treated: Flags
    strata: Ints
    values: Floats
    limits: Floats
    starts: Ints

    @property
    def size(self) -> int:
        """Its count of numbers, by which a light kernel decides whether to compile."""
        return sum(part.size for part in self)


def pairs_on_line(problem: Problem, scores: Floats) -> tuple[Ints, Ints] | None:
    """The seekers and the partners that single matches without replacement pair by probability.

    None means that the general matcher must decide: a rule does not follow the score, or a tie
    leaves the order unclear.
    """
    if (lined_up := _lined_up(problem, scores)) is None:
        return None
    (units, runs), found = lined_up, []
    mates, is_closest = np.full(len(units), -1), problem.options.order == "closest"
    # Closest pair first makes the same pairs whichever group seeks.
    if is_closest and not _join_neighbours(runs, mates):
        return None
    for treated_seek in problem.directions:
        seeks = problem.sample.treated[units] == treated_seek
        if not is_closest:
            turns = np.flatnonzero(seeks)[problem.turns(units[seeks])]
            if not _in_turns(runs, np.flatnonzero(runs.treated != treated_seek), turns, mates):
                return None
        paired = np.flatnonzero(seeks & (mates >= 0))
        if not len(paired):
            return None
        found.append([units[paired], units[mates[paired]]])
    seekers, partners = np.hstack(found)
    return seekers, partners


def _lined_up(problem: Problem, scores: Floats) -> tuple[Ints, Runs] | None:
    """The eligible units by stratum and score, if every rule follows the score."""
    constraints = problem.constraints
    is_one_sided = any(caliper.when_seeking is not None for caliper in constraints.calipers)
    if len(constraints.forbidden) or is_one_sided or problem.options.differ is not None:
        return None
    units = np.flatnonzero(constraints.eligible)
    units = units[np.argsort(scores[units])]
    if constraints.strata.any():
        units = units[np.argsort(constraints.strata[units], kind="stable")]
    is_inside = np.diff(constraints.strata[units]) == 0
    is_tied = is_inside & (np.diff(scores[units]) == 0)
    steps = np.diff(constraints.caliper_values[units], axis=0)
    if (steps[is_inside] < 0).any() or steps[is_tied].any():
        return None
    treated = problem.sample.treated
    if is_tied.any():
        levels = np.append(0, np.cumsum(~is_tied))
        keys = (2 * levels + treated[units]) * len(scores) + problem.ranks[units]
        units = units[np.argsort(keys)]
    starts = np.flatnonzero(np.r_[True, ~is_tied | np.diff(treated[units]), True])
    first = units[starts[:-1]]
    rules = constraints.strata[first], constraints.caliper_values[first], constraints.limits
    return units, Runs(scores[first], treated[first], *rules, starts)


def _in_turns(runs: Runs, offered: Ints, turns: Ints, mates: Ints) -> bool:
    """Give each seeker in turn its nearest free unit from the offered runs."""
    gaps, steps = (np.diff(column[offered]) for column in (runs.scores, runs.strata))
    if (gaps[steps == 0] <= DISTINCT).any():
        return False
    homes = np.repeat(np.arange(len(runs.scores)), np.diff(runs.starts))[turns]
    # Places count from 1 among the offered runs, which leaves one for nothing at either end.
    seekers = np.column_stack([turns, homes, offered.searchsorted(homes)])
    return bool(_take_nearest(runs, np.r_[-1, offered, -1], seekers, mates))


@light_kernel
def _take_nearest(runs: Runs, offered: Ints, seekers: Ints, mates: Ints) -> bool:
    """Fill `mates` for rows of a seeker, its run and the place below that. False if two runs tie."""
    scores, _, strata, values, limits, starts = runs
    free = starts[:-1].copy()
    # A used-up place points on to its neighbour: downwards in one row, and upwards in the other.
    onward = np.empty((2, len(offered)), dtype=np.int64)
    for place in range(len(offered)):
        onward[0, place] = onward[1, place] = place
    for turn in range(len(seekers)):
        seeker, home, below = seekers[turn, 0], seekers[turn, 1], seekers[turn, 2]
        best, least = 0, np.inf
        for side in range(2):
            place = below + side
            while onward[side, place] != place:
                onward[side, place] = onward[side, onward[side, place]]
                place = onward[side, place]
            run = offered[place]
            is_allowed = run >= 0 and strata[run] == strata[home]
            for caliper in range(len(limits)):
                is_allowed &= abs(values[run, caliper] - values[home, caliper]) <= limits[caliper]
            if is_allowed:
                gap = abs(scores[run] - scores[home])
                if abs(gap - least) <= DISTINCT:
                    return False
                if gap < least:
                    best, least = place, gap
        if best:
            run = offered[best]
            mates[seeker] = free[run]
            free[run] += 1
            if free[run] == starts[run + 1]:
                onward[0, best], onward[1, best] = best - 1, best + 1
    return True


@light_kernel
def _join_neighbours(runs: Runs, mates: Ints) -> bool:
    """Fill `mates` from a heap of neighbouring runs. False if a tie makes the order unclear."""
    scores, treated, strata, values, limits, starts = runs
    n_runs, free = len(scores), starts[:-1].copy()
    before, after = np.arange(-1, n_runs - 1), np.arange(1, n_runs + 1)
    heap = [
        (scores[run + 1] - scores[run], run, run + 1)
        for run in range(n_runs - 1)
        if treated[run] != treated[run + 1]
    ]
    heapq.heapify(heap)
    while heap:
        gap, left, right = heapq.heappop(heap)
        n_pairs = min(starts[left + 1] - free[left], starts[right + 1] - free[right])
        is_allowed = strata[left] == strata[right]
        for caliper in range(len(limits)):
            is_allowed &= values[right, caliper] - values[left, caliper] <= limits[caliper]
        if not (n_pairs and is_allowed):
            continue
        for run, outer in ((left, before[left]), (right, after[right])):
            if 0 <= outer < n_runs and strata[outer] == strata[run]:
                rival = gap if treated[outer] != treated[run] else 0.0
                if abs(scores[outer] - scores[run]) <= rival + DISTINCT:
                    return False
        for _ in range(n_pairs):
            mates[free[left]], mates[free[right]] = free[right], free[left]
            free[left] += 1
            free[right] += 1
        if free[left] == starts[left + 1]:
            left = before[left]
        if free[right] == starts[right + 1]:
            right = after[right]
        if left >= 0:
            after[left] = right
        if right < n_runs:
            before[right] = left
        if left >= 0 and right < n_runs and treated[left] != treated[right]:
            heapq.heappush(heap, (scores[right] - scores[left], left, right))
    return True
