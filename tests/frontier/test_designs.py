"""`largest` and `best`, against enumeration and general-purpose solvers."""

import json
import re
from dataclasses import replace
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp, minimize
from scipy.spatial.distance import cdist

import fitness
import frontier
import genmatch
from frontier.cardinality import pairs, subsets
from genmatch.datasets import LALONDE_COVARIATES, lalonde
from tests.genmatch_cli.running import invoke

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
NAMES = ["a", "b"]


def drawn(seed, n_treated=4, n_controls=8, shift=0.7, **options):
    rng, n = np.random.default_rng(seed), n_treated + n_controls
    t = np.arange(n) < n_treated
    data = pd.DataFrame({
        "t": t, "a": rng.normal(shift * t).round(2), "b": rng.integers(3, size=n) * 2.0,
        "site": np.arange(n) % 2, "w": rng.integers(1, 4, size=n), "y": rng.normal(size=n),
    })  # fmt: skip
    return genmatch.Sample(data, "t", NAMES, **options)


def features(sample, measure):
    values = sample.data[NAMES].to_numpy()
    if measure == "ks":
        return 1.0 * np.hstack([column[:, None] <= np.unique(column) for column in values.T])
    return values / (values[sample.treated].std(axis=0, ddof=1) if measure == "smd" else 1)


def every_subset(sample, measure, paired, exact):
    """The size and the imbalance of each."""
    x, site = features(sample, measure), sample.data["site"].to_numpy()
    treated, controls = np.flatnonzero(sample.treated), np.flatnonzero(~sample.treated)
    for size in range(1, len(treated if paired else controls) + 1):
        ones = np.array(list(combinations(treated, size if paired else len(treated))))
        others = np.array(list(combinations(controls, size)))
        gaps = np.abs(x[ones].mean(axis=1)[:, None] - x[others].mean(axis=1)).max(axis=2)
        is_fair = np.isclose(site[ones].mean(axis=1)[:, None], site[others].mean(axis=1))
        yield from ((size, gap) for gap in gaps[is_fair | (not exact)])


@pytest.mark.parametrize("exact", [None, "site"])
@pytest.mark.parametrize("estimand", ["FSATT", "SATT"])
@pytest.mark.parametrize(
    ("measure", "at_most"), [("smd", 0.2), ("mean_difference", 0.1), ("ks", 0.25)]
)
@pytest.mark.parametrize("seed", range(2))
def test_largest_agrees_with_enumeration(seed, measure, at_most, estimand, exact):
    sample, options = drawn(seed), {"at_most": at_most, "estimand": estimand, "exact": exact}
    every = list(every_subset(sample, measure, estimand == "FSATT", exact))
    if sizes := [size for size, gap in every if gap <= at_most + 1e-12]:
        matched = frontier.largest(sample, measure, **options)
        assert matched.n_controls == matched.design.bound == max(sizes)
        assert matched.balance()[measure].abs().max() <= at_most + 1e-11
        return
    with pytest.raises(genmatch.DataError, match="No choice of") as refusal:
        frontier.largest(sample, measure, **options)
    offered = float(re.search(r"possible is ([\d.]+)\. ", str(refusal.value))[1])
    assert offered == pytest.approx(min(gap for _, gap in every), rel=3e-3)
    assert frontier.largest(sample, measure, **options | {"at_most": offered}).n_controls


def test_nsw_keeps_178_pairs_at_the_least_total_distance():
    sample = genmatch.Sample(lalonde(), "treat", LALONDE_COVARIATES)
    matched = frontier.largest(sample, "smd", at_most=0.05)
    assert "178 pairs, which is proven to be the most" in repr(matched)
    x = sample.data[list(LALONDE_COVARIATES)].astype(float)
    ends = (x.loc[matched.pairs[end]] for end in ("treated", "control"))
    distances = cdist(*ends, "mahalanobis", VI=np.linalg.inv(x.cov()))
    assert np.trace(distances) == pytest.approx(distances[linear_sum_assignment(distances)].sum())


@pytest.mark.parametrize(("measure", "at_most"), [("smd", 0.02), ("ks", 0.1)])
def test_fixing_units_and_leaving_out_rows_loses_nothing(monkeypatch, measure, at_most):
    monkeypatch.setattr(subsets, "FIRST_CORE", 6)
    monkeypatch.setattr(subsets, "MOST_ROWS", 0)
    sample = drawn(3, 50, 60, shift=1)
    t, x = sample.treated * 1.0, features(sample, measure).T * np.where(sample.treated, 1, -1)
    rows = LinearConstraint(np.vstack([x - at_most * t, -x - at_most * t]), ub=0)
    whole = milp(-t, constraints=[rows, (2 * t - 1, 0, 0)], integrality=1, bounds=(0, 1))
    matched = frontier.largest(sample, measure, at_most=at_most)
    assert matched.n_treated == matched.design.bound == round(-whole.fun)


