import json
import pickle
import random
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from deap import tools

import fitness
import genmatch
from compare.methods import first_loss
from genmatch import FitnessError, OptionError, search
from tests.samples import lalonde, on_line, pair_set

SAMPLE = lalonde()
MODES = [
    {},
    {"basis": "cholesky"},
    {"full_matrix": True},
    {"tie_tolerance": "search"},
    {"tie_tolerance": 1e-3, "estimand": "ATE", "n_matches": 2},
    {"estimand": "ATC", "caliper": {"age": 0.3}, "exact": ["black"]},
    {"replace": False, "raw_caliper": {"educ": 0}},
    {"replace": False, "order": "optimal"},
]


def largest_smd(pairs):
    gaps = np.average(pairs.treated - pairs.controls, axis=0, weights=pairs.weights)
    return np.sort(np.abs(gaps) / pairs.covariates.focal_sd)[::-1].round(10)


class BatchSMD:
    def bind(self, covariates):
        scaled = covariates.values / covariates.focal_sd

        def loss(matchings):
            gaps = fitness.means(scaled, matchings.treated) - fitness.means(
                scaled, matchings.controls
            )
            return -np.sort(-np.abs(gaps), axis=1).round(10)

        return loss


@pytest.mark.parametrize("name", fitness.MEASURES)
def test_every_measure_improves_on_mahalanobis_and_reports_its_own_loss(name):
    result, measure = search(SAMPLE, name, max_evaluations=1500), fitness.MEASURES[name]
    assert result.loss[0] == pytest.approx(first_loss(result.match, measure), rel=1e-8)
    assert result.loss[0] < first_loss(genmatch.match(SAMPLE), measure)


@pytest.mark.parametrize("options", MODES, ids=str)
def test_the_result_can_be_matched_again_and_does_not_depend_on_threads(options):
    results = [
        search(SAMPLE, max_evaluations=300, n_jobs=n_jobs, seed=3, **options) for n_jobs in (1, 3)
    ]
    result = results[0]
    assert results[1].loss == result.loss
    assert results[1].metric_weights.equals(result.metric_weights)
    assert result.loss[0] == pytest.approx(result.match.balance()["smd"].abs().max())
    shared = {key: value for key, value in options.items() if key in vars(genmatch.MatchOptions())}
    again = genmatch.match(
        SAMPLE,
        basis=result.basis,
        metric_weights=result.metric_weights,
        tie_tolerance=result.tie_tolerance,
        seed=3,
        **shared,
    )
    assert pair_set(again) == pair_set(result.match)
    stored = json.loads(json.dumps(genmatch.record(result), allow_nan=False))
    assert pair_set(genmatch.rebuild(stored, SAMPLE)) == pair_set(result.match)


def test_a_function_and_a_batch_class_find_what_the_built_in_measure_does():
    expected = search(SAMPLE, "smd", max_evaluations=600)
    for own in (largest_smd, BatchSMD()):
        found = search(SAMPLE, own, max_evaluations=600)
        assert found.loss == pytest.approx(expected.loss, abs=1e-9)
        assert pair_set(found.match) == pair_set(expected.match)


def test_a_function_sees_every_pair_once_per_evaluation():
    seen = []
    result = search(
        SAMPLE,
        lambda pairs: seen.append(len(pairs.weights)) or -len(pairs.weights),
        max_evaluations=100,
    )
    assert len(seen) == result.n_evaluations == 100
    assert max(seen) == -result.loss[0] == len(result.match.pairs)


def test_default_balance_is_far_better_than_rs():
    assert np.exp(-search(SAMPLE, "pvalues").loss[0]) > 0.5
    assert search(SAMPLE).loss[0] < 0.02


