"""Optimal pairs along one axis, such as a propensity score, in the time of a sort.

Go along the axis, a step up for each point of one side and a step down for each of the other.
Some best matching has no pairs that cross, and no single point inside a pair. So both ends of a
pair step between the same two heights, and the points that do form a chain of alternating sides.
A chain of even length pairs them all, and an odd one leaves out whichever saves most.
"""

import numpy as np

from genmatch.distance.assignment.all_pairs import COST_STEPS
from genmatch_core.arrays import Flags, Floats, Ints


def pairs_on_axis(places: Floats, strata: Ints, n_rows: int) -> tuple[Ints, Ints]:
    """The rows and columns of the most and nearest pairs. The first `n_rows` points are the rows.

    The order of the points settles equal totals. Those that are chosen are paired in the order of
    the axis, which has the same total and also the least longest distance.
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
