import json
import pickle
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import compare
import fitness
import frontier
import genmatch
from compare.scoring import score_within
from frontier.family import Family
from genmatch import Match
from genmatch_core.budgets import Budget
from tests import plain
from tests.genmatch.test_fast_path import Scenario
from tests.samples import lalonde, on_line

CASES = json.loads((Path(__file__).parents[1] / "data" / "counterexamples.json").read_text())[
    "cases"
]
SAMPLE = lalonde()


@cache
def matched_at_random(seed):
    scenario = Scenario(seed, replace=seed % 3 > 0)
    return scenario, scenario.match(scenario.weights(full=False), 0.05 * (seed % 4 == 0))


@pytest.mark.parametrize("name", frontier.MEASURES)
@pytest.mark.parametrize("seed", range(400, 424))
def test_the_frontier_never_lies_above_a_matching(seed, name, monkeypatch):
    monkeypatch.setattr("frontier.optimised.weighted.SPARE", 0.5)
    scenario, matched = matched_at_random(seed)
    work = 0.06 if seed % 5 == 0 else 0.01  # The bounds must hold wherever the solver stops.
    with patch.object(
        Family, "checked_bound", autospec=True, side_effect=Family.checked_bound
    ) as spy:
        score = score_within(matched, name, work=work)
    assert 0 <= score.lower <= score.upper <= score.value
    # The solver's own bound, before rounding noise is clipped off it; and its bound without a start.
    assert max(call.args[1] for call in spy.call_args_list) <= score.upper + 1e-9
    afresh = score.problem.family.solve(score.size, Budget.of(None, work / 4 * (seed % 5 == 0)))
    assert afresh.lower <= score.upper + 1e-9

    best = score.best
    assert score.problem.family.value(best) == pytest.approx(score.upper, abs=1e-9)
    focal = scenario.sample.to_balance(matched.requested_estimand).focal
    if name == "ami":
        assert best.n_treated + best.n_controls == score.size == (matched.weights > 0).sum()
    elif name == "pair_distance":
        assert np.count_nonzero(best.pairing.as_seeker) == score.size
    elif matched.requested_estimand == "ATE":
        assert (np.array(best.effective_sizes) >= np.array(matched.effective_sizes) - 1e-7).all()
    else:
        assert best.weights[focal].tolist() == matched.weights[focal].tolist()
        chosen, factors = best.weights[~focal], np.ones((~focal).sum())
        if "allowing for their sample weights" in score.size_definition:
            scope = score.problem.family.scope
            factors = scope.factors[~focal]
            factors *= scope.factors[scope.pool].sum() / (scope.factors[scope.pool] ** 2).sum()
        assert chosen.sum() ** 2 / (chosen**2 / factors).sum() >= score.size - 1e-7


def test_values_equal_their_plain_versions():
    matched, treated = genmatch.match(SAMPLE, basis="standardized", n_matches=2), SAMPLE.treated
    distances, used = (
        np.sqrt(plain.squared_distances(SAMPLE.distance.values)),
        matched.weights.to_numpy() > 0,
    )
    assert compare.score(matched, "pair_distance").value == pytest.approx(
        (plain.matrix_of(matched) * distances).sum() / 185
    )
    across = distances[np.ix_(used & treated, used & ~treated)]
    assert compare.score(matched, "ami").value == pytest.approx(
        (across.min(0).sum() + across.min(1).sum()) / used.sum()
    )
    table = matched.balance().abs()
    for name in ("mean_difference", "smd", "ks", "hellinger"):
        score = score_within(matched, name, work=0.01)
        assert (score.value, score.before) == pytest.approx(
            (table[name].max(), table[f"{name}_before"].max())
        )


def from_counts(case):
    return on_line(
        *(np.repeat(range(2), case[side]) for side in ("treated_counts", "control_counts"))
    )


def assert_no_negative_gap(score, value):
    assert score.lower <= score.upper <= score.value == pytest.approx(float(Fraction(value)))
    assert score.exact


