"""Replacing two controls at once, which balances means far more finely than single swaps can.

Each of m swaps shifts the gaps by a known vector. The best of their m² pairs is then a nearest
neighbour: of what one swap leaves to be done, among the shifts of the others.
"""

from typing import cast

import numpy as np
from scipy.spatial.distance import cdist

from frontier.family import EXACT
from frontier.optimised.gaps import MeanGaps
from frontier.optimised.subsets import LocalSearch
from genmatch.toolkit.data import Cells
from genmatch.toolkit.distance import PARTNER, SEEKER, Index, Points, Space
from genmatch_core.arrays import Flags, Floats, Ints

# Among more gaps, hardly any pair of swaps helps all of them.
MOST_GAPS = 20
# In each round some chosen controls each try their nearest among some of the others.
N_LEAVING, N_RIVALS, N_NEAREST = 150, 16_000, 130
PATIENCE = 2


def swapped_in_twos(search: LocalSearch, start: Flags) -> Flags:
    """Swap towards a search's goal, until that stops helping or the value is low enough."""
    gaps, goal, budget = cast(MeanGaps, search.objective), search.goal, search.budget
    chosen, size, n_failed = start.copy(), start.sum(), 0
    if len(goal) > MOST_GAPS or chosen.all():
        return chosen
    columns, in_sds = gaps.matrix.T / size, gaps.in_sds().matrix.T
    while n_failed < PATIENCE and budget.left:
        summary = gaps.summary(chosen / size)
        if (value := gaps.value(summary)) <= search.enough + EXACT * gaps.scale:
            break
        leaving, entering = _short_swaps(search, in_sds, chosen)
        if not len(leaving):
            break
        shifts = columns[entering] - columns[leaving]
        budget.spend(len(shifts) * (1_000 + shifts.size / 150))
        one, other = _nearest_pairs((goal - summary - shifts) / value, shifts / value)
        left = np.abs(summary + shifts[one] + shifts[other])
        values = left.mean(axis=1) if gaps.of_mean else left.max(axis=1)
        values[(leaving[one] == leaving[other]) | (entering[one] == entering[other])] = np.inf
        if values.min() >= value * (1 - 1e-6):
            n_failed += 1
            continue
        swaps = [one[values.argmin()], other[values.argmin()]]
        chosen[leaving[swaps]], chosen[entering[swaps]] = False, True
    return chosen


def _short_swaps(search: LocalSearch, points: Floats, chosen: Flags) -> tuple[Ints, Ints]:
    """Chosen controls, each with near others of its block. Short shifts lie densest."""
    members = search.generator.permutation(np.flatnonzero(chosen))[:N_LEAVING]
    rivals = search.generator.permutation(np.flatnonzero(~chosen))[:N_RIVALS]
    distances = cdist(points[members], points[rivals], "sqeuclidean")
    search.budget.spend(distances.size * (3 + points.shape[1] / 3) + 30 * len(chosen))
    distances[search.blocks.of_unit[members, None] != search.blocks.of_unit[rivals]] = np.inf
    n_nearest = min(N_NEAREST, len(rivals))
    furthest = np.partition(distances, n_nearest - 1)[:, [n_nearest - 1]]
    is_near = (distances <= furthest) & (distances < np.inf)
    rows, places = np.nonzero(is_near & (is_near.cumsum(axis=1, dtype=np.int16) <= n_nearest))
    return members[rows], rivals[places]


def _nearest_pairs(wanted: Floats, offered: Floats) -> tuple[Ints, Ints]:
    """Rows of `wanted`, each with its nearest rows of `offered`. One stands for all equal rows."""
    rows, n_wanted = np.vstack([wanted, offered]), len(wanted)
    is_offered = np.arange(len(rows)) >= n_wanted
    firsts = Cells.of_equal_rows(rows, [is_offered], np.ones(len(rows))).first
    space = Space.of(rows, np.eye(rows.shape[1]))
    points = Points.unconstrained(space.coordinates, np.ones(len(rows), dtype=np.int64))
    index = Index(points, firsts[firsts < n_wanted], firsts[firsts >= n_wanted])
    links = index.renumbered(index.links(space.euclidean(), 1))
    return links[:, SEEKER], links[:, PARTNER] - n_wanted
