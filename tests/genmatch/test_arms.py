"""Several arms, against plain numpy and against the two-group designs."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats

import genmatch
from genmatch import Arms, DataError, OptionError

NAMES = ["x", "z"]
LEVELS = ["none", "low", "high"]
QUICK = {"population": 8, "max_evaluations": 24}
both_targets = pytest.mark.parametrize("focal", [None, "low"])


def cohort(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n))
    arm = (np.outer(x, [-0.5, 0, 0.5]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y = arm * (1 + x / 2) + x + z**2 + noise
    columns = {
        "dose": pd.Categorical.from_codes(arm, LEVELS, ordered=True),
        "x": x, "z": z, "y": y, "event": (y > 1.5) * 1, "w": rng.uniform(1, 3, n),
        "site": rng.integers(25, size=n), "sex": rng.integers(2, size=n),
    }  # fmt: skip
    return pd.DataFrame(columns, index=np.arange(n) * 3 + 7)


DATA = cohort()


def plain_weights(data, focal, width=np.inf):
    """Nearest neighbours by brute force, within a raw caliper on x: the weights and the target."""
    values, dose = data[NAMES].to_numpy(), data["dose"].to_numpy()
    target = np.ones(len(data), dtype=bool) if focal is None else dose == focal
    nearest, kept = [], target.copy()
    for level in LEVELS:
        gaps = values[:, None] - values[None]
        inverse = np.linalg.inv(np.cov(values[target | (dose == level)].T))
        distances = np.einsum("ijk,kl,ijl->ij", gaps, inverse, gaps)
        distances[(np.abs(gaps[..., 0]) > width) | (dose != level)] = np.inf
        nearest.append(distances.argmin(axis=1))
        kept &= np.isfinite(distances.min(axis=1))
    return sum(np.bincount(own[kept], minlength=len(data)) for own in nearest), kept


@both_targets
@pytest.mark.parametrize("width", [np.inf, 0.05])
def test_weights_and_the_target_are_those_of_brute_force(focal, width):
    matched = Arms(DATA, "dose", NAMES, focal=focal).match(raw_caliper={"x": width})
    weights, kept = plain_weights(DATA, focal, width)
    assert matched.weights.to_numpy() == pytest.approx(weights)
    lost = ~kept & ((DATA["dose"] == focal) | (focal is None))
    assert list(matched.dropped.index) == list(DATA.index[lost])
    for one in matched.matches.values():
        assert one.dropped["reason"].str.endswith("caliper on x").all()
    assert lost.any() == np.isfinite(width) == matched.estimand.startswith("FS")
    assert (
        matched.dropped["reason"].str.fullmatch("arm '.*': no unit within the caliper on x").all()
    )


@both_targets
def test_balance_is_each_arm_less_the_target_over_one_sd(focal):
    matched = Arms(DATA, "dose", NAMES, focal=focal).match(raw_caliper={"x": 0.05})
    weights, kept = plain_weights(DATA, focal, 0.05)
    target = DATA[NAMES] if focal is None else DATA.loc[DATA["dose"] == focal, NAMES]
    table = matched.balance()
    for level in set(LEVELS) - {focal}:
        own = (DATA["dose"] == level).to_numpy()
        after = np.average(DATA[NAMES], 0, weights * own) - DATA[NAMES][kept].mean()
        before = DATA[NAMES][own].mean() - target.mean()
        assert table.xs(level)["smd"].tolist() == pytest.approx(list(after / target.std()))
        assert table.xs(level)["smd_before"].tolist() == pytest.approx(list(before / target.std()))
    drawn = matched.plot_balance(Figure().subplots()).lines[1].get_xdata()
    assert sorted(drawn) == pytest.approx(sorted(table.xs("none")["smd"].abs()))


@pytest.mark.parametrize(
    ("of_sample", "of_match", "outcome", "of_estimate"),
    [
        ({}, {}, "y", {}),
        ({"propensity": True}, {"caliper": 0.4, "n_matches": 2}, "event", {}),
        ({}, {"replace": False, "exact": ["sex"]}, "event", {"contrast": "odds_ratio"}),
        ({"sample_weights": "w", "cluster": "site"}, {}, "y", {"bias_adjust": "linear"}),
        ({"survey_strata": "sex"}, {"common_support": True}, "event", {"contrast": "ratio"}),
    ],
)
def test_two_arms_with_a_focal_one_are_the_ordinary_att(of_sample, of_match, outcome, of_estimate):
    data = DATA.assign(treat=(DATA["dose"] == "high") * 1)
    ordinary = genmatch.match(genmatch.Sample(data, "treat", NAMES, **of_sample), **of_match)
    matched = Arms(data, "treat", NAMES, focal=1, **of_sample).match(**of_match)
    assert matched.weights.to_numpy() == pytest.approx(ordinary.weights.to_numpy())
    assert matched.estimand == ordinary.estimand
    assert matched.dropped.index.equals(ordinary.dropped.index)
    effect = genmatch.estimate(ordinary, outcome, **of_estimate)
    found = matched.estimate(outcome, **of_estimate)
    expected = [effect.estimate, effect.se, *effect.ci, effect.p_value]
    assert found.table.loc[1, 0].tolist() == pytest.approx(expected, rel=1e-6)
    assert found.joint_test["p_value"] == pytest.approx(effect.p_value, rel=1e-6)


def test_two_arms_search_and_refine_as_two_groups_do():
    data = DATA.assign(treat=DATA["dose"] == "high")
    ordinary = genmatch.refine(genmatch.search(genmatch.Sample(data, "treat", NAMES), **QUICK))
    matched = genmatch.refine(Arms(data, "treat", NAMES, focal=True).search(**QUICK))
    assert matched.weights.to_numpy() == pytest.approx(ordinary.weights.to_numpy())


def test_two_arms_for_everybody_are_the_ordinary_ate():
    data = DATA.assign(treat=(DATA["dose"] == "high") * 1)
    ordinary = genmatch.match(genmatch.Sample(data, "treat", NAMES), estimand="ATE", n_matches=2)
    matched = Arms(data, "treat", NAMES).match(n_matches=2)
    assert matched.weights.to_numpy() == pytest.approx(ordinary.weights.to_numpy())
    effect, found = genmatch.estimate(ordinary, "y"), matched.effects("y").loc[1, 0]
    assert found["estimate"] == pytest.approx(effect.estimate)
    assert found["se"] == pytest.approx(effect.se, rel=0.02)


@both_targets
@pytest.mark.parametrize("cluster", [None, "site"])
def test_contrasts_and_their_covariance_are_those_of_stratification(focal, cluster):
    # On one two-level covariate, matching is stratification, whose influence values are known.
    data = cohort(3000, seed=1).assign(sex=lambda rows: (rows["x"] > 0) * 1)
    data["site"] = np.arange(len(data)) % 300
    found = Arms(data, "dose", ["sex"], focal=focal, cluster=cluster).match().estimate("y")
    y, sex, dose = (data[name].to_numpy() for name in ("y", "sex", "dose"))
    target = np.ones(len(y)) if focal is None else (dose == focal) * 1.0
    target /= target.sum()
    means, influences = [], []
    for level in LEVELS:
        own = dose == level
        counts = np.bincount(sex, own)
        fitted = (np.bincount(sex, own * y) / counts)[sex]
        weights = own * (np.bincount(sex, target) / counts)[sex]
        means.append(target @ fitted)
        influence = target * (fitted - means[-1]) + weights * (y - fitted)
        influences.append(np.bincount(data["site"], influence) if cluster else influence)
    contrasts = np.array([[-1, 1, 0], [-1, 0, 1], [0, -1, 1]])
    totals, gaps = contrasts @ influences, contrasts @ means
    covariance = totals @ totals.T
    assert found.table.index.tolist() == [("low", "none"), ("high", "none"), ("high", "low")]
    assert found.means["estimate"].tolist() == pytest.approx(means)
    assert found.table["estimate"].tolist() == pytest.approx(gaps)
    assert found.covariance.to_numpy() == pytest.approx(covariance, rel=0.02)
    assert found.table["se"].tolist() == pytest.approx(np.sqrt(np.diag(found.covariance)))
    wald = gaps[:2] @ np.linalg.solve(covariance[:2, :2], gaps[:2])
    test = found.joint_test
    assert test["statistic"] == pytest.approx(wald / 2, rel=0.03)
    assert test["p_value"] == pytest.approx(
        stats.f.sf(test["statistic"], 2, test["df_denominator"])
    )


@both_targets
def test_contrasts_add_up_and_are_weighted_means_without_adjustment(focal):
    matched = Arms(DATA, "dose", NAMES, focal=focal, sample_weights="w").match(caliper=0.8)
    totals = matched.weights.groupby(DATA["dose"], observed=True).sum()
    assert totals.tolist() == pytest.approx([totals.iloc[0]] * 3)
    none, low, high = (matched.weights * DATA["y"]).groupby(
        DATA["dose"], observed=True
    ).sum() / totals
    plain = matched.effects("y", bias_adjust=False)["estimate"]
    assert plain.tolist() == pytest.approx([low - none, high - none, high - low])
    found = matched.estimate("y")
    assert found.table["estimate"] @ [1, -1, 1] == pytest.approx(0, abs=1e-12)
    assert (found.covariance.to_numpy() @ [1, -1, 1]).tolist() == pytest.approx([0] * 3, abs=1e-12)


@pytest.mark.parametrize(
    ("focal", "options"),
    [(None, {"caliper": {"x": 0.05}}), ("low", {"caliper": {"x": 0.1}, "replace": False})],
)
def test_searched_and_refined_arms_share_a_target_and_are_rebuilt(focal, options):
    arms = Arms(DATA, "dose", NAMES, focal=focal)
    with pytest.warns(genmatch.MatchingWarning, match="dropped for all arms"):
        searched = arms.search(**QUICK, **options)
    refined = searched.refine()
    target = DATA.index if focal is None else DATA.index[DATA["dose"] == focal]
    kept = target.difference(searched.dropped.index)
    for level, pairs in refined.pairs.groupby("arm"):
        assert set(pairs["target"]) == set(kept[DATA.loc[kept, "dose"] != level])
        worst = [one.balance().xs(level)["smd"].abs().max() for one in (refined, searched)]
        assert worst[0] <= worst[1] + 1e-12
    for matched in (searched, refined, arms.match(**options)):
        again = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), arms)
        for copy in (again, pickle.loads(pickle.dumps(matched))):
            assert copy.weights.equals(matched.weights)
            assert copy.dropped.equals(matched.dropped)
            assert copy.searches.keys() == matched.searches.keys()


def test_after_an_interrupt_the_other_arms_get_one_generation():
    calls = iter(range(1000))

    def interrupt_once(*_):
        if next(calls) == 1:
            raise KeyboardInterrupt

    searches = Arms(DATA, "dose", NAMES).search(progress=interrupt_once).searches
    reasons = [search.stop_reason for search in searches.values()]
    assert reasons == ["interrupted", "time_limit", "time_limit"]


def test_a_record_is_refused_for_other_arms():
    stored = genmatch.record(Arms(DATA, "dose", NAMES).match())
    for other, message in [
        (Arms(DATA, "dose", NAMES, focal="low"), "their target is the arm 'low'"),
        (Arms(DATA.assign(dose=DATA["dose"].array[::-1]), "dose", NAMES), "not the ones"),
        (Arms(DATA.assign(x=-DATA["x"]), "dose", NAMES), "not the one"),
        (genmatch.Sample(DATA, "sex", NAMES), "genmatch.Arms"),
    ]:
        with pytest.raises(DataError, match=message):
            genmatch.rebuild(stored, other)


def test_incomplete_rows_are_listed_and_change_the_estimand():
    data = DATA.assign(dose=DATA["dose"].mask(DATA.index == 7), x=DATA["x"].mask(DATA.index == 10))
    matched = Arms(data, "dose", NAMES, missing="drop").match()
    assert matched.dropped["reason"].to_dict() == {7: "missing dose", 10: "missing x"}
    assert (matched.estimand, matched.weights.loc[[7, 10]].sum()) == ("FSATE", 0)
    assert matched.flow.loc["dropped: missing dose", "(no arm)"] == 1
    assert matched.flow.loc["in the target"].sum() == len(data) - 2


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"dose": DATA["dose"].cat.add_categories("top")}, {}, "'top' of 'dose' has no rows"),
        ({"dose": np.minimum(np.arange(150) // 74, 2)}, {}, "arm 2 of 'dose' has 2 rows"),
        ({"x": DATA["x"].mask(DATA["dose"] == "low")}, {"missing": "drop"}, "no complete rows"),
        ({"x": DATA["x"].mask(DATA["dose"] == "none")}, {"missing": "drop"}, "no complete rows"),
        ({"dose": DATA["dose"].mask(DATA.index == 7)}, {}, "'dose' is missing in 1 of 150"),
        ({"x": DATA["x"].mask(DATA.index == 7)}, {}, r"'x' \(1 of 150 rows\)"),
        ({"dose": DATA["y"]}, {}, "150 distinct values"),
        ({"dose": "one"}, {}, "at least two levels"),
        ({"dose": ["Low", "low ", "high"] * 50}, {}, "differ only in spelling"),
        ({}, {"focal": "hihg"}, "Did you mean 'high'"),
        ({}, {"propensity": True, "balance": ["propensity"]}, "each arm has its own"),
    ],
)
def test_bad_arms_are_refused(change, options, message):
    with pytest.raises(genmatch.MatchingError, match=message):
        Arms(DATA.assign(**change), "dose", NAMES, **options)


def test_what_cannot_apply_to_arms_is_refused():
    arms = Arms(DATA.assign(gappy=DATA["y"].mask(DATA.index == 7)), "dose", NAMES)
    for options in ({"estimand": "ATT"}, {"replace": False}):
        with pytest.raises(OptionError, match="focal"):
            arms.match(**options)
    with pytest.raises(OptionError, match="no covariance between arms"):
        genmatch.estimate(arms.match(), "y", method="subsampling")
    with pytest.raises(DataError, match="missing for 1 matched units"):
        arms.match().effects("gappy")
    with pytest.raises(DataError, match=r"genmatch\.Arms"):
        genmatch.Sample(DATA, "dose", NAMES)


def test_a_target_that_no_unit_remains_in_is_refused():
    site = np.where(DATA["dose"] == "low", DATA["sex"], DATA["dose"] == "high")
    with pytest.raises(DataError, match="No unit of the target can be matched in every arm"):
        Arms(DATA.assign(site=site), "dose", NAMES, focal="low").match(exact=["site"])


def test_the_joint_test_is_hotellings_on_the_fewest_degrees_of_freedom():
    found = Arms(DATA, "dose", NAMES).match().estimate("y")
    table, test = found.table, found.joint_test
    # The widest interval, in standard errors, shows the fewest degrees of freedom.
    reach = ((table["high"] - table["estimate"]) / table["se"]).max()
    df = optimize.brentq(lambda df: stats.t.ppf(0.975, df) - reach, 1, 1e4)
    gaps = table["estimate"].to_numpy()[:2]
    t_squared = gaps @ np.linalg.solve(found.covariance.to_numpy()[:2, :2], gaps)
    statistic = t_squared * (df - 1) / (2 * df)
    assert test[["statistic", "df_denominator", "p_value"]].tolist() == pytest.approx(
        [statistic, df - 1, stats.f.sf(statistic, 2, df - 1)], rel=1e-5
    )
