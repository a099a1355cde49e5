"""The two convex sets of weights over which to minimise: capped ones, and those of some size."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from frontier.blocks import Blocks
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel, summing_kernel

# Costs this steep swamp the distance in a projection, which then nearly minimises them.
STEEP = 1e5
# Where sources compete for partners, a projection holds the size to this share above the least.
SIZE_SLACK = 1e-3
# There a bound and the most even flows take this many sweeps over the sources.
SWEEPS_PER_BOUND, SWEEPS_TO_EVEN = 12, 30


@dataclass(frozen=True, eq=False)
class Routes:
    """How weight reaches the pool: each of the `sources` shares its own among a run of links.

    On free routes each stratum is a source, linked to all of its units. A size is 1 / `square`.
    """

    is_free: ClassVar[bool] = True

    strata: Blocks
    capacities: Floats
    sources: Blocks
    partners: Ints

    @classmethod
    def free(cls, strata: Blocks, capacities: Floats | None = None) -> Self:
        units = np.arange(strata.edges[-1])
        return cls(strata, np.ones(len(units)) if capacities is None else capacities, strata, units)

    @cached_property
    def even(self) -> Floats:
        """The flows of the largest size."""
        strata, totals = self.strata, self.strata.totals(self.capacities)
        return self.capacities * (strata.shares / totals)[strata.of_unit]

    @cached_property
    def even_size(self) -> float:
        size = float(f"{1 / self.square(self.loads(self.even)):.12g}")
        return int(size) if size.is_integer() else size

    @property
    def largest(self) -> float:
        """The largest size on offer."""
        return self.even_size

    def loads(self, flows: Floats) -> Floats:
        """The weights that some flows along the links give the pool."""
        return flows if self.is_free else _loads(self, flows)

    def square(self, weights: Floats) -> float:
        return float(weights @ (weights / self.capacities))

    def size(self, weights: Floats) -> float:
        return min(1 / self.square(weights), self.even_size)

    def share_reaching(self, size: float, small: Floats, large: Floats) -> float:
        """The least share of the `large` weights in a mixture that has this size."""
        if (excess := self.square(small) - 1 / size) <= 0:
            return 0.0
        fall = float(small @ ((small - large) / self.capacities))
        root = np.sqrt(max(fall**2 - excess * self.square(small - large), 0))
        return float(excess / max(fall + root, excess))

    def highest(self, levels: Floats) -> Floats:
        """For each unit, the highest level of a source that can reach it."""
        highest = np.full(len(self.capacities), -np.inf)
        np.maximum.at(highest, self.partners, levels[self.sources.of_unit])
        return highest

    def over_all_pairs(self, levels: Floats, costs: Floats) -> list[tuple[Floats, Floats]]:
        """Levels and costs such that no source's level passes the cost of a unit that it can reach."""
        return [(levels, costs)]


class Capped:
    """Weights of at most 1/size: the convex hull of the equally weighted subsets.

    `is_plain` says that a start's units, topped up to `size` of them, can hold a member.
    """

    def __init__(self, size: int, blocks: Blocks) -> None:
        self.size, self.blocks, self.is_plain = size, blocks, len(blocks) == 1

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        """The member w with the least Σ (w − point)² / step_sizes."""
        blocks = self.blocks
        return project_capped(point, step_sizes, 1 / self.size, blocks.edges, blocks.shares)

    def least(self, costs: Floats) -> float:
        """A lower bound on any member's total cost."""
        return float(costs[self.blocks.cheapest(costs, self.size)].mean())

    def restricted(self, units: Ints) -> Self:
        """The members in which only these rising units have weight."""
        return type(self)(self.size, self.blocks.restricted(units))

    def flows_of(self, weights: Floats) -> Floats:
        """What gives the weights of the last projection."""
        return weights

    def take_work(self) -> float:
        """The operations spent on links since the last call."""
        return 0.0


