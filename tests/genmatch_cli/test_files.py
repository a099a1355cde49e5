"""A table as people really save it gives the clean one's sample, or a message naming the cause."""

import re

import numpy as np
import pandas as pd
import pyarrow
import pyreadstat
import pytest
from pyarrow import parquet

from genmatch import DataError
from genmatch_cli.files.exports import as_csv
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions

CLEAN = pd.DataFrame(
    {
        "id": ["007", "07", "7", "010", "011", "012"],
        "treat": [1, 0, 1, 0, 0, 1],
        "pay": [1234.5, 20.25, 0.0, 1000000.0, -3.5, 999.0],
        "town": ["Köln", "Bonn", "Köln", "Ulm", "Bonn", "Ulm"],
        "day": pd.to_datetime(
            ["2020-01-13", "2020-02-01", "2021-03-04", "2020-01-01", "2020-12-31", "2020-05-06"]
        ),
    }
)
TEXT = CLEAN.to_csv(index=False)


def read(path, covariates="pay,town,day", **options):
    return load(
        DataOptions(path=path, treatment="treat", covariates=[covariates], **options)
    ).sample


def written(tmp_path, contents, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def assert_clean(sample):
    assert sample.treated.tolist() == (CLEAN["treat"] == 1).tolist()
    assert sample.covariates.names == ("pay", "town[Bonn]", "town[Köln]", "town[Ulm]", "day")
    days = (CLEAN["day"] - CLEAN["day"].min()).dt.days
    assert (
        sample.covariates.values.tolist()
        == np.column_stack([CLEAN["pay"], pd.get_dummies(CLEAN["town"]), days]).tolist()
    )
    assert sample.ids.tolist() == CLEAN["id"].tolist()


def with_pay(style, **options):
    return CLEAN.assign(pay=CLEAN["pay"].map(style)).to_csv(index=False, **options)


FORMS = {
    "clean": TEXT,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "byte-order mark": f"\ufeff{TEXT}",
    "windows line ends": TEXT.replace("\n", "\r\n"),
    "old mac line ends": TEXT.replace("\n", "\r"),
    "title": f'Survey of pay, by town\n\n"Wave 2",,,,\ntreat\n{TEXT}',
    "separator hint": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "empty rows": TEXT.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "spaces and case in names": TEXT.replace("id,treat,pay,town", " ID , Treat,PAY\u00a0,Town", 1),
    "spaces and case in labels": TEXT.replace("Bonn", " bonn ", 1)
    .replace("Köln", "KO\u0308LN", 1)
    .replace("KO\u0308LN", "Ko\u0308ln"),
    "a full stop after a label": TEXT.replace("Ulm", "Ulm.", 1),
    "spaces after separators": TEXT.replace(",", ", "),
    "yes and no": CLEAN.assign(treat=["Yes", "no", "yes ", "NO", "no", "yes"]).to_csv(index=False),
    "thousands commas": with_pay("{:,.2f}".format),
    "thousands points": with_pay(
        lambda pay: f"{pay:,.2f}".translate(str.maketrans(",.", ".,")), sep=";"
    ),
    "thousands spaces": with_pay(
        lambda pay: f"{pay:,.2f}".replace(",", "\u202f").replace("-", "−")
    ),
    "currency": with_pay("${:,.2f}".format),
    "day first": CLEAN.to_csv(index=False, date_format="%d.%m.%Y"),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%Y"),
    "month names": CLEAN.to_csv(index=False, date_format="%d %b %Y"),
    "unicode text": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "big-endian unicode": f"\ufeff{TEXT}".encode("utf-16-be"),
    "spaces before quotes": CLEAN.assign(note='a, "b"')
    .to_csv(index=False, quoting=1, sep=";")
    .replace(";", "; "),
    "separators after the header only": TEXT.replace("\n", ",,\n", 1),
    "separators after some rows": TEXT.replace("-01\n", "-01,\n").replace("-31\n", "-31,,,\n"),
    "a note of several lines": CLEAN.assign(note="one,\ntwo").to_csv(index=False),
    "a very long cell": CLEAN.assign(note=["x" * 2_100_000, *"abcde"]).to_csv(index=False),
    "row names from R": CLEAN.to_csv(quoting=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_files_load_with_no_option(form, tmp_path):
    assert_clean(read(written(tmp_path, FORMS[form]), id="id"))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sav", "xpt"])
def test_other_formats(suffix, tmp_path):
    path = tmp_path / f"data.{suffix}"
    if suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="Read me")
            CLEAN.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
    elif suffix == "parquet":
        CLEAN.set_index("id").to_parquet(path)
    else:
        write = {
            "dta": pyreadstat.write_dta,
            "sav": pyreadstat.write_sav,
            "xpt": pyreadstat.write_xport,
        }[suffix]
        write(CLEAN.astype({"id": object, "town": object}), str(path))
    assert_clean(read(path, id="id"))


def test_value_labels_make_categories_and_name_the_treated(tmp_path):
    path, coded = (
        tmp_path / "data.sav",
        pd.DataFrame({"treat": [1.0, 2, 1, 2], "town": [1.0, 2, 3, 1], "age": [30.0, 99, 40, 50]}),
    )
    labels = {
        "treat": {1: "Yes", 2: "No"},
        "town": {1: "Ulm", 2: "Bonn", 3: "Kiel"},
        "age": {99: "refused"},
    }
    pyreadstat.write_sav(coded, str(path), variable_value_labels=labels)
    with pytest.raises(DataError, match="99 = refused"):
        read(path, "town,age")
    sample = read(path, "town,age", numeric=["age"])
    assert sample.treated.tolist() == [True, False, True, False]
    assert sample.covariates.names == ("town[Ulm]", "town[Bonn]", "town[Kiel]", "age")
    assert read(path, "town", numeric=["town"], treated="2").covariates.values.ravel().tolist() == [
        1,
        2,
        3,
        1,
    ]


@pytest.mark.parametrize("spelling", ["", "NA", ".", " ", "n/a", "#N/A", "NaN", ".a"])
def test_spellings_of_a_missing_number(spelling, tmp_path):
    path = written(tmp_path, TEXT.replace("20.25", spelling))
    with pytest.raises(DataError, match=r"missing in 'pay' \(0 treated, 1 control\)"):
        read(path)
    assert read(path, missing="drop").ids.tolist() == [1, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("contents", "message", "remedy"),
    [
        (TEXT.encode("cp1252"), "encoding", {"encoding": "cp1252"}),
        (TEXT.encode("utf-16-le"), "encoding", {"encoding": "utf-16-le"}),
        (TEXT.replace("20.25", "twenty"), "row 2 holds 'twenty'", None),
        (TEXT.replace("20.25", '"20,25"'), "row 2 holds '20,25'", None),
        (TEXT.replace("20.25", "20,25"), "Line 3 has 6 fields", None),
        (TEXT.replace(",20.25", ""), "Line 3 has 4 fields", None),
        (re.sub(r"(\d)\.(\d)", r"\1,\2", TEXT), "Line 2 has 6 fields", None),
        ("Title\n\n" + TEXT.replace("Köln", '"a\nb"', 1) + "\nSource: x", "Line 12 has 1", None),
        (TEXT.replace("2020-01-13", "2020-13-01"), "row 1 holds '2020-13-01'", None),
        (TEXT.replace("20.25", "-"), "row 2 holds '-'", None),
        (TEXT.replace("2020-02-01", '"2020-02-01'), "Line 3 opens a quotation mark", None),
        (TEXT.replace("Bonn", '"'), "Line 3 opens a quotation mark.*line 6", None),
        (TEXT.replace("id,", "pay,"), "both named 'pay'", None),
        (TEXT.replace("pay", "pays"), "Did you mean 'pays'", None),
        (TEXT.replace("2020-01-13", "2020-13-13"), "row 1 holds '2020-13-13'", None),
        (TEXT.replace("011", "010"), "row 5 holds '010' again", None),
        (TEXT.partition("\n")[0], "no data rows", None),
        ("", "no data rows", None),
    ],
)
def test_what_cannot_be_read_names_its_cause(contents, message, remedy, tmp_path):
    path = written(tmp_path, contents)
    with pytest.raises(DataError, match=message):
        read(path, id="id")
    if remedy:
        assert_clean(read(path, id="id", **remedy))


def test_ambiguous_numbers_and_dates_need_an_option(tmp_path):
    path = written(tmp_path, "treat;pay;day\n1;1.234;01/02/2020\n0;2.500;01/03/2020\n")
    with pytest.raises(DataError, match=r"'1\.234'.*decimal"):
        read(path, "pay")
    assert [read(path, "pay", decimal=mark).covariates.values[0, 0] for mark in ".,"] == [
        1.234,
        1234,
    ]
    with pytest.raises(DataError, match=r"'01/02/2020'.*date_format"):
        read(path, "day")
    assert [
        read(path, "day", date_format=form).covariates.values[1, 0]
        for form in ("%d/%m/%Y", "%m/%d/%Y")
    ] == [29, 1]


def test_codes_become_categories_on_request_and_ids_are_refused(tmp_path):
    rows = "".join(f"{row % 2},{('1', '2', '4+')[row % 3]},p{row}\n" for row in range(30))
    path = written(tmp_path, f"treat,kids,name\n{rows}")
    assert read(path, "kids", categorical=["kids"]).covariates.names == (
        "kids[1]",
        "kids[2]",
        "kids[4+]",
    )
    with pytest.raises(DataError, match="looks like an id"):
        read(path, "name")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sas7bdat"])
def test_a_damaged_file_is_a_message(suffix, tmp_path):
    with pytest.raises(DataError, match="cannot be read"):
        read(written(tmp_path, TEXT, f"data.{suffix}"))


def test_a_labelled_outcome_is_read_by_its_labels(tmp_path):
    path, coded = (
        tmp_path / "data.sav",
        CLEAN[["treat", "pay"]].assign(died=[1.0, 2] * 3, mood=[0.0, 1, 9] * 2),
    )
    labels = {"died": {1: "Yes", 2: "No"}, "mood": {0: "No", 1: "Yes", 9: "Don't know"}}
    pyreadstat.write_sav(coded, str(path), variable_value_labels=labels)
    assert read(path, "pay", outcome="died").data["died"].tolist() == [1, 0] * 3
    with pytest.raises(DataError, match=r"Don't know.*numeric"):
        read(path, "pay", outcome="mood")


def test_excels_own_numbers_ignore_the_decimal_mark_and_its_text_does_not(tmp_path):
    path = tmp_path / "data.xlsx"
    pd.DataFrame({"treat": [1, 0], "bmi": [20.111, 23.942], "pay": ["7.003", "811"]}).to_excel(
        path, index=False
    )
    assert read(path, "bmi").covariates.values.tolist() == [[20.111], [23.942]]
    with pytest.raises(DataError, match="decimal"):
        read(path, "pay")
    assert read(path, "bmi,pay", decimal=",").covariates.values.tolist() == [
        [20.111, 7003],
        [23.942, 811],
    ]


@pytest.mark.parametrize("cell", [lambda row: f"{row} kg", lambda row: "<0.5" if row % 3 else row])
def test_measurements_with_words_never_become_categories(cell, tmp_path):
    path = written(
        tmp_path, "treat,lab\n" + "".join(f"{row % 2},{cell(row % 45)}\n" for row in range(90))
    )
    with pytest.raises(DataError, match="looks like numbers, but row"):
        read(path, "lab")


def test_na_is_a_label_on_request(tmp_path):
    path = written(tmp_path, "treat,region\n1,NA\n0,EU\n1,EU\n")
    assert read(path, "region", na_is_label=True).covariates.names == ("region[NA]",)


def test_original_columns_keep_their_meaning_and_ids_their_spelling(tmp_path):
    options = {"treatment": "treat", "covariates": ["x"], "id": "item"}
    path = written(tmp_path, "item;treat;x;rent\n1,1;1;0,5;1.200\n1,10;0;1,5;950\n")
    assert load(DataOptions(path=path, **options)).original.to_numpy().tolist() == [
        ["1,1", "1", "0.5", "1.200"],
        ["1,10", "0", "1.5", "950"],
    ]
    table = pyarrow.table(
        {"item": [1.0, 2], "treat": [1, 0], "x": [1, 2], "big": [2**60 + 1, None]}
    )
    parquet.write_table(table, path := tmp_path / "data.parquet")
    assert (
        as_csv(load(DataOptions(path=path, **options)).original, index=False).splitlines()[1]
        == f"1,1,1,{2**60 + 1}"
    )
