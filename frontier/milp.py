"""Mixed-integer programs, solved by HiGHS."""

from typing import Any, NamedTuple

import numpy as np

from genmatch_core.arrays import Floats
from genmatch_core.budgets import Deadline

LEAST_SECONDS = 0.02
OPTIONS: dict[str, Any] = {"output_flag": False, "mip_rel_gap": 0.0}


class Outcome(NamedTuple):
    """A bound on the minimum (infinite if nothing is feasible), and the best solution found."""

    bound: float
    solution: Floats | None


def minimise(
    costs: Floats,
    constraints: list[tuple[Any, Any, Any]],
    bounds: tuple[Any, Any],
    is_integer: Any,
    deadline: Deadline,
) -> Outcome:
    """Minimise subject to (matrix, least, most) constraints. Scale costs so that 1e-6 is nothing."""
    import highspy
    from scipy import sparse

    if deadline.left < LEAST_SECONDS:
        return Outcome(-np.inf, None)
    blocks = [
        sparse.csr_array(np.atleast_2d(rows) if isinstance(rows, np.ndarray) else rows)
        for rows, _, _ in constraints
    ]
    matrix, model = sparse.vstack(blocks, format="csc"), highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_, (model.col_lower_, model.col_upper_) = costs.astype(np.float64), bounds
    model.row_lower_, model.row_upper_ = (
        np.concatenate(
            [
                np.broadcast_to(row[end], block.shape[:1])
                for row, block in zip(constraints, blocks, strict=True)
            ]
        )
        for end in (1, 2)
    )
    entries = model.a_matrix_
    entries.start_, entries.index_, entries.value_ = matrix.indptr, matrix.indices, matrix.data
    kinds = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
    model.integrality_ = [kinds[bool(flag)] for flag in is_integer]

    solver = highspy.Highs()
    for option, value in {**OPTIONS, "time_limit": deadline.left}.items():
        solver.setOptionValue(option, value)
    solver.passModel(model)
    solver.run()
    status, statuses, found = (
        solver.getModelStatus(),
        highspy.HighsModelStatus,
        solver.getSolution(),
    )
    if status == statuses.kInfeasible:
        return Outcome(np.inf, None)
    is_sound = status in (statuses.kOptimal, statuses.kTimeLimit)
    return Outcome(
        solver.getInfo().mip_dual_bound if is_sound else -np.inf,
        np.array(found.col_value) if is_sound and found.value_valid else None,
    )
