"""Walking the tree for a block of metrics at once: float32 screens, and float64 decides.

Greedy matching is here too, because it walks the tree again whenever a unit's list runs out.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from fitness.core.arrays import Floats, Ints, kernel
from genmatch.neighbours import lanes
from genmatch.neighbours.lanes import LANES
from genmatch.neighbours.links import MASK, PARTNER, SEEKER
from genmatch.neighbours.metrics import PAD, RADIUS, RELATIVE_TIE, SLACK, STRETCH, Block, Table
from genmatch.neighbours.tree import AXIS, CHILD, FIRST, LAST, PARENT, Tree


class Queries(NamedTuple):
    """Points that look for neighbours, and what each is allowed to find."""

    points: Floats
    strata: Ints
    limits: Floats  # the calipers, on the columns past the tree's axes
    forbidden_starts: Ints
    forbidden: Ints  # each query's forbidden points, in rising order


class Supply(NamedTuple):
    """How many units are available at each point, and under each node."""

    at_point: Ints
    under_node: Ints


class Scratch(NamedTuple):
    hits: Ints
    masks: Ints
    distances: Floats
    stack: Ints
    best: Table


@kernel
def _scratch(tree: Tree, need: int) -> Scratch:
    n_points = len(tree.points)
    return Scratch(
        np.empty(n_points, dtype=np.int64),
        np.empty(n_points, dtype=np.int64),
        np.empty(n_points),
        np.empty(tree.depth + 2, dtype=np.int64),
        np.empty((need, LANES), dtype=np.float32),
    )


@kernel
def _screened(points: Floats, point: int, here: Floats, n_axes: int, screen: Table) -> Any:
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


@kernel
def _exact(points: Floats, point: int, here: Floats, exact: Floats, lane: int) -> float:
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
        distances[pair] = np.sqrt(_exact(points, others[pair], points[ends[pair]], exact, lane))
    return distances


@kernel
def _cutoff(distance: float, ties: Floats, lane: int) -> float:
    """The largest squared distance that ties with this one."""
    return (np.sqrt(distance) * (1 + RELATIVE_TIE) + ties[lane, SLACK]) ** 2 + ties[lane, RADIUS]


@kernel
def _beyond_caliper(low: Floats, high: Floats, row: int, here: Floats, limits: Floats) -> bool:
    first = len(here) - len(limits)
    for caliper in range(len(limits)):
        value = here[first + caliper]
        gap = max(low[row, first + caliper] - value, value - high[row, first + caliper])
        if gap > limits[caliper]:
            return True
    return False


@kernel
def _is_listed(rising: Ints, first: int, last: int, value: int) -> bool:
    while first < last:
        middle = (first + last) // 2
        if rising[middle] == value:
            return True
        if rising[middle] < value:
            first = middle + 1
        else:
            last = middle
    return False


@kernel
def _nearest(
    tree: Tree,
    queries: Queries,
    supply: Supply,
    block: Block,
    scratch: Scratch,
    query: int,
    active: int,
    need: int,
) -> int:
    """Find the points that hold each active lane's `need` nearest units, and those that tie.

    They are left in `scratch.hits`, with their lanes in `scratch.masks`; their count is returned.
    A lane that cannot have `need` units gets all that are allowed.
    """
    points, nodes, splits, low, high, n_axes, _ = tree
    hits, masks, distances, stack, best = scratch
    exact, ties, screen, floor, margins, _ = block
    counts, under_node = supply
    here, limits, forbidden = queries.points[query], queries.limits, queries.forbidden
    first_banned, last_banned = queries.forbidden_starts[query], queries.forbidden_starts[query + 1]
    stretch, pad = lanes.load(margins, STRETCH), lanes.load(margins, PAD)
    bound = lanes.spread(np.inf)
    for rank in range(need):
        lanes.store(best, rank, bound)

    n_hits, height, stack[0] = 0, 1, queries.strata[query]
    while height:
        height -= 1
        node = np.uint64(stack[height])
        if under_node[node] == 0 or _beyond_caliper(low, high, node, here, limits):
            continue
        least = lanes.spread(0.0)
        for axis in range(n_axes):
            gap = min(max(here[axis], low[node, axis]), high[node, axis]) - here[axis]
            least = lanes.multiply_add(lanes.load(floor, axis), lanes.spread(gap * gap), least)
        if not lanes.at_most(least, bound) & active:
            continue
        child = nodes[node, CHILD]
        if child:
            to_right = here[nodes[node, AXIS]] >= splits[node]
            stack[height], stack[height + 1] = child + 1 - to_right, child + to_right
            height += 2
            continue
        for point in range(nodes[node, FIRST], nodes[node, LAST]):
            value = _screened(points, point, here, n_axes, screen)
            if (
                not lanes.at_most(value, bound) & active
                or counts[point] == 0
                or _beyond_caliper(points, points, point, here, limits)
                or _is_listed(forbidden, first_banned, last_banned, point)
            ):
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

    # A lane is settled unless two points are too near its last needed distance for float32.
    last_needed, n_kept, once, unsettled = lanes.load(best, need - 1), 0, 0, 0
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
            in_lane = masks[hit] >> lane & 1
            distances[hit] = _exact(points, hits[hit], here, exact, lane) if in_lane else np.inf
        reached, n_units = -1.0, 0
        while n_units < need:
            passed, reached, n_there = reached, np.inf, 0
            for hit in range(n_kept):
                if passed < distances[hit] < reached:
                    reached, n_there = distances[hit], counts[hits[hit]]
                elif distances[hit] == reached:
                    n_there += counts[hits[hit]]
            n_units += n_there
        cutoff = _cutoff(reached, ties, lane)
        for hit in range(n_kept):
            if distances[hit] > cutoff:
                masks[hit] &= ~(1 << lane)
    return n_kept


@kernel
def find_links(
    tree: Tree, queries: Queries, supply: Supply, block: Block, need: int, which: Ints, most: int
) -> Ints:
    """The links from some queries to their nearest points. It stops early after `most` links."""
    scratch = _scratch(tree, need)
    links, n_links = np.empty((4 * len(which), 3), dtype=np.int64), 0
    for query in which:
        n_hits = _nearest(tree, queries, supply, block, scratch, query, block.active, need)
        if n_links + n_hits > len(links):
            earlier, links = links, np.empty((2 * (n_links + n_hits), 3), dtype=np.int64)
            for link in range(n_links):
                for column in range(3):
                    links[link, column] = earlier[link, column]
        for hit in range(n_hits):
            mask = scratch.masks[hit]
            if mask:
                links[n_links, SEEKER], links[n_links, PARTNER] = query, scratch.hits[hit]
                links[n_links, MASK] = mask
                n_links += 1
        if n_links > most:
            break
    return links[:n_links]


class Units(NamedTuple):
    """The units behind the queries and points, for matching without replacement."""

    queries: Ints  # each seeker's query, in the order in which seekers win ties
    starts: Ints  # point p holds the partners `starts[p]` up to `starts[p + 1]`
    ranks: Ints  # the order in which partners win ties, rising within a point
    leaves: Ints  # each point's leaf


class Shortlists(NamedTuple):
    """Each query's nearest points before any is taken."""

    starts: Ints
    points: Ints
    distances: Floats


