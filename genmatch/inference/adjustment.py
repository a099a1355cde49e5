"""Regressions that correct for what matching leaves unequal: the linear one, and a user's own."""

from typing import Any, NamedTuple

import numpy as np

from genmatch.data.propensity import seeded_clone
from genmatch.data.redundancy import principal_axes
from genmatch.data.sample import Sample
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import Regressor
from genmatch.models.inputs import Inputs, folds_of
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError, listing, warn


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
    shares, scaled = weights / weights.sum(), values - values[(weights > 0).argmax()]
    scaled -= shares @ scaled
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares + targets / targets.sum(), scaled, scaled))
    scaled /= np.where(spread > 0, spread, np.inf)
    whitening, _, flat = principal_axes(scaled.T * shares @ scaled)
    unreached = np.abs((scaled @ flat)[targets > 0] @ flat.T).max(axis=0) > 1e-3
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


class CrossFitted:
    """Seeded clones, each fitted without one fold. A unit has no share in one that saw it."""

    def __init__(
        self, regressor: Regressor, values: Floats, outcome: Floats, inputs: Inputs, drawn: Ints
    ) -> None:
        keyword = _weight_keyword(regressor) if np.ptp(inputs.weights) else None
        subject = "The regressor of ", Option("bias_adjust")
        folds = folds_of(inputs.related(drawn, outcome[drawn]), len(drawn))
        n_folds = folds.max() + 1
        fitted = np.zeros((n_folds, len(values)))
        shares = np.full(fitted.shape, 1 / n_folds)
        shares[:, drawn] = folds == np.arange(n_folds)[:, None]
        for fold in range(n_folds):
            seen = drawn[folds != fold]
            weights = {keyword: inputs.weights[seen]} if keyword else {}
            try:
                model = seeded_clone(regressor, inputs.seed % 2**32)
                model.fit(values[seen], outcome[seen], **weights)
                unseen = shares[fold] > 0
                fitted[fold, unseen] = np.ravel(model.predict(values[unseen]))
            except (TypeError, ValueError) as error:
                fault = f" failed on a fold of {len(seen):,} units: {error}"
                raise DataError(*subject, fault) from error
        if not np.isfinite(fitted).all():
            raise DataError(*subject, " predicts NaN or infinity.")
        self.predictions, self.shares, self.drawn = fitted, shares, drawn

    def for_pairs(self, pairing: Pairing | None) -> Floats:
        """A unit is predicted by the same clones as its matches, so that what they share cancels."""
        shares = self.shares.copy()
        if pairing is not None:
            sought = pairing.per_unit(pairing.seekers, pairing.weights)
            follows = sought > 0
            follows[self.drawn] = False
            for row in shares:
                of_matches = pairing.weights * pairing.cells.mean(row)[pairing.partners]
                row[follows] = pairing.per_unit(pairing.seekers, of_matches)[follows]
                row[follows] /= sought[follows]
        return np.asarray((shares * self.predictions).sum(axis=0))


def _weight_keyword(regressor: Any) -> str:
    """The keyword through which `fit` hands sample weights to the model inside."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(regressor, "steps"):
        name, last = regressor.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if hasattr(regressor, "refit"):  # A search over parameters
        return _weight_keyword(regressor.estimator)
    if isinstance(regressor, TransformedTargetRegressor):
        inner = regressor.regressor
        return "sample_weight" if inner is None else _weight_keyword(inner)
    # An ensemble hands its keywords on to its members, which refuse those that they cannot take.
    if has_fit_parameter(regressor, "sample_weight") or hasattr(regressor, "estimators"):
        return "sample_weight"
    raise OptionError(
        f"{type(regressor).__name__} takes no sample weights, and would be biased without them. Give ",
        Option("bias_adjust"), " a regressor that does, or leave it out.",
    )  # fmt: skip
