"""Shortlists under one metric: a tile of neighbouring queries, one per lane, goes down the tree together.

The screen is in float32, whose unit of rounding is u. For a query q at distance d from a point,
rounding the coordinates moves d by at most u (2‖q‖ + d), and the sum by (axes + 3) u d more.
Among many axes, coordinates are rounded further to whole steps, which moves d by at most √axes
steps. Its square is then ‖p‖² + ‖q‖² − 2 p·q exactly: a matrix product in 16-bit integers, which is
twice as quick. So the screened and the true distance are each at most the other × stretch + pad.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genmatch.distance.neighbours import lanes
from genmatch.distance.neighbours.lanes import TILE_LANES
from genmatch.distance.neighbours.metrics import Table
from genmatch.distance.neighbours.tree import CHILD, FIRST, LAST, Tree, push_children
from genmatch.distance.neighbours.walk import Queries, beyond_caliper, is_allowed
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel

ROUNDING = 2.0**-24
POINTS_AT_ONCE = 4
MOST_SCOUTED = 256
# The rows of `Tile.rows`. A row for each of the points measured at once comes first.
NORM, PAD, REACH = range(POINTS_AT_ONCE, POINTS_AT_ONCE + 3)

load, spread = lanes.makers(TILE_LANES)


class Screen(NamedTuple):
    """A tree in coordinates where one metric is Euclidean, once they are centred and scaled."""

    queries: Table
    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    slack: float
    radius: float
    step: float  # 0 where coordinates are not whole steps
    points: Table  # with spare rows at the end; in steps, two int16 in each entry
    norms: Table  # in steps, each point's squared norm as an int32
    whole_queries: Table  # in steps, −2 times the queries
    query_norms: Table


class Offers(NamedTuple):
    """How many units each point has, at what price, and the least price under each node."""

    counts: Ints
    prices: Floats
    least_prices: Floats


class Tile(NamedTuple):
    """The queries that are in the lanes, and what each has found so far."""

    axes: Table
    pairs: Table  # from `Screen.whole_queries`
    rows: Table
    best: Floats  # by lane, rising upper bounds on the costs of the needed units
    points: Ints
    floors: Floats  # a lower bound on each listed point's cost
    n_listed: Ints


@inner_kernel
def stretch_of(n_axes: int) -> float:
    return 1 + 2 * (n_axes + 16) * ROUNDING


@inner_kernel
def pad_of(n_axes: int, squared_norm: float, slack: float) -> float:
    """For a query. It also covers ties, and float64's rounding under a full matrix."""
    return 3 * ROUNDING * np.sqrt(squared_norm) + (n_axes + 2) * slack + 1e-15


@inner_kernel
def keep_least(rising: Floats, value: float, count: int) -> None:
    """Put `count` copies of a value among the least so far."""
    for _ in range(min(count, len(rising))):
        if value >= rising[-1]:
            return
        # Rewriting every entry is quicker than a branch that cannot be foreseen.
        carried = -np.inf
        for place in range(len(rising)):
            held = rising[place]
            rising[place] = min(held, max(carried, value))
            carried = held


@kernel
def rounded(points: Floats, centre: Floats, scale: Floats) -> Table:
    """Points centred and scaled, with spare rows."""
    table = np.zeros((len(points) + POINTS_AT_ONCE, len(scale)), dtype=np.float32)
    for point in range(len(points)):
        for axis in range(len(scale)):
            table[point, axis] = (points[point, axis] - centre[axis]) * scale[axis]
    return table


@kernel
def in_steps(table: Table, step: float, factor: int) -> tuple[NDArray[np.int16], NDArray[np.int32]]:
    """Whole steps times a factor, in an even count of columns; and their squared norms."""
    n_points, n_axes = table.shape
    whole = np.zeros((n_points, n_axes + n_axes % 2), dtype=np.int16)
    norms, per_step = np.empty(n_points, dtype=np.int32), np.float32(1 / step)
    for point in range(n_points):
        norm = np.int32(0)
        for axis in range(n_axes):
            steps = np.int32(np.rint(table[point, axis] * per_step))
            whole[point, axis] = steps * factor
            norm = np.int32(norm + steps * steps)
        norms[point] = norm
    return whole, norms


