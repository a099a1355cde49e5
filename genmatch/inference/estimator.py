"""One outcome in one set of units: each group's mean, and the contrasts with their errors."""

import warnings
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Any, cast

import numpy as np

from fitness.toolkit import effective_size
from genmatch.inference.adjustment import linear_weights, weighted_means
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.means import Fits, GroupMeans, Predictors
from genmatch.inference.outcome import FEW_EVENTS, Link, is_zero_or_one
from genmatch.inference.published import published
from genmatch.inference.subgroups import Subgroups
from genmatch.results.match import Match
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option

SIZE_EXPONENT = 0.8
MOST_FAILURES = 0.05


class Estimator:
    """Ratios are logarithms throughout.

    Influence values give any covariance. The published formulas and subsampling give only one
    error, so they serve where two groups are compared once, on one column.
    """

    def __init__(
        self, groups: MatchedGroups, fits: Fits, link: Link | None = None, **changes: Any
    ) -> None:
        """`link` and `changes` of the options give another view of the same models."""
        self.groups, self.fits, self.outcome = groups, fits, fits.outcome
        self.options, self.sampling = replace(fits.options, **changes), fits.predictors.sampling
        if link is not None:
            self.outcome = copy(fits.outcome)
            self.outcome.link = self.outcome.label = link
        self.sampling.require_clusters(groups)
        is_alone = self.outcome.measured is not None and fits.predictors.subgroups.name is None
        self.method = self.options.method_for(groups) if is_alone else "influence"
        self.values, self.offsets = self.outcome.linearised(groups)

    @cached_property
    def means(self) -> Floats:
        """Each group's mean of `values`, under the adjustment that was asked for."""
        return self._adjusted(self.values, self.options.is_modelled or self.is_bounded)

    @cached_property
    def outcome_means(self) -> Floats:
        """The means that results show: for a quantile or an SD, those of the outcome as measured."""
        if self.outcome.is_mean:
            return self.offsets + self.means
        if (measured := self.outcome.measured) is None:
            return np.full(len(self.offsets), np.nan)
        needs_bounds = self.options.adjustment == "linear" and is_zero_or_one(measured)
        return self._adjusted(measured, self.options.is_modelled or needs_bounds)

    @cached_property
    def influenced_means(self) -> list[Influenced]:
        groups, fit = self.groups, self.fits.of(self.values)
        of_population, codes = self.options.target == "population", range(len(groups.levels))
        if self.options.is_modelled or self.is_bounded:
            return [fit.adjusted(groups, code, of_population) for code in codes]
        rows = zip(codes, self._weights, self.means, strict=True)
        if self.outcome.is_influence and self.sampling.is_disjoint:
            # Sums within disjoint sets need no model (Abadie and Spiess 2022).
            return [Influenced(mean, weights * fit.known, weights) for _, weights, mean in rows]
        return [fit.weighted(groups, *row, of_population) for row in rows]

    @cached_property
    def linked_means(self) -> list[Influenced]:
        """Each group's quantity on the scale on which they are subtracted, without its offset."""
        linked = []
        for code, (value, slope) in enumerate(zip(*self._linked, strict=True)):
            mean = self.outcome.allowing_for_rarity(self.influenced_means[code], self.groups, code)
            linked.append(Influenced.combined(value, slope[None], [mean]))
        return linked

    @property
    def residuals(self) -> Floats:
        """What its own group's model leaves of a unit's value. NaN unless it learned from that unit."""
        fit, residuals = self.fits.of(self.values), np.full(len(self.values), np.nan)
        for model in map(fit.model, range(len(self.groups.levels))):
            residuals[model.group.units] = model.residuals
        return residuals

    def contrast(self, arm: int, versus: int) -> Influenced:
        value = self.contrast_of(self.means, arm, versus)
        parts = self.linked_means[arm], self.linked_means[versus]
        return Influenced.combined(value, np.array([1, -1]), parts)

    def contrast_of(
        self, means: Floats, arm: int, versus: int, offsets: Floats | None = None
    ) -> float:
        linked = self.outcome.linked(means)[0]
        offsets = self.offsets if offsets is None else offsets
        with np.errstate(invalid="ignore"):
            return float((offsets[arm] - offsets[versus]) + (linked[arm] - linked[versus]))

    @cached_property
    def plain(self) -> tuple[Floats, Floats]:
        """The means and the offsets without bias adjustment."""
        values, offsets = self.outcome.unadjusted(self.groups) or (self.values, self.offsets)
        return weighted_means(self.groups.shares, values), offsets

    @cached_property
    def linear_means(self) -> Floats:
        """Under the linear adjustment. Risks that it takes out of [0, 1] are NaN."""
        means = weighted_means(self._linear, self.values)
        return np.where(self.outcome.is_risk & (np.abs(means - 0.5) > 0.5), np.nan, means)

    @property
    def is_bounded(self) -> bool:
        """Whether the linear adjustment has to move the odds, because it breaks the risks."""
        return self.options.adjustment == "linear" and bool(np.isnan(self.linear_means).any())

    @property
    def has_few_events(self) -> bool:
        if not self.outcome.is_risk or self.outcome.measured is None:
            return False
        risks, sizes = self.plain[0], list(map(effective_size, self.groups.shares))
        return bool((np.minimum(risks, 1 - risks) * sizes < FEW_EVENTS).any())

    @property
    def uses_influence(self) -> bool:
        """Few events rule out a published formula, unless it was named and still has a value."""
        if self.method == "influence" or self.options.variance_neighbors is not None:
            return self.method == "influence"
        risks = self.plain[0]
        is_named = self.options.published_option is not None and (risks * (1 - risks)).any()
        return self.is_bounded or (self.has_few_events and not is_named)

    def inferred(self, arm: int, versus: int) -> tuple[float, float, float, ErrorMethod]:
        """A contrast, its standard error and degrees of freedom, and how those were found."""
        value = self.contrast_of(self.means, arm, versus)
        groups, options = self.groups, self.options
        if self.uses_influence:
            method = replace(self.sampling.method, target=options.target)
            return value, *self.sampling.error(self.contrast(arm, versus)), method
        if self.method == "subsampling":
            method = ErrorMethod(kind="subsampling", n_subsamples=options.n_subsamples)
            return value, self._subsampled_se(), np.inf, method
        scaled = self.values * self._linked[1][groups.codes]
        regressors = self.fits.regressors(self.values) if options.adjustment == "linear" else None
        method = ErrorMethod(kind=self.method, target=options.target)
        n_near = options.variance_neighbors
        difference, se, method = published(groups, scaled, regressors, method, n_near)
        if self.outcome.label == "difference in means":
            value = difference
        if self.is_bounded or (self.has_few_events and se == 0):
            raise DataError(
                "The published formula gives these risks no valid interval: they leave [0, 1], or "
                "their standard error is 0. Leave out ", Option("variance_neighbors"), ".",
            )  # fmt: skip
        return value, se, np.inf, method

    @cached_property
    def _linked(self) -> tuple[Floats, Floats]:
        linked, slopes = self.outcome.linked(self.means)
        if not np.isfinite(linked).all():
            raise DataError(
                "The bias adjustment takes one group's mean to 0 or below, so it has no ratio. Pass ",
                Option("bias_adjust", False), ".",
            )  # fmt: skip
        return linked, slopes

    def _adjusted(self, values: Floats, by_model: bool) -> Floats:
        if not by_model:
            return weighted_means(self._weights, values)
        fit = self.fits.of(values)
        return np.array([fit.value(self.groups, code) for code in range(len(self.offsets))])

    def _subsampled_se(self) -> float:
        """Match again on m = n^0.8 of the n units, drawn within groups and without replacement.

        The variance between subsamples, times m/(n − m), estimates the variance at n (Politis and
        Romano 1994). Learned weights stay fixed, and a propensity score is fitted again.
        """
        matched, count = cast(Match, self.groups.match), self.options.n_subsamples
        sample, generator = matched.sample, np.random.default_rng(self.options.seed)
        if (n_missing := np.isnan(self.values).sum()) > 0:
            raise DataError(f"Subsampling may match any unit, but {n_missing} lack the outcome.")
        share = min(len(sample) ** (SIZE_EXPONENT - 1), 0.5)
        groups = np.flatnonzero(sample.treated), np.flatnonzero(~sample.treated)
        estimates, failures = [], []
        for _ in range(count):
            drawn = [generator.choice(group, ceil(share * len(group)), False) for group in groups]
            units = np.sort(np.concatenate(drawn))
            try:
                with warnings.catch_warnings(action="ignore"):
                    estimates.append(self._in_subsample(matched, units))
            except DataError as error:
                failures.append(error)
        if len(failures) > MOST_FAILURES * count:
            raise DataError(f"{len(failures)} of {count} subsamples failed. One: ", failures[0])
        n_drawn = len(units)
        return float(np.std(estimates, ddof=1) * np.sqrt(n_drawn / max(len(sample) - n_drawn, 1)))

    def _in_subsample(self, matched: Match, units: Ints) -> float:
        part = matched.design.apply(matched.sample.subsample(units))
        groups, values = MatchedGroups.of(part), self.values[units]
        if self.options.is_modelled:
            values[self.outcome.outliers[units] & (groups.weights == 0)] = np.nan
            predictors = Predictors(Subgroups(groups), self.options.seed)
            fit = GroupMeans(predictors, values, self.options, self.outcome.is_risk)
            means = np.array([fit.value(groups, code) for code in (0, 1)])
        elif self.options.adjustment == "linear":
            regressors = self.fits.regressors(self.values)[units]
            means = weighted_means(linear_weights(groups, regressors, self._by_pairs), values)
        else:
            means = weighted_means(groups.shares, values)
        return float(np.diff(self._linked[1] * means)[0])

    @property
    def _weights(self) -> Floats:
        return self._linear if self.options.adjustment == "linear" else self.groups.shares

    @cached_property
    def _linear(self) -> Floats:
        return linear_weights(self.groups, self.fits.regressors(self.values), self._by_pairs)

    @property
    def _by_pairs(self) -> bool:
        usual = self.groups.design.inference(self.groups.pairing)
        is_open = self.method in ("influence", "subsampling")
        return (usual if is_open else self.method) == "abadie_imbens"
