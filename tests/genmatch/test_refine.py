"""Refinement keeps its promises, as checked on the listed pairs by plain code."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import compare
import fitness
import genmatch
from genmatch.refinement.objective import Objective
from tests import plain
from tests.genmatch_cli.running import as_json
from tests.samples import covariates_of, lalonde, line, pair_set, random_frame

MEASURES = [*fitness.MEASURES, fitness.KS(aggregate="mean"), fitness.SMD(aggregate="max")]


def loss_of(matched, measure):
    """The measure on the listed pairs. The index labels are the rows' positions."""
    pairs, sample = matched.pairs, matched.sample
    listed = fitness.Matchings.from_pairs(
        np.array([0, len(pairs)]), *(np.array(pairs[name]) for name in pairs.columns)
    )
    covariates = sample.to_balance(matched.requested_estimand)
    return fitness.resolve(measure).bind(covariates)(listed)[0, 0]


def mean_distance(matched, frame):
    roots = np.sqrt(plain.squared_distances(frame[covariates_of(frame)]))
    pairs = matched.pairs
    return np.average(roots[pairs["treated"], pairs["control"]], weights=pairs["weight"])


def squares_gap(pairs):
    groups = (pairs.treated, pairs.treated_weights), (pairs.controls, pairs.control_weights)
    one, other = (np.average(values**2, axis=0, weights=weights) for values, weights in groups)
    return np.sort(np.abs(one - other))[::-1]


def squares_loss(matched, _=None):
    squares, treated = matched.sample.balance.values**2, matched.sample.treated
    one, other = (
        np.average(squares[own], axis=0, weights=matched.weights[own])
        for own in (treated, ~treated)
    )
    return np.abs(one - other).max()


@pytest.fixture
def few_trials(monkeypatch):
    monkeypatch.setattr("genmatch.refinement.trials.MOST_TRIALS", 300)


@pytest.mark.parametrize("seed", range(48))
def test_nothing_gets_worse_and_every_constraint_holds(seed, few_trials):
    generator = np.random.default_rng(seed)
    frame = random_frame(generator, 90, 3, tied=seed % 4 == 0)
    weights = "u" if generator.random() < 0.3 else None
    sample = genmatch.Sample(frame, "t", covariates_of(frame), sample_weights=weights)
    banned = generator.integers(0, 90, (200, 2))
    options = {
        "estimand": str(generator.choice(["ATT", "ATC", "ATE"])),
        "n_matches": int(generator.choice([1, 1, 2])),
        "replace": bool(generator.random() < 0.65),
    }
    is_constrained = generator.random() < 0.5
    if is_constrained:
        options |= {"exact": ["g"], "raw_caliper": {"u": 1.5}, "forbidden": banned.tolist()}
    measure, stretch = MEASURES[seed % len(MEASURES)], float(generator.choice([1, 1.1, 1.5]))
    measure, judge = (measure, loss_of) if seed < 36 else (squares_gap, squares_loss)
    start = genmatch.match(sample, **options)
    refined = genmatch.refine(start, measure, spread=False, max_stretch=stretch)

    assert judge(refined, measure) <= judge(start, measure) + 1e-9
    assert (np.array(refined.effective_sizes) >= np.array(start.effective_sizes) - 1e-9).all()
    assert mean_distance(refined, frame) <= stretch * mean_distance(start, frame) + 1e-9
    assert refined.dropped.equals(start.dropped)
    pairs = refined.pairs
    one, other = (frame.loc[pairs[end]].reset_index(drop=True) for end in ("treated", "control"))
    assert one["t"].all()
    assert not other["t"].any()
    if is_constrained:
        assert one["g"].equals(other["g"])
        assert ((one["u"] - other["u"]).abs() <= 1.5).all()
        made = set(map(frozenset, pairs[["treated", "control"]].to_numpy()))
        assert not made & set(map(frozenset, banned))
    if options["estimand"] != "ATE":
        seeks, serves = pairs.columns[:2] if options["estimand"] == "ATT" else pairs.columns[1::-1]
        before, after = (made.pairs.groupby(seeks) for made in (start, refined))
        pd.testing.assert_series_equal(after["weight"].sum(), before["weight"].sum())
        assert (after[serves].nunique() >= options["n_matches"]).all()
        assert options["replace"] or pairs[serves].is_unique


