"""The points that still have units, one per lane, so that a scan measures no others."""

from typing import NamedTuple

import numpy as np

from genmatch.distance.neighbours import lanes
from genmatch.distance.neighbours.lanes import LANES
from genmatch.distance.neighbours.metrics import RADIUS, SLACK, Block, Table, aligned
from genmatch.distance.neighbours.sweep import add_square, keep_least, pad_of, stretch_of
from genmatch.distance.neighbours.tree import FIRST, LAST, PARENT, Tree
from genmatch.distance.neighbours.walk import Queries, is_allowed
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import inner_kernel


class Pool(NamedTuple):
    """Each stratum's free points come first in its run of places. An unused pool has no places."""

    tiles: Table  # for each `LANES` places, a row per axis, in which one metric is Euclidean
    points: Ints  # by place
    places: Ints  # by point
    ends: Ints  # by stratum, the place after its last free point
    here: Floats
    values: Table
    best: Floats
    listed: Ints
    listed_values: Floats


def new_pool(tree: Tree, most_needed: int, is_used: bool) -> Pool:
    n_places, n_strata = len(tree.points) * is_used, (tree.nodes[:, PARENT] < 0).sum() * is_used
    return Pool(
        tiles=aligned((n_places // LANES + 1) * tree.n_axes),
        points=np.empty(n_places, dtype=np.int64),
        places=np.empty(n_places, dtype=np.int64),
        ends=np.empty(n_strata, dtype=np.int64),
        here=np.empty(tree.n_axes),
        values=aligned(1),
        best=np.empty(most_needed),
        listed=np.empty(n_places, dtype=np.int64),
        listed_values=np.empty(n_places),
    )


@inner_kernel
def _locate(pool: Pool, row: Floats, exact: Floats, lane: int) -> None:
    """Leave a row's coordinates under one lane's metric in `pool.here`."""
    n_axes = len(pool.here)
    for column in range(n_axes):
        if exact.shape[1] < n_axes:
            pool.here[column] = row[column] * np.sqrt(exact[lane, 0, column])
            continue
        total = 0.0
        for axis in range(n_axes):
            total += row[axis] * exact[lane, axis, column]
        pool.here[column] = total


@inner_kernel
def fill(pool: Pool, tree: Tree, block: Block, lane: int) -> None:
    """Make every point free, under one lane's metric."""
    n_axes = tree.n_axes
    for stratum in range(len(pool.ends)):
        pool.ends[stratum] = tree.nodes[stratum, LAST]
    for point in range(len(pool.points)):
        pool.points[point] = pool.places[point] = point
        _locate(pool, tree.points[point], block.exact, lane)
        for axis in range(n_axes):
            pool.tiles[point // LANES * n_axes + axis, point % LANES] = pool.here[axis]


@inner_kernel
def set_free(pool: Pool, stratum: int, point: int, is_free: bool) -> None:
    """Move a point across the end of its stratum's free points."""
    place, edge = pool.places[point], pool.ends[stratum] - (not is_free)
    pool.ends[stratum] = edge + is_free
    other, tiles, n_axes = pool.points[edge], pool.tiles, len(pool.here)
    pool.points[place], pool.places[other] = other, place
    pool.points[edge], pool.places[point] = point, edge
    for axis in range(n_axes):
        one = np.uint64(place // LANES * n_axes + axis), np.uint64(place % LANES)
        two = np.uint64(edge // LANES * n_axes + axis), np.uint64(edge % LANES)
        tiles[one], tiles[two] = tiles[two], tiles[one]


@inner_kernel
def scan(
    pool: Pool, tree: Tree, queries: Queries, block: Block, query: int, lane: int, need: int
) -> int:
    """Shortlist a query's `need` nearest free points and their ties in `pool.listed`, and count it."""
    n_axes, here, best = tree.n_axes, pool.here, pool.best[:need]
    _locate(pool, queries.points[query], block.exact, lane)
    norm = 0.0
    for axis in range(n_axes):
        norm += here[axis] * here[axis]
    stretch, pad = stretch_of(n_axes), pad_of(n_axes, norm, block.ties[lane, SLACK])
    # (a + b)² <= a² (1 + t) + b² (1 + 1/t), here with t = 1/256, spares taking roots.
    factor, addend = stretch**4 * (1 + 1 / 256), 2048 * pad**2 + 2 * block.ties[lane, RADIUS]
    for rank in range(need):
        best[rank] = np.inf
    has_rules = len(queries.limits) > 0 or len(queries.forbidden) > 0
    first, last = tree.nodes[queries.strata[query], FIRST], pool.ends[queries.strata[query]]
    bound, n_listed = np.inf, 0
    for tile in range(first // LANES, (last + LANES - 1) // LANES):
        values = lanes.spread(0.0)
        for axis in range(n_axes):
            row = lanes.load(pool.tiles, tile * n_axes + axis)
            values = add_square(values, row, lanes.spread(here[axis]))
        wanted = lanes.at_most(values, lanes.spread(bound))
        if not wanted:
            continue
        wanted &= lanes.first_lanes(last - tile * LANES) & ~lanes.first_lanes(first - tile * LANES)
        lanes.store(pool.values, 0, values)
        while wanted:
            place = lanes.lowest_lane(wanted)
            wanted &= wanted - 1
            point, value = pool.points[tile * LANES + place], np.float64(pool.values[0, place])
            if has_rules and not is_allowed(tree, queries, query, point):
                continue
            pool.listed[n_listed], pool.listed_values[n_listed] = point, value
            n_listed += 1
            keep_least(best, value, 1)
            bound = best[-1] * factor + addend
            wanted &= lanes.at_most(values, lanes.spread(bound))
    n_kept = 0
    for entry in range(n_listed):
        pool.listed[n_kept] = pool.listed[entry]
        n_kept += pool.listed_values[entry] <= bound
    return n_kept
