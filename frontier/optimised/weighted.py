"""Frontiers over weights: of one group, or of both groups towards everybody."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size
from frontier.family import EXACT, Family, Point, Scope, bisected
from frontier.optimised.closest import closest
from frontier.optimised.families import Optimised
from frontier.optimised.feasible import SizeBounded
from frontier.optimised.gaps import Gaps
from frontier.optimised.relaxation import relax
from genmatch import Match
from genmatch.toolkit.data import Cells
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# Solving first aims at a bracket this narrow, as a share of its upper end.
TOLERANCE = 1e-7


class Weighted(Optimised):
    """Any weights whose effective sample size is at least the size: a convex problem.

    `alike` numbers the units that the measure cannot tell apart, which then share their weight.
    """

    takes_fractions = True
    alike: Ints | None = None

    @cached_property
    def sizes(self) -> Ints:  # type: ignore[override]
        return np.arange(1, int(self.largest) + 1)

    @property
    def largest(self) -> float:
        return self.blocks.largest

    @property
    def size_definition(self) -> str:  # type: ignore[override]
        return f"effective sample size of the weighted {self.scope.pool_noun}"

    def size_of(self, matched: Match) -> float:
        return min(effective_size(self.shares_of(matched)), self.largest)

    def solve(self, size: float, budget: Budget, start: Match | None = None) -> Point:
        lower, weights = self.weigh(size, budget, start)
        return self._point(lower, weights * self.scope.focal_weights.sum())

    def weigh(self, size: float, budget: Budget, start: Match | None) -> tuple[float, Floats]:
        """A bound, and of the best weights those nearest to `start`, or else the most even."""
        objective, feasible = self.objective, SizeBounded(size, self.blocks)
        first = np.arange(len(self.scope.pool)) < len(self.scope.focal)
        anchor = np.zeros(len(first)) if start is None else self.shares_of(start)
        relaxed = relax(
            objective,
            feasible,
            first * 1.0 if start is None else anchor,
            TOLERANCE,
            budget.share(0.8),
        )
        weights = relaxed.weights
        # Where the size is what holds the balance back, there is only one best.
        has_ties = self.meet(0, relaxed.upper) or effective_size(weights) > size * (1 + 1e-6)
        if has_ties and isinstance(objective, Gaps):
            limits = np.maximum.reduceat(
                objective.terms(objective.summary(weights)), objective.groups[:-1]
            )
            slack = (EXACT * self.scale + relaxed.upper - relaxed.lower) / 4
            # More even weights keep the size of themselves.
            among = SizeBounded(1, self.blocks) if start is None else feasible
            weights = closest(objective, among, anchor, weights, limits, slack, budget.share(0.4))
        elif self.alike is not None:
            kinds = self.alike[self.scope.pool], self.blocks.of_unit
            cells = Cells.of_equal(kinds, np.ones(len(weights)))
            weights = (cells.total(weights) / cells.counts)[cells.of_unit]
        return objective.as_measure(relaxed.lower), weights

    def widest(self, value: float, size: float, known: Match, budget: Budget) -> Match:
        weights = self.spread(value, self.shares_of(known), budget)
        return self._point(0.0, weights * self.scope.focal_weights.sum()).match

    def spread(self, value: float, known: Floats, budget: Budget) -> Floats:
        """The most even weights found that reach a value, which the `known` ones do."""
        objective, goal = self.objective, value**self.objective.power
        if self.meet(value, objective.measure(self.blocks.even)):
            return self.blocks.even
        if isinstance(objective, Gaps) and len(objective.groups) == 2:
            limits = np.array([max(goal, objective.measure(known))])
            anchor, slack = np.zeros(len(known)), EXACT * self.scale / 4
            return closest(
                objective, SizeBounded(1, self.blocks), anchor, known, limits, slack, budget
            )

        def reach(size: float, start: Floats) -> Floats | None:
            feasible = SizeBounded(size, self.blocks)
            relaxed = relax(objective, feasible, start, TOLERANCE, budget.share(0.3), goal)
            reached = self.meet(value, objective.as_measure(relaxed.upper))
            return relaxed.weights if reached else None

        return bisected(self, reach, effective_size(known), known, budget)


class BothGroups(Family):
    """Each group is weighted towards everybody, and the worse of the two counts.

    The size is the sum of their effective sizes, which are in proportion to the largest that they
    can have, or on the way from there to those of the scope's matching.
    """

    takes_fractions = True
    size_definition = "sum of the two weighted groups' effective sample sizes"

    def __init__(self, scope: Scope, of_group: Callable[[Scope], Weighted]) -> None:
        self.scope, treated = scope, scope.sample.treated
        self.groups = [
            of_group(replace(scope, available=scope.available & own)) for own in (treated, ~treated)
        ]
        self.sizes = np.arange(2, int(self.largest) + 1)
        self.scale = min(group.scale for group in self.groups)
        self.negligible = min(group.negligible for group in self.groups)
        self.setup_work = sum(group.setup_work for group in self.groups)
        self.cut_points = self.groups[0].cut_points

    @property
    def largest(self) -> float:
        return sum(group.largest for group in self.groups)

    def least_work(self, size: float) -> float:
        return sum(group.least_work(size) for group in self.groups)

    def value(self, matched: Match) -> float:
        return max(group.objective.measure(group.shares_of(matched)) for group in self.groups)

    def size_of(self, matched: Match) -> float:
        return sum(group.size_of(matched) for group in self.groups)

    def solve(self, size: float, budget: Budget, start: Match | None = None) -> Point:
        path = [(1.0, 1.0), tuple(group.largest for group in self.groups)]
        if self.scope.group_sizes is not None:
            path.insert(1, tuple(np.minimum(self.scope.group_sizes, path[-1])))
        bounds, weights = [], []
        for group, own, share in zip(self.groups, np.transpose(path), (0.5, 1), strict=True):
            own_size = float(np.interp(size, np.sum(path, axis=1), own))
            lower, found = group.weigh(own_size, budget.share(share), start)
            bounds.append(lower)
            weights.append(found)
        matched = self._match(weights)
        return Point(max(bounds), self.value(matched), matched)

    def widest(self, value: float, size: float, known: Match, budget: Budget) -> Match:
        return self._match(
            [
                group.spread(value, group.shares_of(known), budget.share(share))
                for group, share in zip(self.groups, (0.5, 1), strict=True)
            ]
        )

    def _match(self, shares: list[Floats]) -> Match:
        """A unit without weight is still stood for, and so is not dropped."""
        target = self.scope.focal_weights
        weights = np.zeros(len(target))
        for group, own in zip(self.groups, shares, strict=True):
            weights[group.scope.pool] = own * target.sum()
        matched = self.scope.match(weights)
        return replace(matched, reasons=pd.Series("pruned", np.flatnonzero(target == 0), object))
