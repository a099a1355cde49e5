"""`sensitivity`: what a covariate that nobody measured could do to an effect."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import special

from genmatch.data.sample import Sample
from genmatch.inference.effect import Effect
from genmatch.inference.groups import Matchings, datasets_of
from genmatch.inference.omitted import Sensitivity, robustness, sensitivities, with_ends
from genmatch.inference.options import BiasAdjust, EstimateOptions
from genmatch.inference.outcome import outcome_values
from genmatch.outcomes.effects import estimate_one
from genmatch.outcomes.event_study import event_study
from genmatch.outcomes.time_to_event import Survival
from genmatch.results.match import Match, as_match
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import as_list, require_choice, require_share, strict
from genmatch_core.progress import showing

# Below this risk, a hazard ratio is taken as a risk ratio.
RARE = 0.15
Alternative = Literal["two-sided", "greater", "less"]
GAMMAS = (1.0, 1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 5.0)
# By whether the outcome is binary, and then whether the sets are pairs.
TESTS = (("aligned signed-rank", "Wilcoxon signed-rank"), ("Mantel-Haenszel", "McNemar"))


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


def rosenbaum_bounds(
    matched: Any,
    outcome: Hashable,
    gammas: Iterable[float] | None = None,
    alternative: Alternative | None = "two-sided",
    alpha: float = 0.05,
) -> dict[str, Any]:
    """Rosenbaum's (2002) bounds for disjoint matched sets, as the fields of `Sensitivity`."""
    from scipy.optimize import brentq

    gammas = as_list(GAMMAS if gammas is None else gammas)
    if not gammas or not all(isinstance(one, Real) and 1 <= float(one) < np.inf for one in gammas):
        raise OptionError("Each of ", Option("gammas"), f" must be at least 1, not {gammas}.")
    require_share("alpha", alpha)
    alternative = "two-sided" if alternative is None else alternative
    require_choice("alternative", alternative, get_args(Alternative))
    signs = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}[alternative]
    if isinstance(matched, Sequence):
        raise DataError("Rosenbaum's bounds cannot be pooled. Give one imputation's matching.")
    require_unclustered((matched := as_match(matched)).sample)
    values = outcome_values(matched, outcome)[matched.unit_weights > 0]
    sets, is_single, turned = _sets(matched)
    is_binary, are_pairs = np.isin(values, (0, 1)).all(), len(sets) == 2 * is_single.sum()
    deviations = pd.Series(values) - pd.Series(values).groupby(sets).transform("first")
    deviations = turned * np.asarray(deviations - deviations.groupby(sets).transform("mean"))
    scores = deviations if is_binary else _signed_ranks(deviations)
    total, differences = scores @ is_single, 2 * deviations[is_single]

    def one_sided(sign: int, odds: float) -> float:
        if is_binary and are_pairs:
            n_towards, n_discordant = (sign * differences > 0).sum(), np.count_nonzero(differences)
            return float(special.bdtrc(n_towards - 1, n_discordant, odds / (1 + odds)))
        mean, variance = moments[sign](odds)
        return float(special.ndtr((mean + is_binary / 2 - sign * total) / np.sqrt(variance)))

    def p_value(odds: float) -> float:
        least = min(one_sided(sign, odds) for sign in signs) if scores.any() else 1.0
        return min(len(signs) * least, 1.0)

    moments = {sign: _extreme_moments(sign * scores, sets) for sign in signs}
    rows = [{"p_lower": p_value(1 / gamma), "p_upper": p_value(gamma)} for gamma in gammas]
    table = pd.DataFrame(rows, pd.Index(gammas, float, name="gamma"))
    if are_pairs and not is_binary:
        table["estimate_lower"] = [_shift(differences, gamma / (1 + gamma)) for gamma in gammas]
        table["estimate_upper"] = [_shift(differences, 1 / (1 + gamma)) for gamma in gammas]
    critical = np.inf if p_value(1) < alpha else 1
    if p_value(1) < alpha < p_value(1e9):
        critical = brentq(lambda gamma: p_value(gamma) - alpha, 1, 1e9)
    return {
        "table": table, "critical_gamma": float(critical), "direction": int(np.sign(np.round(total, 9))),
        "alternative": alternative, "alpha": alpha, "test": TESTS[bool(is_binary)][bool(are_pairs)],
        "n_pairs": len(differences),
    }  # fmt: skip


