"""Default budgets count work. Time limits are tested on a clock that only its readers move."""

import signal
from itertools import count
from threading import Event, current_thread, main_thread

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import compare
import frontier
import genmatch
from benchmarks.data import synthetic
from frontier.distance.assignment import Assignments
from genmatch_core.budgets import Budget

SAMPLE = synthetic(400).sample()
SOLVERS = [
    ("smd", {}),
    ("ks", {}),
    ("hellinger", {}),
    ("energy", {}),
    ("ks", {"weighted": True}),
    ("ami", {"estimand": "SATT"}),
    ("pair_distance", {"replace": False}),
]


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.04)
    monkeypatch.setattr("compare.scoring.SCORE_WORK", 0.04)
    monkeypatch.setattr("frontier.distance.assignment.ALWAYS_SOLVED", 1)


@pytest.mark.parametrize(("name", "options"), SOLVERS)
def test_only_a_time_limit_reads_the_clock_and_it_ends_in_a_valid_bracket(
    name, options, monkeypatch
):
    monkeypatch.setattr("genmatch_core.budgets.perf_counter", None)
    settled = frontier.compute(SAMPLE, name, sizes=30, **options).table
    assert settled.equals(frontier.compute(SAMPLE, name, sizes=30, **options).table)

    clock = count(step=100)
    monkeypatch.setattr("genmatch_core.budgets.perf_counter", clock.__next__)
    curve = frontier.compute(SAMPLE, name, sizes=30, time_limit=1_000, **options)
    assert next(clock) < 3_000
    assert curve.table["lower"][30] <= settled["upper"][30] + 1e-9
    assert curve.table["upper"][30] >= settled["lower"][30] - 1e-9
    assert curve.match_at(30).effective_sizes[1] >= 30 - 1e-6


def test_a_default_score_never_reads_the_clock(monkeypatch, ax):
    monkeypatch.setattr("genmatch_core.budgets.perf_counter", None)
    score = compare.score(genmatch.match(SAMPLE), "ks")
    assert score.larger_size > score.size
    assert score.plot(ax).get_ylabel() == "largest ks"


def test_a_limit_too_short_for_any_bracket_is_refused_before_any_distance(monkeypatch):
    monkeypatch.setattr("frontier.optimised.energy.mean_distances", None)
    with pytest.raises(genmatch.OptionError, match="before it has any bracket") as refusal:
        frontier.compute(synthetic(50_000).sample(), "energy", time_limit=1)
    assert refusal.value.option == "time_limit"


@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_is_heard_while_highs_is_busy(monkeypatch):
    released, spend = Event(), Budget.spend

    def press_ctrl_c(budget, operations):
        spend(budget, operations)
        if current_thread() is not main_thread() and not released.is_set():
            signal.pthread_kill(main_thread().ident, signal.SIGINT)
            released.wait()

    monkeypatch.setattr(Budget, "spend", press_ctrl_c)
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 1)
    try:
        with pytest.raises(KeyboardInterrupt):
            frontier.compute(SAMPLE, "ks", sizes=12)
    finally:
        released.set()


@pytest.mark.parametrize("seed", range(10))
def test_the_assignment_equals_scipys(seed):
    generator = np.random.default_rng(seed)
    costs, n_pairs = generator.random((30, 30 + seed)).round(1 + seed % 2 * 9), 30 - 3 * seed
    rows, columns = Assignments(costs).of_size(n_pairs, Budget.of(None, 0))
    padded = np.hstack([costs, np.full((30, 30 - n_pairs), -1.0)])
    assert len(set(columns)) == n_pairs
    assert costs[rows, columns].sum() == pytest.approx(
        padded[linear_sum_assignment(padded)].sum() + 30 - n_pairs
    )
