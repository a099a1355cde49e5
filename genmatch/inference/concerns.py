"""Signs that an estimate rests on its model, or on too little. They are shared, so name no unit."""

from collections.abc import Iterator

import numpy as np

from genmatch.inference.estimator import Estimator
from genmatch.inference.outcome import FEW_EVENTS
from genmatch_core.errors import listing, warn

DISAGREEMENT = 2
# A column is out of range where this share of the target lies beyond the matches' group, and this
# many times the share that chance would put there.
OUTSIDE_SHARE, OUTSIDE_FACTOR = 0.05, 3
# It is also out of range where the excess moves the target's mean by this many SDs.
OUTSIDE_SHIFT = 0.2
FEW_CLUSTERS = 10


def concerns_about(estimator: Estimator, arm: int, versus: int, se: float) -> Iterator[str]:
    """Those of one contrast."""
    groups = estimator.groups
    if np.isnan(se):
        yield (
            "There are too few matched units for a standard error "
            f"({groups.count(groups.weights > 0)}), so there is no interval or p-value."
        )
    if estimator.options.is_modelled:
        linear = estimator.contrast_of(estimator.linear_means, arm, versus)
        distance = abs(estimator.contrast_of(estimator.means, arm, versus) - linear)
        if np.inf > distance > DISAGREEMENT * se > 1e-9 * abs(linear):
            which = f" of {groups.levels[arm]!r} against {groups.levels[versus]!r}"
            yield (
                f"The linear adjustment gives an estimate{which * groups.has_arms} "
                f"{distance / se:.1f} standard errors away, so the matches are not close enough for "
                "the result to be free of the outcome's model."
            )


def shared_concerns(estimator: Estimator) -> Iterator[str]:
    """Those of all contrasts."""
    groups, outcome = estimator.groups, estimator.outcome
    if estimator.options.is_modelled:
        yield from _extrapolation(estimator)
        least, measured = estimator.outcome_means.min(), outcome.measured
        if outcome.is_mean and measured is not None and np.nanmin(measured) >= 0 > least:
            yield (
                f"The adjustment takes a mean to {least:.3g}, though no outcome is below 0, so the "
                "matches are not close enough for the model to be trusted."
            )
    yield from outcome.concerns(groups)
    if estimator.is_bounded:
        yield (
            "The linear adjustment takes a risk out of [0, 1], so a ridge regression adjusted the "
            "odds instead."
        )
    if estimator.has_few_events:
        verdict = "published formula's interval is too narrow"
        yield (
            f"One group has fewer than {FEW_EVENTS} events, or non-events, in effective units, so "
            f"the {'interval is wide' if estimator.uses_influence else verdict}."
        )
    if (clusters := estimator.sampling.clusters) is not None:
        fewest = min(len(np.unique(clusters[shares > 0])) for shares in groups.shares)
        if fewest < FEW_CLUSTERS:
            yield (
                f"One group's matched units are in only {fewest} clusters of "
                f"{groups.sample.cluster!r}, so the standard error is itself uncertain."
            )
    strata = estimator.sampling.strata
    if strata is not None and (n_lone := (np.bincount(strata) == 1).sum()):
        yield (
            f"In {n_lone} of the survey strata of {groups.sample.survey_strata!r} only one cluster or "
            "unit was sampled. It is measured from the overall mean, which errs on the wide side."
        )


def _extrapolation(estimator: Estimator) -> Iterator[str]:
    groups, in_target = estimator.groups, estimator.groups.target > 0
    names, values = np.array(groups.sample.balance.names, object), groups.sample.balance.values
    target, values = groups.target[in_target] / groups.target.sum(), values[in_target]
    for code, (low, high, sds, n_seen) in estimator.fits.ranges.items():
        beyond, noun = np.abs(values - values.clip(low, high)), groups.noun(code)
        shares, excess = target @ (beyond > 0), target @ beyond
        if (unreached := (low == high) & (shares > 0)).any():
            warn(
                f"The {noun} vary too little in {listing(names[unreached])} for the bias "
                "adjustment to correct the difference there."
            )
        outside = shares > max(OUTSIDE_SHARE, OUTSIDE_FACTOR * 2 / (n_seen + 1))
        outside |= excess > OUTSIDE_SHIFT * sds
        if (outside := outside | unreached).any():
            yield (
                f"The adjustment extrapolates: in {listing(names[outside], 5)}, up to "
                f"{100 * shares[outside].max():.2g}% of the target lies beyond the range of the {noun}."
            )
