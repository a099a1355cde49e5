"""Finding a user's columns and rows, and saying what is wrong with them."""

from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api import types

from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, listing, plain, suggestion

MOST_ROWS, MOST_COLUMNS, MOST_VALUES = 10_000_000, 1_000, 300_000_000


class ArrowStream(Protocol):
    """A polars frame, an Arrow table, or any other table that offers Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def own_frame(data: pd.DataFrame | ArrowStream) -> pd.DataFrame:
    """The data as a DataFrame that later edits to them do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy()
    if isinstance(data, pd.Series) or not hasattr(data, "__arrow_c_stream__"):
        raise DataError(
            "The data must be a pandas DataFrame, a polars DataFrame or an Arrow table, not a "
            f"{type(data).__name__}."
        )
    import pyarrow as pa

    # As floats, long whole numbers with gaps would lose digits.
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    table = pa.table(data)
    # Polars' categories have unsigned codes, which older Arrow cannot hand to pandas.
    signed = [
        field.with_type(pa.dictionary(pa.int64(), field.type.value_type, field.type.ordered))
        if pa.types.is_dictionary(field.type)
        else field
        for field in table.schema
    ]
    table = table.cast(pa.schema(signed, table.schema.metadata))
    frame: pd.DataFrame = table.to_pandas(types_mapper=whole.get, date_as_object=False)
    return frame.copy()


def get_column(data: pd.DataFrame, name: Hashable) -> pd.Series:
    if not types.is_hashable(name):
        raise DataError(f"Expected the name of a column, not a {type(name).__name__}.")
    if name not in data.columns:
        raise DataError(f"There is no column {name!r}. {suggestion(name, data.columns)}")
    column = data[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(f"{column.shape[1]} columns are named {name!r}. Rename all but one.")
    return column


def is_text(column: pd.Series) -> bool:
    """Whether a column holds text, or objects that are compared like it."""
    return bool(types.is_object_dtype(column) or isinstance(column.dtype, pd.StringDtype))


def is_categorical(column: pd.Series) -> bool:
    """Whether a column holds labels rather than quantities."""
    return is_text(column) or isinstance(column.dtype, pd.CategoricalDtype)


def as_numbers(column: pd.Series) -> Floats:
    """A column of quantities as float64, NaN where missing. Dates and durations are in days."""
    if types.is_datetime64_any_dtype(column):
        column = column - column.min()
    if types.is_timedelta64_dtype(column):
        column = column / pd.Timedelta(days=1)
    if is_categorical(column):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        is_word = numbers.isna() & column.notna()
        require_rows(column, is_word, f"Column {column.name!r} must hold numbers")
        column = numbers
    if not types.is_numeric_dtype(column) or types.is_complex_dtype(column):
        raise DataError(f"Column {column.name!r} has type {column.dtype}, which is not a number.")
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    require_rows(column, np.isinf(values), f"Column {column.name!r} must be finite")
    return values


def first(column: pd.Series, wrong: Flags) -> str:
    """Describe the first wrong row of a column, and count the others."""
    row, n_others = int(wrong.argmax()), int(wrong.sum()) - 1
    others = f" (and {n_others} more like it)" if n_others else ""
    return f"row {plain(column.index[row])!r} holds {plain(column.iloc[row])!r}{others}"


def require_rows(column: pd.Series, wrong: ArrayLike, rule: str, *way_out: str | Option) -> None:
    """Raise if any row is wrong: the rule, the first row that breaks it, and then the way out."""
    if (flags := np.asarray(wrong, dtype=bool)).any():
        raise DataError(f"{rule}, but {first(column, flags)}.", *way_out)


def count_by_group(rows: Flags, treated: Flags | None) -> str:
    if treated is None:
        return f"{rows.sum()} of {len(rows)} rows"
    return f"{(rows & treated).sum()} treated, {(rows & ~treated).sum()} control"


def per_row(data: pd.DataFrame, numbers: Any, name: str) -> pd.Series:
    """One number per row, from a Series that is aligned by label or a sequence in row order."""
    if isinstance(numbers, pd.Series) and not numbers.index.equals(data.index):
        if numbers.index.has_duplicates or data.index.has_duplicates:
            raise DataError(f"{name} cannot be aligned by repeated labels. Pass an array instead.")
        if len(unknown := numbers.index.difference(data.index, sort=False)):
            raise DataError(f"{name} has labels that the data lack: {listing(unknown)}.")
        numbers = numbers.reindex(data.index)
    if np.ndim(numbers) != 1 or len(numbers) != len(data):
        raise DataError(f"{name} needs {len(data)} numbers, one per row, not {np.shape(numbers)}.")
    column = pd.Series(pd.Series(numbers).array, index=data.index, name=name)
    return pd.Series(as_numbers(column), index=data.index, name=name)


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a sample that is too large, before any memory is spent on it."""
    for count, most, what in (
        (n_rows, MOST_ROWS, "rows"),
        (n_columns, MOST_COLUMNS, "encoded columns"),
        (n_rows * n_columns, MOST_VALUES, "values (rows times encoded columns)"),
    ):
        if count > most:
            raise DataError(
                f"The sample has {count:,} {what}, and the limit is {most:,}. Use fewer rows or "
                "covariates, or merge the levels of categories."
            )
