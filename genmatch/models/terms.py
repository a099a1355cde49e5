"""The sharp part of a regression: products of steps, hinges and lines, chosen forwards.

They are far too many to fit at once. Histograms screen each new factor for the terms so far, and a
term enters when its robust score test passes a bar that rises with the number of its rivals.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from genmatch.models.ridge import Ridge
from genmatch_core.arrays import Floats, Ints

N_BINS, FEWEST_PER_SIDE, MOST_FACTORS = 48, 5, 3
# In one round: the terms that are extended, the candidates that are tested, and those that enter.
MOST_PARENTS, N_TESTED, MOST_NEW = 60, 100, 15
# Residuals count for at most this many SDs, so that no term is chosen for one outlier.
WINSORISED = 3
# A term must gain this many times the log of the number of its rivals, as in the extended BIC.
BAR = 1.5

Shape = Literal["line", "above", "below", "rise", "fall"]
# What each kind of gain stands for: a line, a step or a hinge, on either side of its cut.
SHAPES: tuple[tuple[Shape, ...], ...] = (("line",), ("above", "below"), ("rise", "fall"))


class Factor(NamedTuple):
    column: int
    shape: Shape
    cut: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        distance = values[:, self.column] - self.cut
        if self.shape in ("below", "fall"):
            distance = -distance
        if self.shape in ("above", "below"):
            return 1.0 * (distance > 0)
        return distance if self.shape == "line" else np.maximum(distance, 0)


Term = tuple[Factor, ...]


def evaluate(terms: Sequence[Term], values: Floats) -> Floats:
    factors = {factor: factor(values) for factor in {factor for term in terms for factor in term}}
    result = np.ones((len(terms), len(values)))
    for row, term in zip(result, terms, strict=True):
        for factor in term:
            row *= factors[factor]
    return result.T


class Screen:
    """Some units, with each column in bins. `cuts` lie between a bin's values and the next one's."""

    def __init__(self, values: Floats) -> None:
        self.values, (n_rows, n_columns) = values, values.shape
        self.cuts, bins = np.zeros((n_columns, N_BINS)), np.empty(values.shape, dtype=np.int64)
        for at, column in enumerate(values.T):
            tops = distinct = np.unique(column)
            if len(distinct) > N_BINS:
                tops = np.unique(np.sort(column)[np.arange(1, N_BINS + 1) * n_rows // N_BINS - 1])
            following = distinct[np.minimum(distinct.searchsorted(tops) + 1, len(distinct) - 1)]
            self.cuts[at, : len(tops)] = (tops + following) / 2
            bins[:, at] = at * N_BINS + tops.searchsorted(column)
        starts = np.arange(0, bins.size + 1, n_columns)
        self._totals = sparse.csr_array(
            (np.ones(bins.size), bins.ravel(), starts), shape=(n_rows, self.cuts.size)
        ).T
        counts = np.bincount(bins.ravel(), minlength=self.cuts.size)
        means = np.bincount(bins.ravel(), values.ravel(), self.cuts.size) / np.maximum(counts, 1)
        self._means = means.reshape(n_columns, N_BINS, 1)
        self.n_cuts = np.count_nonzero(counts.reshape(-1, N_BINS), axis=1) - 1

    def whole(self, column: int) -> Term:
        """A column as one factor. One of two values is a step, which is 0 for some units."""
        if self.n_cuts[column] == 1:
            return (Factor(column, "above", float(self.cuts[column, 0])),)
        return (Factor(column, "line"),)

    def gains(self, parents: list[Term], ridge: Ridge, residuals: Floats) -> tuple[Floats, Ints]:
        """By kind, column and parent: the fall in squared error from their product, and its bin.

        A line is taken beside its parent, and a step or a hinge beside both.
        """
        heights = evaluate(parents, self.values) * ridge.roots[:, None]
        mass, pull, counts = (
            (self._totals @ columns).reshape(*self.cuts.shape, -1)
            for columns in (heights**2, heights * residuals[:, None], 1.0 * (heights != 0))
        )
        total = mass.sum(axis=1, keepdims=True) + 1e-9
        centre = (mass * self._means).sum(axis=1, keepdims=True) / total
        x, cuts = self._means - centre, self.cuts[:, :, None] - centre
        spread = (mass * x**2).sum(axis=1, keepdims=True) + 1e-9
        pull -= mass * pull.sum(axis=1, keepdims=True) / total
        slope = (pull * x).sum(axis=1, keepdims=True) / spread
        pull -= mass * x * slope
        # Sums up to each cut: of the mass times 1, x and x², and of the pull times 1 and x.
        m0, m1, m2, p0, p1, n = np.cumsum([mass, mass * x, mass * x**2, pull, pull * x, counts], 2)
        is_wide = np.minimum(n, n[:, -1:] - n) >= FEWEST_PER_SIDE

        def gain(moment: Floats, square: Floats, with_one: Floats, with_x: Floats) -> Floats:
            left = np.abs(square - with_one**2 / total - with_x**2 / spread)
            return np.asarray(is_wide * moment**2 / (left + 1e-3 * square + 1e-9))

        steps = gain(p0, m0, m0, m1)
        squares = cuts * (cuts * m0 - 2 * m1) + m2
        hinges = gain(cuts * p0 - p1, squares, cuts * m0 - m1, cuts * m1 - m2)
        lines = np.broadcast_to(slope**2 * spread * is_wide.any(axis=1, keepdims=True), steps.shape)
        gains = _settled(np.array([lines, steps, hinges]))
        return gains.max(axis=2), gains.argmax(axis=2)

    def candidates(self, parents: list[Term], ridge: Ridge, residuals: Floats) -> Iterator[Term]:
        gains, bins = self.gains(parents, ridge, residuals)
        best = np.argsort(-gains.ravel(), kind="stable")[:N_TESTED]
        for place in zip(*np.unravel_index(best[gains.flat[best] > 0], gains.shape), strict=True):
            kind, column, parent = map(int, place)
            is_line = kind == 0 and self.n_cuts[column] > 1
            cut = 0.0 if is_line else float(self.cuts[column, bins[place]])
            for shape in SHAPES[0 if is_line else max(kind, 1)]:
                yield tuple(sorted((*parents[parent], Factor(column, shape, cut))))


def further_terms(
    terms: list[Term], columns: Sequence[int], screens: list[Screen], ridges: list[Ridge]
) -> list[Term]:
    """The terms that any group's fit calls for next. They extend `terms`, their parts, or `columns`."""
    parts = [term[:at] + term[at + 1 :] for term in terms for at in range(len(term))]
    parts += [(factor,) for term in terms for factor in term]
    parents = [(), *(term for term in (*terms, *parts) if len(term) < MOST_FACTORS)]
    parents = [*dict.fromkeys(parents)][:MOST_PARENTS]
    parents = [*dict.fromkeys([*parents, *map(screens[0].whole, columns)])]
    responses = list(map(_winsorised, ridges))
    tested: dict[Term, None] = {}
    for screen, ridge, response in zip(screens, ridges, responses, strict=True):
        tested |= dict.fromkeys(screen.candidates(parents, ridge, ridge.unexplained(response)))
    if not (candidates := list(tested)):
        return []
    tests = [
        _ScoreTests(evaluate(candidates, screen.values), ridge, response)
        for screen, ridge, response in zip(screens, ridges, responses, strict=True)
    ]
    n_cuts = sum(screen.n_cuts.sum() for screen in screens)
    bars = BAR * np.log([n_cuts * (len(parents) if len(term) > 1 else 1) for term in candidates])
    chosen: list[Term] = []
    while len(chosen) < MOST_NEW:
        excess = np.sum([np.maximum(test.statistics() - 1, 0) for test in tests], axis=0)
        if (margins := excess + 1 - bars).max() <= 0:
            break
        best = int(_settled(np.maximum(margins, 0)).argmax())
        chosen.append(candidates[best])
        for test in tests:
            test.include(best)
    return chosen


