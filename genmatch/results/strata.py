"""Pairs within strata."""

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.cells import Cells
from genmatch.data.own_weights import own_factors
from genmatch.data.sample import Sample
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Ints


def within_strata(sample: Sample, strata: Ints, estimand: Estimand) -> Pairing:
    """Each focal unit is paired with all of the other group in its stratum, if there are any."""
    cells = Cells.of_equal([strata, sample.treated], sample.weights)
    by_group = np.full((strata.max() + 1, 2), -1)
    by_group[strata, sample.treated * 1] = cells.of_unit
    controls, treated = by_group[(by_group >= 0).all(axis=1)].T
    seekers, partners = np.append(treated, controls), np.append(controls, treated)
    seeks = sample.to_balance(estimand).focal[cells.first[seekers]]
    return Pairing(cells, seekers[seeks], partners[seeks], cells.mass[seekers[seeks]])


def matched_within(sample: Sample, strata: Ints, estimand: Estimand) -> Pairing:
    """The same pairs, in which the matches in a small stratum count for their own weights."""
    factors = own_factors(sample, estimand, [[strata]])
    return within_strata(sample, strata, estimand).tilted(factors, sample.treated)
