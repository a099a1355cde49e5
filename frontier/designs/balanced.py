"""What the designs that solve for balance directly have in common."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np
import pandas as pd

from frontier.family import Form, Scope
from frontier.measures.covariates import KSStatistics, MeanDifferences, StandardisedDifferences
from frontier.optimised.weighted import Weighted
from frontier.problem import FrontierProblem, Solved
from genmatch import Match, MatchOptions, Sample
from genmatch.toolkit.data import require_no_windows
from genmatch.toolkit.designs import Names, announced, in_words, tie_ranks
from genmatch_core.arrays import Ints
from genmatch_core.budgets import Budget
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import as_list, require_non_negative

LINEAR = (StandardisedDifferences, MeanDifferences, KSStatistics)
WORK = 8.0
# The search along a frontier ends when it has bracketed a size to within this share.
NARROW = 1e-3
IN_PROPORTION = (
    "So that both groups stand for the population, each weight was made proportional to the unit's "
    "sample weight, over the sample weight that its covariates predict."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Balanced(Solved):
    """Its `findings` are the fields that hold what the solver proved on one sample, not options."""

    solves_for_balance = True
    findings: ClassVar[tuple[str, ...]]

    exact: Names | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "exact", as_list(self.exact) or None)
        if self.time_limit is not None:
            require_non_negative("time_limit", self.time_limit)

    def __eq__(self, other: object) -> bool:
        blank = dict.fromkeys(self.findings)
        return (
            isinstance(other, type(self))
            and self.to_json()["options"] | blank == other.to_json()["options"] | blank
        )

    @property
    def options(self) -> MatchOptions:
        return MatchOptions(estimand=self.estimand, exact=self.exact)

    @property
    def _is_linear(self) -> bool:
        measure = self.minimised
        return isinstance(measure, LINEAR) and not measure.of_mean

    @property
    def _label(self) -> str:
        """The measure in words."""
        options = self.measure_options
        mean = "mean " if options.get("aggregate") == "mean" else ""
        for kind in LINEAR:
            if self.measure == kind.name:
                pooled = " (in pooled SDs)" if options.get("denominator") == "pooled" else ""
                return f"{mean or 'largest '}{kind.fitness.label}{pooled}"
        return f"{mean}{self.measure.replace('_', ' ')} measure of imbalance"

    def _described(self, matched: Match, aim: str, *details: str) -> str:
        """The methods paragraph: the aim, any strata, the details, and what was proved."""
        if self.exact:
            aim += f" Each stratum of {in_words(self.columns)} had the same share of both groups."
        weighted = [IN_PROPORTION] if self._counts_own_weights(matched.sample) else []
        return " ".join([aim, *details, *weighted, *self.notices(matched)])

    def _scope(self, sample: Sample) -> Scope:
        require_no_windows(sample)
        return Scope.of(sample, self.estimand, within=self)

    def _frontier(self, sample: Sample, budget: Budget) -> Weighted:
        """The measure's frontier over weights."""
        if Form.WEIGHTS not in self.minimised.forms:
            raise OptionError(
                f"{self.measure} is not a function of weights, so no weights minimise it. Name "
                "another ", Option("measure"), ", such as energy or smd.",
            )  # fmt: skip
        problem = FrontierProblem.of(
            sample, self.minimised, self.estimand, Form.WEIGHTS, False, self.confining
        )
        problem.require_time([1], budget)
        return cast(Weighted, problem.family)

    def _adopted(self, matched: Match) -> Match:
        """A solver's matching as this design's, which warns if it lost focal units."""
        sample, lost = matched.sample, matched.reasons.index
        is_alone = ~self._scope(sample).units[lost]
        reasons = np.where(is_alone, "its stratum lacks the other group", "left out for balance")
        return announced(replace(matched, design=self, reasons=pd.Series(reasons, lost, object)))

    def _counts_own_weights(self, sample: Sample) -> bool:
        return self._scope(sample).factors is not None

    def _kept_in_words(self, matched: Match) -> str:
        needed = "both groups" if self.estimand == "ATE" else self._nouns[1]
        where = f" whose stratum held {needed}" if len(matched.reasons) else ""
        return f"We kept all {self._nouns[0]}{where}"


def in_fixed_order(sample: Sample) -> tuple[Sample, Ints]:
    """The units in an order of their own, and each one's place in it.

    Rounding follows the order of a sum, and an iterative solver magnifies it. A sample with a
    score stays as it is, since the score would be fitted again.
    """
    if sample.propensity is not None:
        return sample, np.arange(len(sample))
    ranks = tie_ranks(sample)
    return sample.subsample(np.argsort(ranks)), ranks
