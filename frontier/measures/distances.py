"""Measures that rest on a distance between units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from fitness.toolkit import mean_distances
from frontier.distance.ami_fsatt import AmiFsatt
from frontier.distance.ami_satt import AmiSatt
from frontier.distance.geometry import Covariance, Distance, Geometry, TabulatedGeometry
from frontier.distance.pairs import WithoutReplacement, WithReplacement, pairs_of
from frontier.family import Family, Form, Scope
from frontier.measures.measure import FrontierMeasure
from frontier.optimised.energy import Energy
from frontier.optimised.objective import Objective
from genmatch import Match, Sample
from genmatch.toolkit.designs import MetricWeights
from genmatch.toolkit.distance import Basis, Supplied
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Option, OptionError


@dataclass(frozen=True, kw_only=True)
class OnDistance(FrontierMeasure):
    distance: Distance = "mahalanobis"
    metric_weights: MetricWeights = None
    covariance: Covariance = "total"

    def __post_init__(self) -> None:
        if isinstance(self.distance, pd.DataFrame) or callable(self.distance):
            object.__setattr__(self, "distance", Supplied.of(self.distance))
        is_plain = self.metric_weights is None and self.covariance == "total"
        if isinstance(self.distance, Supplied) and not (is_plain and Form.PRUNING in self.forms):
            raise OptionError(
                "A ", Option("distance"), " of your own serves only ami and pair_distance, and takes "
                "no ", Option("metric_weights"), " or ", Option("covariance"), ".",
            )  # fmt: skip

    def geometry(self, sample: Sample, strata: Ints | None = None) -> Geometry:
        if isinstance(self.distance, Supplied):
            return TabulatedGeometry(sample, self.distance.table(sample), strata)
        is_default = self.distance == "mahalanobis" and self.covariance == "total"
        if is_default and self.metric_weights is None and strata is None:
            return Geometry.plain(sample)
        return Geometry(
            sample, cast(Basis, self.distance), self.metric_weights, self.covariance, strata
        )

    def confined_geometry(self, scope: Scope) -> Geometry:
        """Neighbours come from the same stratum, and units out of scope have none."""
        if scope.within is None:
            return self.geometry(scope.sample)
        strata = np.where(scope.units, 2 + scope.stratum_of, scope.sample.treated)
        return self.geometry(scope.sample, strata)

    def overlap(self, sample: Sample, focal: Flags) -> Flags:
        return self.geometry(sample).overlap(focal)


class AverageImbalance(OnDistance):
    """The kept units' mean distance to their nearest in the other group. Weights are ignored."""

    name = "ami"
    forms = (Form.PRUNING, Form.UNITS)

    def family(self, scope: Scope, form: Form) -> Family:
        solver = AmiFsatt if form is Form.PRUNING else AmiSatt
        return solver(scope, self.confined_geometry(scope))

    def feasible_set(self, matched: Match) -> tuple[Scope, Form, float]:
        scope = Scope.of(matched.sample, matched.requested_estimand, within=matched.design)
        return scope, Form.PRUNING, int(np.count_nonzero(matched.unit_weights))


class PairDistance(OnDistance):
    """The mean distance from each kept focal unit to its matches."""

    name = "pair_distance"
    forms = (Form.PRUNING, Form.DISJOINT)

    def family(self, scope: Scope, form: Form) -> Family:
        solver = WithReplacement if form is Form.PRUNING else WithoutReplacement
        return solver(scope, self.confined_geometry(scope))

    def feasible_set(self, matched: Match) -> tuple[Scope, Form, float]:
        scope = Scope.of(matched.sample, matched.requested_estimand, within=matched.design)
        pairing = pairs_of(matched)
        size = int(np.count_nonzero(pairing.as_seeker))
        may_reuse = matched.design.may_reuse(pairing) or scope.estimand == "ATE"
        return scope, Form.PRUNING if may_reuse or pairing.n_pairs != size else Form.DISJOINT, size


@dataclass(frozen=True, kw_only=True)
class EnergyDistance(OnDistance):
    """2 E|X − Y| − E|X − X'| − E|Y − Y'|, between the two groups."""

    name = "energy"
    distance: Distance = "standardized"

    def between(self, sample: Sample) -> Callable[[Floats, Floats], float]:
        points = self.geometry(sample).at(np.arange(len(sample)))

        def energy(target: Floats, weights: Floats) -> float:
            used = np.flatnonzero(gaps := target - weights)
            return -float(gaps[used] @ mean_distances(points[used], points[used], gaps[used]))

        return energy

    def objective(self, scope: Scope) -> Objective:
        geometry = self.geometry(scope.sample)
        focal, pool = geometry.at(scope.focal), geometry.at(scope.pool)
        return Energy(focal, scope.focal_shares, pool, geometry.scale)
