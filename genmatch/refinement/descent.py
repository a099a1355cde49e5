"""Rounds of swaps at a falling price on distance, of which the best is kept.

A round lowers (sum of squared gaps) + price × (mean distance + worth × Σw²), each as a share of
its own earlier value. No move may take distance or Σw² past its limit, so every state is feasible,
and the measure itself decides which state is kept.
"""

import numpy as np

from fitness import Measure
from fitness.toolkit import in_name_order
from genmatch.refinement.objective import Objective
from genmatch.refinement.state import State
from genmatch.refinement.swaps import Prices, exchange, sweep
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats

# A seeker's list holds this many nearest cells, and as many that are cheapest at today's prices.
N_LISTED = 32
# Within a cycle the price of distance falls from the first of these to the second.
DEAREST, CHEAPEST, ROUNDS_PER_CYCLE = 20.0, 0.02, 50
# Cycles follow a count of the work, not the clock, so that a result is the same on any machine.
MOST_CYCLES, MOST_OPERATIONS = 6, 1.2e9
# Above this count of seekers times cells times axes, a cycle makes its lists once and not twice.
DEAR_LISTS = 2e9
# What Σw² is worth beside distance, while it is not at its limit.
CROWDING_WORTH = 0.05
# Among states, a tenth more distance must buy this share of the first loss.
STRETCH_COST = 0.1
# The other columns' part in that comparison, beside the worst one's.
OTHER_COLUMNS = 0.1
# Below this share of the first loss there is nothing left to gain.
NEGLIGIBLE = 0.03


class Descent:
    """One refinement."""

    def __init__(self, state: State, measure: Measure, max_stretch: float) -> None:
        problem = state.problem
        covariates = in_name_order(problem.sample.to_balance(problem.options.estimand))
        self.state, self.loss = state, measure.bind(covariates)
        self.objective = Objective(measure.behind, covariates, problem.cells.first, state.focal)
        self.statistics = self.objective.statistics(state.pool.loads)
        self.first_losses, self.first_own = self.objective.losses(self.statistics), self._own_loss()
        self.first_distance, self.first_crowding = state.distance, state.crowding
        self.most_distance = self.first_distance * max_stretch * (1 - 1e-6)
        self.nearest = state.cheapest(np.zeros(len(state.focal)), N_LISTED)
        self.lists, self.worth = self.nearest, np.full(2, CROWDING_WORTH)
        self.best, self.best_score = state.links.partners.copy(), 1 + OTHER_COLUMNS
        self.is_done = not any(loss.any() for loss in self.first_losses)

    def run(self) -> Pairing:
        """The best pairs found, which are the first ones if nothing improves on them."""
        per_cycle = ROUNDS_PER_CYCLE * len(self.best) * 2 * N_LISTED * self.objective.work
        for cycle in range(int(np.clip(MOST_OPERATIONS // per_cycle, 1, MOST_CYCLES))):
            before = self.best_score
            self._cycle()
            if cycle > 1 and self.best_score > 0.99 * before:
                break
        return self.state.pairing(self.best)

    def _cycle(self) -> None:
        state, price = self.state, DEAREST
        listing_work = len(self.nearest[0]) * state.problem.cell_values.size
        relists = (20,) if listing_work > DEAR_LISTS else (12, 37)
        for turn in range(ROUNDS_PER_CYCLE):
            if self.is_done:
                return
            prices = self._round(price, relist=turn in relists)
            self._keep_if_best()
            is_crowded = prices.spare_crowding < 0.003 * self.first_crowding
            self.worth = (self.worth * np.where(is_crowded, 1.3, 0.9)).clip(CROWDING_WORTH, 1e3)
            is_stretched = prices.spare_distance[0] < 0.01 * self.first_distance
            price *= 1.2 if is_stretched else (CHEAPEST / DEAREST) ** (1 / ROUNDS_PER_CYCLE)

    def _round(self, price: float, relist: bool) -> Prices:
        state, links, pool = self.state, self.state.links, self.state.pool
        means, shapes = self.objective.quadratic(pool.loads, self.statistics)
        price *= len(self.first_losses)
        prices = Prices(
            distance=price / (self.first_distance or 1.0),
            crowding=price * self.worth / self.first_crowding,
            spare_distance=np.array([max(self.most_distance - state.distance, 0.0)]),
            spare_crowding=self.first_crowding * (1 + 1e-13) - state.crowding,
        )
        if relist:
            # Where swaps among the nearest stall, prices say which further partners would help.
            costs = self.objective.gradient(means, shapes)
            costs += 2 * prices.crowding[pool.groups] * pool.crowding * pool.loads
            costs[np.flatnonzero(pool.holders >= 0)] = np.inf
            cheapest = state.cheapest(costs / prices.distance, N_LISTED)
            self.lists = state.merged(self.nearest, cheapest)
        if len(pool.holders):
            prices.spare_distance[0] += exchange(links, state.rows, *self.lists, pool.holders)
        sweep(links, *self.lists, pool, means, shapes, prices)
        state.count_loads()
        self.statistics = self.objective.statistics(pool.loads)
        return prices

    def _keep_if_best(self) -> None:
        pairs = list(zip(self.objective.losses(self.statistics), self.first_losses, strict=True))
        worst = np.mean([now[0] / (first[0] or 1.0) for now, first in pairs])
        overall = np.mean([now.sum() / (first.sum() or 1.0) for now, first in pairs])
        stretch = self.state.distance / self.first_distance if self.first_distance else 1.0
        score = worst + OTHER_COLUMNS * overall + STRETCH_COST * (stretch - 1)
        if (
            score < self.best_score - 1e-9
            and all(tuple(now) <= tuple(first) for now, first in pairs)
            and tuple(self._own_loss()) <= tuple(self.first_own)
        ):
            self.best, self.best_score = self.state.links.partners.copy(), float(score)
            self.is_done = bool(worst < NEGLIGIBLE)

    def _own_loss(self) -> Floats:
        """The measure's own loss, which for a p-value is more than the statistics behind it."""
        return np.asarray(self.loss(self.state.matchings)[0])
