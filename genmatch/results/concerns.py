"""Signs that a matching should not be trusted."""

import numpy as np

from fitness import SMD, Covariates, Matchings
from fitness.toolkit import effective_size, weighted_sd
from genmatch_core.arrays import Floats
from genmatch_core.errors import listing

POOR_SMD = 0.1
# A variance ratio, or its inverse, is poor above the first of these. It is poor above the second
# if matching multiplied it by the third.
POOR_RATIO, WORSENED_RATIO, WORSENING = 2.0, 1.5, 1.25
# Matches are too few when their effective size is under this share of the group they stand for.
LEAST_EFFECTIVE_SHARE = 0.1
HANDFUL = 5


def concerns_about(covariates: Covariates, weights: Floats) -> tuple[str, ...]:
    """Poor balance in means or in spreads, and weight that rests on a few units."""
    found, treated = [], covariates.treated
    smd = np.abs(SMD().statistic(covariates)(Matchings.from_weights(weights, treated))[0])
    if smd.max() > POOR_SMD:
        poor = [covariates.names[at] for at in np.argsort(-smd) if smd[at] > POOR_SMD]
        found.append(
            f"Balance is still poor: the SMD exceeds {POOR_SMD} for {listing(poor, 5)}, and is "
            f"{smd.max():.2f} at worst."
        )
    found += _unequal_spreads(covariates, weights)
    for group, noun in ((~treated, "controls"), (treated, "treated units")):
        own, n_others = weights[group], np.count_nonzero(weights[~group] * covariates.focal[~group])
        size, share = effective_size(own), np.sort(own)[-HANDFUL:].sum() / own.sum()
        if share > 0.5 and n_others > 4 * HANDFUL:
            found.append(
                f"A few {noun} carry the weight: the heaviest {min(HANDFUL, np.count_nonzero(own))} "
                f"hold {share:.0%} of it, and the effective sample size is {size:.1f}."
            )
        elif size < LEAST_EFFECTIVE_SHARE * n_others:
            found.append(
                f"The {noun} have an effective sample size of {size:.1f}, which is under "
                f"{LEAST_EFFECTIVE_SHARE:.0%} of the {n_others:,} units that they stand for."
            )
    return tuple(found)


def _unequal_spreads(covariates: Covariates, weights: Floats) -> list[str]:
    # With two values, a variance says nothing that the mean does not.
    columns = np.flatnonzero(covariates.n_levels > 2)
    values, treated = covariates.values[:, columns], covariates.treated

    def ratios(weights: Floats) -> tuple[Floats, Floats]:
        """Treated over control, and that or its inverse, whichever is larger."""
        one, other = (
            weighted_sd(values[used], weights[used], ddof=0) ** 2
            for used in (treated & (weights > 0), ~treated & (weights > 0))
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.where(one == other, 1.0, one / other)
            return ratio, np.maximum(ratio, 1 / ratio)

    (before, gap_before), (after, gap) = ratios(covariates.sample_weights), ratios(weights)
    is_poor = (gap > POOR_RATIO) | ((gap > WORSENED_RATIO) & (gap > WORSENING * gap_before))
    poor = [
        f"{after[at]:.2f} for {covariates.names[columns[at]]!r} ({before[at]:.2f} before matching)"
        for at in np.argsort(-gap)
        if is_poor[at]
    ]
    if not poor:
        return []
    return [
        "The groups differ in spread: the variance ratio, treated over control, is "
        f"{', '.join(poor[:HANDFUL])}. Search on 'ks', or balance the squares too."
    ]
