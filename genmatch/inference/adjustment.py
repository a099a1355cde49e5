"""The regression that corrects for what matching leaves unequal."""

import warnings

import numpy as np

from fitness.core.arrays import Floats
from fitness.core.covariates import weighted_sd
from fitness.core.errors import MatchingWarning
from genmatch.data.columns import listing
from genmatch.data.encoding import Columns
from genmatch.data.redundancy import DEPENDENT


def explained(covariates: Columns, outcome: Floats, weights: Floats, targets: Floats) -> Floats:
    """For every unit, xβ less a constant, from least squares on the units with `weights`.

    Collinear columns share a slope, which leaves fitted values as they are. If the units with
    `targets` differ in a way that the fitted units never do, a warning names the columns.
    """
    fitted = weights > 0
    shares = weights[fitted] / weights.sum()
    centred = covariates.values - covariates.values[fitted][0]
    centred -= shares @ centred[fitted]
    scale = weighted_sd(centred, weights + targets, ddof=0)
    scaled = centred / np.where(scale > 1e-12 * np.abs(centred).max(axis=0), scale, np.inf)

    roots = np.sqrt(shares)
    left, singular, right = np.linalg.svd(scaled[fitted] * roots[:, None], full_matrices=False)
    real = singular**2 > DEPENDENT
    deviations = (outcome[fitted] - shares @ outcome[fitted]) * roots
    slopes = right[real].T @ (left[:, real].T @ deviations / singular[real])

    wanted = scaled[targets > 0]
    unreached = np.abs(wanted - wanted @ right[real].T @ right[real]).max(axis=0) > 1e-3
    if unreached.any():
        warnings.warn(
            f"The matches vary too little in {listing(np.array(covariates.names)[unreached])} for "
            "the bias adjustment to correct every difference there.",
            MatchingWarning,
            stacklevel=4,
        )
    return np.asarray(scaled @ slopes)
