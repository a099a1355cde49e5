"""Terms, calipers and cuts see the values that the user gave, or refuse."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import genmatch
from genmatch import DataError, Match, MatchingError, OptionError, Sample, match
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from genmatch.distance.options import MatchOptions
from genmatch.results.design import Imported

DATA = pd.DataFrame(
    {
        "t": [1, 1, 0, 0],
        "a": [1.0, 100, 10, 1000],
        "b": [2.0, 4, 20, 8],
        "c": [5.0, 0, 0, 0],
        "k": [1, np.nan, 2, 6],
        "flag": [True, False, True, False],
        "single": np.float32([0.7, 0.1, 0.2, 0.8]),
        "day": ["2020-01-01", "2020-02-15", "2020-02-16", "2021-01-01"],
        "stage": pd.Categorical(list("adab"), list("abcd"), ordered=True),
    }
)


def with_column(x):
    return Sample(DATA.assign(x=x), "t", ["x"])


def pairs(matched):
    return matched.pairs[["treated", "control"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("pmax(a, b, c)", [5, 100, 20, 1000]),
        ("log(a, 10)", [0, 2, 1, 3]),
        ("I(day > '2020-02-15')", [0, 0, 1, 1]),
        ("I(single >= 0.7)", [1, 0, 0, 1]),
        ("I(k.fillna(0))", [1, 0, 2, 6]),
        ("ifelse(np.isnan(k), 0, k)", [1, 0, 2, 6]),
        ("I(k**2)", [1, 9, 4, 36]),
        ("I(flag & (a > 5))", [0, 0, 1, 0]),
        ("I(~flag)", [0, 1, 0, 1]),
        ("as.numeric(stage)", [1, 4, 1, 2]),
    ],
)
def test_a_term_has_its_plain_meaning(term, expected):
    sample = Sample.from_formula(f"t ~ {term}", DATA, missing="indicator")
    assert sample.covariates.values[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("term", ["sqrt(a, b)", "np.maximum(a, b, c)", "I(day > 2015)"])
def test_a_term_without_a_plain_meaning_is_refused(term):
    with pytest.raises(DataError, match=r"no more|holds dates"):
        Sample.from_formula(f"t ~ {term}", DATA)


@pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
def test_a_factor_gives_gaps_their_own_level_even_where_the_mean_is_a_level():
    sample = Sample.from_formula("t ~ factor(k)", DATA.replace({"k": {6: 3}}), missing="indicator")
    levels = dict(zip(sample.covariates.names, sample.covariates.values.T.tolist(), strict=True))
    assert (levels["factor(k)[2.0]"], levels["factor(k)[missing]"]) == ([0, 0, 1, 0], [0, 1, 0, 0])


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_single_precision_meets_cuts_and_calipers_as_written(dtype):
    sample = with_column(DATA["single"].astype(dtype))
    assert pairs(genmatch.match_coarsened(sample, {"x": [0.7]})) == [[0, 3], [1, 2]]
    sample = with_column(pd.Series([1.1, 2.3, 1.2, 2.4], dtype=dtype))
    assert pairs(match(sample, raw_caliper=0.1)) == [[0, 2], [1, 3]]


def test_long_whole_numbers_refuse_cuts_and_calipers_that_rounding_would_decide():
    sample = with_column([10**17 + step for step in (1, 900, 40, 2000)])
    with pytest.raises(OptionError, match="as long as ids"):
        genmatch.match_coarsened(sample, {"x": [10**17 + 20]})
    with pytest.raises(OptionError, match="as long as ids"):
        match(sample, raw_caliper=35)
    assert pairs(genmatch.match_coarsened(sample, {"x": [10**17 + 500]})) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    "text",
    [
        ["05/01/2020", "05/01/2010"],
        ["2020-01-31", "2020-02-31"],
        [dt.date(2020, 1, 1), "2020-01-02"],
        ["1 days 01:00:00", "25:00:00"],
        ["2020-01", "2020-02"],
    ],
)
def test_unread_dates_and_durations_become_indicators_only_on_request(text):
    with pytest.raises(DataError, match="looks like dates or durations"):
        with_column(text * 2)
    assert with_column(pd.Categorical(list(map(str, text)) * 2)).covariates.values.shape == (4, 1)


def test_periods_and_centuries_of_nanoseconds_are_days():
    months = with_column(pd.period_range("2020-01", periods=4, freq="M"))
    assert months.covariates.values[:, 0].tolist() == [0, 31, 60, 91]
    days = pd.to_datetime(["1700-01-01", "2262-01-01", "1700-01-03", "2262-01-02"]).as_unit("ns")
    assert pairs(match(with_column(days), raw_caliper=1)) == [[1, 3]]
    with pytest.raises(OptionError, match="no fixed length"):
        match(months, raw_caliper={"x": np.timedelta64(1, "M")})


def test_any_design_is_held_to_its_options_and_to_sound_weights():
    class Careless(Imported):
        options = MatchOptions(exact=["flag"])

    sample = Sample(DATA, "t", ["a"])
    assert pairs(Match.of_pairs(sample, Careless(), [0, 1], [2, 3], [1.0, 1.0])) == [[0, 2], [1, 3]]
    with pytest.raises(MatchingError, match="breaks exact matching on 'flag'"):
        Match.of_pairs(sample, Careless(), [0], [3])
    with pytest.raises(DataError, match="0 or more"):
        Match.of_pairs(sample, Careless(), [0, 1], [2, 3], [2.0, -1.0])


def test_only_an_earlier_record_whose_ties_fell_by_another_label_dtype_is_refused():
    data = pd.DataFrame({"t": [1] * 5 + [0] * 25, "x": [0, 1] * 15}).rename("u{}".format)
    made, other = (
        Sample(data.set_axis(data.index.astype(dtype)), "t", ["x"]) for dtype in (object, "string")
    )
    matched = match(made, replace=False)
    assert genmatch.rebuild(genmatch.record(matched), other).weights.equals(
        match(other, replace=False).weights
    )
    earlier = match(under(made, Conventions(canonical=False)), replace=False)
    with pytest.raises(DataError, match=r"index\.astype\(object\)"):
        genmatch.rebuild(genmatch.record(earlier), other)
