"""`simulate`: bias, RMSE and coverage of each balance measure, by Monte Carlo."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from os import PathLike
from typing import Unpack

from compare.methods import BASELINES, Measures, named_measures, refined_names
from compare.simulation import store
from compare.simulation.designs import BuiltIn, Design, Designs, named_designs
from compare.simulation.results import Simulation, assembled
from compare.simulation.trial import Trial
from fitness import Fitness
from genmatch import search
from genmatch.toolkit.analysis import AllEstimateKeywords, EstimateOptions
from genmatch.toolkit.designs import MatchKeywords
from genmatch.toolkit.search import (
    SerialSearchKeywords,
    as_finished,
    checkpoint_path,
    require_n_jobs,
)
from genmatch_core.cluster import client_at
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import (
    as_list,
    forwards_to,
    require_choice,
    require_count,
    require_options,
)
from genmatch_core.progress import Counter, counting
from genmatch_core.storage import Json

DEFAULT_EVALUATIONS = 2_000


@forwards_to(search)
def simulate(
    design: Designs = "multivariate",
    measures: Measures = None,
    *,
    replications: int = 200,
    n: int | None = None,
    seed: int = 0,
    baselines: str | Iterable[str] | None = ("mahalanobis",),
    refine: bool = False,
    estimate_options: AllEstimateKeywords | None = None,
    n_jobs: int = -1,
    scheduler: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: Counter | bool | None = None,
    **search_options: Unpack[SerialSearchKeywords],
) -> Simulation:
    """Search under each measure in many simulated studies, and compare the estimates with the truth.

    Parameters
    ----------
    design
        `"multivariate"`; `"frolich"` for all twelve of Frölich's, or one such as
        `"frolich-3-linear"`; a `Sample` or `Planted` for your own covariates; a function from a
        `numpy.random.Generator` to (sample, outcome column, true effect); or a list or dict of them.
    measures
        A list or dict of fitnesses; by default the seven built-in ones.
    n
        The sample size of designs that are given by name.
    baselines
        Any of `"unmatched"`, `"mahalanobis"` and `"propensity"`.
    refine
        Add what `genmatch.refine` makes of each search under a built-in measure, as `"ks refined"`.
    estimate_options
        Keywords for `genmatch.estimate`.
    replications, seed
        How many studies to draw from each design, and the seed of them all.
    n_jobs, scheduler
        Local processes, or the address of a Dask scheduler. The results depend on neither.
    checkpoint
        A file that receives each replication as it finishes. The same call resumes from it, and
        may ask for more replications; any other change is refused.
    progress
        As in `genmatch.search`, but a function gets the counts of finished and of all replications.
    estimand, n_matches, min_matches, replace, order
        As in `genmatch.search`.
    caliper, raw_caliper, exact, differ, forbidden, common_support
        As in `genmatch.match`, for the searches and the baselines.
    basis, full_matrix, tie_tolerance, population, stall, time_limit, search_rows, restarts, device
        As in `genmatch.search`.
    max_evaluations
        For each search; 2,000 unless it is given.

    Returns
    -------
    Simulation
        Every replication, and their summary. Ctrl-C raises `KeyboardInterrupt` instead, and the
        checkpoint then holds only whole replications.

    Examples
    --------
    >>> import compare
    >>> study = compare.simulate("frolich-1-linear", ["ks"], replications=2, n_jobs=1)
    >>> study.table["n_fitted"].tolist()
    [2, 2]
    """
    require_count("replications", replications)
    require_count("seed", seed, least=0)
    require_n_jobs(n_jobs)
    if scheduler is not None and n_jobs != -1:
        fault = " cannot act with ", Option("scheduler"), ", whose workers are all used."
        raise OptionError(Option("n_jobs"), *fault)
    path = checkpoint_path(checkpoint)
    designs = named_designs(design, n)
    if not designs:
        raise OptionError(Option("design"), " is empty. Give at least one.")
    methods = _methods(baselines, measures, search_options)
    searched = refined_names(methods, refine)
    conventions, began_linear = store.began_with(path)
    trial = Trial(
        seed,
        methods | {solution: methods[name] for solution, name in searched.items()},
        searched,
        {"max_evaluations": DEFAULT_EVALUATIONS, **search_options},
        _checked(estimate_options, designs, began_linear),
        conventions,
    )
    options = trial.describe(designs)
    records = [] if path is None else store.resume(path, options, partial(trial.recurs, designs))
    done = {(record["design"], record["replication"]) for record in records}
    if any(replication >= replications for _, replication in done):
        raise OptionError(
            f"{path} already holds more than {replications} replications of a design. Raise ",
            Option("replications"), ".",
        )  # fmt: skip
    tasks = (
        partial(trial.run, name, designs[name], replication)
        for replication in range(replications)
        for name in designs
        if (name, replication) not in done
    )
    n_tasks = len(designs) * replications
    with (
        counting("Replications", progress) as count,
        _workers(scheduler),
        as_finished(tasks, min(n_jobs, n_tasks)) as finished,
    ):
        for record in finished:
            records.append(record)
            if path is not None and not store.append(path, record):
                path = None
            count(len(records), n_tasks)
    study = assembled(records, options)
    if len(failures := study.failures):
        warn(
            f"{len(failures)} of {len(study.replications)} fits failed and are left out of the "
            f"summary. The first: {failures['error'].iloc[0]}"
        )
    if n_timed_out := study.replications["timed_out"].sum():
        warn(
            Option("time_limit"),
            f" cut {n_timed_out} of the searches short, so their results depend on the machine.",
        )
    return study


def _methods(
    baselines: str | Iterable[str] | None, measures: Measures, search_options: Iterable[str]
) -> dict[str, Fitness | None]:
    methods: dict[str, Fitness | None] = {}
    for name in as_list(baselines):
        require_choice("baselines", name, BASELINES)
        methods[name] = None
    if fitnesses := named_measures(measures):
        return methods | fitnesses
    if not methods:
        raise OptionError(Option("measures"), " and ", Option("baselines"), " are both empty.")
    for name in search_options:
        if name not in MatchKeywords.__annotations__:
            fault = " acts on a search, and ", Option("measures"), " is empty."
            raise OptionError(Option(name), *fault)
    return methods


def _checked(
    estimate_options: AllEstimateKeywords | None, designs: dict[str, Design], began_linear: bool
) -> Json:
    given = {} if estimate_options is None else estimate_options
    if not isinstance(given, Mapping):
        raise OptionError(Option("estimate_options"), f" must be a dict, not {given!r}.")
    require_options(given, AllEstimateKeywords.__annotations__)
    is_built_in = any(isinstance(one, BuiltIn) for one in designs.values())
    if EstimateOptions(**given).contrast != "difference" and is_built_in:
        raise OptionError(
            "The built-in designs know only their difference in means. Write a design for another ",
            Option("contrast"), ".",
        )  # fmt: skip
    if began_linear and given.get("bias_adjust") is None:
        return {**given, "bias_adjust": True}
    return {**given, "bias_adjust": EstimateOptions(**given).spelled_adjustment}


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    from joblib import parallel_config

    with client_at(scheduler) as client, parallel_config(backend="dask", client=client):
        yield
