"""What holds for every registered design. A new design needs one line in EXAMPLES."""

import json
import pickle
import re
from dataclasses import FrozenInstanceError, fields
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import compare
import frontier
import genmatch
from genmatch.designs.registry import DESIGNS, design_from_json
from tests.samples import random_frame
from tests.shortcuts import spread_in_few_rounds

RULES = {"exact": ["g"], "raw_caliper": {"u": 2.0}}
NAMED = ("g", "u")


def on_frontier(sample, estimand):
    return frontier.compute(sample, "pair_distance", estimand=f"FS{estimand}").match_at(20)


def cardinality(sample, estimand):
    return frontier.largest(sample, estimand=f"FS{estimand}", exact=["g"])


def imported(sample, estimand):
    made = genmatch.match(sample, estimand=estimand)
    return genmatch.Match.from_weights(sample, made.weights, estimand=estimand)


def refined(sample, estimand):
    with pytest.MonkeyPatch.context() as patch:
        spread_in_few_rounds(patch)
        return genmatch.refine(genmatch.match(sample, estimand=estimand, **RULES), "ks")


def unmatched(sample, estimand):
    return DESIGNS["unmatched"](estimand=estimand).apply(sample)


ALL = ("ATT", "ATC", "ATE")
# How to make it, the estimands that it takes, the other columns that it names, and its errors for ATT.
EXAMPLES = {
    "genetic": (partial(genmatch.search, max_evaluations=70, **RULES), ALL, NAMED, "Abadie"),
    "nearest": (partial(genmatch.match, n_matches=2, **RULES), ALL, NAMED, "Abadie"),
    "propensity": (partial(genmatch.match_propensity, **RULES), ALL, NAMED, "2016"),
    "exact": (partial(genmatch.match_exact, on=["g"]), ALL, ("g",), "HC3"),
    "coarsened": (partial(genmatch.match_coarsened, bins={"x0": [0], "x1": 2}), ALL, (), "HC3"),
    "subclass": (partial(genmatch.match_subclass, n_subclasses=3), ALL, (), "HC3"),
    "optimal": (partial(genmatch.match_optimal, **RULES), ALL, NAMED, "clustered"),
    "full": (partial(genmatch.match_full, **RULES), ALL, NAMED, "clustered"),
    "overlap": (
        lambda sample, estimand: genmatch.weight_overlap(sample),
        ("ATO",),
        (),
        "influence",
    ),
    "refined": (refined, ALL, NAMED, "Abadie"),
    "unmatched": (unmatched, ALL, (), "HC3"),
    "imported": (imported, ALL, (), "HC3"),
    "cardinality": (cardinality, ("ATT", "ATC"), ("g",), "clustered"),
    "weights": (frontier.best, ("ATT", "ATC"), (), "HC3"),
    "frontier": (on_frontier, ("ATT",), (), "Abadie"),
}
DATA = random_frame(np.random.default_rng(5), 90, 2, tied=False).rename(index="unit {}".format)
each_design = pytest.mark.parametrize("name", EXAMPLES)
each_case = pytest.mark.parametrize(
    ("name", "estimand"), [(name, one) for name in EXAMPLES for one in EXAMPLES[name][1]]
)


def sample_of(data):
    return genmatch.Sample(data, "t", ["x0", "x1"])


def made(name, estimand, data):
    result = EXAMPLES[name][0](sample_of(data), estimand=estimand)
    return result.match if isinstance(result, genmatch.SearchResult) else result


@cache
def example(name, estimand=None):
    return made(name, estimand or EXAMPLES[name][1][0], DATA)


def through_json(value):
    return json.loads(json.dumps(value, allow_nan=False))


def assert_same(one, other):
    assert one.estimand == other.estimand
    pd.testing.assert_series_equal(one.weights.sort_index(), other.weights.sort_index(), rtol=1e-9)
    pd.testing.assert_frame_equal(one.dropped.sort_index(), other.dropped.sort_index())
    first, second = (genmatch.estimate(matched, "y") for matched in (one, other))
    assert (first.estimate, first.se) == pytest.approx((second.estimate, second.se), rel=1e-7)
    assert first.method == second.method


def test_every_registered_design_has_an_example():
    assert {name: type(example(name).design) for name in EXAMPLES} == DESIGNS


@each_design
def test_it_is_frozen(name):
    design = example(name).design
    for field in fields(design):
        with pytest.raises(FrozenInstanceError):
            setattr(design, field.name, None)


@each_design
def test_it_pickles_with_its_matching(name):
    copy = pickle.loads(pickle.dumps(example(name)))
    assert copy.design == example(name).design
    assert_same(copy, example(name))


@each_case
def test_its_weights_are_valid(name, estimand):
    matched, treated = example(name, estimand), DATA["t"]
    weights, focal = (
        matched.weights,
        {"ATT": treated, "ATC": ~treated}.get(estimand, treated | True),
    )
    assert weights.index.equals(DATA.index)
    assert (np.isfinite(weights) & (weights >= 0)).all()
    assert matched.n_treated == (weights[treated] > 0).sum() > 0
    assert matched.n_controls == (weights[~treated] > 0).sum() > 0
    if name != "unmatched":
        assert weights[treated].sum() == pytest.approx(weights[~treated].sum())
    if estimand in ("ATT", "ATC"):
        assert weights[focal & (weights > 0)].to_numpy() == pytest.approx(1)
    assert set(DATA.index[focal & (weights == 0)]) <= set(matched.dropped.index)
    is_feasible = focal[matched.dropped.index].any()
    assert matched.estimand == (f"FS{estimand}" if is_feasible else estimand)


