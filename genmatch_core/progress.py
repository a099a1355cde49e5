"""One line of progress on standard error, for whichever long call the user made."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing import parent_process

from genmatch_core.errors import Option, OptionError

SECONDS_UNSEEN, SECONDS_BETWEEN_FRAMES = 2.0, 0.2
Counter = Callable[[int, int], None]

# A call within another leaves the line, or the silence, to the outer one.
_is_nested = ContextVar("is_nested", default=False)


@dataclass
class Status:
    """What is being done, and the share of it that is finished, if that is known."""

    text: str
    share: float | None = None


@contextmanager
def showing(text: str, wanted: bool | None = None) -> Iterator[Status]:
    """Show a status while a block, or a decorated function, runs.

    By default it appears after two seconds, and only in a terminal or a notebook.
    """
    status, ended = Status(text), threading.Event()
    drawing = None
    if wanted or (wanted is None and _is_watched()):
        drawing = threading.Thread(target=_draw, args=(status, ended, not wanted), daemon=True)
        drawing.start()
    token = _is_nested.set(True)
    try:
        yield status
    finally:
        _is_nested.reset(token)
        ended.set()
        if drawing is not None:
            drawing.join()


@contextmanager
def counting(noun: str, progress: Counter | bool | None) -> Iterator[Counter]:
    """The user's own function of the counts of finished and of all tasks, or one that shows them."""
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        fault = f" must be True, False or a function, not {progress!r}."
        raise OptionError(Option("progress"), fault)
    with showing(noun, False if callable(progress) else progress) as status:

        def count(done: int, total: int) -> None:
            status.text = f"{noun}: {done:,} of {total:,}"
            status.share = done / total

        yield progress if callable(progress) else count


def _is_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _is_watched() -> bool:
    is_worker = parent_process() or threading.current_thread() is not threading.main_thread()
    if _is_nested.get() or is_worker:
        return False
    return _is_notebook() or getattr(sys.stderr, "isatty", bool)()


def _draw(status: Status, ended: threading.Event, is_unasked: bool) -> None:
    started = time.monotonic()
    if is_unasked and ended.wait(SECONDS_UNSEEN):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console, in_notebook = Console(stderr=True, force_jupyter=False), _is_notebook()
    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    bar = Progress(
        *columns, console=console, auto_refresh=False, transient=is_unasked, redirect_stdout=False
    )
    task, is_last = bar.add_task("", total=None), False
    # Without widgets, a notebook can only overwrite a line.
    with nullcontext() if in_notebook else bar:
        while not is_last:
            is_last = ended.is_set()
            text = f"{timedelta(seconds=int(time.monotonic() - started))} {status.text}"
            total = None if status.share is None else 1.0
            bar.update(task, description=text, completed=status.share, total=total, refresh=True)
            if in_notebook:
                share = "" if status.share is None else f" ({status.share:.0%})"
                console.file.write(f"\r{text + share:<72}" + ("\n" if is_last else ""))
                console.file.flush()
            ended.wait(SECONDS_BETWEEN_FRAMES)
