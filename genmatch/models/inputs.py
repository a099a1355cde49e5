"""The units as a model sees them, shuffled in a way that owes nothing to the order of the rows."""

from functools import cached_property

import numpy as np

from genmatch.data.cells import number_distinct
from genmatch.models.features import standardised
from genmatch_core.arrays import Flags, Floats, Ints

N_FOLDS, MOST_BLOCKS, BLOCK_SIZE = 5, 50, 40
# A model is fitted on at most this many units, and this many of their covariates' values.
MOST_UNITS, MOST_VALUES = 40_000, 2_000_000
# Among fewer distinct covariate values, repeats are taken as chance and never as copies.
FEWEST_POINTS = 20


class Inputs:
    """Standardised covariates, sample weights and any clusters."""

    def __init__(self, values: Floats, weights: Floats, clusters: Ints | None, seed: int) -> None:
        self.values, self.weights = standardised(values), weights
        self.clusters, self.seed = clusters, seed
        self.membership_slopes: dict[bytes, Floats] = {}
        mixed = self.values * np.sqrt(np.arange(2, self.values.shape[1] + 2)) + 1
        self.keys = np.sin(mixed, out=mixed).sum(axis=1).round(9)

    def drawn(self, among: Flags, outcome: Floats | None = None) -> Ints:
        """Those units, or as many of them as a model can take, in random order."""
        units = np.flatnonzero(among)
        ties = [] if outcome is None else [self.weights[units], outcome[units]]
        units = units[np.lexsort([*ties, self.keys[units]])]
        most = min(MOST_UNITS, MOST_VALUES // max(self.values.shape[1], 1))
        return np.random.default_rng(self.seed).permutation(units)[:most]

    @cached_property
    def everybody(self) -> Ints:
        """Units of both groups, on which knots, bins and landmarks are placed."""
        return self.drawn(np.ones(len(self.values), dtype=bool))

    def related(self, drawn: Ints, outcome: Floats) -> Ints | None:
        """For drawn units, whose outcomes are given, a number in random order for each cluster.

        Without clusters, rows that are copies of each other count as one, or a model would learn
        that there is no noise. None means that all are independent.
        """
        if self.clusters is None:
            keys = self.keys[drawn]
            labels = number_distinct([keys, outcome], len(drawn))
            n_points, n_rows = len(np.unique(keys)), labels.max() + 1
            if n_points < FEWEST_POINTS or n_rows > min(1.05 * n_points, 0.9 * len(drawn)):
                return None
        else:
            labels = np.unique(self.clusters[drawn], return_inverse=True)[1]
        totals = np.bincount(labels, self.keys[drawn] + np.sin(outcome + 1)).round(6)
        order = totals.argsort(kind="stable")
        return np.random.default_rng(self.seed).permutation(len(order))[order.argsort()][labels]


def folds_of(related: Ints | None, n_units: int) -> Ints:
    """Each drawn unit's fold, with related units in the same one."""
    return (np.arange(n_units) if related is None else related) % N_FOLDS


def blocks_of(related: Ints | None) -> list[Ints] | None:
    """The positions of the units that a ridge leaves out together."""
    if related is None:
        return None
    # A block's cost is cubic in its size, so a large sample takes small ones.
    parts = related % (MOST_BLOCKS if len(related) <= 10_000 else len(related) // BLOCK_SIZE)
    return np.split(parts.argsort(kind="stable"), np.bincount(parts).cumsum()[:-1])
