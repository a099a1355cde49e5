"""A user's file as a table, with the header found by the names that the user gave."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from genmatch.data.encoding import check_size
from genmatch_cli.files.names import MISSING, folded, tidy
from genmatch_core.errors import DataError, MatchingError, OptionError, suggestion

SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
MOST_TITLE_ROWS = 200
ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows, numbered from 1, as the file has them.

    `separator` is that of a text file, and `value_labels` are by column name and code.
    """

    rows: pd.DataFrame
    separator: str | None = None
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rows.index = pd.RangeIndex(1, len(self.rows) + 1, name="row")


def read_table(path: Path, wanted: Sequence[str], encoding: str, sheet: str | None) -> Table:
    suffix = path.suffix.lower()
    if not path.is_file():
        near = (
            suggestion(path.name, [one.name for one in path.parent.iterdir()])
            if path.parent.is_dir()
            else ""
        )
        raise DataError(
            f"There is no file {path}. {near if near.startswith('Did') else ''}".strip()
        )
    if sheet is not None and suffix not in WORKBOOKS:
        raise OptionError(f"--sheet applies to workbooks, and {path} is not one.")
    try:
        if suffix in STATISTICAL:
            table = _statistical(path, STATISTICAL[suffix], encoding)
        elif suffix in (".parquet", ".pq"):
            frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
            is_own = [name is not None and name not in frame.columns for name in frame.index.names]
            table = Table(frame.reset_index(drop=not all(is_own)).rename(columns=str))
        elif suffix in WORKBOOKS:
            table = _workbook(path, wanted, sheet)
        else:
            table = _delimited(path, wanted, encoding)
    except (MatchingError, MemoryError):
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding} text ({error}). Name its encoding, as in --encoding cp1252 "
            "or --encoding utf-16."
        ) from error
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise DataError(f"{path} cannot be read as a {suffix or 'text'} file: {error}") from error
    if table.rows.empty:
        raise DataError(f"{path} has no data rows.")
    return table


def _statistical(path: Path, reader: str, encoding: str) -> Table:
    import pyreadstat

    frame, about = getattr(pyreadstat, reader)(
        str(path), encoding=None if encoding == "utf-8" else encoding
    )
    return Table(frame, value_labels=about.variable_value_labels)


def _workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Table:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    if sheet is not None:
        if sheet not in sheets:
            raise OptionError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
        sheets = {sheet: sheets[sheet]}
    grids = {name: frame.fillna("").map(str).to_numpy().tolist() for name, frame in sheets.items()}
    found = {name: _header_place(grid, wanted) for name, grid in grids.items()}
    fitting = [name for name in found if found[name][0][0] == max(found.values())[0][0]]
    if len(fitting) > 1 and found[fitting[0]][0][0]:
        raise DataError(
            f"The sheets {', '.join(map(repr, fitting))} all have those columns. Choose one with --sheet."
        )
    numbered = list(enumerate(grids[fitting[0]], start=1))
    header_row = found[fitting[0]][1]
    # Cells that Excel stores as numbers have no decimal mark to be read.
    stored = sheets[fitting[0]].iloc[header_row + 1 :].fillna("")
    kinds = (
        set(map(type, column[~column.map(folded).isin(MISSING)])) for _, column in stored.items()
    )
    numeric = [position for position, own in enumerate(kinds) if own and own <= {int, float}]
    return Table(_body(iter(numbered[header_row:]), "Row", numeric))


def _delimited(path: Path, wanted: Sequence[str], encoding: str) -> Table:
    text = path.read_bytes().decode(encoding).removeprefix("\ufeff")

    def reader(separator: str, whole: bool = False) -> Any:
        lines = io.StringIO(text if whole else text[:2_000_000], newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    places = {separator: _header_place(reader(separator), wanted) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda one: places[one][0])
    rows = reader(separator, whole=True)
    return Table(_body(_numbered(rows, places[separator][1], separator), "Line"), separator)


def _numbered(rows: Any, n_skipped: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line. A quoted value may span lines, but not swallow whole rows."""
    line, width = 1, 0
    for position, row in enumerate(rows):
        width = len(row) if position == n_skipped else width
        if rows.line_num > line and position > n_skipped:
            for cell in row:
                n_further = sum(map(bool, map(str.strip, cell.splitlines()[1:])))
                if cell.count(separator) >= n_further * (width - 1) > 0:
                    raise DataError(
                        f"Line {line} opens a quotation mark that takes in the rows up to line "
                        f"{rows.line_num}. Remove the mark, or close it."
                    )
        if position >= n_skipped:
            yield line, row
        line = rows.line_num + 1


def _header_place(rows: Iterable[list[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best of the first rows fits as a header, and its position.

    It holds the most wanted names. Failing any, the fullest row lets the error list the names.
    """
    names, best = set(map(folded, wanted)), ((0, 0), 0)
    for position, row in enumerate(islice(rows, MOST_TITLE_ROWS)):
        cells = [folded(cell) for cell in row if cell.strip()]
        fit = len(names.intersection(cells)), len(cells)
        if fit[0] > best[0][0] or (fit[0] == best[0][0] and fit[1] > best[0][1]):
            best = fit, position
    return best


def _body(
    rows: Iterator[tuple[int, list[str]]], unit: str, numeric: Sequence[int] = ()
) -> pd.DataFrame:
    """The header, and below it every row that is not empty, as text unless `numeric`."""
    header = list(map(tidy, next(rows, (0, []))[1]))
    n_named = max((position + 1 for position, name in enumerate(header) if name), default=0)
    width, blocks, n_rows = len(header), [], 0
    while block := list(islice(rows, ROWS_AT_ONCE)):
        kept = []
        for line, row in block:
            if not any(map(str.strip, row)):
                continue
            if len(row) != width:
                if len(row) < n_named or any(map(str.strip, row[width:])):
                    raise DataError(
                        f"{unit} {line} has {len(row)} fields, but the header has {width}: "
                        f"{', '.join(row)[:80]!r}. Remove it if it is a note, and put quotes around "
                        "any value that holds the separator."
                    )
                row = (row + [""] * width)[:width]
            kept.append(row)
        check_size(n_rows := n_rows + len(kept), 1)
        blocks.append(pd.DataFrame(kept, columns=range(width), dtype="string[pyarrow]"))
    if not blocks:
        return pd.DataFrame()
    frame = pd.concat(blocks, ignore_index=True)
    used = [
        position
        for position in range(width)
        if header[position] or frame[position].str.strip().ne("").any()
    ]
    for position in numeric:
        frame[position] = pd.to_numeric(frame[position], errors="coerce")
    return frame[used].set_axis([header[position] for position in used], axis=1)
