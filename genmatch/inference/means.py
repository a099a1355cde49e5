"""Each group's mean outcome in the target population, with its influence values.

With target weights a, matching weights w and predictions f, a group's mean is
Σ w y + Σ (a − w) f. If v is each outcome's weight in all of that, a unit's influence is
a (f − Σ a f) + v (y − f).
"""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from fitness.toolkit import effective_size
from genmatch.data.cells import Cells, number_distinct
from genmatch.data.named import look_up
from genmatch.inference.adjustment import CrossFitted, squared_predictions, weighted_means
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced, Sampling, further_strata
from genmatch.inference.options import EstimateOptions, Regressor
from genmatch.inference.outcome import Outcome, is_zero_or_one
from genmatch.inference.published import with_fitted_overlap
from genmatch.inference.subgroups import Subgroups
from genmatch.models.inputs import MOST_VALUES, Inputs
from genmatch.models.regression import OutcomeModel, Regressions
from genmatch_core.arrays import Flags, Floats, Ints

# Each level of a stratum gets an indicator, up to the first count, or in a small sample the second.
FEW_LEVELS, MOST_LEVELS = 50, 300


class Predictors:
    """What one data set's models may see: covariates, balance terms, exact strata and subgroups.

    A column that only says who may be matched, as a caliper's does, is no evidence about the outcome.
    """

    def __init__(self, subgroups: Subgroups, seed: int) -> None:
        self.subgroups, self.groups, self.seed = subgroups, subgroups.whole, seed
        self.sampling = Sampling.of(self.groups)

    @cached_property
    def values(self) -> Floats:
        sample = self.groups.sample
        columns = [sample.balance.values]
        most_labels = np.clip(MOST_VALUES // len(sample), FEW_LEVELS, MOST_LEVELS)
        for name in further_strata(self.groups):
            codes = number_distinct(look_up(sample, name).identities(), len(sample))
            if codes.max() < most_labels:
                levels = sample.column(name).astype(str).factorize(sort=True)[0]
                columns.append(1.0 * (levels[:, None] == np.arange(levels.max() + 1)))
            if codes.max() >= FEW_LEVELS:
                columns += _level_means(codes, sample.balance.values, self.groups.members)
        columns += [indicators] if (indicators := self.subgroups.indicators).size else []
        return np.hstack(columns) if len(columns) > 1 else columns[0]

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.values, self.groups.sample.weights, self.sampling.clusters, self.seed)

    @cached_property
    def cells(self) -> Cells:
        return Cells.of_equal(self.values.T, self.groups.sample.weights)


def _level_means(codes: Ints, covariates: Floats, members: Flags) -> list[Floats]:
    """Each group's means by level. Beside them, slopes are those within levels (Mundlak 1978)."""
    frame = pd.DataFrame(covariates)
    of_all = frame.groupby(codes).transform("mean")
    return [
        frame[group].reindex(frame.index).groupby(codes).transform("mean").fillna(of_all).to_numpy()
        for group in members
    ]


