"""A k-d tree per stratum. Its boxes bound the distance under any diagonal weights."""

from typing import NamedTuple

import numpy as np

from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import kernel

SMALL_LEAF = 8
# The columns of `Tree.nodes`. A leaf has child 0, and a right child follows its left sibling.
FIRST, LAST, CHILD, AXIS, PARENT = range(5)


class Tree(NamedTuple):
    """Points in an order in which each node owns a run. Node `s` is the root of stratum `s`.

    Columns past `n_axes` are bounded by the boxes but are not part of the distance.
    """

    points: Floats
    nodes: Ints
    splits: Floats
    low: Floats
    high: Floats
    n_axes: int
    depth: int


def build_tree(points: Floats, n_axes: int, strata: Ints, n_strata: int) -> tuple[Tree, Ints]:
    """The tree, and the original position of each of its points."""
    order = np.argsort(strata, kind="stable")
    ordered = np.ascontiguousarray(points[order])
    edges = offsets(np.bincount(strata, minlength=n_strata))
    nodes, splits, depth = _split(ordered, order, n_axes, edges)
    low, high = _boxes(ordered, nodes)
    return Tree(ordered, nodes, splits, low, high, n_axes, depth), order


def leaves_of(tree: Tree) -> Ints:
    """Each point's leaf."""
    leaves = np.flatnonzero(tree.nodes[:, CHILD] == 0)
    leaves = leaves[np.argsort(tree.nodes[leaves, FIRST])]
    return np.repeat(leaves, tree.nodes[leaves, LAST] - tree.nodes[leaves, FIRST])


@kernel
def _split(points: Floats, order: Ints, n_axes: int, edges: Ints) -> tuple[Ints, Floats, int]:
    """Cut the most variable axis at its mean, which also parts the levels of an indicator."""
    n_nodes = len(edges) - 1
    nodes = np.zeros((n_nodes + 2 * len(points), 5), dtype=np.int64)
    splits = np.zeros(len(nodes))
    depths = np.zeros(len(nodes), dtype=np.int64)
    for root in range(n_nodes):
        nodes[root, FIRST], nodes[root, LAST] = edges[root], edges[root + 1]
        nodes[root, PARENT] = -1
    sums, squares = np.zeros(n_axes), np.zeros(n_axes)
    # Boxes rule out little among many axes, so fewer of them are tested.
    leaf_size = max(SMALL_LEAF, n_axes * n_axes // 24)
    node = -1
    deepest = 0
    while node + 1 < n_nodes:
        node += 1
        first, last = nodes[node, FIRST], nodes[node, LAST]
        if last - first <= leaf_size:
            continue
        for axis in range(n_axes):
            sums[axis], squares[axis] = 0.0, 0.0
        for point in range(first, last):
            for axis in range(n_axes):
                gap = points[point, axis] - points[first, axis]
                sums[axis] += gap
                squares[axis] += gap * gap
        widest, most = 0, 0.0
        for axis in range(n_axes):
            scatter = squares[axis] - sums[axis] ** 2 / (last - first)
            if scatter > most:
                widest, most = axis, scatter
        split = points[first, widest] + sums[widest] / (last - first)
        middle = first
        for point in range(first, last):
            if points[point, widest] < split:
                order[point], order[middle] = order[middle], order[point]
                for column in range(points.shape[1]):
                    held = points[point, column]
                    points[point, column] = points[middle, column]
                    points[middle, column] = held
                middle += 1
        if middle in (first, last):
            middle = (first + last) // 2
        nodes[node, CHILD], nodes[node, AXIS], splits[node] = n_nodes, widest, split
        for start, stop in ((first, middle), (middle, last)):
            nodes[n_nodes, FIRST], nodes[n_nodes, LAST], nodes[n_nodes, PARENT] = start, stop, node
            depths[n_nodes] = deepest = depths[node] + 1
            n_nodes += 1
    return nodes[:n_nodes].copy(), splits[:n_nodes].copy(), deepest


@kernel
def _boxes(points: Floats, nodes: Ints) -> tuple[Floats, Floats]:
    low = np.empty((len(nodes), points.shape[1]))
    high = np.empty((len(nodes), points.shape[1]))
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        for column in range(points.shape[1]):
            least, most = np.inf, -np.inf
            if child:
                least = min(low[child, column], low[child + 1, column])
                most = max(high[child, column], high[child + 1, column])
            else:
                for point in range(nodes[node, FIRST], nodes[node, LAST]):
                    least = min(least, points[point, column])
                    most = max(most, points[point, column])
            low[node, column], high[node, column] = least, most
    return low, high
