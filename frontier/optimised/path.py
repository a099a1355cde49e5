"""A weighted frontier, known at a few sizes and proven between them.

Weights of some size have a norm of size^(-1/2). A mixture of two has at most the mixture of their
norms and of their values, so mixtures of solved weights, the knots, bound the frontier from above.
The prices of each solve give a straight line in the norm, which bounds it from below at every size.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from frontier.family import EXACT
from frontier.optimised.evenest import most_even
from frontier.optimised.feasible import Routes, SizeBounded
from frontier.optimised.gaps import Gaps, MeanGaps
from frontier.optimised.objective import Objective
from frontier.optimised.relaxation import Pace, Relaxed, relax
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget

MOST_KNOTS = 30
# Knots are added until the bracket is within this share of its upper end and this of the curve's
# range, or else within the last share of the range.
OF_VALUE, OF_RANGE, FINEST = 0.05, 0.015, 2e-5
# Rows lie this share of the range apart, and so many more are spread evenly over the log size.
RISE_PER_ROW, N_EVEN_ROWS = 0.02, 30
# Where a solve leaves the bracket wide, no size within this factor is tried again.
NEAR = 1.05
PROBES = np.linspace(0, 1, 9)


class Knot(NamedTuple):
    """Feasible weights, with the flows that give them and any solver's state on reaching them."""

    size: float
    value: float
    weights: Floats
    flows: Floats
    summary: Floats
    pace: Pace | None


