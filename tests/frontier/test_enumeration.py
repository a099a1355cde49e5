"""Every family against all subsets of small random samples, with and without ties."""

from functools import cache, cached_property
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import fitness
import frontier
import genmatch
from frontier.family import Scope
from tests import plain
from tests.samples import covariates_of, random_frame


class Small:
    def __init__(self, seed, n=10, weights=False):
        generator = np.random.default_rng(seed)
        self.frame = random_frame(generator, n, 1 + seed % 3 // 2, tied=seed % 2 == 0)
        self.frame["u"] = self.frame["u"].where(self.frame["t"], 1.0)
        self.names = covariates_of(self.frame)
        self.sample = genmatch.Sample(
            self.frame, "t", self.names, sample_weights="u" if weights else None
        )
        self.x, self.t = self.frame[self.names].to_numpy(), self.frame["t"].to_numpy()
        self.u = self.frame["u"].to_numpy() if weights else np.ones(n)
        self.treated, self.controls = np.flatnonzero(self.t), np.flatnonzero(~self.t)
        self.distances = np.sqrt(plain.squared_distances(self.x))
        self.bins = {name: [-0.5, 0.5, 1.5] for name in self.names}

    @cached_property
    def standardized_distances(self):
        return np.sqrt(plain.squared_distances(self.x, "standardized", None, self.u))

    @cached_property
    def focal_sd(self):
        return self.sample.to_balance().focal_sd

    def ami(self, kept):
        kept = np.array(kept)
        across = self.distances[kept[self.t[kept]]][:, kept[~self.t[kept]]]
        return (across.min(0).sum() + across.min(1).sum()) / len(kept) if across.size else np.inf

    def least_ami(self, size, with_treated=False):
        """Over all sets of so many units, or of so many controls beside all the treated."""
        chosen = np.array(
            list(combinations(self.controls if with_treated else range(len(self.t)), size))
        )
        kept = (chosen[..., None] == np.arange(len(self.t))).any(axis=1) | (self.t & with_treated)
        across = np.where(kept[:, None] & (self.t != self.t[:, None]), self.distances, np.inf)
        return across.min(axis=2).mean(axis=1, where=kept).min()

    def value(self, name, w, aggregate=np.max):
        """A measure between the treated and the controls with weights w."""
        a, b, u = self.x[self.t], self.x[~self.t], self.u[self.t]
        u, w = u / u.sum(), np.maximum(w, 0) / np.maximum(w, 0).sum()
        if name in ("l1", "l2", "binned_hellinger"):
            codes = np.digitize(self.x, [-0.5, 0.5, 1.5]) @ 4 ** np.arange(len(self.names))
            p, q = np.bincount(codes[self.t], u, 16), np.bincount(codes[~self.t], w, 16)
            return {
                "l1": np.abs(p - q).sum() / 2,
                "l2": np.sqrt(((p - q) ** 2).sum()) / 2,
                "binned_hellinger": 1 - np.sqrt(p * q).sum(),
            }[name]
        if name == "energy":
            d = self.standardized_distances
            t, c = self.treated, self.controls
            return 2 * u @ d[np.ix_(t, c)] @ w - u @ d[np.ix_(t, t)] @ u - w @ d[np.ix_(c, c)] @ w
        if name in ("smd", "mean_difference"):
            scale = self.focal_sd if name == "smd" else 1
            return aggregate(np.abs(u @ a - w @ b) / scale)
        statistic = plain.ks_statistic if name == "ks" else plain.discrete_hellinger
        return aggregate([statistic(a[:, c], u, b[:, c], w) for c in range(len(self.names))])

    def options(self, name):
        return {"bins": self.bins} if name in ("l1", "l2", "binned_hellinger") else {}


shared = cache(Small)


def drawn(seed, n=10, weights=False):
    """One sample however it is asked for, so that tests share its enumerations."""
    return shared(seed, n, weights)


def assert_exact(curve, truth):
    table = curve.table
    assert table.index.tolist() == list(truth)
    for end in ("lower", "upper"):
        assert table[end].tolist() == pytest.approx(list(truth.values()), abs=1e-8)
    assert table["exact"].all()


@cache
def subset_truth(small, name, aggregate):
    n = len(small.controls)
    return {
        m: min(
            small.value(name, np.bincount(kept, minlength=n) * 1.0, aggregate)
            for kept in combinations(range(n), m)
        )
        for m in range(1, n + 1)
    }


def measure_of(name, seed):
    if name in fitness.MEASURES and seed % 4 == 1:
        return type(fitness.MEASURES[name])(aggregate="mean"), np.mean
    return name, np.max


CONVEX = ["l1", "l2", "binned_hellinger", "energy", "mean_difference", "smd", "ks", "hellinger"]


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize("seed", range(18))
def test_subsets(seed, name):
    small = drawn(seed, weights=seed % 5 == 0)
    measure, aggregate = measure_of(name, seed)
    truth = subset_truth(small, name, aggregate)
    curve = frontier.compute(small.sample, measure, **small.options(name))
    assert_exact(curve, truth)
    for size, value in truth.items():
        matched = curve.match_at(size)
        assert (matched.n_treated, matched.n_controls) == (len(small.treated), size)
        assert small.value(name, matched.unit_weights[~small.t], aggregate) == pytest.approx(
            value, abs=1e-8
        )


@pytest.mark.parametrize("name", ["mean_difference", "smd", "ks"])
@pytest.mark.parametrize("seed", range(24))
def test_integer_programs(seed, name, monkeypatch):
    monkeypatch.setattr("frontier.optimised.subsets.MOST_TO_ENUMERATE", 0)
    monkeypatch.setattr("frontier.optimised.subsets.MOST_ANNEALING_STEPS", 0)
    # A loose relaxation leaves more to the integer program, and a close one fixes more controls.
    # For ks, seed 14 fixes them all, at a subset that is worse than the best.
    monkeypatch.setattr("frontier.optimised.relaxation.MOST_ROUNDS", 5 if seed < 6 else 2)
    monkeypatch.setattr("frontier.optimised.relaxation.STEPS_PER_ROUND", 30 if seed < 6 else 10)
    small = drawn(seed, n=10 + seed % 4, weights=seed % 5 == 0)
    measure, aggregate = measure_of(name, seed)
    assert_exact(frontier.compute(small.sample, measure), subset_truth(small, name, aggregate))


@pytest.mark.parametrize("name", ["energy", "hellinger"])
@pytest.mark.parametrize("seed", range(6))
def test_relaxations_bracket_the_best_subset(seed, name, monkeypatch):
    monkeypatch.setattr("frontier.optimised.subsets.MOST_TO_ENUMERATE", 0)
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.02)
    small = drawn(seed)
    measure, aggregate = measure_of(name, seed)
    table = frontier.compute(small.sample, measure).table
    for size, truth in subset_truth(small, name, aggregate).items():
        assert table["lower"][size] - 1e-9 <= truth <= table["upper"][size] + 1e-9
        assert not table["exact"][size] or truth == pytest.approx(table["upper"][size], abs=1e-8)


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize("seed", range(6))
def test_weighted_forms_are_tight_and_no_other_optimiser_beats_their_bound(seed, name):
    small = drawn(seed, weights=seed % 5 == 0)
    (measure, aggregate), n = measure_of(name, seed), len(small.controls)
    size = 1 + (n - 1) * (0.2 + 0.13 * seed)
    curve = frontier.compute(
        small.sample, measure, sizes=[size], weighted=True, **small.options(name)
    )
    lower, upper, _ = curve.table.iloc[0]
    weights = curve.match_at(size).weights[~small.t].to_numpy()
    if (factors := Scope.of(small.sample, "ATT").factors) is not None:
        weights = weights / factors[~small.t]
    assert weights.sum() ** 2 / (weights @ weights) >= size - 1e-9
    assert small.value(name, weights, aggregate) == pytest.approx(upper, abs=1e-9)
    assert upper - lower < 1e-4

    rival = optimize.minimize(
        lambda w: small.value(name, w, aggregate),
        np.full(n, 1 / n),
        method="SLSQP",
        bounds=[(1e-12, 1)] * n,
        constraints=[
            {"type": "eq", "fun": lambda w: w.sum() - 1},
            {"type": "ineq", "fun": lambda w: 1 / size - w @ w},
        ],
    )
    # Mixing in equal weights makes the rival's answer strictly feasible.
    rival = 0.999 * rival.x / rival.x.sum() + 0.001 / n
    assert rival @ rival <= 1 / size
    assert lower <= small.value(name, rival, aggregate) + 1e-9


