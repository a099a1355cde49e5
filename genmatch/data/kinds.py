"""What a column holds, decided once, whichever library stored it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from genmatch.data.columns import as_numbers, get_column, is_categorical, is_text
from genmatch.data.labels import ValueLabels, value_labels_in
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError

FEWEST_IDS = 20
NUMERIC = ("floating", "boolean", "integer", "mixed-integer-float", "decimal")
ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]* ?(Z|[+-]\d\d(?::?\d\d)?)?)?\s*")
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
TIME = r"(?:[ Tt:]\d{1,2}:\d\d.*)?"
YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{TIME}"
YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?{TIME}"
WORDY_DATE = rf"(?:\d\d?[-. ]*{MONTH}|{MONTH}\.? \d\d?)[-., ]*\d\d(?:\d\d)?{TIME}"
ANY_DATE = f"(?:{YEAR_FIRST}|{YEAR_LAST}|{WORDY_DATE})"
CLOCK = r"\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
DURATION = rf"-?(?:\d+ days?(?:,? \+?{CLOCK})?|{CLOCK})"
# These have other readings too: 2010-11 may be a school year, and 10:30 minutes and seconds.
VAGUE_TIME = (
    rf"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|\d\d?[-/](?:19|20)\d\d|{MONTH}[-. ]*\d{{4}}"
    r"|\d\d?:[0-5]\d(?::\d\d)?(?: ?[ap]m)?"
)
ANY_TIME = f"(?:{ANY_DATE}|{DURATION}|{VAGUE_TIME})"
MOST_YEARS_IN_NANOSECONDS = 290


class Kind(StrEnum):
    """The kinds of column, as messages name them."""

    NUMBER = "numbers"
    DATE = "dates"
    DURATION = "durations"
    ORDERED = "ordered categories"
    LABEL = "unordered labels"
    ID = "ids"


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of the data with its kind. Values that differ there differ here too.

    Ids are text that is mostly distinct, or whole numbers too long for a float to tell apart.
    """

    values: pd.Series
    kind: Kind
    value_labels: ValueLabels = field(default_factory=dict)

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Read a column, with blank text as missing and objects in their natural type."""
        if isinstance(column.dtype, pd.ArrowDtype):
            import pyarrow as pa

            native = pa.array(column.array).to_pandas(integer_object_nulls=True)
            column = native.set_axis(column.index).rename(column.name)
        if is_categorical(column):
            column = _without_blanks(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return cls(column, Kind.ORDERED if column.cat.ordered else Kind.LABEL)
        held = types.infer_dtype(column)
        if held in NUMERIC:
            return cls(*_numbers(column))
        if held in ("timedelta", "timedelta64"):
            return cls(pd.to_timedelta(column), Kind.DURATION)
        if (dates := _dates(column, held)) is not None:
            is_long = dates.max().year - dates.min().year > MOST_YEARS_IN_NANOSECONDS
            return cls(dates.dt.as_unit("us") if is_long else dates, Kind.DATE)
        if not is_text(column):
            return cls(column, Kind.NUMBER)
        n_levels = column.nunique()
        is_id = n_levels >= FEWEST_IDS and n_levels > column.count() / 2
        return cls(column, Kind.ID if is_id else Kind.LABEL)

    @property
    def unknown(self) -> Flags:
        return self.values.isna().to_numpy()

    @property
    def has_levels(self) -> bool:
        """Whether it is encoded as indicators."""
        return self.kind in (Kind.ORDERED, Kind.LABEL)

    @property
    def is_single(self) -> bool:
        return bool(self.values.dtype == np.float32)

    def moment(self, given: str | date | np.datetime64) -> pd.Timestamp:
        """A date to compare these dates with. Without a time zone, it is in theirs."""
        if isinstance(given, str) and not ISO_DATE.fullmatch(given):
            raise ValueError("write dates as 2020-01-31")
        moment, zone = pd.Timestamp(given), self.values.dt.tz
        if moment.tz is None:
            return moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        if zone is None:
            raise ValueError("it has a time zone, and the dates have none")
        return moment

    def take(self, rows: Ints) -> "Variable":
        return replace(self, values=self.values.iloc[rows])

    def numbers(self) -> Floats:
        """Its values on a line, NaN where unknown.

        Ordered categories count their declared levels. Durations are in days, and so are dates,
        from the earliest. Ids count from the least, which keeps them apart.
        """
        values = self.values
        if self.kind == Kind.ORDERED:
            return np.where(self.unknown, np.nan, values.cat.codes)
        if self.kind == Kind.ID:
            exact = values.astype(object).where(values.notna(), values.dropna().iloc[0])
            return np.where(self.unknown, np.nan, (exact - exact.min()).to_numpy(np.float64))
        return as_numbers(values)


def read_column(data: pd.DataFrame, name: Hashable) -> Variable:
    variable = Variable.of(get_column(data, name))
    return replace(variable, value_labels=value_labels_in(data, name))


def read_levels(data: pd.DataFrame, name: Hashable) -> Variable:
    """A treatment, whose levels are named as the data spell them, even if they are dates."""
    variable = read_column(data, name)
    if variable.kind == Kind.DATE:
        return replace(variable, values=data[name].mask(variable.unknown))
    return variable


def looks_timed(column: pd.Series) -> bool:
    """Whether most of a column's labels are spelled like dates or durations."""
    counts = column.value_counts()
    is_timed = counts.index.astype(str).str.strip().str.lower().str.fullmatch(ANY_TIME)
    return bool(2 * counts[is_timed].sum() > counts.sum())


