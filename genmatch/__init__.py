"""Genetic matching for causal inference: samples, matchings, the search and effect estimates."""

from genmatch import datasets
from genmatch.data.sample import Sample
from genmatch.designs.nearest import match
from genmatch.designs.registry import (
    match_coarsened,
    match_exact,
    match_full,
    match_optimal,
    match_propensity,
    rematch,
)
from genmatch.distance.options import MatchOptions
from genmatch.evolution.genetic import SearchResult, search
from genmatch.inference.decomposition import Decomposition, decompose
from genmatch.inference.effect import Effect, estimate
from genmatch.inference.rosenbaum import Sensitivity, sensitivity
from genmatch.presentation.tables import to_latex, to_markdown
from genmatch.records import rebuild, record
from genmatch.results.match import Match
from genmatch_core.errors import (
    DataError,
    FitnessError,
    MatchingError,
    MatchingWarning,
    OptionError,
)

__all__ = [
    "DataError",
    "Decomposition",
    "Effect",
    "FitnessError",
    "Match",
    "MatchOptions",
    "MatchingError",
    "MatchingWarning",
    "OptionError",
    "Sample",
    "SearchResult",
    "Sensitivity",
    "datasets",
    "decompose",
    "estimate",
    "match",
    "match_coarsened",
    "match_exact",
    "match_full",
    "match_optimal",
    "match_propensity",
    "rebuild",
    "record",
    "rematch",
    "search",
    "sensitivity",
    "to_latex",
    "to_markdown",
]
