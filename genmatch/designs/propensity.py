"""Matching on the propensity score, and weighting by it for overlap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, Unpack

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.cells import Cells
from genmatch.data.named import score_of
from genmatch.data.propensity import LOG_ODDS, PROPENSITY, Classifier
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.nearest import match
from genmatch.designs.paired import Paired, matcher_of
from genmatch.distance.line import pairs_on_line
from genmatch.distance.metric import Metric
from genmatch.distance.options import Caliper, MatchKeywords, MatchOptions, match_options
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.results.design import Design, score_in_words
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import forwards_to, require_non_negative, strict
from genmatch_core.progress import showing
from genmatch_core.storage import Json


@dataclass(frozen=True, kw_only=True, eq=False)
class Propensity(Paired, MatchOptions):
    """The design of `match_propensity`."""

    name = "propensity"
    matches_on_score = True
    references = (
        "Rosenbaum, P. R. and Rubin, D. B. (1983). The central role of the propensity score in "
        "observational studies for causal effects. Biometrika 70(1), 41-55.",
    )
    model: Literal["logit", True] | Classifier | None = None
    tie_tolerance: float | None = None

    @cached_property
    def options(self) -> MatchOptions:
        return replace(
            match_options(vars(self)),
            caliper=_on(LOG_ODDS, self.caliper),
            raw_caliper=_on(PROPENSITY, self.raw_caliper),
        )

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        if self.model is not None or sample.propensity is None:
            sample = sample.with_propensity("logit" if self.model is None else self.model)
        return super().apply(sample)

    def solve(self, problem: Problem) -> Match:
        sample = problem.sample
        assert sample.propensity is not None
        if self.tie_tolerance is not None:
            require_non_negative("tie_tolerance", self.tie_tolerance)
        is_simple = not self.replace and self.n_matches == 1 and self.order != "optimal"
        pairs = pairs_on_line(problem, sample.propensity) if is_simple else None
        if pairs is None:
            return super().solve(problem)
        seekers, partners = pairs
        units = Cells.of_single_units(sample.weights)
        pairing = Pairing(units, seekers, partners, sample.weights[seekers])
        # Who can be matched depends on no metric, and one axis is the quickest.
        one_axis = problem.cell_values[:, -1:], np.eye(1)
        return self._matched(problem, pairing, lambda: matcher_of(problem, Space.of(*one_axis)))

    def metric(self, sample: Sample) -> Metric:
        weights = {name: float(name == PROPENSITY) for name in sample.distance.names}
        return self.metric_of(sample, "standardized", weights)

    def describe(self, matched: Match) -> str:
        return (
            "We used propensity-score matching (Rosenbaum and Rubin 1983), with the score from "
            f"{score_in_words(matched.sample)}. {self.describe_pairs(matched.sample)}"
        )

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        if options.get("model") in (None, "logit", True):
            return super().from_json(options, sample)
        if sample.propensity is None:
            way_out = " Give that to the Sample as ", Option("propensity"), "."
            raise DataError(f"The score came from {options['model']}.", *way_out)
        return super().from_json(options | {"model": None}, sample)


def _on(column: str, caliper: Caliper) -> Caliper:
    return {column: caliper} if np.isscalar(caliper) else caliper  # type: ignore[dict-item]


@forwards_to(match)
@showing("Matching")
def match_propensity(
    sample: Sample,
    *,
    model: Literal["logit"] | Classifier | None = None,
    tie_tolerance: float | None = None,
    seed: int = 0,
    **options: Unpack[MatchKeywords],
) -> Match:
    """Match on the estimated probability of treatment alone (Rosenbaum and Rubin 1983).

    Parameters
    ----------
    sample
        The units, with the covariates on which the score is fitted.
    model
        `"logit"` or a scikit-learn classifier; by default the sample's own score, or else a logit.
    caliper, raw_caliper
        As in `match`, except that one number is in SDs of the score's logit, or in probability.
    estimand, n_matches, min_matches, replace, order, tie_tolerance, seed
        As in `match`.
    exact, differ, forbidden, common_support
        As in `match`.

    Returns
    -------
    Match
        The matching, whose sample holds the score.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_propensity(sample, replace=False).n_controls
    185
    """
    return Propensity(model=model, tie_tolerance=tie_tolerance, seed=seed, **options).apply(sample)


@dataclass(frozen=True, kw_only=True, eq=False)
class Overlap(Design):
    """The design of `weight_overlap`."""

    name = "overlap"
    matches_on_score = True
    estimands = ("ATO",)
    estimand: Estimand = "ATO"  # type: ignore[assignment]

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        if sample.timing is not None:
            raise OptionError("Overlap weights cannot keep to a panel's periods, or to risk sets.")
        weights = sample.weights * np.abs(sample.treated - score_of(sample).values)
        return Match.of_units(sample, self, weights, reason="its score leaves it no other group")

    def describe(self, matched: Match) -> str:
        return (
            "We used overlap weights (Li, Morgan and Zaslavsky): each unit's probability of being in "
            f"the other group, by a propensity score from {score_in_words(matched.sample)}."
        )


@strict
def weight_overlap(sample: Sample) -> Match:
    """Weight the treated by 1 − e and the controls by e, for a score e (Li, Morgan and Zaslavsky).

    Parameters
    ----------
    sample
        The units. The score is the sample's own, or else a logit's, which balances means exactly.

    Returns
    -------
    Match
        Weights for the `"ATO"`: the effect among units counted in proportion to e (1 − e).

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.weight_overlap(sample).estimand
    'ATO'
    """
    return Overlap().apply(sample)
