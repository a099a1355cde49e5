"""Files written by each released format version must keep opening. Never regenerate them."""

import shutil
from pathlib import Path

import pytest

import compare
import genmatch
from tests.genmatch_cli.running import as_json, error_of
from tests.samples import lalonde

STORED = Path(__file__).parent / "data" / "format_1"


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
