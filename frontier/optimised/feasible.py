"""The two convex sets of weights, with a fixed total in each block, over which to minimise."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from frontier.blocks import Blocks
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel, summing_kernel

# Costs this steep swamp the distance in a projection, which then nearly minimises them.
STEEP = 1e5


@dataclass(frozen=True)
class Feasible(ABC):
    """No member has fewer than `size` positive weights."""

    size: float
    blocks: Blocks

    @abstractmethod
    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        """The member w with the least Σ (w − point)² / step_sizes."""

    @abstractmethod
    def least(self, costs: Floats) -> float:
        """A lower bound, tight up to rounding, on any member's total cost."""

    def restricted(self, units: Ints) -> Self:
        """The members in which only these rising units have weight."""
        return replace(self, blocks=self.blocks.restricted(units))


class Capped(Feasible):
    """Weights of at most 1/size: the convex hull of the equally weighted subsets."""

    size: int

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        return _project_capped(
            point, step_sizes, 1 / self.size, self.blocks.edges, self.blocks.shares
        )

    def least(self, costs: Floats) -> float:
        return float(costs[self.blocks.cheapest(costs, self.size)].mean())


class SizeBounded(Feasible):
    """Weights whose effective sample size, 1/Σw², is at least `size`."""

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        if self.size >= self.blocks.largest:
            return self.blocks.even
        return self._projected(point, step_sizes)[0]

    def _projected(self, point: Floats, step_sizes: Floats) -> tuple[Floats, Floats]:
        blocks = self.blocks
        return _project_spread(point, step_sizes, 1 / self.size, blocks.edges, blocks.shares)

    def _least_by_block(self, costs: Floats) -> float:
        """By Cauchy-Schwarz, any level for each block gives a bound."""
        blocks = self.blocks
        floors = np.minimum.reduceat(costs, blocks.edges[:-1])
        above = costs - floors[blocks.of_unit]
        unit = (above.max() or 1.0) / STEEP
        levels = -unit * self._projected(-above / unit, np.ones(len(costs)))[1]
        excess = np.linalg.norm(np.maximum(levels[blocks.of_unit] - above, 0))
        return float(
            blocks.shares @ floors + max(0, blocks.shares @ levels - excess / self.size**0.5)
        )

    def least(self, costs: Floats) -> float:
        if self.size >= self.blocks.largest:
            return float(costs @ self.blocks.even)
        if len(self.blocks) > 1:
            return self._least_by_block(costs)
        gains = costs.min() - costs
        level = _threshold(gains, float(self.size))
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


@summing_kernel
def _fill(
    point: Floats, step_sizes: Floats, cap: float, total: float, level: float, weights: Floats
) -> float:
    """Set weights to `point − level × step_sizes`, within [0, cap], so that they have this total.

    Newton's method from the given level, kept within a bracket. Returns the level.
    """
    low, high = -np.inf, np.inf
    for _ in range(200):
        held, slope = 0.0, 0.0
        for index in range(len(point)):
            weight = point[index] - level * step_sizes[index]
            weights[index] = within = min(max(weight, 0.0), cap)
            held += within
            slope += step_sizes[index] * (within == weight)
        surplus = held - total
        if abs(surplus) < 1e-13 * total:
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
    correction = total / (total + surplus)
    for index in range(len(point)):
        weights[index] *= correction
    return level


@kernel
def _project_capped(
    point: Floats, step_sizes: Floats, cap: float, edges: Ints, shares: Floats
) -> Floats:
    weights = np.empty(len(point))
    for block in range(len(shares)):
        own = slice(edges[block], edges[block + 1])
        _fill(point[own], step_sizes[own], cap, shares[block], 0.0, weights[own])
    return weights


@summing_kernel
def _project_spread(
    point: Floats, step_sizes: Floats, most_square: float, edges: Ints, shares: Floats
) -> tuple[Floats, Floats]:
    """The weights and each block's level, at the price on Σw² that Newton's method finds."""
    weights, shrunk, shrunk_steps = np.empty(len(point)), point.copy(), step_sizes.copy()
    levels = np.zeros(len(shares))
    price, low, high = 0.0, 0.0, np.inf
    for _ in range(100):
        square, curvature = 0.0, 0.0
        for block in range(len(shares)):
            own = slice(edges[block], edges[block + 1])
            steps, filled = shrunk_steps[own], weights[own]
            levels[block] = _fill(shrunk[own], steps, 2.0, shares[block], levels[block], filled)
            total, first, second = 0.0, 0.0, 0.0
            for index in range(len(filled)):
                weight = filled[index]
                square += weight * weight
                total += steps[index] * (weight > 0)
                first += steps[index] * weight
                second += steps[index] * weight * weight
            curvature += second - first * first / total
        if square <= most_square * (1 + 1e-12) and (
            price == 0 or square > most_square * (1 - 1e-11)
        ):
            return weights, levels
        low, high = (price, high) if square > most_square else (low, price)
        # On 1/‖w‖, which is nearly linear in the price.
        price += square * (np.sqrt(square / most_square) - 1) / curvature
        if not low < price < min(high, 1e6 * (low + 1 / total)):
            price = (low + high) / 2 if high < np.inf else 4 * low + 1 / total
        for index in range(len(point)):
            shrinkage = 1 / (1 + price * step_sizes[index])
            shrunk[index], shrunk_steps[index] = (
                point[index] * shrinkage,
                step_sizes[index] * shrinkage,
            )
    # Mixing with even weights reaches the limit from anywhere.
    least_square = 0.0
    for block in range(len(shares)):
        least_square += shares[block] ** 2 / (edges[block + 1] - edges[block])
    kept = np.sqrt(max(most_square - least_square, 0.0) / (max(square, most_square) - least_square))
    for block in range(len(shares)):
        even = shares[block] / (edges[block + 1] - edges[block])
        for index in range(edges[block], edges[block + 1]):
            weights[index] = even + kept * (weights[index] - even)
    return weights, levels