@inner_kernel
def _bound(rows: Table, price: float, stretch: float) -> lanes.LanesType:
    """The most that a squared distance may screen at, for a point of this price to be wanted."""
    left = lanes.minus(load(rows, REACH), spread(price - 4 * ROUNDING * abs(price)))
    root = lanes.multiply_add(left, spread(stretch), load(rows, PAD))
    return lanes.multiply_add(root, lanes.larger(root, spread(1.0e-15)), spread(0.0))


@inner_kernel
def _to_box(screen: Screen, axes: Table, node: int) -> lanes.LanesType:
    total = spread(0.0)
    for axis in range(len(axes)):
        centre, scale, here = screen.centre[axis], screen.scale[axis], load(axes, axis)
        low = spread((screen.low[node, axis] - centre) * scale)
        high = spread((screen.high[node, axis] - centre) * scale)
        gap = lanes.minus(lanes.smaller(lanes.larger(here, low), high), here)
        total = lanes.multiply_add(gap, gap, total)
    return total


@inner_kernel
def add_square(
    total: lanes.LanesType, values: lanes.LanesType, others: lanes.LanesType
) -> lanes.LanesType:
    gap = lanes.minus(values, others)
    return lanes.multiply_add(gap, gap, total)


@inner_kernel
def _from_steps(total: lanes.LanesType, rows: Table, step: float) -> lanes.LanesType:
    squared = lanes.whole_sum(total, load(rows, NORM))
    return lanes.multiply_add(squared, spread(step * step), spread(-0.0))


@inner_kernel
def _next_near(
    screen: Screen, tile: Tile, first: int, last: int, bound: lanes.LanesType, active: int
) -> int:
    """Measure points four at a time, until some lane wants one. Their values stay in `tile.rows`."""
    points, norms, rows, step = screen.points, screen.norms, tile.rows, screen.step
    # The bound in steps, a little widened, on what is summed before the query's own norm.
    scaled = lanes.multiply_add(bound, spread(1.00001 / step**2), spread(1.0))
    scaled = lanes.larger(lanes.smaller(scaled, spread(2.0**30)), spread(-1.0))
    most = lanes.whole_difference(scaled, load(rows, NORM))
    for start in range(first, last, POINTS_AT_ONCE):
        p0, p1 = np.uint64(start), np.uint64(start + 1)
        p2, p3 = np.uint64(start + 2), np.uint64(start + 3)
        if step:
            v0, v1 = spread(norms[p0]), spread(norms[p1])
            v2, v3 = spread(norms[p2]), spread(norms[p3])
            for pair in range(points.shape[1]):
                here = load(tile.pairs, pair)
                v0 = lanes.multiply_add_pairs(here, spread(points[p0, pair]), v0)
                v1 = lanes.multiply_add_pairs(here, spread(points[p1, pair]), v1)
                v2 = lanes.multiply_add_pairs(here, spread(points[p2, pair]), v2)
                v3 = lanes.multiply_add_pairs(here, spread(points[p3, pair]), v3)
            least = lanes.whole_smaller(lanes.whole_smaller(v0, v1), lanes.whole_smaller(v2, v3))
            if not lanes.whole_at_most(least, most) & active:
                continue
            v0, v1 = _from_steps(v0, rows, step), _from_steps(v1, rows, step)
            v2, v3 = _from_steps(v2, rows, step), _from_steps(v3, rows, step)
        else:
            v0 = v1 = v2 = v3 = spread(0.0)
            for axis in range(len(tile.axes)):
                here = load(tile.axes, axis)
                v0 = add_square(v0, here, spread(points[p0, axis]))
                v1 = add_square(v1, here, spread(points[p1, axis]))
                v2 = add_square(v2, here, spread(points[p2, axis]))
                v3 = add_square(v3, here, spread(points[p3, axis]))
            least = lanes.smaller(lanes.smaller(v0, v1), lanes.smaller(v2, v3))
            if not lanes.at_most(least, bound) & active:
                continue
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
def _ceiling(screen: Screen, tile: Tile, lane: int, root: float, price: float) -> float:
    """The most that a point which screens at this distance can cost, or one that ties with it."""
    ceiling = root * stretch_of(len(tile.axes)) + tile.rows[PAD, lane]
    ceiling = (np.sqrt(ceiling * ceiling + screen.radius) if screen.radius else ceiling) + price
    return float(ceiling + 4 * ROUNDING * abs(ceiling))


