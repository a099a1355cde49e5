"""A fixed number of near points for each query, under one Euclidean metric."""

import numpy as np

from genmatch.distance.neighbours.metrics import euclidean
from genmatch.distance.neighbours.shortlists import (
    LARGEST,
    no_shortlists,
    repays_sweep,
    shortlisted,
)
from genmatch.distance.neighbours.sweep import Offers
from genmatch.distance.neighbours.tree import CHILD, FIRST, LAST, Tree, boxes, push_children
from genmatch.distance.neighbours.walk import Queries, Shortlists, beyond_caliper, is_allowed
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel

# Distances are rounded to this step, so that noise in their last digits cannot order them.
STEP = 2.0**-34
# The walk here adds its terms one by one, so each costs more than those that fill lanes.
WALK_COST = 8


def cheapest_points(
    tree: Tree, queries: Queries, prices: Floats, labels: Ints, n_listed: int
) -> tuple[Ints, Floats]:
    """For each query, the labels and distances of the allowed points of least distance plus price.

    Equal costs go to the lower label. A list that runs out is filled with −1 and infinity.
    """
    n_queries, is_offered = len(queries.points), prices < np.inf
    offers = Offers(
        is_offered.astype(np.int64), prices, boxes(prices[:, None], tree.nodes)[0].ravel()
    )
    shortlists = no_shortlists(n_queries)
    fits_float32 = np.abs(prices).max(initial=0, where=is_offered) < LARGEST
    if fits_float32 and repays_sweep(n_queries, len(prices), WALK_COST * tree.n_axes, n_listed):
        # As noise in the coordinates, the step widens the screen enough to cover it.
        block = euclidean(np.full(tree.n_axes, STEP / tree.n_axes))
        shortlists = shortlisted(tree, queries, offers, block, n_listed, np.arange(n_queries))
    listed, distances = np.full((n_queries, n_listed), -1), np.full((n_queries, n_listed), np.inf)
    _list_cheapest(tree, queries, offers, labels, shortlists, listed, distances)
    return listed, distances


@inner_kernel
def _distance(low: Floats, high: Floats, here: Floats, n_axes: int) -> float:
    square = 0.0
    for axis in range(n_axes):
        gap = min(max(here[axis], low[axis]), high[axis]) - here[axis]
        square += gap * gap
    return np.rint(np.sqrt(square) / STEP) * STEP


@kernel
def _list_cheapest(
    tree: Tree,
    queries: Queries,
    offers: Offers,
    labels: Ints,
    shortlists: Shortlists,
    listed: Ints,
    distances: Floats,
) -> None:
    nodes, low, high = tree.nodes, tree.low, tree.high
    n_queries, n_listed = listed.shape
    costs = np.empty(n_listed)
    stack = np.empty(tree.depth + 2, dtype=np.int64)
    for query in range(n_queries):
        here = queries.points[query]
        first, last = shortlists.starts[query], shortlists.starts[query + 1]
        walks = first == last
        for rank in range(n_listed):
            costs[rank] = np.inf
        stack[0] = queries.strata[query]
        height, n_held = 1, 0
        while height:
            height -= 1
            node = stack[height]
            if walks:
                price = offers.least_prices[node]
                if price == np.inf or beyond_caliper(low, high, node, here, queries.limits):
                    continue
                if _distance(low[node], high[node], here, tree.n_axes) + price > costs[-1] + STEP:
                    continue
                if nodes[node, CHILD]:
                    height = push_children(tree, node, here, stack, height)
                    continue
                first, last = nodes[node, FIRST], nodes[node, LAST]
            for entry in range(first, last):
                point = entry if walks else shortlists.points[entry]
                distance = _distance(tree.points[point], tree.points[point], here, tree.n_axes)
                cost, label, rank = distance + offers.prices[point], labels[point], n_held
                is_wanted = cost <= costs[-1] and cost < np.inf
                if not (is_wanted and is_allowed(tree, queries, query, point)):
                    continue
                n_held = min(n_held + 1, n_listed)
                while rank and (costs[rank - 1], listed[query, rank - 1]) > (cost, label):
                    rank -= 1
                    if rank + 1 < n_listed:
                        costs[rank + 1] = costs[rank]
                        listed[query, rank + 1] = listed[query, rank]
                        distances[query, rank + 1] = distances[query, rank]
                if rank < n_listed:
                    costs[rank] = cost
                    listed[query, rank] = label
                    distances[query, rank] = distance
