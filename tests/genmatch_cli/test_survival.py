"""No work is lost, no folder is half written, and a record rebuilds wherever it goes."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genmatch
from compare import analysis
from compare.reporting import effects
from genmatch.designs import registry
from genmatch_cli import delivery, values
from genmatch_cli.files import exports
from genmatch_cli.terminal import as_flag
from genmatch_core import storage
from genmatch_core.errors import Option
from tests.genmatch_cli.running import as_json, error_of, invoke

ROOT = Path(__file__).parents[2]
DATA = genmatch.datasets.lalonde()[::8].reset_index(drop=True)
SOURCE = "data.csv", "--treatment", "treat", "--covariates", "age,educ"
SEARCH = "run", *SOURCE, "--outcome", "re78", "--max-evaluations", 64


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.01)
    monkeypatch.setattr("compare.reporting.page._image", lambda *_: "")
    DATA.to_csv("data.csv", index=False)


def contents(path):
    return {file.name: file.read_text("latin-1") for file in Path(path).iterdir() if file.is_file()}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


def test_users_names_are_never_spelled_as_flags():
    DATA.assign(n_jobs=np.nan).to_csv("data.csv", index=False)
    assert "'n_jobs'" in error_of("run", *SOURCE[:-1], "age,n_jobs")
    Path("time_limit").mkdir()
    Path("time_limit/run.json").touch()
    assert error_of(*SEARCH, "--out", "time_limit").startswith("Error: time_limit already holds")


def test_only_the_running_commands_options_are_offered_as_flags():
    flags = {"--replace", "--no-replace", "--n-matches"}
    options = Option("replace", False), Option("n_matches", 2), Option("trim", True), Option("cv")
    assert [as_flag(option, flags) for option in options] == [
        "--no-replace", "--n-matches 2", "trim=True (in Python)", "cv",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--outcome re78 --outcome re75", "--outcome is given more than once"),
        ("--replace --no-replace", "--replace is given more than once"),
        ("--design exact --n-matches 1", "--n-matches does not apply"),
        ("--design nearest --fitness smd", "--fitness does not apply"),
        ("--design optimal --replace", "--replace does not apply"),
        ("--order closest", "--order closest applies only"),
        ("--level 0.95", "--level needs --outcome"),
        ("--outcome re78 --quantile 0.5", "--quantile needs"),
        ("--design imported", "cannot be repeated"),
    ],
)
def test_an_idle_option_is_refused_even_at_its_default(arguments, named):
    assert named in error_of("run", *SOURCE, *arguments.split())


def test_the_seed_reaches_subsampling_and_a_rebuild():
    options = (
        "--design",
        "exact",
        "--outcome",
        "re78",
        "--method",
        "subsampling",
        "--no-bias-adjust",
    )
    DATA.assign(age=DATA["age"] > 24, educ=DATA["educ"] > 10).to_csv("data.csv", index=False)
    shown = as_json("run", *SOURCE, *options, "--seed", 3, "--out", "out")["effect"]
    matched = genmatch.match_exact(
        genmatch.Sample(pd.read_csv("data.csv"), "treat", ["age", "educ"])
    )
    effect = genmatch.estimate(matched, "re78", method="subsampling", bias_adjust=False, seed=3)
    assert shown["se"] == pytest.approx(effect.se)
    assert as_json("rebuild", "out/run.json")["effect"] == shown


def test_a_design_from_outside_takes_the_options_that_are_its_fields(monkeypatch):
    @dataclass(frozen=True, kw_only=True, eq=False)
    class FirstRows(genmatch.Design):
        name = "first_rows"
        population: int

        def apply(self, sample):
            return genmatch.Match.of_units(
                sample, self, 1.0 * (np.arange(len(sample)) < self.population)
            )

        def describe(self, matched):
            return "We kept the first rows."

    monkeypatch.setitem(registry.DESIGNS, "first_rows", FirstRows)
    command = "run", *SOURCE, "--design", "first_rows"
    assert sum(as_json(*command, "--population", 40)["flow"]["matched"].values()) == 40
    assert "needs 'population'" in error_of(*command)
    assert "--stall does not apply" in error_of(*command, "--population", 40, "--stall", 3)


def test_cut_points_may_be_dates():
    assert values.bins(["a=2020-01-01,b=2020-01-01:2021-06-30,c=1:2,d=3"]) == {
        "a": ["2020-01-01"], "b": ["2020-01-01", "2021-06-30"], "c": [1, 2], "d": 3,
    }  # fmt: skip


def test_what_must_fail_does_so_before_the_search(monkeypatch):
    monkeypatch.setattr(genmatch, "search", raising(AssertionError("searched")))
    assert "cannot be written" in error_of(*SEARCH, "--out", "data.csv/out")
    assert "--variance-neighbors" in error_of(*SEARCH, "--no-replace", "--variance-neighbors", 1)
    DATA.assign(re78=DATA["re78"].mask(DATA.index == 0)).to_csv("data.csv", index=False)
    assert "missing for 1" in error_of(*SEARCH, "--out", "out")
    monkeypatch.setattr(storage.os, "fsync", raising(OSError(30, "Read-only file system")))
    assert "Read-only" in error_of(*SEARCH, "--out", "out")
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize(
    ("module", "name"),
    [(effects, "estimate_one"), (analysis, "score_within"), (delivery, "render")],
)
def test_the_matching_is_written_though_a_later_step_fails(module, name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, name, raising(ZeroDivisionError("planted")))
        result = invoke(*SEARCH, "--out", "out")
    assert (result.exit_code, "planted" in result.stderr) == (1, True)
    assert "Balance" in result.stdout
    assert len(json.loads(contents("out")["run.json"])["failed"]) == 1
    as_json("rebuild", "out/run.json", "--out", "again")
    assert contents("again")["matched.csv"] == contents("out")["matched.csv"]


def test_an_interrupted_search_is_marked_everywhere_and_not_scored(monkeypatch):
    search = genmatch.search
    monkeypatch.setattr(
        genmatch, "search", lambda *a, **k: replace(search(*a, **k), stop_reason="interrupted")
    )
    monkeypatch.setattr(analysis, "score_within", raising(AssertionError("scored")))
    result = invoke(*SEARCH, "--out", "out")
    assert result.exit_code == 0
    for text in (result.stdout, contents("out")["report.html"], contents("out")["run.json"]):
        assert "was interrupted" in text


def test_ctrl_c_elsewhere_is_one_line_and_leaves_no_folder(monkeypatch):
    monkeypatch.setattr(analysis, "score_within", raising(KeyboardInterrupt()))
    result = invoke("run", *SOURCE, "--design", "nearest", "--out", "out")
    assert (result.exit_code, result.stderr, os.listdir()) == (130, "Interrupted.\n", ["data.csv"])


def test_a_kernel_runs_though_its_cache_cannot_take_the_write():
    Path("summing.py").write_text(
        "import resource\n"
        "from genmatch_core.kernels import kernel\n"
        "add = kernel(lambda one, other: one + other)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
        "print(add(1, 2))\n"
    )
    assert python("summing.py").stdout == "3\n"


def test_a_moved_folder_rebuilds_and_so_does_its_rebuild(tmp_path):
    Path("study").mkdir()
    data = shutil.move("data.csv", tmp_path / "study")
    first = as_json("run", data, *SEARCH[2:], "--out", tmp_path / "study" / "out")
    assert str(tmp_path) not in contents("study/out")["run.json"]
    as_json("rebuild", "study/out/run.json", "--out", "study/again/deeper")
    shutil.move("study", "shared")
    assert as_json("rebuild", "shared/again/deeper/run.json")["effect"] == first["effect"]
    assert as_json("run", "shared/data.csv", *SEARCH[2:])["input"]["path"] == "shared/data.csv"
    first["input"]["path"] = str(tmp_path / "shared" / "data.csv")
    Path("absolute.json").write_text(json.dumps(first))
    assert as_json("rebuild", "absolute.json")["effect"] == first["effect"]


def test_weights_come_from_a_record_of_the_first_format():
    record = ROOT / "tests" / "data" / "format_1" / "run.json"
    command = "run", "--example", "lalonde", "--design", "nearest", "--weights-from", record
    assert as_json(*command)["metric_weights"] == json.loads(record.read_text())["metric_weights"]


def test_a_damaged_record_gives_a_message():
    stored = as_json(*SEARCH)
    for key in ("input", "options", "estimate_options", "gammas", "search", "sample", "design"):
        for damage in (7, [[1]], {"path": [1], "loss": 1}):
            Path("run.json").write_text(json.dumps(stored | {key: damage}))
            assert error_of("rebuild", "run.json").startswith("Error: ")


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_the_pairs_follow_exactly_from_the_compact_form_of_ties(estimand, monkeypatch):
    monkeypatch.setattr(exports, "MOST_TIED_PAIRS", 10)
    tied = DATA.assign(age=DATA["age"] > 24, educ=DATA["educ"] > 10, w=1 + DATA.index % 3)
    tied.to_csv("data.csv", index=False)
    options = "--sample-weights", "w", "--estimand", estimand
    as_json("run", *SOURCE, *options, "--design", "nearest", "--out", "out")
    assert "pairs.csv" not in contents("out")
    rows, links = pd.read_csv("out/matched.csv"), pd.read_csv("out/links.csv")
    share = rows["weight"] / rows.groupby("group")["weight"].transform("sum")
    found = {
        (rows["row"][one], rows["row"][other]): link.weight * share[one] * share[other]
        for link in links.itertuples()
        for one in rows.index[rows["group"] == link.treated_group]
        for other in rows.index[rows["group"] == link.control_group]
    }
    sample = genmatch.Sample(
        tied.set_axis(tied.index + 1), "treat", ["age", "educ"], sample_weights="w"
    )
    pairs = genmatch.match(sample, estimand=estimand).pairs
    assert found == pytest.approx(pairs.groupby(["treated", "control"])["weight"].sum().to_dict())
    scored = as_json("score", *SOURCE, *options, "--matched", "out/matched.csv")
    assert scored["value"] == pytest.approx(0, abs=1e-9)


def test_a_formula_that_starts_like_a_number_is_guarded():
    labels = pd.DataFrame({"label": ["+1+SUM(A1)", "=A1-", "-1.5", "-"]})
    assert exports.as_csv(labels, index=False).split() == [
        "label",
        "'+1+SUM(A1)",
        "'=A1-",
        "-1.5",
        "-",
    ]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("fitness", ["-c", "import genmatch"]),
        ("fitness", ["-c", "import frontier"]),
        ("frontier", ["-c", "import compare"]),
        ("compare", ["-m", "genmatch_cli", "run", "--example", "lalonde"]),
    ],
)
def test_a_users_file_with_a_packages_name_is_not_run(name, arguments):
    Path(f"{name}.py").write_text("print('ran')")
    result = python(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith(f"{name}.py hides genmatch's own package {name!r}. Rename it.\n")


@pytest.mark.parametrize(
    ("name", "imports"),
    [
        ("compare", "genmatch, compare"),
        ("compare", "compare, genmatch"),
        ("frontier", "genmatch, frontier"),
        ("fitness", "fitness, genmatch"),
    ],
)
def test_a_script_that_imports_the_package_of_its_own_name_is_told_to_rename_it(name, imports):
    Path(f"{name}.py").write_text(f"import {imports}; {name}.score")
    advice = f"{name}.py hides genmatch's own package {name!r}. Rename it.\n"
    assert python(f"{name}.py").stderr.endswith(advice)


def test_a_script_named_compare_may_import_genmatch():
    Path("compare.py").write_text("import genmatch; print('ran')")
    Path("frontier.py").write_text("print('ran too')")
    result = python("compare.py")
    (line,) = result.stderr.splitlines()
    assert (result.stdout, "frontier.py hides" in line) == ("ran\n", True)
