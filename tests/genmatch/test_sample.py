import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import genmatch
from genmatch import DataError, MatchingWarning, OptionError, Sample, match
from tests.samples import lalonde, line, on_line, pair_set

SIX = ["age", "educ", "black", "married", "re74", "re75"]


def test_every_common_type_is_encoded():
    data = pd.DataFrame(
        {
            "t": pd.array([True, False, True, False, False], "boolean"),
            "count": pd.array([1, 2, 3, 5, 9], "Int8"),
            "flag": [True, True, False, False, True],
            "text": pd.array(["b", "a", "c", "a", "b"], "string"),
            "ordered": pd.Categorical(["hi", "lo", "lo", "hi", "lo"], ["lo", "mid", "hi"]),
            "objects": pd.Series([1, 2.5, 4, 1, 0], dtype=object),
            "day": pd.to_datetime(
                ["2020-01-03", "2020-01-01", "2020-01-02", "2020-02-01", "2020-01-01"]
            ),
        }
    )
    columns = Sample(data, "t", data.columns[1:]).covariates
    assert dict(zip(columns.names, columns.values.T.tolist(), strict=True)) == {
        "count": [1, 2, 3, 5, 9],
        "flag": [1, 1, 0, 0, 1],
        "text[a]": [0, 1, 0, 1, 0],
        "text[b]": [1, 0, 0, 0, 1],
        "text[c]": [0, 0, 1, 0, 0],
        "ordered[hi]": [1, 0, 0, 1, 0],
        "objects": [1, 2.5, 4, 1, 0],
        "day": [2, 0, 1, 31, 0],
    }


def test_a_full_set_of_indicators_gives_the_matches_of_a_reduced_one():
    data = genmatch.datasets.lalonde()
    data["race"] = np.select(
        [data["black"] == 1, data["hisp"] == 1], ["black", "hispanic"], "white"
    )
    sample = Sample(data, "treat", ["age", "re74", "race"])
    assert not sample.notices
    assert pair_set(match(sample)) == pair_set(
        match(Sample(data, "treat", ["age", "re74", "black", "hisp"]))
    )


@pytest.mark.parametrize(
    "index",
    [
        list("vwxyz"),
        pd.MultiIndex.from_product([["a"], range(5)]),
        pd.date_range("2020", periods=5),
        [0, 1, 0, 1, 2],
        [1, "b", 2.5, -3, (1, 2)],
    ],
    ids=["text", "multi", "dates", "stacked", "mixed"],
)
@pytest.mark.parametrize("replace", [True, False])
def test_any_index_names_the_pairs_and_comes_back(index, replace):
    data = line([1, 10], [0, 9, 5]).set_axis(index)
    sample = Sample(data, "t", ["x"])
    matched, labels = match(sample, replace=replace), list(data.index)
    assert matched.pairs["treated"].tolist() == labels[:2]
    assert matched.pairs["control"].tolist() == labels[2:4]
    assert matched.weights.index.equals(data.index)
    assert genmatch.Match.from_pairs(sample, matched.pairs).weights.tolist() == [1, 1, 1, 1, 0]


def test_labels_repeated_within_a_group_are_noticed_and_never_guessed():
    with pytest.warns(MatchingWarning, match="repeats labels"):
        sample = Sample(line([1, 10], [0, 9]).set_axis([0, 0, 1, 2]), "t", ["x"])
    with pytest.raises(DataError, match="several rows"):
        genmatch.Match.from_pairs(sample, [(0, 1)])


def test_later_edits_to_the_frame_do_not_reach_the_sample():
    data = line([1.0, 10], [0, 9, 5], y=1.0)
    matched = match(Sample(data, "t", ["x"]))
    data.loc[0, ["x", "y"]] = 99
    assert matched.data().loc[0].tolist() == [1, 1, 1, 1]


def test_formulas():
    data = pd.DataFrame(
        {
            "t": [1, 0, 1, 0],
            "a": np.array([100, 2, 3, 50], np.int8),
            "b c": [1.0, 2, 4, 3],
            "g": pd.array(list("uvwu"), "string"),
            "s": list("mfmm"),
        }
    )
    columns = Sample.from_formula(
        "t ~ a + I(a^2) + np.log(`b c`) + a:`b c` + C(g) + s + {a + 1/a}", data
    ).covariates
    found = dict(zip(columns.names, columns.values.T.tolist(), strict=True))
    assert found["I(a ** 2)"] == [10_000, 4, 9, 2_500]
    assert found["a:b c"] == [100, 4, 12, 150]
    assert found["s[m]"] == [1, 0, 1, 1]
    assert np.log([1, 2, 4, 3]).tolist() in found.values()
    assert len(found) == 9


