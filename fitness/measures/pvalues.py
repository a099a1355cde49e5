"""T-tests and Kolmogorov-Smirnov tests together: the default of R's GenMatch."""

from dataclasses import dataclass

import numpy as np

from fitness.core.covariates import Covariates
from fitness.core.protocol import Measure, Statistic
from fitness.measures.ks import KS, largest_gaps
from fitness.measures.ks_pvalue import ks_tests
from fitness.measures.smd import SMD
from fitness.measures.t_pvalue import TPValue
from genmatch_core.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class PValues(Measure):
    """−log p of every column's paired t-test, then of its KS test (Diamond and Sekhon 2013).

    A column with two values has nothing to differ in but its mean, so its t-test counts twice.

    Parameters
    ----------
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.PValues(), max_evaluations=100)
    >>> len(result.loss)
    6
    """

    name = "pvalues"
    label = "−log p of the t and KS tests"

    @property
    def behind(self) -> tuple[Measure, ...]:
        return SMD(aggregate=self.aggregate), KS(aggregate=self.aggregate)

    def statistic(self, covariates: Covariates) -> Statistic:
        has_shape = with_shape(covariates)
        t_test = TPValue().statistic(covariates)
        ks_test = ks_tests(largest_gaps(covariates.values[:, has_shape], covariates.treated))

        return lambda matchings: both_tests(t_test(matchings), ks_test(matchings), has_shape)


def with_shape(covariates: Covariates) -> Ints:
    """The columns that can differ in more than their mean."""
    return np.flatnonzero(covariates.n_levels > 2)


def both_tests(of_means: Floats, of_shapes: Floats, has_shape: Ints) -> Floats:
    """Rows of every t-test, then of the KS test where a column has one and else its t-test again."""
    both = np.concatenate([of_means, of_means], axis=1)
    both[:, of_means.shape[1] + has_shape] = of_shapes
    return both
