"""Sweeping a tree for each of several metrics, on as many threads as pay."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from genmatch.distance.neighbours.lanes import LANES, TILE_LANES
from genmatch.distance.neighbours.metrics import RADIUS, SLACK, Block, aligned
from genmatch.distance.neighbours.sweep import REACH, Offers, Screen, Tile, in_steps, rounded, sweep
from genmatch.distance.neighbours.tree import Tree, boxes, projected
from genmatch.distance.neighbours.walk import Queries, Shortlists
from genmatch.distance.stopping import OutOfTimeError, never
from genmatch_core.arrays import Floats, Ints, offsets

Found = tuple[Ints, Ints]
Mapper = Callable[[Callable[[int], Found], Sequence[int]], Iterable[Found]]

# Work is counted in products of a query's coordinate and a point's.
LEAST_WORK, LEAST_WORK_FOR_THREADS, WORK_PER_TASK = 4e6, 5e8, 2e9
FEWEST_PER_TASK, MOST_PER_TASK = 4 * LANES, 64 * LANES
MOST_NEEDED = 512
# A query may list this many points beyond four times its need.
SPARE_ROOM = 60
# No square of a larger number is safe in float32.
LARGEST = 1e15
# Whole steps serve from this many axes, unless outliers would leave most points only a few of them.
FEWEST_AXES_IN_STEPS, MOST_OUTLYING = 8, 50
# No norm is longer, so that twice a coordinate fits an int16, and a squared distance an int32.
MOST_STEPS = 16_000


def repays_sweep(n_queries: int, n_points: int, n_terms: int, need: int = 1) -> bool:
    """Whether there is enough work to repay the set-up, for a metric of `n_terms` terms."""
    return n_queries * n_points * n_terms >= LEAST_WORK and need <= MOST_NEEDED


def sweep_cost(tree: Tree, n_queries: int, need: int) -> float:
    """About the most that one sweep takes, in the time of a term of the walk: a nanosecond."""
    n_values = len(tree.points) * tree.n_axes
    return 1e5 + 1.5 * n_values + n_queries * (n_values / 190 + 300 * need)


def no_shortlists(n_queries: int) -> Shortlists:
    return Shortlists(np.zeros(n_queries + 1, dtype=np.int64), np.zeros(0, dtype=np.int64))


def shortlisted(
    tree: Tree,
    queries: Queries,
    offers: Offers,
    block: Block,
    need: int,
    which: Ints,
    map_lanes: Mapper | None = None,
    is_late: Callable[[], bool] = never,
) -> Shortlists:
    """For some queries in rising order, every point that any lane may count among its cheapest.

    Without `map_lanes`, which shares out the lanes, a large sweep shares out its queries.
    """
    work = len(tree.points) * tree.n_axes
    per_task = int(np.clip(WORK_PER_TASK // work, FEWEST_PER_TASK, MOST_PER_TASK)) // LANES * LANES
    is_shared = map_lanes is None and work * len(which) >= LEAST_WORK_FOR_THREADS
    n_threads = numba.config.NUMBA_NUM_THREADS if is_shared else 1
    if is_shared:
        per_task = min(per_task, max(len(which) // (4 * LANES * n_threads), 1) * LANES)
    is_open = not (len(queries.limits) or len(queries.forbidden) or offers.prices.any())
    scouts = bool(is_open and need == 1 and offers.counts.all())

    def for_lane(lane: int) -> Found:
        screen = _screen(tree, queries, block, lane)
        if screen is None:
            return np.zeros_like(which), which[:0]

        def for_share(first: int) -> Found:
            if is_late():
                raise OutOfTimeError
            share, tile = which[first : first + per_task], _new_tile(tree.n_axes, need)
            return sweep(tree, queries, screen, offers, tile, share, scouts)

        with ThreadPoolExecutor(n_threads) as pool:
            firsts = range(0, len(which), per_task)
            shares = pool.map(for_share, firsts) if n_threads > 1 else map(for_share, firsts)
            lengths, points = map(np.concatenate, zip(*shares, strict=True))
        return lengths, points

    found = list((map_lanes or map)(for_lane, range(len(block.ties))))
    lengths = np.zeros(len(queries.points), dtype=np.int64)
    lengths[which], points = found[0] if len(found) == 1 else _merged(found, len(tree.points))
    return Shortlists(offsets(lengths), points)


def _merged(found: list[Found], n_points: int) -> Found:
    """The lanes' lists together, without repeats. A query that lacks one of them gets none."""
    is_complete = np.all([lengths for lengths, _ in found], axis=0)
    firsts = np.arange(len(is_complete)) * n_points
    pairs = np.concatenate([np.repeat(firsts, lengths) + points for lengths, points in found])
    pairs.sort()
    owners, points = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], n_points)
    return np.bincount(owners, minlength=len(firsts)) * is_complete, points[is_complete[owners]]


def _screen(tree: Tree, queries: Queries, block: Block, lane: int) -> Screen | None:
    """One lane's metric, unless its distances are beyond float32."""
    points, seekers, low, high = tree.points, queries.points, tree.low, tree.high
    factor, n_axes = block.exact[lane], tree.n_axes
    if len(factor) < n_axes:
        scale: Floats = np.sqrt(factor[0])
    else:
        scale, origin = np.ones(n_axes), np.zeros(n_axes)
        points, seekers = projected(points, origin, factor), projected(seekers, origin, factor)
        low, high = boxes(points, tree.nodes)
    typical = np.sort(seekers[:: len(seekers) // 16 + 1, :n_axes], axis=0)
    centre = typical[len(typical) // 2]
    table, queried = rounded(points, centre, scale), rounded(seekers, centre, scale)
    squares = [np.einsum("ij,ij->i", one, one) for one in (table, queried)]
    longest = float(max(one.max() for one in squares)) ** 0.5
    if longest >= LARGEST:
        return None
    slack, radius = float(block.ties[lane, SLACK]), float(block.ties[lane, RADIUS])
    step, tables = 0.0, [table, table[0], queried, table[0]]
    usual = float(np.sort(squares[1])[len(seekers) // 2]) ** 0.5
    if n_axes >= FEWEST_AXES_IN_STEPS and MOST_STEPS / LARGEST < longest < MOST_OUTLYING * usual:
        step = longest / MOST_STEPS
        whole = *in_steps(table, step, 1), *in_steps(queried, step, -2)
        tables = [one.view(np.float32) for one in whole]
    return Screen(queried, low, high, centre, scale, slack, radius, step, *tables)


def _new_tile(n_axes: int, need: int) -> Tile:
    room = 4 * need + SPARE_ROOM
    return Tile(
        axes=aligned(n_axes, TILE_LANES),
        pairs=aligned(n_axes, TILE_LANES),
        rows=aligned(REACH + 1, TILE_LANES),
        best=np.empty((TILE_LANES, need)),
        points=np.empty((TILE_LANES, room), dtype=np.int64),
        floors=np.empty((TILE_LANES, room)),
        n_listed=np.empty(TILE_LANES, dtype=np.int64),
    )
