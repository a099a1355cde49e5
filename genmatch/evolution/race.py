"""The generations of a search: bases take turns, and then the leader runs on."""

from collections.abc import Callable

import numpy as np
from deap import tools

from fitness.core.arrays import Floats
from genmatch.evolution.budget import Budget, StopReason
from genmatch.evolution.island import Individual, Island

# The share of the budget for which every basis stays in the race.
HEAT = 0.5
EVALUATIONS_PER_SURVIVOR, FEWEST_SURVIVORS, MOST_GENERATIONS_KEPT = 200, 16, 4

Observer = Callable[[float, int, float], None]


class Race:
    """Evolves islands within one budget, and records the best individual and the history.

    After each generation `observe` gets the share of the budget spent, the count of evaluations
    and the best first loss.
    """

    def __init__(self, islands: list[Island], budget: Budget, observe: Observer) -> None:
        self.islands, self.budget, self.observe = islands, budget, observe
        self.hall_of_fame, self.logbook = tools.HallOfFame(1), tools.Logbook()
        self.n_evaluations = self._n_stalled = 0

    @property
    def best(self) -> Individual:
        best: Individual = self.hall_of_fame[0]
        return best

    def run(self, plain_genes: list[Floats]) -> StopReason:
        """Start each island from its plain candidates, which every budget allows, and evolve."""
        spare = self.budget.max_evaluations - sum(map(len, plain_genes))
        for island, plain in zip(self.islands, plain_genes, strict=True):
            n_random = max(0, min(island.size - len(plain), spare // len(self.islands)))
            self._generation(island, np.vstack([plain, island.toolbox.random(n_random)]))
        try:
            return self._evolve()
        except KeyboardInterrupt:
            return "interrupted"

    def _evolve(self) -> StopReason:
        running, budget = list(self.islands), self.budget
        while not (reason := budget.stop_reason(self.n_evaluations, self._n_stalled)):
            if budget.spent(self.n_evaluations) >= HEAT:
                running = [max(running, key=lambda island: island.population[0].fitness)]
            island = running.pop(0)
            n_children = min(island.size, budget.max_evaluations - self.n_evaluations)
            if self._generation(island, island.breed(n_children)) or self._generation(
                island, island.toolbox.random(n_children)
            ):
                running.append(island)
            elif not running:
                return "exhausted"
        return reason

    def _n_survivors(self, island: Island) -> int:
        """Many survivors explore and few refine, so a small budget gets few."""
        affordable = self.budget.max_evaluations // EVALUATIONS_PER_SURVIVOR
        return min(max(affordable, FEWEST_SURVIVORS), MOST_GENERATIONS_KEPT * island.size)

    def _generation(self, island: Island, genes: Floats) -> int:
        n_new = island.admit(genes, self._n_survivors(island))
        if not n_new:
            return 0
        self.n_evaluations += n_new
        earlier = self.hall_of_fame.items[:1]
        self.hall_of_fame.update(island.population[:1])
        self._n_stalled = self._n_stalled + 1 if earlier == [self.best] else 0
        loss = 0.0 - self.best.fitness.wvalues[1]
        self.logbook.record(
            generation=len(self.logbook),
            basis=island.basis,
            n_evaluations=self.n_evaluations,
            seconds=self.budget.seconds,
            loss=loss,
            basis_loss=0.0 - island.population[0].fitness.wvalues[1],
        )
        self.observe(min(self.budget.spent(self.n_evaluations), 1.0), self.n_evaluations, loss)
        return n_new