@pytest.mark.parametrize("spread", [True, False])
@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
@pytest.mark.parametrize(("measure", "share"), [("smd", 0.1), ("ks", 0.7), ("hellinger", 0.6)])
def test_balance_improves(spread, estimand, measure, share):
    frame = random_frame(np.random.default_rng(1), 250, 4, tied=False)
    start = genmatch.match(genmatch.Sample(frame, "t", covariates_of(frame)), estimand=estimand)
    assert loss_of(genmatch.refine(start, measure, spread=spread), measure) < share * loss_of(
        start, measure
    )


@pytest.mark.parametrize("spread", [True, False])
def test_a_users_function_is_improved_recorded_and_pickled(spread, monkeypatch):
    monkeypatch.setattr("genmatch.refinement.trials.MOST_TRIALS", 1_500)
    frame = random_frame(np.random.default_rng(1), 300, 4, tied=False)
    sample = genmatch.Sample(frame, "t", covariates_of(frame))
    result = genmatch.search(sample, lambda pairs: squares_gap(pairs), max_evaluations=20)
    refined = genmatch.refine(result, spread=spread)
    assert refined.design.spread == spread
    assert squares_loss(refined) < 0.5 * squares_loss(result.match)
    assert squares_loss(refined) < 0.5 * squares_loss(genmatch.refine(result, "smd", spread=spread))
    stored = json.loads(json.dumps(genmatch.record(refined)))
    for again in (genmatch.rebuild(stored, sample), pickle.loads(pickle.dumps(refined))):
        assert pair_set(again) == pair_set(refined)
        assert again.design == refined.design


def test_a_fitness_that_spreading_would_worsen_gets_swaps(few_trials):
    start = genmatch.match(lalonde())
    refined = genmatch.refine(start, lambda pairs: len(pairs.weights))
    assert not refined.design.spread
    assert pair_set(refined) == pair_set(start)


def test_the_one_swap_that_balances_is_found_unless_it_stretches_too_far():
    start = genmatch.match(genmatch.Sample(line([0, 10], [1, 11, -1.2, 7]), "t", ["x"]))
    assert pair_set(genmatch.refine(start, spread=False)) == {(0, 4, 1), (1, 3, 1)}
    assert pair_set(genmatch.refine(start, spread=False, max_stretch=1.09)) == pair_set(start)


@pytest.mark.parametrize("spread", [True, False])
@pytest.mark.parametrize("measure", ["smd", "ks", "hellinger"])
def test_row_order_is_irrelevant(spread, measure):
    data, names = genmatch.datasets.lalonde(), genmatch.datasets.LALONDE_COVARIATES
    one, other = (
        genmatch.refine(
            genmatch.match(genmatch.Sample(rows, "treat", names)), measure, spread=spread
        )
        for rows in (data, data.sample(frac=1, random_state=0))
    )
    assert pair_set(one) == pair_set(other)


def test_a_search_is_refined_on_its_own_measure_to_a_tenth():
    result = genmatch.search(lalonde(), max_evaluations=2_000)
    assert genmatch.refine(result, spread=False).balance()["smd"].abs().max() <= result.loss[0] / 10
    assert genmatch.refine(genmatch.search(lalonde(), "ks", max_evaluations=70)).design.measure == (
        fitness.KS()
    )


def test_imported_disjoint_pairs_stay_disjoint_and_reach_the_bound():
    sample = lalonde()
    start = genmatch.Match.from_pairs(sample, genmatch.match(sample, replace=False).pairs)
    refined = genmatch.refine(start)
    assert refined.pairs["control"].is_unique
    # Too few controls have a degree, so the best sample takes them all.
    treated, controls = (1 - sample.data.query(f"treat == {side}")["nodegr"] for side in (1, 0))
    shortfall = (treated.sum() - controls.sum()) / len(treated) / treated.std()
    assert loss_of(refined, "smd") == pytest.approx(shortfall)
    assert shortfall < loss_of(start, "smd")


