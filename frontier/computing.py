"""`compute`: the best balance possible at each sample size."""

from typing import TypedDict, Unpack, cast

import pandas as pd

from fitness.toolkit import Estimand
from frontier.curve import Curve, Sizes
from frontier.distance.geometry import Covariance, Distance
from frontier.family import Form
from frontier.measures.measure import FrontierMeasure
from frontier.measures.registry import MeasureLike, resolve
from frontier.problem import FrontierProblem, budget_for
from genmatch import Sample
from genmatch.toolkit.data import BinRules, require_sample
from genmatch.toolkit.designs import FOCAL_NOUNS, Exact, MetricWeights, Names
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import as_list, forwards_to, require_choice, require_flag, strict
from genmatch_core.progress import showing

ESTIMANDS = ("SATT", "FSATT", "SATC", "FSATC", "SATE", "FSATE", "ATT", "ATC", "ATE")


class MeasureKeywords(TypedDict, total=False):
    """The options of `compute` that belong to its measure, for functions that hand them on."""

    bins: BinRules | None
    distance: Distance | None
    metric_weights: MetricWeights
    covariance: Covariance | None


@strict
@showing("Computing the frontier")
def compute(
    sample: Sample,
    measure: MeasureLike = "ami",
    *,
    estimand: str | None = None,
    sizes: Sizes = None,
    weighted: bool = False,
    replace: bool = True,
    trim: bool = False,
    exact: Names | None = None,
    time_limit: float | None = None,
    bins: BinRules | None = None,
    distance: Distance | None = None,
    metric_weights: MetricWeights = None,
    covariance: Covariance | None = None,
) -> Curve:
    """The balance-sample size frontier (King, Lucas and Nielsen 2017).

    Parameters
    ----------
    sample
        The units, with their covariates.
    measure
        `ami`, `pair_distance`, `l1`, `l2`, `binned_hellinger`, `energy`, `mean_difference`, `smd`,
        `ks`, `hellinger`, or one that you registered. The last four use the worst covariate; an
        instance such as `fitness.Hellinger(aggregate="mean")` gives the mean instead.
    estimand
        `"SATT"` keeps every treated unit and chooses controls; `"FSATT"` prunes both groups, and
        is the default for the two distances. `"SATC"` and `"FSATC"` swap the groups. `"ATE"`
        weights each group towards the whole sample; the two distances take `"FSATE"` instead.
    sizes
        The sizes to solve. By default, all that are cheap and a grid of the others.
    weighted
        Choose weights with at least the size as their effective sample size, not subsets.
    replace
        For `pair_distance`: whether a control may serve several treated units.
    trim
        For SATT and SATC: drop the units outside the overlap set first.
    exact
        Columns that define strata. In each, the controls carry the treated's share of the weight,
        and neighbours come from the same one. Strata that lack a group are dropped.
    time_limit
        Seconds for all sizes together, after which each has the bracket that it reached. By
        default the solvers count their work instead, and results do not depend on the machine.
    bins
        For the binned measures: `"median"` (the default), `"sturges"`, a count, or a dict of counts
        or cut points by covariate.
    distance
        For the distances and `energy`: a `basis` of `genmatch.match`, by default `"mahalanobis"`,
        and `"standardized"` for `energy`. The two distances also take its own `distance`.
    metric_weights
        For the same measures, as in `genmatch.match`.
    covariance
        For Mahalanobis distance: `"total"` (the default), or `"pooled"` within groups.

    Returns
    -------
    Curve
        Proven bounds by size, and the samples that reach them.

    Examples
    --------
    >>> import frontier, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> curve = frontier.compute(sample, "l1", bins=4)
    >>> curve.estimand, curve.match_at(150).n_controls
    ('SATT', 150)
    """
    require_sample(sample)
    for option, value in {"weighted": weighted, "replace": replace, "trim": trim}.items():
        require_flag(option, value)
    started = budget_for(time_limit)
    chosen = resolve(
        measure, bins=bins, distance=distance, metric_weights=metric_weights, covariance=covariance
    )
    if estimand is None:
        estimand = "FSATT" if chosen.forms[0].prunes_focal and not trim else "SATT"
    require_choice("estimand", estimand, ESTIMANDS)
    form = _form(chosen, estimand, weighted, replace, trim)
    within = Exact(on=names) if (names := as_list(exact)) else None
    problem = FrontierProblem.of(sample, chosen, cast(Estimand, estimand[-3:]), form, trim, within)
    curve = Curve(problem, sizes, time_limit, started)
    for notice in curve.notices:
        warn(notice)
    return curve