class Path:
    """Its knots rise in size and in value. Values are the objective's."""

    def __init__(self, objective: Objective, routes: Routes) -> None:
        self.objective, self.routes = objective, routes
        self.knots: list[Knot] = []
        self.lines = [(0.0, 0.0)]  # each an intercept, and its fall with the norm
        self._traced_from = np.inf
        self._prices: Floats = np.zeros(len(objective.scales) // 2)

    def add(self, flows: Floats, pace: Pace | None = None, summary: Floats | None = None) -> None:
        """Keep the knots that no larger one equals."""
        weights = self.routes.loads(flows)
        summary = self.objective.summary(weights) if summary is None else summary
        size = min(1 / self.routes.square(weights), self.routes.even_size)
        new = Knot(size, self.objective.value(summary), weights, flows, summary, pace)
        kept: list[Knot] = []
        for knot in sorted([*self.knots, new], key=lambda knot: (-knot.size, knot.value)):
            if not kept or knot.value < kept[-1].value:
                kept.append(knot)
        self.knots = kept[::-1]

    def lower(self, sizes: Floats | float) -> Floats:
        intercepts, falls = np.transpose(self.lines)
        return np.asarray((intercepts - falls / np.sqrt(sizes)[..., None]).max(axis=-1))

    def mixture(self, size: float) -> Knot:
        """The best weights of at least this size that the knots give."""
        place = sum(knot.size < size for knot in self.knots[:-1])
        small, large = self.knots[max(place - 1, 0)], self.knots[place]
        share = self.routes.share_reaching(size, small.weights, large.weights)
        weights, flows, summary = (
            (1 - share) * one + share * other
            for one, other in zip(small[2:5], large[2:5], strict=True)
        )
        pace = (small.pace or large.pace) if share < 0.5 else (large.pace or small.pace)
        return Knot(size, self.objective.value(summary), weights, flows, summary, pace)

    def solve(
        self,
        size: float,
        start: Floats,
        tolerance: float,
        budget: Budget,
        pace: Pace | None = None,
        width: float = 0.0,
    ) -> Relaxed:
        """Add a knot and its lines, from some flows. The last arguments are those of `relax`."""
        feasible, weights = SizeBounded(size, self.routes, start), self.routes.loads(start)
        relaxed = relax(self.objective, feasible, weights, tolerance, budget, None, pace, width)
        self.add(relaxed.flows, relaxed.pace, relaxed.summary)
        self.lines += feasible.lines(relaxed.costs, relaxed.offset)
        return relaxed

    def trace(self, smallest: float, negligible: float, budget: Budget) -> Floats:
        """Narrow the bracket wherever it is widest. Returns sizes that draw the curve as a line."""
        if smallest < self._traced_from or budget.is_timed:
            self._traced_from = smallest
            self._start(budget)
            if not self._solve_level(0.0, budget.share(0.15)):
                self.solve(smallest, self.mixture(smallest).flows, OF_VALUE / 2, budget.share(0.2))
            self._narrow(smallest, negligible, budget)
        sizes, values = self._chords(smallest, np.linspace(0, 1, round(4 / RISE_PER_ROW)))
        heights = values ** (1 / self.objective.power)
        levels = np.linspace(heights[0], heights[-1], round(1 / RISE_PER_ROW))
        evenly = [smallest, *np.geomspace(smallest, sizes[-1], N_EVEN_ROWS).round(), np.inf]
        rows = [*sizes[heights.searchsorted(levels)], *evenly, *(knot.size for knot in self.knots)]
        return np.unique(np.array(rows).clip(smallest, self.routes.largest))

    def widest(self, value: float, precision: float, budget: Budget) -> tuple[Floats, float]:
        """The largest flows found that reach a value, as some knot does, and a bound on their size."""
        self._start(budget)
        reach, high = value + EXACT * self.objective.scale / 2, self.routes.largest
        is_solved = self.knots[-1].value <= reach or self._solve_level(value, budget.share(0.3))
        for turn in range(MOST_KNOTS):
            place = max(sum(knot.value <= reach for knot in self.knots), 1)
            small, large = self.knots[place - 1], self.knots[min(place, len(self.knots) - 1)]
            share = np.clip((value - small.value) / (large.value - small.value or np.inf), 0, 1)
            flows = (1 - share) * small.flows + share * large.flows
            low = 1 / self.routes.square(self.routes.loads(flows))
            bound = min(
                ((fall / (top - reach)) ** 2 for top, fall in self.lines if top > reach),
                default=np.inf,
            )
            if is_solved or min(high, bound) <= low * (1 + precision) or not budget.left:
                break
            # A size just above the best so far ends the search, if it fails.
            size = np.sqrt(low * min(high, bound)) if turn % 2 else low * (1 + 0.99 * precision)
            self._solve_size(size, budget.share(0.25), precision * value / 3)
            high = high if self.mixture(size).value <= reach else size
        return flows, max(min(bound, self.routes.even_size), low)

    def _narrow(self, smallest: float, negligible: float, budget: Budget) -> None:
        # The most even weights are the only ones of their size, and no line need touch them.
        given_up = [(self.routes.even_size * (1 - 1e-9), np.inf)]
        for n_left in range(MOST_KNOTS, 0, -1):
            sizes, values = self._chords(smallest, PROBES)
            rise = values[-1] - values[0]
            allowed = np.maximum(OF_VALUE * values, max(FINEST * rise, negligible / 2))
            allowed = np.minimum(allowed, OF_RANGE * rise) + negligible / 100 + 1e-12
            excess = (values - self.lower(sizes)) / allowed
            for low, high in given_up:
                excess[(low <= sizes) & (sizes <= high)] = 0
            if excess[worst := excess.argmax()] <= 1 or not budget.left:
                return
            size, value, share = sizes[worst], values[worst], budget.share(max(1 / n_left, 0.12))
            if not (value > values[0] and self._solve_level(value, share)):
                self._solve_size(size, share, allowed[worst] / 2)
                if self.mixture(size).value - self.lower(size) > allowed[worst]:
                    given_up.append((size / NEAR, size * NEAR))

    def _start(self, budget: Budget) -> None:
        if not self.knots or self.knots[-1].size < self.routes.even_size * (1 - 1e-9):
            budget.spend(self.objective.work(self.objective.n_controls))
            self.add(self.routes.even)

    def _chords(self, smallest: float, shares: Floats) -> tuple[Floats, Floats]:
        """Rising sizes from the smallest on, each with a value that a mixture does not pass."""
        first, last = self.mixture(smallest), self.mixture(self.routes.largest)
        inner = (knot for knot in self.knots if smallest < knot.size < last.size)
        sizes, values = [np.array([smallest])], [np.array([first.value])]
        for small, large in pairwise([first, *inner, last]):
            ends = self.routes.square(small.weights), self.routes.square(large.weights)
            sag = shares * (1 - shares) * self.routes.square(large.weights - small.weights)
            sizes.append(1 / ((1 - shares) * ends[0] + shares * ends[1] - sag))
            values.append((1 - shares) * small.value + shares * large.value)
            sizes[-1][-1] = large.size
        rising = np.maximum.accumulate(np.maximum(np.concatenate(values), 0))
        return np.concatenate(sizes).clip(smallest, last.size), rising

    def _solve_size(self, size: float, budget: Budget, width: float) -> None:
        start = self.mixture(size)
        self.solve(size, start.flows, 0.0, budget, start.pace, width)

    def _solve_level(self, value: float, budget: Budget) -> bool:
        """Add the most even weights of this value, where Newton's method can find them."""
        gaps, routes = self.objective, self.routes
        if not (isinstance(gaps, Gaps) and len(gaps.groups) == 2 and routes.is_free):
            return False
        if not value and not isinstance(gaps, MeanGaps):
            return False
        limits = np.full(len(self._prices), value)
        weights, prices, bound = most_even(gaps, routes, limits, budget, self._prices)
        if total := np.abs(prices).sum():
            feasible = SizeBounded(max(bound, 1), routes)
            self.lines += feasible.lines(gaps.costs(prices / total), gaps.offset(prices / total))
        if weights is not None:
            self._prices = prices
            self.add(weights)
        return weights is not None
