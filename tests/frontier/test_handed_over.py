"""The samples that designs, curves and scores hand over keep what their users rely on."""

import json

import numpy as np
import pandas as pd
import pytest

import compare
import frontier
import genmatch
from compare.analysis import Analysis
from compare.reporting.prose import methods
from compare.reporting.sections import study_page
from genmatch.datasets import LALONDE_COVARIATES, lalonde
from genmatch_cli.files.folder import Folder
from tests.genmatch_cli.running import error_of, invoke


def drawn(n=300, **options):
    """Controls with `high` are sampled a quarter as often, and are half of their population."""
    rng = np.random.default_rng(1)
    t = np.arange(n) < n // 3
    high = ~t & (rng.random(n) < 0.2)
    data = pd.DataFrame({
        "t": t, "a": rng.normal(0.4 * t), "b": rng.normal(size=n), "high": high,
        "w": 1 + 3 * high, "site": np.arange(n) % 3, "k": rng.integers(3, size=n),
    })  # fmt: skip
    return genmatch.Sample(data, "t", options.pop("covariates", ["a", "b"]), **options)


@pytest.mark.parametrize("covariates", [["a", "b"], ["k"]])
@pytest.mark.parametrize(
    "hand_over",
    [
        lambda sample: frontier.best(sample, "smd"),
        lambda sample: frontier.best(sample, "energy", size=100, exact="site"),
        lambda sample: frontier.largest(sample, "ks", at_most=0.1, weighted=True),
        lambda sample: frontier.compute(sample, "smd", weighted=True, sizes=150).match_at(150),
        lambda sample: compare.score(genmatch.match(sample, n_matches=5), "smd").larger,
    ],
)
def test_the_controls_stand_for_their_population(hand_over, covariates):
    sample = drawn(450, sample_weights="w", covariates=covariates)
    controls, weights = sample.data[~sample.treated], hand_over(sample).weights[~sample.treated]
    truth = np.average(controls["high"], weights=controls["w"])
    assert np.average(controls["high"], weights=weights) == pytest.approx(truth, abs=0.12)


def test_what_own_weights_rule_out_is_refused():
    sample = drawn(sample_weights="w")
    with pytest.raises(genmatch.OptionError, match="would ignore the sample weights"):
        frontier.largest(sample, "energy", at_most=0.1, weighted=True)
    with pytest.raises(genmatch.OptionError, match="reach an effective size"):
        frontier.best(sample, "smd", size=195)


@pytest.mark.parametrize("options", [{}, {"sample_weights": "w"}])
def test_the_best_weights_for_ate_drop_nobody_and_have_the_value_they_state(options):
    sample = drawn(120, **options)
    matched = frontier.best(sample, "mean_difference", estimand="ATE", size=40, exact="site")
    values, weights = sample.data[["a", "b"]].to_numpy(), matched.unit_weights
    gaps = [
        np.average(values, 0, weights * group) - np.average(values, 0, sample.weights)
        for group in (sample.treated, ~sample.treated)
    ]
    assert matched.design.value == pytest.approx(np.abs(gaps).max(), abs=1e-7)
    assert options or matched.design.value < 1e-7
    assert "each group towards the whole sample" in matched.design.describe(matched)
    again = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), sample)
    assert matched.estimand == again.estimand == "ATE"


@pytest.mark.usefixtures("small_budgets")
def test_a_tolerance_binds_refining_the_advice_and_the_scores_samples():
    sample = genmatch.Sample(lalonde(), "treat", LALONDE_COVARIATES)
    matched = frontier.largest(sample, "mean_difference", at_most={"age": 0.01, "re74": 500})
    with pytest.raises(genmatch.OptionError, match="would break the matching's tolerance"):
        genmatch.refine(matched, "mean_difference")
    score = compare.score(matched, "mean_difference")
    for one in score.offers.values():
        assert abs(one.balance()["mean_difference"]["re74"]) <= 500
        assert abs(one.balance()["mean_difference"]["age"]) <= 0.01


def test_an_ate_matching_that_stands_for_one_group_alone_is_scored():
    data = pd.DataFrame(
        {"t": [1, 1, 0, 0, 0], "a": [1.0, 9.0, 0.0, 1.5, 2.0], "s": [0, 1, 0, 0, 2]}
    )
    matched = genmatch.match(
        genmatch.Sample(data, "t", ["a"]), estimand="ATE", n_matches=2, exact=["s"]
    )
    assert len(matched.reasons) == 4
    score = compare.score(matched, "ks")
    assert score.lower <= score.upper <= score.value


@pytest.mark.usefixtures("small_budgets")
def test_the_ate_methods_say_what_the_score_compares():
    paragraph, _ = methods(study_page(Analysis([genmatch.match(drawn(60), estimand="ATE")])))
    assert "between each group and the whole sample" in paragraph


def test_rosenbaums_bounds_refuse_clusters(tmp_path):
    sample = drawn(60, cluster="site")
    with pytest.raises(genmatch.DataError, match="lie in 3 clusters"):
        genmatch.sensitivity(genmatch.match_optimal(sample), "k", gammas=[2])
    sample.data.to_csv(path := tmp_path / "data.csv", index=False)
    assert "--cluster" in error_of(
        "run", path, "--treatment", "t", "--covariates", "a,b", "--outcome", "k",
        "--design", "optimal", "--cluster", "site", "--gammas", "1,2",
    )  # fmt: skip


def test_the_command_shows_only_the_delivered_matchings_concerns():
    command = "run", "--example", "lalonde", "--max-evaluations", 2
    assert "Balance is still poor" in invoke(*command, "--no-refine").stderr
    assert "Balance is still poor" not in invoke(*command).stderr


@pytest.mark.usefixtures("no_figures")
def test_a_score_is_printed_though_it_cannot_be_written(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Folder, "write", full)
    drawn(30).data.assign(kept=1).to_csv(path := tmp_path / "data.csv", index=False)
    result = invoke(
        "score", path, "--treatment", "t", "--covariates", "a,b", "--weights", "kept",
        "--out", tmp_path / "out",
    )  # fmt: skip
    assert result.exit_code == 1
    assert "Against the frontier" in result.stdout
