"""Each term of the standard errors, against a closed form on data where that term matters."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import BaseEstimator, RegressorMixin
from statsmodels.duration.hazard_regression import PHReg

import genmatch

exactly = pytest.approx


def weighted(data, weights, **options):
    sample = genmatch.Sample(data, "t", ["x"], **options)
    return genmatch.Match.from_weights(sample, weights, estimand="ATT")


def risk_and_variance(y, weights):
    """A weighted risk; its variance, at least the binomial one; and the sum of its squared shares."""
    shares = weights / weights.sum()
    risk = shares @ y
    seen = np.sum((shares * (y - risk)) ** 2 / (1 - shares))
    unseen = np.sum(shares**2 * (risk * (1 - risk) - (y - risk) ** 2))
    return risk, seen + max(unseen, 0), shares @ shares


@pytest.mark.parametrize("contrast", ["difference", "ratio", "odds_ratio"])
@pytest.mark.parametrize("is_common", [False, True], ids=["rare events", "rare non-events"])
def test_risks_allow_for_events_that_were_not_seen(contrast, is_common):
    # The heaviest controls happen to have the usual outcome.
    t, y = np.arange(60) < 20, np.isin(np.arange(60), [0, 1, 2, 20, 21]) != is_common
    weights = np.where(np.arange(60) < 54, 1.0, 6.0)
    data = pd.DataFrame({"t": t, "y": y, "x": np.arange(60) % 7})
    effect = genmatch.estimate(weighted(data, weights), "y", contrast=contrast, bias_adjust=False)
    total = 0
    for risk, variance, squares in (risk_and_variance(y[g], weights[g]) for g in (t, ~t)):
        three_more = 3 * ((1 - 2 * risk) * squares) ** 2
        total += {
            "difference": variance + three_more,
            "ratio": (variance + three_more * is_common) / risk**2,
            "odds_ratio": variance / (risk * (1 - risk)) ** 2,
        }[contrast]
    assert effect.se == exactly(np.sqrt(total))


def test_a_risk_in_percent_allows_for_events_that_were_not_seen():
    t, y = np.arange(60) < 20, np.isin(np.arange(60), [0, 1, 2, 20, 21])
    weights = np.where(np.arange(60) < 54, 1.0, 6.0)
    data = pd.DataFrame({"t": t, "y": 100 * y, "x": np.arange(60) % 7, "id": range(60)})
    effect = genmatch.estimate(weighted(data, weights, cluster="id"), "y", bias_adjust=False)
    _, variances, squares = np.transpose([risk_and_variance(y[g], weights[g]) for g in (t, ~t)])
    three_more = 3 * ((1 - 2 * y.mean()) * squares) ** 2
    assert effect.se == exactly(100 * np.sqrt(np.sum(variances + three_more)))


class KnownRisks(RegressorMixin, BaseEstimator):
    def fit(self, values, outcome):
        return self

    def predict(self, values):
        return np.where(values[:, 0] > 0, 0.3, 0.02)


def test_a_risks_odds_move_with_half_an_event_added_to_the_effective_sample():
    rows = np.arange(60)
    t, x, y = rows < 20, np.isin(rows, [*range(15), *range(20, 24)]), rows % 7 == 0
    weights = np.where(rows < 54, 1.0, 6.0)
    matched = weighted(pd.DataFrame({"t": t, "x": 1.0 * x, "y": y}), weights)
    effect = genmatch.estimate(matched, "y", bias_adjust=KnownRisks())
    shares, predicted = weights[~t] / weights[~t].sum(), np.where(x, 0.3, 0.02)
    risk, half = shares @ y[~t], shares @ shares / 2
    before, after = (
        (mean + half) / (1 - mean + half) for mean in (shares @ predicted[~t], predicted[t].mean())
    )
    odds = risk / (1 - risk) * after / before
    assert effect.control_mean == exactly(odds / (1 + odds))


def test_a_cost_that_is_mostly_zero_allows_for_three_more():
    y = np.zeros(50)
    y[[0, 1, 30, 31, 32]] = 4, 9, 2, 5, 7
    data = pd.DataFrame({"t": np.arange(50) < 20, "y": y, "x": np.arange(50) % 7, "id": range(50)})
    effect = genmatch.estimate(weighted(data, np.ones(50), cluster="id"), "y", bias_adjust=False)
    noise = stats.sem(y[:20]) ** 2 + stats.sem(y[20:]) ** 2
    allowance = 3 * np.mean(y[y > 0] ** 2) * (1 - 2 * 0.1) ** 2 * (1 / 20**2 + 1 / 30**2)
    assert effect.se == exactly(np.sqrt(noise + allowance))


def stratified(n=2400):
    """One covariate of four values decides much of the hazard, and matching reuses every control."""
    generator = np.random.default_rng(0)
    x = generator.integers(4, size=n)
    t = generator.random(n) < special.expit(0.5 * x - 0.5)
    latent, leaves = generator.exponential(np.exp(2.5 - 1.6 * x)), generator.uniform(0, 6, n)
    times = {"time": np.minimum(latent, leaves), "died": latent < leaves}
    return pd.DataFrame({"x": x, "t": t, **times}).astype({"x": "category"})


def kaplan_meier(time, died, weights, horizon):
    order = np.argsort(time)
    at_risk = weights[order][::-1].cumsum()[::-1]
    return np.prod(1 - (weights * died * (time <= horizon))[order] / at_risk)


def test_survival_counts_the_reuse_of_controls_as_stratification_does():
    data = stratified()
    matched = genmatch.match(genmatch.Sample(data, "t", ["x"]))
    lives = genmatch.survival(matched, time="time", event="died", horizon=1, bias_adjust=False)
    x, t, time, died = (np.asarray(data[name]) for name in data)

    def difference(counts):
        """With the controls' weights worked out again, as a new matching would give them."""
        scale = np.bincount(x, counts * t) / np.bincount(x, counts * ~t)
        controls = kaplan_meier(time[~t], died[~t], (counts * scale[x])[~t], 1)
        return controls - kaplan_meier(time[t], died[t], counts[t], 1)

    ones = np.ones(len(t))
    influence = [
        (difference(ones + 1e-5 * unit) - difference(ones)) / 1e-5 for unit in np.eye(len(t))
    ]
    assert lives.risk_difference.estimate == exactly(difference(ones))
    assert lives.risk_difference.se == exactly(np.linalg.norm(influence), rel=0.01)


