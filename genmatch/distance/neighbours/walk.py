"""Walking the tree for a block of metrics at once: float32 screens, and float64 decides."""

from typing import NamedTuple

import numpy as np

from genmatch.distance.neighbours import lanes
from genmatch.distance.neighbours.lanes import LANES
from genmatch.distance.neighbours.links import MASK, PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import PAD, STRETCH, Block, Table, tie_cutoff
from genmatch.distance.neighbours.tree import CHILD, FIRST, LAST, Tree, push_children
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel


class Queries(NamedTuple):
    """Points that look for neighbours, and what each is allowed to find."""

    points: Floats
    strata: Ints
    limits: Floats  # the calipers, on the columns past the tree's axes; −∞ where they must differ
    forbidden_starts: Ints
    forbidden: Ints  # each query's forbidden points, in rising order


class Supply(NamedTuple):
    """How many units are available at each point, and under each node."""

    at_point: Ints
    under_node: Ints


class Shortlists(NamedTuple):
    """For each query, points among which all of its neighbours are known to be; or none."""

    starts: Ints
    points: Ints


class Scratch(NamedTuple):
    hits: Ints
    masks: Ints
    distances: Floats
    stack: Ints
    best: Table
    n_terms: Ints  # one count, of the terms that the last walk added up


@kernel
def new_scratch(tree: Tree, need: int) -> Scratch:
    n_points = len(tree.points)
    return Scratch(
        np.empty(n_points, dtype=np.int64),
        np.empty(n_points, dtype=np.int64),
        np.empty(n_points),
        np.empty(tree.depth + 2, dtype=np.int64),
        np.empty((need, LANES), dtype=np.float32),
        np.empty(1, dtype=np.int64),
    )


@inner_kernel
def _screened(
    points: Floats, point: int, here: Floats, n_axes: int, screen: Table
) -> lanes.LanesType:
    """Every lane's squared distance, in float32."""
    total = lanes.spread(0.0)
    for axis in range(n_axes):
        gap = points[np.uint64(point), axis] - here[axis]
        total = lanes.multiply_add(lanes.load(screen, axis), lanes.spread(gap * gap), total)
    if len(screen) > n_axes:
        row = n_axes
        for axis in range(1, n_axes):
            gap = points[np.uint64(point), axis] - here[axis]
            for other in range(axis):
                product = lanes.spread(gap * (points[np.uint64(point), other] - here[other]))
                total = lanes.multiply_add(lanes.load(screen, row), product, total)
                row += 1
    return total


@inner_kernel
def exact_distance(points: Floats, point: int, here: Floats, exact: Floats, lane: int) -> float:
    """One lane's squared distance, in float64."""
    total, n_axes = 0.0, exact.shape[2]
    if exact.shape[1] < n_axes:
        for axis in range(n_axes):
            gap = points[point, axis] - here[axis]
            total += exact[lane, 0, axis] * gap * gap
        return total
    for column in range(n_axes):
        gap = 0.0
        for axis in range(n_axes):
            gap += (points[point, axis] - here[axis]) * exact[lane, axis, column]
        total += gap * gap
    return total


@kernel
def distances_along(points: Floats, ends: Ints, others: Ints, exact: Floats, lane: int) -> Floats:
    """One lane's distance, not squared, between each point and the one listed beside it."""
    distances = np.empty(len(ends))
    for pair in range(len(ends)):
        distances[pair] = exact_distance(points, others[pair], points[ends[pair]], exact, lane)
    return np.sqrt(distances, distances)


@inner_kernel
def beyond_caliper(low: Floats, high: Floats, row: int, here: Floats, limits: Floats) -> bool:
    first = len(here) - len(limits)
    for caliper in range(len(limits)):
        value = here[first + caliper]
        gap = max(low[row, first + caliper] - value, value - high[row, first + caliper])
        if gap > limits[caliper] and (
            limits[caliper] >= 0 or low[row, first + caliper] == value == high[row, first + caliper]
        ):
            return True
    return False


@inner_kernel
def is_allowed(tree: Tree, queries: Queries, query: int, point: int) -> bool:
    """Whether a pair is within the calipers, and is not forbidden."""
    if beyond_caliper(tree.points, tree.points, point, queries.points[query], queries.limits):
        return False
    first, last = queries.forbidden_starts[query], queries.forbidden_starts[query + 1]
    while first < last:
        middle = (first + last) // 2
        if queries.forbidden[middle] == point:
            return False
        first, last = (middle + 1, last) if queries.forbidden[middle] < point else (first, middle)
    return True


