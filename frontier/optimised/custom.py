"""The objectives of measures that users write."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from frontier.family import Scope
from frontier.optimised.objective import Objective
from genmatch import Sample
from genmatch_core.arrays import Floats
from genmatch_core.errors import FitnessError


def checked_moments(sample: Sample, moments: Floats) -> Floats:
    """The columns that vary."""
    values, n_units = np.asarray(moments, dtype=np.float64), len(sample)
    if values.shape[:1] != (n_units,) or not values.size or not np.isfinite(values).all():
        raise FitnessError(
            f"moments must give a row of finite numbers for each of the {n_units} units. It gave "
            f"shape {values.shape}, with {(~np.isfinite(values)).sum()} that are not finite."
        )
    values = values.reshape(n_units, -1)
    varies = np.ptp(values, axis=0) > 0
    if not varies.any():
        raise FitnessError("Every column of moments is constant, so there is nothing to balance.")
    return np.ascontiguousarray(values[:, varies])


class SmoothLoss(Objective):
    """A convex function with its gradient. A summary is every unit's weight."""

    def __init__(
        self, scope: Scope, loss: Callable[[Sample, Floats, Floats], tuple[float, Floats]]
    ) -> None:
        self.sample, self.loss = scope.sample, loss
        self.target = scope.focal_weights / scope.focal_weights.sum()
        self.use(sparse.eye_array(len(self.sample), format="csc")[:, scope.pool])
        self.groups = np.array([0, 1])
        value, gradient = self._at(self.summary(np.full(self.n_controls, 1 / self.n_controls)))
        self.scales = np.array([max(value, gradient[scope.pool].std()) or 1.0])

    def terms(self, summary: Floats) -> Floats:
        return np.array([self._at(summary)[0]])

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        return multipliers * self._at(summary)[1]

    def _at(self, weights: Floats) -> tuple[float, Floats]:
        value, gradient = self.loss(self.sample, self.target, weights)
        if np.shape(gradient) != weights.shape or not np.isfinite(value + np.sum(gradient)):
            raise FitnessError(
                f"loss must give a finite number and {len(weights)} finite slopes, one per unit, "
                f"for negative weights too. It gave {value} and shape {np.shape(gradient)}."
            )
        return float(value), np.asarray(gradient, dtype=np.float64)
