"""The published standard errors, which are for the linear adjustment or none.

They are those of Abadie and Imbens (2006, 2011), with their allowance for an estimated score (2016),
and those of a weighted regression.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genmatch.data.cells import Cells
from genmatch.data.named import score_of
from genmatch.data.sample import Sample
from genmatch.designs.nearest import match
from genmatch.distance.neighbours.index import MOST_LINKS, Index, Points
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.inference.adjustment import linear_fit, varying_axes, warn_unreached
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Option, OptionError, warn

DEFAULT_NEIGHBOURS = 2
LEAST_UNEXPLAINED = 0.1


def published(
    matched: MatchedGroups, outcome: Floats, regressors: Floats | None, method: ErrorMethod,
    asked_neighbours: int | None,
) -> tuple[float, float, ErrorMethod]:  # fmt: skip
    """A difference in means, its standard error, and the method in full."""
    if method.kind != "abadie_imbens":
        return *_regress(matched, outcome, regressors, method), method
    n_neighbours = DEFAULT_NEIGHBOURS if asked_neighbours is None else asked_neighbours
    most = int((matched.members[matched.supplying] & ~np.isnan(outcome)).sum(axis=1).min()) - 1
    most = min(most, MOST_LINKS // len(outcome))
    if n_neighbours > max(most, DEFAULT_NEIGHBOURS):
        raise OptionError(
            Option("variance_neighbors"), f" can be at most {most:,} in a sample of this size, not "
            f"{n_neighbours:,}. For one variance in the whole sample, pass 0.",
        )  # fmt: skip
    is_corrected = asked_neighbours is None and regressors is not None
    method = replace(method, local_variance=n_neighbours > 0, corrected=is_corrected)
    effects = pair_effects(matched, outcome, regressors)
    variance = abadie_imbens(matched, outcome, effects, method, n_neighbours)
    if matched.design.matches_on_score:
        method, sample = replace(method, score="known"), matched.sample
        is_logit = sample.propensity_model == "logit" and np.ptp(sample.weights) == 0
        if is_logit and method.target == "population" and not np.isnan(variance):
            change = change_in_variance(matched, outcome, effects.residuals, max(n_neighbours, 1))
            if variance + change > 0:
                variance, method = variance + change, replace(method, score="estimated")
    return effects.estimate, float(np.sqrt(variance)), method


def _regress(
    matched: MatchedGroups, outcome: Floats, regressors: Floats | None, method: ErrorMethod
) -> tuple[float, float]:
    """The treatment's coefficient, with its HC3 error or that of Abadie and Spiess (2022).

    The adjustment gives each group its own slopes, on covariates centred at the focal mean, so
    that the coefficient is the effect for the focal units.
    """
    from statsmodels.regression.linear_model import OLS

    sample, used = matched.sample, matched.weights > 0
    treated, weights = sample.treated[used], matched.weights[used]
    focal = weights * matched.focal[used]
    focal /= focal.sum()
    columns, contrasts = [np.column_stack([treated, np.ones(len(treated))])], []
    if regressors is not None:
        for group, sign in ((treated, 1), (~treated, -1)):
            axes, unreached = varying_axes(regressors[used], weights * group, focal)
            warn_unreached(sample, unreached)
            axes -= focal @ axes
            columns.append(axes * group[:, None])
            contrasts.append(sign * axes)
    roots = np.sqrt(weights / weights.mean())
    design = np.hstack(columns) * roots[:, None]
    fit = OLS(outcome[used] * roots, design, hasconst=True).fit()
    inverse = fit.model.pinv_wexog
    # A unit that its own column fits exactly has no residual to inflate.
    unexplained = 1 - np.einsum("ij,ji->i", design, inverse)
    power = 0.5 if method.kind == "clustered" else 1
    influence = inverse[0] * fit.resid / np.where(unexplained > 1e-9, unexplained, np.inf) ** power
    if contrasts and method.target == "population":
        # The focal mean is itself an estimate, which matters when effects vary with the covariates.
        influence += focal * (np.hstack(contrasts) @ fit.params[2:])
    has_error = min(unexplained[treated].max(), unexplained[~treated].max()) > 1e-9
    if method.kind == "clustered":
        assert matched.pairing is not None
        sets = matched.pairing.sets[used]
        influence, has_error = np.bincount(sets, influence), has_error and np.ptp(sets) > 0
    return float(fit.params[0]), float(np.linalg.norm(influence)) if has_error else np.nan


class PairEffects(NamedTuple):
    """The estimate, each focal unit's own, and the pairs' mean squared deviation from it.

    `residuals` are the outcomes of the units that serve as matches, after any adjustment, and
    `tilted` are their weights in the adjusted estimate.
    """

    estimate: float
    by_unit: Floats
    pair_variance: float
    residuals: Floats
    tilted: Floats


def as_published(matched: MatchedGroups) -> MatchedGroups:
    """The matching as the published estimator sees it: a match weighs just what it receives."""
    if matched.pairing is None or matched.pairing.tilts is None:
        return matched
    warn(
        Option("variance_neighbors"), " gives the published estimator, which leaves out the "
        "matches' own sample weights, and is biased if sampling depends on the outcome. Leave it "
        "out to count them.",
    )  # fmt: skip
    pairing = replace(matched.pairing, tilts=None)
    return replace(matched, pairing=pairing, weights=pairing.unit_weights)


def pair_effects(matched: MatchedGroups, outcome: Floats, regressors: Floats | None) -> PairEffects:
    """Treated-minus-control differences, after regression adjustment within each match's group."""
    assert matched.pairing is not None
    sample, pairing, cells = matched.sample, matched.pairing, matched.pairing.cells
    outcome = np.nan_to_num(outcome)
    link_effects, by_unit, scatter = np.zeros(len(pairing.weights)), np.zeros(len(sample)), 0.0
    of_matches, tilted = outcome.copy(), pairing.as_partner.copy()
    for seeks, sign in ((sample.treated, 1.0), (~sample.treated, -1.0)):
        seeking, supplying = pairing.as_seeker * seeks, pairing.as_partner * ~seeks
        if not seeking.any():
            continue
        residuals, unshrunk = outcome, outcome
        if regressors is not None:
            fit = linear_fit(regressors, outcome, supplying, seeking)
            warn_unreached(sample, fit.unreached)
            residuals = outcome - fit.fitted
            unshrunk = residuals / np.sqrt(np.maximum(1 - fit.leverage, LEAST_UNEXPLAINED))
            tilted[~seeks] *= fit.tilt[~seeks]
        links, means = seeks[cells.first[pairing.seekers]], cells.mean(residuals)
        imputed = means[pairing.partners]
        if pairing.tilts is not None:
            imputed += (pairing.tilts - 1) * (imputed - np.average(residuals, weights=supplying))
        link_effects[links] = sign * (means[pairing.seekers] - imputed)[links]
        scatter += pairing.scatter_within_cells(residuals, seeking + supplying)
        by_unit[seeks] = sign * (residuals - means[cells.of_unit])[seeks]
        of_matches[~seeks] = unshrunk[~seeks]

    total, sought = pairing.weights.sum(), pairing.per_unit(pairing.seekers, pairing.weights)
    gained = pairing.per_unit(pairing.seekers, pairing.weights * link_effects)
    by_unit += gained / np.where(sought > 0, sought, 1.0)
    estimate = float(pairing.weights @ link_effects / total)
    scatter += float(pairing.weights @ (link_effects - estimate) ** 2)
    return PairEffects(estimate, by_unit, float(scatter / total), of_matches, tilted)


