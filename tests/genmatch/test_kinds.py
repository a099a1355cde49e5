"""Constraints, cut points and formulas do what a column's kind calls for, or refuse."""

import datetime as dt
import json
import pickle
import tracemalloc
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import genmatch
from genmatch import DataError, MatchingError, MatchingWarning, OptionError, Sample, match
from genmatch.data.cuts import Bins
from genmatch.designs.stratified import Exact
from genmatch.distance.constraints import Constraints
from tests.samples import lalonde, line, on_line


def pairs(matched):
    return sorted(zip(matched.pairs["treated"], matched.pairs["control"], strict=True))


def rebuilt(matched):
    return genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), matched.sample)


@pytest.mark.parametrize("covariates", [["x"], ["x", "day"]])
@pytest.mark.parametrize(
    "width", [30, pd.Timedelta(days=30), dt.timedelta(30), np.timedelta64(30, "D"), "30 days"]
)
def test_a_caliper_on_iso_text_is_in_days(covariates, width):
    data = line([0], [0, 9], day=["2020-05-01", "2010-01-01", "2020-05-09"])
    matched = match(Sample(data, "t", covariates), raw_caliper={"day": width})
    assert pairs(matched) == pairs(rebuilt(matched)) == [(0, 2)]
    assert "on day" in matched.design.describe(matched)


def test_an_ordered_caliper_counts_declared_levels_and_the_distance_keeps_indicators():
    stage = pd.Categorical(["IV", "I", "III", "II"], ["I", "II", "IIb", "III", "IV"], ordered=True)
    sample = Sample(line([0], [0, 9, 0], stage=stage), "t", ["x", "stage"])
    assert sample.covariates.names[1:] == ("stage[I]", "stage[II]", "stage[III]", "stage[IV]")
    for steps in (1, 2):
        assert pairs(match(sample, raw_caliper={"stage": steps})) == [(0, 2)]
    assert pairs(genmatch.match_coarsened(sample, {"x": 1, "stage": ["III"]})) == [(0, 2)]


def test_labels_refuse_a_named_caliper_or_cuts_but_take_one_for_every_covariate():
    sample = Sample(line([0], [0, 1, 5], g=["a", "b", "a", "c"]), "t", ["x", "g"])
    for option in ("caliper", "raw_caliper"):
        with pytest.raises(OptionError, match="unordered labels"):
            match(sample, **{option: {"g": 1}})
    with pytest.raises(OptionError, match="unordered labels"):
        genmatch.match_coarsened(sample, {"g": [0.5]})
    with pytest.raises(OptionError, match="at least 0"):
        match(sample, raw_caliper={"x": pd.Timedelta(days=1)})
    assert pairs(match(sample, caliper=1.0)) == [(0, 2)]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    "cut",
    ["2020-01-01", dt.date(2020, 1, 1), pd.Timestamp("2020"), np.datetime64("2020-01-01", "ns")],
)
def test_dates_are_cut_at_dates_in_their_own_zone(cut, zone):
    days = ["2019-03-01 00:00", "2021-01-01 00:00", "2019-12-31 23:00", "2020-01-01 00:00"]
    data = line([0, 0], [0, 0], day=pd.to_datetime(days).tz_localize(zone))
    matched = genmatch.match_coarsened(Sample(data, "t", ["day"]), {"day": [cut]})
    assert pairs(matched) == pairs(rebuilt(matched)) == [(0, 2), (1, 3)]


@pytest.mark.parametrize("cut", ["01/02/2020", 20200101, pd.Timestamp("2020", tz="UTC")])
def test_an_ambiguous_cut_of_dates_is_refused(cut):
    data = line([0], [0], day=pd.to_datetime(["2019-01-01", "2021-01-01"]))
    with pytest.raises(OptionError, match="'day'"):
        genmatch.match_coarsened(Sample(data, "t", ["day"]), {"day": [cut]})


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(left - admit)", [20, 40, 25, 12]),
        ("I((x > 1) + (x > 4))", [0, 1, 2, 2]),
        ("I((x > 1) - (x > 4))", [0, 1, 0, 0]),
        ("sqrt(x)", [1, 2, 3, 4]),
        ("log1p(x)", np.log([2, 5, 10, 17])),
        ("factor(x > 4)", [0, 0, 1, 1]),
        ("as.factor(x > 4)", [0, 0, 1, 1]),
        ("ifelse(x > 4, x, 0)", [0, 0, 9, 16]),
        ("pmin(x, 5)", [1, 4, 5, 5]),
        ("poly(x, 1, raw=TRUE)", [1, 4, 9, 16]),
    ],
)
def test_terms_mean_what_they_do_in_r(term, expected):
    admit = pd.to_datetime(["2020-01-01", "2020-01-01", "2020-03-01", "2020-02-01"])
    left = admit + pd.to_timedelta([20, 40, 25, 12], "D")
    data = line([1, 4], [9, 16], admit=admit, left=left)
    values = Sample.from_formula(f"t ~ {term}", data).covariates.values
    assert values.ravel() == pytest.approx(expected)


