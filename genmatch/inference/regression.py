"""Weighted regression, with errors that are robust or are clustered on the matched set."""

import numpy as np

from genmatch.inference.adjustment import varying_axes, warn_unreached
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import Estimated, Settings
from genmatch_core.arrays import Floats


def robust(matched: MatchedGroups, outcome: Floats, settings: Settings) -> Estimated:
    """The treatment's coefficient, with its HC3 standard error."""
    estimate, influence = _regress(matched, outcome, settings, leverage_power=1.0)
    return Estimated(estimate, float(np.linalg.norm(influence)), settings.method)


def clustered(matched: MatchedGroups, outcome: Floats, settings: Settings) -> Estimated:
    """The same coefficient, with errors clustered on the matched set (Abadie and Spiess 2022)."""
    estimate, influence = _regress(matched, outcome, settings, leverage_power=0.5)
    assert matched.pairing is not None
    sets = matched.pairing.sets[matched.weights > 0]
    se = np.linalg.norm(np.bincount(sets, influence)) if np.ptp(sets) else np.nan
    return Estimated(estimate, float(se), settings.method)


def _regress(
    matched: MatchedGroups, outcome: Floats, settings: Settings, leverage_power: float
) -> tuple[float, Floats]:
    """The coefficient, and each used unit's influence on it.

    The adjustment gives each group its own slopes, on covariates centred at the focal mean, so
    that the coefficient is the effect for the focal units.
    """
    from statsmodels.regression.linear_model import OLS

    sample, used = matched.sample, matched.weights > 0
    treated, weights = sample.treated[used], matched.weights[used]
    focal = weights * matched.focal[used]
    focal /= focal.sum()
    columns, contrasts = [np.column_stack([treated, np.ones(len(treated))])], []
    for group, sign in ((treated, 1), (~treated, -1)):
        if settings.regressors is None:
            break
        axes, unreached = varying_axes(settings.regressors[used], weights * group, focal)
        warn_unreached(sample, unreached)
        axes -= focal @ axes
        columns.append(axes * group[:, None])
        contrasts.append(sign * axes)
    roots = np.sqrt(weights / weights.mean())
    design = np.hstack(columns) * roots[:, None]
    fit = OLS(outcome[used] * roots, design, hasconst=True).fit()
    inverse = fit.model.pinv_wexog
    # A unit that its own column fits exactly has no residual to inflate.
    unexplained = 1 - np.einsum("ij,ji->i", design, inverse)
    influence = (
        inverse[0] * fit.resid / np.where(unexplained > 1e-9, unexplained, np.inf) ** leverage_power
    )
    if contrasts and settings.of_population:
        # The focal mean is itself an estimate, which matters when effects vary with the covariates.
        influence += focal * (np.hstack(contrasts) @ fit.params[2:])
    is_saturated = min(unexplained[treated].max(), unexplained[~treated].max()) <= 1e-9
    return float(fit.params[0]), influence * (np.nan if is_saturated else 1)
