"""Sharp steps in the outcome, chosen among the trees' first splits (Friedman and Popescu 2008).

Boosting finds a step but shrinks it, and a smooth kernel blurs it. As a ridge's feature it keeps its
height, and the implied weights balance it.
"""

import numpy as np
from scipy import linalg

from genmatch.inference.models.boosting import N_BINS, Boosted, Codes
from genmatch_core.arrays import Floats, Ints

N_ROUNDS, MOST_STEPS, MOST_UNITS = 10, 12, 4000
# A step must explain this many times the variance that is left, since it is the best of very many.
LEAST_GAIN = 16


def indicators(codes: Codes, steps: Ints) -> Floats:
    """A column per step, which is two conditions: a column, a cut, and 1 for above or 0 for below."""
    columns, cuts, sides = np.moveaxis(steps, 2, 0)
    holds = (codes[:, columns] > cuts) == sides.astype(bool)
    return np.asarray(holds[:, :, 0] & holds[:, :, 1], dtype=np.float64)


def choose_steps(
    trees: Boosted, codes: Codes, smooth: Floats, outcome: Floats, weights: Floats, worth: float
) -> Ints:
    """Forward selection of what the smooth columns leave.

    The units come in random order, and each is worth `worth` independent ones.
    """
    candidates = _candidates(trees)
    if not len(candidates):
        return candidates
    roots = np.sqrt(weights[:MOST_UNITS, None])
    basis = linalg.orth(roots * np.column_stack([np.ones(len(roots)), smooth[:MOST_UNITS]]), 1e-8)
    left = roots * np.column_stack(
        [indicators(codes[:MOST_UNITS], candidates), outcome[:MOST_UNITS]]
    )
    left -= basis @ (basis.T @ left)
    chosen: list[int] = []
    while len(chosen) < MOST_STEPS:
        freedom = len(left) - basis.shape[1] - len(chosen)
        squares = np.einsum("ij,ij->j", left, left) + 1e-6
        explained = ((left[:, -1] @ left[:, :-1]) ** 2 / squares[:-1] / squares[-1]).round(9)
        best = int(explained.argmax())
        if explained[best] * freedom * worth <= LEAST_GAIN:
            break
        chosen.append(best)
        left -= np.outer(left[:, best], left[:, best] @ left / squares[best])
    return candidates[chosen]


def _candidates(trees: Boosted) -> Ints:
    """Each of the first three splits of the early trees, alone and beneath the root."""
    splits = np.stack([trees.columns, trees.cuts], axis=-1)[:, :N_ROUNDS, 1:4].reshape(-1, 3, 2)
    everywhere = 0, N_BINS, 0
    steps: set[tuple[tuple[int, ...], ...]] = set()
    for root, *children in splits.tolist():
        steps |= {((*split, 1), everywhere) for split in (root, *children)}
        for side, child in enumerate(children):
            steps |= {((*root, side), (*child, above)) for above in (0, 1)}
    return np.array(sorted(steps), dtype=np.int64).reshape(-1, 2, 3)
