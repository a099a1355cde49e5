"""Overlap weights, against statsmodels' logit and a sandwich from numerical derivatives."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import compare
import genmatch
from tests.genmatch_cli.running import as_json, invoke
from tests.samples import random_frame

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
DATA = random_frame(np.random.default_rng(1), 1500, 2, tied=False).eval("y = y + 3 * t * x0")
T, Y, X = DATA["t"].to_numpy(), DATA["y"].to_numpy(), sm.add_constant(DATA[["x0", "x1"]].to_numpy())


@pytest.mark.parametrize("column", [None, "u"])
def test_the_plain_estimate_has_the_error_of_the_stacked_equations(column):
    u = DATA["u"].to_numpy() / DATA["u"].mean() if column else np.ones(len(T))
    slopes = sm.GLM(T * 1.0, X, sm.families.Binomial(), var_weights=u).fit().params
    weights = u * np.abs(T - expit(X @ slopes))
    matched = genmatch.weight_overlap(
        genmatch.Sample(DATA, "t", ["x0", "x1"], sample_weights=column)
    )
    assert matched.unit_weights == pytest.approx(weights)
    assert matched.balance()["smd"].abs().max() < 1e-9

    def equations(at):
        residuals = u * (T - expit(X @ at[:3]))
        return residuals[:, None] * np.column_stack([X, T * (Y - at[3]), ~T * (Y - at[4])])

    at = np.r_[slopes, [np.average(Y, weights=weights * group) for group in (T, ~T)]]
    bread = [
        (equations(at + step) - equations(at - step)).sum(0) / 2e-6 for step in 1e-6 * np.eye(5)
    ]
    influence = equations(at) @ np.linalg.inv(bread) @ [0, 0, 0, 1, -1]
    effect = genmatch.estimate(matched, "y", bias_adjust=False)
    assert (effect.estimand, effect.estimate) == ("ATO", pytest.approx(at[3] - at[4]))
    assert effect.se == pytest.approx(np.linalg.norm(influence), rel=3e-3)


def test_the_adjusted_estimate_is_for_squared_residuals_on_any_scale_of_weights():
    data = DATA.eval("exact = x1 + t * (1 + 3 * x0)")
    own = genmatch.weight_overlap(sample := genmatch.Sample(data, "t", ["x0", "x1"]))
    imported = genmatch.Match.from_weights(sample, own.weights * (1 + 6 * T), estimand="ATO")
    truth = np.average(1 + 3 * data["x0"], weights=own.unit_weights**2)
    for matched in (own, imported):
        effect = genmatch.estimate(matched, "exact")
        assert (effect.estimand, effect.estimate) == ("ATO", pytest.approx(truth, abs=1e-3))
        with pytest.raises(genmatch.OptionError, match="no formula for the ATO"):
            genmatch.estimate(matched, "y", method="regression")
        with pytest.raises(genmatch.OptionError, match="no frontier"):
            compare.score(matched)


def test_the_command_makes_rebuilds_and_imports_them(tmp_path, monkeypatch):
    monkeypatch.setattr("compare.reporting.page._image", lambda *_: "")
    data = DATA[:150]
    matched = genmatch.weight_overlap(genmatch.Sample(data, "t", ["x0", "x1"]))
    data.assign(w=matched.weights).to_csv(tmp_path / "data.csv", index=False)
    given = tmp_path / "data.csv", "--treatment", "t", "--covariates", "x0,x1", "--outcome", "y"
    assert "(ATO)" in invoke("run", *given, "--design", "overlap", "--out", tmp_path / "out").stdout
    rebuilt = as_json("rebuild", tmp_path / "out/run.json")["effect"]
    imported = as_json("score", *given, "--weights", "w", "--estimand", "ATO")["effects"]["given"]
    for effect in (rebuilt, imported):
        assert effect["estimand"] == "ATO"
        assert effect["estimate"] == pytest.approx(genmatch.estimate(matched, "y").estimate)
