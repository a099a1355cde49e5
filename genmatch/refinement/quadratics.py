"""Each balance statistic as a weighted sum of squared gaps, which a swap changes in closed form.

The weights follow the largest gaps from round to round. That turns a sum of squares into a
minimiser of the worst column, and shakes the search out of local minima.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np

from fitness import KS, SMD, Covariates, Hellinger, MeanDifference, Measure
from fitness.toolkit import BINS_PER_POINT, KERNELS, TAPS, MomentGaps, fixed_grid
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import kernel

# A column's distribution is followed on at most this many bins.
MOST_BINS = 256
# The share of the emphasis that a round renews, and the part of it that every gap keeps.
RENEWAL, EVEN = 0.15, 0.02
# Added to the root of a density, so that an empty place has a finite weight.
LEAST_ROOT = 0.02


class Emphasis:
    """A weight per gap, which grows for those that have lately been the largest."""

    def __init__(self, n_gaps: int) -> None:
        self._recent = np.zeros(n_gaps)

    def after(self, gaps: Floats, largest: Floats | float) -> Floats:
        self._recent += RENEWAL * ((np.abs(gaps) / np.maximum(largest, 1e-300)) ** 4 - self._recent)
        return EVEN + self._recent / max(self._recent.max(), 1e-300)


class MeanGaps:
    """Differences in standardised means."""

    def __init__(self, measure: Measure, covariates: Covariates, rows: Ints) -> None:
        self.values = covariates.centred[rows] / covariates.focal_sd
        if isinstance(measure, MomentGaps):
            self.values = measure.values[rows] / measure.values.std(axis=0)
        self._is_mean, self._emphasis = measure.aggregate == "mean", Emphasis(self.values.shape[1])

    def weights(self, statistics: Floats) -> Floats:
        """Each squared gap's weight, given the measure's own statistics."""
        if self._is_mean:
            return np.ones(len(statistics))
        return self._emphasis.after(statistics, np.abs(statistics).max())


class BinnedGaps(ABC):
    """Differences between distributions, from each column's masses by bin."""

    def __init__(self, measure: Measure, ranks: list[Ints]) -> None:
        self._is_mean = measure.aggregate == "mean"
        self.edges = offsets(np.array([column.max() + 1 for column in ranks]))
        self.bins = np.column_stack(ranks) + self.edges[:-1]

    def masses(self, weights: Floats) -> Floats:
        masses: Floats = _masses(self.bins, weights, self.edges[-1])
        return masses

    @abstractmethod
    def fill(self, matrices: Floats, one: Floats, other: Floats, statistics: Floats) -> None:
        """Write each column's matrix, given both sides' masses and the measure's statistics."""


class StepGaps(BinnedGaps):
    """Differences between distribution functions."""

    def __init__(self, measure: Measure, covariates: Covariates, rows: Ints) -> None:
        columns = zip(covariates.values.T, covariates.levels, strict=True)
        cuts = (
            levels if len(levels) <= MOST_BINS else _quantiles(column[covariates.focal])
            for column, levels in columns
        )
        super().__init__(measure, list(map(_ranks, covariates.values[rows].T, cuts)))
        self._emphasis = Emphasis(self.edges[-1])

    def fill(self, matrices: Floats, one: Floats, other: Floats, statistics: Floats) -> None:
        gaps, n_bins = np.abs(np.cumsum(one - other)), np.diff(self.edges)
        largest = np.maximum.reduceat(gaps, self.edges[:-1])
        largest = np.repeat(largest, n_bins) + 1e-9 if self._is_mean else largest.max()
        weights = self._emphasis.after(gaps, largest) / np.repeat(n_bins, n_bins) ** 0.5
        _step_matrices(self.edges, weights, matrices)


