"""Mixed-integer programs, solved by HiGHS."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from genmatch.toolkit.distance import never, stoppable
from genmatch_core.arrays import Flags, Floats
from genmatch_core.budgets import Budget

LEAST_BUDGET = 0.02
OPTIONS = {"output_flag": False, "mip_rel_gap": 0.0, "threads": 1}
# HiGHS's work is counted in its nodes, and in the checks at which it asks whether to stop.
WORK_PER_ENTRY = 2_500
NODES_PER_CHECK = 12

# A sparse block for each kind of variable, or None where those do not enter; and the rows' limits.
Constraint = tuple[list[Any], Any, Any]


class MilpResult(NamedTuple):
    """A bound on the minimum (infinite if nothing is feasible), and the best solution found."""

    bound: float
    solution: Floats | None


def minimise(
    costs: Floats,
    constraints: list[Constraint],
    bounds: tuple[Any, Any],
    is_integer: Any,
    budget: Budget,
    work_per_row: float,
) -> MilpResult:
    """Minimise subject to some constraints. Scale costs so that 1e-6 is nothing.

    `work_per_row` is what a row adds to each check, which depends on the kind of program.
    """
    import highspy

    if budget.left < LEAST_BUDGET:
        return MilpResult(-np.inf, None)
    blocks, least, most = zip(*constraints, strict=True)
    matrix, model = sparse.block_array(blocks, format="csc"), highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_ = costs.astype(np.float64)
    model.col_lower_, model.col_upper_ = bounds
    heights = [next(one for one in row if one is not None).shape[0] for row in blocks]
    model.row_lower_ = np.concatenate(list(map(np.full, heights, least)))
    model.row_upper_ = np.concatenate(list(map(np.full, heights, most)))
    entries = model.a_matrix_
    entries.start_, entries.index_, entries.value_ = matrix.indptr, matrix.indices, matrix.data
    kinds = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
    model.integrality_ = [kinds[bool(flag)] for flag in is_integer]

    solver = highspy.Highs()
    for option, value in OPTIONS.items():
        solver.setOptionValue(option, value)
    solver.passModel(model)
    work_per_check = WORK_PER_ENTRY * matrix.nnz + work_per_row * matrix.shape[0]
    # HiGHS calls back into Python, so Python must outlive it.
    stoppable(partial(_run, solver, work_per_check, budget), np.inf, never, daemon=False)
    statuses = highspy.HighsModelStatus
    status, found = solver.getModelStatus(), solver.getSolution()
    if status == statuses.kInfeasible:
        return MilpResult(np.inf, None)
    is_sound = status in (statuses.kOptimal, statuses.kTimeLimit, statuses.kInterrupt)
    return MilpResult(
        solver.getInfo().mip_dual_bound if is_sound else -np.inf,
        np.array(found.col_value) if is_sound and found.value_valid else None,
    )


def _run(solver: Any, work_per_check: float, budget: Budget, abandoned: Flags) -> None:
    """Solve until the budget is spent, or nobody waits any longer."""
    n_charged = 0

    def check(event: Any) -> None:
        nonlocal n_charged
        n_nodes = max(event.data_out.mip_node_count, n_charged)
        # Checks at the root come after rounds of cuts. Later ones are as cheap as nodes.
        n_checks = (1 + n_nodes - n_charged) / NODES_PER_CHECK if n_nodes else 1
        budget.spend(work_per_check * n_checks)
        n_charged = n_nodes
        if abandoned[0] or not budget.left:
            event.interrupt()

    if budget.is_timed:
        solver.setOptionValue("time_limit", budget.left)
    solver.cbMipInterrupt.subscribe(check)
    solver.run()
