"""`search`: genetic matching."""

from dataclasses import replace
from os import PathLike
from typing import Unpack

import pandas as pd

from fitness import resolve
from fitness.toolkit import FitnessLike, is_built_in, name_of
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from genmatch.data.own_weights import counts_own_weights
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.nearest import match
from genmatch.designs.paired import warn_if_ties_are_idle
from genmatch.distance.options import MatchKeywords, MatchOptions
from genmatch.distance.space import Basis
from genmatch.evolution.budget import CUT_SHORT, Limits, default_evaluations
from genmatch.evolution.checkpoint import saved_options
from genmatch.evolution.genome import Genome
from genmatch.evolution.options import Device, TieTolerance, bases_of, checkpoint_path, thread_count
from genmatch.evolution.plan import Plan, Run
from genmatch.evolution.race import Observer, observing
from genmatch.evolution.restarts import restarted
from genmatch.evolution.result import SearchResult
from genmatch.evolution.subsample import FEWEST_GIVEN, Finalist, on_subsample
from genmatch.evolution.toolbox import Customise
from genmatch.evolution.workers import plain_interrupts
from genmatch.results.match import mended
from genmatch_core.errors import ConcernWarning, Option, OptionError, warn
from genmatch_core.options import forwards_to, require_count, require_flag, require_non_negative

# Its matrix has 19,900 weights, which the default budget would try fewer than three times each.
MOST_MATRIX_COLUMNS = 199


@forwards_to(match)
def search(
    sample: Sample,
    fitness: FitnessLike = "smd",
    *,
    basis: Basis | list[Basis] | None = None,
    full_matrix: bool = False,
    tie_tolerance: TieTolerance = None,
    population: int = 64,
    max_evaluations: int | None = None,
    stall: int | None = 200,
    time_limit: float | None = None,
    search_rows: int | None = None,
    restarts: int = 1,
    n_jobs: int | None = None,
    device: Device = "cpu",
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Observer | None = None,
    toolbox: Customise | None = None,
    seed: int = 0,
    **rules: Unpack[MatchKeywords],
) -> SearchResult:
    """Search for the metric weights whose matching is best balanced (Diamond and Sekhon 2013).

    The first generation holds the plain matchings that each basis can express, so the result is
    never worse than they are. Of two matchings, the one that drops fewer units ranks first.
    Ctrl-C returns the best so far, or raises `KeyboardInterrupt` if nothing is scored yet.

    Parameters
    ----------
    sample
        The units, with their covariates.
    fitness
        A name in `fitness.MEASURES`, an instance such as `fitness.KS(aggregate="mean")`, a
        function of `fitness.Pairs`, a `frontier.FrontierMeasure`, or any object with a `bind` method.
    basis
        One basis, or several that race; by default `"mahalanobis"` and `"standardized"`.
    full_matrix
        Evolve a whole weight matrix rather than its diagonal. It takes under 200 columns.
    tie_tolerance
        As in `match`, for weights of mean 1; or `"search"` to evolve it, from 1e-8 to 0.1.
    population
        Candidates per generation. Multiples of 64 are the fastest.
    max_evaluations, stall, time_limit
        Stop after this many candidates, this many generations without improvement, or this many
        seconds. The default count follows the problem's size. A seed gives one result unless the
        time limit binds.
    search_rows
        Learn the weights on a seeded subsample of about this many rows, and then match all. By
        default a built-in fitness does so where 500 evaluations on all rows would be slow.
    restarts
        Independent runs through joblib, each with the whole count of evaluations; the best wins.
        `estimate` then says how far the estimate moves between them.
    n_jobs
        Threads, or with restarts joblib's workers; −1 is every core, which is also the default on
        large samples. The result does not depend on it.
    device
        `"cuda"` shortlists neighbours on an NVIDIA GPU, with the same result. It needs Linux,
        compute capability 8.0 and a C compiler, and cannot help `order="optimal"`.
    checkpoint
        A file in which the search is saved as it runs, and from which the same call resumes.
    progress
        By default a bar appears after two seconds, in a terminal or a notebook; `True` and `False`
        decide it. A function is called instead after each generation, with the share of the budget
        spent, the count of evaluations and the best first loss.
    toolbox
        A function that receives each basis's `deap.base.Toolbox`, and registers any of
        `select_parents(individuals, k)` and `select(individuals, k)`, which return k individuals
        as DEAP's selections do; and `random(n)`, `differential(parents, population)`,
        `mate(first, second)` and `mutate(genes)`, which return an array with a row of genes per
        child. The toolbox has the seeded `generator` and the genes' `bounds`.
    estimand, n_matches, min_matches, replace, order
        As in `match`.
    caliper, raw_caliper, exact, differ, forbidden, common_support
        As in `match`.
    seed
        Seeds the evolution, and settles equal distances without replacement.

    Returns
    -------
    SearchResult
        The best matching, with its weights, its loss and the reason why the search stopped.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, "ks", max_evaluations=200)
    >>> bool(result.loss[0] <= genmatch.match(sample).balance()["ks"].max())
    True
    """
    require_sample(sample)
    settings = MatchOptions(seed=seed, **rules)
    measure = resolve(fitness)
    genome = checked_genome(sample, settings, full_matrix, tie_tolerance)
    require_count("restarts", restarts)
    n_threads = thread_count(n_jobs)
    path = checkpoint_path(checkpoint)
    saved = saved_options(path) if path else {}
    if saved:
        conventions = Conventions.saved_in(saved)
        if counts_own_weights(sample) and not conventions.own_weights:
            warn(f"{path} was begun without the matches' own sample weights, so they are left out.")
        sample = under(sample, conventions)
    if max_evaluations is None:
        # A saved search keeps the budget with which it began.
        usual = default_evaluations(sample, settings, genome)
        max_evaluations = saved.get("max_evaluations", usual)
    whole = Plan(
        sample=sample,
        fitness=measure,
        options=settings,
        genome=genome,
        bases=bases_of(basis),
        population=population,
        limits=Limits(max_evaluations=max_evaluations, stall=stall, time_limit=time_limit),
        device=device,
        toolbox=toolbox,
    )
    if search_rows is not None:
        require_count("search_rows", search_rows, least=FEWEST_GIVEN)
    elif saved or not is_built_in(measure):  # A user's fitness may refer to rows by position.
        search_rows = saved.get("search_rows") or len(sample)
    with plain_interrupts():
        plan, plain = on_subsample(whole, search_rows)
        with observing(progress, name_of(measure)) as observe:
            if restarts == 1:
                runs = [plan.run(0, n_threads, observe, path)]
            else:
                runs = restarted(plan, restarts, n_jobs or -1, observe, path)
        result = _result(whole, plan.search_rows, runs, plain)
    if failures := [run.save_failure for run in runs if run.save_failure]:
        warn(Option("checkpoint"), f" could not be saved, and is out of date: {failures[0]}.")
    for concern in result.match.concerns:
        warn(concern, category=ConcernWarning)
    return result


