"""One data set's times to an event, and their outcomes: a risk, a restricted mean and a hazard."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from fitness.toolkit import effective_size
from genmatch.data.columns import as_numbers, require_rows
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.data.rounding import as_decimals
from genmatch.data.timing import Cohort
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.means import Predictors
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import (
    ADDED_EVENTS,
    FEW_EVENTS,
    Linearised,
    Outcome,
    require_outcome,
    values_of,
    with_rare_events,
)
from genmatch.inference.subgroups import Subgroups
from genmatch.outcomes.censoring import Censoring
from genmatch.outcomes.hazards import RiskSets, cox, mantel_haenszel
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Advice, DataError, Option

FEW_AT_RISK = 10
# By default the horizon leaves each group this share of its weight at risk.
LEAST_AT_RISK = 0.1
# Times that differ by less than this share of the mean time differ only by rounding.
SAME_TIME = 1.5e-8
N_ROUNDS = 10


class FollowUp:
    """The distinct `times`, from 0, and among them each unit's `firsts` and last `slots` at risk."""

    def __init__(
        self, groups: MatchedGroups, options: EstimateOptions, *, time: Source, event: Source,
        competing: Source, entry: Source,
    ) -> None:  # fmt: skip
        self.time, self.event = name_of(time, "time"), name_of(event, "event")
        self.groups, self.options, sample = groups, options, groups.sample
        self.adjusts, is_seen = options.adjustment != "none", np.ones(len(sample), dtype=bool)
        if isinstance(cohort := sample.timing, Cohort):
            column = pd.Series(cohort.ends[sample.rows] - sample.balance.values[:, -1], sample.ids)
            self.time, self.is_duration = "time since the index date", cohort.in_days
            is_seen = ~cohort.is_censored[sample.rows]
        else:
            require_outcome(groups, time)
            column = column_of(sample, time, self.time)
            self.is_duration = pd.api.types.is_timedelta64_dtype(column)
        durations, events = self._times(column, self.time, "time"), self._events(event, self.event)
        others = entries = np.zeros_like(events)
        if competing is not None:
            others = self._events(competing, name := name_of(competing, "competing"))
            self._refuse(name, others, events * others > 0, f"0 where {self.event!r} is 1")
        entered = name_of(entry, "entry")
        if entry is not None:
            entries = self._times(column_of(sample, entry, entered), entered, "entry")
        self.known = ~np.isnan(durations + events + others + entries)
        self.events, self.competing = self.known & is_seen & (np.array([events, others]) == 1)
        is_late = self.known & (entries > 0)
        listed = np.concatenate([[0], durations[self.known], entries[is_late]])
        distinct, places = np.unique(listed, return_inverse=True)
        self.tolerance = SAME_TIME * distinct.mean()
        is_new = np.diff(distinct, prepend=-np.inf) > self.tolerance
        self.times, places = distinct[is_new], (is_new.cumsum() - 1)[places[1:]]
        self.slots, self.firsts = np.zeros((2, len(events)), dtype=np.int64)
        self.slots[self.known], self.firsts[is_late] = np.split(places, [self.known.sum()])
        self.firsts += is_late
        self._refuse(entered, entries, self.firsts > self.slots, f"times before {self.time!r}")
        self.whole = self.risk_sets(groups)
        self.require_events(groups, self.whole)
        if groups.sizes.min() < 2:
            raise DataError("A group has only one matched unit, so its curve has no error.")

    def risk_sets(self, groups: MatchedGroups) -> list[RiskSets]:
        followed = self.times, self.firsts, self.slots, self.events, self.competing
        return [RiskSets(*followed, row) for row in groups.weights * groups.members]

    @cached_property
    def predictors(self) -> Predictors:
        return Predictors(Subgroups(self.groups), self.options.seed)

    @cached_property
    def censoring(self) -> Censoring:
        inputs, codes = self.predictors.inputs, self.groups.codes
        return Censoring(inputs, codes, self.known, self.slots, self.events, self.competing)

    @property
    def usual_horizon(self) -> float:
        is_followed = [sets.at_risk >= LEAST_AT_RISK * sets.at_risk.max() for sets in self.whole]
        if not len(times := self.times[np.all(is_followed, axis=0)]):
            raise DataError("The groups are hardly ever at risk together. Match on their entry.")
        return float(times[-1])

    def slot_of(self, time: float | Floats) -> Floats:
        """The place of the last time that is no later."""
        return self.times.searchsorted(time + self.tolerance, "right") - 1

    def require_events(self, groups: MatchedGroups, each: list[RiskSets]) -> None:
        for code, sets in enumerate(each):
            if not sets.events.any():
                raise DataError(
                    f"None of the {groups.sizes[code]:,} matched {groups.noun(code)} has an event "
                    f"in {self.event!r}, so their hazard cannot be compared. For the risk alone, "
                    "estimate the effect on that column."
                )

    def require_followed(self, groups: MatchedGroups, horizon: float) -> None:
        lasts = [self.times[self.slots[shares > 0].max()] for shares in groups.shares]
        if horizon > min(lasts) + self.tolerance:
            raise DataError(
                Option("horizon", horizon), " is past the follow-up of the matched "
                f"{groups.noun(int(np.argmin(lasts)))}. Choose at most {min(lasts):.15g}, their "
                f"last time in {self.time!r}.",
            )  # fmt: skip

    def has_few_events(self, weights: Floats, horizon: float) -> bool:
        weights = weights[self.events & (self.slots <= self.slot_of(horizon)) & (weights > 0)]
        return not len(weights) or effective_size(weights) < FEW_EVENTS

    def concerns(self, groups: MatchedGroups, horizon: float) -> Iterator[str]:
        cohort = groups.sample.timing
        if isinstance(cohort, Cohort) and cohort.is_censored.any() and not self.adjusts:
            yield Advice(
                "Without bias adjustment, estimates in risk sets are biased if the controls who are "
                "censored at onset differ in risk. Leave out ", Option("bias_adjust", False), ".",
            )  # fmt: skip
        for code, shares in enumerate(groups.shares):
            noun = groups.noun(code)
            if self.has_few_events(shares, horizon):
                yield f"The {noun} have fewer than {FEW_EVENTS} events, in effective units."
            followed = shares[(self.times[self.slots] >= horizon - self.tolerance) & (shares > 0)]
            if len(followed) and effective_size(followed) < FEW_AT_RISK:
                yield (
                    f"Fewer than {FEW_AT_RISK} {noun}, in effective units, are followed to the "
                    "horizon, so the interval may be too narrow. Choose an earlier one."
                )
            earliest = self.slots[self.events & (groups.weights > 0)].min()
            if self.firsts.any() and (shares[self.firsts <= earliest] > 0).sum() < FEW_AT_RISK:
                yield (
                    f"Fewer than {FEW_AT_RISK} {noun} have entered by the first event, so their curve "
                    "starts unsteadily. Count from a later time, among those still at risk then."
                )

    def _times(self, column: pd.Series, name: Hashable, option: str) -> Floats:
        if pd.api.types.is_datetime64_any_dtype(column):
            raise DataError(
                f"{name!r} holds dates, and ", Option(option), " needs the time since follow-up "
                "began. Subtract its start, as in ", Option(option, f"{name} - start"), ".",
            )  # fmt: skip
        times = as_numbers(column)
        lacking = np.isnan(times) & (self.groups.weights > 0)
        self._refuse(name, times, lacking, "a time for every matched unit")
        self._refuse(name, times, times < 0, "times of at least 0")
        # A single-precision 0.3 must be the 0.3 of a horizon.
        return as_decimals(times) if column.dtype in (np.float32, pd.Float32Dtype()) else times

    def _events(self, source: Source, name: Hashable) -> Floats:
        require_outcome(self.groups, source)
        events = values_of(self.groups, source, name)
        lacking = np.isnan(events) & (self.groups.weights > 0)
        self._refuse(name, events, lacking, "0 or 1 for every matched unit")
        self._refuse(name, events, np.abs(events * (events - 1)) > 0, "1 for an event, or else 0")
        return events

    def _refuse(self, name: Hashable, values: Floats, wrong: Flags, needed: str) -> None:
        column = pd.Series(values, self.groups.sample.ids)
        way_out = " Mend such rows, or leave them out before matching."
        require_rows(column, wrong, f"{name!r} must hold {needed}", way_out)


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
        each = self.follow_up.risk_sets(groups)
        self.follow_up.require_events(groups, each)
        if (fitted := cox(*each) if len(each) == 2 else mantel_haenszel(each)) is None:
            raise self._not_finite()
        return Linearised.of_influence(groups, *fitted)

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
