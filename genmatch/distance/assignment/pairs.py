"""As many disjoint pairs as possible, at the least total distance."""

from collections.abc import Callable

import numpy as np

from genmatch.distance.assignment.all_pairs import pairs_among_all
from genmatch.distance.assignment.sides import (
    LARGEST_TOTAL,
    LongListsError,
    Neighbours,
    dealt,
    merged,
    rescaled,
)
from genmatch.distance.assignment.transport import require_few_pairs, transport
from genmatch.distance.neighbours.index import MOST_LINKS, Points
from genmatch_core.arrays import Flags, Ints

# Up to this many possible pairs are all weighed.
FEW_PAIRS = 3_000_000
# Where pairs must reach far past each other, lists grow long. They are given up for the dense
# solver once their entries come to this share of the possible pairs.
LISTED_SHARE = 1 / 5
BYTES_PER_COST = 16


def allows_all(points: Points) -> bool:
    return not (len(points.limits) or len(points.forbidden) or points.strata.any())


def complete_sets(solve: Callable[[Flags], tuple[Ints, Ints]], n_rows: int, n_matches: int) -> Ints:
    """Each row's columns, or a row of −1. `solve` gives the best pairs of the rows still running."""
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
        fullest_first = short[np.argsort(-n_held[short], kind="stable")]
        n_kept = min(max(n_held[short].sum() // n_matches, 1), len(short) - 1)
        running[fullest_first[n_kept:]] = False


def least_pairs(
    points: Points, seekers: Ints, partners: Ints, n_matches: int, abandoned: Flags, running: Flags
) -> tuple[Ints, Ints]:
    """The best pairs of the running seekers, as positions in `seekers` and `partners`.

    Those two hold each unit's point.
    """
    live = np.flatnonzero(running)
    seekers, n_pairs = seekers[live], len(live) * n_matches * len(partners)
    may_be_dense = allows_all(points) and n_pairs <= MOST_LINKS
    most_entries = n_pairs * LISTED_SHARE if may_be_dense else np.inf
    try:
        if may_be_dense and n_pairs <= FEW_PAIRS:
            raise LongListsError
        rows, columns = _from_lists(points, seekers, partners, n_matches, most_entries, abandoned)
    except LongListsError:
        require_few_pairs(n_pairs, BYTES_PER_COST)
        ends = points.coordinates[seekers], points.coordinates[partners]
        rows, columns = pairs_among_all(*ends, n_matches)
    return live[rows], columns


def _from_lists(
    points: Points,
    seekers: Ints,
    partners: Ints,
    n_matches: int,
    most_entries: float,
    abandoned: Flags,
) -> tuple[Ints, Ints]:
    points = rescaled(points, min(len(seekers) * n_matches, len(partners)))
    sides, sizes = (seekers, partners), (n_matches, 1)
    demand, supply = (
        size * np.bincount(points.strata[side], minlength=points.strata.max() + 1)
        for side, size in zip(sides, sizes, strict=True)
    )
    found = [np.zeros((2, 0), dtype=np.int64)]
    # In each stratum the scarcer side lists the other, so that every list can end in a match.
    for order, strata in ((1, demand <= supply), (-1, demand > supply)):
        units = [np.flatnonzero(strata[points.strata[side]]) for side in sides]
        if not all(map(len, units)):
            continue
        cells = [merged(points, side[own]) for side, own in zip(sides, units, strict=True)]
        rows, columns = [sides[end][units[end][cells[end].first]] for end in (0, 1)][::order]
        needs, room = [sizes[end] * cells[end].counts for end in (0, 1)][::order]
        lister = Neighbours(points, rows, columns, most_entries)
        # One more pair outweighs any total of distances.
        penalties, prices = np.full(len(rows), LARGEST_TOTAL), np.zeros(len(columns))
        ends = transport(lister, needs, room, penalties, prices, abandoned)[::order]
        pairs = [units[end][dealt(cells[end], ends[end], sizes[end])] for end in (0, 1)]
        found.append(np.array(pairs))
    rows, columns = np.hstack(found)
    return rows, columns
