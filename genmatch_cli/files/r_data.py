"""R's .rds and .RData files. `Any` stands for the rdata package's parse of an R object.

Columns are converted one by one, as the package fails on a whole frame for one odd column.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import rdata
from dateutil.tz import gettz  # type: ignore[import-untyped]
from rdata.parser import RObjectType

from genmatch.toolkit.data import check_size
from genmatch_cli.files.table import UNREADABLE, Table, choose, codec_named, find_header
from genmatch_cli.files.times import DAY, from_counts
from genmatch_core.errors import DataError, Option

SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": DAY, "weeks": 7 * DAY}
ATOMIC = ("LGL", "INT", "REAL", "CPLX", "STR")
# Fitted models and mids objects hold the base namespace (250) and unbound values (252), which the
# parser does not know. Like the global environment, they are a type and nothing more.
for code in (250, 252):
    RObjectType._value2member_map_.setdefault(code, RObjectType.GLOBALENV)


def read_r(data: bytes, wanted: Sequence[str], encoding: str | None, sheet: str | None) -> Table:
    with warnings.catch_warnings(action="ignore"):  # The package warns of every class.
        parsed = rdata.parser.parse_data(data)
        codec = codec_named(encoding or parsed.extra.encoding or "utf-8").name
        whole = _Object(parsed.object, partial(rdata.conversion.convert, default_encoding=codec))
        objects = whole.tagged(whole.node) or {"": whole}
        frames = {name: one for name, one in objects.items() if "data.frame" in one.get("class")}
        if not frames:
            raise DataError(
                "The file holds no data frame. Save one with saveRDS; for a mids object, that is "
                'mice::complete(imp, "long").'
            )
        headers = {name: find_header([one.get("names")], wanted) for name, one in frames.items()}
        return _table(frames[choose(headers, sheet, "data frame")])


class _Object:
    """An R object, of which only the parts that are asked for are converted."""

    def __init__(self, node: Any, convert: Callable[[Any], Any]) -> None:
        self.node, self.convert = node, convert

    def __iter__(self) -> Iterator["_Object"]:
        return (_Object(node, self.convert) for node in self.node.value)

    def tagged(self, pairs: Any) -> dict[str, "_Object"]:
        """The objects of a pairlist, by name."""
        objects = {}
        while pairs is not None and pairs.info.type is RObjectType.LIST and pairs.tag:
            objects[str(self.convert(pairs.tag))] = _Object(pairs.value[0], self.convert)
            pairs = pairs.value[1]
        return objects

    @cached_property
    def attributes(self) -> dict[str, "_Object"]:
        return self.tagged(self.node.attributes)

    def get(self, attribute: str) -> list[Any]:
        return self.attributes[attribute].values().tolist() if attribute in self.attributes else []

    def values(self) -> pd.Series:
        if self.node.info.type is RObjectType.VEC:
            return pd.Series([item.values().tolist() for item in self], dtype=object)
        if self.node.info.type is RObjectType.NILVALUE:
            return pd.Series([], dtype=object)
        if self.node.info.type.name not in ATOMIC:
            raise ValueError("it holds R objects that are no values")
        values = np.ma.asarray(self.convert(replace(self.node, attributes=None)))
        if values.dtype.kind == "f":
            # NA is a NaN with a payload, on which arithmetic warns.
            return pd.Series(np.where(np.isnan(values), np.nan, values))
        if undecoded := [cell for cell in values.tolist() if isinstance(cell, bytes)]:
            raise UnicodeError(f"it holds {undecoded[0]!r}")
        return pd.Series(pd.array(values.tolist()))


def _table(frame: _Object) -> Table:
    row_names = frame.attributes["row.names"].values()
    # Row names that merely count are stored as NA and the count.
    merely_count = row_names.isna().any()
    n_rows = abs(row_names[1]) if merely_count else len(row_names)
    check_size(n_rows, 1)
    columns = [] if merely_count else [row_names.rename("")]
    value_labels, variable_labels, unreadable, former = {}, {}, {}, {}
    for name, vector in zip(frame.get("names"), frame, strict=True):
        try:
            column = _column(vector, n_rows)
            codes = _value_labels(vector)
            if (is_missing := _is_declared_missing(column, vector)).any():
                former[name] = column.copy()
                former[name].attrs = codes.to_dict()
                column = column.mask(is_missing)
            elif "POSIXct" in vector.get("class"):
                former[name] = pd.to_datetime(vector.values(), unit="s", utc=True, errors="coerce")
            is_real = codes.index.notna() & ~_is_declared_missing(codes.index.to_series(), vector)
            value_labels[name] = codes[is_real].to_dict()
            variable_labels[name] = " ".join(map(str, vector.get("label")))
        except Exception as error:  # Whatever a column holds, it must not cost the others.
            column = pd.Series(UNREADABLE, range(n_rows))
            advice = (". Name its ", Option("encoding")) if isinstance(error, UnicodeError) else ()
            unreadable[name] = DataError(
                str(error), *advice or (". Make it a plain vector in R",), "."
            )
        columns.append(column.rename(name))
    rows = pd.concat(columns, axis=1) if columns else pd.DataFrame()
    return Table(
        rows, None, value_labels, variable_labels=variable_labels, unreadable=unreadable,
        formerly=former.copy,
    )  # fmt: skip


def _column(vector: _Object, n_rows: int) -> pd.Series:
    kinds = vector.get("class")
    if "POSIXlt" in kinds:
        parts = dict(zip(vector.get("names"), (part.values() for part in vector), strict=True))
        months = ((parts["year"] - 70) * 12 + parts["mon"]).to_numpy(float, na_value=np.nan)
        clock = (parts["mday"] - 1) * DAY + parts["hour"] * 3_600 + parts["min"] * 60 + parts["sec"]
        times = from_counts(clock.astype(float), 1) + months.astype("M8[M]").astype("M8[us]")
        is_summer = (parts["isdst"] > 0).to_numpy(bool, na_value=False)
        return times.dt.tz_localize(_zone(vector), is_summer, "shift_forward")
    if "integer64" in kinds:
        # bit64 keeps each integer in a double's bits, and the least one means NA.
        whole = vector.node.value.view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
    values = vector.values()
    if len(values) != n_rows:
        raise ValueError("it holds a matrix or a table")
    if "factor" in kinds:
        # addNA makes NA a level like any other.
        levels = pd.Index(["<NA>" if pd.isna(level) else level for level in vector.get("levels")])
        codes = values.fillna(0).to_numpy(int) - 1
        return pd.Series(pd.Categorical.from_codes(codes, levels, "ordered" in kinds))
    if "Date" in kinds:
        return from_counts(values.astype(float), DAY, "1970-01-01")
    if "POSIXct" in kinds:
        return from_counts(values.astype(float), 1, "1970-01-01", _zone(vector))
    if "difftime" in kinds:
        return from_counts(values.astype(float), SECONDS[vector.get("units")[0]])
    return values


def _value_labels(vector: _Object) -> pd.Series:
    if "haven_labelled" in vector.get("class") and (codes := vector.attributes.get("labels")):
        return pd.Series(codes.get("names"), codes.values())
    return pd.Series()


def _zone(vector: _Object) -> tzinfo | None:
    """Like R, take a time without a zone to be in this computer's."""
    name = (*vector.get("tzone"), "")[0]
    return ZoneInfo(name) if name else gettz()


def _is_declared_missing(values: pd.Series, vector: _Object) -> np.ndarray:
    """Which values haven marks as SPSS's user-missing ones."""
    is_missing = values.isin(vector.get("na_values"))
    if bounds := vector.get("na_range"):
        is_missing |= values.between(*bounds)
    return is_missing.to_numpy(bool, na_value=False)
