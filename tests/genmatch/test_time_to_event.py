"""`survival` against R's stored values, and against derivatives taken numerically."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.duration.survfunc import SurvfuncRight

import genmatch
from genmatch.outcomes import time_to_event

FOLDER = Path(__file__).parents[1] / "data" / "outcomes"
COHORT = pd.read_csv(FOLDER / "cohort.csv")
EFFECTS = pd.read_csv(FOLDER / "effects.csv")
CURVES = pd.read_csv(FOLDER / "curves.csv")


def fixed(matching, data=COHORT, **options):
    pairs = list(COHORT[matching].dropna().astype(int).items())
    return genmatch.Match.from_pairs(genmatch.Sample(data, "treat", ["x"], **options), pairs)


def lives_of(matched, **options):
    usual = {"time": "time", "event": "died", "horizon": 24, "bias_adjust": False}
    return genmatch.survival(matched, **usual | options)


@pytest.mark.parametrize("case", list(EFFECTS.itertuples()), ids=lambda r: f"{r.matching}-{r.time}")
def test_the_effects_agree_with_coxph_and_survfit(case):
    lives = lives_of(fixed(case.matching), time=case.time)
    effects = lives.hazard_ratio, lives.risk_difference, lives.rmst_difference
    expected = np.exp(case.log_hazard_ratio), case.risk_difference, case.rmst_difference
    assert [one.estimate for one in effects] == pytest.approx(expected, rel=1e-8)
    # With reuse, R's errors clustered on the sets are near ours, but another estimator.
    tolerance = 1e-7 if case.matching == "disjoint" else 0.1
    errors = case.hazard_se, case.risk_se, case.rmst_se
    assert [one.se for one in effects] == pytest.approx(errors, rel=tolerance)


@pytest.mark.parametrize("matching", ["reused", "disjoint"])
def test_the_curves_and_their_bands_agree_with_survfit(matching):
    expected = CURVES[CURVES["matching"] == matching].set_index(["group", "time"])
    expected = expected.drop(columns="matching").dropna()
    curves = lives_of(fixed(matching), time="months").curves
    np.testing.assert_allclose(curves.loc[expected.index, expected.columns], expected, atol=1e-9)


def test_the_curve_agrees_with_statsmodels_under_sample_weights():
    sample = genmatch.Sample(COHORT, "treat", ["x"], sample_weights="site")
    matched = genmatch.match(sample, n_matches=2, estimand="ATE")
    rows = matched.data().query("treat == 0")
    theirs = SurvfuncRight(rows["months"], rows["died"], freq_weights=rows["weight"])
    ours = lives_of(matched, time="months").curves.loc["control"]
    np.testing.assert_allclose(
        ours.loc[theirs.surv_times, "survival"], theirs.surv_prob, atol=1e-12
    )


def test_without_censoring_the_restricted_mean_is_the_estimate_of_a_capped_time():
    data = COHORT.assign(died=1, capped=COHORT["time"].clip(upper=24))
    matched = genmatch.match(genmatch.Sample(data, "treat", ["x"], cluster="site"))
    plain = genmatch.estimate(matched, "capped", bias_adjust=False)
    rmst = lives_of(matched).rmst_difference
    assert rmst.estimate == pytest.approx(plain.estimate)
    assert rmst.se == pytest.approx(plain.se, rel=0.03)


def test_copies_of_a_unit_in_one_cluster_add_no_precision():
    copies = pd.concat([COHORT] * 3).reset_index(names="person")
    once, thrice = (
        lives_of(genmatch.match(genmatch.Sample(data, "treat", ["x"], **options)))
        for data, options in ((COHORT, {}), (copies, {"cluster": "person"}))
    )
    np.testing.assert_allclose(thrice.table["se"], once.table["se"], rtol=0.05)
    np.testing.assert_allclose(thrice.curves["se"], once.curves["se"], atol=1e-9)


def test_interpolated_bands_stay_near_the_exact_ones(monkeypatch):
    matched = fixed("disjoint", cluster="site")
    exact = lives_of(matched).curves["se"]
    monkeypatch.setattr(time_to_event, "KNOT_WORK", 0)
    np.testing.assert_allclose(lives_of(matched).curves["se"], exact, rtol=0.15)


def test_durations_dates_and_booleans_give_the_same_result():
    stay = pd.to_timedelta(COHORT["months"], unit="D")
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(COHORT["site"], unit="D")
    data = COHORT.assign(stay=stay, start=start, end=start + stay, flag=COHORT["died"] == 1)
    matched = fixed("reused", data)
    expected = lives_of(matched, time="months").table
    for options in (
        {"time": "stay", "horizon": pd.Timedelta(hours=24 * 24), "event": "flag"},
        {"time": stay[::-1], "horizon": np.timedelta64(24, "D")},
        {"time": "end - start"},
    ):
        pd.testing.assert_frame_equal(lives_of(matched, **options).table, expected)
    with pytest.raises(genmatch.DataError, match="'end' holds dates"):
        lives_of(matched, time="end")
    with pytest.raises(genmatch.OptionError, match="plain numbers"):
        lives_of(matched, horizon=pd.Timedelta(days=3))


UNIT = int(COHORT["treat"].idxmax())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("time", -1, f"'time' must hold times of at least 0, but row {UNIT} holds -1"),
        ("time", np.nan, f"'time' must hold a time for every matched unit, but row {UNIT}"),
        ("died", 2, f"'died' must hold 1 for an event, or else 0, but row {UNIT} holds 2"),
        ("died", np.nan, f"'died' must hold 0 or 1 for every matched unit, but row {UNIT}"),
    ],
)
def test_a_bad_value_is_refused_with_its_column_and_row(column, value, message):
    data = COHORT.assign(**{column: COHORT[column].mask(COHORT.index == UNIT, value)})
    with pytest.raises(genmatch.DataError, match=message):
        lives_of(fixed("reused", data))


def test_what_the_data_cannot_show_is_refused():
    with pytest.raises(genmatch.DataError, match="past the follow-up"):
        lives_of(fixed("reused"), horizon=61)
    with pytest.raises(genmatch.DataError, match="matched treated units has an event in"):
        lives_of(fixed("reused"), event="died * (1 - treat)")
    with pytest.raises(genmatch.DataError, match="not finite"):
        lives_of(fixed("reused"), time="time + 100 * treat")


def test_gaps_in_unused_rows_change_nothing():
    matched = fixed("reused")
    gappy = fixed("reused", COHORT.assign(time=COHORT["time"].where(matched.weights > 0)))
    pd.testing.assert_frame_equal(lives_of(gappy).table, lives_of(matched).table)


def test_the_default_horizon_leaves_a_tenth_at_risk():
    lives = lives_of(fixed("disjoint"), horizon=None)
    times = fixed("disjoint").data().groupby("treat")["time"]
    assert times.apply(lambda own: (own >= lives.horizon).mean()).min() >= 0.1
    assert times.apply(lambda own: (own > lives.horizon).mean()).min() < 0.1


def test_the_plot_lists_the_numbers_at_risk():
    matched = fixed("disjoint")
    ax = lives_of(matched).plot(Figure().subplots())
    at_20 = [text.get_text() for text in ax.texts if text.xy[0] == 20]
    counts = matched.data().query("time >= 20")["treat"].value_counts()
    assert at_20 == [str(counts[1]), str(counts[0])]


def test_imputations_pool_the_effects_and_average_the_curves():
    matchings = [fixed("reused"), fixed("disjoint")]
    each, both = [lives_of(one) for one in matchings], lives_of(matchings)
    assert both.hazard_ratio.se == genmatch.pool([one.hazard_ratio for one in each]).se
    at_horizon = both.curves.loc["control"]["survival"].asof(24)
    assert 1 - at_horizon == pytest.approx(np.mean([e.risk_difference.control_mean for e in each]))
