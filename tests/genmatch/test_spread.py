"""Spreading solves its program, keeps its promises, and works with everything that takes pairs."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit

import compare
import fitness
import genmatch
from genmatch.distance.across import AcrossGroups
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.refinement.confounding import confounding_score
from genmatch.refinement.shares import Program, solve
from genmatch.refinement.spreading import near_links
from tests.genmatch.test_refine import MEASURES, loss_of, mean_distance
from tests.genmatch_cli.running import as_json, invoke
from tests.samples import covariates_of, lalonde, line, random_frame

RUN = "run", "--example", "lalonde", "--covariates", "age,educ,re74", "--max-evaluations", 70


@pytest.mark.parametrize("seed", range(6))
def test_the_dual_solver_finds_the_minimum_that_scipy_finds_in_the_primal(seed):
    generator = np.random.default_rng(seed)
    n_links = generator.integers(1, 6, 6)
    rows = np.repeat(np.arange(6), n_links)
    partners = np.concatenate([generator.permutation(7)[:n] for n in n_links])
    costs, weights = generator.exponential(size=len(rows)), generator.uniform(0.3, 3, 6)
    capacities = generator.uniform(0.5, 3, 7)
    features = (3.0 ** (seed % 3 - 1) * generator.normal(size=(7, 3))).astype(np.float32)

    def objective(shares):
        loads = np.bincount(partners, weights[rows] * shares, 7)
        of_links = weights[rows] @ (costs * shares + 0.3 * shares**2 / capacities[partners])
        return of_links + (loads**2 / capacities).sum() / 2 + ((loads @ features) ** 2).sum() / 2

    expected = optimize.minimize(
        lambda shares: objective(shares) / 100, 1 / n_links[rows], jac="3-point", method="SLSQP",
        bounds=[(0, 1)] * len(rows), options={"ftol": 1e-15, "maxiter": 500},
        constraints={"type": "eq", "fun": lambda shares: np.bincount(rows, shares) - 1},
    ).x  # fmt: skip
    starts = np.append(0, n_links.cumsum())
    shares = solve(Program(starts, partners, costs, weights, capacities, features, 0.6))
    assert shares == pytest.approx(expected, abs=1e-4)
    assert (shares == 0).any()


@pytest.mark.parametrize("seed", range(36))
def test_every_constraint_and_focal_unit_is_kept_and_the_record_rebuilds(seed):
    generator = np.random.default_rng(seed)
    frame = random_frame(generator, 140, 3, tied=seed % 4 == 0)
    frame["kind"] = generator.integers(0, 4, len(frame))
    weights = "u" if seed % 5 < 2 else None
    sample = genmatch.Sample(frame, "t", covariates_of(frame), sample_weights=weights)
    banned = generator.integers(0, 140, (400, 2))
    rules = {
        "exact": ["g"],
        "raw_caliper": {"u": (-1, 2)},
        "differ": ["kind"],
        "forbidden": banned.tolist(),
        "common_support": ["x0"],
    }
    rules = {name: rule for name, rule in rules.items() if generator.random() < 0.4}
    estimand = str(generator.choice(["ATT", "ATC", "ATE"]))
    measure, stretch = MEASURES[seed % len(MEASURES)], [None, None, 1.3][generator.integers(3)]
    start = genmatch.match(sample, estimand=estimand, **rules)
    refined = genmatch.refine(start, measure, max_stretch=stretch)

    assert refined.design.spread
    assert len(refined.pairs) > len(start.pairs)
    assert refined.dropped.equals(start.dropped)
    assert refined.pairing.as_seeker == pytest.approx(start.pairing.as_seeker)
    if weights is None:
        assert loss_of(refined, measure) <= loss_of(start, measure) + 1e-9
    if stretch and "common_support" not in rules:
        assert mean_distance(refined, frame) <= stretch * mean_distance(start, frame)
    seekers, partners, _ = refined.pairing.unit_pairs()
    seeking, matched = (frame.loc[units].reset_index(drop=True) for units in (seekers, partners))
    signed = refined.weights * np.where(frame["t"], 1, -1)
    holds = {
        "exact": seeking["g"].equals(matched["g"])
        and np.allclose(signed.groupby(frame["g"]).sum(), 0),
        "raw_caliper": (matched["u"] - seeking["u"]).between(-1, 2).all(),
        "differ": (seeking["kind"] != matched["kind"]).all(),
        "forbidden": not {*map(frozenset, np.c_[seekers, partners])} & {*map(frozenset, banned)},
        "common_support": not refined.weights[
            start.dropped.query("reason.str.contains('support')").index
        ].any(),
    }
    assert (seeking["t"] != matched["t"]).all()
    assert [name for name in rules if not holds[name]] == []

    rebuilt = genmatch.rebuild(json.loads(json.dumps(genmatch.record(refined))), sample)
    assert rebuilt.design == refined.design
    assert rebuilt.pairs.equals(refined.pairs)
    assert rebuilt.weights.equals(refined.weights)


def test_it_balances_with_far_more_controls_in_a_small_record():
    result = genmatch.search(lalonde(), max_evaluations=300)
    spread, swapped = (genmatch.refine(result, spread=spread) for spread in (True, False))
    assert spread.effective_sizes[1] > 1.6 * swapped.effective_sizes[1]
    assert spread.balance()["smd"].abs().max() < 0.01
    assert spread.balance()["ks"].max() < swapped.balance()["ks"].max()
    assert (spread.weights[spread.sample.treated] == 1).all()
    assert len(json.dumps(genmatch.record(spread))) < 20_000
    assert compare.score(spread).advice.startswith("Keep this matching")
    assert "sharing each unit's weight" in spread.design.describe(spread)


def test_the_seed_of_the_search_hardly_moves_the_effect():
    results = [genmatch.search(lalonde(), max_evaluations=500, seed=seed) for seed in range(5)]
    effects = [
        genmatch.estimate(genmatch.refine(one), "re78", bias_adjust=False) for one in results
    ]
    assert np.std([effect.estimate for effect in effects], ddof=1) < effects[0].se / 10


@pytest.mark.parametrize("measure", ["ks", "hellinger"])
def test_a_chosen_measure_closes_most_of_the_gap_to_the_frontier(measure, monkeypatch):
    monkeypatch.setattr("compare.scoring.SCORE_WORK", 0.2)
    result = genmatch.search(lalonde(), measure, max_evaluations=1_000)
    before, after = compare.score(result), compare.score(genmatch.refine(result))
    assert after.size > before.size
    assert after.value - after.lower <= 0.4 * (before.value - before.lower)


def test_units_that_tie_for_the_end_of_a_list_are_all_left_out():
    """The controls stand in pairs at ±k, so that the 100th and the 101st are equally far."""
    frame = line([0], [0.3, *np.outer(np.arange(1, 70), [1, -1]).ravel()])
    start = genmatch.match(genmatch.Sample(frame, "t", ["x"]))
    problem = Problem(start.sample, start.design.options)
    space = Space.of(problem.cell_values, start.metric.transform)
    links, _ = near_links(
        AcrossGroups(problem, space, np.unique(start.pairing.seekers)), start.pairing, 100
    )
    assert sorted(frame["x"][links.partners]) == sorted([0.3, *range(-49, 0), *range(1, 50)])


def test_many_identical_units_are_spread_as_well():
    generator = np.random.default_rng(0)
    frame = line(list(generator.integers(0, 5, 3_000)), list(generator.normal(2, 2, 600)))
    start = genmatch.match(genmatch.Sample(frame, "t", ["x"]))
    refined = genmatch.refine(start)
    assert refined.design.spread
    assert refined.effective_sizes[1] > 5 * start.effective_sizes[1]


def test_a_unit_with_many_exact_matches_keeps_to_them():
    frame = line([0] * 5 + [2.5] * 5, [0] * 150 + list(np.linspace(1, 3.8, 40)))
    pairs = genmatch.refine(genmatch.match(genmatch.Sample(frame, "t", ["x"]))).pairs
    x = frame["x"].to_numpy()
    by_value = pd.Series(x[pairs["control"]]).groupby(x[pairs["treated"]]).nunique()
    assert by_value[0] == 1
    assert by_value[2.5] > 10


@pytest.mark.parametrize("caliper", [None, 0.01])
def test_matches_count_for_their_own_weights_where_sampling_follows_the_outcome(caliper):
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, 16_000))
    t = generator.random(len(x)) < expit(0.5 * x - 1)
    chance = np.where(t | (noise < 0), 0.1, 0.4)
    frame = pd.DataFrame({"x": x, "t": t, "noise": noise, "w": 1 / chance})
    frame = frame[generator.random(len(x)) < chance]
    sample = genmatch.Sample(frame, "t", ["x"], sample_weights="w")
    refined = genmatch.refine(genmatch.match(sample, caliper=caliper))
    controls = frame[~frame["t"]]
    assert refined.design.spread
    assert controls["noise"].mean() > 0.4
    assert abs(np.average(controls["noise"], weights=refined.weights[controls.index])) < 0.08


@pytest.mark.parametrize("is_whole", [True, False])
def test_declared_clusters_are_used_so_that_their_shared_noise_cancels(is_whole):
    generator = np.random.default_rng(0)
    school = np.repeat(np.arange(30), generator.integers(5, 30, 30))
    pull = generator.normal(size=30)[school]
    frame = pd.DataFrame(generator.normal(size=(len(school), 2)), columns=["a", "b"]).assign(
        school=school, t=pull + (not is_whole) * generator.normal(size=len(school)) > 0.5
    )

    def variance(**options):
        sample = genmatch.Sample(frame, "t", ["a", "b"], **options)
        weights = genmatch.refine(genmatch.match(sample)).weights * np.where(frame["t"], 1, -1)
        weights = weights * ~(frame["t"] & is_whole)  # The treated clusters' part cannot change.
        return np.sum(weights**2) + 0.5 * np.sum(np.bincount(school, weights) ** 2)

    assert variance(cluster="school") < 0.95 * variance()


def test_the_score_follows_a_product_and_a_step():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2_000, 5))
    truth = x[:, 0] * x[:, 1] + 1.5 * (x[:, 2] > 0.5) - 1
    frame = pd.DataFrame(x, columns=list("abcde")).assign(t=generator.random(2_000) < expit(truth))
    score = confounding_score(genmatch.Sample(frame, "t", list("abcde")).to_balance("ATT"))
    assert np.corrcoef(score, truth)[0, 1] > 0.9


def test_the_score_is_calibrated_where_treatment_is_rare():
    generator = np.random.default_rng(0)
    x = np.c_[generator.random((10_000, 2)) < [0.05, 0.1], generator.normal(size=10_000)]
    truth = x @ [5, 2.5, 0.5] - 7
    frame = pd.DataFrame(x, columns=list("abc")).assign(t=generator.random(10_000) < expit(truth))
    score = confounding_score(genmatch.Sample(frame, "t", list("abc")).to_balance("ATT"))
    assert expit(score).sum() == pytest.approx(frame["t"].sum(), rel=0.02)
    assert np.corrcoef(score, truth)[0, 1] > 0.95


@pytest.mark.parametrize(
    "options", [{"replace": False}, {"n_matches": 2}, {"n_matches": 3, "min_matches": 1}]
)
def test_whole_partners_are_swapped_and_cannot_be_spread(options):
    start = genmatch.match(lalonde(), **options)
    assert genmatch.refine(start).pairs.equals(genmatch.refine(start, spread=False).pairs)
    with pytest.raises(genmatch.MatchingError, match="rules out"):
        genmatch.refine(start, spread=True)


def test_a_stretch_that_leaves_no_room_gives_swaps():
    frame = random_frame(np.random.default_rng(0), 80, 3, tied=False)
    start = genmatch.match(genmatch.Sample(frame, "t", covariates_of(frame)))
    with pytest.warns(genmatch.MatchingWarning, match="within max_stretch, so each unit keeps"):
        refined = genmatch.refine(start, max_stretch=1)
    assert mean_distance(refined, frame) == pytest.approx(mean_distance(start, frame))


def test_sample_weights_do_not_unbalance_a_column_that_the_metric_makes_exact():
    generator = np.random.default_rng(2)
    frame = random_frame(generator, 300, 2, tied=False)
    frame["sex"], frame["u"] = generator.integers(0, 2, 300), generator.lognormal(0, 0.7, 300)
    sample = genmatch.Sample(frame, "t", [*covariates_of(frame), "sex"], sample_weights="u")
    refined = genmatch.refine(genmatch.match(sample, metric_weights={"sex": 1e4}))
    assert refined.design.spread
    assert abs(refined.balance()["smd"]["sex"]) < 1e-6


@pytest.mark.usefixtures("no_scores")
def test_the_command_swaps_when_asked_to_or_given_a_number_of_matches():
    for flags, spreads in (((), True), (("--no-spread",), False), (("--n-matches", 1), False)):
        assert as_json(*RUN, *flags)["options"]["spread"] == spreads
    for flags, cause in (("--n-matches 1", "rules out"), ("--no-refine", "needs --refine")):
        refused = invoke(*RUN, "--spread", *flags.split())
        assert refused.exit_code
        assert cause in " ".join(refused.stderr.split())


def test_each_arm_is_spread_over_the_whole_target():
    data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    start = genmatch.Arms(data, "arm", ["age", "educ", "re74"]).match()
    refined = start.refine()
    assert refined.weights.groupby(data["arm"]).sum().tolist() == pytest.approx([445] * 3)
    assert refined.effective_sizes.sum() > 1.2 * start.effective_sizes.sum()


def test_the_published_variance_counts_unequal_shares():
    """Abadie and Imbens's conditional variance is σ² Σw² / n², whatever the shares."""
    refined = genmatch.refine(genmatch.match(lalonde()))
    pairs, y = refined.pairs, refined.sample.data["re78"].to_numpy()
    differences = y[pairs["treated"]] - y[pairs["control"]]
    mean = np.average(differences, weights=pairs["weight"])
    variance = np.average((differences - mean) ** 2, weights=pairs["weight"]) / 2
    options = {"bias_adjust": False, "variance_neighbors": 0, "target": "sample"}
    effect = genmatch.estimate(refined, "re78", **options)
    assert effect.estimate == pytest.approx(mean)
    assert effect.se == pytest.approx(np.sqrt(variance * (refined.weights**2).sum()) / 185)


