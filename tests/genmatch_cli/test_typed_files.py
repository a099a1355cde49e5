"""Stored types are kept, codes stay apart, and every data option acts or is refused."""

import bz2
import gzip
import hashlib
import lzma
import zipfile
from datetime import date, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import genmatch
from genmatch import DataError, MatchingWarning, OptionError
from genmatch_cli.files.exports import as_csv
from genmatch_cli.files.matchings import read_pairs, read_weights
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions
from tests.genmatch_cli.running import as_json

R_FILES = Path(__file__).parents[1] / "data" / "r_files"
SMALL = pd.DataFrame({"treat": [1, 0, 1, 0], "x": [1.5, 2.5, 4.0, 8.0]})
TEXT = SMALL.to_csv(index=False).encode()


def study(path, covariates="x", design=None, legacy=None, **options):
    options = DataOptions(path=path, treatment="treat", covariates=[covariates], **options)
    return load(options, design, legacy=legacy)


def values(column):
    return [None if pd.isna(value) else value for value in column]


def saved(path, **columns):
    """The small table with these columns, each cell of a workbook in its own type."""
    columns = SMALL.to_dict("list") | columns
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (list(columns), *zip(*columns.values(), strict=True)):
            book.active.append(row)
        book.save(path)
    else:
        separator = "\t" if path.suffix == ".tsv" else ","
        pd.DataFrame(columns).to_csv(path, index=False, sep=separator)
    return path


def test_only_columns_in_use_settle_a_decimal_mark_and_the_inference_is_told(tmp_path):
    path = saved(
        tmp_path / "a.tsv", wage=["2.669", "1.500", "3.125", "2.001"], jobs=["1,3", "2", "1", "4"]
    )
    with pytest.raises(DataError, match="decimal mark"):
        study(path, "wage")
    with pytest.warns(MatchingWarning, match="'wage' is read with a decimal point"):
        found = study(path, "wage,x,jobs", categorical=["jobs"])
    assert found.sample.data["wage"].tolist() == [2.669, 1.5, 3.125, 2.001]
    assert ["'2.669' is 2.669" in sentence for sentence in found.inferred] == [True]
    assert study(path).original["jobs"].tolist() == ["1,3", "2", "1", "4"]


def test_an_inferred_date_order_is_told(tmp_path):
    path = saved(tmp_path / "a.csv", day=["01/02/2020", "13/02/2020"] * 2)
    with pytest.warns(MatchingWarning, match="day first"):
        assert study(path, "day").sample.data["day"].dt.day.tolist() == [1, 13] * 2


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234, ".a", 2.345, 3.456], [1.234, None, 2.345, 3.456]),
        ([1.234, "#N/A", "2,5", 3], [1.234, None, 2.5, 3]),
        ([1.234, "NA", None, 1e-7], [1.234, None, None, 1e-7]),
        (
            [date(2020, 1, 2), "13/01/2020", None, date(2020, 2, 1)],
            values(pd.to_datetime(["2020-01-02", "2020-01-13", None, "2020-02-01"])),
        ),
        (
            [time(1), timedelta(hours=25), "NA", timedelta(hours=49)],
            values(pd.to_timedelta([1, 25, None, 49], unit="h")),
        ),
    ],
)
def test_a_workbooks_typed_cells_are_never_guessed_again(cells, expected, tmp_path):
    path = saved(tmp_path / "a.xlsx", y=cells, other=["3,4"] * 4)
    found = study(path, "y", missing="indicator")
    assert values(found.sample.data["y"]) == expected
    assert as_csv(found.original).count('"3,4"') == 4


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.5, "#DIV/0!", 2, 3], "row 2 holds '#DIV/0!'"),
        (["a", "b", "#REF!", "a"], "row 3 holds '#REF!'"),
        ([1.5, "1.234", 2, 3], "decimal mark"),
        ([1.5, date(2020, 1, 2), 2, 3], "looks like numbers, but row 2"),
        ([date(2020, 1, 2)] * 3 + [5], "looks like dates, but row 4"),
        ([date(2020, 1, 2)] * 3 + ["01/02/2020"], "row 4 holds '01/02/2020'"),
        ([time(1), time(2), time(3), "long"], "looks like durations, but row 4"),
    ],
)
def test_a_workbooks_odd_cell_is_named(cells, message, tmp_path):
    with pytest.raises(DataError, match=message):
        study(saved(tmp_path / "a.xlsx", y=cells), "y", missing="drop")


@pytest.mark.parametrize(
    ("suffix", "write", "style"),
    [("sav", pyreadstat.write_sav, "DTIME11"), ("xpt", pyreadstat.write_xport, "TIME8")],
)
def test_durations_keep_their_days(suffix, write, style, tmp_path):
    hours, path = [1, 25, 49, 2], tmp_path / f"a.{suffix}"
    write(SMALL.assign(stay=np.multiply(hours, 3600.0)), str(path), variable_format={"stay": style})
    assert study(path, "stay").sample.data["stay"].tolist() == [timedelta(hours=n) for n in hours]


