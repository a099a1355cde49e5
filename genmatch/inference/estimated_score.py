"""The change in variance that comes from estimating the score (Abadie and Imbens 2016)."""

import warnings
from dataclasses import replace

import numpy as np

from genmatch.data.named import score_of
from genmatch.data.sample import Sample
from genmatch.designs.nearest import match
from genmatch.inference.abadie_imbens import abadie_imbens, pair_effects
from genmatch.inference.adjustment import varying_axes
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.local_variance import Neighbourhoods
from genmatch.inference.options import Estimated, Settings
from genmatch_core.arrays import Floats


def with_estimated_score(matched: MatchedGroups, outcome: Floats, settings: Settings) -> Estimated:
    """Abadie-Imbens, adjusted where the 2016 result applies: a logit, unweighted, in the population.

    For ATE the variance falls by c'I⁻¹c/n, where I is the logit's information and c the expected
    covariance of covariates and outcome at a given score. For ATT it changes by
    −(c'I⁻¹c + 2 c'I⁻¹d)/n, where d is the effect's derivative in the logit's coefficients.
    """
    sample, plain = matched.sample, abadie_imbens(matched, outcome, settings)
    is_logit = sample.propensity_model == "logit" and np.ptp(sample.weights) == 0
    if not (is_logit and settings.of_population) or np.isnan(plain.se):
        return plain._replace(method=replace(plain.method, score="known"))
    assert sample.propensity is not None
    assert matched.pairing is not None
    score, treated, seeking = sample.propensity, sample.treated, matched.pairing.as_seeker
    of_other_group, information = np.where(treated, 1 - score, score), score * (1 - score)
    # On these axes the information matrix is the identity.
    axes, _ = varying_axes(sample.covariates.values, information, information)
    axes = np.column_stack([axes, np.ones(len(sample))]) / np.sqrt(information.mean())

    is_ate, observed = matched.design.estimand == "ATE", ~np.isnan(outcome)
    shares = matched.weights * of_other_group if is_ate else matched.pairing.as_partner
    residuals = pair_effects(matched, outcome, settings.regressors).residuals
    around = Neighbourhoods(matched, observed, shares > 0, max(settings.variance_neighbors, 1))
    parts = np.column_stack([around.covariance(axis, residuals) for axis in axes.T])
    parts *= shares[:, None] / seeking.sum()
    covariance = parts.sum(axis=0)
    # Each unit's noise, shared with its neighbours, would otherwise count as a gain in precision.
    noise = (max(settings.variance_neighbors, 1) + 1) * (parts**2).sum()
    change = -max(covariance @ covariance - noise, 0.0)
    if not is_ate:
        change -= 2 * covariance @ _derivative(matched, outcome, axes * of_other_group[:, None])
    variance = plain.se**2 + change / len(sample)
    if not variance > 0:
        return plain._replace(method=replace(plain.method, score="known"))
    return Estimated(
        plain.estimate, float(np.sqrt(variance)), replace(plain.method, score="estimated")
    )


def _derivative(matched: MatchedGroups, outcome: Floats, slopes: Floats) -> Floats:
    """How the effect moves with who is treated, from unit effects matched on the covariates."""
    sample = matched.sample
    is_focal = matched.focal
    units = np.flatnonzero(np.where(is_focal, matched.weights > 0, ~np.isnan(outcome)))
    with warnings.catch_warnings(action="ignore"):
        close = match(sample.subsample(units, scored=False), estimand=matched.design.estimand)
        effects = pair_effects(
            MatchedGroups.of(close), outcome[units], close.sample.covariates.values
        )
    deviations = (effects.by_unit - effects.estimate) * is_focal[units]
    # ATC is the ATT of the opposite treatment, whose effects have the opposite sign.
    sign = 1 if matched.design.estimand == "ATT" else -1
    return np.asarray(sign * deviations @ slopes[units] / is_focal[units].sum())


def with_fitted_overlap(mean: Influenced, sample: Sample) -> Influenced:
    """An overlap-weighted mean, with each unit's further influence through a logit's coefficients."""
    if (score := score_of(sample)).model != "logit":
        return mean
    information = sample.weights * score.values * (1 - score.values)
    # On these axes the information matrix is a multiple of the identity.
    axes, _ = varying_axes(sample.covariates.values, information, information)
    axes = np.column_stack([axes, np.ones(len(sample))])
    slopes = mean.influence * (~sample.treated - score.values) @ axes / information.sum()
    residuals = sample.weights * (sample.treated - score.values)
    return replace(mean, influence=mean.influence + residuals * (axes @ slopes))
