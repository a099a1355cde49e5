"""Measures of a multivariate histogram."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from fitness.toolkit import binned_hellinger, l1, l2
from frontier.binned.families import (
    BinnedFsatt,
    BinnedSatt,
    HellingerSubsets,
    L1Subsets,
    L2Subsets,
    fineness_notices,
)
from frontier.family import Family, Form, Scope
from frontier.measures.measure import FrontierMeasure
from genmatch import Match, Sample
from genmatch.toolkit.data import BinRules, Bins
from genmatch_core.arrays import Flags, Floats

if TYPE_CHECKING:
    from frontier.optimised.objective import Objective


@dataclass(frozen=True, kw_only=True)
class OnBins(FrontierMeasure, ABC):
    statistic: ClassVar[Callable[[Floats, Floats], float]]
    subsets: ClassVar[type[BinnedSatt]]
    forms = (Form.SUBSETS, Form.WEIGHTS, Form.PRUNING)

    bins: BinRules = "median"

    @abstractmethod
    def binned_objective(self, scope: Scope, bins: Bins) -> "Objective":
        """The measure as a convex function of the weights."""

    def family(self, scope: Scope, form: Form) -> Family:
        family: Family
        bins = Bins.of(scope.sample, self.bins)
        value = partial(self.value, bins)
        if form is Form.WEIGHTS:
            from frontier.optimised.weighted import Weighted

            family = Weighted(scope, self.binned_objective(scope, bins), value)
            family.alike = bins.of_unit
        else:
            family = (BinnedFsatt if form is Form.PRUNING else self.subsets)(scope, bins, value)
        family.notices = fineness_notices(scope, bins)
        family.cut_points = bins.cut_points
        return family

    def holds_strata(self, form: Form) -> bool:
        return form is Form.WEIGHTS

    def value(self, bins: Bins, matched: Match) -> float:
        return type(self).statistic(*bins.histograms(matched.unit_weights, matched.sample.treated))

    def overlap(self, sample: Sample, focal: Flags) -> Flags:
        return Bins.of(sample, self.bins).overlap(focal)


class L1(OnBins):
    name = "l1"
    statistic = l1
    subsets = L1Subsets

    def binned_objective(self, scope: Scope, bins: Bins) -> "Objective":
        from frontier.optimised.overlaps import BinnedShortfall, histogram

        return BinnedShortfall(*histogram(scope, bins))


class L2(OnBins):
    name = "l2"
    statistic = l2
    subsets = L2Subsets

    def binned_objective(self, scope: Scope, bins: Bins) -> "Objective":
        from frontier.optimised.overlaps import BinnedSquares, histogram

        return BinnedSquares(*histogram(scope, bins))


class BinnedHellinger(OnBins):
    name = "binned_hellinger"
    statistic = binned_hellinger
    subsets = HellingerSubsets

    def binned_objective(self, scope: Scope, bins: Bins) -> "Objective":
        from frontier.optimised.overlaps import HellingerTerms

        return HellingerTerms.of_bins(scope, bins)
