"""Table 1, labels and undeclared columns, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import genmatch

COVARIATES = ["age", "sex", "site", "smokes", "day", "income"]


def cohort(n=240):
    rng = np.random.default_rng(3)
    treat = rng.random(n) < 0.35
    data = pd.DataFrame({
        "treat": treat * 1, "age": rng.normal(50, 12, n) + 5 * treat, "sex": rng.choice(["f", "m"], n),
        "site": rng.choice(["a", "b", "c"], n), "smokes": (rng.random(n) < 0.4) * 1.0,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        "income": rng.normal(60, 20, n) + 10 * treat, "bmi": rng.normal(27, 4, n),
        "w": rng.uniform(0.5, 3, n),
    })  # fmt: skip
    for step, name in ((5, "income"), (7, "site"), (9, "smokes"), (11, "day")):
        data[name] = data[name].mask(data.index % step == 1)
    return data


DATA = cohort()


def matching(covariates=COVARIATES, estimand="ATT", **options):
    sample = genmatch.Sample(DATA, "treat", covariates, missing="indicator", **options)
    return genmatch.match(sample, estimand=estimand)


def mean_and_sd(values, weights):
    values, weights = values.dropna(), weights[values.notna()]
    return np.average(values, weights=weights), np.sqrt(np.cov(values, aweights=weights))


@pytest.mark.parametrize("sample_weights", [None, "w"])
def test_every_cell_agrees_with_pandas(sample_weights):
    matched = matching(sample_weights=sample_weights)
    table = matched.table_one()
    before = DATA["w"] if sample_weights else pd.Series(1.0, DATA.index)
    for when, weights in (("before", before), ("after", matched.weights)):
        for group, arm in (("Treated", 1), ("Controls", 0)):
            rows = DATA[(DATA["treat"] == arm) & (weights > 0)]
            own = weights[rows.index]

            def count(has, own=own):
                return f"{has.sum()} ({own[has.index][has].sum() / own[has.index].sum():.1%})"

            days, sd = mean_and_sd((rows["day"] - DATA["day"].min()).dt.days, own)
            date = DATA["day"].min() + pd.Timedelta(days=round(days))
            expected = {
                ("Sample size", "n"): str(len(rows)),
                ("Sample size", "effective n"): f"{own.sum() ** 2 / (own**2).sum():.1f}",
                ("Sample size", "%, mean and SD"): "weighted"
                if own.nunique() > 1
                else "unweighted",
                ("smokes", "n (%)"): count(rows["smokes"].dropna() == 1),
                ("day", "mean (SD in days)"): f"{date.date()} ({sd:.0f})",
            }
            for name in ("age", "income"):
                expected[name, "mean (SD)"] = "{:.1f} ({:.1f})".format(
                    *mean_and_sd(rows[name], own)
                )
            for name in ("sex", "site"):
                for level in DATA[name].dropna().unique():
                    expected[name, level] = count(rows[name] == level)
            for name in ("income", "site", "smokes", "day"):
                expected[name, "missing"] = count(rows[name].isna())
            assert table[f"{group} {when}"].to_dict() == expected


@pytest.mark.parametrize("denominator", ["focal", "pooled"])
@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_the_smds_are_the_balance_tables(estimand, denominator):
    matched = matching(COVARIATES[:-1], estimand, sample_weights="w", balance=["I(age**2)"])
    options = {"extra": ["income", "bmi"], "denominator": denominator}
    table, balance = matched.table_one(**options), matched.balance(**options)
    smds = {
        variable if "(" in level else f"{variable}[{level}]": row.to_numpy(float)
        for (variable, level), row in table[["SMD before", "SMD after"]].dropna().iterrows()
    }
    assert smds.pop("sex[f]") == pytest.approx(-smds["sex[m]"])
    assert smds.keys() == set(balance.index)
    for name, found in smds.items():
        assert found == pytest.approx(balance.loc[name, ["smd_before", "smd"]].to_numpy())


def test_a_complete_extra_column_is_as_if_it_had_been_declared():
    extra = ["bmi", "site", "age:bmi"]
    pd.testing.assert_frame_equal(
        matching(["age"]).balance(extra=extra), matching(["age"], balance=extra).balance()
    )


def test_an_extra_column_with_gaps_is_compared_on_its_observed_values():
    matched = matching(["age"])
    balance = matched.balance(extra="log(income)")
    values, treated = np.log(DATA["income"]), DATA["treat"] == 1
    means = [mean_and_sd(values[rows], matched.weights[rows])[0] for rows in (treated, ~treated)]
    expected = (means[0] - means[1]) / values[treated].std()
    assert balance.loc["log(income)", "smd"] == pytest.approx(expected)
    gaps = balance.loc["log(income)[missing]", "mean_treated"]
    assert gaps == pytest.approx(values[treated].isna().mean())


def test_an_extra_column_that_one_group_lacks_has_no_statistics():
    data = DATA.assign(dose=DATA["bmi"].where(DATA["treat"] == 1))
    matched = genmatch.match(genmatch.Sample(data, "treat", ["age"]))
    assert matched.balance(extra="dose").loc["dose"].isna().all()
    assert matched.table_one(extra="dose").loc[("dose", "mean (SD)"), "Controls after"] == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra": "bmii"}, "Did you mean 'bmi'"),
        ({"extra": "age:treat"}, "uses the treatment"),
        ({"labels": {"agee": "Age"}}, "Did you mean 'age'"),
        ({"labels": {"age": None}}, "needs text"),
    ],
)
def test_bad_names_are_refused(options, message):
    with pytest.raises(genmatch.MatchingError, match=message):
        matching(["age"]).table_one(**options)


def test_labels_reach_the_table_and_the_plots_and_nothing_else():
    data = DATA.copy()
    data.attrs["column_names_to_labels"] = {"age": "Age", "sex": "Old", "bmi": None}
    matched = genmatch.match(genmatch.Sample(data, "treat", ["age", "sex"], labels={"sex": "Sex"}))
    assert list(matched.table_one().index.unique(0)) == ["Sample size", "Age", "Sex"]
    ticks = matched.plot_balance(Figure().subplots()).get_yticklabels()
    assert {tick.get_text() for tick in ticks} == {"Age", "Sex: m"}
    assert matched.plot_distribution("age", Figure().subplots()).get_xlabel() == "Age"
    assert list(matched.balance().index) == ["age", "sex[m]"]
    assert "Age (sex)" in matched.table_one(labels={"sex": "Age"}).index.unique(0)


def test_exports_escape_labels_name_a_variable_once_and_explain_weights():
    table = matching().table_one(labels={"site": "<b>_&"})
    for export, escaped in (
        (genmatch.to_html, "&lt;b&gt;_&amp;"),
        (genmatch.to_markdown, r"&lt;b&gt;\_&amp;"),
        (genmatch.to_latex, r"\textless{}b\textgreater{}\_\&"),
    ):
        assert export(table).count(escaped) == 1
        assert "n counts each unit once" in export(table)


def test_a_binary_column_is_drawn_as_bars_of_its_shares():
    matched = matching(["age", "sex"])
    ax = matched.plot_distribution("sex[m]", Figure().subplots())
    names = ["mean_treated_before", "mean_treated", "mean_control_before", "mean_control"]
    heights = [bar.get_height() for bar in ax.patches]
    assert heights == pytest.approx(matched.balance().loc["sex[m]", names].tolist())


@pytest.mark.parametrize("denominator", ["focal", "pooled"])
@pytest.mark.parametrize("focal", [None, "b"])
def test_the_table_of_arms_agrees_with_pandas(focal, denominator):
    data = DATA.dropna(subset="site")
    matched = genmatch.Arms(data, "site", ["age", "sex"], focal=focal, sample_weights="w").match()
    table = matched.table_one(extra="income", denominator=denominator, labels={"age": "Age"})
    arms = dict(iter(data.groupby("site")))
    assert table.shape[1] == 8
    for name, shown in (("age", "Age"), ("income", "income")):
        sds = {arm: mean_and_sd(rows[name], rows["w"])[1] for arm, rows in arms.items()}
        scale = sds.get(focal, mean_and_sd(data[name], data["w"])[1])
        if denominator == "pooled":
            scale = np.sqrt(np.mean(np.square(list(sds.values()))))
        for when, weights in (("before", data["w"]), ("after", matched.weights)):
            row, means = table.loc[shown, "mean (SD)"], []
            for arm, rows in arms.items():
                mean, sd = mean_and_sd(rows[name], weights[rows.index])
                means.append(mean)
                assert row[f"{arm} {when}"] == f"{mean:.1f} ({sd:.1f})"
                n = (weights[rows.index] > 0).sum()
                assert table.loc[("Sample size", "n"), f"{arm} {when}"] == str(n)
            assert row[f"Largest SMD {when}"] == pytest.approx(np.ptp(means) / scale)


@pytest.mark.parametrize("is_extra", [False, True])
def test_a_level_named_missing_is_not_the_missing_values(is_extra):
    data = DATA.replace({"site": {"a": "missing"}})
    covariates = ["age"] if is_extra else ["age", "site"]
    matched = genmatch.match(genmatch.Sample(data, "treat", covariates, missing="indicator"))
    cells = matched.table_one(extra="site").loc["site"]["Treated before"]
    counts = data.query("treat == 1")["site"].fillna("(no value)").value_counts()
    assert cells.str.split().str[0].astype(int).to_dict() == counts.to_dict()


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["1", "10", "2"], ["1", "2", "10"]),
        (["-1", "other", "10", "9.5"], ["-1", "9.5", "10", "other"]),
        (pd.Categorical(["1", "10", "2"], ordered=True), ["1", "10", "2"]),
    ],
)
def test_codes_are_listed_by_number_unless_they_have_an_order(codes, expected):
    column = pd.Categorical(codes).take(DATA.index % len(codes))
    matched = genmatch.match(genmatch.Sample(DATA.assign(code=column), "treat", ["code"]))
    assert matched.table_one().loc["code"].index.tolist() == expected
