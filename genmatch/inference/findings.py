"""One outcome in one set of units, as found in each imputed data set and pooled over them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genmatch.inference.concerns import concerns_about, shared_concerns
from genmatch.inference.effect import Effect
from genmatch.inference.estimates import ArmEffects, effect_row
from genmatch.inference.estimator import Estimator
from genmatch.inference.influence import Influenced
from genmatch.inference.pooling import pooled, total_variance, wald_test
from genmatch_core.arrays import Floats
from genmatch_core.errors import warn


class Finding:
    """One data set's effects, in the order of `groups.contrasts`, with what pooling them needs."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.groups = estimator, estimator.groups
        shared = tuple(shared_concerns(estimator))
        self.effects = [_effect(estimator, *pair, shared) for pair in self.groups.contrasts]

    @property
    def covariance(self) -> Floats:
        """That of the contrasts. Those without a standard error have none."""
        arms, versus = np.eye(len(self.groups.levels))[np.transpose(self.groups.contrasts)]
        of_means = np.nan_to_num(self.estimator.sampling.covariance(self.estimator.linked_means))
        covariance = (arms - versus) @ of_means @ (arms - versus).T
        unknown = np.isnan([effect.se for effect in self.effects])
        covariance[unknown] = covariance[:, unknown] = np.nan
        return np.asarray(covariance)

    @property
    def mean_variances(self) -> Floats:
        estimator = self.estimator
        if not (estimator.outcome.is_mean and estimator.uses_influence):
            return np.full(len(self.groups.levels), np.nan)
        variances = estimator.sampling.covariance(estimator.influenced_means).diagonal()
        return np.where(self.groups.sizes < 2, np.nan, variances)


@dataclass(frozen=True, eq=False)
class Findings:
    """A `Finding` for each imputation."""

    each: list[Finding]

    @cached_property
    def effects(self) -> list[Effect]:
        return list(map(pooled, zip(*(finding.effects for finding in self.each), strict=True)))

    @property
    def pairs(self) -> list[tuple[Hashable, Hashable]]:
        groups = self.each[0].groups
        return [(groups.levels[arm], groups.levels[versus]) for arm, versus in groups.contrasts]

    @property
    def means(self) -> pd.DataFrame:
        means = np.array([finding.estimator.outcome_means for finding in self.each])
        variances = total_variance(means, np.array([each.mean_variances for each in self.each]))
        index = pd.Index(self.each[0].groups.levels, name="arm")
        return pd.DataFrame({"estimate": means.mean(axis=0), "se": np.sqrt(variances)}, index)

    def result(self, effects: list[Effect]) -> Effect | ArmEffects:
        """What `estimate` returns, from the pooled effects with all of their concerns."""
        first, groups = effects[0], self.each[0].groups
        if not groups.has_arms:
            return first
        index = pd.MultiIndex.from_tuples(self.pairs, names=["arm", "versus"])
        table = pd.DataFrame(map(effect_row, effects), index)
        table.attrs["estimand"] = first.estimand
        values = np.array([[effect.difference for effect in each.effects] for each in self.each])
        covariances = np.array([finding.covariance for finding in self.each])
        base = [at for at, (_, versus) in enumerate(groups.contrasts) if versus == 0]
        df = min(effect.df for finding in self.each for effect in finding.effects)
        return ArmEffects(
            outcome=first.outcome,
            estimand=first.estimand,
            contrast=first.contrast,
            method=first.method,
            adjustment=first.adjustment,
            level=first.level,
            table=table,
            effects=dict(zip(self.pairs, effects, strict=True)),
            covariance=pd.DataFrame(total_variance(values, covariances), index, index),
            means=self.means,
            joint_test=pd.Series(wald_test(values[:, base], covariances[:, base][:, :, base], df)),
            concerns=tuple(dict.fromkeys(text for effect in effects for text in effect.concerns)),
        )


def between_subgroups(subgroups: list[Findings], contrast: int) -> tuple[list[Effect], float]:
    """The later subgroups' effects less the first's, and the p-value that all are equal.

    A match that subgroups share has an influence on each, so their errors are related.
    """
    if len(subgroups) == 1:
        return [], np.nan
    differences, covariances = [], []
    against_first = np.column_stack([-np.ones(len(subgroups) - 1), np.eye(len(subgroups) - 1)])
    for findings in zip(*(subgroup.each for subgroup in subgroups), strict=True):
        sampling, effect = findings[0].estimator.sampling, findings[0].effects[contrast]
        # Under its old name, a difference of risk differences would be held within [-1, 1].
        effect = replace(effect, contrast=f"subgroups' {effect.contrast}")
        pair = findings[0].groups.contrasts[contrast]
        first, *later = parts = [finding.estimator.contrast(*pair) for finding in findings]
        row = []
        for part in later:
            value = part.value - first.value
            se, df = sampling.error(Influenced.combined(value, np.array([1, -1]), [part, first]))
            row.append(replace(effect, estimate=_shown(value, effect.is_ratio), se=se, df=df))
        differences.append(row)
        covariances.append(against_first @ sampling.covariance(parts) @ against_first.T)
    effects = list(map(pooled, zip(*differences, strict=True)))
    if len(effects) == 1:
        return effects, effects[0].p_value
    values = np.array([[effect.difference for effect in row] for row in differences])
    df = min(effect.df for row in differences for effect in row)
    return effects, wald_test(values, np.array(covariances), df)["p_value"]


def _effect(estimator: Estimator, arm: int, versus: int, concerns: tuple[str, ...]) -> Effect:
    groups, outcome, options = estimator.groups, estimator.outcome, estimator.options
    value, se, df, error = estimator.inferred(arm, versus)
    if np.isnan(se) or groups.sizes[[arm, versus]].min() < 2:
        se = np.nan
        warn("There are too few matched units for a standard error, so it is NaN.")
    adjustment: str = options.adjustment
    is_ratio, (plain, offsets) = outcome.label.endswith("ratio"), estimator.plain
    linear = (
        np.nan
        if adjustment == "none"
        else estimator.contrast_of(estimator.linear_means, arm, versus)
    )
    return Effect(
        outcome=outcome.name,
        estimand=groups.estimand,
        contrast=outcome.label,
        estimate=_shown(value, is_ratio),
        se=se,
        unadjusted=_shown(estimator.contrast_of(plain, arm, versus, offsets), is_ratio),
        level=options.level,
        bias_adjusted=adjustment != "none",
        method=str(error),
        adjustment=type(options.bias_adjust).__name__ if adjustment == "regressor" else adjustment,
        linear=_shown(linear, is_ratio),
        treated_mean=float(estimator.outcome_means[arm]),
        control_mean=float(estimator.outcome_means[versus]),
        df=df,
        concerns=(*concerns, *concerns_about(estimator, arm, versus, se)),
        arm=groups.label(arm),
        versus=groups.label(versus),
        error=error,
    )


def _shown(value: float, is_ratio: bool) -> float:
    return float(np.exp(min(value, 700))) if is_ratio else value
