"""Propensity matching without replacement, and what a short script has to load."""

import os
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root

import genmatch
from genmatch.designs import propensity
from genmatch.distance.line import pairs_on_line
from genmatch.distance.problem import Problem
from genmatch_core import compiling


def case(seed):
    generator = np.random.default_rng(seed)
    values = generator.standard_normal((150, 1 + seed % 3))
    frame = pd.DataFrame(values.round() if seed % 2 else values).add_prefix("x")
    covariates = list(frame)
    frame["t"] = values[:, 0] + generator.logistic(size=150) > generator.uniform(-1, 1.5)
    frame["g"], frame["w"] = generator.integers(0, 3, 150), generator.uniform(1, 2, 150)
    choices = {
        "estimand": ["ATT", "ATC", "ATE"],
        "caliper": [None, 0.1, 0.5, {"x0": 1}],
        "raw_caliper": [None, None, 0.05],
        "exact": [None, "g"],
        "common_support": [False, True],
        "seed": [0, 1],
    }
    options = {name: some[generator.integers(len(some))] for name, some in choices.items()}
    weights = "w" if seed % 5 == 0 else None
    return genmatch.Sample(frame, "t", covariates, sample_weights=weights, propensity=True), options


@pytest.mark.parametrize(
    ("seed", "order"),
    [*product(range(60), ["closest"]), *product(range(25), ["largest", "data"])],
)
def test_the_line_gives_the_general_matchers_result(seed, order, monkeypatch):
    sample, options = case(seed)
    options["order"] = order
    quick = genmatch.match_propensity(sample, replace=False, **options)
    monkeypatch.setattr(propensity, "pairs_on_line", lambda problem, scores: None)
    general = genmatch.match_propensity(sample, replace=False, **options)
    pd.testing.assert_frame_equal(quick.pairs, general.pairs)
    pd.testing.assert_series_equal(quick.reasons, general.reasons)
    pd.testing.assert_series_equal(quick.weights, general.weights)


@pytest.mark.parametrize(
    ("scores", "partners"),
    [
        ([0.2, 0.3, 0.41, 0.9], [0]),
        ([0.19, 0.3, 0.4, 0.9], [2]),
        ([0.2, 0.3, 0.4, 0.9], None),
        ([0.0, 0.3, 0.4, 0.4 + 1e-16], None),
    ],
)
@pytest.mark.parametrize("order", ["closest", "data"])
def test_gaps_equal_up_to_rounding_are_left_to_the_general_matcher(scores, partners, order):
    sample = genmatch.Sample(pd.DataFrame({"x": range(4), "t": [0, 1, 0, 0]}), "t", ["x"])
    pairs = pairs_on_line(
        Problem(sample, genmatch.MatchOptions(replace=False, order=order)), np.array(scores)
    )
    assert (pairs and pairs[1].tolist()) == partners


def test_the_logit_solves_the_weighted_score_equations():
    sample, _ = case(20)
    terms = np.column_stack([sample.covariates.values, np.ones(len(sample))])

    def scores(slopes):
        return 1 / (1 + np.exp(-terms @ slopes))

    solved = root(
        lambda slopes: sample.weights * (sample.treated - scores(slopes)) @ terms, [0] * 4
    )
    assert sample.propensity == pytest.approx(scores(solved.x), abs=1e-9)


def test_a_short_script_does_without_numba_and_gets_the_compiled_result():
    script = (
        "import sys, genmatch\n"
        "data = genmatch.datasets.lalonde()\n"
        "sample = genmatch.Sample(data, 'treat', genmatch.datasets.LALONDE_COVARIATES)\n"
        "plain = genmatch.match_propensity(sample, replace=False).balance()\n"
        "print(sorted({'numba', 'deap', 'scipy.optimize'} & set(sys.modules)))\n"
        "import numba\n"
        "print(genmatch.match_propensity(sample, replace=False).balance().equals(plain))\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment
    )
    assert done.stdout == "[]\nTrue\n"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compiling_is_announced_once_and_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(compiling.FunctionCache, "load_overload", lambda *_: None)
    monkeypatch.setattr(compiling.FunctionCache, "save_overload", lambda *_: None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    compiling._explain_the_wait.cache_clear()
    double = compiling.dispatcher(lambda value: 2 * value, {})
    assert (double(1), double(1.5)) == (2, 3)
    assert capsys.readouterr().err.count("is compiling") == is_terminal
