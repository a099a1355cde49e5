"""`search`: genetic matching."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fitness import Fitness, Measure, resolve
from fitness.core.errors import OptionError, require_choice, require_count, require_non_negative
from fitness.registry import MEASURES, FitnessLike, name_of
from genmatch.data.columns import as_list
from genmatch.data.sample import Sample, require_sample
from genmatch.evolution.budget import Budget, StopReason, default_evaluations
from genmatch.evolution.evaluation import Evaluator, Workers
from genmatch.evolution.genome import Genome
from genmatch.evolution.island import Island
from genmatch.evolution.plain import plain_matrices
from genmatch.evolution.progress import observing
from genmatch.evolution.race import Observer, Race
from genmatch.matching.matcher import Matcher
from genmatch.matching.nearest import solve
from genmatch.matching.options import MatchOptions
from genmatch.matching.problem import Problem
from genmatch.matching.result import Match
from genmatch.matching.space import BASES, Basis, basis_transform

DEFAULT_BASES = ("mahalanobis", "standardized")
# Below this many distinct units, handing work to a thread costs more than it saves.
FEWEST_CELLS_FOR_THREADS = 2_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SearchResult:
    """The best matching that a search found.

    Attributes
    ----------
    basis, metric_weights, tie_tolerance
        With the search's other options, these give `match` again. The weights have mean 1.
    loss
        The fitness of `match`; for the built-in measures, worst covariate first.
    history
        A row per generation: its `basis`, `n_evaluations` and `seconds` so far, and the first
        entry of the best `loss` overall and of that basis's (`basis_loss`).
    n_evaluations
        How many distinct candidates were matched and scored.
    stop_reason
        `"max_evaluations"`, `"stall"`, `"time_limit"`, `"interrupted"` by Ctrl-C, or
        `"exhausted"` when no other candidate exists, as with a single covariate.
    """

    match: Match
    basis: Basis
    metric_weights: pd.Series | pd.DataFrame
    tie_tolerance: float | None
    loss: tuple[float, ...]
    fitness_name: str
    history: pd.DataFrame
    n_evaluations: int
    stop_reason: StopReason
    seed: int

    def __repr__(self) -> str:
        return (
            f"SearchResult({self.fitness_name} loss {self.loss[0]:.4g} in the {self.basis} basis, "
            f"after {self.n_evaluations:,} evaluations; stopped by {self.stop_reason})\n"
            f"{self.match!r}"
        )


def search(
    sample: Sample,
    fitness: FitnessLike = "smd",
    *,
    basis: Basis | list[Basis] | None = None,
    full_matrix: bool = False,
    tie_tolerance: float | Literal["search"] | None = None,
    population: int = 64,
    max_evaluations: int | None = None,
    stall: int | None = 200,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    progress: bool | Observer = False,
    **options: Any,
) -> SearchResult:
    """Search for the metric weights whose matching is best balanced (Diamond and Sekhon 2013).

    The first generation holds the plain matchings that each basis can express, so the result is
    never worse than they are. Of two matchings, the one that drops fewer units ranks first.

    Parameters
    ----------
    fitness
        A name in `fitness.MEASURES`, an instance such as `fitness.KS(aggregate="mean")`, a
        function of `fitness.Pairs`, or any object with a `bind` method.
    basis
        One basis, or several that race; by default `"mahalanobis"` and `"standardized"`.
    full_matrix
        Evolve a whole weight matrix rather than its diagonal.
    tie_tolerance
        As in `match`, for weights of mean 1; or `"search"` to evolve it, from 1e-8 to 0.1.
    population
        Candidates per generation. Multiples of 64 are the fastest.
    max_evaluations, stall, time_limit
        Stop after this many candidates, this many generations without improvement, or this many
        seconds. A seed gives one result unless there is a time limit.
    n_jobs
        Threads; −1 is every core, and the default is every core on large samples. The result
        does not depend on it.
    progress
        `True` draws a bar. A function is called after each generation with the share of the
        budget spent, the count of evaluations and the best first loss.
    **options
        `seed` and the other options of `match`, as described in `MatchOptions`.
    """
    require_sample(sample)
    settings, measure = MatchOptions.from_keywords(options), resolve(fitness)
    genome = _genome(sample, settings, full_matrix, tie_tolerance)
    if max_evaluations is None:
        n_focal = int(sample.to_balance(settings.estimand).focal.sum())
        max_evaluations = default_evaluations(n_focal, genome.bounds.shape[1], settings)
    budget = Budget(max_evaluations=max_evaluations, stall=stall, time_limit=time_limit)
    bases = list(dict.fromkeys(as_list(basis) or DEFAULT_BASES))
    for name in bases:
        require_choice("basis", name, BASES)
    require_count("population", population, least=2)

    # The built-in measures cannot tell identical units from one unit of their total weight. A
    # user's fitness may count rows, so it sees every pair.
    built_in = type(measure) in map(type, MEASURES.values())
    keep_apart = sample.balance.values.T if built_in else [np.arange(len(sample))]
    problem = Problem(sample, settings, keep_apart)
    loss, units = measure.bind(sample.to_balance(settings.estimand)), problem.constraints.eligible
    n_threads = _thread_count(n_jobs, len(problem.cells))
    with ThreadPoolExecutor(n_threads) as pool, observing(progress, name_of(measure)) as observe:
        workers = Workers(n_threads, pool if n_threads > 1 else None)
        islands = []
        for name in bases:
            transform = basis_transform(sample.distance.values[units], sample.weights[units], name)
            evaluate = Evaluator(Matcher(problem, transform), loss, workers, built_in)
            generator = np.random.default_rng([settings.seed, BASES.index(name)])
            islands.append(Island(name, genome, evaluate, population, generator))
        plain = [plain_matrices(problem, name, genome.full_matrix) for name in bases]
        race = Race(islands, budget, observe)
        stop_reason = race.run([np.vstack([genome.encode(one) for one in some]) for some in plain])
    return _result(problem, genome, measure, race, stop_reason)


def _genome(
    sample: Sample, settings: MatchOptions, full_matrix: bool, tie_tolerance: Any
) -> Genome:
    if tie_tolerance == "search" and not settings.replace:
        raise OptionError(
            "Ties share weight only with replacement, so there is no radius to search."
        )
    if tie_tolerance not in (None, "search"):
        require_non_negative("tie_tolerance, unless it is 'search',", tie_tolerance)
    return Genome(
        n_axes=len(sample.distance.names),
        full_matrix=bool(full_matrix),
        tie_tolerance=tie_tolerance if settings.replace else None,
    )


def _thread_count(n_jobs: int | None, n_cells: int) -> int:
    if n_jobs is None:
        n_jobs = -1 if n_cells >= FEWEST_CELLS_FOR_THREADS else 1
    if n_jobs == -1:
        from joblib import cpu_count

        return int(cpu_count())
    require_count("n_jobs, unless it is -1,", n_jobs)
    return n_jobs


def _result(
    problem: Problem, genome: Genome, measure: Fitness, race: Race, stop_reason: StopReason
) -> SearchResult:
    best = race.best
    (weights,), (radius,) = genome.decode(np.frombuffer(best.genes)[None])
    matched = solve(
        problem,
        best.basis,
        weights @ weights.T if genome.full_matrix else weights,
        float(radius) or None,
        optimised=measure if isinstance(measure, Measure) else None,
    )
    assert matched.metric is not None
    return SearchResult(
        match=matched,
        basis=best.basis,
        metric_weights=matched.metric.weights,
        tie_tolerance=matched.metric.tie_tolerance,
        loss=best.fitness.values[1:],
        fitness_name=name_of(measure),
        history=pd.DataFrame(list(race.logbook)).set_index("generation"),
        n_evaluations=race.n_evaluations,
        stop_reason=stop_reason,
        seed=problem.options.seed,
    )
