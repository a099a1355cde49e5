"""The two convex sets of weights, each summing to 1, over which a measure is minimised."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fitness.core.arrays import Floats, kernel


class Feasible(Protocol):
    @property
    def size(self) -> float:
        """No member has fewer than this many positive weights."""

    def project(self, point: Floats) -> Floats:
        """The nearest member."""

    def least(self, costs: Floats) -> float:
        """A lower bound, tight up to rounding, on any member's total cost."""


@dataclass(frozen=True)
class Capped:
    """Weights of at most 1/size: the convex hull of the equally weighted subsets."""

    size: int

    def project(self, point: Floats) -> Floats:
        return _project_capped(point, 1 / self.size)

    def least(self, costs: Floats) -> float:
        return float(np.partition(costs, self.size - 1)[: self.size].mean())


@dataclass(frozen=True)
class Spread:
    """Weights whose effective sample size, 1/Σw², is at least `size`."""

    size: float

    def project(self, point: Floats) -> Floats:
        if self.size >= len(point):
            return np.full(len(point), 1 / len(point))
        point = point - point.max()
        weights = np.maximum(point - _threshold(point, self.size, 1.0), 0)
        return weights / weights.sum()

    def least(self, costs: Floats) -> float:
        if self.size >= len(costs):
            return float(costs.mean())
        gains = costs.min() - costs
        level = _threshold(gains, self.size, 0.0)
        # By Cauchy-Schwarz this is a bound at any level.
        return float(
            costs.min() - level - np.linalg.norm(np.maximum(gains - level, 0)) / self.size**0.5
        )


@kernel
def _threshold(values: Floats, size: float, least_sum: float) -> float:
    """The highest level above which the excesses have this effective size and at least this sum.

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
        level = mean - max(np.sqrt(scatter / count * size / (count - size)), least_sum / count)
        kept = 0
        for index in range(count):
            above[kept] = above[index]
            kept += above[index] > level
        if kept == count:
            break
        count = kept
    return level


@kernel
def _project_capped(values: Floats, cap: float) -> Floats:
    """Newton's method, kept within a bracket, on the level that is taken off every value."""
    low, high, level = values.min() - cap, values.max(), 0.0
    for _ in range(200):
        if not low < level < high:
            level = (low + high) / 2
        surplus, n_free = -1.0, 0
        for value in values:
            surplus += min(max(value - level, 0.0), cap)
            n_free += (value > level) & (value - level < cap)
        if abs(surplus) < 1e-12:
            break
        low, high = (level, high) if surplus > 0 else (low, level)
        level += surplus / max(n_free, 1e-300)
    weights = np.empty(len(values))
    for index in range(len(values)):
        weights[index] = min(max(values[index] - level, 0.0), cap)
    return weights
