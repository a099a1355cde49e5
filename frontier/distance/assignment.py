"""Disjoint pairs of the least total distance, or None if a time limit passes first."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from frontier.distance.geometry import Geometry
from genmatch.toolkit.distance import (
    OutOfTimeError,
    Points,
    Tabulated,
    least_pairs,
    stoppable,
    transport,
)
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.budgets import Budget

Pairs = tuple[Ints, Ints]

# A choice among no more pairs than this is quick, and is made however late it is.
ALWAYS_SOLVED = 500_000
# Costs become whole numbers up to this, so that their sums with prices are exact.
COST_STEPS = 2.0**46


def assign_all(geometry: Geometry, units: Ints, others: Ints, budget: Budget) -> Pairs | None:
    """As many pairs as the strata allow, as positions in `units` and `others`."""
    if geometry.table is not None:
        rows, columns = linear_sum_assignment(costs := geometry.between(units, others))
        return rows[is_pair := costs[rows, columns] < geometry.far], columns[is_pair]
    both = np.append(units, others)
    places, strata = geometry.at(both)[:, : geometry.n_axes], geometry.strata[both]
    points = Points(coordinates=places, counts=np.ones_like(both), strata=strata)
    rows, columns = np.split(np.arange(len(both)), [len(units)])
    solve = partial(least_pairs, points, rows, columns, 1, running=np.ones(len(units), dtype=bool))
    return _in_time(solve, len(units) * len(others), budget)


class Assignments:
    """The cheapest pairs of any number, given a matrix with no more rows than columns."""

    def __init__(self, costs: Floats) -> None:
        # One more column, which is cheaper than any pair, takes the rows left single.
        self._costs = np.pad(costs, ((0, 0), (0, 1)))
        self._costs *= COST_STEPS / (costs.max() or 1)
        np.rint(self._costs, out=self._costs)[:, -1] = -1

    def of_size(self, n_pairs: int, budget: Budget) -> Pairs | None:
        """The rows and columns of so many pairs."""
        n_rows, n_columns = self._costs[:, :-1].shape
        room = np.append(np.ones(n_columns, dtype=np.int64), n_rows - n_pairs)
        distance, prices = Tabulated(self._costs), np.where(room, 0, np.inf)

        def solve(abandoned: Flags) -> Pairs:
            needs, penalties = np.ones(n_rows, dtype=np.int64), np.full(n_rows, np.inf)
            rows, columns = transport(distance, needs, room, penalties, prices, abandoned)
            return rows[columns < n_columns], columns[columns < n_columns]

        return _in_time(solve, self._costs.size, budget)


def _in_time(solve: Callable[[Flags], Pairs], n_choices: int, budget: Budget) -> Pairs | None:
    def is_late() -> bool:
        return n_choices > ALWAYS_SOLVED and budget.is_timed and not budget.left

    try:
        work = np.inf if n_choices > ALWAYS_SOLVED else 0
        return None if is_late() else stoppable(solve, work, is_late)
    except OutOfTimeError:
        return None
