"""Of the weights whose gaps lie within limits, those nearest to given ones.

The nearest to 0 have the largest effective size. The method of multipliers finds them in one solve.
"""

from functools import partial

import numpy as np

from frontier.optimised.feasible import Feasible
from frontier.optimised.gaps import Gaps
from frontier.optimised.relaxation import descend, working_set
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget

MOST_ROUNDS = 200
# The squared distance is sought to this share.
PRECISION = 1e-4


def closest(
    gaps: Gaps,
    feasible: Feasible,
    anchor: Floats,
    safe: Floats,
    limits: Floats,
    slack: float,
    budget: Budget,
) -> Floats:
    """Each group of terms may pass its limit by `slack`. The weights `safe` keep the limits."""
    starts, ones = gaps.groups[:-1], np.ones(len(safe))
    by_term = np.repeat(limits, np.diff(gaps.groups))

    def excess(summary: Floats) -> Floats:
        return np.maximum.reduceat(gaps.terms(summary), starts) - limits - slack

    def distance(weights: Floats) -> float:
        return float((weights - anchor) @ (weights - anchor) / 2)

    def smoothed(multipliers: Floats, penalties: Floats, summary: Floats) -> tuple[float, Floats]:
        moved = np.maximum(multipliers + penalties * (gaps.terms(summary) - by_term), 0)
        return float(moved @ (moved / penalties) / 2), moved

    room, best = -excess(gaps.summary(safe)), safe
    weights, step = safe, 0.1
    slopes: Floats = np.zeros(len(safe))
    multipliers: Floats = np.zeros(len(by_term))
    penalties = 10 / (len(safe) * gaps.scales**2)
    for _ in range(MOST_ROUNDS):
        if not budget.left:
            break
        penalised = partial(smoothed, multipliers, penalties)
        working = working_set(weights, slopes - anchor)
        narrow = gaps.restricted(working) if len(working) < len(safe) else gaps
        within, before = feasible.restricted(working), weights[working]
        after, step = descend(
            narrow, penalised, within, before, ones[working], step, budget, anchor[working]
        )
        weights = np.zeros(len(safe))
        weights[working] = after
        budget.spend(2 * gaps.work(len(safe)) + 30 * len(safe))
        summary = gaps.summary(weights)
        # The terms are convex, so this much of the safe weights brings all within their limits.
        over = np.maximum(excess(summary), 0)
        mixed = weights + (over / (over + room)).max() * (safe - weights)
        best = min(best, mixed, key=distance)

        moved = penalised(summary)[1]
        slopes = gaps.gradient(summary, moved)
        ideal = feasible.project(anchor - slopes, ones)
        unconverged = distance(weights) - distance(ideal) + slopes @ (weights - ideal)
        bound = distance(weights) - unconverged + moved @ (gaps.terms(summary) - by_term)
        if distance(best) - bound <= PRECISION * distance(best) + 1e-18:
            break
        # Stiffer penalties speed the multipliers and slow the weights.
        progress = (moved - multipliers) @ ((moved - multipliers) / penalties)
        penalties = penalties * (2.0 if unconverged < progress + 1e-14 * distance(best) else 0.8)
        multipliers = moved
    return best
