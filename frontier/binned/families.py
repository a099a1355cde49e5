"""The discrete frontiers of King, Lucas and Nielsen (2017), solved exactly."""

from functools import cached_property

import numpy as np

from fitness.joint.binned import BINNED
from frontier.binned.quotas import Classes, allocate, sweep_errors
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch.data.bins import Bins
from genmatch.results.strata import within_strata
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.budgets import Deadline

# With less of the focal group than this in bins that it shares, all samples look alike.
LEAST_SHARED = 0.2
MOST_SWEEP_STEPS = 2e9


def binned_value(measure: str, bins: Bins, matched: Match) -> float:
    return BINNED[measure](*bins.histograms(matched.unit_weights, matched.sample.treated))


def fineness_notices(scope: Scope, bins: Bins) -> tuple[str, ...]:
    """A notice if the bins are too fine to tell samples apart."""
    has_pool = bins.totals(scope.available)[bins.of_unit[scope.focal]] > 0
    if (shared := scope.focal_shares[has_pool].sum()) >= LEAST_SHARED:
        return ()
    return (
        f"The bins are too fine to tell samples apart: only {shared:.1%} of the {scope.focal_noun} "
        f"share a bin with any of the {scope.pool_noun}, so L1 cannot fall below {1 - shared:.3f} "
        "while they are all kept. Pass coarser bins, or use 'energy' or 'ami'.",
    )


class Binned(Family):
    def __init__(self, scope: Scope, measure: str, bins: Bins) -> None:
        self.scope, self.measure, self.bins = scope, measure, bins
        self.notices = fineness_notices(scope, bins)

    def value(self, matched: Match) -> float:
        return binned_value(self.measure, self.bins, matched)

    def default_sizes(self) -> Ints:
        return self.sizes[:0]

    def _point(self, unit_weights: Floats) -> Point:
        matched = self.scope.match(unit_weights)
        value = self.value(matched)
        return Point(value, value, matched)


class BinnedFsatt(Binned):
    """Two steps: the data as they are, and coarsened exact matching, whose imbalance is 0."""

    size_definition = "number of units kept"

    def __init__(self, scope: Scope, measure: str, bins: Bins) -> None:
        super().__init__(scope, measure, bins)
        sample = scope.sample
        self.overlap = bins.overlap(sample.treated)
        self.sizes = np.setdiff1d([self.overlap.sum(), len(sample)], [0])

    def default_sizes(self) -> Ints:
        return self.sizes

    def solve(self, size: int, deadline: Deadline, start: Match | None = None) -> Point:
        sample = self.scope.sample
        if size > self.overlap.sum():
            return self._point(sample.weights)
        pairing = within_strata(sample, self.bins.of_unit, self.scope.estimand)
        return self._point(pairing.as_seeker + pairing.as_partner)


class BinnedSatt(Binned):
    """Equally weighted subsets of the controls. Within a bin, they are kept in order of rank."""

    def __init__(self, scope: Scope, measure: str, bins: Bins) -> None:
        super().__init__(scope, measure, bins)
        self.size_definition = f"number of equally weighted {scope.pool_noun}"
        self.sizes = np.arange(1, len(scope.pool) + 1)
        self.focal_totals, self.bin_of = bins.totals(scope.focal_weights), bins.of_unit[scope.pool]
        self.capacities = np.bincount(self.bin_of, minlength=len(bins))
        self.depth = _turns(self.bin_of)

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        sizes = self.sizes
        if self.measure == "binned_hellinger":
            overlaps = np.cumsum(self._gains[self._nested_order]) / np.sqrt(sizes)
            values = np.maximum(1 - overlaps, 0.0)
        else:
            classes, _ = self._classes
            stride = 1 + int(len(sizes) * len(classes.totals) / MOST_SWEEP_STEPS)
            sizes = np.flip(sizes[::-stride]).copy()
            values = sweep_errors(classes, sizes)[self.measure == "l2"]
        return sizes, values, values

    def solve(self, size: int, deadline: Deadline, start: Match | None = None) -> Point:
        return self._point(self.scope.with_pool(self._kept(size) * 1.0))

    def _kept(self, size: int) -> Flags:
        kept = np.zeros(len(self.depth), dtype=bool)
        if self.measure == "binned_hellinger":
            kept[self._nested_order[:size]] = True
            return kept
        classes, class_of = self._classes
        _, caps, extras, _ = allocate(classes, size, 0)
        of_control = class_of[self.bin_of]
        next_up = np.flatnonzero(self.depth == caps[of_control])
        kept[next_up] = _turns(of_control[next_up]) < extras[of_control[next_up]]
        return kept | (self.depth < caps[of_control])

    @cached_property
    def _classes(self) -> tuple[Classes, Ints]:
        return Classes.of(self.focal_totals, self.capacities)

    @cached_property
    def _gains(self) -> Floats:
        """A bin's k-th control adds √p (√k − √(k − 1)) to Σ √(p c), whatever the size."""
        shares = self.focal_totals[self.bin_of] / self.focal_totals.sum()
        return np.sqrt(shares) / (np.sqrt(self.depth + 1) + np.sqrt(self.depth))

    @cached_property
    def _nested_order(self) -> Ints:
        return np.argsort(-self._gains, kind="stable")


def _turns(groups: Ints) -> Ints:
    """For each entry, how many earlier ones are in its group."""
    order, turns = np.argsort(groups, kind="stable"), np.empty(len(groups), dtype=np.int64)
    turns[order] = np.arange(len(groups)) - offsets(np.bincount(groups))[groups[order]]
    return turns
