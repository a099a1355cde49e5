"""Designs, their options and their results."""

from genmatch.designs.nearest import Nearest, plain_match
from genmatch.designs.paired import DISTANCES, covariates_in_words
from genmatch.designs.propensity import Propensity
from genmatch.designs.refined import require_stretch, unrefined, will_spread
from genmatch.designs.registry import design_named
from genmatch.designs.stratified import Exact
from genmatch.designs.unmatched import Unmatched
from genmatch.distance.metric import MetricWeights
from genmatch.distance.options import MatchKeywords, Names, match_options
from genmatch.distance.problem import tie_ranks
from genmatch.refinement.confounding import confounding_score
from genmatch.refinement.shares import sum_rows
from genmatch.results.balance import Tests
from genmatch.results.characteristics import characteristics, extra_items
from genmatch.results.concerns import POOR_SMD
from genmatch.results.design import Imported, in_words
from genmatch.results.match import (
    FOCAL_NOUNS,
    Matched,
    announced,
    as_match,
    disjoint_sets,
    size_of_matches,
)
from genmatch.results.pairing import MOST_PAIRS, Pairing, share_out, within_strata
