"""The effective size of each matching in a batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitness import Loss, Matchings
from fitness.toolkit import loss_rows
from genmatch.distance.problem import Problem
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel


@dataclass(frozen=True)
class LossAndSize:
    """Two losses: a fitness's first, and minus the effective size of those who serve as matches."""

    loss: Loss
    problem: Problem

    def __call__(self, matchings: Matchings) -> Floats:
        sizes = np.zeros(len(matchings))
        for treated_seek in self.problem.directions:
            group = matchings.controls if treated_seek else matchings.treated
            sizes += _effective_sizes(*group, self._concentrations)
        return np.column_stack([loss_rows(self.loss(matchings), len(matchings))[:, 0], -sizes])

    @cached_property
    def _concentrations(self) -> Floats:
        """With replacement a row stands for its cell, whose units share its weight by their own."""
        weights, cells = self.problem.sample.weights, self.problem.cells
        if not self.problem.options.replace:
            return np.ones(len(weights))
        shares = weights / cells.mass[cells.of_unit]
        return np.bincount(cells.of_unit, shares**2).astype(np.float64)[cells.of_unit]


@kernel
def _effective_sizes(starts: Ints, rows: Ints, weights: Floats, concentrations: Floats) -> Floats:
    sizes = np.empty(len(starts) - 1)
    by_row = np.zeros(len(concentrations))
    for matching in range(len(sizes)):
        entries = range(starts[matching], starts[matching + 1])
        for entry in entries:
            by_row[rows[entry]] += weights[entry]
        total = squares = 0.0
        for entry in entries:
            row = rows[entry]
            total += by_row[row]
            squares += by_row[row] ** 2 * concentrations[row]
            by_row[row] = 0.0
        sizes[matching] = total**2 / squares
    return sizes
