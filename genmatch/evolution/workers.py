"""Sharing tasks among threads and processes, and stopping them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """The calling thread, and with a pool `count − 1` more."""

    count: int
    pool: ThreadPoolExecutor | None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]:
        """Each thread takes the next item when it is free, so none is woken more than once."""
        if self.pool is None:
            return map(function, items)
        results: dict[int, Result] = {}
        waiting = iter(range(len(items)))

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
        return [results[position] for position in range(len(items))]


@contextmanager
def as_finished(tasks: Iterable[Callable[[], Result]], n_jobs: int) -> Iterator[Iterator[Result]]:
    """Results from joblib's current backend. An error, or Ctrl-C, cancels the other tasks."""
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs=n_jobs, return_as="generator_unordered")
    results = parallel(delayed(task)() for task in tasks)
    try:
        yield results
    except BaseException as error:
        results.throw(error)


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Raise Ctrl-C as itself. Numba wraps one that arrives inside a kernel in `SystemError`s."""
    try:
        yield
    except SystemError as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


def all_cores() -> int:
    """How many cores this process may use."""
    from joblib import cpu_count

    return int(cpu_count())