@pytest.mark.parametrize("exact", [None, "site"])
@pytest.mark.parametrize(("measure", "at_most"), [("smd", 0), ("smd", 0.1), ("ks", 0.27)])
def test_weights_have_the_effective_size_of_a_general_solver(measure, at_most, exact):
    sample = drawn(1, 10, 24, shift=0.5)
    x, t, site = features(sample, measure), sample.treated, sample.data["site"].to_numpy()
    rules = [
        LinearConstraint((x[~t] - x[t].mean(axis=0)).T, -at_most, at_most),
        LinearConstraint(np.ones(24), 1, 1),
        *([LinearConstraint(site[~t], site[t].mean(), site[t].mean())] if exact else []),
    ]
    start, bounds = np.full(24, 1 / 24), [(0, 1)] * 24
    truth = minimize(lambda w: w @ w, start, bounds=bounds, constraints=rules, tol=1e-13)
    matched = frontier.largest(sample, measure, at_most=at_most, weighted=True, exact=exact)
    assert matched.effective_sizes[1] == pytest.approx(1 / truth.fun, rel=1e-5)
    assert matched.design.bound == pytest.approx(1 / truth.fun, rel=1e-5)
    if not at_most:
        pd.testing.assert_series_equal(
            frontier.best(sample, "smd", exact=exact).weights, matched.weights
        )


def test_a_tolerance_by_column_limits_only_the_columns_named():
    sample = drawn(2, 30, 30, shift=1)
    assert frontier.largest(sample, at_most={"b": 2}).n_treated == 30
    gaps = frontier.largest(sample, at_most={"a": 0.5, "b": 0.01}).balance()["smd"].abs()
    assert gaps["b"] <= 0.01 < gaps["a"] <= 0.5


def test_the_pooled_denominator_is_the_one_held():
    matched = frontier.largest(drawn(2, 9, 30), fitness.SMD(denominator="pooled"), weighted=True)
    assert matched.balance(denominator="pooled")["smd"].abs().max() == pytest.approx(0.05)


@pytest.mark.parametrize("estimand", ["FSAT", "SAT"])
def test_the_controls_estimands_swap_the_groups(estimand):
    sample = drawn(4, 30, 12)
    swapped = genmatch.Sample(sample.data.assign(t=~sample.data["t"]), "t", NAMES)
    one = frontier.largest(sample, at_most=0.1, estimand=f"{estimand}C")
    other = frontier.largest(swapped, at_most=0.1, estimand=f"{estimand}T")
    pd.testing.assert_series_equal(one.weights, other.weights)


def test_other_measures_follow_their_frontier():
    sample = drawn(5, 15, 30)
    level = frontier.compute(sample, "energy", weighted=True, sizes=25).table["upper"].item()
    matched = frontier.largest(sample, "energy", at_most=level, weighted=True)
    assert matched.effective_sizes[1] == pytest.approx(25, rel=3e-3)
    assert 25 <= matched.design.bound < 25.1


@pytest.mark.parametrize("exact", [None, "site"])
@pytest.mark.parametrize("size", [None, 18])
def test_best_minimises_the_energy_distance(size, exact):
    sample = drawn(6, 9, 20)
    x, t = sample.data[NAMES].to_numpy(), sample.treated
    site = sample.data["site"].to_numpy()
    distances = cdist(x / x.std(axis=0), x / x.std(axis=0))

    def energy(weights):
        signed = np.append(np.full(9, 1 / 9), -weights / weights.sum())
        return -signed @ distances @ signed

    rules = [
        {"type": "eq", "fun": lambda w: w.sum() - 1},
        {"type": "ineq", "fun": lambda w: 1 / (size or 1) - w @ w},
        *([{"type": "eq", "fun": lambda w: w @ site[~t] - site[t].mean()}] if exact else []),
    ]
    truth = minimize(energy, np.full(20, 0.05), bounds=[(0, 1)] * 20, constraints=rules, tol=1e-12)
    matched = frontier.best(sample, size=size, exact=exact)
    assert energy(matched.unit_weights[~t]) == pytest.approx(truth.fun, rel=1e-4)
    assert "prun" not in matched.design.describe(matched)


def test_a_size_carries_over_to_another_sample_as_a_share():
    again = genmatch.rematch(frontier.best(drawn(6, 9, 40), size=36), drawn(7, 9, 20))
    assert again.effective_sizes[1] == pytest.approx(18)


def test_no_tolerance_at_all_keeps_at_least_the_equal_pairs():
    data = drawn(7, 30, 30, shift=2).data
    data.loc[30:32, NAMES] = data.loc[:2, NAMES].to_numpy()
    with patch("frontier.designs.cardinality.WORK", 0):
        matched = frontier.largest(genmatch.Sample(data, "t", NAMES), at_most=0)
    assert 3 <= matched.n_treated < matched.design.bound
    assert "proven to be at most" in repr(matched)


