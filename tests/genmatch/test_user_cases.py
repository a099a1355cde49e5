"""Small inputs that trip other matching tools."""

import numpy as np
import pandas as pd
import pytest

import frontier
import genmatch
from genmatch import DataError, MatchingWarning, Sample, match
from tests.samples import covariates_of, lalonde, line, on_line, pair_set, random_frame

MODES = [
    {},
    {"replace": False},
    {"replace": False, "n_matches": 2},
    {"replace": False, "order": "optimal"},
]


def test_several_matches_a_unit():
    matched = match(on_line([1, 10], [0, 2, 3, 9, 11, 12]), n_matches=3)
    third = round(1 / 3, 10)
    assert pair_set(matched) == {
        (t, c, third) for t, controls in ((0, (2, 3, 4)), (1, (5, 6, 7))) for c in controls
    }


@pytest.mark.parametrize(
    "values", [[5, 20, 4, 6, 20], [0.7, 2.0, 0.6, 0.8, 2.0], [2010.2, 2012, 2010.1, 2010.3, 2012]]
)
@pytest.mark.parametrize("weight", [1, 1e-12, 1e200])
def test_ties_share_weight_at_any_scale(values, weight):
    matched = match(on_line(values[:2], values[2:]), metric_weights=[weight])
    assert matched.pairs.to_numpy().tolist() == [[0, 2, 0.5], [0, 3, 0.5], [1, 4, 1.0]]


@pytest.mark.parametrize("options", MODES, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_row_order_and_column_order_are_irrelevant(options, seed):
    frame = random_frame(np.random.default_rng(seed), 80, 3, tied=True)
    names = covariates_of(frame)
    expected = pair_set(match(Sample(frame, "t", names), **options))
    for other in (frame[::-1], frame.sample(frac=1, random_state=seed)):
        assert pair_set(match(Sample(other, "t", names[::-1]), **options)) == expected


def test_the_seed_settles_equal_distances_without_replacement():
    sample = on_line([5], [4, 6, 4, 6])
    assert {match(sample, replace=False, seed=seed).pairs["control"][0] for seed in range(30)} == {
        1,
        2,
        3,
        4,
    }


def test_constraints_together_name_the_one_that_fails():
    data = pd.DataFrame({"t": [1, 0, 0], "site": ["a", "a", "b"], "age": [30, 58, 31]})
    with pytest.raises(DataError, match=r"No unit can be matched.*caliper on age"):
        match(Sample(data, "t", ["age"]), exact=["site"], raw_caliper={"age": 5})
    with pytest.raises(DataError, match=r"No unit can be matched.*stratum of site"):
        match(Sample(data.drop(1), "t", ["age"]), exact=["site"])


def test_a_caliper_that_eats_the_sample():
    x = np.random.default_rng(3).standard_normal((60, 8))
    x[20:23] = x[:3] + 0.01
    data = pd.DataFrame(x).add_prefix("x").assign(t=np.arange(60) < 20, y=x[:, 0] ** 2)
    with pytest.warns(MatchingWarning, match="feasible one, FSATT"):
        matched = match(Sample(data, "t", covariates_of(data)), caliper=0.5)
    within = np.abs(x[:20, None] - x[20:]) <= 0.5 * x.std(axis=0)
    # A unit is lost to the first caliper that leaves it no control.
    survives = np.logical_and.accumulate(within, axis=2).any(axis=1)
    expected = {
        i: f"no control within the caliper on x{survives[i].sum()}"
        for i in range(20)
        if not survives[i, -1]
    }
    assert matched.dropped["reason"].to_dict() == expected
    assert len(expected) == 17
    assert (
        matched.estimand == genmatch.estimate(matched, "y", bias_adjust=False).estimand == "FSATT"
    )
    assert "caliper on x2" in repr(matched)


def test_a_difference_equal_to_the_caliper_passes():
    assert len(match(on_line([0.8], [0.6, 5]), raw_caliper=0.2).pairs) == 1


def test_a_stratum_without_controls():
    data = pd.DataFrame({"t": [1, 0, 0, 1, 1], "x": [1, 2, 3, 7, 8], "g": [1, 1, 1, 2, 2]})
    matched = match(Sample(data, "t", ["x"]), exact=["g"])
    assert pair_set(matched) == {(0, 1, 1)}
    assert matched.dropped["reason"].to_dict() == dict.fromkeys(
        [3, 4], "no control in its exact stratum of g"
    )


@pytest.mark.parametrize("basis", ["mahalanobis", "standardized", "cholesky"])
@pytest.mark.parametrize("extra", ["x0", "twice", "negated", "constant"])
@pytest.mark.parametrize("replace", [True, False])
def test_redundant_columns_change_nothing(basis, extra, replace):
    frame = random_frame(np.random.default_rng(0), 80, 2, tied=False)
    frame = frame.assign(twice=2 * frame["x0"], negated=5 - frame["x0"], constant=0.1)
    with pytest.warns(MatchingWarning, match=repr(extra)):
        sample = Sample(frame, "t", ["x0", "x1", extra])
    alone, redundant = (
        match(one, basis=basis, replace=replace)
        for one in (Sample(frame, "t", ["x0", "x1"]), sample)
    )
    assert pair_set(redundant) == pair_set(alone)
    effects = [genmatch.estimate(one, "y") for one in (alone, redundant)]
    assert (effects[0].estimate, effects[0].se) == pytest.approx(
        (effects[1].estimate, effects[1].se)
    )


def test_a_linear_combination_leaves_mahalanobis_matching_as_it_is():
    frame = random_frame(np.random.default_rng(0), 80, 2, tied=False).eval("total = x0 + x1")
    with pytest.warns(MatchingWarning, match="'total' is a linear combination"):
        sample = Sample(frame, "t", ["x0", "x1", "total"])
    for basis in ("mahalanobis", "cholesky"):
        assert pair_set(match(sample, basis=basis)) == pair_set(
            match(Sample(frame, "t", ["x0", "x1"]))
        )


@pytest.mark.parametrize(
    ("yes", "no", "options"),
    [
        (True, False, {}),
        ("yes", "no", {}),
        (" Treated", "CONTROL", {}),
        (1.0, 0.0, {}),
        (2, 1, {"treated": 2}),
        (0, 1, {"treated": 0}),
        ("a", "b", {"treated": "a"}),
    ],
)
def test_treatment_spellings(yes, no, options):
    data = line([1, 10], [0, 9, 5]).assign(t=[yes, yes, no, no, no])
    assert pair_set(match(Sample(data, "t", ["x"], **options))) == {(0, 2, 1), (1, 3, 1)}


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ([1, 2, 2], r"levels are 1, 2.*treated="),
        (["a", "b", "b"], r"'a', 'b'.*treated="),
        ([0, 1, 2], "exactly two.*0, 1, 2"),
        ([1, 1, 1], "exactly two"),
    ],
)
def test_a_treatment_that_is_not_evident_is_refused(levels, message):
    with pytest.raises(DataError, match=message):
        Sample(pd.DataFrame({"t": levels, "x": [1, 2, 3]}), "t", ["x"])