def test_equal_stays_are_equal_at_any_time_of_day():
    admit = pd.Timestamp("2020") + pd.to_timedelta(np.arange(40) * 987_654, "s")
    hours = np.arange(40) % 3
    data = line(range(20), range(20), admit=admit, left=admit + pd.to_timedelta(hours, "h"))
    stays = Sample.from_formula("t ~ I(left - admit)", data).covariates.values
    assert stays.ravel().tolist() == (hours / 24).tolist()


def test_cut_points_may_be_a_series_of_quantiles():
    sample = on_line([1, 8], [2, 9])
    matched = genmatch.match_coarsened(sample, sample.column("x").quantile([0.5]))
    assert pairs(matched) == pairs(rebuilt(matched)) == [(0, 2), (1, 3)]


@pytest.mark.parametrize("name", ["x", "I(2 * x)"])
def test_an_unknown_value_meets_only_another_unknown(name):
    data = line([40, np.nan], [np.nan, 20, 60])
    sample = Sample.from_formula(f"t ~ {name}", data, missing="indicator")
    assert pairs(match(sample, raw_caliper={name: 2})) == [(1, 2)]
    assert pairs(match(sample, exact=[name])) == [(1, 2)]
    assert (0, 2) not in pairs(genmatch.match_coarsened(sample, [30, 50, 70, 90]))


def test_a_filled_value_lends_no_common_support():
    sample = on_line([1, 9, np.nan], [0, 2, 5, 10], missing="indicator")
    assert match(sample, common_support="x").weights[2] == 0


@pytest.mark.parametrize("fill", [1e15, 1e20, -1e20, 9.97e36])
def test_a_fill_value_blurs_no_other_value(fill):
    sample = on_line([0.8, 5.0], [0.6, 0.3, 2.3, fill])
    assert pairs(match(sample, raw_caliper={"x": 0.2})) == [(0, 2)]
    assert pairs(match(sample)) == [(0, 2), (1, 4)]
    assert pairs(genmatch.match_coarsened(sample, {"x": [0, 0.5, 1, 3, 6]})) == [(0, 2)]


@pytest.mark.parametrize("dtype", [object, "int64", "Int64", "int64[pyarrow]"])
def test_long_whole_numbers_stay_apart(dtype):
    codes = pd.Series([10**17 + 1, 10**17 + 2, 10**17 + 1, 5], dtype=dtype)
    data = line([0], [0, 0, 9], code=codes)
    sample = Sample(data, "t", ["x"])
    assert pairs(match(sample, exact="code")) == [(0, 2)]
    assert pairs(genmatch.match_exact(Sample(data, "t", ["x", "code"]))) == [(0, 2)]
    with pytest.raises(OptionError, match="holds ids"):
        match(sample, raw_caliper={"code": 0})


def test_a_new_model_replaces_the_score_everywhere():
    from sklearn.naive_bayes import GaussianNB

    sample = lalonde(propensity=True, balance=["propensity"])
    matched = genmatch.match_propensity(sample, model=GaussianNB(), raw_caliper=0.005)
    score = matched.sample.propensity
    assert max(abs(score[one] - score[other]) for one, other in pairs(matched)) <= 0.005
    assert matched.sample.balance.values[:, -1].tolist() == score.tolist()


def test_a_flag_that_separates_is_named_and_leaves_the_caliper_its_width():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = pd.DataFrame({"t": rng.random(200) < 1 / (1 + np.exp(-x)), "x": x, "flag": 0})
    data.loc[data.index[~data["t"]][:8], "flag"] = 1
    with pytest.warns(MatchingWarning, match="'flag' reveals the group of 8 units"):
        matched = genmatch.match_propensity(Sample(data, "t", ["x", "flag"]), caliper=0.2)
    rest = Sample(data[data["flag"] == 0], "t", ["x"])
    assert pairs(matched) == pairs(genmatch.match_propensity(rest, caliper=0.2))


def test_shuffled_folds_are_seeded():
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import KFold
    from sklearn.naive_bayes import GaussianNB

    model = CalibratedClassifierCV(GaussianNB(), cv=KFold(2, shuffle=True))
    one, other = (lalonde(propensity=model).propensity for _ in range(2))
    assert one.tolist() == other.tolist()
    assert model.cv.random_state is None


def test_a_nan_inside_a_nullable_column_is_missing():
    values = np.array([1, np.nan, 2, 3])
    for column in (
        pd.arrays.ArrowExtensionArray(pa.array(values, from_pandas=False)),
        pd.arrays.FloatingArray(values, np.zeros(4, dtype=bool)),
    ):
        with pytest.raises(DataError, match="missing in 'z'"):
            Sample(line([1, 2], [3, 4], z=column), "t", ["z"])


def test_a_column_of_lists_is_named():
    data = line([1], [2], z=[[1], [2, 3]])
    for frame in (data, pa.Table.from_pandas(data)):
        with pytest.raises(DataError, match="'z' holds lists"):
            Sample(frame, "t", ["z"])


