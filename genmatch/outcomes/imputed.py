"""The balance across the matchings of imputed data sets."""

from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from genmatch.inference.groups import Matchings, datasets_of
from genmatch_core.options import as_list, strict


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
