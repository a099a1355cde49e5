"""Weighted regression with robust errors, for matchings that are only weights."""

import numpy as np

from fitness.core.arrays import Floats
from fitness.core.covariates import weighted_sd
from genmatch.data.redundancy import DEPENDENT
from genmatch.matching.result import Match


def regression_effect(matched: Match, outcome: Floats, adjust: bool) -> tuple[float, float]:
    """The treatment's coefficient and its HC3 standard error.

    The adjustment fits each group its own slopes, on covariates centred at the focal mean, so
    that the coefficient is the effect for the focal units.
    """
    from statsmodels.regression.linear_model import WLS

    sample, used = matched.sample, matched.unit_weights > 0
    treated, weights = sample.treated[used], matched.unit_weights[used]
    columns = [np.column_stack([treated, np.ones(len(treated))])]
    if adjust:
        focal = sample.to_balance(matched.requested_estimand).focal[used]
        values = sample.covariates.values[used] - sample.covariates.values[used][0]
        values -= np.average(values, axis=0, weights=weights * focal)
        for group in (treated, ~treated):
            columns.append(_varying_axes(values, weights, group) * group[:, None])
    roots = np.sqrt(weights / weights.mean())
    design = np.hstack(columns) * roots[:, None]
    fit = WLS(outcome[used] * roots, design).fit()
    # A unit that is fitted exactly by its own column has no residual to inflate.
    leverage = np.einsum("ij,ji->i", design, fit.model.pinv_wexog)
    inflated = fit.resid / np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf)
    se = np.linalg.norm(fit.model.pinv_wexog[0] * inflated) if fit.df_resid > 0 else np.nan
    return float(fit.params[0]), float(se)


def _varying_axes(values: Floats, weights: Floats, group: np.ndarray) -> Floats:
    """The covariates on the axes along which one group varies, whose slopes it can identify."""
    sd = weighted_sd(values[group], weights[group], ddof=0)
    scaled = values / np.where(sd > 0, sd, np.inf)
    covariance = np.atleast_2d(np.cov(scaled[group].T, aweights=weights[group], ddof=0))
    spreads, axes = np.linalg.eigh(covariance)
    return scaled @ axes[:, spreads > DEPENDENT]
