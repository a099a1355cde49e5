"""Parquet files, or a Dask frame, as partitions that are read when they are needed."""

from collections.abc import Callable, Hashable, Sequence
from glob import glob
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed, delayed
from pandas.api.types import is_numeric_dtype
from pyarrow import dataset

from genmatch_core.errors import DataError, listing
from genmatch_core.options import as_list

# Small row groups are read together, up to about this many values.
VALUES_AT_ONCE = 12_000_000
# In nanoseconds, the year 9999 of Spark's timestamps would wrap round to 1816.
PARQUET = dataset.ParquetFileFormat(coerce_int96_timestamp_unit="us")


class Pool(NamedTuple):
    """The columns, without rows; and a function that gives each partition of some columns."""

    empty: pd.DataFrame
    partitions: Callable[[list[Hashable]], list[Delayed]]


def pool_of(source: Any) -> Pool:
    if not hasattr(source, "to_delayed"):
        return _of_files(source)
    frame = source if source.index.name is None else source.reset_index()
    parts = list(enumerate(frame.to_delayed()))
    return Pool(
        frame._meta,
        lambda names: [delayed(_checked)(part, at, frame._meta, names) for at, part in parts],
    )


def _checked(
    part: pd.DataFrame, position: int, empty: pd.DataFrame, names: list[Hashable]
) -> pd.DataFrame:
    changed = list(part.columns.symmetric_difference(empty.columns)) or [
        name for name in names if is_numeric_dtype(part[name]) != is_numeric_dtype(empty[name])
    ]
    if changed:
        raise DataError(
            f"Partition {position} differs from the frame's schema in {listing(changed)}."
        )
    return part[names]


def _of_files(source: Any) -> Pool:
    given = as_list(source)
    if not all(isinstance(one, str | PathLike) for one in given) or isinstance(
        source, pd.DataFrame
    ):
        raise DataError(f"A pool is Parquet files or a Dask frame, not a {type(source).__name__}.")
    paths = []
    for one in map(str, given):
        if not (found := [one] if Path(one).exists() else sorted(glob(one, recursive=True))):
            raise DataError(f"There is no file {one}.")
        paths += found
    try:
        is_folder = len(paths) == 1 and Path(paths[0]).is_dir()
        whole = dataset.dataset(
            paths[0] if is_folder else paths, format=PARQUET, partitioning="hive"
        )
        files = sorted(whole.get_fragments(), key=lambda file: file.path)
        schema = _common_schema(files, whole.schema)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"The pool cannot be read as Parquet files: {error}") from error
    batches: list[list[Any]] = [[]]
    n_rows = 0
    for group in (group for file in files for group in file.split_by_row_group()):
        if n_rows * len(schema) >= VALUES_AT_ONCE:
            batches.append([])
            n_rows = 0
        batches[-1].append(group)
        n_rows += group.row_groups[0].num_rows
    return Pool(
        _frame(schema.empty_table()),
        lambda names: [
            delayed(_read)(delayed(one, traverse=False), schema, names) for one in batches
        ],
    )


def _common_schema(files: Sequence[Any], first: pa.Schema) -> pa.Schema:
    """Files may differ in the order of their columns and the width of their types, and no more."""

    def fields(schema: pa.Schema) -> pa.Schema:
        return pa.schema(one for one in schema if not one.name.startswith("__index_level_"))

    schema = fields(first)
    for file in files:
        own = fields(file.physical_schema)
        fault = listing({*own.names} ^ {*fields(files[0].physical_schema).names})
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            fault = str(error)
        if fault:
            raise DataError(f"{file.path} has another schema than {files[0].path}: {fault}.")
    return schema


def _read(groups: list[Any], schema: pa.Schema, names: list[Hashable]) -> pd.DataFrame:
    tables = [schema.empty_table().select(names)]
    for group in groups:
        try:
            tables.append(group.to_table(schema=schema, columns=names, use_threads=False))
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{group.path} cannot be read: {error}") from error
    return _frame(pa.concat_tables(tables))


def _frame(table: pa.Table) -> pd.DataFrame:
    # As floats, long whole numbers with gaps would lose digits.
    types = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return table.to_pandas(types_mapper=types.get, date_as_object=False)
