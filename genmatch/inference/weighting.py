"""Each group's mean as a weighted sum of outcomes, with the linear adjustment or none."""

from typing import NamedTuple

import numpy as np

from genmatch.inference.adjustment import linear_fit
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats


def groups_of(matched: Match) -> tuple[Flags, Flags]:
    return matched.sample.treated, ~matched.sample.treated


def supplying(matched: Match) -> list[Flags]:
    """The groups from which matches come."""
    treated, controls = groups_of(matched)
    by_estimand = {"ATT": [controls], "ATC": [treated], "ATE": [treated, controls]}
    return by_estimand[matched.requested_estimand]


def target_weights(matched: Match) -> Floats:
    """The weights of the units whose effect is estimated, on any scale."""
    if matched.requested_estimand == "ATE" and matched.pairing is not None:
        return matched.pairing.as_seeker
    return matched.unit_weights * matched.sample.to_balance(matched.requested_estimand).focal


class Weighting(NamedTuple):
    """A row for the treated's mean and one for the controls', each adding up to 1."""

    weights: Floats

    @classmethod
    def plain(cls, matched: Match) -> "Weighting":
        weights = matched.unit_weights * np.array(groups_of(matched))
        return cls(weights / weights.sum(axis=1, keepdims=True))

    @classmethod
    def linear(cls, matched: Match, regressors: Floats, *, by_pairs: bool) -> "Weighting":
        """Abadie and Imbens regress on the matches alone, and other methods on a whole group."""
        weights, zeros = cls.plain(matched).weights, np.zeros(len(regressors))
        targets = matched.unit_weights * np.any([~group for group in supplying(matched)], axis=0)
        for row, group in zip(weights, groups_of(matched), strict=True):
            if by_pairs and matched.pairing is not None:
                seeking, matches = matched.pairing.as_seeker, matched.pairing.as_partner * group
                if matches.any():
                    tilt = linear_fit(regressors, zeros, matches, seeking * ~group).tilt
                    row[:] = (seeking * group + matches * tilt) / seeking.sum()
            elif targets[~group].any():
                row *= linear_fit(regressors, zeros, row, targets).tilt
        return cls(weights)

    def means(self, outcome: Floats) -> Floats:
        """Exact in a group whose outcome is constant."""
        anchors = outcome[np.abs(self.weights).argmax(axis=1)]
        deviations = np.nan_to_num(outcome) - anchors[:, None]
        return np.asarray(anchors + (self.weights * deviations).sum(axis=1))
