"""The regression that corrects for what matching leaves unequal."""

from typing import NamedTuple

import numpy as np

from genmatch.data.redundancy import principal_axes
from genmatch.data.sample import Sample
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import listing, warn


class Fit(NamedTuple):
    """A regression, for every unit."""

    fitted: Floats
    unreached: Flags  # The columns in which the targets are out of its reach
    tilt: Floats  # The factor on each unit's weight that gives the targets' mean fitted outcome
    leverage: Floats


def varying_axes(values: Floats, weights: Floats, targets: Floats) -> tuple[Floats, Flags]:
    """Every unit on axes that are uncorrelated, with mean 0 and variance 1, under `weights`.

    They span the ways in which the weighted units vary. Also returned are the columns in which
    the units with `targets` differ in some other way.
    """
    used, is_target = weights > 0, targets > 0
    shares = weights[used] / weights.sum()
    centred = values - values[used.argmax()]
    centred -= shares @ centred[used]
    spread = np.sqrt(shares @ centred[used] ** 2 + targets @ centred**2 / targets.sum())
    scaled = centred / np.where(spread > 0, spread, np.inf)
    whitening, _, flat = principal_axes(scaled[used].T * shares @ scaled[used])
    unreached = np.abs(scaled[is_target] @ (flat @ flat.T)).max(axis=0) > 1e-3
    return scaled @ whitening, unreached


def linear_fit(values: Floats, outcome: Floats, weights: Floats, targets: Floats) -> Fit:
    """Weighted least squares. Collinear columns share a slope, which changes no fitted value."""
    axes, unreached = varying_axes(values, weights, targets)
    shares = weights / weights.sum()
    mean = shares @ outcome
    return Fit(
        fitted=mean + axes @ (shares * (outcome - mean) @ axes),
        unreached=unreached,
        tilt=1 + axes @ (targets @ axes / targets.sum()),
        leverage=shares * (1 + np.einsum("ij,ij->i", axes, axes)),
    )


def squared_predictions(values: Floats, outcome: Floats, groups: Flags) -> Floats:
    """A column per group: the square of a linear prediction of the outcome, fitted in that group.

    A risk, a spread or a share below a quantile bends with that prediction even where the outcome
    itself is linear in the covariates.
    """
    known, outcome = 1.0 * (groups & ~np.isnan(outcome)), np.nan_to_num(outcome)
    fits = np.column_stack([linear_fit(values, outcome, own, own).fitted for own in known])
    return np.asarray((fits - fits.mean(axis=0)) ** 2)


def warn_unreached(sample: Sample, unreached: Flags) -> None:
    names = [name for name, flag in zip(sample.covariates.names, unreached, strict=False) if flag]
    if names:
        warn(
            f"The matches vary too little in {listing(names)} for the bias adjustment to correct "
            "every difference there."
        )


def linear_weights(groups: MatchedGroups, regressors: Floats, by_pairs: bool) -> Floats:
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
