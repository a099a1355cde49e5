"""Array types, and the decorator that compiles hot loops."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]  # always float64
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL, without fastmath because ties matter.

    The cache notices edits to a kernel's own file only, so kernels that call each other
    share a file.
    """
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # No folder is writable, so there can be no cache.
        return numba.njit(nogil=True, error_model="numpy")(function)


def offsets(counts: NDArray[Any]) -> Ints:
    """Where each of several consecutive runs starts, followed by where the last one ends."""
    starts = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts
