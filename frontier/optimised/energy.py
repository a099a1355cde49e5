"""The energy distance as an objective: a convex quadratic on weights that sum to 1."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigvalsh
from scipy.spatial.distance import cdist

from fitness.toolkit import mean_distances
from frontier.optimised.objective import Objective, SubsetObjective
from genmatch.toolkit.distance import sum_rows
from genmatch_core.arrays import Floats, Ints

# Up to this many controls their distances are stored; beyond, they are computed when needed.
MOST_STORED = 2_000
# Steps that prove nothing read those of up to this many in single precision.
MOST_ROUNDED = 9_000
# Steps among more controls see only their distances to this many landmarks. What those miss is
# shared by near controls, which are about this share of the controls per landmark.
N_LANDMARKS, NEAR_SHARE = 150, 0.15


class Energy(SubsetObjective):
    """2 r'w − w'Dw − constant, with r the mean distance to the focal group. A summary is (w, Dw)."""

    def __init__(self, focal: Floats, shares: Floats, controls: Floats, scale: float) -> None:
        self.groups, self.scales = np.array([0, 1]), np.array([scale])
        self.focal, self.shares, self.points = focal, shares, controls
        self.is_stored = len(controls) <= MOST_STORED

    @cached_property
    def constant(self) -> float:
        return float(self.shares @ mean_distances(self.focal, self.focal, self.shares))

    @cached_property
    def reach(self) -> Floats:
        return mean_distances(self.points, self.focal, self.shares)

    @cached_property
    def distances(self) -> Floats:
        return np.asarray(cdist(self.points, self.points))

    @cached_property
    def spare_diagonal(self) -> Floats:
        """A diagonal with which the distances stay conditionally negative definite.

        It is the largest such multiple of each control's distance to the nearest other.
        """
        if not self.is_stored or self.n_controls < 3:
            return np.zeros(self.n_controls)
        gaps = np.partition(self.distances, 1)[:, 1]
        # One of some equal controls stands for them all. They get no diagonal.
        kept = np.unique((self.distances == 0).argmax(axis=1))
        matrix = -self.distances[np.ix_(kept, kept)]
        matrix += 4 * self.distances.max() - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None]
        scaling = (gaps[kept] + 1e-4 * self.scale) ** -0.5
        least = eigvalsh(matrix * np.outer(scaling, scaling), subset_by_index=[0, 0])[0]
        return np.asarray(max(least - 1e-3, 0) * gaps)

    @cached_property
    def rounded_distances(self) -> Floats:
        points = self.points - self.points.mean(axis=0)
        squares, rounded = (points**2).sum(axis=1), np.empty((len(points),) * 2, np.float32)
        for rows in np.array_split(np.arange(len(points)), 1 + len(points) // 32):
            rounded[rows] = squares[rows, None] + squares - 2 * points[rows] @ points.T
        return np.sqrt(np.maximum(rounded, 0, out=rounded), out=rounded)

    @property
    def setup_work(self) -> float:
        n_focal = 0 if "reach" in vars(self) else len(self.focal)
        return n_focal * (n_focal + self.n_controls) * self._work_per_distance

    def work(self, n_used: float) -> float:
        return n_used * self.n_controls * (0.25 if self.is_stored else self._work_per_distance)

    @property
    def swap_work(self) -> float:
        return 12 * self.n_controls * self._work_per_distance

    @property
    def _work_per_distance(self) -> float:
        return 0.3 + self.points.shape[1] / 16

    @property
    def n_controls(self) -> int:
        return len(self.points)

    def summary(self, weights: Floats) -> Floats:
        if self.is_stored:
            return np.array([weights, sum_rows(self.distances, weights)])
        used = weights != 0
        return np.array([weights, mean_distances(self.points, self.points[used], weights[used])])

    def measure(self, weights: Floats) -> float:
        used = np.flatnonzero(weights)
        points, shares = self.points[used], weights[used]
        within = mean_distances(points, points, shares)
        return max(float(shares @ (2 * self.reach[used] - within) - self.constant), 0.0)

    def column(self, control: int) -> Floats:
        alone = (np.arange(len(self.points)) == control) * 1.0
        return np.array([alone, cdist(self.points[control, None], self.points)[0]])

    def terms(self, summary: Floats) -> Floats:
        return np.array([summary[0] @ (2 * self.reach - summary[1]) - self.constant])

    def gradient(self, summary: Floats, multipliers: Floats) -> Floats:
        return 2 * multipliers * (self.reach - summary[1])

    def penalties(self, summary: Floats, share: float, goal: Floats) -> Floats:
        return self.reach - summary[1]

    def restricted(self, controls: Ints) -> Self:
        narrower = type(self)(self.focal, self.shares, self.points[controls], self.scale)
        narrower.constant, narrower.reach = self.constant, self.reach[controls]
        if self.is_stored:
            narrower.distances = self.distances[controls].take(controls, axis=1)
        return narrower

    def for_descent(self, controls: Ints, summary: Floats) -> Objective:
        if len(controls) > MOST_ROUNDED:
            return LowRankEnergy(self, controls, summary[:, controls])
        narrower = self.restricted(controls)
        if not self.is_stored:
            # Among all the controls, where that is possible, so that they are measured once.
            held = self if self.n_controls <= MOST_ROUNDED else narrower
            narrower.is_stored, narrower.distances = True, held.rounded_distances
            if held.n_controls > len(controls):
                narrower.distances = narrower.distances[controls].take(controls, axis=1)
        return narrower


class LowRankEnergy(Energy):
    """Nyström's approximation of the distances, with the true slope at a summary.

    A step is then linear in the number of controls, not quadratic. A diagonal stands in for the
    curvature that is left out, without which steps overshoot.
    """

    def __init__(self, energy: Energy, controls: Ints, summary: Floats) -> None:
        super().__init__(energy.focal, energy.shares, energy.points[controls], energy.scale)
        stride = 1 + len(controls) // N_LANDMARKS
        landmarks = self.points[::stride]
        values, vectors = np.linalg.eigh(cdist(landmarks, landmarks))
        kept = np.abs(values) > 1e-9 * values[-1]
        self.axes, self.inverses = vectors.T[kept] @ cdist(landmarks, self.points), 1 / values[kept]
        self.diagonal = (1 + NEAR_SHARE * stride) * self.inverses @ self.axes**2
        self.constant = energy.constant
        self.reach = energy.reach[controls] - summary[1] + self.summary(summary[0])[1]

    def work(self, n_used: float) -> float:
        return 0.7 * self.axes.size

    def summary(self, weights: Floats) -> Floats:
        smooth = (self.axes @ weights * self.inverses) @ self.axes
        return np.array([weights, smooth - self.diagonal * weights])
