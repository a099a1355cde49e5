"""One BLAS thread, since the order of a sum decides its last digit, and that a solver's path."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    with _controller().limit(limits=1, user_api="blas"):
        yield
