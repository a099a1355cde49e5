"""Weighted regression, with errors that are robust or are clustered on the matched set."""

import numpy as np

from genmatch.inference.adjustment import varying_axes, warn_unreached
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Floats


def regress(
    matched: MatchedGroups, outcome: Floats, regressors: Floats | None, method: ErrorMethod
) -> tuple[float, float]:
    """The treatment's coefficient, with its HC3 error or that of Abadie and Spiess (2022).

    The adjustment gives each group its own slopes, on covariates centred at the focal mean, so
    that the coefficient is the effect for the focal units.
    """
    from statsmodels.regression.linear_model import OLS

    sample, used = matched.sample, matched.weights > 0
    treated, weights = sample.treated[used], matched.weights[used]
    focal = weights * matched.focal[used]
    focal /= focal.sum()
    columns, contrasts = [np.column_stack([treated, np.ones(len(treated))])], []
    if regressors is not None:
        for group, sign in ((treated, 1), (~treated, -1)):
            axes, unreached = varying_axes(regressors[used], weights * group, focal)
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
    power = 0.5 if method.kind == "clustered" else 1
    influence = inverse[0] * fit.resid / np.where(unexplained > 1e-9, unexplained, np.inf) ** power
    if contrasts and method.target == "population":
        # The focal mean is itself an estimate, which matters when effects vary with the covariates.
        influence += focal * (np.hstack(contrasts) @ fit.params[2:])
    has_error = min(unexplained[treated].max(), unexplained[~treated].max()) > 1e-9
    if method.kind == "clustered":
        assert matched.pairing is not None
        sets = matched.pairing.sets[used]
        influence, has_error = np.bincount(sets, influence), has_error and np.ptp(sets) > 0
    return float(fit.params[0]), float(np.linalg.norm(influence)) if has_error else np.nan
