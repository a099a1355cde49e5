"""Each group's mean as a weighted sum of outcomes, with the linear adjustment or none."""

import numpy as np

from genmatch.inference.adjustment import linear_fit
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Floats


def linear_weights(groups: MatchedGroups, regressors: Floats, *, by_pairs: bool) -> Floats:
    """`groups.shares` under the linear adjustment.

    Abadie and Imbens regress on the matches alone, and other methods on a whole group.
    """
    weights, target, used = groups.shares.copy(), groups.target, np.flatnonzero(groups.weights)

    def tilted(own: Floats, wanted: Floats) -> Floats:
        tilts = np.ones(len(own))
        tilts[used] = linear_fit(regressors[used], 0.0 * used, own[used], wanted[used]).tilt
        return own * tilts

    for code in groups.supplying:
        members = groups.members[code]
        if not by_pairs or groups.pairing is None:
            weights[code] = tilted(weights[code], groups.weights * groups.focal)
        elif (matches := groups.pairing.as_partner * members).any():
            weights[code] = (target * members + tilted(matches, target * ~members)) / target.sum()
    return weights


def weighted_means(weights: Floats, outcome: Floats) -> Floats:
    """A mean for each row of weights that add up to 1. It is exact where the outcome is constant."""
    anchors = outcome[np.abs(weights).argmax(axis=1)]
    deviations = np.nan_to_num(outcome) - anchors[:, None]
    return np.asarray(anchors + (weights * deviations).sum(axis=1))
