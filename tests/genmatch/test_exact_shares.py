"""What is matched exactly has equal shares of both groups' final weights, under sample weights too."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import compare
import frontier
import genmatch

EXACT = {"exact": ["sex"]}


def survey(n=300):
    """No effect: the outcome is 10 for women. `ward` makes many small strata."""
    random = np.random.default_rng(2)
    frame = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "sex": random.integers(0, 2, n),
            "ward": random.integers(0, 60, n),
            "t": random.random(n) < 0.35,
            "arm": random.integers(0, 3, n),
            "w": random.lognormal(0, 1, n),
        }
    )
    return frame.assign(y=10.0 * frame["sex"])


DATA = survey()
SAMPLE = genmatch.Sample(DATA, "t", ["x"], sample_weights="w")
WITH_SEX = genmatch.Sample(DATA, "t", ["x", "sex"], sample_weights="w")


def searched(estimand):
    return genmatch.search(SAMPLE, estimand=estimand, max_evaluations=5, **EXACT).match


def scored(estimand, measure="smd"):
    return compare.score(genmatch.match(SAMPLE, estimand=estimand, **EXACT), measure).best


DESIGNS = {
    "nearest": partial(genmatch.match, SAMPLE, n_matches=2, **EXACT),
    "no replacement": partial(genmatch.match, SAMPLE, replace=False, **EXACT),
    "genetic": searched,
    "refined": lambda estimand: genmatch.refine(searched(estimand)),
    "propensity": partial(genmatch.match_propensity, SAMPLE, **EXACT),
    "along the score": partial(genmatch.match_propensity, SAMPLE, replace=False, **EXACT),
    "optimal": partial(genmatch.match_optimal, SAMPLE, **EXACT),
    "full": partial(genmatch.match_full, SAMPLE, **EXACT),
    "exact": partial(genmatch.match_exact, SAMPLE, ["sex", "ward"]),
    "coarsened": partial(genmatch.match_coarsened, WITH_SEX, 40),
    "weights": partial(frontier.best, SAMPLE, "smd", **EXACT),
    "scored": scored,
    "scored on pairs": partial(scored, measure="pair_distance"),
}


def shares(weights, classes, groups):
    """A row per class and a column per group."""
    table = weights.groupby([classes, groups]).sum().unstack(fill_value=0)
    return (table / table.sum()).to_numpy()


def assert_equal_shares(weights, classes, groups=DATA["t"]):
    assert np.ptp(shares(weights, classes, groups), axis=1).max() < 1e-9


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
@pytest.mark.parametrize("name", DESIGNS)
def test_women_have_the_same_share_of_both_groups(name, estimand):
    matched = DESIGNS[name](estimand=estimand)
    assert_equal_shares(matched.weights, DATA["sex"])
    effect = genmatch.estimate(matched, "y", bias_adjust=False)
    assert effect.estimate == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_the_largest_weights_keep_the_shares(estimand):
    matched = frontier.largest(SAMPLE, weighted=True, estimand=estimand, **EXACT)
    assert_equal_shares(matched.weights, DATA["sex"])


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_small_subclasses_and_each_covariates_bins_keep_their_shares(estimand):
    rows = genmatch.match_subclass(SAMPLE, 40, estimand=estimand).data()
    assert_equal_shares(rows["weight"], rows["set"], rows["t"])
    sample = genmatch.Sample(DATA, "t", ["x", "ward"], sample_weights="w")
    cuts = {"x": [-1, -0.5, 0, 0.5, 1], "ward": [10, 20, 30, 40, 50]}
    matched = genmatch.match_coarsened(sample, cuts, estimand=estimand)
    for name in cuts:
        assert_equal_shares(matched.weights, np.digitize(DATA[name], cuts[name]))


@pytest.mark.parametrize("focal", [None, 1])
def test_every_arm_has_the_same_shares(focal):
    arms = genmatch.Arms(DATA, "arm", ["x"], focal=focal, sample_weights="w")
    assert_equal_shares(arms.match(**EXACT).refine().weights, DATA["sex"], DATA["arm"])


def test_the_search_optimises_the_weights_that_it_returns():
    sample = genmatch.Sample(DATA, "t", ["x", "ward"], sample_weights="w")
    result = genmatch.search(sample, max_evaluations=70, **EXACT)
    assert result.loss[0] == pytest.approx(result.match.balance()["smd"].abs().max())


@pytest.mark.parametrize("name", ["nearest", "full", "exact", "coarsened", "weights", "scored"])
def test_the_audit_refuses_unequal_shares(name):
    matched = DESIGNS[name](estimand="ATT")
    heavier = matched.unit_weights * np.where(DATA["sex"] & ~DATA["t"], 1.001, 1)
    with pytest.raises(genmatch.MatchingError, match="equal shares"):
        replace(matched, unit_weights=heavier)
