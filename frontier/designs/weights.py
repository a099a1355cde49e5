"""The best-balanced weights."""

from dataclasses import dataclass, replace
from math import floor

import numpy as np

from frontier.cardinality.tolerance import ToleranceProgram
from frontier.designs.balanced import NARROW, WORK, Balanced, in_fixed_order
from frontier.family import EXACT, Family, Point
from frontier.measures.registry import MeasureLike, resolve
from frontier.optimised.weighted import Weighted
from genmatch import Match, Sample, register_design
from genmatch.toolkit.data import Cells, require_sample
from genmatch.toolkit.designs import Names, size_of_matches
from genmatch_core.budgets import Budget
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice, require_non_negative, strict
from genmatch_core.progress import showing


@register_design
@dataclass(frozen=True, kw_only=True, eq=False)
class Weights(Balanced):
    """The design of `best`.

    Attributes
    ----------
    value, bound
        The measure of the weights, and a value that no weights of their size go below.
    share
        `size` over the largest possible, which is what carries over to another sample.
    """

    name = "weights"
    findings = ("value", "bound", "share")

    measure: str = "energy"
    size: float | None = None
    value: float | None = None
    bound: float | None = None
    share: float | None = None

    def __post_init__(self) -> None:
        require_choice("estimand", self.estimand, ("ATT", "ATC", "ATE", "SATT", "SATC", "SATE"))
        object.__setattr__(self, "estimand", self.estimand[-3:])
        super().__post_init__()
        if self.size is not None:
            require_non_negative("size", self.size)

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        budget = Budget.of(self.time_limit, WORK)
        ordered, places = in_fixed_order(sample)
        family = self._frontier(ordered, budget)
        asked = self.size if self.share is None else family.size_at(self.share)
        size = family.checked_size(family.sizes[0] if asked is None else asked)
        point = self._without_gaps(family, size, budget.share(0.2))
        if point is None:
            point = family.solve(size, budget.share(0.7))
            if family.scope.factors is not None:
                point = self._for_population(family, point, size, budget)
            elif self.estimand != "ATE":
                point = self._among_equals(family, point, budget)
        lower = max(family.checked_bound(point.lower, point.upper), 0.0)
        value, bound = (0.0 if family.meet(0, one) else one for one in (point.upper, lower))
        share = None if asked is None else size / family.largest
        design = replace(self, size=asked, share=share, value=value, bound=bound)
        matched = Match.of_units(sample, design, point.match.unit_weights[places])
        # For ATE, a unit without weight is still stood for.
        lost = np.flatnonzero(np.isin(places, point.match.reasons.index))
        return design._adopted(replace(matched, reasons=matched.reasons.loc[lost]))

    def describe(self, matched: Match) -> str:
        kept, others = self._kept_in_words(matched), self._nouns[1]
        size = f", at an effective sample size of at least {self.size:,g}" if self.size else ""
        weighted = f"the {others}"
        if self.estimand == "ATE":
            weighted, size = "each group towards the whole sample", size and f"{size} in all"
        aim = f"{kept}, and weighted {weighted} to minimise the {self._label}{size}."
        ties = "Of equally balanced weights, we sought those of the largest effective sample size."
        return self._described(matched, aim, ties)

    def notices(self, matched: Match) -> tuple[str, ...]:
        if self.value is None or self.bound is None:
            return ()
        # Beyond nine decimals a solver gives only its rounding.
        value, bound = (f"{round(one, 9) + 0.0:.4g}" for one in (self.value, self.bound))
        against = " between either group and the whole sample" if self.estimand == "ATE" else ""
        found = f"The weights bring the {self._label}{against} to {value}"
        if value == bound:
            return (f"{found}, which is proven to be the least possible.",)
        return (f"{found}; the least possible is proven to be at least {bound}.",)

    def confirm(self, matched: Match) -> None:
        super().confirm(matched)
        if size_of_matches(matched) < (self.size or 0) * (1 - 1e-8):
            fault = "The weights have a smaller effective size than "
            raise OptionError(fault, Option("size"), ".")

    def _without_gaps(self, family: Family, size: float, budget: Budget) -> Point | None:
        """For a linear measure, the most even weights that leave no gap, if they have this size."""
        if not self._is_linear or self.estimand == "ATE":
            return None
        program = ToleranceProgram(family.scope, self.minimised, "weights")
        matched, _ = program.solve(np.zeros(len(program.units)), budget)
        if matched is None or size_of_matches(matched) < size:
            return None
        return Point(0.0, family.value(matched), matched)

    def _for_population(self, family: Family, point: Point, size: float, budget: Budget) -> Point:
        """Count each unit's own sample weight. That costs size, which the solver must then add.

        Solving again afterwards would undo it, since the best weights follow the covariates alone.
        """
        scope, tried, solved = family.scope, size, point.match
        while (reached := size_of_matches(matched := scope.tilted(solved))) < size:
            if tried >= family.largest:
                raise OptionError(
                    "Weights that count the units' own sample weights reach an effective size of "
                    f"{floor(reached):,}. Lower ", Option("size"), " to that.",
                )  # fmt: skip
            tried = min(size_of_matches(solved) * size / reached * (1 + NARROW), family.largest)
            solved = family.solve(tried, budget.share(0.5)).match
        return Point(point.lower, family.value(matched), matched)

    def _among_equals(self, family: Weighted, point: Point, budget: Budget) -> Point:
        """The weights of the largest effective size that are as well balanced as these."""
        scope, sample = family.scope, family.scope.sample
        columns = [sample.treated, scope.stratum_of, *sample.balance.values.T]
        cells = Cells.of_equal([*columns, *sample.distance.values.T], np.ones(len(sample)))
        evened = scope.weighing(cells.mean(point.match.unit_weights)[cells.of_unit[scope.pool]])
        if (value := family.value(evened)) <= point.upper + EXACT * family.scale / 2:
            point = Point(point.lower, value, evened)
        wider = family.within(point.upper, point.match, NARROW, budget)[0]
        return replace(wider, lower=point.lower)


