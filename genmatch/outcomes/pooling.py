"""`pool`: Rubin's rules for estimates from multiply imputed data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from genmatch.inference.effect import Effect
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

    def scaled(name: str) -> Floats:
        values = np.array([getattr(effect, name) for effect in effects])
        return np.log(values) if first.is_ratio else values

    def averaged(name: str) -> float:
        return float(np.exp(scaled(name).mean()) if first.is_ratio else scaled(name).mean())

    within = float(np.mean([effect.se**2 for effect in effects]))
    between = float((1 + 1 / n_imputations) * scaled("estimate").var(ddof=1))
    missing_share = between / (within + between) if between else 0.0
    return replace(
        first,
        estimand=max((effect.estimand for effect in effects), key=len),
        estimate=averaged("estimate"),
        se=float(np.sqrt(within + between)),
        df=_barnard_rubin(missing_share, n_imputations, min(effect.df for effect in effects)),
        unadjusted=averaged("unadjusted"),
        linear=averaged("linear"),
        treated_mean=float(np.mean([effect.treated_mean for effect in effects])),
        control_mean=float(np.mean([effect.control_mean for effect in effects])),
        method=f"Rubin's rules over {n_imputations} imputations; {first.method}",
        concerns=_concerns(effects),
    )


def pooled(effects: Sequence[Effect]) -> Effect:
    """The same, where there may be only one data set."""
    return pool(effects) if len(effects) > 1 else effects[0]


def joint_p_value(estimates: Floats, covariances: Floats, df: float) -> float:
    """Wald's test that k estimates are all 0, from a row of them and a covariance per imputation.

    Across imputations it is the test of Li, Raghunathan and Rubin (1991).
    """
    n_imputations, k = estimates.shape
    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    if not np.isfinite(within).all():
        return np.nan
    precision, increase = np.linalg.pinv(within), 0.0
    if n_imputations > 1:
        increase = (1 + 1 / n_imputations) * np.trace(np.cov(estimates.T) @ precision) / k
    if increase > 0:
        t = k * (n_imputations - 1)
        if t > 4:
            df = min(df, 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2)
        else:
            df = min(df, t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2)
    return float(special.fdtrc(k, df, mean @ precision @ mean / (k * (1 + increase))))


def _barnard_rubin(missing_share: float, n_imputations: int, complete: float) -> float:
    observed = complete * (1 - 2 / (complete + 3)) * (1 - missing_share)
    if not observed > 0:
        return n_imputations - 1.0
    inverse = missing_share**2 / (n_imputations - 1) + 1 / observed
    return 1 / inverse if inverse else np.inf


def _concerns(effects: list[Effect]) -> tuple[str, ...]:
    """Concerns quote their own numbers, so one imputation's stand for all."""
    troubled = [effect.concerns for effect in effects if effect.concerns]
    if not troubled:
        return ()
    count = f"{len(troubled)} of {len(effects)} imputations raise concerns, such as these."
    return count, *max(troubled, key=len)


def _require_alike(effects: list[Effect]) -> None:
    for effect in effects:
        if not isinstance(effect, Effect):
            raise DataError(
                f"Pooling needs an Effect from each imputation, not a {type(effect).__name__}."
            )
    if len(effects) < 2:
        raise DataError(f"Pooling needs the effects of at least 2 imputations, not {len(effects)}.")
    described = {
        name: [getattr(effect, name) for effect in effects]
        for name in ("outcome", "contrast", "adjustment", "level")
    }
    described["estimand"] = [effect.estimand.removeprefix("FS") for effect in effects]
    for name, values in described.items():
        if len(distinct := dict.fromkeys(values)) > 1:
            raise DataError(
                f"These effects differ in their {name}: {listing(distinct)}. Pool only the same "
                "analysis of each imputed data set."
            )
