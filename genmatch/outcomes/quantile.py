"""An outcome compared at a quantile."""

from statistics import NormalDist

import numpy as np

from fitness.toolkit import effective_size
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.outcome import Linearised
from genmatch.outcomes.column import Column
from genmatch_core.errors import DataError


class Quantile(Column):
    is_mean = False

    def linearised(self, groups: MatchedGroups) -> Linearised:
        """The quantile's slope is a difference quotient, at Hall and Sheather's bandwidth."""
        normal, level, values = NormalDist(), self.options.quantile, self.measured
        score, linearised, quantiles = normal.inv_cdf(level), np.zeros(len(values)), []
        for members, shares in zip(groups.members, groups.shares, strict=True):
            used, weights = values[shares > 0], shares[shares > 0]
            width = 1.96 ** (2 / 3) * (1.5 * normal.pdf(score) ** 2 / (2 * score**2 + 1)) ** (1 / 3)
            width /= effective_size(weights) ** (1 / 3)
            levels = np.clip([level - width, level, level + width], 0, 1)
            # The allowance keeps rounding in the weights from moving a quantile to the next value.
            low, middle, high = np.quantile(
                used, np.maximum(levels - 1e-12, 0), weights=weights, method="inverted_cdf"
            )
            if low == high or (weights @ (used == middle) > width and (used == middle).sum() > 2):
                raise DataError(
                    f"Many outcomes equal {middle:g}, the {level:g} quantile of one group, so it has no "
                    "standard error. Choose another quantile, or estimate the share at or below it."
                )
            above = np.where(self.known, values > middle, np.nan) - weights @ (used > middle)
            linearised[members] = above[members] * (high - low) / (levels[2] - levels[0])
            quantiles.append(middle)
        return Linearised(linearised, np.array(quantiles))
