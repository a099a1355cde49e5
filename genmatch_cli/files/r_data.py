"""R's .rds and .RData files. `Any` stands for what the rdata package makes of an R object."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import rdata

from genmatch.toolkit import check_size
from genmatch_cli.files.names import codec_named
from genmatch_cli.files.table import Table, choose, find_header

Attributes = Mapping[str, Any]
SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}


def read_r(data: bytes, wanted: Sequence[str], encoding: str | None, sheet: str | None) -> Table:
    with warnings.catch_warnings():
        # The package warns of each class that it has no constructor for, such as a tibble's.
        warnings.simplefilter("ignore")
        parsed = rdata.parser.parse_data(data)
        converter = rdata.conversion.SimpleConverter(
            {**rdata.conversion.DEFAULT_CLASS_MAP, **CONSTRUCTORS},
            default_encoding=codec_named(encoding or parsed.extra.encoding or "utf-8").name,
        )
        tables = dict(_data_frames(parsed.object, converter))
    headers = {name: find_header([table.header], wanted) for name, table in tables.items()}
    return tables[choose(headers, sheet, "data frame")]


def _data_frames(node: Any, converter: Any) -> Iterator[tuple[str, Table]]:
    """The named data frames. A workspace's models and functions cannot all be converted."""
    objects = {} if node.info.type.name == "LIST" else {"": node}
    while node.info.type.name == "LIST":
        name = str(converter.convert(node.tag))
        objects[name], node = node.value
    for name, one in objects.items():
        if one.info.type.name == "VEC":
            attributes = rdata.conversion.convert_attrs(one, converter.convert)
            if "data.frame" in attributes.get("class", ()):
                yield name, converter.convert(one)


def _floats(vector: Any) -> pd.Series:
    """NA is a NaN with a payload, on which arithmetic warns, so it is replaced."""
    values = pd.Series(np.ma.filled(np.ma.asarray(vector, np.float64), np.nan))
    return values.where(values.notna())


def _column(vector: Any) -> pd.Series:
    if isinstance(vector, pd.Series):
        return vector
    if isinstance(vector, pd.Categorical | list):
        return pd.Series(vector)
    values = np.ma.asarray(vector)
    if values.size != len(values):
        return pd.Series(values.tolist())
    if values.dtype.kind == "f":
        return _floats(values.ravel())
    cells = values.ravel().tolist()
    if undecoded := [cell for cell in cells if isinstance(cell, bytes)]:
        raise UnicodeError(f"it holds {undecoded[0]!r}")
    return pd.Series(pd.array(cells))


def _data_frame(vectors: Mapping[str, Any], attributes: Attributes) -> Table:
    # Row names that merely count are stored as NA and the count.
    row_names = attributes["row.names"]
    merely_count = np.ma.is_masked(row_names)
    check_size(abs(int(row_names[1])) if merely_count else len(row_names), 1)
    columns = {} if merely_count else {"": _column(row_names)}
    columns |= {
        str(name): _column(vector)
        for name, vector in vectors.items()
        if not isinstance(vector, Table)
    }
    labels = {name: column.attrs for name, column in columns.items() if column.attrs}
    return Table(pd.DataFrame(columns), value_labels=labels)


def _labelled(vector: Any, attributes: Attributes) -> pd.Series:
    """A column that haven read from Stata or SPSS, with its value labels as `attrs`."""
    column = _column(vector)
    if (codes := attributes.get("labels")) is not None:
        column.attrs = dict(zip(codes.values.tolist(), codes[codes.dims[0]].values, strict=True))
    return column


def _duration(vector: Any, attributes: Attributes) -> pd.Series:
    return pd.to_timedelta(_floats(vector) * SECONDS[attributes["units"][0]], unit="s")


def _long_integers(vector: Any, _: Attributes) -> pd.Series:
    """bit64 keeps each integer in a double's bits, and the least one means NA."""
    values = np.asarray(vector, np.float64).view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min))


CONSTRUCTORS: dict[str | bytes, Any] = {
    "data.frame": _data_frame,
    "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D"),
    "POSIXct": lambda seconds, _: pd.to_datetime(_floats(seconds), unit="s", utc=True),
    "difftime": _duration,
    "integer64": _long_integers,
    "haven_labelled": _labelled,
}