@inner_kernel
def _list(screen: Screen, tile: Tile, offers: Offers, lane: int, point: int, value: float) -> bool:
    """Add a point to a lane's list, and say whether there is room for another."""
    pad, price, place = tile.rows[PAD, lane], offers.prices[point], tile.n_listed[lane]
    root, stretch = np.sqrt(value), stretch_of(len(tile.axes))
    tile.points[lane, place] = point
    tile.floors[lane, place] = root * (2 - stretch) - pad + price
    tile.n_listed[lane] += 1
    keep_least(tile.best[lane], _ceiling(screen, tile, lane, root, price), offers.counts[point])
    tile.rows[REACH, lane] = tile.best[lane, -1]
    if place + 1 == tile.points.shape[1]:
        _drop_beaten(tile, lane)
    return tile.n_listed[lane] < tile.points.shape[1]


@inner_kernel
def _fill(screen: Screen, tile: Tile, which: Ints) -> None:
    n_axes = len(tile.axes)
    for lane, query in enumerate(which):
        norm = 0.0
        for axis in range(n_axes):
            tile.axes[axis, lane] = screen.queries[query, axis]
            norm += np.float64(screen.queries[query, axis]) ** 2
        if screen.step:
            tile.rows[NORM, lane] = screen.query_norms[query]
            for pair in range(screen.points.shape[1]):
                tile.pairs[pair, lane] = screen.whole_queries[query, pair]
        tile.rows[PAD, lane] = pad_of(n_axes, norm, screen.slack) + 1.01 * n_axes**0.5 * screen.step
        tile.rows[REACH, lane] = np.inf
        tile.n_listed[lane] = 0
        for rank in range(tile.best.shape[1]):
            tile.best[lane, rank] = np.inf


@inner_kernel
def _scout(tree: Tree, screen: Screen, tile: Tile, guide: Floats, count: int, stack: Ints) -> None:
    """Bound each lane's cost by a near point's, so that few points are listed only to be beaten.

    That holds where each needs one unit, and every point is allowed and free.
    """
    nodes, active = tree.nodes, lanes.first_lanes(count)
    least = spread(np.inf)
    # Among few axes the boxes end the look. Among many, only a small share is worth measuring twice.
    n_left = MOST_SCOUTED if screen.step else len(tree.points)
    height = 1
    while height and n_left > 0:
        height -= 1
        node = stack[height]
        if not ~lanes.at_most(least, _to_box(screen, tile.axes, node)) & active:
            continue
        if nodes[node, CHILD]:
            height = push_children(tree, node, guide, stack, height)
            continue
        start = nodes[node, FIRST]
        last = min(nodes[node, LAST], start + n_left)
        n_left -= last - start
        while start < last:
            start = _next_near(screen, tile, start, last, least, active)
            for row in range(min(POINTS_AT_ONCE, last - start)):
                least = lanes.smaller(least, load(tile.rows, row))
            start += POINTS_AT_ONCE
    lanes.store(tile.rows, REACH, least)
    for lane in range(count):
        root = np.sqrt(np.float64(tile.rows[REACH, lane]))
        tile.rows[REACH, lane] = tile.best[lane, 0] = _ceiling(screen, tile, lane, root, 0.0)


