"""Declared missing codes, date formats and time zones act, and an unused column refuses no file."""

import io
import json
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import feather, parquet

import genmatch
from genmatch import DataError
from genmatch_cli.files.exports import as_csv
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, OutcomeOptions
from tests.genmatch_cli.running import as_json, error_of, invoke
from tests.genmatch_cli.test_typed_files import R_FILES, SMALL, saved, study, values

AWKWARD = R_FILES / "awkward.rds"
STORED = R_FILES.with_name("format_2") / "files"
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
BERLIN = pd.to_datetime(["2020-02-01", "2020-01-31", "2020-07-01", "2020-02-02"]).tz_localize(
    "Europe/Berlin"
)


def column(path, name, **options):
    return study(path, name, missing="indicator", **options).sample.data[name]


def formatted(folder, suffix, style, counts):
    path = folder / f"a.{suffix}"
    WRITERS[suffix](
        SMALL.assign(v=np.array(counts, float)), str(path), variable_format={"v": style}
    )
    return path


def assert_runs_without(path, name):
    found = study(path)
    assert found.sample.data["x"].tolist() == SMALL["x"].tolist()
    assert pd.read_csv(io.StringIO(as_csv(found.original)))[name].shape == (4,)


@pytest.mark.parametrize("file", ["awkward.rds", "declared.sav"])
def test_user_missing_values_are_missing(file):
    assert values(column(R_FILES / file, "pay")) == [30, 50, None, 20]
    assert values(column(R_FILES / file, "debt")) == [5, None, 7, None]
    assert values(column(R_FILES / file, "answer")) == ["agree", "differ", None, "agree"]
    assert values(column(R_FILES / file, "sex")) == ["Male", "Female", None, "Male"]
    assert study(R_FILES / file, "pay", missing="indicator").sample.labels["pay"] == "Pay a week"


@pytest.mark.parametrize("file", ["awkward.rds", "declared.dta"])
def test_statas_extended_missing_values_are_missing(file):
    assert values(column(R_FILES / file, "tagged")) == ["agree", "differ", None, "agree"]


@pytest.mark.parametrize(
    ("suffix", "styles", "count", "moment"),
    [
        ("dta", "%td %tdDD/NN/CCYY %-tdMon_dd,_CCYY %d %dD_m_Y", 21_946, "2020-02-01"),
        ("dta", "%tc %tcDDmonCCYY_HH:MM %tcHH:MM", 1_896_134_400_250, "2020-02-01 00:00:00.25"),
        # By 2020 there had been 27 leap seconds.
        ("dta", "%tC %tCCCYY-NN-DD", 1_896_134_427_000, "2020-02-01"),
        ("sav", "DATE9 ADATE10 MOYR8 QYR6 DATETIME22.1 YMDHMS19", 13_799_894_400, "2020-02-01"),
        ("xpt", "DATE9. MMDDYYS10. WORDDATE18. YYMMDDN8. E8601DA10.", 21_946, "2020-02-01"),
        ("xpt", "DATETIME20. DTDATE9. E8601DT19.", 1_896_134_400, "2020-02-01"),
    ],
)
def test_any_display_format_of_a_date_gives_the_date(suffix, styles, count, moment, tmp_path):
    for style in styles.split():
        dates = column(formatted(tmp_path, suffix, style, [count, 0, np.nan, 0]), "v")
        epoch = pd.Timestamp("1582-10-14" if suffix == "sav" else "1960-01-01")
        assert values(dates) == [pd.Timestamp(moment), epoch, None, epoch], style


def test_statas_periods_stay_counts_and_its_times_of_day_are_durations(tmp_path):
    for style in ("%tw", "%tm", "%tq", "%th", "%ty", "%9.0g"):
        assert values(column(formatted(tmp_path, "dta", style, [720, 1, 2, 3]), "v"))[0] == 720
    clock = formatted(tmp_path, "dta", "%tcHH:MM", [3_600_000, 0, 0, 0])
    assert values(column(clock, "v"))[0] == timedelta(hours=1)


