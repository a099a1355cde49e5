"""The discrete frontiers of King, Lucas and Nielsen (2017), solved exactly."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from frontier.binned.quotas import Classes, allocate, sweep_errors
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch.toolkit.data import Bins
from genmatch.toolkit.designs import within_strata
from genmatch_core.arrays import Flags, Floats, Ints, turns
from genmatch_core.budgets import Budget

# With less of the focal group than this in bins that it shares, all samples look alike.
LEAST_SHARED = 0.2
MOST_SWEEP_STEPS = 2e9


def fineness_notices(scope: Scope, bins: Bins) -> tuple[str, ...]:
    """A notice if the bins are too fine to tell samples apart."""
    has_pool = bins.totals(scope.available)[bins.of_unit[scope.focal]] > 0
    if (shared := scope.focal_shares[has_pool].sum()) >= LEAST_SHARED:
        return ()
    return (
        f"The bins are too fine to tell samples apart: only {shared:.1%} of the {scope.focal_noun} "
        f"share a bin with any of the {scope.pool_noun}, so L1 cannot fall below {1 - shared:.3f} "
        "while they are all kept. Coarser bins would help, or the measure 'energy' or 'ami'.",
    )


class Binned(Family):
    def __init__(self, scope: Scope, bins: Bins, value: Callable[[Match], float]) -> None:
        self.scope, self.bins, self._value = scope, bins, value

    def value(self, matched: Match) -> float:
        return self._value(matched)


class BinnedFsatt(Binned):
    """Two steps: the data as they are, and coarsened exact matching, whose imbalance is 0."""

    size_definition = "number of units kept"

    def __init__(self, scope: Scope, bins: Bins, value: Callable[[Match], float]) -> None:
        super().__init__(scope, bins, value)
        sample = scope.sample
        self.overlap = bins.overlap(sample.treated)
        self.sizes = np.setdiff1d([self.overlap.sum(), len(sample)], [0])

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        sample, weights = self.scope.sample, self.scope.sample.weights
        if size <= self.overlap.sum():
            pairing = within_strata(sample, self.bins.of_unit, self.scope.estimand)
            weights = pairing.as_seeker + pairing.as_partner
        value = self.value(matched := self.scope.match(weights))
        return Point(value, value, matched)


class BinnedSatt(Binned):
    """Equally weighted subsets of the controls. Within a bin, they are kept in order of rank."""

    def __init__(self, scope: Scope, bins: Bins, value: Callable[[Match], float]) -> None:
        super().__init__(scope, bins, value)
        self.size_definition = f"number of equally weighted {scope.pool_noun}"
        self.sizes = np.arange(1, len(scope.pool) + 1)
        self.focal_totals = bins.totals(scope.focal_weights)
        self.bin_of = bins.of_unit[scope.pool]
        self.depth = turns(self.bin_of)

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        return self.point(self._kept(size))

    @abstractmethod
    def _kept(self, size: int) -> Flags:
        """The controls of the best subset."""


class L1Subsets(BinnedSatt):
    def sweep(self) -> tuple[Ints, Floats, Floats]:
        sizes, l1, _ = self._errors
        return sizes, l1, l1

    @cached_property
    def _errors(self) -> tuple[Ints, Floats, Floats]:
        classes, _ = self._classes
        stride = 1 + int(len(self.sizes) * len(classes.totals) / MOST_SWEEP_STEPS)
        sizes = np.flip(self.sizes[::-stride]).copy()
        l1, l2 = sweep_errors(classes, sizes)
        return sizes, l1, l2

    def _kept(self, size: int) -> Flags:
        kept = np.zeros(len(self.depth), dtype=bool)
        classes, class_of = self._classes
        _, caps, extras, _ = allocate(classes, size, 0)
        of_control = class_of[self.bin_of]
        next_up = np.flatnonzero(self.depth == caps[of_control])
        kept[next_up] = turns(of_control[next_up]) < extras[of_control[next_up]]
        return kept | (self.depth < caps[of_control])

    @cached_property
    def _classes(self) -> tuple[Classes, Ints]:
        return Classes.of(self.focal_totals, np.bincount(self.bin_of, minlength=len(self.bins)))


class L2Subsets(L1Subsets):
    """The same subsets are best for both."""

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        sizes, _, l2 = self._errors
        return sizes, l2, l2


class HellingerSubsets(BinnedSatt):
    def sweep(self) -> tuple[Ints, Floats, Floats]:
        overlaps = np.cumsum(self._gains[self._nested_order]) / np.sqrt(self.sizes)
        values = np.maximum(1 - overlaps, 0.0)
        return self.sizes, values, values

    def _kept(self, size: int) -> Flags:
        kept = np.zeros(len(self.depth), dtype=bool)
        kept[self._nested_order[:size]] = True
        return kept

    @cached_property
    def _gains(self) -> Floats:
        """A bin's k-th control adds √p (√k − √(k − 1)) to Σ √(p c), whatever the size."""
        shares = self.focal_totals[self.bin_of] / self.focal_totals.sum()
        return np.sqrt(shares) / (np.sqrt(self.depth + 1) + np.sqrt(self.depth))

    @cached_property
    def _nested_order(self) -> Ints:
        return np.argsort(-self._gains, kind="stable")
