"""The `Distance` from a problem's seeking cells, of either group, to the other group's cells."""

import numpy as np

from genmatch.distance.assignment.sides import Neighbours
from genmatch.distance.neighbours.lists import STEP
from genmatch.distance.problem import Problem
from genmatch.distance.protocol import Distance, Lists
from genmatch.distance.space import Space
from genmatch.distance.table import Tabulated, typical
from genmatch_core.arrays import Floats, Ints


class AcrossGroups:
    """Seekers and partners are cells. Ties go to the lower of their `ranks`, or else number."""

    def __init__(
        self, problem: Problem, space: Space, seekers: Ints, ranks: Ints | None = None
    ) -> None:
        self._is_treated = treated = problem.cell_is_treated
        self._row_of, self._column_of = np.full((2, len(treated)), -1)
        self._sides: dict[bool, tuple[Distance, Ints]] = {}
        unit = 1.0 if problem.table is None else typical(problem.table)
        for group in np.unique(treated[seekers]).tolist():
            rows, columns = seekers[treated[seekers] == group], problem.cells_of_group(not group)
            columns = columns if ranks is None else columns[np.argsort(ranks[columns])]
            self._row_of[rows], self._column_of[columns] = range(len(rows)), range(len(columns))
            if problem.table is None:
                side: Distance = Neighbours(problem.points(space, group), rows, columns)
            else:
                side = Tabulated(np.rint(problem.between(rows, columns) / unit / STEP) * STEP)
            self._sides[group] = side, columns

    def along(self, seekers: Ints, partners: Ints) -> Floats:
        distances = np.empty(len(seekers))
        for group, (side, _) in self._sides.items():
            own = self._is_treated[seekers] == group
            distances[own] = side.along(self._row_of[seekers[own]], self._column_of[partners[own]])
        return distances

    def cheapest(self, seekers: Ints, prices: Floats, length: int) -> Lists:
        cells = np.empty((len(seekers), length), dtype=np.int64)
        distances = np.empty(cells.shape)
        for group, (side, columns) in self._sides.items():
            if len(own := np.flatnonzero(self._is_treated[seekers] == group)):
                rows = self._row_of[seekers[own]]
                listed, distances[own] = side.cheapest(rows, prices[columns], length)
                cells[own] = np.append(columns, -1)[listed]
        return cells, distances
