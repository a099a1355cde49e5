"""Standardised mean differences."""

from dataclasses import dataclass
from typing import Literal

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from fitness.core.moments import means
from fitness.core.protocol import DECIMALS, Measure, Statistic
from genmatch_core.arrays import Floats
from genmatch_core.options import require_choice


@dataclass(frozen=True, kw_only=True)
class SMD(Measure):
    """(treated mean − control mean) / SD, with the SD fixed before matching.

    Parameters
    ----------
    denominator
        `"focal"` is the focal group's SD, `"pooled"` the root of both groups' mean variance.
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.SMD(denominator="pooled"), max_evaluations=100)
    >>> len(result.loss)
    3
    """

    name = "smd"
    label = "standardised mean difference"
    denominator: Literal["focal", "pooled"] = "focal"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("denominator", self.denominator, ("focal", "pooled"))

    def scale(self, covariates: Covariates) -> Floats:
        """Each column's denominator."""
        return covariates.focal_sd if self.denominator == "focal" else covariates.pooled_sd

    def statistic(self, covariates: Covariates) -> Statistic:
        scaled = covariates.centred
        scaled /= self.scale(covariates)

        def standardised_gaps(matchings: Matchings) -> Floats:
            gaps = means(scaled, matchings.treated) - means(scaled, matchings.controls)
            return gaps.round(DECIMALS)

        return standardised_gaps
