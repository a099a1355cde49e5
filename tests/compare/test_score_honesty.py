"""What a score hands over, and what it says."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from threadpoolctl import threadpool_limits

import compare
import frontier
import genmatch
from benchmarks.data import synthetic
from compare.scoring import score_within
from genmatch import Match
from tests import plain
from tests.samples import on_line

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")


def sites(n=240):
    """The site confounds, and is not a covariate. The effect is 1."""
    generator = np.random.default_rng(0)
    site, (a, b) = generator.integers(3, size=n), generator.normal(size=(2, n))
    t = generator.random(n) < 1 / (1 + np.exp(1.8 - site - 0.6 * a))
    frame = pd.DataFrame({"t": t, "a": a, "b": b, "site": site, "y": t + 5.0 * site})
    return genmatch.Sample(frame, "t", ["a", "b"])


SAMPLE = sites()
X, T = SAMPLE.balance.values, SAMPLE.treated


def difference(matched):
    y, w = SAMPLE.data["y"], matched.unit_weights
    return np.average(y, weights=w * T) - np.average(y, weights=w * ~T)


@pytest.mark.parametrize("name", ["smd", "ks", "l1", "ami", "pair_distance"])
@pytest.mark.parametrize("options", [{}, {"replace": False}, {"estimand": "ATE"}], ids=str)
def test_samples_keep_exact_strata(name, options):
    score = score_within(genmatch.match(SAMPLE, exact="site", **options), name, work=0.02)
    assert [difference(score.best), difference(score.larger)] == pytest.approx([1, 1])
    assert score.problem.family.value(score.larger) <= score.value + 1e-8


def test_strata_and_support_outlast_a_second_score():
    assert difference(compare.score(genmatch.match_exact(SAMPLE, "site")).best) == pytest.approx(1)
    best = compare.score(genmatch.match(SAMPLE, exact="site")).best
    assert difference(score_within(best, "ks", work=0.1).best) == pytest.approx(1)
    matched = genmatch.match(SAMPLE, common_support=True)
    assert not compare.score(matched).larger.unit_weights[matched.reasons.index].any()


@pytest.mark.usefixtures("small_budgets")
def test_no_subset_breaks_a_caliper():
    score = compare.score(genmatch.match(SAMPLE, raw_caliper={"a": 0.2}, replace=False))
    assert score.upper < score.value
    for pairs in (score.best.pairs, score.larger.pairs):
        assert np.abs(X[pairs["treated"], 0] - X[pairs["control"], 0]).max() <= 0.2
    assert "cannot keep to the calipers" in repr(score)
    with pytest.raises(genmatch.OptionError, match="would break"):
        score.curve([50]).match_at(50)


def nearest_weights(anchor, most_gap, size):
    gaps = ((X[~T] - X[T].mean(0)) / X[T].std(0, ddof=1)).T
    rules = [
        optimize.LinearConstraint(np.ones(len(anchor)), 1, 1),
        optimize.LinearConstraint(gaps, -most_gap, most_gap),
        {"type": "ineq", "fun": lambda w: 1 / size - w @ w, "jac": lambda w: -2 * w},
    ]
    return optimize.minimize(
        lambda w: ((w - anchor) @ (w - anchor), 2 * (w - anchor)),
        np.full(len(anchor), 1 / len(anchor)),
        jac=True,
        bounds=optimize.Bounds(0, 1),
        constraints=rules,
        tol=1e-14,
    ).x


def test_best_and_larger_are_the_weights_that_the_manual_states():
    matched = genmatch.match(SAMPLE)
    score, own = compare.score(matched), matched.unit_weights[~T] / T.sum()
    nearest = nearest_weights(own, 0, score.size)
    assert score.best.unit_weights[~T] / T.sum() == pytest.approx(nearest, abs=2e-5)
    widest = nearest_weights(0 * own, score.value, 1)
    assert score.size_efficiency == pytest.approx(score.size * (widest @ widest), rel=1e-3)
    even = frontier.compute(SAMPLE, "smd", weighted=True, sizes=20).match_at(20)
    assert even.unit_weights[~T] / T.sum() == pytest.approx(
        nearest_weights(0 * own, 0, 1), abs=2e-5
    )
    assert repr(score).splitlines()[-1].startswith("Refine this matching")

    to_treated = np.sqrt(plain.squared_distances(X))[np.ix_(~T, T)].min(axis=1)
    assert score.closeness["matching"] == pytest.approx(own @ to_treated)
    assert score.closeness["larger"] == pytest.approx(widest @ to_treated, rel=1e-2)


def test_of_equally_balanced_subsets_the_closest_is_kept():
    sample = on_line([0, 10], [-9, -1, 11, 40, 5.5])
    kept = frontier.compute(sample, "ks", sizes=2).match_at(2).unit_weights[2:]
    assert kept.tolist() == [0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("name", "options"), [("ks", {}), ("smd", {"weighted": True}), ("ami", {"estimand": "SATT"})]
)
def test_a_sample_does_not_depend_on_the_other_sizes(name, options, monkeypatch):
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.05)
    curves = (frontier.compute(SAMPLE, name, sizes=s, **options) for s in ([30], [9, 30], [50]))
    assert len({curve.match_at(30).unit_weights.tobytes() for curve in curves}) == 1


def test_a_solver_that_ran_out_says_so():
    score = score_within(genmatch.match(SAMPLE), "ks", work=0)
    assert not score.verified
    assert f"to {score.value - score.lower:.3f}, not verified)" in repr(score)


def test_a_column_beyond_reach_is_named():
    score = compare.score(genmatch.match(on_line([5, 6, 7], [0, 1, 2, 3])))
    assert score.advice.startswith("No sample can balance 'x'")


def test_the_count_of_blas_threads_changes_no_digit():
    matched, found = genmatch.match(synthetic(2_000).sample()), set()
    for n_threads in (1, 3):
        with threadpool_limits(n_threads):
            score = score_within(matched, "energy", work=0.1)
            found.add((score.value, score.lower, score.upper))
    assert len(found) == 1


@pytest.mark.parametrize("name", ["smd", "ks"])
def test_ate_sets_each_group_against_everybody(name):
    def worse(matched):
        w, sd = matched.unit_weights, matched.balance()["smd_denominator"].to_numpy()
        if name == "smd":
            return max(np.abs((np.average(X, 0, w * g) - X.mean(0)) / sd).max() for g in (T, ~T))
        return max(plain.ks_statistic(x, np.ones(240), x[g], w[g]) for x in X.T for g in (T, ~T))

    matched = genmatch.match(SAMPLE, estimand="ATE")
    score = score_within(matched, name, work=0.2)
    assert [score.value, score.upper] == pytest.approx(
        [worse(matched), worse(score.best)], abs=1e-9
    )
    assert score.upper < score.value
    assert score.best.estimand == score.larger.estimand == "ATE"
    curve = frontier.compute(SAMPLE, name, estimand="ATE", sizes=220)
    assert curve.table["upper"][220] == pytest.approx(worse(curve.match_at(220)), abs=1e-9)
    assert sum(curve.match_at(220).effective_sizes) >= 220 - 1e-6


def test_the_line_through_a_weighted_curve_follows_its_knee(ax, monkeypatch):
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.05)
    sample = synthetic(500).sample()
    curve = frontier.compute(sample, "smd", weighted=True)
    table = curve.table
    sizes = np.linspace(table.index[0], table.index[-1], 15)
    truth = frontier.compute(sample, "smd", weighted=True, sizes=sizes).table["upper"]
    misses = np.interp(sizes, table.index, table["upper"]) - truth
    assert misses.abs().max() < 0.03 * truth.max()
    assert np.array_equal(curve.plot(ax).lines[0].get_ydata(), table["upper"])


def test_weights_are_labelled_by_the_estimand_that_they_fit():
    generator = np.random.default_rng(1)
    x = generator.normal(size=2_000)
    e = 1 / (1 + np.exp(1 - x))
    t = generator.random(2_000) < e
    sample = genmatch.Sample(pd.DataFrame({"t": t, "x": x}), "t", ["x"])
    inverse = np.where(t, 1 / e, 1 / (1 - e))
    for estimand, tilt in {"ATT": e, "ATC": 1 - e, "ATE": 1}.items():
        assert Match.from_weights(sample, inverse * tilt).estimand == estimand
    for claimed in (None, "ATT"):
        with pytest.raises(genmatch.DataError, match="overlap weights"):
            Match.from_weights(sample, inverse * e * (1 - e), estimand=claimed)
