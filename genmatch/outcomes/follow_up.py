"""One data set's times to an event: reading and checking them, and what their outcomes share."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size
from genmatch.data.columns import as_numbers, require_rows
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.data.timing import Cohort
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import FEW_EVENTS
from genmatch.inference.predictors import Predictors
from genmatch.inference.reading import require_outcome, values_of
from genmatch.inference.subgroups import Subgroups
from genmatch.outcomes.censoring import Censoring
from genmatch.outcomes.hazards import RiskSets
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

FEW_AT_RISK = 10
# By default the horizon leaves each group this share of its weight at risk.
LEAST_AT_RISK = 0.1
# Times that differ by less than this share of the mean time differ only by rounding.
SAME_TIME = 1.5e-8


class TimeSources(NamedTuple):
    """What `survival` was told to read."""

    time: Source
    event: Source
    competing: Source = None
    entry: Source = None


class FollowUp:
    """The distinct `times`, from 0, and among them each unit's `firsts` and last `slots` at risk."""

    def __init__(
        self, groups: MatchedGroups, sources: TimeSources, options: EstimateOptions
    ) -> None:
        self.time, self.event, *names = map(name_of, sources, sources._fields)
        self.groups, self.options, sample = groups, options, groups.sample
        self.adjusts, is_seen = options.adjustment != "none", np.ones(len(sample), dtype=bool)
        if isinstance(cohort := sample.timing, Cohort):
            column = pd.Series(cohort.ends[sample.rows] - sample.balance.values[:, -1], sample.ids)
            self.time, self.is_duration = "time since the index date", cohort.in_days
            is_seen = ~cohort.is_censored[sample.rows]
        else:
            require_outcome(groups, sources.time)
            column = column_of(sample, sources.time, self.time)
            self.is_duration = pd.api.types.is_timedelta64_dtype(column)
        durations = self._checked(_durations(column, "time"), self.time)
        events = self._events(sources.event, self.event)
        competing = entries = np.zeros_like(events)
        if sources.competing is not None:
            competing = self._events(sources.competing, names[0])
            are_both = events * competing > 0
            self._refuse(names[0], competing, are_both, f"0 where {self.event!r} is 1")
        if sources.entry is not None:
            column = column_of(sample, sources.entry, names[1])
            entries = self._checked(_durations(column, "entry"), names[1])
        self.known = ~np.isnan(durations + events + competing + entries)
        self.events, self.competing = self.known & is_seen & (np.array([events, competing]) == 1)
        is_late = self.known & (entries > 0)
        listed = np.concatenate([[0], durations[self.known], entries[is_late]])
        distinct, places = np.unique(listed, return_inverse=True)
        self.tolerance = SAME_TIME * distinct.mean()
        is_new = np.diff(distinct, prepend=-np.inf) > self.tolerance
        self.times, places = distinct[is_new], (is_new.cumsum() - 1)[places[1:]]
        self.slots, self.firsts = np.zeros((2, len(events)), dtype=np.int64)
        self.slots[self.known], self.firsts[is_late] = np.split(places, [self.known.sum()])
        self.firsts += is_late
        self._refuse(names[1], entries, self.firsts > self.slots, f"times before {self.time!r}")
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

    def _checked(self, times: Floats, name: Hashable) -> Floats:
        lacking = np.isnan(times) & (self.groups.weights > 0)
        self._refuse(name, times, lacking, "a time for every matched unit")
        self._refuse(name, times, times < 0, "times of at least 0")
        return times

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


def _durations(column: pd.Series, option: str) -> Floats:
    if pd.api.types.is_datetime64_any_dtype(column):
        raise DataError(
            f"{column.name!r} holds dates, and ", Option(option), " needs the time since follow-up "
            "began. Subtract its start, as in ", Option(option, f"{column.name} - start"), ".",
        )  # fmt: skip
    times = as_numbers(column)
    if column.dtype in (np.float32, pd.Float32Dtype()):
        # Through their digits, so that 0.3 is the 0.3 of a horizon.
        distinct, places = np.unique(times.astype(np.float32), return_inverse=True)
        return distinct.astype(str).astype(np.float64)[places]
    return times
