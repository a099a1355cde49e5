"""`match`: nearest-neighbour matching under one metric."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fitness import Measure
from genmatch.data.cells import Cells
from genmatch.data.sample import Sample, require_sample
from genmatch.distance.matcher import Matcher
from genmatch.distance.metric import Metric
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem
from genmatch.distance.space import Basis
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing, share_out
from genmatch_core.errors import MatchingWarning


def match(
    sample: Sample,
    *,
    basis: Basis = "mahalanobis",
    metric_weights: Any = None,
    tie_tolerance: float | None = None,
    **options: Any,
) -> Match:
    """Match each focal unit to its nearest units in the other group.

    The squared distance is δ' B W B' δ, for covariates that differ by δ, a basis B and weights W
    (Diamond and Sekhon 2013).

    Parameters
    ----------
    basis
        `"mahalanobis"` whitens symmetrically, so unit weights give Mahalanobis matching and column
        order is irrelevant. `"cholesky"` whitens in column order, as the papers do.
        `"standardized"` only divides by the SDs, as R's GenMatch does.
    metric_weights
        A dict or Series by covariate (1 where left out), a sequence in column order, or a full
        positive semidefinite matrix. The default is 1 for every column.
    tie_tolerance
        With replacement, units within this much of the last needed squared distance share the
        weight. By default only distances equal up to rounding do.
    **options
        `estimand`, `n_matches`, `replace`, `order`, `caliper`, `raw_caliper`, `exact`,
        `forbidden`, `common_support` and `seed`, as described in `MatchOptions`.
    """
    require_sample(sample)
    problem = Problem(sample, MatchOptions.from_keywords(options))
    return solve(problem, basis, metric_weights, tie_tolerance)


def solve(
    problem: Problem,
    basis: Basis,
    metric_weights: Any,
    tie_tolerance: float | None,
    optimised: Measure | None = None,
) -> Match:
    """Match a prepared problem."""
    sample, options, constraints = problem.sample, problem.options, problem.constraints
    metric = Metric.of(sample, basis, metric_weights, tie_tolerance, constraints.eligible)
    matcher = Matcher(problem, metric.transform)
    if options.replace:
        block = matcher.space.euclidean(metric.tie_radius)
        links = np.vstack([one.index.renumbered(one.links(block)) for one in matcher.directions])
        seekers, partners = links[:, SEEKER].copy(), links[:, PARTNER].copy()
        weights = share_out(seekers, partners, problem.cells.mass)
        pairing = Pairing(problem.cells, seekers, partners, weights)
    else:
        block = matcher.space.euclidean()
        shortlists = [direction.links(block) for direction in matcher.directions]
        cells = Cells.of_single_units(sample.weights)
        pairing = Pairing(cells, *matcher.assign(block, range(1), shortlists)[:3])

    return assemble(matcher, metric, pairing, "nearest", optimised=optimised)


def assemble(
    matcher: Matcher, metric: Metric, pairing: Pairing, design: str, **extras: Any
) -> Match:
    """The Match of some pairs, with the reason for each dropped unit."""
    problem = matcher.problem
    sample, options, constraints = problem.sample, problem.options, problem.constraints
    reasons = pd.Series(None, index=np.arange(len(sample)), dtype=object)
    lost = sample.to_balance(options.estimand).focal & (pairing.as_seeker == 0)
    if lost.any():
        reasons[lost] = "its possible matches were all taken"
        reasons.update(matcher.unmatchable())
    outside = ~constraints.eligible
    reasons[outside] = "outside the common support on " + constraints.off_support[outside]
    recipe = {"basis": metric.basis, "metric_weights": metric.weights, **vars(options)}
    if metric.tie_tolerance is not None:
        recipe["tie_tolerance"] = metric.tie_tolerance
    matched = Match(
        sample=sample,
        requested_estimand=options.estimand,
        unit_weights=pairing.as_seeker + pairing.as_partner,
        pairing=pairing,
        reasons=reasons.dropna(),
        metric=metric,
        options=options,
        on_support=constraints.eligible,
        design=design,
        recipe=recipe,
        **extras,
    )
    return announced(matched)


def announced(matched: Match) -> Match:
    """Warn if matching lost focal units, which changes the estimand."""
    if matched.sample.to_balance(matched.requested_estimand).focal[matched.reasons.index].any():
        warnings.warn(matched.notices[-1], MatchingWarning, stacklevel=5)
    return matched
