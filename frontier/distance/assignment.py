"""Disjoint pairs of the least total distance, or None if a time limit passes first."""

from collections.abc import Callable
from functools import partial

import numpy as np

from frontier.distance.geometry import Geometry
from genmatch.toolkit.distance import OutOfTimeError, Points, least_pairs, stoppable, transport
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.budgets import Budget

Pairs = tuple[Ints, Ints]

# A choice among no more pairs than this is quick, and is made however late it is.
ALWAYS_SOLVED = 500_000
ROWS_AT_ONCE = 64
# Costs become whole numbers up to this, which leaves room in 64 bits for a price and a column.
COST_STEPS = 2.0**46


def assign_all(geometry: Geometry, units: Ints, others: Ints, budget: Budget) -> Pairs | None:
    """As many pairs as the strata allow, as positions in `units` and `others`."""
    both = np.append(units, others)
    points = Points(
        coordinates=geometry.at(both)[:, : geometry.n_axes],
        counts=np.ones_like(both),
        strata=geometry.strata[both],
    )
    rows, columns = np.split(np.arange(len(both)), [len(units)])
    solve = partial(least_pairs, points, rows, columns, 1, running=np.ones(len(units), dtype=bool))
    return _in_time(solve, len(units) * len(others), budget)


class Assignments:
    """The cheapest pairs of any number, given a matrix with no more rows than columns."""

    def __init__(self, costs: Floats) -> None:
        self._costs = costs * (COST_STEPS / (costs.max() or 1))
        np.rint(self._costs, out=self._costs)
        self._at_no_price: tuple[Ints, Floats] | None = None

    def of_size(self, n_pairs: int, budget: Budget) -> Pairs | None:
        """The rows and columns of so many pairs."""
        n_rows, n_columns = self._costs.shape
        # One more column, which is cheaper than any pair, takes the rows left single.
        room = np.append(np.ones(n_columns, dtype=np.int64), n_rows - n_pairs)
        prices = np.where(room, 0, np.inf)

        def solve(abandoned: Flags) -> Pairs:
            needs, penalties = np.ones(n_rows, dtype=np.int64), np.full(n_rows, np.inf)
            rows, columns = transport(self, needs, room, penalties, prices, abandoned)
            return rows[columns < n_columns], columns[columns < n_columns]

        return _in_time(solve, self._costs.size, budget)

    def along(self, seekers: Ints, partners: Ints) -> Floats:
        last = self._costs.shape[1] - 1
        return np.where(partners > last, -1, self._costs[seekers, partners.clip(0, last)])

    def cheapest(self, seekers: Ints, prices: Floats, length: int) -> tuple[Ints, Floats]:
        is_first = len(seekers) == len(self._costs) and not prices.any()
        if is_first and self._at_no_price and self._at_no_price[0].shape[1] == length:
            return self._at_no_price
        parts = np.split(seekers, range(ROWS_AT_ONCE, len(seekers), ROWS_AT_ONCE))
        columns = np.vstack([self._cheapest(part, prices, length) for part in parts])
        lists = columns, np.where(columns < 0, np.inf, self.along(seekers[:, None], columns))
        if is_first:
            self._at_no_price = lists
        return lists

    def _cheapest(self, rows: Ints, prices: Floats, length: int) -> Ints:
        n_columns, is_open = self._costs.shape[1], prices[-1] < np.inf
        keys = np.empty((len(rows), n_columns + is_open), dtype=np.int64)
        keys[:, :n_columns] = self._costs[rows] + prices[:-1]
        keys[:, n_columns:] = prices[-1] - 1 if is_open else 0
        # Among equal offers each row starts at its own column, so that tied rows list apart.
        width = keys.shape[1]
        keys = keys * width + (np.arange(width) - rows[:, None]) % width
        keys = np.sort(np.partition(keys, min(length, width) - 1)[:, :length])
        columns = (keys + rows[:, None]) % width
        return np.pad(columns, ((0, 0), (0, length - columns.shape[1])), constant_values=-1)


def _in_time(solve: Callable[[Flags], Pairs], n_choices: int, budget: Budget) -> Pairs | None:
    def is_late() -> bool:
        return n_choices > ALWAYS_SOLVED and budget.is_timed and not budget.left

    try:
        work = np.inf if n_choices > ALWAYS_SOLVED else 0
        return None if is_late() else stoppable(solve, work, is_late)
    except OutOfTimeError:
        return None
