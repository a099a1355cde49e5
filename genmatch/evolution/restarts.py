"""Independent runs of a search on joblib's current backend."""

import pickle
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from genmatch.evolution.island import Individual
from genmatch.evolution.plan import Plan, Run
from genmatch.evolution.race import Observer, Race, ignore
from genmatch.evolution.workers import as_finished


def restarted(
    plan: Plan, restarts: int, n_jobs: int, observe: Observer, path: Path | None
) -> list[Run]:
    """The runs, which share the time limit. After Ctrl-C, what each of them had found."""
    from joblib import effective_n_jobs

    n_jobs = min(n_jobs, restarts)
    limit = inf if plan.limits.time_limit is None else plan.limits.time_limit
    n_workers = effective_n_jobs(n_jobs)
    n_waves = -(-restarts // n_workers)
    # By the wall clock, which other processes share, so that their start-up counts too.
    deadline = time.time() + limit
    runs: dict[int, Run] = {}
    with TemporaryDirectory(prefix="genmatch-", ignore_cleanup_errors=True) as folder:
        shared = Path(folder) if n_workers > 1 else None
        run_one = partial(_run, plan, limit / n_waves, deadline, path, shared)
        in_time = takewhile(lambda restart: not restart or time.time() < deadline, range(restarts))
        try:
            with as_finished((partial(run_one, one) for one in in_time), n_jobs) as finished:
                for restart, run in finished:
                    runs[restart] = run
                    if run.stop_reason == "interrupted":
                        raise KeyboardInterrupt
                    loss = max(one.best.fitness for one in runs.values()).values[1]
                    n_evaluations = sum(one.n_evaluations for one in runs.values())
                    observe(len(runs) / restarts, n_evaluations, loss)
        except KeyboardInterrupt:
            for saved in Path(folder).glob("*.run"):
                runs.setdefault(int(saved.stem), pickle.loads(saved.read_bytes()))
            if not runs:
                raise
            return [runs[restart]._replace(stop_reason="interrupted") for restart in sorted(runs)]
    if len(runs) < restarts:
        runs[0] = runs[0]._replace(stop_reason="time_limit")
    return [runs[restart] for restart in sorted(runs)]


def _run(
    plan: Plan,
    seconds: float,
    deadline: float,
    path: Path | None,
    folder: Path | None,
    restart: int,
) -> tuple[int, Run]:
    if plan.limits.time_limit is not None:
        seconds = min(seconds, max(deadline - time.time(), 0.0))
        plan = replace(plan, limits=replace(plan.limits, time_limit=seconds))
    own = None if path is None else path.with_name(f"{path.name}.{restart}")
    # A worker on another machine cannot see the folder.
    publish = _Publisher(folder / f"{restart}.run") if folder and folder.exists() else None
    return restart, plan.run(restart, 1, ignore, own, publish)


class _Publisher:
    """Keeps a run's best so far in a file, since joblib kills its workers on Ctrl-C."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._best: Individual | None = None
        self._due = 0.0

    def __call__(self, race: Race) -> None:
        if race.best is self._best and time.perf_counter() < self._due:
            return
        if not self.path.parent.exists():
            # The search has ended, and this worker is one that joblib cannot kill.
            race.budget.close()
        draft = self.path.with_suffix(".draft")
        with suppress(OSError):
            draft.write_bytes(pickle.dumps(Run.of(race, "interrupted")))
            draft.replace(self.path)
        self._best = race.best
        self._due = time.perf_counter() + 0.5
