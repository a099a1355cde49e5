"""The outcomes of a censored time: a risk, a restricted mean and a hazard."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from fitness.toolkit import effective_size
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.outcome import ADDED_EVENTS, Linearised, Outcome, with_rare_events
from genmatch.outcomes.follow_up import FollowUp
from genmatch.outcomes.hazards import cox, mantel_haenszel
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError

N_ROUNDS = 10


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


class LogHazard(Outcome):
    """A group's marginal log hazard, up to a constant that all groups share.

    Cox's estimate for two groups solves exp(β) = ∫ w dΛ₁ / ∫ w dΛ₀, where 1/w is the sum over the groups
    of 1 / (number at risk × relative hazard). So a group's log hazard is log ∫ w dΛ: a smooth function of
    its curve. It is linearised at the curves that the model of the event gives the target, and the
    adjustment corrects that in one step. With more than two groups, w leaves out the relative hazards.
    With competing events, Λ is the hazard of any event less theirs, so their incidence enters too.
    """

    label, is_mean = "hazard ratio", False

    def __init__(self, follow_up: FollowUp) -> None:
        self.follow_up, self.name, self.known = follow_up, follow_up.event, follow_up.known
        self.is_influence = not follow_up.adjusts
        self.label = "cause-specific " * bool(follow_up.competing.any()) + self.label
        self._latest: tuple[MatchedGroups, Linearised] | None = None

    def linearised(self, groups: MatchedGroups) -> Linearised:
        unadjusted = self.unadjusted(groups)
        if self.is_influence:
            return unadjusted
        each = self.follow_up.risk_sets(groups)
        # Where everybody left has the event, the fitted hazards reflect only the groups' sizes.
        has_survivors = np.any([sets.at_risk > sets.n_ended for sets in each], axis=0)
        at_risk = np.array([sets.at_risk for sets in each]) * has_survivors
        curves, competing = self.follow_up.censoring.curves(groups.target)
        of_any = -np.diff(np.log(curves := curves.clip(1e-12)), prepend=0)
        # The curve's mean across each of its steps.
        free = curves * special.exprel(of_any)
        of_competing = np.diff(competing, prepend=0) / free
        hazards, totals = (of_any - of_competing).clip(0), np.ones(len(curves))
        # With more groups, relative hazards would put much weight on one group's last few units.
        for _ in range(N_ROUNDS if len(each) == 2 else 1):
            with np.errstate(divide="ignore"):
                weights = 1 / (1 / (at_risk * totals[:, None])).sum(axis=0)
            weights /= weights[0] or 1
            if not (totals := hazards @ weights).all():
                raise self._not_finite()
        steps = weights * of_competing / free
        slopes = np.diff(weights, append=0) / curves + steps + np.diff(steps, append=0) / 2
        slopes, if_competing = [slopes, np.diff(weights / free, append=0)] / totals[:, None]
        offsets = np.log(totals) - (slopes * curves + if_competing * competing).sum(axis=1)
        return Linearised(self.follow_up.censoring.transformed(slopes, if_competing), offsets)

    def unadjusted(self, groups: MatchedGroups) -> Linearised:
        if self._latest is None or self._latest[0] is not groups:
            each = self.follow_up.risk_sets(groups)
            self.follow_up.require_events(groups, each)
            if (fitted := cox(*each) if len(each) == 2 else mantel_haenszel(each)) is None:
                raise self._not_finite()
            self._latest = groups, Linearised.of_influence(groups, *fitted)
        return self._latest[1]

    def allowing_for_rarity(self, mean: Influenced, groups: MatchedGroups, code: int) -> Influenced:
        """Events carry the information, so they give the degrees of freedom."""
        events = groups.shares[code] * self.follow_up.events
        return replace(mean, weights=events / events.sum())

    def concerns(self, groups: MatchedGroups) -> Iterator[str]:
        return self.follow_up.concerns(groups, np.inf)

    def _not_finite(self) -> DataError:
        return DataError(
            f"All of one group's events in {self.name!r} come at or after the end of another "
            f"group's follow-up in {self.follow_up.time!r}, so the hazard ratio is not finite."
        )
