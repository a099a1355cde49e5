"""When a search stops."""

import time
from dataclasses import dataclass, field
from typing import Literal

from fitness.core.errors import require_count, require_non_negative
from genmatch.matching.options import MatchOptions

StopReason = Literal["max_evaluations", "stall", "time_limit", "exhausted", "interrupted"]


def default_evaluations(n_focal: int, n_genes: int, options: MatchOptions) -> int:
    """50,000 for a small sample with many covariates; fewer as candidates grow dearer or simpler."""
    budget = 50_000 * min(1, (500 / n_focal) ** 0.5) * min(1, max(n_genes - 1, 1) / 8)
    if not options.replace:
        budget /= 25 if options.order == "optimal" else 4
    return max(int(budget), 500)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on evaluations, on generations without improvement, and on seconds since creation."""

    max_evaluations: int
    stall: int | None
    time_limit: float | None
    started: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        require_count("max_evaluations", self.max_evaluations)
        if self.stall is not None:
            require_count("stall", self.stall)
        if self.time_limit is not None:
            require_non_negative("time_limit", self.time_limit)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def spent(self, n_evaluations: int) -> float:
        """The share used of whichever budget is running out first."""
        of_time = 0.0 if self.time_limit is None else self.seconds / max(self.time_limit, 1e-9)
        return max(n_evaluations / self.max_evaluations, of_time)

    def stop_reason(self, n_evaluations: int, n_stalled: int) -> StopReason | None:
        if n_evaluations >= self.max_evaluations:
            return "max_evaluations"
        if self.time_limit is not None and self.seconds >= self.time_limit:
            return "time_limit"
        return "stall" if self.stall is not None and n_stalled >= self.stall else None
