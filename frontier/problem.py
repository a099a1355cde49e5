"""One measure over one feasible set, and the design that each of its checked samples gets."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
import pandas as pd

from fitness.toolkit import Estimand
from frontier.family import Family, Form, Point, Scope
from frontier.measures.measure import FrontierMeasure
from frontier.measures.registry import resolve
from frontier.optimised.weighted import Weighted
from genmatch import Design, Match, MatchOptions, Sample, register_design
from genmatch.toolkit.data import require_no_windows
from genmatch.toolkit.designs import FOCAL_NOUNS, in_words
from genmatch_core.arrays import Ints
from genmatch_core.budgets import Budget
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import as_list
from genmatch_core.threads import one_thread

# The same for every size, so that no size's sample depends on the others that are asked for.
WORK_PER_SIZE = 3.0
OWN_WEIGHTS = (
    "So that both groups stand for the population, each weight was then multiplied by the unit's "
    "sample weight, over the sample weight that its covariates predict."
)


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Solved(Design):
    """A solver's sample. It may depend on the time allowed, so records hold its units.

    The measure is held by name, so that a record opens without a user's own code.
    """

    replays = False

    measure: str
    measure_options: Mapping[str, object] = field(default_factory=dict)

    @property
    def frontier_measure(self) -> tuple[str, Mapping[str, object]]:
        return self.measure, self.measure_options

    @property
    def minimised(self) -> FrontierMeasure:
        """The measure itself, which must be registered."""
        return resolve(self.measure, **self.measure_options)

    @property
    def _nouns(self) -> tuple[str, str]:
        """The focal units, and the others."""
        return FOCAL_NOUNS[self.estimand], FOCAL_NOUNS["ATC" if self.estimand == "ATT" else "ATT"]


@register_design
@dataclass(frozen=True, kw_only=True, eq=False)
class OnFrontier(Solved):
    """A sample on a frontier.

    Attributes
    ----------
    label
        What tables call the measure.
    form
        The feasible set: a value of `Form`.
    size, size_definition
        The size, and what it counts.
    share
        The size over the largest possible, which is what carries over to another sample. It is None
        where another matching chose the focal units, the rules or the size's definition.
    trim
        Whether the units outside the overlap set were dropped first.
    exact
        Whether the sample is proven to be the best.
    within
        The design whose exact strata and common support the sample keeps, if any.
    rules
        The design whose calipers and other rules for single pairs its pairs keep, if any.
    own_weights
        Whether the solver's weights were then multiplied by the units' own sample weights, over
        what the covariates predict of those. That changes their balance and size.
    """

    name = "frontier"
    references = (
        "King, G., Lucas, C. and Nielsen, R. A. (2017). The balance-sample size frontier in "
        "matching methods for causal inference. American Journal of Political Science 61(2), "
        "473-489.",
    )

    label: str
    form: str
    size: float
    size_definition: str
    share: float | None
    trim: bool
    exact: bool
    within: Design | None = None
    rules: Design | None = None
    own_weights: bool = False

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(name for one in (self.within, self.rules) if one for name in one.columns)

    @property
    def options(self) -> MatchOptions:
        rules = MatchOptions() if self.within is None else self.within.options
        exact = rules.exact or getattr(self.within, "on", None)
        paired = MatchOptions() if self.rules is None else self.rules.options
        kept = {name: getattr(paired, name) for name in paired.of_single_pairs}
        return MatchOptions(
            estimand=self.estimand, exact=exact, common_support=rules.common_support, **kept
        )

    @property
    def weighted(self) -> bool:
        """Whether weights were chosen, rather than units."""
        return self.form == Form.WEIGHTS

    @property
    def confining(self) -> Design | None:
        return self.within

    def strata(self, sample: Sample) -> Ints | None:
        return None if self.within is None else self.within.strata(sample)

    def apply(self, sample: Sample) -> Match:
        """The other sample's frontier, at the same share of its largest size."""
        if self.share is None:
            raise OptionError(
                f"This sample keeps the {FOCAL_NOUNS[self.estimand]} that another matching kept, and "
                "its rules, so it cannot be repeated on other units, as subsampling needs. Use that "
                "matching, or a sample from frontier.compute."
            )
        problem = FrontierProblem.of(
            sample, self.minimised, self.estimand, Form(self.form), self.trim, self.within
        )
        point = problem.solve(problem.family.size_at(self.share), budget_for(None))
        return problem.for_population(point.match)

    def describe(self, matched: Match) -> str:
        focal, others = self._nouns
        action = {
            Form.WEIGHTS: f"weighted the {others}",
            Form.PRUNING: "pruned units of both groups",
            Form.DISJOINT: "chose disjoint pairs",
        }.get(Form(self.form), f"pruned the {others}")
        if self.weighted and self.estimand == "ATE":
            action = "weighted each group towards the whole sample"
        size = f"{'at least ' if self.weighted else ''}{round(self.size, 1):,g}"
        sentences = ["We dropped the units outside the overlap set."] if self.trim else []
        if self.share is None:
            sentences.append(f"We kept the {focal} of an earlier matching, at their weights in it.")
        if self.rules is not None:
            sentences.append(
                "Each shared its weight only among the matches that its rules allowed."
            )
        if self.options.common_support:
            sentences.append("We used only the units on the common support.")
        if (exact := as_list(self.options.exact)) or (self.within and self.within.has_sets):
            strata = f"of {in_words(exact)}" if exact else "of the covariates"
            sentences.append(f"The groups had equal shares in every stratum {strata}.")
        sentences.append(
            f"We {action} to minimise the {self.label.replace('_', ' ')} measure of imbalance, with the "
            f"{self.size_definition} held to {size}. The result "
            f"{'lies on' if self.exact else 'is the nearest that we found to'} the balance-sample "
            "size frontier (King, Lucas and Nielsen 2017)."
        )
        return " ".join([*sentences, OWN_WEIGHTS] if self.own_weights else sentences)
