"""P-values of t-tests, as −log p."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from fitness.core.moments import pair_moments
from fitness.core.protocol import DECIMALS, Measure, Statistic
from fitness.measures.smd import SMD
from genmatch_core.arrays import Floats

# A variance below this share of the mean square is rounding noise. Flooring it there keeps t
# finite when every pair differs by the same amount.
LEAST_VARIANCE = 1e-12
SMALLEST_DIRECT_P = 1e-280


@dataclass(frozen=True, kw_only=True)
class TPValue(Measure):
    """−log p of the paired t-test.

    With total pair weight n, and differences of weighted mean m and mean squared deviation v,
    t = m / √(v / n) on n − 1 degrees of freedom. The test ignores how large the differences are.

    Parameters
    ----------
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.TPValue(), max_evaluations=100)
    >>> len(result.loss)
    3
    """

    name = "t_pvalue"
    label = "−log p of the paired t-test"

    @property
    def behind(self) -> tuple[Measure, ...]:
        return (SMD(aggregate=self.aggregate),)

    def statistic(self, covariates: Covariates) -> Statistic:
        def neg_log_p(matchings: Matchings) -> Floats:
            mean, mean_square = pair_moments(covariates.values, matchings)
            return paired_neg_log_p(mean, mean_square, matchings.sizes[:, None])

        return neg_log_p


def paired_neg_log_p(mean: Floats, mean_square: Floats, size: Floats) -> Floats:
    """−log p of the paired test, from the differences' weighted mean and mean square."""
    squared_mean = mean * mean
    variance = np.maximum(mean_square - squared_mean, LEAST_VARIANCE * mean_square)
    return t_neg_log_p(_ratio(size * squared_mean, variance), size - 1)


def welch_neg_log_p(gap: Floats, variances: Floats, sizes: Floats) -> Floats:
    """−log p of Welch's test, from each group's (a row each) mean squared deviations and size."""
    dof = np.maximum(sizes - 1, 0)[:, None]
    errors = _ratio(variances, dof)
    error = errors.sum(axis=0)
    welch_dof = _ratio(error**2, _ratio(errors**2, dof).sum(axis=0))
    t_squared = _ratio(gap**2, np.maximum(error, LEAST_VARIANCE * gap**2))
    return t_neg_log_p(t_squared, np.where(error > 0, welch_dof, dof.sum()) * dof.all())


def t_neg_log_p(t_squared: Floats, dof: Floats) -> Floats:
    """−log of the two-sided p-value of Student's t, which is I_x(dof/2, 1/2) at x = dof/(dof + t²).

    Without degrees of freedom there is no evidence, and p is 1.
    """
    t_squared = np.where(dof > 0, t_squared, 0.0)
    dof = np.where(dof > 0, dof, 1.0)
    p = 2 * special.stdtr(dof, -np.sqrt(t_squared))
    neg_log_p = -np.log(np.maximum(p, SMALLEST_DIRECT_P))
    if (far := p < SMALLEST_DIRECT_P).any():
        half = np.broadcast_to(dof, p.shape)[far] / 2
        neg_log_p[far] = _far_tail_neg_log_p(half, 2 * half / t_squared[far])
    return np.abs(neg_log_p).round(DECIMALS)


def _far_tail_neg_log_p(half_dof: Floats, odds: Floats) -> Floats:
    """The incomplete beta function's series in odds = dof/t², whose terms fall by 1/t² here."""
    term, series = np.ones_like(odds), np.ones_like(odds)
    for order in range(8):
        term *= -odds * (order + 0.5) / (half_dof + 1 + order)
        series += term
    log_front = -half_dof * np.log1p(1 / odds) + np.log1p(odds) / 2
    return np.log(half_dof) + special.betaln(half_dof, 0.5) - log_front - np.log(series)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)
