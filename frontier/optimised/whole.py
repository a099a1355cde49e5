"""Tighter bounds on Hellinger and energy distances, which hold because controls come whole.

Under a square root a small share of a control is worth more than that share of the whole one, so
fractional weights flatter the tails. For x in {0, 1} and any c > 0,

    √Σ k x <= c + Σ ψ(k) x,  with ψ(k) = k/(4c) up to k = 4c², and √k − c above.

The least of these over c is concave in x, and equals the square root on every subset.
"""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from frontier.optimised.energy import MOST_STORED, Energy
from frontier.optimised.objective import Objective
from frontier.optimised.overlaps import HellingerTerms
from genmatch.toolkit.distance import sum_rows
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import kernel

# The widths of the softened distances, as multiples of the spacing of a good subset.
WIDTHS = np.array([0.5, 1.0, 1.7])


class WholeEnergy(Objective):
    """The largest of some convex quadratics, none of which exceeds the energy of any subset.

    Each replaces the distances D by a G ≥ D that is conditionally negative definite too. On a subset
    w² = w/size, so w'(G − D)w is at least the linear term diag(G)'w/size, which fractional weights
    cannot shed by spreading. A summary is w, and then each Gw.
    """

    def __init__(self, energy: Energy, chosen: Flags) -> None:
        self.energy, self.size, members = energy, chosen.sum(), energy.points[chosen]
        apart = cdist(members[:200], np.vstack([members, energy.points[:1]]))
        apart[apart == 0] = apart.max() or 1.0
        self.widths = WIDTHS * np.median(apart.min(axis=1))
        self.stored: Floats | None = None
        softened = _softened(np.zeros((1, energy.n_controls)), self.widths)[:, 0]
        self.diagonals = np.vstack([softened, energy.spare_diagonal])
        self.groups = np.array([0, len(self.diagonals)])
        self.scales = np.full(len(self.diagonals), energy.scale)

    @property
    def n_controls(self) -> int:
        return self.energy.n_controls

    def work(self, n_used: float) -> float:
        return n_used * self.n_controls * (15 if self.stored is None else 1)

    def summary(self, weights: Floats) -> Floats:
        if self.stored is None:
            parts = np.array_split(np.flatnonzero(weights), 1 + np.count_nonzero(weights) // 16)
            products = sum(weights[part] @ self._rows(part) for part in parts)
        else:
            products = np.array([sum_rows(matrix, weights) for matrix in self.stored])
        return np.vstack([weights, products])

    def terms(self, summary: Floats) -> Floats:
        linear = 2 * self.energy.reach + self.diagonals / self.size
        return (linear - summary[1:]) @ summary[0] - self.energy.constant

    def gradient(self, summary: Floats, multipliers: Floats) -> Floats:
        return multipliers @ (2 * (self.energy.reach - summary[1:]) + self.diagonals / self.size)

    def restricted(self, controls: Ints) -> Self:
        narrower = copy(self)
        narrower.energy = self.energy.restricted(controls)
        narrower.diagonals = self.diagonals[:, controls]
        if len(controls) <= MOST_STORED:
            narrower.stored = narrower._rows(np.arange(len(controls)))
        return narrower

    def for_descent(self, controls: Ints, summary: Floats) -> Self:
        return self.restricted(controls)

    def _rows(self, controls: Ints) -> Floats:
        distances = cdist(self.energy.points[controls], self.energy.points)
        softened = _softened(distances, self.widths)
        distances[np.arange(len(controls)), controls] = self.diagonals[-1, controls]
        return np.concatenate([softened, distances[None]])


@kernel
def _softened(distances: Floats, widths: Floats) -> Floats:
    """Five terms of the series of r = √(s − b²) in b², where s = r² + b² and b is each width.

    The terms left out are all negative, and each one kept is conditionally negative definite.
    """
    softened = np.empty((len(widths), distances.shape[0], distances.shape[1]))
    for at, width in enumerate(widths):
        for row in range(len(distances)):
            for column in range(distances.shape[1]):
                square = distances[row, column] ** 2 + width**2
                x = width**2 / square
                series = 1 - x * (1 / 2 + x * (1 / 8 + x * (1 / 16 + x * 5 / 128)))
                softened[at, row, column] = np.sqrt(square) * series
    return softened


class WholeHellinger(Objective):
    """A summary is x, the weights times the size. `matrix` holds k, each row in falling order."""

    def __init__(self, fractional: HellingerTerms, size: int) -> None:
        self.fractional, self.size = fractional, size
        self.groups, self.scales = fractional.groups, fractional.scales
        scaling = sparse.diags_array(fractional.density / size)
        amounts = sparse.csr_array(scaling @ fractional.smoothing @ fractional.matrix)
        rows = np.repeat(np.arange(amounts.shape[0]), np.diff(amounts.indptr))
        order = np.lexsort([-amounts.data, rows])
        controls = amounts.indices[order].astype(np.uint32)
        self.rows = amounts.indptr.astype(np.int64), controls, amounts.data[order]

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

    def gradient(self, summary: Floats, multipliers: Floats) -> Floats:
        worth = multipliers[self.fractional.owners]
        return -_slopes(*self.rows, self._smooth(summary)[1], worth, len(summary)) * self.size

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
        listed = renumbered[listed[kept]].astype(np.uint32)
        narrower.rows = np.searchsorted(kept, starts), listed, amounts[kept]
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
