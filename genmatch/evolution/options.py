"""The options of `search`, for functions that hand them on."""

from typing import Literal

from genmatch.distance.options import MatchKeywords
from genmatch.distance.space import Basis

Device = Literal["cpu", "cuda"]
TieTolerance = float | Literal["search"] | None


class SearchKeywords(MatchKeywords, total=False):
    """The keywords of `search` but for `seed`, `progress` and `checkpoint`."""

    basis: Basis | list[Basis] | None
    full_matrix: bool
    tie_tolerance: TieTolerance
    population: int
    max_evaluations: int | None
    stall: int | None
    time_limit: float | None
    restarts: int
    n_jobs: int | None
    device: Device
