"""The user's own distance, the further bases and a ready-made score, against SciPy and plain code."""

import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

import compare
import frontier
import genmatch
from genmatch.distance.problem import tie_ranks
from tests import plain
from tests.genmatch_cli.running import as_json, error_of, invoke
from tests.samples import pair_set, random_frame

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
DATA = random_frame(np.random.default_rng(3), 60, 2, tied=False)
NAMES = ["x0", "x1"]
SAMPLE, TREATED = genmatch.Sample(DATA, "t", NAMES), DATA["t"].to_numpy()


def table_of(sample=SAMPLE, *, tied=False, forbidden=0.3):
    """No metric: it owes nothing to the covariates. The first treated unit has no partner."""
    rng, ids = np.random.default_rng(0), sample.ids
    shape = sample.treated.sum(), (~sample.treated).sum()
    values = rng.integers(4, size=shape) * 1.0 if tied else rng.exponential(size=shape)
    values[rng.random(shape) < forbidden] = np.inf
    values[0] += np.inf if forbidden else 0
    return pd.DataFrame(values, ids[sample.treated], ids[~sample.treated])


def square(table, n=60):
    full = table.reindex(index=range(n), columns=range(n), fill_value=np.inf).to_numpy()
    return np.minimum(full, full.T)


def mahalanobis(treated, controls):
    return cdist(
        treated[NAMES], controls[NAMES], "mahalanobis", VI=np.linalg.inv(DATA[NAMES].cov())
    )


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
@pytest.mark.parametrize("order", [None, "closest", "data"])
def test_nearest_matching_agrees_with_plain_code(order, estimand, tied):
    table, u, g = table_of(tied=tied), DATA["u"].to_numpy(), DATA["g"].to_numpy()
    allowed = (np.abs(u[:, None] - u) <= 1.5) & (g[:, None] != g) & np.isfinite(square(table))
    banned = [(one, other) for one in table.index[:9] for other in table.columns[:9]]
    allowed[*np.transpose(banned)] = allowed[*np.transpose(banned)[::-1]] = False
    given = square(table), TREATED, estimand, 2, allowed, np.ones(len(DATA))
    if order is None:
        expected = plain.match_with_replacement(*given)
    else:
        expected = plain.match_without_replacement(*given, tie_ranks(SAMPLE), order)
    matched = genmatch.match(
        SAMPLE, distance=table.iloc[::-1, ::-1], estimand=estimand, n_matches=2, differ="g",
        raw_caliper={"u": 1.5}, forbidden=banned, replace=order is None, order=order or "closest",
    )  # fmt: skip
    assert plain.matrix_of(matched) == pytest.approx(plain.by_treated(expected, TREATED))
    pairs = matched.pairs
    assert (matched.distances == square(table)[pairs["treated"], pairs["control"]]).all()


def test_a_unit_without_a_finite_distance_is_listed():
    dropped = genmatch.match(SAMPLE, distance=(table := table_of())).dropped["reason"]
    assert dropped.to_dict() == {table.index[0]: "no control at a finite distance"}


def test_optimal_pairs_have_scipys_total():
    table = table_of()
    matched, costs = genmatch.match_optimal(SAMPLE, distance=table), table.to_numpy()[1:]
    assert matched.distances.sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum())


@pytest.mark.parametrize("most", [None, 2])
def test_full_matching_has_the_total_of_scipys_program(most):
    costs = (table := table_of()).to_numpy()[1:]
    rows, columns = np.nonzero(np.isfinite(costs))
    ends = np.vstack([np.eye(len(costs))[:, rows], np.eye(costs.shape[1])[:, columns]])
    limits = np.r_[-np.ones(len(ends)), np.full(len(costs), most or 99)]
    best = linprog(costs[rows, columns], np.vstack([-ends, ends[: len(costs)]]), limits)
    matched = genmatch.match_full(SAMPLE, distance=table, max_controls=most)
    assert matched.distances.sum() == pytest.approx(best.fun)


