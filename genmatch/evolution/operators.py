"""Selection and variation, on a whole generation's genes and from one seeded generator."""

from typing import TypeVar

import numpy as np

from genmatch_core.arrays import Floats

Ranked = TypeVar("Ranked")

# The share of children that take a differential step; the others are blended and mutated.
DIFFERENTIAL = 0.7
GENES_MUTATED = 2.0
# A mutation's SD is log-uniform between these shares of the gene's range.
FINEST, COARSEST = 0.02, 0.3


def tournament(generator: np.random.Generator, ranked: list[Ranked], n_chosen: int) -> list[Ranked]:
    """The winners of two-way tournaments among individuals that are ranked best first."""
    places = len(ranked) * (1 - np.sqrt(generator.random(n_chosen))) % len(ranked)
    return [ranked[place] for place in places.astype(np.int64).tolist()]


def differential(generator: np.random.Generator, parents: Floats, population: Floats) -> Floats:
    """Move most genes by a multiple of the difference between two random individuals."""
    one, other = population[generator.integers(len(population), size=(2, len(parents)))]
    draws = generator.random((len(parents), 1 + parents.shape[1]))
    steps = (draws[:, 1:] < 0.8) * (0.18 + 0.84 * draws[:, :1]) * (one - other)
    return parents + steps + 0.003 * generator.standard_normal(parents.shape)


def blend(generator: np.random.Generator, first: Floats, second: Floats) -> Floats:
    """For half of the pairs, draw each gene from around the parents' interval (BLX-0.5)."""
    draws = generator.random((len(first), 1 + first.shape[1]))
    return first + (draws[:, :1] < 0.5) * (2 * draws[:, 1:] - 0.5) * (second - first)


def mutate(generator: np.random.Generator, genes: Floats, ranges: Floats) -> Floats:
    """Add Gaussian noise, on a scale of each child's own, to a few genes and at least one."""
    sizes = FINEST * (COARSEST / FINEST) ** generator.random((len(genes), 1)) * ranges
    draws = generator.random(genes.shape)
    changed = draws <= np.maximum(draws.min(axis=1, keepdims=True), GENES_MUTATED / len(ranges))
    return genes + changed * sizes * generator.standard_normal(genes.shape)
