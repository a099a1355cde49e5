"""The mean distances of which the energy distance is made."""

import numpy as np

from genmatch_core.arrays import Floats
from genmatch_core.kernels import kernel

# Ctrl-C is noticed between blocks of this many differences.
DIFFERENCES_PER_TURN = 500_000_000


def mean_distances(points: Floats, sources: Floats, shares: Floats) -> Floats:
    """Each point's distances to the sources, summed with these shares. No matrix is stored."""
    blocks = np.array_split(points, 1 + len(points) * sources.size // DIFFERENCES_PER_TURN)
    sources = np.array(sources, order="C")
    return np.concatenate([_mean_distances(block.T.copy(), sources, shares) for block in blocks])


@kernel
def _mean_distances(axes: Floats, sources: Floats, shares: Floats) -> Floats:
    n_axes, n_points = axes.shape
    result, squares = np.zeros(n_points), np.zeros(512)
    for first in range(0, n_points, len(squares)):
        start, size = np.uint64(first), np.uint64(min(len(squares), n_points - first))
        for source in range(len(sources)):
            for axis in range(n_axes):
                value = sources[source, axis]
                for point in range(size):
                    gap = axes[axis, start + point] - value
                    squares[point] += gap * gap
            share = shares[source]
            for point in range(size):
                result[start + point] += share * np.sqrt(squares[point])
                squares[point] = 0.0
    return result
