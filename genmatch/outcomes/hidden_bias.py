"""`sensitivity`: what a covariate that nobody measured could do to an effect."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from genmatch.inference.effect import Effect
from genmatch.inference.groups import Matchings, datasets_of
from genmatch.inference.omitted import Sensitivity, robustness, sensitivities, with_ends
from genmatch.inference.options import BiasAdjust, EstimateOptions
from genmatch.inference.rosenbaum import Alternative, rosenbaum_bounds
from genmatch.outcomes.effects import estimate_one
from genmatch.outcomes.event_study import event_study
from genmatch.outcomes.time_to_event import Survival
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import require_share, strict
from genmatch_core.progress import showing

# Below this risk, a hazard ratio is taken as a risk ratio.
RARE = 0.15


@strict
@showing("Bounding hidden bias")
def sensitivity(
    matched: Matchings | Survival,
    outcome: Hashable = None,
    *,
    gammas: Iterable[float] | None = None,
    alternative: Alternative | None = "two-sided",
    alpha: float = 0.05,
    bias_adjust: BiasAdjust = None,
) -> Any:
    """The robustness value and the E-value of any design, and Rosenbaum's bounds for disjoint sets.

    Parameters
    ----------
    matched, outcome, bias_adjust
        As in `estimate`, or `event_study`. An exposure in risk sets has only its E-value. So has
        the hazard ratio, for which give only the result of `survival`.
    gammas
        The factors Γ, each at least 1, by which hidden bias may multiply the odds of treatment
        within a set. By default they run to 5, where the design has Rosenbaum's bounds.
    alternative
        For those bounds, `"two-sided"` (or None) doubles the smaller one-sided one. `"greater"` and
        `"less"` are one-sided, and keep their level only if chosen before the outcomes are seen.
    alpha
        The level at which the critical Γ is found, and 1 less the intervals' coverage.

    Returns
    -------
    Sensitivity
        For arms, a dict with one for each `(arm, versus)`; and for a panel, for each lead from 0.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> bounds = genmatch.sensitivity(genmatch.match_optimal(sample), "re78", gammas=[1, 1.5])
    >>> bounds.table.index.tolist(), 0 < bounds.robustness_value < 0.2
    ([1.0, 1.5], True)
    """
    require_share("alpha", alpha)
    is_asked = gammas is not None or alternative not in ("two-sided", None)
    if isinstance(matched, Survival):
        if is_asked or outcome is not None or bias_adjust is not None:
            raise OptionError("A result of survival takes no option but ", Option("alpha"), ".")
        if isinstance(ratio := matched.hazard_ratio, Effect):
            return _of_hazards(ratio, matched, alpha)
        return {pair: _of_hazards(one, matched, alpha) for pair, one in ratio.effects.items()}
    if outcome is None:
        raise OptionError("Name the ", Option("outcome"), ", or give the result of survival.")
    bounds: dict[str, Any] = {"alpha": alpha}
    with suppress(*() if is_asked else (DataError,)):
        bounds = rosenbaum_bounds(matched, outcome, gammas, alternative, alpha)
    groups = datasets_of(matched)[0]
    if groups.sample.exact:
        return event_study(matched, outcome, bias_adjust=bias_adjust, level=1 - alpha).bounds
    options = EstimateOptions(bias_adjust=bias_adjust, level=1 - alpha)
    options = replace(options, contrast="odds_ratio") if groups.sample.windows else options
    estimates = estimate_one(matched, outcome, options, lambda _, one: sensitivities(one))
    found = [replace(one, **bounds) for one in estimates.further[outcome]]
    return dict(zip(groups.pairs, found, strict=True)) if groups.has_arms else found[0]


def _of_hazards(effect: Effect, lives: Survival, alpha: float) -> Sensitivity:
    ratios = with_ends(effect := replace(effect, level=1 - alpha))
    curves = lives.curves
    if (curves["incidence"] if "incidence" in curves else 1 - curves["survival"]).max() > RARE:
        ratios = (1 - 0.5 ** np.sqrt(ratios)) / (1 - 0.5 ** np.sqrt(1 / ratios))
    return replace(robustness(effect, ratios), alpha=alpha)
