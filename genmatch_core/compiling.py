"""Numba, and its cache on disk."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler


class _OptionalCache(FunctionCache):
    """Numba's cache, except that a full disk only costs the next run its compilation."""

    def load_overload(self, signature: object, context: object) -> object:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _explain_the_wait()
        return compiled

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # The index is written first, and must not point at code that was not.
            with suppress(OSError):
                self.flush()


class _Compiler(Compiler):
    """Numba's compiler, with garbage collected afterwards: that saves a seventh of the time."""

    def compile_extra(self, function: Callable[..., Any]) -> object:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


@cache
def _explain_the_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stderr.write("genmatch is compiling code for this machine. Later runs reuse it.\n")


@cache
def _folder_digest(folder: Path) -> str:
    own = Path(__file__)
    sources = [own, own.with_name("kernels.py"), *sorted(folder.glob("*.py"))]
    return f"{crc32(b''.join(source.read_bytes() for source in sources)):08x}"


def dispatcher(function: Callable[..., Any], options: dict[str, object]) -> Any:
    """Numba's stand-in for a function, which compiles it or loads it from the cache."""
    function.__qualname__ += f"_{_folder_digest(Path(function.__code__.co_filename).parent)}"
    compiled = numba.njit(
        nogil=True, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=_Compiler, **options
    )(function)
    with suppress(RuntimeError):  # No folder is writable, so there can be no cache.
        compiled._cache = _OptionalCache(function)
    return compiled
