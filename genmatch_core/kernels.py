"""The decorators that compile hot loops."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """Numba's cache, except that a full disk only costs the next run its compilation."""

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # The index is written first, and must not point at code that was not.
            with suppress(OSError):
                self.flush()


@cache
def _folder_digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return f"{crc32(b''.join(source.read_bytes() for source in sources)):08x}"


def kernel(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL, without fastmath because ties matter.

    A kernel may use kernels and constants from its own folder only. Numba's cache notices changes
    to the kernel's own file alone, so its name carries a digest of the whole folder.
    """
    function.__qualname__ += f"_{_folder_digest(Path(function.__code__.co_filename).parent)}"
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable, so there can be no cache.
        compiled._cache = _OptionalCache(function)
    return compiled


def inner_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that only other kernels call, and that allocates nothing.

    It counts no references to its arrays, which would cost more than its work and make threads
    wait for each other.
    """
    return kernel(
        function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )
