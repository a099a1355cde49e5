"""The energy distance as an objective: a convex quadratic on weights that sum to 1."""

from copy import copy
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from fitness.joint.energy import mean_distances
from frontier.optimised.objective import SubsetObjective
from genmatch_core.arrays import Floats, Ints

# Up to this many controls their distances are stored; beyond, they are computed when needed.
MOST_STORED = 3_000


class Energy(SubsetObjective):
    """2 r'w − w'Dw − constant, with r the mean distance to the focal group. A summary is (w, Dw)."""

    def __init__(self, focal: Floats, shares: Floats, controls: Floats, scale: float) -> None:
        self.groups, self.scales = np.array([0, 1]), np.array([scale])
        self.constant = shares @ mean_distances(focal, focal, shares)
        self._place(controls, mean_distances(controls, focal, shares))

    def _place(self, points: Floats, reach: Floats) -> None:
        self.points, self.reach = points, reach
        self.matrix = cdist(points, points) if len(points) <= MOST_STORED else None

    @property
    def n_controls(self) -> int:
        return len(self.points)

    def summary(self, weights: Floats) -> Floats:
        if self.matrix is not None:
            return np.array([weights, self.matrix @ weights])
        used = weights != 0
        return np.array([weights, mean_distances(self.points, self.points[used], weights[used])])

    def column(self, control: int) -> Floats:
        alone = (np.arange(len(self.points)) == control) * 1.0
        return np.array([alone, cdist(self.points[control, None], self.points)[0]])

    def terms(self, summary: Floats) -> Floats:
        return np.array([summary[0] @ (2 * self.reach - summary[1]) - self.constant])

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        return 2 * multipliers * (self.reach - summary[1])

    def gradient(self, summary: Floats, multipliers: Floats) -> Floats:
        return self.slopes(summary, multipliers)

    def penalties(self, summary: Floats, share: float, goal: Floats) -> Floats:
        return self.reach - summary[1]

    def restricted(self, controls: Ints) -> Self:
        narrower = copy(self)
        narrower._place(self.points[controls], self.reach[controls])
        return narrower
