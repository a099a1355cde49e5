"""The matching estimator, and the variance of Abadie and Imbens (2006, 2011)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genmatch.data.cells import Cells
from genmatch.distance.neighbours.index import Index, Points
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.inference.adjustment import linear_fit, warn_unreached
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Option, warn

LEAST_UNEXPLAINED = 0.1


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
