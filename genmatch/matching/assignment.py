"""Matching without replacement at the least total distance."""

import numpy as np

from fitness.core.arrays import Flags, Floats, Ints
from fitness.core.errors import DataError
from genmatch.matching.problem import Problem

MOST_DISTANCES = 100_000_000
# Distances become whole numbers up to this, so that rounding noise cannot choose among equals.
COST_STEPS = 2.0**36


def assign_optimally(problem: Problem, coordinates: Floats, seekers: Ints, partners: Ints) -> Ints:
    """Each seeker's partners, or a row of −1, from a min-cost assignment within each stratum.

    `coordinates` has a row per cell, and `seekers` and `partners` are units.
    """
    from scipy.spatial.distance import cdist

    n_matches, strata = problem.options.n_matches, problem.constraints.strata
    cell_of = problem.cells.of_unit
    chosen = np.full((len(seekers), n_matches), -1)
    for stratum in np.unique(strata[seekers]):
        rows = np.flatnonzero(strata[seekers] == stratum)
        offered = partners[strata[partners] == stratum]
        if len(rows) * n_matches * len(offered) > MOST_DISTANCES:
            raise DataError(
                f"Optimal matching of {len(rows):,} units to {len(offered):,} needs more than "
                f"{MOST_DISTANCES:,} distances. Split them with exact=, or use order='closest'."
            )
        distances = cdist(coordinates[cell_of[seekers[rows]]], coordinates[cell_of[offered]])
        allowed = problem.constraints.allowed(seekers[rows], offered)
        chosen[rows] = np.append(offered, -1)[_assign(distances, allowed, n_matches)]
    return chosen


def _assign(distances: Floats, allowed: Flags, n_matches: int) -> Ints:
    """As many pairs as possible, at the least cost, with each row matched fully or not at all."""
    from scipy.optimize import linear_sum_assignment

    costs = np.round(distances * (COST_STEPS / (distances.max() or 1)))
    costs[~allowed] = COST_STEPS * (min(len(costs) * n_matches, costs.shape[1]) + 1)
    running = np.arange(len(costs))
    while True:
        slots, columns = linear_sum_assignment(np.repeat(costs[running], n_matches, axis=0))
        rows = running[slots // n_matches]
        chosen = np.full((len(costs), n_matches), -1)
        chosen[rows, slots % n_matches] = np.where(allowed[rows, columns], columns, -1)
        n_held = (chosen >= 0).sum(axis=1)
        short = running[n_held[running] < n_matches]
        if not n_held[short].any():
            return chosen
        # Keep as many of the short rows as their columns could complete, and solve again.
        fullest_first = short[np.argsort(-n_held[short], kind="stable")]
        running = np.setdiff1d(running, fullest_first[max(n_held[short].sum() // n_matches, 1) :])
