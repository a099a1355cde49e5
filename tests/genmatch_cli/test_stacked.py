"""Stacked imputations from mice, Stata, SAS and SPSS are pooled or refused, and never one sample."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import genmatch
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, OutcomeOptions
from tests.genmatch_cli.running import as_json, error_of

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.normal(size=(45, 2)), columns=["x", "y"]).assign(
    treat=np.resize([1, 0, 0], 45), arm=np.resize(list("abc"), 45), site=np.resize([1, 2], 45)
)
IS_MISSING = DATA.index % 4 == 0
ORIGINAL = DATA.assign(x=DATA["x"].mask(IS_MISSING))
SETS = [DATA.assign(x=DATA["x"].mask(IS_MISSING, RANDOM.normal(size=45))) for _ in range(2)]
NAMED = ("--treatment", "treat", "--covariates", "x", "--outcome", "y")
CHEAP = ("--design", "nearest", "--bias-adjust", "linear")


def stacked(number, id=None, has_original=True):
    sets = {0: ORIGINAL, 1: SETS[0], 2: SETS[1]} if has_original else dict(enumerate(SETS, 1))
    frame = pd.concat(sets, names=[number, id])
    return frame.reset_index() if id else frame.reset_index(number)


def mlong():
    frame = stacked("_MI_M", "_MI_ID")
    frame["_MI_MISS"] = IS_MISSING[frame["_MI_ID"]] * 1
    return frame[(frame["_MI_M"] == 0) | (frame["_MI_MISS"] == 1)]


LAYOUTS = {
    ".imp": stacked(".imp", ".id"),
    ".IMP": stacked(".IMP", ".ID").sample(frac=1, random_state=0),
    "_MI_M": mlong(),
    "_mj": stacked("_mj", "_mi"),
    "X_mj": stacked("X_mj", "X_mi"),
    "_Imputation_": stacked("_Imputation_", has_original=False),
    "_IMPUTATION_": stacked("_IMPUTATION_", has_original=False).sort_index(kind="stable"),
    "Imputation_": stacked("Imputation_").replace({"Imputation_": {0: "Original data"}}),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(path, asked, treatment="treat", **keywords):
    source = DataOptions(path=Path(path), treatment=treatment, covariates=["x"], outcome="y")
    return load(source, asked=asked, **keywords)


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_programs_layout_gives_its_data_sets_or_a_refusal(name):
    LAYOUTS[name].to_csv("a.csv", index=False)
    assert f"Pass --imputation {name} " in error_of("run", "a.csv", *NAMED, "--missing", "drop")
    with pytest.raises(genmatch.DataError, match=r"genmatch\.imputations"):
        genmatch.Sample(LAYOUTS[name], "treat", ["y"])
    first = study("a.csv", OutcomeOptions(imputation=name.lower()))
    from_file = [part.sample.data for part in (first, *first.later)]
    samples = [genmatch.Sample(one, "treat", ["x"]) for one in genmatch.imputations(LAYOUTS[name])]
    for sets in (from_file, [sample.data for sample in samples]):
        for given, expected in zip(sets, SETS, strict=True):
            np.testing.assert_allclose(*(one.sort_values("y")["x"] for one in (given, expected)))


@pytest.mark.parametrize(
    "command",
    [
        ("front",),
        ("frontier",),
        ("compare",),
        ("simulate",),
        ("score", "--weights", "site"),
        ("run", "--arms"),
    ],
    ids=" ".join,
)
def test_every_command_refuses_them_as_one_sample(command):
    LAYOUTS["_Imputation_"].to_csv("a.csv", index=False)
    assert "stacks imputed data sets" in error_of(command[0], "a.csv", *command[1:], *NAMED[:4])


def test_an_spss_file_is_pooled():
    labels = {"Imputation_": {0: "Original data"}}
    pyreadstat.write_sav(stacked("Imputation_"), "a.sav", variable_value_labels=labels)
    effect = as_json("run", "a.sav", *NAMED, *CHEAP, "--imputation", "Imputation_")["effect"]
    matchings = [genmatch.match(genmatch.Sample(data, "treat", ["x"])) for data in SETS]
    pooled = genmatch.pool([genmatch.estimate(one, "y", bias_adjust=True) for one in matchings])
    assert (effect["estimate"], effect["se"]) == pytest.approx((pooled.estimate, pooled.se))


def test_python_refuses_them_in_an_index_and_for_arms_unless_told_otherwise():
    indexed = LAYOUTS["_mj"].set_index(["_mj", "_mi"])
    for make, treatment in ((genmatch.Sample, "treat"), (genmatch.Arms, "arm")):
        with pytest.raises(genmatch.DataError, match="'_mj' numbers"):
            make(indexed, treatment, ["y"])
    assert list(map(len, genmatch.imputations(indexed))) == [45, 45]
    indexed.attrs["stacked"] = False
    assert len(genmatch.Sample(indexed, "treat", ["y"])) == 135


def test_the_given_maker_makes_each_imputations_sample():
    LAYOUTS["_mj"].to_csv("a.csv", index=False)
    made = []

    def make(data, treatment, covariates, treated, **options):
        made.append(genmatch.Arms(data, treatment, covariates, **options))
        return genmatch.Sample(data.assign(arm=data["arm"] == "a"), treatment, covariates)

    study("a.csv", OutcomeOptions(imputation="_mj"), "arm", make=make)
    assert [arms.levels for arms in made] == [("a", "b", "c")] * 2


def test_by_takes_several_columns_and_expressions():
    DATA.to_csv("a.csv", index=False)
    found = study("a.csv", OutcomeOptions(by="site, x > 0,arm"))
    assert found.by == ("site", "x > 0", "arm")
    assert found.sample.data["site"].tolist() == DATA["site"].astype(str).tolist()
