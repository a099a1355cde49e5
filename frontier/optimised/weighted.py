"""Frontiers over weights: of one group, or of both groups towards everybody."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from frontier.family import SIZE_PRECISION, Family, Point, Scope
from frontier.optimised.allowed import AllowedPairs, has_allowed_pairs
from frontier.optimised.feasible import Routes
from frontier.optimised.gaps import Gaps
from frontier.optimised.objective import Objective
from frontier.optimised.overlaps import HellingerTerms
from frontier.optimised.path import Path
from genmatch import Match
from genmatch.toolkit.data import Cells
from genmatch.toolkit.designs import Pairing
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# A score may spend so many times its work again, while its bracket is too wide to judge by.
SPARE = 5


class Weighted(Family):
    """Any weights whose effective sample size is at least the size: a convex problem.

    For ATE each group is weighted towards everybody, and the worse of the two counts. The size is
    then the sum of theirs, which are in proportion to the largest that they can have, or on the
    way from there to those of the scope's matching.

    `definition` is the measure's own, where it has one apart from the objective. `alike` numbers
    the units that the measure cannot tell apart, which then share their weight.
    """

    takes_fractions = True

    def __init__(
        self,
        scope: Scope,
        objective_of: Callable[[Scope], Objective],
        definition: Callable[[Match], float] | None,
        alike: Ints | None = None,
    ) -> None:
        self.scope, self.groups, self.alike = scope, scope.groups, alike
        self.definition = definition if len(self.groups) == 1 else None
        objectives, matched = list(map(objective_of, self.groups)), scope.matched
        self.keeps_pairs = has_allowed_pairs(matched)
        # A measure of the joint distribution would fix each weight by its covariates alone.
        is_marginal = isinstance(objectives[0], Gaps | HellingerTerms) and alike is None
        self.counts_own_weights = bool(is_marginal and matched and scope.factors is not None)
        self.paths = list(map(Path, objectives, map(self._routes, self.groups)))
        self.scale = min(one.scale for one in objectives)
        self.negligible = min(one.negligible for one in objectives)
        self.setup_work = sum(one.setup_work for one in objectives)
        self.sizes = np.arange(len(self.groups), int(self.largest) + 1)
        self.size_definition = (
            f"effective sample size of the weighted {scope.pool_noun}"
            if len(self.groups) == 1
            else "sum of the two weighted groups' effective sample sizes"
        ) + ", allowing for their sample weights" * self.counts_own_weights
        least = np.ones(len(self.groups))
        own = least if matched is None else self._sizes(matched)
        # By group, the rising sizes between which all grow in proportion.
        self._stations = np.column_stack([least, own, [one.routes.largest for one in self.paths]])

    @property
    def largest(self) -> float:
        return sum(path.routes.largest for path in self.paths)

    def least_work(self, size: float) -> float:
        steps = sum(path.objective.work(own) for path, own in self._split(size))
        return 2 * steps + 30 * self.scope.covariates.values.size

    def value(self, matched: Match) -> float:
        if self.definition is not None:
            return self.definition(matched)
        return max(path.objective.measure(shares) for path, shares in self._shares(matched))

    def size_of(self, matched: Match) -> float:
        return sum(self._sizes(matched))

    def solve(self, size: float, budget: Budget, start: Match | None = None) -> Point:
        """A score's paths serve its larger sample and its curve too. Other sizes stand alone."""
        found = []
        for group, (path, own), share in zip(self.groups, self._split(size), self._turns(budget)):  # noqa: B905
            if start is None:
                found.append(Path(path.objective, path.routes).best(own, None, share, share))
            else:
                spare = share if share.is_timed else Budget.of(None, SPARE * share.left)
                found.append(path.best(own, group.shares_of(start), share, spare))
        bounds, flows = zip(*found, strict=True)
        return self._sample(max(bounds), flows)

    def trace(self, smallest: float, budget: Budget) -> pd.DataFrame:
        """The bounds at sizes that draw the frontier as a line, from the smallest on."""
        total, rows = self._stations.sum(axis=0), [np.array([smallest, self.largest])]
        for (path, own), stations, share in zip(
            self._split(smallest), self._stations, self._turns(budget), strict=True
        ):
            rows.append(np.interp(path.trace(own, share), stations, total).round(9))
        sizes = np.unique(np.concatenate(rows).clip(smallest, self.largest))
        return pd.DataFrame(map(self._bounds, sizes), sizes, ["lower", "upper"])

    def on_path(self, size: float) -> Point:
        """The sample of a size within those traced."""
        flows = [path.mixture(own).flows for path, own in self._split(size)]
        return self._sample(self._bounds(size)[0], flows)

    def widest(self, value: float, size: float, known: Match, budget: Budget) -> Match:
        return self.within(value, known, SIZE_PRECISION, budget)[0].match

    def within(
        self, value: float, known: Match, precision: float, budget: Budget
    ) -> tuple[Point, float]:
        """The largest weights found that reach a value, as `known` does, and a bound on their size."""
        found = (
            path.widest(value, shares, precision, share)
            for (path, shares), share in zip(self._shares(known), self._turns(budget), strict=True)
        )
        flows, bounds = zip(*found, strict=True)
        return self._sample(0.0, flows), sum(bounds)

    def _routes(self, group: Scope) -> Routes:
        capacities = np.ones(len(group.pool))
        if self.counts_own_weights and self.scope.factors is not None:
            # Scaled so that weights in proportion to the factors have their usual effective size.
            factors = self.scope.factors[group.pool]
            capacities = factors * (factors.sum() / (factors @ factors))
        if self.keeps_pairs and group.matched is not None:
            return AllowedPairs.of(group, group.matched, capacities)
        return Routes.free(group.blocks, capacities)

    def _turns(self, budget: Budget) -> Iterator[Budget]:
        """For each group in turn, an equal share of what is left."""
        return (budget.share(1 / n_left) for n_left in range(len(self.groups), 0, -1))

    def _shares(self, matched: Match) -> Iterator[tuple[Path, Floats]]:
        return zip(self.paths, (group.shares_of(matched) for group in self.groups), strict=True)

    def _sizes(self, matched: Match) -> list[float]:
        return [path.routes.size(shares) for path, shares in self._shares(matched)]

    def _split(self, size: float) -> Iterator[tuple[Path, float]]:
        sizes = (float(np.interp(size, self._stations.sum(axis=0), own)) for own in self._stations)
        return zip(self.paths, sizes, strict=True)

    def _bounds(self, size: float) -> tuple[float, float]:
        lower, upper = np.max([path.bounds(own) for path, own in self._split(size)], axis=0)
        return self.checked_bound(lower, upper), upper

    def _sample(self, lower: float, flows: Sequence[Floats]) -> Point:
        """For ATE, a unit without weight is still stood for, and so is not dropped."""
        target, pairings = self.scope.focal_weights, []
        weights = target.copy()
        for group, path, own in zip(self.groups, self.paths, flows, strict=True):
            loads = path.routes.loads(own) * target.sum()
            if isinstance(path.routes, AllowedPairs):
                pairings.append(path.routes.pairing(own))
            elif self.alike is not None:
                kinds = self.alike[group.pool], group.blocks.of_unit
                cells = Cells.of_equal(kinds, np.ones(len(loads)))
                loads = cells.mean(loads)[cells.of_unit]
            weights[group.pool] = loads
        lost = np.flatnonzero(self.scope.covariates.focal & (target == 0))
        matched = self.scope.match(weights, Pairing.joined(pairings) if pairings else None)
        matched = replace(matched, reasons=pd.Series("pruned", lost, object))
        return Point(lower, self.value(matched), matched)
