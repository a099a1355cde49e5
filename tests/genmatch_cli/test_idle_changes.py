"""Neither a file's format nor a column that is not in use moves the estimate or its error."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

import genmatch
from tests.genmatch_cli.running import as_json

COVARIATES = ["income", "children", "town", "smokes", "admitted"]


def people(seed, size=80):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "treat": random.random(size) < 0.35,
            "income": random.lognormal(7, 1, size).round(2),
            "children": random.poisson(1.5, size),
            "town": random.choice(["Köln", "Bad Ems", "Ulm"], size),
            "smokes": random.random(size) < 0.4,
            "admitted": pd.Timestamp("2019-06-01")
            + pd.to_timedelta(random.integers(0, 700, size), "D"),
        }
    )
    return data.assign(
        y=(np.log(data["income"]) + data["treat"] + random.normal(size=size)).round(6)
    )


def save(data, path, is_awkward):
    """The awkward column holds what each format can, and its readers trip over."""
    size = len(data)
    if path.suffix == ".parquet":
        table = pa.table(data)
        far = pa.array(np.resize(np.int32([0, 10**8]), size), pa.date32())
        parquet.write_table(table.add_column(1, "odd", far) if is_awkward else table, path)
    elif path.suffix in (".dta", ".sav"):
        formats = (
            {"admitted": "%tdDD/NN/CCYY"} if path.suffix == ".dta" else {"admitted": "EDATE10"}
        )
        data = data.assign(admitted=data["admitted"].dt.date)
        if is_awkward:
            data.insert(1, "odd", np.resize([0, 1e15], size))
            formats["odd"] = formats["admitted"]
        write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
        write(data, str(path), variable_format=formats)
    else:
        cells = ['5" tall', "1.234,5", date(9999, 12, 31), "#DIV/0!", "a\nb", None, 1e300, "C:\\"]
        data = data.copy()
        if is_awkward:
            data.insert(1, "odd", np.resize(np.array(cells, object), size))
        (data.to_csv if path.suffix == ".csv" else data.to_excel)(path, index=False)
    return path


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("suffix", ["csv", "dta", "sav", "parquet", "xlsx"])
def test_every_format_gives_the_frames_own_effect(suffix, seed, tmp_path):
    data = people(seed)
    matched = genmatch.match(genmatch.Sample(data, "treat", COVARIATES))
    expected = genmatch.estimate(matched, "y", bias_adjust=True)
    named = ("--treatment", "treat", "--covariates", ",".join(COVARIATES), "--outcome", "y")
    options = ("--design", "nearest", "--bias-adjust", "linear", "--no-score")
    for is_awkward in (False, True):
        path = save(data, tmp_path / f"{is_awkward}.{suffix}", is_awkward)
        effect = as_json("run", path, *named, *options)
        found = effect["effect"]["estimate"], effect["effect"]["se"]
        assert found == pytest.approx((expected.estimate, expected.se), rel=1e-9)
