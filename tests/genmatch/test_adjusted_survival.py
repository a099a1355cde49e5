"""Adjusted survival: its parts against plain loops, and the whole against known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import genmatch
from genmatch.models.inputs import Inputs
from genmatch.outcomes.censoring import Censoring, HazardModel

NAMES = ["a", "b", "sex"]


def cohort(n, seed=0, ratio=1.0, censoring=1.0):
    """A square and a product drive the treatment, the event and censoring. Follow-up ends at 2."""
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, n))
    sex, risk = generator.integers(2, size=n), 0.5 * (a**2 - 1) + 0.5 * a * b
    treat = generator.logistic(size=n) < risk - 0.7
    untreated = generator.exponential(size=n) * np.exp(0.6 - 0.8 * risk)
    lost = generator.exponential(size=n) * np.exp(0.8 - risk) / censoring
    latent, leaves = untreated / np.where(treat, ratio, 1), np.minimum(lost, 2)
    columns = {"a": a, "b": b, "sex": sex, "treat": treat, "untreated": untreated}
    return pd.DataFrame(columns | {"time": np.minimum(latent, leaves), "died": latent <= leaves})


def lives_of(data, covariates=NAMES, replace=True, **options):
    matched = genmatch.match(genmatch.Sample(data, "treat", covariates), replace=replace)
    return genmatch.survival(matched, **{"time": "time", "event": "died", "horizon": 1} | options)


def numbers(effect):
    return effect.estimate, effect.se, effect.df, effect.treated_mean, effect.control_mean


@pytest.mark.parametrize("bias_adjust", [None, True])
def test_without_censoring_the_same_deaths_give_one_risk_and_one_mean(bias_adjust):
    data = cohort(300, censoring=1e-9).eval("dead = died & (time <= 1)")
    data["capped"] = data["time"].clip(upper=1)
    matched = genmatch.match(genmatch.Sample(data, "treat", NAMES, cluster="untreated"))
    lives = genmatch.survival(
        matched, time="time", event="died", horizon=1, bias_adjust=bias_adjust
    )
    risk, mean = (
        genmatch.estimate(matched, name, bias_adjust=bias_adjust) for name in ("dead", "capped")
    )
    assert numbers(lives.risk_difference) == pytest.approx(numbers(risk), rel=1e-9)
    assert lives.rmst_difference.estimate == pytest.approx(mean.estimate, rel=1e-6)


def test_curved_confounding_and_censoring_by_covariates_leave_the_truth():
    ratio = 0.5
    data, untreated = cohort(12_000, 1, ratio), cohort(200_000, 99).query("treat")["untreated"]
    lives = lives_of(data, replace=False)
    each = untreated / ratio, untreated
    risks = [(times <= 1).mean() for times in each]
    means = [times.clip(upper=1).mean() for times in each]
    for effect, truth in ((lives.risk_difference, risks), (lives.rmst_difference, means)):
        assert (effect.treated_mean, effect.control_mean) == pytest.approx(truth, abs=0.025)
    plain = lives_of(data, replace=False, bias_adjust=False)
    assert abs(plain.risk_difference.control_mean - risks[1]) > 0.08
    assert lives.risk_difference.unadjusted == pytest.approx(plain.risk_difference.estimate)
    assert lives.hazard_ratio.unadjusted == pytest.approx(plain.hazard_ratio.estimate)
    # The Cox model of both potential times, censored alike and at random.
    leaves = np.random.default_rng(0).exponential(1.5, len(untreated)).clip(max=2)
    trial = pd.concat(
        pd.DataFrame({"treat": arm, "time": times.clip(upper=leaves), "died": times <= leaves})
        for arm, times in zip((1, 0), each, strict=True)
    ).reset_index(names="x")
    unmatched = genmatch.Match.from_weights(genmatch.Sample(trial, "treat", ["x"]), trial.x * 0 + 1)
    truth = genmatch.survival(unmatched, time="time", event="died", bias_adjust=False).hazard_ratio
    assert abs(lives.hazard_ratio.difference - truth.difference) < 3 * lives.hazard_ratio.se < 0.12
    for group, times in zip(("treated", "control"), each, strict=True):
        curve = lives.curves.loc[group]["survival"]
        for time in (0.2, 0.5, 1.4):
            assert curve.asof(time) == pytest.approx((times > time).mean(), abs=0.03)


@pytest.mark.parametrize("ties", [None, 1], ids=["exact times", "tied times"])
def test_in_a_trial_the_adjusted_results_are_near_those_of_cox_and_kaplan_meier(ties):
    data = cohort(3000, seed=2).assign(noise=np.random.default_rng(1).normal(size=3000))
    data["time"] = data["time"] if ties is None else (data["time"] + 0.05).round(ties)
    sample = genmatch.Sample(data, "treat", ["noise"])
    matched = genmatch.Match.from_weights(sample, np.ones(3000))
    adjusted, plain = (
        genmatch.survival(matched, time="time", event="died", horizon=1, bias_adjust=adjust)
        for adjust in (None, False)
    )
    gaps = (adjusted.table["estimate"] - plain.table["estimate"]) / plain.table["se"]
    assert gaps.abs().max() < 0.25
    np.testing.assert_allclose(adjusted.table["se"], plain.table["se"], rtol=0.04)
    early = adjusted.curves.index.get_level_values("time") < 1.5
    np.testing.assert_allclose(adjusted.curves[early], plain.curves[early], atol=0.006)
    np.testing.assert_allclose(adjusted.curves["se"][early], plain.curves["se"][early], rtol=0.05)


def test_the_curves_fall_and_pass_through_the_risks_with_their_errors():
    data = cohort(400, seed=3)
    lives = pickle.loads(pickle.dumps(lives_of(data)))
    risk = lives.risk_difference
    for group, mean in (("treated", risk.treated_mean), ("control", risk.control_mean)):
        curve = lives.curves.loc[group]
        assert curve["survival"].is_monotonic_decreasing
        assert curve["survival"].iloc[0] == 1
        assert 1 - curve["survival"].asof(1) == pytest.approx(mean)
        assert ((curve["low"] <= curve["survival"]) & (curve["survival"] <= curve["high"])).all()
    arms = genmatch.Arms(data, "treat", NAMES, focal=True).match()
    means = genmatch.survival(arms, time="time", event="died", horizon=1).risk_difference.means
    assert lives.curves.loc["control"]["se"].asof(1) == pytest.approx(means.loc[False, "se"])


def models_of(data):
    slots = np.unique(np.append(0, data["time"]), return_inverse=True)[1][1:]
    inputs = Inputs(data[NAMES].to_numpy(float), np.ones(len(data)), None, 0)
    known, codes = np.ones(len(data), dtype=bool), data["treat"].to_numpy(int)
    return Censoring(inputs, codes, known, slots, data["died"].to_numpy(), ~known), slots, codes


def test_the_transformation_is_the_weighted_outcome_plus_the_censoring_martingale():
    data = cohort(300, seed=4).eval("time = ceil(time * 4)")
    models, slots, codes = models_of(data)
    widths = np.array([[1.0, 0.5, 2, 1, 0.3, 0, 0, 0, 0], [0.2, 1, 1, 3, 1, 0, 0, 0, 0]])
    expected = []
    for unit, (slot, code, died) in enumerate(zip(slots, codes, data["died"], strict=True)):
        event, loss = models.causes[0], models.of_censoring
        alive = np.exp(-event.baselines[code, ::2] * event.relative[unit])
        # The chance of being followed up to each time, and beyond it.
        up_to, beyond = (
            np.exp(-np.minimum(base * loss.relative[unit], base + np.log(20)))
            for base in (loss.baselines[code, ::2], loss.baselines[code, 1::2])
        )

        def given_alive(at, alive=alive, code=code):
            return widths[code] @ np.minimum(alive / alive[at], 1)

        last = min(slot, 4)
        if (died and slot <= 4) or slot >= 4:
            value = widths[code, : slot + (not died)].sum() / up_to[last]
        else:
            value = given_alive(slot) / up_to[slot]
        lost = (given_alive(at) * (1 / beyond[at] - 1 / up_to[at]) for at in range(last))
        expected.append(value - sum(lost))
    np.testing.assert_allclose(models.transformed(widths, widths), expected, atol=1e-10)


def test_the_hazard_model_finds_a_curve_and_each_groups_own_slope():
    generator = np.random.default_rng(5)
    values, codes = generator.normal(size=(6000, 2)), generator.integers(2, size=6000)
    logs = np.array([0.4 * values[:, 0] ** 2 + slope * values[:, 1] for slope in (-0.5, 0.7)])
    hazards = np.exp(logs[codes, np.arange(6000)]) * np.where(codes, 0.6, 0.3)
    # Tied times, and an end of follow-up that takes everybody who is left.
    slots = np.ceil(generator.exponential(1 / hazards) * 5).clip(max=10).astype(int)
    everybody = np.ones(6000, dtype=bool)
    model = HazardModel(Inputs(values, np.ones(6000), None, 0), codes, everybody, slots, everybody)
    usual = np.abs(values).max(axis=1) < 1.5
    for code, rate in enumerate((0.3, 0.6)):
        fitted = np.log(model.baselines[code, 5] * model.by_group[code])
        assert np.std((fitted - logs[code])[usual]) < 0.1
        assert np.mean((fitted - logs[code])[usual]) == pytest.approx(np.log(rate), abs=0.06)


def test_the_hazard_model_undoes_sampling_on_the_outcome_by_the_sample_weights():
    generator = np.random.default_rng(5)
    x = generator.integers(2, size=8000)
    time = generator.exponential(np.exp(-0.7 * x))
    weights = np.where((x == 1) & (time < 0.5), 4.0, 1.0)
    x, time, weights = np.array([x, time, weights])[:, generator.random(8000) < 1 / weights]
    everybody, codes = np.ones(len(x), dtype=bool), np.arange(len(x)) % 2
    inputs, ranks = Inputs(x[:, None], weights, None, 0), time.argsort().argsort()
    logs = np.log(HazardModel(inputs, codes, everybody, ranks, everybody).relative)
    assert logs[x == 1].mean() - logs[x == 0].mean() == pytest.approx(0.7, abs=0.08)


def test_units_row_order_and_rounding_in_the_times_change_nothing():
    data = cohort(300, seed=6).eval("time = ceil(time * 10) / 10")
    expected = lives_of(data, horizon=0.7).table
    entry = (np.arange(300) % 47 + 40.3).round(1)
    changed = data.assign(entry=entry, exit=(entry + data["time"]).round(1))[::-1]
    assert changed.eval("exit - entry").nunique() > data["time"].nunique()
    for frame, time in ((changed, "exit - entry"), (data.astype({"time": "float32"}), "time")):
        lives = lives_of(frame.eval("a = 1000 * a"), NAMES[::-1], time=time, horizon=0.7)
        pd.testing.assert_frame_equal(lives.table, expected, rtol=1e-6)
    singles = changed.astype({"entry": "float32", "exit": "float32"})
    lives = lives_of(singles, time="exit - entry", horizon=0.7)
    pd.testing.assert_frame_equal(lives.table, expected, rtol=1e-6)


def test_a_subgroups_hazard_ratio_is_that_of_its_own_pairs():
    data = cohort(600, seed=7)
    matched = genmatch.match(genmatch.Sample(data, "treat", NAMES), exact="sex", replace=False)
    options = {"time": "time", "event": "died", "horizon": 1, "bias_adjust": False}
    table = genmatch.survival(matched, by="sex", **options).table
    for sex, rows in data.groupby("sex"):
        pairs = matched.pairs[matched.pairs["treated"].isin(rows.index)]
        alone = genmatch.Match.from_pairs(genmatch.Sample(rows, "treat", NAMES[:2]), pairs)
        expected = genmatch.survival(alone, **options).table[["estimate", "se", "treated"]]
        np.testing.assert_allclose(table.xs(sex, level="sex")[expected.columns], expected)
    ratios = table.loc["hazard ratio"]
    z = np.log(ratios["estimate"]).diff().iloc[1] / np.hypot(*ratios["se"])
    assert ratios["p_difference"].iloc[0] == pytest.approx(2 * stats.norm.sf(abs(z)), abs=0.005)


def test_a_subgroup_without_events_loses_only_its_hazard_ratio():
    data = cohort(300, seed=8).eval("died = died & ((sex == 0) | treat)")
    matched = genmatch.match(genmatch.Sample(data, "treat", NAMES), exact="sex")
    lives = genmatch.survival(matched, time="time", event="died", horizon=1, by="sex")
    assert lives.table.index[lives.table["estimate"].isna()].tolist() == [("hazard ratio", 1)]
    assert "matched controls has an event" in " ".join(lives.concerns)


def three_hazard_ratios(data, weights):
    """Each arm's hazard, summed over its events under one weight for all arms."""
    arm, time, died, weights = map(np.asarray, (data.arm, data.time, data.died, weights))
    at_risk = np.array([(time[:, None] <= time) @ (weights * (arm == at)) for at in range(3)])
    counted = died & at_risk.all(axis=0)
    shares = 1 / at_risk[:, counted] / (1 / at_risk[:, counted]).sum(axis=0)
    none, low, high = (shares * (arm[counted] == np.arange(3)[:, None])) @ weights[counted]
    return low / none, high / none, high / low


