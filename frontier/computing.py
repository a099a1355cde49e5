"""`compute`: the best balance possible at each sample size."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fitness import Measure
from frontier.curve import Curve
from frontier.family import Scope
from frontier.measures import DISTANCES, Yardstick
from genmatch import Sample
from genmatch.data.sample import require_sample
from genmatch_core.errors import DataError, MatchingWarning, OptionError
from genmatch_core.options import as_list, require_choice

ESTIMANDS = ("SATT", "FSATT", "SATC", "FSATC", "ATT", "ATC")


def compute(
    sample: Sample,
    measure: str | Measure = "ami",
    *,
    estimand: str | None = None,
    sizes: Any = None,
    weighted: bool = False,
    replace: bool = True,
    trim: bool = False,
    time_limit: float | None = None,
    **yardstick: Any,
) -> Curve:
    """The balance-sample size frontier (King, Lucas and Nielsen 2017).

    Parameters
    ----------
    measure
        `ami`, `pair_distance`, `l1`, `l2`, `binned_hellinger`, `energy`, `mean_difference`, `smd`,
        `ks` or `hellinger`. The last four use the worst covariate; an instance such as
        `fitness.Hellinger(aggregate="mean")` gives the mean instead.
    estimand
        `"SATT"` keeps every treated unit and chooses controls; `"FSATT"` prunes both groups, and
        is the default for the two distances. `"SATC"` and `"FSATC"` swap the groups.
    sizes
        The sizes to solve. By default, all that are cheap and a grid of the others.
    weighted
        Choose weights with at least the size as their effective sample size, not subsets.
    replace
        For `pair_distance`: whether a control may serve several treated units.
    trim
        Drop the units outside the overlap set first.
    time_limit
        Seconds for all sizes together, after which each has the bracket that it reached.
    **yardstick
        For the binned measures, `bins`: `"median"` (the default), `"sturges"`, a count, or a dict
        of counts or cut points by covariate. For the distances and `energy`: `distance`
        (`"mahalanobis"`, `"standardized"`, `"cholesky"` or `"euclidean"`), `metric_weights` as in
        `genmatch.match`, and `covariance` (`"total"` or `"pooled"` within groups).
    """
    require_sample(sample)
    gauge = Yardstick.from_keywords(measure, yardstick).on(sample)
    estimand = estimand or ("FSATT" if gauge.name in DISTANCES and not trim else "SATT")
    require_choice("estimand", estimand, ESTIMANDS)
    of_treated, prunes_focal = estimand.endswith("T"), estimand.startswith("F")
    kept = gauge.overlap(sample.treated == of_treated) if trim and not prunes_focal else None
    if kept is not None and not kept.any():
        raise DataError("No bin holds both groups, so the overlap set is empty. Pass coarser bins.")
    scope = Scope.of(sample, "ATT" if of_treated else "ATC", kept)
    is_subset = not (weighted or prunes_focal or gauge.name in DISTANCES)
    if is_subset and np.ptp(sample.weights[scope.available]) > 0:
        raise OptionError(
            f"This frontier weighs the {scope.pool_noun} that it keeps equally, but their sample "
            "weights differ. Pass weighted=True."
        )
    family = gauge.family(scope, prunes_focal=prunes_focal, weighted=weighted, replace=replace)
    curve = Curve(
        family, gauge, prunes_focal, None if sizes is None else as_list(sizes), time_limit
    )
    for notice in curve.notices:
        warnings.warn(notice, MatchingWarning, stacklevel=2)
    return curve


def overlap(sample: Sample, measure: str = "ami", **yardstick: Any) -> pd.Series:
    """Which units lie in the overlap set; the others are the non-overlap set.

    For a binned measure it is the bins that hold both groups. Otherwise it is every control, and
    the treated units that are the nearest of some control.
    """
    require_sample(sample)
    inside = Yardstick.from_keywords(measure, yardstick).on(sample).overlap(sample.treated)
    return pd.Series(inside, index=sample.ids, name="overlap")
