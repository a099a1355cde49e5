"""Contrasts between the groups, each reduced to a difference in means.

To first order a ratio, a quantile effect or a difference in spread is the effect on a transformed
outcome, so every design's standard error and bias adjustment carry over.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fitness.core.covariates import effective_size
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

Estimator = Callable[[Floats], float]


class Linearised(NamedTuple):
    """The contrast is `offset` plus the effect on `outcome`; `unadjusted` needs no regression."""

    outcome: Floats
    offset: float
    unadjusted: float


def _means(values: Floats, weights: Floats, treated: Flags) -> Floats:
    known = np.nan_to_num(values)
    return np.array(
        [np.average(known[group], weights=weights[group]) for group in (treated, ~treated)]
    )


def difference(values: Floats, weights: Floats, treated: Flags) -> Linearised:
    centred = values - values[weights > 0][0]
    return Linearised(centred, 0.0, float(np.subtract(*_means(centred, weights, treated))))


def log_ratio(values: Floats, weights: Floats, treated: Flags, effect_on: Estimator) -> Linearised:
    """The log of the ratio of the groups' means, which are risks for a 0/1 outcome."""
    plain = _means(values, weights, treated)
    if values[weights > 0].min() < 0 or plain.min() == 0:
        raise DataError(
            "A ratio needs an outcome that is never negative, and not always 0 in either group."
        )
    means = np.array([effect_on(values * treated), -effect_on(values * ~treated)])
    if means.min() <= 0:
        raise DataError(
            "The bias adjustment takes one group's mean to 0 or below, so it has no ratio. Pass ",
            Option("bias_adjust", False),
            ".",
        )
    log_ratios = (float(np.log(one / other)) for one, other in (means, plain))
    return Linearised(values / np.where(treated, *means), *log_ratios)


def sd_difference(values: Floats, weights: Floats, treated: Flags) -> Linearised:
    """The treated group's SD less the controls'."""
    squares = (values - np.where(treated, *_means(values, weights, treated))) ** 2
    sds = np.sqrt(_means(squares, weights, treated))
    own = np.where(treated, sds[0], sds[1])
    gap = float(sds[0] - sds[1])
    return Linearised((squares - own**2) / np.where(own > 0, 2 * own, np.inf), gap, gap)


def quantile_difference(
    values: Floats, weights: Floats, treated: Flags, level: float
) -> Linearised:
    """The difference between the groups' quantiles, with slopes by Hall and Sheather's rule."""
    normal, outcome, quantiles = NormalDist(), np.zeros(len(values)), []
    score = normal.inv_cdf(level)
    for group in (treated, ~treated):
        used = group & (weights > 0)
        width = 1.96 ** (2 / 3) * (1.5 * normal.pdf(score) ** 2 / (2 * score**2 + 1)) ** (1 / 3)
        width /= effective_size(weights[used]) ** (1 / 3)
        levels = np.clip([level - width, level, level + width], 0, 1)
        # The allowance keeps rounding in the weights from moving a quantile to the next value.
        low, middle, high = np.quantile(
            values[used],
            np.maximum(levels - 1e-12, 0),
            weights=weights[used],
            method="inverted_cdf",
        )
        at_middle = np.average(values[used] == middle, weights=weights[used])
        if low == high or (at_middle > width and (values[used] == middle).sum() > 2):
            raise DataError(
                f"Many outcomes equal {middle:g}, the {level:g} quantile of one group, so it has no "
                "standard error. Choose another quantile, or estimate the share at or below it."
            )
        above = np.where(np.isnan(values), np.nan, values > middle)
        above -= np.average(above[used], weights=weights[used])
        outcome[group] = above[group] * (high - low) / (levels[2] - levels[0])
        quantiles.append(float(middle))
    return Linearised(outcome, quantiles[0] - quantiles[1], quantiles[0] - quantiles[1])
