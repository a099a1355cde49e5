"""Shortlists under one metric: 64 neighbouring queries, one per lane, go down the tree together.

The screen is in float32, whose unit of rounding is u. For a query q at distance d from a point,
rounding the coordinates moves d by at most u (2‖q‖ + d). Among many axes the squared distance is
found as a matrix product, ‖p‖² + ‖q‖² − 2 p·q, which is off by at most (axes + 8) u (2‖q‖ + d)².
So the screened and the true square are each at most the other × stretch + pad.
"""

from typing import NamedTuple

import numpy as np

from genmatch.distance.neighbours import lanes
from genmatch.distance.neighbours.lanes import LANES
from genmatch.distance.neighbours.metrics import RADIUS, SLACK, Table
from genmatch.distance.neighbours.tree import AXIS, CHILD, FIRST, LAST, Tree
from genmatch.distance.neighbours.walk import Queries, beyond_caliper, is_allowed
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel

ROUNDING = 2.0**-24
# From this many axes, distances are matrix products. Among fewer, neighbours are too close for that.
FEWEST_MULTIPLIED = 9
POINTS_AT_ONCE = 4
# The rows of `Tile.rows`. A row for each of the points measured at once comes first.
NORM, PAD, REACH = range(POINTS_AT_ONCE, POINTS_AT_ONCE + 3)


class Screen(NamedTuple):
    """A tree in coordinates where one metric is Euclidean, once they are centred and scaled."""

    queries: Floats
    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    points: Table  # already centred and scaled, with spare rows at the end
    norms: Table
    tie_pad: float


class Offers(NamedTuple):
    """How many units each point has, at what price, and the least price under each node."""

    counts: Ints
    prices: Floats
    least_prices: Floats


class Tile(NamedTuple):
    """The queries that are in the lanes, and what each has found so far."""

    axes: Table
    doubled: Table  # the axes times −2
    rows: Table
    best: Floats  # by lane, rising upper bounds on the costs of the needed units
    points: Ints
    floors: Floats  # a lower bound on each listed point's cost
    n_listed: Ints


@inner_kernel
def margins(n_axes: int, norm: float, multiplies: bool) -> tuple[float, float]:
    """The stretch and the pad for a query of this squared norm."""
    error = (n_axes + 8) * ROUNDING
    if multiplies:
        return 1 + 16 * error, 12 * error * norm + 1e-30
    # (a + b)² <= a² (1 + t) + b² (1 + 1/t), here with t = 1/256.
    return (1 + 1 / 256) * (1 + 16 * error), 2048 * ROUNDING**2 * norm + 1e-30


@inner_kernel
def tie_pad(ties: Floats, lane: int, n_axes: int) -> float:
    """Covers the points that tie with a neighbour, and float64's rounding under a full matrix."""
    return 4e6 * (n_axes * ties[lane, SLACK]) ** 2 + 1.1 * ties[lane, RADIUS]


@inner_kernel
def keep_least(rising: Floats, value: float, count: int) -> None:
    """Put `count` copies of a value among the least so far."""
    for _ in range(min(count, len(rising))):
        if value >= rising[-1]:
            return
        place = np.uint64(len(rising) - 1)
        while place and rising[place - np.uint64(1)] > value:
            rising[place] = rising[place - np.uint64(1)]
            place -= np.uint64(1)
        rising[place] = value


@kernel
def rounded(points: Floats, centre: Floats, scale: Floats) -> tuple[Table, Table]:
    """`Screen.points` and their squared norms."""
    table = np.zeros((len(points) + POINTS_AT_ONCE, len(scale)), dtype=np.float32)
    norms = np.zeros(len(table), dtype=np.float32)
    for point in range(len(points)):
        for axis in range(len(scale)):
            table[point, axis] = (points[point, axis] - centre[axis]) * scale[axis]
    for first in range(0, len(points), LANES):
        for axis in range(len(scale)):
            for point in range(np.uint64(first), np.uint64(min(first + LANES, len(points)))):
                norms[point] += table[point, axis] * table[point, axis]
    return table, norms


@inner_kernel
def _bound(rows: Table, price: float, stretch: float) -> lanes.LanesType:
    """The most that a point of this price may screen at, and still be wanted."""
    left = lanes.minus(lanes.load(rows, REACH), lanes.spread(price - 4 * ROUNDING * abs(price)))
    size = lanes.larger(left, lanes.minus(lanes.spread(0.0), left))
    stretched = lanes.multiply_add(size, lanes.spread(stretch), lanes.spread(0.0))
    return lanes.multiply_add(left, stretched, lanes.load(rows, PAD))


