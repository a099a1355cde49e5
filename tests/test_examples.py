"""The examples at a small size, and the code in the README and the manual."""

import re
import runpy
import shlex
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pytest
from matplotlib import pyplot

import compare
import genmatch
from benchmarks.data import nsw
from examples import (
    balance_study,
    castle_doctrine,
    chosen_measure,
    compare_measures,
    demo,
    job_training,
    nhefs_survival,
    verify_on_frontier,
)
from frontier.measures.registry import REGISTERED
from genmatch.designs.registry import DESIGNS
from tests.genmatch_cli.running import invoke

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_bundled_survey_is_the_published_one():
    bundled, published = genmatch.datasets.lalonde_cps(), nsw(cps=True).data
    published = published.rename(columns={"marr": "married", "nodegree": "nodegr"})
    assert list(bundled) == list(genmatch.datasets.lalonde())
    np.testing.assert_allclose(bundled, published[list(bundled)], rtol=1e-5)


def test_the_demo_recovers_the_experiments_effect(tmp_path, no_scores, no_figures):
    invoke("run", "--example", "lalonde-cps", "--max-evaluations", 500, "--out", tmp_path)
    raw, ours, experiment = demo.main(tmp_path)
    assert (round(raw), round(experiment)) == (-8_498, 1_794)
    assert ours == pytest.approx(experiment, abs=800)  # one standard error


def test_each_chosen_measure_wins_on_itself():
    tables = chosen_measure.main(1_000)
    assert min(tables, key=lambda name: tables[name]["smd"].abs().max()) == "smd"
    assert min(tables, key=lambda name: tables[name]["hellinger"].mean()) == "hellinger"
    assert (
        min(tables, key=lambda name: np.abs(np.log(tables[name]["variance_ratio"])).max())
        == "variance_gaps"
    )


def test_compare_measures(tmp_path, small_budgets):
    comparison, simulation = compare_measures.main(
        tmp_path, ["ks"], 1, 3, max_evaluations=200, n_jobs=1
    )
    assert comparison.summary["ks"].idxmin() == "ks"
    assert simulation.table["n_fitted"].tolist() == [3, 3]


def test_verify_on_frontier(tmp_path, few_rounds):
    scores = verify_on_frontier.main(tmp_path, 1_000)
    assert 0 < scores["genetic"].gap < scores["Mahalanobis"].gap


def test_job_training_estimates_rise_towards_the_experiment(tmp_path):
    estimates = job_training.main(tmp_path)["estimate"]
    assert estimates[16_252] == pytest.approx(-8_333, abs=1)
    assert estimates.iloc[0] == pytest.approx(1_794, abs=900)
    assert estimates.iloc[0] > estimates.iloc[len(estimates) // 2] > estimates.iloc[-1]


def test_quitters_gain_weight_and_their_matches_die_as_often(tmp_path, no_scores, no_figures):
    lives, gains = nhefs_survival.main(tmp_path, max_evaluations=64)
    assert lives.hazard_ratio.ci[0] < 1 < lives.hazard_ratio.ci[1]
    assert (gains["low"] > 0).all()
    page = (tmp_path / "nhefs_report.html").read_text(encoding="utf-8")
    assert all(title in page for title in ("Table 1", "Effects by Sex", "Time to event"))


def test_the_castle_laws_are_all_matched_and_pass_the_placebo_test(tmp_path, monkeypatch):
    monkeypatch.setattr("compare.report", Mock())
    study = castle_doctrine.main(tmp_path, max_evaluations=64)
    assert study.table["n_treated"][0] == 21
    assert study.pretrend_p > 0.05


def test_balance_study(tmp_path):
    tables = balance_study.main(tmp_path, replications=1, n_jobs=1)
    assert [(len(table), table["n_failed"].sum()) for table in tables.values()] == [(84, 0)] * 2
    assert not tables["weighted"].equals(tables["unweighted"])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("genmatch ")]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or commands(page)],
    ids=lambda page: page.name,
)
@patch.dict(DESIGNS)
@patch.dict(REGISTERED)
def test_the_docs_code_runs(page, tmp_path, monkeypatch, small_budgets):
    monkeypatch.setattr("compare.reporting.page._image", lambda *_: "")
    monkeypatch.chdir(tmp_path)
    genmatch.datasets.lalonde().to_csv("study.csv", index=False)
    names = {"__name__": "page"}
    # tests/test_install.py runs the tutorial's Python, in each kind of install.
    for block in [] if page.name == "tutorial.md" else blocks(page, "python"):
        exec(block, names)
    pyplot.close("all")
    for command in commands(page):
        result = invoke(*command)
        assert result.exit_code == 0, (command, result.stderr)


def test_the_tutorials_script_fills_in_its_output_and_pictures(tmp_path):
    page = tmp_path / "tutorial.md"
    draw = "```python\nfrom matplotlib import pyplot\npyplot.plot([n])\n```\n"
    page.write_text(f"```python\nn = 2\nprint(n)\n```\n\n```text\nstale\n```\n\n{draw}")
    pyplot.close("all")
    runpy.run_path(ROOT / "docs" / "site" / "tutorial.py")["regenerate"](page)
    assert blocks(page, "text") == ["2\n"]
    assert [picture.name for picture in tmp_path.glob("*.png")] == ["tutorial-1.png"]


def test_the_readme_and_the_site_list_every_page():
    for listing in ("README.md", "mkdocs.yml"):
        text = (ROOT / listing).read_text(encoding="utf-8")
        assert [page.name for page in PAGES[1:] if page.name not in text] == []


def test_the_docs_link_to_files_that_exist_and_list_every_public_name():
    import fitness
    import frontier

    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for package in (genmatch, frontier, compare, fitness):
        assert [name for name in package.__all__ if not re.search(rf"`{name}\b", reference)] == []