@each_case
def test_row_order_changes_nothing(name, estimand):
    assert_same(made(name, estimand, DATA.sample(frac=1, random_state=1)), example(name, estimand))


@each_case
def test_its_json_form_gives_it_back(name, estimand):
    matched = example(name, estimand)
    restored = design_from_json(through_json(matched.design.to_json()), matched.sample)
    assert type(restored) is DESIGNS[name]
    assert restored == matched.design
    assert restored.estimand == estimand


def assert_rebuilds(matched, scored):
    rebuilt = genmatch.rebuild(through_json(genmatch.record(matched)), sample_of(DATA))
    assert rebuilt.design == matched.design
    assert_same(rebuilt, matched)
    if matched.pairing is not None:
        pd.testing.assert_frame_equal(rebuilt.pairs, matched.pairs)
        pd.testing.assert_series_equal(rebuilt.distances, matched.distances)
    for measure in scored:
        first, second = (compare.score(one, measure) for one in (matched, rebuilt))
        assert (second.value, second.lower, second.upper) == (first.value, first.lower, first.upper)


@each_case
def test_its_record_rebuilds_refined_or_not(name, estimand, monkeypatch, small_budgets):
    monkeypatch.setattr("compare.scoring.SCORE_WORK", 0.02)
    matched, scored = example(name, estimand), ["smd", "ami"] if estimand == "ATT" else []
    assert_rebuilds(matched, scored)
    if matched.pairing is not None and not matched.design.has_sets:
        assert_rebuilds(genmatch.refine(matched), scored)


def test_optimal_pairs_on_a_score_are_rebuilt_with_that_score():
    matched = genmatch.match_propensity(sample_of(DATA), replace=False, order="optimal")
    assert_rebuilds(matched, ["ami"])
    assert_rebuilds(genmatch.refine(matched), ["ami"])


@each_design
def test_it_is_repeated_on_other_units_or_says_that_it_cannot_be(name):
    matched, fewer = example(name), DATA.iloc[15:]
    try:
        again = genmatch.rematch(matched, sample_of(fewer))
    except genmatch.OptionError as error:
        refusal = str(error)
    else:
        refusal = None
    if refusal:
        assert not matched.design.replays
        assert "cannot be repeated" in refusal
        return
    if matched.design.replays:
        assert_same(genmatch.rematch(matched, sample_of(DATA)), matched)
        assert again.design == matched.design
    assert type(again.design) is type(matched.design)
    assert again.weights.index.equals(fewer.index)


@each_design
def test_it_is_estimated_with_its_own_inference(name):
    matched = example(name)
    effect = genmatch.estimate(matched, "y", bias_adjust=True)
    means = [np.average(DATA["y"], weights=matched.weights * (DATA["t"] == t)) for t in (1, 0)]
    assert effect.unadjusted == pytest.approx(means[0] - means[1])
    assert EXAMPLES[name][3] in effect.method
    assert effect.se > 0


@each_design
def test_the_columns_that_it_uses_are_refused_as_outcomes(name):
    for column in ("t", "x0", *EXAMPLES[name][2]):
        with pytest.raises(genmatch.DataError, match=f"The outcome '{column}'"):
            genmatch.estimate(example(name), column)


@each_design
def test_its_sentence_cites_exactly_its_references(name):
    design = example(name).design
    sentence = design.describe(example(name))
    assert re.fullmatch(r"[A-Z].+\.", sentence)
    citations = re.findall(r"[(;] ?([A-Z][^();]*) (\d{4})(?=[);])", sentence)
    listed = [re.match(r"(.+?) \((\d{4})\)", reference).groups() for reference in design.references]

    def surnames_and_years(works):
        return {(*re.findall(r"[A-Z][\w-]+", authors), year) for authors, year in works}

    assert surnames_and_years(citations) == surnames_and_years(listed)


@cache
def searched():
    return genmatch.search(sample_of(DATA), replace=False, max_evaluations=70)


@pytest.mark.parametrize(
    "use",
    [
        lambda result: genmatch.estimate(result, "y"),
        lambda result: genmatch.decompose(result, "y").overall,
        lambda result: genmatch.sensitivity(result, "y").table.to_dict(),
        lambda result: genmatch.rematch(result, sample_of(DATA.iloc[15:])).weights.to_dict(),
        lambda result: genmatch.record(result)["matching"],
        lambda result: compare.score(result, "ami").value,
    ],
    ids=["estimate", "decompose", "sensitivity", "rematch", "record", "score"],
)
def test_whatever_takes_a_match_takes_a_searchs_result(use):
    assert use(searched()) == use(searched().match)


@pytest.mark.usefixtures("small_budgets", "no_figures")
def test_the_report_takes_a_searchs_result_or_its_match(tmp_path):
    small = genmatch.search(sample_of(DATA.iloc[:16]), max_evaluations=70)
    for name, result in (("result", small), ("match", small.match)):
        page = compare.report(result, tmp_path / f"{name}.html").read_text(encoding="utf-8")
        assert "We used genetic matching" in page
