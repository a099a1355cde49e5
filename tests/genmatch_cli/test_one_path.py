"""Arms, subgroups, survival and imputations compose; a part fails alone; shared files name nobody."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import compare
import genmatch
from tests.genmatch_cli.running import as_json, invoke

N = 150
RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "id": [f"PERSON{number}" for number in range(N)],
        "dose": np.resize(["high", "low", "none"], N),
        "x": RANDOM.normal(size=N),
        "z": RANDOM.normal(size=N),
        "sex": RANDOM.choice(["f", "m"], N),
        "site": RANDOM.choice(["a", "b"], N),
        "days": RANDOM.exponential(10, N).round(1) + 1,
        "died": 1 * (RANDOM.random(N) < 0.8),
    }
).assign(t=lambda data: 1 * (data["dose"] == "high"), y=lambda data: data["x"] + RANDOM.random(N))
SETS = [DATA.assign(x=DATA["x"].mask(DATA.index % 6 == 0, value)) for value in (0.0, 0.5)]
TWO_GROUPS = (
    "run",
    "data.csv",
    "--treatment",
    "t",
    "--covariates",
    "x",
    "--id",
    "id",
    "--out",
    "out",
)
NEAREST = *TWO_GROUPS, "--design", "nearest"
TIMES = "--time", "days", "--event", "died", "--horizon", 8
ROW_FILES = {"matched.csv", "pairs.csv", "dropped.csv"}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.05)
    monkeypatch.setattr("compare.reporting.page._image", lambda *_: "")
    DATA.to_csv("data.csv", index=False)


def text_of(path):
    return html.unescape(Path(path).read_text(encoding="utf-8"))


def test_arms_subgroups_survival_and_imputations_reach_every_output_and_are_rebuilt():
    pd.concat(SETS, keys=[1, 2], names=["m", None]).droplevel(1).to_csv("data.csv")
    result = invoke(
        "run", "--verbose", "data.csv", "--treatment", "dose", "--covariates", "x", "--id", "id", "--arms",
        "--design", "nearest", "--imputation", "m", "--outcome", "y", "--by", "sex,site", *TIMES,
        "--extra", "z", "--bias-adjust", "linear", "--out", "out",
    )  # fmt: skip
    assert result.exit_code == 0, result.stderr
    matchings = [genmatch.Arms(data.set_index("id"), "dose", ["x"]).match() for data in SETS]
    times = {"time": "days", "event": "died", "horizon": 8}
    options = {"by": ["sex", "site"], "bias_adjust": "linear"}
    lives = genmatch.survival(matchings, **times, **options)
    expected = {
        "effects": genmatch.estimate(matchings, "y", bias_adjust="linear").table,
        "subgroups": genmatch.effects(matchings, "y", **options),
        "survival": lives.overall.table,
        "survival_subgroups": lives.table,
        "curves": lives.curves,
    }
    assert [len(table) for table in expected.values()][:4] == [3, 12, 9, 36]
    for name, table in expected.items():
        np.testing.assert_allclose(pd.read_csv(f"out/{name}.csv")["low"], table["low"])
    rows = pd.read_csv("out/matched.csv").set_index(["imputation", "id"])
    for number, matched in enumerate(matchings, 1):
        np.testing.assert_allclose(rows.loc[number, "weight"], matched.data()["weight"])
    assert "low after" in pd.read_csv("out/table_one.csv")
    assert set(pd.read_csv("out/pooled_balance.csv")["covariate"]) == {"x", "z"}

    compare.report(matchings, "python.html", outcome="y", **times, **options)
    ratio = lives.hazard_ratio.effects["low", "high"]
    for text in (
        text_of("python.html"),
        text_of("out/report.html"),
        " ".join(result.stdout.split()),
    ):
        assert "Effects by sex and site" in text
        assert "Time to event by sex and site" in text
        assert f"a hazard ratio of {ratio.estimate:.2f}" in text
    assert "doubly robust" in text_of("python.html")

    rebuilt = as_json("rebuild", "out/run.json", "--out", "again")
    assert rebuilt == json.loads(Path("out/run.json").read_bytes())
    for path in Path("out").glob("*.*"):
        assert path.read_bytes() == Path("again", path.name).read_bytes(), path.name


@pytest.mark.parametrize(
    "options",
    [
        ("--design", "nearest", "--refine"),
        ("--max-evaluations", 64),
        ("--design", "nearest", "--arms"),
    ],
    ids=["refined", "searched", "arms"],
)
def test_only_the_files_of_rows_hold_ids(options, small_budgets):
    data = DATA.assign(
        rare=np.where(DATA.index == 0, "alone", "usual"), w=DATA["y"].mask(DATA.index % 9 == 0)
    )
    # An unmatched outlier, a matched code, a unit beyond the controls, and an incomplete row.
    data.loc[1, ["x", "y"]], data.loc[3, "y"], data.loc[6, "x"], data.loc[7, "x"] = (
        (-9, 999),
        -99,
        9,
        np.nan,
    )
    data.to_csv("data.csv", index=False)
    asked = "--outcome", "y,w,x - 1", "--by", "rare", *TIMES, "--missing", "drop", "--caliper", 2
    result = invoke(*TWO_GROUPS, *options, *asked)
    assert result.exit_code == 0, result.stderr
    assert "999" in text_of("out/report.html")
    with_ids = {path.name for path in Path("out").iterdir() if b"PERSON" in path.read_bytes()}
    assert with_ids == ROW_FILES


@pytest.mark.parametrize("row", [0, 1], ids=["one treated unit", "only an unmatched control"])
def test_a_subgroup_that_cannot_be_estimated_loses_no_other(row):
    data = DATA.assign(site=DATA["site"].mask(DATA.index == row, "c"))
    data.loc[1, "x"] = -4
    data.to_csv("data.csv", index=False)
    result = invoke(*NEAREST, "--outcome", "y", "--by", "site", "--no-bias-adjust")
    assert result.exit_code == 0, result.stderr
    matched = genmatch.match(genmatch.Sample(data.set_index("id"), "t", ["x"]))
    pairs = matched.pairs.assign(y=lambda pairs: [
        data.set_index("id")["y"][[treated, control]] @ [1, -1]
        for treated, control in zip(pairs["treated"], pairs["control"], strict=True)
    ])  # fmt: skip
    by_site = pairs["y"].groupby(pairs["treated"].map(data.set_index("id")["site"])).mean()
    found = pd.read_csv("out/subgroups.csv", index_col="site")["estimate"]
    assert found[["a", "b"]].tolist() == pytest.approx(by_site[["a", "b"]].tolist())
    for text in (" ".join(result.stdout.split()), text_of("out/report.html")):
        assert f"on y is a difference in means of {pairs['y'].mean():.3f}" in text
        assert "not estimated" not in text
        assert "subgroup 'c'" in text


def test_the_headline_names_the_outcome_that_has_no_estimate_beside_those_that_do():
    result = invoke(*NEAREST, "--outcome", "y,x - 1", "--no-bias-adjust")
    headline = " ".join(result.stdout.partition("Whose effect")[0].split())
    assert "The estimated effect of t on y is a difference in means of" in headline
    assert "The effect on x - 1 was not estimated" in headline
    assert pd.read_csv("out/effects.csv")["estimate"].notna().tolist() == [True, False]


def test_a_failed_outcome_leaves_the_time_to_event():
    DATA.assign(y=DATA["y"].mask(DATA.index == 0)).to_csv("data.csv", index=False)
    result = invoke(*NEAREST, "--outcome", "y", *TIMES, "--no-bias-adjust")
    assert (result.exit_code, "is missing for 1" in result.stderr) == (1, True)
    page, record = text_of("out/report.html"), text_of("out/run.json")
    assert "The effect on y was not estimated" in page
    assert "on the rate of the event (died) is a hazard ratio of" in page
    assert json.loads(record)["failed"] == ["estimate the effect"]
    assert "PERSON" not in page + record


def test_subgroups_that_cannot_be_formed_leave_everybodys_estimates():
    DATA.assign(site=DATA["site"].mask(DATA.index == 0)).to_csv("data.csv", index=False)
    result = invoke(*NEAREST, "--outcome", "y", "--by", "site", *TIMES, "--no-bias-adjust")
    assert (result.exit_code, "needs a subgroup" in result.stderr) == (1, True)
    page, record = text_of("out/report.html"), text_of("out/run.json")
    assert "not estimated" not in page
    assert "The run could not estimate the subgroups' effects." in page
    assert json.loads(record)["survival"]["hazard_ratio"]["estimate"] > 0
    assert "PERSON" not in page + record


@pytest.mark.parametrize(
    "command",
    [
        ("run", "--design", "nearest"),
        ("score", "--weights", "kept"),
        ("frontier", "--measure", "l1"),
        ("front", "--max-evaluations", 64),
        ("compare", "--measures", "smd", "--seeds", 1, "--max-evaluations", 64),
    ],
    ids=lambda command: command[0],
)
def test_every_answer_says_which_level_is_treated(command, small_budgets):
    DATA[:45].assign(t=DATA["t"].map({1: "drug", 0: "sugar"}), kept=1).to_csv("data.csv")
    source = "data.csv", "--treatment", "t", "--covariates", "died", "--treated", "drug"
    shown = " ".join(invoke(*command, *source).stdout.split())
    assert "The treated are those with t = drug, and the controls those with sugar." in shown
    record = as_json(*command, *source)
    assert (record["treated_level"], record["control_level"]) == ("drug", "sugar")


def test_a_rebuild_keeps_the_score_before_refining_of_a_design_that_it_cannot_replay():
    DATA[:45].to_csv("data.csv", index=False)
    stored = as_json(*TWO_GROUPS, "--design", "cardinality", "--at-most", 0.2, "--refine")
    assert stored["unrefined_score"]["value"] >= stored["scores"][0]["value"]
    assert as_json("rebuild", "out/run.json")["unrefined_score"] == stored["unrefined_score"]
    assert "before refining" in invoke("rebuild", "out/run.json", "--verbose").stdout


def test_a_rebuild_shows_stored_estimates_that_differ_beside_the_new():
    stored = as_json(*NEAREST, "--outcome", "y", *TIMES, "--no-bias-adjust")
    assert "stored_results" not in as_json("rebuild", "out/run.json")
    now = stored["survival"]["hazard_ratio"]["estimate"]
    stored["survival"]["hazard_ratio"]["estimate"] = 7.654
    Path("out/run.json").write_text(json.dumps(stored))
    result = invoke("rebuild", "out/run.json", "--out", "again")
    (row,) = [line.split() for line in result.stdout.splitlines() if "7.654" in line]
    assert (row[:2], row[4]) == (["hazard", "ratio"], f"{now:#.4g}")
    assert "1 of the 4 results" in text_of("again/report.html")
    assert "7.654" in text_of("again/run.json")


def test_the_survival_plot_has_a_curve_and_numbers_at_risk_for_every_arm(ax):
    data = DATA.assign(dose=DATA["dose"].replace({"low": "_$low$"}))
    matched = genmatch.Arms(data, "dose", ["x"]).match()
    lives = genmatch.survival(matched, time="days", event="died", bias_adjust=False)
    lives.plot(ax)
    names = [r"_\$low\$", "high", "none"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*names, "Horizon"]
    assert set(names) <= {text.get_text() for text in ax.texts}
    for line, arm in zip(ax.lines, matched.arms.levels, strict=False):
        np.testing.assert_allclose(line.get_ydata(), lives.curves.loc[arm, "survival"])


def test_subgroups_may_have_the_name_of_a_column_of_ours():
    DATA.rename(columns={"sex": "arm"}).to_csv("data.csv", index=False)
    rows = as_json(*NEAREST, "--arms", "--outcome", "y", "--by", "arm", "--no-bias-adjust")
    assert [(row["subgroup"], row["arm"]) for row in rows["subgroups"]] == [("f", 1), ("m", 1)]
