"""A user's file as a table: its bytes are read once, hashed, unpacked and given to their reader."""

import bz2
import gzip
import hashlib
import io
import lzma
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from genmatch_cli.files.delimited import read_delimited
from genmatch_cli.files.table import BY_SHEET, Table
from genmatch_core.errors import DataError, MatchingError, Option, listing, suggestion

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
R_ADVICE = " If R opens it, save the data frame alone with saveRDS, without columns of raw bytes."
SHEET_ADVICE = (
    " If a spreadsheet program opens it, correct cells that show ####, or save it as CSV."
)
ADVICE: dict[str, tuple[str | Option, ...]] = {
    **dict.fromkeys(STATISTICAL, (" If its text is at fault, name its ", Option("encoding"), ".")),
    **dict.fromkeys(R_FILES, (R_ADVICE,)),
    **dict.fromkeys(WORKBOOKS, (SHEET_ADVICE,)),
}


def read_table(
    path: Path, wanted: Sequence[str], encoding: str | None = None, sheet: str | None = None
) -> Table:
    if not path.exists():
        beside = [one.name for one in path.parent.iterdir()] if path.parent.is_dir() else []
        near = suggestion(path.name, beside)
        raise DataError(f"There is no file {path}.", f" {near}" if near.startswith("Did") else "")
    suffix, member = ".parquet" if path.is_dir() else path.suffix.lower(), sheet
    try:
        if path.is_dir():
            from genmatch_cli.files.arrow import read_parquet_folder

            table = read_parquet_folder(path)
        else:
            data = path.read_bytes()
            sha256 = hashlib.sha256(data).hexdigest()
            data, suffix, sheet = _unpacked(data, path, sheet)
            table = replace(_read(data, suffix, wanted, encoding, sheet), sha256=sha256)
    except (MatchingError, MemoryError):
        raise
    except UnicodeError as error:
        fault = f"{path} is not {encoding or 'utf-8'} text ({error}). Name its encoding, as in "
        raise DataError(fault, Option("encoding", "cp1252"), ".") from error
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        fault = f"{path} cannot be read as a {suffix or 'text'} file: {str(error).rstrip('.')}."
        raise DataError(fault, *ADVICE.get(suffix, ())) from error
    if table.rows.empty:
        raise DataError(f"{path} has no data rows.")
    # The last two describe a text file as a whole, whichever of its columns are in use.
    acts = {
        "sheet": sheet != member or suffix in (*WORKBOOKS, *R_FILES),
        "encoding": suffix not in (*WORKBOOKS, *PARQUET, *FEATHER),
        **dict.fromkeys(("decimal", "na_is_label"), suffix not in TYPED),
    }
    return replace(table, acted=frozenset(filter(acts.get, acts)))


def _unpacked(data: bytes, path: PurePath, sheet: str | None) -> tuple[bytes, str, str | None]:
    """The bytes and suffix of the file inside, and `sheet` unless that named the file."""
    suffix = path.suffix.lower()
    if suffix in DECOMPRESS:
        return _unpacked(DECOMPRESS[suffix](data), path.with_suffix(""), sheet)
    if suffix != ".zip":
        return data, suffix, sheet
    archive = zipfile.ZipFile(io.BytesIO(data))
    files = (name for name in archive.namelist() if not name.endswith("/"))
    names = [name for name in files if not PurePath(name).name.startswith(".")]
    if sheet in names:
        return _unpacked(archive.read(sheet), PurePath(sheet), None)
    tables = [name for name in names if name.lower().endswith((".csv", ".tsv", *TYPED))] or names
    if len(tables) != 1:
        raise DataError(f"{path} holds {len(tables)} files: {listing(tables)}. ", BY_SHEET)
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
    if suffix in (*PARQUET, *FEATHER):
        from genmatch_cli.files.arrow import read_feather, read_parquet

        return read_parquet(data) if suffix in PARQUET else read_feather(data)
    return read_delimited(data, wanted, encoding)