class SizeBounded:
    """The weights of at least some size that can flow along the routes.

    Each projection starts from the last one's flows, levels and price on Σw², which a restriction
    shares. Where sources compete for partners it is only approximate, but it is always a member.
    """

    def __init__(self, size: float, routes: Routes, flows: Floats | None = None) -> None:
        self.size, self.routes, self.blocks, self._part = size, routes, routes.strata, routes
        self._links, self._safe = np.arange(len(routes.partners)), routes.even
        self._flows = np.array(routes.even if flows is None else flows)
        is_even = routes.is_free and len(self.blocks) == 1 and not np.ptp(routes.capacities)
        self.is_plain = is_even or size * routes.square(routes.loads(self._flows)) <= 1 + 1e-12
        self._duals, self._work = np.zeros(len(routes.sources) + 1), 0.0

    def project(self, point: Floats, step_sizes: Floats) -> Floats:
        part, flows, links = self._part, self._flows, self._links
        if self.size < self.routes.even_size:
            weights = self._poured(point, step_sizes, flows, self._duals, 1)
            if self.size * part.square(weights) <= 1 + 1e-12:
                return weights
            safe = _loads(part, self._safe)
            share = part.share_reaching(self.size, weights, safe)
            flows[links] += share * (self._safe - flows[links])
        else:
            flows[links] = self._safe
        return _loads(part, flows[links])

    def towards(self, weights: Floats) -> Floats:
        """The flows whose weights are nearest to these."""
        for _ in range(SWEEPS_TO_EVEN):
            self.project(weights, np.ones(len(weights)))
        return self._flows

    def least(self, costs: Floats) -> float:
        """Over the listed links only, which proves nothing about others."""
        if self.size >= self.routes.even_size:
            return float(costs @ self.routes.loads(self.routes.even))
        return max(top - fall / self.size**0.5 for top, fall in self.lines(costs, 0.0, False))

    def lines(
        self, costs: Floats, offset: float, is_proof: bool = True
    ) -> list[tuple[float, float]]:
        """Pairs (a, b) such that weights w of any size have `offset + costs @ w` ≥ a − b / √size.

        By Cauchy-Schwarz, any level for each source gives one.
        """
        routes, strata = self.routes, self.blocks
        floors = np.minimum.reduceat(costs, strata.edges[:-1])
        above, offset = costs - floors[strata.of_unit], offset + float(strata.shares @ floors)
        rate, duals = STEEP / (above.max() or 1.0), self._duals.copy()
        steps = np.full(len(costs), rate)
        self._poured(-rate * above, steps, self._flows.copy(), duals, SWEEPS_PER_BOUND)
        listed = -duals[1:], np.maximum(routes.highest(-duals[1:]), above)
        lines = [(offset, 0.0)]
        for levels, raised in routes.over_all_pairs(*listed) if is_proof else [listed]:
            # Near the largest size the two terms are large and nearly cancel, so allow for rounding.
            fall = float(np.sqrt((raised - above) ** 2 @ routes.capacities)) * (1 + 1e-14)
            lines.append((offset + float(routes.sources.shares @ levels), fall))
        return lines

    def restricted(self, units: Ints) -> Self:
        routes, narrower = self.routes, copy(self)
        if len(units) == len(routes.capacities):
            return narrower
        places = np.full(len(routes.capacities), -1)
        places[units] = np.arange(len(units))
        narrower._links = links = np.flatnonzero(places[routes.partners] >= 0)
        narrower._part = part = Routes(
            routes.strata.restricted(units),
            routes.capacities[units],
            routes.sources.restricted(links),
            places[routes.partners[links]],
        )
        narrower._safe = part.even if routes.is_free else self._flows[links]
        return narrower

    def flows_of(self, weights: Floats) -> Floats:
        return weights if self.routes.is_free else self._flows.copy()

    def take_work(self) -> float:
        work, self._work = self._work, 0.0
        return work

    def _poured(
        self, point: Floats, step_sizes: Floats, flows: Floats, duals: Floats, n_sweeps: int
    ) -> Floats:
        part, is_free = self._part, self.routes.is_free
        graph = part.sources.edges, part.sources.shares, part.partners, self._links
        # At the largest size the price has no end, and rounding would swamp a bound.
        slack = 1e-11 if is_free else SIZE_SLACK
        size = min(self.size, self.routes.even_size * (1 - max(2 * slack, 1e-9)))
        limits = 1 / size, slack, 0 if is_free else n_sweeps
        pool = part.strata.edges, part.capacities
        weights, n_sweeps = _pour(point, step_sizes, graph, pool, limits, flows, duals)
        self._work += 0 if is_free else n_sweeps * (8 * len(self._links) + 100 * len(duals))
        return np.asarray(weights)