@inner_kernel
def _to_box(screen: Screen, axes: Table, node: int) -> lanes.LanesType:
    total = lanes.spread(0.0)
    for axis in range(len(axes)):
        centre, scale, here = screen.centre[axis], screen.scale[axis], lanes.load(axes, axis)
        low = lanes.spread((screen.low[node, axis] - centre) * scale)
        high = lanes.spread((screen.high[node, axis] - centre) * scale)
        gap = lanes.minus(lanes.smaller(lanes.larger(here, low), high), here)
        total = lanes.multiply_add(gap, gap, total)
    return total


@inner_kernel
def add_square(total: lanes.LanesType, values: lanes.LanesType, value: float) -> lanes.LanesType:
    gap = lanes.minus(values, lanes.spread(value))
    return lanes.multiply_add(gap, gap, total)


@inner_kernel
def _next_near(screen: Screen, tile: Tile, first: int, last: int, bound: Table, active: int) -> int:
    """Measure points four at a time, until some lane wants one. Their values stay in `tile.rows`."""
    points, norms, rows = screen.points, screen.norms, tile.rows
    for start in range(first, last, POINTS_AT_ONCE):
        p0, p1 = np.uint64(start), np.uint64(start + 1)
        p2, p3 = np.uint64(start + 2), np.uint64(start + 3)
        if len(tile.axes) >= FEWEST_MULTIPLIED:
            own = lanes.load(rows, NORM)
            v0, v1 = (
                lanes.minus(own, lanes.spread(-norms[p0])),
                lanes.minus(own, lanes.spread(-norms[p1])),
            )
            v2, v3 = (
                lanes.minus(own, lanes.spread(-norms[p2])),
                lanes.minus(own, lanes.spread(-norms[p3])),
            )
            for axis in range(len(tile.axes)):
                here = lanes.load(tile.doubled, axis)
                v0 = lanes.multiply_add(here, lanes.spread(points[p0, axis]), v0)
                v1 = lanes.multiply_add(here, lanes.spread(points[p1, axis]), v1)
                v2 = lanes.multiply_add(here, lanes.spread(points[p2, axis]), v2)
                v3 = lanes.multiply_add(here, lanes.spread(points[p3, axis]), v3)
        else:
            v0 = v1 = v2 = v3 = lanes.spread(0.0)
            for axis in range(len(tile.axes)):
                here = lanes.load(tile.axes, axis)
                v0 = add_square(v0, here, points[p0, axis])
                v1 = add_square(v1, here, points[p1, axis])
                v2 = add_square(v2, here, points[p2, axis])
                v3 = add_square(v3, here, points[p3, axis])
        least = lanes.smaller(lanes.smaller(v0, v1), lanes.smaller(v2, v3))
        if lanes.at_most(least, bound) & active:
            lanes.store(rows, 0, v0)
            lanes.store(rows, 1, v1)
            lanes.store(rows, 2, v2)
            lanes.store(rows, 3, v3)
            return start
    return last


@inner_kernel
def _drop_beaten(tile: Tile, lane: int) -> None:
    n_kept = 0
    for place in range(tile.n_listed[lane]):
        tile.points[lane, n_kept] = tile.points[lane, place]
        tile.floors[lane, n_kept] = tile.floors[lane, place]
        n_kept += tile.floors[lane, place] <= tile.best[lane, -1]
    tile.n_listed[lane] = n_kept


@inner_kernel
def _list(tile: Tile, offers: Offers, lane: int, point: int, value: float, stretch: float) -> bool:
    """Add a point to a lane's list, and say whether there is room for another."""
    pad, price, place = tile.rows[PAD, lane], offers.prices[point], tile.n_listed[lane]
    tile.points[lane, place] = point
    tile.floors[lane, place] = np.sqrt(max(value - pad, 0.0) / stretch) + price
    tile.n_listed[lane] += 1
    ceiling = np.sqrt(max(value, 0.0) * stretch + pad) + price
    keep_least(tile.best[lane], ceiling + 4 * ROUNDING * abs(ceiling), offers.counts[point])
    tile.rows[REACH, lane] = tile.best[lane, -1]
    if place + 1 == tile.points.shape[1]:
        _drop_beaten(tile, lane)
    return tile.n_listed[lane] < tile.points.shape[1]