class DensityGaps(BinnedGaps):
    """Σ (p − q)² / (2 √q (√p + √q)), which has the slope of Σ (√p − √q)² in the q that moves."""

    def __init__(self, measure: Measure, covariates: Covariates, rows: Ints) -> None:
        grid = fixed_grid(covariates)
        ranks, first_points, taps = [], [], []
        for column, is_smooth in enumerate(grid.smooth):
            places = grid.bins[rows, column] - grid.edges[column] + grid.overflow[rows, column]
            width = 1
            while is_smooth and len(np.unique(np.rint(places / width))) > MOST_BINS:
                width += 1 + width // 4
            centres, rank = np.unique(np.rint(places / width).astype(np.int64), return_inverse=True)
            ranks.append(rank)
            if is_smooth:
                points, phases = np.divmod(centres * width, BINS_PER_POINT)
                taps.append(KERNELS[phases])
            else:
                points = centres
                taps.append(np.tile(np.eye(1, TAPS), (len(centres), 1)))
            first_points.append(points)
        super().__init__(measure, ranks)
        self._point_edges = offsets(np.array([points[-1] + TAPS for points in first_points]))
        self._first_points = np.concatenate(first_points) + np.repeat(
            self._point_edges[:-1], np.diff(self.edges)
        )
        self._estimand = covariates.estimand
        self._taps, self._emphasis = np.vstack(taps), Emphasis(len(ranks))
        # A category's indicators all report the one distance.
        self._shares = np.ones(len(ranks))
        for category in covariates.categories:
            self._shares[list(category)] = 1.0 if self._is_mean else 1 / len(category)

    def fill(self, matrices: Floats, one: Floats, other: Floats, statistics: Floats) -> None:
        treated, controls = self._root_density(one), self._root_density(other)
        both = treated + controls
        moving = {"ATT": 2 * controls, "ATC": 2 * treated, "ATE": both}[self._estimand]
        by_column = self._shares
        if not self._is_mean:
            roots = np.sqrt(statistics)
            by_column = by_column * self._emphasis.after(roots, roots.max())
        weights = np.repeat(by_column, np.diff(self._point_edges))
        weights /= (both + LEAST_ROOT) * (moving + LEAST_ROOT)
        _density_matrices(self.edges, self._first_points, self._taps, weights, matrices)

    def _root_density(self, masses: Floats) -> Floats:
        places, spread = self._first_points[:, None] + np.arange(TAPS), masses[:, None] * self._taps
        return np.sqrt(np.bincount(places.ravel(), spread.ravel(), self._point_edges[-1]))


def _quantiles(column: Floats) -> Floats:
    shares = np.linspace(0, 1, MOST_BINS // 2)
    return np.unique(np.quantile(column, shares, method="inverted_cdf"))


def _ranks(column: Floats, cuts: Floats) -> Ints:
    """A value on a cut has a bin of its own, since many units may share it."""
    places = np.searchsorted(cuts, column) + np.searchsorted(cuts, column, "right")
    return np.unique(places, return_inverse=True)[1]


QUADRATICS: Mapping[type[Measure], Callable[[Measure, Covariates, Ints], MeanGaps | BinnedGaps]] = {
    SMD: MeanGaps,
    MeanDifference: MeanGaps,
    MomentGaps: MeanGaps,
    KS: StepGaps,
    Hellinger: DensityGaps,
}


@kernel
def _masses(bins: Ints, weights: Floats, n_bins: int) -> Floats:
    masses = np.zeros(n_bins)
    for cell in range(len(weights)):
        if weights[cell] != 0:
            for column in range(bins.shape[1]):
                masses[np.uint64(bins[cell, column])] += weights[cell]
    return masses


@kernel
def _step_matrices(edges: Ints, weights: Floats, matrices: Floats) -> None:
    """Mass in two bins shares every step from the higher of them on."""
    above, entry = np.empty(len(weights)), np.uint64(0)
    for column in range(len(edges) - 1):
        first, last, total = edges[column], edges[column + 1], 0.0
        for step in range(last - 1, first - 1, -1):
            total += weights[step]
            above[step] = total
        for one in range(first, last):
            for place in range(np.uint64(last - first)):
                matrices[entry + place] = min(above[one], above[np.uint64(first) + place])
            entry += np.uint64(last - first)


@kernel
def _density_matrices(
    edges: Ints, first_points: Ints, taps: Floats, weights: Floats, matrices: Floats
) -> None:
    """Mass in two bins shares the points that both of their kernels reach."""
    start = 0
    for column in range(len(edges) - 1):
        first, size = edges[column], edges[column + 1] - edges[column]
        for one in range(size):
            point = first_points[first + one]
            for other in range(one, size):
                shift, total = first_points[first + other] - point, 0.0
                for tap in range(shift, taps.shape[1]):
                    total += (
                        weights[point + tap]
                        * taps[first + one, tap]
                        * taps[first + other, tap - shift]
                    )
                matrices[start + one * size + other] = total
                matrices[start + other * size + one] = total
        start += size * size


@kernel
def expand(edges: Ints, rows: Ints, matrices: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """M m by bin, and m' M m by column."""
    slopes, terms = np.zeros(len(masses)), np.zeros(len(edges) - 1)
    for column in range(len(terms)):
        first, size = np.uint64(edges[column]), np.uint64(edges[column + 1] - edges[column])
        for one in range(first, first + size):
            row, mass = np.uint64(rows[one]), masses[one]
            for place in range(size):
                slopes[first + place] += mass * matrices[row + place]
        for one in range(first, first + size):
            terms[column] += masses[one] * slopes[one]
    return slopes, terms
