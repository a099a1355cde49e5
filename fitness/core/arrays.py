"""Array types, and the decorator that compiles hot loops."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]  # always float64
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


@cache
def _folder_digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return f"{crc32(b''.join(source.read_bytes() for source in sources)):08x}"


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL, without fastmath because ties matter.

    A kernel may use kernels and constants from its own folder only. Numba's cache notices changes
    to the kernel's own file alone, so its name carries a digest of the whole folder.
    """
    function.__qualname__ += f"_{_folder_digest(Path(function.__code__.co_filename).parent)}"
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so there can be no cache.
        return numba.njit(**options)(function)


def inner_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that only other kernels call, and that allocates nothing.

    It counts no references to its arrays, which would cost more than its work and make threads
    wait for each other.
    """
    return kernel(
        function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


def offsets(counts: NDArray[Any]) -> Ints:
    """Where each of several consecutive runs starts, followed by where the last one ends."""
    starts = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts
