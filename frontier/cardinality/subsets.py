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

from frontier.cardinality.limits import Found, MeanLimits
from frontier.milp import minimise
from genmatch_core.arrays import Flags, Floats, Ints, turns
from genmatch_core.budgets import Budget

FIRST_CORE, MOST_FREE = 120, 2_000
# A subset within this share of the bound is not worth the search for a larger one.
NEAR_ENOUGH = 1e-3
# Where no subset lies near the relaxation, those of these shares of the tolerance are tried.
SHARES = (1.0, 0.98, 0.9, 0.7, 0.4)
MOST_ROWS, MOST_TRIES = 1_500, 6
# All preferences among equally large subsets add up to less than this many units.
PREFERENCE = 0.02
WORK_PER_ROW, WORK_PER_ENTRY, WORK_PER_PROGRAM = 12_000, 1_000, 5e6


class RelaxedCounts(NamedTuple):
    """The linear relaxation's counts, its bound, and each count's absolute reduced cost."""

    counts: Floats
    bound: float
    reduced_costs: Floats


class SubsetProgram:
    """The variables are a count per cell of equal units, each gap times the size, and the size.

    Without a `target` as many focal units as others are chosen in each stratum. With one, the focal
    units keep those shares, and the size is a multiple of `step`. Of equally large subsets, the
    relaxation prefers units of low `remoteness`, which lies between 0 and 1.
    """

    def __init__(
        self,
        limits: MeanLimits,
        focal: Flags,
        strata: Ints,
        target: Floats | None,
        remoteness: Floats,
    ) -> None:
        self.limits, self.focal, self.strata, self.target = limits, focal, strata, target
        self.units = np.arange(len(focal)) if target is None else np.flatnonzero(~focal)
        keys = pd.DataFrame(np.column_stack([focal, strata, limits.values])[self.units])
        self.cell_of = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
        _, firsts, counts = np.unique(self.cell_of, return_index=True, return_counts=True)
        self.capacity: Floats = counts * 1.0
        self.first = self.units[firsts]
        self.most = int((~focal).sum())
        self.step = 1
        if target is None:
            self.most = min(self.most, int(focal.sum()))
        else:
            n_focal = np.bincount(strata[target > 0])
            self.step = int(n_focal.sum() // np.gcd.reduce(n_focal))
        self.preferences = remoteness[self.first] * PREFERENCE / (2 * self.most)
        limits.watch_up_to(MOST_ROWS)

    def solve(self, budget: Budget, *, any_will_do: bool = False) -> Found:
        relaxed = self._relax(1.0, budget)
        if relaxed is None:
            return Found(None, self.most)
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
        return Found(self._chosen(best) if best.any() else None, bound)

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
            outcome = minimise(
                costs,
                [(equal[:, kept], settled, settled), (within[:, kept], -np.inf, 0.0)],
                (least[kept], most[kept]),
                is_integer[kept],
                budget,
                WORK_PER_ROW,
            )
            bound = self._whole(np.clip(-outcome.bound * self.step, size, bound))
            if outcome.solution is None:
                break
            counts = fixed.copy()
            counts[free] = outcome.solution[: free.sum()].round()
            if self.limits.hold(self._signed(counts)):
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
        keys = pd.DataFrame(np.column_stack([self.strata, self.limits.values])[self.first])
        twins = pd.Series(self.capacity).groupby([keys[column] for column in keys])
        return np.asarray(twins.transform("min") * (twins.transform("size") == 2))

    def _size(self, counts: Floats) -> float:
        return float(counts[~self.focal[self.first]].sum())

    def _whole(self, bound: float) -> int:
        return int(bound / self.step + 1e-4) * self.step

    def _signed(self, counts: Floats) -> Floats:
        signed = np.zeros(len(self.focal)) if self.target is None else self.target.copy()
        signed[self.first] = np.where(self.focal[self.first], counts, -counts) / self._size(counts)
        return signed

    def _chosen(self, counts: Floats) -> Floats:
        """1 for the first units of each cell."""
        chosen = np.zeros(len(self.focal))
        chosen[self.units] = turns(self.cell_of) < counts[self.cell_of]
        return chosen
