"""Long compiled calls that still hear Ctrl-C and the clock."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

import numpy as np

from genmatch_core.arrays import Flags

Result = TypeVar("Result")

# This many products of a weight and a gap take about a second.
LONG_WORK = 1e9
SECONDS_BETWEEN_LOOKS = 0.05


class OutOfTimeError(Exception):
    """Ends a matching whose result is no longer wanted."""


def never() -> bool:
    return False


def stoppable(
    task: Callable[[Flags], Result],
    work: float,
    is_late: Callable[[], bool],
    *,
    daemon: bool = True,
) -> Result:
    """Run a task, which gets a flag that is raised once nobody waits for it.

    Python hears no signal inside compiled code, so a task whose `work` may be long gets a thread
    of its own. Without `daemon`, Python waits at its exit for the task to heed the flag.
    """
    abandoned = np.zeros(1, dtype=bool)
    if work < LONG_WORK:
        return task(abandoned)
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(task(abandoned))
        except BaseException as error:
            future.set_exception(error)

    try:
        Thread(target=run, daemon=daemon).start()
        while not wait([future], SECONDS_BETWEEN_LOOKS).done:
            if is_late():
                raise OutOfTimeError
        return future.result()
    finally:
        abandoned[0] = True
