"""Options from a file, and the answer on one screen."""

import pytest

import genmatch
from tests.genmatch_cli.running import as_json, error_of, invoke

STUDY = """
file = "data.csv"
treatment = "treat"
covariates = ["age", "educ", "re74"]
outcome = "re78"
design = "nearest"
raw_caliper = { age = [-2, 5], educ = 3 }
n-matches = 2
replace = false
bias_adjust = false
propensity = false
score = false
"""
FLAGS = (
    "--treatment treat --covariates age,educ,re74 --outcome re78 --design nearest --no-score "
    "--raw-caliper age=-2:5,educ=3 --no-bias-adjust"
)


@pytest.fixture
def study(tmp_path):
    genmatch.datasets.lalonde().to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8-sig")
    return tmp_path / "study.toml"


def test_a_file_gives_what_its_flags_give_and_flags_override_it(study):
    typed = ("run", study.with_name("data.csv"), *FLAGS.split())
    assert as_json("run", "--config", study) == as_json(*typed, "--n-matches", 2, "--no-replace")
    overridden = as_json("run", "--config", study, "--replace", "--n-matches", 3)
    assert overridden == as_json(*typed, "--n-matches", 3, "--replace")
    assert overridden["scores"] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calliper = 1", "unknown key 'calliper'. Did you mean 'caliper'"),
        ("exact = true", "'exact' needs a value"),
        ("exact = ", "cannot be read as TOML"),
    ],
)
def test_a_wrong_line_is_refused(study, line, message):
    study.write_text(STUDY + line)
    assert message in error_of("run", "--config", study)


def test_the_help_opens_with_the_common_flags_and_shows_each_as_it_is_typed():
    shown = invoke("run", "--help").stdout
    common = shown.partition("Common options:")[2].partition("\n\n")[0]
    assert 10 <= common.count("\n  --") <= 14
    assert "--no-censor-at-onset" in shown
    assert "bool" not in shown.lower()


def test_the_terminal_has_the_answer_on_one_screen(study):
    terms = "age,educ,re74,re75,black,hisp,married,nodegr"
    wide = (
        "run",
        "--config",
        study,
        "--covariates",
        terms,
        "--outcome",
        "re78,u75",
        "--by",
        "educ,married",
    )
    brief, whole = invoke(*wide).stdout, invoke(*wide, "--verbose").stdout
    assert len(brief.splitlines()) <= 50 < len(whole.splitlines())
    worst = max(as_json(*wide)["balance"].items(), key=lambda term: abs(term[1]["smd"]))[0]
    assert brief.startswith("Effect:")
    assert brief.split("Least balanced, of 8 terms")[1].splitlines()[3].startswith(worst)