def test_a_restricted_mean_on_few_events_allows_for_three_more():
    time = np.full(40, 9.0)
    time[[0, 1, 20, 21, 22, 23, 24, 25]] = 1, 2, 1, 1.5, 2, 2.5, 3, 3.5
    data = pd.DataFrame({"t": np.arange(40) < 20, "x": np.arange(40) % 7, "time": time})
    lives = genmatch.survival(
        weighted(data, np.ones(40)), time="time", event="time < 9", horizon=4, bias_adjust=False
    )
    for effect, values, square in (
        (lives.rmst_difference, time.clip(max=4), 16 / 3),
        (lives.risk_difference, 1.0 * (time < 4), 1),
    ):
        noise = stats.sem(values[:20]) ** 2 + stats.sem(values[20:]) ** 2
        assert effect.se == exactly(np.sqrt(noise + 3 * square / 20**2))


def test_pooled_curves_and_arms_hold_the_variance_between_imputations():
    data = stratified(300).assign(arm=lambda rows: rows["t"] * (1 + np.arange(300) % 2))
    sets = [data.assign(x=np.roll(data["x"], shift)) for shift in range(3)]
    options = {"time": "time", "event": "died", "horizon": 1, "bias_adjust": False}
    matchings = [genmatch.Arms(frame, "arm", ["x"], focal=2).match() for frame in sets]
    each = [genmatch.survival(matched, **options) for matched in matchings]
    pooled = genmatch.survival(matchings, **options)

    def rubin(values, errors):
        return np.sqrt(np.mean(np.square(errors), axis=0) + 4 / 3 * np.var(values, axis=0, ddof=1))

    points = pd.DataFrame(lives.curves.loc[0].asof(1) for lives in each)
    assert pooled.curves.loc[0]["se"].asof(1) == exactly(rubin(points["survival"], points["se"]))
    risks = [lives.risk_difference for lives in each]
    for name in ("means", "table"):
        values, errors = (
            [getattr(risk, name)[column] for risk in risks] for column in ("estimate", "se")
        )
        np.testing.assert_allclose(
            getattr(pooled.risk_difference, name)["se"], rubin(values, errors)
        )
    between = np.cov([risk.table["estimate"] for risk in risks], rowvar=False)
    within = np.mean([risk.covariance for risk in risks], axis=0)
    np.testing.assert_allclose(pooled.risk_difference.covariance, within + 4 / 3 * between)


def test_pooling_starts_from_the_fewest_degrees_of_freedom():
    effect = genmatch.estimate(weighted(stratified(50), np.ones(50)), "time", bias_adjust=False)
    parts = (1.0, 0.5, 40), (1.4, 0.6, 9), (0.9, 0.4, 200)
    pooled = genmatch.pool(replace(effect, estimate=e, se=se, df=df) for e, se, df in parts)
    within, between = (0.25 + 0.36 + 0.16) / 3, 4 / 3 * 0.07
    share = between / (within + between)
    assert pooled.df == exactly(1 / (share**2 / 2 + 12 / (10 * 9 * (1 - share))))


def test_a_stratums_only_cluster_costs_its_degree_of_freedom_and_is_a_concern():
    data = stratified(500).assign(psu=np.arange(500) % 25).eval("stratum = psu // 2")
    matched = weighted(data, np.ones(500), cluster="psu", survey_strata="stratum")
    effect = genmatch.estimate(matched, "time", bias_adjust=False)
    assert effect.df == 12
    assert "In 1 of the survey strata of 'stratum' only one cluster" in effect.concerns[-1]