class GroupMeans:
    """The means of one outcome, in any part of a matching. Each model is fitted when first needed."""

    def __init__(
        self, predictors: Predictors, outcome: Floats, options: EstimateOptions, is_risk: bool
    ) -> None:
        self.predictors, self.sampling, self.options = predictors, predictors.sampling, options
        self.outcome, self.known = outcome, np.nan_to_num(outcome)
        # An outcome with two values is a risk in any units, such as percent.
        self.top = 1.0 if is_risk else float(np.abs(self.known).max()) or 1.0
        self.is_risk = is_risk or is_zero_or_one(outcome / self.top)
        self._models: dict[int, OutcomeModel] = {}
        self._cross_fitted: dict[int, CrossFitted] = {}

    def value(self, groups: MatchedGroups, code: int) -> float:
        """A group's adjusted mean, which needs less work than its error."""
        target, weights = groups.target / groups.target.sum(), groups.shares[code]
        value = float(weighted_means(weights[None], self.known)[0])
        if _is_own_target(target, weights):
            return float(self._bounded(np.array(value)))
        fitted = self._predicted(groups, code)
        shift = float(self._net(target - weights) @ fitted)
        if self.is_risk:
            risks = np.array([value, weights @ fitted, shift]) / self.top
            return self.top * _shifted_risk(*risks, size=effective_size(weights))
        return value + shift

    def adjusted(self, groups: MatchedGroups, code: int, of_population: bool) -> Influenced:
        """The same with its influence values, and the bias that may remain."""
        target, weights = groups.target / groups.target.sum(), groups.shares[code]
        value = self.value(groups, code)
        # A sample's effect needs even the noise of a group that is its own target.
        if of_population and _is_own_target(target, weights):
            return self._observed(value, weights)
        model = self.model(code)
        correction, bias, bias_variance = model.implied_weights(self._net(target - weights))
        if np.ptp(groups.sample.weights):
            bias += self._ratio_bias(groups, weights, self.known - model.fitted)
        is_users = self.options.adjustment == "regressor"
        expected = self._predicted(groups, code) if is_users else self._bounded(model.expected)
        mean = self._modelled(value, target, weights + correction, expected, of_population)
        return replace(mean.widened(bias_variance), bias=bias)

    def weighted(
        self, groups: MatchedGroups, code: int, weights: Floats, value: float, of_population: bool
    ) -> Influenced:
        """The same for a mean that is given, with its weights. The model only finds its noise."""
        target = groups.target / groups.target.sum()
        if groups.design.is_for_overlap and groups.design.matches_on_score:
            return with_fitted_overlap(self._observed(value, weights), groups.sample)
        is_plain = self.options.adjustment == "none" and groups.pairing is None
        if is_plain or (of_population and _is_own_target(target, weights)):
            return self._observed(value, weights)
        model = self.model(code)
        mean = self._modelled(value, target, weights, self._bounded(model.expected), of_population)
        return mean.widened(float((target - weights) @ self._bounded(model.fitted)) ** 2)

    def _ratio_bias(self, groups: MatchedGroups, weights: Floats, residuals: Floats) -> float:
        """The jackknife's bias of sample weights that are made to add up within small classes."""
        classes = self.predictors.cells.of_unit
        if groups.design.has_sets and groups.pairing is not None:
            classes = groups.pairing.sets + 1
        totals, sizes = (np.bincount(classes, part)[classes] for part in (weights, weights > 0))
        shares = weights / np.maximum(totals, 1e-300)
        deviations = residuals - np.bincount(classes, shares * residuals)[classes]
        others = np.maximum(1 - shares, 1e-9) * np.maximum(sizes, 1)
        return -float(weights * deviations @ ((sizes - 1) / others))

    def _predicted(self, groups: MatchedGroups, code: int) -> Floats:
        model = self.model(code)
        if self.options.adjustment != "regressor":
            return self._bounded(model.fitted)
        if code not in self._cross_fitted:
            regressor = cast(Regressor, self.options.bias_adjust)
            data = self.predictors.values, self.outcome, self.predictors.inputs, model.group.units
            self._cross_fitted[code] = CrossFitted(regressor, *data)
        return self._bounded(self._cross_fitted[code].for_pairs(groups.pairs_into(code)))

    def _observed(self, value: float, weights: Floats) -> Influenced:
        influence = self.sampling.deviations(weights, self.known)
        return self._widened(Influenced(float(value), influence, weights), weights @ self.known)

    def _modelled(
        self, value: float, target: Floats, weights: Floats, fitted: Floats, of_population: bool
    ) -> Influenced:
        influence = weights * (self.known - fitted)
        if of_population:
            influence += self.sampling.deviations(target, fitted)
        return self._widened(Influenced(float(value), influence, weights), fitted)

    def _widened(self, mean: Influenced, risks: Floats) -> Influenced:
        """Heavy units that happen to have no event would make a risk both low and falsely sure."""
        if not self.is_risk:
            return mean
        shortfall = mean.weights**2 @ (risks * (self.top - risks) - (self.known - risks) ** 2)
        return mean.widened(max(float(shortfall), 0.0))

    def _bounded(self, fitted: Floats) -> Floats:
        return fitted.clip(0, self.top) if self.is_risk else fitted

    def _net(self, imbalance: Floats) -> Floats:
        """Units with equal covariates cancel, so that an exact match is never adjusted."""
        cells = self.predictors.cells
        net = cells.total(imbalance)[cells.of_unit]
        net[np.abs(net) < 1e-9 * cells.total(np.abs(imbalance))[cells.of_unit]] = 0
        kept = np.abs(imbalance) * (np.sign(imbalance) * np.sign(net) > 0)
        return net * (kept / np.where(net == 0, 1, cells.total(kept)[cells.of_unit]))

    def model(self, code: int) -> OutcomeModel:
        groups, inputs = self.predictors.groups, self.predictors.inputs
        if code not in self._models and self.options.is_modelled:
            needed = (groups.weights > 0) & ~np.isnan(self.outcome)
            self._models[code] = OutcomeModel(self._curved, code, needed, self.is_risk)
        elif code not in self._models:
            line = Regressions(inputs, self.outcome, groups.members[[code]], curved=False)
            self._models[code] = OutcomeModel(line, 0)
        return self._models[code]

    @cached_property
    def _curved(self) -> Regressions:
        return Regressions(self.predictors.inputs, self.outcome, self.predictors.groups.members)