@inner_kernel
def find_nearest(
    tree: Tree,
    queries: Queries,
    supply: Supply,
    block: Block,
    scratch: Scratch,
    query: int,
    active: int,
    need: int,
    shortlist: Ints,
) -> int:
    """Find the points that hold each active lane's `need` nearest units, and those that tie.

    They are left in `scratch.hits`, with their lanes in `scratch.masks`; their count is returned.
    A lane that cannot have `need` units gets all that are allowed. A `shortlist` that is not
    empty holds them all, and takes the place of the tree.
    """
    points, nodes, _, low, high, n_axes, _ = tree
    hits, masks, distances, stack, best, _ = scratch
    screen, floor, counts = block.screen, block.floor, supply.at_point
    here, limits = queries.points[query], queries.limits
    stretch, pad = lanes.load(block.margins, STRETCH), lanes.load(block.margins, PAD)
    if len(shortlist) == 1:
        hits[0], masks[0] = shortlist[0], active
        return int(counts[hits[0]] > 0 and is_allowed(tree, queries, query, hits[0]))
    bound = lanes.spread(np.inf)
    for rank in range(need):
        lanes.store(best, rank, bound)

    n_hits = n_terms = 0
    stack[0] = queries.strata[query]
    height = 1
    while height:
        height -= 1
        node = np.uint64(stack[height])
        first, last = 0, len(shortlist)
        if not len(shortlist):
            if supply.under_node[node] == 0 or beyond_caliper(low, high, node, here, limits):
                continue
            n_terms += 2 * n_axes
            least = lanes.spread(0.0)
            for axis in range(n_axes):
                gap = min(max(here[axis], low[node, axis]), high[node, axis]) - here[axis]
                least = lanes.multiply_add(lanes.load(floor, axis), lanes.spread(gap * gap), least)
            if not lanes.at_most(least, bound) & active:
                continue
            if nodes[node, CHILD]:
                height = push_children(tree, np.int64(node), here, stack, height)
                continue
            first, last = nodes[node, FIRST], nodes[node, LAST]
        n_terms += (last - first) * len(screen)
        for entry in range(first, last):
            point = shortlist[entry] if len(shortlist) else entry
            value = _screened(points, point, here, n_axes, screen)
            is_near = lanes.at_most(value, bound) & active
            if not (is_near and counts[point] and is_allowed(tree, queries, query, point)):
                continue
            hits[n_hits] = point
            n_hits += 1
            for _ in range(min(counts[point], need)):
                sinking = value
                for rank in range(need):
                    held = lanes.load(best, rank)
                    lanes.store(best, rank, lanes.smaller(held, sinking))
                    sinking = lanes.larger(held, sinking)
            bound = lanes.multiply_add(lanes.load(best, need - 1), stretch, pad)

    scratch.n_terms[0] = n_terms
    # A lane is settled unless two points are too near its last needed distance for float32.
    last_needed = lanes.load(best, need - 1)
    n_kept = once = unsettled = 0
    for hit in range(n_hits):
        value = _screened(points, hits[hit], here, n_axes, screen)
        mask = lanes.at_most(value, bound) & active
        if mask:
            close = mask & lanes.at_most(last_needed, lanes.multiply_add(value, stretch, pad))
            unsettled |= once & close
            once |= close
            hits[n_kept], masks[n_kept] = hits[hit], mask
            n_kept += 1
    while unsettled:
        lane = lanes.lowest_lane(unsettled)
        unsettled &= unsettled - 1
        for hit in range(n_kept):
            distances[hit] = np.inf
            if masks[hit] >> lane & 1:
                distances[hit] = exact_distance(points, hits[hit], here, block.exact, lane)
        reached, n_units = -1.0, 0
        while n_units < need:
            passed = reached
            reached, n_there = np.inf, 0
            for hit in range(n_kept):
                if passed < distances[hit] < reached:
                    reached, n_there = distances[hit], counts[hits[hit]]
                elif distances[hit] == reached:
                    n_there += counts[hits[hit]]
            n_units += n_there
        cutoff = tie_cutoff(reached, block.ties, lane)
        for hit in range(n_kept):
            if distances[hit] > cutoff:
                masks[hit] &= ~(1 << lane)
    return n_kept


@kernel
def find_links(
    tree: Tree,
    queries: Queries,
    supply: Supply,
    block: Block,
    need: int,
    which: Ints,
    room: int,
    most: int,
    shortlists: Shortlists,
    abandoned: Flags,
) -> tuple[Ints, int, int]:
    """The links from some queries to their nearest points, their count, and the terms added up.

    Those beyond `room` are only counted, and counting stops after `most`.
    """
    scratch = new_scratch(tree, need)
    links = np.empty((min(4 * len(which), room), 3), dtype=np.int64)
    n_links = n_terms = 0
    for query in which:
        listed = shortlists.points[shortlists.starts[query] : shortlists.starts[query + 1]]
        n_hits = find_nearest(
            tree, queries, supply, block, scratch, query, block.active, need, listed
        )
        n_terms += scratch.n_terms[0]
        if len(links) < min(n_links + n_hits, room):
            earlier = links
            links = np.empty((min(2 * (n_links + n_hits), room), 3), dtype=np.int64)
            for link in range(n_links):
                for column in range(3):
                    links[link, column] = earlier[link, column]
        for hit in range(n_hits):
            mask = scratch.masks[hit]
            if mask:
                if n_links < room:
                    links[n_links, SEEKER], links[n_links, PARTNER] = query, scratch.hits[hit]
                    links[n_links, MASK] = mask
                n_links += 1
        if n_links > most or abandoned[0]:
            break
    return links[:n_links], n_links, n_terms


@kernel
def count_allowed(
    tree: Tree, queries: Queries, supply: Supply, which: Ints, enough: int, most: int
) -> Ints:
    """How many units each of some queries may be joined to, whatever the distance.

    A query's count stops at `enough`, and all counting after a total of `most`.
    """
    counts = np.zeros(len(which), dtype=np.int64)
    stack = np.empty(tree.depth + 2, dtype=np.int64)
    total = 0
    for position, query in enumerate(which):
        here = queries.points[query]
        stack[0] = queries.strata[query]
        height = 1
        while height and counts[position] < enough and total <= most:
            height -= 1
            node = stack[height]
            if beyond_caliper(tree.low, tree.high, node, here, queries.limits):
                continue
            if tree.nodes[node, CHILD]:
                height = push_children(tree, node, here, stack, height)
                continue
            for point in range(tree.nodes[node, FIRST], tree.nodes[node, LAST]):
                if is_allowed(tree, queries, query, point):
                    counts[position] += supply.at_point[point]
        total += counts[position]
    return counts
