"""Optimal full matching: the stars of least total distance that hold every unit.

Every unit could take its nearest edge. An edge saves its ends' nearest distances less its own, so
the best cover is the matching that saves most, plus the nearest edges of the rest.
"""

from typing import NamedTuple

import numpy as np

from genmatch.data.cells import Cells
from genmatch.distance.assignment.paths import spread_evenly
from genmatch.distance.assignment.sides import Neighbours, dealt, merged, rescaled
from genmatch.distance.assignment.transport import ENTRIES_PER_CALL, FIRST_LENGTH, heed, transport
from genmatch.distance.neighbours.index import Points
from genmatch.distance.neighbours.lists import STEP
from genmatch.distance.protocol import Distance
from genmatch_core.arrays import Flags, Floats, Ints, offsets


class NearestCells(NamedTuple):
    """Each cell's least distance to the other group, and from its start on, the cells at it."""

    distances: Floats
    starts: Ints
    choices: Ints


def cover(points: Points, one: Ints, other: Ints, abandoned: Flags) -> tuple[Ints, Ints]:
    """The stars' edges, as positions in `one` and `other`, which hold each unit's point."""
    if len(one) > len(other):
        return cover(points, other, one, abandoned)[::-1]
    points = rescaled(points, 1)
    rows, columns = merged(points, one), merged(points, other)
    ends = one[rows.first], other[columns.first]
    # Each distance copies the points, so only one is alive at a time.
    of_columns = _nearest(Neighbours(points, *ends[::-1]), len(columns), len(rows), abandoned)
    distance = Neighbours(points, *ends)
    del points
    of_rows = _nearest(distance, len(rows), len(columns), abandoned)
    furthest = of_columns.distances.max(initial=0, where=of_columns.distances < np.inf)
    prices = np.abs(furthest - of_columns.distances)
    # The half step prefers more and smaller sets, and so leaves no edge between two stars.
    penalties = furthest + of_rows.distances + STEP / 2
    matched = transport(distance, rows.counts, columns.counts, penalties, prices, abandoned)
    edges = dealt(rows, matched[0]), dealt(columns, matched[1])
    edges = _with_leaves(*edges, rows, columns, of_rows)
    return _with_leaves(*edges[::-1], columns, rows, of_columns)[::-1]


def _nearest(distance: Distance, n_cells: int, n_others: int, abandoned: Flags) -> NearestCells:
    least, prices = np.empty(n_cells), np.zeros(n_others)
    waiting, length, found = np.arange(n_cells), 2, []
    while len(waiting):
        step, unfinished = ENTRIES_PER_CALL // max(length, FIRST_LENGTH) + 1, []
        for part in np.split(waiting, range(step, len(waiting), step)):
            heed(abandoned)
            listed, distances = distance.cheapest(part, prices, length)
            least[part] = distances[:, 0]
            ties = (distances == distances[:, :1]) & (listed >= 0)
            unfinished.append(part[ties[:, -1]])
            ties[ties[:, -1]] = False
            found.append([np.repeat(part, ties.sum(axis=1)), listed[ties]])
        waiting, length = np.concatenate(unfinished), 4 * length
    owners, choices = np.hstack(found)
    starts = offsets(np.bincount(owners, minlength=n_cells))
    return NearestCells(least, starts, choices[np.argsort(owners, kind="stable")])


def _with_leaves(
    units: Ints, mates: Ints, own: Cells, others: Cells, nearest: NearestCells
) -> tuple[Ints, Ints]:
    """The edges, once one group's single units have joined their nearest as evenly as they can."""
    is_single = (nearest.distances < np.inf)[own.of_unit]
    is_single[units] = False
    singles = np.flatnonzero(is_single)
    units = np.append(units, singles)
    first_choices = nearest.choices[nearest.starts[own.of_unit[singles]]]
    homes = np.append(others.of_unit[mates], first_choices)
    # The other group's leaves are already placed: only cells that take in more units are dealt anew.
    spread_evenly(homes, own.of_unit[units], nearest.starts, nearest.choices, others.counts)
    is_crowded = (np.bincount(homes, minlength=len(others)) > others.counts)[homes]
    mates = np.append(mates, singles)
    mates[is_crowded] = dealt(others, homes[is_crowded])
    return units, mates
