"""One matching's times to event: the checks, the three effects and the curves' errors."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size
from genmatch.data.columns import first
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.inference.effect import Effect
from genmatch.inference.estimator import ADDED_EVENTS, FEW_EVENTS
from genmatch.inference.influence import Influenced, Sampling
from genmatch.inference.means import GroupMeans
from genmatch.inference.options import EstimateOptions
from genmatch.inference.weighting import Weighting, groups_of
from genmatch.outcomes.hazards import RiskSets, cox
from genmatch.outcomes.reading import outcome_of
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

NOUNS = ("treated units", "controls")
FEW_AT_RISK = 10
# By default the horizon leaves each group this share of its weight at risk.
LEAST_AT_RISK = 0.1
# The related units' part in a curve's error is computed at so many times, or units times times.
FEWEST_KNOTS, KNOT_WORK = 25, 2_000_000


class FollowUp:
    """Pairs of things list the treated's first."""

    def __init__(self, matched: Match, time: Source, event: Source, level: float) -> None:
        self.matched, self.options = matched, EstimateOptions(bias_adjust=False, level=level)
        self.time, self.event = name_of(time, "time"), name_of(event, "event")
        self.is_duration, durations, self.events = _read(
            matched, time, event, self.time, self.event
        )
        self.durations = durations
        self.times, slots = np.unique(np.append(0.0, durations), return_inverse=True)
        self.groups = [
            RiskSets(self.times, slots[1:], self.events, matched.unit_weights * group)
            for group in groups_of(matched)
        ]
        for group, noun in zip(self.groups, NOUNS, strict=True):
            if not group.events.any():
                raise DataError(
                    f"None of the {np.count_nonzero(group.weights):,} matched {noun} has an event "
                    f"in {self.event!r}, so their hazard cannot be compared. For the risk alone, "
                    "estimate the effect on that column."
                )
        if min(matched.n_treated, matched.n_controls) < 2:
            raise DataError("A group has only one matched unit, so its curve has no error.")
        self.sampling = Sampling.of(matched)

    @property
    def usual_horizon(self) -> float:
        is_followed = [one.at_risk >= LEAST_AT_RISK * one.at_risk[0] for one in self.groups]
        return float(self.times[np.all(is_followed, axis=0)][-1])

    def require_followed(self, horizon: float) -> None:
        for group, noun in zip(self.groups, NOUNS, strict=True):
            if horizon > group.last:
                most = min(one.last for one in self.groups)
                raise DataError(
                    Option("horizon", horizon), f" is past the follow-up: the matched {noun}' "
                    f"last time in {self.time!r} is {group.last:.15g}. Choose at most {most:.15g}.",
                )  # fmt: skip

    def risk_difference(self, horizon: float) -> Effect:
        at_horizon = np.arange(len(self.times)) == self.times.searchsorted(horizon, "right") - 1
        areas = [group.area(1.0 * at_horizon) for group in self.groups]
        risks = [(1 - survival, -influence) for survival, influence in areas]
        return self._at_horizon("risk difference", horizon, risks, 1.0)

    def rmst_difference(self, horizon: float) -> Effect:
        widths = np.diff(np.minimum(self.times, horizon), append=horizon)
        areas = [group.area(widths) for group in self.groups]
        # An event at a random time before the horizon costs this mean square of time.
        return self._at_horizon(
            "difference in restricted mean time", horizon, areas, horizon**2 / 3
        )

    def hazard_ratio(self) -> Effect:
        if (fitted := cox(*self.groups)) is None:
            raise DataError(
                f"All of one group's events in {self.event!r} come after the other group's "
                f"follow-up in {self.time!r} has ended, so the hazard ratio is not finite."
            )
        log_ratio, influence = fitted
        # Events carry the information, so they give the degrees of freedom.
        shares = [one.weights * one.events / one.n_events.sum() for one in self.groups]
        counted = shares[0] + shares[1]
        se, df = self.sampling.error(replace(self._influenced(influence), weights=counted))
        concerns = self._concerns(np.inf)
        return self._effect(self.event, "hazard ratio", float(np.exp(log_ratio)), se, df, concerns)

    def curves(self, times: Floats) -> list[pd.DataFrame]:
        """Each group's curve at these times, with its variance and its numbers at risk."""
        before = self.times.searchsorted(times, "right") - 1
        after = self.times.searchsorted(times)
        tables = []
        for group in self.groups:
            table = {
                "survival": group.survival[before],
                "variance": self._variances(group)[before],
                "at_risk": np.append(group.at_risk, 0)[after],
                "n_at_risk": np.append(group.remaining(1.0 * (group.weights > 0)), 0)[after],
                "events": np.where(before == after, group.n_events[before], 0),
            }
            tables.append(pd.DataFrame(table, pd.Index(times, name="time")).loc[: group.last])
        return tables

    def _variances(self, group: RiskSets) -> Floats:
        """With the matching held fixed. In large data, the design effect is interpolated."""
        independent, sampling = group.independent_variance, self.sampling
        drops = np.flatnonzero((group.n_events > 0) & (independent > 0))
        if not (sampling.description and len(drops)):
            return independent
        knots = np.arange(len(drops))
        if len(drops) > (n_knots := max(FEWEST_KNOTS, KNOT_WORK // len(group.weights))):
            # Closer together at both ends, where few events or few units make it jump.
            places = np.sin(np.linspace(0, np.pi / 2, n_knots)) ** 2 * knots[-1]
            knots = np.unique(places.round().astype(np.int64))
        slots, ratios = np.arange(len(self.times)), []
        for slot in drops[knots]:
            value, influence = group.area(1.0 * (slots == slot))
            at_knot = Influenced(value=value, influence=influence, weights=group.weights)
            ratios.append(sampling.covariance([at_knot])[0, 0] / independent[slot])
        last_drop = drops.searchsorted(slots, "right") - 1
        return np.asarray(independent * np.interp(last_drop, knots, ratios))

    def _at_horizon(
        self, contrast: str, horizon: float, means: list[tuple[float, Floats]], event_square: float
    ) -> Effect:
        (treated_mean, of_treated), (control_mean, of_controls) = means
        influenced = self._influenced(of_treated - of_controls)
        for group in self.groups:
            if self._n_events(group, horizon) < FEW_EVENTS:
                rarity = event_square / effective_size(group.weights) ** 2
                influenced = influenced.widened(ADDED_EVENTS * rarity)
        se, df = self.sampling.error(influenced)
        outcome, gap = f"{self.event} by {horizon:.15g}", treated_mean - control_mean
        effect = self._effect(outcome, contrast, gap, se, df, self._concerns(horizon))
        return replace(effect, treated_mean=treated_mean, control_mean=control_mean)

    def _influenced(self, influence: Floats) -> Influenced:
        """From influence values that hold the matching fixed, those of the whole design.

        Sums within disjoint sets need nothing more (Abadie and Spiess 2022). Otherwise the
        estimate is, to first order, a difference in the means of an outcome that they define.
        """
        matched, shares = self.matched, self._shares
        signed = shares[0] - shares[1]
        is_disjoint = matched.design.inference(matched.pairing) == "clustered"
        if is_disjoint and self.options.method_for(matched) != "influence":
            return Influenced(value=0.0, influence=influence, weights=signed)
        outcome = influence / np.where(signed == 0, np.nan, signed)
        means = GroupMeans(matched, outcome, self.options, self.sampling).weighted(
            shares, np.zeros(2)
        )
        return Influenced.combined(0.0, np.array([1, -1]), means)

    @cached_property
    def _shares(self) -> Floats:
        return Weighting.plain(self.matched).weights

    def _effect(
        self,
        outcome: Hashable,
        contrast: str,
        value: float,
        se: float,
        df: float,
        concerns: list[str],
    ) -> Effect:
        return Effect(
            outcome=outcome,
            estimand=self.matched.estimand,
            contrast=contrast,
            estimate=value,
            se=se,
            unadjusted=value,
            level=self.options.level,
            bias_adjusted=False,
            method=f"influence values{self.sampling.description}",
            df=df,
            concerns=tuple(concerns),
        )

    def _n_events(self, group: RiskSets, horizon: float) -> float:
        weights = group.weights[group.events & (self.durations <= horizon)]
        return effective_size(weights) if len(weights) else 0.0

    def _concerns(self, horizon: float) -> list[str]:
        concerns = []
        for group, noun in zip(self.groups, NOUNS, strict=True):
            if self._n_events(group, horizon) < FEW_EVENTS:
                concerns.append(
                    f"The {noun} have fewer than {FEW_EVENTS} events, in effective units."
                )
            followed = group.weights[(self.durations >= horizon) & (group.weights > 0)]
            if len(followed) and effective_size(followed) < FEW_AT_RISK:
                concerns.append(
                    f"Fewer than {FEW_AT_RISK} {noun}, in effective units, are followed to the "
                    "horizon, so the interval may be too narrow. Choose an earlier one."
                )
        return concerns


def _read(
    matched: Match, time: Source, event: Source, time_name: Hashable, event_name: Hashable
) -> tuple[bool, Floats, Flags]:
    """Whether the times are durations; the times; and the events. Unused units have 0 for both."""
    sample, used = matched.sample, matched.unit_weights > 0
    column = column_of(sample, time, time_name)
    if pd.api.types.is_datetime64_any_dtype(column):
        raise DataError(
            f"{time_name!r} holds dates, and ", Option("time"), " needs the time since follow-up "
            "began. Subtract its start, as in ", Option("time", f"{time_name} - start"), ".",
        )  # fmt: skip
    times, events = outcome_of(matched, time, time_name), outcome_of(matched, event, event_name)
    faults = (
        (time_name, times, used & np.isnan(times), "a time for every matched unit"),
        (time_name, times, times < 0, "times of at least 0"),
        (event_name, events, used & np.isnan(events), "0 or 1 for every matched unit"),
        (
            event_name,
            events,
            np.nan_to_num(events * (events - 1)) != 0,
            "1 for an event, or else 0",
        ),
    )
    for name, values, wrong, needed in faults:
        if wrong.any():
            raise DataError(
                f"{name!r} must hold {needed}, but {first(pd.Series(values, sample.ids), wrong)}. "
                "Mend such rows, or leave them out before matching."
            )
    is_duration = pd.api.types.is_timedelta64_dtype(column)
    return is_duration, np.where(used, times, 0.0), used & (events == 1)
