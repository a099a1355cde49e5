"""A change that says nothing new moves neither the pairs, nor the estimate, nor its error."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import compare
import frontier
import genmatch

COVARIATES = ["age", "site", "income", "smoker"]


def study(seed, n=110):
    """Coarse values, so that many units tie. `w` is a sample weight, and `day` no covariate."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(3, 7, n) * 10.0,
            "site": random.choice(["north", "south", "west"], n),
            "income": random.choice([1.5, 2.25, 4.0], n),
            "smoker": random.integers(0, 2, n),
            "person": np.arange(n),
            "day": random.integers(0, 365, n),
            "w": random.lognormal(0, 0.5, n),
        },
        index=random.permutation(900)[:n],
    )
    t = random.random(n) < 0.15 + 0.003 * frame["age"] + 0.1 * frame["smoker"]
    y = t + frame["age"] / 10 + frame["income"] ** 2 / 4 + frame["day"] / 100
    return frame.assign(t=t, y=y + random.normal(size=n))


def searched_and_refined(sample, **options):
    return genmatch.refine(genmatch.search(sample, max_evaluations=200, **options))


WITH_RULES = {
    "default": searched_and_refined,
    "search, ks, no replacement": partial(searched_and_refined, fitness="ks", replace=False),
    "search, full matrix": partial(searched_and_refined, full_matrix=True, estimand="ATE"),
    "nearest": partial(genmatch.match, n_matches=2, exact=["smoker"]),
    "no replacement": partial(genmatch.match, replace=False),
    "propensity": partial(genmatch.match_propensity, replace=False),
    "optimal": genmatch.match_optimal,
    "full": genmatch.match_full,
}
DESIGNS = WITH_RULES | {
    "coarsened": partial(genmatch.match_coarsened, bins={"age": 2, "income": 2}),
    "subclass": partial(genmatch.match_subclass, n_subclasses=3),
    "cardinality": partial(frontier.largest, at_most=0.1),
    "weights": partial(frontier.best, measure="smd", size=40),
}
WEIGHTED = ("default", "nearest", "coarsened")
CASES = [*((name, None) for name in DESIGNS), *((name, "w") for name in WEIGHTED)]
DATA = study(0)
CHANGES = {
    "an unused column": lambda frame: frame.assign(unused=frame["y"] ** 2),
    "rows": lambda frame: frame.sample(frac=1, random_state=1),
    "units": lambda frame: frame.assign(age=frame["age"] * 12 + 5, income=frame["income"] / 7),
    "float labels": lambda frame: frame.set_axis(frame.index.astype(float)),
    "text labels": lambda frame: frame.set_axis(frame.index.astype("string")),
    "object labels": lambda frame: frame.set_axis(frame.index.astype(object)),
}
RULES = {"differ": ["person"], "raw_caliper": {"day": 400}}


def made(name, weights=None, frame=DATA, covariates=COVARIATES, **rules):
    sample = genmatch.Sample(frame, "t", covariates, sample_weights=weights)
    return DESIGNS[name](sample, **rules)


def results(matched):
    """The weights, any pairs, and the default estimate with its error, under integer labels."""
    weights = matched.weights.rename(index=int).sort_index()
    pairs = set()
    if matched.pairing is not None:
        pairs = {(int(treated), int(control)) for treated, control, _ in matched.pairs.to_numpy()}
    effect = genmatch.estimate(matched, "y")
    return pairs, weights.tolist(), (effect.estimate, effect.se)


@cache
def unchanged(name, weights):
    return results(made(name, weights))


def assert_unmoved(matched, name, weights):
    (pairs, shares, effect), expected = results(matched), unchanged(name, weights)
    assert pairs == expected[0]
    assert shares == pytest.approx(expected[1], abs=1e-6)
    assert effect == pytest.approx(expected[2], rel=1e-5)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("name", "weights"), CASES)
def test_the_same_data_in_another_form(name, weights, change):
    assert_unmoved(made(name, weights, CHANGES[change](DATA)), name, weights)


@pytest.mark.parametrize(("name", "weights"), CASES)
def test_the_covariates_in_another_order(name, weights):
    assert_unmoved(made(name, weights, covariates=COVARIATES[::-1]), name, weights)


@pytest.mark.parametrize(("name", "weights"), [case for case in CASES if case[0] in WITH_RULES])
def test_rules_that_allow_every_pair(name, weights):
    assert_unmoved(made(name, weights, **RULES), name, weights)


@pytest.mark.parametrize(
    ("name", "weights"),
    [("nearest", None), ("nearest", "w"), ("no replacement", None), ("propensity", None)],
)
def test_forbidding_pairs_that_were_not_chosen(name, weights):
    treated, controls = DATA.index[DATA["t"]], DATA.index[~DATA["t"]]
    some = {(one, other) for one in treated[:6] for other in controls[::3]}
    forbidden = sorted(some - unchanged(name, weights)[0])
    assert_unmoved(made(name, weights, forbidden=forbidden), name, weights)


@pytest.mark.parametrize("measure", ["smd", "ks", "hellinger", "energy"])
def test_a_score_ignores_the_covariates_order_and_the_labels_dtype(measure):
    relabelled = CHANGES["text labels"](DATA)
    one = compare.score(made("no replacement"), measure)
    other = compare.score(made("no replacement", None, relabelled, COVARIATES[::-1]), measure)
    assert (other.value, other.lower, other.upper) == pytest.approx(
        (one.value, one.lower, one.upper), abs=1e-9
    )


def test_a_repeated_column_counts_alike_whichever_copy_comes_first():
    frame, names = DATA.assign(years_left=90 - DATA["age"]), [*COVARIATES, "years_left"]
    one, other = (
        made("search, ks, no replacement", None, frame, order) for order in (names, names[::-1])
    )
    assert one.pairs.equals(other.pairs)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([f"unit {at}" for at in range(len(DATA))], dtype=object),
        pd.Index([10**30 + at for at in range(len(DATA))]),
        pd.Index(np.arange(len(DATA)) / 7),
        pd.date_range("2020", periods=len(DATA)),
    ],
    ids=["names", "long integers", "fractions", "dates"],
)
def test_labels_of_any_kind_settle_ties_as_their_text_does(labels):
    one, *others = (
        made("no replacement", None, DATA.set_axis(index)).unit_weights.tolist()
        for index in (labels, labels.astype("string"), labels.astype("category"))
    )
    assert others == [one, one]
