"""Estimates, arms and records."""

from genmatch.arms.target import in_arm
from genmatch.inference.adjustment import linear_fit
from genmatch.inference.effect import ErrorMethod, Estimates, effect_row
from genmatch.inference.findings import Findings
from genmatch.inference.groups import (
    MatchedGroups,
    Matchings,
    datasets_of,
    groups_of,
    in_imputation,
)
from genmatch.inference.omitted import STRENGTHS, explained_away, sensitivities
from genmatch.inference.options import (
    AllEstimateKeywords,
    BiasAdjust,
    EstimateKeywords,
    EstimateOptions,
)
from genmatch.inference.outcome import Outcomes, check_outcome, named, outcome_values
from genmatch.inference.pooling import pooled_concerns
from genmatch.models.regression import FEWEST_FOR_CURVES
from genmatch.outcomes.effects import estimate_effects, estimate_one, split_effect
from genmatch.outcomes.hidden_bias import Alternative, require_unclustered, rosenbaum_bounds
from genmatch.outcomes.rehearsal import rehearse
from genmatch.records.earlier import release_advice
from genmatch.records.matching import KIND, VERSION, first_options, recorded_search
