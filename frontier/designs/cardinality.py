"""The largest sample within a tolerance."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from math import ceil, floor, log10
from typing import NoReturn, Self, TypeAlias

import numpy as np
import pandas as pd

from fitness.toolkit import Estimand, in_name_order, name_of
from frontier.cardinality import pairs
from frontier.cardinality.tolerance import Kind, ToleranceProgram
from frontier.designs.balanced import LINEAR, NARROW, WORK, Balanced, in_fixed_order
from frontier.distance.geometry import Geometry
from frontier.family import EXACT, Form
from frontier.measures.covariates import MeanDifferences
from frontier.measures.registry import REGISTERED, MeasureLike, resolve
from genmatch import Match, MatchOptions, Sample, register_design
from genmatch.toolkit.data import require_sample
from genmatch.toolkit.designs import Names, covariates_in_words, in_words
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget
from genmatch_core.errors import DataError, MatchingError, Option, OptionError, unknown_name
from genmatch_core.options import require_choice, require_flag, require_non_negative, strict
from genmatch_core.progress import showing
from genmatch_core.storage import Json

Tolerance: TypeAlias = float | Mapping[Hashable, float] | pd.Series | None

USUAL_SMD = 0.05
# A statistic may pass its tolerance by this share of its natural scale, which is rounding.
ROUNDING = 1e-11


@register_design
@dataclass(frozen=True, kw_only=True, eq=False)
class Cardinality(Balanced):
    """The design of `largest`. It takes that function's estimands, and holds ATT or ATC.

    Attributes
    ----------
    paired
        Whether focal units may be dropped, with as many others kept and paired to them.
    bound
        A size that no sample within the tolerance exceeds: the number of pairs, the number of the
        other group, or its effective size.
    """

    name = "cardinality"
    findings = ("bound",)

    estimand: Estimand = None  # type: ignore[assignment]
    measure: str = "smd"
    at_most: Tolerance = None
    weighted: bool = False
    paired: bool = False
    bound: float | None = None

    def __post_init__(self) -> None:
        require_flag("weighted", self.weighted)
        asked: str | None = self.estimand
        if asked is None:
            asked = "SATT" if self.weighted else "FSATT"
        require_choice("estimand", asked, ("FSATT", "SATT", "FSATC", "SATC", "ATT", "ATC"))
        object.__setattr__(self, "estimand", asked[-3:])
        object.__setattr__(self, "paired", self.paired or asked.startswith("F"))
        object.__setattr__(self, "at_most", self._checked_tolerance())
        super().__post_init__()
        if self.paired and self.weighted:
            raise OptionError(
                Option("weighted", True), f" keeps all {self._nouns[0]}, so it needs ",
                Option("estimand", f"S{self.estimand}"), ".",
            )  # fmt: skip

    @property
    def options(self) -> MatchOptions:
        return replace(super().options, replace=not self.paired)

    @property
    def tolerance(self) -> Tolerance:
        return self.at_most

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        budget = Budget.of(self.time_limit, WORK)
        if not self._is_linear:
            return self._along_frontier(sample, budget)
        if not self.weighted:
            self._require_equal_weights(sample)
        form: Kind = "weights" if self.weighted else "pairs" if self.paired else "subsets"
        scope, tolerances = self._scope(sample), self._tolerances(sample)
        program = ToleranceProgram(scope, self.minimised, form)
        chosen, bound = program.solve(tolerances, budget)
        if chosen is None:
            # A user's time limit also covers the search for what is possible.
            further = budget if budget.is_timed else Budget.of(None, WORK / 2)
            least, reached, chosen = program.least_tolerance(tolerances, further)
            if chosen is None or bound < 1 or reached > tolerances.min():
                self._refuse(
                    bound < 1, max(least, tolerances.min()) if bound < 1 else least, reached
                )
        design = replace(self, bound=bound)
        if not self.paired:
            return design._adopted(chosen)
        focal, others = (one[chosen.unit_weights[one] > 0] for one in (scope.focal, scope.pool))
        partners = pairs.pair_up(Geometry.plain(sample), focal, others, scope.stratum_of)
        return design._adopted(Match.of_pairs(sample, design, focal, partners))

    def confirm(self, matched: Match) -> None:
        super().confirm(matched)
        if self.measure not in REGISTERED:
            return
        sample, measure = matched.sample, self.minimised
        if isinstance(measure, LINEAR) and not measure.of_mean:
            covariates = in_name_order(sample.to_balance(matched.requested_estimand))
            gaps = measure.by_term(matched, covariates)
            scale = covariates.focal_sd if isinstance(measure, MeanDifferences) else 1.0
            holds = (gaps <= self._tolerances(sample) + ROUNDING * scale).all()
        else:
            family = self._frontier(sample, Budget.of(None, WORK))
            holds = family.meet(self.at_most, family.value(matched))
        if holds:
            return
        if matched.design.refined_from and (refined_on := matched.design.optimised):
            raise OptionError(
                f"Refining on {name_of(refined_on)} would break the matching's tolerance on "
                f"{self.measure}, ", Option("at_most", self.at_most), ". Leave it unrefined, or solve "
                "again with a tolerance on the balance that you want.",
            )  # fmt: skip
        raise MatchingError(
            f"The matching breaks its tolerance on {self.measure}, so it is not returned. This is a "
            "fault in genmatch. Please report it."
        )

    def describe(self, matched: Match) -> str:
        focal, others = self._nouns
        sought = f"the most {others}, equally weighted"
        if self.weighted:
            sought = f"the weights of the {others} with the largest effective sample size"
        action = f"{self._kept_in_words(matched)}, and sought {sought}"
        if self.paired:
            action = (
                f"We used cardinality matching: we sought the most {focal}, and as many {others}"
            )
        if isinstance(self.at_most, Mapping):
            limit = in_words(f"{width:g} on {name}" for name, width in self.at_most.items())
        else:
            limit = f"{self.at_most:g}"
        aim = f"{action}, for which the {self._label} was at most {limit}."
        pairing = f" {self._pairing_in_words(matched)}" if self.paired else ""
        return self._described(matched, aim) + pairing

    def notices(self, matched: Match) -> tuple[str, ...]:
        if self.bound is None:
            return ()
        side = int(self.estimand == "ATT")
        if self.weighted:
            size, bound = matched.effective_sizes[side], ceil(10 * self.bound - 1e-6) / 10
            found = f"The weighted {self._nouns[1]} have an effective size of {size:,.1f}"
            is_largest = size >= self.bound * (1 - 1e-6)
        else:
            size, bound = (matched.n_treated, matched.n_controls)[side], int(self.bound)
            found = f"The sample has {size:,} {'pairs' if self.paired else self._nouns[1]}"
            is_largest = size >= bound
        if is_largest:
            return (f"{found}, which is proven to be the most within the tolerance.",)
        return (f"{found}; the most within the tolerance is proven to be at most {bound:,}.",)

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        # JSON holds infinity as text.
        if isinstance(widths := options["at_most"], Mapping):
            options = options | {"at_most": {name: float(one) for name, one in widths.items()}}
        return cls(**options)

    def _checked_tolerance(self) -> Tolerance:
        if self.at_most is None:
            if self.measure != "smd":
                fault = f"{self.measure} has no usual tolerance."
                raise OptionError(fault, " Pass ", Option("at_most"), ".")
            return USUAL_SMD
        if isinstance(self.at_most, Mapping | pd.Series):
            widths = dict(self.at_most)
            for name, width in widths.items():
                if not np.array_equal(width, np.inf):
                    require_non_negative("at_most", width, of=f" for {name!r}")
            if any(width < np.inf for width in widths.values()):
                return {name: float(width) for name, width in widths.items()}
        elif not np.array_equal(self.at_most, np.inf):
            require_non_negative("at_most", self.at_most)
            return float(self.at_most)
        raise OptionError(Option("at_most"), " must give some balance term a finite tolerance.")

    def _tolerances(self, sample: Sample) -> Floats:
        """By balance term, in order of name. Those that a mapping leaves out have none."""
        terms = sample.balance
        if not isinstance(self.at_most, Mapping):
            return np.full(len(terms.names), self.at_most)
        tolerances = np.full(len(terms.names), np.inf)
        # A level's own tolerance overrides its category's, whichever comes first.
        for name in sorted(self.at_most, key=lambda one: str(one) in terms.names):
            if not (found := terms.find(name)):
                raise unknown_name("at_most", name, "balance term", [*terms.sources, *terms.names])
            tolerances[found] = self.at_most[name]
        return tolerances[np.argsort(terms.names)]

    def _require_equal_weights(self, sample: Sample) -> None:
        focal = sample.to_balance(self.estimand).focal
        groups = [~focal, focal] if self.paired or self.exact else [~focal]
        if any(np.ptp(sample.weights[group]) > 0 for group in groups):
            raise OptionError(
                "The largest subset counts its units equally, but their sample weights differ. Pass ",
                Option("weighted", True), ".",
            )  # fmt: skip

    def _along_frontier(self, sample: Sample, budget: Budget) -> Match:
        measure = self.minimised
        if not self.weighted:
            can_weigh = Form.WEIGHTS in measure.forms
            raise OptionError(
                f"The largest subset is solved for the largest smd, mean_difference or ks. The "
                f"{measure.label} frontier of subsets can fall as well as rise, so halving along it "
                "proves nothing. ",
                *(("Pass ", Option("weighted", True), ", or read") if can_weigh else ("Read",)),
                " the sizes from its frontier.",
            )  # fmt: skip
        if not isinstance(self.at_most, float):
            raise OptionError(Option("at_most"), f" must be one number for the {measure.label}.")
        if self._counts_own_weights(sample):
            raise OptionError(
                f"The largest weights within a tolerance on {measure.label} would ignore the sample "
                f"weights of the {self._nouns[1]}, and bias the effect. Pass ", Option("measure", "ks"),
                " or smd, or use ", Option("design", "weights", python="frontier.best"), ".",
            )  # fmt: skip
        ordered, places = in_fixed_order(sample)
        family = self._frontier(ordered, budget)
        point, level = family.solve(1, budget.share(0.3)), self.at_most + EXACT * family.scale / 2
        if point.upper > level:
            self._refuse(point.lower > level, point.lower, point.upper)
        point, bound = family.within(self.at_most, point.match, NARROW, budget)
        design = replace(self, bound=bound)
        return design._adopted(Match.of_units(sample, design, point.match.unit_weights[places]))

    def _refuse(self, is_proven: bool, least: float, reached: float) -> NoReturn:
        kind = "weights" if self.weighted else "pairs" if self.paired else self._nouns[1]
        fault = "No choice of {} meets " if is_proven else "The solver stopped before any {} met "
        tolerance = Option("at_most", self.at_most)
        parts: list[str | Option] = [fault.format(kind), tolerance, f" on {self.measure}."]
        if reached < np.inf:
            digits = 3 - floor(log10(reached or 1))
            enough = ceil(reached * 10**digits + 1e-6) / 10**digits
            best = "is" if reached - least <= 2e-3 * reached else f"is between {least:.4g} and"
            possible = f" The best balance possible {best} {enough:g}."
            parts += [possible, " Pass ", Option("at_most", enough)]
        elif is_proven and self.exact and not (self.weighted or self.paired):
            parts += [
                f" Equally weighted {kind} can give each stratum its share only at some sizes, and "
                "may have none. Name fewer columns in ", Option("exact"),
            ]  # fmt: skip
        else:
            parts += [" Pass a wider tolerance"]
        if not is_proven:
            parts += [", or a longer ", Option("time_limit")]
        if not (self.weighted or self.paired):
            pruning = Option("estimand", f"FS{self.estimand}")
            parts += [", or try ", Option("weighted", True), " or ", pruning]
        raise DataError(*parts, ".")

    def _pairing_in_words(self, matched: Match) -> str:
        sample = matched.sample
        kept = self._scope(sample).stratum_of[sample.treated & (matched.unit_weights > 0)]
        where = " within strata" if self.exact else ""
        distance = f"total Mahalanobis distance on {covariates_in_words(sample)}"
        if np.bincount(kept).max() <= pairs.MOST_EXACT:
            return f"We then paired them{where}, at the least {distance}."
        return (
            f"We then paired them{where}, minimising the {distance} within blocks of at most "
            f"{pairs.BLOCK:,} pairs, so the total may not be the least possible."
        )


@strict
@showing("Finding the largest sample")
def largest(
    sample: Sample,
    measure: MeasureLike = "smd",
    *,
    at_most: Tolerance = None,
    estimand: str | None = None,
    weighted: bool = False,
    exact: Names | None = None,
    time_limit: float | None = None,
) -> Match:
    """The largest sample whose balance is within a tolerance, with a proven bound on its size.

    Only the measure is held, and matched units need not be close. Where the outcome is curved in
    the covariates, a smaller sample of close pairs can give the more accurate effect.

    Parameters
    ----------
    sample
        The units, with their covariates.
    measure
        `"smd"`, `"mean_difference"` or `"ks"`. With `weighted`, any measure that has a frontier
        over weights.
    at_most
        The tolerance, which for `"smd"` is 0.05 by default. For the three measures above it holds
        on every balance term, or is a dict that limits only the terms that it names.
    estimand
        `"FSATT"`, the default, is cardinality matching: the most treated units and as many
        controls, which are then paired. `"SATT"`, the default with `weighted`, keeps every treated
        unit and the most controls. `"FSATC"` and `"SATC"` swap the groups.
    weighted
        Choose the weights of the largest effective sample size, not a subset. Under sample weights
        they are the most even multiples of w / E[w | covariates], and the measure is one of the three.
    exact
        Columns whose strata must have the same share of both groups. Pairs stay within them.
    time_limit
        Seconds in which to choose the units, after which the largest sample found is returned. By
        default the solver counts its work instead, and results do not depend on the machine.

    Returns
    -------
    Match
        The sample. No sample within the tolerance is larger than its `design.bound`.

    Examples
    --------
    >>> import frontier, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = frontier.largest(sample, "smd", at_most=0.05)
    >>> len(matched.pairs), matched.design.bound
    (185, 185)
    """
    chosen = resolve(measure)
    design = Cardinality(
        measure=chosen.name,
        measure_options=dict(vars(chosen)),
        at_most=at_most,
        estimand=estimand,  # type: ignore[arg-type]
        weighted=weighted,
        exact=exact,
        time_limit=time_limit,
    )
    return design.apply(sample)
