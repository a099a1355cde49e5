"""Matching and scoring a whole generation."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitness import Loss, Matchings
from fitness.core.arrays import Floats, Ints, offsets
from fitness.core.errors import FitnessError
from fitness.core.protocol import loss_rows
from genmatch.matching.matcher import Matcher
from genmatch.neighbours.lanes import LANES
from genmatch.neighbours.links import count_pairs, list_pairs
from genmatch.neighbours.metrics import Block, Metrics, make_block

# A batch of matchings is scored while its pairs are still in the processor's cache.
PAIRS_PER_BATCH = 100_000
# Losses are compared on this many bits, so that the order of a sum cannot rank candidates.
IGNORED_BITS = 12


@dataclass(frozen=True)
class Workers:
    """Threads, or with a count of 1 the calling thread."""

    count: int
    pool: ThreadPoolExecutor | None

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return map(function, items) if self.pool is None else self.pool.map(function, items)


@dataclass(frozen=True)
class Evaluator:
    """Gives each metric a row: how many focal units it loses, then the fitness's losses.

    Only a `thread_safe` loss is called from the workers' threads.
    """

    matcher: Matcher
    loss: Loss
    workers: Workers
    thread_safe: bool

    def __call__(self, metrics: Metrics) -> Floats:
        rows, noise = [], self.matcher.space.noise
        for first in range(0, len(metrics.radii), LANES):
            part = metrics.part(first, first + LANES)
            block, n_lanes = make_block(part, noise), len(part.radii)
            replace = self.matcher.problem.options.replace
            batches = (self._linked if replace else self._assigned)(block, n_lanes)
            if self.thread_safe:
                rows += self.workers.map(lambda batch: self._score(batch()), batches)
            else:
                rows += [self._score(batch()) for batch in batches]
        require_same_length(row.shape[1] for row in rows)
        return _rounded(np.concatenate(rows))

    def _score(self, matchings: Matchings) -> Floats:
        losses = loss_rows(self.loss(matchings), len(matchings))
        rows = np.zeros((len(losses), 1 + losses.shape[1]))
        rows[:, 1:] = losses
        options = self.matcher.problem.options
        if not options.replace:
            rows[:, 0] = (
                self.matcher.n_matchable - np.diff(matchings.treated.starts) / options.n_matches
            )
        return rows

    def _linked(self, block: Block, n_lanes: int) -> list[Callable[[], Matchings]]:
        n_shares = 1 if self.workers.count == 1 else 4 * self.workers.count
        tasks = [
            partial(direction.links, block, share, n_shares)
            for direction in self.matcher.directions
            for share in range(n_shares)
        ]
        links = np.concatenate(list(self.workers.map(lambda task: task(), tasks)))
        counts, problem = count_pairs(links), self.matcher.problem

        def listed(lanes: range) -> Matchings:
            starts, cells = offsets(counts[lanes.start : lanes.stop]), problem.cells
            pairs = list_pairs(
                links, cells.mass, cells.first, problem.cell_is_treated, lanes.start, starts
            )
            return Matchings.from_pairs(starts, *pairs)

        return [partial(listed, lanes) for lanes in self._batches(n_lanes, int(counts.max()))]

    def _assigned(self, block: Block, n_lanes: int) -> list[Callable[[], Matchings]]:
        matcher = self.matcher
        shortlists: list[Ints] = [direction.shortlists(block) for direction in matcher.directions]
        n_pairs = matcher.n_matchable * matcher.problem.options.n_matches
        return [
            partial(matcher.assigned_matchings, block, lanes, shortlists)
            for lanes in self._batches(n_lanes, n_pairs)
        ]

    def _batches(self, n_lanes: int, n_pairs: int) -> list[range]:
        size = max(1, min(-(-n_lanes // self.workers.count), PAIRS_PER_BATCH // n_pairs))
        return [range(first, min(first + size, n_lanes)) for first in range(0, n_lanes, size)]


def require_same_length(lengths: Iterable[int]) -> None:
    """Refuse losses that cannot be compared entry by entry."""
    if len(set(lengths)) > 1:
        raise FitnessError("A fitness must give every matching the same count of numbers.")


def _rounded(rows: Floats) -> Floats:
    fractions, exponents = np.frexp(rows)
    steps = 2.0 ** (52 - IGNORED_BITS)
    return np.ldexp(np.rint(fractions * steps) / steps, exponents)
