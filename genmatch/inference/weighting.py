"""Each group's mean as a weighted sum of outcomes, with the linear adjustment or none."""

import numpy as np

from genmatch.inference.adjustment import linear_fit
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Floats


def linear_weights(groups: MatchedGroups, regressors: Floats, *, by_pairs: bool) -> Floats:
    """`groups.shares` under the linear adjustment.

    Abadie and Imbens regress on the matches alone, and other methods on a whole group.
    """
    weights, zeros, target = groups.shares.copy(), np.zeros(len(regressors)), groups.target
    for code in groups.supplying:
        members = groups.members[code]
        if by_pairs and groups.pairing is not None:
            if (matches := groups.pairing.as_partner * members).any():
                tilt = linear_fit(regressors, zeros, matches, target * ~members).tilt
                weights[code] = (target * members + matches * tilt) / target.sum()
        else:
            focal = groups.weights * groups.focal
            weights[code] *= linear_fit(regressors, zeros, weights[code], focal).tilt
    return weights


def weighted_means(weights: Floats, outcome: Floats) -> Floats:
    """A mean for each row of weights that add up to 1. It is exact where the outcome is constant."""
    anchors = outcome[np.abs(weights).argmax(axis=1)]
    deviations = np.nan_to_num(outcome) - anchors[:, None]
    return np.asarray(anchors + (weights * deviations).sum(axis=1))
