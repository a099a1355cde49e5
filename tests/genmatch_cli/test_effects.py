import json

import pytest

import genmatch
from tests.genmatch_cli.running import as_json, error_of, invoke

NAMES = ["age", "educ", "re74"]
DATA = genmatch.datasets.lalonde().eval("works = 1 * (re78 > 0)")
DATA = DATA.assign(site=DATA.index % 20, region=DATA.index % 2)
FRONTIER = ["frontier", "--example", "lalonde", "--sizes", "300"]


@pytest.mark.parametrize(
    ("flags", "adjust"),
    [
        (["--bias-adjust", "flexible"], "flexible"),
        (["--bias-adjust=linear"], True),
        (["--bias-adjust"], True),
        (["--no-bias-adjust"], False),
    ],
)
def test_each_spelling_of_the_adjustment_reaches_the_library(flags, adjust, monkeypatch):
    def note(curve, outcome, bias_adjust):
        raise genmatch.DataError(f"Noted {bias_adjust!r}.")

    monkeypatch.setattr("frontier.Curve.effects", note)
    assert f"Noted {adjust!r}." in invoke(*FRONTIER, *flags, "--json").stderr


@pytest.mark.usefixtures("no_scores", "no_figures")
def test_a_run_with_clusters_is_recorded_in_full_reported_and_rebuilt(tmp_path):
    DATA.to_csv(tmp_path / "study.csv", index=False)
    found = as_json(
        "run", tmp_path / "study.csv", "--treatment", "treat", "--covariates", ",".join(NAMES),
        "--outcome", "works", "--design", "nearest", "--contrast", "odds_ratio",
        "--cluster", "site", "--survey-strata", "region", "--out", tmp_path / "out",
    )["effect"]  # fmt: skip
    sample = genmatch.Sample(DATA, "treat", NAMES, cluster="site", survey_strata="region")
    expected = genmatch.estimate(genmatch.match(sample), "works", contrast="odds_ratio")
    for name in ("estimate", "se", "df", "linear", "treated_mean", "control_mean"):
        assert found[name] == pytest.approx(getattr(expected, name))
    record = tmp_path / "out" / "run.json"
    assert json.loads(record.read_text())["estimate_options"]["bias_adjust"] == "flexible"
    assert as_json("rebuild", record)["effect"] == found
    report = (tmp_path / "out" / "report.html").read_text()
    assert "20 clusters of site" in report
    assert "ridge regression of the outcome" in report


def test_an_unknown_adjustment_is_refused():
    assert "Did you mean 'flexible'" in error_of(*FRONTIER, "--bias-adjust=flexibel")
