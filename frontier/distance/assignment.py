"""The min-cost assignment by shortest augmenting paths, a few rows at a time so that it can stop."""

from collections.abc import Callable

import numpy as np

from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget
from genmatch_core.kernels import kernel

# The most costs that the rows added between two looks at the budget can read.
COSTS_PER_TURN = 300_000_000


def assign(
    costs: Floats, n_pairs: int, budget: Budget, fill: Callable[[slice], Floats] | None = None
) -> tuple[Ints, Ints] | None:
    """The rows and columns of the cheapest disjoint pairs, or None if a time limit passes first.

    There are no more rows than columns. `fill` gives rows of `costs` as they come to be needed.
    """
    n_rows, n_real = costs.shape
    n_columns = n_real + n_rows - n_pairs
    row_prices, column_prices = np.zeros(n_rows), np.zeros(n_columns)
    column_of, row_of = np.full(n_rows, -1), np.full(n_columns, -1)
    step = max(1, COSTS_PER_TURN // (n_rows * n_columns))
    for first in range(0, n_rows, step):
        if step < n_rows and budget.is_timed and not budget.left:
            return None
        rows = slice(first, min(first + step, n_rows))
        if fill is not None:
            costs[rows] = fill(rows)
        _add_rows(costs, first, rows.stop, row_prices, column_prices, column_of, row_of)
    paired = np.flatnonzero(column_of < n_real)
    return paired, column_of[paired]


@kernel
def _add_rows(
    costs: Floats,
    first: int,
    stop: int,
    row_prices: Floats,
    column_prices: Floats,
    column_of: Ints,
    row_of: Ints,
) -> None:
    """Columns past those of `costs` are cheaper than any pair, and absorb the rows left unpaired."""
    n_real, n_columns = costs.shape[1], len(row_of)
    lengths, unsettled = np.empty(n_columns), np.empty(n_columns)
    barred, previous = np.empty(n_columns), np.empty(n_columns, dtype=np.int64)
    settled = np.empty(n_columns, dtype=np.int64)
    for start in range(first, stop):
        for column in range(n_columns):
            unsettled[column], barred[column] = np.inf, -column_prices[column]
        row, length, n_settled, end = start, 0.0, 0, 0
        while row >= 0:
            base, line = length - row_prices[row], costs[row]
            for column in range(n_columns):
                offer = base + (line[column] if column < n_real else -1.0) + barred[column]
                if offer < unsettled[column]:
                    unsettled[column], previous[column] = offer, row
            length = np.inf
            for column in range(n_columns):
                offer = unsettled[column]
                # Of equal offers a free column is best, since it ends the search.
                if offer <= length and (offer < length or row_of[column] < 0 <= row_of[end]):
                    length, end = offer, column
            lengths[end], unsettled[end], barred[end] = length, np.inf, np.inf
            settled[n_settled] = end
            n_settled += 1
            row = row_of[end]
        row_prices[start] += length
        for column in settled[: n_settled - 1]:
            row_prices[row_of[column]] += length - lengths[column]
            column_prices[column] -= length - lengths[column]
        while end >= 0:
            row = previous[end]
            row_of[end] = row
            column_of[row], end = end, column_of[row]
