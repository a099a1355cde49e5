import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.ensemble import RandomForestClassifier

import compare
import genmatch
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from tests import plain
from tests.samples import covariates_of, lalonde, on_line, pair_set, random_frame

MATCHIT = json.loads((Path(__file__).parents[1] / "data" / "matchit_lalonde.json").read_text())
DATA = genmatch.datasets.lalonde()
SIX = genmatch.Sample(DATA, "treat", ["age", "educ", "black", "married", "re74", "re75"])
DESIGNS = {
    "propensity": (
        genmatch.match_propensity,
        "Abadie-Imbens, population, local variance, regression-corrected, 2016 adjustment",
    ),
    "exact": (
        lambda sample: genmatch.match_exact(sample, ["educ", "black"]),
        "weighted regression, HC3",
    ),
    "coarsened": (
        lambda sample: genmatch.match_coarsened(sample, {"age": [25], "educ": 2}),
        "weighted regression, HC3",
    ),
    "optimal": (genmatch.match_optimal, "weighted regression, clustered on the matched set"),
    "full": (genmatch.match_full, "weighted regression, clustered on the matched set"),
}


def shares(weights):
    """Within each group, since MatchIt scales the groups apart."""
    weights = pd.Series(np.asarray(weights))
    return (weights / weights.groupby(DATA["treat"]).transform("sum")).tolist()


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_exact_and_coarsened_matching_agree_with_matchit(estimand):
    exact = genmatch.match_exact(lalonde(), ["educ", "black", "married", "u74"], estimand=estimand)
    assert shares(exact.weights) == pytest.approx(shares(MATCHIT["exact"][estimand]))
    coarsened = genmatch.match_coarsened(SIX, MATCHIT["cut_points"], estimand=estimand)
    assert shares(coarsened.weights) == pytest.approx(shares(MATCHIT["coarsened"][estimand]))
    assert coarsened.estimand == f"FS{estimand}"


def test_default_coarsening_agrees_with_matchit():
    assert shares(genmatch.match_coarsened(SIX).weights) == pytest.approx(
        shares(MATCHIT["sturges"])
    )


def test_propensity_matching_takes_the_nearest_of_rs_scores():
    score = np.array(MATCHIT["propensity"])
    gaps, logits = np.abs(score[:185, None] - score[185:]), np.log(score / (1 - score))
    pairs = genmatch.match_propensity(SIX).pairs
    assert np.abs(score[pairs["treated"]] - score[pairs["control"]]) == pytest.approx(
        gaps.min(axis=1)[pairs["treated"]], abs=1e-9
    )
    too_far = np.abs(logits[:185, None] - logits[185:]).min(axis=1) > 0.02 * logits.std()
    assert (
        genmatch.match_propensity(SIX, caliper=0.02).dropped.index.tolist()
        == np.flatnonzero(too_far).tolist()
    )


@pytest.mark.parametrize("seed", range(40))
def test_full_matching_equals_enumeration(seed):
    generator = np.random.default_rng(seed)
    frame = random_frame(generator, 7, 2, tied=seed % 2 == 0).assign(t=np.arange(7) < 3)
    limit = np.inf if seed % 3 else 1.0
    distances = np.sqrt(plain.squared_distances(frame[["x0", "x1"]]))[:3, 3:]
    allowed = np.abs(frame["u"].to_numpy()[:3, None] - frame["u"].to_numpy()[3:]) <= limit
    covers = np.array(list(product([False, True], repeat=12))).reshape(-1, 3, 4)
    covers = covers[(covers <= allowed).all(axis=(1, 2))]
    covers = covers[
        (covers.any(1) == allowed.any(0)).all(1) & (covers.any(2) == allowed.any(1)).all(1)
    ]

    matched = genmatch.match_full(
        genmatch.Sample(frame, "t", ["x0", "x1"]), raw_caliper={"u": limit}
    )
    pairs = matched.pairs
    assert distances[pairs["treated"], pairs["control"] - 3].sum() == pytest.approx(
        (covers * distances).sum(axis=(1, 2)).min()
    )
    assert (matched.weights > 0).tolist() == [*allowed.any(1), *allowed.any(0)]
    sizes = pd.crosstab(matched.pairing.sets, frame["t"])
    assert sizes.min(axis=1).max() == 1, "every set has one unit of some group"
    assert pairs.groupby("treated")["weight"].sum().tolist() == pytest.approx(
        [1] * matched.n_treated
    )


@pytest.mark.parametrize(
    "design",
    [
        genmatch.match_optimal,
        lambda sample, **rules: genmatch.match_full(
            under(sample, Conventions(shortlists=False)), **rules
        ),
    ],
)
def test_the_sparse_solver_agrees_with_the_dense_one(design, monkeypatch):
    frame = random_frame(np.random.default_rng(0), 400, 3, tied=False)
    sample = genmatch.Sample(frame, "t", covariates_of(frame))
    dense = design(sample, caliper=0.7, exact="g")
    monkeypatch.setattr("genmatch.distance.assignment.all_pairs.SMALL_BLOCK", 0)
    monkeypatch.setattr("genmatch.distance.assignment.all_pairs.DENSE_SHARE", 2)
    assert pair_set(design(sample, caliper=0.7, exact="g")) == pair_set(dense)


