"""A fixed number of near points for each query, under one Euclidean metric."""

import numpy as np

from genmatch.distance.neighbours.tree import AXIS, CHILD, FIRST, LAST, Tree
from genmatch.distance.neighbours.walk import Queries, beyond_caliper, is_listed
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel

# Distances are rounded to this step, so that noise in their last digits cannot order them.
STEP = 2.0**-34
# A node with no more points than this is scanned whole, which is quicker than testing its boxes.
MOST_SCANNED = 128


def cheapest_points(
    tree: Tree, queries: Queries, prices: Floats, labels: Ints, n_listed: int
) -> tuple[Ints, Floats]:
    """For each query, the labels and distances of the allowed points of least distance plus price.

    Equal costs go to the lower label. A list that runs out is filled with −1 and infinity.
    """
    axes = np.array(tree.points[:, : tree.n_axes].T, order="C")
    found: tuple[Ints, Floats] = _cheapest_points(tree, axes, queries, prices, labels, n_listed)
    return found


@kernel
def _least_under_nodes(nodes: Ints, prices: Floats) -> Floats:
    least = np.full(len(nodes), np.inf)
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        if child:
            least[node] = min(least[child], least[child + 1])
            continue
        for point in range(nodes[node, FIRST], nodes[node, LAST]):
            least[node] = min(least[node], prices[point])
    return least


@kernel
def _cheapest_points(
    tree: Tree, axes: Floats, queries: Queries, prices: Floats, labels: Ints, n_listed: int
) -> tuple[Ints, Floats]:
    nodes, n_queries = tree.nodes, len(queries.points)
    listed = np.full((n_queries, n_listed), -1)
    distances = np.full((n_queries, n_listed), np.inf)
    least_price = _least_under_nodes(nodes, prices)
    costs, squares = np.empty(n_listed), np.empty(len(prices))
    stack = np.empty(tree.depth + 2, dtype=np.int64)
    for query in range(n_queries):
        here, limits = queries.points[query], queries.limits
        costs[:] = np.inf
        stack[0] = queries.strata[query]
        height = 1
        while height:
            height -= 1
            node = stack[height]
            if least_price[node] == np.inf or beyond_caliper(
                tree.low, tree.high, node, here, limits
            ):
                continue
            to_box = 0.0
            for axis in range(tree.n_axes):
                gap = min(max(here[axis], tree.low[node, axis]), tree.high[node, axis]) - here[axis]
                to_box += gap * gap
            if np.sqrt(to_box) + least_price[node] > costs[-1] + STEP:
                continue
            child, first = nodes[node, CHILD], np.uint64(nodes[node, FIRST])
            size = np.uint64(nodes[node, LAST] - nodes[node, FIRST])
            if child and size > MOST_SCANNED:
                to_right = here[nodes[node, AXIS]] >= tree.splits[node]
                stack[height] = child + 1 - to_right
                stack[height + 1] = child + to_right
                height += 2
                continue
            for place in range(size):
                squares[place] = 0.0
            for axis in range(tree.n_axes):
                value = here[axis]
                for place in range(size):
                    gap = axes[axis, first + place] - value
                    squares[place] += gap * gap
            for place in range(size):
                reach = costs[-1] + STEP - prices[first + place]
                if not (reach >= 0 and squares[place] <= reach * reach):
                    continue
                point = np.int64(first + place)
                banned = queries.forbidden_starts[query], queries.forbidden_starts[query + 1]
                if beyond_caliper(tree.points, tree.points, point, here, limits) or is_listed(
                    queries.forbidden, banned[0], banned[1], point
                ):
                    continue
                distance = np.rint(np.sqrt(squares[place]) / STEP) * STEP
                cost, label, rank = distance + prices[point], labels[point], n_listed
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
    return listed, distances
