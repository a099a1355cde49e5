"""From links with lane masks to a list of weighted pairs per lane."""

import numpy as np

from genmatch.distance.neighbours import lanes
from genmatch.distance.neighbours.lanes import LANES
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import kernel

# The columns of a table of links: the point that seeks, the one found, and the lanes that join them.
SEEKER, PARTNER, MASK = range(3)


@kernel
def count_pairs(links: Ints) -> Ints:
    """How many links each lane has."""
    counts = np.zeros(LANES, dtype=np.int64)
    n_shared = 0
    for link in range(len(links)):
        mask = links[link, MASK]
        if mask == -1:
            n_shared += 1
            continue
        while mask:
            counts[np.uint64(lanes.lowest_lane(mask))] += 1
            mask &= mask - 1
    for lane in range(LANES):
        counts[lane] += n_shared
    return counts


@kernel
def list_pairs(
    links: Ints, mass: Floats, row_of: Ints, is_treated: Flags, first_lane: int, starts: Ints
) -> tuple[Ints, Ints, Floats]:
    """The treated rows, control rows and weights of some lanes' pairs, which begin at `starts`.

    A seeker's mass is shared among its partners in proportion to theirs. Its links are adjacent.
    """
    n_lanes = len(starts) - 1
    wanted = lanes.first_lanes(n_lanes)
    treated, controls = np.empty(starts[-1], dtype=np.int64), np.empty(starts[-1], dtype=np.int64)
    weights = np.empty(starts[-1])
    filled = starts.copy()
    totals = np.empty(LANES)
    first = 0
    while first < len(links):
        seeker = links[first, SEEKER]
        last = first
        seen = tied = 0
        while last < len(links) and links[last, SEEKER] == seeker:
            mask = links[last, MASK] >> first_lane & wanted
            tied |= seen & mask
            seen |= mask
            last += 1
        if tied:
            for lane in range(LANES):
                totals[lane] = 0.0
            for link in range(first, last):
                mask = links[link, MASK] >> first_lane & tied
                while mask:
                    totals[np.uint64(lanes.lowest_lane(mask))] += mass[links[link, PARTNER]]
                    mask &= mask - 1
        whole = mass[seeker]
        for link in range(first, last):
            mask, partner = links[link, MASK] >> first_lane & wanted, links[link, PARTNER]
            one, other = (seeker, partner) if is_treated[seeker] else (partner, seeker)
            treated_row, control_row = row_of[one], row_of[other]
            product = whole * mass[partner]
            while mask:
                own = np.uint64(lanes.lowest_lane(mask))
                pair = np.uint64(filled[own])
                treated[pair], controls[pair] = treated_row, control_row
                weights[pair] = product / totals[own] if tied >> np.int64(own) & 1 else whole
                filled[own] += 1
                mask &= mask - 1
        first = last
    return treated, controls, weights
