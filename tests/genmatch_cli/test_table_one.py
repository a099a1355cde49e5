"""Table 1, labels, extra columns and overlap on the command line."""

import json

import pandas as pd
import pyreadstat
import pytest

import genmatch
from tests.genmatch_cli.running import invoke

DATA = genmatch.datasets.lalonde().iloc[150:230].reset_index(drop=True)
DATA["site"] = ["far"] * 6 + ["a", "b"] * 37
LABELS = {"age": "Age at entry", "educ": "Schooling", "re75": "Earnings"}
RUN = ["--treatment", "treat", "--covariates", "AGE,educ,site", "--design", "nearest"]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.usefixtures("no_scores", "no_figures")
def test_a_files_labels_and_extra_columns_reach_every_output(tmp_path, suffix):
    path, out, again = tmp_path / f"data.{suffix}", tmp_path / "out", tmp_path / "again"
    getattr(pyreadstat, f"write_{suffix}")(DATA, str(path), column_labels=LABELS)
    tables = ["--labels", 'educ="School, 1=year"', "--extra", "re75"]
    result = invoke("run", str(path), *RUN, *tables, "--out", str(out))
    assert result.exit_code == 0, result.stderr
    table = pd.read_csv(out / "table_one.csv")
    assert list(table["Variable"].unique()[1:]) == [
        "Age at entry", "School, 1=year", "site", "Earnings",
    ]  # fmt: skip
    for name in ("table_one.tex", "table_one.md", "table_one.html", "report.html"):
        assert "Age at entry" in (out / name).read_text(encoding="utf-8")
    assert pd.read_csv(out / "balance.csv")["covariate"].iloc[-1] == "re75"
    first = json.loads((out / "run.json").read_bytes())["overlap"][0]
    assert (first["variable"], first["where"], first["n"]) == ("site", "= far", 6)
    assert "= far" in result.stdout
    assert "--exact site" in result.stderr
    if suffix == "dta":
        assert invoke("rebuild", str(out / "run.json"), "--out", str(again)).exit_code == 0
        assert pd.read_csv(again / "table_one.csv").equals(table)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--extra", "log1p(re78)"], "uses the outcome"),
        (["--extra", "treat"], "uses the treatment"),
        (["--labels", "eduk=School"], "Did you mean 'educ'"),
        (["--labels", "educ=School, years"], "name=text"),
    ],
)
def test_what_would_mislead_is_refused(words, message):
    result = invoke("run", "--example", "lalonde", *words)
    assert result.exit_code == 1
    assert message in result.stderr
