"""The options of `search`, for functions that hand them on or share them."""

from os import PathLike
from pathlib import Path
from typing import Literal

from genmatch.distance.options import MatchKeywords
from genmatch.distance.space import Basis
from genmatch.evolution.workers import all_cores
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import as_list, require_count

Device = Literal["cpu", "cuda"]
TieTolerance = float | Literal["search"] | None

DEFAULT_BASES: tuple[Basis, ...] = ("mahalanobis", "standardized")


class SerialSearchKeywords(MatchKeywords, total=False):
    """`SearchKeywords` for a function with an `n_jobs` of its own."""

    basis: Basis | list[Basis] | None
    full_matrix: bool
    tie_tolerance: TieTolerance
    population: int
    max_evaluations: int | None
    stall: int | None
    time_limit: float | None
    search_rows: int | None
    restarts: int
    device: Device


class SearchKeywords(SerialSearchKeywords, total=False):
    """The keywords of `search` but for `seed`, `progress` and `checkpoint`."""

    n_jobs: int | None


def require_n_jobs(n_jobs: int) -> None:
    if n_jobs != -1:
        require_count("n_jobs", n_jobs, of=", unless it is -1,")


def thread_count(n_jobs: int | None) -> int | None:
    if n_jobs is not None:
        require_n_jobs(n_jobs)
    return all_cores() if n_jobs == -1 else n_jobs


def bases_of(basis: Basis | list[Basis] | None) -> tuple[Basis, ...]:
    return DEFAULT_BASES if basis is None else tuple(dict.fromkeys(as_list(basis)))


def checkpoint_path(checkpoint: str | PathLike[str] | None) -> Path | None:
    if checkpoint is None:
        return None
    if not isinstance(checkpoint, str | PathLike) or Path(checkpoint).is_dir():
        raise OptionError(Option("checkpoint"), f" must name a file, not {str(checkpoint)!r}.")
    return Path(checkpoint)
