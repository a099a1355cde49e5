"""A user's file as a table: its bytes are read once, hashed, unpacked and given to their reader."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import pandas as pd

from genmatch.toolkit import check_size
from genmatch_cli.files.delimited import read_delimited
from genmatch_cli.files.table import Table
from genmatch_core.errors import DataError, MatchingError, Option, OptionError, listing, suggestion

DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
PARQUET = (".parquet", ".pq")
FEATHER = (".feather", ".arrow", ".ipc")
R_FILES = (".rds", ".rdata", ".rda")
TYPED = (*WORKBOOKS, *STATISTICAL, *PARQUET, *FEATHER, *R_FILES)


def read_table(
    path: Path,
    wanted: Sequence[str],
    encoding: str | None = None,
    sheet: str | None = None,
    may_idle: Collection[str] = (),
) -> Table:
    """The table with the `wanted` columns. An option that cannot act is refused, or `may_idle`."""
    if not path.exists():
        beside = [one.name for one in path.parent.iterdir()] if path.parent.is_dir() else []
        near = suggestion(path.name, beside)
        raise DataError(f"There is no file {path}.", f" {near}" if near.startswith("Did") else "")
    suffix = ".parquet" if path.is_dir() else path.suffix.lower()
    try:
        if path.is_dir():
            table, sha256 = _parquet_folder(path)
        else:
            data = path.read_bytes()
            sha256 = hashlib.sha256(data).hexdigest()
            data, suffix, sheet = _unpacked(data, path, sheet)
            table = _read(data, suffix, wanted, encoding, sheet)
    except (MatchingError, MemoryError):
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding or 'utf-8'} text ({error}). Name its encoding, as in ",
            Option("encoding", "cp1252"),
            ".",
        ) from error
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        advice = (" If its text is at fault, name the right ", Option("encoding"), ".")
        raise DataError(
            f"{path} cannot be read as a {suffix or 'text'} file: {str(error).rstrip('.')}.",
            *(advice if suffix in STATISTICAL else ()),
        ) from error
    is_idle = {
        "sheet": sheet is not None and suffix not in (*WORKBOOKS, *R_FILES),
        "encoding": encoding is not None and suffix in (*WORKBOOKS, *PARQUET, *FEATHER),
    }
    for name in is_idle:
        if is_idle[name] and name not in may_idle:
            raise OptionError(Option(name), f" does not apply to a {suffix or 'text'} file.")
    if table.rows.empty:
        raise DataError(f"{path} has no data rows.")
    return replace(table, sha256=sha256)


def _unpacked(data: bytes, path: PurePath, sheet: str | None) -> tuple[bytes, str, str | None]:
    """The bytes and suffix of the file inside, and `sheet` unless that named the file."""
    suffix = path.suffix.lower()
    if suffix in DECOMPRESS:
        return _unpacked(DECOMPRESS[suffix](data), path.with_suffix(""), sheet)
    if suffix != ".zip":
        return data, suffix, sheet
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePath(name).name.startswith(".")
    ]
    if sheet in names:
        return _unpacked(archive.read(sheet), PurePath(sheet), None)
    tables = [name for name in names if name.lower().endswith((".csv", ".tsv", *TYPED))] or names
    if len(tables) != 1:
        raise DataError(
            f"{path} holds {len(tables)} files: {listing(tables)}. Choose one with ",
            Option("sheet"),
            ".",
        )
    return _unpacked(archive.read(tables[0]), PurePath(tables[0]), sheet)


def _read(
    data: bytes, suffix: str, wanted: Sequence[str], encoding: str | None, sheet: str | None
) -> Table:
    if suffix in WORKBOOKS:
        from genmatch_cli.files.workbook import read_workbook

        return read_workbook(data, wanted, sheet)
    if suffix in STATISTICAL:
        from genmatch_cli.files.statistical import read_statistical

        return read_statistical(data, STATISTICAL[suffix], encoding)
    if suffix in R_FILES:
        from genmatch_cli.files.r_data import read_r

        return read_r(data, wanted, encoding, sheet)
    if suffix in PARQUET:
        from pyarrow import parquet

        check_size(parquet.read_metadata(io.BytesIO(data)).num_rows, 1)
        return _with_index(pd.read_parquet(io.BytesIO(data), dtype_backend="numpy_nullable"))
    if suffix in FEATHER:
        from pyarrow import feather

        check_size(feather.read_table(io.BytesIO(data), columns=[0]).num_rows, 1)
        return _with_index(pd.read_feather(io.BytesIO(data), dtype_backend="numpy_nullable"))
    return read_delimited(data, wanted, encoding)


def _parquet_folder(path: Path) -> tuple[Table, str]:
    """The table, and one hash of its parts and their names, which may hold values."""
    from pyarrow import dataset, field, string

    parts = dataset.dataset(path, format="parquet", partitioning="hive")
    check_size(parts.count_rows(), 1)
    digest = hashlib.sha256()
    for part in sorted(map(Path, parts.files)):
        digest.update(part.resolve().relative_to(path.resolve()).as_posix().encode())
        digest.update(part.read_bytes())
    # Left to pandas, a number in a folder's name would become a category.
    schema = parts.schema
    for part in parts.files:
        # As numbers, the codes 007 and 7 would merge.
        for name in re.findall(r"([^/=]+)=-?0\w+(?=/)", Path(part).as_posix()):
            if name in schema.names:
                schema = schema.set(schema.get_field_index(name), field(name, string()))
    partitioning = dataset.partitioning(schema, flavor="hive")
    frame = pd.read_parquet(path, dtype_backend="numpy_nullable", partitioning=partitioning)
    return _with_index(frame), digest.hexdigest()


def _with_index(frame: pd.DataFrame) -> Table:
    is_own = [name is not None and name not in frame.columns for name in frame.index.names]
    return Table(frame.reset_index(drop=not all(is_own)).rename(columns=str))