@strict
@showing("Finding the best weights")
def best(
    sample: Sample,
    measure: MeasureLike = "energy",
    *,
    size: float | None = None,
    estimand: str = "SATT",
    exact: Names | None = None,
    time_limit: float | None = None,
) -> Match:
    """The best-balanced weights. Of equally balanced ones, those of the largest effective size.

    Parameters
    ----------
    sample
        The units, with their covariates.
    measure
        Any measure that has a frontier over weights, by name or as an instance.
    size
        The least effective sample size, (Σw)²/Σw², of the weighted group. For ATE it is the sum of
        both groups'.
    estimand
        `"SATT"` or `"ATT"` keeps every treated unit and weights the controls; `"SATC"` or `"ATC"`
        swaps the groups. `"ATE"` weights each group towards the whole sample, and the worse of the
        two is the measure.
    exact
        Columns whose strata must have the same share of both groups' weight.
    time_limit
        Seconds, after which the best weights found are returned. By default the solver counts its
        work instead, and results do not depend on the machine.

    Returns
    -------
    Match
        Weights without pairs. Their measure is `design.value`, and none of their size or more go
        below `design.bound`. Under sample weights, each counts for its unit's own as a match does.

    Examples
    --------
    >>> import frontier, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> weighted = frontier.best(sample, "energy", size=200)
    >>> weighted.n_treated, round(weighted.effective_sizes[1])
    (185, 200)
    """
    chosen = resolve(measure)
    design = Weights(
        measure=chosen.name,
        measure_options=dict(vars(chosen)),
        size=size,
        estimand=estimand,  # type: ignore[arg-type]
        exact=exact,
        time_limit=time_limit,
    )
    return design.apply(sample)
