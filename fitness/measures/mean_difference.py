"""Differences in means, in the covariates' own units."""

from dataclasses import dataclass

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from fitness.core.moments import means
from fitness.core.protocol import Measure, Statistic
from fitness.measures.smd import SMD
from genmatch_core.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class MeanDifference(Measure):
    """Treated mean − control mean. The column with the largest units dominates.

    Parameters
    ----------
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.MeanDifference(), max_evaluations=100)
    >>> len(result.loss)
    3
    """

    name = "mean_difference"
    label = "mean difference"

    def statistic(self, covariates: Covariates) -> Statistic:
        # Through the SMD, so that rounding noise is removed at each column's own scale.
        smd = SMD()
        standardised, scale = smd.statistic(covariates), smd.scale(covariates)
        return lambda matchings: standardised(matchings) * scale


@dataclass(frozen=True, kw_only=True, eq=False)
class MomentGaps(Measure):
    """Differences in the means of other columns than the balance terms. It is its own loss."""

    values: Floats

    def statistic(self, covariates: Covariates | None = None) -> Statistic:
        return lambda batch: means(self.values, batch.treated) - means(self.values, batch.controls)

    def __call__(self, matchings: Matchings) -> Floats:
        return self.summarise(self.statistic()(matchings))
