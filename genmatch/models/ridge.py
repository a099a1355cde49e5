"""Ridge regression as a Gaussian prior, whose variances are learned by the evidence (MacKay 1992).

Features come in groups that share a variance, and groups in families whose variances are drawn
together. Several regressions can share one prior, each with its own slopes and noise. A fit is linear
in the outcome, so leave-out residuals and each unit's weight in any sum of predictions are exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from genmatch_core.arrays import Floats, Ints

N_UPDATES = 12
# A family's variance counts for this many degrees of freedom in each of its groups, and this many
# more per group per unit: a small sample cannot tell its groups apart.
POOLING, CROWDED_POOLING = 0.3, 3.0
# No family's variance falls below this multiple of the noise's over the sample size: a curve too
# slight to be seen in the sample must still count towards the bias that remains.
LEAST_SIGNAL = 2.0
MOST_SIGNAL = 1e8
# The prior variance of the intercept, in units of the noise's.
FLAT = 1e6


class Layout(NamedTuple):
    """Each feature's group, and each group's family."""

    groups: Ints
    families: Ints


class Moments(NamedTuple):
    """A regression's sums of products, with the intercept first, over `size` independent units.

    `least_noise` keeps the fit from passing through every one of a few outcomes.
    """

    gram: Floats
    with_outcome: Floats
    squares: float
    size: float
    least_noise: float


class Ridge:
    """A weighted fit with an intercept, to an outcome of about unit variance.

    `weights` add up to the number of independent units that the outcomes are worth. `design` and
    `response` are centred, and multiplied by the roots of the weights.
    """

    prior: Floats
    noise: float

    def __init__(
        self, features: Floats, outcome: Floats, weights: Floats, least_noise: float
    ) -> None:
        shares, self.roots = weights / weights.sum(), np.sqrt(weights)
        self.centre, self.mean = shares @ features, float(shares @ outcome)
        self.design = np.ones((len(features), features.shape[1] + 1))
        np.subtract(features, self.centre, out=self.design[:, 1:])
        self.design *= self.roots[:, None]
        self.response = response = (outcome - self.mean) * self.roots
        products = self.design.T @ self.design, response @ self.design, float(response @ response)
        self.moments = Moments(*products, float(weights.sum()), least_noise)

    def solve(self, prior: Floats, noise: float) -> None:
        """Fit under each feature's prior variance, as a multiple of the noise's."""
        self.prior, self.noise = prior, noise
        self.root = _inverse_root(self.moments.gram + np.diag(1 / prior))
        self.slopes = self.root @ self.moments.with_outcome @ self.root
        self.intercept = self.mean + self.slopes[0] - self.centre @ self.slopes[1:]

    def unexplained(self, response: Floats) -> Floats:
        """What the fit would leave of another response."""
        return response - self.design @ (self.root @ (response @ self.design) @ self.root)

    def left_out(self, blocks: list[Ints] | None) -> tuple[Floats, Floats]:
        """Each unit's residual from the fit without it, or without its block; and its noise.

        The first holds the fit's error too, and measures how well it predicts. The second is scaled
        to the noise's variance, as in the HC2 and CR2 standard errors.
        """
        residuals = self.unexplained(self.response)
        result = np.array([residuals, residuals])
        whitened = linalg.blas.dtrmm(1.0, self.root, self.design.T, lower=True).T
        if blocks is None:
            result *= _inflation(np.einsum("ij,ij->i", whitened, whitened))
        for block in blocks or ():
            rows = whitened[block]
            if len(block) < len(self.root):
                leverage, axes = np.linalg.eigh(rows @ rows.T)
            else:
                leverage, axes = np.linalg.eigh(rows.T @ rows)
                axes = rows @ axes / np.sqrt(np.maximum(leverage, 1e-12))
            result[:, block] += (_inflation(leverage) - 1) * (residuals[block] @ axes) @ axes.T
        return result[0] / self.roots, result[1] / self.roots

    def implied_weights(self, total: Floats) -> tuple[Floats, Floats]:
        """Each outcome's weight in a sum of predictions, and what those weights leave of the sum.

        `total` is the same sum of the features, whose weights add up to 0. The sum's bias is what
        is left, times the true slopes.
        """
        wanted = np.append(0, total)
        weights = self.design @ (self.root @ wanted @ self.root)
        return self.roots * weights, (wanted - weights @ self.design)[1:]


def fit_together(ridges: Sequence[Ridge], layout: Layout, start: Floats | None = None) -> Floats:
    """Solve each under the prior that they share, and return its variances by group."""
    variances, noises = learn_prior([ridge.moments for ridge in ridges], layout, start)
    for ridge, noise in zip(ridges, noises, strict=True):
        ridge.solve(np.append(FLAT, variances[layout.groups]), noise)
    return variances


def penalised_slopes(
    moments: Moments, layout: Layout, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """One regression's intercept and slopes under the prior that it learns, and those variances."""
    variances = learn_prior([moments], layout, start)[0]
    precision = moments.gram + np.diag(1 / np.append(FLAT, variances[layout.groups]))
    return np.linalg.solve(precision, moments.with_outcome), variances


def learn_prior(
    each: Sequence[Moments], layout: Layout, start: Floats | None = None
) -> tuple[Floats, list[float]]:
    """Each group's variance as a multiple of the noise's, and each regression's noise.

    `start` has the first groups' variances from an earlier fit, from which fewer updates suffice.
    """
    groups, families = layout
    n_groups, size = np.maximum(np.bincount(families), 1), np.mean([part.size for part in each])
    least = LEAST_SIGNAL / size / np.sqrt(n_groups)
    variances = 1 / n_groups[families]
    if start is not None:
        variances[: len(start)] = start
    pooling = POOLING + CROWDED_POOLING * len(families) / size
    for _ in range(N_UPDATES if start is None else N_UPDATES // 4):
        prior = np.append(FLAT, variances[groups])
        noises: list[float] = []
        signal, used = np.zeros((2, len(families)))
        for part in each:
            root = _inverse_root(part.gram + np.diag(1 / prior))
            slopes = root @ part.with_outcome @ root
            freedom = np.maximum(1 - np.einsum("ij,ij->j", root, root) / prior, 1e-12)
            unexplained = part.squares - part.with_outcome @ slopes - slopes**2 @ (1 / prior)
            noise = unexplained / max(part.size - freedom.sum(), 1)
            noises.append(float(max(noise, part.least_noise, 1 / MOST_SIGNAL)))
            signal += np.bincount(groups, slopes[1:] ** 2) / noises[-1]
            used += np.bincount(groups, freedom[1:])
        typical = np.maximum(_typical(signal, used, variances, families), least)[families]
        variances = np.minimum((signal + pooling * typical) / (used + pooling), MOST_SIGNAL / size)
    return variances, noises


def _inflation(leverage: Floats) -> Floats:
    left = np.maximum(1 - leverage, 1e-12)
    return np.array([1 / left, 1 / np.sqrt(left)])


def _inverse_root(precision: Floats) -> Floats:
    lower = linalg.cholesky(precision, lower=True, check_finite=False)
    return np.asarray(linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0])


def _typical(signal: Floats, used: Floats, variances: Floats, families: Ints) -> Floats:
    """Each family's geometric mean variance, moved by the step that the evidence asks of it."""
    n_groups = np.maximum(np.bincount(families), 1)
    mean = np.exp(np.bincount(families, np.log(variances)) / n_groups)
    step = np.bincount(families, signal / variances) / np.bincount(families, used).clip(1e-12)
    return np.asarray(mean * step)
