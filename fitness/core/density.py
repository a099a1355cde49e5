"""Distributions on a fixed grid: probability masses, or Gaussian kernel densities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitness.core.covariates import effective_size, weighted_sd
from fitness.core.matchings import Matchings
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import light_kernel

# Densities are read at every half bandwidth, where sums integrate a Gaussian to float precision.
POINTS_PER_BANDWIDTH = 2
# Values are shared linearly between the two nearest of this many bins per grid step.
BINS_PER_POINT = 8
# A kernel is cut off six bandwidths from its centre.
REACH = 12
TAPS = 2 * REACH


def _kernel_table() -> Floats:
    """A bin's kernel on the grid, for each position that a bin can have between grid points."""
    bins_per_bandwidth = POINTS_PER_BANDWIDTH * BINS_PER_POINT
    # Linear binning spreads a value by a sixth of a squared bin on average, so take that off.
    variance = bins_per_bandwidth**2 - 1 / 6
    gaps = (np.arange(TAPS) - REACH + 1) * BINS_PER_POINT - np.arange(BINS_PER_POINT)[:, None]
    table = np.exp(-(gaps**2) / (2 * variance))
    return table / table.sum(axis=1, keepdims=True)


KERNELS = _kernel_table()


def bandwidth(column: Floats, weights: Floats) -> float:
    """The robust normal-reference rule, 1.06 min(σ, IQR/1.349) n^(−1/5); σ alone if the IQR is 0.

    n is the weights' effective sample size.
    """
    sd = float(weighted_sd(column[:, None], weights)[0])
    if sd == 0:
        return 0.0
    # Each unit stands in the middle of its weight. Equal values share theirs equally, so that
    # row order is irrelevant; equal weights then give the usual interpolated quartiles.
    levels, level_of, counts = np.unique(column, return_inverse=True, return_counts=True)
    shares = np.repeat(np.bincount(level_of, weights) / counts, counts)
    middles = np.cumsum(shares) - shares / 2
    targets = middles[0] + np.array([0.25, 0.75]) * (middles[-1] - middles[0])
    lower, upper = np.interp(targets, middles, np.repeat(levels - levels[0], counts))
    spread = (upper - lower) / 1.349
    spread = min(sd, spread) if spread > 1e-9 * sd else sd
    return float(1.06 * spread * effective_size(weights) ** -0.2)


class Grid(NamedTuple):
    """Several columns' bins, laid end to end.

    Row i gives `1 − overflow[i, c]` of its weight to `bins[i, c]` and the rest to the next bin.
    Column c owns bins `edges[c]` up to `edges[c + 1]`, is smoothed if `smooth[c]`, and has its
    distribution on the points `point_edges[c]` up to `point_edges[c + 1]`.
    """

    bins: NDArray[np.uint32]
    overflow: Floats
    edges: Ints
    smooth: NDArray[np.bool_]
    point_edges: Ints

    def hellinger(self, matchings: Matchings) -> Floats:
        """½ Σ (√p − √q)² between the groups' distributions, by matching and column."""
        products = _distributions(*self, *matchings.treated)
        products *= _distributions(*self, *matchings.controls)
        overlaps = np.add.reduceat(np.sqrt(products), self.point_edges[:-1], axis=1)
        return np.maximum(1 - overlaps, 0.0)

    def operators(self) -> tuple[Any, Any]:
        """The sparse matrices that take row weights to bin masses, and those to the grid."""
        from scipy import sparse

        n_rows, n_columns = self.bins.shape
        bins = self.bins.astype(np.int64).ravel()
        shares = np.append(1 - self.overflow, self.overflow)
        places = np.append(bins, bins + 1), np.tile(np.repeat(np.arange(n_rows), n_columns), 2)
        binning = sparse.csc_array((shares, places), shape=(self.edges[-1], n_rows))
        binning.eliminate_zeros()
        blocks = []
        for n_bins, n_points, smooth in zip(
            np.diff(self.edges), np.diff(self.point_edges), self.smooth, strict=True
        ):
            start, phase = np.divmod(np.arange(n_bins), BINS_PER_POINT)
            points = (start[:, None] + np.arange(TAPS)).ravel()
            taps = KERNELS[phase].ravel(), points, np.arange(n_bins + 1) * TAPS
            blocks.append(
                sparse.csc_array(taps, shape=(n_points, n_bins))
                if smooth
                else sparse.eye_array(n_bins)
            )
        return binning, sparse.block_diag(blocks, format="csc")


def build_grid(columns: list[Floats], bandwidths: list[float]) -> Grid:
    """Bin columns: by level where the bandwidth is 0, and finely for smoothing elsewhere."""
    positions = np.empty((len(columns[0]), len(columns)))
    for index, (column, width) in enumerate(zip(columns, bandwidths, strict=True)):
        levels, level_of = np.unique(column, return_inverse=True)
        positions[:, index] = _bin_positions(levels, width)[level_of] if width else level_of
    whole = positions.astype(np.int64)
    edges = offsets(whole.max(axis=0) + 2)
    bins = (whole + edges[:-1]).astype(np.uint32)
    smooth, n_bins = np.array(bandwidths) > 0, np.diff(edges)
    point_edges = offsets(np.where(smooth, n_bins // BINS_PER_POINT + TAPS, n_bins))
    return Grid(bins, positions - whole, edges, smooth, point_edges)


def _bin_positions(levels: Floats, width: float) -> Floats:
    # Kernels this far apart never meet, so closing wider gaps changes no distance, and an
    # outlier cannot stretch the grid.
    widest = (TAPS + 1) * BINS_PER_POINT
    gaps = np.diff(levels, prepend=levels[0]) * (POINTS_PER_BANDWIDTH * BINS_PER_POINT / width)
    return np.cumsum(np.minimum(gaps, widest))


@light_kernel
def _distributions(
    bins: NDArray[np.uint32],
    overflow: Floats,
    edges: Ints,
    smooth: NDArray[np.bool_],
    point_edges: Ints,
    starts: Ints,
    rows: Ints,
    weights: Floats,
) -> Floats:
    """One group's distributions on the grid, with a row per matching."""
    mass, result = np.zeros(edges[-1]), np.zeros((len(starts) - 1, point_edges[-1]))
    for matching in range(len(result)):
        density, total = result[matching], 0.0
        for entry in range(starts[matching], starts[matching + 1]):
            total += weights[entry]
        for entry in range(starts[matching], starts[matching + 1]):
            row, share = np.uint64(rows[entry]), weights[entry] / total
            for column in range(bins.shape[1]):
                spilled = share * overflow[row, column]
                mass[bins[row, column]] += share - spilled
                mass[bins[row, column] + np.uint32(1)] += spilled
        for column in range(bins.shape[1]):
            for place in range(edges[column + 1] - edges[column]):
                held = mass[np.uint64(edges[column] + place)]
                if held == 0.0:
                    continue
                mass[edges[column] + place] = 0.0
                if not smooth[column]:
                    density[point_edges[column] + place] = held
                    continue
                start = np.uint64(point_edges[column] + place // BINS_PER_POINT)
                phase = np.uint64(place % BINS_PER_POINT)
                for tap in range(np.uint64(TAPS)):
                    density[start + tap] += held * KERNELS[phase, tap]
    return result
