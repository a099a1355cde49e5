"""Optimal pairs and optimal full matching, over a list of the allowed pairs."""

from typing import NamedTuple

import numpy as np

from genmatch.distance.stopping import never, stoppable
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import kernel

# Distances become whole numbers up to this, so that rounding noise cannot choose among equals.
COST_STEPS = 2.0**36
# A block of the graph is solved densely if it is this small, or has this share of its edges.
SMALL_BLOCK, DENSE_SHARE = 4_000_000, 0.1
# Solving for one edge can take as long as this many products in a distance.
WORK_PER_EDGE = 1_000
# What an edge takes at the peak of solving.
BYTES_PER_EDGE = 120


class Edges(NamedTuple):
    """Allowed pairs of a row and a column, with their distances."""

    rows: Ints
    columns: Ints
    distances: Floats

    @property
    def costs(self) -> Floats:
        return whole_costs(self.distances)


def whole_costs(distances: Floats, *, in_place: bool = False) -> Floats:
    costs = np.multiply(
        distances, COST_STEPS / (distances.max() or 1), out=distances if in_place else None
    )
    return np.rint(costs, out=costs)


def blocks_of(rows: Ints, columns: Ints) -> Ints:
    """Each edge's connected component."""
    from scipy.sparse import coo_array, csgraph

    n_nodes = rows.max() + columns.max() + 2
    ends = rows, columns + rows.max() + 1
    graph = coo_array((np.ones(len(rows), dtype=bool), ends), shape=(n_nodes, n_nodes))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1][rows], dtype=np.int64)