def _form(
    measure: FrontierMeasure, estimand: str, weighted: bool, replace: bool, trim: bool
) -> Form:
    """The feasible set that the options ask for, if the measure has a frontier over it."""
    name, forms, prunes_focal = measure.name, measure.forms, estimand.startswith("F")
    effect = estimand[-3:]
    focal = FOCAL_NOUNS[effect].removesuffix("s")
    if effect == "ATE":
        if trim or not replace:
            option = Option("trim") if trim else Option("replace", False)
            raise OptionError(option, " needs one focal group, and ATE has none. Leave it out.")
        weighted = weighted or (Form.WEIGHTS in forms and not prunes_focal)
        forms = tuple(form for form in forms if form is not Form.UNITS)
    if weighted and Form.WEIGHTS not in forms:
        fault = f"{name} is not a function of weights, so it has no weighted frontier."
        raise OptionError(fault, " Leave out ", Option("weighted"), ".")
    if not replace and Form.DISJOINT not in forms:
        raise OptionError(Option("replace"), f" applies to pair_distance, not to {name}.")
    if not prunes_focal:
        if weighted:
            return Form.WEIGHTS
        for form in (Form.SUBSETS, Form.UNITS):
            if form in forms:
                return form
        if Form.WEIGHTS in forms:
            fault = f"{name} has only a weighted frontier."
            raise OptionError(fault, " Pass ", Option("weighted", True), ".")
        raise OptionError(
            f"The {name} frontier prunes {focal}s, so it needs ", Option("estimand", f"FS{effect}"),
            " and no ", Option("trim"), ". Its largest size keeps all that can be matched.",
        )  # fmt: skip
    if effect == "ATE" and (weighted or Form.PRUNING not in forms):
        fault = f"This {name} frontier keeps every unit."
        raise OptionError(fault, " Pass ", Option("estimand", "ATE"), ".")
    if weighted or Form.PRUNING not in forms:
        raise OptionError(
            f"This {name} frontier keeps every {focal}, so it needs ", Option("estimand", f"S{effect}"),
            ". Pass ", Option("trim", True), " to drop those outside the overlap set first.",
        )  # fmt: skip
    if trim:
        raise OptionError(
            Option("trim"), f" cannot act on {estimand}, which chooses the {focal}s to prune. "
            "Leave it out, or pass ", Option("estimand", f"S{effect}"), ".",
        )  # fmt: skip
    return Form.PRUNING if replace else Form.DISJOINT


@forwards_to(compute)
def overlap(
    sample: Sample, measure: MeasureLike = "ami", **options: Unpack[MeasureKeywords]
) -> pd.Series:
    """Which units lie in the overlap set; the others are the non-overlap set.

    For a binned measure it is the bins that hold both groups. Otherwise it is every control, and
    the treated units that are the nearest of some control.

    Parameters
    ----------
    sample, measure, bins, distance, metric_weights, covariance
        As in `compute`.

    Returns
    -------
    pandas.Series
        True or False for each unit, by index label.

    Examples
    --------
    >>> import frontier, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> bool(frontier.overlap(sample)[~sample.treated].all())
    True
    """
    require_sample(sample)
    chosen = resolve(measure, **options)
    return pd.Series(chosen.overlap(sample, sample.treated), index=sample.ids, name="overlap")