class _ScoreTests:
    """χ² statistics for adding each of some columns to a ridge, given those that were included."""

    def __init__(self, columns: Floats, ridge: Ridge, response: Floats) -> None:
        columns = (columns - columns.mean(axis=0)) * ridge.roots[:, None]
        residuals, explained = ridge.unexplained(response), ridge.root @ (ridge.design.T @ columns)
        gram = columns.T @ columns
        self.least = 1e-6 * gram.diagonal() + 1e-12
        self.gram, self.scores = gram - explained.T @ explained, residuals @ columns
        self.squares, self.size = float(response @ residuals), ridge.moments.size
        # Where a column's units are noisier than the rest, its score varies that much more.
        new = (columns - ridge.design @ (ridge.root.T @ explained)) ** 2
        local = residuals**2 @ new / (new.sum(axis=0) + self.least)
        self.inflation = np.maximum(local / (np.mean(residuals**2) + 1e-12), 1)
        self.least_squares = ridge.moments.least_noise * self.size + 1e-9

    def statistics(self) -> Floats:
        falls = self.scores**2 / (np.abs(self.gram.diagonal()) + self.least)
        squares = max(self.squares, self.least_squares)
        return np.asarray(falls / self.inflation * self.size / squares)

    def include(self, at: int) -> None:
        slopes = self.gram[at] / (abs(self.gram[at, at]) + self.least[at])
        self.squares -= self.scores[at] ** 2 / (abs(self.gram[at, at]) + self.least[at])
        self.scores = self.scores - slopes * self.scores[at]
        self.gram = self.gram - np.outer(slopes, self.gram[at])


def _winsorised(ridge: Ridge) -> Floats:
    residuals = ridge.unexplained(ridge.response)
    reach = WINSORISED * residuals.std()
    return np.asarray(ridge.response - residuals + residuals.clip(-reach, reach))


def _settled(gains: Floats) -> Floats:
    """Gains that differ only by rounding become equal, so that rounding never chooses a term."""
    most = max(gains.max(), 1e-300)
    return np.asarray((gains / most).round(6) * most)
