"""The calls that "Coming from R" sets beside MatchIt's defaults, run as the page writes them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TESTS = Path(__file__).parents[1]
UNITS = pd.read_csv(TESTS / "data/matchit_nearest.csv", comment="#")[["a", "b", "c", "treat"]]
MATCHIT = json.loads((TESTS / "data/matchit_defaults.json").read_text())


@pytest.fixture(scope="module")
def page():
    text = (TESTS.parent / "docs/from-r.md").read_text(encoding="utf-8")
    first, *_, last = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    names = {}
    exec(first, names)
    names |= {"data": UNITS, "covariates": ["a", "b", "c"]}
    exec(last, names)
    return names


def sets(labels):
    labels = pd.Series(labels).dropna()
    return {frozenset(members.index) for _, members in labels.groupby(labels)}


@pytest.mark.parametrize("method", ["optimal", "full"])
def test_the_units_and_the_total_distance_are_matchits(page, method):
    # On a line, many matchings have the least total.
    score, treated = page["scored"].propensity, UNITS["treat"]
    ours, theirs = sets(page[method].data()["set"]), sets(MATCHIT[method])

    def total(found):
        pairs = [(i, j) for one in found for i in one for j in one if treated[i] > treated[j]]
        return sum(abs(score[i] - score[j]) for i, j in pairs)

    assert frozenset.union(*ours) == frozenset.union(*theirs)
    assert total(ours) == pytest.approx(total(theirs), rel=1e-9)


def test_mahalanobis_pairs_are_matchits(page):
    assert sets(page["mahalanobis"].data()["set"]) == sets(MATCHIT["mahalanobis"])


def test_genetic_pairs_are_matchits_at_its_weights(page):
    design = replace(
        page["genetic"].match.design, metric_weights=np.array(MATCHIT["genetic_weights"])
    )
    assert sets(design.apply(page["scored"]).data()["set"]) == sets(MATCHIT["genetic"])
