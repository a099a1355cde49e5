"""How estimating the score changes a variance. For matching, see Abadie and Imbens (2016)."""

import warnings
from dataclasses import replace

import numpy as np

from genmatch.data.named import score_of
from genmatch.data.sample import Sample
from genmatch.designs.nearest import match
from genmatch.inference.abadie_imbens import Neighbourhoods, pair_effects
from genmatch.inference.adjustment import varying_axes
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch_core.arrays import Floats


def change_in_variance(
    matched: MatchedGroups, outcome: Floats, residuals: Floats, n_neighbours: int
) -> float:
    """For the population's effect, after matching on an unweighted logit.

    For ATE the variance falls by c'I⁻¹c/n, where I is the logit's information and c the expected
    covariance of covariates and outcome at a given score. For ATT it changes by
    −(c'I⁻¹c + 2 c'I⁻¹d)/n, where d is the effect's derivative in the logit's coefficients.
    """
    sample, score = matched.sample, score_of(matched.sample).values
    assert matched.pairing is not None
    of_other_group, axes = np.abs(sample.treated - score), _score_axes(sample, score)
    is_ate, observed = matched.design.estimand == "ATE", ~np.isnan(outcome)
    shares = matched.weights * of_other_group if is_ate else matched.pairing.as_partner
    around = Neighbourhoods(matched, observed, shares > 0, n_neighbours)
    parts = np.column_stack([around.covariance(axis, residuals) for axis in axes.T])
    parts *= shares[:, None] / matched.pairing.as_seeker.sum()
    covariance = parts.sum(axis=0)
    # Each unit's noise, shared with its neighbours, would otherwise count as a gain in precision.
    noise = (n_neighbours + 1) * (parts**2).sum()
    change = -max(covariance @ covariance - noise, 0.0)
    if not is_ate:
        change -= 2 * covariance @ _derivative(matched, outcome, axes * of_other_group[:, None])
    return float(change / len(sample))


def _score_axes(sample: Sample, score: Floats) -> Floats:
    """The logit's columns, on axes where a unit's mean information is the identity."""
    information = sample.weights * score * (1 - score)
    axes, _ = varying_axes(sample.covariates.values, information, information)
    return np.asarray(np.column_stack([axes, np.ones(len(sample))]) / np.sqrt(information.mean()))


def _derivative(matched: MatchedGroups, outcome: Floats, slopes: Floats) -> Floats:
    """How the effect moves with who is treated, from unit effects matched on the covariates."""
    sample, is_focal = matched.sample, matched.focal
    units = np.flatnonzero(np.where(is_focal, matched.weights > 0, ~np.isnan(outcome)))
    with warnings.catch_warnings(action="ignore"):
        close = match(sample.subsample(units, scored=False), estimand=matched.design.estimand)
        covariates = close.sample.covariates.values
        effects = pair_effects(MatchedGroups.of(close), outcome[units], covariates)
    deviations = (effects.by_unit - effects.estimate) * is_focal[units]
    # ATC is the ATT of the opposite treatment, whose effects have the opposite sign.
    sign = 1 if matched.design.estimand == "ATT" else -1
    return np.asarray(sign * deviations @ slopes[units] / is_focal[units].sum())


def with_fitted_overlap(mean: Influenced, sample: Sample) -> Influenced:
    """An overlap-weighted mean, with each unit's further influence through a logit's coefficients."""
    if (score := score_of(sample)).model != "logit":
        return mean
    axes = _score_axes(sample, score.values)
    slopes = mean.influence * (~sample.treated - score.values) @ axes / len(sample)
    residuals = sample.weights * (sample.treated - score.values)
    return replace(mean, influence=mean.influence + residuals * (axes @ slopes))
