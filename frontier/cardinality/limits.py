"""A tolerance on each covariate, as linear limits on the units' signed weights.

Signed weights sum to 1 over one group and to −1 over the other.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fitness.toolkit import step_slots
from frontier.optimised.gaps import indicator_matrix
from genmatch_core.arrays import Flags, Floats

# A gap that passes its limit by no more than this is at the limit.
ROUNDING = 4e-13
FIRST_STEPS = 16


class Found(NamedTuple):
    """A weight per unit, if any sample was found, and a size that no sample exceeds."""

    weights: Floats | None
    bound: float


class MeanLimits:
    """Limits on the gaps in means, for columns of about unit spread."""

    def __init__(self, values: Floats, tolerances: Floats) -> None:
        self.values, self.tolerances = values, tolerances

    def gaps(self, signed: Floats) -> Floats:
        """Each column's absolute gap."""
        return np.abs(signed @ self.values)

    def hold(self, signed: Floats) -> bool:
        return bool((self.gaps(signed) <= self.tolerances + ROUNDING).all())

    def rows(self) -> tuple[sparse.csc_array, sparse.csc_array, Floats]:
        """M, D and t, for which the watched gaps g solve D g = M signed, and must have |g| ≤ t."""
        each = sparse.eye_array(len(self.tolerances), format="csc")
        return sparse.csc_array(self.values.T), each, self.tolerances

    def watch(self, signed: Floats, share: float = 1.0) -> bool:
        """Add rows for gaps that pass this share of their limits. Says whether there were any."""
        return False

    def watch_up_to(self, n_rows: int) -> None:
        """Add every row, if there are no more than this."""


class DistributionLimits(MeanLimits):
    """Limits on the gaps between distribution functions.

    Few of their steps bind, so a step gets a row only once some solution has broken its limit.
    Each column's masses add up to 0, so one running sum serves them all.
    """

    def __init__(self, values: Floats, tolerances: Floats, groups: Flags | None) -> None:
        super().__init__(values, tolerances)
        self.slots, self.edges = step_slots(values, groups)
        self.masses = indicator_matrix(self.slots, self.edges[-1])
        self.watched = np.zeros(self.edges[-1], dtype=bool)
        self.watched[np.linspace(self.edges[:-1], self.edges[1:] - 1, FIRST_STEPS, dtype=int)] = 1

    def gaps(self, signed: Floats) -> Floats:
        return np.maximum.reduceat(self._by_step(signed), self.edges[:-1])

    def rows(self) -> tuple[sparse.csc_array, sparse.csc_array, Floats]:
        n_rows = int(self.watched.sum())
        differences = sparse.eye_array(n_rows) - sparse.eye_array(n_rows, k=-1)
        masses = indicator_matrix(self._row_of_step()[self.slots], n_rows)
        return masses, differences.tocsc(), self._limits()[self.watched]

    def watch(self, signed: Floats, share: float = 1.0) -> bool:
        excess = self._by_step(signed) - share * self._limits()
        broken = np.flatnonzero((excess > ROUNDING) & ~self.watched)
        worst_first = broken[np.argsort(-excess[broken], kind="stable")]
        _, firsts = np.unique(self._row_of_step()[worst_first], return_index=True)
        self.watched[worst_first[firsts]] = True
        return bool(len(broken))

    def watch_up_to(self, n_rows: int) -> None:
        self.watched |= len(self.watched) <= n_rows

    def _by_step(self, signed: Floats) -> Floats:
        return np.abs(np.cumsum(self.masses @ signed))

    def _limits(self) -> Floats:
        return np.repeat(self.tolerances, np.diff(self.edges))

    def _row_of_step(self) -> np.ndarray:
        return np.asarray(np.cumsum(self.watched) - self.watched)
