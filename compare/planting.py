"""The error of a difference in means, over all outcomes that could be planted in the covariates.

A planted outcome is a constant effect, noise of variance 1, and a surface that varies as much among
the focal units. The surface has three equal parts, whose coefficients are independent with mean 0:
the balance terms, steps in each term, and steps in the propensity score, where confounding runs.
The mean squared error is then known exactly: each part's mean squared gap between the groups, over
3, plus each group's Σw². No outcome is read, and nothing is drawn.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fitness import Covariates
from fitness.toolkit import in_name_order
from genmatch import Match
from genmatch.toolkit.designs import confounding_score
from genmatch_core.arrays import Floats
from genmatch_core.threads import one_thread

N_STEPS = 32
# No gain should be advised, and no gain of a tenth missed. The line is drawn halfway between.
WORTH_CHANGING = 0.95


@one_thread()
def planted_errors(covariates: Covariates, matchings: Mapping[Any, Match]) -> pd.DataFrame:
    """Each matching's root mean squared `bias`, its `se` and its `rmse`, in SDs of the noise."""
    covariates = in_name_order(covariates)
    treated, varies = covariates.treated, covariates.n_levels > 1
    weights = np.array([one.unit_weights for one in matchings.values()])
    for group in (treated, ~treated):
        weights[:, group] /= weights[:, group].sum(axis=1, keepdims=True)
    gaps, squared_bias = np.where(treated, weights, -weights), np.zeros(len(weights))
    if varies.any():
        means = (gaps @ covariates.centred / covariates.focal_sd)[:, varies]
        steps = [_step_gaps(one, covariates, gaps) for one in compress(covariates.values.T, varies)]
        of_score = _step_gaps(confounding_score(covariates).round(8), covariates, gaps)
        squared_bias = ((means**2).mean(axis=1) + np.mean(steps, axis=0) + of_score) / 3
    variance = (weights**2).sum(axis=1)
    squares = {"bias": squared_bias, "se": variance, "rmse": squared_bias + variance}
    return pd.DataFrame(squares, list(matchings)) ** 0.5


def _step_gaps(column: Floats, covariates: Covariates, gaps: Floats) -> Floats:
    """The squared gaps in steps at the focal units' quantiles, over the steps' variance."""
    middles, focal = (np.arange(N_STEPS) + 0.5) / N_STEPS, covariates.focal
    bins = np.quantile(column[focal], middles, method="inverted_cdf").searchsorted(column)
    target = covariates.sample_weights * focal
    below, *apart = (
        np.bincount(bins, one, N_STEPS + 1).cumsum()[:-1] for one in (target / target.sum(), *gaps)
    )
    variance = below @ (1 - below)
    return np.asarray(np.square(apart).sum(axis=1) / (variance if variance > 1e-9 else np.inf))
