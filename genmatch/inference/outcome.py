"""`Outcome`: whatever is compared between groups, reduced to each group's mean of a value per unit.

To first order a quantile, an SD or a censored time's summary is the mean of a transformed outcome,
so one bias adjustment and one variance serve them all.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special

from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch_core.arrays import Flags, Floats

Link = Literal["difference", "ratio", "odds_ratio"]
# With fewer events or non-events in a group, in effective units, normal intervals fail.
FEW_EVENTS = 5
# A count of k rare events has the variance k plus this, so that 0 events still allow about 3.4.
ADDED_EVENTS = 3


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
