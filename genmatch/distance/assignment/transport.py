"""The transportation problem, solved exactly without looking at most of its pairs.

Each row lists only its cheapest columns, by distance plus price, and may opt out at the cost of
the last. That is a relaxation, since no column left out is cheaper. So once no row opts out, the
flow is optimal among all pairs. Until then, the rows that do are listed anew at the latest prices.
"""

import numpy as np

from genmatch.distance.assignment.paths import Flow, Lists, Search, augment
from genmatch.distance.neighbours.index import MOST_LINKS, require_memory
from genmatch.distance.protocol import Distance
from genmatch.distance.stopping import OutOfTimeError
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.errors import DataError, Option

FIRST_LENGTH = 16
# A row is listed anew once its cost has covered this share of the way to its bound.
WORN = 0.75
ENTRIES_PER_CALL = 500_000
BYTES_PER_ENTRY = 60
REMEDY = (
    "Rule some out with ", Option("caliper", python="caliper="), " or ",
    Option("exact", python="exact="), ", or match closest pair first.",
)  # fmt: skip


def require_few_pairs(n_pairs: int, bytes_each: int) -> None:
    """Refuse to weigh more pairs than the limit, or than memory holds."""
    if n_pairs > MOST_LINKS:
        raise DataError(
            f"This design would weigh more than {MOST_LINKS:,} possible pairs. ", *REMEDY
        )
    require_memory(n_pairs, bytes_each, *REMEDY)


def transport(
    distance: Distance, needs: Ints, room: Ints, penalties: Floats, prices: Floats, abandoned: Flags
) -> tuple[Ints, Ints]:
    """The row and the column of each pair of units, at the least total cost.

    A pair costs its distance plus its column's first price, and a row's unit that stays single
    costs its penalty. All must be multiples of one step, so that their sums are exact.
    """
    n_rows, n_columns = len(needs), len(room)
    n_arcs = min(needs.sum(), room.sum()) + 2
    arcs = *np.zeros((3, n_arcs), dtype=np.int64), np.zeros(n_arcs)
    chains = np.arange(1, n_arcs + 1), np.append(np.full(n_columns, -1), 0)
    flow = Flow._make([*arcs, *chains, needs.copy(), room.copy(), prices.copy()])
    by_row, by_column = (
        np.zeros((2, n_rows), dtype=np.int64),
        np.zeros((6, n_columns), dtype=np.int64),
    )
    search, shelf, mark = Search(np.zeros(n_columns), *by_row, *by_column), _Shelf(n_rows), 0
    n_opt_outs, stale = np.zeros(n_rows, dtype=np.int64), np.ones(n_rows, dtype=bool)
    while flow.waiting.any():
        lengths = np.minimum(FIRST_LENGTH << (n_opt_outs + 1) // 2, n_columns + 1)
        for length in np.unique(lengths[stale]).tolist():
            rows, step = np.flatnonzero(stale & (lengths == length)), ENTRIES_PER_CALL // length + 1
            for part in np.split(rows, range(step, len(rows), step)):
                heed(abandoned)
                shelf.put(part, *distance.cheapest(part, flow.prices, length), flow.prices)
        lists = shelf.lists
        mark = augment(lists, flow, penalties, search, mark, abandoned)
        heed(abandoned)
        stale = flow.waiting > 0
        n_opt_outs += stale
        held = np.flatnonzero(flow.amounts)
        rows, costs = flow.rows[held], flow.distances[held] + flow.prices[flow.columns[held]]
        least, bounds = lists.floors[lists.first[rows]], lists.bounds[rows]
        stale[rows[(costs > least + WORN * (bounds - least)) & (bounds < penalties[rows])]] = True
    return np.repeat(flow.rows, flow.amounts), np.repeat(flow.columns, flow.amounts)


def heed(abandoned: Flags) -> None:
    if abandoned[0]:
        raise OutOfTimeError


class _Shelf:
    """Holds the lists. New ones go at the end, and those that they replace are cleared when full."""

    def __init__(self, n_rows: int) -> None:
        first, last = np.zeros((2, n_rows), dtype=np.int64)
        self.lists = Lists(first, last, np.zeros(n_rows), first[:0], np.zeros(0), np.zeros(0))
        self._end = 0

    def put(self, rows: Ints, columns: Ints, distances: Floats, prices: Floats) -> None:
        floors, is_listed = distances + prices[columns], columns >= 0
        starts = offsets(is_listed.sum(axis=1))
        self.lists.last[rows] = self.lists.first[rows]
        if self._end + starts[-1] > len(self.lists.columns):
            self._make_room(starts[-1])
        lists, entries = self.lists, slice(self._end, self._end + starts[-1])
        lists.first[rows] = self._end + starts[:-1]
        lists.last[rows] = self._end + starts[1:]
        lists.bounds[rows] = floors[:, -1]
        lists.columns[entries] = columns[is_listed]
        lists.distances[entries] = distances[is_listed]
        lists.floors[entries] = floors[is_listed]
        self._end = entries.stop

    def _make_room(self, n_new: int) -> None:
        first, last, bounds, *entries = self.lists
        starts = offsets(last - first)
        self._end = starts[-1]
        require_few_pairs(self._end + n_new, BYTES_PER_ENTRY)
        kept = np.repeat(first - starts[:-1], last - first) + np.arange(self._end)
        spare = n_new + self._end // 2 + 1
        grown = (np.pad(old[kept], (0, spare)) for old in entries)
        self.lists = Lists(starts[:-1].copy(), starts[1:].copy(), bounds, *grown)
