"""Frontiers over equally weighted subsets of the controls."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from frontier.distance.geometry import Geometry
from frontier.family import SOLVER_TOLERANCE, Family, Point, Scope
from frontier.optimised.doubles import swapped_in_twos
from frontier.optimised.energy import Energy
from frontier.optimised.feasible import Capped
from frontier.optimised.gaps import Gaps, MeanGaps
from frontier.optimised.integer import best_subset
from frontier.optimised.objective import SubsetObjective
from frontier.optimised.overlaps import HellingerTerms
from frontier.optimised.relaxation import Relaxed, relax
from frontier.optimised.subsets import LocalSearch, drawn_closer, enumerated, rounded
from frontier.optimised.whole import WholeEnergy, WholeHellinger
from genmatch import Match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.budgets import Budget

# Solving first aims at brackets this narrow, as shares of their upper ends.
RELAXATION_TOLERANCE = 2e-4
# Among many controls, a subset whose gaps are within this many SDs of their bound will do.
NARROW_ENOUGH = 2e-4
MOST_RIVALS = 2_000
WIDE = 0.02
MOST_RELAXED = 20_000
MOST_WHOLE_ENTRIES = 30_000_000
FIRST_CORE, MOST_FREE = 300, 1_000


class Subsets(Family):
    """Equally weighted subsets: a convex bound, local search, and then an exact method if one fits.

    The search starts from the closest controls, and ends by swapping in closer ones that cost no
    balance. `definition` is the measure's own, where it has one apart from the objective.
    """

    takes_any_start = True

    def __init__(
        self, scope: Scope, objective: SubsetObjective, definition: Callable[[Match], float] | None
    ) -> None:
        self.scope, self.objective, self.definition = scope, objective, definition
        self.blocks, self.sizes = scope.blocks, scope.blocks.whole_sizes()
        self.size_definition = f"number of equally weighted {scope.pool_noun}"
        self.scale, self.negligible = objective.scale, objective.negligible
        self.setup_work = objective.setup_work
        self._narrow = NARROW_ENOUGH * objective.scales.min() * isinstance(objective, Gaps)

    def value(self, matched: Match) -> float:
        if self.definition is not None:
            return self.definition(matched)
        return self.objective.measure(self.scope.shares_of(matched))

    def least_work(self, size: float) -> float:
        return 2 * self.objective.work(size) + 30 * self.scope.covariates.values.size

    @cached_property
    def _remoteness(self) -> Floats:
        """Each control's Mahalanobis distance to the nearest focal unit."""
        return Geometry.plain(self.scope.sample).nearest(self.scope.pool, self.scope.focal)

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        objective = self.objective
        if (best := enumerated(objective, size, self.blocks, budget.share(0.5))) is not None:
            lower = objective.measure(best / size)
        else:
            lower, best = self._bracket(size, budget.share(0.95), start)
        if isinstance(objective, Gaps):
            best = drawn_closer(objective, best, self.blocks, self._remoteness, budget)
        return self.point(best, lower)

    def reach(self, size: int, value: float, budget: Budget) -> Match | None:
        """The relaxation rules most sizes out, and local search rules most others in."""
        relaxed = self._relax(size, None, budget.share(0.4), value)
        if not self.meet(value, relaxed.lower):
            return None
        best = self._search_locally(size, relaxed, value, 0.0, None, budget.share(0.5))
        point = self.point(best, 0.0)
        return point.match if self.meet(value, point.upper) else super().reach(size, value, budget)

    def _relax(
        self, size: int, start: Match | None, budget: Budget, decide: float | None = None
    ) -> Relaxed:
        nearest = self.blocks.cheapest(self._remoteness, size) * 1.0
        first = nearest if start is None else self.scope.shares_of(start)
        # The closest controls top up a smaller sample.
        first = first + 1e-9 * nearest * (np.count_nonzero(first) < size)
        feasible = Capped(size, self.blocks)
        return relax(self.objective, feasible, first, RELAXATION_TOLERANCE, budget, decide)

    def _bracket(self, size: int, budget: Budget, start: Match | None) -> tuple[float, Flags]:
        objective = self.objective
        relaxed = self._relax(
            size, start, budget.share(0.4 if isinstance(objective, Gaps) else 0.2)
        )
        lower = self._raised(max(relaxed.lower, objective.floor(size)), size)
        best = self._search_locally(size, relaxed, lower, self._narrow, start, budget.share(0.5))
        if isinstance(objective, Gaps):
            lower, best = self._close_gap(objective, size, relaxed, lower, best, budget)
        elif (upper := objective.value(objective.summary(best / size))) * (1 - WIDE) > lower:
            lower = max(lower, self._whole_bound(best, relaxed, upper, budget))
        return lower, best

    def _search_locally(
        self,
        size: int,
        relaxed: Relaxed,
        aim: float,
        slack: float,
        start: Match | None,
        budget: Budget,
    ) -> Flags:
        """Improve on the rounded weights and on `start`, among the controls that promise most.

        Slow steps are left out within `slack` of the value at which it aims.
        """
        generator, enough = np.random.default_rng(size), aim + slack
        is_same_size = start is not None and self.size_of(start) == size
        firsts = [self.scope.shares_of(cast(Match, start)) > 0] if is_same_size else []
        firsts.append(rounded(relaxed.weights, size, self.blocks, generator))
        if not budget.left:
            return firsts[0]
        # With a bound of 0 the costs say nothing, and the finest balance needs every control.
        n_promising = size + MOST_RIVALS if relaxed.lower > 0 else len(relaxed.costs)
        considered = np.any([*firsts, relaxed.weights > 0], axis=0)
        considered[np.argsort(relaxed.costs, kind="stable")[:n_promising]] = True
        objective = self.objective.restricted(np.flatnonzero(considered))
        goal = objective.summary(relaxed.weights[considered])
        blocks = self.blocks.restricted(np.flatnonzero(considered))
        local = LocalSearch(objective, blocks, goal, enough, generator, budget)
        firsts = [first[considered] for first in firsts]
        if isinstance(objective, MeanGaps):
            # In raw units, single swaps would give up years and shares to gain cents.
            even, close = objective.in_sds(), enough / objective.scales.max()
            rough = replace(local, objective=even, goal=goal / objective.scales[::2], enough=close)
            rough.descend(firsts[-1])
            fine = replace(local, enough=aim + slack / 10, budget=budget.share(0.7))
            firsts[-1] = swapped_in_twos(fine, rough.best)
        for first in firsts:
            local.descend(first)
        local.anneal()
        considered[considered] = local.best
        return np.asarray(considered)

    def _whole_bound(self, best: Flags, relaxed: Relaxed, upper: float, budget: Budget) -> float:
        """Relax again, more tightly, over the controls that a better subset could hold."""
        objective, size = self.objective, int(best.sum())
        favoured = self.blocks.cheapest(relaxed.costs, size)
        reduced = np.where(favoured, 0.0, self.blocks.reduced_costs(relaxed.costs, size))
        possible = np.flatnonzero(reduced <= upper - relaxed.lower)
        if not budget.left or len(possible) > MOST_RELAXED:
            return 0.0
        if isinstance(objective, Energy):
            start, whole = relaxed.weights, WholeEnergy(objective, best)
            return relax(whole, Capped(size, self.blocks), start, WIDE, budget).lower
        narrower = cast(HellingerTerms, objective.restricted(possible))
        if np.diff(narrower.smoothing.indptr)[narrower.matrix.indices].sum() > MOST_WHOLE_ENTRIES:
            return 0.0
        start = relaxed.weights[possible] + 1e-12 * favoured[possible]
        feasible = Capped(size, self.blocks.restricted(possible))
        return relax(WholeHellinger(narrower, size), feasible, start, WIDE / 10, budget).lower

    def _raised(self, bound: float, size: int) -> float:
        """A bound, rounded up to a value that a subset can have."""
        step = self.objective.step(size)
        return float(np.ceil(bound / step - 1e-6) * step) if step else bound

    def _close_gap(
        self, gaps: Gaps, size: int, relaxed: Relaxed, lower: float, best: Flags, budget: Budget
    ) -> tuple[float, Flags]:
        """Solve over ever more of the controls that the relaxation cannot rule in or out.

        Only a program over all of them proves a bound; the smaller ones find better subsets.
        """
        reduced = self.blocks.reduced_costs(relaxed.costs, size)
        favoured = self.blocks.cheapest(relaxed.costs, size)
        core = FIRST_CORE
        disagreement = np.abs(best - size * relaxed.weights)
        while not self.meet(lower, upper := gaps.value(gaps.summary(best / size))) and budget.left:
            ceiling = upper - gaps.step(size)
            free = reduced <= ceiling - relaxed.lower + 1e-9 * self.scale
            is_whole, kept = free.sum() <= core, favoured & ~free
            if not is_whole:
                if upper - lower <= self._narrow:
                    break
                free = np.zeros_like(free)
                free[np.lexsort([reduced, -disagreement])[:core]] = True
                kept = best & ~free
            limit = budget if is_whole else budget.share(0.5)
            outcome = best_subset(gaps, size, self.blocks, kept, free, (lower, ceiling), limit)
            if outcome.solution is not None:
                found = gaps.value(gaps.summary(outcome.solution / size))
                if found < upper:
                    best, upper = outcome.solution > 0, found
            if is_whole:
                bound = outcome.bound
                if bound == np.inf:
                    # Without a step the best subset is itself allowed, so this is a failure.
                    bound = upper if gaps.step(size) else lower
                if bound >= upper * (1 - SOLVER_TOLERANCE):
                    # The program leaves out subsets above the ceiling, as the best one may be.
                    return max(lower, upper), best
                return self._raised(max(lower, bound), size), best
            if core > MOST_FREE:
                break
            core *= 4
        return lower, best
