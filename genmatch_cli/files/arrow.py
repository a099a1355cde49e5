"""Parquet and Feather files, and folders of Parquet parts."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, dataset, feather, parquet

from genmatch.toolkit.data import check_size
from genmatch_cli.files.table import UNREADABLE, Table
from genmatch_core.errors import DataError

NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name): pd.api.types.pandas_dtype(name)
    for name in ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64")
}
pd.io.parquet.get_engine("pyarrow")  # This teaches Arrow the types of pandas, such as periods.


def read_parquet(data: bytes) -> Table:
    # In nanoseconds, the year 9999 of Spark's timestamps would wrap round to 1816.
    file = parquet.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
    check_size(file.metadata.num_rows, 1)
    return _table(file.read())


def read_feather(data: bytes) -> Table:
    check_size(feather.read_table(pa.BufferReader(data), columns=[0]).num_rows, 1)
    return _table(feather.read_table(pa.BufferReader(data)))


def read_parquet_folder(path: Path) -> Table:
    """The table, with one hash of its parts and their names, which may hold values."""
    parts = dataset.dataset(path, format="parquet", partitioning="hive")
    check_size(parts.count_rows(), 1)
    digest, schema = hashlib.sha256(), parts.schema
    for part in sorted(map(Path, parts.files)):
        digest.update(part.resolve().relative_to(path.resolve()).as_posix().encode())
        digest.update(part.read_bytes())
        # As numbers, the codes 007 and 7 would merge.
        for name in set(re.findall(r"([^/=]+)=-?0\w+(?=/)", part.as_posix())) & set(schema.names):
            schema = schema.set(schema.get_field_index(name), pa.field(name, pa.string()))
    # Without a schema, a number in a folder's name would become a category.
    folders = dataset.partitioning(schema, flavor="hive")
    whole = parquet.read_table(path, partitioning=folders, coerce_int96_timestamp_unit="us")
    return replace(_table(whole), sha256=digest.hexdigest())


def _table(arrow: pa.Table) -> Table:
    unreadable = {}
    for position, (name, column) in enumerate(zip(arrow.column_names, arrow.columns, strict=True)):
        is_date = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
        try:
            if is_date:
                compute.min_max(column).as_py()
            elif pa.types.is_time(column.type) or pa.types.is_nested(column.type):
                column.to_pandas()
        except (ValueError, OverflowError, KeyError) as error:
            cause = str(error).rstrip(".")
            unreadable[name] = DataError(f"{cause}. Correct that, or leave it empty.")
            if getattr(column.type, "tz", None):
                column = column.cast(pa.timestamp(column.type.unit, "UTC"))
            text = column.cast(pa.string()) if is_date else pa.repeat(UNREADABLE, len(column))
            arrow = arrow.set_column(position, name, text)
    frame = arrow.to_pandas(types_mapper=NULLABLE.get, date_as_object=False)
    is_named = all(name is not None and name not in frame.columns for name in frame.index.names)
    return Table(frame.reset_index(drop=not is_named).rename(columns=str), unreadable=unreadable)
