"""One outcome in one set of units: each group's mean, and the contrasts with their errors."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fitness.toolkit import effective_size
from genmatch.inference.adjustment import squared_predictions
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.means import Fits, GroupMeans
from genmatch.inference.outcome import FEW_EVENTS, Outcome
from genmatch.inference.predictors import Predictors
from genmatch.inference.published import published
from genmatch.inference.reading import is_zero_or_one
from genmatch.inference.subsampling import subsampled_se
from genmatch.inference.weighting import linear_weights, weighted_means
from genmatch.results.match import Match
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option


class Estimator:
    """Ratios are logarithms throughout.

    Influence values give any covariance. The published formulas and subsampling give only one
    error, so they serve where two groups are compared once, on one column.
    """

    def __init__(self, groups: MatchedGroups, outcome: Outcome, fits: Fits) -> None:
        self.groups, self.outcome, self.fits, self.options = groups, outcome, fits, fits.options
        self.sampling = fits.predictors.sampling
        self.sampling.require_clusters(groups)
        is_alone = outcome.measured is not None and not fits.predictors.is_split
        self.method = self.options.method_for(groups) if is_alone else "influence"
        self.values, self.offsets = outcome.linearised(groups)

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
        groups, fit = self.groups, self._fit(self.values)
        if self.options.is_modelled or self.is_bounded:
            return [fit.adjusted(groups, code) for code in range(len(groups.levels))]
        rows = list(zip(self._weights, self.means, strict=True))
        if self.outcome.is_influence and self.sampling.is_disjoint:
            # Sums within disjoint sets need no model (Abadie and Spiess 2022).
            return [
                Influenced(value=mean, influence=row * fit.known, weights=row) for row, mean in rows
            ]
        return [fit.weighted(groups, code, row, mean) for code, (row, mean) in enumerate(rows)]

    @cached_property
    def linked_means(self) -> list[Influenced]:
        """Each group's quantity on the scale on which they are subtracted, without its offset."""
        return [
            Influenced.combined(
                value, slope[None], [self.outcome.allowing_for_rarity(mean, self.groups, code)]
            )
            for code, (mean, value, slope) in enumerate(
                zip(self.influenced_means, *self._linked, strict=True)
            )
        ]

    @cached_property
    def residuals(self) -> Floats:
        """What each unit's own group's model leaves of its value. NaN where that is unknown."""
        fit = self._fit(self.values)
        expected = [fit._model(code).expected for code in range(len(self.groups.levels))]
        return np.asarray(fit.outcome - (self.groups.members * expected).sum(axis=0))

    def contrast(self, arm: int, versus: int) -> Influenced:
        value = self.contrast_of(self.means, arm, versus)
        parts = self.linked_means[arm], self.linked_means[versus]
        return Influenced.combined(value, np.array([1, -1]), parts)

    def contrast_of(
        self, means: Floats, arm: int, versus: int, offsets: Floats | None = None
    ) -> float:
        linked, offsets = (
            self.outcome.linked(means)[0],
            self.offsets if offsets is None else offsets,
        )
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
    def keeps_published(self) -> bool:
        """Whether a published formula was named, and so stands even where events are few."""
        if self.options.variance_neighbors is not None:
            return True
        risks = self.plain[0]
        has_value = not self.is_bounded and bool((risks * (1 - risks)).any())
        return (
            self.options.published_option is not None and self.method != "influence" and has_value
        )

    @property
    def uses_influence(self) -> bool:
        fails = self.is_bounded or self.has_few_events
        return self.method == "influence" or (fails and not self.keeps_published)

    def inferred(self, arm: int, versus: int) -> tuple[float, float, float, ErrorMethod]:
        """A contrast, its standard error and degrees of freedom, and how those were found."""
        value, groups = self.contrast_of(self.means, arm, versus), self.groups
        if self.uses_influence:
            method = replace(self.sampling.method, target=self.options.target)
            return value, *self.sampling.error(self.contrast(arm, versus)), method
        if self.method == "subsampling":
            assert groups.match is not None
            n_draws, seed = self.options.n_subsamples, self.options.seed
            se = subsampled_se(groups.match, self.values, self._in_subsample, n_draws, seed)
            return value, se, np.inf, ErrorMethod(kind="subsampling", n_subsamples=n_draws)
        assert self.method != "influence"
        scaled = self.values * self._linked[1][groups.codes]
        regressors = self._regressors if self.options.adjustment == "linear" else None
        difference, se, method = published(groups, scaled, regressors, self.method, self.options)
        if self.options.contrast == "difference" and not self.outcome.is_risk:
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
        fit = self._fit(values)
        return np.array([fit.value(self.groups, code) for code in range(len(self.offsets))])

    def _fit(self, values: Floats) -> GroupMeans:
        return self.fits.of(np.where(self.outcome.outliers, np.nan, values), self.outcome.is_risk)

    def _in_subsample(self, matched: Match, units: Ints) -> float:
        groups, values = MatchedGroups.of(matched), self.values[units]
        if self.options.is_modelled:
            values[self.outcome.outliers[units] & (groups.weights == 0)] = np.nan
            predictors = Predictors(groups, self.options.seed)
            fit = GroupMeans(predictors, values, self.options, self.outcome.is_risk)
            means = np.array([fit.value(groups, code) for code in (0, 1)])
        elif self.options.adjustment == "linear":
            weights = linear_weights(groups, self._regressors[units], by_pairs=self._by_pairs)
            means = weighted_means(weights, values)
        else:
            means = weighted_means(groups.shares, values)
        return float(np.diff(self._linked[1] * means)[0])

    @property
    def _weights(self) -> Floats:
        return self._linear if self.options.adjustment == "linear" else self.groups.shares

    @cached_property
    def _linear(self) -> Floats:
        return linear_weights(self.groups, self._regressors, by_pairs=self._by_pairs)

    @property
    def _by_pairs(self) -> bool:
        usual = self.groups.design.inference(self.groups.pairing)
        is_open = self.method in ("influence", "subsampling")
        return (usual if is_open else self.method) == "abadie_imbens"

    @cached_property
    def _regressors(self) -> Floats:
        groups, measured = self.groups, self.outcome.measured
        values = groups.sample.covariates.values
        if self.outcome.is_risk or not self.outcome.is_mean:
            outcome = self.values if measured is None else measured
            fitted_in = groups.members[groups.supplying]
            if len(fitted_in) > 2:  # Many arms' squares would be nearly collinear.
                fitted_in = np.array([fitted_in.any(axis=0)])
            values = np.hstack([values, squared_predictions(values, outcome, fitted_in)])
        return np.hstack([values, self.fits.predictors.subgroups])
