"""The language of terms and outcomes: R's values, or a refusal with its cause."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genmatch import DataError, MatchingError, Sample
from genmatch.data.expressions import column_of

FOLDER = Path(__file__).parents[1] / "data" / "expressions"
R_VALUES = pd.read_csv(FOLDER / "values.csv", index_col=0)
STATUS = {0: "alive", 1: "lost", 2: "dead"}
NA = np.nan


def rows(died=None):
    data = pd.read_csv(FOLDER / "rows.csv", parse_dates=["admit", "left", "stamp"])
    data = data.assign(
        t=[0, 1] * 4,
        z=range(8),
        died=data["died"].map(died) if died else data["died"],
        stage=pd.Categorical(data["stage"], ["low", "mid", "high", "top"], ordered=True),
        status=data["status"].map(STATUS).astype("category"),
        stamp=data["stamp"].dt.tz_localize("Europe/Berlin"),
        never=pd.NaT,
        code=data["status"],
        single=np.float32([0.7, 0.1, -0.7, 0.8, NA, 0.3, 0.7, 2]),
        asked=pd.Categorical(["yes", "no"] * 4),
        answer=["yes", "no", "missing", "no"] * 2,
        twice=pd.Categorical(["other", "one"] * 4),
    )
    data.attrs["variable_value_labels"] = {
        "status": STATUS,
        "code": STATUS,
        "asked": {1: "yes", 2: "no"},
        "twice": {1: "one", 2: "other", 3: "other"},
    }
    return data


def outcome(text, data):
    return column_of(Sample(data, "t", ["z"]), text, text)


DATA = rows()


@pytest.mark.parametrize("text", R_VALUES.index)
def test_an_outcome_has_the_values_that_r_gives(text):
    np.testing.assert_allclose(outcome(text, DATA), R_VALUES.loc[text], rtol=1e-12, atol=1e-14)


@pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
def test_a_term_has_the_same_values_in_complete_rows():
    # Summaries depend on the other rows, and a term cannot be NA.
    for text in R_VALUES.index[~R_VALUES.index.str.contains(r"na\.rm|scale|NA")]:
        sample = Sample(DATA, "t", ["z"], balance=[f"I({text})"], missing="drop")
        expected = R_VALUES.loc[text].iloc[sample.rows]
        np.testing.assert_allclose(sample.balance.values[:, 1], expected, 1e-12, err_msg=text)


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("yes", "no"), ("Y", "N"), ("T", "F")])
def test_logicals_that_were_read_as_text_are_logicals(words):
    data = rows(died=dict(zip([True, False], words, strict=True)))
    for text in R_VALUES.index[R_VALUES.index.str.contains(r"(?<!as\.numeric\()died")]:
        np.testing.assert_allclose(outcome(text, data), R_VALUES.loc[text], err_msg=text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('status == "dead"', [0, 0, 1, NA, 1, 0, 0, 0]),
        ('code == "dead"', [0, 0, 1, NA, 1, 0, 0, 0]),
        ("status ~= 0", [0, 1, 1, NA, 1, 0, 1, 0]),
        ("status.fillna(0) == 0", [1, 0, 0, 1, 0, 1, 0, 1]),
        ("status.fillna('lost') == 1", [0, 1, 0, 1, 0, 0, 1, 0]),
        ("status.isin(['lost', 2])", [0, 1, 1, NA, 1, 0, 1, 0]),
        ("ifelse(flag, status, 'alive') == 2", [0, 0, 1, 0, NA, 0, 0, 0]),
        ("ifelse(TRUE, k, y) > 2", [0, 0, 1, NA, 0, 0, 1, 1]),
        ("never.notna()", [0] * 8),
        ("asked == 2", [0, 1] * 4),
        ("single >= 0.7", [1, 0, 0, 1, NA, 0, 1, 1]),
        ("single.fillna(0) == -0.7", [0, 0, 1, 0, 0, 0, 0, 0]),
        ("abs(single) %in% c(0.7, 0.3)", [1, 0, 1, 0, 0, 1, 1, 0]),
        ("single.between(0.3, 0.7)", [1, 0, 0, 0, NA, 1, 1, 0]),
        ("(y > 2).fillna(1)", [1, 1, 0, 1, 1, 0, 0, 1]),
        ("y.clip(0, 5)", [3, NA, 0, 5, 5, 0, 2, NA]),
        ("left.fillna('2020-02-11') - admit", [20, 46, 10, 1, 367, NA, 0, 31]),
    ],
)
def test_what_r_spells_otherwise_has_its_plain_meaning(text, expected):
    np.testing.assert_array_equal(outcome(text, DATA), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 < x < 5", "chains comparisons"),
        ("x = 1", "write =="),
        ("x > 1 && flag", "out of place"),
        ("(x + 1", "ends too soon"),
        ("x & flag", "need TRUE or FALSE"),
        ("x * !died + 1", "need TRUE or FALSE"),
        ("!k", "need TRUE or FALSE"),
        ("x == NA", "is.na"),
        ("x == '7'", "is text"),
        ("site == 'A'", "none of its levels"),
        ("site == 1", "none of its levels"),
        ("site %in% c('a', 'd')", "none of its levels"),
        ("site > 'a'", "no order"),
        ("site == stage", "no level in common"),
        ("site == x", "no numeric codes"),
        ("site * 2", "not numbers"),
        ("ifelse(site, 1, 0)", "not numbers"),
        ("ifelse(answer, 1, 0)", "not numbers"),
        ("ifelse(flag, 'a', 0)", "is text"),
        ("stage > 1", "none of its levels"),
        ("status == 3", "none of its levels"),
        ("status == 'Dead'", "none of its levels"),
        ("status == TRUE", "not numbers"),
        ("status + 1", "not numbers"),
        ("status & flag", "not numbers"),
        ("x * asked", "not numbers"),
        ("twice == 2", "none of its levels"),
        ("as.numeric(factor(k))", "no order to count"),
        ("as.numeric(site)", "no order to count"),
        ("left - x", "do not subtract"),
        ("x - left", "do not subtract"),
        ("left + admit", "holds dates"),
        ("left > 18000", "holds dates"),
        ("as.numeric(left) > 18000", "holds dates"),
        ("left > x", "holds dates"),
        ("left > '01/02/2020'", "2020-01-31"),
        ("stamp - admit", "time zone"),
        ("as.Date(stamp) == '2020-02-01'", "only text"),
        ("min(x, y)", "pmin"),
        ("mean(x)", "a value for each row"),
        ("round(x, 0.1)", "whole number"),
        ("sqrt(x)", "not finite"),
        ("1 / x", "not finite"),
        ("poly(z, 2) * 2", "several columns"),
        ("np.load(x)", "no function"),
        ("x.to_csv('rows')", "no function"),
    ],
)
def test_an_unclear_expression_is_refused_everywhere(text, cause):
    with pytest.raises(DataError, match=cause):
        outcome(text, DATA)
    with pytest.raises(MatchingError, match=cause):
        Sample.from_formula(f"t ~ I({text})", DATA, missing="indicator")


@pytest.mark.parametrize("text", ["left - 21915", "left + x", "left / 365", "as.numeric(left)"])
def test_a_date_is_no_outcome(text):
    with pytest.raises(DataError, match="holds dates"):
        outcome(text, DATA)


@pytest.mark.parametrize("term", ["x^2", "(x)^2", "((x))**2", "log(k)^2", "(x:y)^2", "y + (x)^2"])
def test_a_power_that_would_do_nothing_is_refused(term):
    with pytest.raises(MatchingError, match="would leave its term as it is"):
        Sample.from_formula(f"t ~ {term}", DATA, missing="drop")


def test_an_expression_can_name_subgroups():
    groups = outcome("ifelse(x > 30, 'old', 'young')", DATA)
    assert groups.value_counts().to_dict() == {"young": 4, "old": 3}


def test_names_with_dots_and_spaces_are_columns():
    data = DATA.rename(columns={"x": "wt.loss", "k": "my k"})
    sample = Sample.from_formula("t ~ wt.loss:`my k` + I(wt.loss.fillna(0))", data, missing="drop")
    assert pickle.loads(pickle.dumps(sample)).variables == ("wt.loss", "my k")
    assert sample.covariates.names == ("I(wt.loss.fillna(0))", "wt.loss:my k")


@pytest.mark.parametrize(
    "text",
    [
        "np.around(x, 1)", "np.fix(x)", "x.pow(2)", "pow(x, 2)", "k.mod(2)", "x.sub(k).div(2)",
        "x.gt(0)", "k.eq(2)", "k.ne(2)", "k.replace(4, 3)", "k.replace([1, 4], 3)", "k.isin({1, 2})",
        "k.between(1, 3, inclusive='left')", "k.between(1, 3, 'neither')", "np.clip(x, 0, None)",
        "np.select([x > 0, k > 2], [1, k], 9)", "x / np.std(x, ddof=1)", "x / x.std(ddof=0)",
        "(x - np.average(x)) / np.ptp(x)", "np.array(x) + k.to_numpy()",
    ],
)  # fmt: skip
def test_numpys_and_pandas_spellings_give_their_values(text):
    data = DATA.assign(x=np.linspace(-2.33, 3.1, 8), k=[1, 2, 3, 4] * 2)
    expected = eval(text, {"np": np, "x": data["x"], "k": data["k"]})
    np.testing.assert_allclose(outcome(text, data), np.asarray(expected, dtype=float))


@pytest.mark.parametrize("term", ["answer", "C(answer)", "I(answer == 'missing')"])
def test_missing_values_stay_apart_from_a_level_named_missing(term):
    data = DATA.assign(answer=["missing", "missing", None, "(no value)", "no", None, "no", "no"])
    encoded = Sample.from_formula(f"t ~ {term}", data, missing="indicator").covariates
    columns = encoded.values.T.tolist()
    assert data["answer"].eq("missing").tolist() in columns
    assert len(columns) == 1 if "==" in term else data["answer"].isna().tolist() in columns


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').mkdir('ran') + x", "x.to_csv('ran')", "np.save('ran', x)",
        "x.apply(open('ran', 'w'))", "eval(\"open('ran', 'w')\") + x", "x.__class__(x)",
        "poly(x, \"open('ran', 'w')\")", "C(x, contr.f(open('ran', 'w')), 1, 2)",
    ],
)  # fmt: skip
def test_no_text_is_run_as_code(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MatchingError):
        outcome(text, DATA)
    with pytest.raises(MatchingError):
        Sample.from_formula(f"t ~ I({text})", DATA, missing="drop")
    assert not list(tmp_path.iterdir())
