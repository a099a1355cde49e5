"""One replication: a draw, and every method's estimate on it."""

import warnings
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from compare.methods import baseline
from compare.simulation.designs import Design, Draw
from fitness import Fitness
from genmatch import Match, Sample, estimate, refine, search
from genmatch.toolkit.analysis import EstimateOptions
from genmatch.toolkit.data import Conventions, under
from genmatch.toolkit.designs import match_options
from genmatch.toolkit.search import fitness_digest, plain_interrupts
from genmatch_core.errors import DataError, OptionError
from genmatch_core.options import require_count
from genmatch_core.storage import Json, digest, jsonable
from genmatch_core.threads import one_thread

NUMBERS = ["effect", "estimate", "unadjusted", "se", "ci_lower", "ci_upper"]


@dataclass(frozen=True)
class Trial:
    """What is done with each draw. A method is a fitness, or None for a baseline.

    `searched` has, for each refined method, the earlier one whose matching it starts from.
    """

    seed: int
    methods: dict[str, Fitness | None]
    searched: dict[str, str]
    search_options: Json
    estimate_options: Json
    conventions: Conventions

    def run(self, name: str, design: Design, replication: int) -> Json:
        # One thread everywhere, so that sums round alike whatever the number of workers.
        with warnings.catch_warnings(action="ignore"), one_thread():
            try:
                draw, seed = self._draw(name, design, replication)
                found: dict[str, Match] = {}
                results = {one: self._attempt(one, draw, seed, found) for one in self.methods}
            except Exception as error:  # A user's design can raise anything.
                results = dict.fromkeys(self.methods, _failure(error))
        return {"design": name, "replication": replication, "results": results}

    def recurs(self, designs: dict[str, Design], record: Json) -> bool:
        """Whether a saved replication has the same true effect and estimates when it is run again."""
        again = self.run(record["design"], designs[record["design"]], record["replication"])
        keys = "effect", "estimate"
        saved, fresh = (
            [[result.get(key, np.nan) for key in keys] for result in one["results"].values()]
            for one in (record, again)
        )
        return bool(np.allclose(saved, fresh, rtol=1e-7, atol=0))

    def describe(self, designs: dict[str, Design]) -> Json:
        """The options, with designs and measures identified by what they compute.

        Each method is tried once here, so that a wrong option stops the study before it starts.
        """
        with warnings.catch_warnings(action="ignore"):
            draws = {name: self._first_draw(name, design) for name, design in designs.items()}
            first = next(iter(draws.values()))
            if (budget := self.search_options["max_evaluations"]) is not None:
                require_count("max_evaluations", budget)
            brief = replace(self, search_options={**self.search_options, "max_evaluations": 1})
            found: dict[str, Match] = {}
            for method in self.methods:
                brief._attempt(method, first, 0, found, passed_on=(OptionError,))
            return {
                "seed": self.seed,
                "designs": [[name, _draw_digest(draw)] for name, draw in draws.items()],
                "measures": [
                    [name, fitness and fitness_digest(fitness, first.sample)]
                    for name, fitness in self.methods.items()
                ],
                "search options": jsonable(self.search_options),
                "estimate options": jsonable(self.estimate_options),
                "conventions": vars(self.conventions),
            }

    def _first_draw(self, name: str, design: Design) -> Draw:
        for replication in range(20):
            try:
                return self._draw(name, design, replication)[0]
            except Exception as error:
                failure = error
        raise DataError(f"The design {name!r} failed 20 times in a row: {failure}") from failure

    def _draw(self, name: str, design: Design, replication: int) -> tuple[Draw, int]:
        generator = np.random.default_rng([self.seed, crc32(name.encode()), replication])
        search_seed = int(generator.integers(2**31))
        with plain_interrupts():
            drawn = design(generator)
        if not (isinstance(drawn, tuple) and len(drawn) == 3 and isinstance(drawn[0], Sample)):
            raise OptionError(
                "A design must return (a Sample, its outcome's name, the true effect)."
            )
        return Draw(under(drawn[0], self.conventions), *drawn[1:]), search_seed

    def _attempt(
        self,
        method: str,
        draw: Draw,
        seed: int,
        found: dict[str, Match],
        passed_on: tuple[type[Exception], ...] = (),
    ) -> Json:
        try:
            with plain_interrupts():
                return self._fit(method, draw, seed, found)
        except passed_on:
            raise
        except Exception as error:  # So can a user's fitness.
            return _failure(error)

    def _fit(self, method: str, draw: Draw, seed: int, found: dict[str, Match]) -> Json:
        fitness = self.methods[method]
        options = {**self.search_options, "seed": seed}
        settings = self.estimate_options
        flags = {}
        if fitness is None:
            matched = baseline(method, draw.sample, match_options(options))
            # Options are shared, so one may be meant for the other methods alone.
            if len(self.methods) > 1:
                settings = dict(EstimateOptions(**settings).acting_on(matched))
            if method == "unmatched":
                settings = {**settings, "bias_adjust": False}
        elif method in self.searched:
            if self.searched[method] not in found:
                raise DataError("The search that it would refine failed.")
            matched = refine(found[self.searched[method]])
        else:
            result = search(draw.sample, fitness, n_jobs=1, **options)
            if result.stop_reason == "interrupted":
                raise KeyboardInterrupt
            if result.stop_reason == "time_limit":
                flags["timed_out"] = True
            matched = found[method] = result.match
        effect = estimate(matched, draw.outcome, **settings)
        numbers = draw.effect, effect.estimate, effect.unadjusted, effect.se, *effect.ci
        if not np.isfinite(numbers).all():
            raise DataError("The estimate or its standard error is not a finite number.")
        return dict(zip(NUMBERS, map(float, numbers), strict=True)) | flags


def _failure(error: Exception) -> Json:
    return {"error": f"{type(error).__name__}: {error}"}


def _draw_digest(draw: Draw) -> str:
    sample = draw.sample
    outcome = sample.column(draw.outcome).to_numpy(np.float64)
    columns = sample.balance.values, sample.distance.values
    return digest(*columns, sample.treated, sample.weights, outcome, draw.effect)
