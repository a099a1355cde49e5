"""Optimal pairs along one axis, such as a propensity score, in the time of a sort.

Go along the axis, a step up for each point of one side and a step down for each of the other.
Some best matching has no pairs that cross, and no single point inside a pair. So both ends of a
pair step between the same two heights, and the points that do form a chain of alternating sides.
A chain of even length pairs them all, and an odd one leaves out whichever saves most.
"""

import numpy as np

from genmatch.distance.assignment.all_pairs import COST_STEPS
from genmatch.distance.neighbours.index import Points
from genmatch.distance.neighbours.tree import extent
from genmatch_core.arrays import Flags, Floats, Ints


def only_axis(points: Points) -> Floats | None:
    """The points' places, if they lie along one of the distance's axes."""
    low, high = extent(points.coordinates)
    spans = (high - low)[: len(low) - len(points.limits)]
    return points.coordinates[:, spans.argmax()] if np.count_nonzero(spans) <= 1 else None


def in_axis_order(points: Points, seekers: Ints, partners: Ints, chosen: Ints) -> Ints:
    """The same units, paired in the order of their only axis, if they have one and rules allow.

    `chosen` has each seeker's row of positions in `partners`, or of −1. Many pairings of those
    units have one total, and rounding would choose among them. This one's longest pair is shortest.
    """
    if len(points.forbidden) or (places := only_axis(points)) is None:
        return chosen

    def order_of(own: Ints) -> Ints:
        return np.lexsort([places[own], points.strata[own]])

    rows, columns = np.flatnonzero(chosen[:, 0] >= 0), np.sort(chosen[chosen >= 0])
    rows, columns = rows[order_of(seekers[rows])], columns[order_of(partners[columns])]
    ordered = chosen.copy()
    ordered[rows] = columns.reshape(len(rows), chosen.shape[1])
    ruled = points.coordinates[:, points.coordinates.shape[1] - len(points.limits) :]
    gaps = np.abs(ruled[partners[ordered[rows]]] - ruled[seekers[rows], None])
    return ordered if (gaps <= points.limits).all() else chosen


def pairs_on_axis(places: Floats, strata: Ints, n_rows: int) -> tuple[Ints, Ints]:
    """The rows and columns of the most and nearest pairs. The first `n_rows` points are the rows.

    The order of the points settles equal totals.
    """
    order = np.lexsort([places, strata])
    # Equal gaps round alike, so that noise does not choose between equally near points.
    gaps = np.diff(places[order], prepend=places[order[0]])
    whole = np.rint(gaps * (COST_STEPS / (np.ptp(places) or 1))).astype(np.int64).cumsum()
    is_row = order < n_rows
    heights = np.where(is_row, 1, -1).cumsum() - is_row
    chained = np.lexsort([heights, strata[order]])
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = (np.diff(heights[chained]) != 0) | (np.diff(strata[order[chained]]) != 0)
    single = chained[_left_out(whole[chained], is_first, order[chained])]
    paired = np.delete(order, single)
    return paired[paired < n_rows], paired[paired >= n_rows] - n_rows


def _left_out(places: Ints, is_first: Flags, ranks: Ints) -> Ints:
    """The point that each odd chain leaves single."""
    starts, chains = np.flatnonzero(is_first), is_first.cumsum() - 1
    turns = np.arange(len(places)) - starts[chains]
    # Leaving out a point two further on uses the first gap between them in place of the second.
    totals = (np.diff(places, prepend=0) * np.where(turns % 2, 1, -1)).cumsum()
    options = np.flatnonzero((turns % 2 == 0) & (np.bincount(chains) % 2 == 1)[chains])
    costs = totals[options] - totals[starts[chains[options]]]
    options = options[np.lexsort([-ranks[options], costs, chains[options]])]
    return options[np.diff(chains[options], prepend=-1) > 0]
