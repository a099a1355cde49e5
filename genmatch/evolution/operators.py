"""Selection and variation, on a whole generation's genes and from one seeded generator."""

import numpy as np

from fitness.core.arrays import Floats, Ints

P = dict(tour=2, cross=0.5, blend=0.5, rate=2.0, lo=-2.5, hi=-0.5, de=0.0, F=0.6, CR=0.7)


def tournament(generator: np.random.Generator, n_ranked: int, n_chosen: int) -> Ints:
    """The winners of tournaments among individuals that are ranked best first."""
    return generator.integers(n_ranked, size=(P["tour"], n_chosen)).min(axis=0)


def mate(generator: np.random.Generator, first: Floats, second: Floats) -> Floats:
    shares = generator.uniform(-P["blend"], 1 + P["blend"], first.shape)
    shares *= generator.random((len(first), 1)) < P["cross"]
    return first + shares * (second - first)


def mutate(generator: np.random.Generator, genes: Floats, bounds: Floats) -> Floats:
    n_children, n_genes = genes.shape
    sizes = 10 ** generator.uniform(P["lo"], P["hi"], (n_children, 1)) * (bounds[1] - bounds[0])
    draws = generator.random(genes.shape)
    changed = draws <= np.maximum(draws.min(axis=1, keepdims=True), P["rate"] / n_genes)
    return (genes + changed * sizes * generator.standard_normal(genes.shape)).clip(*bounds)
