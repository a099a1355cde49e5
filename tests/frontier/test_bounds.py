"""A bound that is called proven holds for every subset, and not only for those that were tried."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import frontier
import genmatch

N_TREATED, N_CONTROLS, TOLERANCE = 6, 14, 0.08
SUBSETS = np.array(list(product([0, 1], repeat=N_CONTROLS)))[1:]


@pytest.mark.parametrize("seed", range(10))
def test_a_program_over_a_few_units_proves_no_size(seed, monkeypatch):
    x = np.random.default_rng(seed).normal(size=(N_TREATED + N_CONTROLS, 2))
    x[:N_TREATED] = 0.3 + x[:N_TREATED] * 0.8
    means = SUBSETS @ x[N_TREATED:] / SUBSETS.sum(axis=1, keepdims=True)
    gaps = np.abs(means - x[:N_TREATED].mean(axis=0)) / x[:N_TREATED].std(axis=0, ddof=1)
    most = SUBSETS.sum(axis=1)[gaps.max(axis=1) <= TOLERANCE].max(initial=0)

    # As on a large sample, the first programs leave most units fixed.
    monkeypatch.setattr("frontier.cardinality.subsets.FIRST_CORE", 1)
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(t=np.arange(len(x)) < N_TREATED)
    sample = genmatch.Sample(frame, "t", ["a", "b"])
    if not most:
        with pytest.raises(genmatch.DataError, match="No choice"):
            frontier.largest(sample, at_most=TOLERANCE, estimand="SATT")
        return
    matched = frontier.largest(sample, at_most=TOLERANCE, estimand="SATT")
    assert (matched.n_controls, matched.design.bound) == (most, most)
