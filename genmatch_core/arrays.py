"""Array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]  # always float64
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def offsets(counts: NDArray[np.number | np.bool_]) -> Ints:
    """Where each of several consecutive runs starts, followed by where the last one ends."""
    starts = np.zeros(len(counts) + 1, dtype=np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def turns(groups: Ints) -> Ints:
    """For each entry, how many earlier ones are in its group."""
    order, earlier = np.argsort(groups, kind="stable"), np.empty(len(groups), dtype=np.int64)
    earlier[order] = np.arange(len(groups)) - offsets(np.bincount(groups))[groups[order]]
    return earlier
