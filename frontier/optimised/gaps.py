"""Objectives that are linear gaps between the groups: in means, or in distribution functions."""

from abc import abstractmethod
from copy import copy
from math import gcd
from typing import Any, Self

import numpy as np
from scipy import sparse

from fitness.toolkit import step_slots
from frontier.blocks import Blocks
from frontier.family import Scope
from frontier.optimised.objective import SubsetObjective
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import kernel

# Gaps of fewer SDs than this are not worth acting on.
NEGLIGIBLE = 1e-3
# Products are summed over so many controls at a time, which stay in the cache.
CONTROLS_AT_ONCE = 4_000


class Gaps(SubsetObjective):
    """Each gap gives two terms, itself and its negative. `edges` splits the gaps by covariate."""

    def __init__(
        self, matrix: Any, target: Floats, edges: Ints, scales: Floats, of_mean: bool
    ) -> None:
        self.use(matrix)
        self.target, self.edges, self.of_mean = target, edges, of_mean
        self.groups, self.scales = 2 * (edges if of_mean else edges[[0, -1]]), np.repeat(scales, 2)
        self.negligible = NEGLIGIBLE * self.scale

    def gaps(self, summary: Floats) -> Floats:
        return summary - self.target

    def terms(self, summary: Floats) -> Floats:
        terms = np.empty(2 * len(summary))
        terms[::2] = self.gaps(summary)
        np.negative(terms[::2], out=terms[1::2])
        return terms

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        return self.by_entry(multipliers[::2] - multipliers[1::2])

    def by_entry(self, prices: Floats) -> Floats:
        """The gradient, in the summary, of `prices @ gaps`."""
        return prices

    def costs(self, prices: Floats) -> Floats:
        """The same in the weights, so that `prices @ gaps` is `offset + costs @ weights`."""
        return np.asarray(self.transposed @ self.by_entry(prices))

    def offset(self, prices: Floats) -> float:
        return -float(self.by_entry(prices) @ self.target)

    def scatter(self, chosen: Ints, weights: Floats, blocks: Blocks) -> Floats:
        """The weighted sums of products of some gaps' rows, about their means in each block."""
        used, products = np.flatnonzero(weights), np.zeros((len(chosen),) * 2)
        for part in np.array_split(used, 1 + len(used) // CONTROLS_AT_ONCE):
            rows = self.matrix.take(part, axis=1)[chosen] * np.sqrt(weights[part])
            products += rows @ rows.T
        sums = np.array([blocks.totals(self.matrix[row] * weights) for row in chosen])
        return np.asarray(products - (sums / blocks.totals(weights)) @ sums.T)

    def scatter_work(self, n_chosen: int) -> float:
        return self.work(0) * (8 + n_chosen / 16)

    def differences(self) -> Any:
        """The matrix that takes the gaps back to `summary − target`."""
        return sparse.eye_array(len(self.target))

    def gap_unit(self, size: int, ceiling: float) -> float:
        """What an integer program measures gaps in: here, one control's share."""
        return 1 / size

    def allowances(self, goal: Floats) -> Floats:
        """For each gap, the largest of its group at the goal."""
        largest = np.maximum.reduceat(self.terms(goal), self.groups[:-1])
        return np.repeat(largest, np.diff(self.groups) // 2)

    def floor(self, size: int) -> float:
        return float(np.maximum.reduceat(self.gap_floors(size), self.groups[:-1] // 2).mean())

    @abstractmethod
    def gap_floors(self, size: int) -> Floats:
        """How near to 0 each gap can come when controls come whole."""


def _from_whole(values: Floats) -> Floats:
    return np.maximum(np.abs(values - values.round()) - 1e-14 * np.abs(values), 0)


class MeanGaps(Gaps):
    """Differences in means, each over its denominator."""

    def __init__(
        self, scope: Scope, values: Floats, sd: Floats, denominators: Floats, of_mean: bool
    ) -> None:
        origin, self.denominators = values[scope.pool[0]], denominators
        self.focal_means = scope.focal_shares @ (values[scope.focal] - origin)
        matrix = np.ascontiguousarray(values[scope.pool].T)
        matrix -= origin[:, None]
        self.is_whole = np.array([(row == row.round()).all() for row in matrix])
        matrix -= self.focal_means[:, None]
        matrix /= denominators[:, None]
        n_columns, scales = len(matrix), sd / denominators
        super().__init__(matrix, np.zeros(n_columns), np.arange(n_columns + 1), scales, of_mean)

    def in_sds(self) -> Self:
        """The same gaps, each over its natural size."""
        even = copy(self)
        even.use(self.matrix / self.scales[::2, None])
        even.denominators = self.denominators * self.scales[::2]
        even.scales = np.ones_like(self.scales)
        return even

    def gap_unit(self, size: int, ceiling: float) -> float:
        """Means can have any units, so they are measured by the bracket."""
        return ceiling

    def gap_floors(self, size: int) -> Floats:
        return self.is_whole * _from_whole(size * self.focal_means) / (size * self.denominators)

    def penalties(self, summary: Floats, share: float, goal: Floats) -> Floats:
        return _mean_penalties(self.matrix, summary, share, self.allowances(goal))


@kernel
def _mean_penalties(matrix: Floats, gaps: Floats, share: float, allowances: Floats) -> Floats:
    penalties = np.zeros(matrix.shape[1])
    for row in range(len(gaps)):
        gap, allowance = gaps[row], allowances[row]
        for control in range(len(penalties)):
            excess = max(abs(gap + share * matrix[row, control]) - allowance, 0.0)
            penalties[control] += excess * excess
    return penalties


def indicator_matrix(slots: Any, n_slots: int) -> Any:
    """A column per row of `slots`, with a 1 in each slot that it lists."""
    starts = offsets(np.full(len(slots), slots.shape[1]))
    entries = np.ones(slots.size), slots.ravel().astype(np.int64), starts
    return sparse.csc_array(entries, shape=(n_slots, len(slots)))


class DistributionGaps(Gaps):
    """Differences between distribution functions, whose largest is the KS statistic.

    Each covariate's masses add up to the same total, so one running sum serves them all.
    """

    def __init__(self, scope: Scope, of_mean: bool) -> None:
        units, n_focal = np.append(scope.focal, scope.pool), len(scope.focal)
        slots, edges = step_slots(scope.covariates.values[units], np.arange(len(units)) < n_focal)
        target = indicator_matrix(slots[:n_focal], edges[-1]) @ scope.focal_shares
        self.n_equal_focal = n_focal if np.ptp(scope.focal_shares) < 1e-13 / n_focal else 0
        matrix = indicator_matrix(slots[n_focal:], edges[-1])
        super().__init__(matrix, target, edges, np.ones(edges[-1]), of_mean)

    def gaps(self, summary: Floats) -> Floats:
        return np.cumsum(summary - self.target)

    def by_entry(self, prices: Floats) -> Floats:
        return np.cumsum(prices[::-1])[::-1]

    def scatter(self, chosen: Ints, weights: Floats, blocks: Blocks) -> Floats:
        """From the masses between the chosen steps, whose running sums the rows are."""
        used = np.flatnonzero(weights)
        members = sparse.csc_array((weights[used], blocks.of_unit[used], np.arange(len(used) + 1)))
        slots = np.searchsorted(chosen, self.matrix.indices.reshape(self.n_controls, -1)[used])
        rows = indicator_matrix(slots, len(chosen) + 1)
        sums = (members @ rows.T).toarray()
        between = (rows * weights[used]) @ rows.T - (sums.T / members.sum(axis=1)) @ sums
        return np.asarray(between.cumsum(axis=0).cumsum(axis=1)[:-1, :-1])

    def scatter_work(self, n_chosen: int) -> float:
        return self.work(0) * min(n_chosen, len(self.edges))

    def differences(self) -> Any:
        carried = np.ones(len(self.target) - 1)
        carried[self.edges[1:-1] - 1] = 0
        return sparse.diags_array([np.ones(len(self.target)), -carried], offsets=[0, -1])

    def gap_floors(self, size: int) -> Floats:
        shares = np.concatenate(
            [np.cumsum(part) for part in np.split(self.target, self.edges[1:-1])]
        )
        return _from_whole(size * shares) / size

    def step(self, size: int) -> float:
        if not self.n_equal_focal:
            return 0.0
        return gcd(size, self.n_equal_focal) / (size * self.n_equal_focal * (len(self.groups) - 1))

    def penalties(self, summary: Floats, share: float, goal: Floats) -> Floats:
        by_slot = _slot_penalties(summary - self.target, self.edges, share, self.allowances(goal))
        return np.asarray(self.transposed @ by_slot)


@kernel
def _slot_penalties(surplus: Floats, edges: Ints, share: float, allowances: Floats) -> Floats:
    """Up to a constant, a covariate's summed squared excesses if the added control is in a slot."""
    penalties = np.empty(len(surplus))
    for column in range(len(edges) - 1):
        gap, total = 0.0, 0.0
        for slot in range(edges[column], edges[column + 1]):
            penalties[slot] = total
            gap += surplus[slot]
            total += max(abs(gap) - allowances[slot], 0.0) ** 2
            total -= max(abs(gap + share) - allowances[slot], 0.0) ** 2
    return penalties
