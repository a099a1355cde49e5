"""Minimising an objective over a convex set of weights, with a proven bound.

The method of multipliers smooths the largest terms, and accelerated projected gradient steps
minimise the result over a working set of controls. The bound does not rely on convergence: any
multipliers and any tangent give one.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from frontier.family import EXACT
from frontier.optimised.feasible import Feasible
from frontier.optimised.objective import Objective
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget
from genmatch_core.kernels import summing_kernel

STEPS_PER_ROUND = 60
STEP_OVERHEAD = 25_000
FEWEST_ENTERING = 300
MOST_ROUNDS = 100
# After about this many rounds the stiffness stops swinging.
SETTLING = 20
# Projections are this exact, so a step that misses its promise by no more has not failed.
ROUNDING = 1e-11
# The bracket that counts as narrow enough widens each round, so that easy problems are solved
# precisely and hard ones still end before the budget does.
LOOSENING, LOOSEST = 1.3, 0.01

# The multipliers, their stiffness and the step length: what a solve passes on to a nearby one.
Pace = tuple[Floats, float, float]


class Relaxed(NamedTuple):
    """The best weights found and their value; a lower bound and the `costs` that prove it.

    Any weights w that sum to 1 have a value of at least `offset + costs @ w`.
    """

    lower: float
    upper: float
    weights: Floats
    flows: Floats
    summary: Floats
    costs: Floats
    offset: float
    pace: Pace


def relax(
    objective: Objective,
    feasible: Feasible,
    start: Floats,
    tolerance: float,
    budget: Budget,
    decide: float | None = None,
    pace: Pace | None = None,
    width: float = 0.0,
    summary: Floats | None = None,
) -> Relaxed:
    """Improve on `start` until the bracket is narrow, at first `tolerance` of its upper end.

    It also stops once the bracket lies on one side of `decide`, or is within `width`. A start whose
    `summary` is given must be feasible.
    """
    groups, n_groups = objective.groups, len(objective.groups) - 1

    def summarised(weights: Floats) -> Floats:
        budget.spend(objective.work(int(np.count_nonzero(weights))) + 20 * len(weights))
        return objective.summary(weights)

    weights = _first_weights(objective, feasible, start) if summary is None else start
    summary = summarised(weights) if summary is None else summary
    multipliers = np.repeat(1 / (np.diff(groups) * n_groups), np.diff(groups))
    upper, best = objective.value(summary), (weights, feasible.flows_of(weights), summary)
    lower, proof = 0.0, (np.zeros_like(weights), 0.0)
    largest = objective.scales.max()
    stiffness, step = 1 / (n_groups * max(upper, 1e-3 * largest)), 1e-3 / largest
    multipliers, stiffness, step = pace or (multipliers, stiffness, step)
    evenness = np.minimum(largest / objective.scales, 1e6) ** 2
    primal_pace, averaged, has_choice = 0.0, multipliers, len(multipliers) > n_groups
    for round_number in range(MOST_ROUNDS):
        penalties = stiffness * evenness
        minorant = objective.minorant(summary)
        proposed = _next_multipliers(minorant, multipliers, penalties, groups)
        gradient, value = objective.gradient(summary, proposed), objective.value(summary)
        # Multipliers that circle their limit bound better on average.
        averaged = averaged + (proposed - averaged) * 4 / (4 + round_number)
        steady = [(averaged, objective.gradient(summary, averaged))] if has_choice else []
        for prices, costs in [*steady, (proposed, gradient)]:
            offset = prices @ minorant - costs @ weights
            if (bound := offset + feasible.least(costs)) > lower:
                lower, proof = bound, (costs, offset)
        budget.spend(feasible.take_work())
        if value < upper:
            upper, best = value, (weights, feasible.flows_of(weights), summary)
        if decide is not None and not lower <= decide < upper:
            break
        tolerance = max(tolerance, min(tolerance * LOOSENING, LOOSEST))
        narrow_enough = max(tolerance * upper + EXACT * objective.scale / 10, width)
        if upper - lower <= narrow_enough or not budget.left:
            break

        smooth_value = np.maximum.reduceat(minorant, groups[:-1]).mean()
        if value - smooth_value > (smooth_value - bound) / 4:
            objective.sharpen()
        # Stiffer penalties speed the multipliers and slow the weights, so keep their paces equal.
        dual_pace = ((proposed - multipliers) ** 2 / penalties).sum()
        if primal_pace > 0 and has_choice:
            most = 1 + 1 / (1 + (round_number / SETTLING) ** 2)
            stiffness *= np.clip((dual_pace / primal_pace) ** 0.25, 1 / most, most)
        multipliers, penalties = proposed, stiffness * evenness

        working = _working_set(weights, gradient)
        narrow = objective.for_descent(working, summary)
        before = weights[working]
        step_sizes = narrow.step_sizes(before, multipliers)
        smoothed = partial(_smoothed, narrow, multipliers, penalties)
        after, step = _descend(
            narrow, smoothed, feasible.restricted(working), before, step_sizes, step, budget
        )
        primal_pace = ((after - before) ** 2 / step_sizes).sum() / (step * STEPS_PER_ROUND**2 / 4)
        weights = np.zeros(len(weights))
        weights[working] = after
        summary = summarised(weights)
    return Relaxed(lower, upper, *best, *proof, (multipliers, stiffness, step))


def _first_weights(objective: Objective, feasible: Feasible, start: Floats) -> Floats:
    """The start, made feasible on as few more controls as will do."""
    if not feasible.is_plain:
        return feasible.project(start / start.sum(), np.ones(len(start)))
    n_wanted = max(int(np.count_nonzero(start)), int(np.ceil(feasible.size)))
    chosen, weights = (
        np.sort(np.argsort(-start, kind="stable")[:n_wanted]),
        np.zeros(objective.n_controls),
    )
    weights[chosen] = feasible.restricted(chosen).project(
        start[chosen] / start.sum(), np.ones(n_wanted)
    )
    return weights


def _working_set(weights: Floats, gradient: Floats) -> Ints:
    """The controls in use, and the most promising of the others."""
    n_used = int(np.count_nonzero(weights))
    size = n_used + max(FEWEST_ENTERING, n_used // 4)
    if size >= 0.7 * len(weights):
        return np.arange(len(weights))
    return np.sort(np.argpartition(np.where(weights > 0, -np.inf, gradient), size)[:size])


def _smoothed(
    objective: Objective, multipliers: Floats, penalties: Floats, summary: Floats
) -> tuple[float, Floats]:
    terms = objective.minorant(summary)
    moved = _next_multipliers(terms, multipliers, penalties, objective.groups)
    change = moved - multipliers
    return moved @ terms - change @ (change / penalties) / 2, moved


def _descend(
    objective: Objective,
    smoothed: Callable[[Floats], tuple[float, Floats]],
    feasible: Feasible,
    weights: Floats,
    step_sizes: Floats,
    step: float,
    budget: Budget,
) -> tuple[Floats, float]:
    """Accelerated projected gradient steps, with backtracking and restarts (Beck and Teboulle).

    `smoothed` gives a summary's value, and its slope in each term.
    """
    summary, n_since_restart = objective.summary(weights), 0
    ahead, summary_ahead = weights, summary
    work = STEP_OVERHEAD + 1.5 * objective.work(int(np.count_nonzero(weights))) + 4 * len(weights)
    work += 15 * len(objective.scales)
    budget.spend(work)
    rounding = ROUNDING * objective.scales.max()
    for _ in range(STEPS_PER_ROUND):
        value, moved = smoothed(summary_ahead)
        gradient = objective.gradient(summary_ahead, moved)
        gradient -= gradient @ weights
        direction = step_sizes * gradient
        steepest = max(direction.max(), -direction.min())
        if not budget.left or not steepest:
            break
        step = min(1.25 * step, 1e3 / steepest)
        for _ in range(60):
            tried = feasible.project(ahead - step * direction, step * step_sizes)
            budget.spend(work + feasible.take_work())
            change, summary_tried = tried - ahead, objective.summary(tried)
            scaled = change / step_sizes
            promised = value + gradient @ change + change @ scaled / (2 * step)
            if smoothed(summary_tried)[0] <= promised + rounding or not budget.left:
                break
            step /= 2
        progress = tried - weights
        n_since_restart = 0 if scaled @ progress < 0 else n_since_restart + 1
        momentum = max(n_since_restart - 1, 0) / (n_since_restart + 2)
        ahead = tried + momentum * progress
        summary_ahead = summary_tried + momentum * (summary_tried - summary)
        weights, summary = tried, summary_tried
    return weights, step


@summing_kernel
def _next_multipliers(
    terms: Floats, multipliers: Floats, penalties: Floats, groups: Ints
) -> Floats:
    """Move towards the largest terms, keeping each group's multipliers at their fixed total."""
    moved, total = np.empty(len(terms)), 1 / (len(groups) - 1)
    for group in range(len(groups) - 1):
        # Unsigned, so that no lookup pays for the check that wraps negative positions.
        first, last = np.uint64(groups[group]), np.uint64(groups[group + 1])
        level = -np.inf
        for term in range(first, last):
            level = max(level, terms[term] + (multipliers[term] - total) / penalties[term])
        for _ in range(groups[group + 1] - groups[group] + 10):
            held, weight = 0.0, 0.0
            for term in range(first, last):
                one = max(multipliers[term] + penalties[term] * (terms[term] - level), 0.0)
                moved[term] = one
                held += one
                weight += penalties[term] * (one > 0)
            raised = level + (held - total) / weight
            if held <= total * (1 + 1e-13) or raised == level:
                break
            level = raised
        # The bound needs the total exactly. Where rounding swamped the step, they stay put.
        for term in range(first, last):
            moved[term] = moved[term] * (total / held) if held > 0 else multipliers[term]
    return moved
