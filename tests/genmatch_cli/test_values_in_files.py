"""What differs in a file differs in the sample."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from genmatch import DataError, MatchingWarning, OptionError
from genmatch.data.cuts import Bins
from genmatch_cli import values as options
from tests.genmatch_cli.test_typed_files import SMALL, saved, study, values


def line(path, **given):
    return study(path, "v", **given).sample.covariates.values[:, 0].tolist()


@pytest.mark.parametrize(
    ("labels", "reading", "n_levels"),
    [
        (["aB3x", "Ab3X"] * 2, "different codes", 2),
        (["Male", "male", "MALE", "Female"], "one label", 2),
    ],
)
def test_case_tells_codes_apart_but_not_labels_and_either_is_told(
    tmp_path, labels, reading, n_levels
):
    with pytest.warns(MatchingWarning, match=reading):
        found = study(saved(tmp_path / "a.csv", v=labels), design={"exact": ["v"]})
    assert found.sample.column("v").nunique() == n_levels


def test_an_ordinal_keeps_the_levels_that_no_row_has_but_not_its_missing_ones(tmp_path):
    pyreadstat.write_sav(
        SMALL.assign(v=[1.0, 5, 4, 4]),
        tmp_path / "a.sav",
        variable_value_labels={"v": dict(enumerate("abcde", 1))},
        variable_measure={"v": "ordinal"},
        missing_ranges={"v": [3]},
    )
    assert list(study(tmp_path / "a.sav", "v").sample.column("v").cat.categories) == list("abde")


def test_a_single_precision_missing_code_is_found_and_a_mistyped_one_refused(tmp_path):
    path = tmp_path / "a.dta"
    SMALL.assign(v=np.float32([1, 2, 999.9, 3])).to_stata(path, write_index=False)
    assert line(path, missing="drop", missing_codes=["v=999.9"]) == [1, 2, 3]
    with pytest.raises(OptionError, match="-98"):
        line(path, missing="drop", missing_codes=["v=999.9,-98"])


def test_zoned_dates_are_cut_in_their_zone(tmp_path):
    path = saved(
        tmp_path / "a.csv", v=["2020-01-01 00:30:00+01:00", "2019-12-31 23:30:00+01:00"] * 2
    )
    assert Bins.of(study(path, "v").sample, {"v": ["2020-01-01"]}).of_unit.tolist() == [0, 1, 0, 1]


def test_partition_codes_keep_their_zeros(tmp_path):
    SMALL.assign(v=["007", "7", "7", "007"]).to_parquet(tmp_path / "a", partition_cols=["v"])
    found = study(tmp_path / "a", design={"exact": ["v"]})
    assert values(found.sample.column("v")) == ["007", "007", "7", "7"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([10**17 + 1, 10**17 + 5], 4),
        ([10**22 + 1, 10**22 + 5], 4),
        (["0 days 00:00:00", "1 days 12:00:00"], 1.5),
        (["00:00:00", "36:00:00"], 1.5),
        (["01JAN2020:10:00:00", "02JAN2020:22:00:00"], 1.5),
        (["13/01/2020 1:00 AM", "14/01/2020 1:00 PM"], 1.5),
        (["1/13/2020 1:00 AM", "1/14/2020 1:00 PM"], 1.5),
    ],
)
@pytest.mark.filterwarnings("ignore:.*first, as only that order")
def test_text_keeps_its_differences(tmp_path, cells, expected):
    assert (
        line(saved(tmp_path / "a.csv", v=pd.Series(cells * 2, dtype=object))) == [0, expected] * 2
    )


def test_months_need_a_format_or_a_declaration_except_in_an_old_record(tmp_path):
    path = saved(tmp_path / "a.csv", v=["2020-01", "2020-02"] * 2)
    with pytest.raises(DataError, match="looks like dates"):
        line(path)
    assert line(path, date_format="%Y-%m") == [0, 31] * 2
    assert line(path, categorical=["v"]) == line(path, legacy=1) == [0, 1] * 2


def test_a_column_is_named_once_in_an_option_and_one_cut_needs_no_colon():
    with pytest.raises(OptionError, match="'z' twice"):
        options.by_column(["z=0.01", "z=9"], "raw_caliper")
    assert options.bins(["x=0.7,y=3"]) == {"x": [0.7], "y": 3}


@pytest.mark.parametrize("given", [{}, {"categorical": ["v"]}, {"design": {"exact": ["v"]}}])
def test_labels_that_only_case_tells_apart_are_refused_until_it_is_kept(tmp_path, given):
    path = saved(tmp_path / "a.csv", v=["AA", "Aa", "aa", " aa"])
    with pytest.raises(DataError, match="keep_case='v'"):
        study(path, "v", **given)
    kept = study(path, "v", keep_case=["V"], **given)
    assert values(kept.sample.column("v")) == ["AA", "Aa", "aa", "aa"]
    with pytest.raises(OptionError, match="keep_case names 'x'"):
        study(path, "x,v", keep_case=["v,x"], **given)


@pytest.mark.parametrize("option", ["cluster", "survey_strata"])
def test_a_grouping_keeps_its_codes_and_as_a_covariate_too_is_refused(tmp_path, option):
    path = saved(tmp_path / "a.csv", v=["1.1", "1.1", "1.10", "1.10"], y=[1, 2, 3, 5])
    given = {option: "v", "outcome": "y"}
    assert study(path, **given).sample.column("v").nunique() == 2
    with pytest.raises(DataError, match="would be one number"):
        study(path, "x,v", **given)
