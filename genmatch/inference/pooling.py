"""Pooling over multiply imputed data: estimates by Rubin's rules, tests, concerns and balance."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genmatch.inference.effect import Effect
from genmatch.inference.groups import Matchings, datasets_of
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, listing
from genmatch_core.options import as_list, strict


@strict
def pool(effects: Iterable[Effect]) -> Effect:
    """Combine one effect from each imputed data set, by Rubin's (1987) rules.

    The variance of m estimates' mean is their mean variance, plus 1 + 1/m times the variance
    between them. The degrees of freedom are Barnard and Rubin's (1999), from the least of the
    effects' own. Ratios are pooled as logarithms.

    Parameters
    ----------
    effects
        At least two, of the same outcome, contrast, estimand, adjustment and level.

    Returns
    -------
    Effect
        The pooled effect. Its estimand is the feasible one if any imputation's is.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde()
    >>> samples = [genmatch.Sample(data.assign(re74=re74), "treat", ["age", "re74"])
    ...            for re74 in (data.re74, data.re75)]
    >>> genmatch.pool([genmatch.estimate(genmatch.match(one), "re78") for one in samples]).method
    "Rubin's rules over 2 imputations; influence values"
    """
    effects = as_list(effects)
    _require_alike(effects)
    first, n_imputations = effects[0], len(effects)

    def averaged(name: str) -> float:
        values = [getattr(effect, name) for effect in effects]
        return float(np.exp(np.log(values).mean()) if first.is_ratio else np.mean(values))

    variances = np.array([effect.se**2 for effect in effects])
    variance = float(total_variance(np.array([effect.difference for effect in effects]), variances))
    missing_share = 1 - variances.mean() / variance if variance else 0.0
    error = replace(first.error, n_imputations=n_imputations)
    return replace(
        first,
        estimand=max((effect.estimand for effect in effects), key=len),
        estimate=averaged("estimate"),
        se=variance**0.5,
        df=_barnard_rubin(missing_share, n_imputations, min(effect.df for effect in effects)),
        unadjusted=averaged("unadjusted"),
        linear=averaged("linear"),
        treated_mean=float(np.mean([effect.treated_mean for effect in effects])),
        control_mean=float(np.mean([effect.control_mean for effect in effects])),
        method=str(error),
        error=error,
        concerns=pooled_concerns([effect.concerns for effect in effects]),
    )


def pooled(effects: Sequence[Effect]) -> Effect:
    """The same, where there may be only one data set."""
    return pool(effects) if len(effects) > 1 else effects[0]


def total_variance(estimates: Floats, within: Floats) -> Floats:
    """Rubin's rule. Each imputation gives a row of estimates, and their variances or covariance."""
    n_imputations, deviations = len(estimates), estimates - estimates.mean(axis=0)
    is_matrix = within.ndim > estimates.ndim
    squares = deviations.T @ deviations if is_matrix else (deviations**2).sum(axis=0)
    between = squares / max(n_imputations - 1, 1)
    return np.asarray(within.mean(axis=0) + (1 + 1 / n_imputations) * between)


def wald_test(estimates: Floats, covariances: Floats, df: float) -> dict[str, float]:
    """The F test that k estimates are all 0, from a row of them and a covariance per imputation.

    It has Hotelling's form, which allows for the covariance's being estimated on `df` degrees of
    freedom. Across imputations it is the test of Li, Raghunathan and Rubin (1991).
    """
    n_imputations, k = estimates.shape
    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    statistic, denominator = np.nan, df - k + 1
    is_known = np.isfinite(within).all() and denominator > 0
    if is_known and np.linalg.matrix_rank(within) == k:
        precision = np.linalg.inv(within)
        increase = np.trace((total_variance(estimates, covariances) - within) @ precision) / k
        statistic = mean @ precision @ mean / (k * (1 + increase)) * (1 - (k - 1) / df)
        if increase > 0:
            t = k * (n_imputations - 1)
            many = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
            few = t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2
            denominator = min(denominator, many if t > 4 else few)
    elif is_known and not mean.any():
        statistic = 0.0
    p_value = special.fdtrc(k, denominator, statistic)
    return {"statistic": statistic, "df": k, "df_denominator": denominator, "p_value": p_value}


def _barnard_rubin(missing_share: float, n_imputations: int, complete: float) -> float:
    observed = complete * (1 - 2 / (complete + 3)) * (1 - missing_share)
    if not observed > 0:
        return n_imputations - 1.0
    inverse = missing_share**2 / (n_imputations - 1) + 1 / observed
    return 1 / inverse if inverse else np.inf


def pooled_concerns(each: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Concerns quote their own numbers, so one imputation's stand for all."""
    troubled = [concerns for concerns in each if concerns]
    if len(set(each)) == 1:
        return each[0]
    count = f"{len(troubled)} of {len(each)} imputations raise concerns, such as these."
    return count, *max(troubled, key=len)


def _require_alike(effects: list[Effect]) -> None:
    for effect in effects:
        if not isinstance(effect, Effect):
            raise DataError(
                f"Pooling needs an Effect from each imputation, not a {type(effect).__name__}. "
                "To pool arms, give the list of their matchings to genmatch.estimate."
            )
    if len(effects) < 2:
        raise DataError(f"Pooling needs the effects of at least 2 imputations, not {len(effects)}.")
    alike = [replace(one, estimand=one.estimand.removeprefix("FS")) for one in effects]
    for name in ("outcome", "contrast", "adjustment", "level", "arm", "estimand"):
        if len(distinct := dict.fromkeys(getattr(one, name) for one in alike)) > 1:
            raise DataError(
                f"These effects differ in their {name}: {listing(distinct)}. Pool only the same "
                "analysis of each imputed data set."
            )


@strict
def pooled_balance(
    matchings: Matchings, *, extra: Hashable | Iterable[Hashable] = None
) -> pd.DataFrame:
    """Balance across the matchings of imputed data sets.

    Parameters
    ----------
    matchings
        A `Match`, a search's result or matched arms, for each imputation.
    extra
        As in `Match.balance`.

    Returns
    -------
    pandas.DataFrame
        For each balance term, the mean over imputations of the absolute SMD and of the KS
        statistic, before matching and after, and as `*_worst` their largest after it.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde()
    >>> samples = [genmatch.Sample(data.assign(re74=re74), "treat", ["age", "re74"])
    ...            for re74 in (data.re74, data.re75)]
    >>> list(genmatch.pooled_balance([genmatch.match(one) for one in samples]).columns)
    ['smd_before', 'smd', 'smd_worst', 'ks_before', 'ks', 'ks_worst']
    """
    shown = ["smd_before", "smd", "ks_before", "ks"]
    datasets_of(matchings)  # Refuses those of different data.
    each: list[Any] = [getattr(matched, "match", matched) for matched in as_list(matchings)]
    stacked = pd.concat([matched.balance(extra=extra)[shown].abs() for matched in each])
    by_term = stacked.groupby(level=stacked.index.names, sort=False)
    table = by_term.mean().join(by_term[["smd", "ks"]].max().add_suffix("_worst"))
    return table[["smd_before", "smd", "smd_worst", "ks_before", "ks", "ks_worst"]]
