"""Ctrl-C, full disks, limits and idle options, in searches and in simulations."""

import errno
import os
import signal
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import compare
import genmatch
from genmatch import DataError, MatchingWarning, OptionError, search
from genmatch.distance import stopping
from genmatch.distance.cuda import shortlister
from genmatch.evolution.plan import Plan
from genmatch.evolution.workers import plain_interrupts
from tests.samples import covariates_of, lalonde, pair_set, random_frame

SAMPLE = lalonde()
STUDY = {"design": "multivariate", "n": 100, "replications": 3, "max_evaluations": 20, "n_jobs": 1}


def gap(pairs):
    return abs(np.average(pairs.treated - pairs.controls, axis=0, weights=pairs.weights)).max()


def interrupting(at):
    calls = []

    def own(pairs):
        calls.append(gap(pairs))
        if len(calls) == at:
            raise KeyboardInterrupt
        return calls[-1]

    return own


def normal(n_rows, n_columns):
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.standard_normal((n_rows, n_columns))).add_prefix("x")
    return genmatch.Sample(data.assign(t=np.arange(n_rows) % 2), "t", list(data.columns))


@pytest.mark.parametrize(("at", "n_runs"), [(2, 1), (150, 2)])
def test_an_interrupted_restart_ends_them_all_and_says_so(at, n_runs):
    result = search(SAMPLE, interrupting(at), restarts=3, n_jobs=1, max_evaluations=100)
    assert (result.stop_reason, result.settings["restarts"]) == ("interrupted", n_runs)


@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_in_the_parent_alone_keeps_what_the_workers_had_found(tmp_path):
    parent, calls = os.getpid(), []

    def own(pairs):
        calls.append(None)
        if len(calls) == 200:
            try:
                (tmp_path / "sent").touch(exist_ok=False)
                os.kill(parent, signal.SIGINT)
            except FileExistsError:
                pass
        return float(abs(pairs.weights @ (pairs.treated - pairs.controls)).max())

    result = search(SAMPLE, own, restarts=2, n_jobs=2, max_evaluations=10**9, stall=None)
    assert result.stop_reason == "interrupted"
    assert result.n_evaluations >= 2


def test_a_losing_restart_that_ran_out_of_time_is_reported(monkeypatch):
    run, options = Plan.run, {"restarts": 2, "n_jobs": 1, "max_evaluations": 100}
    for late in (0, 1):

        def cut(plan, restart, *rest, late=late):
            whole = run(plan, restart, *rest)
            return whole._replace(stop_reason="time_limit") if restart == late else whole

        monkeypatch.setattr(Plan, "run", cut)
        assert search(SAMPLE, **options).stop_reason == "time_limit"


def test_an_interrupt_that_numba_wrapped_is_still_one():
    with pytest.raises(KeyboardInterrupt), plain_interrupts():
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()


def test_a_long_call_is_told_when_it_is_abandoned():
    flags, started, released = [], threading.Event(), threading.Event()

    def task(abandoned):
        flags.append(abandoned)
        started.set()
        released.wait()

    with pytest.raises(stopping.OutOfTimeError):
        stopping.stoppable(task, np.inf, started.is_set)
    released.set()
    assert flags[0].all()


@pytest.mark.parametrize(
    "options",
    [{"tie_tolerance": 3.0}, {"replace": False}, {"replace": False, "order": "optimal"}],
    ids=str,
)
def test_long_calls_and_counted_ties_give_the_same_pairs(options, monkeypatch):
    expected = pair_set(genmatch.match(SAMPLE, **options))
    monkeypatch.setattr(stopping, "LONG_WORK", 0)
    monkeypatch.setattr("genmatch.distance.neighbours.index.MOST_UNCOUNTED", 0)
    assert pair_set(genmatch.match(SAMPLE, **options)) == expected


def test_an_interrupted_study_resumes_to_the_clean_one(tmp_path):
    path = tmp_path / "study.jsonl"
    with pytest.raises(KeyboardInterrupt):
        compare.simulate(measures=[interrupting(35)], checkpoint=path, **STUDY)
    assert compare.Simulation.load(path).replications["replication"].tolist() == [0, 0]
    resumed = compare.simulate(measures=[interrupting(0)], checkpoint=path, **STUDY)
    clean = compare.simulate(measures=[interrupting(0)], **STUDY)
    pd.testing.assert_frame_equal(resumed.replications, clean.replications, check_exact=True)


def test_a_study_marks_searches_that_ran_out_of_time():
    with pytest.warns(MatchingWarning, match="cut 3 of the searches short"):
        study = compare.simulate(measures=["smd"], time_limit=0, **STUDY)
    assert study.replications["timed_out"].tolist() == [False, True] * 3


def test_a_damaged_study_names_its_fault(tmp_path):
    path = tmp_path / "study.jsonl"
    compare.simulate(measures=["smd"], checkpoint=path, **STUDY)
    whole = path.read_bytes()
    for contents, fault in (
        (b"", "inside its header"),
        (whole[:90], "inside its header"),
        (whole[:90] + b"\n", "damaged at line 1"),
        (whole + b"[]\n", "damaged at line 5"),
        (b"my thesis", "not a genmatch study"),
    ):
        path.write_bytes(contents)
        with pytest.raises(DataError, match=fault):
            compare.Simulation.load(path)


