"""The bases, and the coordinates in which a metric is Euclidean."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from fitness.toolkit import weighted_sd
from genmatch.data.redundancy import correlation_and_sd, principal_axes, semidefinite_cholesky
from genmatch.data.rounding import LEAST_FILL, without_fill_values
from genmatch.distance.neighbours.tree import extent, projected
from genmatch_core.arrays import EPSILON, Flags, Floats

if TYPE_CHECKING:
    from genmatch.distance.neighbours.metrics import Block

Basis = Literal["mahalanobis", "standardized", "cholesky", "rank", "euclidean"]
# A search takes only these.
BASES = ("mahalanobis", "standardized", "cholesky")


def basis_transform(values: Floats, weights: Floats, basis: Basis) -> Floats:
    """The matrix that takes rows of covariates to the axes on which metric weights act."""
    n_units, n_columns = values.shape
    if basis == "euclidean":
        return np.eye(n_columns)
    if basis == "standardized":
        return np.diag(_inverse(weighted_sd(values, weights, ddof=0))) * np.sqrt(1 - 1 / n_units)
    related, sd = correlation_and_sd(values)
    if basis == "rank":
        # Each column takes the SD of untied ranks, so that a rare level gains no extra weight.
        sd = (sd > 0) * np.sqrt(n_units * (n_units + 1) / 12)
    if basis != "cholesky":
        return inverse_root(related, sd)
    factor = semidefinite_cholesky(related)
    kept = np.ix_(*[np.diag(factor) > 0] * 2)
    whitening = np.zeros((n_columns, n_columns))
    whitening[kept] = np.linalg.inv(factor[kept]).T
    return _inverse(sd)[:, None] * whitening


def ranks_among(values: Floats, rows: Flags | slice) -> Floats:
    """Each value's average rank among some rows of its column, less a half."""
    pairs = zip(np.sort(values[rows], axis=0).T, values.T, strict=True)
    ends = [own.searchsorted(column) + own.searchsorted(column, "right") for own, column in pairs]
    return np.column_stack(ends) / 2


def inverse_root(correlations: Floats, sd: Floats) -> Floats:
    """Standardise, then apply the correlation matrix's symmetric pseudo-inverse root."""
    whitening, axes, _ = principal_axes(correlations)
    return _inverse(sd)[:, None] * (whitening @ axes.T)


def _inverse(sd: Floats) -> Floats:
    return 1 / np.where(sd > 0, sd, np.inf)


@dataclass(frozen=True, eq=False)
class Space:
    """Rows after a linear transform, with a bound on each axis's rounding error."""

    coordinates: Floats
    noise: Floats

    @classmethod
    def of(cls, values: Floats, transform: Floats) -> Self:
        transform = np.ascontiguousarray(transform)
        low, high = extent(values)
        # Centred on a fill value, or allowed its rounding, all other values would tie.
        for column in (np.maximum(-low, high) >= LEAST_FILL).nonzero()[0]:
            ordinary = without_fill_values(values[:, column])
            low[column], high[column] = ordinary.min(), ordinary.max()
        centre = (low + high) / 2
        reach = np.maximum(high - centre, centre - low)
        # Whole numbers are stored exactly; others carry an error in proportion to their size.
        is_whole = (low == np.rint(low)) & (high == np.rint(high))
        doubtful = values.T[is_whole]
        is_whole[is_whole] = (doubtful == np.rint(doubtful)).all(axis=1)
        stored = np.where(is_whole, 0, np.maximum(-low, high))
        n_roundings = 1 + (transform != 0).sum(axis=0)
        magnitudes = np.abs(transform)
        noise = stored @ magnitudes + n_roundings * (reach @ magnitudes)
        return cls(projected(values, centre, transform), 2 * EPSILON * noise)

    def euclidean(self, tie_radius: float = 0.0) -> "Block":
        from genmatch.distance.neighbours.metrics import euclidean  # It starts numba.

        return euclidean(self.noise, tie_radius)