def test_fewer_drops_rank_first():
    # Closest pair first can strand the treated unit at 0, unless `z` outweighs `x`.
    data = pd.DataFrame({"t": [1, 1, 0, 0], "x": [0, 3, 2, 5], "z": [0, 1, 0, 1]})
    sample, options = (
        genmatch.Sample(data, "t", ["x", "z"]),
        {"replace": False, "raw_caliper": {"x": 2}},
    )
    assert (
        genmatch.match(sample, basis="standardized", metric_weights={"x": 500}, **options).n_lost
        == 1
    )
    assert (
        search(
            sample, lambda pairs: len(pairs.weights), max_evaluations=300, **options
        ).match.n_lost
        == 0
    )


def test_a_full_matrix_holds_the_other_plain_matchings():
    sample = lalonde(propensity=True)
    for basis, plain in (
        ("standardized", genmatch.match(sample)),
        ("mahalanobis", genmatch.match(sample, basis="standardized")),
        ("cholesky", genmatch.match_propensity(sample)),
    ):
        wanted = plain.weights.to_numpy()

        def differs(pairs, wanted=wanted):
            return np.abs(np.bincount(pairs.control_rows, pairs.weights, 445) - wanted)[185:].sum()

        assert (
            search(sample, differs, basis=basis, full_matrix=True, max_evaluations=1).loss[0] < 1e-9
        )


def test_one_covariate_leaves_only_the_tie_radius_to_search():
    sample = on_line([0.0, 10], [-1.01, 1, 9, 11.01, 40])
    assert (search(sample).stop_reason, search(sample).n_evaluations) == ("exhausted", 2)
    result = search(sample, "hellinger", tie_tolerance="search", max_evaluations=200)
    assert result.n_evaluations == 200
    wide = search(
        sample, lambda pairs: -len(pairs.weights), tie_tolerance="search", max_evaluations=200
    )
    assert len(wide.match.pairs) == 4
    assert 1e-8 <= wide.tie_tolerance <= 0.1


def test_budgets_and_history():
    result = search(SAMPLE, max_evaluations=1000, population=50)
    history = result.history
    assert (result.stop_reason, result.n_evaluations) == ("max_evaluations", 1000)
    assert history["loss"].is_monotonic_decreasing
    assert history[["n_evaluations", "loss"]].iloc[-1].tolist() == [1000, result.loss[0]]
    assert set(history["basis"][:6]) == {"mahalanobis", "standardized"}
    assert set(history["basis"][-6:]) == {result.basis}
    assert result.metric_weights.mean() == pytest.approx(1)
    stalled = search(SAMPLE, lambda pairs: 0, stall=3)
    assert (stalled.stop_reason, len(stalled.history)) == ("stall", 4)


def test_a_time_limit_cuts_a_generation_short():
    result = search(SAMPLE, lambda pairs: time.sleep(0.02) or largest_smd(pairs), time_limit=0.3)
    assert result.stop_reason == "time_limit"
    assert result.n_evaluations < 30


def test_ctrl_c_returns_the_best_so_far():
    losses = []

    def watch(spent, n_evaluations, loss):
        losses.append(loss)
        if n_evaluations > 500:
            raise KeyboardInterrupt

    result = search(SAMPLE, progress=watch)
    assert (result.stop_reason, result.loss[0]) == ("interrupted", losses[-1])


def test_only_a_requested_progress_bar_prints(capsys):
    search(SAMPLE, max_evaluations=100)
    assert capsys.readouterr() == ("", "")
    search(SAMPLE, max_evaluations=100, progress=True)
    assert "100 tried, best smd loss" in capsys.readouterr().err


def test_seeds_matter_and_global_random_state_does_not():
    before = random.getstate()
    losses = [search(SAMPLE, max_evaluations=300, **seed).loss for seed in ({}, {}, {"seed": 1})]
    assert losses[0] == losses[1] != losses[2]
    assert random.getstate() == before


def test_deap_does_the_selecting(monkeypatch):
    good = search(SAMPLE, max_evaluations=1000).loss
    monkeypatch.setattr(tools, "selBest", tools.selWorst)
    assert search(SAMPLE, max_evaluations=1000).loss > good


