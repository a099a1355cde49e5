"""Average imbalance when units of both groups may be pruned.

Pruning cannot bring the other group nearer, so the mean of the n smallest full-data distances is
a lower bound. A set reaches it when every unit keeps a nearest neighbour.
"""

import numpy as np

from frontier.distance.facilities import choose_sites
from frontier.distance.geometry import Geometry
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget
from genmatch_core.kernels import kernel

# Up to this many units every gap is filled at once; in larger samples, when it is asked for.
MOST_UNITS_TO_FILL = 2_000
MOST_UNDECIDED = 3_000
MOST_EDGES = 1_000_000
# How far up the order to look for one unit to add.
LOOK_AHEAD = 1000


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
            (clients, sites, between[clients, sites] - level),
            np.where(fallback <= furthest, fallback - level, np.inf),
            budget,
            clients_are_sites=True,
        )
        bound = outcome.bound + level * (size - first) + self.distances[:first].sum()
        if outcome.solution is None:
            return bound, None
        return bound, np.append(np.arange(first), first + np.flatnonzero(outcome.solution))


def keeping_order(geometry: Geometry, ranks: Ints) -> tuple[Ints, Floats, Ints]:
    """Units by rising distance, those distances, and the place of each one's parent.

    A parent is an earlier nearest neighbour, except that an opener's is the very next unit. Within
    a level of equal distances, each linked group comes in breadth-first order.
    """
    from scipy.sparse import csgraph, csr_array

    cells, links = geometry.cells, geometry.across_all
    # Numbering cells by their best rank frees the result from the order of the rows.
    by_rank = np.argsort(ranks)
    best_rank = np.full(len(cells), len(ranks))
    np.minimum.at(best_rank, cells.of_unit, ranks)
    cell_at = np.argsort(best_rank)
    number, root = np.argsort(cell_at), len(cells)
    seekers, partners = number[links.seekers], number[links.partners]
    distances = np.minimum(geometry.least(links)[cell_at], geometry.far)
    levels = geometry.levels(distances)

    def graph(starts: Ints, stops: Ints) -> csr_array:
        return csr_array((np.ones(len(starts)), (starts, stops)), shape=(root + 1, root + 1))

    is_level = levels[partners] >= levels[seekers]
    across = seekers[is_level], partners[is_level]
    group = csgraph.connected_components(graph(*across), directed=False)[1][:root]
    anchors = np.full(root, root)
    np.minimum.at(anchors, seekers[~is_level], partners[~is_level])
    is_anchored = (np.bincount(group, anchors < root) > 0)[group]
    opens = ~is_anchored & (np.arange(root) == np.unique(group, return_index=True)[1][group])
    entries = np.flatnonzero(opens | (anchors < root))
    from_root = np.full(len(entries), root)
    with_root = graph(np.append(across[0], from_root), np.append(across[1], entries))
    visited, parents = csgraph.breadth_first_order(with_root, root, directed=False)
    visit = np.argsort(visited)[:root]
    parents = np.where(anchors < root, anchors, parents[:root])

    # An opener and the unit after it must be a pair, so every cell's other units wait their turn.
    of_unit = number[cells.of_unit[by_rank]]
    waits = ranks[by_rank] != best_rank[cell_at][of_unit]
    size = np.bincount(group[of_unit])[group]
    keys = (visit[of_unit], waits, *(key[of_unit] for key in (group, -size, ~is_anchored, levels)))
    order = np.lexsort(keys)
    of_unit, waits = of_unit[order], waits[order]
    first_place = np.empty(root + 1, dtype=np.int64)
    first_place[of_unit[~waits]] = np.flatnonzero(~waits)
    parent_places = np.where(
        opens[of_unit], first_place[of_unit] + 1, first_place[parents[of_unit]]
    )
    linked = distances[of_unit] < geometry.far
    return by_rank[order][linked], distances[of_unit][linked], parent_places[linked]


@kernel
def single_moves(distances: Floats, parents: Ints) -> tuple[Floats, Ints]:
    """For each place that holds an opener, the cheapest one-unit repair of a set that ends there.

    Returns what the repair adds to the sum of distances, and a place: an earlier unit to leave out
    in favour of the opener's parent, a later one to take instead of the opener, or the opener
    itself, at an infinite cost, if there is neither.
    """
    n_units = len(distances)
    excess, moved = np.zeros(n_units), np.empty(n_units, dtype=np.int64)
    is_needed, spare = np.zeros(n_units, dtype=np.int64), np.empty(n_units, dtype=np.int64)
    n_spare = 0
    for place in range(n_units):
        moved[place] = place
        if place > 0 and parents[place] > place:
            excess[place] = np.inf
            while n_spare and is_needed[spare[n_spare - 1]]:
                n_spare -= 1
            if n_spare:
                moved[place] = spare[n_spare - 1]
                excess[place] = distances[place] - distances[moved[place]]
            for later in range(place + 2, min(n_units, place + LOOK_AHEAD)):
                if distances[later] - distances[place] >= excess[place]:
                    break
                if parents[later] < place:
                    excess[place], moved[place] = distances[later] - distances[place], later
        is_needed[parents[place]] = True
        spare[n_spare] = place
        n_spare += 1
    return excess, moved
