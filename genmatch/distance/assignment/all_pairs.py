"""Optimal matching that weighs every allowed pair, mostly with SciPy's solvers.

Stored runs that hold no units rely on how this settles equal totals.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from genmatch.distance.assignment.auction import auction
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.kernels import kernel

# Distances become whole numbers up to this, so that rounding noise cannot choose among equals.
COST_STEPS = 2.0**36
# A block of the graph is solved densely if it is this small, or has this share of its edges.
SMALL_BLOCK, DENSE_SHARE = 4_000_000, 0.1


class Edges(NamedTuple):
    """Allowed pairs of a row and a column, with their distances."""

    rows: Ints
    columns: Ints
    distances: Floats


def whole_costs(distances: Floats) -> Floats:
    """Round distances, in place."""
    distances *= COST_STEPS / (distances.max() or 1)
    return np.rint(distances, out=distances)


def blocks_of(rows: Ints, columns: Ints) -> Ints:
    """Each edge's connected component."""
    from scipy.sparse import coo_array, csgraph

    n_nodes = rows.max() + columns.max() + 2
    ends = rows, columns + rows.max() + 1
    graph = coo_array((np.ones(len(rows), dtype=bool), ends), shape=(n_nodes, n_nodes))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1][rows], dtype=np.int64)


def pairs_among_all(one: Floats, other: Floats, n_matches: int) -> tuple[Ints, Ints]:
    """The rows and columns of the most and nearest pairs, where any two points may be paired."""
    from scipy.optimize import linear_sum_assignment

    distances = _all_distances(np.repeat(one, n_matches, axis=0), other.T.copy())
    slots, columns = linear_sum_assignment(whole_costs(distances))
    return slots // n_matches, columns


def pairs_by_auction(one: Floats, other: Floats, abandoned: Flags) -> tuple[Ints, Ints]:
    """The same, and far quicker where many pairs must reach past each other."""
    if len(one) > len(other):
        return pairs_by_auction(other, one, abandoned)[::-1]
    costs = _all_distances(np.vstack([one, one[:1]]), other.T.copy())
    costs[-1] = 0
    holders = auction(whole_costs(costs), COST_STEPS / 16, abandoned)
    taken = np.flatnonzero(holders < len(one))
    return holders[taken], taken


@kernel
def _all_distances(points: Floats, others_by_axis: Floats) -> Floats:
    """What SciPy's `cdist` gives, in a third of its time."""
    n_axes, n_others = others_by_axis.shape
    distances, squares = np.empty((len(points), n_others)), np.empty(n_others)
    for row in range(len(points)):
        for other in range(n_others):
            squares[other] = 0.0
        for axis in range(n_axes):
            here = points[row, axis]
            for other in range(n_others):
                gap = here - others_by_axis[axis, other]
                squares[other] += gap * gap
        for other in range(n_others):
            distances[row, other] = np.sqrt(squares[other])
    return distances


def pairs_along(edges: Edges, running: Flags, n_matches: int) -> tuple[Ints, Ints]:
    """The same along some edges, for the rows that are still running."""
    gains = COST_STEPS * (min(len(running) * n_matches, edges.columns.max()) + 2) - whole_costs(
        edges.distances.copy()
    )
    live = running[edges.rows]
    slots = (edges.rows[live, None] * n_matches + np.arange(n_matches)).ravel()
    columns = np.repeat(edges.columns[live], n_matches)
    slots, columns = _heaviest_matching(slots, columns, np.repeat(gains[live], n_matches))
    return slots // n_matches, columns


def stars_along(edges: Edges) -> tuple[Ints, Ints]:
    """The edges of a full matching, as `stars.cover` defines it, with ties left unspread."""
    rows, columns, costs = edges.rows, edges.columns, whole_costs(edges.distances.copy())
    nearest = [_cheapest_edges(ends, costs) for ends in (rows, columns)]
    savings = costs[nearest[0][rows]] + costs[nearest[1][columns]] - costs
    # The half step prefers more and smaller sets among equally good covers.
    useful = savings >= 0
    matched = _heaviest_matching(rows[useful], columns[useful], 2 * savings[useful] + 1)
    extra = [np.delete(cheapest, ends) for cheapest, ends in zip(nearest, matched, strict=True)]
    added = np.setdiff1d(np.concatenate(extra), [-1])
    return without_bridges(
        np.append(matched[0], rows[added]), np.append(matched[1], columns[added])
    )


def without_bridges(rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
    """Only at distance 0 can an edge of a best cover join two stars, and then it is not needed."""
    row_degrees, column_degrees = np.bincount(rows), np.bincount(columns)
    kept = np.ones(len(rows), dtype=bool)
    for edge in np.flatnonzero((row_degrees[rows] > 1) & (column_degrees[columns] > 1)):
        if min(row_degrees[rows[edge]], column_degrees[columns[edge]]) > 1:
            row_degrees[rows[edge]] -= 1
            column_degrees[columns[edge]] -= 1
            kept[edge] = False
    return rows[kept], columns[kept]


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
        at_row, own_rows = pd.factorize(rows[block], sort=True)
        at_column, own_columns = pd.factorize(columns[block], sort=True)
        shape = len(own_rows), len(own_columns)
        is_dense = shape[0] * shape[1] <= max(SMALL_BLOCK, len(block) / DENSE_SHARE)
        one, other = (_dense if is_dense else _sparse)(at_row, at_column, gains[block], shape)
        found.append((own_rows[one], own_columns[other]))
    matched_rows, matched_columns = np.hstack(found)
    return matched_rows, matched_columns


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