def test_a_stratums_only_cluster_is_measured_from_the_overall_mean():
    psu, t = np.arange(100) % 5, np.arange(100) < 50
    y = np.random.default_rng(0).normal(size=100) + 3 * t * (psu == 4)
    data = pd.DataFrame({"t": t, "x": np.arange(100) % 7, "y": y, "psu": psu, "stratum": psu // 2})
    matched = weighted(data, np.ones(100), cluster="psu", survey_strata="stratum")
    # Each cluster holds a fifth of both groups.
    gaps = (y[t] - y[~t]).reshape(10, 5).mean(axis=0)
    a, b, c, d, alone = (gaps - gaps.mean()) / 5 / np.sqrt(1 - 1 / 5)
    effect = genmatch.estimate(matched, "y", bias_adjust=False)
    assert effect.se == exactly(np.sqrt((a - b) ** 2 + (c - d) ** 2 + alone**2))


@pytest.mark.parametrize("quantile", [0.04, 0.96])
def test_a_quantiles_slope_in_a_tail_is_over_the_levels_that_exist(quantile):
    y = np.concatenate([np.arange(30.0), 2 * np.arange(30.0)])
    data = pd.DataFrame({"t": np.arange(60) < 30, "x": np.arange(60) % 7, "y": y})
    effect = genmatch.estimate(
        weighted(data, np.ones(60)), "y", contrast="quantile", quantile=quantile, bias_adjust=False
    )
    z = stats.norm.ppf(quantile)
    width = (1.96**2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / 30) ** (1 / 3)
    # The window is cut at the end of the data, and holds three of the 30 values.
    slope = 2 / (0.04 + width)
    hc3 = np.std(np.arange(30) >= np.ceil(30 * quantile)) * np.sqrt(30) / 29
    assert effect.se == exactly(slope * hc3 * np.hypot(1, 2))


def test_a_hazard_ratios_degrees_of_freedom_count_the_events():
    died = np.isin(np.arange(80), [*range(6), *range(40, 55)])
    time = np.random.default_rng(0).exponential(size=80)
    data = pd.DataFrame({"t": np.arange(80) < 40, "x": np.arange(80) % 7, "time": time})
    matched = weighted(data.assign(died=died), np.ones(80))
    lives = genmatch.survival(matched, time="time", event="died", bias_adjust=False)
    assert lives.hazard_ratio.df == exactly((1 / 6 + 1 / 15) ** 2 / (1 / 6**3 + 1 / 15**3) - 1)


def test_three_arms_hazard_ratios_have_the_errors_of_a_cox_model():
    generator, arm = np.random.default_rng(0), np.repeat([0, 1, 2], 300)
    latent, leaves = generator.exponential(np.exp(-0.3 * arm)), generator.uniform(0, 2, 900)
    time, died = np.minimum(latent, leaves), latent < leaves
    # Every arm has the same covariates, so matching leaves its units equal weights.
    data = pd.DataFrame({"arm": arm, "x": np.arange(900) % 2, "time": time, "died": died})
    matched = genmatch.Arms(data, "arm", ["x"], focal=1).match()
    lives = genmatch.survival(matched, time="time", event="died", bias_adjust=False)
    fit = PHReg(time, np.eye(3)[arm, 1:], died).fit()
    contrasts = np.array([[1, 0], [0, 1], [-1, 1]])
    table = lives.hazard_ratio.table.loc[[(1, 0), (2, 0), (2, 1)]]
    np.testing.assert_allclose(np.log(table["estimate"]), contrasts @ fit.params, atol=0.02)
    errors = np.sqrt(np.diag(contrasts @ fit.cov_params() @ contrasts.T))
    np.testing.assert_allclose(table["se"], errors, rtol=0.05)


def test_arms_of_unequal_size_and_hazard_have_the_poisson_errors_of_their_own_events():
    generator, arm = np.random.default_rng(1), np.repeat([0, 1, 2], [1500, 1500, 150])
    latent, leaves = generator.exponential(np.exp([0, -2, 1])[arm]), generator.uniform(0, 3, 3150)
    time, died = np.minimum(latent, leaves), latent < leaves
    data = pd.DataFrame({"arm": arm, "x": np.arange(3150) % 2, "time": time, "died": died})
    matched = genmatch.Arms(data, "arm", ["x"], focal=1).match()
    at_risk = np.array([(time[:, None] <= time[arm == at]).mean(axis=1) for at in range(3)])
    counted = died & at_risk.all(axis=0)
    shares = 1 / at_risk[:, counted] / (1 / at_risk[:, counted]).sum(axis=0)
    parts = shares * (arm[counted] == np.arange(3)[:, None])
    none, low, high = (parts**2).sum(axis=1) / parts.sum(axis=1) ** 2
    for adjustment in (False, None):
        lives = genmatch.survival(matched, time="time", event="died", bias_adjust=adjustment)
        expected = np.sqrt([low + none, high + none, high + low])
        np.testing.assert_allclose(lives.hazard_ratio.table["se"], expected, rtol=0.1)
