"""The published standard errors, which are for the linear adjustment or none."""

from dataclasses import replace

import numpy as np

from genmatch.distance.neighbours.index import MOST_LINKS
from genmatch.inference.abadie_imbens import abadie_imbens, pair_effects
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.estimated_score import change_in_variance
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.regression import regress
from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError

DEFAULT_NEIGHBOURS = 2


def published(
    matched: MatchedGroups, outcome: Floats, regressors: Floats | None, method: ErrorMethod,
    asked_neighbours: int | None,
) -> tuple[float, float, ErrorMethod]:  # fmt: skip
    """A difference in means, its standard error, and the method in full."""
    if method.kind != "abadie_imbens":
        return *regress(matched, outcome, regressors, method), method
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
