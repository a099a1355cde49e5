"""Matching and scoring a whole generation."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitness import Loss, Matchings
from fitness.toolkit import loss_rows, rounded
from genmatch.distance.matcher import Direction, Matcher
from genmatch.distance.neighbours.index import BYTES_PER_LINK, MOST_UNCOUNTED, require_memory
from genmatch.distance.neighbours.lanes import LANES
from genmatch.distance.neighbours.links import count_pairs
from genmatch.distance.neighbours.metrics import Block, Metrics, make_block
from genmatch.distance.stopping import OutOfTimeError, never
from genmatch.evolution.workers import Result, Workers
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.errors import DataError, FitnessError, Option

# A batch of matchings is scored while its pairs are still in the processor's cache.
PAIRS_PER_BATCH = 100_000
# Small tasks share out evenly, and let a time limit or Ctrl-C take effect.
SEEKERS_PER_TASK, SEEKERS_PER_GPU_TASK = 128, 4096
# Makes some matchings, and counts the focal units that each loses.
Batch = Callable[[], tuple[Matchings, Ints | int]]


@dataclass(frozen=True)
class MetricEvaluator:
    """Gives each metric a row: how many focal units it loses, then the fitness's losses.

    Only a `thread_safe` loss is called from the workers' threads. Once `is_late`, the rows that
    are ready are returned.
    """

    matcher: Matcher
    loss: Loss
    workers: Workers
    thread_safe: bool
    is_late: Callable[[], bool] = never
    most_at_once: int = LANES
    uses_gpu: bool = False

    def __call__(self, metrics: Metrics) -> Floats:
        rows = []
        prepare = self._linked if self.matcher.problem.options.replace else self._assigned
        with suppress(OutOfTimeError):
            for first in range(0, len(metrics.radii), LANES):
                part = metrics.part(first, first + LANES)
                batches = prepare(make_block(part, self.matcher.space.noise), len(part.radii))
                for scored in (self.workers.map if self.thread_safe else map)(self._score, batches):
                    rows.append(scored)
        require_same_length(row.shape[1] for row in rows)
        return rounded(np.concatenate(rows)) if rows else np.zeros((0, 0))

    def _in_time(self, task: Callable[[], Result]) -> Result:
        if self.is_late():
            raise OutOfTimeError
        return task()

    def _score(self, batch: Batch) -> Floats:
        matchings, n_lost = self._in_time(batch)
        losses = loss_rows(self.loss(matchings), len(matchings))
        rows = np.zeros((len(losses), 1 + losses.shape[1]))
        rows[:, 1:] = losses
        rows[:, 0] = n_lost
        return rows

    def _links(self, direction: Direction, block: Block) -> Ints:
        if self.uses_gpu:
            shortlists = self._in_time(partial(direction.on_gpu, block))
        else:
            shortlists = direction.shortlists(block, self.workers.map)
        per_task = SEEKERS_PER_GPU_TASK if self.uses_gpu else SEEKERS_PER_TASK
        n_shares = max(self.workers.count, len(direction.matchable) // per_task)
        n_shares += -n_shares % self.workers.count
        tasks = [
            partial(direction.links, block, share, n_shares, shortlists)
            for share in range(n_shares)
        ]
        try:
            shares = list(self.workers.map(self._in_time, tasks))
            if (n_links := sum(map(len, shares))) > MOST_UNCOUNTED:
                require_memory(n_links, BYTES_PER_LINK, "Lower ", Option("tie_tolerance"), ".")
            return np.concatenate(shares)
        except DataError as error:
            if self.thread_safe:
                raise
            raise DataError(
                error, " Or use a built-in ", Option("fitness"),
                ", which merges identical units; one of your own sees every pair.",
            ) from None  # fmt: skip

    def _linked(self, block: Block, n_lanes: int) -> list[Batch]:
        found = [one.index.renumbered(self._links(one, block)) for one in self.matcher.directions]
        links = np.concatenate(found) if len(found) > 1 else found[0]
        counts = count_pairs(links)

        def listed(lanes: range) -> tuple[Matchings, int]:
            starts = offsets(counts[lanes.start : lanes.stop])
            return self.matcher.linked_matchings(links, lanes.start, starts), 0

        return [partial(listed, lanes) for lanes in self._batches(n_lanes, int(counts.max()))]

    def _assigned(self, block: Block, n_lanes: int) -> list[Batch]:
        matcher, options = self.matcher, self.matcher.problem.options
        shortlists = [self._links(direction, block) for direction in matcher.directions]
        # Assigning a pair takes far longer than scoring it, so batches are smaller.
        per_pair = 1000 if options.order == "optimal" else 10
        effort = matcher.n_matchable * options.n_matches * per_pair
        return [
            partial(matcher.assigned_matchings, block, lanes, shortlists)
            for lanes in self._batches(n_lanes, effort)
        ]

    def _batches(self, n_lanes: int, n_pairs: int) -> list[range]:
        size = min(-(-n_lanes // self.workers.count), PAIRS_PER_BATCH // n_pairs, self.most_at_once)
        size = max(size, 1)
        return [range(first, min(first + size, n_lanes)) for first in range(0, n_lanes, size)]


def require_same_length(lengths: Iterable[int]) -> None:
    """Refuse losses that cannot be compared entry by entry."""
    if len(set(lengths)) > 1:
        raise FitnessError("A fitness must give every matching the same count of numbers.")
