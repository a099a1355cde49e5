"""Genetic matching for causal inference: samples, matchings, the search and effect estimates."""

from fitness.core.errors import DataError, FitnessError, MatchingError, MatchingWarning, OptionError
from genmatch import datasets
from genmatch.data.sample import Sample
from genmatch.evolution.genetic import SearchResult, search
from genmatch.inference.effect import Effect, estimate
from genmatch.matching.nearest import match
from genmatch.matching.options import MatchOptions
from genmatch.matching.result import Match

__all__ = [
    "DataError",
    "Effect",
    "FitnessError",
    "Match",
    "MatchOptions",
    "MatchingError",
    "MatchingWarning",
    "OptionError",
    "Sample",
    "SearchResult",
    "datasets",
    "estimate",
    "match",
    "search",
]
