"""Weighted means and variances, for a batch of matchings at once."""

import numpy as np

from fitness.core.matchings import Group, Matchings
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import light_kernel


def means(values: Floats, group: Group) -> Floats:
    """A group's mean, by matching and column.

    Parameters
    ----------
    values
        A row per unit of the sample.
    group
        The treated, or the controls, of some `Matchings`.

    Returns
    -------
    numpy.ndarray
        A row per matching, and a column for each of those of `values`.

    Examples
    --------
    >>> import fitness, numpy as np
    >>> group = fitness.Group(np.array([0, 2, 3]), np.array([0, 1, 1]), np.ones(3))
    >>> fitness.means(np.array([[1.0], [3.0]]), group).tolist()
    [[2.0], [3.0]]
    """
    return _means(values, *group)


def variances(values: Floats, group: Group) -> Floats:
    """A group's mean squared deviation, by matching and column.

    Parameters
    ----------
    values
        A row per unit of the sample.
    group
        The treated, or the controls, of some `Matchings`.

    Returns
    -------
    numpy.ndarray
        A row per matching, and a column for each of those of `values`.

    Examples
    --------
    >>> import fitness, numpy as np
    >>> group = fitness.Group(np.array([0, 2, 3]), np.array([0, 1, 1]), np.ones(3))
    >>> fitness.variances(np.array([[1.0], [3.0]]), group).tolist()
    [[1.0], [0.0]]
    """
    owners = np.repeat(np.arange(len(group.starts) - 1), np.diff(group.starts))
    listed = group._replace(rows=np.arange(len(owners)))
    # Measured from a member, so that a constant column gives exactly 0.
    deviations = values[group.rows] - values[group.rows[group.starts[:-1]]][owners]
    deviations -= means(deviations, listed)[owners]
    return means(deviations**2, listed)


def pair_moments(values: Floats, matchings: Matchings) -> tuple[Floats, Floats]:
    """The mean and the mean square of treated-minus-control differences within pairs.

    Where a pair's units weigh differently, each one's deviation from the treated's mean is scaled
    by its weight, so that the differences still average to the gap between the groups.
    """
    starts, treated, weights = matchings.treated
    if (shared := matchings.pair_weights) is None:
        return _pair_moments(values, starts, treated, matchings.controls.rows, weights)
    centres = np.repeat(means(values, matchings.treated), np.diff(starts), axis=0)
    one, other = (
        (values[group.rows] - centres) * (group.weights / shared)[:, None]
        for group in (matchings.treated, matchings.controls)
    )
    pairs, gaps = Group(starts, np.arange(len(shared)), shared), one - other
    return means(gaps, pairs), means(gaps**2, pairs)


@light_kernel
def _means(values: Floats, starts: Ints, rows: Ints, weights: Floats) -> Floats:
    n_columns = values.shape[1]
    result = np.zeros((len(starts) - 1, n_columns))
    for matching in range(len(result)):
        total = 0.0
        for entry in range(starts[matching], starts[matching + 1]):
            # Unsigned, so that no lookup pays for the check that wraps negative positions.
            row, weight = np.uint64(rows[entry]), weights[entry]
            total += weight
            for column in range(n_columns):
                result[matching, column] += weight * values[row, column]
        for column in range(n_columns):
            result[matching, column] /= total
    return result


@light_kernel
def _pair_moments(
    values: Floats, starts: Ints, treated: Ints, controls: Ints, weights: Floats
) -> tuple[Floats, Floats]:
    n_columns = values.shape[1]
    first = np.zeros((len(starts) - 1, n_columns))
    second = np.zeros((len(starts) - 1, n_columns))
    for matching in range(len(first)):
        total = 0.0
        for pair in range(starts[matching], starts[matching + 1]):
            one, other, weight = np.uint64(treated[pair]), np.uint64(controls[pair]), weights[pair]
            total += weight
            for column in range(n_columns):
                gap = values[one, column] - values[other, column]
                first[matching, column] += weight * gap
                second[matching, column] += weight * gap * gap
        for column in range(n_columns):
            first[matching, column] /= total
            second[matching, column] /= total
    return first, second
