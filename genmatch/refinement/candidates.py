"""Short lists of the partners to which a seeker may move."""

from typing import NamedTuple

import numpy as np

from genmatch.distance.neighbours.index import Index
from genmatch.distance.neighbours.lists import cheapest_points
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch_core.arrays import Floats, Ints


class Lists(NamedTuple):
    """A row of cells per seeker, with their distances. −1 marks an empty place."""

    cells: Ints
    distances: Floats


class Candidates:
    """Finds each seeking cell's allowed cells of the other group. Ties go to the lower rank."""

    def __init__(self, problem: Problem, space: Space, seekers: Ints, ranks: Ints) -> None:
        self.ranks, self._n_seekers = ranks, len(seekers)
        self._of_rank = np.append(np.argsort(ranks), -1)
        self._row_of = np.full(len(ranks), -1)
        self._row_of[seekers] = np.arange(len(seekers))
        treated = problem.cell_is_treated[seekers]
        self._indexes = [
            Index(
                problem.points(space, group),
                seekers[treated == group],
                problem.cells_of_group(not group),
            )
            for group in np.unique(treated)
        ]

    def cheapest(self, prices: Floats, n_listed: int) -> Lists:
        """The cells of least distance plus price."""
        cells = np.empty((self._n_seekers, n_listed), dtype=np.int64)
        distances = np.empty(cells.shape)
        for index in self._indexes:
            rows, partners = self._row_of[index.seekers], index.partners
            ranks, distances[rows] = cheapest_points(
                index.tree, index.queries, prices[partners], self.ranks[partners], n_listed
            )
            cells[rows] = self._of_rank[ranks]
        return Lists(cells, distances)

    def merged(self, one: Lists, other: Lists) -> Lists:
        """Both lists as one, nearest first and without repeats."""
        cells, distances = (np.hstack(parts) for parts in zip(one, other, strict=True))
        order = np.lexsort([self.ranks[cells], distances])
        cells = np.take_along_axis(cells, order, 1)
        cells[:, 1:][cells[:, 1:] == cells[:, :-1]] = -1
        return Lists(cells, np.take_along_axis(distances, order, 1))
