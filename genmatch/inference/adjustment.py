"""The regression that corrects for what matching leaves unequal."""

from typing import NamedTuple

import numpy as np

from fitness.core.arrays import Flags, Floats
from genmatch.data.redundancy import DEPENDENT


class Fit(NamedTuple):
    """Every unit's fitted outcome, and the columns in which the targets are out of its reach."""

    fitted: Floats
    unreached: Flags


def varying_axes(values: Floats, weights: Floats, targets: Floats) -> tuple[Floats, Flags]:
    """Every unit on axes that are uncorrelated, with mean 0 and variance 1, under `weights`.

    They span the ways in which the weighted units vary. Also returned are the columns in which
    the units with `targets` differ in some other way.
    """
    used, is_target = weights > 0, targets > 0
    shares = weights[used] / weights.sum()
    centred = values - values[used.argmax()]
    centred -= shares @ centred[used]
    spread = np.sqrt(shares @ centred[used] ** 2 + targets @ centred**2 / targets.sum())
    scaled = centred / np.where(spread > 0, spread, np.inf)
    variances, axes = np.linalg.eigh(scaled[used].T * shares @ scaled[used])
    real = variances > DEPENDENT
    unreached = np.abs(scaled[is_target] @ (axes[:, ~real] @ axes[:, ~real].T)).max(axis=0) > 1e-3
    return scaled @ (axes[:, real] / np.sqrt(variances[real])), unreached


def linear_fit(values: Floats, outcome: Floats, weights: Floats, targets: Floats) -> Fit:
    """Weighted least squares. Collinear columns share a slope, which changes no fitted value."""
    axes, unreached = varying_axes(values, weights, targets)
    mean = weights @ outcome / weights.sum()
    return Fit(mean + axes @ (weights * (outcome - mean) @ axes / weights.sum()), unreached)
