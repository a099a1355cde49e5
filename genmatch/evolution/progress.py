"""The progress bar, which appears only on request."""

from collections.abc import Iterator
from contextlib import contextmanager

from genmatch.evolution.race import Observer
from genmatch_core.options import require_flag


def ignore(spent: float, n_evaluations: int, loss: float) -> None:
    """The observer of a search that nobody watches."""


@contextmanager
def observing(progress: bool | Observer, name: str) -> Iterator[Observer]:
    """The user's own observer, one that draws a bar on standard error, or one that does nothing."""
    if callable(progress):
        yield progress
        return
    require_flag("progress", progress)
    if not progress:
        yield ignore
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("Preparing the search", total=1.0)
        yield lambda spent, n_evaluations, loss: bar.update(
            task,
            completed=spent,
            description=f"{n_evaluations:,} tried, best {name} loss {loss:.4g}",
        )
