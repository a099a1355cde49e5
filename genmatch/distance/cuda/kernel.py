"""The screening half of the tree walk, in Triton: a warp per query, and a lane per metric.

Triton reads annotations as its own types, so only its constants have them here.
"""

import triton
import triton.language as tl

from genmatch.distance.neighbours import lanes, metrics, tree

LANES = tl.constexpr(lanes.LANES)
STRETCH, PAD = tl.constexpr(metrics.STRETCH), tl.constexpr(metrics.PAD)
FIRST, LAST, CHILD, AXIS = map(tl.constexpr, (tree.FIRST, tree.LAST, tree.CHILD, tree.AXIS))


@triton.jit
def _gap(low, high, here, column):
    """How far a query lies outside an interval."""
    value = tl.load(here + column)
    return tl.minimum(tl.maximum(value, tl.load(low + column)), tl.load(high + column)) - value


@triton.jit
def _is_within(low, high, here, limits, n_axes: tl.constexpr, width: tl.constexpr):
    n_beyond = 0
    for column in tl.static_range(n_axes, width):
        n_beyond += (tl.abs(_gap(low, high, here, column)) > tl.load(limits + column - n_axes)).to(
            tl.int32
        )
    return n_beyond == 0


@triton.jit
def _screened(point, here, screen, n_axes: tl.constexpr, is_full: tl.constexpr):
    total = tl.zeros([LANES], tl.float32)
    for axis in tl.static_range(n_axes):
        gap = tl.load(point + axis) - tl.load(here + axis)
        total += tl.load(screen + axis * LANES) * (gap * gap).to(tl.float32)
    if is_full:
        for one in range(1, n_axes):
            gap = tl.load(point + one) - tl.load(here + one)
            for other in range(one):
                product = gap * (tl.load(point + other) - tl.load(here + other))
                row = n_axes + one * (one - 1) // 2 + other
                total += tl.load(screen + row * LANES) * product.to(tl.float32)
    return total


@triton.jit(do_not_specialize=["n_lanes"])
def shortlist(
    points, nodes, splits, low, high, queries, strata, limits, which,
    screen, floor, margins, n_lanes, stacks, listed, counts, depth,
    n_axes: tl.constexpr, width: tl.constexpr, node_width: tl.constexpr, is_full: tl.constexpr,
    need: tl.constexpr, ranks: tl.constexpr, capacity: tl.constexpr,
):  # fmt: skip
    """List every point that may be among a query's `need` nearest, or tie, in any lane.

    The first walk finds each lane's bound, and the second lists the points within it. It counts
    each point as one unit, which can only lengthen the list.
    """
    slot = tl.program_id(0).to(tl.int64)
    query, lane, rank = tl.load(which + slot), tl.arange(0, LANES), tl.arange(0, ranks)
    here, stack = queries + query * width, stacks + slot * depth
    stretch, pad = tl.load(margins + STRETCH * LANES + lane), tl.load(margins + PAD * LANES + lane)
    best = tl.where(rank[:, None] < need, float("inf"), -1.0) + tl.zeros([ranks, LANES], tl.float32)
    bound = tl.where(lane < n_lanes, float("inf"), float("-inf"))
    n_listed = 0
    for walk in range(2):
        tl.store(stack, tl.load(strata + query))
        height = 1
        while height > 0:
            tl.debug_barrier()
            height -= 1
            node = tl.load(stack + height)
            box_low, box_high, about = (
                low + node * width,
                high + node * width,
                nodes + node * node_width,
            )
            least = tl.zeros([LANES], tl.float32)
            for axis in tl.static_range(n_axes):
                gap = _gap(box_low, box_high, here, axis)
                least += tl.load(floor + axis * LANES + lane) * (gap * gap).to(tl.float32)
            is_near = tl.max((least <= bound).to(tl.int32)) > 0
            if is_near & _is_within(box_low, box_high, here, limits, n_axes, width):
                child = tl.load(about + CHILD)
                if child > 0:
                    to_right = (tl.load(here + tl.load(about + AXIS)) >= tl.load(splits + node)).to(
                        tl.int64
                    )
                    tl.store(stack + height, child + 1 - to_right)
                    tl.store(stack + height + 1, child + to_right)
                    height += 2
                else:
                    for point in range(tl.load(about + FIRST), tl.load(about + LAST)):
                        there = points + point * width
                        value = _screened(there, here, screen + lane, n_axes, is_full)
                        is_hit = tl.max((value <= bound).to(tl.int32)) > 0
                        if is_hit & _is_within(there, there, here, limits, n_axes, width):
                            if walk == 0:
                                is_worst = rank[:, None] == tl.argmax(best, 0)[None, :]
                                best = tl.where(is_worst, tl.minimum(best, value[None, :]), best)
                                bound = tl.minimum(bound, tl.max(best, 0) * stretch + pad)
                            else:
                                tl.store(
                                    listed + slot * capacity + n_listed, point, n_listed < capacity
                                )
                                n_listed += 1
    tl.store(counts + slot, n_listed)