def test_what_cannot_be_refined_is_refused():
    sample = lalonde()
    matched = genmatch.match(sample)
    own = genmatch.search(sample, lambda pairs: pairs.weights.max(), max_evaluations=2)
    stored = genmatch.rebuild(genmatch.record(own), sample)
    for refused, cause in (
        (lambda: genmatch.refine(genmatch.Match.from_weights(sample, matched.weights)), "weights"),
        (lambda: genmatch.refine(genmatch.match_full(sample)), "whole sets"),
        (lambda: genmatch.refine(stored), "of your own, which was not stored"),
        (lambda: genmatch.refine(matched, lambda pairs: np.nan), "NaN"),
        (lambda: genmatch.refine(matched, max_stretch=0.9), "at least 1"),
    ):
        with pytest.raises(genmatch.MatchingError, match=cause):
            refused()


@pytest.mark.usefixtures("no_figures")
def test_the_command_refines_by_default_and_rebuilds_both_matchings(tmp_path):
    run = "run", "--example", "lalonde", "--covariates", "age,educ,re74", "--max-evaluations", 70
    made = as_json(*run, "--exact", "married", "--out", tmp_path)
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    result = genmatch.search(sample, max_evaluations=70, exact=["married"])
    expected = [loss_of(matched, "smd") for matched in (result.match, genmatch.refine(result))]
    for shown in (made, as_json("rebuild", tmp_path / "run.json")):
        values = shown["unrefined_score"]["value"], shown["scores"][0]["value"]
        assert values == pytest.approx(expected, abs=1e-9)
        assert shown["search"]["n_evaluations"] == 70
    assert "before refining" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert as_json(*run, "--no-refine")["design"] == "genetic"


def test_comparisons_add_refined_solutions_and_keep_the_others():
    options = {"measures": ["smd"], "max_evaluations": 70, "n_jobs": 1}
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "black"])
    matches = compare.measures(sample, seeds=1, refine=True, **options).matches
    assert pair_set(matches["smd refined", 0]) == pair_set(genmatch.refine(matches["smd", 0]))
    plain_study, both = (
        compare.simulate(n=100, replications=2, refine=refine, **options).replications
        for refine in (False, True)
    )
    estimates = both.pivot(index="replication", columns="method", values="unadjusted")
    assert estimates["smd"].tolist() == plain_study.query("method == 'smd'")["unadjusted"].tolist()
    assert (estimates["smd"] != estimates["smd refined"]).all()


@pytest.mark.parametrize("spread", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_for_ate_the_group_that_is_further_from_everybody_gets_no_further(seed, spread):
    frame = random_frame(np.random.default_rng(seed), 30, 2, tied=False)
    x, t = frame[covariates_of(frame)].to_numpy(), frame["t"].to_numpy()
    sd = np.sqrt((x[t].var(axis=0, ddof=1) + x[~t].var(axis=0, ddof=1)) / 2)

    def largest_gap(matched):
        means = [np.average(x[own], axis=0, weights=matched.weights[own]) for own in (t, ~t)]
        return np.abs((means - x.mean(axis=0)) / sd).max()

    start = genmatch.match(genmatch.Sample(frame, "t", covariates_of(frame)), estimand="ATE")
    assert largest_gap(genmatch.refine(start, "smd", spread=spread)) <= largest_gap(start) + 1e-9


def test_for_ate_the_losses_are_the_gap_between_groups_and_the_worse_groups_gap():
    frame = random_frame(np.random.default_rng(0), 30, 1, tied=False)
    x, t, loads = (frame[name].to_numpy() for name in ("x0", "t", "u"))
    covariates = genmatch.Sample(frame, "t", ["x0"]).to_balance("ATE")
    objective = Objective((fitness.SMD(),), covariates, np.arange(30), np.ones(30))
    sd = np.sqrt((x[t].var(ddof=1) + x[~t].var(ddof=1)) / 2)
    gaps = [(np.average(x[own], weights=loads[own]) - x.mean()) / sd for own in (t, ~t)]
    assert np.ravel(objective.losses(objective.statistics(loads))) == pytest.approx(
        [abs(gaps[0] - gaps[1]), np.abs(gaps).max()]
    )
