"""A tighter bound on Hellinger distances, which holds because controls come whole.

Under a square root a small share of a control is worth more than that share of the whole one, so
fractional weights flatter the tails. For x in {0, 1} and any c > 0,

    √Σ k x <= c + Σ ψ(k) x,  with ψ(k) = k/(4c) up to k = 4c², and √k − c above.

The least of these over c is concave in x, and equals the square root on every subset.
"""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from frontier.optimised.objective import Objective
from frontier.optimised.overlaps import HellingerTerms
from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import kernel


class WholeHellinger(Objective):
    """A summary is x, the weights times the size. `matrix` holds k, each row in falling order."""

    def __init__(self, fractional: HellingerTerms, size: int) -> None:
        self.fractional, self.size = fractional, size
        self.groups, self.scales = fractional.groups, fractional.scales
        scaling = sparse.diags_array(fractional.density / size)
        amounts = sparse.csr_array(scaling @ fractional.smoothing @ fractional.matrix)
        rows = np.repeat(np.arange(amounts.shape[0]), np.diff(amounts.indptr))
        order = np.lexsort([-amounts.data, rows])
        self._keep(amounts.indptr, amounts.indices[order], amounts.data[order])

    def _keep(self, starts: Any, controls: Any, amounts: Floats) -> None:
        self.rows = starts.astype(np.int64), controls.astype(np.uint32), amounts

    @property
    def n_controls(self) -> int:
        return self.fractional.n_controls

    def work(self, n_used: float) -> float:
        return 2.0 * len(self.rows[2])

    def summary(self, weights: Floats) -> Floats:
        return weights * self.size

    def terms(self, summary: Floats) -> Floats:
        overlaps, _ = _overlaps(*self.rows, summary, 1e-16 * self.fractional.density**2)
        return 1 - self.fractional.by_covariate(overlaps)

    def minorant(self, summary: Floats) -> Floats:
        return 1 - self.fractional.by_covariate(self._smooth(summary)[0])

    def slopes(self, summary: Floats, multipliers: Floats) -> Floats:
        worth = multipliers[self.fractional.owners]
        return -_slopes(*self.rows, self._smooth(summary)[1], worth, len(summary))

    def gradient(self, summary: Floats, multipliers: Floats) -> Floats:
        return self.slopes(summary, multipliers) * self.size

    def step_sizes(self, weights: Floats, multipliers: Floats) -> Floats:
        return self.fractional.step_sizes(weights, multipliers)

    def sharpen(self) -> None:
        self.fractional.sharpen()

    def restricted(self, controls: Ints) -> Self:
        narrower, (starts, listed, amounts) = copy(self), self.rows
        renumbered = np.full(self.n_controls, -1)
        renumbered[controls] = np.arange(len(controls))
        kept = np.flatnonzero(renumbered[listed] >= 0)
        narrower.fractional = self.fractional.restricted(controls)
        narrower._keep(np.searchsorted(kept, starts), renumbered[listed[kept]], amounts[kept])
        return narrower

    def _smooth(self, summary: Floats) -> tuple[Floats, Floats]:
        least_knees = self.fractional.density * self.fractional.least_other
        return _overlaps(*self.rows, summary, least_knees)


@kernel
def _overlaps(
    starts: Ints, controls: Any, amounts: Floats, chosen: Floats, least_knees: Floats
) -> tuple[Floats, Floats]:
    """Each row's bound at the best knee, 4c², that is allowed; and that knee."""
    overlaps, knees = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for row in range(len(overlaps)):
        small, room, knee = 0.0, 1.0, np.inf
        for entry in range(starts[row], starts[row + 1]):
            small += amounts[entry] * chosen[controls[entry]]
        for entry in range(starts[row], starts[row + 1]):
            amount, share = amounts[entry], chosen[controls[entry]]
            if amount <= least_knees[row] or amount * room <= small:
                break
            overlaps[row] += np.sqrt(amount) * share
            small, room, knee = small - amount * share, room - share, amount
        knees[row] = max(min(small / room if room > 0 else knee, knee), least_knees[row], 1e-300)
        overlaps[row] += (np.sqrt(knees[row]) * room + small / np.sqrt(knees[row])) / 2
    return overlaps, knees


@kernel
def _slopes(
    starts: Ints, controls: Any, amounts: Floats, knees: Floats, worth: Floats, n_controls: int
) -> Floats:
    slopes = np.zeros(n_controls)
    for row in range(len(knees)):
        half_root = np.sqrt(knees[row]) / 2
        rate = worth[row] / (4 * half_root)
        for entry in range(starts[row], starts[row + 1]):
            if amounts[entry] > knees[row]:
                slopes[controls[entry]] += worth[row] * (np.sqrt(amounts[entry]) - half_root)
            else:
                slopes[controls[entry]] += rate * amounts[entry]
    return slopes
