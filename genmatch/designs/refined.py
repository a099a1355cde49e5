"""A matching whose partners were re-chosen for balance."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast, overload

import numpy as np

from fitness import SMD, Fitness, Measure, resolve
from fitness.toolkit import (
    Estimand,
    FitnessLike,
    MomentGaps,
    aim_of,
    is_built_in,
    measure_from_json,
)
from genmatch.data.derived import seen_by
from genmatch.data.sample import Sample
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem
from genmatch.refinement.descent import Descent
from genmatch.refinement.spreading import Spreading
from genmatch.refinement.state import State
from genmatch.refinement.trials import try_swaps
from genmatch.results.design import Design
from genmatch.results.match import Match, Matched, as_match
from genmatch_core.errors import DataError, FitnessError, Option, OptionError
from genmatch_core.options import require_flag, strict
from genmatch_core.progress import showing
from genmatch_core.storage import Json

if TYPE_CHECKING:
    from genmatch.arms.matched import MatchedArms

SWAPS_STRETCH = 1.5
# After spreading, swaps for a user's own fitness may multiply Σw² by this much.
SPREAD_CROWDING = 1.1


def _of_base(name: str) -> Any:
    """A property or a method that refining leaves as the base design has it."""
    return property(lambda refined: getattr(refined.base, name))


@dataclass(frozen=True, kw_only=True, eq=False)
class Refined(Design):
    """The design of `refine`: another design, and then spreading or swaps within its constraints."""

    name = "refined"
    replays = False
    references = _of_base("references")
    columns = _of_base("columns")
    options = _of_base("options")
    strata = _of_base("strata")
    metric = _of_base("metric")
    coordinates = _of_base("coordinates")
    may_reuse = _of_base("may_reuse")
    inference = _of_base("inference")
    confirm = _of_base("confirm")
    estimand: Estimand = field(init=False)
    base: Design
    measure: Fitness
    spread: bool = False
    max_stretch: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "estimand", self.base.estimand)
        require_stretch(self.max_stretch)
        if self.max_stretch is None and not self.spread:
            object.__setattr__(self, "max_stretch", SWAPS_STRETCH)

    def apply(self, sample: Sample) -> Match:
        return self.improve(self.base.apply(sample))

    def improve(self, start: Match) -> Match:
        """Refine a matching that the base design made."""
        sample, pairing = start.sample, start.pairing
        if pairing is None or start.design.has_sets:
            held = "only weights" if pairing is None else "whole sets, in which every unit is used"
            raise DataError(
                f"Refining re-chooses the partners in pairs, and this matching has {held}."
            )
        measure, opaque = cast(Measure, self.measure), None
        keep_apart = [pairing.cells.of_unit, *sample.balance.values.T]
        if not is_built_in(measure):
            # A user's fitness may count rows, so it sees every pair.
            keep_apart = [np.arange(len(sample))]
            loss = self.measure.bind(seen_by(measure, sample, self.estimand))
            measure, opaque = (loss, None) if isinstance(loss, MomentGaps) else (SMD(), loss)
        if sample.windows and (opaque or not self.spread):
            raise DataError("In risk sets, swaps would favour controls by how long they live.")
        on_score = self.base.matches_on_score
        problem = Problem(sample, self.options, keep_apart, on_score, self.table(sample))
        links = pairing.split(problem.cells)
        space, stretch = start.metric.space(problem.cells.first), self.max_stretch or np.inf
        state = partial(State, problem, space, reuses=self.may_reuse(pairing))
        if self.spread:
            found = Spreading(problem, space, links, self.strata(sample), measure).run(stretch)
        else:
            found = Descent(state(links), measure, stretch).run() if opaque is None else links
        if found is not None and opaque is not None:
            slack = SPREAD_CROWDING if self.spread else 1
            found = try_swaps(state(found), state(links), opaque, stretch, slack)
        if found is None and self.spread:
            return start if sample.windows else replace(self, spread=False).improve(start)
        if found is None:
            raise FitnessError(
                "The fitness gave one matching two losses. It must be deterministic."
            )
        # Summed over its shares, a focal unit's weight would be off in its last digit.
        weights = (pairing if self.spread else found).as_seeker + found.as_partner
        return replace(start, design=self, pairing=found, unit_weights=weights)

    def describe(self, matched: Match) -> str:
        aim = aim_of(self.measure)
        if self.spread:
            squared = "shares" if matched.sample.windows else "weights"
            limit = self.max_stretch and (
                f" The mean distance within pairs grew by a factor of at most {self.max_stretch:g}."
            )
            return (
                f"{self.base.describe(matched)} We then refined the matching, sharing each unit's "
                "weight among the allowed matches near it. The shares minimised a convex sum of the "
                f"distance within pairs, the squared {squared}, and the squared imbalance in the "
                "covariates' means and distributions and in a propensity score. "
                f"{'' if is_built_in(self.measure) else 'They were also chosen to lower our own loss. '}"
                f"That kept the constraints, and did not raise the {aim}.{limit or ''}"
            )
        return (
            f"{self.base.describe(matched)} We then refined the matching, choosing each unit's "
            f"partners again among those near it, to lower the {aim}. That "
            "kept the constraints, lost no effective sample size, and let the mean distance within "
            f"pairs grow by a factor of at most {self.max_stretch:g}."
        )

    @property
    def optimised(self) -> Fitness:
        return self.measure

    @property
    def refined_from(self) -> Design:
        return self.base

    @property
    def restarts(self) -> tuple[Self, ...]:
        return tuple(replace(self, base=base) for base in self.base.restarts)

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        measure = measure_from_json(options["measure"])
        assert measure is not None
        stretch = options["max_stretch"] and float(options["max_stretch"])
        spread = options.get("spread", False)
        return cls(base=options["base"], measure=measure, spread=spread, max_stretch=stretch)


class RefineKeywords(TypedDict, total=False):
    spread: bool | None
    max_stretch: float | None


@overload
def refine(
    result: Matched, fitness: FitnessLike | None = ..., **options: Unpack[RefineKeywords]
) -> Match: ...


@overload
def refine(
    result: "MatchedArms", fitness: FitnessLike | None = ..., **options: Unpack[RefineKeywords]
) -> "MatchedArms": ...
@strict
@showing("Refining the matching")
def refine(
    result: "Matched | MatchedArms",
    fitness: FitnessLike | None = None,
    *,
    spread: bool | None = None,
    max_stretch: float | None = None,
) -> "Match | MatchedArms":
    """Share each focal unit's weight among the matches near it, for balance and precision.

    Every constraint and every focal unit is kept, and the measure gets no worse. Nearness is in
    the matching's own metric. A refinement that would break the tolerance of `frontier.largest` is
    refused.

    Parameters
    ----------
    result
        A search's result, any `Match` with pairs, or matched arms.
    fitness
        Any that `search` takes. By default it is the one that the search optimised, and else
        `"smd"`. A p-value is improved through the statistics behind it, and your own by trial.
    spread
        `False` only swaps whole partners, and lowers neither group's effective size. That is the
        default without replacement, and with `n_matches` above 1 or `min_matches`. It is also what
        is done where no spreading keeps the measure and `max_stretch`.
    max_stretch
        The most by which the mean distance within pairs may be multiplied. By default it is 1.5
        for swaps, and spreading has no limit.

    Returns
    -------
    Match
        The refined matching.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> refined = genmatch.refine(genmatch.search(sample, max_evaluations=500))
    >>> bool(refined.balance()["smd"].abs().max() < 0.01)
    True
    """
    if hasattr(result, "refine"):
        return result.refine(fitness, spread=spread, max_stretch=max_stretch)
    start = as_match(result)
    measure = start.design.optimised if fitness is None else resolve(fitness)
    reuses = start.pairing is None or start.design.has_sets or start.design.may_reuse(start.pairing)
    spread = will_spread(spread, start.design.options, reuses)
    chosen = SMD() if measure is None else measure
    design = Refined(base=start.design, measure=chosen, spread=spread, max_stretch=max_stretch)
    return design.improve(start)


def will_spread(
    spread: bool | None, options: MatchOptions, reuses: bool, is_count_given: bool = False
) -> bool:
    """Whether to spread: by default, unless the options ask for whole partners."""
    if spread is not None:
        require_flag("spread", spread)
    if not reuses:
        obstacle: Option | str = "matching without replacement"
    elif options.min_matches is not None:
        obstacle = Option("min_matches", options.min_matches)
    elif options.n_matches > 1 or is_count_given:
        obstacle = Option("n_matches", options.n_matches)
    else:
        return spread is None or bool(spread)
    if spread:
        raise OptionError(
            Option("spread", True), " gives a unit any number of matches, and reuses them, which ",
            obstacle, " rules out. Leave out one of the two.",
        )  # fmt: skip
    return False


def unrefined(matched: Match) -> Match | None:
    """The matching from which this one was refined, if there was one and it can be made again."""
    base = matched.design.refined_from
    if base is None or not base.replays or (base.supplied and base.supplied.given is None):
        return None
    with warnings.catch_warnings(action="ignore"):
        return base.apply(matched.sample)


def require_stretch(stretch: object) -> None:
    if stretch is None:
        return
    if isinstance(stretch, bool) or not isinstance(stretch, Real) or not float(stretch) >= 1:
        raise OptionError(Option("max_stretch"), f" must be at least 1, not {stretch!r}.")
