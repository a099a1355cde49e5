"""P-values of Kolmogorov-Smirnov tests, as −log p."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fitness.core.covariates import Covariates
from fitness.core.protocol import DECIMALS, Measure, Statistic
from fitness.measures.ks import KS
from genmatch_core.arrays import Floats

# From here on the series' first term, 2 exp(−2x²), is the whole p-value to float64.
FIRST_TERM_SUFFICES = 4.0
MOST_SIMULATED_COUNTS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class KSPValue(Measure):
    """−log p of the asymptotic KS test, with the total pair weight as each group's size.

    Parameters
    ----------
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.KSPValue(), max_evaluations=100)
    >>> len(result.loss)
    3
    """

    name = "ks_pvalue"
    label = "−log p of the Kolmogorov-Smirnov test"

    @property
    def behind(self) -> tuple[Measure, ...]:
        return (KS(aggregate=self.aggregate),)

    def statistic(self, covariates: Covariates) -> Statistic:
        return ks_tests(KS().statistic(covariates))


def ks_tests(gaps: Statistic) -> Statistic:
    """Turn a function that gives KS statistics into one that gives −log p."""
    return lambda batch: ks_neg_log_p(gaps(batch), batch.sizes[:, None], batch.sizes[:, None])


def ks_neg_log_p(gap: Floats, n_treated: Floats, n_controls: Floats) -> Floats:
    """−log p, with p = 2 Σ_r (−1)^(r−1) exp(−2r²x²) at x = gap √(n_t n_c / (n_t + n_c))."""
    x = gap * np.sqrt(n_treated * n_controls / (n_treated + n_controls))
    near = np.abs(np.log(special.kolmogorov(np.minimum(x, FIRST_TERM_SUFFICES))))
    return np.where(x < FIRST_TERM_SUFFICES, near, 2 * x * x - np.log(2)).round(DECIMALS)


def simulated_ks_pvalues(
    covariates: Covariates,
    weights: Floats,
    observed: Floats,
    sizes: Floats,
    n_draws: int,
    generator: np.random.Generator,
) -> Floats:
    """Each column's share of null draws, the observed one included, with as large a statistic.

    A draw takes both groups from their pooled weighted distribution (Abadie 2002), so tied values
    keep their ties.
    """
    treated, counts = covariates.treated, np.maximum(sizes.round().astype(np.int64), 1)
    pooled = weights * np.where(
        treated, sizes[0] / weights[treated].sum(), sizes[1] / weights[~treated].sum()
    )
    used, as_extreme = pooled > 0, np.ones(len(observed))
    for position, column in enumerate(covariates.values[used].T):
        shares = np.bincount(np.unique(column, return_inverse=True)[1], pooled[used]) / pooled.sum()
        at_once = max(1, MOST_SIMULATED_COUNTS // len(shares))
        for done in range(0, n_draws, at_once):
            one, other = (
                generator.multinomial(count, shares, min(at_once, n_draws - done)) / count
                for count in counts
            )
            gaps = np.abs(np.cumsum(one - other, axis=1)).max(axis=1)
            as_extreme[position] += (gaps >= observed[position] - 1e-10).sum()
    return as_extreme / (n_draws + 1)
