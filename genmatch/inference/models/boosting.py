"""Cross-fitted least-squares boosting of shallow trees (Friedman 2001).

It is a kernel because scikit-learn's boosters spend most of a second on a few hundred rows, once
every fold is counted. A tree is stored as a heap: node k has the children 2k and 2k + 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel

Codes = NDArray[np.uint8]

N_BINS, DEPTH, LEAST_LEAF = 64, 3, 5
# With more rows a tree is surer, and more of it is taken.
LEAST_RATE, MOST_RATE, RATE_PER_ROW = 0.15, 0.4, 1.5e-4
N_LEAVES = 2**DEPTH
MOST_ROUNDS, PATIENCE = 200, 10
# Rounds times rows times columns.
MOST_WORK = 5e7
# Gains that differ by less are tied, so that rounding never chooses a split.
TIED = 1 + 1e-9


class Boosted(NamedTuple):
    """Trees by fold and round, each unit's out-of-fold residual, and the gain due to each column."""

    columns: Ints
    cuts: Ints
    leaves: Floats
    residuals: Floats
    gains: Floats

    def predict(self, codes: Codes) -> Floats:
        """The mean of the folds' predictions."""
        total = np.zeros(len(codes))
        for trees in zip(self.columns, self.cuts, self.leaves, strict=True):
            _add_predictions(codes, *trees, total)
        return total / len(self.leaves)


class Bins:
    """Codes each column as the number of its own quantiles that lie below each value."""

    def __init__(self, values: Floats) -> None:
        ranks = np.append(0, np.arange(2, N_BINS)) * len(values) // N_BINS
        self.edges = [np.unique(np.sort(column)[ranks]) for column in values.T]

    def __call__(self, values: Floats) -> Codes:
        codes = np.empty(values.shape, dtype=np.uint8)
        for at, edges in enumerate(self.edges):
            codes[:, at] = np.searchsorted(edges, values[:, at])
        return codes


def boost(codes: Codes, residuals: Floats, weights: Floats, folds: Ints) -> Boosted:
    """Fit each fold's row of `residuals` on the other folds, until the held-out error stops falling."""
    residuals, n_folds = residuals.copy(), len(residuals)
    n_rounds = int(np.clip(MOST_WORK // codes.size, 2 * PATIENCE, MOST_ROUNDS))
    columns, cuts = np.zeros((2, n_folds, n_rounds, N_LEAVES), dtype=np.int64)
    leaves = np.zeros((n_folds, n_rounds, N_LEAVES))
    gains, n_bins = np.zeros((n_rounds, codes.shape[1])), codes.max(axis=0).astype(np.int64) + 1
    training = weights * (folds != np.arange(n_folds)[:, None])
    rate = float(np.clip(RATE_PER_ROW * len(codes), LEAST_RATE, MOST_RATE))
    own = folds, np.arange(len(folds))
    best, n_kept = residuals[own], 0
    for step in range(n_rounds):
        for fold in range(n_folds):
            tree = columns[fold, step], cuts[fold, step], leaves[fold, step]
            _grow(codes, n_bins, residuals[fold], training[fold], rate, *tree, gains[step])
        if TIED * weights @ residuals[own] ** 2 < weights @ best**2:
            best, n_kept = residuals[own], step + 1
        elif step >= n_kept + PATIENCE:
            break
    kept = (np.ascontiguousarray(part[:, :n_kept]) for part in (columns, cuts, leaves))
    return Boosted(*kept, best, gains[:n_kept].sum(axis=0) / (n_folds - 1))  # type: ignore[call-arg]


@kernel
def _grow(
    codes: Codes,
    n_bins: Ints,
    residuals: Floats,
    weights: Floats,
    rate: float,
    columns: Ints,
    cuts: Ints,
    leaves: Floats,
    gains: Floats,
) -> None:
    """Grow one tree, level by level, and take its predictions off the residuals."""
    n_rows, n_columns = codes.shape
    nodes = np.ones(n_rows, dtype=np.int64)
    for depth in range(DEPTH):
        first = 2**depth
        histograms = np.zeros((first, n_columns, N_BINS, 2))
        for row in range(n_rows):
            if weights[row] > 0:
                histogram = histograms[nodes[row] - first]
                weight, weighted = weights[row], weights[row] * residuals[row]
                for column in range(n_columns):
                    code = codes[row, column]
                    histogram[column, code, 0] += weight
                    histogram[column, code, 1] += weighted
        for node in range(first):
            column, cut, gain = _best_split(histograms[node], n_bins)
            columns[first + node] = column
            cuts[first + node] = cut
            gains[column] += rate * gain
        for row in range(n_rows):
            node = nodes[row]
            nodes[row] = 2 * node + (codes[row, columns[node]] > cuts[node])
    masses = np.ones(N_LEAVES)
    for row in range(n_rows):
        masses[nodes[row] - N_LEAVES] += weights[row]
        leaves[nodes[row] - N_LEAVES] += weights[row] * residuals[row]
    for leaf in range(N_LEAVES):
        leaves[leaf] *= rate / masses[leaf]
    for row in range(n_rows):
        residuals[row] -= leaves[nodes[row] - N_LEAVES]


@kernel
def _best_split(histogram: Floats, n_bins: Ints) -> tuple[int, int, float]:
    """The column, the last bin on the left, and the fall in squared error."""
    mass, total = 0.0, 0.0
    for code in range(n_bins[0]):
        mass += histogram[0, code, 0]
        total += histogram[0, code, 1]
    best_column, best_cut, best_gain = 0, N_BINS, 1e-12
    for column in range(len(n_bins)):
        left_mass, left_total = 0.0, 0.0
        for code in range(n_bins[column] - 1):
            left_mass += histogram[column, code, 0]
            left_total += histogram[column, code, 1]
            if TIED * min(left_mass, mass - left_mass) >= LEAST_LEAF:
                excess = (left_total * mass - total * left_mass) ** 2
                scale = mass * left_mass * (mass - left_mass)
                if excess > TIED * best_gain * scale:
                    best_column, best_cut, best_gain = column, code, excess / scale
    return best_column, best_cut, best_gain


@kernel
def _add_predictions(
    codes: Codes, columns: Ints, cuts: Ints, leaves: Floats, total: Floats
) -> None:
    for row in range(len(codes)):
        for tree in range(len(leaves)):
            node = 1
            for _ in range(DEPTH):
                node = 2 * node + (codes[row, columns[tree, node]] > cuts[tree, node])
            total[row] += leaves[tree, node - N_LEAVES]