@pytest.mark.parametrize("spread", [True, False])
def test_refining_follows_the_distance_on_any_scale(spread):
    def tiny(treated, controls):
        return 1e-12 * mahalanobis(treated, controls)

    own, usual = (
        genmatch.refine(genmatch.match(SAMPLE, distance=one), spread=spread) for one in (tiny, None)
    )
    assert pair_set(own) == pair_set(usual) != pair_set(genmatch.match(SAMPLE))
    start = genmatch.match(SAMPLE, distance=(table := table_of()), estimand="ATE")
    pairs = (refined := genmatch.refine(start, spread=spread)).pairs
    assert np.isfinite(square(table)[pairs["treated"], pairs["control"]]).all()
    assert refined.balance()["smd"].abs().max() < start.balance()["smd"].abs().max()


def test_the_frontier_of_disjoint_pairs_has_scipys_totals():
    costs = (table := table_of(forbidden=0.9)).to_numpy()
    curve = frontier.compute(SAMPLE, "pair_distance", distance=table, replace=False).table
    for size, value in curve["upper"].items():
        padded = np.hstack([costs, np.full((len(costs), len(costs) - int(size)), -1e3)])
        chosen = padded[linear_sum_assignment(padded)]
        assert value == pytest.approx(chosen[chosen >= 0].mean())
    with pytest.raises(ValueError, match="infeasible"):
        linear_sum_assignment(padded[:, :-1])
    nearest = np.sort(costs.min(axis=1))
    nearest = nearest[np.isfinite(nearest)]
    curve = frontier.compute(SAMPLE, "pair_distance", distance=table).table.sort_index()
    assert curve["upper"].tolist() == pytest.approx(nearest.cumsum() / curve.index)


@pytest.mark.parametrize(("estimand", "forbidden"), [("FSATT", 0.3), ("SATT", 0)])
def test_the_frontier_of_average_imbalance_agrees_with_enumeration(estimand, forbidden):
    sample = genmatch.Sample(DATA[:10].assign(t=np.arange(10) < 4), "t", NAMES)
    distances = square(table := table_of(sample, forbidden=forbidden), 10)
    curve = frontier.compute(sample, "ami", distance=table, estimand=estimand).table
    fixed = () if estimand == "FSATT" else (0, 1, 2, 3)
    assert len(curve) >= 6
    for size, value in curve["upper"].items():
        subsets = (fixed + one for one in combinations(range(len(fixed), 10), int(size)))
        assert value == pytest.approx(min(distances[np.ix_(s, s)].min(1).mean() for s in subsets))


def test_a_record_keeps_the_pairs_and_their_distances():
    matched = genmatch.refine(genmatch.match(SAMPLE, distance=table_of()))
    rebuilt = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), SAMPLE)
    assert rebuilt.distances.equals(matched.distances)
    assert rebuilt.design == matched.design == pickle.loads(pickle.dumps(matched)).design
    with pytest.raises(genmatch.DataError, match="does not hold your distance"):
        genmatch.refine(rebuilt)


def test_arms_take_a_function():
    arms = genmatch.Arms(DATA, "g", NAMES)
    own = arms.match(distance=lambda one, other: cdist(one[NAMES], other[NAMES]))
    assert own.weights.equals(arms.match(basis="euclidean").weights)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table[2:], "no row for 2 of the treated units: '?{0}'?, '?{1}"),
        (lambda table: table.T, "no row for"),
        (lambda table: table.iloc[:, 1:], "no column for 1 of the controls: '?{2}"),
        (lambda table: table.iloc[[0, *range(len(table))]], "rows repeat the labels {0}"),
        (lambda table: table - 9, r"negative for .* with \({0}, {2}\)"),
        (lambda table: table.shift(), r"missing for .* with \({0}, {2}\)"),
        (lambda table: table.assign(note="a"), "must hold numbers"),
        (lambda table: table.to_numpy(), "must be a DataFrame"),
        (lambda table: lambda *_: table.to_numpy().T, "returned the shape"),
        (lambda table: table.where(table < 3, 1e15), "give it inf"),
        (lambda table: table + np.inf, "no control at a finite distance"),
    ],
)
def test_a_bad_table_is_refused_by_its_rows(spoil, message):
    table = table_of(forbidden=0)
    with pytest.raises(genmatch.MatchingError, match=message.format(*table.index[:2], *table)):
        genmatch.match_optimal(SAMPLE, distance=spoil(table))


