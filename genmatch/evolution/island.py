"""One basis's population, evolved by DEAP."""

from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from typing import Self

import numpy as np
from deap import base, tools

from genmatch.distance.neighbours.metrics import Metrics
from genmatch.distance.space import Basis
from genmatch.evolution import operators
from genmatch.evolution.evaluation import require_same_length
from genmatch.evolution.genome import Genome
from genmatch_core.arrays import Floats


class LexicographicLoss(base.Fitness):
    """DEAP's fitness, minimising every entry of a loss of any length."""

    weights = ()

    def __init__(self, wvalues: tuple[float, ...] = (), key: bytes = b"") -> None:
        # Bytes remember their hash, which tuples do not.
        self.wvalues, self.key = wvalues, key

    @property
    def values(self) -> tuple[float, ...]:
        return tuple(0.0 - value for value in self.wvalues)


class Individual:
    """An evaluated candidate. It never changes, so DEAP's copies can share it."""

    __slots__ = ("basis", "fitness", "genes")

    def __init__(self, basis: Basis, genes: bytes, fitness: LexicographicLoss) -> None:
        self.basis, self.genes, self.fitness = basis, genes, fitness

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Island:
    """A (μ + λ) evolution in one basis: `size` children at a time compete with their elders."""

    def __init__(
        self,
        basis: Basis,
        genome: Genome,
        evaluate: Callable[[Metrics], Floats],
        size: int,
        generator: np.random.Generator,
    ) -> None:
        self.basis = basis
        self.genome = genome
        self.size = size
        self.generator = generator
        self.population: list[Individual] = []
        self.seen: set[int] = set()
        self.toolbox = toolbox = base.Toolbox()
        toolbox.register("random", genome.random, generator)
        toolbox.register("select_parents", operators.tournament, generator)
        toolbox.register("differential", operators.differential, generator)
        toolbox.register("mate", operators.blend, generator)
        toolbox.register(
            "mutate", operators.mutate, generator, ranges=np.ptp(genome.bounds, axis=0)
        )
        toolbox.register("evaluate", lambda genes: evaluate(genome.decode(genes)))
        toolbox.register("select", tools.selBest)

    def breed(self, n_children: int) -> Floats:
        """The genes of the next generation."""
        toolbox = self.toolbox
        least, most = self.genome.bounds
        packed = b"".join(map(attrgetter("genes"), self.population))
        genes = np.maximum(np.frombuffer(packed).reshape(len(self.population), -1), least)
        n_moved = int(operators.DIFFERENTIAL * n_children)
        parents = genes[toolbox.select_parents(len(genes), 2 * n_children - n_moved)]
        moved = toolbox.differential(parents[:n_moved], genes)
        mutated = toolbox.mutate(toolbox.mate(parents[n_moved:n_children], parents[n_children:]))
        return np.minimum(np.maximum(np.concatenate([moved, mutated]), least), most)

    def admit(self, genes: Floats, n_survivors: int) -> int:
        """Evaluate the unseen candidates, keep the fittest, and return how many were new."""
        keys = self.genome.fingerprints(genes)
        fresh = {key: row for row, key in enumerate(keys) if key not in self.seen}
        if not fresh:
            return 0
        genes = genes[list(fresh.values())] if len(fresh) < len(genes) else genes
        wvalues = -self.toolbox.evaluate(genes)
        # Time can run out partway through a generation.
        genes = genes[: len(wvalues)]
        if not len(genes):
            return 0
        self.seen.update(islice(fresh, len(genes)))
        n_new = len(genes)
        if self.population:
            worst = self.population[:n_survivors][-1].fitness.wvalues
            require_same_length([len(worst), wvalues.shape[1]])
            if len(self.population) >= n_survivors:
                # Most children lose on their first loss, and need not become individuals.
                has_chance = (wvalues[:, 0] > worst[0]) | (wvalues[:, 1] >= worst[1])
                genes, wvalues = genes[has_chance], wvalues[has_chance]
        self.join(genes, wvalues, n_survivors)
        return n_new

    def join(self, genes: Floats, wvalues: Floats, n_survivors: int) -> None:
        """Let evaluated candidates compete with the population."""
        # One individual per loss keeps a plateau from filling the population. The newest stays,
        # so that the population drifts across the plateau.
        by_loss = dict(
            zip(map(attrgetter("fitness.key"), self.population), self.population, strict=True)
        )
        children = zip(wvalues.tolist(), _as_bytes(wvalues + 0.0), _as_bytes(genes), strict=True)
        for loss, key, packed in reversed(list(children)):
            by_loss[key] = Individual(self.basis, packed, LexicographicLoss(tuple(loss), key))
        self.population = self.toolbox.select(by_loss.values(), n_survivors, "fitness.wvalues")


def _as_bytes(rows: Floats) -> list[bytes]:
    as_void = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")
    return list(as_void.ravel().tolist())
