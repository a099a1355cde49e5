"""Measures of a multivariate histogram."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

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
from frontier.optimised.objective import Objective
from frontier.optimised.overlaps import BinnedShortfall, BinnedSquares, HellingerTerms
from frontier.optimised.weighted import Weighted
from genmatch import Match, Sample
from genmatch.toolkit.data import BinRules, Bins
from genmatch_core.arrays import Flags, Floats


@dataclass(frozen=True, kw_only=True)
class OnBins(FrontierMeasure):
    statistic: ClassVar[Callable[[Floats, Floats], float]]
    subsets: ClassVar[type[BinnedSatt]]
    of_weights: ClassVar[Callable[..., Objective]]
    forms = (Form.SUBSETS, Form.WEIGHTS, Form.PRUNING)

    bins: BinRules = "median"

    def family(self, scope: Scope, form: Form) -> Family:
        family: Family
        bins = Bins.of(scope.sample, self.bins)
        value = partial(self.value, bins)
        if form is Form.WEIGHTS:
            family = Weighted(scope, partial(type(self).of_weights, bins=bins), value, bins.of_unit)
        else:
            family = (BinnedFsatt if form is Form.PRUNING else self.subsets)(scope, bins, value)
        family.notices = max(fineness_notices(group, bins) for group in scope.groups)
        family.tells_apart = len(bins) > 1 and not family.notices
        family.cut_points = bins.cut_points
        return family

    def between(self, sample: Sample) -> Callable[[Floats, Floats], float]:
        bins = Bins.of(sample, self.bins)
        return lambda *shares: type(self).statistic(*map(bins.totals, shares))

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
    of_weights = BinnedShortfall


class L2(OnBins):
    name = "l2"
    statistic = l2
    subsets = L2Subsets
    of_weights = BinnedSquares


class BinnedHellinger(OnBins):
    name = "binned_hellinger"
    statistic = binned_hellinger
    subsets = HellingerSubsets
    of_weights = HellingerTerms.of_bins
