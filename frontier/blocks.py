"""Runs of units that must each carry a fixed share of the weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block b holds the units from `edges[b]` up to `edges[b + 1]`. The shares sum to 1."""

    edges: Ints
    shares: Floats

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def of_unit(self) -> Ints:
        return np.repeat(np.arange(len(self)), np.diff(self.edges))

    def totals(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.edges[:-1])

    def restricted(self, units: Ints) -> Self:
        """The blocks of some rising units."""
        return type(self)(np.searchsorted(units, self.edges), self.shares)

    def quotas(self, size: int) -> Ints:
        """How many of an equally weighted subset lie in each block."""
        return (self.shares * size).round().astype(np.int64)

    def whole_sizes(self) -> Ints:
        """The sizes at which every block's quota is a whole number of its units."""
        sizes = np.arange(1, int((np.diff(self.edges) / self.shares).min() + 1e-6) + 1)
        for share in np.unique(self.shares):
            sizes = sizes[np.abs(sizes * share - (sizes * share).round()) < 1e-7]
        return sizes

    def cheapest(self, costs: Floats, size: int) -> Flags:
        """The subset of least total cost."""
        chosen = np.zeros(len(costs), dtype=bool)
        if len(self) == 1:
            chosen[np.argpartition(costs, size - 1)[:size]] = True
        else:
            places = np.arange(len(costs)) - self.edges[self.of_unit]
            chosen[np.lexsort([costs, self.of_unit])] = places < self.quotas(size)[self.of_unit]
        return chosen

    def reduced_costs(self, costs: Floats, size: int) -> Floats:
        """By unit, the least rise in a subset's mean cost if it reverses `cheapest`'s choice there."""
        chosen, starts = self.cheapest(costs, size), self.edges[:-1]
        last_in = np.maximum.reduceat(np.where(chosen, costs, -np.inf), starts)[self.of_unit]
        first_out = np.minimum.reduceat(np.where(chosen, np.inf, costs), starts)[self.of_unit]
        return np.maximum(costs - last_in, first_out - costs) / size
