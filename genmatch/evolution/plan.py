"""One run of a search, from checked options to the best genes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, get_args

import numpy as np

from fitness import Fitness, Loss
from fitness.toolkit import FunctionFitness, is_built_in
from genmatch.data.derived import seen_by
from genmatch.data.propensity import PROPENSITY
from genmatch.data.redundancy import DEPENDENT
from genmatch.data.sample import Sample
from genmatch.designs.nearest import Genetic
from genmatch.distance.cuda.shortlister import require_gpu
from genmatch.distance.matcher import Matcher
from genmatch.distance.metric import labelled
from genmatch.distance.neighbours.lanes import LANES
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem, axis_order
from genmatch.distance.space import BASES, Basis, Space, basis_transform
from genmatch.evolution.budget import CUT_SHORT, Limits, SearchBudget, StopReason
from genmatch.evolution.checkpoint import Checkpoint, fitness_digest
from genmatch.evolution.evaluation import MetricEvaluator
from genmatch.evolution.genome import Genome
from genmatch.evolution.island import Individual, Island
from genmatch.evolution.options import Device
from genmatch.evolution.race import Observer, Race, n_survivors
from genmatch.evolution.toolbox import Customise
from genmatch.evolution.workers import Workers, all_cores, plain_interrupts
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice, require_count
from genmatch_core.storage import Json, digest, jsonable

# Below this many distinct units, handing work to a thread costs more than it saves.
FEWEST_CELLS_FOR_THREADS = 1_200
# From this many, the final matching takes long enough to set time aside for it.
FEWEST_CELLS_TO_RESERVE = 2_000
MOST_THREADS = 256
# Breeding holds several copies of every gene, and a candidate costs as much as 16 genes more.
MOST_GENES, GENES_PER_CANDIDATE = 30_000_000, 16


class Run(NamedTuple):
    hall_of_fame: list[Individual]
    history: list[Json]
    n_evaluations: int
    stop_reason: StopReason
    save_failure: str | None

    @classmethod
    def of(cls, race: Race, reason: StopReason, save_failure: str | None = None) -> Self:
        kept, history = list(race.hall_of_fame), list(race.logbook)
        return cls(kept, history, race.n_evaluations, reason, save_failure)

    @property
    def best(self) -> Individual:
        return self.hall_of_fame[0]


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
    device: Device
    toolbox: Customise | None = None
    search_rows: int | None = None  # as asked for, if the sample is part of another

    island_type: ClassVar[type[Island]] = Island
    race_type: ClassVar[type[Race]] = Race

    def __post_init__(self) -> None:
        if not self.bases:
            raise OptionError(Option("basis"), " is empty. Name at least one.")
        for basis in self.bases:
            require_choice("basis", basis, BASES)
        require_choice("device", self.device, get_args(Device))
        if self.device == "cuda":
            if self.options.order == "optimal":
                raise OptionError(
                    Option("device", "cuda"), " shortlists neighbours, and ",
                    Option("order", "optimal"), " weighs every pair. Leave one out.",
                )  # fmt: skip
            require_gpu()
        require_count("population", self.population, least=2)
        budget = self.limits.max_evaluations
        n_held = min(self.population, budget) + n_survivors(self.population, budget)
        most = MOST_GENES // (self.genome.bounds.shape[1] + GENES_PER_CANDIDATE)
        if n_held > most:
            raise OptionError(
                Option("population", self.population),
                f" would hold {n_held:,} candidates at once, and at most {most:,} of this size "
                "fit. Lower it.",
            )

    @property
    def settings(self) -> Json:
        """The search's own options, as a result lists them."""
        own = {"toolbox": getattr(self.toolbox, "__name__", "custom")} if self.toolbox else {}
        return {
            "basis": list(self.bases),
            "full_matrix": self.genome.full_matrix,
            "tie_tolerance": self.genome.tie_tolerance,
            "population": self.population,
            **vars(self.limits),
            **own,
        }

    @cached_property
    def problem(self) -> Problem:
        # The built-in measures cannot tell identical units from one unit of their total weight.
        # A user's fitness may count rows, so it sees every pair.
        sample, can_merge = self.sample, is_built_in(self.fitness)
        keep_apart = sample.balance.values.T if can_merge else [np.arange(len(sample))]
        return Problem(sample, self.options, keep_apart)

    @cached_property
    def axes(self) -> Ints:
        """The column of the distance that each weight gene stands for."""
        return axis_order(self.sample)

    def design(self, basis: Basis, genes: bytes) -> Genetic:
        """The design that gives these genes' matching."""
        (weights,), (radius,) = self.genome.decode(np.frombuffer(genes)[None])
        weights = weights[np.argsort(self.axes)]
        matrix = weights @ weights.T if self.genome.full_matrix else weights
        return Genetic(
            basis=basis,
            metric_weights=labelled(self.sample.distance.names, matrix),
            tie_tolerance=float(radius) or None,
            measure=self.fitness,
            **vars(self.options),
        )

    def plain_genes(self, basis: Basis) -> Floats:
        matrices = plain_matrices(self.problem, basis, self.genome.full_matrix)
        in_order = np.ix_(self.axes, self.axes)
        return np.vstack([self.genome.encode(one[in_order]) for one in matrices])

    def run(
        self,
        restart: int,
        n_threads: int | None,
        observe: Observer,
        path: Path | None,
        publish: Callable[[Race], None] | None = None,
    ) -> Run:
        """Evolve from one restart's random stream. Without a count, threads follow the size."""
        budget = SearchBudget(self.limits)
        checkpoint = None
        if path is not None:
            checkpoint = Checkpoint(path, self._identity(restart) | {"toolbox": self._operators()})
        if n_threads is None:
            n_threads = all_cores() if len(self.problem.cells) >= FEWEST_CELLS_FOR_THREADS else 1
        n_threads = min(n_threads, MOST_THREADS)

        def between_generations() -> None:
            if publish is not None:
                publish(race)
            if checkpoint is not None:
                checkpoint.save_if_due(race)

        with ThreadPoolExecutor(n_threads) as pool, closing(budget):
            workers = Workers(n_threads, pool if n_threads > 1 else None)
            race = self.race_type(self._islands(restart, workers, budget), budget, observe)
            has_score = self.sample.propensity is not None
            is_resumed = checkpoint is not None and checkpoint.restore(race, has_score)
            try:
                with plain_interrupts():
                    budget.arm(0.0 if is_resumed else self._start(race) * n_threads**0.5)
                    reason = race.run(between_generations)
                    # A generation cut short leaves a state that no full run passes through.
                    if checkpoint is not None and reason not in CUT_SHORT:
                        checkpoint.save(race)
            except KeyboardInterrupt:
                if not race.logbook:
                    raise
                reason = "interrupted"
        return Run.of(race, reason, checkpoint.failure if checkpoint else None)

    def evaluator(
        self, basis: Basis, loss: Loss, workers: Workers, budget: SearchBudget, problem: Problem
    ) -> MetricEvaluator:
        sample, units = self.sample, problem.constraints.eligible
        transform = basis_transform(sample.distance.values[units], sample.weights[units], basis)
        space = Space.of(problem.cell_values, transform[:, self.axes])
        return MetricEvaluator(
            Matcher(problem, space, budget.is_late, many_metrics=True),
            loss,
            workers,
            thread_safe=is_built_in(self.fitness),
            is_late=budget.is_late,
            most_at_once=4 if isinstance(self.fitness, FunctionFitness) else LANES,
            uses_gpu=self.device == "cuda",
        )

    def evaluation(
        self, basis: Basis, loss: Loss, workers: Workers, budget: SearchBudget
    ) -> Callable[[Floats], Floats]:
        """The function that gives rows of genes their rows of losses."""
        evaluator = self.evaluator(basis, loss, workers, budget, self.problem)
        return lambda genes: evaluator(self.genome.decode(genes))

    def _islands(self, restart: int, workers: Workers, budget: SearchBudget) -> list[Island]:
        loss = self.fitness.bind(seen_by(self.fitness, self.sample, self.options.estimand))
        return [
            self.island_type(
                basis,
                self.genome,
                self.evaluation(basis, loss, workers, budget),
                self.population,
                np.random.default_rng([self.options.seed, BASES.index(basis), restart]),
                self.toolbox,
            )
            for basis in self.bases
        ]

    def _operators(self) -> str | None:
        """Identifies a user's operators by what they breed, since a function has no options."""
        if self.toolbox is None:
            return None
        generator, size = np.random.default_rng(0), self.population

        def arbitrary(genes: Floats) -> Floats:
            return np.column_stack([np.zeros(len(genes)), generator.random(len(genes))])

        island = Island(self.bases[0], self.genome, arbitrary, size, generator, self.toolbox)
        kept = n_survivors(size, self.limits.max_evaluations)
        island.admit(island.random(size + kept), kept)
        return digest(island.breed(size))

    def _start(self, race: Race) -> float:
        """Score the plain matchings, and return the seconds to set aside for the final one."""
        durations = []
        for island in race.islands:
            started = race.budget.seconds
            race.advance(island, self.plain_genes(island.basis))
            durations.append(race.budget.seconds - started)
        # The first may also have loaded the kernels.
        return min(durations) if len(self.problem.cells) >= FEWEST_CELLS_TO_RESERVE else 0.0

    def _identity(self, restart: int) -> Json:
        sample, constraints = self.sample, self.problem.constraints
        columns = sample.distance.values, sample.balance.values, sample.treated, sample.weights
        return {
            "data": digest(*columns, *constraints.distinguishing_columns()),
            "fitness": fitness_digest(self.fitness, sample, self.options.estimand),
            **jsonable(self.options),
            **jsonable(self.genome),
            "bases": self.bases,
            "population": self.population,
            "max_evaluations": self.limits.max_evaluations,
            "stall": self.limits.stall,
            "search_rows": self.search_rows,
            "restart": restart,
            "conventions": vars(sample.conventions),
        }


