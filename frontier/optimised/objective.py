"""A balance measure as a convex function of the controls' weights."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np

from genmatch_core.arrays import Floats, Ints


class Objective(ABC):
    """The mean, over groups of terms, of each group's largest term.

    Terms are convex functions of a summary, which by default is `matrix @ weights`.
    """

    matrix: Any  # dense or sparse, with a column per control
    groups: Ints  # where each group's terms start, and where the last group's end
    scales: Floats  # each term's natural size
    power = 1  # the value is the measure to this power
    negligible = 0.0  # a difference in the value that nobody would act on

    @abstractmethod
    def terms(self, summary: Floats) -> Floats:
        """Every term's value."""

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        """As `gradient`, but in the summary. An objective without a matrix writes that instead."""
        raise NotImplementedError

    def minorant(self, summary: Floats) -> Floats:
        """Smooth convex terms that never exceed the true ones."""
        return self.terms(summary)

    def sharpen(self) -> None:  # noqa: B027
        """Bring the minorant nearer to the terms, at the price of more curvature."""

    def step_sizes(self, weights: Floats, multipliers: Floats) -> Floats:
        """How far each control's weight can move at once, against the others."""
        return np.ones(self.n_controls)

    def summary(self, weights: Floats) -> Floats:
        return np.asarray(self.matrix @ weights)

    def gradient(self, summary: Floats, multipliers: Floats) -> Floats:
        """The gradient, in the weights, of `multipliers @ minorant(summary)`."""
        return np.asarray(self.transposed @ self.slopes(summary, multipliers))

    def value(self, summary: Floats) -> float:
        return float(np.maximum.reduceat(self.terms(summary), self.groups[:-1]).mean())

    def measure(self, weights: Floats) -> float:
        """The measure of weights that sum to 1."""
        return self.as_measure(self.value(self.summary(weights)))

    def as_measure(self, value: float) -> float:
        return float(max(value, 0.0) ** (1 / self.power))

    def work(self, n_used: float) -> float:
        """The operations of one summary or gradient, when this many controls have weight."""
        per_entry = 0.3 if isinstance(self.matrix, np.ndarray) else 0.8
        return float(per_entry * self.matrix.size + 5 * len(self.scales))

    @property
    def setup_work(self) -> float:
        """The operations that are still needed before the first value."""
        return 0.0

    def restricted(self, controls: Ints) -> Self:
        """The same objective when only these controls may have weight."""
        narrower = copy(self)
        narrower.use(self.matrix[:, controls])
        return narrower

    def for_descent(self, controls: Ints, summary: Floats) -> "Objective":
        """The same, for steps from a summary. They prove nothing, and so may be less exact."""
        return self.restricted(controls) if len(controls) < self.n_controls else self

    def use(self, matrix: Any) -> None:
        self.matrix, self.transposed = matrix, matrix.T

    @property
    def scale(self) -> float:
        """The value's natural size: the finest term's, unless rounding in the coarsest hides it."""
        return float(max(self.scales.min(), 1e-3 * self.scales.max()))

    @property
    def n_controls(self) -> int:
        return int(self.matrix.shape[1])

    def column(self, control: int) -> Floats:
        """The summary of one control alone."""
        if isinstance(self.matrix, np.ndarray):
            return self.matrix[:, control]
        entries = slice(*self.matrix.indptr[control : control + 2])
        rows, values = self.matrix.indices[entries], self.matrix.data[entries]
        return np.bincount(rows, values, self.matrix.shape[0]).astype(np.float64)


class SubsetObjective(Objective):
    """An objective that local search can work on."""

    @abstractmethod
    def penalties(self, summary: Floats, share: float, goal: Floats) -> Floats:
        """For each control, a smooth measure of imbalance once it is added at this share.

        `goal` is the summary of the best fractional weights, whose balance no subset can beat.
        """

    @property
    def swap_work(self) -> float:
        """The operations of finding one control's best replacement."""
        return self.work(0)

    def floor(self, size: int) -> float:
        """A lower bound that holds because controls come whole."""
        return 0.0

    def step(self, size: int) -> float:
        """A number of which every subset's value is a multiple, or 0."""
        return 0.0
