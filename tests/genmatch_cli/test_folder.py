"""A folder of results: only ours are replaced, by one writer at a time, all or none."""

import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock

import genmatch
from genmatch_cli.files import folder
from genmatch_cli.files.folder import DRAFT, LOCK, MANIFEST, Folder
from genmatch_cli.options import OutputOptions
from tests.genmatch_cli.running import as_json, error_of, invoke

DATA = genmatch.datasets.lalonde()[::8].reset_index(drop=True)
SOURCE = "data.csv", "--treatment", "treat", "--covariates", "age,educ"
RUN = "run", *SOURCE, "--design", "nearest", "--out", "out"
SEVERAL = "--outcome", "re78,re75", "--no-bias-adjust"
SIMULATE = "simulate", *SOURCE, "--replications", 2, "--measures", "smd", "--n-jobs", 1
NAMES = ("score.json", "a", "b", "c")
OLD = {"score.json": "old", "a": "old", "b": "old"}
NEW = {"score.json": "new", "b": "new", "c": "new"}


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch, small_budgets, no_scores, no_figures):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)


def contents(path):
    return {
        file.name: file.read_text("latin-1")
        for file in Path(path).iterdir()
        if file.is_file() and file.name[0] != "."
    }


def opened(path, overwrite=True):
    return Folder(OutputOptions(out=Path(path), overwrite=overwrite), NAMES)


@pytest.mark.parametrize("has_manifest", [True, False], ids=["now", "as 0.2.0 left it"])
def test_a_users_own_files_stay_where_they_are(has_manifest):
    as_json(*RUN)
    mine = {"effects.csv": "mine", "survival.png": "mine"}
    for name, text in mine.items():
        Path("out", name).write_text(text)
    if not has_manifest:
        Path("out", MANIFEST).unlink()
    as_json(*RUN, "--overwrite", "--n-matches", 2)
    before = contents("out")
    assert mine.items() <= before.items()
    assert json.loads(before["run.json"])["options"]["n_matches"] == 2
    assert "effects.csv, which genmatch did not write" in error_of(*RUN, "--overwrite", *SEVERAL)
    assert contents("out") == before


def test_a_record_that_is_not_ours_vouches_for_nothing():
    Path("out").mkdir()
    Path("out/run.json").write_text('{"mine": 1}')
    assert "run.json, which genmatch did not write" in error_of(*RUN, "--overwrite")


def test_earlier_results_go_but_an_edited_one_is_kept():
    as_json(*RUN, *SEVERAL)
    assert "or pass --overwrite" in error_of(*RUN)
    Path("out/balance.md").write_text("my notes")
    result = invoke(*RUN, "--overwrite")
    assert (result.exit_code, "earlier-1: 'balance.md'" in result.stderr) == (0, True)
    assert contents("out/earlier-1") == {"balance.md": "my notes"}
    assert "effects.csv" not in contents("out")
    assert "SMD" in contents("out")["balance.md"]


def test_results_without_a_manifest_are_kept_unless_they_are_written_again():
    as_json(*RUN, *SEVERAL)
    Path("out", MANIFEST).unlink()
    before = contents("out")
    as_json(*RUN, "--overwrite")
    assert "effects.csv" not in contents("out")
    assert contents("out") | contents("out/earlier-1") == before


def test_a_run_leaves_a_simulation_in_its_folder_alone():
    as_json(*SIMULATE, "--max-evaluations", 64, "--out", "out")
    as_json(*SIMULATE, "--max-evaluations", 70, "--out", "out", "--overwrite")
    before = contents("out")
    as_json(*RUN)
    as_json(*RUN, "--overwrite", "--n-matches", 2)
    assert before.items() < contents("out").items()
    assert not Path("out/earlier-1").exists()


