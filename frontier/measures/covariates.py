"""The search's own measures: a statistic for each covariate, of which the worst or the mean counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from fitness import KS, SMD, Covariates, Hellinger, Matchings, MeanDifference, Measure
from fitness.toolkit import Aggregate
from frontier.family import Scope
from frontier.measures.measure import FrontierMeasure
from frontier.optimised.gaps import DistributionGaps, MeanGaps
from frontier.optimised.objective import Objective
from frontier.optimised.overlaps import HellingerTerms
from genmatch import Match
from genmatch_core.arrays import Floats
from genmatch_core.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class PerCovariate(FrontierMeasure):
    fitness: ClassVar[type[Measure]]
    aggregate: Aggregate = "sorted"

    @property
    def of_mean(self) -> bool:
        return self.aggregate == "mean"

    @property
    def label(self) -> str:
        return f"{'mean' if self.of_mean else 'largest'} {self.name}"

    def definition(self, scope: Scope) -> Callable[[Match], float]:
        return partial(self.value, scope)

    def value(self, scope: Scope, matched: Match) -> float:
        by_term = self.by_term(matched, scope.covariates)
        return float(by_term.mean() if self.of_mean else by_term.max())

    def by_term(self, matched: Match, covariates: Covariates) -> Floats:
        """By the search's own code, against which every bound is then checked."""
        statistic = self.fitness(**vars(self)).statistic(covariates)
        return np.abs(
            statistic(Matchings.from_weights(matched.unit_weights, covariates.treated))[0]
        )


class MeanDifferences(PerCovariate):
    name = "mean_difference"
    fitness = MeanDifference

    def objective(self, scope: Scope) -> Objective:
        values, sd = scope.covariates.values, scope.covariates.focal_sd
        return MeanGaps(scope, values, sd, np.ones_like(sd), self.of_mean)


@dataclass(frozen=True, kw_only=True)
class StandardisedDifferences(PerCovariate):
    name = "smd"
    fitness = SMD
    denominator: Literal["focal", "pooled"] = "focal"

    def objective(self, scope: Scope) -> Objective:
        covariates = scope.covariates
        denominators = SMD(denominator=self.denominator).scale(covariates)
        return MeanGaps(scope, covariates.values, covariates.focal_sd, denominators, self.of_mean)


class KSStatistics(PerCovariate):
    name = "ks"
    fitness = KS

    def objective(self, scope: Scope) -> Objective:
        return DistributionGaps(scope, self.of_mean)


@dataclass(frozen=True, kw_only=True)
class HellingerDistances(PerCovariate):
    name = "hellinger"
    fitness = Hellinger
    bandwidth: Literal["fixed"] = "fixed"

    def __post_init__(self) -> None:
        if self.bandwidth != "fixed":
            raise OptionError("A refitted bandwidth has no frontier. Use the fixed one.")

    def objective(self, scope: Scope) -> Objective:
        return HellingerTerms.of_covariates(scope, self.of_mean)
