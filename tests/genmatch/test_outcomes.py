"""Several outcomes, subgroups and imputed data, against plain code and mice's stored values."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import frontier
import genmatch
from genmatch.data.expressions import column_of
from genmatch.inference.pooling import wald_test

FOLDER = Path(__file__).parents[1] / "data" / "outcomes"


def cohort(n=300):
    rng = np.random.default_rng(3)
    x, before, noise = rng.normal(size=(3, n))
    sex, treat = rng.choice(["f", "m"], n), 1 * (rng.random(n) < 1 / (1 + np.exp(1 - x)))
    y = before + x + 5 * (sex == "m") + treat * (1 + 2 * (sex == "m")) + noise / 2
    columns = {"x": x, "before": before, "sex": sex, "treat": treat, "y": y, "change": y - before}
    more = {"gappy": np.where(rng.random(n) < 0.2, np.nan, y), "band": rng.integers(3, size=n)}
    return pd.DataFrame(columns | more).set_axis(np.arange(n) + 1000)


DATA = cohort()
SAMPLE = genmatch.Sample(DATA, "treat", ["x", "before"])


@cache
def two_nearest():
    return genmatch.match(SAMPLE, n_matches=2)


@cache
def within_sexes():
    return genmatch.match(SAMPLE, exact=["sex"])


DESIGNS = {
    "nearest": two_nearest,
    "ATC": lambda: genmatch.match(SAMPLE, estimand="ATC"),
    "ATE": lambda: genmatch.match(SAMPLE, estimand="ATE"),
    "disjoint": lambda: genmatch.match(SAMPLE, replace=False),
    "coarsened": lambda: genmatch.match_coarsened(SAMPLE, bins=3),
    "full": lambda: genmatch.match_full(SAMPLE),
    "weights": lambda: frontier.best(SAMPLE, "smd"),
}


def pair_differences(matched, column):
    pairs = matched.pairs
    values = DATA[column]
    return pairs.assign(gap=values[pairs.treated].to_numpy() - values[pairs.control].to_numpy())


def test_a_column_an_expression_and_a_series_each_give_the_estimate():
    table = genmatch.effects(
        two_nearest(), ["change", "y - before", DATA["change"][::-1].rename("own")]
    )
    effect = genmatch.estimate(two_nearest(), "change")
    expected = [effect.estimate, effect.se, *effect.ci, effect.p_value, two_nearest().n_treated]
    assert table.index.tolist() == ["change", "y - before", "own"]
    np.testing.assert_allclose(table.iloc[:, :6], [expected] * 3, rtol=1e-9)


def test_each_outcome_uses_the_pairs_that_have_it_and_says_so():
    with pytest.warns(genmatch.MatchingWarning, match="'gappy' is missing for .* FSATT"):
        table = genmatch.effects(two_nearest(), ["y", "gappy"], bias_adjust=False)
    by_unit = pair_differences(two_nearest(), "gappy").dropna().groupby("treated")["gap"].mean()
    assert table.loc["gappy", "estimate"] == pytest.approx(by_unit.mean())
    assert table["n"].tolist() == [two_nearest().n_treated, len(by_unit)]
    assert table["n_missing"].tolist() == [0, two_nearest().n_treated - len(by_unit)]
    assert table["estimand"].tolist() == ["ATT", "FSATT"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("bias_adjust", [None, True])
def test_every_design_finds_the_planted_subgroup_effects_despite_gaps(design, bias_adjust):
    table = genmatch.effects(DESIGNS[design](), "gappy", by="sex", bias_adjust=bias_adjust)
    assert (np.abs(table["estimate"] - [1, 3]) < 3 * table["se"]).all()
    assert table["p_difference"].max() < 0.01


def test_a_subgroup_is_its_focal_units_with_their_matches():
    table = genmatch.effects(two_nearest(), "y", by="sex", bias_adjust=False).loc["y"]
    pairs = pair_differences(two_nearest(), "y")
    expected = pairs.groupby(DATA["sex"][pairs["treated"]].to_numpy())["gap"].mean()
    np.testing.assert_allclose(table["estimate"], expected)
    assert table.loc["m", "difference"] == pytest.approx(expected["m"] - expected["f"])
    gaps = pair_differences(two_nearest(), "x").groupby(DATA["sex"][pairs["treated"]].to_numpy())[
        "gap"
    ]
    smds = gaps.mean() / DATA.query("treat == 1")["x"].std()
    np.testing.assert_allclose(genmatch.subgroup_balance(two_nearest(), "sex").loc["x"], smds)


def test_shared_controls_cancel_in_the_difference_between_subgroups():
    rng = np.random.default_rng(0)
    x = np.tile(np.arange(60.0), 3)
    data = pd.DataFrame({"x": x, "treat": np.repeat([1, 1, 0], 60), "half": np.arange(180) // 60})
    data["half"] = data["half"].where(data["treat"] == 1, x % 2)
    data["y"] = rng.normal(size=180) * np.where(data["treat"], 0.1, 3)
    matched = genmatch.match(genmatch.Sample(data, "treat", ["x"]))
    table = genmatch.effects(matched, "y", by="half", bias_adjust=False)
    margin = table["difference_high"] - table["difference"]
    assert margin.iloc[1] < 0.6 * 1.96 * np.hypot(*table["se"])


def test_an_unbalanced_subgroup_is_warned_of_with_the_way_out():
    with pytest.warns(genmatch.MatchingWarning, match=r"'sex\[f\]' in 'f'.*exact=\['sex'\]"):
        genmatch.effects(two_nearest(), "y", by="sex")


def test_the_imbalance_that_an_outcomes_gaps_leave_names_that_outcome():
    with pytest.warns(genmatch.MatchingWarning) as caught:
        genmatch.effects(two_nearest(), ["y", "gappy"], by="sex", bias_adjust=False)
    openings = [str(one.message).partition(":")[0] for one in caught]
    poor = "Not every subgroup of 'sex' is itself balanced"
    assert [one for one in openings if one.startswith(poor)] == [
        poor, f"{poor} among the units that have 'gappy'",
    ]  # fmt: skip


def test_the_test_of_three_subgroups_does_not_depend_on_their_order():
    one, other = (
        genmatch.effects(within_sexes(), "y", by=by, bias_adjust=False) for by in ("band", "-band")
    )
    assert one["p_difference"].iloc[0] == pytest.approx(other["p_difference"].iloc[0], abs=0.005)
    assert wald_test(np.array([[1.0, 2.0]]), np.eye(2)[None], 1e9)["p_value"] == pytest.approx(
        np.exp(-2.5)
    )


def test_ratios_are_compared_by_their_ratio():
    table = genmatch.effects(within_sexes(), "y + 20", by="x > 0", contrast="ratio")
    assert table["difference"].iloc[1] == pytest.approx(table["estimate"].pct_change().iloc[1] + 1)


@pytest.mark.parametrize(
    ("outcomes", "options", "message"),
    [
        ("y", {"by": "gappy > 0"}, "needs a subgroup in 'gappy > 0', but row 10"),
        ("y", {"by": "x"}, "at most 30"),
        ("y", {"by": "treat"}, "names the treatment"),
        ("y", {"by": "sex", "method": "subsampling"}, "no covariance"),
        ("x - before", {}, "only the treatment, covariates"),
        ("y - befor", {}, "Did you mean 'before'"),
        ("y -", {}, "neither a column nor an expression"),
        (["y", "y"], {}, "Several outcomes are named 'y'"),
        ([], {}, "at least one"),
        (DATA["y"].where(DATA["treat"] == 1), {}, "nobody to compare"),
    ],
)  # fmt: skip
def test_what_cannot_be_estimated_is_refused(outcomes, options, message):
    with pytest.raises(genmatch.MatchingError, match=message):
        genmatch.effects(two_nearest(), outcomes, **options)


@pytest.mark.parametrize(
    ("rows", "counts"),
    [
        (lambda: [], "0 treated, 0 control"),
        (lambda: DATA.index[DATA["treat"] == 1][:1], "1 treated, 0 control"),
        (lambda: DATA.index[within_sexes().weights == 0][:9], "0 treated, 9 control"),
    ],
)
def test_a_subgroup_that_is_too_small_loses_no_other(rows, counts):
    by = DATA["sex"].astype(pd.CategoricalDtype(["x", "f", "m"])).mask(DATA.index.isin(rows()), "x")
    with pytest.warns(genmatch.MatchingWarning, match=f"'x' of 'sex' is empty .* has {counts}"):
        table = genmatch.effects(within_sexes(), "y", by=by, bias_adjust=False).loc["y"]
    pairs = pair_differences(within_sexes(), "y")
    expected = pairs.groupby(by[pairs["treated"]].to_numpy())["gap"].mean()
    assert table.loc["x"].isna().all()
    np.testing.assert_allclose(table.loc[["f", "m"], "estimate"], expected[["f", "m"]])
    assert table.loc["m", "difference"] == pytest.approx(expected["m"] - expected["f"])
    assert genmatch.subgroup_balance(within_sexes(), by).isna().all().tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "lost", ["x - before", "x", "sex", "log(y - 100)", "y * 0 * ifelse(treat, 1, NA)"]
)
def test_an_outcome_without_an_effect_loses_no_other(lost):
    with pytest.warns(genmatch.MatchingWarning, match="There is no estimate for"):
        table = genmatch.effects(two_nearest(), [lost, "y"], bias_adjust=False)
    assert table.loc[lost].isna().all()
    assert table.loc["y", "estimate"] == pytest.approx(
        pair_differences(two_nearest(), "y")["gap"].mean()
    )


def test_missing_values_that_the_sample_keeps_are_a_subgroup_of_their_own():
    data = DATA.assign(band=DATA["band"].mask(DATA["gappy"].isna()))
    matched = genmatch.match(genmatch.Sample(data, "treat", ["x", "band"], missing="indicator"))
    counts = genmatch.effects(matched, "y", by="band", bias_adjust=False).loc["y", "n"]
    expected = data.query("treat == 1")["band"].fillna(9).value_counts().sort_index()
    assert counts.to_dict() == dict(zip([0, 1, 2, "(no value)"], expected, strict=True))


def test_several_by_columns_are_each_taken_in_turn():
    table = genmatch.effects(within_sexes(), "y", by=["sex", "band"])
    assert table.index.names == ["outcome", "by", "subgroup"]
    for by in ("sex", "band"):
        alone = genmatch.effects(within_sexes(), "y", by=by)
        assert table.xs(by, level="by").to_csv(header=False) == alone.to_csv(header=False)
        smds = genmatch.subgroup_balance(within_sexes(), ["sex", "band"])[by].dropna()
        np.testing.assert_allclose(smds, genmatch.subgroup_balance(within_sexes(), by))


@cache
def unadjusted():
    return genmatch.estimate(two_nearest(), "y", bias_adjust=False)


@pytest.mark.parametrize(("contrast", "shown"), [("difference", float), ("ratio", np.exp)])
def test_pooling_agrees_with_mice(contrast, shown):
    *each, theirs = pd.read_csv(FOLDER / "mice_pooled.csv").itertuples()
    ours = genmatch.pool(
        replace(unadjusted(), contrast=contrast, estimate=shown(one.estimate), se=one.se, df=one.df)
        for one in each
    )
    assert (ours.estimate, ours.se, ours.df, ours.ci[0], ours.p_value) == pytest.approx(
        (shown(theirs.estimate), theirs.se, theirs.df, shown(theirs.low), theirs.p_value)
    )


def test_equal_effects_pool_to_themselves():
    assert genmatch.pool([unadjusted()] * 3).ci == pytest.approx(unadjusted().ci)


@pytest.mark.parametrize(
    "change", [{"outcome": "z"}, {"contrast": "mean ratio"}, {"estimand": "ATE"}, {"level": 0.9}]
)
def test_unlike_effects_are_not_pooled(change):
    with pytest.raises(genmatch.DataError, match=f"differ in their {next(iter(change))}"):
        genmatch.pool([unadjusted(), replace(unadjusted(), **change)])


LONG = pd.read_csv(FOLDER / "mice_long.csv")


def test_mices_and_statas_layouts_give_the_same_data_sets():
    flong = LONG.rename(columns={".imp": "_mi_m", ".id": "_mi_id"})
    incomplete = flong["_mi_id"].isin(flong.loc[flong["x"].isna(), "_mi_id"])
    flong["_mi_miss"] = (1.0 * incomplete).where(flong["_mi_m"] == 0)
    mlong = flong[(flong["_mi_m"] == 0) | incomplete]
    expected = [LONG.loc[LONG[".imp"] == at, "x"].tolist() for at in (1, 2, 3, 4)]
    listed = [one for at, one in LONG.groupby(".imp") if at]
    for found in (
        *map(genmatch.imputations, (LONG, flong, mlong)),
        genmatch.imputations(LONG.drop(columns=".id").rename(columns={".imp": "m"}), "m"),
        genmatch.imputations([listed[0], *(one[::-1] for one in listed[1:])], id=".id"),
    ):
        assert [one["x"].tolist() for one in found] == expected


def test_imputations_whose_rows_differ_are_refused():
    with pytest.raises(genmatch.DataError, match="imputation 2 has 29: it lacks 5"):
        genmatch.imputations(LONG.drop(index=64))
    with pytest.raises(genmatch.DataError, match="imputation 2 has 299: it lacks 1000"):
        genmatch.imputations([DATA, DATA[1:]])
    shorter = genmatch.match(genmatch.Sample(DATA[1:], "treat", ["x", "before"]))
    with pytest.raises(genmatch.DataError, match="same rows"):
        genmatch.effects([two_nearest(), shorter], "y")


def test_a_list_of_matchings_is_pooled():
    both = [two_nearest(), within_sexes()]
    pooled = genmatch.pool([genmatch.estimate(one, "y") for one in both])
    assert tuple(genmatch.effects(both, "y").loc["y", ["low", "high"]]) == pooled.ci
    each = [genmatch.effects(one, "y", by="band")[["estimate", "difference"]] for one in both]
    np.testing.assert_allclose(
        genmatch.effects(both, "y", by="band")[each[0].columns], sum(each) / 2
    )
    smds = np.abs([one.balance()["smd"] for one in both])
    table = genmatch.pooled_balance(both)
    np.testing.assert_allclose(table[["smd", "smd_worst"]].T, [smds.mean(0), smds.max(0)])


GAPPY, OTHER = DATA["gappy"], DATA["y"].mask(DATA["band"] == 0) + 1
DIED = pd.Timestamp("2020-01-01") + pd.to_timedelta(GAPPY.round(), unit="D")
WITH_GAPS = genmatch.Sample(DATA.assign(**{"an other": OTHER, "died": DIED}), "treat", ["x"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gappy.fillna(0)", GAPPY.fillna(0)),
        ("died.notna()", GAPPY.notna()),
        ("gappy.fillna(gappy.median())^2", GAPPY.fillna(GAPPY.median()) ** 2),
        ("ifelse(np.isnan(gappy), 0, gappy)", GAPPY.fillna(0)),
        ("gappy.where(gappy.notna(), `an other`)", GAPPY.fillna(OTHER)),
        ("gappy.fillna(`an other`) > 2", (GAPPY.fillna(OTHER) > 2).mask(GAPPY.isna() & OTHER.isna())),
        ("gappy.fillna(0) > `an other`", (GAPPY.fillna(0) > OTHER).mask(OTHER.isna())),
        ("died.notna() & (died < '2020-01-04')", GAPPY.round() < 3),
        ("gappy > 2", (GAPPY > 2).mask(GAPPY.isna())),
    ],
)  # fmt: skip
def test_an_expression_is_missing_only_for_gaps_that_it_does_not_see_to(text, expected):
    np.testing.assert_allclose(column_of(WITH_GAPS, text, text), expected.astype(float))


@pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
@pytest.mark.parametrize(
    ("balance", "rules"),
    [([], {"raw_caliper": {"band": (-1, 0)}}), ([], {"differ": ["band"]}), (["band"], {})],
)
def test_matches_across_subgroups_count_although_the_design_names_the_column(balance, rules):
    matched = genmatch.match(genmatch.Sample(DATA, "treat", ["x"], balance=balance), **rules)
    by_name, by_values = (
        genmatch.effects(matched, "y + 5 * band", by=by, bias_adjust=True)
        for by in ("band", DATA["band"])
    )
    pd.testing.assert_frame_equal(by_name, by_values)
    assert by_name["largest_smd"].max() > 0.5


def test_imputations_whose_labels_are_one_number_stay_apart():
    stacked = pd.DataFrame({"m": ["0", "1.1", "1.10", "1.2"], "age": [None, 1, 2, 3]})
    assert [one["age"].item() for one in genmatch.imputations(stacked, "m")] == [1, 2, 3]


@pytest.mark.parametrize(("m", "k"), [(2, 3), (3, 2), (6, 3)])
def test_the_pooled_joint_test_is_li_raghunathan_and_rubins(m, k):
    rng = np.random.default_rng(m)
    estimates, roots = rng.normal(2, 1, (m, k)), rng.normal(size=(m, k, 2 * k))
    covariances = roots @ roots.transpose(0, 2, 1) / k
    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    spread = sum(gap @ np.linalg.solve(within, gap) for gap in estimates - mean)
    t = k * (m - 1)
    r = (1 + 1 / m) * spread / t
    df = (
        4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
        if t > 4
        else (k + 1) * (m - 1) * (1 + 1 / r) ** 2 / 2
    )
    statistic = mean @ np.linalg.solve(within, mean) / (k * (1 + r))
    assert wald_test(estimates, covariances, np.inf)["p_value"] == pytest.approx(
        stats.f.sf(statistic, k, df)
    )
