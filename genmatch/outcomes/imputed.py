"""The matchings of imputed data sets, and the balance across them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import pandas as pd

from genmatch.data.imputations import require_same
from genmatch.results.match import Match, Matched, as_match
from genmatch_core.errors import DataError, MatchingError
from genmatch_core.options import strict

Matchings: TypeAlias = Matched | Sequence[Matched]


@strict
def pooled_balance(matchings: Sequence[Matched]) -> pd.DataFrame:
    """Balance across the matchings of imputed data sets.

    Parameters
    ----------
    matchings
        A `Match`, or a search's result, for each imputation.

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
    stacked = pd.concat([one.balance()[shown].abs() for one in as_matches(matchings)])
    by_term = stacked.groupby(level=0, sort=False)
    table = by_term.mean().join(by_term[["smd", "ks"]].max().add_suffix("_worst"))
    return table[["smd_before", "smd", "smd_worst", "ks_before", "ks", "ks_worst"]]


def as_matches(matchings: Matchings) -> list[Match]:
    """One matching, or one for each imputation of the same rows."""
    if not isinstance(matchings, Sequence):
        return [as_match(matchings)]
    matches = list(map(as_match, matchings))
    if len(matches) < 2:
        raise DataError(f"Pooling needs a matching for at least 2 imputations, not {len(matches)}.")
    require_same("rows", {at: one.sample.data.index for at, one in enumerate(matches, 1)})
    return matches


@contextmanager
def in_imputation(position: int, n_imputations: int) -> Iterator[None]:
    """Say which data set an error is about, if there are several."""
    try:
        yield
    except MatchingError as error:
        if n_imputations == 1:
            raise
        raise type(error)(f"In imputation {position + 1} of {n_imputations}: ", error) from error
