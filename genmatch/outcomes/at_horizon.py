"""The outcomes of a censored time that are areas under its curve: a risk and a restricted mean."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fitness.toolkit import effective_size
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.outcome import ADDED_EVENTS, Linearised, Outcome, with_rare_events
from genmatch.outcomes.follow_up import FollowUp
from genmatch_core.arrays import Floats


class AtHorizon(Outcome):
    """`origin` plus the sum over the times of the chance of no event, times `widths`."""

    origin: float
    widths: Floats
    event_square: float  # The mean square of what one event changes

    def __init__(self, follow_up: FollowUp, horizon: float) -> None:
        self.follow_up, self.horizon, self.known = follow_up, horizon, follow_up.known
        self.name, self.is_influence = f"{follow_up.event} by {horizon:g}", not follow_up.adjusts

    def linearised(self, groups: MatchedGroups) -> Linearised:
        self.follow_up.require_followed(groups, self.horizon)
        if self.is_influence:
            return self.unadjusted(groups)
        return Linearised(self._transformed, np.zeros(len(groups.levels)))

    def unadjusted(self, groups: MatchedGroups) -> Linearised:
        """Kaplan and Meier's estimate, or with competing events Aalen and Johansen's."""
        areas = [sets.area(self.widths) for sets in self.follow_up.risk_sets(groups)]
        values, influences = map(np.array, zip(*areas, strict=True))
        return Linearised.of_influence(groups, self.origin + values, influences.sum(axis=0))

    def allowing_for_rarity(self, mean: Influenced, groups: MatchedGroups, code: int) -> Influenced:
        if self.is_risk:
            return with_rare_events(mean, self.link)
        if not self.follow_up.has_few_events(groups.shares[code], self.horizon):
            return mean
        size = effective_size(groups.shares[code])
        return mean.widened(ADDED_EVENTS * self.event_square / size**2)

    def concerns(self, groups: MatchedGroups) -> Iterator[str]:
        return self.follow_up.concerns(groups, self.horizon)

    @cached_property
    def _transformed(self) -> Floats:
        widths = np.tile(self.widths, (len(self.follow_up.groups.levels), 1))
        return self.origin + self.follow_up.censoring.transformed(widths, widths)


class Risk(AtHorizon):
    label, origin, event_square = "risk difference", 1.0, 1.0

    def __init__(self, follow_up: FollowUp, horizon: float) -> None:
        super().__init__(follow_up, horizon)
        self.is_risk = follow_up.adjusts
        self.widths = -1.0 * (np.arange(len(follow_up.times)) == follow_up.slot_of(horizon))


class RestrictedMean(AtHorizon):
    label, origin = "difference in restricted mean time", 0.0

    def __init__(self, follow_up: FollowUp, horizon: float) -> None:
        super().__init__(follow_up, horizon)
        self.event_square = horizon**2 / 3
        self.widths = np.diff(np.minimum(follow_up.times, horizon), append=horizon)