def test_row_order_does_not_reach_the_last_digit_of_the_weights():
    sample = drawn(3, 30, 60)
    shuffled = genmatch.Sample(sample.data.sample(frac=1, random_state=0), "t", NAMES)
    assert frontier.best(shuffled).weights.sort_index().equals(frontier.best(sample).weights)


def test_equal_controls_get_equal_weights():
    data = drawn(7, 8, 12).data
    twice = genmatch.Sample(pd.concat([data, data[8:]], ignore_index=True), "t", NAMES)
    weights = frontier.best(twice).unit_weights
    assert weights[8:20] == pytest.approx(weights[20:], abs=1e-6)


def test_sample_weights_set_the_target_or_are_refused():
    sample = drawn(8, 10, 30, sample_weights="w")
    treated = sample.data[sample.treated]
    means = frontier.largest(sample, at_most=0, weighted=True).balance()["mean_control"]
    assert means.to_numpy() == pytest.approx(np.average(treated[NAMES], 0, treated["w"]))
    for estimand in ("FSATT", "SATT"):
        with pytest.raises(genmatch.OptionError, match="sample weights differ"):
            frontier.largest(sample, estimand=estimand)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        (frontier.best, {}),
        (frontier.largest, {"at_most": 1, "estimand": "SATT"}),
        (frontier.largest, {"at_most": 1, "weighted": True}),
    ],
)
def test_treated_units_in_a_stratum_without_controls_are_dropped_aloud(design, options):
    data = drawn(8, 10, 20).data
    data.loc[[0, 1, 10], "site"] = [2, 2, 3]
    with pytest.warns(genmatch.MatchingWarning, match="its stratum lacks the other group"):
        matched = design(genmatch.Sample(data, "t", NAMES), exact="site", **options)
    assert (matched.estimand, list(matched.dropped.index), matched.weights[10]) == (
        "FSATT",
        [0, 1],
        0,
    )
    assert "whose stratum held controls" in matched.design.describe(matched)


def test_large_strata_are_paired_in_blocks_and_the_methods_say_so(monkeypatch):
    monkeypatch.setattr(pairs, "MOST_EXACT", 20)
    monkeypatch.setattr(pairs, "BLOCK", 10)
    matched = frontier.largest(drawn(9, 75, 75), exact="site")
    assert matched.pairs["control"].is_unique
    assert (matched.pairs["treated"] % 2 == matched.pairs["control"] % 2).all()
    assert "may not be the least possible" in matched.design.describe(matched)


def test_a_sample_outside_its_tolerance_is_not_returned():
    matched = frontier.largest(drawn(2, 20, 20), at_most=0.3)
    with pytest.raises(genmatch.MatchingError, match="breaks its tolerance"):
        replace(matched, design=replace(matched.design, at_most=1e-6))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at_most": -1}, "at_most"),
        ({"at_most": "small"}, "at_most"),
        ({"at_most": np.ones(2)}, "at_most"),
        ({"at_most": {}}, "finite tolerance"),
        ({"at_most": {"c": 0.1}}, "not a balance term"),
        ({"measure": "ks"}, "no usual tolerance"),
        ({"measure": "energy", "at_most": 1}, "weighted=True"),
        ({"measure": "ami", "at_most": 1, "weighted": True}, "not a function of weights"),
        ({"estimand": "FSATT", "weighted": True}, "estimand='SATT'"),
        ({"estimand": "ATE"}, "estimand"),
        ({"estimand": "SATT", "exact": "y"}, "No stratum holds both"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_its_cause(options, cause):
    with pytest.raises(genmatch.MatchingError, match=cause):
        frontier.largest(drawn(0), **options)


@pytest.mark.parametrize(
    "options",
    [
        "cardinality --estimand FSATT --measure ks --at-most a=0.4,b=0.3 --exact site",
        "weights --fitness smd --size 5",
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_the_command_shows_the_bound_and_rebuilds(tmp_path, options, monkeypatch):
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.01)
    drawn(1, 10, 14, shift=0.3).data.to_csv(tmp_path / "data.csv", index=False)
    shared = f"--treatment t --covariates a,b --outcome y --design {options}".split()
    run = invoke("run", tmp_path / "data.csv", *shared, "--out", tmp_path / "out", "--verbose")
    assert "proven" in run.stdout
    assert "proven" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    stored = json.loads((tmp_path / "out" / "run.json").read_text(encoding="utf-8"))
    again = json.loads(invoke("rebuild", tmp_path / "out" / "run.json", "--json").stdout)
    assert stored["options"]["bound"] is not None
    assert (again["options"], again["effect"]) == (stored["options"], stored["effect"])
