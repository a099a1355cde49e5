"""Set ids, distances, a varying number of matches, subclasses, and the rules for panels."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import compare
import genmatch
from tests.samples import line, on_line, random_frame

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")

MATCHIT = pd.read_csv(Path(__file__).parents[1] / "data/matchit_nearest.csv", comment="#")
STORED = genmatch.Sample(MATCHIT[["a", "b", "c", "treat"]], "treat", ["a", "b", "c"])
LARGEST = {"replace": False, "order": "largest"}
# MatchIt's caliper is in SDs of the probability, with n − 1 in the variance.
CALIPER = {"caliper": {"propensity": 0.2 * (240 / 239) ** 0.5}}
UP_TO_THREE = {"n_matches": 3, "min_matches": 1}
CALLS = {
    "one": LARGEST,
    "three": LARGEST | {"n_matches": 3},
    "four": LARGEST | {"n_matches": 4, "min_matches": 1},
    "one_caliper": LARGEST | CALIPER,
    "three_caliper": LARGEST | CALIPER | UP_TO_THREE,
    "three_caliper_replace": CALIPER | UP_TO_THREE,
    "three_caliper_data": CALIPER | UP_TO_THREE | {"replace": False, "order": "data"},
    "three_caliper_closest": CALIPER | UP_TO_THREE | {"replace": False},
    "controls_caliper": LARGEST | CALIPER | {"estimand": "ATC"},
}


def links(matched):
    """The pairs as (focal unit, match)."""
    return set(zip(*matched.pairing.unit_pairs()[:2], strict=True))


def assert_is_matchits(matched, name):
    rows = MATCHIT[name].dropna().items()
    assert links(matched) == {(unit, float(one)) for unit, row in rows for one in str(row).split()}
    assert_weights_are_matchits(matched, name)


def assert_weights_are_matchits(matched, name):
    for group in (STORED.treated, ~STORED.treated):
        ours, theirs = matched.weights[group], MATCHIT[f"{name}_weight"][group]
        np.testing.assert_allclose(ours / ours.sum(), theirs / theirs.sum(), rtol=1e-8)


@pytest.mark.parametrize("name", CALLS)
def test_pairs_and_weights_on_a_score_are_matchits(name):
    assert_is_matchits(genmatch.match_propensity(STORED, **CALLS[name]), name)


def test_mahalanobis_pairs_in_a_score_caliper_are_matchits_under_its_pooled_covariance():
    values = MATCHIT[["a", "b", "c"]]
    within = (values - values.groupby(MATCHIT["treat"]).transform("mean")) / values.std()
    metric = {"basis": "standardized", "metric_weights": np.linalg.inv(within.cov())}
    matched = genmatch.match(STORED, **metric, **LARGEST, **CALIPER)
    assert_is_matchits(matched, "mahalanobis_caliper")
    assert "was not part of the distance" in matched.design.describe(matched)


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_subclasses_are_matchits(estimand):
    matched = genmatch.match_subclass(STORED, 4, estimand=estimand)
    assert (matched.data()["set"] == pd.factorize(MATCHIT[f"subclass_{estimand}"])[0] + 1).all()
    assert_weights_are_matchits(matched, f"subclass_{estimand}")


def panel(seed, n=70):
    generator = np.random.default_rng(seed)
    frame = random_frame(generator, n, 2, tied=False)
    return frame.assign(firm=generator.choice(list("abcd"), n), day=generator.integers(0, 60, n))


def sample_of(frame, **options):
    return genmatch.Sample(frame, "t", ["x0", "x1"], **options)


def allowed_distances(frame, estimand, low=-12, high=-1):
    """By focal unit and match, the Mahalanobis distance, or infinity where the rules forbid."""
    t, firm, day = (frame[name].to_numpy() for name in ("t", "firm", "day"))
    values, lag = frame[["x0", "x1"]].to_numpy(), day - day[:, None]
    allowed = (t != t[:, None]) & (firm != firm[:, None]) & (low <= lag) & (lag <= high)
    allowed &= {"ATT": t, "ATC": ~t, "ATE": t | ~t}[estimand][:, None]
    distances = cdist(values, values, "mahalanobis", VI=np.linalg.inv(np.cov(values.T)))
    return np.where(allowed, distances, np.inf)


PANEL = {"differ": ["firm"], "raw_caliper": {"day": (-12, -1)}}


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_with_replacement_each_unit_has_its_nearest_allowed_matches(estimand):
    frame = panel(1)
    sample = sample_of(frame)
    matched = genmatch.match(sample, estimand=estimand, n_matches=4, min_matches=2, **PANEL)
    expected, weights = set(), np.zeros(len(frame))
    for unit, row in enumerate(allowed_distances(frame, estimand)):
        nearest = [one for one in np.argsort(row)[:4] if row[one] < np.inf]
        if len(nearest) >= 2:
            expected |= {(unit, one) for one in nearest}
            weights[unit] += 1
            weights[nearest] += 1 / len(nearest)
    assert links(matched) == expected
    np.testing.assert_allclose(matched.weights, weights)


def in_rounds(distances, fewest, most):
    """Focal units take one match a round, in data order; those short of `fewest` start again."""
    held = {unit: [] for unit, row in enumerate(distances) if (row < np.inf).sum() >= fewest}

    def take(unit):
        row = distances[unit].copy()
        row[[one for own in held.values() for one in own]] = np.inf
        held[unit] += [row.argmin()] if row.min() < np.inf else []

    for goal in range(1, most + 1):
        for unit in held:
            take(unit)
        short = [unit for unit in held if len(held[unit]) < fewest == goal]
        held |= {unit: [] for unit in short}
        for unit in short:
            for _ in range(fewest):
                take(unit)
            if len(held[unit]) < fewest:
                del held[unit]
    return {(unit, one) for unit in held for one in held[unit]}


@pytest.mark.parametrize("fewest", [1, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_without_replacement_matches_go_out_in_rounds(seed, fewest):
    frame = panel(seed, 150)
    options = {"n_matches": 4, "min_matches": fewest, "replace": False, "order": "data"}
    matched = genmatch.match(sample_of(frame), **options, **PANEL)
    assert links(matched) == in_rounds(allowed_distances(frame, "ATT"), fewest, 4)


def test_the_error_of_sets_of_several_sizes_is_that_of_their_differences():
    frame = panel(2, 400)
    matched = genmatch.match(sample_of(frame), replace=False, **UP_TO_THREE)
    means = matched.data().groupby(["set", "t"])["y"].mean().unstack()
    effect = genmatch.estimate(matched, "y", bias_adjust=False)
    assert matched.data()["set"].value_counts().nunique() > 1
    assert effect.estimate == pytest.approx((means[True] - means[False]).mean())
    assert effect.se == pytest.approx((means[True] - means[False]).sem(), rel=0.02)


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_optimal_pairs_under_the_rules_have_the_least_total(estimand):
    from scipy.optimize import linear_sum_assignment

    frame = panel(3)
    matched = genmatch.match_optimal(sample_of(frame), estimand=estimand, **PANEL)
    costs = np.minimum(allowed_distances(frame, estimand), 1e6)
    best = costs[linear_sum_assignment(costs)]
    assert matched.distances.sum() == pytest.approx(best[best < 1e6].sum())


@pytest.mark.parametrize("options", [{"estimand": "ATE"}, {"replace": False}, LARGEST])
def test_searches_refinement_and_records_keep_the_rules(options):
    frame = panel(4, 120)
    sample = sample_of(frame, sample_weights="u")
    rules = PANEL | UP_TO_THREE | options | {"caliper": {"propensity_logit": 1.0}}
    result = genmatch.search(sample, max_evaluations=64, **rules)
    assert result.loss[0] == pytest.approx(result.match.balance()["smd"].abs().max())
    allowed = allowed_distances(frame, options.get("estimand", "ATT")) < np.inf
    for matched in (result.match, genmatch.refine(result)):
        assert all(allowed[pair] for pair in links(matched))
        stored = json.loads(json.dumps(genmatch.record(matched)))
        assert genmatch.rebuild(stored, sample).pairs.equals(matched.pairs)


def test_the_methods_and_the_score_name_the_rules():
    matched = genmatch.match(sample_of(panel(1, 40)), **PANEL, **UP_TO_THREE)
    text = matched.design.describe(matched)
    assert "from 1 to 3 matches" in text
    assert (
        "differ in firm and have the match's day minus the focal unit's between -12 and -1" in text
    )
    best = compare.score(matched).best
    assert "only among the matches that its rules allowed" in best.design.describe(best)
    allowed = allowed_distances(panel(1, 40), "ATT") < np.inf
    assert all(allowed[pair] for pair in links(best))


DAYS = pd.to_timedelta([31, 0, 1, 31, 32], "D")


@pytest.mark.parametrize(
    ("values", "window", "expected"),
    [
        ([0.1, 0.79, 0.8, 0.9, 0.91], (0.7, 0.8), {2, 3}),
        (np.float32([0.1, 0.79, 0.8, 0.9, 0.91]), (0.7, 0.8), {2, 3}),
        (1e12 + np.array([0, -1, 0, 1, 2]), (-np.inf, 0), {1, 2}),
        ([0.5, 0.4, 0.5, 0.6, 1e20], (0.1, np.inf), {3, 4}),
        (DAYS, ("-30 days", "-12h"), {2}),
        (pd.Timestamp("2020-01-01") + DAYS, (-30, 0), {2, 3}),
        (
            pd.Timestamp("2020-01-01") + DAYS,
            (pd.Timedelta(hours=-12), pd.Timedelta(days=1)),
            {3, 4},
        ),
        ([np.nan, 1, np.nan, 2, 3], (-2, -1), {2}),
        ([3, 1, np.nan, 2, 3], (-np.inf, -1), {1, 3}),
    ],
)
def test_a_one_sided_caliper_holds_its_ends_and_nothing_beyond(values, window, expected):
    frame = line([0], [1, 2, 3, 4], when=values)
    sample = genmatch.Sample(frame, "t", ["x"], balance=["when"], missing="indicator")
    matched = genmatch.match(sample, n_matches=9, min_matches=1, raw_caliper={"when": window})
    assert set(matched.pairs["control"]) == expected
    stored = json.loads(json.dumps(genmatch.record(matched)))
    assert set(genmatch.rebuild(stored, sample).pairs["control"]) == expected


def test_a_one_sided_caliper_on_the_score_itself_takes_the_nearest_on_that_side():
    sample = on_line([2, 5], [1, 2.1, 4, 5.1, 0])
    matched = genmatch.match_propensity(sample, replace=False, raw_caliper={"x": (-3, 0)})
    assert links(matched) == {(0, 2), (1, 4)}


def test_a_unit_whose_only_matches_are_its_own_firms_is_dropped_for_that():
    sample = genmatch.Sample(line([0, 1], [0, 1], firm=list("abaa")), "t", ["x"])
    dropped = genmatch.match(sample, differ="firm").dropped
    assert dropped["reason"].to_dict() == {0: "no control with another firm"}


@pytest.mark.parametrize(
    "rule",
    [{"differ": "firm"}, {"raw_caliper": {"day": (-99, 0)}}, {"n_matches": 2, "min_matches": 2}],
)
def test_the_audit_refuses_pairs_that_break_a_rule(rule):
    matched = genmatch.match(sample_of(panel(1)))
    with pytest.raises(genmatch.MatchingError, match="The matching breaks"):
        replace(matched, design=replace(matched.design, **rule))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"min_matches": 2}, "min_matches"),
        ({"min_matches": 0}, "min_matches"),
        (UP_TO_THREE | {"replace": False, "order": "optimal"}, "min_matches"),
        ({"order": "largest"}, "order"),
        ({"raw_caliper": {"day": (0, -3)}}, "raw_caliper"),
        ({"raw_caliper": {"day": (0, 1, 2)}}, "raw_caliper"),
        ({"raw_caliper": {"day": (np.nan, 1)}}, "raw_caliper"),
        ({"raw_caliper": {"day": ("-3 days", 0)}}, "raw_caliper"),
        ({"raw_caliper": {"firm": (0, 1)}}, "raw_caliper"),
        ({"raw_caliper": (-3, 0)}, "raw_caliper"),
        ({"caliper": {"day": (-1, 0)}}, "caliper"),
    ],
)
def test_what_cannot_act_is_refused_by_name(options, named):
    with pytest.raises(genmatch.OptionError) as refusal:
        genmatch.match(sample_of(panel(1)), **options)
    assert refusal.value.option == named


def test_sets_are_numbered_only_where_they_are_disjoint():
    sample = on_line([0, 10], [1, 11, 2, 12, 30])
    two = genmatch.match(sample, n_matches=2, replace=False)
    assert two.data()["set"].tolist() == [1, 2, 1, 2, 1, 2]
    assert genmatch.match_full(sample).data()["set"].tolist() == [1, 2, 1, 2, 1, 2, 2]
    assert "set" not in genmatch.match(sample).data()
    assert "set" not in genmatch.match(sample, estimand="ATE", replace=False).data()
    with pytest.raises(genmatch.OptionError, match="set_column"):
        genmatch.match(sample).data(set_column="pair")


def test_a_column_named_set_is_kept():
    sample = genmatch.Sample(line([0, 10], [1, 11], set=list("wxyz")), "t", ["x"])
    matched = genmatch.match(sample, replace=False)
    with pytest.warns(genmatch.MatchingWarning, match="'match_set'"):
        rows = matched.data()
    assert (rows["set"].tolist(), rows["match_set"].tolist()) == (list("wxyz"), [1, 2, 1, 2])
    with pytest.raises(genmatch.DataError, match="already a column 'set'"):
        matched.data(set_column="set")


def test_distances_are_in_the_matchings_own_metric():
    frame = panel(5)
    sample, values = sample_of(frame), frame[["x0", "x1"]]

    def gaps(matched, of):
        return of[matched.pairs["treated"]] - of[matched.pairs["control"]]

    weighted = genmatch.match(sample, basis="standardized", metric_weights=[9, 4], estimand="ATE")
    scaled = (values / values.std() * [3, 2]).to_numpy()
    np.testing.assert_allclose(weighted.distances, np.linalg.norm(gaps(weighted, scaled), axis=1))
    on_score = genmatch.match_propensity(sample)
    for matched in (on_score, genmatch.refine(on_score), genmatch.match_subclass(sample, 2)):
        np.testing.assert_allclose(
            matched.distances, abs(gaps(matched, on_score.sample.propensity))
        )


def best_sets(distances, min_controls=1, max_controls=9, max_treated=9):
    """Over every choice of allowed pairs that forms stars: the most units, and the least total."""
    rows, columns = np.nonzero(distances < np.inf)
    taken = np.array(list(product([0, 1], repeat=len(rows))))
    n_controls, n_treated = (taken @ (ends[:, None] == np.arange(9)) for ends in (rows, columns))
    is_valid = ~(taken & (n_controls[:, rows] > 1) & (n_treated[:, columns] > 1)).any(axis=1)
    is_valid &= (n_controls.max(axis=1) <= max_controls) & (n_treated.max(axis=1) <= max_treated)
    if min_controls > 1:
        is_valid &= (n_controls[:, np.bincount(rows, minlength=9) >= min_controls] > 0).all(axis=1)
        is_valid &= ((n_controls == 0) | (n_controls >= min_controls)).all(axis=1)
    n_units = ((n_controls > 0).sum(axis=1) + (n_treated > 0).sum(axis=1)) * is_valid
    return n_units.max(), (taken @ distances[rows, columns])[n_units == n_units.max()].min()


@pytest.mark.parametrize(
    "limits",
    [{"max_controls": 2}, {"max_treated": 1}, {"max_controls": 1, "max_treated": 2},
     {"min_controls": 2}, {"min_controls": 2, "max_controls": 2}],
    ids=str,
)  # fmt: skip
def test_full_matching_within_limits_is_the_best_by_enumeration(limits):
    for seed, (n_treated, n_controls) in product(range(6), [(2, 6), (3, 4), (4, 3)]):
        values = np.random.default_rng(seed).normal(size=n_treated + n_controls).round(seed % 3)
        gaps = np.abs(values[:n_treated, None] - values[n_treated:])
        distances = np.where(gaps <= 1.255, gaps / values.std(ddof=1), np.inf)
        n_units, total = best_sets(distances, **limits)
        options = limits | {"raw_caliper": 1.255, "estimand": ["ATT", "ATC"][seed // 3]}
        sample = on_line(values[:n_treated], values[n_treated:])
        if not n_units:
            with pytest.raises(genmatch.DataError, match="min_controls"):
                genmatch.match_full(sample, **options)
            continue
        matched = genmatch.match_full(sample, **options)
        assert (len(matched.data()), matched.distances.sum()) == (n_units, pytest.approx(total))


def test_limits_on_sets_are_in_the_methods_and_the_record():
    matched = genmatch.match_full(STORED, max_controls=4, max_treated=2, estimand="ATE")
    assert "at most 4 controls and at most 2 treated units" in matched.design.describe(matched)
    assert genmatch.rebuild(genmatch.record(matched), STORED).design.max_controls == 4
    with pytest.raises(genmatch.MatchingError, match="set's size"):
        replace(matched, design=replace(matched.design, max_controls=3))


def test_a_unit_on_a_cut_between_subclasses_lies_above_it():
    # The score rises with x, and the treated units' median is the unit at 4.
    matched = genmatch.match_subclass(on_line([1, 2, 4, 6, 7], [0, 1, 3, 4, 5]), 2)
    rows = matched.data()
    assert sorted(rows.groupby("set")["x"].agg(sorted)) == [[0, 1, 1, 2, 3], [4, 4, 5, 6, 7]]