def test_optimal_designs_use_learned_weights():
    result = genmatch.search(SIX, max_evaluations=500)
    learned = {"basis": result.basis, "metric_weights": result.metric_weights}
    distances = np.sqrt(
        plain.squared_distances(SIX.distance.values, result.basis, result.metric_weights)
    )
    for design in (genmatch.match_optimal, genmatch.match_full):
        totals = [
            distances[one["treated"], one["control"]].sum()
            for one in (design(SIX, **learned).pairs, design(SIX).pairs)
        ]
        assert totals[0] < totals[1]


@pytest.mark.parametrize("name", DESIGNS)
def test_every_design_is_tabulated_scored_estimated_and_rebuilt(name, small_budgets):
    design, method = DESIGNS[name]
    matched = design(SIX)
    score = compare.score(matched, "ks")
    assert score.lower <= score.upper <= score.value == pytest.approx(matched.balance()["ks"].max())
    effect, kept = genmatch.estimate(matched, "re78", bias_adjust=True), matched.data()
    means = kept.groupby("treat").apply(
        lambda group: np.average(group["re78"], weights=group["weight"])
    )
    assert (effect.method, effect.unadjusted) == (method, pytest.approx(means[1] - means[0]))
    stored = json.loads(json.dumps(genmatch.record(matched)))
    assert pair_set(genmatch.rebuild(stored, SIX)) == pair_set(matched)
    shuffled = genmatch.Sample(DATA.sample(frac=1, random_state=0), "treat", SIX.variables)
    assert pair_set(genmatch.rematch(matched, shuffled)) == pair_set(matched)
    with pytest.raises(genmatch.DataError, match="not the one that was recorded"):
        genmatch.rebuild(stored, lalonde())


def test_massive_ties_need_no_list_of_pairs():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.integers(0, 2, (100_000, 5))).add_prefix("x")
    data = data.assign(
        t=generator.random(100_000) < 0.2 + 0.2 * data["x0"], z=generator.random(100_000)
    )
    data["y"] = data["t"] + data["x0"] + generator.standard_normal(100_000)
    matched = genmatch.match(genmatch.Sample(data, "t", covariates_of(data), balance=["z"]))
    means = data.groupby([*covariates_of(data), "t"])["y"].mean().unstack()
    expected = np.average(
        means[True] - means[False], weights=data[data["t"]].groupby(covariates_of(data)).size()
    )
    effect = genmatch.estimate(matched, "y", bias_adjust=True)
    assert effect.estimate == pytest.approx(expected)
    assert effect.se == pytest.approx(0.0071, rel=0.05)
    assert matched.balance()["smd"][:5].tolist() == pytest.approx([0] * 5, abs=1e-11)
    with pytest.raises(genmatch.DataError, match="at most 10,000,000 can be listed"):
        _ = matched.pairs


@pytest.mark.parametrize("options", [{}, {"caliper": 0.5}, {"exact": "educ"}])
def test_optimal_matching_drops_the_units_that_it_cannot_complete(options):
    matched = genmatch.match_optimal(SIX, n_matches=2, **options)
    assert matched.pairs["control"].is_unique
    assert set(matched.pairs["treated"].value_counts()) == {2}
    assert matched.n_treated + len(matched.dropped) == 185
    assert options or matched.n_treated == 130


def test_a_classifiers_matching_is_repeated_with_that_classifier():
    forest = RandomForestClassifier(10, min_samples_leaf=10)
    matched = genmatch.match_propensity(SIX, model=forest)
    assert pair_set(genmatch.rematch(matched, SIX)) == pair_set(matched)
    with pytest.raises(genmatch.DataError, match="RandomForest"):
        genmatch.rebuild(genmatch.record(matched), SIX)
    assert pair_set(genmatch.rebuild(genmatch.record(matched), matched.sample)) == pair_set(matched)


def test_full_matching_spreads_tied_units_evenly():
    matched = genmatch.match_full(on_line([1] * 70 + [0] * 30, [1] * 30 + [0] * 70))
    controls = matched.weights[100:]
    assert controls.max() == pytest.approx(3)
    assert controls.sum() ** 2 / (controls**2).sum() == pytest.approx(54.5, abs=0.05)
    assert matched.effective_sizes[1] == pytest.approx(54.5, abs=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_spreading_ties_keeps_the_least_total_distance(seed):
    frame = random_frame(np.random.default_rng(seed), 30, 1 + seed % 2, tied=True)
    treated, covariates = frame["t"].to_numpy(), covariates_of(frame)
    distances = np.sqrt(plain.squared_distances(frame[covariates]))
    costs = distances[treated][:, ~treated]
    # The least edge cover of a bipartite graph is a linear program with a whole solution.
    ends = np.indices(costs.shape).reshape(2, -1)
    touches = np.vstack([np.unique(end)[:, None] == end for end in ends])
    least = linprog(costs.ravel(), A_ub=-1.0 * touches, b_ub=-np.ones(len(frame))).fun

    matched = genmatch.match_full(genmatch.Sample(frame, "t", covariates))
    pairs = matched.pairs
    assert distances[pairs["treated"], pairs["control"]].sum() == pytest.approx(least, abs=1e-9)
    assert (matched.weights > 0).all()
    partners = [pairs.groupby(end)[end].transform("size") for end in ("treated", "control")]
    assert (np.minimum(*partners) == 1).all(), "every set has one unit of some group"