FIVE_OF_24 = np.array(list(combinations(range(24), 5)))


@pytest.mark.parametrize("magnitude", [1e4, 1e9, 1e15])
@pytest.mark.parametrize("seed", range(10, 16))
def test_mean_differences_in_very_unequal_units(seed, magnitude, monkeypatch):
    # The bounds must hold wherever the solver stops.
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.15 if seed <= 11 else 0.01)
    generator = np.random.default_rng(seed)
    x = np.c_[
        generator.lognormal(size=32) * magnitude,
        generator.integers(0, 2, 32),
        generator.integers(20, 60, 32),
    ]
    sample = genmatch.Sample(pd.DataFrame(x).assign(t=np.arange(32) < 8), "t", range(3))
    truth = np.abs(x[FIVE_OF_24 + 8].mean(axis=1) - x[:8].mean(axis=0)).max(axis=1).min()
    lower, upper, exact = frontier.compute(sample, "mean_difference", sizes=5).table.iloc[0]
    assert lower <= truth + 1e-11 * magnitude
    assert not exact or upper == pytest.approx(truth, abs=1e-11 * magnitude)
    assert (
        frontier.compute(sample, "mean_difference", sizes=5, weighted=True).table["lower"][5]
        <= truth
    )


def test_subsets_under_the_pooled_denominator():
    small = drawn(5)
    treated, controls = small.x[small.t], small.x[~small.t]
    sd = np.sqrt((treated.var(axis=0, ddof=1) + controls.var(axis=0, ddof=1)) / 2)
    truth = {
        size: min(
            np.abs((np.mean(kept, axis=0) - treated.mean(axis=0)) / sd).max()
            for kept in combinations(controls, size)
        )
        for size in range(1, len(controls) + 1)
    }
    assert_exact(frontier.compute(small.sample, fitness.SMD(denominator="pooled")), truth)


