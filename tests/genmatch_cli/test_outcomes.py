"""`genmatch run` with several outcomes, subgroups, times to event and stacked imputations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genmatch
from genmatch_cli.commands.results import load_groups
from genmatch_cli.options import DataOptions
from tests.genmatch_cli.running import as_json, error_of, invoke

COHORT = pd.read_csv(Path(__file__).parents[1] / "data" / "outcomes" / "cohort.csv")[:120]
DATA = COHORT[["treat", "x", "time", "died", "months"]].assign(
    sex=np.where(COHORT["site"] % 2, "f", "m"), gappy=COHORT["site"].mask(COHORT.index % 7 == 0)
)
SETS = [DATA.assign(x=DATA["x"].mask(DATA.index % 5 == 0, k - DATA["x"])) for k in (0, 1, 2)]
STACKED = pd.concat(
    [DATA.assign(x=DATA["x"].mask(DATA.index % 5 == 0)), *SETS],
    keys=range(4),
    names=[".imp", ".id"],
)
PLAIN = ("--treatment", "treat", "--covariates", "x")
NEAREST = (*PLAIN, "--design", "nearest")
TIMES = ("--time", "time", "--event", "died", "--horizon", 24)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch, no_scores, no_figures):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    STACKED.to_csv("stacked.csv")


def matching(data):
    return genmatch.match(genmatch.Sample(data, "treat", ["x"]))


def test_the_files_record_and_report_hold_the_librarys_results_and_rebuild():
    outcomes = ["gappy", "months - x"]
    asked = ("--outcome", ",".join(outcomes), "--by", "sex", *TIMES, "--out", "out")
    result = invoke("run", "data.csv", *NEAREST, *asked, "--verbose")
    assert result.exit_code == 0, result.stderr
    matched = matching(DATA)
    lives = genmatch.survival(matched, time="time", event="died", horizon=24)
    expected = {
        "effects": genmatch.effects(matched, outcomes),
        "subgroups": genmatch.effects(matched, outcomes, by="sex"),
        "survival": lives.table,
        "curves": lives.curves,
    }
    for name, table in expected.items():
        np.testing.assert_allclose(pd.read_csv(f"out/{name}.csv")["low"], table["low"])
    assert "--exact sex" in result.stderr
    page = Path("out/report.html").read_text(encoding="utf-8")
    for words in ("Effects by sex", "Time to event", "hazard ratio"):
        assert words in result.stdout
        assert words in page
    assert f"The hazard ratio for died was {lives.hazard_ratio.estimate:.3f}" in page
    assert "&#39;gappy&#39; is missing for" in page

    stored, again = (
        json.loads(Path("out/run.json").read_bytes()),
        as_json("rebuild", "out/run.json"),
    )
    for key in ("effects", "subgroups", "subgroup_balance", "survival"):
        assert again[key] == stored[key] != None  # noqa: E711


def test_stacked_imputations_are_matched_apart_pooled_and_rebuilt():
    asked = ("--imputation", ".imp", "--outcome", "months", *TIMES, "--out", "out")
    found = as_json("run", "stacked.csv", *NEAREST, *asked)
    matchings = list(map(matching, SETS))
    pooled = genmatch.pool([genmatch.estimate(one, "months") for one in matchings])
    assert found["effect"]["ci"] == pytest.approx(pooled.ci)
    lives = genmatch.survival(matchings, time="time", event="died", horizon=24)
    assert found["survival"]["hazard_ratio"]["ci"] == pytest.approx(lives.hazard_ratio.ci)
    rows = pd.read_csv("out/matched.csv").set_index(["imputation", ".id"])
    for number, one in enumerate(matchings, 1):
        np.testing.assert_allclose(rows.loc[number, "weight"], one.data()["weight"])
    assert "Rubin&#39;s rules" in Path("out/report.html").read_text(encoding="utf-8")
    assert as_json("rebuild", "out/run.json")["effect"] == found["effect"]


def test_each_imputation_is_searched_and_refined():
    quick = ("--covariates", "gappy", "--missing", "indicator", "--max-evaluations", 64)
    found = as_json("run", "stacked.csv", *PLAIN, *quick, "--imputation", ".imp")
    assert [one["design"] for one in (found, *found["later_imputations"])] == ["refined"] * 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("data.csv", "--time", "time"), "--time needs --event"),
        (("data.csv", "--by", "sex"), "--by needs --outcome"),
        (("data.csv", *TIMES, "--contrast", "ratio"), "--contrast needs --outcome"),
        (("data.csv", "--time", "time - 1", "--event", "died"), "times of at least 0, but row"),
        (("data.csv", "--time", "time", "--event", "months"), "'months' must hold 1 for an event"),
        (("data.csv", "--outcome", "months,x"), "'x' is also among the covariates"),
        (("stacked.csv", "--missing", "drop"), "Pass --imputation .imp"),
        (("short.csv", "--imputation", ".imp"), "imputation 3 has 119: it lacks '119'"),
    ],
)
def test_bad_input_is_refused_before_any_search(words, message, monkeypatch):
    monkeypatch.setattr(genmatch, "search", None)
    STACKED[:-1].to_csv("short.csv")
    assert message in error_of("run", *words, *PLAIN)


CODES = ["01", "1", "20", "100.1", "100.10"]


def test_subgroups_are_codes_in_the_order_of_their_numbers():
    DATA.assign(code=np.resize(CODES, len(DATA))).to_csv("codes.csv", index=False)
    asked = ("--outcome", "months", "--by", "code", "--bias-adjust", "linear", "--out", "out")
    result = invoke("run", "codes.csv", *NEAREST, *asked)
    assert result.exit_code == 0, result.stderr
    assert pd.read_csv("out/subgroups.csv", dtype=str)["code"].tolist() == CODES


def test_arms_whose_codes_are_one_number_stay_apart():
    DATA.assign(code=np.resize(CODES, len(DATA))).to_csv("codes.csv", index=False)
    source = DataOptions(path=Path("codes.csv"), treatment="code", covariates=["x"])
    assert set(load_groups(source, {}, True)[1][0].levels) == set(CODES)


def test_no_row_is_dropped_for_a_gap_that_is_the_events_answer():
    DATA.assign(day=DATA["time"].where(DATA["died"] == 1)).to_csv("days.csv", index=False)
    asked = ("--time", "time", "--event", "day.notna()", "--horizon", 24, "--missing", "drop")
    result = invoke("run", "days.csv", *NEAREST, *asked, "--out", "out")
    assert result.exit_code == 0, result.stderr
    lives = genmatch.survival(matching(DATA), time="time", event="died", horizon=24)
    np.testing.assert_allclose(pd.read_csv("out/survival.csv")["estimate"], lives.table["estimate"])
