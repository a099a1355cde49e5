"""As many disjoint pairs as possible, at the least total distance."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from genmatch.distance.assignment.all_pairs import pairs_among_all, pairs_by_auction
from genmatch.distance.assignment.one_axis import (
    axis_in_caliper,
    only_axis,
    pairs_in_caliper,
    pairs_on_axis,
    split_by_scarcity,
)
from genmatch.distance.assignment.sides import (
    LARGEST_TOTAL,
    LongListsError,
    Neighbours,
    dealt,
    merged,
    rescaled,
)
from genmatch.distance.assignment.transport import REMEDY, heed, transport
from genmatch.distance.neighbours.index import Points, require_memory
from genmatch_core.arrays import Flags, Floats, Ints

# Up to this many possible pairs are all weighed.
FEW_PAIRS = 3_000_000
# Where pairs must reach far past each other, lists grow long. They are given up for the dense
# solver once their entries come to this share of the possible pairs, and to so many for each match.
# Under one caliper only the latter counts, and the problem is then split where partners run out.
LISTED_SHARE, LEAST_LISTED = 1 / 20, 100
# There, m rows and n columns take SciPy about m² n steps, and an auction this many times n².
AUCTION_COST = 100
MOST_DENSE, BYTES_PER_COST = 150_000_000, 16


def allows_all(points: Points) -> bool:
    return not (len(points.limits) or len(points.forbidden) or points.strata.any())


def complete_sets(
    solve: Callable[[Flags], tuple[Ints, Ints]], strata: Ints, n_matches: int
) -> Ints:
    """Each row's columns, or a row of −1. `solve` gives the best pairs of the rows still running.

    `strata` has a number for each row. Rows that differ in it share no column.
    """
    n_rows = len(strata)
    running = np.ones(n_rows, dtype=bool)
    while True:
        rows, columns = solve(running)
        n_held = np.bincount(rows, minlength=n_rows)
        short = np.flatnonzero(running & (n_held < n_matches))
        if not n_held[short].any():
            chosen = np.full((n_rows, n_matches), -1)
            chosen[n_held > 0] = columns[np.argsort(rows, kind="stable")].reshape(-1, n_matches)
            return chosen
        # Keep as many of the short rows as their columns could complete, and solve again.
        short = short[np.lexsort([-n_held[short], strata[short]])]
        own = strata[short]
        n_complete = np.bincount(own, n_held[short]) // n_matches
        n_kept = np.minimum(np.maximum(n_complete, 1), np.bincount(own) - 1)
        running[short] = np.arange(len(short)) - own.searchsorted(own) < n_kept[own]


def least_pairs(
    points: Points, seekers: Ints, partners: Ints, n_matches: int, abandoned: Flags, running: Flags
) -> tuple[Ints, Ints]:
    """The best pairs of the running seekers, as positions in `seekers` and `partners`.

    Those two hold each unit's point.
    """
    live = np.flatnonzero(running)
    seekers, has_calipers = seekers[live], len(points.limits) > 0
    is_free = len(live) and not (has_calipers or len(points.forbidden))
    if is_free and (places := only_axis(points)) is not None:
        ends = np.append(np.repeat(seekers, n_matches), partners)
        slots, columns = pairs_on_axis(places[ends], points.strata[ends], len(live) * n_matches)
        return live[slots // n_matches], columns
    task, line = (seekers, partners, n_matches, abandoned), None
    if not allows_all(points) or len(seekers) * n_matches * len(partners) > FEW_PAIRS:
        with suppress(LongListsError):
            rows, columns = _from_lists(points, *task, may_give_up=True)
            return live[rows], columns
    if has_calipers:
        points = split_by_scarcity(points, np.repeat(seekers, n_matches), partners)
        line = axis_in_caliper(points)
    if has_calipers and line is None:
        rows, columns = _from_lists(points, *task, may_give_up=False)
    else:
        rows, columns = _by_stratum(points, *task, line)
    return live[rows], columns


def _by_stratum(
    points: Points,
    seekers: Ints,
    partners: Ints,
    n_matches: int,
    abandoned: Flags,
    line: Floats | None,
) -> tuple[Ints, Ints]:
    """Weigh every pair within each stratum, unless the points have places on a `line`."""
    by_stratum = [_members(points.strata[side]) for side in (seekers, partners)]
    found = [np.zeros((2, 0), dtype=np.int64)]
    for stratum in sorted(by_stratum[0].keys() & by_stratum[1].keys()):
        own, others = np.repeat(by_stratum[0][stratum], n_matches), by_stratum[1][stratum]
        ends, (fewer, more) = (seekers[own], partners[others]), sorted([len(own), len(others)])
        if line is not None:
            both, limit = np.append(*ends), points.limits[0]
            rows, columns = pairs_in_caliper(
                line[both], points.coordinates[both, -1], limit, len(own)
            )
        else:
            require_memory(fewer * more, BYTES_PER_COST, *REMEDY)
            one, other = (points.coordinates[end] for end in ends)
            if fewer * more > FEW_PAIRS and fewer**2 > AUCTION_COST * more:
                rows, columns = pairs_by_auction(one, other, abandoned)
            else:
                rows, columns = pairs_among_all(one, other, 1)
        heed(abandoned)
        found.append(np.array([own[rows], others[columns]]))
    rows, columns = np.hstack(found)
    return rows, columns


def _members(strata: Ints) -> dict[int, Ints]:
    order = np.argsort(strata, kind="stable")
    names, starts = np.unique(strata[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


def _from_lists(
    points: Points,
    seekers: Ints,
    partners: Ints,
    n_matches: int,
    abandoned: Flags,
    may_give_up: bool,
) -> tuple[Ints, Ints]:
    n_pairs = min(len(seekers) * n_matches, len(partners))
    sides, sizes = (seekers, partners), (n_matches, 1)
    demand, supply = (
        size * np.bincount(points.strata[side], minlength=points.strata.max() + 1)
        for side, size in zip(sides, sizes, strict=True)
    )
    most_entries: float = LEAST_LISTED * int(demand.sum())
    if len(points.limits):
        may_give_up &= len(points.limits) == 1 and points.limits[0] >= 0
    else:
        most_entries = max(most_entries, LISTED_SHARE * int(demand @ supply))
        may_give_up &= (demand * supply).max() <= MOST_DENSE
    if len(points.forbidden) or not may_give_up:
        most_entries = np.inf
    found = [np.zeros((2, 0), dtype=np.int64)]
    # In each stratum the scarcer side lists the other, so that every list can end in a match.
    for order, strata in ((1, demand <= supply), (-1, demand > supply)):
        units = [np.flatnonzero(strata[points.strata[side]]) for side in sides]
        if not all(map(len, units)):
            continue
        cells = [merged(points, side[own]) for side, own in zip(sides, units, strict=True)]
        rows, columns = [sides[end][units[end][cells[end].first]] for end in (0, 1)][::order]
        needs, room = [sizes[end] * cells[end].counts for end in (0, 1)][::order]
        distance = Neighbours(rescaled(points, n_pairs), rows, columns, most_entries)
        # One more pair outweighs any total of distances.
        penalties, prices = np.full(len(rows), LARGEST_TOTAL), np.zeros(len(columns))
        ends = transport(distance, needs, room, penalties, prices, abandoned)[::order]
        pairs = [units[end][dealt(cells[end], ends[end], sizes[end])] for end in (0, 1)]
        found.append(np.array(pairs))
    rows, columns = np.hstack(found)
    return rows, columns
