"""Frontiers over weights: of one group, or of both groups towards everybody."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from frontier.family import EXACT, SIZE_PRECISION, OverWeights, Point, Scope
from frontier.optimised.allowed import AllowedPairs, has_allowed_pairs
from frontier.optimised.evenest import nearest
from frontier.optimised.families import Optimised
from frontier.optimised.feasible import Routes
from frontier.optimised.gaps import Gaps, MeanGaps
from frontier.optimised.overlaps import HellingerTerms
from frontier.optimised.path import Path
from genmatch import Match
from genmatch.toolkit.data import Cells
from genmatch.toolkit.designs import Pairing
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# Solving first aims at a bracket this narrow, as a share of its upper end; along pairs, the second.
TOLERANCE, PAIRED_TOLERANCE = 1e-7, 1e-3
# A score whose bracket is over this share of its value may spend so many times its work again.
NARROW, SPARE = 0.08, 5
# For ATE, each group in turn has this share of the budget that is left.
SHARES = 0.5, 1.0
OWN_WEIGHTS = ", allowing for their sample weights"


class Weighted(Optimised, OverWeights):
    """Any weights whose effective sample size is at least the size: a convex problem.

    `alike` numbers the units that the measure cannot tell apart, which then share their weight.
    """

    alike: Ints | None = None

    @cached_property
    def routes(self) -> Routes:
        scope, capacities = self.scope, np.ones(len(self.scope.pool))
        if self.counts_own_weights and scope.factors is not None:
            # Scaled so that weights in proportion to the factors have their usual effective size.
            factors = scope.factors[scope.pool]
            capacities = factors * (factors.sum() / (factors @ factors))
        if self.keeps_pairs and scope.matched is not None:
            return AllowedPairs.of(scope, scope.matched, capacities)
        return Routes.free(self.blocks, capacities)

    @property
    def keeps_pairs(self) -> bool:  # type: ignore[override]
        return has_allowed_pairs(self.scope.matched)

    @property
    def counts_own_weights(self) -> bool:  # type: ignore[override]
        """A measure of the joint distribution would fix each weight by its covariates alone."""
        is_marginal = isinstance(self.objective, Gaps | HellingerTerms) and self.alike is None
        return is_marginal and self.scope.matched is not None and self.scope.factors is not None

    @cached_property
    def path(self) -> Path:
        """What the score, its larger sample and its curve have found so far."""
        return Path(self.objective, self.routes)

    @cached_property
    def sizes(self) -> Ints:  # type: ignore[override]
        return np.arange(1, int(self.largest) + 1)

    @property
    def largest(self) -> float:
        return self.routes.largest

    @property
    def size_definition(self) -> str:  # type: ignore[override]
        allowing = OWN_WEIGHTS * self.counts_own_weights
        return f"effective sample size of the weighted {self.scope.pool_noun}{allowing}"

    def size_of(self, matched: Match) -> float:
        return min(1 / self.routes.square(self.shares_of(matched)), self.routes.even_size)

    def solve(self, size: float, budget: Budget, start: Match | None = None) -> Point:
        return self._sample(*self.weigh(size, budget, start))

    def weigh(self, size: float, budget: Budget, start: Match | None) -> tuple[float, Floats]:
        """A bound, and of the best flows those nearest to `start`, or else the most even."""
        objective, routes = self.objective, self.routes
        anchor = None if start is None else self.shares_of(start)
        if isinstance(objective, MeanGaps) and routes.is_free:
            limits: Floats = np.zeros(len(objective.target))
            found = nearest(objective, routes, limits, size, anchor, budget.share(0.3))
            if found is not None:
                return 0.0, found
        first: Floats = (
            (routes.partners < len(self.scope.focal)) * 1.0 if anchor is None else anchor
        )
        first = routes.start if isinstance(routes, AllowedPairs) else first
        # A score's work is shared with its larger sample and its curve. Other sizes stand alone.
        path = Path(objective, routes) if start is None else self.path
        tolerance, spare = TOLERANCE if routes.is_free else PAIRED_TOLERANCE, SPARE * budget.left
        relaxed = path.solve(size, first, tolerance, budget.share(0.8))
        if anchor is not None and not budget.is_timed and relaxed.upper < relaxed.first:
            wanted = max(NARROW * relaxed.first, self.negligible)
            if relaxed.upper - path.lower(size) > wanted:
                further = Budget.of(None, spare)
                relaxed = path.solve(size, relaxed.flows, 0.0, further, relaxed.pace, wanted)
        lower = max(float(path.lower(size)), relaxed.lower * routes.is_free)
        # Where the size is what holds the balance back, there is only one best.
        has_ties = self.meet(0, relaxed.upper) or size * routes.square(relaxed.weights) < 1 - 1e-6
        if has_ties and isinstance(objective, Gaps) and routes.is_free:
            slack = (EXACT * self.scale + relaxed.upper - lower) / 4
            limits = objective.allowances(relaxed.summary) + slack
            found = nearest(objective, routes, limits, size, anchor, budget.share(0.4))
            return lower, relaxed.flows if found is None else found
        return objective.as_measure(lower), relaxed.flows

    def trace(self, smallest: float, budget: Budget) -> Floats:
        return self.path.trace(smallest, self.negligible, budget)

    def bounds(self, size: float) -> tuple[float, float]:
        lower, upper = float(self.path.lower(size)), self.path.mixture(size).value
        lower = upper if self.routes.is_free and size >= self.largest else lower
        return self.objective.as_measure(lower), self.objective.as_measure(upper)

    def on_path(self, size: float) -> Point:
        return self._sample(self.bounds(size)[0], self.path.mixture(size).flows)

    def widest(self, value: float, size: float, known: Match, budget: Budget) -> Match:
        return self.within(value, known, SIZE_PRECISION, budget)[0].match

    def within(
        self, value: float, known: Match, precision: float, budget: Budget
    ) -> tuple[Point, float]:
        """The largest weights found that reach a value, as `known` does, and a bound on their size."""
        flows, bound = self.spread(value, known, precision, budget)
        return self._sample(0.0, flows), bound

    def spread(
        self, value: float, known: Match, precision: float, budget: Budget
    ) -> tuple[Floats, float]:
        routes = self.routes
        self.path.add(routes.start if isinstance(routes, AllowedPairs) else self.shares_of(known))
        return self.path.widest(value**self.objective.power, precision, budget)

    def weights_of(self, flows: Floats) -> Floats:
        """The pool's weights, with the focal units' total."""
        weights = self.routes.loads(flows)
        if self.alike is not None and self.routes.is_free:
            kinds = self.alike[self.scope.pool], self.blocks.of_unit
            cells = Cells.of_equal(kinds, np.ones(len(weights)))
            weights = (cells.total(weights) / cells.counts)[cells.of_unit]
        return np.asarray(weights * self.scope.focal_weights.sum())

    def _sample(self, lower: float, flows: Floats) -> Point:
        scope, routes = self.scope, self.routes
        pairing = routes.pairing(flows) if isinstance(routes, AllowedPairs) else None
        matched = scope.match(scope.with_pool(self.weights_of(flows)), pairing)
        return Point(lower, self.value(matched), matched)


class BothGroups(OverWeights):
    """Each group is weighted towards everybody, and the worse of the two counts.

    The size is the sum of their effective sizes, which are in proportion to the largest that they
    can have, or on the way from there to those of the scope's matching.
    """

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
        self.cut_points, self.keeps_pairs = self.groups[0].cut_points, self.groups[0].keeps_pairs
        self.counts_own_weights = any(group.counts_own_weights for group in self.groups)
        self.size_definition += OWN_WEIGHTS * self.counts_own_weights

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
        bounds, flows = zip(
            *(
                group.weigh(own, budget.share(share), start)
                for (group, own), share in zip(self._split(size), SHARES, strict=True)
            ),
            strict=True,
        )
        return self._sample(max(bounds), flows)

    def trace(self, smallest: float, budget: Budget) -> Floats:
        total, rows = self._stations.sum(axis=0), [np.array([smallest, self.largest])]
        for (group, own), stations, share in zip(
            self._split(smallest), self._stations, SHARES, strict=True
        ):
            rows.append(np.interp(group.trace(own, budget.share(share)), stations, total))
        return np.unique(np.concatenate(rows).round(9).clip(smallest, self.largest))

    def bounds(self, size: float) -> tuple[float, float]:
        return tuple(np.max([group.bounds(own) for group, own in self._split(size)], axis=0))

    def on_path(self, size: float) -> Point:
        flows = [group.path.mixture(own).flows for group, own in self._split(size)]
        return self._sample(self.bounds(size)[0], flows)

    def widest(self, value: float, size: float, known: Match, budget: Budget) -> Match:
        flows = [
            group.spread(value, known, SIZE_PRECISION, budget.share(share))[0]
            for group, share in zip(self.groups, SHARES, strict=True)
        ]
        return self._sample(0.0, flows).match

    @cached_property
    def _stations(self) -> Floats:
        """For each group, the rising sizes between which both grow in proportion."""
        matched = self.scope.matched
        return np.array(
            [[1, group.size_of(matched) if matched else 1, group.largest] for group in self.groups]
        )

    def _split(self, size: float) -> list[tuple[Weighted, float]]:
        total = self._stations.sum(axis=0)
        sizes = (float(np.interp(size, total, own)) for own in self._stations)
        return list(zip(self.groups, sizes, strict=True))

    def _sample(self, lower: float, flows: Sequence[Floats]) -> Point:
        """A unit without weight is still stood for, and so is not dropped."""
        target = self.scope.focal_weights
        weights, pairings = np.zeros(len(target)), []
        for group, own in zip(self.groups, flows, strict=True):
            weights[group.scope.pool] = group.weights_of(own)
            if isinstance(group.routes, AllowedPairs):
                pairings.append(group.routes.pairing(own))
        lost = pd.Series("pruned", np.flatnonzero(target == 0), object)
        matched = self.scope.match(weights, Pairing.joined(pairings) if pairings else None)
        matched = replace(matched, reasons=lost)
        return Point(lower, self.value(matched), matched)
