"""The search over balance and size, its score, and a user's own operators."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from deap import tools

import compare
import frontier
import genmatch
from genmatch.evolution.pareto import undominated
from tests.genmatch_cli.running import as_json, error_of

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
QUICK = {"population": 8, "max_evaluations": 100}


def cohort(n=90):
    rng = np.random.default_rng(3)
    treat = (np.arange(n) % 3 == 0).astype(int)
    x, y, noise = rng.normal(size=(3, n))
    return pd.DataFrame({
        "treat": treat, "x": (2 * x + treat).round(), "y": y.round(), "z": rng.integers(2, size=n),
        "w": rng.integers(1, 5, size=n), "out": x + treat + noise,
    })  # fmt: skip


DATA = cohort()
SAMPLE = genmatch.Sample(DATA, "treat", ["x", "y", "z"])
WEIGHTED = genmatch.Sample(DATA, "treat", ["x", "y", "z"], sample_weights="w")


def size_of(matched):
    treated, controls = (
        weights.sum() ** 2 / (weights**2).sum()
        for weights in (matched.weights[DATA["treat"] == group] for group in (1, 0))
    )
    return {"ATT": controls, "ATC": treated, "ATE": treated + controls}[matched.requested_estimand]


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        (SAMPLE, {}),
        (WEIGHTED, {"estimand": "ATE"}),
        (WEIGHTED, {"estimand": "ATC", "full_matrix": True}),
        (WEIGHTED, {"replace": False}),
        (SAMPLE, {"exact": ["z"], "tie_tolerance": 0.01}),
    ],
)
def test_each_row_is_an_undominated_matching_with_that_loss_and_size(sample, options):
    front = genmatch.search_front(sample, "ks", **QUICK, **options)
    table = front.table
    assert (np.diff(table.index) > 0).all()
    assert (np.diff(table["loss"]) > 0).all()
    for size, row in table.iloc[:: 1 + len(table) // 6].iterrows():
        matched = front.match_at(size)
        assert size_of(matched) == pytest.approx(size, rel=1e-10)
        assert matched.balance()["ks"].max() == pytest.approx(row["loss"], rel=1e-10)
        assert matched.design.n_matches == row["n_matches"]


def test_a_matching_of_the_front_is_recorded_refined_and_estimated():
    front = genmatch.search_front(SAMPLE, "ks", **QUICK)
    matched = front.match_at(front.table["tie_tolerance"].idxmax())
    rebuilt = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), SAMPLE)
    assert genmatch.estimate(rebuilt, "out").ci == genmatch.estimate(matched, "out").ci
    assert size_of(genmatch.refine(matched)) >= size_of(matched) - 1e-9
    assert f"within {matched.design.tie_tolerance:.3g} of" in matched.design.describe(matched)
    with pytest.raises(genmatch.OptionError, match="the largest effective number of controls"):
        front.match_at(61)


@pytest.mark.parametrize("replace", [True, False])
def test_no_matching_wins_by_dropping_focal_units(replace):
    options = {"raw_caliper": {"x": 0, "y": 1}, "replace": replace}
    front = genmatch.search_front(SAMPLE, **QUICK, **options)
    (n_lost,) = {front.match_at(size).n_lost for size in front.table.index}
    assert n_lost == front.table["n_dropped"].iloc[0] <= genmatch.match(SAMPLE, **options).n_lost


def test_one_seed_gives_one_front_at_any_number_of_threads():
    one, three = (genmatch.search_front(SAMPLE, n_jobs=n, **QUICK).table for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


def test_ctrl_c_gives_the_front_so_far():
    def interrupt(spent, n_evaluations, loss):
        if n_evaluations > 30:
            raise KeyboardInterrupt

    def flat(pairs):
        return 1.0

    front = genmatch.search_front(SAMPLE, flat, progress=interrupt, **QUICK)
    assert (front.stop_reason, len(front.table)) == ("interrupted", 1)


@pytest.mark.parametrize("measure", ["smd", "ks", "hellinger"])
def test_the_bounds_of_a_fronts_score_hold_the_frontier_between_them(measure):
    table = compare.score(genmatch.search_front(SAMPLE, measure, **QUICK)).table
    table = table.iloc[1 :: 1 + len(table) // 4]
    own, larger = (
        frontier.compute(SAMPLE, measure, weighted=True, sizes=sizes).table.loc[sizes].to_numpy()
        for sizes in (table.index.tolist(), table["larger_size"].clip(upper=60).tolist())
    )
    assert (table["lower"] <= own[:, 1] + 1e-7).all()
    assert (table["upper"] >= own[:, 0] - 1e-7).all()
    assert (table["value"] >= larger[:, 0] - 1e-7).all()


def test_matchings_without_replacement_are_each_scored_on_their_own():
    front = genmatch.search_front(SAMPLE, "ks", replace=False, **QUICK)
    for size, row in compare.score(front).table.iterrows():
        assert row["upper"] == pytest.approx(compare.score(front.match_at(size)).upper)


def test_under_calipers_a_fronts_score_brackets_each_matchings_own():
    front = genmatch.search_front(SAMPLE, "ks", raw_caliper={"x": 2}, **QUICK)
    for size, row in compare.score(front).table.iloc[::3].iterrows():
        own = compare.score(front.match_at(size))
        assert row["value"] == pytest.approx(own.value)
        assert row["lower"] <= own.upper + 1e-7
        assert row["upper"] >= own.lower - 1e-7


def by_tournament(toolbox):
    toolbox.register("select_parents", tools.selTournament, tournsize=3)
    toolbox.register("select", tools.selTournament, tournsize=2)


def test_deaps_random_selections_follow_the_seed_and_leave_the_global_generator_alone():
    def losses(toolbox):
        state = random.getstate()
        front = genmatch.search_front(SAMPLE, toolbox=toolbox, **QUICK)
        assert random.getstate() == state
        random.random()
        return front.table["loss"].tolist()

    assert losses(by_tournament) == losses(by_tournament) != losses(None)


def test_a_selection_without_repeats_can_choose_more_parents_than_there_are():
    def by_rank(toolbox):
        toolbox.register("select_parents", tools.selBest)

    assert genmatch.search(SAMPLE, toolbox=by_rank, **QUICK).n_evaluations == 100


def test_a_checkpoint_resumes_with_the_same_operators_and_no_others(tmp_path):
    def interrupt(spent, n_evaluations, loss):
        if n_evaluations > 50:
            raise KeyboardInterrupt

    own, saved = {"toolbox": by_tournament, **QUICK}, {"checkpoint": tmp_path / "saved"}
    genmatch.search(SAMPLE, progress=interrupt, **own, **saved)
    resumed, whole = genmatch.search(SAMPLE, **own, **saved), genmatch.search(SAMPLE, **own)
    assert resumed.history["basis_loss"].equals(whole.history["basis_loss"])
    with pytest.raises(genmatch.OptionError, match="other toolbox"):
        genmatch.search(SAMPLE, **QUICK, **saved)


@pytest.mark.parametrize("search", [genmatch.search, genmatch.search_front])
@pytest.mark.parametrize(
    ("name", "operator", "fault"),
    [
        ("mutate", lambda genes: genes[:, :1], "shape"),
        ("mate", lambda first, second: first * np.nan, "not finite"),
        ("select", lambda individuals, k: range(k), "individuals it was given"),
        ("select_parents", lambda individuals, k: individuals[:1], "not k"),
        ("mutation", np.negative, "Did you mean 'mutate'"),
        ("evaluate", np.negative, "not an operator"),
    ],
)
def test_a_faulty_operator_is_named(search, name, operator, fault):
    with pytest.raises(genmatch.OptionError, match=fault):
        search(SAMPLE, toolbox=lambda toolbox: toolbox.register(name, operator), **QUICK)


def test_the_command_writes_the_front_and_one_matchings_record(tmp_path):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    line = "front", path, "--treatment", "treat", "--covariates", "x,y,z", "--max-evaluations", 20
    found = as_json(*line, "--at", 30, "--outcome", "out", "--out", tmp_path / "out")
    expected = genmatch.search_front(SAMPLE, max_evaluations=20)
    table = pd.read_csv(tmp_path / "out" / "front.csv")
    np.testing.assert_allclose(table["loss"], expected.table["loss"])
    assert found["at"]["effect"]["estimate"] == pytest.approx(
        genmatch.estimate(expected.match_at(30), "out").estimate
    )
    stored = json.loads((tmp_path / "out" / "run.json").read_text())
    assert stored["matching"]["hash"] == genmatch.record(expected.match_at(30))["matching"]["hash"]
    assert (tmp_path / "out" / "front.png").read_bytes().startswith(b"\x89PNG")
    assert "--at" in error_of(*line, "--outcome", "out")


@pytest.mark.parametrize("seed", range(5))
def test_the_undominated_are_those_found_by_comparing_every_pair(seed):
    # Each point is (units dropped, loss, size), and dropping more allows a larger size.
    points = np.random.default_rng(seed).integers([0, 0, 1], [3, 6, 7], (30, 3))
    points[:, 2] += points[:, 1] + 3 * points[:, 0]
    rows = points.tolist()

    def beats(one, other):
        if one[0] != other[0]:
            return one[0] < other[0]
        return one != other and one[1] <= other[1] and one[2] >= other[2]

    expected = [
        row not in rows[:at] and not any(beats(rival, row) for rival in rows)
        for at, row in enumerate(rows)
    ]
    assert undominated(points * [-1.0, -1.0, 1.0]).tolist() == expected