def _without_blanks(column: pd.Series) -> pd.Series:
    try:
        distinct = column.unique()
    except TypeError as error:
        raise DataError(
            f"Column {column.name!r} holds lists or other collections. Give it one value per row."
        ) from error
    blanks = [value for value in distinct if isinstance(value, str) and not value.strip()]
    return column.mask(column.isin(blanks)) if blanks else column


def _numbers(column: pd.Series) -> tuple[pd.Series, Kind]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fb":
        return column, Kind.NUMBER
    # Nullable floats can hold a NaN that they do not count as missing.
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    floats = pd.Series(values, index=column.index, name=column.name)
    if (np.abs(values) >= 2**53).any() and floats.nunique() < column[floats.notna()].nunique():
        return column, Kind.ID
    if column.dtype == pd.Float32Dtype():
        return floats.astype(np.float32), Kind.NUMBER
    is_whole = types.is_integer_dtype(column) or types.is_bool_dtype(column.dtype)
    return column if is_whole else floats, Kind.NUMBER


def _dates(column: pd.Series, held: str) -> pd.Series | None:
    """Dates, if all values are dates or ISO text. They keep a time zone that all of them share."""
    if types.is_datetime64_any_dtype(column):
        return column
    if held == "period":
        return pd.Series(pd.PeriodIndex(column).to_timestamp(), column.index, name=column.name)
    if held not in ("date", "datetime", "datetime64", "string") or not column.count():
        return None
    if held == "string" and not ISO_DATE.fullmatch(column.iloc[column.notna().argmax()]):
        return None
    distinct = column.dropna().unique()
    if held != "string":
        zones = {getattr(value, "tzinfo", None) for value in distinct}
        dates = pd.to_datetime(column, utc=True)
        return dates.dt.tz_convert(zones.pop()) if len(zones) == 1 else dates
    offsets = set()
    for text in distinct:
        if not (found := ISO_DATE.fullmatch(text)):
            return None
        offsets.add(found[1])
    if None in offsets and len(offsets) > 1:
        return None
    is_mixed = len(offsets) > 1
    dates = pd.to_datetime(column.str.strip(), format="ISO8601", utc=is_mixed, errors="coerce")
    return dates if dates.count() == column.count() else None
