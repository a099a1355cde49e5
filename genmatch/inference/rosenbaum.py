"""Rosenbaum's (2002) bounds on what hidden bias could do to matched pairs."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy import special

from genmatch.data.sample import Sample
from genmatch.inference.reading import outcome_values
from genmatch.results.match import Match, Matched, as_match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import as_list, require_choice, require_share, strict
from genmatch_core.progress import showing

Alternative = Literal["two-sided", "greater", "less"]
GAMMAS = (1.0, 1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 5.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sensitivity:
    """Bounds for a hidden covariate that multiplies the odds of treatment within a pair by Γ.

    Parameters
    ----------
    table
        By `gamma`: the least and greatest p-value of no effect and, unless the outcome
        is binary, the least and greatest Hodges-Lehmann estimate of a constant effect.
    critical_gamma
        The Γ at which the greatest p-value reaches `alpha`; 1 if it does so without any bias.
    direction
        1 if the test finds the treated's outcomes higher, −1 if lower, and 0 if neither. It sees
        the unadjusted differences, so an adjusted estimate can have the other sign.
    alternative, alpha, test, n_pairs
        What was tested, at which level, how, and on how many pairs.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.sensitivity(genmatch.match_optimal(sample), "re78").test
    'Wilcoxon signed-rank'
    """

    table: pd.DataFrame
    critical_gamma: float
    direction: int
    alternative: str
    alpha: float
    test: str
    n_pairs: int


@strict
@showing("Bounding hidden bias")
def sensitivity(
    matched: Matched,
    outcome: Hashable,
    *,
    gammas: Iterable[float] = GAMMAS,
    alternative: Alternative | None = "two-sided",
    alpha: float = 0.05,
) -> Sensitivity:
    """Sensitivity bounds for disjoint 1:1 pairs.

    The test is Wilcoxon's signed-rank test in its normal approximation, or McNemar's exact test
    for a binary outcome. Pairs that do not differ are ranked, and then dropped (Pratt 1959).
    Pairs must be independent, so a sample with clusters is refused.

    Parameters
    ----------
    matched, outcome
        As in `estimate`.
    gammas
        The factors Γ, each at least 1, by which hidden bias may multiply the odds of treatment.
    alternative
        `"two-sided"` (or None) doubles the smaller one-sided bound. `"greater"` and `"less"` are
        one-sided, and keep their level only if chosen before the outcomes are seen.
    alpha
        The level at which the critical Γ is found.

    Returns
    -------
    Sensitivity
        The bounds at each Γ.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> bounds = genmatch.sensitivity(genmatch.match_optimal(sample), "re78", gammas=[1, 1.5])
    >>> bounds.table.index.tolist()
    [1.0, 1.5]
    """
    from scipy.optimize import brentq

    matched, gammas = as_match(matched), checked_gammas(gammas)
    require_unclustered(matched.sample)
    values = outcome_values(matched, outcome)
    require_share("alpha", alpha)
    differences = _pair_differences(matched, values)
    is_binary = bool(np.isin(values[matched.unit_weights > 0], (0, 1)).all())
    alternative = "two-sided" if alternative is None else alternative
    require_choice("alternative", alternative, get_args(Alternative))
    signs = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}[alternative]
    ranks, n_discordant = _ranks(differences), np.count_nonzero(differences)

    def one_sided(is_towards: Flags, chance: float) -> float:
        if is_binary:
            return float(special.bdtrc(is_towards.sum() - 1, n_discordant, chance))
        sd = np.sqrt(chance * (1 - chance) * (ranks**2).sum())
        return float(special.ndtr(ranks @ (chance - is_towards) / sd))

    def p_value(odds: float) -> float:
        if not n_discordant:
            return 1.0
        least = min(one_sided(sign * differences > 0, odds / (1 + odds)) for sign in signs)
        return min(len(signs) * least, 1.0)

    table = pd.DataFrame(
        {
            "p_lower": [p_value(1 / gamma) for gamma in gammas],
            "p_upper": list(map(p_value, gammas)),
        },
        index=pd.Index(gammas, name="gamma"),
    )
    if not is_binary:
        table["estimate_lower"] = [_shift(differences, gamma / (1 + gamma)) for gamma in gammas]
        table["estimate_upper"] = [_shift(differences, 1 / (1 + gamma)) for gamma in gammas]
    critical = 1.0
    if p_value(1.0) < alpha:
        critical = (
            brentq(lambda gamma: p_value(gamma) - alpha, 1, 1e9) if p_value(1e9) > alpha else np.inf
        )
    return Sensitivity(
        table=table,
        critical_gamma=float(critical),
        direction=int(np.sign(ranks @ np.sign(differences))),
        alternative=alternative,
        alpha=alpha,
        test="McNemar" if is_binary else "Wilcoxon signed-rank",
        n_pairs=len(differences),
    )


def checked_gammas(gammas: Iterable[float]) -> list[float]:
    """Refuse a Γ that is no finite number of at least 1."""
    given = as_list(gammas)
    if not given or not all(
        isinstance(gamma, Real) and 1 <= float(gamma) < np.inf for gamma in given
    ):
        raise OptionError("Each of ", Option("gammas"), f" must be at least 1, not {given}.")
    return list(map(float, given))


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


def _pair_differences(matched: Match, values: Floats) -> Floats:
    pairing = matched.pairing
    if (
        pairing is None
        or not pairing.n_pairs == matched.n_treated == matched.n_controls
        or pairing.reuses_matches
    ):
        raise DataError(
            "Rosenbaum's bounds need disjoint pairs of one treated unit and one control. Match "
            "with ",
            Option("replace", False),
            " and ",
            Option("n_matches", 1),
            ", for ATT or ATC.",
        )
    seekers, partners, weights = pairing.unit_pairs()
    if np.ptp(weights) > 1e-9 * weights.max() or not np.allclose(
        pairing.partner_weights, pairing.weights
    ):
        raise DataError("Rosenbaum's bounds need equally weighted pairs, so no sample weights.")
    return (values[seekers] - values[partners]) * np.where(matched.sample.treated[seekers], 1, -1)


def _ranks(differences: Floats) -> Floats:
    """Average ranks of the absolute differences among all of them, and then 0 for those of 0."""
    # Rounded, so that 0.3 − 0.1 ties with 0.2 − 0 in any units.
    sizes = (np.abs(differences) / (np.abs(differences).max() or 1)).round(11)
    return np.asarray(pd.Series(sizes).rank().mask(differences == 0, 0.0))


def _shift(differences: Floats, chance: float) -> float:
    """The constant effect that brings the statistic to its mean: a quantile of pairwise averages."""
    rising, ends = np.sort(differences), []
    wanted = chance * len(rising) * (len(rising) + 1) / 2
    for allowance in (1e-9, -1e-9):
        low, high = rising[0], rising[-1]
        for _ in range(60):
            middle = (low + high) / 2
            partners = np.maximum(
                np.searchsorted(rising, 2 * middle - rising, "right"), np.arange(len(rising))
            )
            is_below = (len(rising) - partners).sum() > wanted + allowance
            low, high = (middle, high) if is_below else (low, middle)
        ends.append(high)
    return float(np.mean(ends))
