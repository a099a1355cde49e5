"""Overlap: its counts, its bounds against a linear programme, and when it is a concern."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import linprog

import genmatch


def sample_of(treated, controls, **options):
    data = pd.DataFrame({"x": [*treated, *controls], "t": [1] * len(treated) + [0] * len(controls)})
    return genmatch.Sample(data, "t", ["x"], **options)


def concerns(matched):
    return [concern for concern in matched.concerns if concern.startswith("Overlap")]


def least_gap(theirs, targets):
    """The least that the largest gap can be, over all shares for the other group's units."""
    theirs, slack = np.array(theirs, float), -np.ones((len(targets), 1))
    n = theirs.shape[1]
    limits = np.block([[theirs, slack], [-theirs, slack]])
    return linprog([0] * n + [1], limits, [*targets, *-np.array(targets)], [[1] * n + [0]], [1]).fun


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_are_the_best_that_any_weights_reach(seed):
    rng = np.random.default_rng(seed)
    focal = np.append(rng.integers(0, 12, 8), 14).astype(float)
    others, weights = rng.choice(4 + seed, 4, replace=False) * 0.9, rng.uniform(1, 3, 13)
    if seed % 2:
        found = sample_of(focal, others, sample_weights=weights).overlap()
    else:
        found = sample_of(others, focal, sample_weights=np.roll(weights, 4)).overlap("ATC")
    shares, cuts = weights[:9] / weights[:9].sum(), np.union1d(focal, others)
    ks = least_gap([others <= cut for cut in cuts], [shares @ (focal <= cut) for cut in cuts])
    smd = least_gap([others], [shares @ focal]) / np.sqrt(np.cov(focal, aweights=shares))
    assert found.iloc[0][["least_smd", "least_ks"]].tolist() == pytest.approx([smd, ks], abs=1e-8)
    assert found["n"].sum() == ((focal < others.min()) | (focal > others.max())).sum()


def test_a_level_without_controls_is_a_concern_until_it_is_dropped():
    sample = sample_of(["HA"] * 9 + ["AA", "UA"] * 600, ["AA", "UA"] * 700)
    (concern,) = concerns(genmatch.match(sample))
    assert "9 treated units (0.7%) have 'x' = HA, and no control does" in concern
    assert "exact=['x']" in concern
    assert pickle.loads(pickle.dumps(concern)).parts == concern.parts
    with pytest.warns(genmatch.MatchingWarning, match="dropped"):
        exact = genmatch.match(sample, exact=["x"])
    assert concerns(exact) == []
    assert exact.overlap().loc[("x", "= HA"), ["n", "n_kept"]].tolist() == [9, 0]
    assert sample.overlap("ATC").empty


def test_a_few_units_beyond_the_range_are_listed_and_no_concern():
    controls = np.linspace(0, 10, 60)
    matched = genmatch.match(sample_of([*np.linspace(1, 9, 30), 10.5, 11], controls))
    assert matched.overlap()["n"].to_dict() == {("x", "above 10"): 2}
    assert concerns(matched) == []


def test_a_tail_and_a_hole_are_named():
    controls = [*np.linspace(0, 3, 60), *np.linspace(7, 10, 60)]
    matched = genmatch.match(sample_of(np.linspace(0.05, 11.95, 120), controls))
    assert matched.overlap()["n"].to_dict() == {("x", "between 3 and 7"): 40, ("x", "above 10"): 20}
    assert matched.overlap()["matters"].all()
    assert "common_support=['x']" in concerns(matched)[0]


def test_an_ates_concern_quotes_the_tables_share():
    sample = sample_of([*np.linspace(0, 10, 8), *range(11, 19)], np.linspace(0, 10, 60))
    matched = genmatch.match(sample, estimand="ATE")
    assert matched.overlap().loc[("x", "above 10"), "share"] == 8 / 16
    assert "8 treated units (50.0%) have 'x' above 10" in concerns(matched)[0]


def test_a_share_of_the_units_that_remain_says_so():
    sample = sample_of([*range(10), *range(11, 21), *[100] * 5], np.linspace(0, 10, 60))
    with pytest.warns(genmatch.MatchingWarning, match="dropped"):
        matched = genmatch.match(sample, raw_caliper={"x": 20})
    assert "10 treated units (50.0% of their group after matching)" in concerns(matched)[0]


def test_units_in_a_narrow_hole_are_listed_and_no_concern():
    matched = genmatch.match(sample_of([1.0, 2.0, 3.0] * 30, [1.0, 1.99, 2.01, 3.0] * 30))
    assert matched.overlap()["n"].to_dict() == {("x", "between 1.99 and 2.01"): 30}
    assert concerns(matched) == []


def test_dates_and_gaps_are_named_as_such():
    days = list(pd.date_range("2020-01-01", periods=20))
    sample = sample_of([*days[5:], pd.NaT], days[:15], missing="indicator")
    assert sample.overlap()["n"].to_dict() == {("x", "after 2020-01-15"): 5, ("x", "missing"): 1}


def test_perfect_separation_is_the_finding():
    matched = genmatch.match(sample_of(range(20, 30), range(10)))
    assert "separate" in matched.plot_overlap(Figure().subplots()).texts[0].get_text()
    assert "cannot tell" in concerns(matched)[0]


def test_the_plot_shows_each_groups_shares_of_the_score():
    sample = sample_of(np.linspace(3, 12, 20), np.linspace(0, 10, 40))
    matched, scores = genmatch.match(sample), sample.with_propensity().propensity
    shares, edges, _ = matched.plot_overlap(Figure().subplots()).patches[-1].get_data()
    expected = np.histogram(scores[20:], edges, weights=matched.unit_weights[20:])[0] / 20
    assert -shares == pytest.approx(expected)


def test_a_regions_share_is_weighted_and_its_count_is_not():
    data = pd.DataFrame({"x": [1, 2, 9, 0, 2, 3], "t": [1, 1, 1, 0, 0, 0], "w": [1, 3, 6, 2, 1, 1]})
    table = genmatch.Sample(data, "t", ["x"], sample_weights="w").overlap()
    assert table.loc[("x", "above 3"), ["n", "share"]].tolist() == pytest.approx([1, 0.6])
