"""The score along which confounding runs: a ridge logit of treatment, with steps and products."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fitness import Covariates
from fitness.toolkit import effective_size
from genmatch.models.features import layout_of
from genmatch.models.ridge import Layout, Moments, penalised_slopes
from genmatch_core.arrays import Flags, Floats, Ints

# A number is cut at this many quantiles, or fewer where all steps would pass either of the others.
MOST_CUTS, MOST_STEPS, MOST_VALUES = 8, 400, 20_000_000
MOST_NEWTON_STEPS = 20
# Outliers count as this many SDs out, so that they do not set the slopes.
FURTHEST = 3.0
# The logit is fitted on at most this many units of each group, and takes this many products.
MOST_FITTED, MOST_PRODUCTS = 20_000, 50


def quantiles(values: Floats, n_cuts: int) -> Floats:
    """The values in the middles of so many equal parts."""
    return np.quantile(values, (np.arange(n_cuts) + 0.5) / n_cuts, method="inverted_cdf")


def cut_numbers(covariates: Covariates, units: Ints) -> Iterator[tuple[Floats, Floats]]:
    """Each column with more than two values, and its cuts among some units."""
    numbers = np.flatnonzero(covariates.n_levels > 2)
    n_steps = min(MOST_STEPS, MOST_VALUES // len(covariates.values))
    for position in numbers:
        column = covariates.values[:, position]
        yield column, quantiles(column[units], np.clip(n_steps // len(numbers), 1, MOST_CUTS))


def confounding_score(covariates: Covariates) -> Floats:
    """Each unit's log-odds of treatment. The penalty keeps them finite under separation."""
    scaled, treated = covariates.centred[:, covariates.n_levels > 1], covariates.treated
    scaled -= scaled.mean(axis=0)
    scaled /= np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled))
    scaled.clip(-FURTHEST, FURTHEST, out=scaled)
    numbers = cut_numbers(covariates, np.arange(len(scaled)))
    steps = [column[:, None] <= np.unique(cuts) for column, cuts in numbers]
    blocks: list[NDArray[Any]] = [np.ones((len(scaled), 1)), scaled, *steps]
    widths = [1] * scaled.shape[1], [block.shape[1] for block in steps]
    fitted, weights = _fitted_units(scaled, treated, covariates.sample_weights)
    score = _log_odds(blocks, layout_of(*widths), treated, fitted, weights)
    # A product joins if its score test passes the largest that chance would give among them all.
    misses = weights * (treated[fitted] - special.expit(score[fitted]))
    plain, weighted = scaled[fitted], scaled[fitted] * misses[:, None]
    tests = np.triu((weighted.T @ plain) ** 2 / ((weighted**2).T @ plain**2 + 1e-9))
    bar = max(
        2 * np.log(tests.size / 2 + 1), np.sort(tests, axis=None)[:-MOST_PRODUCTS].max(initial=0)
    )
    first, second = np.nonzero(tests > bar * (1 + 1e-6))
    if not len(first):
        return score
    blocks += [
        scaled[:, [one]] * scaled[:, [other]] for one, other in zip(first, second, strict=True)
    ]
    return _log_odds(blocks, layout_of(*widths, [1] * len(first)), treated, fitted, weights)


def _fitted_units(scaled: Floats, treated: Flags, weights: Floats) -> tuple[Ints, Floats]:
    """Every so many units of each group, in an order that their values decide, and their weights."""
    order = np.lexsort([weights, (scaled @ np.cos(np.arange(scaled.shape[1]))).round(8), treated])
    strides = (np.bincount(treated) // MOST_FITTED + 1)[treated[order] * 1]
    is_taken = np.arange(len(order)) % strides == 0
    return order[is_taken], (weights[order] * strides)[is_taken]


def _log_odds(
    blocks: list[NDArray[Any]], layout: Layout, treated: Flags, fitted: Ints, weights: Floats
) -> Floats:
    """Each column's prior variance follows the evidence, lest irrelevant ones part the groups."""
    design, outcome = np.hstack([block[fitted] for block in blocks]), treated[fitted]
    weights = weights * effective_size(weights) / weights.sum()
    slopes: Floats = np.zeros(design.shape[1])
    variances = None
    slopes[0] = special.logit(np.average(outcome, weights=weights))

    def misfit(slopes: Floats, prior: Floats) -> float:
        margins = np.where(outcome, -1, 1) * (design @ slopes)
        return float(weights @ np.logaddexp(0, margins) + slopes[1:] ** 2 @ (0.5 / prior))

    for _ in range(MOST_NEWTON_STEPS):
        chance = special.expit(design @ slopes)
        information = weights * chance * (1 - chance)
        rooted = design * np.sqrt(information)[:, None]
        gram = rooted.T @ rooted
        pulls = weights * (outcome - chance) @ design + gram @ slopes
        moments = Moments(gram, pulls, 0, information.sum(), least_noise=1)
        proposed, variances = penalised_slopes(moments, layout, variances)
        step, prior = proposed - slopes, variances[layout.groups]
        # Where treatment is rare, a whole step overshoots, and the next ones diverge.
        while misfit(slopes + step, prior) > misfit(slopes, prior) + 1e-3:
            step /= 2
        slopes = slopes + step
        if step @ gram @ step < 1:  # Less than a standard error.
            break
    parts = np.split(slopes, np.cumsum([block.shape[1] for block in blocks[:-1]]))
    return np.asarray(sum(block @ part for block, part in zip(blocks, parts, strict=True)))
