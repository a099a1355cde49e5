"""The published standard errors, which are for the linear adjustment or none."""

import numpy as np

from genmatch.distance.neighbours.index import MOST_LINKS
from genmatch.inference.abadie_imbens import abadie_imbens
from genmatch.inference.estimated_score import with_estimated_score
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import Estimated, Settings
from genmatch.inference.regression import clustered, robust
from genmatch.inference.weighting import supplying
from genmatch.results.design import Inference
from genmatch.results.match import Match
from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError

DEFAULT_NEIGHBOURS = 2


def published(
    matched: Match,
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
        of_population=options.target == "population",
        corrected=n_neighbours is None and regressors is not None,
    )
    if method != "abadie_imbens":
        return (robust if method == "regression" else clustered)(matched, outcome, settings)
    on_score = matched.design.matches_on_score
    return (with_estimated_score if on_score else abadie_imbens)(matched, outcome, settings)


def _require_neighbours(matched: Match, values: Floats, n_neighbours: int) -> None:
    most = min(int((group & ~np.isnan(values)).sum()) - 1 for group in supplying(matched))
    most = min(most, MOST_LINKS // len(values))
    if n_neighbours > max(most, DEFAULT_NEIGHBOURS):
        raise OptionError(
            Option("variance_neighbors"),
            f" can be at most {most:,} in a sample of this size, not {n_neighbours:,}. For one "
            "variance in the whole sample, pass 0.",
        )
