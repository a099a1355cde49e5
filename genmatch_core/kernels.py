"""The decorators that compile hot loops. Numba is slow to start, so it waits for their first call."""

import sys
from collections.abc import Callable
from functools import cached_property, update_wrapper
from threading import Lock
from typing import Any, ClassVar

import numpy as np

# Python runs through arrays of this many numbers in less time than numba takes to start.
MOST_INTERPRETED = 1_000_000
# One call on more than this is a sign of work to come that will repay the start.
LARGEST_INTERPRETED = 80_000

_making = Lock()


class Kernel:
    """A function that is compiled when it is first called, by Python or by another kernel."""

    def __init__(self, function: Callable[..., Any], options: dict[str, object]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options

    def __call__(self, *arguments: object, **named: object) -> Any:
        return self._dispatcher(*arguments, **named)

    def __reduce__(self) -> str:
        return self._function.__name__

    @cached_property
    def _dispatcher(self) -> Any:
        with _making:
            from genmatch_core.compiling import dispatcher

            return vars(self).get("_dispatcher") or dispatcher(self._function, self._options)

    @property
    def awaits_caching(self) -> bool:
        """Whether there is a cache on disk, and it lacks this kernel."""
        index = getattr(self._dispatcher._cache, "_cache_file", None)
        return index is not None and not index._load_index()

    @property
    def _numba_type_(self) -> object:
        return self._dispatcher._numba_type_


class _LightKernel(Kernel):
    n_interpreted: ClassVar[int] = 0

    def __call__(self, *arguments: object, **named: object) -> Any:
        if "numba" not in sys.modules:
            size = sum(getattr(one, "size", 0) for one in arguments)
            _LightKernel.n_interpreted += size
            if size <= LARGEST_INTERPRETED and _LightKernel.n_interpreted <= MOST_INTERPRETED:
                with np.errstate(all="ignore"):
                    return self._function(*arguments, **named)
        return self._dispatcher(*arguments, **named)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL, without fastmath because ties matter.

    A kernel may use kernels and constants from its own folder only. Numba's cache notices changes
    to the kernel's own file alone, so its name carries a digest of the whole folder.
    """
    return Kernel(function, {})


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be added in any order, as BLAS adds them, and so in SIMD registers.

    It is for the steps of iterative solvers, in which no tie hangs on the last digit.
    """
    return Kernel(function, {"fastmath": {"reassoc"}})


def light_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that a short script runs as plain Python, so as not to start numba at all.

    Its time must go with the size of its arrays, and Python must give the same result to the bit.
    """
    return _LightKernel(function, {})


def inner_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that only other kernels call, and that allocates nothing.

    It counts no references to its arrays, which would cost more than its work and make threads
    wait for each other.
    """
    return Kernel(function, {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True})
