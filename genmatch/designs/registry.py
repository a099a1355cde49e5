"""The other matching designs. Each returns the same `Match`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitness.core.covariates import ESTIMANDS, Estimand
from genmatch.data.bins import Bins
from genmatch.data.cells import number_distinct
from genmatch.data.propensity import LOG_ODDS, PROPENSITY
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.nearest import announced, assemble, match
from genmatch.distance.assignment import blocks_of, cover_optimally
from genmatch.distance.constraints import exact_columns
from genmatch.distance.matcher import Matcher
from genmatch.distance.metric import Metric
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem
from genmatch.distance.space import Basis
from genmatch.results.match import Match
from genmatch.results.strata import within_strata
from genmatch_core.arrays import Ints
from genmatch_core.errors import DataError, OptionError
from genmatch_core.options import as_list, require_choice, require_options

FULL_OPTIONS = (
    "estimand",
    "caliper",
    "raw_caliper",
    "exact",
    "forbidden",
    "common_support",
    "seed",
)


def match_propensity(sample: Sample, *, model: Any = None, **options: Any) -> Match:
    """Match on the estimated probability of treatment alone (Rosenbaum and Rubin 1983).

    Parameters
    ----------
    model
        `"logit"` or a scikit-learn classifier; by default the sample's own score, or else a logit.
    **options
        Those of `match`. Here one number as `caliper` is in SDs of the score's logit, and one as
        `raw_caliper` is in units of probability.
    """
    require_sample(sample)
    require_options(options, [*vars(MatchOptions()), "tie_tolerance"])
    if model is not None or sample.propensity is None:
        sample = sample.with_propensity("logit" if model is None else model)
    settings = dict(options)
    for option, column in (("caliper", LOG_ODDS), ("raw_caliper", PROPENSITY)):
        if np.isscalar(options.get(option)):
            settings[option] = {column: options[option]}
    weights = {**dict.fromkeys(sample.distance.names, 0.0), PROPENSITY: 1.0}
    matched = match(sample, basis="standardized", metric_weights=weights, **settings)
    return replace(
        matched,
        design="propensity",
        recipe={"model": "logit" if model is True else model, **options},
    )


def match_exact(sample: Sample, on: Any = None, *, estimand: Estimand = "ATT") -> Match:
    """Match every unit to all that agree with it on some columns, by default all covariates."""
    require_sample(sample)
    columns = sample.covariates.values.T if on is None else exact_columns(sample, as_list(on))
    return _stratified(sample, number_distinct(columns, len(sample)), estimand, "exact", {"on": on})


def match_coarsened(sample: Sample, bins: Any = "sturges", *, estimand: Estimand = "ATT") -> Match:
    """Coarsened exact matching (Iacus, King and Porro 2011).

    `bins` is `"sturges"`, `"median"`, a count of equal-width bins, or a dict of counts or cut
    points by covariate. A value on a cut point lies in the bin above it.
    """
    require_sample(sample)
    return _stratified(sample, Bins.of(sample, bins).of_unit, estimand, "coarsened", {"bins": bins})


def match_optimal(sample: Sample, **options: Any) -> Match:
    """Give each focal unit `n_matches` matches of its own, at the least total distance.

    The options are those of `match`, so `basis` and `metric_weights` can come from a search.
    """
    require_options(options, [*FULL_OPTIONS, "n_matches", "basis", "metric_weights"])
    return match(sample, replace=False, order="optimal", **options)


def match_full(
    sample: Sample, *, basis: Basis = "mahalanobis", metric_weights: Any = None, **options: Any
) -> Match:
    """Optimal full matching (Rosenbaum 1991).

    Every unit joins a set of one treated unit with some controls, or one control with some
    treated units, so that the total treated-to-control distance within sets is the least.
    """
    require_sample(sample)
    require_options(options, FULL_OPTIONS)
    problem = Problem(sample, MatchOptions(**options))
    metric = Metric.of(sample, basis, metric_weights, None, problem.constraints.eligible)
    matcher = Matcher(problem, metric.transform)
    direction = matcher.directions[0]
    rows, columns = cover_optimally(direction.edges(matcher.space.euclidean(), 0))
    # A unit that no edge reaches is a set by itself, and so is unmatched.
    sets, blocks = np.arange(len(sample)) + len(sample), blocks_of(rows, columns)
    sets[direction.ranked_seekers[rows]] = sets[direction.ranked_partners[columns]] = blocks
    pairing = within_strata(sample, sets, problem.options.estimand)
    matched = assemble(matcher, metric, pairing, "full", sets=sets)
    return replace(matched, recipe={"basis": basis, "metric_weights": metric.weights, **options})


def _stratified(
    sample: Sample, strata: Ints, estimand: Estimand, design: str, recipe: Mapping[str, Any]
) -> Match:
    require_choice("estimand", estimand, ESTIMANDS)
    pairing = within_strata(sample, strata, estimand)
    if not len(pairing.weights):
        raise DataError(
            f"No unit can be matched: none of the {strata.max() + 1} strata holds both groups. "
            "Use fewer columns, or coarser bins."
        )
    weights, reason = pairing.as_seeker + pairing.as_partner, "its stratum lacks the other group"
    matched = Match.of_units(sample, weights, estimand, pairing, reason, design)
    return announced(replace(matched, sets=strata, recipe={**recipe, "estimand": estimand}))


DESIGNS: Mapping[str, Callable[..., Match]] = {
    "nearest": match,
    "propensity": match_propensity,
    "exact": match_exact,
    "coarsened": match_coarsened,
    "optimal": match_optimal,
    "full": match_full,
}


def rematch(matched: Match, sample: Sample) -> Match:
    """Apply a matching's design, with its options and any learned weights, to another sample."""
    if matched.recipe is None:
        raise OptionError(f"A matching of the kind {matched.design!r} cannot be repeated.")
    return DESIGNS[matched.design](sample, **matched.recipe)