@kernel
def _shortlists(tree: Tree, queries: Queries, block: Block, links: Ints, lane: int) -> Shortlists:
    starts = np.zeros(len(queries.points) + 1, dtype=np.int64)
    points, distances, n_listed = np.empty(len(links), dtype=np.int64), np.empty(len(links)), 0
    link = 0
    for query in range(len(queries.points)):
        here = queries.points[query]
        while link < len(links) and links[link, SEEKER] == query:
            if links[link, MASK] >> lane & 1:
                points[n_listed] = links[link, PARTNER]
                distances[n_listed] = _exact(tree.points, points[n_listed], here, block.exact, lane)
                n_listed += 1
            link += 1
        starts[query + 1] = n_listed
    return Shortlists(starts, points, distances)


@kernel
def _choose(
    points: Ints,
    distances: Floats,
    first: int,
    last: int,
    counts: Ints,
    starts: Ints,
    ranks: Ints,
    ties: Floats,
    lane: int,
) -> tuple[int, float]:
    """Of some points, the nearest with a unit left (−1 if none), and the least distance."""
    least = np.inf
    for entry in range(first, last):
        if counts[points[entry]]:
            least = min(least, distances[entry])
    chosen, chosen_rank, cutoff = -1, 0, _cutoff(least, ties, lane)
    for entry in range(first, last):
        point = points[entry]
        if distances[entry] <= cutoff and counts[point]:
            rank = ranks[starts[point + 1] - counts[point]]
            if chosen < 0 or rank < chosen_rank:
                chosen, chosen_rank = point, rank
    return chosen, least