def test_a_labelled_code_among_numbers_must_be_declared(tmp_path):
    frame = SMALL.assign(pay=pd.Series([10, -99, None, 40], dtype=object))
    labels = {"pay": {-99: "Refused"}}
    pyreadstat.write_dta(frame, str(path := tmp_path / "a.dta"), variable_value_labels=labels)

    def pay(**options):
        return values(study(path, "pay", missing="indicator", **options).sample.data["pay"])

    with pytest.raises(DataError, match=r"-99 = Refused.*missing_codes.*numeric"):
        pay()
    assert pay(missing_codes=["pay=-99"]) == pay(missing_codes=["-99"]) == [10, None, None, 40]
    assert pay(numeric=["pay"]) == [10, -99, None, 40]
    with pytest.warns(MatchingWarning, match="Refused"):
        assert pay(legacy=1) == [10, -99, None, 40]


def test_spss_user_missing_values_are_gaps_and_ordinal_labels_are_ordered(tmp_path):
    pyreadstat.write_sav(
        SMALL.assign(pay=[10.0, -99, 30, 40], stage=[1.0, 2, 2, 1]),
        str(path := tmp_path / "a.sav"),
        variable_value_labels={"pay": {-99: "Refused"}, "stage": {1: "low", 2: "high"}},
        missing_ranges={"pay": [-99]},
        variable_measure={"stage": "ordinal"},
    )
    with pytest.raises(DataError, match="missing in 'pay'"):
        study(path, "pay")
    assert study(path, "stage").sample.data["stage"].max() == "high"


@pytest.mark.parametrize(
    ("stored", "given"), [("utf-8", "utf-8"), ("latin-1", "latin-1"), ("mac_roman", "mac_roman")]
)
def test_the_encoding_of_an_old_stata_file_is_honoured(stored, given, tmp_path):
    towns = ["Zürich".encode(stored).decode("latin-1"), "Bern"] * 2
    SMALL.assign(town=towns).to_stata(path := tmp_path / "a.dta", version=117)
    assert study(path, "town", encoding=given).sample.data["town"].iloc[0] == "Zürich"


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "feather", "parquet"])
def test_packed_files_and_folders(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    if suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name in ("data/a.csv", "__MACOSX/._a.csv", "README.txt"):
                archive.writestr(name, TEXT if name.startswith("data") else "other")
    elif suffix == "feather":
        SMALL.to_feather(path)
    elif suffix == "parquet":
        SMALL.assign(year=[1, 2, 3, 4]).to_parquet(path, partition_cols=["year"])
        assert study(path, "year").sample.covariates.names == ("year",)
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[suffix[4:]].compress(TEXT))
    assert study(path).sample.data.to_dict("list") == SMALL.to_dict("list")


@pytest.mark.parametrize("name", ["people.rds", "people.RData", "people.txt", "people.tsv"])
def test_files_that_r_wrote(name):
    found = study(R_FILES / name, "pay,kids,town,stage,day", id="id", missing="indicator")
    data = found.sample.data
    assert data.index.tolist() == ["007", "07", "7", "010"]
    assert found.sample.treated.tolist() == [True, False, True, False]
    assert values(data["pay"]) == [1.234, None, 2.5, 4]
    assert values(data["kids"]) == [1, 2, None, 0]
    assert values(data["town"]) == ["Köln", "Bad Ems", None, "Bad Ems"]
    assert values(data["day"].dt.day_of_year) == [13, 32, None, 1]
    assert found.original["note"].iloc[0] == 'say "hi"'


def test_rs_own_types_are_kept():
    path = R_FILES / "people.rds"
    data = study(path, "stage,stay,seen,scaled", missing="indicator").sample.data
    assert (data["stage"] > "low").tolist() == [False, True, True, False]
    assert values(data["stay"] / pd.Timedelta(hours=1)) == [1, 25, 49, None]
    assert data["seen"].dt.hour.tolist() == [12, 13, 14, 15]
    assert data["scaled"].tolist() == [-1.5, -0.5, 0.5, 1.5]
    with pytest.raises(DataError, match="-99 = Refused"):
        study(path, "income")


