"""Numerical libraries on one thread, so that sums round alike on every machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# Finding the libraries takes milliseconds, which is as long as a small estimate.
_pools = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    with _pools().limit(limits=1):
        yield
