"""The published standard errors, which are for the linear adjustment or none."""

import numpy as np

from genmatch.distance.neighbours.index import MOST_LINKS
from genmatch.inference.abadie_imbens import abadie_imbens
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.estimated_score import with_estimated_score
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import Estimated, EstimateOptions, Settings
from genmatch.inference.regression import clustered, robust
from genmatch.results.design import Inference
from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError

DEFAULT_NEIGHBOURS = 2


def published(
    matched: MatchedGroups,
    outcome: Floats,
    regressors: Floats | None,
    method: Inference,
    options: EstimateOptions,
) -> Estimated:
    """A difference in means, with its standard error by the given method."""
    n_neighbours = options.variance_neighbors
    if n_neighbours:
        _require_neighbours(matched, outcome, n_neighbours)
    settings = Settings(
        regressors=regressors,
        variance_neighbors=DEFAULT_NEIGHBOURS if n_neighbours is None else n_neighbours,
        method=ErrorMethod(
            kind=method,
            target=options.target,
            local_variance=method == "abadie_imbens" and n_neighbours != 0,
            corrected=method == "abadie_imbens" and n_neighbours is None and regressors is not None,
        ),
    )
    if method != "abadie_imbens":
        return (robust if method == "regression" else clustered)(matched, outcome, settings)
    on_score = matched.design.matches_on_score
    return (with_estimated_score if on_score else abadie_imbens)(matched, outcome, settings)


def _require_neighbours(matched: MatchedGroups, values: Floats, n_neighbours: int) -> None:
    most = int((matched.members[matched.supplying] & ~np.isnan(values)).sum(axis=1).min()) - 1
    most = min(most, MOST_LINKS // len(values))
    if n_neighbours > max(most, DEFAULT_NEIGHBOURS):
        raise OptionError(
            Option("variance_neighbors"),
            f" can be at most {most:,} in a sample of this size, not {n_neighbours:,}. For one "
            "variance in the whole sample, pass 0.",
        )
