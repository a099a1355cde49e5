"""Mixed-integer programs, solved by HiGHS."""

from typing import Any, NamedTuple

import numpy as np

from fitness.core.arrays import Floats
from frontier.family import Deadline

LEAST_SECONDS = 0.02
OPTIMAL, LIMIT_REACHED, INFEASIBLE = 0, 1, 2


class Outcome(NamedTuple):
    """A bound on the minimum (infinite if nothing is feasible), and the best solution found."""

    bound: float
    solution: Floats | None
    finished: bool


def minimise(
    costs: Floats,
    constraints: list[tuple[Any, Any, Any]],
    bounds: tuple[Any, Any],
    is_integer: Any,
    deadline: Deadline,
) -> Outcome:
    """Minimise subject to (matrix, least, most) constraints. Scale costs so that 1e-6 is nothing."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    if deadline.left < LEAST_SECONDS:
        return Outcome(-np.inf, None, False)
    options = {"mip_rel_gap": 0.0, "time_limit": min(deadline.left, 1e9)}
    result = milp(
        costs,
        constraints=[LinearConstraint(*constraint) for constraint in constraints],
        bounds=Bounds(*bounds),
        integrality=is_integer,
        options=options,
    )
    if result.status == INFEASIBLE:
        return Outcome(np.inf, None, True)
    if result.status == OPTIMAL:
        return Outcome(float(result.fun), result.x, True)
    has_bound = result.status == LIMIT_REACHED and result.mip_dual_bound is not None
    return Outcome(float(result.mip_dual_bound) if has_bound else -np.inf, result.x, False)
