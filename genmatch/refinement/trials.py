"""Swaps for a fitness of which only the values are known: try some at random, and keep any gain.

It is a (1+1) evolution strategy. The number of links that move at once follows Rechenberg's rule,
under which about a fifth of the trials succeed.
"""

import numpy as np

from fitness import Loss
from fitness.toolkit import loss_rows, rounded
from genmatch.refinement.descent import N_LISTED, NEGLIGIBLE
from genmatch.refinement.state import State
from genmatch.refinement.swaps import FACTOR_SLACK
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints

# There are so many trials, or down to the fewest where they would pass this many values in all.
MOST_TRIALS, FEWEST_TRIALS, MOST_VALUES = 6_000, 300, 2e8
GROWTH = 1.5
Losses = tuple[float, ...]


def try_swaps(
    state: State, start: State, loss: Loss, max_stretch: float, max_crowding: float
) -> Pairing | None:
    """The best pairs reached from `state`, or None if they are worse than those of `start`.

    The mean distance may grow by `max_stretch` over the start's, and Σw² by `max_crowding`.
    """
    links, pool, n_links = state.links, state.pool, len(state.rows)
    generator = np.random.default_rng(state.problem.options.seed)
    listed, distances = state.cheapest(np.zeros(len(state.focal)), N_LISTED)
    n_listed = (listed >= 0).sum(axis=1)[state.rows]
    most_distance = max(start.distance * (1 - 1e-6), 1e-300) * max_stretch
    most_crowding = state.crowding * max_crowding * (1 + 1e-13)
    n_values = n_links * state.problem.sample.balance.values.shape[1]
    n_trials = int(np.clip(MOST_VALUES // n_values, FEWEST_TRIALS, MOST_TRIALS))

    def loss_of(one: State) -> Losses:
        return tuple(rounded(loss_rows(loss(one.matchings), 1))[0])

    def move(moved: Ints, partners: Ints, how_far: Floats) -> None:
        if len(pool.holders):
            pool.holders[links.partners[moved]], pool.holders[partners] = -1, moved
        links.partners[moved], links.distances[moved] = partners, how_far
        state.count_loads()

    first, present = loss_of(start), loss_of(state)
    least, best = present, (links.partners.copy(), links.distances.copy())
    n_moved, key = 1.0, _together
    for trial in range(n_trials):
        if (trial > n_trials / 4 and least > first) or 0 <= least[0] < NEGLIGIBLE * first[
            0
        ] < np.inf:
            break
        if trial == n_trials // 2:
            move(np.arange(n_links), *best)
            present, key = least, lambda losses: losses
        moved = generator.integers(n_links, size=round(n_moved))
        moved = moved[np.unique(state.rows[moved], return_index=True)[1]]
        # Squaring favours the nearer partners.
        places = (n_listed[moved] * generator.random(len(moved)) ** 2).astype(int)
        if not len(kept := _allowed(state, moved, listed[state.rows[moved], places])):
            continue
        moved, at = moved[kept], (state.rows[moved[kept]], places[kept])
        before = links.partners[moved], links.distances[moved]
        move(moved, listed[at], distances[at])
        is_within = state.distance <= most_distance and (state.crowding <= most_crowding).all()
        if is_within and key(now := loss_of(state)) < key(present):
            present, n_moved = now, min(n_moved * GROWTH, n_links)
            if now < least:
                least, best = now, (links.partners.copy(), links.distances.copy())
        else:
            move(moved, *before)
            n_moved = max(n_moved / GROWTH**0.25, 1.0)
    return state.pairing(best[0]) if least <= first else None


def _together(losses: Losses) -> Losses:
    """Losses that come worst first are at first lowered together, as the worst alone soon stalls."""
    is_worst_first = losses[-1] >= 0 and list(losses) == sorted(losses, reverse=True)
    return (float(np.linalg.norm(losses, 4)),) if is_worst_first else losses


def _allowed(state: State, moved: Ints, partners: Ints) -> Ints:
    """Which of some links, each of another seeker, can move to these partners together."""
    links, pool, keys = state.links, state.pool, state.rows * len(state.focal)
    is_free = (partners >= 0) & ~np.isin(keys[moved] + partners, keys + links.partners, kind="sort")
    is_free &= np.abs(pool.log_factors[partners] - links.log_factors[moved]) <= FACTOR_SLACK
    if len(pool.holders):
        is_free &= pool.holders[partners] < 0
    return np.intersect1d(np.flatnonzero(is_free), np.unique(partners, return_index=True)[1])
