import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import compare
import frontier
import genmatch
from tests.genmatch_cli.running import as_json, error_of, invoke

DATA, NAMES = genmatch.datasets.lalonde(), ["age", "educ", "re75"]
SAMPLE = genmatch.Sample(DATA.set_axis(range(1, 446)), "treat", NAMES)
QUICK = ("--max-evaluations", 200)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.01)
    DATA.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv", "--treatment", "treat", "--covariates", "age,educ,re75"


def test_the_example_shows_the_whole_story():
    shown = invoke("run", "--example", "lalonde", *QUICK, "--verbose").stdout
    for part in (
        "Weights in the",
        "SMD before",
        "largest SMD",
        "distance within pairs",
        "Standard error",
        "effect of treat on re78",
        "all 185 treated units",
    ):
        assert part in shown


def test_help_imports_nothing_slow():
    check = "import sys, genmatch_cli.app; sys.exit(any(name in sys.modules for name in ('numpy', 'pandas')))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
    for command in ("run", "frontier", "score", "compare", "simulate", "rebuild"):
        assert "--json" in invoke(command, "--help").stdout


@pytest.mark.usefixtures("no_figures")
def test_run_agrees_with_the_library_and_its_record_rebuilds_it(source, tmp_path, small_budgets):
    out, again = tmp_path / "out", tmp_path / "again"
    options = (
        "--outcome",
        "re78",
        "--fitness",
        "ks",
        "--seed",
        2,
        "--caliper",
        "age=0.1",
        "--exact",
        "married",
    )
    summary = as_json("run", *source, *options, *QUICK, "--out", out)
    result = genmatch.search(
        SAMPLE, "ks", seed=2, caliper={"age": 0.1}, exact="married", max_evaluations=200
    )
    assert summary == json.loads((out / "run.json").read_text())
    assert summary["metric_weights"] == result.metric_weights.to_dict()
    refined = genmatch.refine(result)
    assert summary["effect"]["se"] == pytest.approx(genmatch.estimate(refined, "re78").se)
    assert (summary["estimand"], summary["scores"][0]["measure"]) == ("FSATT", "largest ks")
    pd.testing.assert_frame_equal(
        pd.read_csv(out / "pairs.csv"), refined.pairs.join(refined.distances)
    )
    pd.testing.assert_frame_equal(
        pd.read_csv(out / "matched.csv", index_col="row"), refined.data().rename_axis("row")
    )
    assert (
        pd.read_csv(out / "dropped.csv", index_col="row")["reason"].to_dict()
        == refined.dropped["reason"].to_dict()
    )

    assert as_json("rebuild", out / "run.json", "--out", again)["effect"] == summary["effect"]
    assert {path.name for path in again.iterdir()} == {path.name for path in out.iterdir()}
    assert (again / "pairs.csv").read_bytes() == (out / "pairs.csv").read_bytes()
    assert "Convergence" in (again / "report.html").read_text(encoding="utf-8")
    DATA.assign(re78=0).to_csv(source[0], index=False)
    assert "has changed since the run" in invoke("rebuild", out / "run.json").stderr
    assert "another command's run.json" in error_of(
        "frontier", *source, "--out", out, "--overwrite"
    )
    learned = as_json("run", *source, "--design", "optimal", "--weights-from", out / "run.json")
    assert learned["metric_weights"] == summary["metric_weights"]
    DATA.assign(age=DATA["age"][::-1].to_numpy()).to_csv(source[0], index=False)
    assert "not the one that was recorded" in error_of("rebuild", out / "run.json")


@pytest.mark.parametrize(
    ("design", "options", "function"),
    [
        (
            "nearest",
            ["--no-replace", "--metric-weights", "age=9"],
            lambda: genmatch.match(SAMPLE, replace=False, metric_weights={"age": 9}),
        ),
        ("propensity", ["--caliper", 0.1], lambda: genmatch.match_propensity(SAMPLE, caliper=0.1)),
        ("exact", [], lambda: genmatch.match_exact(SAMPLE)),
        (
            "coarsened",
            ["--bins", "age=20:30,educ=3"],
            lambda: genmatch.match_coarsened(SAMPLE, {"age": [20, 30], "educ": 3}),
        ),
        ("full", ["--estimand", "ate"], lambda: genmatch.match_full(SAMPLE, estimand="ATE")),
    ],
)
@pytest.mark.usefixtures("no_scores")
def test_other_designs(source, design, options, function):
    shown = as_json(
        "run", *source, "--design", design, *options, "--outcome", "re78", "--contrast", "sd"
    )["effect"]
    effect = genmatch.estimate(function(), "re78", contrast="sd")
    assert (shown["estimate"], shown["se"], shown["method"]) == (
        pytest.approx(effect.estimate),
        pytest.approx(effect.se),
        effect.method,
    )