def abadie_imbens(
    matched: MatchedGroups, outcome: Floats, effects: PairEffects, method: ErrorMethod, n_near: int
) -> float:
    """The estimate's variance, given each unit's weight a as seeker and K as match.

    The sample variance is Σ σ² (a + K)² / (Σa)². The population's adds the spread of the units'
    own effects, Σ a² (τ_i − τ)², and takes off the outcome noise which that sum already holds.
    """
    pairing = matched.pairing
    assert pairing is not None
    seeking, supplying, cells = pairing.as_seeker, pairing.as_partner, pairing.cells
    supplying = effects.tilted if method.corrected else supplying
    exposure, between = (seeking + supplying) ** 2, 0.0
    if method.target == "population":
        between = float(seeking**2 @ (effects.by_unit - effects.estimate) ** 2)
        link_squares = pairing.partner_weights**2 * cells.total(cells.shares**2)[pairing.seekers]
        counted = seeking**2 + pairing.per_unit(pairing.partners, link_squares) * cells.shares**2
        exposure = np.where(np.abs(exposure - counted) > 1e-12 * exposure, exposure - counted, 0.0)
    if n_near:
        # Neighbours on a score differ in the covariates, whose effect the adjustment has removed.
        noisy = effects.residuals if matched.design.matches_on_score else np.nan_to_num(outcome)
        around = Neighbourhoods(matched, ~np.isnan(outcome), exposure != 0, n_near)
        noise = exposure @ np.maximum(around.covariance(noisy, noisy), 0)
    else:
        noise = exposure.sum() * effects.pair_variance / 2
    return float((between + np.maximum(noise, 0)) / seeking.sum() ** 2)