def test_require_drops_only_its_own_gaps_under_the_indicator_policy():
    data = line([1, np.nan, 3], [4, 5], y=[1, 2, np.nan, 4, 5])
    sample = Sample(data, "t", ["x"], missing="indicator", require="y")
    assert sample.excluded.to_dict() == {2: "missing y"}
    with pytest.raises(DataError, match="'y' is missing in 1"):
        Sample(data.fillna({"x": 0}), "t", ["x"], require="y")


def test_a_sample_cannot_be_changed_even_after_pickling():
    original = lalonde(propensity=True)
    for sample in (original, pickle.loads(pickle.dumps(original))):
        with pytest.raises(FrozenInstanceError):
            sample.treated = None
        for array in (sample.treated, sample.weights, sample.distance.values, sample.propensity):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        data = sample.data
        data["age"] = 0
        assert sample.data["age"].min() == 17


@pytest.fixture(scope="module")
def large():
    rows = np.arange(50_000)
    labels = {"a": rows % 100, "b": rows // 500}
    data = pd.DataFrame(labels).astype("category").assign(t=rows % 2, x=rows, zip=rows % 30_000)
    return data.assign(code="p" + data["zip"].astype(str))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda data: Sample.from_formula("t ~ a:b", data), "10,000 encoded"),
        (lambda data: Sample.from_formula("t ~ C(zip)", data), "30,000 encoded"),
        (lambda data: Sample.from_formula("t ~ poly(x, 20000)", data), "20,000 encoded"),
        (lambda data: Sample.from_formula("t ~ bs(x, df=20000)", data), "20,000 encoded"),
        (lambda data: match(Sample(data, "t", "x"), caliper={"code": 1}), "holds ids"),
        (lambda data: genmatch.match_coarsened(Sample(data, "t", "x"), 10**10), "the limit"),
    ],
)
def test_limits_are_counted_before_memory_is_spent(large, build, message):
    Sample.from_formula("t ~ poly(x, 1)", large[:4])
    tracemalloc.start()
    try:
        with pytest.raises(MatchingError, match=message):
            build(large)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"exact": "g"}, "exact matching on 'g'"),
        ({"raw_caliper": {"z": 1}}, "caliper on 'z'"),
        ({"caliper": {"z": 0.5}}, "caliper on 'z'"),
        ({"forbidden": [(0, 2)]}, "forbidden pairs"),
        ({"common_support": "z"}, "common support on 'z'"),
    ],
)
def test_a_matcher_that_ignores_a_constraint_is_caught(monkeypatch, rule, message):
    sample = Sample(line([0, 1], [0, 5], g=list("aaba"), z=[0, 0, 9, 0]), "t", ["x"])
    honest = Constraints.__init__
    monkeypatch.setattr(
        Constraints, "__init__", lambda self, *_: honest(self, sample, genmatch.MatchOptions())
    )
    with pytest.raises(MatchingError, match=message):
        match(sample, **rule)


def test_reuse_and_merged_strata_are_caught(monkeypatch):
    sample = on_line([0, 1], [0, 5])
    reused = match(sample)
    with pytest.raises(MatchingError, match="reuse"):
        replace(reused, design=replace(reused.design, replace=False))
    merged = np.zeros(4, dtype=np.int64)
    monkeypatch.setattr(Exact, "strata", lambda *_: merged)
    monkeypatch.setattr(Bins, "of", lambda *_: Bins(merged, {}))
    with pytest.raises(MatchingError, match="exact matching on 'x'"):
        genmatch.match_exact(sample)
    for bins in ("sturges", {"x": [3]}):
        with pytest.raises(MatchingError, match="bins of 'x'"):
            genmatch.match_coarsened(sample, bins)


@pytest.mark.parametrize(("cut", "partner"), [(20, 2), (15, 2), (25, 1), (30, 1)])
def test_a_numbered_level_on_a_cut_lies_above_it(cut, partner):
    dose = pd.Categorical([20, 10, 30], [10, 20, 30], ordered=True)
    sample = Sample(line([0], [1, 2], dose=dose), "t", ["x", "dose"])
    assert pairs(genmatch.match_coarsened(sample, {"x": 1, "dose": [cut]})) == [(0, partner)]


def test_one_list_of_cut_points_matches_a_flag_exactly_and_leaves_no_column_uncut():
    data = line([25, 35], [26, 27, 28, 36], flag=[1, 0, 1, 1, 0, 0])
    matched = genmatch.match_coarsened(Sample(data, "t", ["x", "flag"]), [30, 40])
    assert matched.weights.tolist() == [1, 1, 0.5, 0.5, 0, 1]
    assert rebuilt(matched).weights.equals(matched.weights)
    with pytest.raises(OptionError, match="all of 'flag' in one bin"):
        genmatch.match_coarsened(Sample(data.eval("flag = flag + 1"), "t", ["x", "flag"]), [30, 40])