def test_sensitivity(source):
    shown = as_json("run", *source, "--design", "optimal", "--outcome", "re78", "--gammas", "1,2")[
        "sensitivity"
    ]
    assert shown["critical_gamma"] == pytest.approx(
        genmatch.sensitivity(genmatch.match_optimal(SAMPLE), "re78").critical_gamma
    )


def test_a_records_formula_needs_no_trust(source, tmp_path):
    as_json(
        "run",
        source[0],
        "--formula",
        "treat ~ age + I(educ^2)",
        "--design",
        "nearest",
        "--out",
        tmp_path / "out",
    )
    for flags in ([], ["--trust-formula"]):
        balance = as_json("rebuild", tmp_path / "out" / "run.json", *flags)["balance"]
        assert list(balance) == ["age", "I(educ ** 2)"]


def test_nothing_is_overwritten_unasked_and_the_input_never(source, tmp_path):
    (tmp_path / "pairs.csv").write_text("mine")
    nearest = "--design", "nearest", "--out", tmp_path
    assert "did not write" in error_of("run", *source, *nearest)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "pairs.csv"]
    assert (tmp_path / "pairs.csv").read_text() == "mine"
    (tmp_path / "pairs.csv").unlink()
    as_json("run", *source, *nearest)
    assert "replace the input" in error_of(
        "run", tmp_path / "matched.csv", *source[1:], *nearest, "--overwrite"
    )


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    from genmatch_core import storage

    (tmp_path / "run.json").write_text("earlier")
    monkeypatch.setattr(storage.os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        storage.write_atomically(tmp_path / "run.json", "later")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_users_text_stays_text_and_their_columns_stay_whole(tmp_path):
    path, out = tmp_path / "data.csv", tmp_path / "out"
    path.write_text(
        "id;t;=x [red];weight;note;code\n=1+1;1;-1,5;70;@SUM(A1);250.10\n007;1;2,5;80;+49 30;01.2\n"
        '-b;0;-1,4;60;"two\nlines";3.0\nc;0;2,0;50;plain;4.0\n'
    )
    columns = "--treatment", "t", "--covariates", "=x [red]", "--id", "id"
    result = invoke("run", path, *columns, "--no-spread", "--out", out)
    assert "=x [red]" in result.stdout
    assert "'match_weight'" in result.stderr
    assert pd.read_csv(out / "matched.csv", dtype=str).to_dict("list") == {
        "id": ["'=1+1", "007", "'-b", "c"],
        "t": ["1", "1", "0", "0"],
        "'=x [red]": ["-1.5", "2.5", "-1.4", "2.0"],
        "weight": ["70", "80", "60", "50"],
        "note": ["'@SUM(A1)", "'+49 30", "two\nlines", "plain"],
        "code": ["250.10", "01.2", "3.0", "4.0"],
        "match_weight": ["1.0"] * 4,
    }
    assert (out / "balance.csv").read_text().splitlines()[1].startswith("'=x [red],")
    for option, name in (("--pairs", "pairs.csv"), ("--matched", "matched.csv")):
        assert as_json("score", path, *columns, option, out / name, "--measure", "mean_difference")[
            "value"
        ] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--outcome", "re87"], "Did you mean 're78'"),
        (["--outcome", "AGE"], "outcome 'AGE' is also among the covariates"),
        (["--outcome", "age"], "among the covariates"),
        (["--id", "age"], "id 'age' is also among the covariates"),
        (["--balance", "age^2"], "I(age**2)"),
        (["--outcome", "re78", "--quantile", 0.9], "--contrast quantile"),
        (["--outcome", "re78", "--gammas", "1,2"], "--no-replace"),
        (["--fitness", "kss"], "Did you mean 'ks'"),
        (["--caliper", "age=wide"], "needs a number, not 'wide'"),
        (["--order", "data"], "--order data applies only with --no-replace"),
        (["--n-matches", 0], "--n-matches must be a whole number"),
        (["--design", "exact", "--caliper", 1], "--caliper does not apply to --design exact"),
        (["--outcome", "re78", "--method", "bootstrap"], "--method subsampling"),
        (["--example", "lalonde"], "either a data file or --example"),
    ],
)
def test_errors_are_one_line_in_the_commands_own_terms(source, arguments, message):
    assert message in error_of("run", *source, *arguments)


def test_ctrl_c_ends_a_search_with_its_best_result(source, tmp_path):
    checkpoint = tmp_path / "search.npz"
    endless = "--max-evaluations", 10**9, "--stall", 10**9, "--checkpoint", checkpoint, "--json"
    command = [sys.executable, "-m", "genmatch_cli", "run", *map(str, (*source, *endless))]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=120)
    assert json.loads(out)["stop_reason"] == "interrupted"
    assert b"was interrupted" in err


