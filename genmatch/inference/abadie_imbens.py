"""The matching estimator, and the variance of Abadie and Imbens (2006, 2011)."""

from typing import NamedTuple

import numpy as np

from fitness.core.arrays import Flags, Floats
from genmatch.inference.adjustment import explained
from genmatch.inference.local_variance import local_variances
from genmatch.matching.pairing import Pairing
from genmatch.matching.result import Match


class PairEffects(NamedTuple):
    """The estimate, each focal unit's own, and the pairs' mean squared deviation from it."""

    estimate: float
    by_unit: Floats
    pair_variance: float


def pair_effects(matched: Match, pairing: Pairing, outcome: Floats, adjust: bool) -> PairEffects:
    """Treated-minus-control differences, after regression adjustment within each match's group."""
    sample, cells = matched.sample, pairing.cells
    link_effects, by_unit, scatter = np.zeros(len(pairing.weights)), np.zeros(len(sample)), 0.0
    for seeks, sign in ((sample.treated, 1.0), (~sample.treated, -1.0)):
        seeking, supplying = pairing.as_seeker * seeks, pairing.as_partner * ~seeks
        if not seeking.any():
            continue
        residuals = outcome
        if adjust:
            residuals = outcome - explained(sample.covariates, outcome, supplying, seeking)
        links, means = seeks[cells.first[pairing.seekers]], cells.mean(residuals)
        link_effects[links] = sign * (means[pairing.seekers] - means[pairing.partners])[links]
        scatter += pairing.scatter_within_cells(residuals, seeking + supplying)
        by_unit[seeks] = sign * (residuals - means[cells.of_unit])[seeks]

    total, sought = pairing.weights.sum(), pairing.per_unit(pairing.seekers, pairing.weights)
    gained = pairing.per_unit(pairing.seekers, pairing.weights * link_effects)
    by_unit += gained / np.where(sought > 0, sought, 1.0)
    estimate = float(pairing.weights @ link_effects / total)
    scatter += pairing.weights @ (link_effects - estimate) ** 2
    return PairEffects(estimate, by_unit, float(scatter / total))


def standard_error(
    matched: Match,
    pairing: Pairing,
    effects: PairEffects,
    outcome: Floats,
    observed: Flags,
    n_neighbours: int,
    of_population: bool,
) -> float:
    """The standard error, given each unit's weight a as a seeker and K as a match.

    The sample variance is Σ σ² (a + K)² / (Σa)². The population's adds the spread of the units'
    own effects, Σ a² (τ_i − τ)², and takes off the outcome noise which that sum already holds.
    """
    seeking, supplying, cells = pairing.as_seeker, pairing.as_partner, pairing.cells
    exposure, between = (seeking + supplying) ** 2, 0.0
    if of_population:
        between = float(seeking**2 @ (effects.by_unit - effects.estimate) ** 2)
        link_squares = pairing.weights**2 * cells.total(cells.shares**2)[pairing.seekers]
        counted = seeking**2 + pairing.per_unit(pairing.partners, link_squares) * cells.shares**2
        exposure = np.where(exposure - counted > 1e-12 * exposure, exposure - counted, 0.0)
    if n_neighbours:
        noise = exposure @ local_variances(matched, outcome, observed, exposure > 0, n_neighbours)
    else:
        noise = exposure.sum() * effects.pair_variance / 2
    return float(np.sqrt(between + noise) / seeking.sum())
