"""The two convex sets of weights, each summing to 1, over which a measure is minimised."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genmatch_core.arrays import Floats
from genmatch_core.kernels import kernel


class Feasible(Protocol):
    @property
    def size(self) -> float:
        """No member has fewer than this many positive weights."""

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        """The member w with the least Σ (w − point)² / step_sizes."""

    def least(self, costs: Floats) -> float:
        """A lower bound, tight up to rounding, on any member's total cost."""


@dataclass(frozen=True)
class Capped:
    """Weights of at most 1/size: the convex hull of the equally weighted subsets."""

    size: int

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        return _project_capped(point, step_sizes, 1 / self.size)

    def least(self, costs: Floats) -> float:
        return float(np.partition(costs, self.size - 1)[: self.size].mean())


@dataclass(frozen=True)
class Spread:
    """Weights whose effective sample size, 1/Σw², is at least `size`."""

    size: float

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        if self.size >= len(point):
            return np.full(len(point), 1 / len(point))
        return _project_spread(point, step_sizes, 1 / self.size)

    def least(self, costs: Floats) -> float:
        if self.size >= len(costs):
            return float(costs.mean())
        gains = costs.min() - costs
        level = _threshold(gains, self.size)
        excess = np.linalg.norm(np.maximum(gains - level, 0))
        # By Cauchy-Schwarz this is a bound at any level.
        return float(costs.min() - level - excess / self.size**0.5)


@kernel
def _threshold(values: Floats, size: float) -> float:
    """The level above which the excesses have this effective size.

    Solving as if the values above the last level stayed above it never overshoots.
    """
    above, count, level = values.copy(), len(values), -np.inf
    while count > size:
        total, scatter = 0.0, 0.0
        for index in range(count):
            total += above[index]
        mean = total / count
        for index in range(count):
            scatter += (above[index] - mean) ** 2
        level, kept = mean - np.sqrt(scatter / count * size / (count - size)), 0
        for index in range(count):
            above[kept] = above[index]
            kept += above[index] > level
        if kept == count:
            break
        count = kept
    return level


@kernel
def _fill(point: Floats, step_sizes: Floats, cap: float, level: float, weights: Floats) -> float:
    """Set weights to `point − level × step_sizes`, within [0, cap], at the level where they sum to 1.

    Newton's method from the given level, kept within a bracket. Returns the level.
    """
    low, high = -np.inf, np.inf
    for _ in range(200):
        surplus, slope = -1.0, 0.0
        for index in range(len(point)):
            weight = point[index] - level * step_sizes[index]
            weights[index] = min(max(weight, 0.0), cap)
            surplus += weights[index]
            slope += step_sizes[index] * (weights[index] == weight)
        if abs(surplus) < 1e-13:
            break
        low, high = (level, high) if surplus > 0 else (low, level)
        level += surplus / slope
        if not low < level < high:
            if np.isinf(low) or np.isinf(high):
                for index in range(len(point)):
                    edge = point[index] / step_sizes[index]
                    if surplus > 0:
                        high = edge if index == 0 else max(high, edge)
                    else:
                        edge -= cap / step_sizes[index]
                        low = edge if index == 0 else min(low, edge)
            level = (low + high) / 2
            if not low < level < high:
                break
    for index in range(len(point)):
        weights[index] /= 1 + surplus
    return level


@kernel
def _project_capped(point: Floats, step_sizes: Floats, cap: float) -> Floats:
    weights = np.empty(len(point))
    _fill(point, step_sizes, cap, 0.0, weights)
    return weights


@kernel
def _project_spread(point: Floats, step_sizes: Floats, most_square: float) -> Floats:
    """Find the price on Σw² that brings it down to its limit, by Newton's method."""
    weights, shrunk, shrunk_steps = np.empty(len(point)), point.copy(), step_sizes.copy()
    price, level, low, high = 0.0, 0.0, 0.0, np.inf
    for _ in range(100):
        level = _fill(shrunk, shrunk_steps, 2.0, level, weights)
        square, total, first, second = 0.0, 0.0, 0.0, 0.0
        for index in range(len(point)):
            weight = weights[index]
            square += weight * weight
            total += shrunk_steps[index] * (weight > 0)
            first += shrunk_steps[index] * weight
            second += shrunk_steps[index] * weight * weight
        if square <= most_square * (1 + 1e-12) and (
            price == 0 or square > most_square * (1 - 1e-11)
        ):
            return weights
        low, high = (price, high) if square > most_square else (low, price)
        # On 1/‖w‖, which is nearly linear in the price.
        price += square * (np.sqrt(square / most_square) - 1) / (second - first * first / total)
        if not low < price < high:
            price = (low + high) / 2 if high < np.inf else 4 * low + 1 / total
        for index in range(len(point)):
            shrinkage = 1 / (1 + price * step_sizes[index])
            shrunk[index], shrunk_steps[index] = (
                point[index] * shrinkage,
                step_sizes[index] * shrinkage,
            )
    # Mixing with equal weights reaches the limit from anywhere.
    equal = 1 / len(point)
    own = np.sqrt((most_square - equal) / max(square - equal, most_square - equal))
    for index in range(len(point)):
        weights[index] = equal + own * (weights[index] - equal)
    return weights
