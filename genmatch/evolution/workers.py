"""Sharing tasks among threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workers:
    """The calling thread, and with a pool `count − 1` more."""

    count: int
    pool: ThreadPoolExecutor | None

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        """Each thread takes the next item when it is free, so none is woken more than once."""
        if self.pool is None:
            return map(function, items)
        results, waiting = [None] * len(items), iter(range(len(items)))

        def work() -> None:
            try:
                for position in waiting:
                    results[position] = function(items[position])
            finally:
                # After an error, or Ctrl-C, the other threads must find nothing left.
                list(waiting)

        helpers = [self.pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
        work()
        for helper in helpers:
            helper.result()
        return results


def all_cores() -> int:
    """How many cores this process may use."""
    from joblib import cpu_count

    return int(cpu_count())