def checked_genome(
    sample: Sample, settings: MatchOptions, full_matrix: bool, tie_tolerance: TieTolerance
) -> Genome:
    require_flag("full_matrix", full_matrix)
    n_axes = len(sample.distance.names)
    if full_matrix and n_axes > MOST_MATRIX_COLUMNS:
        raise OptionError(
            Option("full_matrix"),
            f" would search {n_axes * (n_axes + 1) // 2:,} weights for these {n_axes:,} columns, "
            f"and takes at most {MOST_MATRIX_COLUMNS} columns. Leave it out, or use fewer.",
        )
    if tie_tolerance == "search" and not settings.replace:
        raise OptionError(
            Option("tie_tolerance", "search"), " has no radius to search with ",
            Option("replace", False), ": ties share weight only with replacement.",
        )  # fmt: skip
    if tie_tolerance not in (None, "search"):
        require_non_negative("tie_tolerance", tie_tolerance, of=", unless it is 'search',")
    warn_if_ties_are_idle(settings, tie_tolerance)
    radius = tie_tolerance if settings.replace else None
    return Genome(n_axes=n_axes, full_matrix=bool(full_matrix), tie_tolerance=radius)


def _result(plan: Plan, n_rows: int | None, runs: list[Run], plain: list[Finalist]) -> SearchResult:
    winner = max(runs, key=lambda run: run.best.fitness)
    reasons = {run.stop_reason for run in runs}
    losers = (run.best for run in runs if run is not winner)
    others = (vars(plan.design(best.basis, best.genes)) for best in losers)
    names = "basis", "metric_weights", "tie_tolerance"
    metrics = [{name: other[name] for name in names} for other in others]
    design = replace(plan.design(winner.best.basis, winner.best.genes), other_metrics=metrics)
    matched, loss = design.solve(plan.problem), winner.best.fitness.values[1:]
    if plain:
        _, loss, matched = min([Finalist.of(matched, plan), *plain], key=lambda one: one[:2])
    return SearchResult(
        match=matched if plan.sample.conventions.exact_shares else mended(matched),
        loss=loss,
        fitness_name=name_of(plan.fitness),
        history=pd.DataFrame(winner.history).set_index("generation"),
        n_evaluations=sum(run.n_evaluations for run in runs),
        stop_reason=next((cut for cut in CUT_SHORT if cut in reasons), winner.stop_reason),
        seed=plan.options.seed,
        settings=plan.settings | {"search_rows": n_rows or len(plan.sample), "restarts": len(runs)},
    )
