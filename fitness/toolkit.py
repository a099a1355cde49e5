"""What the packages above it may use besides the public names. It can change in any release."""

from fitness.core.covariates import ESTIMANDS, Estimand, effective_size, in_name_order, weighted_sd
from fitness.core.density import BINS_PER_POINT, KERNELS, TAPS
from fitness.core.function import FunctionFitness
from fitness.core.matchings import as_matchings
from fitness.core.moments import pair_moments
from fitness.core.protocol import Aggregate, loss_rows, rounded
from fitness.joint.binned import binned_hellinger, l1, l2
from fitness.joint.energy import mean_distances
from fitness.measures.hellinger import MOST_DISCRETE_LEVELS, fixed_grid
from fitness.measures.ks import step_slots
from fitness.measures.ks_pvalue import ks_neg_log_p, simulated_ks_pvalues
from fitness.measures.mean_difference import MomentGaps
from fitness.measures.pvalues import both_tests, with_shape
from fitness.measures.t_pvalue import paired_neg_log_p, welch_neg_log_p
from fitness.registry import (
    WITH_FRONTIER,
    FitnessLike,
    Unstored,
    aim_of,
    is_built_in,
    measure_from_json,
    measure_to_json,
    name_of,
)
