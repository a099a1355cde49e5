from types import SimpleNamespace

import pytest

import compare
import genmatch
from tests.genmatch.test_search import largest_smd
from tests.samples import lalonde

SAMPLE = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re75", "married"])


@pytest.fixture(scope="module")
def comparison():
    measures = {"ks": "ks", "pvalues": "pvalues", "$own$": largest_smd}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("compare.comparison.SCORE_WORK", 0.1)
        return compare.measures(SAMPLE, measures, outcome="re78", seeds=[1, 2], max_evaluations=300)


def test_the_table_has_every_solution_on_every_measure(comparison):
    table = comparison.table
    assert len(table) == (3 + 3 * 2) * 8
    result = genmatch.search(SAMPLE, "ks", seed=2, max_evaluations=300)
    rows = table.query("solution == 'ks' and seed == 2").set_index("measure")
    balance = result.match.balance()
    assert rows["value"][["ks", "smd", "$own$", "t_pvalue"]].tolist() == pytest.approx(
        [
            result.loss[0],
            balance["smd"].abs().max(),
            balance["smd"].abs().max(),
            balance["p_t"].min(),
        ]
    )
    assert rows["estimate"]["ks"] == genmatch.estimate(result.match, "re78").estimate
    assert rows["effective_size"]["ks"] == result.match.effective_sizes[1]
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


def test_an_interrupted_search_stops_the_comparison(monkeypatch):
    monkeypatch.setattr("compare.comparison.SCORE_WORK", 0)
    monkeypatch.setattr(
        "compare.comparison.search", lambda *_, **__: SimpleNamespace(stop_reason="interrupted")
    )
    with pytest.raises(KeyboardInterrupt):
        compare.measures(SAMPLE, "smd")


def test_ate_is_compared_with_frontiers_and_constraints_reach_the_baselines(monkeypatch):
    monkeypatch.setattr("compare.comparison.SCORE_WORK", 0.05)
    table = compare.measures(
        lalonde(), ["smd"], seeds=1, estimand="ATE", caliper=2.0, max_evaluations=50
    ).table
    assert (table.query("measure in ['smd', 'ks', 'hellinger']")["gap"] >= 0).all()
    assert table.query("solution != 'unmatched'")["n_dropped"].nunique() == 1
    assert table["n_dropped"].max() > 0