@inner_kernel
def _fill(screen: Screen, tile: Tile, which: Ints) -> float:
    """Put queries in the lanes, and return the stretch."""
    n_axes, stretch = len(tile.axes), 1.0
    for lane, query in enumerate(which):
        norm = 0.0
        for axis in range(n_axes):
            value = (screen.queries[query, axis] - screen.centre[axis]) * screen.scale[axis]
            tile.axes[axis, lane], tile.doubled[axis, lane] = value, -2 * value
            norm += value * value
        stretch, pad = margins(n_axes, norm, n_axes >= FEWEST_MULTIPLIED)
        tile.rows[NORM, lane] = norm
        tile.rows[PAD, lane] = min(pad + screen.tie_pad, 1e37)
        tile.rows[REACH, lane] = np.inf
        tile.n_listed[lane] = 0
        for rank in range(tile.best.shape[1]):
            tile.best[lane, rank] = np.inf
    return stretch


@inner_kernel
def _descend(
    tree: Tree,
    queries: Queries,
    screen: Screen,
    offers: Offers,
    tile: Tile,
    which: Ints,
    stack: Ints,
) -> int:
    """List the points for queries of one stratum, and return the lanes that had room for them."""
    nodes, rows, stretch = tree.nodes, tile.rows, _fill(screen, tile, which)
    has_rules = len(queries.limits) > 0 or len(queries.forbidden) > 0
    # Boxes rule out little among many axes, so fewer of them are tested.
    most_scanned = max(16, tree.n_axes**2)
    active = lanes.first_lanes(len(which))
    guide = which[len(which) // 2]
    stack[0] = queries.strata[guide]
    height = 1
    while height:
        height -= 1
        node = stack[height]
        price = offers.least_prices[node]
        near = active & lanes.at_most(
            _to_box(screen, tile.axes, node), _bound(rows, price, stretch)
        )
        for lane in range(len(which) if near and len(queries.limits) else 0):
            if beyond_caliper(
                tree.low, tree.high, node, queries.points[which[lane]], queries.limits
            ):
                near &= ~(1 << lane)
        if not near or price == np.inf:
            continue
        child, start, last = nodes[node, CHILD], nodes[node, FIRST], nodes[node, LAST]
        if child and last - start > most_scanned:
            to_right = queries.points[guide, nodes[node, AXIS]] >= tree.splits[node]
            stack[height], stack[height + 1] = child + 1 - to_right, child + to_right
            height += 2
            continue
        while start < last:
            start = _next_near(screen, tile, start, last, _bound(rows, price, stretch), near)
            for row in range(min(POINTS_AT_ONCE, last - start)):
                point = start + row
                bound = _bound(rows, offers.prices[point], stretch)
                wanted = near & active & lanes.at_most(lanes.load(rows, row), bound)
                while wanted and offers.counts[point]:
                    lane = lanes.lowest_lane(wanted)
                    wanted &= wanted - 1
                    if has_rules and not is_allowed(tree, queries, which[lane], point):
                        continue
                    if not _list(tile, offers, lane, point, np.float64(rows[row, lane]), stretch):
                        active &= ~(1 << lane)
            start += POINTS_AT_ONCE
    return active


@kernel
def sweep(
    tree: Tree, queries: Queries, screen: Screen, offers: Offers, tile: Tile, which: Ints
) -> tuple[Ints, Ints]:
    """How many points each of some queries lists, and those points. Too many ties leave none."""
    lengths = np.zeros(len(which), dtype=np.int64)
    listed = np.empty(len(which) * tile.points.shape[1], dtype=np.int64)
    stack = np.empty(tree.depth + 2, dtype=np.int64)
    first = n_listed = 0
    while first < len(which):
        last, stratum = first, queries.strata[which[first]]
        while last < min(first + LANES, len(which)) and queries.strata[which[last]] == stratum:
            last += 1
        complete = _descend(tree, queries, screen, offers, tile, which[first:last], stack)
        for lane in range(last - first):
            if complete >> lane & 1:
                _drop_beaten(tile, lane)
                lengths[first + lane] = tile.n_listed[lane]
                for place in range(tile.n_listed[lane]):
                    listed[n_listed] = tile.points[lane, place]
                    n_listed += 1
        first = last
    return lengths, listed[:n_listed].copy()
