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
from genmatch.inference import biases
from genmatch.inference.influence import Influenced, Sampling, further_strata
from genmatch.inference.models.inputs import MOST_VALUES, Inputs
from genmatch.inference.models.pooled import PooledModel
from genmatch.inference.models.regressor import CrossFitted, cross_fitted
from genmatch.inference.models.stack import OutcomeModel
from genmatch.inference.options import EstimateOptions, Regressor
from genmatch.inference.outcome import is_zero_or_one
from genmatch.inference.weighting import groups_of, target_weights
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.threads import one_thread

# Levels get indicators if they are few. Labels have nothing else, so in a small sample more do.
FEW_LEVELS, MOST_LEVELS = 50, 300


class GroupMeans:
    """The means of one outcome. Each group's model is fitted once, when it is first needed."""

    def __init__(
        self, matched: Match, outcome: Floats, options: EstimateOptions, sampling: Sampling
    ) -> None:
        self.matched, self.options, self.sampling = matched, options, sampling
        self.outcome, self.known = outcome, np.nan_to_num(outcome)
        # An outcome with two values is a risk in any units, such as percent.
        self.top = float(np.abs(self.known).max()) or 1.0
        self.is_binary = is_zero_or_one(outcome / self.top)
        self._models: dict[int, OutcomeModel] = {}
        self._by_fold: dict[int, CrossFitted] = {}
        # Containers, so that the copies that subgroups make share the fits.
        self._of_both: list[PooledModel] = []

    def adjusted(self, within: Flags | bool = True) -> list[Influenced]:
        """The treated's mean and the controls', adjusted by the model, in all or in a subgroup."""
        targets = _shares(target_weights(self.matched) * within)
        with one_thread():
            return [
                self._adjusted(side, targets, _shares(self.matched.unit_weights * group * within))
                for side, group in enumerate(groups_of(self.matched))
            ]

    def adjusted_values(self) -> list[float]:
        """The same means alone, which need less work than their errors."""
        targets = _shares(target_weights(self.matched))
        with one_thread():
            return [
                self._value(side, targets, _shares(self.matched.unit_weights * group))
                for side, group in enumerate(groups_of(self.matched))
            ]

    def weighted(self, weights: Floats, values: Floats) -> list[Influenced]:
        """The same for means that are given, with each one's weights. The model finds their noise."""
        targets, means = _shares(target_weights(self.matched)), []
        is_plain = self.options.adjustment == "none" and self.matched.pairing is None
        for side, (own, value) in enumerate(zip(weights, values, strict=True)):
            if is_plain or self._is_observed(targets, own):
                means.append(replace(self._observed(own), value=float(value)))
            else:
                with one_thread():
                    model = self._model(side)
                mean = self._modelled(value, targets, own, self._bounded(model.expected))
                means.append(mean.widened(self._sum(targets - own, model.fitted) ** 2))
        return means

    def _adjusted(self, side: int, targets: Floats, weights: Floats) -> Influenced:
        if self._is_observed(targets, weights):
            return self._observed(weights)
        model, imbalance = self._model(side), self._net(targets - weights)
        correction, prior_bias = model.implied_weights(imbalance)
        in_all, value = weights + correction, self._value(side, targets, weights)
        is_own = self.options.adjustment == "regressor"
        expected = self._predicted(side) if is_own else self._bounded(model.expected)
        mean = self._modelled(value, targets, in_all, expected)
        if np.ptp(self.matched.sample.weights):
            residuals = self.known - model.fitted
            mean = replace(
                mean, bias=biases.of_weights(self.matched, self._cells, weights, residuals)
            )
        if not (model.ridges and imbalance.any()):
            return mean
        unmet = imbalance - correction
        # The other group has outcomes where this one has few, and so can show what was missed.
        used = np.flatnonzero(unmet)
        by_both = self._mean(in_all) + self._sum(unmet[used], self._pooled.fitted(side == 0, used))
        for_others = in_all - targets * groups_of(self.matched)[side]
        rate = biases.unlearned(model, self.known, for_others, self.sampling.groups)
        unlearned = rate * float(in_all @ in_all)
        return replace(
            mean.widened(
                biases.OF_PRIOR * prior_bias + unlearned + biases.unresolved(model, unmet)
            ),
            bias=mean.bias + biases.OF_POOLED_GAP * (value - by_both),
            unlearned=unlearned,
        )

    def _value(self, side: int, targets: Floats, weights: Floats) -> float:
        value = self._mean(weights)
        if self._is_observed(targets, weights):
            return value
        fitted = self._predicted(side)
        shift = float(self._net(targets - weights) @ fitted)
        if self.is_binary:
            risks = np.array([value, weights @ fitted, shift]) / self.top
            return self.top * _shifted_risk(*risks, size=effective_size(weights))
        return value + shift

    def _predicted(self, side: int) -> Floats:
        model = self._model(side)
        if self.options.adjustment != "regressor":
            return self._bounded(model.fitted)
        if side not in self._by_fold:
            regressor = cast(Regressor, self.options.bias_adjust)
            data = self._values, self.outcome, self._inputs, model.drawn
            self._by_fold[side] = cross_fitted(regressor, *data)
        return self._bounded(self._by_fold[side].for_pairs(self.matched.pairing))

    def _sum(self, weights: Floats, fitted: Floats) -> float:
        return float(weights @ self._bounded(fitted))

    def _is_observed(self, targets: Floats, weights: Floats) -> bool:
        """Whether the group is its own target. A sample's effect still needs that group's noise."""
        return self.options.target == "population" and np.allclose(targets, weights, 1e-9, 0)

    def _observed(self, weights: Floats) -> Influenced:
        influence = self.sampling.deviations(weights, self.known)
        mean = Influenced(value=self._mean(weights), influence=influence, weights=weights)
        return self._with_unseen_events(mean, np.full(len(weights), mean.value))

    def _modelled(
        self, value: float, targets: Floats, weights: Floats, fitted: Floats
    ) -> Influenced:
        influence = weights * (self.known - fitted)
        if self.options.target == "population":
            influence += self.sampling.deviations(targets, fitted)
        mean = Influenced(value=float(value), influence=influence, weights=weights)
        return self._with_unseen_events(mean, fitted)

    def _with_unseen_events(self, mean: Influenced, risks: Floats) -> Influenced:
        """Heavy units that happen to have no event would make a risk both low and falsely sure."""
        if not self.is_binary:
            return mean
        shortfall = mean.weights**2 @ (risks * (self.top - risks) - (self.known - risks) ** 2)
        return mean.widened(max(float(shortfall), 0.0))

    def _mean(self, weights: Floats) -> float:
        anchor = self.known[weights.argmax()]
        return float(anchor + weights @ (self.known - anchor))

    def _bounded(self, fitted: Floats) -> Floats:
        return fitted.clip(0, self.top) if self.is_binary else fitted

    def _net(self, imbalance: Floats) -> Floats:
        """Units with equal covariates cancel, so that an exact match is never adjusted."""
        cells = self._cells
        net = cells.total(imbalance)[cells.of_unit]
        net[np.abs(net) < 1e-9 * cells.total(np.abs(imbalance))[cells.of_unit]] = 0
        kept = np.abs(imbalance) * (np.sign(imbalance) * np.sign(net) > 0)
        return net * (kept / np.where(net == 0, 1, cells.total(kept)[cells.of_unit]))

    def _model(self, side: int) -> OutcomeModel:
        if side not in self._models:
            curved = self.options.adjustment in ("flexible", "regressor")
            group = groups_of(self.matched)[side]
            self._models[side] = OutcomeModel(
                self._inputs,
                self.outcome,
                group,
                curved=curved,
                levels_off=curved and self.is_binary,
            )
        return self._models[side]

    @property
    def _pooled(self) -> PooledModel:
        if not self._of_both:
            treated = self.matched.sample.treated
            self._of_both.append(PooledModel(self._inputs, self.outcome, treated))
        return self._of_both[0]

    @cached_property
    def _values(self) -> Floats:
        """The balance columns, and the exact strata. Who else may be matched is no evidence."""
        sample = self.matched.sample
        columns = [sample.balance.values]
        most_labels = np.clip(MOST_VALUES // len(sample), FEW_LEVELS, MOST_LEVELS)
        for name in further_strata(self.matched.sample, self.matched.design):
            codes = number_distinct(look_up(sample, name).identities(), len(sample))
            if codes.max() < most_labels:
                columns.append(_indicators(sample.column(name), sample.balance.values))
            if codes.max() >= FEW_LEVELS:
                columns += _level_means(codes, sample.balance.values, sample.treated)
        return np.hstack(columns)

    @cached_property
    def _inputs(self) -> Inputs:
        weights = self.matched.sample.weights
        return Inputs(self._values, weights, self.sampling.clusters, self.options.seed)

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of_equal(self._values.T, self.matched.sample.weights)


def _indicators(column: pd.Series, covariates: Floats) -> Floats:
    """A column per level, in an order that owes nothing to the rows' or to how labels are spelt."""
    codes = column.astype(str).factorize(sort=True)[0]
    ranks = np.unique(covariates[:, 0], return_inverse=True)[1]
    order = np.lexsort([np.bincount(codes, ranks), np.bincount(codes)])
    return np.asarray(codes[:, None] == order, dtype=np.float64)


def _level_means(codes: Ints, covariates: Floats, treated: Flags) -> list[Floats]:
    """Each group's means by level. Beside them, slopes are those within levels (Mundlak 1978)."""
    frame = pd.DataFrame(covariates)
    of_all = frame.groupby(codes).transform("mean")
    return [
        frame[group].reindex(frame.index).groupby(codes).transform("mean").fillna(of_all).to_numpy()
        for group in (treated, ~treated)
    ]


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())


def _shifted_risk(risk: float, predicted: float, shift: float, *, size: float) -> float:
    """A risk whose odds move as the predicted risk's do, which keeps it within [0, 1].

    Half a unit is added to the predicted events, and to the non-events, so that their odds exist.
    """
    before_and_after = np.clip([predicted, predicted + shift], 0, 1)
    before, after = special.logit((size * before_and_after + 0.5) / (size + 1))
    return float(special.expit(special.logit(np.clip(risk, 0, 1)) + after - before))
