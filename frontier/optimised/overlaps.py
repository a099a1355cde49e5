"""Objectives that compare masses: Hellinger distances, and the binned L1 and L2."""

from typing import Any

import numpy as np
from scipy import sparse

from fitness.toolkit import fixed_grid
from frontier.family import Scope
from frontier.optimised.gaps import indicator_matrix
from frontier.optimised.objective import Objective, SubsetObjective
from genmatch.toolkit.data import Bins
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel

FIRST_RATIO_CAP, LAST_RATIO_CAP = 4.0, 1e6


class HellingerTerms(SubsetObjective):
    """1 − Σ √(p q) for each covariate, where the controls' q is linear in their weights.

    For any a > 0, √(p q) <= (a q + p/a)/2, with equality at a = √(p/q). Capping a gives a minorant
    whose slope is finite where q is 0.
    """

    def __init__(
        self, matrix: Any, smoothing: Any, focal: Floats, edges: Ints, of_mean: bool
    ) -> None:
        self.use(matrix)
        density, n_terms = smoothing @ focal, len(edges) - 1
        reach = smoothing @ (matrix.sum(axis=1) > 0)
        # A point counts only if both groups can have mass there.
        points = np.flatnonzero((density > 0) & (reach > 0))
        self.smoothing = sparse.csr_array(smoothing)[points].tocsc()
        self.unsmoothing, self.density = self.smoothing.T, density[points]
        self.owners = np.searchsorted(edges, points, side="right") - 1
        # The slope's curvature is a³ reach²/p, which these factors on the cap make equal everywhere.
        self.cap_factors = np.cbrt(self.density / np.minimum(reach[points], 1) ** 2)
        self.groups = np.arange(n_terms + 1) if of_mean else np.array([0, n_terms])
        self.scales, self.of_mean, self.ratio_cap = np.ones(n_terms), of_mean, FIRST_RATIO_CAP / 2
        self.sharpen()

    @classmethod
    def of_covariates(cls, scope: Scope, of_mean: bool) -> "HellingerTerms":
        grid = fixed_grid(scope.covariates)
        binning, smoothing = grid.operators()
        focal = binning[:, scope.focal] @ scope.focal_shares
        return cls(binning[:, scope.pool], smoothing, focal, grid.point_edges, of_mean)

    @classmethod
    def of_bins(cls, scope: Scope, bins: Bins) -> "HellingerTerms":
        matrix, shares = histogram(scope, bins)
        return cls(matrix, sparse.eye_array(len(bins)), shares, np.array([0, len(bins)]), False)

    def work(self, n_used: float) -> float:
        return float(super().work(n_used) + 1.3 * self.smoothing.nnz + 10 * len(self.density))

    @property
    def swap_work(self) -> float:
        return 2.2 * self.work(0)

    def terms(self, summary: Floats) -> Floats:
        overlaps = np.sqrt(self.density * np.maximum(self.smoothing @ summary, 0))
        return 1 - self.by_covariate(overlaps)

    def minorant(self, summary: Floats) -> Floats:
        other = self.smoothing @ summary
        ratios = self._ratios(other)
        return 1 - self.by_covariate(ratios * other + self.density / ratios) / 2

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        ratios = self._ratios(self.smoothing @ summary)
        return np.asarray(self.unsmoothing @ (ratios * multipliers[self.owners])) / -2

    def step_sizes(self, weights: Floats, multipliers: Floats) -> Floats:
        """The inverse curvature, which is small for a control that is alone in a tail."""
        curvatures = self._ratios(self.smoothing @ self.summary(weights)) ** 3 / self.density
        curvatures *= multipliers[self.owners] + 0.01 / len(multipliers)
        by_control = self.transposed @ (self.unsmoothing.power(2) @ curvatures)
        return np.asarray(1 / np.maximum(by_control / (np.median(by_control) or 1.0), 0.1))

    def sharpen(self) -> None:
        self.ratio_cap = min(2 * self.ratio_cap, LAST_RATIO_CAP)
        self.least_other = self.density / np.maximum(self.ratio_cap * self.cap_factors, 2) ** 2

    def penalties(self, summary: Floats, share: float, goal: Floats) -> Floats:
        smoothing = self.smoothing
        other, priorities = np.maximum(smoothing @ summary, 0), np.ones(len(self.scales))
        if not self.of_mean:
            # Judged with the missing share spread evenly, so that it does not swamp the terms.
            terms = np.maximum(self.terms(summary / max(1 - share, share)), 1e-12)
            priorities = (terms / terms.max()) ** 4 + 1e-6
        gains = _gains(
            smoothing.indptr, smoothing.indices, smoothing.data * share, other,
            np.sqrt(self.density) * priorities[self.owners],
        )  # fmt: skip
        return -np.asarray(self.transposed @ gains)

    def _ratios(self, other: Floats) -> Floats:
        return np.sqrt(self.density / np.maximum(other, self.least_other))

    def by_covariate(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.owners, values, len(self.scales)), dtype=np.float64)


@kernel
def _gains(starts: Any, points: Any, added: Floats, other: Floats, worth: Floats) -> Floats:
    """What the overlap gains from one more control, for each bin that it could fall in."""
    gains, roots = np.zeros(len(starts) - 1), np.sqrt(other)
    for place in range(len(gains)):
        for entry in range(starts[place], starts[place + 1]):
            point = points[entry]
            gains[place] += worth[point] * (np.sqrt(other[point] + added[entry]) - roots[point])
    return gains


class BinnedShortfall(Objective):
    """L1, which is the total by which the controls' shares fall short of the focal group's."""

    def __init__(self, scope: Scope, bins: Bins) -> None:
        matrix, shares = histogram(scope, bins)
        self.use(matrix[np.flatnonzero(shares)].tocsc())
        self.shares = shares[shares > 0]
        self.groups = 2 * np.arange(len(self.shares) + 1)
        self.scales = np.full(2 * len(self.shares), float(len(self.shares)))

    @property
    def scale(self) -> float:
        return 1.0

    def terms(self, summary: Floats) -> Floats:
        terms = np.zeros(2 * len(summary))
        terms[::2] = (self.shares - summary) * len(summary)
        return terms

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        return multipliers[::2] * -len(summary)


class BinnedSquares(Objective):
    """The square of L2, which is smooth at 0."""

    power = 2

    def __init__(self, scope: Scope, bins: Bins) -> None:
        matrix, self.shares = histogram(scope, bins)
        self.use(matrix)
        self.groups, self.scales = np.array([0, 1]), np.ones(1)

    def terms(self, summary: Floats) -> Floats:
        return np.array([((summary - self.shares) ** 2).sum() / 4])

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        return multipliers * (summary - self.shares) / 2


def histogram(scope: Scope, bins: Bins) -> tuple[sparse.csc_array, Floats]:
    """The matrix that adds up the controls' weights by bin, and the focal group's shares."""
    matrix = indicator_matrix(bins.of_unit[scope.pool, None], len(bins))
    return matrix, bins.totals(scope.focal_weights) / scope.focal_weights.sum()