def test_a_formula_sees_neither_the_callers_variables_nor_past_missing_values():
    data, z = line([1, 2], [0, 4], w=[1, np.nan, 2, 3]), np.arange(4)  # noqa: F841
    with pytest.raises(DataError, match="no column 'z'"):
        Sample.from_formula("t ~ I(x * z)", data)
    with pytest.raises(DataError, match="missing in 'w'"):
        Sample.from_formula("t ~ x:w", data)
    assert len(Sample.from_formula("t ~ x:w", data, missing="drop")) == 3
    with pytest.raises(DataError, match="not finite: row 2"):
        Sample.from_formula("t ~ np.log(x)", data)


def test_a_column_whose_name_is_code_is_not_evaluated():
    data = line([1, 2], [0, 4]).rename(columns={"x": "I(1/0)"})
    assert Sample(data, "t", ["I(1/0)"], balance=["I(1/0)"]).balance.values[:, 0].tolist() == [
        1,
        2,
        0,
        4,
    ]


def test_balance_terms_stay_out_of_the_distance():
    data = genmatch.datasets.lalonde()
    wider = match(Sample(data, "treat", ["age", "educ"], balance=["re74", "I(age**2)", "age"]))
    assert wider.balance().index.tolist() == ["age", "educ", "re74", "I(age ** 2)"]
    assert pair_set(wider) == pair_set(match(Sample(data, "treat", ["age", "educ"])))


def test_sample_weights_are_free_of_scale_and_aligned_by_label():
    data = genmatch.datasets.lalonde()
    weights = pd.Series(np.random.default_rng(0).uniform(0.5, 3, len(data)))
    matches = [
        match(lalonde(sample_weights=one), caliper={"age": 0.3})
        for one in (weights, weights[::-1] * 1000)
    ]
    assert pair_set(matches[0]) == pair_set(matches[1])
    assert genmatch.estimate(matches[0], "re78").se == pytest.approx(
        genmatch.estimate(matches[1], "re78").se
    )
    assert pair_set(match(lalonde(sample_weights=np.full(len(data), 0.5)))) == pair_set(
        match(lalonde())
    )


def test_the_logit_agrees_with_r():
    expected = json.loads((Path(__file__).parents[1] / "data" / "matchit_lalonde.json").read_text())
    sample = Sample(genmatch.datasets.lalonde(), "treat", SIX, propensity=True)
    assert sample.distance.names[-1] == "propensity"
    assert sample.propensity == pytest.approx(expected["propensity"], abs=1e-8)


def test_any_classifier_gives_a_repeatable_score_and_is_not_changed():
    forest = RandomForestClassifier(10, min_samples_leaf=20)
    scores = [lalonde(propensity=forest).propensity for _ in range(2)]
    assert scores[0].tolist() == scores[1].tolist()
    assert scores[0][:185].mean() > scores[0][185:].mean()
    assert not hasattr(forest, "estimators_")


def test_common_support_uses_the_score_or_else_every_covariate():
    matched = match(on_line([1, 5, 20], [0, 2, 6]), common_support=True)
    assert matched.dropped["reason"].to_dict() == dict.fromkeys(
        [2, 3], "outside the common support on x"
    )
    sample = lalonde(propensity=True)
    score, treated = sample.propensity, sample.treated
    outside = (score > score[~treated].max()) | (score < score[treated].min())
    assert (
        match(sample, common_support=True).dropped.index.tolist()
        == np.flatnonzero(outside).tolist()
    )


def test_a_missing_category_becomes_a_level_on_request():
    data = line([1, 2], [3, 4], g=["a", None, "b", " "])
    assert Sample(data, "t", ["g"], missing="indicator").covariates.names == (
        "g[a]",
        "g[b]",
        "g[missing]",
    )


