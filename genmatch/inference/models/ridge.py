"""Ridge regression as a Gaussian prior, whose variances are learned by the evidence (MacKay 1992).

Features come in groups that share a variance, and groups in families whose variances are drawn
together. The fit is linear in the outcome, so leave-out residuals and each unit's weight in any
sum of predictions are exact.
"""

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


class Ridge:
    """A weighted fit with an intercept, to an outcome of about unit variance.

    `weights` add up to the number of independent units that the outcomes are worth.
    `blocks` lists the units that are left out together. Without it each is left out alone.
    `least_noise` keeps the fit from passing through every one of a few outcomes.

    Attributes
    ----------
    residuals
        Each unit's residual from the fit without it, which measures how well the fit predicts.
    errors
        The same, but with at most twice the noise's variance. Otherwise the effect of a category
        with one member would be taken for noise.
    noise_shares
        The factor that leaves an error with the noise's variance alone, without the fit's.
    """

    def __init__(
        self,
        features: Floats,
        layout: Layout,
        outcome: Floats,
        weights: Floats,
        blocks: list[Ints] | None,
        least_noise: float,
    ) -> None:
        shares, size = weights / weights.sum(), float(weights.sum())
        self.roots, self.centre, self.blocks = np.sqrt(weights), shares @ features, blocks
        self.mean = float(shares @ outcome)
        self.design = self._centred(features) * self.roots[:, None]
        self.response = (outcome - self.mean) * self.roots
        gram, moments = self.design.T @ self.design, self.response @ self.design
        self.prior, self.noise = learn_prior(
            gram, moments, self.response @ self.response, size, layout, least_noise
        )
        self.root = _inverse_root(gram + np.diag(1 / self.prior))
        self.inverse = self.root.T @ self.root
        self.slopes = self.inverse @ moments
        self.intercept = self.mean + self.slopes[0] - self.centre @ self.slopes[1:]
        own = self.response - self.design @ self.slopes
        whitened = linalg.blas.dtrmm(1.0, self.root, self.design.T, lower=True).T
        leverage = np.einsum("ij,ij->i", whitened, whitened)
        self.residuals, self.errors = self._inflated(own, whitened, leverage) / self.roots
        self.noise_shares = np.sqrt(np.maximum(1 - leverage, 0.5))

    def predict(self, features: Floats) -> Floats:
        return np.asarray(self.intercept + features @ self.slopes[1:])

    def residuals_by_fold(self, folds: Ints) -> Floats:
        """A row per fold: every unit's residual from the fit without that fold."""
        slopes = []
        for fold in range(folds.max() + 1):
            design, response = self.design[folds != fold], self.response[folds != fold]
            precision = design.T @ design + np.diag(1 / self.prior)
            slopes.append(_inverse(precision) @ (response @ design))
        return np.asarray((self.response - np.array(slopes) @ self.design.T) / self.roots)

    def implied_weights(self, total: Floats) -> tuple[Floats, float]:
        """Each outcome's weight in a sum of predictions, and the variance of that sum's bias.

        `total` is the same sum of the features, whose weights add up to 0.
        """
        wanted = np.append(0, total)
        weights = self.design @ (self.inverse @ wanted)
        unmet = (wanted - weights @ self.design)[1:]
        return self.roots * weights, float(self.noise * self.prior[1:] @ unmet**2)

    def _centred(self, features: Floats) -> Floats:
        return np.column_stack([np.ones(len(features)), features - self.centre])

    def _inflated(self, residuals: Floats, whitened: Floats, leverage: Floats) -> Floats:
        """A row of `residuals` and one of `errors`, from the residuals of the whole fit."""
        if self.blocks is None:
            return residuals * _inflation(leverage)
        result = np.array([residuals, residuals])
        for block in self.blocks:
            rows = whitened[block]
            if len(block) < len(self.root):
                leverage, axes = np.linalg.eigh(rows @ rows.T)
            else:
                leverage, axes = np.linalg.eigh(rows.T @ rows)
                axes = rows @ axes / np.sqrt(np.maximum(leverage, 1e-12))
            result[:, block] += (_inflation(leverage) - 1) * (residuals[block] @ axes) @ axes.T
        return result


def _inflation(leverage: Floats) -> Floats:
    left = np.maximum(1 - leverage, 1e-12)
    return np.array([1 / left, 1 / np.sqrt(left * np.maximum(left, 0.5))])


def _inverse(precision: Floats) -> Floats:
    root = _inverse_root(precision)
    return np.asarray(root.T @ root)


def _inverse_root(precision: Floats) -> Floats:
    lower = linalg.cholesky(precision, lower=True, check_finite=False)
    return np.asarray(linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0])


def learn_prior(
    gram: Floats, moments: Floats, squares: float, size: float, layout: Layout, least_noise: float
) -> tuple[Floats, float]:
    """Each feature's variance as a multiple of the noise's, and the noise's."""
    groups, families = layout
    n_groups = np.maximum(np.bincount(families), 1)
    least = LEAST_SIGNAL / size / np.sqrt(n_groups)
    variances, noise = 1 / n_groups[families], 1.0
    pooling = POOLING + CROWDED_POOLING * len(families) / size
    for _ in range(N_UPDATES):
        prior = np.append(FLAT, variances[groups])
        root = _inverse_root(gram + np.diag(1 / prior))
        slopes = root @ moments @ root
        freedom = np.maximum(1 - np.einsum("ij,ij->j", root, root) / prior, 1e-12)
        unexplained = squares - moments @ slopes - slopes**2 @ (1 / prior)
        noise = max(unexplained / max(size - freedom.sum(), 1), least_noise, 1 / MOST_SIGNAL)
        signal = np.bincount(groups, slopes[1:] ** 2) / noise
        used = np.bincount(groups, freedom[1:]).astype(float)
        typical = _typical(signal, used, variances, families)
        typical = np.maximum(typical, least)[families]
        variances = np.minimum((signal + pooling * typical) / (used + pooling), MOST_SIGNAL / size)
    return np.append(FLAT, variances[groups]), float(noise)


def _typical(signal: Floats, used: Floats, variances: Floats, families: Ints) -> Floats:
    """Each family's geometric mean variance, moved by the step that the evidence asks of it."""
    n_groups = np.maximum(np.bincount(families), 1)
    mean = np.exp(np.bincount(families, np.log(variances)) / n_groups)
    step = np.bincount(families, signal / variances) / np.bincount(families, used).clip(1e-12)
    return np.asarray(mean * step)
