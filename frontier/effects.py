"""Effect estimates along a frontier, and how much they depend on the model."""

from collections.abc import Hashable

import numpy as np

from genmatch import Match, estimate
from genmatch.toolkit.analysis import AllEstimateKeywords, linear_fit, outcome_values
from genmatch_core.arrays import Flags, Floats


def effect_row(
    matched: Match, outcome: Hashable, options: AllEstimateKeywords
) -> dict[str, object]:
    effect, spread = estimate(matched, outcome, **options), np.nan
    # Model dependence is defined for the difference in means alone.
    if options.get("contrast", "difference") == "difference":
        spread = model_dependence(matched, outcome_values(matched, outcome), effect.bias_adjusted)
    return {
        "estimate": effect.estimate,
        "se": effect.se,
        "ci_lower": effect.ci[0],
        "ci_upper": effect.ci[1],
        "model_lower": effect.estimate - spread,
        "model_upper": effect.estimate + spread,
        "n_treated": matched.n_treated,
        "n_controls": matched.n_controls,
        "estimand": effect.estimand,
    }


def model_dependence(matched: Match, outcome: Floats, adjust: bool) -> float:
    """The root mean square change in the estimate over richer models (Athey and Imbens 2015).

    Each covariate in turn splits the sample at its mean among the focal units. The base model is
    fitted on each side, and the two estimates are averaged by the focal units' weight there. A
    split that leaves focal units without the other group is skipped.
    """
    sample, used = matched.sample, matched.unit_weights > 0
    values, outcome, treated = sample.covariates.values[used], outcome[used], sample.treated[used]
    weights = matched.unit_weights[used]
    by_group = weights * treated, weights * ~treated
    focal = weights * sample.to_balance(matched.requested_estimand).focal[used]
    focal /= focal.sum()

    def contribution(side: Flags | bool) -> float:
        targets, imputed = focal * side, []
        if not targets.any():
            return 0.0
        for group in by_group:
            if not (inside := group * side).any():
                return np.nan
            fitted = linear_fit(values, outcome, inside, targets).fitted if adjust else None
            imputed.append(
                targets.sum() * (inside @ outcome / inside.sum())
                if fitted is None
                else targets @ fitted
            )
        return float(imputed[0] - imputed[1])

    sides = (focal @ values + 1e-12 * np.abs(values).max(axis=0))[:, None] < values.T
    splits = [contribution(side) + contribution(~side) for side in sides if side.any()]
    changes = np.array(splits)[~np.isnan(splits)] - contribution(True)
    if not splits:
        return 0.0
    return float(np.sqrt(np.mean(changes**2))) if len(changes) else np.nan
