"""One basis's population, evolved by DEAP."""

from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from typing import Self

import numpy as np
from deap import base, tools

from genmatch.distance.space import Basis
from genmatch.evolution import operators
from genmatch.evolution.evaluation import require_same_length
from genmatch.evolution.genome import Genome
from genmatch.evolution.toolbox import Customise, customised
from genmatch_core.arrays import Flags, Floats


class LexicographicLoss(base.Fitness):
    """DEAP's fitness, minimising every entry of a loss of any length."""

    def __init__(self, wvalues: tuple[float, ...] = (), key: bytes = b"") -> None:
        # Bytes remember their hash, which tuples do not.
        self.wvalues, self.key = wvalues, key

    @property
    def weights(self) -> tuple[float, ...]:
        return (-1.0,) * len(self.wvalues)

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


def select_best(individuals: list[Individual], count: int) -> list[Individual]:
    """The fittest, best first."""
    return list(tools.selBest(individuals, count, "fitness.wvalues"))


class Island:
    """A (μ + λ) evolution in one basis: `size` children at a time compete with their elders."""

    loss_type = LexicographicLoss
    default_select = staticmethod(select_best)

    def __init__(
        self,
        basis: Basis,
        genome: Genome,
        evaluate: Callable[[Floats], Floats],
        size: int,
        generator: np.random.Generator,
        customise: Customise | None = None,
    ) -> None:
        self.basis, self.genome, self.size, self.generator = basis, genome, size, generator
        self.population: list[Individual] = []
        self.seen: set[int] = set()
        self.toolbox = toolbox = base.Toolbox()
        toolbox.generator = generator
        toolbox.bounds = genome.bounds.copy()
        toolbox.register("random", genome.random, generator)
        toolbox.register("select_parents", operators.tournament, generator)
        toolbox.register("differential", operators.differential, generator)
        toolbox.register("mate", operators.blend, generator)
        ranges = np.ptp(genome.bounds, axis=0)
        toolbox.register("mutate", operators.mutate, generator, ranges=ranges)
        toolbox.register("evaluate", evaluate)
        toolbox.register("select", self.default_select)
        self.replaced = set() if customise is None else customised(toolbox, customise)

    def random(self, n_children: int) -> Floats:
        """Genes that owe nothing to the population."""
        return self._bounded(self.toolbox.random(n_children))

    def breed(self, n_children: int) -> Floats:
        """The genes of the next generation."""
        toolbox = self.toolbox
        n_moved = int(operators.DIFFERENTIAL * n_children)
        parents = self._genes(toolbox.select_parents(self.population, 2 * n_children - n_moved))
        moved = parents[:n_moved]
        if n_moved:
            moved = toolbox.differential(moved, self._genes(self.population))
        mutated = toolbox.mutate(toolbox.mate(parents[n_moved:n_children], parents[n_children:]))
        return self._bounded(np.concatenate([moved, mutated]))

    def _genes(self, individuals: list[Individual]) -> Floats:
        packed = b"".join(map(attrgetter("genes"), individuals))
        genes = np.frombuffer(packed).reshape(len(individuals), -1)
        return np.maximum(genes, self.genome.bounds[0])

    def _bounded(self, genes: Floats) -> Floats:
        least, most = self.genome.bounds
        return np.minimum(np.maximum(genes, least), most)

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
        if self.population:
            require_same_length([len(self.population[0].fitness.wvalues), wvalues.shape[1]])
        has_chance = self.contenders(wvalues, n_survivors)
        self.join(genes[has_chance], wvalues[has_chance], n_survivors)
        return len(genes)

    def contenders(self, wvalues: Floats, n_survivors: int) -> Flags:
        """Most children lose on their first loss, and need not become individuals."""
        if len(self.population) < n_survivors or "select" in self.replaced:
            return np.ones(len(wvalues), dtype=bool)
        worst = self.population[n_survivors - 1].fitness.wvalues
        return np.asarray((wvalues[:, 0] > worst[0]) | (wvalues[:, 1] >= worst[1]))

    def join(self, genes: Floats, wvalues: Floats, n_survivors: int) -> None:
        """Let evaluated candidates compete with the population."""
        # One individual per loss keeps a plateau from filling the population. The newest stays,
        # so that the population drifts across the plateau.
        by_loss = {one.fitness.key: one for one in self.population}
        children = zip(wvalues.tolist(), _as_bytes(wvalues + 0.0), _as_bytes(genes), strict=True)
        for loss, key, packed in reversed(list(children)):
            by_loss[key] = Individual(self.basis, packed, self.loss_type(tuple(loss), key))
        self.population = self.survivors(list(by_loss.values()), n_survivors)

    def survivors(self, candidates: list[Individual], n_survivors: int) -> list[Individual]:
        """Those that are selected, best first. Whoever selects, the best of all is among them."""
        if len(candidates) <= n_survivors or "select" not in self.replaced:
            return select_best(candidates, n_survivors)
        chosen = {*select_best(candidates, 1), *self.toolbox.select(candidates, n_survivors)}
        return select_best(list(chosen), n_survivors)


def _as_bytes(rows: Floats) -> list[bytes]:
    as_void = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")
    return list(as_void.ravel().tolist())
