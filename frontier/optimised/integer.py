"""The best subset for linear gaps, as a mixed-integer program."""

import numpy as np
from scipy import sparse

from frontier.blocks import Blocks
from frontier.milp import Constraint, MilpResult, minimise
from frontier.optimised.gaps import Gaps
from genmatch_core.arrays import Flags
from genmatch_core.budgets import Budget

# Without a step, the value is measured in these fractions of the bracket's upper end.
RESOLUTION = 1e4
# Where one control moves a gap by more than this many times the whole bracket, the solver's
# tolerances decide its answer.
MOST_LEVERAGE = 1e4
MOST_GAPS = 200_000
WORK_PER_ROW = 12_000


def best_subset(
    gaps: Gaps,
    size: int,
    blocks: Blocks,
    kept: Flags,
    free: Flags,
    bracket: tuple[float, float],
    budget: Budget,
) -> MilpResult:
    """Keep some controls, and choose among the `free` ones so that the value lies in the bracket.

    The variables are a 0 or 1 per free control, each gap, each group's largest absolute gap, and
    the value. The solution has an entry for every control.
    """
    n_free, n_gaps, n_groups = int(free.sum()), len(gaps.target), len(gaps.groups) - 1
    step, widths = gaps.step(size), (n_free, n_gaps, n_groups, 1)
    unit = step or bracket[1] / RESOLUTION
    gap_unit = gaps.gap_unit(size, bracket[1])
    effects = gaps.matrix[:, free] / (size * gap_unit)
    if not n_free:
        return MilpResult(gaps.value(gaps.summary(kept / size)), kept * 1.0)
    if n_gaps > MOST_GAPS or abs(effects).max() > MOST_LEVERAGE:
        return MilpResult(-np.inf, None)

    owners = np.repeat(np.arange(n_groups), np.diff(gaps.groups) // 2)
    owned = sparse.csr_array((np.ones(n_gaps), (np.arange(n_gaps), owners)))
    each = sparse.eye_array(n_gaps)
    members = sparse.eye_array(len(blocks), format="csc")[:, blocks.of_unit[free]]
    n_wanted = blocks.quotas(size) - np.bincount(blocks.of_unit, kept)
    wanted = (gaps.target - gaps.summary(kept / size)) / gap_unit
    to_value = sparse.csr_array(np.full((1, n_groups), gap_unit / (n_groups * unit)))
    constraints: list[Constraint] = [
        ([members, None, None, None], n_wanted, n_wanted),
        ([sparse.csr_array(effects), -gaps.differences(), None, None], wanted, wanted),
        ([None, each, -owned, None], -np.inf, 0.0),
        ([None, -each, -owned, None], -np.inf, 0.0),
        ([None, None, to_value, -sparse.eye_array(1)], -np.inf, 0.0),
    ]
    floors = np.maximum.reduceat(gaps.gap_floors(size), gaps.groups[:-1] // 2) / gap_unit
    first, last = (round(end / unit) if step else end / unit for end in bracket)
    least = np.concatenate([np.zeros(n_free), np.full(n_gaps, -np.inf), floors, [first]])
    most = np.concatenate([np.ones(n_free), np.full(n_gaps + n_groups, np.inf), [last + 0.1]])
    costs = np.repeat([0.0, 0.0, 0.0, 1.0], widths)
    is_integer = np.repeat([1, 0, 0, step > 0], widths)
    bound, solution = minimise(costs, constraints, (least, most), is_integer, budget, WORK_PER_ROW)
    if solution is None:
        return MilpResult(bound * unit, None)
    chosen = kept * 1.0
    chosen[free] = solution[:n_free].round()
    return MilpResult(bound * unit, chosen)
