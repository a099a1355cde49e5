"""When a search stops."""

import math
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.sample import Sample
from genmatch.distance.options import MatchOptions
from genmatch.evolution.genome import Genome
from genmatch_core.arrays import Floats, Ints
from genmatch_core.options import require_count, require_non_negative

StopReason = Literal["max_evaluations", "stall", "time_limit", "exhausted", "interrupted"]
CUT_SHORT: tuple[StopReason, ...] = ("interrupted", "time_limit")
# Products of two units' coordinates: about eight seconds' worth on two fast cores.
MOST_WORK = 2.5e12
# Beyond this many weights, further candidates gain less and less that refinement would not.
WIDE = 20
# A focal unit's other costs, for each column, are those of measuring this many more units.
OVERHEAD = 1_500
FEWEST_EVALUATIONS = 500


def default_evaluations(sample: Sample, options: MatchOptions, genome: Genome | None = None) -> int:
    """50,000 for a small sample with many covariates; fewer for dearer or simpler candidates."""
    n_axes = len(sample.distance.names)
    genome = genome or Genome(n_axes=n_axes, full_matrix=False, tie_tolerance=None)
    focal, n_genes = sample.to_balance(options.estimand).focal, genome.bounds.shape[1]
    budget = 50_000 * min(1, (500 / int(focal.sum())) ** 0.5) * min(1, max(n_genes - 1, 1) / 8)
    sizes = np.bincount(sample.treated)
    budget = min(budget, affordable_evaluations(sizes, options.estimand, genome))
    if not options.replace:
        budget /= 25 if options.order == "optimal" else 4
    return max(int(budget), FEWEST_EVALUATIONS)


def affordable_evaluations(sizes: Ints | Floats, estimand: Estimand, genome: Genome) -> float:
    """How many fit in the most work, for so many controls and treated units."""
    # The tree rules out all but a number of units that doubles with each weight.
    n_measured = np.minimum(sizes[::-1] + OVERHEAD, 2.0 ** (genome.mixing.stop - 1))
    work = (sizes * n_measured) @ [estimand != "ATT", estimand != "ATC"] * genome.n_axes
    return float(MOST_WORK * min(1, WIDE / genome.n_axes) / work)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Limits on evaluations, on generations without improvement, and on seconds."""

    max_evaluations: int
    stall: int | None
    time_limit: float | None

    def __post_init__(self) -> None:
        require_count("max_evaluations", self.max_evaluations)
        if self.stall is not None:
            require_count("stall", self.stall)
        if self.time_limit is not None:
            require_non_negative("time_limit", self.time_limit)


class SearchBudget:
    """Limits with a running clock. Time counts only once `arm` is called, but from the start."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.max_evaluations = limits.max_evaluations
        self._started = time.perf_counter()
        self._allowed = math.inf
        self.earlier_seconds = 0.0

    def arm(self, reserve: float) -> None:
        """Enforce the time limit from now on, less the seconds that the result will need."""
        if self.limits.time_limit is not None:
            self._allowed = max(self.limits.time_limit - reserve, 1e-9)

    def close(self) -> None:
        """Be late from now on, so that any thread still at work gives up."""
        self._allowed = 1e-9

    @property
    def seconds(self) -> float:
        """The time taken, in this run and in any that it resumes."""
        return self.earlier_seconds + time.perf_counter() - self._started

    def is_late(self) -> bool:
        return time.perf_counter() - self._started >= self._allowed

    def spent(self, n_evaluations: int) -> float:
        """The share used of whichever budget is running out first."""
        of_time = (time.perf_counter() - self._started) / self._allowed
        return max(n_evaluations / self.max_evaluations, of_time)

    def stop_reason(self, n_evaluations: int, n_stalled: int) -> StopReason | None:
        if n_evaluations >= self.max_evaluations:
            return "max_evaluations"
        if self.is_late():
            return "time_limit"
        return "stall" if n_stalled >= (self.limits.stall or math.inf) else None