class Fits:
    """What one outcome's subgroups share in one data set: models, wherever their values agree."""

    def __init__(self, predictors: Predictors, outcome: Outcome, options: EstimateOptions) -> None:
        self.predictors, self.outcome, self.options = predictors, outcome, options
        self._latest: list[GroupMeans] = []
        self._regressors: tuple[Floats | None, Floats] | None = None

    def of(self, values: Floats) -> GroupMeans:
        values, is_risk = np.where(self.outcome.outliers, np.nan, values), self.outcome.is_risk
        same = (fit for fit in self._latest if np.array_equal(fit.outcome, values, equal_nan=True))
        fit = next(same, None) or GroupMeans(self.predictors, values, self.options, is_risk)
        # Models are large, and an estimate needs at most two.
        self._latest = [fit, *(other for other in self._latest if other is not fit)][:2]
        return fit

    def regressors(self, values: Floats) -> Floats:
        """The linear adjustment's columns, for an outcome with these linearised values."""
        groups, outcome = self.predictors.groups, self.outcome
        bent = values if outcome.measured is None else outcome.measured
        key = bent if outcome.is_risk or not outcome.is_mean else None
        if self._regressors is None or self._regressors[0] is not key:
            columns = [groups.sample.covariates.values]
            if key is not None:
                fitted_in = groups.members[groups.supplying]
                if len(fitted_in) > 2:  # Many arms' squares would be nearly collinear.
                    fitted_in = np.array([fitted_in.any(axis=0)])
                columns.append(squared_predictions(columns[0], bent, fitted_in))
            self._regressors = key, np.hstack([*columns, self.predictors.subgroups.indicators])
        return self._regressors[1]

    @cached_property
    def ranges(self) -> dict[int, tuple[Floats, Floats, Floats, int]]:
        """By supplying group: the balance columns' minima, maxima and SDs where known, and the count."""
        groups, ranges = self.predictors.groups, {}
        for code in groups.supplying:
            seen = groups.sample.balance.values[groups.members[code] & self.outcome.known]
            ranges[code] = seen.min(axis=0), seen.max(axis=0), seen.std(axis=0), len(seen)
        return ranges


def _is_own_target(target: Floats, weights: Floats) -> bool:
    return np.allclose(target, weights, 1e-9, 0)


def _shifted_risk(risk: float, predicted: float, shift: float, *, size: float) -> float:
    """A risk whose odds move as the predicted risk's do, which keeps it within [0, 1].

    Half a unit is added to the predicted events, and to the non-events, so that their odds exist.
    """
    before_and_after = np.clip([predicted, predicted + shift], 0, 1)
    before, after = special.logit((size * before_and_after + 0.5) / (size + 1))
    return float(special.expit(special.logit(np.clip(risk, 0, 1)) + after - before))
