"""The user's own distance, for the frontiers that need only distances between the groups."""

from typing import Any

import numpy as np

from frontier.distance.geometry import Geometry, NearestLinks
from genmatch import Sample
from genmatch.toolkit.data import Cells
from genmatch.toolkit.distance import RELATIVE_TIE, entries, least_in_rows, typical
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option


class TabulatedGeometry(Geometry):
    """Every unit is a cell, and has no coordinates. Units that cannot be paired are `far` apart."""

    table: Floats

    def __init__(self, sample: Sample, table: Floats, strata: Ints | None) -> None:
        self.sample, self.cells = sample, Cells.of_single_units(sample.weights)
        self.strata = np.zeros(len(sample), dtype=np.int64) if strata is None else strata
        is_together = self.strata[sample.treated, None] == self.strata[~sample.treated]
        self.forbids, self.scale = bool(np.isinf(table[is_together]).any()), typical(table)
        self.table = np.where(is_together, table, np.inf)
        if np.isinf(self.table).all():
            raise DataError(Option("distance"), " forbids every pair.")
        self.far = 2 * len(sample) * (table.max(initial=0, where=table < np.inf) + self.scale)

    def between(self, units: Ints, others: Ints) -> Floats:
        return np.minimum(self.along(units[:, None], others), self.far)

    def along(self, cells: Ints, others: Ints) -> Floats:
        return entries(self.table, self.sample.treated, cells, others)

    def rounding(self, distances: Any) -> Any:
        return 2 * RELATIVE_TIE * distances

    def neighbours(self, seekers: Ints, partners: Ints) -> NearestLinks:
        distances = self.along(seekers[:, None], partners)
        rows, columns = least_in_rows(distances, 1, lambda least: least * (1 + RELATIVE_TIE))
        return NearestLinks(seekers[rows], partners[columns], distances[rows, columns])
