"""Candidate metrics, the rule for ties, and the margins that make float32 screening safe."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genmatch.distance.neighbours.lanes import LANES
from genmatch_core.arrays import EPSILON, Floats
from genmatch_core.kernels import inner_kernel

Table = NDArray[np.float32]

# Root distances that differ by less than this share are equal up to rounding.
RELATIVE_TIE = 32 * EPSILON
# The columns of `Block.ties`, and the rows of `Block.margins`.
SLACK, RADIUS = range(2)
STRETCH, PAD = range(2)


class Metrics(NamedTuple):
    """Several squared distances between points that differ by δ."""

    weights: Floats  # a row per metric, for Σ w δ²; or a matrix F per metric, for ‖δ F‖²
    radii: Floats  # how far beyond the last needed neighbour, in squared distance, a point ties

    def part(self, first: int, last: int) -> "Metrics":
        return Metrics(self.weights[first:last], self.radii[first:last])


class Block(NamedTuple):
    """Up to `LANES` metrics, in the forms that the kernels use.

    A point ties with one at squared distance d when its own is at most
    (√d (1 + RELATIVE_TIE) + slack)² + radius. If that one screens at v, then every such point
    screens at v × stretch + pad or less.
    """

    exact: Floats  # by lane: one row of weights, or the factor
    ties: Floats
    screen: Table  # a row per square, then a row per cross product of a full matrix
    floor: Table  # a row per square, never giving more than the true distance
    margins: Table
    active: int


@inner_kernel
def tie_cutoff(distance: float, ties: Floats, lane: int) -> float:
    """The largest squared distance that ties with this one."""
    return (np.sqrt(distance) * (1 + RELATIVE_TIE) + ties[lane, SLACK]) ** 2 + ties[lane, RADIUS]


def make_block(metrics: Metrics, noise: Floats) -> Block:
    """Prepare metrics for points whose coordinates may each be off by `noise`."""
    weights, n_axes = metrics.weights, len(noise)
    if weights.ndim == 2:
        # With one axis a row of weights has the shape of a factor, and is read as one.
        exact = (weights if n_axes > 1 else np.sqrt(weights))[:, None, :]
        screen, floor = weights, weights
        squared_slack = weights @ noise**2
        amplification = np.ones(len(weights))
    else:
        matrices = weights @ weights.transpose(0, 2, 1)
        diagonals = np.einsum("lcc->lc", matrices)
        rows, columns = np.tril_indices(n_axes, -1)
        exact, screen = weights, np.hstack([diagonals, 2 * matrices[:, rows, columns]])
        squared_slack = ((noise @ np.abs(weights)) ** 2).sum(axis=1)
        # δ'Aδ is at least this share of δ' diag(A) δ, which also limits cancellation.
        roots = np.sqrt(np.where(diagonals > 0, diagonals, 1.0))
        unit = matrices / roots[:, :, None] / roots[:, None, :]
        unit[:, np.arange(n_axes), np.arange(n_axes)] = 1.0
        least = np.maximum(np.linalg.eigvalsh(unit)[:, 0] - 1e-12, 1e-300)
        floor, amplification = diagonals * least[:, None], n_axes / least

    error = amplification * (screen.shape[1] + 8) * 2.0**-23
    # A metric that float32 cannot resolve screens everything at 0, and float64 does the work.
    scale = np.where(error < 0.1, 1 / screen.max(axis=1), 0.0)
    error = np.minimum(error, 0.1)
    # (a + b)² <= a² (1 + t) + b² (1 + 1/t), here with t = 1e-6.
    stretch = (1 + error) / (1 - error) * (1 + 2e-6)
    pad = (2e6 * squared_slack + metrics.radii) * scale * stretch + 1e-25
    return Block(
        exact=np.ascontiguousarray(exact),
        ties=np.column_stack([np.sqrt(squared_slack), metrics.radii]),
        screen=_table(screen.T * scale),
        floor=_table(floor.T * scale),
        margins=_table(np.array([stretch, np.minimum(pad, 1e38)])),
        active=-1 if len(weights) == LANES else (1 << len(weights)) - 1,
    )


def aligned(n_rows: int, width: int = LANES) -> Table:
    """Zeros in a column for each lane, placed so that no vector load spans two cache lines."""
    raw = np.zeros((n_rows + 1) * width, dtype=np.float32)
    skip = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[skip : skip + n_rows * width].reshape(n_rows, width)


def _table(rows: Floats) -> Table:
    table = aligned(len(rows))
    table[:, : rows.shape[1]] = rows
    return table


def euclidean(noise: Floats, tie_radius: float = 0.0) -> Block:
    """The block whose only metric is the coordinates' own."""
    return make_block(Metrics(np.ones((1, len(noise))), np.array([tie_radius])), noise)
