"""Signs that an estimate rests on its model, or on too little."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from genmatch.inference.estimator import FEW_EVENTS, Estimator
from genmatch.inference.weighting import supplying, target_weights
from genmatch_core.arrays import Floats
from genmatch_core.errors import listing, warn

DISAGREEMENT = 2
# A column is out of range where this share of the target lies beyond the matches' group, and this
# many times the share that chance would put there.
OUTSIDE_SHARE, OUTSIDE_FACTOR = 0.05, 3
# So it is where few lie beyond, but by enough to move the target's mean by this many of its SDs.
OUTSIDE_SHIFT = 0.2
FEW_CLUSTERS = 10


def concerns_about(estimator: Estimator, se: float) -> Iterator[str]:
    if np.isnan(se):
        yield (
            f"There are too few matched units for a standard error ({estimator.matched.n_treated:,} "
            f"treated and {estimator.matched.n_controls:,} control), so there is no interval or p-value."
        )
    if estimator.is_modelled:
        yield from _extrapolation(estimator)
        yield from _far_outcomes(estimator)
        linear = estimator.contrast_of(estimator.linear_means)
        gap = abs(estimator.contrast_of(estimator.means) - linear)
        if np.inf > gap > DISAGREEMENT * se > 1e-9 * abs(linear):
            yield (
                f"The linear adjustment gives an estimate {gap / se:.1f} standard errors away, so "
                "the matches are not close enough for the result to be free of the outcome's model."
            )
    if estimator.is_bounded:
        yield (
            "The linear adjustment takes a risk out of [0, 1], so a ridge regression adjusted the "
            "odds instead."
        )
    if estimator.has_few_events:
        is_published = estimator.keeps_published
        yield (
            f"One group has fewer than {FEW_EVENTS} events, or non-events, in effective units, so "
            + (
                "the published formula's interval is too narrow."
                if is_published
                else "the interval is wide."
            )
        )
    if estimator.matched.sample.cluster is not None:
        matched, clusters = estimator.matched, estimator.sampling.groups
        fewest = min(len(np.unique(clusters[own > 0])) for own in estimator.plain.weights)
        if fewest < FEW_CLUSTERS:
            yield (
                f"One group's matched units are in only {fewest} clusters of "
                f"{matched.sample.cluster!r}, so the standard error is itself uncertain."
            )


def _extrapolation(estimator: Estimator) -> Iterator[str]:
    sample, targets = estimator.matched.sample, target_weights(estimator.matched)
    names, values = np.array(sample.balance.names, dtype=object), sample.balance.values
    for group in supplying(estimator.matched):
        seen = values[group & ~np.isnan(estimator.values)]
        low, high = seen.min(axis=0), seen.max(axis=0)
        beyond = np.abs(values - values.clip(low, high))
        shares, excess = targets @ (beyond > 0) / targets.sum(), targets @ beyond / targets.sum()
        noun = "treated units" if sample.treated[group][0] else "controls"
        if (unreached := (low == high) & (shares > 0)).any():
            warn(
                f"The {noun} vary too little in {listing(names[unreached])} for the bias "
                "adjustment to correct the difference there."
            )
        outside = shares > max(OUTSIDE_SHARE, OUTSIDE_FACTOR * 2 / (len(seen) + 1))
        outside |= excess > OUTSIDE_SHIFT * seen.std(axis=0)
        if (outside := outside | unreached).any():
            yield (
                f"The adjustment extrapolates: in {listing(names[outside], 5)}, up to "
                f"{100 * shares[outside].max():.2g}% of the target lies beyond the range of the {noun}."
            )


def _far_outcomes(estimator: Estimator) -> Iterator[str]:
    values, strays = estimator.values, estimator.strays
    if strays.any():
        yield (
            "The adjustment does not learn from unmatched units whose outcomes lie far beyond the "
            f"matched ones': {_counted(values[strays])}. If that is a code, make it missing."
        )
    if estimator.is_mean and np.nanmin(values) >= 0 > (least := estimator.outcome_means.min()):
        yield (
            f"The adjustment takes a mean to {least:.3g}, though no outcome is below 0, so the "
            "matches are not close enough for the model to be trusted."
        )


def _counted(values: Floats) -> str:
    """The commonest values with their counts. Concerns are shared, so they name no unit."""
    counts = pd.Series(np.sort(values)).value_counts()
    shown = [f"{value:g} in {n:,} row{'s' * (n > 1)}" for value, n in counts.head(3).items()]
    return ", ".join(shown) + (f" and {counts.iloc[3:].sum():,} more" if len(counts) > 3 else "")
