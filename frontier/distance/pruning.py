"""The order in which the FSATT frontier of average imbalance keeps units.

Pruning cannot bring the other group nearer, so the mean of the n smallest full-data distances is
a lower bound. A set reaches it when every unit keeps a nearest neighbour.
"""

from typing import NamedTuple

import numpy as np

from frontier.distance.geometry import Geometry
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel

# How far up the order to look for one unit to add.
LOOK_AHEAD = 1000


class Order(NamedTuple):
    """Units by rising distance, each after a nearest neighbour (its parent).

    The exception is an opener, whose parent is the very next unit.
    """

    units: Ints
    distances: Floats
    parents: Ints


def keeping_order(geometry: Geometry, ranks: Ints) -> Order:
    """Within a level of equal distances, take each linked group in breadth-first order."""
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
    with_root = graph(
        np.append(across[0], np.full(len(entries), root)), np.append(across[1], entries)
    )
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
    return Order(by_rank[order][linked], distances[of_unit][linked], parent_places[linked])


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
