"""One measure over one feasible set, whose every solution is checked and named."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitness.core.covariates import Estimand
from frontier.design import OnFrontier
from frontier.family import Family, Form, Point, Scope
from frontier.measures.measure import FrontierMeasure
from genmatch import Design, Match, Sample
from genmatch_core.budgets import Budget
from genmatch_core.errors import DataError, Option, OptionError

WORK_PER_SIZE = 8.0
MOST_WORK = 30.0


def budget_for(n_sizes: int, time_limit: float | None) -> Budget:
    return Budget.of(time_limit, min(WORK_PER_SIZE * n_sizes, MOST_WORK))


@dataclass(frozen=True, eq=False)
class Problem:
    """`trim` says that the scope is the overlap set, and `is_repeatable` that no matching chose it."""

    measure: FrontierMeasure
    form: Form
    family: Family
    trim: bool = False
    is_repeatable: bool = False

    @classmethod
    def of(
        cls,
        sample: Sample,
        measure: FrontierMeasure,
        estimand: Estimand,
        form: Form,
        trim: bool,
        within: Design | None = None,
    ) -> Self:
        kept = measure.overlap(sample, sample.to_balance(estimand).focal) if trim else None
        if kept is not None and not kept.any():
            raise DataError(
                "No bin holds both groups, so the overlap set is empty. Pass coarser ",
                Option("bins"),
                ".",
            )
        scope = Scope.of(sample, estimand, kept, within)
        if within is not None and not measure.holds_strata(form):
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

    def solve(self, size: float, budget: Budget, start: Match | None = None) -> Point:
        """The best sample found at one size. `start` is a feasible matching to improve on."""
        family = self.family
        point = family.solve(size, budget, start)
        lower = family.checked_bound(point.lower, point.upper)
        design = OnFrontier(
            estimand=family.scope.estimand,
            measure=self.measure.name,
            measure_options=dict(vars(self.measure)),
            label=self.measure.label,
            form=self.form.value,
            size=size,
            size_definition=family.size_definition,
            share=size / family.largest if self.is_repeatable or family.scope.is_whole else None,
            within=family.scope.within,
            trim=self.trim,
            exact=bool(family.meet(lower, point.upper)),
        )
        return Point(lower, point.upper, replace(point.match, design=design))

    def solve_all(self, sizes: Sequence[float], budget: Budget) -> dict[float, Point]:
        """Each size in turn, with an equal share of what is left."""
        self.require_time(sizes, budget)
        points, needed = {}, sum(map(self.family.least_work, sizes))
        for position, size in enumerate(sizes):
            share = budget.reserving(needed).share(1 / (len(sizes) - position))
            points[size] = self.solve(size, share)
            needed -= self.family.least_work(size)
        return points
