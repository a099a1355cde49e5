"""Measures from outside the packages, and frontier samples as designs."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize

import compare
import fitness
import frontier
import genmatch
from frontier.measures.registry import REGISTERED
from genmatch import OptionError
from tests.samples import random_frame

FRAME = random_frame(np.random.default_rng(3), 60, 2, tied=False)
SAMPLE = genmatch.Sample(FRAME, "t", ["x0", "x1"])
X, T = FRAME[["x0", "x1"]].to_numpy(), FRAME["t"].to_numpy()
N_CONTROLS = int((~T).sum())


@dataclass(frozen=True, kw_only=True)
class Powers(frontier.FrontierMeasure):
    name = "powers"
    highest: int = 2

    def moments(self, sample):
        return np.hstack([sample.balance.values**power for power in range(1, self.highest + 1)])


class SquaredGaps(frontier.FrontierMeasure):
    name = "squared_gaps"

    def loss(self, sample, target, weights):
        gaps = (weights - target) @ sample.balance.values
        return gaps @ gaps, 2 * sample.balance.values @ gaps


class FirstOnly(fitness.KS):
    name = "ks"

    def statistic(self, covariates):
        of_all = super().statistic(covariates)
        return lambda matchings: of_all(matchings)[:, :1]


@pytest.fixture(autouse=True)
def registered(monkeypatch, no_figures, few_rounds):
    for work in ("analysis.SCORE_WORK", "scoring.SCORE_WORK"):
        monkeypatch.setattr(f"compare.{work}", 0.02)
    monkeypatch.setattr("genmatch.refinement.trials.MOST_TRIALS", 300)
    before = dict(REGISTERED)
    frontier.register_measure(Powers)
    frontier.register_measure(SquaredGaps)
    yield
    REGISTERED.clear()
    REGISTERED.update(before)


def by_scipy(columns, size, squared):
    """The least t over (weights, t), where t bounds each gap or their sum of squares."""

    def room(point):
        gaps = point[:-1] @ columns[~T] - columns[T].mean(axis=0)
        return point[-1] - (gaps @ gaps if squared else np.append(gaps, -gaps))

    return optimize.minimize(
        lambda point: point[-1],
        np.append(np.full(N_CONTROLS, 1 / N_CONTROLS), 10),
        method="SLSQP",
        bounds=[(0, None)] * (N_CONTROLS + 1),
        constraints=[
            {"type": "eq", "fun": lambda point: point[:-1].sum() - 1},
            {"type": "ineq", "fun": lambda point: 1 - size * point[:-1] @ point[:-1]},
            {"type": "ineq", "fun": room},
        ],
        options={"ftol": 1e-12, "maxiter": 500},
    ).fun


def rebuilt(matched):
    return genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), matched.sample)


@pytest.mark.parametrize(
    ("measure", "columns", "squared"),
    [(Powers(highest=3), np.c_[X, X**2, X**3], False), ("squared_gaps", X, True)],
)
def test_an_own_measure_goes_from_its_frontier_to_the_report(measure, columns, squared, tmp_path):
    size = 0.98 * N_CONTROLS
    curve = frontier.compute(SAMPLE, measure, weighted=True, sizes=size)
    truth, matched = by_scipy(columns, size, squared), curve.match_at(size)
    assert truth > 1e-3
    assert curve.table.iloc[0, :2].tolist() == pytest.approx([truth, truth], rel=1e-4)
    assert compare.score(matched).value == pytest.approx(truth, rel=1e-4)

    y, weights = FRAME["y"].to_numpy(), matched.unit_weights
    assert genmatch.estimate(matched, "y", bias_adjust=False).estimate == pytest.approx(
        y[T].mean() - np.average(y[~T], weights=weights[~T])
    )
    compare.report(matched, tmp_path / "report.html", outcome="y")
    assert "We weighted the controls to minimise" in (tmp_path / "report.html").read_text()
    del REGISTERED[matched.design.measure]
    assert rebuilt(matched).unit_weights.tolist() == weights.tolist()


@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
@pytest.mark.parametrize("measure", [Powers(highest=3), "squared_gaps", "energy", "l2"], ids=str)
def test_a_frontier_measure_is_searched_refined_and_scored(measure, estimand):
    result = genmatch.search(SAMPLE, measure, estimand=estimand, max_evaluations=20)
    assert compare.score(result).value == pytest.approx(result.loss[0])
    refined = genmatch.refine(result)
    assert compare.score(refined).value <= result.loss[0] * (1 if measure == "l2" else 0.9) + 1e-12
    assert rebuilt(refined).pairs.equals(refined.pairs)


def test_a_rebuilt_refinement_on_a_users_measure_is_reported(tmp_path):
    refined = genmatch.refine(genmatch.search(SAMPLE, "powers", max_evaluations=20))
    for matched in (refined, rebuilt(refined)):
        compare.report(matched, tmp_path / "report.html")
        assert "did not raise the loss powers" in (tmp_path / "report.html").read_text()
    with pytest.raises(OptionError, match="ami has neither moments nor a loss"):
        genmatch.search(SAMPLE, "ami")


def test_a_bound_above_a_feasible_value_raises():
    @frontier.register_measure
    class Mismeasured(REGISTERED["ks"]):
        name = "mismeasured"
        fitness = FirstOnly

        def value(self, scope, matched):
            return super().value(scope, matched) / 2

    for weighted in (False, True):
        with pytest.raises(RuntimeError, match="exceeds the feasible value"):
            frontier.compute(SAMPLE, "mismeasured", weighted=weighted, sizes=N_CONTROLS - 1)


def test_a_subclass_has_no_frontier_but_its_search_is_scored_and_reported(tmp_path):
    result = genmatch.search(SAMPLE, FirstOnly(), max_evaluations=50)
    with pytest.raises(OptionError, match="FirstOnly has no frontier"):
        compare.score(result, FirstOnly())
    with pytest.raises(OptionError, match="FirstOnly has no frontier"):
        frontier.compute(SAMPLE, FirstOnly())
    score, table = compare.score(result), result.match.balance()
    assert score.value == pytest.approx(table["smd"].abs().max())
    assert "has no frontier, so smd is scored" in score.notes[0]
    assert compare.score(result, "ks").value == pytest.approx(table["ks"].max())
    compare.report(result, tmp_path / "report.html")
    assert rebuilt(result.match).pairs.equals(result.match.pairs)


@pytest.mark.parametrize(
    ("name", "options", "size", "words"),
    [
        ("ami", {"metric_weights": {"x0": 4}}, 30, "pruned units of both groups"),
        ("ami", {"trim": True}, 12, "outside the overlap set"),
        ("pair_distance", {}, 9, "pruned units of both groups"),
        ("pair_distance", {"replace": False}, 9, "chose disjoint pairs"),
        ("l1", {"bins": {"x0": [0.0], "x1": 2}, "estimand": "SATC"}, 9, "pruned the treated"),
        (fitness.KS(aggregate="mean"), {"weighted": True}, 17.5, "weighted the controls"),
    ],
)
def test_a_sample_is_described_rebuilt_and_repeated(name, options, size, words):
    matched = frontier.compute(SAMPLE, name, sizes=size, **options).match_at(size)
    assert (matched.design.size, matched.design.weighted) == (size, "weighted" in options)
    assert words in matched.design.describe(matched)
    again = rebuilt(matched)
    assert again.design == matched.design
    assert genmatch.rematch(again, SAMPLE).unit_weights == pytest.approx(matched.unit_weights)


def test_another_sample_keeps_the_same_share():
    matched = frontier.compute(SAMPLE, "ami").match_at(40)
    half = genmatch.rematch(matched, genmatch.Sample(FRAME[::2], "t", ["x0", "x1"]))
    assert half.n_treated + half.n_controls == 20


def test_the_best_sample_for_some_of_the_treated_is_rebuilt_but_not_repeated():
    matched = genmatch.Match.from_pairs(SAMPLE, genmatch.match(SAMPLE, caliper=0.4).pairs)
    best = compare.score(matched, "smd").best
    assert best is not matched
    assert rebuilt(best).weights.equals(best.weights)
    with pytest.raises(OptionError, match="that another matching kept"):
        genmatch.estimate(best, "y", method="subsampling")


def test_a_record_holds_the_constraints_that_a_sample_kept():
    best = compare.score(genmatch.match(SAMPLE, common_support=True), "smd").best
    assert best.design.name == "frontier"
    assert rebuilt(best).design.options.common_support
