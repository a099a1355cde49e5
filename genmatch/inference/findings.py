"""One outcome in one set of units, as found in each imputed data set and pooled over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from genmatch.inference.effect import ArmEffects, Effect, effect_row
from genmatch.inference.estimator import Estimator
from genmatch.inference.groups import in_each
from genmatch.inference.influence import Influenced, Sampling
from genmatch.inference.outcome import FEW_EVENTS
from genmatch.inference.pooling import pooled, total_variance, wald_test
from genmatch_core.arrays import Floats
from genmatch_core.errors import listing, warn

SHARED = ("outcome", "estimand", "contrast", "method", "adjustment", "level")
DISAGREEMENT = 2
# A column is out of range where this share of the target lies beyond the matches' group, and this
# many times the share that chance would put there.
OUTSIDE_SHARE, OUTSIDE_FACTOR = 0.05, 3
# It is also out of range where the excess moves the target's mean by this many SDs.
OUTSIDE_SHIFT = 0.2
FEW_CLUSTERS = 10


@dataclass(eq=False)
class Findings:
    """An estimator for `each` imputation. Effects come in the order of the groups' `pairs`."""

    each: list[Estimator]

    @cached_property
    def apart(self) -> list[list[Effect]]:
        """Each imputation's own effects."""
        return in_each(_effects, self.each)

    @cached_property
    def effects(self) -> list[Effect]:
        return list(map(pooled, zip(*self.apart, strict=True)))

    @property
    def means(self) -> pd.DataFrame:
        """Each group's mean outcome, with its `se`."""
        means = np.array([one.outcome_means for one in self.each])
        variances = total_variance(means, np.array(list(map(_mean_variances, self.each))))
        index = pd.Index(self.each[0].groups.levels, name="arm")
        return pd.DataFrame({"estimate": means.mean(axis=0), "se": np.sqrt(variances)}, index)

    def varied(self, **changes: Any) -> Self:
        """The same under another link or other options, with no model fitted again."""
        return replace(self, each=[Estimator(one.groups, one.fits, **changes) for one in self.each])

    @property
    def result(self) -> Effect | ArmEffects:
        """What `estimate` returns."""
        effects, first, groups = self.effects, self.effects[0], self.each[0].groups
        if not groups.has_arms:
            return first
        index = pd.MultiIndex.from_tuples(groups.pairs, names=["arm", "versus"])
        table = pd.DataFrame(map(effect_row, effects), index)
        table.attrs["estimand"] = first.estimand
        values = np.array([[effect.difference for effect in row] for row in self.apart])
        covariances = np.array(list(map(_covariance, self.each, self.apart)))
        base = [at for at, (_, versus) in enumerate(groups.contrasts) if versus == 0]
        df = min(effect.df for row in self.apart for effect in row)
        return ArmEffects(
            **{name: getattr(first, name) for name in SHARED},
            table=table,
            effects=dict(zip(groups.pairs, effects, strict=True)),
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
    pair = subgroups[0].each[0].groups.contrasts[contrast]
    for position, effects in enumerate(subgroups[0].apart):
        sampling, effect = subgroups[0].each[position].sampling, effects[contrast]
        # Under its old name, a difference of risk differences would be held within [-1, 1].
        effect = replace(effect, contrast=f"subgroups' {effect.contrast}")
        first, *later = parts = [one.each[position].contrast(*pair) for one in subgroups]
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


def joint_p_value(estimates: Sequence[Sequence[tuple[Sampling, Influenced]]]) -> float:
    """That all of some estimates are 0. Each is given in every imputation."""
    each = [(row[0][0], [part for _, part in row]) for row in zip(*estimates, strict=True)]
    values = np.array([[part.value for part in parts] for _, parts in each])
    covariances = np.array([sampling.covariance(parts) for sampling, parts in each])
    df = min(sampling.error(part)[1] for row in estimates for sampling, part in row)
    return wald_test(values, covariances, df)["p_value"]


def _covariance(estimator: Estimator, effects: list[Effect]) -> Floats:
    """That of one data set's contrasts. Those without a standard error have none."""
    groups, unknown = estimator.groups, np.isnan([effect.se for effect in effects])
    arms, versus = np.eye(len(groups.levels))[np.transpose(groups.contrasts)]
    of_means = np.nan_to_num(estimator.sampling.covariance(estimator.linked_means))
    covariance = (arms - versus) @ of_means @ (arms - versus).T
    return np.where(unknown | unknown[:, None], np.nan, covariance)


def _mean_variances(estimator: Estimator) -> Floats:
    if not (estimator.outcome.is_mean and estimator.uses_influence):
        return np.full(len(estimator.offsets), np.nan)
    variances = estimator.sampling.covariance(estimator.influenced_means).diagonal()
    return np.where(estimator.groups.sizes < 2, np.nan, variances)


def _effects(estimator: Estimator) -> list[Effect]:
    concerns = tuple(shared_concerns(estimator))
    return [_effect(estimator, *pair, concerns) for pair in estimator.groups.contrasts]


def _effect(estimator: Estimator, arm: int, versus: int, concerns: tuple[str, ...]) -> Effect:
    groups, outcome, options = estimator.groups, estimator.outcome, estimator.options
    value, se, df, error = estimator.inferred(arm, versus)
    if np.isnan(se) or groups.sizes[[arm, versus]].min() < 2:
        se = np.nan
        warn("There are too few matched units for a standard error, so it is NaN.")
    adjustment, adjusts = str(options.adjustment), options.adjustment != "none"
    is_ratio, (plain, offsets) = outcome.label.endswith("ratio"), estimator.plain
    linear = estimator.contrast_of(estimator.linear_means, arm, versus) if adjusts else np.nan
    return Effect(
        outcome=outcome.name,
        estimand=groups.estimand,
        contrast=outcome.label,
        estimate=_shown(value, is_ratio),
        se=se,
        unadjusted=_shown(estimator.contrast_of(plain, arm, versus, offsets), is_ratio),
        level=options.level,
        bias_adjusted=adjusts,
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


def concerns_about(estimator: Estimator, arm: int, versus: int, se: float) -> Iterator[str]:
    """Signs that one contrast rests on its model, or on too little."""
    groups = estimator.groups
    if np.isnan(se):
        yield (
            "There are too few matched units for a standard error "
            f"({groups.count(groups.weights > 0)}), so there is no interval or p-value."
        )
    if estimator.options.is_modelled:
        linear = estimator.contrast_of(estimator.linear_means, arm, versus)
        distance = abs(estimator.contrast_of(estimator.means, arm, versus) - linear)
        if np.inf > distance > DISAGREEMENT * se > 1e-9 * abs(linear):
            which = f" of {groups.levels[arm]!r} against {groups.levels[versus]!r}"
            yield (
                f"The linear adjustment gives an estimate{which * groups.has_arms} "
                f"{distance / se:.1f} standard errors away, so the matches are not close enough for "
                "the result to be free of the outcome's model."
            )


def shared_concerns(estimator: Estimator) -> Iterator[str]:
    """The same for all contrasts. Concerns are shared with readers, so none names a unit."""
    groups, outcome = estimator.groups, estimator.outcome
    if estimator.options.is_modelled:
        yield from _extrapolation(estimator)
        least, measured = estimator.outcome_means.min(), outcome.measured
        if outcome.is_mean and measured is not None and np.nanmin(measured) >= 0 > least:
            yield (
                f"The adjustment takes a mean to {least:.3g}, though no outcome is below 0, so the "
                "matches are not close enough for the model to be trusted."
            )
    yield from outcome.concerns(groups)
    if estimator.is_bounded:
        yield (
            "The linear adjustment takes a risk out of [0, 1], so a ridge regression adjusted the "
            "odds instead."
        )
    if estimator.has_few_events:
        verdict = "published formula's interval is too narrow"
        yield (
            f"One group has fewer than {FEW_EVENTS} events, or non-events, in effective units, so "
            f"the {'interval is wide' if estimator.uses_influence else verdict}."
        )
    if (clusters := estimator.sampling.clusters) is not None:
        fewest = min(len(np.unique(clusters[shares > 0])) for shares in groups.shares)
        if fewest < FEW_CLUSTERS:
            yield (
                f"One group's matched units are in only {fewest} clusters of "
                f"{groups.sample.cluster!r}, so the standard error is itself uncertain."
            )
    strata = estimator.sampling.strata
    if strata is not None and (n_lone := (np.bincount(strata) == 1).sum()):
        yield (
            f"In {n_lone} of the survey strata of {groups.sample.survey_strata!r} only one cluster or "
            "unit was sampled. It is measured from the overall mean, which errs on the wide side."
        )


def _extrapolation(estimator: Estimator) -> Iterator[str]:
    groups, in_target = estimator.groups, estimator.groups.target > 0
    names, values = np.array(groups.sample.balance.names, object), groups.sample.balance.values
    target, values = groups.target[in_target] / groups.target.sum(), values[in_target]
    for code, (low, high, sds, n_seen) in estimator.fits.ranges.items():
        beyond, noun = np.abs(values - values.clip(low, high)), groups.noun(code)
        shares, excess = target @ (beyond > 0), target @ beyond
        if (unreached := (low == high) & (shares > 0)).any():
            warn(
                f"The {noun} vary too little in {listing(names[unreached])} for the bias "
                "adjustment to correct the difference there."
            )
        outside = shares > max(OUTSIDE_SHARE, OUTSIDE_FACTOR * 2 / (n_seen + 1))
        outside |= excess > OUTSIDE_SHIFT * sds
        if (outside := outside | unreached).any():
            yield (
                f"The adjustment extrapolates: in {listing(names[outside], 5)}, up to "
                f"{100 * shares[outside].max():.2g}% of the target lies beyond the range of the {noun}."
            )
