"""`search`: genetic matching."""

import warnings
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from fitness import Measure, resolve
from fitness.core.covariates import Estimand
from fitness.registry import FitnessLike, name_of
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.genetic import Genetic
from genmatch.designs.paired import warn_if_ties_are_idle
from genmatch.distance.cuda.shortlister import require_gpu
from genmatch.distance.metric import labelled
from genmatch.distance.options import Caliper, LabelPairs, MatchOptions, Names, Order, match_options
from genmatch.distance.space import BASES, Basis
from genmatch.evolution.budget import Limits, StopReason, default_evaluations
from genmatch.evolution.genome import Genome
from genmatch.evolution.plan import Plan, Run
from genmatch.evolution.progress import ignore, observing
from genmatch.evolution.race import Observer
from genmatch.evolution.workers import all_cores
from genmatch.presentation import plots, tables
from genmatch.results.match import Match
from genmatch_core.errors import MatchingWarning, OptionError
from genmatch_core.options import (
    as_list,
    require_choice,
    require_count,
    require_non_negative,
    strict,
)

STOPS = {
    "max_evaluations": "at the end of its budget",
    "stall": "when it no longer improved",
    "time_limit": "at its time limit",
    "exhausted": "when no candidate was left",
    "interrupted": "when it was interrupted",
}
DEFAULT_BASES = ("mahalanobis", "standardized")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SearchResult:
    """The best matching that a search found.

    Attributes
    ----------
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
    settings
        The search's own options, with the defaults that it worked out.
    """

    match: Match
    loss: tuple[float, ...]
    fitness_name: str
    history: pd.DataFrame
    n_evaluations: int
    stop_reason: StopReason
    seed: int
    settings: dict[str, Any]

    @property
    def basis(self) -> Basis:
        """The basis in which the weights apply."""
        return self.match.metric.basis

    @property
    def metric_weights(self) -> pd.Series | pd.DataFrame:
        """The learned weights, of mean 1. With `basis` and `tie_tolerance` they give `match` again."""
        return self.match.metric.weights

    @property
    def tie_tolerance(self) -> float | None:
        """The radius within which matches tie, as given or as learned."""
        return self.match.metric.tie_tolerance

    @property
    def stopped(self) -> str:
        """The stop reason in words, to follow "stopped"."""
        return STOPS[self.stop_reason]

    def plot_weights(self, ax: Any = None) -> Any:
        """Draw the learned weights. Returns the matplotlib axes."""
        return plots.weights_plot(self.metric_weights, ax)

    def plot_history(self, ax: Any = None) -> Any:
        """Draw each basis's best loss against the count of evaluations."""
        return plots.history_plot(self.history, self.fitness_name, ax)

    def _repr_html_(self) -> str:
        shown = pd.DataFrame(self.metric_weights), tables.for_print(self.match.balance())
        return tables.for_notebook(repr(self), *shown)

    def __repr__(self) -> str:
        return (
            f"SearchResult({self.fitness_name} loss {self.loss[0]:.4g} in the {self.basis} basis, "
            f"after {self.n_evaluations:,} evaluations; stopped {self.stopped})\n{self.match!r}"
        )


