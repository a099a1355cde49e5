"""One data set's times to an event: reading and checking them, and what their outcomes share."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size
from genmatch.data.columns import as_numbers, first
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.outcome import FEW_EVENTS
from genmatch.inference.predictors import Predictors
from genmatch.outcomes.censoring import Censoring
from genmatch.outcomes.hazards import RiskSets
from genmatch.outcomes.sources import require_outcome, values_of
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option

FEW_AT_RISK = 10
# By default the horizon leaves each group this share of its weight at risk.
LEAST_AT_RISK = 0.1
# Times that differ by less than this share of the mean time differ only by rounding.
SAME_TIME = 1.5e-8


class FollowUp:
    """The distinct `times`, from 0, and each unit's place among them in `slots`."""

    def __init__(self, groups: MatchedGroups, time: Source, event: Source, seed: int = 0) -> None:
        self.groups, self.seed = groups, seed
        self.time, self.event = name_of(time, "time"), name_of(event, "event")
        column = column_of(groups.sample, time, self.time)
        self.is_duration = pd.api.types.is_timedelta64_dtype(column)
        for source in (time, event):
            require_outcome(groups, source)
        durations, events = _durations(column, self.time), values_of(groups, event, self.event)
        self._require_valid(durations, events)
        self.known = ~np.isnan(durations + events)
        self.events = self.known & (events == 1)
        distinct, places = np.unique(np.append(0, durations[self.known]), return_inverse=True)
        self.tolerance = SAME_TIME * distinct.mean()
        is_new = np.diff(distinct, prepend=-np.inf) > self.tolerance
        self.times, self.slots = distinct[is_new], np.zeros(len(events), dtype=np.int64)
        self.slots[self.known] = (is_new.cumsum() - 1)[places[1:]]
        self.whole = self.risk_sets(groups)
        self.require_events(groups, self.whole)
        if groups.sizes.min() < 2:
            raise DataError("A group has only one matched unit, so its curve has no error.")

    def risk_sets(self, groups: MatchedGroups) -> list[RiskSets]:
        weights = groups.weights * groups.members
        return [RiskSets(self.times, self.slots, self.events, row) for row in weights]

    @cached_property
    def predictors(self) -> Predictors:
        return Predictors(self.groups, self.seed)

    @cached_property
    def censoring(self) -> Censoring:
        inputs = self.predictors.inputs
        return Censoring(inputs, self.groups.codes, self.known, self.slots, self.events)

    @property
    def usual_horizon(self) -> float:
        is_followed = [sets.at_risk >= LEAST_AT_RISK * sets.at_risk[0] for sets in self.whole]
        return float(self.times[np.all(is_followed, axis=0)][-1])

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

    def _require_valid(self, times: Floats, events: Floats) -> None:
        used, is_other = self.groups.weights > 0, np.nan_to_num(events * (events - 1)) != 0
        for name, values, wrong, needed in (
            (self.time, times, used & np.isnan(times), "a time for every matched unit"),
            (self.time, times, times < 0, "times of at least 0"),
            (self.event, events, used & np.isnan(events), "0 or 1 for every matched unit"),
            (self.event, events, is_other, "1 for an event, or else 0"),
        ):
            if wrong.any():
                raise DataError(
                    f"{name!r} must hold {needed}, but "
                    f"{first(pd.Series(values, self.groups.sample.ids), wrong)}. Mend such rows, or "
                    "leave them out before matching."
                )


def _durations(column: pd.Series, name: Hashable) -> Floats:
    if pd.api.types.is_datetime64_any_dtype(column):
        raise DataError(
            f"{name!r} holds dates, and ", Option("time"), " needs the time since follow-up "
            "began. Subtract its start, as in ", Option("time", f"{name} - start"), ".",
        )  # fmt: skip
    times = as_numbers(column)
    if column.dtype in (np.float32, pd.Float32Dtype()):
        # Through their digits, so that 0.3 is the 0.3 of a horizon.
        distinct, places = np.unique(times.astype(np.float32), return_inverse=True)
        return distinct.astype(str).astype(np.float64)[places]
    return times