def assign_optimally(edges: Edges, n_rows: int, n_matches: int) -> Ints:
    """As many pairs as possible, at the least total distance: each row's columns, or a row of −1."""
    gains = COST_STEPS * (min(n_rows * n_matches, edges.columns.max()) + 2) - edges.costs
    running = np.ones(n_rows, dtype=bool)
    while True:
        live = running[edges.rows]
        slots = (edges.rows[live, None] * n_matches + np.arange(n_matches)).ravel()
        columns = np.repeat(edges.columns[live], n_matches)
        slots, columns = _heaviest_matching(slots, columns, np.repeat(gains[live], n_matches))
        chosen = np.full((n_rows, n_matches), -1)
        chosen.ravel()[slots] = columns
        n_held = (chosen >= 0).sum(axis=1)
        short = np.flatnonzero(running & (n_held < n_matches))
        if not n_held[short].any():
            return chosen
        # Keep as many of the short rows as their columns could complete, and solve again.
        fullest_first = short[np.argsort(-n_held[short], kind="stable")]
        n_kept = min(max(n_held[short].sum() // n_matches, 1), len(short) - 1)
        running[fullest_first[n_kept:]] = False


def cover_optimally(edges: Edges, spreads_ties: bool) -> tuple[Ints, Ints]:
    """The stars of least total distance that hold every row and column: a full matching.

    Every unit could take its nearest edge. An edge saves its ends' nearest costs less its own, so
    the best cover is the matching that saves most, plus the nearest edges of the rest.
    """
    work = len(edges.rows) * WORK_PER_EDGE
    return stoppable(lambda _: _cover(edges, spreads_ties), work, never)


def _cover(edges: Edges, spreads_ties: bool) -> tuple[Ints, Ints]:
    rows, columns, costs = edges.rows, edges.columns, edges.costs
    nearest = [_cheapest_edges(ends, costs) for ends in (rows, columns)]
    savings = costs[nearest[0][rows]] + costs[nearest[1][columns]] - costs
    # The half step prefers more and smaller sets among equally good covers.
    useful = savings >= 0
    matched = _heaviest_matching(rows[useful], columns[useful], 2 * savings[useful] + 1)
    extra = [np.delete(cheapest, ends) for cheapest, ends in zip(nearest, matched, strict=True)]
    added = np.setdiff1d(np.concatenate(extra), [-1])
    rows, columns = np.append(matched[0], rows[added]), np.append(matched[1], columns[added])
    # Only at distance 0 can an edge join two stars, and then it is not needed.
    row_degrees, column_degrees = np.bincount(rows), np.bincount(columns)
    kept = np.ones(len(rows), dtype=bool)
    for edge in np.flatnonzero((row_degrees[rows] > 1) & (column_degrees[columns] > 1)):
        if min(row_degrees[rows[edge]], column_degrees[columns[edge]]) > 1:
            row_degrees[rows[edge]] -= 1
            column_degrees[columns[edge]] -= 1
            kept[edge] = False
    if not spreads_ties:
        return rows[kept], columns[kept]
    first_column = len(nearest[0])
    stars = np.column_stack([rows[kept], columns[kept] + first_column])
    for side, ends in enumerate((edges.rows, edges.columns)):
        tied = np.flatnonzero(costs == costs[nearest[side][ends]])
        tied = tied[np.argsort(ends[tied], kind="stable")]
        choices = np.column_stack([edges.rows[tied], edges.columns[tied] + first_column])
        starts = offsets(np.bincount(choices[:, side]))
        _spread_leaves(stars, side, starts, choices[:, 1 - side].copy())
    return stars[:, 0], stars[:, 1] - first_column


@kernel
def _spread_leaves(stars: Ints, side: int, starts: Ints, choices: Ints) -> None:
    """Move leaves, in place, to equally near centres of smaller stars, until none can move.

    `stars` has a row per edge, with the leaves in column `side`. A unit's nearest are its
    `choices`, from `starts[unit]` on. In a best cover, every leaf of a larger star has one of them.
    """
    degrees = np.zeros(max(stars.max(), choices.max()) + 1, dtype=np.int64)
    for unit in stars.ravel():
        degrees[unit] += 1
    is_centre = np.zeros(len(degrees), dtype=np.bool_)
    for edge in range(len(stars)):
        is_centre[stars[edge, 1 - side]] = degrees[stars[edge, side]] == 1
    has_moved = True
    while has_moved:
        has_moved = False
        for edge in range(len(stars)):
            leaf, centre = stars[edge, side], stars[edge, 1 - side]
            smallest = centre
            for choice in choices[starts[leaf] : starts[leaf + 1]]:
                if is_centre[choice] and degrees[choice] < degrees[smallest]:
                    smallest = choice
            if degrees[smallest] + 1 < degrees[centre]:
                stars[edge, 1 - side] = smallest
                degrees[centre] -= 1
                degrees[smallest] += 1
                has_moved = True


def _cheapest_edges(ends: Ints, costs: Floats) -> Ints:
    """For each row, or each column, its first edge of least cost; −1 if it has none."""
    least, cheapest = np.full(ends.max() + 1, np.inf), np.full(ends.max() + 1, len(ends))
    np.minimum.at(least, ends, costs)
    best = np.flatnonzero(costs == least[ends])
    np.minimum.at(cheapest, ends[best], best)
    return np.where(cheapest < len(ends), cheapest, -1)


def _heaviest_matching(rows: Ints, columns: Ints, gains: Floats) -> tuple[Ints, Ints]:
    """The disjoint edges of greatest total gain, found block by block. Gains are positive."""
    blocks = blocks_of(rows, columns)
    order, starts = np.argsort(blocks, kind="stable"), np.unique(offsets(np.bincount(blocks)))
    found = []
    for block in np.split(order, starts[1:-1]):
        own_rows, at_row = _compact(rows[block])
        own_columns, at_column = _compact(columns[block])
        shape = len(own_rows), len(own_columns)
        is_dense = shape[0] * shape[1] <= max(SMALL_BLOCK, len(block) / DENSE_SHARE)
        one, other = (_dense if is_dense else _sparse)(at_row, at_column, gains[block], shape)
        found.append((own_rows[one], own_columns[other]))
    matched_rows, matched_columns = map(np.concatenate, zip(*found, strict=True))
    return matched_rows, matched_columns


def _compact(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct values, and each entry's position among them."""
    shifted = ends - ends.min()
    present = np.bincount(shifted) > 0
    return np.flatnonzero(present) + ends.min(), (np.cumsum(present) - 1)[shifted]


def _dense(rows: Ints, columns: Ints, gains: Floats, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    from scipy.optimize import linear_sum_assignment

    costs = np.zeros(shape)
    costs[rows, columns] = -gains
    one, other = linear_sum_assignment(costs)
    is_edge = costs[one, other] < 0
    return one[is_edge], other[is_edge]


def _sparse(rows: Ints, columns: Ints, gains: Floats, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    from scipy.sparse import csgraph, csr_array

    # Each row gets a column of its own, which stands for staying unmatched.
    own, ceiling = np.arange(shape[0]), gains.max() + 1
    costs = np.append(ceiling - gains, np.full(shape[0], ceiling))
    ends = np.append(rows, own), np.append(columns, shape[1] + own)
    graph = csr_array((costs, tuple(end.astype(np.int32) for end in ends)))
    one, other = csgraph.min_weight_full_bipartite_matching(graph)
    return one[other < shape[1]], other[other < shape[1]]