@inner_kernel
def _descend(
    tree: Tree,
    queries: Queries,
    screen: Screen,
    offers: Offers,
    tile: Tile,
    which: Ints,
    stack: Ints,
    scouts: bool,
) -> int:
    """List the points for queries of one stratum, and return the lanes that had room for them."""
    nodes, rows, limits, stretch = tree.nodes, tile.rows, queries.limits, stretch_of(tree.n_axes)
    _fill(screen, tile, which)
    has_rules = len(queries.limits) > 0 or len(queries.forbidden) > 0
    # Boxes rule out little among many axes, so fewer of them are tested.
    most_scanned = max(16, tree.n_axes**2)
    active = lanes.first_lanes(len(which))
    guide, root = queries.points[which[len(which) // 2]], queries.strata[which[0]]
    if scouts:
        stack[0] = root
        _scout(tree, screen, tile, guide, len(which), stack)
    stack[0] = root
    height = 1
    while height:
        height -= 1
        node = stack[height]
        price = offers.least_prices[node]
        least = _to_box(screen, tile.axes, node)
        near = active & lanes.at_most(least, _bound(rows, price, stretch))
        for lane in range(len(which) if near and len(limits) else 0):
            if beyond_caliper(tree.low, tree.high, node, queries.points[which[lane]], limits):
                near &= ~(1 << lane)
        if not near or price == np.inf:
            continue
        child, start, last = nodes[node, CHILD], nodes[node, FIRST], nodes[node, LAST]
        if child and last - start > most_scanned:
            height = push_children(tree, node, guide, stack, height)
            continue
        while start < last:
            start = _next_near(screen, tile, start, last, _bound(rows, price, stretch), near)
            for row in range(min(POINTS_AT_ONCE, last - start)):
                point = start + row
                bound = _bound(rows, offers.prices[point], stretch)
                wanted = near & active & lanes.at_most(load(rows, row), bound)
                while wanted and offers.counts[point]:
                    lane = lanes.lowest_lane(wanted)
                    wanted &= wanted - 1
                    if has_rules and not is_allowed(tree, queries, which[lane], point):
                        continue
                    if not _list(screen, tile, offers, lane, point, np.float64(rows[row, lane])):
                        active &= ~(1 << lane)
            start += POINTS_AT_ONCE
    return active


@kernel
def sweep(
    tree: Tree,
    queries: Queries,
    screen: Screen,
    offers: Offers,
    tile: Tile,
    which: Ints,
    scouts: bool,
) -> tuple[Ints, Ints]:
    """How many points each of some queries lists, and those points. Too many ties leave none."""
    lengths = np.zeros(len(which), dtype=np.int64)
    listed = np.empty(len(which) * tile.points.shape[1], dtype=np.int64)
    stack = np.empty(tree.depth + 2, dtype=np.int64)
    first = n_listed = 0
    while first < len(which):
        last, stratum = first, queries.strata[which[first]]
        while last < min(first + TILE_LANES, len(which)) and queries.strata[which[last]] == stratum:
            last += 1
        complete = _descend(tree, queries, screen, offers, tile, which[first:last], stack, scouts)
        for lane in range(last - first):
            if complete >> lane & 1:
                _drop_beaten(tile, lane)
                size = lengths[first + lane] = tile.n_listed[lane]
                floors = tile.floors[lane]
                # Cheapest first, which leaves little to sort later.
                for place in range(size):
                    rank, own = 0, floors[place]
                    for other in range(size):
                        rank += (floors[other] < own) | ((floors[other] == own) & (other < place))
                    listed[n_listed + rank] = tile.points[lane, place]
                n_listed += size
        first = last
    return lengths, listed[:n_listed].copy()