def require_unclustered(sample: Sample) -> None:
    """Refuse units that share a cluster, whose pairs the tests would count as independent."""
    if sample.cluster is None:
        return
    if (n_clusters := sample.data[sample.cluster].iloc[sample.rows].nunique()) < len(sample):
        raise DataError(
            f"Rosenbaum's bounds need independent pairs, but the {len(sample):,} units lie in "
            f"{n_clusters:,} clusters (", Option("cluster", sample.cluster), "). For bounds, match "
            "data with one row per cluster. The effect's own interval allows for clusters.",
        )  # fmt: skip


def _sets(matched: Match) -> tuple[Ints, Flags, Ints]:
    """By matched unit: its set, whether it is that set's only one of its group, and −1 if a control is."""
    pairing, used, design = matched.pairing, matched.unit_weights > 0, matched.design
    if pairing and (design.has_sets or not (pairing.reuses_matches or design.estimand == "ATE")):
        sets, treated = pd.factorize(pairing.sets[used])[0], matched.sample.treated[used]
        has_one_treated = (np.bincount(sets, treated) == 1)[sets]
        is_single = treated == has_one_treated
        if np.ptp(matched.sample.weights[used]) > 1e-9:
            raise DataError("Rosenbaum's bounds need equally weighted units, so no sample weights.")
        if (np.bincount(sets, is_single) == 1).all():
            return sets, is_single, np.where(has_one_treated, 1, -1)
    raise DataError(
        "Rosenbaum's bounds need disjoint pairs or sets, each with one treated unit or one control. "
        "Match with ", Option("replace", False), " for ATT or ATC, or by full matching.",
    )  # fmt: skip


def _signed_ranks(deviations: Floats) -> Floats:
    """In pairs, half of Wilcoxon's. Deviations of 0 are ranked, and then dropped (Pratt 1959)."""
    # Rounded, so that 0.3 − 0.1 ties with 0.2 − 0 in any units.
    rounded = (deviations / (np.abs(deviations).max() or 1)).round(11)
    return np.sign(rounded) * np.asarray(pd.Series(np.abs(rounded)).rank() + 0.5) / 4


def _extreme_moments(scores: Floats, sets: Ints) -> Callable[[float], tuple[float, float]]:
    """The mean and variance of the sum of one score from each set, at some odds for the highest.

    Each set favours as many scores as moves its mean furthest, and then gives the most variance:
    the separable bound of Gastwirth, Krieger and Rosenbaum.
    """
    order, sizes = np.lexsort([-scores, sets]), np.bincount(sets)
    powers = pd.DataFrame(scores[order, None] ** np.arange(3)).groupby(sets := sets[order])
    favoured, whole = powers.cumsum().to_numpy().T, powers.transform("sum").to_numpy().T
    starts = offsets(sizes)[:-1]

    def at(odds: float) -> tuple[float, float]:
        mass, total, squares = whole + (odds - 1) * favoured
        means, side = total / mass, 1 if odds >= 1 else -1
        furthest = side * np.maximum.reduceat(side * means, starts)
        is_furthest = np.isclose(means, furthest[sets], 1e-12, 1e-12)
        variances = np.maximum.reduceat((squares / mass - means**2) * is_furthest, starts)
        return furthest.sum(), variances.sum()

    return at


def _shift(differences: Floats, chance: float) -> float:
    """The constant effect that brings the statistic to its mean: a quantile of pairwise averages."""
    rising, places, ends = np.sort(differences), np.arange(len(differences)), []
    wanted = chance * len(rising) * (len(rising) + 1) / 2
    for allowance in (1e-9, -1e-9):
        low, high = rising[0], rising[-1]
        for _ in range(60):
            middle = (low + high) / 2
            partners = rising.searchsorted(2 * middle - rising, "right").clip(places)
            is_below = (len(rising) - partners).sum() > wanted + allowance
            low, high = (middle, high) if is_below else (low, middle)
        ends.append(high)
    return float(np.mean(ends))
