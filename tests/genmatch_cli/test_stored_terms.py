"""Runs that release 0.2.0 stored, whose terms it read as Python."""

import json
from pathlib import Path

import pandas as pd
import pytest

import genmatch
from tests.genmatch_cli.running import as_json, error_of, invoke

STORED = Path(__file__).parents[1] / "data" / "format_2" / "terms"


def stored(name):
    return json.loads((STORED / f"{name}.json").read_bytes())


def matchings(record):
    return [(one["sample"], one["matching"]) for one in record.get("matches", [record])]


@pytest.mark.parametrize("name", ["precedence", "power", "level", "arms"])
@pytest.mark.usefixtures("small_budgets", "no_figures")
def test_a_run_whose_covariates_are_now_encoded_otherwise_rebuilds_twice(name, tmp_path):
    once = as_json("rebuild", STORED / f"{name}.json", "--out", tmp_path)
    twice = as_json("rebuild", tmp_path / "run.json")
    assert matchings(twice) == matchings(once)
    for (sample, matching), old in zip(matchings(once), matchings(stored(name)), strict=True):
        assert (sample["covariates"], matching) == (old[0]["covariates"], old[1])


def test_rebuilding_in_python_says_what_the_stored_run_misread():
    record, data = stored("precedence"), pd.read_csv(STORED / "rows.csv")
    sample = genmatch.Sample.from_formula(record["input"]["formula"], data)
    with pytest.warns(genmatch.MatchingWarning, match="Python's precedence"):
        matched = genmatch.rebuild(record, sample)
    assert genmatch.record(matched)["matching"] == record["matching"]
    assert sample.covariates.values[:, 1].tolist() == data.eval("age >= 40 or a == 1").tolist()


def test_outcomes_that_are_now_refused_lose_no_other():
    again = as_json("rebuild", STORED / "outcomes.json")
    alone = as_json(
        "run", STORED / "rows.csv", "--formula=t ~ age", "--design=nearest", "--outcome=y"
    )
    assert [row["estimate"] for row in again["effects"]] == [alone["effect"]["estimate"]]
    shown = {row["stored_estimate"] for row in again["stored_results"]}
    assert shown >= {row["estimate"] for row in stored("outcomes")["effects"][1:]}


def test_a_run_that_cannot_be_rebuilt_names_the_term_and_the_release_that_opens_it():
    refusal = error_of("rebuild", STORED / "refused.json")
    assert "factor(k)" in refusal
    assert "open the record with genmatch 0.2.0" in refusal
    record, data = stored("refused"), pd.read_csv(STORED / "rows.csv")
    with pytest.raises(genmatch.DataError, match=r"'log\(k\)'.* genmatch 0\.2\.0"):
        genmatch.rebuild(record, genmatch.Sample.from_formula("t ~ age + log(k)", data))


def test_a_rebuilt_runs_warnings_advise_the_flags_of_a_run(tmp_path):
    flags = "--treatment=t --covariates=age --design=nearest --outcome=y --by=a"
    as_json("run", STORED / "rows.csv", *flags.split(), "--out", tmp_path)
    assert "--exact a" in invoke("rebuild", tmp_path / "run.json", "--json").stderr
