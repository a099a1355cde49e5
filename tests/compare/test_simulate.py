import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import compare
import genmatch
from tests.samples import lalonde

QUICK = {"measures": ["smd", "ks"], "max_evaluations": 70, "n": 80, "replications": 6}


def shifted(generator):
    x = generator.standard_normal(120)
    t = generator.random(120) < 0.3 + 0.2 * (x > 0)
    data = pd.DataFrame({"t": t, "x": x, "y": 2 * t + x + generator.standard_normal(120)})
    return genmatch.Sample(data, "t", ["x"]), "y", 2.0


@pytest.fixture(scope="module")
def serial():
    return compare.simulate(n_jobs=1, **QUICK)


def test_summaries_are_those_of_the_replications_and_find_the_truth():
    study = compare.simulate(
        shifted,
        ["smd"],
        replications=150,
        n_jobs=1,
        baselines=["unmatched"],
        max_evaluations=1,
        estimate_options={"bias_adjust": True},
    )
    rows, summary = study.replications.query("method == 'smd'"), study.table.loc["shifted"]
    errors = rows["estimate"] - 2
    assert summary.loc["smd", ["bias", "bias_mcse", "rmse"]].tolist() == pytest.approx(
        [errors.mean(), errors.std() / 150**0.5, (errors**2).mean() ** 0.5]
    )
    assert summary["coverage"]["smd"] == (errors.abs() < 1.959964 * rows["se"]).mean() > 0.88
    assert abs(summary["bias"]["smd"]) < 3 * summary["bias_mcse"]["smd"]
    assert summary["bias"]["unmatched"] > 8 * summary["bias_mcse"]["unmatched"]
    assert summary["rmse_mcse"]["smd"] == pytest.approx(summary["rmse"]["smd"] / 300**0.5, rel=0.25)


@pytest.mark.parametrize(
    ("number", "gap", "ks"), [(1, 0.193, 0.354), (3, 0.359, 0.657), (6, 0.419, 0.852)]
)
def test_frolichs_designs_start_with_the_known_imbalance(number, gap, ks):
    generator = np.random.default_rng(0)
    draws = (compare.Frolich(number)(generator).sample for _ in range(60))
    groups = [[one.balance.values[own, 0] for own in (one.treated, ~one.treated)] for one in draws]
    rows = [(a.mean() - b.mean(), ks_2samp(a, b, method="asymp").statistic) for a, b in groups]
    assert np.mean(rows, axis=0) == pytest.approx([gap, ks], abs=0.02)


def test_a_planted_effect_is_recovered_and_no_treated_outcome_is_used():
    data = genmatch.datasets.lalonde()
    hidden = genmatch.Sample(
        data.assign(re78=data["re78"].mask(data["treat"] == 1)), "treat", ["age", "educ", "re75"]
    )
    designs = {"fitted": compare.Planted(hidden, 2000, "re78"), "drawn": lalonde(propensity=True)}
    linear = {"bias_adjust": "linear"}
    table = compare.simulate(designs, [], replications=40, n_jobs=1, estimate_options=linear).table
    assert (table["bias"].abs() < 3 * table["bias_mcse"]).all()
    assert table["n_fitted"].tolist() == [40, 40]


def test_results_do_not_depend_on_the_workers(serial):
    pd.testing.assert_frame_equal(
        compare.simulate(n_jobs=2, **QUICK).replications, serial.replications, check_exact=True
    )


def test_a_dask_cluster_gives_the_same_study_and_the_same_restarts(serial):
    from distributed import Client, LocalCluster
    from joblib import parallel_config

    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        study = compare.simulate(scheduler=cluster.scheduler_address, **QUICK)
        with Client(cluster), parallel_config(backend="dask"):
            restarted = genmatch.search(lalonde(), restarts=2, max_evaluations=100)
    pd.testing.assert_frame_equal(study.replications, serial.replications, check_exact=True)
    assert (
        restarted.loss == genmatch.search(lalonde(), restarts=2, max_evaluations=100, n_jobs=1).loss
    )


KILLED = f"""
import os, signal, sys, compare
kill = lambda done, total: done == 3 and os.kill(os.getpid(), signal.SIGKILL)
compare.simulate(n_jobs=1, checkpoint=sys.argv[1], progress=kill, **{QUICK})
"""


def test_a_killed_study_resumes_and_other_options_are_refused(serial, tmp_path):
    path, counts = tmp_path / "study.jsonl", []
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -9
    with path.open("a") as stream:
        stream.write('{"design": "multiv')
    assert compare.Simulation.load(path).table["n_fitted"].tolist() == [3, 3, 3]
    for change in (
        {"seed": 1},
        {"n": 81},
        {"measures": ["smd"]},
        {"max_evaluations": 71},
        {"replications": 2},
    ):
        with pytest.raises(genmatch.OptionError, match=r"cannot be resumed|already holds"):
            compare.simulate(n_jobs=1, checkpoint=path, **{**QUICK, **change})
    resumed = compare.simulate(
        n_jobs=1, checkpoint=path, progress=lambda done, _: counts.append(done), **QUICK
    )
    assert counts == [4, 5, 6]
    for study in (resumed, compare.Simulation.load(path)):
        pd.testing.assert_frame_equal(study.replications, serial.replications, check_exact=True)


def test_failed_replications_are_counted_and_reported():
    def flaky(generator):
        if generator.random() < 0.4:
            raise RuntimeError("no data today")
        return shifted(generator)

    with pytest.warns(genmatch.MatchingWarning, match="no data today"):
        study = compare.simulate(flaky, ["ks"], replications=10, n_jobs=1)
    n_fitted, n_failed = study.table.loc[("flaky", "ks"), ["n_fitted", "n_failed"]]
    assert n_fitted + n_failed == 10
    assert len(study.failures) == 2 * n_failed > 0


def test_a_wrong_option_stops_the_study_at_once():
    with pytest.raises(genmatch.OptionError, match="calliper"):
        compare.simulate(calliper=1, n_jobs=1)
