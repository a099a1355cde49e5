"""T-tests and Kolmogorov-Smirnov tests together: the default of R's GenMatch."""

from dataclasses import dataclass

import numpy as np

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from fitness.core.protocol import Measure, Statistic
from fitness.measures.ks import KS, largest_gaps
from fitness.measures.ks_pvalue import with_surprise
from fitness.measures.smd import SMD
from fitness.measures.t_pvalue import TPValue
from genmatch_core.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class PValues(Measure):
    """−log p of every column's paired t-test, then of its KS test (Diamond and Sekhon 2013).

    A column with two values has nothing to differ in but its mean, so its t-test counts twice.
    """

    name = "pvalues"
    label = "−log p of the t and KS tests"

    @property
    def behind(self) -> tuple[Measure, ...]:
        return SMD(aggregate=self.aggregate), KS(aggregate=self.aggregate)

    def statistic(self, covariates: Covariates) -> Statistic:
        has_shape = np.flatnonzero(covariates.n_levels > 2)
        t_test = TPValue().statistic(covariates)
        ks_test = with_surprise(largest_gaps(covariates.values[:, has_shape], covariates.treated))

        def surprise(matchings: Matchings) -> Floats:
            of_means = t_test(matchings)
            both = np.concatenate([of_means, of_means], axis=1)
            both[:, len(covariates.names) + has_shape] = ks_test(matchings)
            return both

        return surprise
