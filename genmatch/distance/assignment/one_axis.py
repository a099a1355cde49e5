"""Optimal pairs along one axis, such as a propensity score, in the time of a sort.

Go along the axis, a step up for each point of one side and a step down for each of the other.
Some best matching has no pairs that cross, and no single point inside a pair. So both ends of a
pair step between the same two heights, and the points that do form a chain of alternating sides.
A chain of even length pairs them all, and an odd one leaves out whichever saves most.
"""

from dataclasses import replace

import numpy as np

from genmatch.distance.assignment.all_pairs import COST_STEPS
from genmatch.distance.neighbours.index import Points
from genmatch.distance.neighbours.tree import extent
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import kernel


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
    is_row = order < n_rows
    heights = np.where(is_row, 1, -1).cumsum() - is_row
    chained = np.lexsort([heights, strata[order]])
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = (np.diff(heights[chained]) != 0) | (np.diff(strata[order[chained]]) != 0)
    single = chained[_left_out(_whole_places(places[order])[chained], is_first, order[chained])]
    paired = np.delete(order, single)
    return paired[paired < n_rows], paired[paired >= n_rows] - n_rows


def _whole_places(places: Floats) -> Ints:
    """Equal gaps round alike, so that noise does not choose between equally near points."""
    gaps = np.diff(places, prepend=places[0])
    return np.rint(gaps * (COST_STEPS / (np.ptp(places) or 1))).astype(np.int64).cumsum()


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


def split_by_scarcity(points: Points, rows: Ints, columns: Ints) -> Points:
    """Under one caliper, a stratum of their own for the stretches in which columns run out.

    No matching with the most pairs joins such a stretch to the rest (Dulmage and Mendelsohn).
    """
    strata, values = points.strata, points.coordinates[:, -1].copy()
    ends = (side[np.lexsort([values[side], strata[side]])] for side in (rows, columns))
    return replace(points, strata=2 * strata + _is_scarce(strata, values, points.limits[0], *ends))


@kernel
def _is_scarce(strata: Ints, values: Floats, limit: float, rows: Ints, columns: Ints) -> Flags:
    """Each row takes the lowest free column. One that finds none marks all since the last spare."""
    is_scarce = np.zeros(len(strata), dtype=np.bool_)
    free = first_row = first_column = 0
    for turn, row in enumerate(rows):
        is_paired = False
        while free < len(columns) and not is_paired:
            place = strata[columns[free]] - strata[row], values[columns[free]] - values[row]
            if place > (0, limit):
                break
            free, is_paired = free + 1, place >= (0, -limit)
            if not is_paired:
                first_row, first_column = turn, free
        if not is_paired:
            is_scarce[rows[first_row : turn + 1]] = is_scarce[columns[first_column:free]] = True
            first_row, first_column = turn + 1, free
    return is_scarce


def axis_in_caliper(points: Points) -> Floats | None:
    """The points' places on their only axis, if the values of their one caliper rise along it."""
    places, values = only_axis(points), points.coordinates[:, -1]
    is_rising = places is not None and (np.diff(values[np.lexsort([values, places])]) >= 0).all()
    return places if is_rising else None


def pairs_in_caliper(
    places: Floats, values: Floats, limit: float, n_rows: int
) -> tuple[Ints, Ints]:
    """`pairs_on_axis` for one stratum, in which the caliper lets the smaller side all be paired."""
    order = np.lexsort([values, places])
    # The solver needs distinct places, so every gap gains a millionth of a step.
    whole = (_whole_places(places[order]) << 20) + np.arange(len(order))
    sides = [np.flatnonzero(order < n_rows), np.flatnonzero(order >= n_rows)]
    fewer, more = sorted(sides, key=len)
    paired = order[np.append(fewer, _partners_in_order(whole, values[order], limit, fewer, more))]
    return paired[paired < n_rows], paired[paired >= n_rows] - n_rows


@kernel
def _partners_in_order(
    places: Ints, values: Floats, limit: float, rows: Ints, columns: Ints
) -> Ints:
    """Pairs do not cross, so the count of columns skipped so far rises from row to row.

    The total is convex in those counts, so their binary digits are found in turn: in each run of
    rows that agree so far, the last few take the next step, as many as saves most.
    """
    skips, n_spare = np.zeros(len(rows), dtype=np.int64), len(columns) - len(rows)
    for digit in range(int(np.log2(n_spare + 1)), -1, -1):
        first, last, change, step = len(rows), len(rows), 0, 1 << digit
        for at in range(len(rows) - 1, -1, -1):
            row, column = rows[at], at + skips[at] + step
            if column - at > n_spare or values[columns[column]] - values[row] > limit:
                change = 2**62
            else:
                old, new = columns[column - 1], columns[column]
                change += abs(places[new] - places[row]) - abs(places[old] - places[row])
                if change < 0 or values[row] - values[old] > limit:
                    first, change = at, 0
            if not at or skips[at - 1] != skips[at]:
                skips[first:last] += step
                first, last, change = at, at, 0
    return columns[np.arange(len(rows)) + skips]