@strict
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
    restarts: int = 1,
    n_jobs: int | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Observer = False,
    estimand: Estimand = "ATT",
    n_matches: int = 1,
    replace: bool = True,
    order: Order = "closest",
    caliper: Caliper = None,
    raw_caliper: Caliper = None,
    exact: Names | None = None,
    forbidden: LabelPairs | None = None,
    common_support: bool | Names = False,
    seed: int = 0,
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
        seconds. The default count follows the problem's size. A seed gives one result unless the
        time limit binds.
    restarts
        Independent runs through joblib, each with the whole count of evaluations; the best wins.
    n_jobs
        Threads, or with restarts joblib's workers; −1 is every core, which is also the default on
        large samples. The result does not depend on it.
    device
        `"cuda"` shortlists neighbours on an NVIDIA GPU, with the same result.
    checkpoint
        A file in which the search is saved as it runs, and from which the same call resumes.
    progress
        `True` draws a bar. A function is called after each generation with the share of the
        budget spent, the count of evaluations and the best first loss.
    **options
        `seed` and the other options of `match`, as described in `MatchOptions`.
    """
    require_sample(sample)
    settings, measure = match_options(locals()), resolve(fitness)
    genome = _genome(sample, settings, full_matrix, tie_tolerance)
    if max_evaluations is None:
        n_focal = int(sample.to_balance(settings.estimand).focal.sum())
        max_evaluations = default_evaluations(n_focal, genome.bounds.shape[1], settings)
    bases: Any = tuple(dict.fromkeys(as_list(basis) or DEFAULT_BASES))
    for name in bases:
        require_choice("basis", name, BASES)
    require_choice("device", device, ("cpu", "cuda"))
    if device == "cuda":
        require_gpu()
    require_count("population", population, least=2)
    require_count("restarts", restarts)
    if n_jobs not in (None, -1):
        require_count("n_jobs", n_jobs, of=", unless it is -1,")
    plan = Plan(
        sample=sample,
        fitness=measure,
        options=settings,
        genome=genome,
        bases=bases,
        population=population,
        limits=Limits(max_evaluations=max_evaluations, stall=stall, time_limit=time_limit),
        device=device,
    )
    path = None if checkpoint is None else Path(checkpoint)
    with observing(progress, name_of(measure)) as observe:
        if restarts == 1:
            runs = [plan.run(0, all_cores() if n_jobs == -1 else n_jobs, observe, path)]
        else:
            runs = _restarted(plan, restarts, n_jobs or -1, observe, path)
    result = _result(plan, runs)
    for concern in result.match.concerns:
        warnings.warn(concern, MatchingWarning, stacklevel=2)
    return result


def _restarted(
    plan: Plan, restarts: int, n_jobs: int, observe: Observer, path: Path | None
) -> list[Run]:
    """Independent runs on joblib's current backend, which share the time limit."""
    from joblib import Parallel, delayed, effective_n_jobs

    if plan.limits.time_limit is not None:
        n_waves = -(-restarts // effective_n_jobs(n_jobs))
        plan = replace(
            plan, limits=replace(plan.limits, time_limit=plan.limits.time_limit / n_waves)
        )
    paths = [path and path.with_name(f"{path.name}.{restart}") for restart in range(restarts)]
    tasks = (delayed(plan.run)(restart, 1, ignore, own) for restart, own in enumerate(paths))
    runs: list[Run] = []
    try:
        for run in Parallel(n_jobs=n_jobs, return_as="generator")(tasks):
            runs.append(run)
            best = max(one.best.fitness for one in runs).values[1]
            observe(len(runs) / restarts, sum(one.n_evaluations for one in runs), best)
            if run.stop_reason == "interrupted":
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        if not runs:
            raise
        return [run._replace(stop_reason="interrupted") for run in runs]
    return runs


def _genome(
    sample: Sample, settings: MatchOptions, full_matrix: bool, tie_tolerance: Any
) -> Genome:
    if tie_tolerance == "search" and not settings.replace:
        raise OptionError(
            "Ties share weight only with replacement, so there is no radius to search."
        )
    if tie_tolerance not in (None, "search"):
        require_non_negative("tie_tolerance", tie_tolerance, of=", unless it is 'search',")
    warn_if_ties_are_idle(settings, tie_tolerance)
    return Genome(
        n_axes=len(sample.distance.names),
        full_matrix=bool(full_matrix),
        tie_tolerance=tie_tolerance if settings.replace else None,
    )


def _result(plan: Plan, runs: list[Run]) -> SearchResult:
    winner = max(runs, key=lambda run: run.best.fitness)
    best = winner.best
    (weights,), (radius,) = plan.genome.decode(np.frombuffer(best.genes)[None])
    design = Genetic(
        basis=best.basis,
        metric_weights=labelled(
            plan.sample, weights @ weights.T if plan.genome.full_matrix else weights
        ),
        tie_tolerance=float(radius) or None,
        measure=plan.fitness if isinstance(plan.fitness, Measure) else None,
        **vars(plan.options),
    )
    return SearchResult(
        match=design.solve(plan.problem),
        loss=best.fitness.values[1:],
        fitness_name=name_of(plan.fitness),
        history=pd.DataFrame(winner.history).set_index("generation"),
        n_evaluations=sum(run.n_evaluations for run in runs),
        stop_reason=winner.stop_reason,
        seed=plan.options.seed,
        settings={
            "basis": list(plan.bases),
            "full_matrix": plan.genome.full_matrix,
            "tie_tolerance": plan.genome.tie_tolerance,
            "population": plan.population,
            "restarts": len(runs),
            **vars(plan.limits),
        },
    )
