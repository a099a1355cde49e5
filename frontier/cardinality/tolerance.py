"""A sample's largest subset or most even weights, within a tolerance on each balance term."""

from typing import Literal, cast

import numpy as np

from frontier.cardinality.subsets import DistributionLimits, MeanLimits, SubsetProgram
from frontier.distance.geometry import Geometry
from frontier.family import Scope
from frontier.measures.covariates import KSStatistics, PerCovariate
from frontier.measures.measure import FrontierMeasure
from frontier.optimised.evenest import most_even
from frontier.optimised.feasible import Routes
from frontier.optimised.gaps import Gaps
from genmatch import Match
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget

Kind = Literal["pairs", "subsets", "weights"]

MOST_HALVINGS, NARROW = 30, 1e-3


class ToleranceProgram:
    """Tolerances are in the measure's own units, for the balance terms in order of name."""

    def __init__(self, scope: Scope, measure: FrontierMeasure, form: Kind) -> None:
        self.scope, self.measure, self.form = scope, cast(PerCovariate, measure), form
        self.gaps = cast(Gaps, measure.objective(scope))
        # For each term, the measure's value at a gap of one SD, or for KS at a gap of 1.
        self.units = self.gaps.scales[2 * self.gaps.edges[:-1]]
        # While it is held, all programs share its neighbours.
        self.geometry = Geometry.plain(scope.sample) if form == "pairs" else None

    def solve(
        self, tolerances: Floats, budget: Budget, any_will_do: bool = False
    ) -> tuple[Match | None, float]:
        """The largest sample, if any is found, and a size that none exceeds."""
        if self.form == "weights":
            return self._weigh(tolerances, budget)
        program = SubsetProgram(self.scope, self._limits(tolerances), self.form == "pairs")
        return program.solve(budget, any_will_do)

    def least_tolerance(
        self, tolerances: Floats, budget: Budget
    ) -> tuple[float, float, Match | None]:
        """A bracket on the least tolerance that all limited terms can meet together.

        The sample that reaches its upper end comes last.
        """
        is_limited, covariates = np.isfinite(tolerances), self.scope.covariates
        spans = np.ptp(covariates.values, axis=0) / covariates.focal_sd * self.units
        proven, failed, reached = 0.0, float(tolerances.min()), np.inf
        tried, best = 1.0 + float(spans[is_limited].max()), None
        for _ in range(MOST_HALVINGS):
            uniform = np.where(is_limited, tried, np.inf)
            found, bound = self.solve(uniform, budget.share(0.3), any_will_do=True)
            if found is not None:
                best = found
                reached = min(tried, self.measure.by_term(found, covariates)[is_limited].max())
            else:
                failed, proven = tried, tried if bound < 1 else proven
            if not (reached < np.inf and reached - failed > NARROW * reached and budget.left):
                break
            tried = (failed + reached) / 2
        return proven, reached, best

    def _weigh(self, tolerances: Floats, budget: Budget) -> tuple[Match | None, float]:
        """The bound is on free weights. Those that are returned count their own sample weights."""
        scope, gaps, limits = self.scope, self.gaps, np.repeat(tolerances, np.diff(self.gaps.edges))
        weights, *_, bound = most_even(gaps, Routes.free(scope.blocks), limits, budget)
        if weights is not None and scope.factors is not None:
            routes = Routes.free(scope.blocks, scope.factors[scope.pool])
            weights = most_even(gaps, routes, limits, budget).weights
        return None if weights is None else scope.weighing(weights), bound

    def _limits(self, tolerances: Floats) -> MeanLimits:
        covariates, units = self.scope.covariates, self.scope.by_rank(self.scope.units)
        limited = np.isfinite(tolerances)
        widths, entries = (tolerances / self.units)[limited], np.ix_(units, limited)
        if isinstance(self.measure, KSStatistics):
            return DistributionLimits(covariates.values[entries], widths, covariates.treated[units])
        return MeanLimits((covariates.centred / covariates.focal_sd)[entries], widths)
