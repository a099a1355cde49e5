"""`genmatch run --arms`, with the arms' scores and report."""

import html
import json

import pandas as pd
import pytest

import compare
import genmatch
from tests.genmatch.test_arms import DATA, LEVELS, NAMES
from tests.genmatch_cli.running import as_json, error_of, invoke

COLUMNS = "--treatment", "dose", "--covariates", "x,z", "--outcome", "y"


@pytest.fixture
def path(tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index_label="id")
    return tmp_path / "data.csv"


@pytest.mark.parametrize("focal", [None, "low"])
def test_each_arm_is_scored_at_its_own_balance_and_size(focal):
    matched = genmatch.Arms(DATA, "dose", NAMES, focal=focal).match(exact=["sex"], caliper=1.0)
    score = compare.score(matched)
    assert list(score.table.index) == [level for level in LEVELS if level != focal]
    for level, row in score.table.iterrows():
        own = matched.weights[DATA["dose"] == level]
        assert row["value"] == pytest.approx(matched.balance().xs(level)["smd"].abs().max())
        assert row["size"] == pytest.approx(own.sum() ** 2 / (own**2).sum())
        assert row["lower"] <= row["upper"] <= row["value"]


def test_arms_that_stand_for_everybody_are_advised_to_refine_once():
    matched = genmatch.Arms(DATA, "dose", NAMES).match()
    assert "Refine" in compare.score(matched).advice["none"]
    assert "Refine" not in compare.score(matched.refine()).advice["none"]


def test_the_report_states_the_target_its_losses_and_the_contrasts(tmp_path):
    data = DATA.assign(dose=DATA["dose"].cat.rename_categories({"high": "<b>high"}))
    matched = genmatch.Arms(data, "dose", NAMES).match(raw_caliper={"x": 0.1})
    page = compare.report(matched, tmp_path / "report.html", outcome="y", level=0.9).read_text()
    assert "<b>high" not in page
    text, row = html.unescape(page), matched.effects("y", level=0.9).loc["<b>high", "low"]
    assert f"since {len(matched.dropped)} of the units had been dropped" in text
    assert f"among the {len(data) - len(matched.dropped)} units that remain" in text
    assert "feasible sample average treatment effect (FSATE)" in text
    assert (
        "{estimate:.2f} (90% CI {low:.2f} to {high:.2f}) for <b>high versus low".format(**row)
        in text
    )


def test_a_run_gives_the_librarys_results_and_is_rebuilt(path, tmp_path):
    options = "--arms --focal low --id id --caliper x=0.05 --population 8 --max-evaluations 24"
    first, second = tmp_path / "first", tmp_path / "second"
    result = invoke("run", path, *COLUMNS, *options.split(), "--out", first, "--verbose")
    assert result.exit_code == 0, result.stderr
    assert "test that all arms are equal" in result.stdout
    arms = genmatch.Arms(pd.read_csv(path, index_col="id"), "dose", NAMES, focal="low")
    matched = arms.search(caliper={"x": 0.05}, population=8, max_evaluations=24).refine()
    effects = pd.read_csv(first / "effects.csv", index_col=["arm", "versus"])
    pd.testing.assert_frame_equal(effects, matched.effects("y"))
    weights = pd.read_csv(first / "matched.csv", index_col="id")["weight"]
    assert weights.to_dict() == pytest.approx(matched.data()["weight"].to_dict())
    assert pd.read_csv(first / "dropped.csv")["id"].tolist() == list(matched.dropped.index)
    assert as_json("rebuild", first / "run.json", "--out", second)["estimand"] == "FSATT"
    for file in first.iterdir():
        read = json.loads if file.suffix == ".json" else str
        assert read(file.read_text()) == read((second / file.name).read_text()), file.name


def test_labelled_levels_keep_the_order_of_their_codes(tmp_path):
    coded = DATA.assign(dose=DATA["dose"].cat.codes)
    labels = {"dose": dict(enumerate([*LEVELS, "unused"]))}
    coded.to_stata(tmp_path / "data.dta", value_labels=labels)
    found = as_json("run", tmp_path / "data.dta", *COLUMNS, "--arms", "--design", "nearest")
    assert (found["arms"]["levels"], found["estimand"]) == (LEVELS, "ATE")
    options = "--arms", "--design", "nearest", "--focal"
    by_label, by_code = (
        as_json("run", tmp_path / "data.dta", *COLUMNS, *options, focal) for focal in ("low", 1)
    )
    assert by_label["effects"]["covariance"] == by_code["effects"]["covariance"]
    assert by_label["arms"]["focal"] == "low"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "To compare several arms, use --arms."),
        ("--focal low", "--focal needs --arms."),
        ("--arms --focal top", "--focal top is not a level of 'dose'"),
        ("--arms --treated low", "Name the target arm with --focal."),
        ("--arms --estimand ATT", "--estimand does not apply to --arms"),
        ("--arms --no-replace", "--no-replace needs --focal"),
        ("--arms --design weights", "gives only weights"),
        ("--arms --design nearest --stall 3", "--stall does not apply to --design nearest."),
        ("--arms --gammas 2", "--gammas does not apply to --arms."),
        ("--arms --method subsampling", "--method gives no covariance between arms"),
    ],
)
def test_what_makes_no_sense_for_arms_is_refused(path, options, message):
    assert message in error_of("run", path, *COLUMNS, *options.split())