def test_the_arms_hazard_ratios_are_mantel_and_haenszels():
    data = cohort(240, seed=9).assign(arm=lambda rows: rows["treat"] * (1 + rows["sex"]))
    matched = genmatch.Arms(data, "arm", ["a", "b"]).match()
    lives = genmatch.survival(matched, time="time", event="died", bias_adjust=False)
    expected = three_hazard_ratios(data, matched.weights)
    np.testing.assert_allclose(lives.hazard_ratio.table["estimate"], expected, rtol=1e-5)
    assert lives.curves.index.unique("group").tolist() == [0, 1, 2]


def test_the_models_curves_average_over_the_target_by_its_weights():
    data = cohort(600, seed=10)
    models = models_of(data)[0]
    event, target = models.causes[0], np.where(data["a"].abs() > 1, 10.0, 1.0)
    for curve, baseline, relative in zip(
        models.curves(target)[0], event.baselines, event.by_group, strict=True
    ):
        each = np.exp(-np.outer(relative, baseline[::2]))
        np.testing.assert_allclose(curve, np.average(each, axis=0, weights=target), atol=0.01)


def test_where_hazards_are_not_proportional_the_adjusted_ratio_is_still_coxs():
    generator, treat = np.random.default_rng(11), np.arange(2000) < 400
    latent = np.where(treat, 0.4 * generator.weibull(3, 2000), generator.exponential(2, 2000))
    time, died = latent.clip(max=0.5), latent < 0.5

    def score(ratio):
        treated, controls = ((time[died, None] <= time[g]).sum(axis=1) for g in (treat, ~treat))
        return np.sum(treat[died] - ratio * treated / (ratio * treated + controls))

    data = pd.DataFrame({"treat": treat, "x": np.arange(2000) % 2, "time": time, "died": died})
    matched = genmatch.Match.from_weights(genmatch.Sample(data, "treat", ["x"]), np.ones(2000))
    effect = genmatch.survival(matched, time="time", event="died").hazard_ratio
    assert effect.estimate == pytest.approx(optimize.brentq(score, 0.1, 100), rel=0.01)


def test_under_sample_weights_a_subgroups_arms_each_weigh_as_much_as_the_focal_one():
    data = cohort(240, seed=12).assign(arm=np.arange(240) % 3).eval("w = (1 + 4 * arm) * exp(b)")
    matched = genmatch.Arms(data, "arm", ["sex"], focal=0, sample_weights="w").match()
    lives = genmatch.survival(matched, time="time", event="died", by="sex", bias_adjust=False)
    for sex, rows in data.groupby("sex"):
        weights = rows["w"] / rows.groupby("arm")["w"].transform("sum")
        ratios = lives.table.loc["hazard ratio"].xs(sex, level="sex")["estimate"]
        np.testing.assert_allclose(ratios, three_hazard_ratios(rows, weights), rtol=1e-5)
