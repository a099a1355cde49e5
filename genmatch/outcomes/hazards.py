"""Weighted Kaplan-Meier and Cox estimates, each with its units' influence values.

statsmodels has no weighted Cox model, and no influence values for either.
"""

from functools import cached_property

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints

MOST_STEPS = 25


class RiskSets:
    """One group's weighted counts at given times, which include all of its own.

    Arrays by unit span the whole sample, and `weights` are 0 outside the group.
    """

    def __init__(self, times: Floats, slots: Ints, events: Flags, weights: Floats) -> None:
        self.times, self.slots, self.weights = times, slots, weights
        self.events = events & (weights > 0)
        self.n_events = self.total(weights * events)
        self.at_risk = self.remaining(weights)

    def total(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.slots, values, len(self.times)), dtype=np.float64)

    def remaining(self, values: Floats) -> Floats:
        """At each time, the sum over the units that are still followed."""
        return self.total(values)[::-1].cumsum()[::-1]

    @cached_property
    def last(self) -> float:
        return float(self.times[self.slots[self.weights > 0].max()])

    @cached_property
    def survival(self) -> Floats:
        return np.cumprod(1 - _ratio(self.n_events, self.at_risk))

    def area(self, widths: Floats) -> tuple[float, Floats]:
        """The sum of the curve's values times `widths`, and each unit's influence on it.

        That is the unit's weight times the sum's derivative in it: the infinitesimal jackknife.
        """
        later = (widths * self.survival)[::-1].cumsum()[::-1]
        jumps = _ratio(later, self.at_risk - self.n_events)
        expected = np.cumsum(jumps * _ratio(self.n_events, self.at_risk))
        influence = self.weights * (expected[self.slots] - self.events * jumps[self.slots])
        return float(later[0]), influence

    @cached_property
    def independent_variance(self) -> Floats:
        """At each time, the sum of the squared influence values of the curve's value."""
        jumps = _ratio(np.ones(len(self.times)), self.at_risk - self.n_events)
        expected = np.cumsum(jumps * _ratio(self.n_events, self.at_risk))
        squares = self.weights**2
        ended = self.total(squares * (expected[self.slots] - self.events * jumps[self.slots]) ** 2)
        followed = np.append(self.remaining(squares)[1:], 0)
        return np.asarray(self.survival**2 * (ended.cumsum() + followed * expected**2))


def cox(controls: RiskSets, treated: RiskSets) -> tuple[Floats, Floats] | None:
    """Two groups' log hazards with Efron's ties, and each unit's influence on its own group's.

    None means that the hazard ratio is infinite.
    """
    groups = controls, treated
    counts = treated.total(1.0 * (treated.events | controls.events)).astype(np.int64)
    # A row for each event. The k-th of m tied ones sees k/m of each of them gone from the risk set.
    slots = np.repeat(np.arange(len(counts)), counts)
    gone = (np.arange(len(slots)) - (counts.cumsum() - counts)[slots]) / counts[slots]
    events = np.array([group.n_events[slots] for group in groups])
    at_risk = np.array([group.at_risk[slots] for group in groups]) - gone * events
    if not events[:, (at_risk > 0).all(axis=0)].any(axis=1).all():
        return None
    weights, log_hazards = events.sum(axis=0) / counts[slots], np.zeros(2)
    for _ in range(MOST_STEPS):
        shares = at_risk * np.exp(log_hazards)[:, None]
        shares /= shares.sum(axis=0)
        information = weights @ (shares[0] * shares[1])
        step = (events[1] @ (1 / counts[slots]) - weights @ shares[1]) / information
        if abs(step) < 1e-10:
            break
        log_hazards[1] += np.clip(step, -1, 1)

    influence = np.zeros(len(treated.weights))
    for group, share, size in zip(groups, shares, at_risk, strict=True):
        expected = (1 - share) * weights * _ratio(share, size)
        at_event = np.bincount(slots, (1 - share) / counts[slots] + gone * expected, len(counts))
        so_far = np.bincount(slots, expected, len(counts)).cumsum()
        influence += group.weights * (group.events * at_event[group.slots] - so_far[group.slots])
    return log_hazards, influence / information


def mantel_haenszel(groups: list[RiskSets]) -> tuple[Floats, Floats] | None:
    """The same for more groups: each one's log ∫ w dΛ, where 1/w is the sum of 1 / (number at risk).

    In a Cox model of several groups, every unit would have an influence on every contrast.
    """
    with np.errstate(divide="ignore"):
        weights = 1 / np.sum([1 / group.at_risk for group in groups], axis=0)
    totals, influence = [], np.zeros(len(groups[0].weights))
    for group in groups:
        # Tied events leave the risk set by degrees.
        others = group.n_events - _ratio(group.n_events, group.total(1.0 * group.events))
        jumps = _ratio(weights, group.at_risk - others / 2)
        totals.append(jumps @ group.n_events)
        if not totals[-1]:
            return None
        expected = np.cumsum(jumps * _ratio(group.n_events, group.at_risk))
        residuals = group.events * jumps[group.slots] - expected[group.slots]
        influence += group.weights * residuals / totals[-1]
    return np.log(totals), influence


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where nobody is left."""
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=below > 0))
