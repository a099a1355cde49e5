"""What frontier, compare and the command may use besides the public names. It can change in any release."""

from genmatch.arms.tables import arms_for_print, love_plot
from genmatch.arms.target import in_arm
from genmatch.data.bins import BinRules, Bins
from genmatch.data.cells import Cells
from genmatch.data.columns import as_numbers, first, is_categorical, is_text
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from genmatch.data.encoding import MOST_CODES_AS_TEXT, variables_of
from genmatch.data.expressions import Source, column_of, expression_in, handles_gaps
from genmatch.data.formula import Term, parse_formula, parse_terms
from genmatch.data.imputations import row_names, stacked_by
from genmatch.data.kinds import ANY_DATE, DURATION, YEAR_FIRST, YEAR_LAST, looks_timed
from genmatch.data.labels import VALUE_LABELS, ValueLabels, labelled
from genmatch.data.limits import MOST_ROWS, check_size
from genmatch.data.own_weights import counts_own_weights, own_factors, pair_factors
from genmatch.data.propensity import LOG_ODDS, PROPENSITY
from genmatch.data.redundancy import correlation
from genmatch.data.sample import require_sample
from genmatch.data.treatment import affirmative, spelling
from genmatch.designs.exact import Exact
from genmatch.designs.nearest import Nearest
from genmatch.designs.paired import DISTANCES, covariates_in_words
from genmatch.designs.propensity import Propensity
from genmatch.designs.refined import require_stretch, unrefined, will_spread
from genmatch.designs.registry import design_named
from genmatch.designs.unmatched import Unmatched
from genmatch.distance.assignment.all_pairs import pairs_among_all
from genmatch.distance.assignment.pairs import least_pairs
from genmatch.distance.assignment.transport import transport
from genmatch.distance.constraints import on_support
from genmatch.distance.metric import MetricWeights, distance_weights, with_weights
from genmatch.distance.neighbours.index import Index, Points
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import RELATIVE_TIE
from genmatch.distance.options import MatchKeywords, Names, match_options
from genmatch.distance.problem import axis_order, tie_ranks
from genmatch.distance.space import BASES, Basis, Space, basis_transform, inverse_root
from genmatch.distance.stopping import OutOfTimeError, never, stoppable
from genmatch.evolution.checkpoint import fitness_digest, writing
from genmatch.evolution.front import SAME_SIZE, plot_front
from genmatch.evolution.options import (
    SearchKeywords,
    SerialSearchKeywords,
    checkpoint_path,
    require_n_jobs,
)
from genmatch.evolution.workers import as_finished, plain_interrupts
from genmatch.inference.adjustment import linear_fit
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.estimates import Estimates, Key
from genmatch.inference.groups import (
    MatchedGroups,
    Matchings,
    datasets_of,
    groups_of,
    in_imputation,
)
from genmatch.inference.models.stack import FEWEST_FOR_CURVES
from genmatch.inference.options import (
    AllEstimateKeywords,
    BiasAdjust,
    EstimateKeywords,
    EstimateOptions,
)
from genmatch.inference.pooling import pooled_concerns
from genmatch.inference.reading import check_outcome, outcome_values
from genmatch.inference.rosenbaum import Alternative, require_unclustered
from genmatch.inference.subgroups import By
from genmatch.outcomes.decomposition import split_effect
from genmatch.outcomes.effects import estimate_effects
from genmatch.outcomes.rehearsal import rehearse
from genmatch.outcomes.sources import Outcomes, named
from genmatch.presentation import drawing, plots, tables
from genmatch.presentation.drawing import literal
from genmatch.presentation.tables import (
    cells,
    for_notebook,
    for_print,
    overlap_for_print,
    printable,
    significant,
)
from genmatch.records.earlier import estimate_options_in
from genmatch.records.matching import KIND, VERSION, first_options, recorded_search
from genmatch.results.balance import Tests
from genmatch.results.characteristics import characteristics, extra_items
from genmatch.results.concerns import POOR_SMD
from genmatch.results.design import Imported, in_words
from genmatch.results.match import FOCAL_NOUNS, Matched, announced, as_match, disjoint_sets
from genmatch.results.pairing import MOST_PAIRS, Pairing, share_out
from genmatch.results.strata import within_strata