def test_missing_values():
    data = line([1, np.nan], [2, 3, 4], unused=np.nan)
    with pytest.raises(DataError, match=r"'x' \(1 treated, 0 control\).*missing='drop'"):
        Sample(data, "t", ["x"])
    dropped = match(Sample(data, "t", ["x"], missing="drop"))
    assert dropped.dropped["reason"].to_dict() == {1: "missing x"}
    assert dropped.weights.tolist() == [1, 0, 1, 0, 0]
    assert dropped.estimand == "FSATT"
    marked = Sample(data, "t", ["x"], missing="indicator")
    assert marked.covariates.names == ("x", "x[missing]")
    assert marked.covariates.values[:2].tolist() == [[1, 0], [2.5, 1]]


def test_results_use_the_index_and_their_counts_reconcile():
    data = line([1, 5, 50], [1.1, 5.2, 9, 12]).set_axis([7, 0, 12, 3, 9, 5, 1])
    matched = match(Sample(data, "t", ["x"]), raw_caliper={"x": 1})
    assert pair_set(matched) == {(7, 3, 1), (0, 9, 1)}
    assert matched.weights.to_dict() == {7: 1, 0: 1, 12: 0, 3: 1, 9: 1, 5: 0, 1: 0}
    pd.testing.assert_frame_equal(matched.data(), data.loc[[7, 0, 3, 9]].assign(weight=1.0))
    assert matched.dropped.index.tolist() == [12]
    assert matched.n_treated + len(matched.dropped) == 3


@pytest.mark.parametrize(
    "options",
    [*MODES, {"caliper": 1.0}, {"basis": "standardized", "metric_weights": {"age": 1000}}],
    ids=str,
)
def test_units_are_irrelevant(options):
    data, names = genmatch.datasets.lalonde(), genmatch.datasets.LALONDE_COVARIATES
    expected = pair_set(match(lalonde(), **options))
    for age in (data["age"] * 12, data["age"] + 1e9, data["age"] / 10):
        assert pair_set(match(Sample(data.assign(age=age), "treat", names), **options)) == expected


def test_binary_smd_states_its_fixed_denominator():
    row = match(on_line([1, 1, 0, 0], [1, 0, 0, 0])).balance().loc["x"]
    assert row["mean_difference_before"] == pytest.approx(0.25)
    assert row["smd_denominator"] == pytest.approx(np.std([1, 1, 0, 0], ddof=1))
    assert (row["smd_before"], row["smd"]) == pytest.approx((0.25 / row["smd_denominator"], 0))


def test_a_chosen_size():
    sample = on_line([1, 4, 9, 16, 25], range(0, 30, 3))
    assert len(frontier.compute(sample, "pair_distance", replace=False).match_at(3).pairs) == 3


def test_the_treatment_or_outcome_among_the_covariates_is_refused():
    data = line([1, 2], [3, 4], y=[1, 2, 3, 5])
    with pytest.raises(DataError, match="treatment 't' cannot be a covariate"):
        Sample(data, "t", ["x", "t"])
    with pytest.raises(genmatch.OptionError, match="Name the covariates"):
        Sample.from_formula("t ~ .", data)
    for matched in (
        match(Sample(data, "t", ["x", "y"])),
        match(Sample(data, "t", ["x"], balance=["I(y**2)"])),
        match(Sample(data, "t", ["x"]), raw_caliper={"y": 9}),
    ):
        with pytest.raises(DataError, match="outcome 'y' is among the covariates"):
            genmatch.estimate(matched, "y")


@pytest.mark.parametrize(
    "budget", [{"max_evaluations": 1}, {"max_evaluations": 9}, {"time_limit": 0}], ids=str
)
@pytest.mark.parametrize(
    "options", [{}, {"full_matrix": True}, {"tie_tolerance": "search"}], ids=str
)
def test_a_search_never_loses_to_the_plain_matchings(budget, options):
    sample = lalonde(propensity=True)
    plain = match(sample), match(sample, basis="standardized"), genmatch.match_propensity(sample)
    best = min(one.balance()["smd"].abs().max() for one in plain)
    assert (
        genmatch.search(sample, **budget, **options).match.balance()["smd"].abs().max()
        <= best + 1e-12
    )
