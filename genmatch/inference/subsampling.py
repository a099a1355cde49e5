"""Standard errors by subsampling. The ordinary bootstrap is invalid for matching estimators."""

import warnings
from collections.abc import Callable
from math import ceil

import numpy as np

from genmatch.designs.registry import rematch
from genmatch.results.match import Match
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError

SIZE_EXPONENT = 0.8
MOST_FAILURES = 0.05


def subsampled_se(
    matched: Match,
    outcome: Floats,
    effect_of: Callable[[Match, Ints], float],
    count: int,
    seed: int,
) -> float:
    """Match again on m = n^0.8 of the n units, drawn within groups and without replacement.

    The variance between subsamples, times m/(n − m), estimates the variance at n (Politis and
    Romano 1994). Learned weights stay fixed, and a propensity score is fitted again.
    """
    sample, generator = matched.sample, np.random.default_rng(seed)
    if (n_missing := np.isnan(outcome).sum()) > 0:
        raise DataError(f"Subsampling may match any unit, but {n_missing} lack the outcome.")
    share = min(len(sample) ** (SIZE_EXPONENT - 1), 0.5)
    groups = np.flatnonzero(sample.treated), np.flatnonzero(~sample.treated)
    estimates, failures = [], []
    for _ in range(count):
        drawn = [generator.choice(group, ceil(share * len(group)), False) for group in groups]
        units = np.sort(np.concatenate(drawn))
        try:
            with warnings.catch_warnings(action="ignore"):
                estimates.append(effect_of(rematch(matched, sample.subsample(units)), units))
        except DataError as error:
            failures.append(error)
    if len(failures) > MOST_FAILURES * count:
        raise DataError(f"{len(failures)} of {count} subsamples failed. One: ", failures[0])
    return float(np.std(estimates, ddof=1) * np.sqrt(len(units) / max(len(sample) - len(units), 1)))
