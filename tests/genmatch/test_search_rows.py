"""A search that learns its weights on some rows."""

import numpy as np
import pandas as pd
import pytest

import genmatch
from genmatch.evolution import budget, subsample

NAMES = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(3)
    data = pd.DataFrame(generator.lognormal(size=(3_000, 4)), columns=NAMES)
    data["treat"] = np.log(data["a"] * data["b"]) + generator.logistic(size=len(data)) > 2
    return data.assign(family=np.arange(len(data)) // 6, arm=1 * data["treat"] + (data["c"] > 2))


def searched(data, propensity=None, **options):
    sample = genmatch.Sample(data, "treat", NAMES, propensity=propensity)
    return genmatch.search(sample, **{"search_rows": 600, "max_evaluations": 128} | options)


@pytest.mark.parametrize(
    "options", [{}, {"estimand": "ATE"}, {"replace": False}, {"exact": "family"}]
)
def test_all_rows_are_matched_and_judged_and_no_plain_matching_is_better(data, options):
    result = searched(data, True, **options)
    sample, matched = result.match.sample, result.match
    again = genmatch.match(
        sample, basis=result.basis, metric_weights=result.metric_weights, **options
    )
    assert len(sample) == len(data)
    pd.testing.assert_series_equal(matched.weights, again.weights)
    assert "on a random 600 of the 3,000 rows" in repr(result)
    if options.get("estimand") != "ATE":
        assert result.loss[0] == pytest.approx(matched.balance()["smd"].abs().max())
        for basis in ("mahalanobis", "standardized"):
            plain = genmatch.match(sample, basis=basis, **options)
            assert result.loss[0] <= plain.balance()["smd"].abs().max() + 1e-9


def test_the_rows_follow_the_seed_and_not_the_order(data):
    first, shuffled = searched(data), searched(data.sample(frac=1, random_state=0))
    assert first.history["loss"].tolist() == pytest.approx(shuffled.history["loss"].tolist())
    assert first.history["loss"][0] != searched(data, seed=1).history["loss"][0]


def test_only_a_slow_search_for_a_built_in_fitness_takes_fewer_rows_unasked(data, monkeypatch):
    assert searched(data, search_rows=None).settings["search_rows"] == len(data)
    monkeypatch.setattr(subsample, "FEWEST_ROWS", 1_500)
    monkeypatch.setattr(budget, "MOST_WORK", 1e6)
    assert searched(data, search_rows=None).settings["search_rows"] < len(data)
    own = searched(data, search_rows=None, max_evaluations=4, fitness=lambda pairs: 0.0)
    assert own.settings["search_rows"] == len(data)


def test_a_checkpoint_resumes_on_its_own_rows(data, tmp_path):
    first = searched(data, checkpoint=tmp_path / "saved")
    again = searched(data, checkpoint=tmp_path / "saved", search_rows=None)
    assert (again.loss, again.settings) == (first.loss, first.settings)


def test_arms_learn_on_some_rows_too(data):
    matched = genmatch.Arms(data, "arm", NAMES).search(search_rows=600, max_evaluations=64)
    assert all("a random 600" in repr(search) for search in matched.searches.values())
    assert matched.weights.groupby(data["arm"]).sum().to_numpy() == pytest.approx(len(data))