@kernel
def _adjust(nodes: Ints, leaves: Ints, supply: Supply, point: int, change: int) -> None:
    supply.at_point[point] += change
    node = leaves[point]
    while node >= 0:
        supply.under_node[node] += change
        node = nodes[node, PARENT]


@kernel
def match_greedily(
    tree: Tree,
    queries: Queries,
    full_supply: Supply,
    block: Block,
    units: Units,
    links: Ints,
    lane: int,
    n_matches: int,
    closest_first: bool,
) -> Ints:
    """Each seeker's partners under one lane's metric, or a row of −1. No partner is used twice.

    With `closest_first` the closest free pair is joined until none is left. Seekers that are
    still short then give their partners back. In a last round, which is the only one otherwise,
    each waiting seeker in turn takes its nearest free partners, or none if there are too few.
    """
    supply = Supply(full_supply.at_point.copy(), full_supply.under_node.copy())
    listed_starts, listed, listed_distances = _shortlists(tree, queries, block, links, lane)
    scratch, counts, ties = _scratch(tree, 1), supply.at_point, block.ties
    seeker_queries, starts, ranks, leaves = units
    n_seekers = len(seeker_queries)
    taken = np.full((n_seekers, n_matches), -1, dtype=np.int64)
    n_taken = np.zeros(n_seekers, dtype=np.int64)

    def nearest_free(seeker: int) -> tuple[int, float]:
        query = seeker_queries[seeker]
        first, last = listed_starts[query], listed_starts[query + 1]
        choice = _choose(listed, listed_distances, first, last, counts, starts, ranks, ties, lane)
        if choice[0] >= 0 or first == last:
            return choice
        hits, distances = scratch.hits, scratch.distances
        n_hits = _nearest(tree, queries, supply, block, scratch, query, 1 << lane, 1)
        for hit in range(n_hits):
            distances[hit] = _exact(
                tree.points, hits[hit], queries.points[query], block.exact, lane
            )
        return _choose(hits, distances, 0, n_hits, counts, starts, ranks, ties, lane)

    def take(seeker: int, point: int) -> None:
        taken[seeker, n_taken[seeker]] = point
        n_taken[seeker] += 1
        _adjust(tree.nodes, leaves, supply, point, -1)

    def give_back(seeker: int) -> None:
        for slot in range(n_taken[seeker]):
            _adjust(tree.nodes, leaves, supply, taken[seeker, slot], 1)
        n_taken[seeker] = 0

    # A key is the seeker's distance when it last looked, and taking partners only raises that.
    waiting = [(-1.0, seeker) for seeker in range(n_seekers if closest_first else 0)]
    order = [(0, 0) for _ in range(0)]
    while waiting:
        level = _cutoff(waiting[0][0], ties, lane) if waiting[0][0] >= 0 else -1.0
        tied = [heapq.heappop(waiting)[1]]
        while waiting and waiting[0][0] <= level:
            heapq.heappush(tied, heapq.heappop(waiting)[1])
        while tied:
            seeker = heapq.heappop(tied)
            while n_taken[seeker] < n_matches:
                point, distance = nearest_free(seeker)
                if point < 0:
                    break
                if distance > level:
                    heapq.heappush(waiting, (distance, seeker))
                    break
                order.append((seeker, n_taken[seeker]))
                take(seeker, point)

    completed = n_taken == n_matches
    for seeker in range(n_seekers):
        if not completed[seeker]:
            give_back(seeker)
    order = [turn for turn in order if completed[turn[0]]]
    for seeker in range(n_seekers if n_matches > 1 or not closest_first else 0):
        while n_taken[seeker] < n_matches:
            point, _ = nearest_free(seeker)
            if point < 0:
                give_back(seeker)
                break
            order.append((seeker, n_taken[seeker]))
            take(seeker, point)

    partners = np.full((n_seekers, n_matches), -1, dtype=np.int64)
    next_partner = starts.copy()
    for seeker, slot in order:
        if n_taken[seeker]:
            partners[seeker, slot] = next_partner[taken[seeker, slot]]
            next_partner[taken[seeker, slot]] += 1
    return partners
