"""A matching whose partners were re-chosen for balance."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Self, overload

from fitness import SMD, Measure, resolve
from fitness.toolkit import Estimand, is_built_in, measure_from_json, name_of
from genmatch.data.sample import Sample
from genmatch.distance.metric import Metric
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem
from genmatch.refinement.descent import Descent
from genmatch.refinement.state import State
from genmatch.results.design import Design, Inference
from genmatch.results.match import Match, Matched, as_match
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import strict
from genmatch_core.progress import showing
from genmatch_core.storage import Json

if TYPE_CHECKING:
    from genmatch.arms.matched import MatchedArms


@dataclass(frozen=True, kw_only=True, eq=False)
class Refined(Design):
    """The design of `refine`: another design, and then swaps within its constraints."""

    name = "refined"
    replays = False
    estimand: Estimand = field(init=False)
    base: Design
    measure: Measure
    max_stretch: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "estimand", self.base.estimand)
        require_stretch(self.max_stretch)
        if not is_built_in(self.measure):
            raise OptionError(
                f"Refining needs a built-in measure, and {name_of(self.measure)} is not one. Name "
                "one, as in ", Option("fitness", "ks"), ".",
            )  # fmt: skip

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
        keep_apart = [pairing.cells.of_unit, *sample.balance.values.T]
        problem = Problem(sample, self.options, keep_apart, self.base.matches_on_score)
        links = pairing.split(problem.cells)
        state = State(problem, start.metric.transform, links, self.may_reuse(pairing))
        refined = Descent(state, self.measure, self.max_stretch).run()
        return replace(start, design=self, pairing=refined, unit_weights=refined.unit_weights)

    def describe(self, matched: Match) -> str:
        worst = "mean" if self.measure.aggregate == "mean" else "largest"
        return (
            f"{self.base.describe(matched)} We then refined the matching, choosing each unit's "
            f"partners again among those near it, to lower the {worst} {self.measure.label}. That "
            "kept the constraints, lost no effective sample size, and let the mean distance within "
            f"pairs grow by a factor of at most {self.max_stretch:g}."
        )

    @property
    def references(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.base.references

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.base.columns

    @property
    def options(self) -> MatchOptions:
        return self.base.options

    @property
    def optimised(self) -> Measure:
        return self.measure

    @property
    def refined_from(self) -> Design:
        return self.base

    def strata(self, sample: Sample) -> Ints | None:
        return self.base.strata(sample)

    def metric(self, sample: Sample) -> Metric:
        return self.base.metric(sample)

    def coordinates(self, sample: Sample) -> Floats:
        return self.base.coordinates(sample)

    def may_reuse(self, pairing: Pairing) -> bool:
        return self.base.may_reuse(pairing)

    def inference(self, pairing: Pairing | None) -> Inference:
        return self.base.inference(pairing)

    def confirm(self, matched: Match) -> None:
        self.base.confirm(matched)

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        measure = measure_from_json(options["measure"])
        assert measure is not None
        return cls(base=options["base"], measure=measure, max_stretch=float(options["max_stretch"]))


@overload
def refine(
    result: Matched, fitness: str | Measure | None = ..., *, max_stretch: float = ...
) -> Match: ...
@overload
def refine(
    result: "MatchedArms", fitness: str | Measure | None = ..., *, max_stretch: float = ...
) -> "MatchedArms": ...
@strict
@showing("Refining the matching")
def refine(
    result: "Matched | MatchedArms",
    fitness: str | Measure | None = None,
    *,
    max_stretch: float = 1.5,
) -> "Match | MatchedArms":
    """Re-choose each focal unit's partners among those near it, to improve balance.

    Every constraint and every focal unit is kept, and neither the measure nor either group's
    effective size gets worse. Nearness is in the matching's own metric, so refine a search's
    result where you can: its learned weights say which covariates should stay close. A
    refinement that would break the tolerance of `frontier.largest` is refused.

    Parameters
    ----------
    result
        A search's result, any `Match` with pairs, or matched arms.
    fitness
        A built-in measure, by name or as an instance. By default it is the one that the search
        optimised, and else `"smd"`. A p-value is improved through the statistics behind it.
    max_stretch
        The most by which the mean distance within pairs may be multiplied. It grows by less where
        more would buy little.

    Returns
    -------
    Match
        The refined matching.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> refined = genmatch.refine(genmatch.search(sample, max_evaluations=500))
    >>> bool(refined.balance()["smd"].abs().max() < 0.001)
    True
    """
    if hasattr(result, "refine"):
        return result.refine(fitness, max_stretch=max_stretch)
    start = as_match(result)
    measure = start.design.optimised if fitness is None else resolve(fitness)
    if measure is None and start.design.is_searched:
        raise OptionError(
            "The search optimised a fitness of your own, which refining cannot follow. Name a "
            "built-in measure, as in ", Option("fitness", "smd"), ".",
        )  # fmt: skip
    design = Refined(base=start.design, measure=measure or SMD(), max_stretch=max_stretch)  # type: ignore[arg-type]
    return design.improve(start)


def unrefined(matched: Match) -> Match | None:
    """The matching from which this one was refined, if there was one and it can be made again."""
    base = matched.design.refined_from
    if base is None or not base.replays:
        return None
    with warnings.catch_warnings(action="ignore"):
        return base.apply(matched.sample)


def require_stretch(stretch: object) -> None:
    """Refuse a factor on distance that is under 1."""
    if isinstance(stretch, bool) or not isinstance(stretch, Real) or not float(stretch) >= 1:
        raise OptionError(Option("max_stretch"), f" must be at least 1, not {stretch!r}.")
