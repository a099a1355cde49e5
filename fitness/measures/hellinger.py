"""The entropy measure of Oyenubi and Wittenberg (2021): a squared Hellinger distance."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fitness.core.covariates import Covariates
from fitness.core.density import POINTS_PER_BANDWIDTH, REACH, Grid, bandwidth, build_grid
from fitness.core.matchings import Group, Matchings
from fitness.core.protocol import DECIMALS, Measure, Statistic
from genmatch_core.arrays import Floats
from genmatch_core.kernels import kernel
from genmatch_core.options import require_choice

MOST_DISCRETE_LEVELS = 10


@dataclass(frozen=True, kw_only=True)
class Hellinger(Measure):
    """½ ∫ (√f_treated − √f_controls)², from 0 for equal distributions to 1 for disjoint ones.

    Categories, and numbers with at most ten distinct values, compare probability masses; each of
    a category's indicator columns reports the distance over all of its levels. Other numbers
    compare Gaussian kernel densities.

    Parameters
    ----------
    bandwidth
        `"fixed"` gives both groups the bandwidth of the focal group before matching. `"refit"`
        fits one to each group of each matching, as the paper does; it is slower, and has no
        frontier.
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.Hellinger(), max_evaluations=100)
    >>> len(result.loss)
    3
    """

    name = "hellinger"
    label = "squared Hellinger distance"
    bandwidth: Literal["fixed", "refit"] = "fixed"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("bandwidth", self.bandwidth, ("fixed", "refit"))

    @property
    def behind(self) -> tuple[Measure, ...]:
        return (replace(self, bandwidth="fixed"),)

    def statistic(self, covariates: Covariates) -> Statistic:
        grid, widths = fixed_grid(covariates), fixed_bandwidths(covariates)
        refitted = np.flatnonzero(widths if self.bandwidth == "refit" else [])
        columns = covariates.centred[:, refitted].T

        def distances(matchings: Matchings) -> Floats:
            result = grid.hellinger(matchings)
            for position, values in zip(refitted, columns, strict=True):
                result[:, position] = _refitted(values, widths[position], matchings)
            return result.round(DECIMALS)

        return distances


def fixed_bandwidths(covariates: Covariates) -> list[float]:
    """Each column's bandwidth before matching; 0 marks the discrete form."""
    focal, weights = covariates.focal, covariates.sample_weights
    return [
        0.0
        if n_levels <= MOST_DISCRETE_LEVELS
        else bandwidth(column[focal], weights[focal]) or bandwidth(column, weights)
        for column, n_levels in zip(covariates.centred.T, covariates.n_levels, strict=True)
    ]


def fixed_grid(covariates: Covariates) -> Grid:
    """The bins on which every matching of this sample is compared."""
    columns = list(covariates.values.T)
    for category in covariates.categories:
        level = covariates.values[:, category].argmax(axis=1).astype(np.float64)
        for position in category:
            columns[position] = level
    return build_grid(columns, fixed_bandwidths(covariates))


class _Density(NamedTuple):
    levels: Floats
    shares: Floats
    width: float


def _refitted(column: Floats, fixed_width: float, matchings: Matchings) -> Floats:
    def fit(group: Group, matching: int) -> _Density:
        rows, weights = group.of(matching)
        levels, level_of = np.unique(column[rows], return_inverse=True)
        # Units, not pairs, so that the order and splitting of pairs cannot matter.
        units, unit_of = np.unique(rows, return_inverse=True)
        width = bandwidth(column[units], np.bincount(unit_of, weights).astype(np.float64))
        return _Density(
            levels, np.bincount(level_of, weights) / weights.sum(), width or fixed_width
        )

    result = np.empty(len(matchings))
    for matching in range(len(matchings)):
        fits = fit(matchings.treated, matching), fit(matchings.controls, matching)
        narrow, wide = sorted(fits, key=lambda fitted: fitted.width)
        # The product of the densities vanishes wherever the narrower one does.
        step = narrow.width / POINTS_PER_BANDWIDTH
        nearest = np.unique(np.round(narrow.levels / step))
        points = np.unique(nearest[:, None] + np.arange(-REACH, REACH + 1)) * step
        one, other = _density(points, *narrow) * step, _density(points, *wide) * step
        # The wider density's mass off these points counts in full.
        outside = max(1 - other.sum() / one.sum(), 0)
        result[matching] = (((np.sqrt(one) - np.sqrt(other)) ** 2).sum() + outside) / 2
    return result


@kernel
def _density(points: Floats, levels: Floats, shares: Floats, width: float) -> Floats:
    """A Gaussian kernel density at rising points, from rising levels."""
    result = np.zeros(len(points))
    reach, first = 8 * width, 0
    for index in range(len(points)):
        while first < len(levels) and levels[first] < points[index] - reach:
            first += 1
        for level in range(first, len(levels)):
            gap = levels[level] - points[index]
            if gap > reach:
                break
            result[index] += shares[level] * np.exp(-0.5 * (gap / width) ** 2)
        result[index] /= width * np.sqrt(2 * np.pi)
    return result
