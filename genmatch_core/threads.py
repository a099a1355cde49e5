"""Numerical libraries on one thread, so that sums round alike on every machine."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

# Finding the libraries takes milliseconds, which is as long as a small estimate.
_pools = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    return _pools().limit(limits=1)
