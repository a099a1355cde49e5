"""Frontiers within exact strata, against enumeration and a general solver."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import frontier
import genmatch
from tests import plain


class Sites:
    """Two sites that hold both groups, and a treated unit and a control that are alone."""

    def __init__(self, seed):
        self.site = np.array([0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 2, 3])
        self.t = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0], dtype=bool)
        self.x = np.random.default_rng(seed).normal(size=(13, 2)).round(1 + seed % 2 * 5)
        self.x[self.t] += 0.5
        frame = pd.DataFrame(self.x, columns=["a", "b"]).assign(t=self.t, site=self.site)
        self.sample = genmatch.Sample(frame, "t", ["a", "b"])
        self.treated, self.controls = np.arange(4), np.arange(4, 11)
        same = self.site[:, None] == self.site
        self.d = np.where(same, np.sqrt(plain.squared_distances(self.x)), np.inf)

    def ami(self, kept):
        kept = np.array(kept)
        across = self.d[np.ix_(kept[self.t[kept]], kept[~self.t[kept]])]
        return (across.min(0).sum() + across.min(1).sum()) / len(kept) if across.size else np.inf

    def gaps(self, w):
        return self.x[self.treated].mean(0) - w @ self.x[self.controls]

    def check(self, curve, truth):
        assert len(curve.table)
        for size, row in curve.table.iterrows():
            assert [row["lower"], row["upper"]] == pytest.approx([truth(size)] * 2, abs=1e-5)
            w = curve.match_at(size).unit_weights
            one, other = (np.bincount(self.site, w * g) / (w @ g) for g in (self.t, ~self.t))
            assert one == pytest.approx(other)


@pytest.mark.parametrize("enumerates", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_subsets_give_each_stratum_its_share(seed, enumerates, monkeypatch):
    if not enumerates:
        monkeypatch.setattr("frontier.optimised.subsets.MOST_TO_ENUMERATE", 0)
    sites = Sites(seed)
    with pytest.warns(genmatch.MatchingWarning, match="FSATT"):
        curve = frontier.compute(sites.sample, "mean_difference", exact=["site"])

    def truth(size):
        fair = (c for c in combinations(range(7), size) if sum(at < 4 for at in c) == size / 2)
        return min(np.abs(sites.gaps(np.isin(range(7), c) / size)).max() for c in fair)

    assert curve.table.index.tolist() == [2, 4, 6]
    sites.check(curve, truth)


@pytest.mark.parametrize("seed", range(4))
def test_weights_give_each_stratum_its_share(seed):
    sites = Sites(seed)
    with pytest.warns(genmatch.MatchingWarning, match="FSATT"):
        curve = frontier.compute(
            sites.sample, "mean_difference", exact="site", weighted=True, sizes=[1, 4, 6.5]
        )

    def truth(size):
        rules = [
            {"type": "eq", "fun": lambda v: [v[:4].sum() - 0.5, v[4:7].sum() - 0.5]},
            {"type": "ineq", "fun": lambda v: 1 / size - v[:7] @ v[:7]},
            {"type": "ineq", "fun": lambda v: v[7] - np.outer([1, -1], sites.gaps(v[:7])).ravel()},
        ]
        start = np.append(np.full(7, 1 / 7), 3)
        return optimize.minimize(
            lambda v: v[7], start, bounds=[(0, None)] * 8, constraints=rules, tol=1e-12
        ).fun

    sites.check(curve, truth)


@pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
@pytest.mark.parametrize("seed", range(4))
def test_neighbours_come_from_the_same_stratum(seed):
    sites = Sites(seed)
    d, treated, controls = sites.d, sites.treated, sites.controls
    truths = [
        ("ami", {}, lambda n: min(map(sites.ami, combinations(range(11), n)))),
        (
            "ami",
            {"estimand": "SATT"},
            lambda n: min(sites.ami([*treated, *kept]) for kept in combinations(controls, n)),
        ),
        ("pair_distance", {}, lambda n: np.sort(d[:4, controls].min(axis=1))[:n].mean()),
        (
            "pair_distance",
            {"replace": False},
            lambda n: min(
                d[kept, mates].mean()
                for kept in combinations(treated, n)
                for mates in permutations(controls, n)
            ),
        ),
    ]
    for name, options, truth in truths:
        sites.check(frontier.compute(sites.sample, name, exact=["site"], **options), truth)
