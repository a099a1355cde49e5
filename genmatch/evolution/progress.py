"""Who hears how far a search has come."""

from collections.abc import Iterator
from contextlib import contextmanager

from genmatch.evolution.race import Observer
from genmatch_core.options import require_flag
from genmatch_core.progress import showing


def ignore(spent: float, n_evaluations: int, loss: float) -> None:
    """The observer of a search that nobody watches."""


@contextmanager
def observing(progress: bool | Observer | None, name: str) -> Iterator[Observer]:
    """The user's own observer, or one that keeps the line of progress up to date."""
    if progress is not None and not callable(progress):
        require_flag("progress", progress)
    with showing("Preparing the search", False if callable(progress) else progress) as status:

        def observe(spent: float, n_evaluations: int, loss: float) -> None:
            status.text = f"{n_evaluations:,} tried, best {name} loss {loss:.4g}"
            status.share = spent

        yield progress if callable(progress) else observe