@pytest.mark.parametrize("codes", [("1.1", "1.10"), ("100000000000000001", "100000000000000002")])
def test_exact_codes_stay_apart(codes, tmp_path):
    path, design = saved(tmp_path / "a.csv", code=[*codes, *codes[::-1]]), {"exact": ["code"]}
    pairs = genmatch.match(study(path, design=design).sample, **design).pairs
    assert pairs[["treated", "control"]].to_numpy().tolist() == [[1, 4], [3, 2]]
    if codes[0].isdecimal():
        assert list(map(str, study(path, "x,code", design).sample.column("code")[:2])) == [*codes]
    else:
        with pytest.raises(DataError, match=r"would be one number.*categorical"):
            study(path, "x,code", design)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ({"exact": ["site"]}, {"missing": "drop"}),
        ({"raw_caliper": {"site": 1}}, {"missing": "drop"}),
        ({}, {"missing": "indicator", "outcome": "site", "require": ["site"]}),
    ],
)
def test_rows_that_lack_a_needed_column_are_dropped_and_listed(design, options, tmp_path):
    path = saved(tmp_path / "a.csv", site=["1", "1", "1", ""])
    matched = genmatch.match(study(path, design=design, **options).sample, **design)
    assert matched.sample.ids.tolist() == [1, 2, 3]
    assert "site" in str(matched.dropped.loc[4].tolist())


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_dates_keep_their_kind_for_calipers_and_cut_points(suffix, tmp_path):
    days = [date(2020, 5, 1), date(2010, 1, 1), date(2010, 1, 5), date(2020, 5, 9)]
    path = saved(tmp_path / f"a.{suffix}", day=days)
    sample = study(path, design={"raw_caliper": {"day": 30}}).sample
    pairs = genmatch.match(sample, raw_caliper={"day": 30}).pairs
    assert pairs[["treated", "control"]].to_numpy().tolist() == [[1, 4], [3, 2]]
    cut = genmatch.match_coarsened(study(path, "day").sample, bins={"day": ["2015-01-01"]})
    assert sorted(cut.pairs[["treated", "control"]].to_numpy().tolist()) == [[1, 4], [3, 2]]


def test_the_hash_is_of_the_bytes_that_were_read(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(TEXT)
    found = study(path)
    path.unlink()
    assert found.file_hash == hashlib.sha256(TEXT).hexdigest()


@pytest.mark.parametrize(
    "options",
    [
        {"sheet": "Data"},
        {"encoding": "cp1252"},
        {"decimal": ","},
        {"date_format": "%d/%m/%Y"},
        {"na_is_label": True},
        {"categorical": ["age"]},
        {"numeric": ["age"]},
    ],
    ids=str,
)
def test_an_option_that_cannot_act_is_refused_except_in_an_old_record(options, tmp_path):
    SMALL.assign(age=3).to_parquet(path := tmp_path / "a.parquet")
    example = DataOptions(example="lalonde", covariates=["educ"], **options)
    for attempt in (lambda: study(path, **options), lambda: load(example)):
        with pytest.raises(OptionError) as refusal:
            attempt()
        assert [refusal.value.option] == list(options)
    assert study(path, legacy=1, **options).sample.data["x"].tolist() == SMALL["x"].tolist()


def test_too_many_rows_are_refused_before_they_are_split(tmp_path, monkeypatch):
    for module in ("genmatch.data.columns", "genmatch_cli.files.delimited"):
        monkeypatch.setattr(f"{module}.MOST_ROWS", 3)
    monkeypatch.delattr("genmatch_cli.files.delimited._split")
    with pytest.raises(DataError, match="4 rows, and the limit is 3"):
        study(saved(tmp_path / "a.csv"))


def test_a_column_of_lists_is_named(tmp_path):
    SMALL.assign(tags=[[1], [2, 3], [], [1]]).to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(DataError, match="'tags' holds lists"):
        study(path, "tags")


def test_match_weight_is_preferred_to_weight_in_pairs(tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("treated,control,weight,match_weight\n1,2,70,1\n")
    with pytest.warns(MatchingWarning, match="from 'match_weight'"):
        assert read_pairs(pairs, study(saved(tmp_path / "a.csv")))["weight"].tolist() == [1]


def test_matched_rows_with_imputed_covariates_are_found_by_id(tmp_path):
    path = saved(tmp_path / "a.csv", id=list("abcd"), x=[1, None, 3, 4])
    (matched := tmp_path / "matched.csv").write_text("id,x,weights\nb,2.7,2\na,1.01,1\n")
    weights = read_weights(matched, None, study(path, id="id", missing="indicator"))
    assert weights.to_dict() == {"a": 1, "b": 2}


def test_score_estimates_the_effect_of_both_matchings(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 2)), columns=["x", "y"])
    frame = frame.assign(treat=np.arange(30) < 10, kept=(np.arange(30) < 20) * 1)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    named = ("--treatment", "treat", "--covariates", "x", "--outcome", "y", "--weights", "kept")
    effects = as_json("score", path, *named)["effects"]
    assert list(effects) == ["given", "better"]
    difference = frame["y"][:10].mean() - frame["y"][10:20].mean()
    assert effects["given"]["unadjusted"] == pytest.approx(difference)


def test_a_unit_listed_in_several_matched_rows_has_their_total_weight(tmp_path):
    path = saved(tmp_path / "a.csv", id=list("abcd"))
    (matched := tmp_path / "matched.csv").write_text("id,weights\na,1\nb,0.5\nd,0.5\nc,1\nb,1\n")
    weights = read_weights(matched, None, study(path, id="id"))
    assert weights.to_dict() == {"a": 1, "b": 1.5, "c": 1, "d": 0.5}
