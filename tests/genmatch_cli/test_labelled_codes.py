"""Labelled treatments, and expressions of labelled codes and logicals, as files hold them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import genmatch
from genmatch import DataError
from genmatch.toolkit.data import column_of
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, OutcomeOptions
from tests.genmatch_cli.running import as_json, error_of

STORED = Path(__file__).parents[1] / "data" / "format_2" / "labelled"
ROWS = np.arange(24)
DATA = pd.DataFrame(
    {"t": ROWS % 2, "x": ROWS * 7 % 11, "status": ROWS % 3, "days": ROWS * 3, "died": ROWS % 5 < 2}
)
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(data=DATA, suffix="sav", **labels):
    WRITERS[suffix](data.astype(float), path := f"data.{suffix}", variable_value_labels=labels)
    return Path(path)


def sample_of(path, asked=None, **options):
    source = DataOptions(path=path, treatment="t", covariates=["x"], **options)
    return load(source, asked=OutcomeOptions(**asked or {})).sample


@pytest.mark.parametrize("declared", [{}, {"numeric": ["t"]}, {"categorical": ["t"]}])
@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ({0: "Drug", 1: "Placebo"}, "contradict"),
        ({0: "Treated", 1: "Control"}, "contradict"),
        ({0: "Yes", 1: "No"}, "contradict"),
        ({0: "Surgery", 1: "No surgery"}, "contradict"),
        ({0: "Verum", 1: "Kontrolle"}, "not evident"),
        ({0: "No treatment", 1: "Placebo"}, "not evident"),
        ({1: "Placebo"}, "not evident"),
        ({0: "Drug"}, "not evident"),
    ],
)
def test_labels_that_do_not_bear_out_the_codes_are_asked_about(labels, problem, declared):
    path = written(t=labels)
    with pytest.raises(DataError, match=problem):
        sample_of(path, **declared)
    for code, label in labels.items():
        for treated in (str(code), label.upper()):
            sample = sample_of(path, treated=treated, **declared)
            assert sample.treated.tolist() == (DATA["t"] == code).tolist()
            assert sample.treated_level == f"{label} ({code})"


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("labels", "treated", "control"),
    [
        ({0: "Placebo", 1: "Drug"}, 1, 0),
        ({0: "No", 1: "Yes"}, 1, 0),
        ({0: "Non-smoker", 1: "Smoker"}, 1, 0),
        ({1: "Treated", 2: "Control"}, 1, 2),
        ({1: "no", 2: "yes"}, 2, 1),
    ],
)
def test_evident_labels_decide_and_are_shown(labels, treated, control, suffix):
    data = DATA.assign(t=DATA["t"] + min(labels))
    sample = sample_of(written(data, suffix, t=labels))
    levels = [f"{labels[code]} ({code})" for code in (treated, control)]
    assert sample.treated.tolist() == (data["t"] == treated).tolist()
    assert [sample.treated_level, sample.control_level] == levels
    for shown in (sample, genmatch.match(sample)):
        assert "t: {} versus {}".format(*levels) in repr(shown)


def test_a_text_treatment_keeps_its_words():
    DATA.assign(t=DATA["t"].map({0: "control", 1: "Treated"})).to_csv("data.csv")
    sample = sample_of(Path("data.csv"))
    assert (sample.treated_level, sample.control_level) == ("Treated", "control")


@pytest.mark.parametrize("as_categories", [True, False])
def test_the_labels_that_pandas_reads_from_spss_are_heeded(as_categories):
    data = pd.read_spss(written(t={0: "Drug", 1: "Placebo"}), convert_categoricals=as_categories)
    with pytest.raises(DataError, match=r"contradict.*'Drug \(0\)', 'Placebo \(1\)'"):
        genmatch.Sample(data, "t", ["x"])
    assert genmatch.Sample(data, "t", ["x"], treated="Drug").control_level == "Placebo (1)"
    for dtype, level in ((bool, "True"), (int, "1")):
        recoded = data.assign(t=data["t"].isin(["Drug", 0]).astype(dtype))
        assert genmatch.Sample(recoded, "t", ["x"]).treated_level == level


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("declared", [{}, {"numeric": ["status"]}])
@pytest.mark.parametrize("text", ["status != 0", "status == 2", "status > 1", "status == 'dead'"])
def test_labelled_codes_compare_by_code_or_label(text, declared, suffix):
    path = written(suffix=suffix, status={0: "alive", 1: "lost", 2: "dead"})
    sample = sample_of(path, outcome=text, **declared)
    assert column_of(sample, text, text).tolist() == DATA.eval(text.replace("'dead'", "2")).tolist()


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("yes", "no")])
@pytest.mark.parametrize("also", ["", ",died"])
def test_logicals_in_a_csv_are_logicals(words, also):
    DATA.assign(died=np.where(DATA["died"], *words)).to_csv("data.csv")
    days, died = DATA["days"], DATA["died"]
    expected = {
        "ifelse(died, days, 0)": days * died,
        "days * (died == TRUE)": days * died,
        "days <= 31 & died": (days <= 31) & died,
        f"died == '{words[1]}'": ~died,
    }
    sample = sample_of(Path("data.csv"), outcome=",".join(expected) + also)
    for text, values in expected.items():
        assert column_of(sample, text, text).tolist() == values.tolist()


def test_an_outcome_is_not_read_by_its_labels_and_its_codes_at_once():
    path = written(DATA.assign(died=DATA["died"] + 1), died={1: "no", 2: "yes"})
    with pytest.raises(DataError, match="Write that outcome as died == 'yes'"):
        sample_of(path, outcome="died,days * (died == 2)")


@pytest.mark.parametrize("flags", [("--outcome",), ("--outcome", "days", "--by")])
def test_an_expression_is_refused_before_any_matching(flags, monkeypatch):
    monkeypatch.setattr(genmatch.Match, "__init__", None)
    path = written(status={0: "alive", 1: "lost", 2: "dead"})
    refusal = error_of("run", path, "--treatment", "t", "--covariates", "x", *flags, "status == 3")
    assert "3 is none of its levels" in refusal


def test_only_rows_in_which_an_expression_has_no_value_are_dropped():
    data = DATA.assign(death=DATA["days"].where(DATA["died"] & (ROWS != 5)))
    asked = {"time": "ifelse(died, death, days)", "event": "died"}
    assert sample_of(written(data), asked, missing="drop").excluded.index.tolist() == [5]


@pytest.mark.parametrize("name", ["drug", "arm"])
def test_a_stored_run_keeps_the_treated_level_and_the_rows_that_it_took(name):
    stored = json.loads((STORED / f"{name}.json").read_bytes())
    again = as_json("rebuild", STORED / f"{name}.json")
    assert again["matching"] == stored["matching"]
    assert again["sample"]["hash"] == stored["sample"]["hash"]


@pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
def test_stored_terms_and_shared_cut_points_rebuild():
    stored = json.loads((STORED / "records.json").read_bytes())
    data = pyreadstat.read_sav(STORED / "trial.sav")[0]
    terms = genmatch.Sample.from_formula(f"drug ~ {stored['formula']}", data, missing="indicator")
    assert list(terms.covariates.names) == stored["terms"]["sample"]["covariates"]
    plain = genmatch.Sample(data, "drug", ["age", "sex"])
    for record, sample in ((stored["terms"], terms), (stored["cut"], plain)):
        assert genmatch.record(genmatch.rebuild(record, sample))["matching"] == record["matching"]
    assert (
        genmatch.record(genmatch.match_coarsened(plain, [30, 40]))["matching"] != record["matching"]
    )


@pytest.mark.parametrize("meanings", [("Dead", "Alive"), ("Alive", "Dead")])
def test_a_labelled_outcome_or_event_is_shown_with_the_level_that_counts(meanings):
    path = written(died=dict(enumerate(meanings)))
    for sample in (
        sample_of(path, outcome="died"),
        sample_of(path, {"time": "days", "event": "died"}),
    ):
        assert sample.labels == {"died": f"died = {meanings[1]}"}
