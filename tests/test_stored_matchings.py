"""Stored runs and searches keep their own pairs, however ties and exact strata are settled today."""

import json
import shutil
from pathlib import Path

import pytest

import genmatch
from genmatch.designs.registry import DESIGNS
from tests.data.format_2.survey import make
from tests.genmatch_cli.running import as_json

SURVEY = Path(__file__).parent / "data" / "format_2" / "survey"
SAMPLES = make.samples(SURVEY / "survey.csv")
RECORDS = [json.loads(line) for line in (SURVEY / "records.jsonl").read_text().splitlines()]
CORRECTED = ("nearest", "refined", "full", "exact")


def share_of_women(matched):
    rows = matched.data()
    totals = rows.groupby("treat")["weight"].sum()
    return (rows.eval("sex * weight").groupby(rows["treat"]).sum() / totals).tolist()


@pytest.mark.parametrize("case", RECORDS, ids=lambda case: case["name"])
def test_a_record_keeps_its_pairs_and_only_unequal_shares_are_corrected(case, monkeypatch, recwarn):
    monkeypatch.setitem(DESIGNS, "wrapped", make.Wrapped)
    sample = SAMPLES[case["sample"]]
    matched = genmatch.rebuild(case["record"], sample)
    rebuilt, is_corrected = make.summary(matched), case["name"] in CORRECTED
    assert rebuilt["pairs"] == case["pairs"]
    assert (rebuilt["weights"] != pytest.approx(case["weights"], abs=1e-8)) == is_corrected
    assert any("weights are corrected" in str(one.message) for one in recwarn) == is_corrected
    if is_corrected:
        controls, treated = share_of_women(matched)
        assert controls == pytest.approx(treated, abs=1e-12)
    again = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), sample)
    assert make.summary(again) == rebuilt


def test_float_labels_settled_ties_otherwise_than_they_do_today():
    (case,) = (case for case in RECORDS if case["name"] == "float_labels")
    assert make.summary(genmatch.match(SAMPLES["tied"], replace=False))["pairs"] != case["pairs"]


def test_a_half_finished_search_resumes_to_its_own_pairs(tmp_path):
    path, counts = shutil.copy(SURVEY / "half.npz", tmp_path), []
    finished = json.loads((SURVEY / "finished.json").read_text())
    for _ in range(2):  # The second time, from the file as this release saves it.
        with pytest.warns(genmatch.MatchingWarning, match="weights are corrected"):
            result = genmatch.search(
                SAMPLES["weighted"],
                **make.CHECKPOINTED,
                checkpoint=path,
                progress=lambda share, n_evaluations, loss: counts.append(n_evaluations),
            )
        assert result.metric_weights.tolist() == pytest.approx(finished["metric_weights"])
        assert make.summary(result.match)["pairs"] == finished["pairs"]
    assert counts[0] > 130
    controls, treated = share_of_women(result.match)
    assert controls == pytest.approx(treated, abs=1e-12)


def test_files_of_the_third_format_rebuild_and_resume(tmp_path):
    folder, steps = SURVEY.parent.with_name("format_3"), []
    stored = json.loads((folder / "run.json").read_text())
    assert as_json("rebuild", folder / "run.json")["matching"] == stored["matching"]
    result = genmatch.search(
        SAMPLES["weighted"],
        **make.CHECKPOINTED,
        checkpoint=shutil.copy(folder / "search.npz", tmp_path),
        progress=lambda *step: steps.append(step),
    )
    assert not steps
    assert result.match.balance()["smd"].abs().max() == pytest.approx(0.07442499)
