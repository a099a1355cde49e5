"""From fractional weights to a good subset of controls."""

from itertools import combinations
from math import comb

import numpy as np

from fitness.core.arrays import Flags, Floats
from frontier.family import Deadline
from frontier.optimised.objective import SubsetObjective

MOST_TO_ENUMERATE = 20_000
MOST_PASSES = 30


def rounded(weights: Floats, size: int, generator: np.random.Generator) -> Flags:
    """A subset that holds each control with a probability of `size` times its weight."""
    odds = np.minimum(size * weights, 1 - 1e-12)
    draws = generator.random(len(weights))
    # Pareto sampling: the order of these keys gives a fixed size and nearly those probabilities.
    keys = odds / (1 - odds) * (1 - draws) / np.maximum(draws, 1e-300)
    chosen = np.zeros(len(weights), dtype=bool)
    chosen[np.argpartition(-keys, size - 1)[:size]] = True
    return chosen


def swapped(
    objective: SubsetObjective,
    chosen: Flags,
    goal: Floats,
    enough: float,
    generator: np.random.Generator,
    deadline: Deadline,
) -> tuple[float, Flags]:
    """Replace each control in turn by the best there is, and return the best subset met."""
    chosen, share = chosen.copy(), 1 / chosen.sum()
    summary = objective.summary(chosen * share)
    upper, best = objective.value(summary), chosen.copy()
    for _ in range(MOST_PASSES):
        n_swaps = 0
        for leaving in generator.permutation(np.flatnonzero(chosen)):
            if upper <= enough or not deadline.left:
                return upper, best
            without = summary - share * objective.column(leaving)
            penalties = objective.penalties(without, share, goal)
            entering = int(np.where(chosen, np.inf, penalties).argmin())
            if not chosen[entering] and penalties[entering] < penalties[leaving] - 1e-12 * abs(
                penalties[leaving]
            ):
                chosen[leaving], chosen[entering] = False, True
                summary, n_swaps = without + share * objective.column(entering), n_swaps + 1
                if (value := objective.value(summary)) < upper:
                    upper, best = value, chosen.copy()
        if not n_swaps:
            break
    return upper, best


def can_enumerate(n_controls: int, size: int) -> bool:
    fewer = min(size, n_controls - size)
    return fewer == 0 or (
        fewer <= 10 and comb(n_controls, fewer) * max(1, n_controls // 100) <= MOST_TO_ENUMERATE
    )


def enumerated(objective: SubsetObjective, size: int, deadline: Deadline) -> Flags | None:
    """The best of all subsets, or None if time runs out."""
    n_controls, best, least = objective.n_controls, None, np.inf
    lists_kept = 2 * size <= n_controls
    for listed in combinations(range(n_controls), size if lists_kept else n_controls - size):
        if best is not None and not deadline.left:
            return None
        chosen = np.full(n_controls, not lists_kept)
        chosen[list(listed)] = lists_kept
        if (value := objective.value(objective.summary(chosen / size))) < least:
            best, least = chosen, value
    return best
