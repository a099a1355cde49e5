"""Columns that add nothing to a distance."""

import numpy as np

from genmatch.data.encoding import Columns
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, listing

# A column is dependent when the others leave less than this share of its variance unexplained,
# which is above the noise of data stored as float32.
DEPENDENT = 1e-11
CONSTANT = -1


def correlation(values: Floats) -> Floats:
    return correlation_and_sd(values)[0]


def correlation_and_sd(values: Floats) -> tuple[Floats, Floats]:
    """The correlation matrix, and each column's SD. Both are exactly 0 for a constant column."""
    deviations = values - values[0]
    deviations -= np.einsum("ij->j", deviations) / len(values)
    products = deviations.T @ deviations
    lengths = np.sqrt(np.diag(products))
    sd = lengths / np.sqrt(max(len(values) - 1, 1))
    lengths = np.where(lengths > 0, lengths, np.inf)
    return products / lengths / lengths[:, None], sd


def principal_axes(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """For standardised columns: a whitening matrix, the axes that vary, and those that do not."""
    variances, axes = np.linalg.eigh(covariance)
    varies = variances > DEPENDENT
    return axes[:, varies] / np.sqrt(variances[varies]), axes[:, varies], axes[:, ~varies]


def semidefinite_cholesky(matrix: Floats) -> Floats:
    """Lower-triangular L with L L' = matrix, and a zero column for each dependent one."""
    factor = np.zeros_like(matrix)
    for column in range(len(matrix)):
        left = matrix[column:, column] - factor[column:, :column] @ factor[column, :column]
        if left[0] > DEPENDENT * matrix[column, column]:
            factor[column:, column] = left / np.sqrt(left[0])
    return factor


def find_originals(columns: Columns) -> tuple[Ints, list[str]]:
    """For each column, the first that it repeats up to scale (else itself, or `CONSTANT`).

    Notices name each constant, repeated or otherwise dependent column.
    """
    related = correlation(columns.values)
    varies = np.diag(related) > 0
    if not varies.any():
        names = listing(columns.names)
        raise DataError(f"Every covariate ({names}) is constant, so there is nothing to match on.")
    originals = np.where(varies, (1 - related**2 < DEPENDENT).argmax(axis=0), CONSTANT)
    independent = np.diag(semidefinite_cholesky(related)) > 0
    last_levels = {category[-1] for category in columns.categories}
    notices = []
    for position, name in enumerate(columns.names):
        if not varies[position]:
            notices.append(f"Column {name!r} is constant, so the distance leaves it out.")
        elif originals[position] != position:
            original = columns.names[originals[position]]
            notices.append(f"Column {name!r} repeats {original!r}, so the distance counts it once.")
        elif not independent[position] and position not in last_levels:
            notices.append(
                f"Column {name!r} is a linear combination of earlier ones, so it adds nothing to "
                "a Mahalanobis distance."
            )
    return originals, notices