def test_writers_that_finish_together_leave_one_whole_result():
    def write(number):
        opened("out").write(dict.fromkeys(NAMES[: 2 + number % 3], str(number)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    (number,) = set(contents("out").values())
    assert set(os.listdir("out")) - {LOCK} == {*NAMES[: 2 + int(number) % 3], MANIFEST}


def test_the_second_of_two_runs_into_an_empty_folder_is_refused():
    first, second = opened("out", overwrite=False), opened("out", overwrite=False)
    first.write(OLD)
    with pytest.raises(genmatch.OptionError, match="already holds"):
        second.write(NEW)
    assert contents("out") == OLD


@pytest.mark.parametrize("command", [RUN, (*SIMULATE, "--out", "out")], ids=["run", "simulate"])
def test_a_folder_that_stays_locked_is_refused(command, monkeypatch):
    monkeypatch.setattr(folder, "MOST_WAIT", 0)
    Path("out").mkdir()
    with FileLock(Path("out", LOCK)):
        result = invoke(*command)
    assert (result.exit_code, contents("out")) == (1, {})
    assert "Another command is writing to out" in result.stderr


@pytest.mark.parametrize("held", ["matched.csv", "report.html", "run.json"])
def test_a_result_that_cannot_be_replaced_leaves_all_of_the_old(held, monkeypatch):
    as_json(*RUN)
    before, replace = contents("out"), os.replace

    def unless_held(source, target):
        if Path("out", held) in (Path(source), Path(target)):
            raise PermissionError(13, "The file is in use", str(source), None, str(target))
        replace(source, target)

    monkeypatch.setattr(os, "replace", unless_held)
    result = invoke(*RUN, "--overwrite", "--n-matches", 2)
    assert (result.exit_code, contents("out")) == (1, before)
    assert f"The file is in use ({held}). The folder is as it was." in result.stderr


@pytest.mark.parametrize(
    "command",
    [RUN[:-2], ("frontier", *SOURCE, "--measure", "l1"), (*SIMULATE, "--max-evaluations", 64)],
    ids=lambda command: command[0],
)
def test_a_full_disk_keeps_the_old_results_and_prints_the_new(command, monkeypatch):
    as_json(*command, "--out", "out")
    before, fsync = contents("out"), os.fsync

    def holds_one_file(descriptor):
        if len(list(Path("out", DRAFT).glob("new/*"))) > 1:
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", holds_one_file)
    result = invoke(*command, "--covariates", "re75", "--out", "out", "--overwrite", "--json")
    assert (result.exit_code, "No space" in result.stderr) == (1, True)
    assert json.loads(result.stdout)
    assert contents("out") == before


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_write_that_stops_at_any_step_leaves_all_of_the_old_or_all_of_the_new(
    is_killed, monkeypatch
):
    def stopping_at(last, steps, function):
        def step(*arguments, **keywords):
            # After a kill no step runs, not even to tidy up.
            if (count := next(steps)) == last or (is_killed and count > last):
                raise KeyboardInterrupt
            return function(*arguments, **keywords)

        return step

    monkeypatch.setattr(os, "fsync", lambda _: None)
    seen = []
    for last in range(45):
        out, steps = str(last), itertools.count()
        opened(out).write(OLD)
        writer = opened(out)
        with writer.locked(), monkeypatch.context() as patch:
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(os, name, stopping_at(last, steps, getattr(os, name)))
            try:
                writer.write(NEW)
            except KeyboardInterrupt:
                seen.append(None)
        left = contents(out)
        assert len(set(left.values())) <= 1
        assert left in (OLD, NEW) or (is_killed and "score.json" not in left)
        later = opened(out)
        if seen and seen[-1] is None:
            seen[-1] = contents(out)
        later.write(NEW)
        assert (contents(out), set(os.listdir(out)) - {LOCK}) == (NEW, {*NEW, MANIFEST})
    assert seen == [OLD] * seen.count(OLD) + [NEW] * seen.count(NEW)
    assert (seen[0], seen[-1], len(seen) < 45) == (OLD, NEW, True)


@pytest.mark.parametrize("arms", [(), ("--arms",)], ids=["two groups", "arms"])
def test_ctrl_c_while_refining_changes_nothing(arms, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    as_json(*RUN)
    before = contents("out")
    monkeypatch.setattr(genmatch, "refine", interrupted)
    monkeypatch.setattr(genmatch.MatchedArms, "refine", interrupted)
    result = invoke("run", *SOURCE, *arms, "--max-evaluations", 64, "--out", "out", "--overwrite")
    assert (result.exit_code, contents("out")) == (130, before)
