"""Average imbalance when units of both groups may be pruned."""

import numpy as np

from frontier.distance.facilities import Services, choose_sites
from frontier.distance.geometry import Geometry
from frontier.distance.pruning import keeping_order, single_moves
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# Up to this many units every gap is filled at once; in larger samples, when it is asked for.
MOST_UNITS_TO_FILL = 2_000
MOST_UNDECIDED = 3_000
MOST_EDGES = 1_000_000


class AmiFsatt(Family):
    """Sorting is exact except at gaps: sizes at which it would part two mutual neighbours."""

    size_definition = "number of units kept"

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        self.scope, self.geometry, self.scale = scope, geometry, geometry.scale
        self.units, self.distances, parents = keeping_order(geometry, scope.ranks)
        self.treated = scope.sample.treated[self.units]
        excess, self.moved = single_moves(self.distances, parents)
        # An opener that no move repairs is matched to whoever is nearest among those before it.
        for place in np.flatnonzero(np.isinf(excess)):
            others = self.units[:place][self.treated[:place] != self.treated[place]]
            nearest = geometry.between(self.units[[place]], others).min(initial=np.inf)
            excess[place] = nearest - self.distances[place]
        self.excess = np.where(excess > geometry.rounding(self.distances), excess, 0.0)
        self.totals = np.cumsum(self.distances)
        # Among the smallest sets, a move can leave a unit alone in its stratum.
        self.sizes = np.flatnonzero(self.excess < geometry.far / 2)[1:] + 1

    def value(self, matched: Match) -> float:
        return self.geometry.average_imbalance(matched.unit_weights > 0)

    def size_of(self, matched: Match) -> float:
        return int(np.count_nonzero(matched.unit_weights))

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        totals, excess = self.totals[self.sizes - 1], self.excess[self.sizes - 1]
        return self.sizes, totals / self.sizes, (totals + excess) / self.sizes

    def default_sizes(self) -> Ints:
        gaps = self.sizes[self.excess[self.sizes - 1] > 0]
        return gaps if len(self.units) <= MOST_UNITS_TO_FILL else gaps[:0]

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        last = size - 1
        moved, lower = self.moved[last], self.totals[last]
        if start is not None and size not in self.sizes:
            return Point(lower / size, self.value(start), start)
        places = (
            np.append(np.arange(last), moved)
            if moved >= last
            else np.delete(np.arange(size + 1), moved)
        )
        upper = lower + self.excess[last]
        if self.excess[last]:
            bound, better = self._fill_gap(size, budget)
            # The bound is on the sets that beat the single move, of which there may be none.
            lower = max(lower, min(bound, upper))
            if better is not None and (total := size * self.value(self._match(better))) < upper:
                places, upper = better, total
        return Point(lower / size, upper / size, self._match(places))

    def _match(self, places: Ints) -> Match:
        kept = np.zeros(len(self.scope.sample), dtype=bool)
        kept[self.units[places]] = True
        return self.scope.match_of(kept)

    def _fill_gap(self, size: int, budget: Budget) -> tuple[float, Ints | None]:
        """A bound on any total that beats the single move, and the best such set.

        With τ the distance at the gap, leaving out a nearer unit or keeping a further one costs at
        least its |d − τ|. So only units within the move's excess of τ are undecided.
        """
        level, excess, geometry = self.distances[size - 1], self.excess[size - 1], self.geometry
        reach = excess - geometry.rounding(level) / 2
        first, stop = np.searchsorted(self.distances, [level - reach, level + reach])
        if stop - first > MOST_UNDECIDED or not budget.left:
            return -np.inf, None
        units, treated = self.units[first:stop], self.treated[first:stop]
        furthest = np.minimum(self.distances[first:stop], level) + 2 * excess
        between = geometry.between(units, units)
        fallback = np.full(len(units), np.inf)
        for group in (True, False):
            staying = self.units[:first][self.treated[:first] != group]
            if len(staying) and (treated == group).any():
                fallback[treated == group] = geometry.nearest(units[treated == group], staying)
        useful = (between <= furthest[:, None]) & (between < fallback[:, None])
        useful &= treated[:, None] != treated
        if useful.sum() > MOST_EDGES:
            return -np.inf, None
        clients, sites = np.nonzero(useful)
        # Measured from τ, so that the costs are of the size of the differences that matter.
        outcome = choose_sites(
            np.zeros(len(units)),
            size - first,
            Services(clients, sites, between[clients, sites] - level),
            np.where(fallback <= furthest, fallback - level, np.inf),
            budget,
            clients_are_sites=True,
        )
        bound = outcome.bound + level * (size - first) + self.distances[:first].sum()
        if outcome.solution is None:
            return bound, None
        return bound, np.append(np.arange(first), first + np.flatnonzero(outcome.solution))
