"""Signs that a matching should not be trusted."""

import numpy as np

from fitness import SMD, Covariates, Matchings
from fitness.core.covariates import effective_size
from genmatch_core.arrays import Floats
from genmatch_core.errors import listing

POOR_SMD = 0.1
# Matches are too few when their effective size is under this share of the group they stand for.
LEAST_EFFECTIVE_SHARE = 0.1
HANDFUL = 5


def concerns_about(covariates: Covariates, weights: Floats) -> tuple[str, ...]:
    """Poor balance, and weight that rests on a few units."""
    found, treated = [], covariates.treated
    smd = np.abs(SMD().statistic(covariates)(Matchings.from_weights(weights, treated))[0])
    if smd.max() > POOR_SMD:
        poor = [covariates.names[at] for at in np.argsort(-smd) if smd[at] > POOR_SMD]
        found.append(
            f"Balance is still poor: the SMD exceeds {POOR_SMD} for {listing(poor, 5)}, and is "
            f"{smd.max():.2f} at worst."
        )
    for group, noun in ((~treated, "controls"), (treated, "treated units")):
        own, n_others = weights[group], np.count_nonzero(weights[~group] * covariates.focal[~group])
        size, share = effective_size(own), np.sort(own)[-HANDFUL:].sum() / own.sum()
        if size < LEAST_EFFECTIVE_SHARE * n_others or (share > 0.5 and n_others > 4 * HANDFUL):
            found.append(
                f"A few {noun} carry the weight: the heaviest {min(HANDFUL, np.count_nonzero(own))} "
                f"hold {share:.0%} of it, and the effective sample size is {size:.1f}."
            )
    return tuple(found)