WIDE = pd.DataFrame(np.zeros((4, 1001))).assign(t=[0, 1, 0, 1])
MANY = line(range(600), range(600))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sample(line([1], [2]), "t", ["X "]), "Did you mean 'x'"),
        (lambda: on_line([1, np.inf], [2]), "row 1 holds inf"),
        (lambda: on_line(["1", "2", "oops"], ["4"]), "row 2 holds 'oops'"),
        (lambda: Sample(MANY.astype({"x": str}), "t", ["x"]), "numbers as text"),
        (
            lambda: Sample(MANY.assign(x=[f"p{i}" for i in range(1200)]), "t", ["x"]),
            "looks like an id",
        ),
        (
            lambda: Sample(MANY.astype({"x": "category"}), "t", ["x"]),
            "600 levels, and the limit is 500",
        ),
        (lambda: Sample(WIDE, "t", range(1001)), "1,001 encoded columns"),
        (lambda: Sample(pd.DataFrame(index=range(10_000_001)), "t", ["x"]), "10,000,001 rows"),
        (lambda: on_line([1], [1]), "nothing to match on"),
        (lambda: on_line([1], [2], sample_weights=[1, 0]), "must be positive"),
        (lambda: on_line([1, 2], [3, 4], propensity=True), "separate"),
        (
            lambda: Sample(line([1], [2, 3]).assign(t=[1, 0, None]), "t", ["x"]),
            "'t' is missing in 1",
        ),
        (lambda: on_line([np.nan], [2, 3], missing="drop"), "leaves 0 treated"),
        (lambda: match(line([1], [2])), "Expected a genmatch.Sample"),
        (lambda: match(on_line([1], [2]), n_matches=2), "needs 2 matches"),
        (lambda: match(on_line([1], [2]), forbidden=[(0, 7)]), "lack: 7"),
        (lambda: match(on_line([1], [2]), forbidden=[(1, 0)]), "forbidden pairs"),
        (lambda: match(on_line([1], [2]), common_support=True), "no common support"),
        (
            lambda: match(Sample(line([1], [2], g=[1, None]), "t", ["x"]), exact="g"),
            "missing in 'g'",
        ),
        (
            lambda: match(Sample(line([1], [2], weight=70), "t", ["x"])).data(),
            "already have a column",
        ),
        (lambda: genmatch.Match.from_pairs(on_line([1], [2]), [(1, 0)]), "not treated units"),
        (lambda: genmatch.Match.from_weights(on_line([1], [2]), [1, -1]), "at least 0"),
        (lambda: genmatch.Match.from_weights(on_line([1], [2]), [1, 0]), "each group"),
    ],
)
def test_bad_data_gets_a_message_that_names_the_cause(build, message):
    with pytest.raises(DataError, match=message):
        build()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calliper": 1}, "Did you mean 'caliper'"),
        ({"estimand": "att"}, "Did you mean 'ATT'"),
        ({"caliper": {"age": -1}}, "at least 0"),
        ({"order": "optimal"}, "replace=False"),
        ({"metric_weights": {"aeg": 1}}, "Did you mean 'age'"),
        ({"metric_weights": [1, 2]}, "each of 10 columns"),
        ({"metric_weights": np.zeros(10)}, "positive"),
        ({"metric_weights": np.eye(10) - 0.5}, "positive definite"),
        ({"metric_weights": np.tril(np.ones((10, 10)))}, "symmetric"),
        ({"tie_tolerance": "search"}, "at least 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        match(lalonde(), **options)


def test_formulas_take_the_usual_functions_and_refuse_a_power_that_does_nothing():
    data = genmatch.datasets.lalonde()
    sample = Sample.from_formula(
        "treat ~ scale(re74) + poly(educ, 2) + I(abs(age - 30)) + (u74 + u75)^2", data
    )
    assert set(sample.variables) == {"re74", "educ", "age", "u74", "u75"}
    assert sample.covariates.values[:, 3].tolist() == (data["age"] - 30).abs().tolist()
    assert sample.covariates.names[-1] == "u74:u75"
    with pytest.raises(OptionError, match="Write it as I"):
        Sample(data, "treat", ["age"], balance=["age^2"])


def test_a_classifier_is_fitted_with_the_sample_weights():
    # A tree on one binary column predicts each level's weighted share of treated units.
    data = line([0, 1], [0, 0, 1, 1], w=[6, 1, 1, 1, 2, 2])
    sample = Sample(data, "t", ["x"], sample_weights="w", propensity=DecisionTreeClassifier())
    assert sample.propensity == pytest.approx(np.where(data["x"], 1 / 5, 6 / 8))