class Neighbourhoods:
    """Each wanted unit, with its nearest own-group units and their ties (Abadie and Imbens 2006).

    They are found by the matching's own metric, whatever its calipers and strata, among the units
    whose outcome is observed.
    """

    def __init__(
        self, matched: MatchedGroups, observed: Flags, wanted: Flags, n_neighbours: int
    ) -> None:
        assert matched.match is not None
        sample, metric = matched.sample, matched.match.metric
        usable = observed & metric.units
        columns = [usable, sample.treated, *sample.distance.values.T]
        self.cells = cells = Cells.of_equal(columns, sample.weights)
        space = metric.space(cells.first)
        points = Points.unconstrained(space.coordinates, cells.counts)
        found = [np.zeros((0, 3), dtype=np.int64)]
        for group in (sample.treated, ~sample.treated):
            if len(seekers := np.unique(cells.of_unit[wanted & group])):
                index = Index(points, seekers, np.unique(cells.of_unit[usable & group]))
                # A unit is its own nearest neighbour.
                links = index.links(space.euclidean(metric.tie_radius), n_neighbours + 1)
                found.append(index.renumbered(links))
        self.seekers, self.partners = np.vstack(found)[:, [SEEKER, PARTNER]].T
        self.wanted, self.total = wanted, self._pooled(cells.mass[self.partners], wanted)
        # The divisor that is unbiased under sample weights; it is n − 1 without them.
        squares = self._pooled(cells.total(sample.weights**2)[self.partners], wanted)
        alone = self._pooled(cells.counts[self.partners] * 1.0, wanted) < 2
        self.divisor = np.where(alone, np.nan, self.total - squares / self.total)

    def covariance(self, one: Floats, other: Floats) -> Floats:
        """For each unit: 0 if it is not wanted, and NaN if it has no neighbour."""
        cells, partners, mass = self.cells, self.partners, self.cells.mass[self.partners]
        means = cells.mean(one), cells.mean(other)
        within = (one - means[0][cells.of_unit]) * (other - means[1][cells.of_unit])
        gaps = [mean[partners] - mean[self.seekers] for mean in means]
        products = cells.total(cells.unit_weights * within)[partners] + mass * gaps[0] * gaps[1]
        shifts = [self._pooled(mass * gap, self.wanted) for gap in gaps]
        result = np.zeros(len(one))
        centred = self._pooled(products, self.wanted) - shifts[0] * shifts[1] / self.total
        result[self.wanted] = centred / self.divisor
        return result

    def _pooled(self, values: Floats, wanted: Flags) -> Floats:
        totals = np.bincount(self.seekers, values, len(self.cells))
        return totals[self.cells.of_unit[wanted]].astype(np.float64)


def change_in_variance(
    matched: MatchedGroups, outcome: Floats, residuals: Floats, n_neighbours: int
) -> float:
    """What estimating the score does to a population effect's variance, for an unweighted logit.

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
