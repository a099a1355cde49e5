"""`run`, then `rebuild`, gives the same matching, scores and effect for every design."""

import json

import numpy as np
import pytest

import frontier  # noqa: F401  It registers its designs.
from genmatch.designs.registry import DESIGNS
from tests.genmatch_cli.running import as_json
from tests.samples import random_frame

PAIRING = [
    "genetic --max-evaluations 70",
    "nearest --exact g --sample-weights u",
    "propensity",
    "propensity --no-replace --order optimal",
    "optimal",
    "cardinality --at-most 0.1",
]
OTHERS = ["exact", "coarsened --bins 2", "subclass", "full", "weights", "overlap", "unmatched"]
CASES = [*OTHERS, *(f"{one} {flag}" for one in PAIRING for flag in ("--refine", "--no-refine"))]


def test_every_design_that_the_command_can_apply_has_a_case():
    made_otherwise = {"refined", "imported", "frontier"}
    assert {case.split()[0] for case in CASES} == DESIGNS.keys() - made_otherwise


@pytest.mark.usefixtures("small_budgets")
@pytest.mark.parametrize("case", CASES)
def test_a_run_is_rebuilt_to_the_same_results(case, tmp_path, monkeypatch):
    monkeypatch.setattr("compare.reporting.scores.BASELINES", ())
    data, record = tmp_path / "study.csv", tmp_path / "run.json"
    random_frame(np.random.default_rng(5), 40, 2, tied=case == "exact").to_csv(data, index=False)
    flags = f"--treatment t --covariates x0,x1 --outcome y --design {case}"
    stored = as_json("run", data, *flags.split())
    record.write_text(json.dumps(stored))
    rebuilt = as_json("rebuild", record, data)
    for part in ("design", "options", "matching", "units", "scores", "effect"):
        assert stored[part] == rebuilt[part], part
    assert stored.get("unrefined_score") == rebuilt.get("unrefined_score")
    # The ATO has no frontier to be scored against.
    assert bool(stored["scores"]) == (case != "overlap")
