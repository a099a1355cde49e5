"""Two groups of units, with those that are interchangeable merged, as rows and columns."""

from dataclasses import replace

import numpy as np

from genmatch.data.cells import Cells
from genmatch.distance.neighbours.index import Index, Points
from genmatch.distance.neighbours.lists import cheapest_points
from genmatch.distance.protocol import Lists
from genmatch_core.arrays import Floats, Ints, offsets, turns

# Sums of the lists' rounded distances, and of half steps, are exact well past this.
LARGEST_TOTAL = 2.0**16
LONGEST_DISTANCE = 4.0


class LongListsError(Exception):
    """Another method would be quicker."""


def rescaled(points: Points, n_pairs: int) -> Points:
    """The points, at a scale at which this many distances add up to less than `LARGEST_TOTAL`."""
    coordinates = points.coordinates.copy()
    axes = coordinates[:, : coordinates.shape[1] - len(points.limits)]
    longest = min(LONGEST_DISTANCE, LARGEST_TOTAL / (n_pairs + 1))
    axes *= 2.0 ** np.floor(np.log2(longest / (np.linalg.norm(np.ptp(axes, axis=0)) or 1)))
    return replace(points, coordinates=coordinates)


def merged(points: Points, of_unit: Ints) -> Cells:
    """The cells of some units, given by their points, numbered in order of first appearance."""
    own = np.full(len(points.strata), -1)
    own[points.forbidden[:, 0]] = points.forbidden[:, 0]
    others = points.strata[of_unit], own[of_unit]
    return Cells.of_equal_rows(points.coordinates[of_unit], others, np.ones(len(of_unit)))


def dealt(cells: Cells, takers: Ints, in_a_row: int = 1) -> Ints:
    """A unit for each taker from a cell: the cell's units in turn, each so many times in a row."""
    by_cell = np.argsort(cells.of_unit, kind="stable")
    return by_cell[offsets(cells.counts)[takers] + turns(takers) // in_a_row % cells.counts[takers]]


class Neighbours:
    """The Euclidean `Distance` from some `rows` of `points` to some `columns`, found in a tree.

    Asked for more than `most_entries` in all, it raises `LongListsError`.
    """

    def __init__(
        self, points: Points, rows: Ints, columns: Ints, most_entries: float = np.inf
    ) -> None:
        self._entries_left = most_entries
        self._index = index = Index(points, rows, columns)
        position = np.empty(len(points.strata), dtype=np.int64)
        position[columns] = np.arange(len(columns))
        self._labels = position[index.partners]
        position[index.seekers] = np.arange(len(rows))
        self._query_of = position[rows]

    def along(self, seekers: Ints, partners: Ints) -> Floats:
        tree, queries = self._index.tree, self._index.queries
        here, there = self._query_of[seekers], np.argsort(self._labels)[partners]
        gaps = (queries.points[here, at] - tree.points[there, at] for at in range(tree.n_axes))
        return np.sqrt(sum(gap**2 for gap in gaps))

    def cheapest(self, seekers: Ints, prices: Floats, length: int) -> Lists:
        # Among many axes even a short list is slow to find.
        self._entries_left -= len(seekers) * max(length, self._index.tree.n_axes)
        if self._entries_left < 0:
            raise LongListsError
        queries = self._index.queries
        # In the tree's order, one query finds the last one's branches in the cache.
        which, places = np.unique(self._query_of[seekers], return_inverse=True)
        n_banned = np.diff(queries.forbidden_starts)
        is_asked = np.zeros(len(n_banned), dtype=bool)
        is_asked[which] = True
        asked = queries._replace(
            points=queries.points[which],
            strata=queries.strata[which],
            forbidden_starts=offsets(n_banned[which]),
            forbidden=queries.forbidden[np.repeat(is_asked, n_banned)],
        )
        columns, distances = cheapest_points(
            self._index.tree, asked, prices[self._labels], self._labels, length
        )
        return columns[places], distances[places]
