"""`Outcome`: whatever is compared between groups, reduced to each group's mean of a value per unit.

To first order a quantile, an SD or a censored time's summary is the mean of a transformed outcome,
so one bias adjustment and one variance serve them all.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from genmatch.data.columns import as_numbers
from genmatch.data.expressions import Source, column_of, name_of, term_of
from genmatch.data.sample import Sample
from genmatch.inference.groups import HoldsGroups, MatchedGroups, groups_of
from genmatch.inference.influence import Influenced
from genmatch.inference.subgroups import listed
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, OptionError, listing

Link = Literal["difference", "ratio", "odds_ratio"]
# With fewer events or non-events in a group, in effective units, normal intervals fail.
FEW_EVENTS = 5
# A count of k rare events has the variance k plus this, so that 0 events still allow about 3.4.
ADDED_EVENTS = 3
# Errors rest on powers of the outcome up to the sixth, which float64 must hold.
LARGEST = 1e50
Outcomes: TypeAlias = Source | Iterable[Source] | Mapping[Hashable, Source]


class Linearised(NamedTuple):
    """A group's quantity is its offset plus its mean of `values`, which are NaN where unknown."""

    values: Floats
    offsets: Floats

    @classmethod
    def of_influence(cls, groups: MatchedGroups, estimates: Floats, influence: Floats) -> Self:
        """From each group's estimate, and each matched unit's influence on its own group's."""
        shares = groups.shares.sum(axis=0)
        values = influence / np.where(shares > 0, shares, np.nan)
        return cls(values, estimates - groups.members @ influence)


class Outcome(ABC):
    """One outcome in one data set."""

    name: Hashable
    label: str  # Its contrast's name. One that ends in "ratio" is a logarithm's.
    known: Flags
    link: Link = "difference"
    measured: Floats | None = None  # As it was recorded, if that is one number per unit
    is_mean = True  # A group's quantity is a mean that results can show.
    is_risk = False  # That mean lies in [0, 1].
    is_influence = False  # `linearised` gives influence values, which disjoint sets only add up.

    @abstractmethod
    def linearised(self, groups: MatchedGroups) -> Linearised:
        """Raise a `DataError` if these groups do not have the contrast."""

    def unadjusted(self, groups: MatchedGroups) -> Linearised | None:
        """The same without bias adjustment, where that is another."""
        return None

    @property
    def outliers(self) -> Flags:
        """The units from which no model learns."""
        return np.zeros(len(self.known), dtype=bool)

    def allowing_for_rarity(self, mean: Influenced, groups: MatchedGroups, code: int) -> Influenced:
        """A group's mean, whose variance allows for events that the sample may have missed."""
        return mean

    def concerns(self, groups: MatchedGroups) -> Iterator[str]:
        yield from ()

    def linked(self, means: Floats) -> tuple[Floats, Floats]:
        """Means on the scale where they are subtracted, and their derivatives."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.link == "ratio":
                return np.log(means), 1 / means
            if self.link == "odds_ratio":
                return special.logit(means), 1 / (means * (1 - means))
        return means, np.ones(len(means))


def with_rare_events(risk: Influenced, link: Link) -> Influenced:
    """A risk whose variance allows for the events that a small count may have missed."""
    if link == "odds_ratio":
        return risk
    # On the log scale a rare event's interval is wide enough already.
    rarity = max(2 * risk.value - 1, -1 if link == "difference" else 0)
    return risk.widened(ADDED_EVENTS * (rarity * risk.weights @ risk.weights) ** 2)


def named(outcomes: Outcomes) -> dict[Hashable, Source]:
    """Each outcome under the name that results give it."""
    if isinstance(outcomes, pd.DataFrame | Mapping):
        items = list(outcomes.items())
    else:
        items = [(name_of(one, f"outcome {at}"), one) for at, one in enumerate(listed(outcomes), 1)]
    if not items:
        raise OptionError(Option("outcomes"), " must name at least one outcome.")
    names = [name for name, _ in items]
    if not all(map(pd.api.types.is_hashable, names)):
        raise OptionError(Option("outcomes"), " must be columns, expressions or Series.")
    if repeated := {name for name in names if names.count(name) > 1}:
        raise OptionError(f"Several outcomes are named {listing(repeated)}. Give each once.")
    return dict(items)


def values_of(groups: MatchedGroups, source: Source, name: Hashable) -> Floats:
    return in_range(as_numbers(column_of(groups.sample, source, name)), name)


def require_outcome(groups: MatchedGroups, source: Source) -> None:
    """An outcome may use covariates, as a change score does, but not only those."""
    sample, constrained = groups.sample, groups.design.columns
    require_untimed(sample)
    if isinstance(source, pd.Series):
        return
    if (term := term_of(sample._data, source)) is None:
        require_later(sample, source, constrained)
    elif set(term.variables) <= {sample.treatment, *sample.variables, *constrained}:
        raise DataError(
            f"The outcome {source!r} uses only the treatment, covariates and constraints, so "
            "its difference is an imbalance and no effect. Name something measured later."
        )


def check_outcome(sample: Sample, outcome: Hashable, constrained: Iterable[Hashable]) -> Floats:
    """The units' outcomes, NaN where missing. A column that shapes the design is refused."""
    require_untimed(sample)
    column = sample.column(outcome)
    require_later(sample, outcome, constrained)
    return in_range(as_numbers(column), outcome)


def require_untimed(sample: Sample) -> None:
    """Refuse an outcome that would ignore when treatment started."""
    if sample.timing and (sample.exact or sample.windows):
        raise DataError(sample.timing.analysis)


def require_later(sample: Sample, outcome: Hashable, constrained: Iterable[Hashable]) -> None:
    if outcome == sample.treatment:
        raise DataError(f"The outcome {outcome!r} is the treatment. Name another column.")
    if outcome in (*sample.variables, *constrained):
        raise DataError(
            f"The outcome {outcome!r} is among the covariates or constraints, and balancing it "
            "would hide the effect. Remove it from them."
        )


def in_range(values: Floats, outcome: Hashable) -> Floats:
    size = np.nanmax(np.abs(values), initial=0)
    if size and not 1 / LARGEST < size < LARGEST:
        raise DataError(
            f"The outcome {outcome!r} reaches a size of {size:.3g}, at which its variance cannot be "
            "computed. Change its units, or if that is a code for a missing value, make it missing."
        )
    return values


def is_zero_or_one(outcome: Floats) -> bool:
    """Whether every known outcome is, matched or not: models learn from them all."""
    return bool(np.isin(outcome[~np.isnan(outcome)], (0, 1)).all())


def outcome_values(
    matched: Match | HoldsGroups | MatchedGroups, outcome: Hashable, needed: Flags | None = None
) -> Floats:
    """An outcome that must be observed for the `needed` units, by default the matched ones."""
    groups = MatchedGroups.of(matched) if isinstance(matched, Match) else groups_of(matched)
    values = check_outcome(groups.sample, outcome, groups.design.columns)
    kind = "matched units" if needed is None else "of the units needed"
    if (missing := np.isnan(values) & (groups.weights > 0 if needed is None else needed)).any():
        fault = f"The outcome {outcome!r} is missing for {missing.sum()} {kind} ({groups.count(missing)})"
        way_out = "Impute it, or match again without the rows that lack it: "
        raise DataError(f"{fault}. {way_out}", Option("require", outcome), ".")
    return values
