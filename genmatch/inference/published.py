"""The published standard errors, which are for the linear adjustment or none."""

from dataclasses import replace

import numpy as np

from genmatch.distance.neighbours.index import MOST_LINKS
from genmatch.inference.abadie_imbens import abadie_imbens, pair_effects
from genmatch.inference.adjustment import varying_axes, warn_unreached
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.estimated_score import change_in_variance
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError

DEFAULT_NEIGHBOURS = 2


def published(
    matched: MatchedGroups, outcome: Floats, regressors: Floats | None, method: ErrorMethod,
    asked_neighbours: int | None,
) -> tuple[float, float, ErrorMethod]:  # fmt: skip
    """A difference in means, its standard error, and the method in full."""
    if method.kind != "abadie_imbens":
        return *_regress(matched, outcome, regressors, method), method
    n_neighbours = DEFAULT_NEIGHBOURS if asked_neighbours is None else asked_neighbours
    most = int((matched.members[matched.supplying] & ~np.isnan(outcome)).sum(axis=1).min()) - 1
    most = min(most, MOST_LINKS // len(outcome))
    if n_neighbours > max(most, DEFAULT_NEIGHBOURS):
        raise OptionError(
            Option("variance_neighbors"), f" can be at most {most:,} in a sample of this size, not "
            f"{n_neighbours:,}. For one variance in the whole sample, pass 0.",
        )  # fmt: skip
    is_corrected = asked_neighbours is None and regressors is not None
    method = replace(method, local_variance=n_neighbours > 0, corrected=is_corrected)
    effects = pair_effects(matched, outcome, regressors)
    variance = abadie_imbens(matched, outcome, effects, method, n_neighbours)
    if matched.design.matches_on_score:
        method, sample = replace(method, score="known"), matched.sample
        is_logit = sample.propensity_model == "logit" and np.ptp(sample.weights) == 0
        if is_logit and method.target == "population" and not np.isnan(variance):
            change = change_in_variance(matched, outcome, effects.residuals, max(n_neighbours, 1))
            if variance + change > 0:
                variance, method = variance + change, replace(method, score="estimated")
    return effects.estimate, float(np.sqrt(variance)), method


def _regress(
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
