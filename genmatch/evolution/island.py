"""One basis's population, evolved by DEAP."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from deap import base, tools

from fitness.core.arrays import Floats
from genmatch.evolution import operators
from genmatch.evolution.evaluation import require_same_length
from genmatch.evolution.genome import Genome
from genmatch.matching.space import Basis
from genmatch.neighbours.metrics import Metrics


class LexicographicLoss(base.Fitness):
    """DEAP's fitness, minimising every entry of a loss of any length."""

    weights = ()

    def __init__(self, wvalues: tuple[float, ...] = ()) -> None:
        self.wvalues = wvalues

    @property
    def values(self) -> tuple[float, ...]:
        return tuple(0.0 - value for value in self.wvalues)


class Individual:
    """An evaluated candidate. It never changes, so DEAP's copies can share it."""

    __slots__ = ("basis", "fitness", "genes")

    def __init__(self, basis: Basis, genes: bytes, fitness: LexicographicLoss) -> None:
        self.basis, self.genes, self.fitness = basis, genes, fitness

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class Island:
    """A (μ + λ) evolution in one basis: children compete with their parents for `size` places."""

    def __init__(
        self,
        basis: Basis,
        genome: Genome,
        evaluate: Callable[[Metrics], Floats],
        size: int,
        generator: np.random.Generator,
    ) -> None:
        self.basis, self.genome, self.size = basis, genome, size
        self.population: list[Individual] = []
        self._seen: set[bytes] = set()
        self.toolbox = base.Toolbox()
        self.toolbox.register("random", genome.random, generator)
        self.toolbox.register("select_parents", operators.tournament, generator)
        self.toolbox.register("mate", operators.mate, generator)
        self.toolbox.register("mutate", operators.mutate, generator, bounds=genome.bounds)
        self.toolbox.register("evaluate", lambda genes: evaluate(genome.decode(genes)))
        self.toolbox.register("select", tools.selBest)

    def breed(self, n_children: int) -> Floats:
        """The genes of the next generation."""
        packed = b"".join([individual.genes for individual in self.population])
        genes = np.frombuffer(packed).reshape(len(self.population), -1).clip(*self.genome.bounds)
        parents = genes[self.toolbox.select_parents(len(genes), 2 * n_children)]
        children: Floats = self.toolbox.mutate(self.toolbox.mate(*np.split(parents, 2)))
        return children

    def admit(self, genes: Floats) -> int:
        """Evaluate the candidates not seen before, keep the fittest, and return how many were new."""
        keys = _as_bytes(self.genome.canonical(genes))
        fresh = {key: row for row, key in enumerate(keys) if key not in self._seen}
        if not fresh:
            return 0
        self._seen.update(fresh)
        genes = genes[list(fresh.values())] if len(fresh) < len(genes) else genes
        wvalues = -self.toolbox.evaluate(genes)
        survivors = max(1, int(self.size * operators.P.get("keep", 1)))
        if self.population:
            worst = self.population[-1].fitness.wvalues
            require_same_length([len(worst), wvalues.shape[1]])
            if len(self.population) == survivors:
                # Most children lose on their first loss, and need not become individuals.
                has_chance = (wvalues[:, 0] > worst[0]) | (wvalues[:, 1] >= worst[1])
                genes, wvalues = genes[has_chance], wvalues[has_chance]
        # One individual per loss keeps a plateau from filling the population. The newest stays,
        # so that the population drifts across the plateau.
        by_loss = {individual.fitness.wvalues: individual for individual in self.population}
        children = zip(map(tuple, wvalues.tolist()), _as_bytes(genes), strict=True)
        for loss, packed in reversed(list(children)):
            by_loss[loss] = Individual(self.basis, packed, LexicographicLoss(loss))
        self.population = self.toolbox.select(by_loss.values(), survivors)
        return len(fresh)


def _as_bytes(rows: Floats) -> list[bytes]:
    as_void = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")
    return list(as_void.ravel().tolist())
