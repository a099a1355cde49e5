"""One measure over one feasible set, whose every solution is checked and named."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pandas as pd

from fitness.toolkit import Estimand
from frontier.design import OnFrontier
from frontier.family import Family, Form, Point, Scope
from frontier.measures.measure import FrontierMeasure
from frontier.optimised.weighted import Weighted
from genmatch import Design, Match, Sample
from genmatch.toolkit.data import require_no_windows
from genmatch_core.budgets import Budget
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.threads import one_thread

# The same for every size, so that no size's sample depends on the others that are asked for.
WORK_PER_SIZE = 3.0


def budget_for(time_limit: float | None, work: float | None = None) -> Budget:
    return Budget.of(time_limit, WORK_PER_SIZE if work is None else work)


@dataclass(frozen=True, eq=False)
class FrontierProblem:
    """`trim` says that the scope is the overlap set, and `is_repeatable` that no matching chose it.

    `pair_rules` names a matching's constraints that the feasible set cannot hold.
    """

    measure: FrontierMeasure
    form: Form
    family: Family
    trim: bool = False
    is_repeatable: bool = False
    pair_rules: tuple[str, ...] = ()

    @classmethod
    @one_thread()
    def of(
        cls,
        sample: Sample,
        measure: FrontierMeasure,
        estimand: Estimand,
        form: Form,
        trim: bool,
        within: Design | None = None,
    ) -> Self:
        require_no_windows(sample)
        kept = measure.overlap(sample, sample.to_balance(estimand).focal) if trim else None
        if kept is not None and not kept.any():
            raise DataError(
                "No bin holds both groups, so the overlap set is empty. Pass coarser ",
                Option("bins"),
                ".",
            )
        scope = Scope.of(sample, estimand, kept, within)
        if scope.within is not None and not measure.holds_strata(form):
            raise OptionError(
                f"Only the weighted {measure.name} frontier can keep ", Option("exact"), " strata. Pass ",
                Option("weighted", True), ", and keep every focal unit.",
            )  # fmt: skip
        if form is Form.SUBSETS and not len(scope.blocks.whole_sizes()):
            raise OptionError(
                f"No number of equally weighted {scope.pool_noun} gives every stratum its share of the "
                f"{scope.focal_noun}. Pass ", Option("weighted", True), ".",
            )  # fmt: skip
        if form is Form.SUBSETS and np.ptp(sample.weights[scope.available]) > 0:
            raise OptionError(
                f"This frontier weighs the {scope.pool_noun} that it keeps equally, but their "
                "sample weights differ. Pass ",
                Option("weighted", True),
                ".",
            )
        return cls(measure, form, measure.family(scope, form), trim, is_repeatable=True)

    def require_time(self, sizes: Sequence[float], budget: Budget) -> None:
        """Refuse a time limit in which these sizes cannot even be bracketed."""
        family = self.family
        budget.require(
            family.setup_work + sum(map(family.least_work, sizes)),
            f"On {len(family.scope.sample):,} units, the {self.measure.name} frontier",
        )

    @one_thread()
    def solve(self, size: float, budget: Budget, start: Match | None = None) -> Point:
        """The best sample found at one size. `start` is a feasible matching to improve on."""
        return self._checked(self.family.solve(size, budget, start), size)

    @one_thread()
    def trace(self, smallest: float, budget: Budget) -> pd.DataFrame:
        """By size, the bounds along a weighted frontier's path."""
        self.require_time([smallest, self.family.largest], budget)
        return cast(Weighted, self.family).trace(smallest, budget)

    @one_thread()
    def on_path(self, size: float) -> Point:
        """The sample of a size that `trace` gave."""
        return self._checked(cast(Weighted, self.family).on_path(size), size)

    def _checked(self, point: Point, size: float) -> Point:
        family = self.family
        lower = family.checked_bound(point.lower, point.upper)
        named = self.named(point.match, size, bool(family.meet(lower, point.upper)))
        return Point(lower, point.upper, named)

    def named(self, matched: Match, size: float, exact: bool) -> Match:
        """A solver's sample, with its design."""
        family, scored = self.family, self.family.scope.matched
        follows = family.keeps_pairs or family.counts_own_weights
        is_repeatable = self.is_repeatable or (family.scope.is_whole and not follows)
        design = OnFrontier(
            estimand=family.scope.estimand,
            measure=self.measure.name,
            measure_options=dict(vars(self.measure)),
            label=self.measure.label,
            form=self.form.value,
            size=size,
            size_definition=family.size_definition,
            share=size / family.largest if is_repeatable else None,
            rules=scored.design.origin if scored and family.keeps_pairs else None,
            within=family.scope.within,
            trim=self.trim,
            exact=exact,
        )
        return replace(matched, design=design)

    @property
    def ignores_own_weights(self) -> bool:
        """Whether the solver's weights stand for the sample, where that is not the population."""
        is_free = self.form in (Form.WEIGHTS, Form.SUBSETS) and not self.family.counts_own_weights
        return is_free and self.family.scope.factors is not None

    def for_population(self, solved: Match) -> Match:
        """A sample from `solve`, in which each unit counts for its own sample weight."""
        if not self.ignores_own_weights:
            return solved
        design = replace(cast(OnFrontier, solved.design), own_weights=True)
        return replace(self.family.scope.tilted(solved), design=design)

    def solve_all(self, sizes: Sequence[float], budget: Budget) -> dict[float, Point]:
        """Each size with the budget's work to itself, or an equal share of the time left."""
        if not budget.is_timed:
            return {size: self.solve(size, Budget.of(None, budget.left)) for size in sizes}
        return self.solve_in_turn(sizes, budget)

    def solve_in_turn(self, sizes: Sequence[float], budget: Budget) -> dict[float, Point]:
        """Each size with an equal share of what those before it left, and from the last sample."""
        self.require_time(sizes, budget)
        points, needed = {}, sum(map(self.family.least_work, sizes))
        start = None
        for position, size in enumerate(sizes):
            share = budget.reserving(needed).share(1 / (len(sizes) - position))
            points[size] = self.solve(size, share, start)
            start = points[size].match if self.family.takes_any_start else None
            needed -= self.family.least_work(size)
        return points
