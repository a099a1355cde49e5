"""A sample's largest subset or most even weights, within a tolerance on each balance term."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, cast

import numpy as np

from fitness import SMD, Covariates
from frontier.cardinality.limits import DistributionLimits, Found, MeanLimits
from frontier.cardinality.subsets import SubsetProgram
from frontier.distance.geometry import Geometry
from frontier.family import Scope
from frontier.measures.covariates import KSStatistics, StandardisedDifferences
from frontier.measures.measure import FrontierMeasure
from frontier.optimised.evenest import most_even
from frontier.optimised.feasible import Routes
from frontier.optimised.gaps import Gaps
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

Kind = Literal["pairs", "subsets", "weights"]

# Distances to the other group beyond this many times the usual one are all equally remote.
MOST_REMOTE = 5
MOST_HALVINGS, NARROW = 30, 1e-3


@dataclass(frozen=True, eq=False)
class ToleranceProgram:
    """It works on the units in an order that does not depend on the order of the rows.

    `strata` numbers each unit's exact stratum. Tolerances are in the measure's own units.
    """

    scope: Scope
    measure: FrontierMeasure
    strata: Ints
    form: Kind

    def solve(self, tolerances: Floats, budget: Budget, *, any_will_do: bool = False) -> Found:
        """The weights of the units that are chosen, which are 1 in a subset."""
        if self.form == "weights":
            return self._weigh(tolerances, budget)
        target = self.scope.focal_weights[self._order]
        fixed = None if self.form == "pairs" else target / target.sum()
        limits, focal = self._limits(tolerances), self._covariates.focal
        subsets = SubsetProgram(limits, focal, self.strata[self._order], fixed, self._remoteness)
        weights, bound = subsets.solve(budget, any_will_do=any_will_do)
        return Found(None if weights is None else weights[self.scope.ranks], bound)

    def _weigh(self, tolerances: Floats, budget: Budget) -> Found:
        """The bound is on free weights. Those that are returned count their own sample weights."""
        scope, gaps = self.scope, self._gaps
        solve = partial(most_even, gaps, limits=np.repeat(tolerances, np.diff(gaps.edges)))
        weights, *_, bound = solve(Routes.free(scope.blocks), budget=budget)
        if weights is not None and scope.factors is not None:
            routes = Routes.free(scope.blocks, scope.factors[scope.pool])
            weights = solve(routes, budget=budget).weights
        return Found(None if weights is None else scope.with_pool(weights) * scope.available, bound)

    @cached_property
    def _gaps(self) -> Gaps:
        return cast(Gaps, self.measure.objective(self.scope))

    def least_tolerance(
        self, tolerances: Floats, budget: Budget
    ) -> tuple[float, float, Floats | None]:
        """A bracket on the least tolerance that all limited terms can meet together.

        The weights that reach its upper end come last.
        """
        is_limited, covariates = np.isfinite(tolerances), self._covariates
        spans = np.ptp(covariates.values, axis=0) / covariates.focal_sd * self._units
        proven, failed, reached = 0.0, float(tolerances.min()), np.inf
        tried = 1.0 + float(spans[is_limited].max())
        best = None
        for _ in range(MOST_HALVINGS):
            uniform = np.where(is_limited, tried, np.inf)
            weights, bound = self.solve(uniform, budget.share(0.3), any_will_do=True)
            if weights is not None:
                best = weights
                reached = min(tried, self._largest_gap(weights, uniform))
            else:
                failed, proven = tried, tried if bound < 1 else proven
            if not (reached < np.inf and reached - failed > NARROW * reached and budget.left):
                break
            tried = (failed + reached) / 2
        return proven, reached, best

    def _largest_gap(self, weights: Floats, tolerances: Floats) -> float:
        kept = weights if self.form == "pairs" else weights + self.scope.focal_weights
        kept, focal = kept[self._order], self._covariates.focal
        signed = np.where(focal, kept / (kept @ focal), -kept / (kept @ ~focal))
        gaps = self._limits(tolerances).gaps(signed)
        return float((gaps * self._units[np.isfinite(tolerances)]).max())

    def _limits(self, tolerances: Floats) -> MeanLimits:
        covariates, limited = self._covariates, np.isfinite(tolerances)
        widths = (tolerances / self._units)[limited]
        if isinstance(self.measure, KSStatistics):
            return DistributionLimits(covariates.values[:, limited], widths, covariates.treated)
        return MeanLimits((covariates.centred / covariates.focal_sd)[:, limited], widths)

    @cached_property
    def _units(self) -> Floats:
        """For each term, the measure's value at a gap of 1 in the program."""
        sd = self._covariates.focal_sd
        if isinstance(self.measure, StandardisedDifferences):
            return sd / SMD(denominator=self.measure.denominator).scale(self._covariates)
        return np.ones_like(sd) if isinstance(self.measure, KSStatistics) else sd

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.scope.ranks)

    @cached_property
    def _covariates(self) -> Covariates:
        given, order = self.scope.covariates, self._order
        return replace(
            given,
            values=given.values[order],
            treated=given.treated[order],
            sample_weights=given.sample_weights[order],
        )

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.plain(self.scope.sample)

    @cached_property
    def _remoteness(self) -> Floats:
        """Where a group has units to spare, those near the other group make closer pairs."""
        focal, pool, distances = self.scope.focal, self.scope.pool, np.zeros(len(self._order))
        if self.form == "pairs":
            fewer, more = sorted((focal, pool), key=len)
            distances[more] = self.geometry.nearest(more, fewer)
            distances /= MOST_REMOTE * distances[more].mean() or 1.0
        return distances.clip(max=1).round(3)[self._order]
