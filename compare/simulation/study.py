"""`simulate`: bias, RMSE and coverage of each balance measure, by Monte Carlo."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from compare.methods import BASELINES, named_measures
from compare.simulation import store
from compare.simulation.designs import Frolich, Multivariate, Planted, named_designs
from compare.simulation.results import Simulation, assembled
from compare.simulation.trial import Trial
from genmatch_core.errors import MatchingWarning, OptionError
from genmatch_core.options import as_list, require_choice, require_count

DEFAULT_EVALUATIONS = 2_000


def simulate(
    design: Any = "multivariate",
    measures: Any = None,
    *,
    replications: int = 200,
    n: int | None = None,
    seed: int = 0,
    baselines: Any = ("mahalanobis",),
    estimate_options: Mapping[str, Any] | None = None,
    n_jobs: int = -1,
    scheduler: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
    **search_options: Any,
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
    estimate_options, **search_options
        For `genmatch.estimate` and `genmatch.search`. Each search gets 2,000 evaluations unless
        `max_evaluations` is given.
    n_jobs, scheduler
        Local processes, or the address of a Dask scheduler. The results depend on neither.
    checkpoint
        A file that receives each replication as it finishes. The same call resumes from it, and
        may ask for more replications; any other change is refused.
    progress
        Called with the counts of finished and of all replications.
    """
    from joblib import Parallel, delayed

    require_count("replications", replications)
    require_count("seed", seed, least=0)
    if n_jobs != -1:
        require_count("n_jobs", n_jobs, of=", unless it is -1,")
    for name in as_list(baselines):
        require_choice("baseline", name, BASELINES)
    designs, fitnesses = named_designs(design, n), named_measures(measures)
    is_built_in = any(isinstance(one, Frolich | Multivariate | Planted) for one in designs.values())
    if is_built_in and (estimate_options or {}).get("contrast", "difference") != "difference":
        raise OptionError(
            "The built-in designs know only their difference in means. Write a design for another contrast."
        )
    trial = Trial(
        seed,
        {**dict.fromkeys(as_list(baselines)), **fitnesses},
        {"max_evaluations": DEFAULT_EVALUATIONS, **search_options},
        dict(estimate_options or {}),
    )
    options, path = trial.describe(designs), None if checkpoint is None else Path(checkpoint)
    records = [] if path is None else store.resume(path, options)
    done = {(record["design"], record["replication"]) for record in records}
    if any(replication >= replications for _, replication in done):
        raise OptionError(
            f"{path} already holds more than {replications} replications of a design."
        )
    waiting = [
        (name, at) for at in range(replications) for name in designs if (name, at) not in done
    ]
    with _workers(scheduler):
        run = Parallel(n_jobs=n_jobs, return_as="generator_unordered")
        for record in run(delayed(trial.run)(name, designs[name], at) for name, at in waiting):
            records.append(record)
            if path is not None:
                store.append(path, record)
            if progress is not None:
                progress(len(records), len(designs) * replications)
    study = assembled(records, options)
    if len(failures := study.failures):
        message = (
            f"{len(failures)} of {len(study.replications)} fits failed and are left out of the "
            f"summary. The first: {failures['error'].iloc[0]}"
        )
        warnings.warn(message, MatchingWarning, stacklevel=2)
    return study


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError as error:
        raise OptionError("A scheduler needs Dask. Install genmatch's 'dask' extra.") from error
    try:
        client = Client(scheduler)
    except (ValueError, OSError) as error:
        raise OptionError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
    with client, parallel_config(backend="dask", client=client):
        yield