# These come last, as they need the kernels that another worker starts by compiling.
@pytest.mark.parametrize("seed", range(80))
def test_ami_fsatt(seed):
    small = drawn(seed)
    truth = {n: small.least_ami(n) for n in range(2, 11)}
    curve = frontier.compute(small.sample, "ami", estimand="FSATT")
    assert_exact(curve, truth)
    for size, value in truth.items():
        kept = np.flatnonzero(curve.match_at(size).unit_weights)
        assert (len(kept), small.ami(kept)) == (size, pytest.approx(value, abs=1e-9))


@pytest.mark.parametrize("seed", range(20))
def test_unfilled_gaps_are_bracketed_and_filled_on_demand(seed, monkeypatch):
    monkeypatch.setattr("frontier.distance.ami_fsatt.MOST_UNITS_TO_FILL", 0)
    small = drawn(seed)
    curve = frontier.compute(small.sample, "ami")
    for size, (lower, upper, exact) in curve.table.iterrows():
        truth = small.least_ami(size)
        assert lower - 1e-9 <= truth <= upper + 1e-9
        assert not exact or truth == pytest.approx(upper, abs=1e-9)
        curve.match_at(size)
        assert curve.table.loc[size].tolist() == [pytest.approx(truth, abs=1e-9)] * 2 + [True]


@pytest.mark.parametrize("seed", range(40))
def test_ami_satt(seed):
    small = drawn(seed, n=14)
    truth = {m: small.least_ami(m, with_treated=True) for m in range(1, len(small.controls) + 1)}
    curve = frontier.compute(small.sample, "ami", estimand="SATT")
    assert_exact(curve, truth)
    for size, value in truth.items():
        matched = curve.match_at(size)
        assert (matched.n_treated, matched.n_controls) == (len(small.treated), size)
        assert small.ami(np.flatnonzero(matched.unit_weights)) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("limit", ["MOST_LISTED", "MOST_PRICE_STEPS"])
def test_ami_satt_bounds_hold_with_short_lists_or_poor_prices(seed, limit, monkeypatch):
    monkeypatch.setattr(f"frontier.distance.ami_satt.{limit}", 1)
    small = drawn(seed, n=14)
    for size, row in frontier.compute(small.sample, "ami", estimand="SATT").table.iterrows():
        truth = small.least_ami(size, with_treated=True)
        assert row["lower"] - 1e-9 <= truth <= row["upper"] + 1e-9
        assert row["exact"] or limit == "MOST_LISTED"


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_pair_distance(seed, replace):
    small = drawn(seed, n=9)
    d, most = (
        small.distances,
        len(small.treated) if replace else min(small.t.sum(), (~small.t).sum()),
    )

    def best(kept):
        if replace:
            return d[np.ix_(kept, small.controls)].min(axis=1).mean()
        return min(d[kept, mates].mean() for mates in permutations(small.controls, len(kept)))

    truth = {k: min(map(best, combinations(small.treated, k))) for k in range(1, most + 1)}
    curve = frontier.compute(small.sample, "pair_distance", replace=replace)
    assert_exact(curve, truth)
    for size, value in truth.items():
        pairs = curve.match_at(size).pairs
        assert pairs["treated"].nunique() == size
        assert replace or pairs["control"].is_unique
        assert pairs["weight"] @ d[pairs["treated"], pairs["control"]] / size == pytest.approx(
            value
        )