def test_frontier(source, tmp_path):
    options = (
        "--measure",
        "l1",
        "--bins",
        4,
        "--outcome",
        "re78",
        "--at",
        100,
        "--out",
        tmp_path / "out",
    )
    shown, curve = as_json("frontier", *source, *options), frontier.compute(SAMPLE, "l1", bins=4)
    pd.testing.assert_frame_equal(
        pd.DataFrame(shown["frontier"]).set_index("size"), curve.table, check_index_type=False
    )
    assert shown["effects"][-1]["estimate"] == pytest.approx(1794.34, abs=0.01)
    assert (
        pd.read_csv(tmp_path / "out" / "matched.csv")["row"].tolist()
        == curve.match_at(100).data().index.tolist()
    )
    assert "from 1 to 260" in error_of("frontier", *source, "--measure", "ks", "--sizes", 999)
    assert (
        "critical_gamma"
        in invoke(
            "frontier",
            *source,
            "--measure",
            "pair_distance",
            "--no-replace",
            "--sizes",
            "50,100",
            "--outcome",
            "re78",
            "--gamma",
            1.5,
        ).stdout
    )


def test_score_reads_matchits_matched_data(source, tmp_path):
    path = Path(__file__).parents[1] / "data" / "matchit_matched.csv"
    expected = compare.score(
        genmatch.Match.from_weights(SAMPLE, pd.read_csv(path, index_col=0)["weights"]), "ks"
    )
    shown = as_json(
        "score", *source, "--matched", path, "--measure", "ks", "--out", tmp_path / "out"
    )
    assert [shown[fact] for fact in ("value", "upper", "size")] == pytest.approx(
        [expected.value, expected.upper, expected.size]
    )
    assert pd.read_csv(tmp_path / "out" / "balance.csv")["ks"].max() == pytest.approx(
        expected.upper
    )
    DATA[::-1].to_csv(source[0], index=False)
    assert "do not point at the same units" in error_of("score", *source, "--matched", path)


def test_compare_and_simulate(source, tmp_path, small_budgets):
    shown = as_json(
        "compare",
        *source,
        "--outcome",
        "re78",
        "--measures",
        "ks",
        "--seeds",
        1,
        *QUICK,
        "--out",
        tmp_path / "compared",
    )
    assert shown["summary"][-1]["ks"] == pytest.approx(
        genmatch.refine(genmatch.search(SAMPLE, "ks", max_evaluations=200)).balance()["ks"].max()
    )
    assert len(list((tmp_path / "compared").glob("*.png"))) == 3
    study = (
        "simulate",
        *source,
        "--effect",
        3,
        "--measures",
        "ks",
        *QUICK,
        "--n-jobs",
        1,
        "--out",
        tmp_path / "study",
    )
    as_json(*study, "--replications", 2)
    expected = compare.simulate(
        compare.Planted(SAMPLE, 3.0), ["ks"], replications=4, max_evaluations=200, n_jobs=1
    )
    assert [row["rmse"] for row in as_json(*study, "--replications", 4)["table"]] == pytest.approx(
        expected.table["rmse"].tolist()
    )
    assert "Unknown fitness" in error_of(*study, "--overwrite", "--measures", "sdm")
    assert len(compare.Simulation.load(tmp_path / "study" / "study.jsonl").replications) == 8
    assert "cannot be resumed" in error_of(*study, "--seed", 1)


@pytest.mark.usefixtures("no_scores", "no_figures")
def test_quitting_smoking_from_a_stata_file(tmp_path, small_budgets):
    from causaldata import nhefs

    raw = nhefs.load_pandas().data
    raw.to_stata(tmp_path / "nhefs.dta", write_index=False)
    covariates = "sex,race,age,education,smokeintensity,smokeyrs,exercise,active,wt71,income"
    command = (
        "run",
        tmp_path / "nhefs.dta",
        "--treatment",
        "qsmk",
        "--covariates",
        covariates,
        "--outcome",
        "wt82_71",
        "--id",
        "seqn",
    )
    assert "'income'" in error_of(*command)
    shown = as_json(
        *command, "--missing", "drop", "--max-evaluations", 2000, "--out", tmp_path / "out"
    )
    assert 2.3 < shown["effect"]["estimate"] < 4.5
    assert "education[5]" in shown["balance"]
    incomplete = raw.loc[raw[["income", "wt82_71"]].isna().any(axis=1), "seqn"]
    assert pd.read_csv(tmp_path / "out" / "dropped.csv")["seqn"].tolist() == incomplete.tolist()
