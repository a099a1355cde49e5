"""Standard errors against the spread of estimates over simulated studies.

Run it with `pytest benchmarks/calibration.py`.
"""

import numpy as np
import pytest

import genmatch
from genmatch import estimate, match
from tests.genmatch.test_inference import simulated


def calibration(fit, n_runs=150):
    """The mean standard error over the estimates' own SD, and the mean estimate."""
    effects = [fit(seed) for seed in range(n_runs)]
    estimates = [np.log(one.estimate) if one.is_ratio else one.estimate for one in effects]
    return np.mean([one.se for one in effects]) / np.std(estimates, ddof=1), np.mean(estimates)


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_estimating_the_score_shrinks_the_error_and_the_adjustment_knows(estimand):
    def fit(seed, **options):
        sample = genmatch.Sample(simulated(seed, 800, slope=3), "t", ["x", "z"])
        return estimate(
            genmatch.match_propensity(sample, estimand=estimand, n_matches=4),
            "y",
            bias_adjust=False,
            **options,
        )

    assert 0.85 < calibration(fit)[0] < 1.25
    assert calibration(lambda seed: fit(seed, target="sample"), 60)[0] > 1.6


def test_standard_errors_hold_under_sample_weights():
    ratio, mean = calibration(
        lambda seed: estimate(
            match(genmatch.Sample(simulated(seed), "t", ["x", "z"], sample_weights="u")),
            "y",
            bias_adjust=True,
        )
    )
    assert 0.85 < ratio < 1.15
    assert mean == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("contrast", "truth"), [("quantile", 1), ("sd", 0), ("ratio", None)])
def test_other_contrasts_are_calibrated(contrast, truth):
    def fit(seed):
        data = simulated(seed)
        data["y"] = data["y"] > 0 if contrast == "ratio" else data["y"]
        matched = match(genmatch.Sample(data, "t", ["x", "z"]))
        return estimate(matched, "y", contrast=contrast, bias_adjust=True)

    if truth is None:
        treated = simulated(0, 1_000_000).query("t")["y"]
        truth = np.log((treated > 0).mean() / (treated > 1).mean())
    ratio, mean = calibration(fit)
    assert 0.85 < ratio < 1.3
    assert mean == pytest.approx(truth, abs=0.08)
