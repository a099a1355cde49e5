"""The best subset for linear gaps, as a mixed-integer program."""

import numpy as np
from scipy import sparse

from fitness.core.arrays import Flags
from frontier.family import Deadline
from frontier.milp import Outcome, minimise
from frontier.optimised.gaps import Gaps

# Without a step, the value is measured in these fractions of the bracket's upper end.
RESOLUTION = 1e4


def best_subset(
    gaps: Gaps,
    size: int,
    kept: Flags,
    free: Flags,
    bracket: tuple[float, float],
    deadline: Deadline,
) -> Outcome:
    """Keep some controls, and choose among the `free` ones so that the value lies in the bracket.

    The variables are a 0 or 1 per free control, `size` times each gap, each group's largest
    absolute gap, and the value. The solution has an entry for every control.
    """
    n_free, n_gaps, n_groups = int(free.sum()), len(gaps.target), len(gaps.groups) - 1
    step, scales = gaps.step(size), gaps.scales[::2]
    unit = step or bracket[1] / RESOLUTION
    widths = n_free, n_gaps, n_groups, 1

    def rows(**blocks: object) -> sparse.csr_array:
        parts = {name: sparse.csr_array(block) for name, block in blocks.items()}
        height = next(iter(parts.values())).shape[0]
        names = "chosen", "gap", "largest", "value"
        empty = (sparse.csr_array((height, width)) for width in widths)
        return sparse.hstack(
            [parts.get(name, zeros) for name, zeros in zip(names, empty, strict=True)]
        )

    owners = np.repeat(np.arange(n_groups), np.diff(gaps.groups) // 2)
    owned = sparse.csr_array((np.ones(n_gaps), (np.arange(n_gaps), owners)))
    each, rescaled = sparse.eye_array(n_gaps), sparse.diags_array(1 / scales)
    wanted, n_wanted = (size * gaps.target - gaps.summary(kept * 1.0)) / scales, size - kept.sum()
    constraints = [
        (rows(chosen=np.ones((1, n_free))), n_wanted, n_wanted),
        (
            rows(chosen=rescaled @ gaps.matrix[:, free], gap=-rescaled @ gaps.differences()),
            wanted,
            wanted,
        ),
        (rows(gap=each, largest=-owned), -np.inf, 0.0),
        (rows(gap=-each, largest=-owned), -np.inf, 0.0),
        (
            rows(largest=np.full((1, n_groups), 1 / (n_groups * size * unit)), value=[[-1.0]]),
            -np.inf,
            0.0,
        ),
    ]
    floors = size * np.maximum.reduceat(gaps.gap_floors(size), gaps.groups[:-1] // 2)
    first, last = (round(end / unit) if step else end / unit for end in bracket)
    least = np.concatenate([np.zeros(n_free), np.full(n_gaps, -np.inf), floors, [first]])
    most = np.concatenate([np.ones(n_free), np.full(n_gaps + n_groups, np.inf), [last]])
    costs, is_integer = (
        np.repeat([0.0, 0.0, 0.0, 1.0], widths),
        np.repeat([1, 0, 0, step > 0], widths),
    )
    outcome = minimise(costs, constraints, (least, most), is_integer, deadline)
    chosen = None
    if outcome.solution is not None:
        chosen = kept * 1.0
        chosen[free] = outcome.solution[:n_free].round()
    return Outcome(outcome.bound * unit, chosen, outcome.finished)
