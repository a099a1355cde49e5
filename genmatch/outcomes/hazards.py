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


def cox(groups: list[RiskSets]) -> tuple[Floats, Floats] | None:
    """Each group's log hazard with Efron's ties, and each unit's influence on its own group's.

    That influence is against the other groups' mean, so for two groups it is R's dfbeta. None means
    that a hazard ratio is infinite.
    """
    counts = sum(group.total(1.0 * group.events) for group in groups).astype(np.int64)  # type: ignore[union-attr]
    # A row for each event. The k-th of m tied ones sees k/m of each of them gone from the risk set.
    slots = np.repeat(np.arange(len(counts)), counts)
    gone = (np.arange(len(slots)) - (counts.cumsum() - counts)[slots]) / counts[slots]
    events = np.array([group.n_events[slots] for group in groups])
    at_risk = np.array([group.at_risk[slots] for group in groups]) - gone * events
    weights, observed = events.sum(axis=0) / counts[slots], events @ (1 / counts[slots])
    log_hazards, inverse = np.zeros(len(groups)), np.zeros((len(groups), len(groups)))
    for _ in range(MOST_STEPS):
        shares = at_risk * np.exp(log_hazards)[:, None]
        shares /= shares.sum(axis=0)
        information = np.diag(shares @ weights) - shares * weights @ shares.T
        if np.linalg.eigvalsh(information[1:, 1:]).min() < 1e-9 * weights.min():
            return None
        inverse[1:, 1:] = np.linalg.inv(information[1:, 1:])
        step = inverse @ (observed - shares @ weights)
        if np.abs(step).max() < 1e-10:
            break
        log_hazards += step / max(np.abs(step).max(), 1)
    else:
        return None

    influence = np.zeros(len(groups[0].weights))
    against_others = (len(groups) * np.eye(len(groups)) - 1) / (len(groups) - 1) @ inverse
    for code, (group, slopes) in enumerate(zip(groups, against_others, strict=True)):
        scores = slopes[code] - slopes @ shares
        expected = scores * weights * _ratio(shares[code], at_risk[code])
        at_event = np.bincount(slots, scores / counts[slots] + gone * expected, len(counts))
        so_far = np.bincount(slots, expected, len(counts)).cumsum()
        influence += group.weights * (group.events * at_event[group.slots] - so_far[group.slots])
    return log_hazards, influence


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where nobody is left."""
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=below > 0))
