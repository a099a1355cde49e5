"""How a row of genes stands for a metric."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genmatch.data.redundancy import semidefinite_cholesky
from genmatch.distance.neighbours.metrics import Metrics
from genmatch.evolution.options import TieTolerance
from genmatch_core.arrays import Floats, Ints

# Log weights lie within this of 0.
LOG_WEIGHT_BOUND = np.log(2e3) / 2
MOST_MIXING = 1.0
TIE_RADII = (1e-8, 0.1)


@dataclass(frozen=True, kw_only=True)
class Genome:
    """A log weight per axis; for a full matrix, mixing genes; then perhaps the log tie radius.

    The matrix is L W L', where the mixing genes fill the unit lower-triangular L. A log of −∞
    gives the exact zeros that some plain matchings need, and is never inherited.
    """

    n_axes: int
    full_matrix: bool
    tie_tolerance: TieTolerance

    @cached_property
    def mixing(self) -> slice:
        """Where the mixing genes are."""
        n_mixing = math.comb(self.n_axes, 2) if self.full_matrix else 0
        return slice(self.n_axes, self.n_axes + n_mixing)

    @cached_property
    def bounds(self) -> Floats:
        """Each gene's least value, and in a second row its greatest."""
        n_mixing = self.mixing.stop - self.n_axes
        reach = np.repeat([LOG_WEIGHT_BOUND, MOST_MIXING], [self.n_axes, n_mixing])
        bounds = np.array([-reach, reach])
        return np.column_stack([bounds, np.log(TIE_RADII)]) if self.searches_ties else bounds

    @property
    def searches_ties(self) -> bool:
        return self.tie_tolerance == "search"

    def encode(self, matrix: Floats) -> Floats:
        """The genes of a weight matrix: a row, or with a searched radius one row more."""
        factor = semidefinite_cholesky(matrix)
        roots = np.diag(factor)
        mixing = (factor / np.where(roots > 0, roots, 1.0))[np.tril_indices(self.n_axes, -1)]
        with np.errstate(divide="ignore"):
            genes = np.append(2 * np.log(roots), mixing if self.full_matrix else [])
        if not self.searches_ties:
            return genes[None]
        return np.array([np.append(genes, radius) for radius in (np.log(TIE_RADII[0]), -np.inf)])

    def random(self, generator: np.random.Generator, n_candidates: int) -> Floats:
        """Genes spread over their whole ranges, except that matrices start nearly diagonal."""
        least, most = self.bounds
        genes = generator.uniform(least, most, size=(n_candidates, len(least)))
        # Among many axes, most widely spread weights leave all but a few out of the distance.
        genes[:, : self.n_axes] *= min(1, 10 / self.n_axes) ** 0.75
        genes[:, self.mixing] *= generator.random((n_candidates, 1)) / self.n_axes
        return genes

    def fingerprints(self, genes: Floats) -> list[int]:
        """A hash per row that is equal for equal metrics: only the weights' ratios matter."""
        shifted = genes.copy()
        shifted[:, : self.n_axes] -= genes[:, : self.n_axes].max(axis=1, keepdims=True)
        whole = np.rint(np.maximum(shifted, -1e6) * 1e9).astype(np.int64)
        return list((whole @ self._multipliers).tolist())

    @cached_property
    def _multipliers(self) -> Ints:
        return np.random.default_rng(0).integers(2**62, size=len(self.bounds[0])) * 2 + 1

    def decode(self, genes: Floats) -> Metrics:
        """Metrics whose weights, or whose matrix's diagonal, have mean 1."""
        weights = np.exp(genes[:, : self.n_axes])
        if self.full_matrix:
            factors = np.tile(np.eye(self.n_axes), (len(genes), 1, 1))
            factors[:, *np.tril_indices(self.n_axes, -1)] = genes[:, self.mixing]
            factors *= np.sqrt(weights)[:, None, :]
            weights = factors * np.sqrt(self.n_axes / (factors**2).sum(axis=(1, 2), keepdims=True))
        else:
            weights *= self.n_axes / weights.sum(axis=1, keepdims=True)
        if self.tie_tolerance == "search":
            radii = np.exp(genes[:, -1])
            return Metrics(weights, np.where(radii > 0, radii.clip(*TIE_RADII), 0.0))
        return Metrics(weights, np.full(len(genes), float(self.tie_tolerance or 0.0)))
