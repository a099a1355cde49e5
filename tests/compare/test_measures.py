from types import SimpleNamespace

import numpy as np
import pytest

import compare
import genmatch
from tests.genmatch.test_search import largest_smd
from tests.samples import lalonde, line
from tests.shortcuts import spread_in_few_rounds

SAMPLE = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re75", "married"])


@pytest.fixture(scope="module")
def comparison():
    measures = {"ks": "ks", "pvalues": "pvalues", "$own$": largest_smd}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("compare.comparison.SCORE_WORK", 0.02)
        patch.setattr("genmatch.refinement.trials.MOST_TRIALS", 100)
        spread_in_few_rounds(patch)
        return compare.measures(SAMPLE, measures, outcome="re78", seeds=[1, 2], max_evaluations=100)


def test_the_table_has_every_solution_on_every_measure(comparison, few_rounds):
    table = comparison.table
    assert len(table) == (3 + 3 * 2) * 8
    refined = genmatch.refine(genmatch.search(SAMPLE, "ks", seed=2, max_evaluations=100))
    rows = table.query("solution == 'ks' and seed == 2").set_index("measure")
    balance = refined.balance()
    assert rows["value"][["ks", "smd", "$own$", "t_pvalue"]].tolist() == pytest.approx(
        [
            balance["ks"].max(),
            balance["smd"].abs().max(),
            balance["smd"].abs().max(),
            balance["p_t"].min(),
        ]
    )
    assert rows["estimate"]["ks"] == genmatch.estimate(refined, "re78").estimate
    assert rows["effective_size"]["ks"] == refined.effective_sizes[1]
    assert rows["gap"].notna().sum() == 4
    assert (table["gap"].dropna() >= 0).all()


def test_the_summary_has_baselines_and_the_spread_over_seeds(comparison):
    summary = comparison.summary
    assert summary.index.tolist() == [
        "unmatched",
        "mahalanobis",
        "propensity",
        "ks",
        "pvalues",
        "$own$",
    ]
    assert summary["estimate"]["unmatched"] == pytest.approx(1794.34, abs=0.01)
    estimates = [
        genmatch.estimate(comparison.matches["ks", seed], "re78").estimate for seed in (1, 2)
    ]
    assert summary["estimate_sd"]["ks"] == pytest.approx(abs(estimates[0] - estimates[1]) / 2**0.5)


def test_plots_show_every_solution(comparison, ax):
    assert len(comparison.plot_heatmap(ax).texts) == 6 * 8
    ax.clear()
    assert [label.get_text() for label in comparison.plot_estimates(ax).get_yticklabels()][
        -1
    ] == r"\$own\$"
    ax.clear()
    assert r"\$own\$" in [
        text.get_text() for text in comparison.plot_frontier("ks", ax).get_legend().get_texts()
    ]


def test_the_ranking_never_reads_the_outcome_and_alike_p_values_get_no_shades(
    ax, monkeypatch, few_rounds
):
    monkeypatch.setattr("compare.comparison.SCORE_WORK", 0.01)
    data = line(np.arange(100.0) + 99, np.arange(100.0), y=np.arange(200.0) % 7)
    sample = genmatch.Sample(data, "t", ["x"])
    seen, blind = (
        compare.measures(sample, ["smd", "t_pvalue"], outcome=outcome, max_evaluations=5)
        for outcome in ("y", None)
    )
    assert seen.ranking.equals(blind.ranking)
    assert repr(blind).endswith(seen.recommendation)
    shown = [label.get_text() for label in blind.plot_heatmap(ax).get_xticklabels()]
    assert shown == ["mean_difference", "smd", "ks", "hellinger"]


def test_an_interrupted_search_stops_the_comparison(monkeypatch):
    monkeypatch.setattr("compare.comparison.SCORE_WORK", 0)
    monkeypatch.setattr(
        "compare.comparison.search", lambda *_, **__: SimpleNamespace(stop_reason="interrupted")
    )
    with pytest.raises(KeyboardInterrupt):
        compare.measures(SAMPLE, "smd")


@pytest.mark.usefixtures("small_budgets")
def test_ate_is_compared_with_frontiers_and_constraints_reach_the_baselines(monkeypatch):
    monkeypatch.setattr("compare.comparison.SCORE_WORK", 0.01)
    table = compare.measures(
        lalonde(), ["smd"], seeds=1, estimand="ATE", caliper=2.0, max_evaluations=50
    ).table
    assert (table.query("measure in ['smd', 'ks', 'hellinger']")["gap"] >= 0).all()
    assert table.query("solution != 'unmatched'")["n_dropped"].nunique() == 1
    assert table["n_dropped"].max() > 0