def test_negative_gap_weighted_l1():
    case = CASES["negative_gap_weighted_l1"]
    score = compare.score(Match.from_weights(from_counts(case), [1, 1, 1, 2, 1, 0]), "l1")
    assert_no_negative_gap(score, case["weighted_l1"])
    assert score.size == pytest.approx(9 / 5)
    assert "effective sample size" in score.size_definition


def test_negative_gap_weighted_ami():
    case = CASES["negative_gap_weighted_ami"]
    matched = genmatch.match(on_line(case["treated"], case["controls"]))
    assert matched.weights.tolist()[3:] == case["control_weights"]
    assert_no_negative_gap(
        compare.score(matched, "ami", distance="euclidean"), case["frontier_at_5"]
    )


def test_negative_gap_fractional_weights():
    case = CASES["negative_gap_fractional_weights"]
    matched = genmatch.match(on_line(case["treated"], case["controls"]))
    assert_no_negative_gap(compare.score(matched, "ks"), case["ks"])
    assert_no_negative_gap(compare.score(matched, "mean_difference"), case["abs_mean_difference"])


def test_negative_gap_caliper():
    case = CASES["negative_gap_caliper"]
    score = compare.score(genmatch.match(from_counts(case), raw_caliper=0.5, replace=False), "l1")
    assert_no_negative_gap(score, case["l1"])
    assert score.notes[-1] == "The frontier is that of the 1 treated units kept; 1 were dropped."


def test_disjoint_pairs_are_held_to_the_optimal_assignment():
    score = compare.score(
        genmatch.match(on_line([0, 3], [2, 5]), replace=False),
        "pair_distance",
        distance="euclidean",
    )
    assert (score.value, score.upper, score.gap, score.size, score.exact) == (3, 2, 1, 2, True)


@pytest.mark.usefixtures("small_budgets")
def test_the_default_measure_is_the_one_that_was_optimised():
    result = genmatch.search(SAMPLE, fitness.KS(aggregate="mean"), max_evaluations=300)
    for score in (compare.score(result), compare.score(result.match, "ks")):
        assert (score.measure, score.value) == ("mean ks", pytest.approx(result.loss[0]))
    of_pvalues = compare.score(genmatch.search(SAMPLE, "pvalues", max_evaluations=300))
    assert [one.measure for one in (of_pvalues, *of_pvalues.related)] == [
        "largest smd",
        "largest ks",
    ]
    assert "P-values have no frontier" in repr(of_pvalues)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ks", {}),
        ("smd", {}),
        ("l1", {"replace": False}),
        ("ami", {}),
        ("pair_distance", {"replace": False}),
    ],
)
def test_the_larger_size_is_as_well_balanced_and_a_still_larger_one_is_not(name, options):
    matched = genmatch.match(SAMPLE, basis="standardized", metric_weights={"age": 50}, **options)
    if name == "pair_distance":
        nearest_first = matched.pairs.iloc[matched.distances.argsort(kind="stable")]
        matched = Match.from_pairs(SAMPLE, nearest_first[:100])
    score = pickle.loads(pickle.dumps(compare.score(matched, name)))
    beyond = min(score.larger_size * 1.03, 260) if name in ("ks", "smd") else score.larger_size + 1
    table = score.curve([score.larger_size, beyond]).table
    assert score.larger_size > score.size
    assert table["lower"].iloc[0] <= score.value + 1e-9 < table["lower"].iloc[1]
    assert score.share_achieved == pytest.approx(
        (score.before - score.value) / (score.before - score.upper)
    )


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
@pytest.mark.parametrize("design", [genmatch.match_full, partial(genmatch.match_coarsened, bins=1)])
def test_pairs_within_strata_are_measured_one_by_one(design, estimand):
    score = compare.score(
        design(on_line([0], [1, 5, 9]), estimand=estimand), "pair_distance", distance="euclidean"
    )
    assert (score.value, score.upper) == pytest.approx((5, 1 if estimand == "ATT" else 4))
