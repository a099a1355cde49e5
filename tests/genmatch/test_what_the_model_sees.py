"""The outcome's model sees the covariates, and nothing else about how the study was written down."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import genmatch
from genmatch import Match, Sample, estimate, match


def study(n=200):
    generator = np.random.default_rng(0)
    a, b, noise = generator.normal(size=(3, n))
    t, kind = generator.logistic(size=n) < a - 0.5, generator.choice(list("xyz"), n)
    y = np.sin(2 * a) + b**2 + t + noise / 2
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "t": t, "y": y, "u": np.exp(y / 2)})


DATA = study()


def numbers(effect):
    return effect.estimate, effect.se, effect.df


def test_a_redundant_rule_leaves_a_panels_estimate_alone():
    generator = np.random.default_rng(1)
    unit, year = np.repeat(np.arange(60), 4), np.tile(np.arange(4), 60)
    level, x = generator.normal(size=60)[unit], generator.normal(size=240)
    data = pd.DataFrame({"id": unit, "year": year, "x": x, "y": x + level + np.sin(50 * x)})
    sample = Sample(data.assign(t=generator.logistic(size=240) < x - 1), "t", ["x"], cluster="id")
    plain, ruled = (match(sample, exact="year", n_matches=3, differ=d) for d in (None, ["id"]))
    assert plain.pairs.equals(ruled.pairs)
    assert numbers(estimate(ruled, "y")) == pytest.approx(numbers(estimate(plain, "y")))


@pytest.mark.parametrize("replace", [True, False])
def test_a_window_on_the_exit_time_is_no_covariate_of_a_case_control_study(replace):
    generator = np.random.default_rng(2)
    exposed, age = generator.integers(2, size=3000), generator.normal(size=3000)
    time = generator.exponential(1 / (0.1 * 2**exposed * np.exp(0.3 * age)))
    data = pd.DataFrame(
        {"exposed": exposed, "age": age, "exit": time.clip(max=1), "case": time < 1}
    )
    sample = Sample(data, "case", ["age"])
    matched = match(sample, raw_caliper={"exit": (0, np.inf)}, replace=replace)
    ours, imported = (
        estimate(matching, "exposed", contrast="odds_ratio")
        for matching in (matched, Match.from_pairs(sample, matched.pairs))
    )
    assert ours.estimate == pytest.approx(imported.estimate)
    assert ours.se == pytest.approx(imported.se, rel=0.1 if replace else 1e-9)
    assert ours.ci[0] < 2 < ours.ci[1]


def test_the_order_sign_and_names_of_the_covariates_change_nothing():
    matched = match(Sample(DATA, "t", ["a", "b", "kind"]))
    other = DATA.assign(z=-DATA["a"], kind=DATA["kind"].map({"x": "3", "y": "1", "z": "2"}) + "k")
    again = match(Sample(other, "t", ["kind", "b", "z"]))
    assert numbers(estimate(again, "y")) == pytest.approx(numbers(estimate(matched, "y")))


@pytest.mark.parametrize(
    "wrapped",
    [
        make_pipeline(Ridge()),
        GridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1.0]}, cv=2),
        VotingRegressor([("only", Ridge())]),
    ],
    ids=["pipeline", "search", "ensemble"],
)
@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_a_wrapped_regressor_is_given_the_sample_weights(wrapped):
    matched = match(Sample(DATA, "t", ["a", "b"], sample_weights="u"))
    bare, inside = (estimate(matched, "y", bias_adjust=model) for model in (Ridge(), wrapped))
    assert numbers(inside) == pytest.approx(numbers(bare))
    with pytest.raises(genmatch.OptionError, match="KNeighborsRegressor takes no sample weights"):
        estimate(matched, "y", bias_adjust=make_pipeline(KNeighborsRegressor()))


def test_a_regressors_shuffled_folds_are_seeded():
    matched, lasso = match(Sample(DATA, "t", ["a", "b"])), LassoCV(cv=KFold(3, shuffle=True))
    assert len({estimate(matched, "y", bias_adjust=lasso).estimate for _ in range(3)}) == 1
    assert lasso.cv.random_state is None


def test_a_weight_too_small_to_square_counts_as_any_tiny_one():
    sample = Sample(DATA, "t", ["a", "b"])
    tiny, small = (
        estimate(Match.from_weights(sample, np.where(DATA.index == DATA.t.argmin(), w, 1)), "y")
        for w in (1e-170, 1e-100)
    )
    assert numbers(tiny) == pytest.approx(numbers(small))


@pytest.mark.parametrize("bias_adjust", [None, False])
@pytest.mark.parametrize(
    ("scale", "code"), [(1, -99), (1, 9999), (1, 999.9), (1, 88), (5000, -1), (0, 9)]
)
def test_a_code_among_the_matched_outcomes_is_named_without_its_rows(scale, code, bias_adjust):
    clean = (scale * DATA["u"] if scale else 1.0 * (DATA["y"] > 1)).rename("cost")
    coded = clean.mask(DATA.index.isin(DATA.index[DATA["t"]][:3]), code)
    usual, named = (
        estimate(match(Sample(DATA.join(y), "t", ["a", "b"])), "cost", bias_adjust=bias_adjust)
        for y in (clean, coded)
    )
    assert f"outcomes, {code} in 3 rows looks like a code" in " ".join(named.concerns)
    assert "looks like a code" not in " ".join(usual.concerns)


def test_a_survey_with_missing_outcomes_raises_no_numpy_warning():
    data = DATA.assign(psu=DATA.index % 20, stratum=DATA.index % 4)
    data["y"] = data["y"].mask((data["psu"] < 3) | (data.index % 9 == 0))
    sample = Sample(data, "t", ["a"], sample_weights="u", cluster="psu", survey_strata="stratum")
    for matched in (match(sample), genmatch.match_coarsened(sample), genmatch.match_full(sample)):
        for by in (None, "kind"):
            assert np.isfinite(genmatch.effects(matched, "y", by=by)["se"]).all()
