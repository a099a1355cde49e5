"""A k-d tree per stratum. Its boxes bound the distance under any diagonal weights."""

from typing import NamedTuple

import numpy as np

from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import inner_kernel, kernel

SMALL_LEAF, LARGE_LEAF = 8, 64
# A node's cut is chosen from about this many of its points.
SAMPLED = 32
ROWS_AT_ONCE = 128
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


def build_tree(
    points: Floats, chosen: Ints, n_axes: int, strata: Ints, least_leaf: int = SMALL_LEAF
) -> tuple[Tree, Ints]:
    """The tree of some points, and those points in its order."""
    order, edges = chosen.astype(np.int64), np.array([0, len(chosen)])
    if n_later_strata := strata.max():
        order = order[np.argsort(strata[chosen], kind="stable")]
        edges = offsets(np.bincount(strata[chosen], minlength=n_later_strata + 1))
    # Boxes rule out little among many axes, so fewer of them are made.
    leaf_size = max(least_leaf, n_axes**2 // 24, n_axes**3 // 400)
    points = np.ascontiguousarray(points)
    nodes, splits, depth = _split(points, order, n_axes, edges, leaf_size)
    ordered, nodes = points.take(order, axis=0), nodes.copy()
    low, high = boxes(ordered, nodes)
    return Tree(ordered, nodes, splits.copy(), low, high, n_axes, depth), order


@inner_kernel
def push_children(tree: Tree, node: int, here: Floats, stack: Ints, height: int) -> int:
    """Put a node's children on a stack, the one on this point's side on top. Returns its height."""
    child, to_right = tree.nodes[node, CHILD], here[tree.nodes[node, AXIS]] >= tree.splits[node]
    stack[height], stack[height + 1] = child + 1 - to_right, child + to_right
    return height + 2


def leaves_of(tree: Tree) -> Ints:
    """Each point's leaf."""
    leaves = np.flatnonzero(tree.nodes[:, CHILD] == 0)
    leaves = leaves[np.argsort(tree.nodes[leaves, FIRST])]
    return np.repeat(leaves, tree.nodes[leaves, LAST] - tree.nodes[leaves, FIRST])


@kernel
def _split(
    points: Floats, order: Ints, n_axes: int, edges: Ints, leaf_size: int
) -> tuple[Ints, Floats, int]:
    """Cut the most variable axis at its mean, which also parts the levels of an indicator."""
    n_nodes = len(edges) - 1
    nodes = np.empty((n_nodes + 2 * len(order), 5), dtype=np.int64)
    splits = np.empty(len(nodes))
    depths = np.empty(len(nodes), dtype=np.int64)
    for root in range(n_nodes):
        nodes[root, FIRST], nodes[root, LAST] = edges[root], edges[root + 1]
        nodes[root, PARENT], depths[root] = -1, 0
    sums, squares = np.empty(n_axes), np.empty(n_axes)
    node, deepest = -1, 0
    while node + 1 < n_nodes:
        node += 1
        first, last = nodes[node, FIRST], nodes[node, LAST]
        nodes[node, CHILD], nodes[node, AXIS], splits[node] = 0, 0, 0.0
        if last - first <= leaf_size:
            continue
        for axis in range(n_axes):
            sums[axis], squares[axis] = 0.0, 0.0
        anchor, n_sampled = np.uint64(order[first]), 0
        for entry in range(first, last, max((last - first) // SAMPLED, 1)):
            n_sampled += 1
            sampled = np.uint64(order[entry])
            for axis in range(n_axes):
                gap = points[sampled, axis] - points[anchor, axis]
                sums[axis] += gap
                squares[axis] += gap * gap
        widest, most = 0, 0.0
        for axis in range(n_axes):
            scatter = squares[axis] - sums[axis] * sums[axis] / n_sampled
            if scatter > most:
                widest, most = axis, scatter
        split = points[anchor, widest] + sums[widest] / n_sampled
        middle = first
        # Swapping every time is quicker than a branch that cannot be foreseen.
        for place in range(np.uint64(first), np.uint64(last)):
            point = order[place]
            order[place], order[np.uint64(middle)] = order[np.uint64(middle)], point
            middle += points[np.uint64(point), np.uint64(widest)] < split
        if not first < middle < last:
            middle = (first + last) // 2
        nodes[node, CHILD], nodes[node, AXIS], splits[node] = n_nodes, widest, split
        left, right = n_nodes, n_nodes + 1
        nodes[left, FIRST], nodes[left, LAST], nodes[left, PARENT] = first, middle, node
        nodes[right, FIRST], nodes[right, LAST], nodes[right, PARENT] = middle, last, node
        depths[left] = depths[right] = deepest = depths[node] + 1
        n_nodes += 2
    return nodes[:n_nodes], splits[:n_nodes], deepest


def boxes(points: Floats, nodes: Ints) -> tuple[Floats, Floats]:
    """The least and the greatest of each column under each node."""
    return _boxes(_read_only(points), nodes)


@kernel
def _boxes(points: Floats, nodes: Ints) -> tuple[Floats, Floats]:
    low, high = np.empty((len(nodes), points.shape[1])), np.empty((len(nodes), points.shape[1]))
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        if child:
            for column in range(points.shape[1]):
                low[node, column] = min(low[child, column], low[child + 1, column])
                high[node, column] = max(high[child, column], high[child + 1, column])
            continue
        least, most = low[node], high[node]
        for column in range(points.shape[1]):
            least[column], most[column] = np.inf, -np.inf
        for point in range(np.uint64(nodes[node, FIRST]), np.uint64(nodes[node, LAST])):
            for column in range(points.shape[1]):
                least[column] = min(least[column], points[point, column])
                most[column] = max(most[column], points[point, column])
    return low, high


def extent(points: Floats) -> tuple[Floats, Floats]:
    """Each column's least and greatest value."""
    low, high = boxes(points, np.array([[0, len(points), 0, 0, -1]]))
    return low[0], high[0]


def projected(rows: Floats, centre: Floats, transform: Floats) -> Floats:
    """(rows − centre) @ transform. Unlike BLAS it rounds every row alike, so equal rows stay equal."""
    # The kernel adds four terms for each store, so it may read three rows more.
    factors = np.zeros((len(transform) + 3, transform.shape[1]))
    factors[:-3] = transform
    return _projected(_read_only(rows), centre, factors)


def _read_only(points: Floats) -> Floats:
    """A sample's own arrays are read-only, and a kernel compiles once for each kind."""
    view = np.ascontiguousarray(points).view()
    view.flags.writeable = False
    return view


@kernel
def _projected(rows: Floats, centre: Floats, factors: Floats) -> Floats:
    n_columns, n_axes = len(centre), factors.shape[1]
    result = np.empty((len(rows), n_axes))
    centred, sums = np.zeros((len(factors), ROWS_AT_ONCE)), np.empty(ROWS_AT_ONCE)
    for first in range(0, len(rows), ROWS_AT_ONCE):
        some, out = rows[first : first + ROWS_AT_ONCE], result[first : first + ROWS_AT_ONCE]
        for row in range(len(some)):
            for column in range(n_columns):
                centred[column, row] = some[row, column] - centre[column]
        for axis in range(n_axes):
            for row in range(len(some)):
                sums[row] = 0.0
            for column in range(0, n_columns, 4):
                a, b = factors[column, axis], factors[column + 1, axis]
                c, d = factors[column + 2, axis], factors[column + 3, axis]
                for row in range(len(some) if a or b or c or d else 0):
                    total = sums[row] + centred[column, row] * a + centred[column + 1, row] * b
                    sums[row] = total + centred[column + 2, row] * c + centred[column + 3, row] * d
            for row in range(len(some)):
                out[row, axis] = sums[row]
    return result
