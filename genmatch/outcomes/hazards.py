"""Weighted Kaplan-Meier, Aalen-Johansen and Cox estimates, each with its units' influence values.

statsmodels has no weighted Cox model, and no influence values for any of them.
"""

from functools import cached_property

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints

MOST_STEPS = 25


class RiskSets:
    """One group's weighted counts at given times, which include all of its own.

    Arrays by unit span the whole sample, and `weights` are 0 outside the group. A unit is at risk
    from its slot in `firsts` to that in `slots`.
    """

    def __init__(
        self, times: Floats, firsts: Ints, slots: Ints, events: Flags, competing: Flags, weights: Floats
    ) -> None:  # fmt: skip
        self.times, self.firsts, self.slots, self.weights = times, firsts, slots, weights
        self.events, self.competing = events & (weights > 0), competing & (weights > 0)
        self.n_events = self.total(weights * events)
        self.n_ended = self.n_events + self.total(weights * competing)
        # Rounding must leave no weight where nobody is at risk.
        self.at_risk = self.remaining(weights) * (self.remaining(1.0 * (weights > 0)) > 0)

    def total(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.slots, values, len(self.times)), dtype=np.float64)

    def remaining(self, values: Floats) -> Floats:
        """At each time, the sum over the units that are at risk."""
        entering = np.bincount(self.firsts, values, len(self.times) + 1)[1:]
        return _from_each(self.total(values) - entering)

    def accrued(self, values: Floats | Ints) -> Floats:
        """For each unit, the sum of a value per time over its time at risk."""
        so_far = np.append(0, values.cumsum())
        return np.asarray(so_far[self.slots + 1] - so_far[self.firsts])

    @cached_property
    def last(self) -> float:
        return float(self.times[self.slots[self.weights > 0].max()])

    @cached_property
    def free(self) -> Floats:
        """The chance of no event of either kind: 1, and then its value after each time."""
        return np.append(1, np.cumprod(1 - _ratio(self.n_ended, self.at_risk).clip(max=1)))

    @cached_property
    def survival(self) -> Floats:
        """One minus the cumulative incidence, which without competing events is Kaplan-Meier's."""
        competing = _ratio(self.n_ended - self.n_events, self.at_risk)
        return np.asarray(self.free[1:] + np.cumsum(self.free[:-1] * competing))

    def area(self, widths: Floats) -> tuple[float, Floats]:
        """The sum of the curve's values times `widths`, and each unit's influence on it.

        That is the unit's weight times the sum's derivative in it: the infinitesimal jackknife.
        """
        # An event loses the rest of the area. Either kind spares the unit a later loss.
        lost = _ratio(self.free[:-1] * _from_each(widths), self.at_risk)
        later = np.append(_from_each(lost * self.n_events)[1:], 0)
        spared = _ratio(later, self.at_risk - self.n_ended)
        expected = _ratio(spared * self.n_ended - lost * self.n_events, self.at_risk)
        seen = (self.events | self.competing) * spared[self.slots] - self.events * lost[self.slots]
        return float(widths @ self.survival), self.weights * (seen - self.accrued(expected))

    @cached_property
    def independent_variance(self) -> Floats:
        """At each time, the sum of the squared influence values of the curve's value.

        With competing events or delayed entry, it is only roughly proportional to that.
        """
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
        so_far = group.accrued(np.bincount(slots, expected, len(counts)))
        influence += group.weights * (group.events * at_event[group.slots] - so_far)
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
        expected = group.accrued(jumps * _ratio(group.n_events, group.at_risk))
        residuals = group.events * jumps[group.slots] - expected
        influence += group.weights * residuals / totals[-1]
    return np.log(totals), influence


def _from_each(values: Floats) -> Floats:
    """The sum from each place to the end."""
    return values[::-1].cumsum()[::-1]


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where nobody is left."""
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=below > 0))
