"""Files written by each released format version must keep opening. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

import compare
import genmatch
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from tests.data.format_1.clinic import make
from tests.genmatch_cli.running import as_json, error_of
from tests.samples import lalonde

STORED = Path(__file__).parent / "data" / "format_1"
CLINIC = STORED / "clinic"
RECORDS = [json.loads(line) for line in (CLINIC / "records.jsonl").read_text().splitlines()]
FINISHED = json.loads((CLINIC / "finished.json").read_text())


def test_a_run_record_rebuilds(tmp_path):
    assert as_json("rebuild", STORED / "run.json")["effect"]["estimate"] == pytest.approx(1829.7412)
    later = tmp_path / "run.json"
    later.write_text(
        (STORED / "run.json").read_text().replace('"format_version": 1', '"format_version": 99')
    )
    assert "Upgrade genmatch" in error_of("rebuild", later)


def test_a_checkpoint_resumes(tmp_path):
    path = shutil.copy(STORED / "search.npz", tmp_path)
    evaluated = []
    result = genmatch.search(
        lalonde(),
        max_evaluations=300,
        checkpoint=path,
        progress=lambda *step: evaluated.append(step),
    )
    assert (result.loss[0], evaluated) == (pytest.approx(0.055055839), [])


def test_a_study_loads_and_resumes(tmp_path):
    path = shutil.copy(STORED / "study.jsonl", tmp_path)
    assert compare.Simulation.load(path).table["rmse"].tolist() == pytest.approx(
        [0.059870028, 0.059870028]
    )
    resumed = compare.simulate(
        "frolich-1-linear", ["ks"], replications=3, n_jobs=1, checkpoint=path
    )
    assert resumed.table["n_fitted"].tolist() == [3, 3]


def clinic(name):
    data = make.read(CLINIC / "clinic.csv")
    # The labels that settled ties had a string dtype, which pandas 2 does not give by itself.
    return make.samples(data.set_axis(data.index.astype("string")))[name]()


def assert_as_stored(matched, stored):
    assert matched.weights.tolist() == pytest.approx(stored["weights"], abs=1e-8)
    assert sorted(matched.dropped.index) == stored["dropped"]
    effect = genmatch.estimate(matched, "y", bias_adjust=True)
    assert (effect.estimate, effect.se) == pytest.approx((stored["estimate"], stored["se"]), 1e-8)


@pytest.mark.parametrize("case", RECORDS, ids=lambda case: case["name"])
def test_a_record_rebuilds_to_its_matching_and_effect_and_can_be_recorded_again(case):
    sample = clinic(case["sample"])
    matched = genmatch.rebuild(case["record"], sample)
    assert_as_stored(matched, case)
    again = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), sample)
    assert again.weights.equals(matched.weights)


@pytest.mark.parametrize("name", ["variance_neighbors", "tie_tolerance", "constrained"])
def test_the_command_rebuilds_a_run_to_its_matching_and_effect(name, monkeypatch):
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.01)
    path = CLINIC / f"run_{name}.json"
    stored, rebuilt = json.loads(path.read_text()), as_json("rebuild", path, CLINIC / "clinic.csv")
    for fact in ("estimand", "n_treated", "n_controls"):
        assert rebuilt["matching"][fact] == stored["matching"][fact]
    for fact in ("estimate", "se", "unadjusted", "ci"):
        assert rebuilt["effect"][fact] == pytest.approx(stored["effect"][fact], rel=1e-8)


def test_a_run_with_few_events_rebuilds_with_its_published_error_beside_a_wider_one():
    path = STORED / "rare" / "run.json"
    stored, rebuilt = json.loads(path.read_text())["effect"], as_json("rebuild", path)
    (row,) = rebuilt["stored_results"]
    assert (row["stored_estimate"], row["stored_se"]) == (stored["estimate"], stored["se"])
    assert row["estimate"] == pytest.approx(stored["estimate"], rel=1e-8)
    assert row["se"] == rebuilt["effect"]["se"] > stored["se"]


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("formula", "treat ~ age + I(age**2) + income + site"),
        ("full", "treat ~ smoker + site"),
        ("coarsened", "treat ~ age + smoker"),
    ],
)
def test_the_library_rebuilds_a_run_of_the_command(name, formula):
    stored = json.loads((CLINIC / f"run_{name}.json").read_text())
    data = make.read(CLINIC / "clinic.csv")
    data.index = data.index.astype(object)  # as the command held its ids
    sample = genmatch.Sample.from_formula(formula, data, missing=stored["input"]["missing"])
    effect = genmatch.estimate(genmatch.rebuild(stored, sample), "y", bias_adjust=True)
    expected = stored["effect"]["estimate"], stored["effect"]["se"]
    assert (effect.estimate, effect.se) == pytest.approx(expected, rel=1e-8)


def test_a_half_finished_checkpoint_resumes_to_the_uninterrupted_result(tmp_path):
    path, counts, whole = shutil.copy(CLINIC / "half.npz", tmp_path), [], FINISHED["search"]
    result = genmatch.search(
        clinic("kinds"),
        **make.CHECKPOINTED,
        checkpoint=path,
        progress=lambda share, n_evaluations, loss: counts.append(n_evaluations),
    )
    assert counts[0] > 258  # where the file left off
    assert result.n_evaluations == whole["n_evaluations"]
    assert result.loss == pytest.approx(whole["loss"], abs=1e-10)
    assert result.metric_weights.tolist() == pytest.approx(whole["metric_weights"], rel=1e-8)
    assert_as_stored(result.match, whole)


def test_a_study_with_estimate_options_resumes_to_the_uninterrupted_result(tmp_path):
    path, counts = shutil.copy(CLINIC / "half.jsonl", tmp_path), []
    study = compare.simulate(
        **make.STUDY, replications=3, checkpoint=path, progress=lambda done, _: counts.append(done)
    )
    assert counts[-1] == 3
    assert 1 not in counts
    for column, values in FINISHED["study"].items():
        assert study.replications[column].tolist() == pytest.approx(values, rel=1e-8)


def test_a_checkpoint_and_a_study_with_a_fitted_score_resume(tmp_path):
    """The release fitted its logit another way, so the scores' hashes are not today's."""
    search, study = (shutil.copy(STORED / f"scored.{kind}", tmp_path) for kind in ("npz", "jsonl"))
    sample, counts = lalonde(propensity=True), []
    resumed = genmatch.search(
        sample,
        max_evaluations=600,
        checkpoint=search,
        progress=lambda *step: counts.append(step[1]),
    )
    assert counts[0] > 66
    uninterrupted = genmatch.search(
        under(sample, Conventions(canonical=False)), max_evaluations=600
    )
    assert resumed.loss == pytest.approx(uninterrupted.loss)
    options = {"measures": ["smd"], "replications": 2, "n_jobs": 1, "max_evaluations": 70}
    assert len(compare.simulate(sample, checkpoint=study, **options).replications) == 4

    older = genmatch.datasets.lalonde().eval("age = age + educ % 2")
    other = genmatch.Sample(older, "treat", genmatch.datasets.LALONDE_COVARIATES, propensity=True)
    with pytest.raises(genmatch.OptionError, match="other data"):
        genmatch.search(other, max_evaluations=600, checkpoint=search)
    with pytest.raises(genmatch.OptionError, match="other"):
        compare.simulate(other, checkpoint=study, **options)


def test_files_of_format_2_rebuild_and_resume(tmp_path):
    folder = STORED.with_name("format_2")
    stored = json.loads((folder / "run.json").read_text())
    rebuilt = as_json("rebuild", folder / "run.json")
    assert (rebuilt["design"], rebuilt["matching"]) == ("refined", stored["matching"])
    # The flexible model has changed since, as it no longer follows the order of the columns.
    for number in ("unadjusted", "linear"):
        assert rebuilt["effect"][number] == pytest.approx(stored["effect"][number], rel=1e-5)
    path = shutil.copy(folder / "study.jsonl", tmp_path)
    resumed = compare.simulate(
        "frolich-1-linear", ["ks"], replications=3, n_jobs=1, checkpoint=path
    )
    assert resumed.table["n_fitted"].tolist() == [3, 3]
