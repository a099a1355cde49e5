"""Balance measures on plain arrays, and the protocol for writing your own."""

from fitness.core.covariates import Covariates
from fitness.core.function import Pairs
from fitness.core.matchings import Group, Matchings
from fitness.core.moments import means, variances
from fitness.core.protocol import Fitness, Loss, Measure
from fitness.measures.hellinger import Hellinger
from fitness.measures.ks import KS
from fitness.measures.ks_pvalue import KSPValue
from fitness.measures.mean_difference import MeanDifference
from fitness.measures.pvalues import PValues
from fitness.measures.smd import SMD
from fitness.measures.t_pvalue import TPValue
from fitness.registry import MEASURES, resolve

__all__ = [
    "KS",
    "MEASURES",
    "SMD",
    "Covariates",
    "Fitness",
    "Group",
    "Hellinger",
    "KSPValue",
    "Loss",
    "Matchings",
    "MeanDifference",
    "Measure",
    "PValues",
    "Pairs",
    "TPValue",
    "means",
    "resolve",
    "variances",
]
