"""As many disjoint pairs as possible, at the least total distance."""

from collections.abc import Callable

import numpy as np

from genmatch.distance.assignment.all_pairs import pairs_among_all, pairs_by_auction
from genmatch.distance.assignment.one_axis import only_axis, pairs_on_axis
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
from genmatch_core.arrays import Flags, Ints

# Up to this many possible pairs are all weighed.
FEW_PAIRS = 3_000_000
# Where pairs must reach far past each other, lists grow long. They are given up for the dense
# solver once their entries come to this share of the possible pairs, and to so many for each match.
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
    seekers = seekers[live]
    is_ruled = len(points.limits) or len(points.forbidden)
    if len(live) and not is_ruled and (places := only_axis(points)) is not None:
        ends = np.append(np.repeat(seekers, n_matches), partners)
        slots, columns = pairs_on_axis(places[ends], points.strata[ends], len(live) * n_matches)
        return live[slots // n_matches], columns
    if allows_all(points) and len(seekers) * n_matches * len(partners) <= FEW_PAIRS:
        rows, columns = _densely(points, seekers, partners, n_matches, abandoned)
        return live[rows], columns
    try:
        rows, columns = _from_lists(points, seekers, partners, n_matches, abandoned)
    except LongListsError:
        rows, columns = _densely(points, seekers, partners, n_matches, abandoned)
    return live[rows], columns


def _densely(
    points: Points, seekers: Ints, partners: Ints, n_matches: int, abandoned: Flags
) -> tuple[Ints, Ints]:
    """Weigh every pair within each stratum."""
    by_stratum = [_by_stratum(points.strata[side]) for side in (seekers, partners)]
    found = [np.zeros((2, 0), dtype=np.int64)]
    for stratum in sorted(by_stratum[0].keys() & by_stratum[1].keys()):
        heed(abandoned)
        own, others = (units[stratum] for units in by_stratum)
        require_memory(len(own) * n_matches * len(others), BYTES_PER_COST, *REMEDY)
        ends = points.coordinates[seekers[own]], points.coordinates[partners[others]]
        fewer, more = sorted([len(own) * n_matches, len(others)])
        if fewer * more > FEW_PAIRS and fewer**2 > AUCTION_COST * more:
            rows, columns = pairs_by_auction(*ends, n_matches, abandoned)
            heed(abandoned)
        else:
            rows, columns = pairs_among_all(*ends, n_matches)
        found.append(np.array([own[rows], others[columns]]))
    rows, columns = np.hstack(found)
    return rows, columns


def _by_stratum(strata: Ints) -> dict[int, Ints]:
    if not strata.any():
        return {0: np.arange(len(strata))} if len(strata) else {}
    order = np.argsort(strata, kind="stable")
    names, starts = np.unique(strata[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


def _from_lists(
    points: Points, seekers: Ints, partners: Ints, n_matches: int, abandoned: Flags
) -> tuple[Ints, Ints]:
    n_pairs = min(len(seekers) * n_matches, len(partners))
    sides, sizes = (seekers, partners), (n_matches, 1)
    demand, supply = (
        size * np.bincount(points.strata[side], minlength=points.strata.max() + 1)
        for side, size in zip(sides, sizes, strict=True)
    )
    most_entries = max(LISTED_SHARE * int(demand @ supply), LEAST_LISTED * int(demand.sum()))
    if len(points.limits) or len(points.forbidden) or (demand * supply).max() > MOST_DENSE:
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
