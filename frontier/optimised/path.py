"""A weighted frontier, known at a few sizes and proven between them.

Weights of some size have a norm of size^(-1/2). A mixture of two has at most the mixture of their
norms and of their values, so mixtures of solved weights, the knots, bound the frontier from above.
The prices of each solve give a straight line in the norm, which bounds it from below at every size.
"""

from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from frontier.family import EXACT
from frontier.optimised.allowed import AllowedPairs
from frontier.optimised.evenest import Evenest, most_even, nearest
from frontier.optimised.feasible import Routes, SizeBounded
from frontier.optimised.gaps import Gaps, MeanGaps
from frontier.optimised.objective import Objective
from frontier.optimised.relaxation import Pace, Relaxed, relax
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget

# Solving first aims at a bracket this narrow, as a share of its upper end; along pairs, the second.
TOLERANCE, PAIRED_TOLERANCE = 1e-7, 1e-3
# A score's bracket is narrow enough within this share of its value.
NARROW = 0.08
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
        self._levels: dict[float, Evenest] = {}

    def add(self, flows: Floats, pace: Pace | None = None, summary: Floats | None = None) -> None:
        """Keep the knots that no larger one equals."""
        weights = self.routes.loads(flows)
        summary = self.objective.summary(weights) if summary is None else summary
        new = Knot(
            self.routes.size(weights), self.objective.value(summary), weights, flows, summary, pace
        )
        kept: list[Knot] = []
        for knot in sorted([*self.knots, new], key=lambda knot: (-knot.size, knot.value)):
            if not kept or knot.value < kept[-1].value:
                kept.append(knot)
        self.knots = kept[::-1]

    def lower(self, sizes: Floats | float) -> Floats:
        intercepts, falls = np.transpose(self.lines)
        return np.asarray((intercepts - falls / np.sqrt(sizes)[..., None]).max(axis=-1))

    def bounds(self, size: float) -> tuple[float, float]:
        """The measure's lower bound at a size, and its value for the mixture there."""
        upper = self.mixture(size).value
        is_forced = self.routes.is_free and size >= self.routes.largest
        lower = upper if is_forced else float(self.lower(size))
        return self.objective.as_measure(lower), self.objective.as_measure(upper)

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

    def best(
        self,
        size: float,
        anchor: Floats | None,
        budget: Budget,
        spare: Budget,
        tolerance: float = TOLERANCE,
    ) -> tuple[float, Floats]:
        """A bound, and of the best flows those nearest to the anchor's weights, or the most even.

        `spare` is for the steps without which a score, which has an anchor, is not verified.
        """
        objective, routes = self.objective, self.routes
        if (even := self._solve_level(0.0, spare.share(0.3))) and even.size >= size:
            return 0.0, nearest(objective, routes, even, size, anchor, budget.share(0.3))
        first, pace = (1.0 * (routes.partners <= size) if anchor is None else anchor), None
        if isinstance(routes, AllowedPairs):
            # Free weights are quicker to find, and rules seldom keep flows far from them.
            free, tolerance = (
                Path(objective, Routes.free(routes.strata, routes.capacities)),
                PAIRED_TOLERANCE,
            )
            aim = free.best(size, anchor, budget.share(0.4), spare.share(0.3), tolerance)[1]
            first, pace = SizeBounded(size, routes, routes.start).towards(aim), free.knots[0].pace
            self.lines += free.lines
        relaxed = self._solve(size, first, pace, tolerance, 0.0, budget.share(0.8))
        if anchor is not None and relaxed.upper < (
            own := objective.value(objective.summary(anchor))
        ):
            wanted = max(NARROW * own, objective.negligible)
            if relaxed.upper - self.lower(size) > wanted:
                relaxed = self._solve(size, relaxed.flows, relaxed.pace, 0.0, wanted, spare)
        lower = max(float(self.lower(size)), relaxed.lower * routes.is_free)
        # Where the size is what holds the balance back, there is only one best.
        is_slack = size * routes.square(relaxed.weights) < 1 - 1e-6
        has_ties = is_slack or relaxed.upper <= EXACT * objective.scale
        if has_ties and isinstance(objective, Gaps) and routes.is_free:
            slack = (EXACT * objective.scale + relaxed.upper - lower) / 4
            limits, share = objective.allowances(relaxed.summary) + slack, budget.share(0.4)
            if (even := most_even(objective, routes, limits, share)).size >= size:
                return lower, nearest(objective, routes, even, size, anchor, share)
        return objective.as_measure(lower), relaxed.flows

    def trace(self, smallest: float, budget: Budget) -> Floats:
        """Narrow the bracket wherever it is widest. Returns sizes that draw the curve as a line."""
        if smallest < self._traced_from or budget.is_timed:
            self._traced_from = smallest
            self._start(budget)
            if not self._solve_level(0.0, budget.share(0.5)):
                start = self.mixture(smallest).flows
                self._solve(smallest, start, None, OF_VALUE / 2, 0.0, budget.share(0.2))
            self._narrow(smallest, budget)
        sizes, values = self._chords(smallest, np.linspace(0, 1, round(4 / RISE_PER_ROW)))
        heights = values ** (1 / self.objective.power)
        levels = np.linspace(heights[0], heights[-1], round(1 / RISE_PER_ROW))
        evenly = [smallest, *np.geomspace(smallest, sizes[-1], N_EVEN_ROWS).round(), np.inf]
        rows = [*sizes[heights.searchsorted(levels)], *evenly, *(knot.size for knot in self.knots)]
        return np.unique(np.array(rows).clip(smallest, self.routes.largest))

    def widest(
        self, measure: float, known: Floats, precision: float, budget: Budget
    ) -> tuple[Floats, float]:
        """The largest flows found that reach a measure, as `known` does, and a bound on their size."""
        self.add(self.routes.start if isinstance(self.routes, AllowedPairs) else known)
        self._start(budget)
        value = measure**self.objective.power
        reach, high = value + EXACT * self.objective.scale / 2, self.routes.largest
        is_solved = self.knots[-1].value <= reach or self._solve_level(value, budget.share(0.7))
        for turn in range(MOST_KNOTS):
            place = max(sum(knot.value <= reach for knot in self.knots), 1)
            small, large = self.knots[place - 1], self.knots[min(place, len(self.knots) - 1)]
            share = np.clip((value - small.value) / (large.value - small.value or np.inf), 0, 1)
            flows = (1 - share) * small.flows + share * large.flows
            low = self.routes.size(self.routes.loads(flows))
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

    def _narrow(self, smallest: float, budget: Budget) -> None:
        negligible = self.objective.negligible
        # The most even weights are the only ones of their size, and no line need touch them.
        given_up = [(self.routes.even_size * (1 - 1e-9), np.inf)]
        for n_left in range(MOST_KNOTS, 0, -1):
            sizes, values = self._chords(smallest, PROBES)
            rise = values[-1] - values[0]
            allowed = np.maximum(OF_VALUE * values, max(FINEST * rise, negligible / 2))
            allowed = np.minimum(allowed, OF_RANGE * rise) + negligible / 100 + 1e-12
            widths = values - self.lower(sizes)
            for low, high in given_up:
                widths[(low <= sizes) & (sizes <= high)] = 0
            # The widest goes first, so that a budget that runs out still leaves a line to draw.
            worst = np.where(widths > allowed, widths, 0).argmax()
            if widths[worst] <= allowed[worst] or not budget.left:
                return
            size, value = sizes[worst], values[worst]
            if not (value > values[0] and self._solve_level(value, budget.share(0.4))):
                self._solve_size(size, budget.share(max(1 / n_left, 0.12)), allowed[worst] / 2)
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

    def _solve(
        self,
        size: float,
        start: Floats,
        pace: Pace | None,
        tolerance: float,
        width: float,
        budget: Budget,
        summary: Floats | None = None,
    ) -> Relaxed:
        """Add a knot and its lines, from some flows. The other arguments are those of `relax`."""
        objective, feasible = self.objective, SizeBounded(size, self.routes, start)
        weights = self.routes.loads(start)
        relaxed = relax(objective, feasible, weights, tolerance, budget, None, pace, width, summary)
        self.add(relaxed.flows, relaxed.pace, relaxed.summary)
        self.lines += feasible.lines(relaxed.costs, relaxed.offset)
        if isinstance(objective, Gaps) and not self.routes.is_free:
            # Where a few pairs force one gap, its own price is a proof that the others would blur.
            gaps = objective.gaps(relaxed.summary)
            self._add_lines(np.sign(gaps) * (np.abs(gaps) == np.abs(gaps).max()), feasible)
        return relaxed

    def _solve_size(self, size: float, budget: Budget, width: float) -> None:
        start = self.mixture(size)
        self._solve(size, start.flows, start.pace, 0.0, width, budget, start.summary)

    def _solve_level(self, value: float, budget: Budget) -> Evenest | None:
        """Add the most even weights of this value, where Newton's method can find them."""
        gaps, routes, known = self.objective, self.routes, self._levels
        if not (isinstance(gaps, Gaps) and routes.is_free):
            return None
        if gaps.of_mean if value else not isinstance(gaps, MeanGaps):
            return None
        if value not in known:
            near = min(known, key=lambda level: abs(level - value), default=None)
            prices = None if near is None else known[near].prices
            even = most_even(gaps, routes, np.full(len(gaps.target), value), budget, prices)
            self._add_lines(even.prices, SizeBounded(max(even.bound, 1), routes))
            if even.weights is None:
                return None
            self.add(even.weights)
            known[value] = even
        return known[value]

    def _add_lines(self, prices: Floats, feasible: SizeBounded) -> None:
        """From prices on the gaps, scaled so that their sum with any gaps is at most the value."""
        gaps = cast(Gaps, self.objective)
        by_group = np.add.reduceat(np.abs(prices), gaps.groups[:-1] // 2)
        if total := by_group.max() * len(by_group):
            self.lines += feasible.lines(gaps.costs(prices / total), gaps.offset(prices / total))
