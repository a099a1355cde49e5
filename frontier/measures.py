"""Which family solves each measure, and how its options are read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitness import MEASURES, SMD, Hellinger, Matchings, Measure
from fitness.joint.binned import BINNED
from fitness.joint.energy import energy
from frontier.binned.families import BinnedFsatt, BinnedSatt, binned_value, fineness_notices
from frontier.distance.ami_fsatt import AmiFsatt
from frontier.distance.ami_satt import AmiSatt
from frontier.distance.geometry import Geometry
from frontier.distance.pairs import WithoutReplacement, WithReplacement
from frontier.family import Family, Scope
from frontier.optimised.objective import Objective
from genmatch import Match, Sample
from genmatch.data.bins import Bins
from genmatch_core.arrays import Flags
from genmatch_core.errors import OptionError
from genmatch_core.options import require_choice, require_options

DISTANCES = ("ami", "pair_distance")
PER_COVARIATE = ("mean_difference", "smd", "ks", "hellinger")
NAMES = (*DISTANCES, *BINNED, "energy", *PER_COVARIATE)
OPTIONS = ("bins", "distance", "metric_weights", "covariance")
STATISTICS_BEHIND = {"pvalues": ("smd", "ks"), "t_pvalue": ("smd",), "ks_pvalue": ("ks",)}


@dataclass(frozen=True, kw_only=True)
class Yardstick:
    """A measure, with everything that must be frozen for its values to be comparable."""

    measure: str | Measure
    bins: Any = None
    distance: str | None = None
    metric_weights: Any = None
    covariance: str | None = None

    def __post_init__(self) -> None:
        if self.name in STATISTICS_BEHIND:
            raise OptionError(
                "P-values have no frontier, since they depend on pairing and sample size. Use the "
                f"statistic behind them: {' or '.join(map(repr, STATISTICS_BEHIND[self.name]))}."
            )
        require_choice("frontier measure", self.name, NAMES)
        if isinstance(self.measure, Hellinger) and self.measure.bandwidth == "refit":
            raise OptionError("A refitted bandwidth has no frontier. Use the fixed one.")
        for option in OPTIONS:
            users = tuple(BINNED) if option == "bins" else (*DISTANCES, "energy")
            if getattr(self, option) is not None and self.name not in users:
                raise OptionError(f"{option} applies to {', '.join(users)}, not to {self.name}.")

    @classmethod
    def from_keywords(cls, measure: str | Measure, keywords: dict[str, Any]) -> Self:
        require_options(keywords, OPTIONS)
        return cls(measure=measure, **keywords)

    @property
    def name(self) -> str:
        return self.measure.name if isinstance(self.measure, Measure) else self.measure

    @property
    def label(self) -> str:
        """The name, and for a measure of each covariate how those are combined."""
        if self.name not in PER_COVARIATE:
            return self.name
        return f"{'mean' if self.fitness.aggregate == 'mean' else 'largest'} {self.name}"

    @property
    def fitness(self) -> Measure:
        return self.measure if isinstance(self.measure, Measure) else MEASURES[self.measure]

    def on(self, sample: Sample) -> "Gauge":
        return Gauge(self, sample)


class Gauge:
    """A yardstick fitted to one sample: its bins, or its distance."""

    def __init__(self, yardstick: Yardstick, sample: Sample) -> None:
        self.yardstick, self.name, self.sample = yardstick, yardstick.name, sample
        if self.name in BINNED:
            self.bins = Bins.of(sample, "median" if yardstick.bins is None else yardstick.bins)

    @cached_property
    def geometry(self) -> Geometry:
        options, usual = self.yardstick, "standardized" if self.name == "energy" else "mahalanobis"
        distance, covariance = options.distance or usual, options.covariance or "total"
        return Geometry(self.sample, distance, options.metric_weights, covariance)

    def overlap(self, focal: Flags) -> Flags:
        """The overlap set of King, Lucas and Nielsen (2017)."""
        return self.bins.overlap(focal) if self.name in BINNED else self.geometry.overlap(focal)

    def family(
        self, scope: Scope, *, prunes_focal: bool, weighted: bool, replace: bool = True
    ) -> Family:
        """The frontier over one feasible set."""
        name = self.name
        if weighted and name in DISTANCES:
            raise OptionError(
                f"{name} is not a function of weights, so it has no weighted frontier."
            )
        if not replace and name != "pair_distance":
            raise OptionError(f"replace applies to pair_distance, not to {name}.")
        if name == "pair_distance":
            if not prunes_focal:
                raise OptionError(
                    "The pair_distance frontier prunes treated units, so its estimand is 'FSATT'. "
                    "Its largest size keeps all that can be matched."
                )
            return (WithReplacement if replace else WithoutReplacement)(scope, self.geometry)
        if name == "ami":
            return (AmiFsatt if prunes_focal else AmiSatt)(scope, self.geometry)
        if name in BINNED and not weighted:
            return (BinnedFsatt if prunes_focal else BinnedSatt)(scope, name, self.bins)
        if prunes_focal:
            raise OptionError(
                f"The {'weighted ' * weighted}{name} frontier keeps every treated unit, so its "
                "estimand is 'SATT'. Pass trim=True to drop those outside the overlap set first."
            )
        return self._optimised(scope, weighted)

    def _optimised(self, scope: Scope, weighted: bool) -> Family:
        from frontier.optimised import families, gaps, overlaps
        from frontier.optimised.energy import Energy

        objective: Objective
        notices = fineness_notices(scope, self.bins) if self.name in BINNED else ()
        if self.name in BINNED:
            objective = overlaps.binned_objective(scope, self.name, self.bins)
        elif self.name == "energy":
            focal, pool = self.geometry.at(scope.focal), self.geometry.at(scope.pool)
            objective = Energy(focal, scope.focal_shares, pool, self.geometry.scale)
        else:
            measure, covariates = self.yardstick.fitness, self.sample.to_balance(scope.estimand)
            of_mean, scale = measure.aggregate == "mean", np.ones_like(covariates.focal_sd)
            if self.name == "hellinger":
                objective = overlaps.HellingerTerms.of_covariates(scope, of_mean)
            elif self.name == "ks":
                objective = gaps.DistributionGaps(scope, of_mean)
            else:
                scale = measure.scale(covariates) if isinstance(measure, SMD) else scale
                objective = gaps.MeanGaps(scope, scale, of_mean)
        family = families.Weighted if weighted else families.Subsets
        return family(scope, objective, self._weighted_value, notices)

    def _weighted_value(self, matched: Match) -> float:
        if self.name in BINNED:
            return binned_value(self.name, self.bins, matched)
        weights, treated = matched.unit_weights, self.sample.treated
        if self.name == "energy":
            sides = []
            for mass in (
                self.geometry.cells.total(weights * group) for group in (treated, ~treated)
            ):
                sides += [self.geometry.coordinates[mass > 0], mass[mass > 0] / mass.sum()]
            return energy(*sides)
        loss = self.yardstick.fitness.bind(self.sample.to_balance(matched.requested_estimand))
        return float(loss(Matchings.from_weights(weights, treated))[0, 0])
