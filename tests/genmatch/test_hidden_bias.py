"""Bounds on hidden bias, against DoubleML's stored values, plain regressions and enumeration."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy import stats

import compare
import genmatch
from genmatch.inference.estimator import Estimator
from tests.genmatch_cli.running import as_json, invoke
from tests.samples import line, random_frame

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
STORED = json.loads((Path(__file__).parents[1] / "data/doubleml/bounds.json").read_text("utf-8"))
DATA = random_frame(np.random.default_rng(2), 200, 2, tied=False).eval("y = y + t\nhigh = y > 1")
SAMPLE = genmatch.Sample(DATA, "t", ["x0", "x1"])


def e_value(ratio):
    ratio = max(ratio, 1 / ratio)
    return ratio + np.sqrt(ratio * (ratio - 1))


@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
def test_the_bound_agrees_with_doubleml_at_equal_residuals(estimand, monkeypatch):
    data, expected = pd.DataFrame(STORED["data"]).astype({"cell": "category"}), STORED[estimand]
    matched = genmatch.match_exact(genmatch.Sample(data, "t", ["cell"]), estimand=estimand)
    # Our own residuals are left-out ones, and so a little larger.
    ratio = genmatch.sensitivity(matched, "y").scale ** 2 / expected["sigma2"] / expected["nu2"]
    assert 1 < ratio < 1.06
    residuals = data["y"] - data.groupby(["t", "cell"], observed=True)["y"].transform("mean")
    monkeypatch.setattr(Estimator, "residuals", residuals.to_numpy())
    bounds = (bias := genmatch.sensitivity(matched, "y")).bounds(*STORED["shares"])
    assert [bounds["estimate_lower"], bounds["estimate_upper"]] == pytest.approx(expected["theta"])
    assert bias.robustness_value == pytest.approx(expected["robustness_value"], abs=1e-5)
    assert bias.bounds(*[bias.robustness_value_interval] * 2)["low"] == pytest.approx(0, abs=1e-12)


def test_a_benchmark_is_what_its_covariate_adds_to_plain_regressions():
    data = DATA.astype({"g": "category"})
    sample = genmatch.Sample.from_formula("t ~ x0 + x1 + g + x0:x1", data, sample_weights="u")
    matched = genmatch.refine(genmatch.match(sample))
    bias, shares = genmatch.sensitivity(matched, "y", bias_adjust=False), sample.weights / len(data)
    totals = matched.weights.groupby(data["t"]).transform("sum")
    data = data.assign(alpha=matched.weights / totals * (2 * data["t"] - 1) / shares).eval(
        "p = x0 * x1"
    )
    terms = {"x0": "x0 + I(x0**2)", "x1": "x1 + I(x1**2)", "g": "g", "p": "p + I(p**2)"}
    squares = shares @ data["alpha"] ** 2
    for name, left_out in {"g": ["g"], "x0": ["x0", "p"]}.items():
        kept = " + ".join(terms.values()), " + ".join(terms[one] for one in terms.keys() - left_out)
        gains = [
            np.diff(
                [
                    smf.wls(f"{response} ~ t * ({one})", data, weights=shares).fit().ssr
                    for one in kept
                ]
            )[0]
            for response in ("y", "alpha")
        ]
        expected = min(gains[0] / (bias.scale**2 / squares), 1), gains[1] / squares
        assert bias.benchmarks.loc[name].iloc[:2].tolist() == pytest.approx(expected, rel=1e-4)
    assert {"x0", "x1", "g"} == {*bias.plot(Figure().subplots()).get_legend_handles_labels()[1]}
    with pytest.raises(genmatch.OptionError, match="from 0 to 1"):
        bias.bounds(5, 0.1)


def test_e_values_follow_from_the_ratio_and_its_interval():
    matched = genmatch.refine(genmatch.match(SAMPLE))
    ratio, bias = (
        genmatch.estimate(matched, "high", contrast="ratio"),
        genmatch.sensitivity(matched, "high"),
    )
    assert ratio.ci[0] > 1
    assert bias.e_value == pytest.approx(e_value(ratio.estimate))
    assert bias.e_value_interval == pytest.approx(e_value(ratio.ci[0]))
    assert bias.table is None
    sd = np.sqrt(
        np.mean(
            [np.cov(DATA["y"], aweights=matched.weights * (DATA["t"] == t), ddof=0) for t in (0, 1)]
        )
    )
    bias = genmatch.sensitivity(matched, "y")
    assert bias.e_value == pytest.approx(e_value(np.exp(0.91 * bias.effect.estimate / sd)))


@pytest.mark.parametrize("end", [0.02, 9])
def test_a_hazard_ratio_counts_as_a_risk_ratio_only_if_events_are_rare(end):
    times = np.random.default_rng(0).exponential(size=len(DATA)) / (1 + 2 * DATA["t"])
    data = DATA.assign(time=times.clip(0, end), died=times < end)
    matched = genmatch.match_subclass(genmatch.Sample(data, "t", ["x0"]), 2)
    lives = genmatch.survival(matched, time="time", event="died", bias_adjust=False)
    ratio = lives.hazard_ratio.estimate
    ratio = ratio if end < 1 else (1 - 0.5**ratio**0.5) / (1 - 0.5**ratio**-0.5)
    assert genmatch.sensitivity(lives).e_value == pytest.approx(e_value(ratio))


def test_two_arms_and_equal_imputations_give_the_bounds_of_two_groups():
    alone = genmatch.sensitivity(matched := genmatch.match(SAMPLE), "y")
    arms = genmatch.sensitivity(genmatch.Arms(DATA, "t", ["x0", "x1"], focal=True).match(), "y")
    for other in (arms[True, False], genmatch.sensitivity([matched, matched], "y")):
        assert other.robustness_value == pytest.approx(alone.robustness_value)
        assert other.shares.to_numpy() == pytest.approx(alone.shares.to_numpy())


@pytest.mark.parametrize("outcome", ["y", "high"])
def test_rosenbaums_bounds_for_sets_agree_with_trying_every_hidden_covariate(outcome):
    matched = genmatch.match_full(SAMPLE, max_controls=4, max_treated=3)
    rows = matched.data()
    scores = rows[outcome] * 1.0
    if outcome == "y":
        gaps = (scores - scores.groupby(rows["set"]).transform("mean")).round(10)
        scores = np.sign(gaps) * (gaps.abs().rank() + 0.5)
    table = genmatch.sensitivity(matched, outcome, gammas=[1, 2], alternative="greater").table
    for gamma, (name, side) in product(table.index, {"p_upper": 1, "p_lower": -1}.items()):
        moments = []
        for _, members in rows.groupby("set"):
            own, n_treated = scores[members.index].to_numpy(), members["t"].sum()
            ways = np.array([z for z in product((0, 1), repeat=len(own)) if sum(z) == n_treated])
            options = []
            for hidden in product((0, 1), repeat=len(own)):
                mean = np.average(ways @ own, weights=(odds := gamma ** (ways @ hidden)))
                options.append(
                    (round(side * mean, 9), np.average((ways @ own - mean) ** 2, weights=odds))
                )
            moments.append(max(options))
        mean, variance = np.sum(moments, axis=0)
        excess = scores @ rows["t"] - side * mean - 0.5 * (outcome == "high")
        assert table.loc[gamma, name] == pytest.approx(
            stats.norm.sf(excess / variance**0.5), 1e-6, 0
        )


def test_strata_with_several_of_both_groups_have_no_rosenbaum_bounds():
    matched = genmatch.match_exact(
        genmatch.Sample(line([0, 0, 1], [0, 0, 1], y=range(6)), "t", ["x"])
    )
    assert np.isnan(genmatch.sensitivity(matched, "y").critical_gamma)
    with pytest.raises(genmatch.DataError, match="one treated unit or one control"):
        genmatch.sensitivity(matched, "y", gammas=[2])


@pytest.mark.parametrize(("effect", "verdict"), [(0, "could erase"), (50, "could not erase")])
def test_the_sentence_says_what_a_hidden_covariate_like_the_strongest_would_do(effect, verdict):
    data = DATA.eval(f"y = u + 9 * x0 + {effect} * t")
    bias = genmatch.sensitivity(genmatch.match(genmatch.Sample(data, "t", ["x0", "x1"])), "y")
    share = bias.benchmarks.loc["x0", "treatment_share"]
    assert (
        f"as strong as x0, the strongest measured, would explain {share:.1%} of the treatment's "
        f"and up to all of the outcome's, and the two together {verdict}"
    ) in repr(bias)


@pytest.mark.parametrize("controls", [["x0"], ["absent", "u"]], ids=str)
def test_an_unusable_negative_control_is_only_a_concern(controls, tmp_path, no_scores, no_figures):
    path = compare.report(
        genmatch.match(SAMPLE), tmp_path / "report.html", negative_controls=controls
    )
    assert "could not be tested" in (page := path.read_text("utf-8"))
    assert ("Of the outcomes that treatment cannot affect" in page) == ("u" in controls)


def test_the_command_reports_hidden_bias_and_negative_controls(tmp_path, monkeypatch):
    monkeypatch.setattr("compare.reporting.page._image", lambda *_: "")
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.01)
    DATA.eval("before = u + t").to_csv(tmp_path / "data.csv", index=False)
    given = (
        "--treatment t --covariates x0,x1 --outcome y --design nearest --negative-controls u,before"
    )
    shown = " ".join(
        invoke(
            "run", tmp_path / "data.csv", *given.split(), "--out", tmp_path / "out"
        ).stdout.split()
    )
    bias = genmatch.sensitivity(matched := genmatch.match(SAMPLE), "y")
    assert f"must explain {bias.robustness_value:.1%}" in shown
    assert "excludes 0 for before, which is a sign of hidden bias" in shown
    record = as_json("rebuild", tmp_path / "out/run.json")
    assert record["hidden_bias"][0]["e_value"] == pytest.approx(bias.e_value)
    assert record["negative_controls"][0]["se"] == pytest.approx(genmatch.estimate(matched, "u").se)
