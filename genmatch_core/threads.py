"""Threads, used so that sums round alike on every machine."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

# Finding the libraries takes milliseconds, which is as long as a small estimate.
_pools = cache(ThreadpoolController)
MOST_THREADS = 4
Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def one_thread() -> Iterator[None]:
    with _pools().limit(limits=1):
        yield


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """For work that releases the GIL. The results are in the items' order."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        return list(pool.map(function, items))