def test_a_checkpoint_that_is_cut_short_or_damaged_says_so(tmp_path):
    path = tmp_path / "search.npz"
    search(SAMPLE, max_evaluations=100, checkpoint=path)
    whole = path.read_bytes()
    for contents in (b"", whole[:20], whole[:-40], whole[:300] + b"?" + whole[301:]):
        path.write_bytes(contents)
        with pytest.raises(DataError, match="cut short or damaged"):
            search(SAMPLE, max_evaluations=100, checkpoint=path)


def test_an_unwritable_checkpoint_is_found_before_searching(tmp_path):
    (tmp_path / "file").touch()
    steps = []
    with pytest.raises(OptionError, match="cannot be written"):
        search(SAMPLE, checkpoint=tmp_path / "file" / "x", progress=lambda *one: steps.append(one))
    assert not steps


def test_a_full_disk_does_not_lose_the_result(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("genmatch.evolution.checkpoint.write_atomically", full)
    with pytest.warns(MatchingWarning, match="No space left"):
        result = search(SAMPLE, max_evaluations=300, checkpoint=tmp_path / "search.npz")
    assert result.loss == search(SAMPLE, max_evaluations=300).loss


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        (genmatch.match, {"n_matches": 9_000, "caliper": 9}, "90,000,000 pairs"),
        (search, {"n_matches": 9_000, "replace": False}, "90,000,000 pairs"),
        (search, {"population": 10**9, "max_evaluations": 10**9}, "candidates at once"),
    ],
)
def test_too_much_is_refused_before_it_is_allocated(design, options, message):
    sample = normal(20_000, 2)
    genmatch.match(SAMPLE, caliper=9)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        with pytest.raises(genmatch.MatchingError, match=message):
            design(sample, **options)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_too_many_ties_are_refused_and_a_users_fitness_is_named(monkeypatch):
    monkeypatch.setattr("genmatch.distance.neighbours.index.MOST_LINKS", 1000)
    with pytest.raises(DataError, match=r"Lower tie_tolerance.*sees every pair"):
        search(SAMPLE, gap, tie_tolerance=1e9)


def test_a_full_matrix_of_hundreds_of_columns_is_refused():
    with pytest.raises(OptionError, match="20,100 weights"):
        search(normal(300, 200), full_matrix=True)


@pytest.mark.parametrize(
    ("function", "options", "named"),
    [
        (search, {"full_matrix": "false"}, "full_matrix"),
        (search, {"progress": "no"}, "progress"),
        (search, {"basis": []}, "basis"),
        (search, {"checkpoint": True}, "checkpoint"),
        (search, {"n_jobs": 0}, "n_jobs"),
        (search, {"device": "cuda", "replace": False, "order": "optimal"}, "every pair"),
        (compare.simulate, {"populaton": 9}, "Did you mean 'population'"),
        (compare.simulate, {"estimate_options": {"levle": 0.9}}, "Did you mean 'level'"),
        (compare.simulate, {"estimate_options": {"level": 2}}, "level"),
        (compare.simulate, {"measures": [], "stall": 5}, "stall acts on a search"),
        (compare.simulate, {"measures": [], "baselines": []}, "both empty"),
        (compare.simulate, {"max_evaluations": 0}, "max_evaluations"),
        (compare.simulate, {"progress": "no"}, "progress"),
        (compare.simulate, {"design": []}, "design"),
    ],
)
def test_an_option_that_cannot_act_is_refused(function, options, named):
    with pytest.raises(OptionError, match=named):
        function(*([SAMPLE] if function is search else []), **options)


@pytest.mark.parametrize(
    ("platform", "capability", "lacking"),
    [("darwin", (9, 0), "Linux"), ("linux", (7, 5), "has 7.5"), ("linux", (8, 0), "C compiler")],
)
def test_what_the_gpu_lacks_is_named(platform, capability, lacking, monkeypatch):
    cuda = SimpleNamespace(is_available=lambda: True, get_device_capability=lambda: capability)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(shortlister, "find_spec", lambda name: True)
    monkeypatch.setattr(shortlister, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(OptionError, match=lacking):
        shortlister.require_gpu()


def test_pairs_that_memory_cannot_hold_are_refused(monkeypatch):
    monkeypatch.setattr("genmatch.distance.assignment.bipartite.BYTES_PER_EDGE", 2**44)
    with pytest.raises(DataError, match=r"48,099 pairs need about .* GB.*caliper"):
        genmatch.match_optimal(SAMPLE, forbidden=[(0, 200)])


def test_the_default_budget_falls_with_width_and_a_checkpoint_keeps_its_own(tmp_path):
    def budget(n_columns):
        frame = random_frame(np.random.default_rng(0), 3_000, n_columns, tied=False)
        sample = genmatch.Sample(frame, "t", covariates_of(frame))
        return search(sample, time_limit=0).settings["max_evaluations"]

    assert budget(10) > 1.5 * budget(80)
    first = search(SAMPLE, max_evaluations=150, checkpoint=tmp_path / "saved")
    resumed = search(SAMPLE, checkpoint=tmp_path / "saved")
    assert (resumed.settings["max_evaluations"], resumed.loss) == (150, first.loss)
