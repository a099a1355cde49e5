"""Contrasts between the groups, each reduced to a difference in means.

To first order a ratio, a quantile effect or a difference in spread is the effect on a transformed
outcome, so every design's standard error and bias adjustment carry over.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import special

from fitness.toolkit import effective_size
from genmatch.inference.options import Contrast
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option


class Linearised(NamedTuple):
    """The contrast is `offset`, its unadjusted value, plus the effect on `outcome`."""

    outcome: Floats
    offset: float


def _means(values: Floats, weights: Floats, treated: Flags) -> Floats:
    known = np.nan_to_num(values)
    return np.array(
        [np.average(known[group], weights=weights[group]) for group in (treated, ~treated)]
    )


def on_scale(contrast: Contrast, means: Floats) -> tuple[float, Floats]:
    """The contrast of the treated's and the controls' means, and each one's derivative.

    Ratios are given as logarithms, which are not finite where a mean is at its bound.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if contrast == "ratio":
            linked, slopes = np.log(means), 1 / means
        elif contrast == "odds_ratio":
            linked, slopes = special.logit(means), 1 / (means * (1 - means))
        else:
            linked, slopes = means, np.ones(2)
        return float(linked[0] - linked[1]), slopes * [1, -1]


def require_ratio(contrast: Contrast, values: Floats, weights: Floats, treated: Flags) -> None:
    """Refuse an outcome whose groups have no such ratio."""
    groups = [values[group & (weights > 0)] for group in (treated, ~treated)]
    way_out = " Estimate the difference: ", Option("contrast", "difference"), "."
    if contrast == "ratio" and any(group.min() < 0 or not group.any() for group in groups):
        raise DataError(
            "A ratio needs an outcome that is never negative, and not always 0 in either group.",
            *way_out,
        )
    if contrast == "odds_ratio" and any(set(np.unique(group)) != {0, 1} for group in groups):
        raise DataError(
            "An odds ratio needs a 0/1 outcome that takes both values in each group.", *way_out
        )


def label(contrast: Contrast, is_binary: bool, quantile: float) -> str:
    return {
        "difference": "risk difference" if is_binary else "difference in means",
        "ratio": "risk ratio" if is_binary else "mean ratio",
        "odds_ratio": "odds ratio",
        "quantile": f"difference at the {quantile:g} quantile",
        "sd": "difference in SD",
    }[contrast]


def sd_difference(values: Floats, weights: Floats, treated: Flags) -> Linearised:
    """The treated group's SD less the controls'."""
    squares = (values - np.where(treated, *_means(values, weights, treated))) ** 2
    sds = np.sqrt(_means(squares, weights, treated))
    own = np.where(treated, sds[0], sds[1])
    gap = float(sds[0] - sds[1])
    return Linearised((squares - own**2) / np.where(own > 0, 2 * own, np.inf), gap)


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
    return Linearised(outcome, quantiles[0] - quantiles[1])