Feasible = Capped | SizeBounded


def evened(routes: Routes, flows: Floats) -> Floats:
    """More even flows than these, and nearly the most even."""
    flows, capacities, sources = flows.copy(), routes.capacities, routes.sources
    graph = sources.edges, sources.shares, routes.partners, np.arange(len(flows))
    pool, limits = (routes.strata.edges, capacities), (np.inf, 0.5, SWEEPS_TO_EVEN)
    _pour(0 * capacities, capacities, graph, pool, limits, flows, np.zeros(len(sources) + 1))
    return flows


def _loads(routes: Routes, flows: Floats) -> Floats:
    return np.asarray(np.bincount(routes.partners, flows, len(routes.capacities)), dtype=np.float64)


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
    for index in range(len(point)):
        weights[index] *= total / (total + surplus)
    return level


@kernel
def project_capped(
    point: Floats, step_sizes: Floats, cap: float, edges: Ints, shares: Floats
) -> Floats:
    weights = np.empty(len(point))
    for block in range(len(shares)):
        own = slice(edges[block], edges[block + 1])
        _fill(point[own], step_sizes[own], cap, shares[block], 0.0, weights[own])
    return weights


@summing_kernel
def _pour(
    point: Floats, steps: Floats, graph: Any, pool: Any, limits: Any, flows: Floats, duals: Floats
) -> tuple[Floats, int]:
    """Let each source in turn share its weight afresh, and then move the price on Σw².

    `duals` holds that price and the sources' levels. On free routes, which ask for no least number
    of sweeps, a sweep is exact at its price. Returns the weights, and the number of sweeps.
    """
    (edges, shares, partners, links), (strata, capacities) = graph, pool
    most_square, slack, fewest_sweeps = limits
    weights, low, high, aim = np.zeros(len(point)), 0.0, np.inf, most_square * (1 - slack / 2)
    for link in range(len(links)):
        weights[partners[link]] += flows[links[link]]
    room, own_rates, filled = np.empty(len(point)), np.empty(len(point)), np.empty(len(point))
    for sweep in range(1, fewest_sweeps + 8 if fewest_sweeps else 100):
        price, shrinkage = duals[0], 1 / (1 + duals[0] * steps / capacities)
        wanted, rates = point * shrinkage, steps * shrinkage
        for source in range(len(shares)):
            own, own_links = (
                partners[edges[source] : edges[source + 1]],
                links[edges[source] : edges[source + 1]],
            )
            for at in range(len(own)):
                end = np.uint64(own[at])
                weights[end] = max(weights[end] - flows[np.uint64(own_links[at])], 0.0)
                room[at], own_rates[at] = wanted[end] - weights[end], rates[end]
            duals[source + 1] = _fill(
                room[: len(own)], own_rates, 2.0, shares[source], duals[source + 1], filled
            )
            for at in range(len(own)):
                flows[np.uint64(own_links[at])] = filled[at]
                weights[np.uint64(own[at])] += filled[at]
        square, curvature = 0.0, 0.0
        for stratum in range(len(strata) - 1):
            total, first, second = 0.0, 0.0, 0.0
            for unit in range(np.uint64(strata[stratum]), np.uint64(strata[stratum + 1])):
                load = weights[unit] / capacities[unit]
                square += load * weights[unit]
                total += rates[unit] * (load > 0)
                first += rates[unit] * load
                second += rates[unit] * load * load
            curvature += second - first * first / total
        fits = square <= most_square and (price == 0 or square > most_square * (1 - slack))
        if fits and sweep >= fewest_sweeps:
            break
        if not fewest_sweeps:
            low, high = (price, high) if square > aim else (low, price)
        # Newton's step on 1/‖w‖, which is nearly linear in the price.
        duals[0] = max(price + square * (np.sqrt(square / aim) - 1) / curvature, 0.0)
        if not low <= duals[0] < min(high, 1e3 * (price + 1 / total)) or curvature <= 0:
            rise = (price + high) / 2 if high < np.inf else 10 * price + 1 / total
            duals[0] = rise if square > aim else (low + price) / 2
    return weights, sweep
