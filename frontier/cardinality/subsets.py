"""The largest subset within linear limits, as an integer program.

Its linear relaxation leaves few units in doubt. All but those are fixed and the small program is
solved, then larger ones. A program that frees every unit whose reduced cost could be paid by a
larger subset proves its answer; until then the bound is the relaxation's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

from fitness.toolkit import step_slots
from frontier.distance.geometry import Geometry
from frontier.family import Scope
from frontier.milp import minimise
from frontier.optimised.gaps import indicator_matrix
from genmatch import Match
from genmatch.toolkit.data import Cells
from genmatch_core.arrays import Flags, Floats, Ints, turns
from genmatch_core.budgets import Budget

# A gap that passes its limit by no more than this is at the limit.
ROUNDING = 4e-13
FIRST_STEPS = 16
FIRST_CORE, MOST_FREE = 120, 2_000
# A subset within this share of the bound is not worth the search for a larger one.
NEAR_ENOUGH = 1e-3
# Where no subset lies near the relaxation, those of these shares of the tolerance are tried.
SHARES = (1.0, 0.98, 0.9, 0.7, 0.4)
MOST_ROWS, MOST_TRIES = 1_500, 6
# All preferences among equally large subsets add up to less than this many units.
PREFERENCE = 0.02
# Distances to the other group beyond this many times the usual one are all equally remote.
MOST_REMOTE = 5
WORK_PER_ROW, WORK_PER_ENTRY, WORK_PER_PROGRAM = 12_000, 1_000, 5e6


class MeanLimits:
    """Limits on the gaps in means, for columns of about unit spread.

    They act on signed weights, which sum to 1 over one group and to −1 over the other.
    """

    def __init__(self, values: Floats, tolerances: Floats) -> None:
        self.values, self.tolerances = values, tolerances

    def is_broken(self, signed: Floats) -> bool:
        return bool((np.abs(self._gaps(signed)) > self.tolerances + ROUNDING).any())

    def rows(self) -> tuple[sparse.csc_array, sparse.csc_array, Floats]:
        """M, D and t, for which the watched gaps g solve D g = M signed, and must have |g| ≤ t."""
        each = sparse.eye_array(len(self.tolerances), format="csc")
        return sparse.csc_array(self.values.T), each, self.tolerances

    def watch(self, signed: Floats, share: float = 1.0) -> bool:
        """Add rows for gaps that pass this share of their limits. Says whether there were any."""
        return False

    def _gaps(self, signed: Floats) -> Floats:
        return signed @ self.values


class DistributionLimits(MeanLimits):
    """Limits on the gaps between distribution functions, with a tolerance for each step.

    Few of the steps bind, so among many a step gets a row only once some solution has broken its
    limit. Each column's masses add up to 0, so one running sum serves them all.
    """

    def __init__(self, values: Floats, tolerances: Floats, groups: Flags) -> None:
        self.slots, edges = step_slots(values, groups)
        super().__init__(values, np.repeat(tolerances, np.diff(edges)))
        self.masses = indicator_matrix(self.slots, edges[-1])
        self.watched = np.full(edges[-1], edges[-1] <= MOST_ROWS)
        self.watched[np.linspace(edges[:-1], edges[1:] - 1, FIRST_STEPS, dtype=int)] = True

    def rows(self) -> tuple[sparse.csc_array, sparse.csc_array, Floats]:
        n_rows = int(self.watched.sum())
        differences = sparse.eye_array(n_rows) - sparse.eye_array(n_rows, k=-1)
        masses = indicator_matrix(self._row_of_step()[self.slots], n_rows)
        return masses, differences.tocsc(), self.tolerances[self.watched]

    def watch(self, signed: Floats, share: float = 1.0) -> bool:
        excess = np.abs(self._gaps(signed)) - share * self.tolerances
        broken = np.flatnonzero((excess > ROUNDING) & ~self.watched)
        worst_first = broken[np.argsort(-excess[broken], kind="stable")]
        _, firsts = np.unique(self._row_of_step()[worst_first], return_index=True)
        self.watched[worst_first[firsts]] = True
        return bool(len(broken))

    def _gaps(self, signed: Floats) -> Floats:
        return np.cumsum(self.masses @ signed)

    def _row_of_step(self) -> Ints:
        return np.cumsum(self.watched) - self.watched


class RelaxedCounts(NamedTuple):
    """The linear relaxation's counts, its bound, and each count's absolute reduced cost."""

    counts: Floats
    bound: float
    reduced_costs: Floats


class SubsetProgram:
    """The variables are a count per cell of equal units, each gap times the size, and the size.

    For pairs, as many focal units as others are chosen in each stratum. Otherwise the focal units
    keep their shares, the `target`, and the size is a multiple of `step`. The limits have a row
    for each unit in scope, in order of rank.
    """

    def __init__(self, scope: Scope, limits: MeanLimits, paired: bool) -> None:
        units = scope.by_rank(scope.units)
        focal, strata = scope.covariates.focal[units], scope.stratum_of[units]
        target = None if paired else scope.focal_weights[units] / scope.focal_weights.sum()
        self.scope = scope
        self.limits, self.focal, self.strata, self.target = limits, focal, strata, target
        self.units = np.arange(len(focal)) if target is None else np.flatnonzero(~focal)
        columns = np.column_stack([focal, strata, limits.values])[self.units].T
        cells = Cells.of_equal(columns, np.ones(len(self.units)))
        self.cell_of, self.capacity, self.first = cells.of_unit, cells.mass, self.units[cells.first]
        self.most = int((~focal).sum())
        self.step = 1
        if target is None:
            self.most = min(self.most, int(focal.sum()))
        else:
            n_focal = np.bincount(strata[target > 0])
            self.step = int(n_focal.sum() // np.gcd.reduce(n_focal))
        remoteness = _remoteness(scope)[units] if paired else np.zeros(len(units))
        self.preferences = remoteness[self.first] * PREFERENCE / (2 * self.most)

    def solve(self, budget: Budget, any_will_do: bool) -> tuple[Match | None, float]:
        """The largest subset, if any is found, and a size that none exceeds."""
        relaxed = self._relax(1.0, budget)
        if relaxed is None:
            return None, self.most
        bound = self._whole(min(relaxed.bound, self.most))
        best: Floats = np.zeros(len(self.first))
        for share in SHARES if bound else ():
            near = relaxed if share == 1 else self._relax(share, budget)
            if near is None or not budget.left:
                break
            free = self._most_doubtful(near, FIRST_CORE)
            best, proven = self._improve(best, near.counts, free, bound, budget.share(0.3))
            bound = proven if free.all() else bound
            if best.any() or free.all():
                break
        core = FIRST_CORE
        while budget.left and (size := self._size(best)) < bound * (1 - NEAR_ENOUGH):
            if (any_will_do and size) or core > MOST_FREE:
                break
            core *= 4
            free = relaxed.reduced_costs <= relaxed.bound - size - self.step + 1e-6
            if free.sum() <= core:
                best, bound = self._improve(best, relaxed.counts, free, bound, budget)
                break
            free = self._most_doubtful(relaxed, core)
            best, _ = self._improve(best, relaxed.counts, free, bound, budget.share(0.5))
        if self.target is None:
            best = max(best, self._twins(), key=self._size)
        return self._sample(best) if best.any() else None, bound

    def _relax(self, share: float, budget: Budget) -> RelaxedCounts | None:
        """The linear program at a share of the tolerance. Its bound holds for any prices."""
        while True:
            equal, within = self._constraints(share)
            least, most = self._ranges(np.zeros(len(self.first)), self.capacity, 0, self.most)
            costs = np.zeros(len(least))
            costs[: len(self.first)], costs[-1] = self.preferences, -self.step
            solved = linprog(
                costs, within, np.zeros(within.shape[0]), equal, np.zeros(equal.shape[0]),
                np.column_stack([least, most]),
                options={"presolve": False, "time_limit": budget.left if budget.is_timed else None},
            )  # fmt: skip
            budget.spend(WORK_PER_PROGRAM + WORK_PER_ENTRY * equal.nnz * (share < 1))
            if solved.status:
                return None
            counts = solved.x[: len(self.first)]
            if self._size(counts) < 0.5 or not self.limits.watch(self._signed(counts), share):
                break
        reduced = costs - solved.eqlin.marginals @ equal
        reduced -= np.minimum(solved.ineqlin.marginals, 0) @ within
        bound = PREFERENCE - np.minimum(reduced * least, reduced * most).sum()
        return RelaxedCounts(counts, bound, np.abs(reduced[: len(counts)]))

    def _improve(
        self, best: Floats, around: Floats, free: Flags, bound: int, budget: Budget
    ) -> tuple[Floats, int]:
        """The best counts that differ from `around` only where `free`, and a bound on such."""
        size, fixed = round(self._size(best)), around.round() * ~free
        for _ in range(MOST_TRIES):
            equal, within = self._constraints(1.0)
            least, most = self._ranges(fixed, fixed + self.capacity * free, size + self.step, bound)
            kept = np.append(free, np.ones(len(least) - len(free), dtype=bool))
            settled = -(equal[:, : len(free)] @ fixed)
            is_integer = np.arange(len(kept)) < len(free)
            is_integer[-1] = True
            costs = np.append(np.zeros(kept.sum() - 1), -1.0)
            budget.spend(WORK_PER_PROGRAM)
            rows = [([equal[:, kept]], settled, settled), ([within[:, kept]], -np.inf, 0.0)]
            ranges = least[kept], most[kept]
            outcome = minimise(costs, rows, ranges, is_integer[kept], budget, WORK_PER_ROW)
            bound = self._whole(np.clip(-outcome.bound * self.step, size, bound))
            if outcome.solution is None:
                break
            counts = fixed.copy()
            counts[free] = outcome.solution[: free.sum()].round()
            if not self.limits.is_broken(self._signed(counts)):
                return counts, bound
            if not self.limits.watch(self._signed(counts)):
                break
        return best, bound

    def _constraints(self, share: float) -> tuple[sparse.csc_array, sparse.csc_array]:
        """The rows that must be 0, and those that must be at most 0."""
        masses, differences, tolerances = self.limits.rows()
        n_units, n_gaps = len(self.focal), len(tolerances)
        members = sparse.csc_array((np.ones(n_units), (self.strata, np.arange(n_units))))
        totals = sparse.vstack([masses, members], format="csc")
        # The last digits follow a column's units, and would choose among equally large subsets.
        totals.data, tolerances = totals.data.round(10), tolerances.round(10)
        is_focal = self.focal[self.first]
        by_cell = totals[:, self.first] @ sparse.diags_array(np.where(is_focal, 1.0, -1.0))
        by_gap = sparse.vstack([-differences, sparse.csc_array((members.shape[0], n_gaps))])
        by_size = totals @ (np.zeros(n_units) if self.target is None else self.target)
        equal = [
            [by_cell, by_gap, self.step * by_size[:, None]],
            [1.0 * ~is_focal[None], None, np.array([[-self.step]])],
        ]
        each, allowed = sparse.eye_array(n_gaps), -share * self.step * tolerances[:, None]
        no_cells = sparse.csc_array((n_gaps, len(self.first)))
        within = [[no_cells, each, allowed], [no_cells, -each, allowed]]
        return sparse.block_array(equal, format="csc"), sparse.block_array(within, format="csc")

    def _ranges(self, least: Floats, most: Floats, small: int, large: int) -> tuple[Floats, Floats]:
        """Every variable's range, from those of the counts and of the size."""
        widest = self.limits.rows()[2].round(10) * large + 1
        return (
            np.concatenate([least, -widest, [small / self.step]]),
            np.concatenate([most, widest, [large / self.step]]),
        )

    def _most_doubtful(self, relaxed: RelaxedCounts, n_cells: int) -> Flags:
        """The fractional cells and those of least reduced cost, with ties spread over the kinds."""
        counts, free = relaxed.counts, np.abs(relaxed.counts - relaxed.counts.round()) > 1e-7
        kinds = 2 * self.focal[self.first] + (counts > 0.5)
        place = pd.Series(relaxed.reduced_costs).groupby(kinds).rank(method="first")
        order = np.lexsort([place, relaxed.reduced_costs.round(3), ~free])
        free[order[: max(n_cells, 2 * free.sum())]] = True
        return free

    def _twins(self) -> Floats:
        """The pairs of equal units, which meet any tolerance."""
        columns = np.column_stack([self.strata, self.limits.values])[self.first].T
        twins = pd.Series(self.capacity).groupby(Cells.of_equal(columns, self.capacity).of_unit)
        return np.asarray(twins.transform("min") * (twins.transform("size") == 2))

    def _size(self, counts: Floats) -> float:
        return float(counts[~self.focal[self.first]].sum())

    def _whole(self, bound: float) -> int:
        return int(bound / self.step + 1e-4) * self.step

    def _signed(self, counts: Floats) -> Floats:
        signed = np.zeros(len(self.focal)) if self.target is None else self.target.copy()
        signed[self.first] = np.where(self.focal[self.first], counts, -counts) / self._size(counts)
        return signed

    def _sample(self, counts: Floats) -> Match:
        """The first units of each cell."""
        scope, chosen = self.scope, np.zeros(len(self.scope.sample))
        chosen[scope.by_rank(scope.units)[self.units]] = turns(self.cell_of) < counts[self.cell_of]
        return scope.match(chosen) if self.target is None else scope.weighing(chosen[scope.pool])


def _remoteness(scope: Scope) -> Floats:
    """From 0 to 1. Where a group has units to spare, those near the other make closer pairs."""
    fewer, more = sorted((scope.focal, scope.pool), key=len)
    distances = np.zeros(len(scope.sample))
    distances[more] = Geometry.plain(scope.sample).nearest(more, fewer)
    return (distances / (MOST_REMOTE * distances[more].mean() or 1.0)).clip(max=1).round(3)