def test_results_pickle():
    result = search(SAMPLE, largest_smd, max_evaluations=50)
    assert pair_set(pickle.loads(pickle.dumps(result)).match) == pair_set(result.match)


def test_restarts_keep_the_best_whatever_the_workers():
    options = {"max_evaluations": 200, "seed": 1}  # With this seed the first run is not the best.
    single = search(SAMPLE, **options)
    results = [search(SAMPLE, restarts=4, n_jobs=n_jobs, **options) for n_jobs in (1, 2)]
    assert results[0].loss == results[1].loss < single.loss
    assert results[0].n_evaluations == 800


KILLED = """
import os, signal, sys, genmatch
from genmatch.evolution import checkpoint
from tests.samples import lalonde
checkpoint.SECONDS_BETWEEN_SAVES = 0
def watch(spent, n_evaluations, loss):
    if n_evaluations > 15000:
        os.kill(os.getpid(), signal.SIGKILL)
genmatch.search(lalonde(), max_evaluations=20000, stall=None, checkpoint=sys.argv[1], progress=watch)
"""


def test_a_killed_search_resumes_to_the_same_result(tmp_path, request):
    path, counts = tmp_path / "search.npz", []
    assert (
        subprocess.run([sys.executable, "-c", KILLED, path], cwd=request.config.rootpath).returncode
        == -9
    )
    options = {"max_evaluations": 20_000, "stall": None}
    resumed = search(SAMPLE, checkpoint=path, progress=lambda _, n, __: counts.append(n), **options)
    whole = search(SAMPLE, **options)
    assert 200 < counts[0] < 15_200
    assert resumed.metric_weights.equals(whole.metric_weights)
    assert resumed.history.drop(columns="seconds").equals(whole.history.drop(columns="seconds"))
    assert search(SAMPLE, checkpoint=path, **options).loss == whole.loss


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    path = tmp_path / "search.npz"
    search(SAMPLE, max_evaluations=100, checkpoint=path)
    for sample, options, named in (
        (SAMPLE, {"seed": 1}, "seed"),
        (SAMPLE, {"fitness": "ks"}, "fitness"),
        (lalonde(propensity=True), {}, "data"),
    ):
        with pytest.raises(OptionError, match=f"other {named}"):
            search(sample, max_evaluations=100, checkpoint=path, **options)
    path.write_text("my thesis")
    with pytest.raises(genmatch.DataError, match="left alone"):
        search(SAMPLE, max_evaluations=100, checkpoint=path)
    assert path.read_text() == "my thesis"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda pairs: np.nan, "NaN"),
        (lambda pairs: None, "None"),
        (lambda pairs: "good", "a number"),
        (lambda pairs: pairs.weights, "count of numbers"),
        (lambda pairs: [], "shape"),
    ],
)
def test_a_loss_that_cannot_be_ranked_is_refused(function, message):
    with pytest.raises(FitnessError, match=message):
        search(SAMPLE, function, max_evaluations=200)


def test_an_infinite_loss_loses():
    result = search(
        SAMPLE, lambda pairs: np.inf if len(pairs.weights) % 2 else 1.0, max_evaluations=200
    )
    assert result.loss == (1.0,)


def test_poor_balance_and_heavy_weights_are_warned_of():
    data = pd.DataFrame({"t": [1] * 50 + [0] * 50, "x": np.arange(100), "z": np.arange(100) % 7})
    with pytest.warns(genmatch.MatchingWarning) as caught:
        search(genmatch.Sample(data, "t", ["x", "z"]), max_evaluations=100)
    assert [str(one.message)[:21] for one in caught] == [
        "Balance is still poor",
        "The groups differ in ",
        "A few controls carry ",
        "Overlap is lacking. 5",
    ]
    assert not search(SAMPLE, max_evaluations=2000).match.concerns
