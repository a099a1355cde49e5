"""`search_front`: genetic matching over balance and effective size together."""

from dataclasses import replace
from itertools import takewhile
from typing import Unpack

import numpy as np
import pandas as pd

from fitness import resolve
from fitness.toolkit import FitnessLike, name_of
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.nearest import match
from genmatch.distance.matcher import Matcher
from genmatch.distance.options import MatchOptions, Order, RuleKeywords
from genmatch.distance.problem import Problem
from genmatch.distance.space import Basis, Space
from genmatch.evolution.budget import Limits, default_evaluations
from genmatch.evolution.front import Front
from genmatch.evolution.genetic import checked_genome
from genmatch.evolution.options import Device, TieTolerance, bases_of, thread_count
from genmatch.evolution.pareto import FrontGenome, FrontPlan, with_matches
from genmatch.evolution.plan import Run
from genmatch.evolution.race import Observer, observing
from genmatch.evolution.toolbox import Customise
from genmatch.evolution.workers import plain_interrupts
from genmatch_core.errors import DataError, Option, warn
from genmatch_core.options import forwards_to, require_count

MOST_MATCHES = 8
# A candidate with many matches is dear, so there are this many times fewer than in `search`.
COST_PER_CANDIDATE = 7
# The widest radius is that of a region with this many units, at the centre of normal covariates.
MOST_TIED = 64


@forwards_to(match)
def search_front(
    sample: Sample,
    fitness: FitnessLike = "smd",
    *,
    max_matches: int | None = None,
    basis: Basis | list[Basis] | None = None,
    full_matrix: bool = False,
    tie_tolerance: TieTolerance = None,
    population: int = 64,
    max_evaluations: int | None = None,
    stall: int | None = 200,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    device: Device = "cpu",
    progress: bool | Observer | None = None,
    toolbox: Customise | None = None,
    replace: bool = True,
    order: Order = "closest",
    seed: int = 0,
    **rules: Unpack[RuleKeywords],
) -> Front:
    """Search for the best balance at every effective size, by NSGA-II (Deb and others 2002).

    The number of matches and the tie radius evolve beside the metric weights. The objectives are
    the fitness's first loss and the effective size of the group that supplies the matches; for ATE,
    the sum of both groups'. Only the matchings that drop the fewest focal units reach the front.
    Ctrl-C returns the front so far, or raises `KeyboardInterrupt` if nothing is scored yet.

    Parameters
    ----------
    sample, fitness, full_matrix, n_jobs, device, progress, toolbox
        As in `search`.
    max_matches
        The most matches per unit; by default 8. The numbers tried are 1, 2, 3, 4, 6, 8, 12, 16,
        24 and so on, and this one, but none that would leave a further focal unit short.
    basis
        One basis, or several. After half of the budget, those with a point on the front run on.
    tie_tolerance
        A number fixes the radius, as in `match`. By default it evolves, if there is replacement.
    population
        Candidates per generation, which share their number of matches. Half as many survive.
    max_evaluations, stall, time_limit
        As in `search`; any new point on the front is an improvement. The plain matchings are
        always evaluated, at each number of matches.
    estimand, replace, order, caliper, raw_caliper, exact, differ, forbidden, common_support
        As in `match`.
    seed
        Seeds the evolution, and settles equal distances without replacement.

    Returns
    -------
    Front
        The matchings that no other beats in both objectives.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> front = genmatch.search_front(sample, "ks", max_evaluations=200)
    >>> front.table["loss"].is_monotonic_increasing, front.match_at(180).n_treated
    (True, 185)
    """
    require_sample(sample)
    settings = MatchOptions(seed=seed, replace=replace, order=order, **rules)
    measure = resolve(fitness)
    metric = checked_genome(sample, settings, full_matrix, tie_tolerance)
    n_threads = thread_count(n_jobs)
    problem = Problem(sample, settings)
    searches_ties = settings.replace and tie_tolerance in (None, "search")
    genome = FrontGenome(
        n_axes=metric.n_axes,
        full_matrix=metric.full_matrix,
        tie_tolerance=None if searches_ties else metric.tie_tolerance,
        n_matches=_numbers_of_matches(problem, max_matches),
        widest=_widest_radius(problem) if searches_ties else 0.0,
    )
    if max_evaluations is None:
        usual = default_evaluations(sample, settings, genome)
        max_evaluations = max(usual // COST_PER_CANDIDATE, 500)
    plan = FrontPlan(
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
    with plain_interrupts(), observing(progress, name_of(measure)) as observe:
        run = plan.run(0, n_threads, observe, None)
    return _front(plan, run)


def _n_partners(problem: Problem) -> int:
    """How many units the smaller group that supplies matches has."""
    groups = (problem.cells_of_group(not treated_seek) for treated_seek in problem.directions)
    return min(int(problem.cells.counts[group].sum()) for group in groups)


def _numbers_of_matches(problem: Problem, max_matches: int | None) -> tuple[int, ...]:
    """Those that leave no more focal units short than one match does, whatever the metric."""
    wanted = MOST_MATCHES if max_matches is None else max_matches
    require_count("max_matches", wanted)
    plain = Space.of(problem.cell_values, np.eye(problem.cell_values.shape[1]))
    n_matchable = Matcher(problem, plain).n_matchable
    supply = _n_partners(problem) // (1 if problem.options.replace else n_matchable)
    most = int(max(min(wanted, supply), 1))

    def keeps_all(n_matches: int) -> bool:
        try:
            return Matcher(with_matches(problem, n_matches), plain).n_matchable == n_matchable
        except DataError:
            return False

    steps = {min(base << power, most) for base in (2, 3) for power in range(most.bit_length())}
    numbers = (1, *takewhile(keeps_all, sorted(steps - {1})))
    if max_matches is not None and numbers[-1] < max_matches:
        warn(
            Option("max_matches", max_matches), " is more than every focal unit can have, so the "
            f"front goes up to {numbers[-1]}.",
        )  # fmt: skip
    return numbers


def _widest_radius(problem: Problem) -> float:
    from scipy.special import chdtri

    share = min(MOST_TIED / _n_partners(problem), 0.5)
    return float(chdtri(problem.cell_values.shape[1], 1 - share))


def _front(plan: FrontPlan, run: Run) -> Front:
    points = run.hall_of_fame
    genes = np.array([np.frombuffer(one.genes) for one in points])
    designs = tuple(
        replace(plan.design(one.basis, one.genes), n_matches=n_matches)
        for one, n_matches in zip(points, plan.genome.matches(genes).tolist(), strict=True)
    )
    # Matching one point says who is dropped, and why.
    first = designs[0].solve(with_matches(plan.problem, designs[0].n_matches))
    columns = {
        "loss": [one.fitness.values[1] for one in points],
        "n_matches": [design.n_matches for design in designs],
        "tie_tolerance": [design.tie_tolerance or 0.0 for design in designs],
        "basis": [design.basis for design in designs],
        "n_dropped": first.n_lost,
    }
    sizes = pd.Index([one.fitness.wvalues[2] for one in points], name="effective_size")
    return Front(
        sample=plan.sample,
        table=pd.DataFrame(columns, sizes),
        designs=designs,
        fitness_name=name_of(plan.fitness),
        n_evaluations=run.n_evaluations,
        stop_reason=run.stop_reason,
        seed=plan.options.seed,
        settings=plan.settings
        | {"n_matches": list(plan.genome.n_matches)}
        | ({"tie_tolerance": "search"} if plan.genome.widest else {}),
    )
