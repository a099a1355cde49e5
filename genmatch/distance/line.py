"""Closest pair first on one score, where the closest free pair is always next to each other."""

import heapq

import numpy as np

from genmatch.distance.problem import Problem
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.kernels import light_kernel

# Gaps between probabilities that differ by more than this are not equal up to rounding.
DISTINCT = 128 * EPSILON


def pairs_on_line(problem: Problem, scores: Floats) -> tuple[Ints, Ints] | None:
    """The treated and the controls that single matches without replacement pair by probability.

    None means that the general matcher must decide: a rule does not follow the score, or two
    pairs of equal gap want one unit.
    """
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
        units = units[
            np.argsort((2 * levels + treated[units]) * len(scores) + problem.ranks[units])
        ]
    # A run is the units of one group at one score, which go out in order of rank.
    starts = np.flatnonzero(np.r_[True, ~is_tied | np.diff(treated[units]), True])
    first = units[starts[:-1]]
    mates = np.full(len(units), -1)
    is_clear = _join_neighbours(
        scores[first], treated[first], constraints.strata[first], constraints.caliper_values[first],
        constraints.limits, starts, mates,
    )  # fmt: skip
    paired = np.flatnonzero((mates >= 0) & treated[units])
    return (units[paired], units[mates[paired]]) if is_clear and len(paired) else None


@light_kernel
def _join_neighbours(
    scores: Floats,
    treated: Flags,
    strata: Ints,
    values: Floats,
    limits: Floats,
    starts: Ints,
    mates: Ints,
) -> bool:
    """Fill `mates` from a heap of neighbouring runs. False if a tie makes the order unclear."""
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
