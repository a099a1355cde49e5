"""A design from outside the packages works wherever a built-in one does."""

import json

import numpy as np
import pytest

import compare
import genmatch
from genmatch.designs.registry import DESIGNS
from tests import plain, plain_effects
from tests.data.format_2.survey.make import Wrapped
from tests.genmatch.outside_designs import Lottery, Trimmed
from tests.samples import random_frame

DATA = random_frame(np.random.default_rng(3), 26, 2, tied=False)
SAMPLE = genmatch.Sample(DATA, "t", ["x0", "x1"])
T, X, Y = DATA["t"].to_numpy(), DATA[["x0", "x1"]].to_numpy(), DATA["y"].to_numpy()


@pytest.fixture
def registered():
    yield [genmatch.register_design(design) for design in (Trimmed, Lottery)]
    del DESIGNS["trimmed"], DESIGNS["lottery"]


def through_a_record(matched):
    return genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), SAMPLE)


def page_of(matched, folder):
    return compare.report(matched, folder / "report.html", outcome="y").read_text(encoding="utf-8")


@pytest.mark.usefixtures("registered")
def test_a_design_that_builds_on_another(tmp_path):
    inner = genmatch.match(SAMPLE, exact=["g"])
    matched = Trimmed(inner=inner.design, most=1.5).apply(SAMPLE)
    rebuilt = through_a_record(matched)
    assert rebuilt.design == matched.design != Trimmed(inner=inner.design)
    assert rebuilt.weights.equals(matched.weights)

    assert inner.weights.max() > 1.5
    weights = inner.weights.clip(upper=1.5).to_numpy()
    effect = genmatch.estimate(rebuilt, "y", bias_adjust=True)
    expected = plain_effects.regression(weights, T, X, Y, "ATT")
    assert (effect.estimate, effect.se) == pytest.approx(expected, rel=1e-8)
    with pytest.raises(genmatch.DataError, match="'g'"):
        genmatch.estimate(rebuilt, "g")
    page = page_of(rebuilt, tmp_path)
    assert "We capped the weights of nearest matching (Kish 1992)." in page
    assert Trimmed.references[0] in page


@pytest.mark.usefixtures("registered")
def test_a_design_that_does_not_replay_is_rebuilt_from_its_units(tmp_path):
    matched = Lottery().apply(SAMPLE)
    rebuilt = through_a_record(matched)
    assert rebuilt.pairs.equals(matched.pairs)
    assert not genmatch.rematch(matched, SAMPLE).pairs.equals(matched.pairs)

    differences = (plain.matrix_of(matched) * (Y[:, None] - Y)).sum(axis=1)[T]
    effect = genmatch.estimate(rebuilt, "y", bias_adjust=False)
    expected = differences.mean(), differences.std(ddof=1) / np.sqrt(T.sum())
    assert (effect.estimate, effect.se) == pytest.approx(expected, rel=1e-8)
    assert "We drew the controls by lot." in page_of(rebuilt, tmp_path)


def test_a_design_that_calls_the_optimal_solver_rebuilds_its_ties(monkeypatch):
    monkeypatch.setitem(DESIGNS, "wrapped", Wrapped)
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age"])
    matched = Wrapped().apply(sample)
    assert genmatch.rebuild(genmatch.record(matched), sample).pairs.equals(matched.pairs)


def test_a_design_must_be_registered_to_be_recorded():
    with pytest.raises(genmatch.OptionError, match="lottery"):
        genmatch.record(Lottery().apply(SAMPLE))


def test_a_design_cannot_take_a_built_in_name():
    with pytest.raises(genmatch.OptionError, match="already named 'exact'"):
        genmatch.register_design(type("Mine", (Lottery,), {"name": "exact"}))