def test_the_further_bases_follow_their_definitions():
    data = DATA.assign(x0=np.exp(2 * DATA["x0"]), x1=1e3 * (DATA["x1"] > 1))
    sample, ranks = genmatch.Sample(data, "t", NAMES), rankdata(data[NAMES], axis=0)
    untied = np.corrcoef(ranks.T) * np.arange(len(data)).var(ddof=1)
    for basis, distances in {
        "rank": cdist(ranks, ranks, "mahalanobis", VI=np.linalg.inv(untied)),
        "euclidean": cdist(data[NAMES], data[NAMES]),
    }.items():
        nearest = genmatch.match(sample, basis=basis)
        found = nearest.distances.groupby(nearest.pairs["treated"]).max()
        assert found.to_numpy() == pytest.approx(distances[TREATED][:, ~TREATED].min(axis=1))


def test_a_ready_made_score_is_used_as_given():
    data = DATA.assign(propensity=DATA["u"] / 3)
    sample = genmatch.Sample(data, "t", NAMES, propensity="propensity")
    gaps = cdist(data.loc[TREATED, ["propensity"]], data.loc[~TREATED, ["propensity"]])
    matched = genmatch.match_propensity(sample)
    assert matched.distances.tolist() == pytest.approx(gaps.min(axis=1))
    assert "from the column propensity" in matched.design.describe(matched)
    assert "as known" in genmatch.estimate(matched, "y", bias_adjust=False).method
    with pytest.raises(genmatch.DataError, match=r"from 0 to 1 for each unit, but row \d+ holds"):
        genmatch.Sample(DATA, "t", NAMES, propensity="u")


@pytest.mark.usefixtures("small_budgets", "no_figures")
def test_the_command_reads_a_table_and_rebuilds_without_it(tmp_path):
    table, path = table_of(), tmp_path / "distances.csv"
    DATA.to_csv(tmp_path / "data.csv", index_label="id")
    table.to_csv(path, sep=";", decimal=",")
    given = tmp_path / "data.csv", "--treatment", "t", "--covariates", "x0,x1", "--id", "id"
    run = "run", *given, "--design", "optimal", "--distance", path
    assert invoke(*run, "--out", tmp_path / "one").exit_code == 0
    total = pd.read_csv(tmp_path / "one/pairs.csv")["distance"].sum()
    assert total == pytest.approx(genmatch.match_optimal(SAMPLE, distance=table).distances.sum())
    curve = as_json("frontier", *given, "--measure", "pair_distance", "--distance", path)
    assert min(row["upper"] for row in curve["frontier"]) == pytest.approx(table.min(axis=None))
    table.astype(object).mask(table == table.min(axis=None), "near").to_csv(path)
    assert "holds 'near'" in error_of(*run)
    assert as_json("rebuild", tmp_path / "one/run.json")["matching"]["n_treated"] == len(table) - 1


@pytest.mark.parametrize("form", [pd.Series, np.array])
def test_scores_that_are_no_column_are_refused_with_the_way_out(form):
    data = genmatch.datasets.lalonde()
    with pytest.raises(genmatch.OptionError, match="name of a column of the data"):
        genmatch.Sample(data, "treat", ["age"], propensity=form(data["age"] / 100))


def test_pairs_are_scored_by_the_distance_that_made_them():
    sample = genmatch.Sample(genmatch.datasets.lalonde()[170:200], "treat", ["age", "educ"])
    rows = sample.data
    table = abs(rows["re78"].to_numpy()[:15, None] - rows["re78"].to_numpy()[15:])
    matched = genmatch.match(sample, distance=lambda *_: table)
    score = compare.score(matched, "pair_distance")
    assert score.exact
    assert score.value == pytest.approx(table.min(axis=1).mean())
    assert compare.score(matched, "pair_distance", distance="mahalanobis").value < 9
