"""Average imbalance when every focal unit is kept.

The total is each kept control's distance to the treated, plus each treated unit's distance to its
nearest kept control: a k-median problem with opening costs.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from frontier.distance.facilities import choose_sites
from frontier.distance.geometry import Geometry
from frontier.distance.median import NearestSites, reduced_costs, service, swap_sites
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.budgets import OPERATIONS_PER_UNIT, Budget
from genmatch_core.errors import Option, OptionError

MOST_LISTED = 5_000_000
MOST_EDGES_TO_SOLVE = 100_000
MOST_PRICE_STEPS = 3_000
PATIENCE = 30
# The lists are made this many entries at a time, so that making them can stop.
LISTED_PER_TURN = 100_000


class AmiSatt(Family):
    """Sorting controls is exact while every focal unit keeps a nearest one; then come bounds."""

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        if geometry.forbids:
            raise OptionError(
                Option("distance"), " forbids pairs, so no ami frontier can keep every focal unit. "
                "Pass ", Option("estimand", f"FS{scope.estimand}"), ".",
            )  # fmt: skip
        self.scope, self.geometry, self.scale = scope, geometry, geometry.scale
        self.size_definition = f"number of {scope.pool_noun} kept"
        self.sizes = np.arange(len(scope.blocks), len(scope.pool) + 1)
        self.opening = geometry.nearest(scope.pool, scope.focal)
        links, cell_of = geometry.neighbours(scope.focal, scope.pool), geometry.cells.of_unit
        self.nearest = geometry.least(links)[cell_of[scope.focal]]

        # Each focal unit needs the earliest of its nearest; among equals, the needed come first.
        levels = geometry.levels(self.opening)
        order = np.argsort(levels, kind="stable")
        earliest, wanted = np.full((2, len(geometry.cells)), len(order))
        np.minimum.at(earliest, cell_of[scope.pool[order]], np.arange(len(order)))
        np.minimum.at(wanted, links.seekers, earliest[links.partners])
        is_needed = np.zeros(len(order), dtype=bool)
        is_needed[order[wanted[cell_of[scope.focal]]]] = True
        self.order = np.lexsort([~is_needed, levels])
        self.sorted_from = int(np.flatnonzero(is_needed[self.order])[-1]) + 1
        self.floors = self.nearest.sum() + np.cumsum(self.opening[self.order])

    def value(self, matched: Match) -> float:
        return self.geometry.average_imbalance(matched.unit_weights > 0)

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        sizes = self.sizes[self.sizes >= self.sorted_from]
        values = self.floors[sizes - 1] / (sizes + len(self.nearest))
        return sizes, values, values

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        # Every stratum needs a control, so the first of each goes ahead of the rest.
        follows = pd.Series(self.scope.blocks.of_unit[self.order]).duplicated().to_numpy()
        is_open = np.zeros(len(self.opening), dtype=bool)
        is_open[self.order[np.argsort(follows, kind="stable")[:size]]] = True
        lower = upper = self.floors[size - 1]
        if size < self.sorted_from:
            can_improve = budget.left > 0 and self._list_neighbours(budget.whole)
            if can_improve:
                lower, prices, is_open = self._bound(size, is_open, budget.share(0.5))
            upper = self._total(is_open)
            if can_improve and budget.left and not self.meet(lower, upper):
                lower, is_open, upper = self._close_gap(size, prices, is_open, lower, upper, budget)
        n_kept = size + len(self.nearest)
        matched = self.scope.match_of(self.scope.with_pool(is_open * 1.0) > 0)
        return Point(lower / n_kept, upper / n_kept, matched)

    def least_work(self, size: float) -> float:
        return 1e3 * (size + 5 * len(self.nearest)) if size < self.sorted_from else 0.0

    def _total(self, is_open: Flags) -> float:
        served = self.geometry.nearest(self.scope.focal, self.scope.pool[is_open])
        return float(served.sum() + self.opening[is_open].sum())

    def _list_neighbours(self, budget: Budget) -> bool:
        """List each focal unit's nearest controls. Returns False if a time limit passes first."""
        if "_lists" in vars(self):
            return True
        focal, pool = self.scope.focal, self.scope.pool
        length = min(len(pool), max(2, MOST_LISTED // len(focal)))
        has_tree = length < len(pool) and self.geometry.table is None
        tree = KDTree(self.geometry.at(pool)) if has_tree else None
        sites = np.empty((len(focal), length), dtype=np.int64)
        costs = np.empty(sites.shape)
        step = max(1, LISTED_PER_TURN // max(length, 100))
        for first in range(0, len(focal), step):
            if budget.is_timed and not budget.left:
                return False
            rows = slice(first, first + step)
            if tree is None:
                distances = self.geometry.between(focal[rows], pool)
                sites[rows] = np.argsort(distances, axis=1)[:, :length]
                costs[rows] = np.take_along_axis(distances, sites[rows], axis=1)
            else:
                costs[rows], sites[rows] = tree.query(self.geometry.at(focal[rows]), length)
        self._lists = NearestSites(sites, costs, costs[:, -1].copy())
        return True

    @cached_property
    def _by_site(self) -> tuple[Ints, Ints, Floats]:
        sites, costs, _ = self._lists
        rows = costs.ravel(), sites.ravel(), offsets(np.full(len(sites), sites.shape[1]))
        columns = csr_array(rows, shape=(len(sites), len(self.opening))).tocsc()
        return columns.indptr.astype(np.int64), columns.indices.astype(np.int64), columns.data

    def _covers(self, is_open: Flags) -> bool:
        """Whether every stratum has a control, which short lists cannot tell."""
        return bool(np.logical_or.reduceat(is_open, self.scope.blocks.edges[:-1]).all())

    def _swapped(self, is_open: Flags, budget: Budget) -> tuple[float, Flags]:
        n_swaps = 1
        while budget.left and n_swaps:
            allowed = min(budget.left, 1.0) * OPERATIONS_PER_UNIT
            n_swaps, work = swap_sites(self._lists, self.opening, is_open, *self._by_site, allowed)
            budget.spend(work)
        served = service(self._lists, is_open, self.nearest)[0]
        return served + self.opening[is_open].sum(), is_open

    def _bound(self, size: int, start: Flags, budget: Budget) -> tuple[float, Floats, Flags]:
        """Subgradient ascent on the clients' prices, whose choices of sites seed local search."""
        lists, prices, lower = self._lists, self.nearest, self.floors[size - 1]
        upper, best = self._swapped(start.copy(), budget.share(0.3))
        best, best_prices = best if self._covers(best) else start, prices
        step, n_stalled, direction = 1.0, 0, np.zeros(len(prices))
        for _ in range(MOST_PRICE_STEPS):
            reduced = reduced_costs(lists, self.opening, prices)
            is_open = np.zeros(len(reduced), dtype=bool)
            is_open[np.argpartition(reduced, size - 1)[:size]] = True
            bound = prices.sum() + reduced[is_open].sum()
            served, slopes, n_read = service(lists, is_open, prices)
            budget.spend(15_000 + 3 * (len(reduced) + len(prices)) + 2 * n_read)
            n_stalled += 1
            if bound > lower:
                lower, best_prices, n_stalled = bound, prices, 0
            total = served + self.opening[is_open].sum()
            if n_stalled == PATIENCE:
                step, n_stalled = step / 2, 0
                total, is_open = self._swapped(is_open, budget)
            if total < upper and self._covers(is_open):
                upper, best = total, is_open
            direction = slopes + direction / 2
            if self.meet(lower, upper) or step < 1e-4 or not direction.any() or not budget.left:
                break
            move = step * (upper - bound) / (direction @ direction) * direction
            prices = (prices + move).clip(self.nearest, lists.beyond)
        return lower, best_prices, best

    def _close_gap(
        self, size: int, prices: Floats, is_open: Flags, lower: float, upper: float, budget: Budget
    ) -> tuple[float, Flags, float]:
        """Solve exactly over the sites and edges that the prices cannot rule out.

        Returns the bound, the best sites and their total.
        """
        sites, costs, beyond = self._lists
        reduced = reduced_costs(self._lists, self.opening, prices)
        rising = np.append(np.sort(reduced), np.inf)
        room = upper - prices.sum() - rising[:size].sum() + 1e-9 * self.scale
        penalty = np.maximum(reduced - rising[size - 1], 0)
        possible = penalty <= room
        clients, entries = np.nonzero(
            np.maximum(costs - prices[:, None], 0) + penalty[sites] <= room
        )
        if len(clients) + possible.sum() > MOST_EDGES_TO_SOLVE:
            return lower, is_open, upper
        renumbered = np.cumsum(possible) - 1
        outcome = choose_sites(
            self.opening[possible],
            size,
            (clients, renumbered[sites[clients, entries]], costs[clients, entries]),
            np.where(beyond - prices <= room, beyond, np.inf),
            budget,
            forced=(rising[size] - reduced > room)[possible] * 1.0,
        )
        if outcome.solution is not None:
            found = np.zeros_like(is_open)
            found[possible] = outcome.solution
            if (total := self._total(found)) < upper:
                is_open, upper = found, total
        # The best subset so far is allowed, so "infeasible" would be the solver's failure.
        return max(lower, outcome.bound) if outcome.bound < np.inf else lower, is_open, upper
