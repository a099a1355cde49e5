"""One run of a search, from checked options to the best genes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitness import Fitness
from fitness.core.function import FunctionFitness
from fitness.registry import is_built_in
from genmatch.data.sample import Sample
from genmatch.distance.matcher import Matcher
from genmatch.distance.neighbours.lanes import LANES
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem
from genmatch.distance.space import BASES, Basis, basis_transform
from genmatch.evolution.budget import Budget, Limits, StopReason
from genmatch.evolution.checkpoint import Checkpoint, fitness_digest
from genmatch.evolution.evaluation import Evaluator
from genmatch.evolution.genome import Genome
from genmatch.evolution.island import Individual, Island
from genmatch.evolution.plain import plain_matrices
from genmatch.evolution.race import Observer, Race
from genmatch.evolution.workers import Workers, all_cores
from genmatch_core.storage import digest, jsonable

# Below this many distinct units, handing work to a thread costs more than it saves.
FEWEST_CELLS_FOR_THREADS = 1_200
# From this many, the final matching takes long enough to set time aside for it.
FEWEST_CELLS_TO_RESERVE = 20_000


class Run(NamedTuple):
    best: Individual
    history: list[dict[str, Any]]
    n_evaluations: int
    stop_reason: StopReason


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """Everything that decides what a search finds."""

    sample: Sample
    fitness: Fitness
    options: MatchOptions
    genome: Genome
    bases: tuple[Basis, ...]
    population: int
    limits: Limits
    device: str

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.fitness)

    @cached_property
    def problem(self) -> Problem:
        # The built-in measures cannot tell identical units from one unit of their total weight.
        # A user's fitness may count rows, so it sees every pair.
        sample = self.sample
        keep_apart = sample.balance.values.T if self.is_built_in else [np.arange(len(sample))]
        return Problem(sample, self.options, keep_apart)

    def run(self, restart: int, n_threads: int | None, observe: Observer, path: Path | None) -> Run:
        """Evolve from one restart's random stream. Without a count, threads follow the size."""
        budget, problem, sample = Budget(self.limits), self.problem, self.sample
        if n_threads is None:
            n_threads = all_cores() if len(problem.cells) >= FEWEST_CELLS_FOR_THREADS else 1
        loss = self.fitness.bind(sample.to_balance(self.options.estimand))
        at_once = 4 if isinstance(self.fitness, FunctionFitness) else LANES
        units, prepared = problem.constraints.eligible, budget.seconds
        with ThreadPoolExecutor(n_threads) as pool:
            workers, islands = Workers(n_threads, pool if n_threads > 1 else None), []
            for basis in self.bases:
                transform = basis_transform(
                    sample.distance.values[units], sample.weights[units], basis
                )
                matcher = Matcher(problem, transform)
                evaluate = Evaluator(
                    matcher,
                    loss,
                    workers,
                    self.is_built_in,
                    budget.is_late,
                    at_once,
                    self.device == "cuda",
                )
                generator = np.random.default_rng([self.options.seed, BASES.index(basis), restart])
                islands.append(Island(basis, self.genome, evaluate, self.population, generator))
            race = Race(islands, budget, observe)
            checkpoint = None if path is None else Checkpoint(path, self._identity(restart))
            if checkpoint is None or not checkpoint.restore(race):
                for island in islands:
                    matrices = plain_matrices(problem, island.basis, self.genome.full_matrix)
                    race.start(island, np.vstack([self.genome.encode(one) for one in matrices]))
            one_matching = (budget.seconds - budget.earlier_seconds - prepared) / len(islands)
            budget.arm(
                one_matching * n_threads**0.5 * (len(problem.cells) >= FEWEST_CELLS_TO_RESERVE)
            )
            reason = race.run(lambda: checkpoint.save_if_due(race) if checkpoint else None)
        # A generation that was cut short leaves a state that no full run passes through.
        if checkpoint is not None and reason not in ("interrupted", "time_limit"):
            checkpoint.save(race)
        return Run(race.best, list(race.logbook), race.n_evaluations, reason)

    def _identity(self, restart: int) -> dict[str, Any]:
        sample, constraints = self.sample, self.problem.constraints
        columns = sample.distance.values, sample.balance.values, sample.treated, sample.weights
        return {
            "data": digest(*columns, *constraints.distinguishing_columns()),
            "fitness": fitness_digest(self.fitness, sample.to_balance(self.options.estimand)),
            **jsonable(self.options),
            **jsonable(self.genome),
            "bases": self.bases,
            "population": self.population,
            "max_evaluations": self.limits.max_evaluations,
            "stall": self.limits.stall,
            "restart": restart,
        }