def test_a_time_between_formatted_stata_dates_is_in_days(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"treat": [1, 0] * 20, "x": random.normal(size=40), "died": 1})
    data["stay"] = random.integers(1, 30, 40) + 10 * data["treat"]
    data["admitted"] = 21_000.0 + random.integers(0, 300, 40)
    data["left"] = data["admitted"] + data["stay"]
    formats = {"admitted": "%tdDD/NN/CCYY", "left": "%td"}
    pyreadstat.write_dta(data, str(path := tmp_path / "a.dta"), variable_format=formats)
    source = DataOptions(path=path, treatment="treat", covariates=["x"])
    sample = load(source, asked=OutcomeOptions(time="left - admitted", event="died")).sample
    found, expected = (
        genmatch.survival(genmatch.match(one), time=time, event="died", horizon=20).table[
            "estimate"
        ]
        for one, time in (
            (sample, "left - admitted"),
            (genmatch.Sample(data, "treat", ["x"]), "stay"),
        )
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("source", ["seen", "parts", "parquet", "csv"])
def test_times_keep_their_zone(source, tmp_path):
    SMALL.assign(parquet=BERLIN).to_parquet(tmp_path / "a.parquet")
    saved(tmp_path / "a.csv", csv=BERLIN)
    path = tmp_path / f"a.{source}"
    found = study(path if path.exists() else AWKWARD, f"x,{source}")
    assert found.sample.data[source].tolist() == BERLIN.tolist()
    assert (found.sample.data[source] >= "2020-02-01").tolist() == [True, False, True, True]
    written = pd.read_csv(io.StringIO(as_csv(found.original)))[source]
    assert written.str[:16].tolist() == BERLIN.strftime("%Y-%m-%d %H:%M").tolist()


def test_text_is_in_utc_only_if_no_zone_has_its_offsets_or_a_stored_run_took_it_so(tmp_path):
    far_apart = ["2020-02-01 00:00+01:00", "2020-02-01 00:00-05:00"] * 2
    path = saved(tmp_path / "a.csv", v=far_apart, berlin=BERLIN, day=BERLIN.date)
    assert column(path, "v").dt.hour.tolist() == [23, 5] * 2
    assert column(path, "day").dt.tz is None
    assert column(path, "berlin", legacy=2).dt.hour.tolist() == [23, 23, 22, 23]


def test_rs_times_without_a_zone_are_in_the_computers(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    assert str(column(AWKWARD, "local").iloc[0]) == "2020-02-01 00:00:00+01:00"


def test_rs_odd_columns_are_read_or_refused_by_name_and_only_if_in_use():
    assert_runs_without(AWKWARD, "functions")
    assert values(column(AWKWARD, "with_na")) == ["a", "<NA>", "b", "a"]
    assert values(column(AWKWARD, "series")) == [1, 2, 3, 4]
    assert column(AWKWARD, "far").dt.year.tolist() == [9999] * 4
    assert values(column(AWKWARD, "ended", missing_codes=["Inf"]).dt.day) == [1, None, 2, None]
    assert column(AWKWARD, "latin", encoding="latin-1").iloc[0] == "Köln"
    for name, fault in {
        "ended": "row 2 holds 'inf'",
        "lists": "holds lists",
        "functions": "no values",
        "matrix": "a matrix",
        "nested": "a table",
        "latin": "Name its encoding",
    }.items():
        with pytest.raises(DataError, match=f"'{name}'.*{fault}"):
            study(AWKWARD, name)


def test_a_frame_is_found_beside_a_mids_object_and_a_model():
    assert study(R_FILES / "mids.RData").sample.data.to_dict("list") == SMALL.to_dict("list")


def test_an_r_file_that_cannot_be_parsed_gets_the_cause_and_the_way_out():
    with pytest.raises(DataError, match=r"RAW.*saveRDS, without columns of raw bytes"):
        study(R_FILES / "raw.rds")


@pytest.mark.parametrize(
    ("suffix", "style"),
    [("dta", "%td"), ("sav", "DATETIME20"), ("sav", "TIME8"), ("xpt", "DATE9.")],
)
def test_a_date_out_of_range_matters_only_in_use(suffix, style, tmp_path):
    path = formatted(tmp_path, suffix, style, [1, 1e15, 2, 3])
    assert_runs_without(path, "v")
    with pytest.raises(DataError, match=r"'v' looks like d.* row 2"):
        study(path, "v")
    assert column(path, "v", missing_codes=["1e15"]).isna().tolist() == [False, True, False, False]


def test_a_workbooks_date_out_of_range_matters_only_in_use(tmp_path):
    book = openpyxl.load_workbook(
        path := saved(tmp_path / "a.xlsx", v=[43_000, 1e9, 43_001, 43_002])
    )
    for cell in book.active["C"][1:]:
        cell.number_format = "yyyy-mm-dd"
    book.save(path)
    assert_runs_without(path, "v")
    with pytest.raises(DataError, match="'v' looks like dates, but row 2"):
        study(path, "v")


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([0, 10**8, None, 1], pa.date32()),
        pa.array([0, 253_402_300_799, None, 1], pa.timestamp("s", "Europe/Berlin")),
        pa.array([0, 1, 2, 3], pa.timestamp("s", "Mars/Olympus")),
        pa.array([0, 1, 2, 3], pa.time64("ns")),
        pa.array([[0], [10**8], [], None], pa.list_(pa.date32())),
    ],
    ids=lambda cells: str(cells.type),
)
def test_arrows_values_that_python_lacks_matter_only_in_use(cells, tmp_path):
    for write, name in ((parquet.write_table, "a.parquet"), (feather.write_feather, "a.feather")):
        write(pa.table(SMALL).append_column("v", cells), tmp_path / name)
        assert_runs_without(tmp_path / name, "v")
        with pytest.raises(DataError, match="'v' cannot be used"):
            study(tmp_path / name, "v")