def test_a_damaged_record_is_refused():
    stored = genmatch.record(genmatch.refine(genmatch.match(lalonde()), fitness.SMD()))
    stored["units"]["links"]["steps"] = stored["units"]["links"]["steps"][:-40]
    with pytest.raises(genmatch.MatchingError, match="damaged"):
        genmatch.rebuild(stored, lalonde())


@pytest.mark.usefixtures("no_scores", "no_figures")
def test_restarts_show_how_far_the_seed_moves_the_estimate(tmp_path):
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    options = {"max_evaluations": 70, "replace": False}
    refined = genmatch.refine(genmatch.search(sample, restarts=3, n_jobs=1, **options))
    effect = genmatch.estimate(refined, "re78", bias_adjust=False)
    # The first restart is the search without any.
    first = genmatch.estimate(
        genmatch.refine(genmatch.search(sample, **options)), "re78", bias_adjust=False
    )
    assert first.restarts == ()
    assert len({*effect.restarts}) == 3
    assert {effect.estimate, first.estimate} <= {*effect.restarts}
    assert f"SD over 3 restarts {np.std(effect.restarts, ddof=1):.4g}" in repr(effect)

    flags = "--no-replace --restarts 3 --n-jobs 1 --outcome re78 --no-bias-adjust"
    made = as_json(*RUN, *flags.split(), "--out", tmp_path)
    estimates = made["effect"]["restarts"]
    assert made["effect"]["restart_sd"] == pytest.approx(np.std(estimates, ddof=1))
    assert as_json("rebuild", tmp_path / "run.json")["effect"]["restarts"] == estimates
    assert "Over 3 restarts" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_subgroups_and_survival_show_each_restarts_estimate():
    data = genmatch.datasets.lalonde().eval("weeks = 52 / (1 + re78 / 5000)")
    sample = genmatch.Sample(data, "treat", ["age", "educ", "re74"])
    best = genmatch.search(sample, restarts=2, n_jobs=1, max_evaluations=70, replace=False).match
    other, options = best.design.restarts[0].apply(sample), {"by": "married", "bias_adjust": False}
    for find in (
        lambda one: genmatch.effects(one, ["re78", "weeks"], **options),
        lambda one: genmatch.survival(one, time="weeks", event="re78 > 0", horizon=26, **options).table[2:],
    ):  # fmt: skip
        with warnings.catch_warnings(action="ignore"):
            table, others = find(best), find(other)
        assert "restart_sd" not in others
        gaps = (table["estimate"] - others["estimate"]).abs()
        assert gaps.all()
        np.testing.assert_allclose(table["restart_sd"], gaps / np.sqrt(2))


def test_many_irrelevant_columns_do_not_cost_effective_controls():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.normal(size=(500, 40)))
    data["t"] = generator.logistic(size=500) < 0.7 * data[0] - 0.8
    matched = genmatch.match(genmatch.Sample(data, "t", range(40)))
    assert genmatch.refine(matched).effective_sizes[1] > 2 * matched.effective_sizes[1]


def test_a_rebuilt_run_is_estimated_though_its_restarts_need_a_fitness_that_was_not_stored():
    def own(pairs):
        return np.abs(pairs.treated.mean(axis=0) - pairs.controls.mean(axis=0)).max()

    sample = genmatch.Sample(genmatch.datasets.lalonde()[100:260], "treat", ["age", "educ"])
    refined = genmatch.refine(
        genmatch.search(sample, own, restarts=2, n_jobs=1, population=8, max_evaluations=16)
    )
    rebuilt = genmatch.rebuild(genmatch.record(refined), sample)
    effects = [genmatch.estimate(one, "re78", bias_adjust=False) for one in (refined, rebuilt)]
    assert effects[0].estimate == effects[1].estimate
    assert [len(effect.restarts) for effect in effects] == [2, 0]
