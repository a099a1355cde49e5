"""Weights that equalise the groups within strata."""

import numpy as np

from fitness.core.arrays import Floats, Ints
from fitness.core.covariates import Estimand
from genmatch.data.sample import Sample


def stratum_weights(sample: Sample, strata: Ints, estimand: Estimand) -> Floats:
    """Each group's weights in a stratum add up to the focal units'; 0 if it lacks a group."""
    weights, treated = sample.weights, sample.treated
    of_treated, of_controls = (
        np.bincount(strata, weights * group)[strata] for group in (treated, ~treated)
    )
    target = np.bincount(strata, weights * sample.to_balance(estimand).focal)[strata]
    own = np.where(treated, of_treated, of_controls)
    return np.where((of_treated > 0) & (of_controls > 0), weights * (target / own), 0.0)
