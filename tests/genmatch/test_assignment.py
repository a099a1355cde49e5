"""Optimal pairs and full matching from short lists, against SciPy's solvers on every pair."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment, linprog

import genmatch
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from genmatch.distance.assignment import pairs, transport
from genmatch.distance.assignment.all_pairs import pairs_by_auction
from genmatch.distance.stopping import OutOfTimeError
from tests import plain
from tests.samples import lalonde


@pytest.fixture(autouse=True)
def short_lists(monkeypatch):
    monkeypatch.setattr("genmatch.distance.assignment.bipartite.FEW_PAIRS", 0)
    monkeypatch.setattr(pairs, "FEW_PAIRS", 0)
    monkeypatch.setattr(pairs, "LISTED_SHARE", np.inf)
    monkeypatch.setattr(transport, "FIRST_LENGTH", 2)


def case(seed, n_rows=90):
    """A frame, its covariates, some rules, and the distance of each pair that they allow."""
    generator = np.random.default_rng(seed)
    values = generator.standard_normal((n_rows, generator.integers(1, 5)))
    treated = values[:, 0] + generator.logistic(size=n_rows) > generator.uniform(-1, 2)
    frame = pd.DataFrame(values.round() if seed % 2 else values).add_prefix("x")
    covariates = list(frame)
    frame = frame.assign(
        t=treated, g=generator.integers(0, 3, n_rows), u=(values[:, 0] + values[:, -1]).round(1)
    )
    rules, allowed = {}, treated[:, None] != treated
    if generator.random() < 0.4:
        rules["exact"] = "g"
        allowed &= frame["g"].to_numpy()[:, None] == frame["g"].to_numpy()
    if generator.random() < 0.4:
        rules["raw_caliper"] = {"u": 0.55}
        allowed &= np.abs(frame["u"].to_numpy()[:, None] - frame["u"].to_numpy()) < 0.55
    if generator.random() < 0.3:
        banned = np.column_stack(
            [generator.choice(np.flatnonzero(group), 40) for group in (treated, ~treated)]
        )
        rules["forbidden"] = banned.tolist()
        allowed[banned[:, 0], banned[:, 1]] = allowed[banned[:, 1], banned[:, 0]] = False
    distances = np.sqrt(plain.squared_distances(frame[covariates]))
    return frame, covariates, rules, np.where(allowed, distances, np.inf)


def least_total(distances):
    """The most pairs, and their least total distance."""
    chosen = distances[linear_sum_assignment(np.minimum(distances, 1e5))]
    return np.isfinite(chosen).sum(), chosen[np.isfinite(chosen)].sum()


def labels(matched):
    return set(zip(matched.pairs["treated"], matched.pairs["control"], strict=True))


@pytest.mark.parametrize("seed", range(60))
def test_pairs_have_scipys_total_in_any_row_order(seed):
    frame, covariates, rules, distances = case(seed)
    estimand, n_matches = ("ATT", "ATC")[seed % 3 == 0], 1 + (seed % 5 == 0)
    matched, shuffled = (
        genmatch.match_optimal(
            genmatch.Sample(rows, "t", covariates), estimand=estimand, n_matches=n_matches, **rules
        )
        for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    assert labels(matched) == labels(shuffled)
    found, is_focal = matched.pairs, frame["t"] == (estimand == "ATT")
    focal, other = ("treated", "control") if estimand == "ATT" else ("control", "treated")
    assert found[other].is_unique
    assert set(found[focal].value_counts()) == {n_matches}
    # With several matches, who stays is a heuristic, and their pairs are then the best.
    rows = np.flatnonzero(is_focal) if n_matches == 1 else found[focal]
    total = distances[found["treated"], found["control"]].sum()
    assert (len(found), total) == pytest.approx(
        least_total(distances[rows][:, ~is_focal]), abs=1e-7
    )


@pytest.mark.parametrize("seed", range(40))
def test_full_matching_has_the_least_total_and_even_sets_in_any_row_order(seed):
    frame, covariates, rules, distances = case(seed, 60)
    matched, shuffled = (
        genmatch.match_full(genmatch.Sample(rows, "t", covariates), **rules)
        for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    assert labels(matched) == labels(shuffled)
    ends = np.nonzero(np.triu(np.isfinite(distances)))
    covered = np.unique(ends)[:, None]
    touches = (covered == ends[0]) | (covered == ends[1])
    least = linprog(distances[ends], A_ub=-1.0 * touches, b_ub=-np.ones(len(touches))).fun
    edges = matched.pairs[["treated", "control"]].to_numpy()
    assert distances[tuple(edges.T)].sum() == pytest.approx(least, abs=1e-7)
    degrees = np.bincount(edges.ravel(), minlength=len(frame))
    assert np.flatnonzero(degrees).tolist() == covered.ravel().tolist()
    assert (degrees[edges].min(axis=1) == 1).all(), "every set has one unit of some group"
    for leaf, centre in [*edges, *edges[:, ::-1]]:
        if degrees[centre] > 2:
            as_near = distances[leaf] < distances[leaf, centre] + 1e-9
            assert degrees[as_near].min() >= degrees[centre] - 1


@pytest.mark.parametrize("exact", [None, "g"])
def test_long_lists_give_way_to_the_dense_solver(exact, monkeypatch):
    frame, covariates, *_ = case(2)
    sample = genmatch.Sample(frame, "t", covariates)
    listed = genmatch.match_optimal(sample, exact=exact)
    monkeypatch.setattr(pairs, "LISTED_SHARE", 0)
    monkeypatch.setattr(pairs, "LEAST_LISTED", 0)
    monkeypatch.setattr(transport, "augment", None)
    assert genmatch.match_optimal(sample, exact=exact).weights.equals(listed.weights)


@pytest.mark.parametrize("seed", range(24))
def test_an_auction_has_scipys_total(seed):
    generator = np.random.default_rng(seed)
    n_matches, sizes = 1 + seed % 3, generator.integers(20, 120, 2)
    one, other = (generator.normal(shift, size=(size, 2)) for shift, size in enumerate(sizes))
    if seed % 2:
        one, other = one.round(), other.round()
    slots, columns = pairs_by_auction(one.repeat(n_matches, 0), other, np.zeros(1, dtype=bool))
    rows = slots // n_matches
    distances = np.linalg.norm(one[:, None] - other, axis=2)
    assert np.bincount(rows).max() <= n_matches
    assert np.bincount(columns).max() == 1
    assert (len(rows), distances[rows, columns].sum()) == pytest.approx(
        least_total(np.repeat(distances, n_matches, axis=0)), abs=1e-7
    )


def test_long_lists_give_way_to_an_auction_between_groups_of_like_size(monkeypatch):
    frame, covariates, *_ = case(2)
    sample = genmatch.Sample(frame, "t", covariates)
    listed = genmatch.match_optimal(sample)
    for name in ("LISTED_SHARE", "LEAST_LISTED", "AUCTION_COST", "pairs_among_all"):
        monkeypatch.setattr(pairs, name, 0)
    assert labels(genmatch.match_optimal(sample)) == labels(listed)


@pytest.mark.parametrize("seed", range(40))
def test_pairs_on_a_score_have_scipys_total_and_keep_the_scores_order(seed, monkeypatch):
    monkeypatch.setattr(pairs, "_from_lists", None)
    frame, covariates, *_ = case(seed)
    exact, treated = "g" if seed % 3 == 0 else None, frame["t"].to_numpy()
    matched, shuffled = (
        genmatch.match_propensity(
            genmatch.Sample(rows, "t", covariates), replace=False, order="optimal", exact=exact
        )
        for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    assert labels(matched) == labels(shuffled)
    score, strata = np.asarray(matched.sample.propensity), frame["g"].to_numpy() * bool(exact)
    distances = np.where(strata[:, None] == strata, np.abs(score[:, None] - score), np.inf)
    one, other = matched.pairs[["treated", "control"]].to_numpy().T
    assert (len(one), distances[one, other].sum()) == pytest.approx(
        least_total(distances[treated][:, ~treated]), abs=1e-7
    )
    crosses = (score[one, None] < score[one]) & (score[other, None] > score[other])
    assert not crosses[strata[one, None] == strata[one]].any()


@pytest.mark.parametrize("rules", [{"exact": "g"}, {"caliper": 0.3}], ids=str)
def test_every_solver_pairs_on_a_score_in_its_order(rules, monkeypatch):
    frame, covariates, *_ = case(2, 300)
    sample = genmatch.Sample(frame, "t", covariates)
    one = genmatch.match_propensity(sample, replace=False, order="optimal", **rules)
    monkeypatch.setattr("genmatch.distance.assignment.bipartite.FEW_PAIRS", np.inf)
    other = genmatch.match_propensity(sample, replace=False, order="optimal", **rules)
    assert labels(one) == labels(other)


@pytest.mark.parametrize("seed", range(60))
def test_long_lists_under_a_caliper_give_way_and_keep_scipys_total(seed, monkeypatch):
    monkeypatch.setattr(pairs, "LEAST_LISTED", 0)
    frame, covariates, *_ = case(seed)
    frame, covariates = frame.round(1 + seed % 4), covariates[: 1 + (seed % 4 == 0)]
    exact, width, treated = "g" if seed % 3 == 0 else None, 0.10005 * (1 + seed % 11), frame["t"]
    sample = genmatch.Sample(frame, "t", covariates)
    matched = genmatch.match_optimal(sample, raw_caliper={"x0": width}, exact=exact)
    x, strata = frame["x0"].to_numpy(), frame["g"].to_numpy() * bool(exact)
    allowed = (np.abs(x[:, None] - x) <= width) & (strata[:, None] == strata)
    distances = np.where(allowed, np.sqrt(plain.squared_distances(frame[covariates])), np.inf)
    assert (matched.n_treated, matched.distances.sum()) == pytest.approx(
        least_total(distances[treated][:, ~treated]), abs=1e-7
    )


@pytest.mark.parametrize("seed", range(30))
def test_limits_on_sets_give_one_total_from_lists_and_from_all_pairs(seed):
    frame, covariates, rules, _ = case(seed, 60)
    rules |= [{"max_controls": 2}, {"max_controls": 3, "max_treated": 2}, {"min_controls": 2}][
        seed % 3
    ]
    sample = genmatch.Sample(frame, "t", covariates)

    def outcome(sample):
        try:
            matched = genmatch.match_full(sample, estimand=("ATT", "ATC")[seed % 5 == 0], **rules)
        except genmatch.DataError as error:
            return str(error)
        return matched.n_treated, matched.n_controls, matched.distances.sum()

    assert outcome(sample) == pytest.approx(outcome(under(sample, Conventions(shortlists=False))))


@pytest.mark.parametrize("n_matches", [2, 3])
def test_each_stratum_completes_as_many_sets_as_it_can(n_matches):
    frame, covariates, *_ = case(2, 300)
    frame["g"] = np.arange(300) % 25
    sample = genmatch.Sample(frame, "t", covariates)
    counts = pd.crosstab(frame["g"], frame["t"])
    matched = genmatch.match_optimal(sample, exact="g", n_matches=n_matches)
    assert matched.n_treated == np.minimum(counts[True], counts[False] // n_matches).sum()


def test_on_one_axis_the_seed_settles_ties_and_neither_side_is_favoured():
    middles = 10 * np.arange(200)
    frame = pd.DataFrame({"x": np.r_[middles, middles - 1, middles + 1], "t": np.arange(600) < 200})
    sample = genmatch.Sample(frame, "t", ["x"])
    one, other = (genmatch.match_optimal(sample, seed=seed) for seed in (0, 1))
    assert labels(one) != labels(other)
    assert 75 < (one.pairs["control"] < 400).sum() < 125


@pytest.mark.parametrize("full_matrix", [False, True])
def test_a_search_scores_the_pairs_that_it_returns(full_matrix):
    frame, covariates, *_ = case(0)
    result = genmatch.search(
        genmatch.Sample(frame, "t", covariates),
        replace=False,
        order="optimal",
        caliper={"u": 1},
        full_matrix=full_matrix,
        max_evaluations=70,
    )
    assert result.loss[0] == pytest.approx(result.match.balance()["smd"].abs().max())


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
@pytest.mark.parametrize("rules", [{"differ": "g"}, {"raw_caliper": {"u": (-1, 0)}}], ids=str)
def test_lists_and_all_pairs_agree_under_rules_for_panels(rules, estimand):
    frame, covariates, *_ = case(2)
    sample = genmatch.Sample(frame, "t", covariates)
    listed = genmatch.match_optimal(sample, estimand=estimand, **rules)
    sample = under(sample, Conventions(shortlists=False))
    assert labels(genmatch.match_optimal(sample, estimand=estimand, **rules)) == labels(listed)


def test_a_record_without_units_is_rebuilt_under_its_own_tie_rule():
    sample = genmatch.Sample(lalonde().data, "treat", ["age", "educ"])
    earlier = genmatch.match_optimal(under(sample, Conventions(shortlists=False)))
    listed = genmatch.match_optimal(sample)
    assert labels(listed) != labels(earlier)
    assert labels(genmatch.rebuild(genmatch.record(earlier) | {"units": None}, sample)) == labels(
        earlier
    )
    stored = json.loads(json.dumps(genmatch.record(listed)))
    assert labels(genmatch.rebuild(stored, sample)) == labels(listed)


def test_an_abandoned_solve_stops_without_a_result():
    abandoned, ones = np.zeros(1, dtype=bool), np.ones(3, dtype=np.int64)

    def lister(rows, prices, length):
        abandoned[0] = True
        return np.tile(np.arange(length), (len(rows), 1)), np.zeros((len(rows), length))

    with pytest.raises(OutOfTimeError):
        transport.transport(
            SimpleNamespace(cheapest=lister), ones, ones, np.ones(3), np.zeros(3), abandoned
        )


def test_lists_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(transport, "MOST_LINKS", 100)
    with pytest.raises(genmatch.DataError, match="caliper= or exact="):
        genmatch.match_full(lalonde())


@pytest.mark.parametrize("design", [genmatch.match_optimal, genmatch.match_full])
def test_an_outlier_is_refused_only_where_it_would_blur_the_other_distances(design):
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"x": generator.standard_normal(600), "t": np.arange(600) % 3 == 1})

    def total(outlier):
        x = data["x"].mask(data.index == 0, outlier)
        pairs = design(genmatch.Sample(data.assign(x=x), "t", ["x"])).pairs.query("control != 0")
        return np.abs(x[pairs["treated"]].to_numpy() - x[pairs["control"]].to_numpy()).sum()

    assert total(1e6) == pytest.approx(total(100), rel=1e-3)
    with pytest.raises(genmatch.DataError, match=r"'x' holds 1e\+09"):
        total(999_999_999)
