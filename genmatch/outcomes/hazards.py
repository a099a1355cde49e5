"""Weighted Kaplan-Meier and Cox estimates, each with its units' influence values.

statsmodels has no weighted Cox model, and no influence values for either. With two groups, Cox's
partial likelihood is a binomial one with an offset, which its GLM maximises.
"""

from functools import cached_property

import numpy as np
from scipy import special

from genmatch_core.arrays import Flags, Floats, Ints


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


def cox(treated: RiskSets, controls: RiskSets) -> tuple[float, Floats] | None:
    """The log hazard ratio with Efron's ties, and its influence values; None if it is infinite."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    groups = treated, controls
    counts = treated.total(1.0 * (treated.events | controls.events)).astype(np.int64)
    # A row for each event. The k-th of m tied ones sees k/m of each of them gone from the risk set.
    slots = np.repeat(np.arange(len(counts)), counts)
    gone = (np.arange(len(slots)) - (counts.cumsum() - counts)[slots]) / counts[slots]
    events = np.array([group.n_events[slots] for group in groups])
    at_risk = np.array([group.at_risk[slots] for group in groups]) - gone * events
    weights, is_shared = events.sum(axis=0) / counts[slots], (at_risk > 0).all(axis=0)
    if not events[:, is_shared].any(axis=1).all():
        return None
    slots, gone, weights = slots[is_shared], gone[is_shared], weights[is_shared]
    events, at_risk = events[:, is_shared], at_risk[:, is_shared]
    offset = np.log(at_risk[0] / at_risk[1])
    model = GLM(
        events[0] / events.sum(axis=0), np.ones((len(slots), 1)), Binomial(),
        offset=offset, var_weights=weights / weights.mean(),
    )  # fmt: skip
    log_ratio = float(model.fit(method="newton", max_start_irls=0, disp=False).params[0])

    share = special.expit(log_ratio + offset)
    residuals = np.zeros(len(treated.weights))
    for group, gap, own, size in zip(
        groups, (1 - share, -share), (share, 1 - share), at_risk, strict=True
    ):
        expected = gap * weights * own / size
        at_event = np.bincount(slots, gap / counts[slots] + gone * expected, len(counts))
        so_far = np.bincount(slots, expected, len(counts)).cumsum()
        residuals += group.weights * (group.events * at_event[group.slots] - so_far[group.slots])
    return log_ratio, residuals / (weights @ (share * (1 - share)))


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where nobody is left."""
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=below > 0))