def test_sparks_last_day_and_periods_are_kept(tmp_path):
    days = pa.array([253_402_214_400, 0, 0, 0], pa.timestamp("s"))
    table = pa.table(SMALL.assign(month=pd.period_range("2020-01", periods=4, freq="M")))
    path = tmp_path / "a.parquet"
    parquet.write_table(table.append_column("v", days), path, use_deprecated_int96_timestamps=True)
    assert column(path, "v").iloc[0] == pd.Timestamp("9999-12-31")
    assert study(path, "month").sample.covariates.values[:, 0].tolist() == [0, 31, 60, 91]


@pytest.mark.parametrize("file", ["escaped.tsv", "escaped.csv"])
def test_quotes_that_r_escapes_are_quotes(file):
    assert values(column(R_FILES / file, "note")) == ['5" tall', "a\\b", 'x "y", z', '6"']


def test_a_backslash_before_a_standard_quote_stays(tmp_path):
    notes = ["C:\\a,b\\", 'say \\"hi\\", twice', "a", "b"]
    assert values(column(saved(tmp_path / "a.csv", note=notes), "note")) == notes


@pytest.mark.parametrize("last", ["2,16", "Total,16", "2,16\n0.5,4"])
@pytest.mark.parametrize("arms", [(), ("--arms",)])
def test_a_last_row_of_totals_is_named(last, arms, tmp_path):
    (path := tmp_path / "a.csv").write_text(SMALL.to_csv(index=False) + last)
    message = error_of("run", path, "--treatment", "treat", "--covariates", "x", *arms)
    assert "row 5 holds" in message
    assert "--arms" not in message


@pytest.mark.parametrize(
    ("name", "misread"), [("stacked", ""), ("stata", "shown"), ("codes", "pay"), ("zone", "seen")]
)
def test_a_run_on_a_file_that_was_read_otherwise_rebuilds_and_is_told(name, misread, tmp_path):
    stored = json.loads((STORED / f"{name}.json").read_bytes())
    result = invoke("rebuild", STORED / f"{name}.json", "--json")
    assert result.exit_code == 0, result.stderr
    assert json.loads(result.stdout)["matching"]["hash"] == stored["matching"]["hash"]
    assert (f"time zone of {misread!r}," in result.stderr) == bool(misread)
    (again := tmp_path / "run.json").write_text(result.stdout)
    rebuilt = as_json("rebuild", again, STORED / stored["input"]["path"])
    assert rebuilt["matching"]["hash"] == stored["matching"]["hash"]