def plain_matrices(problem: Problem, basis: Basis, full_matrix: bool) -> list[Floats]:
    """The weights of Mahalanobis, inverse-variance and propensity matching, where expressible."""
    sample, units = problem.sample, problem.constraints.eligible
    n_axes, has_score = len(sample.distance.names), sample.propensity is not None
    only_score = np.diag([float(name == PROPENSITY) for name in sample.distance.names])
    matrices: list[Floats] = [np.eye(n_axes)]
    if has_score and basis == "standardized":
        matrices.append(only_score)
    if not full_matrix:
        return matrices

    def coordinates(of: Basis) -> Floats:
        values = sample.distance.values[units]
        return (values - values.mean(axis=0)) @ basis_transform(values, sample.weights[units], of)

    if basis == "standardized":
        others = [coordinates("mahalanobis")]
    else:
        others = [coordinates("standardized")]
        if has_score:
            others.append(others[0] @ only_score)
    own = coordinates(basis)
    inverse = np.linalg.pinv(own, rcond=np.sqrt(DEPENDENT))
    # No two units differ outside the data's span, so weight there is free, and keeps pruning on.
    unspanned = np.eye(n_axes) - inverse @ own
    factors = [inverse @ other for other in others]
    return matrices + [factor @ factor.T + unspanned @ unspanned.T for factor in factors]
