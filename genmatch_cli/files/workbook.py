"""Excel and OpenDocument workbooks, whose cells keep the types that they were stored with."""

import io
from collections.abc import Sequence

import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from genmatch.toolkit.data import check_size
from genmatch_cli.files.cells import settled
from genmatch_cli.files.table import (
    MOST_TITLE_ROWS,
    Table,
    choose,
    find_header,
    under_header,
    without_empty_rows,
)


def read_workbook(data: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = {
        about.name: book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet
    }
    headers = {
        name: find_header(
            (list(map(_value, row)) for row in one.to_python(nrows=MOST_TITLE_ROWS)), wanted
        )
        for name, one in sheets.items()
    }
    name = choose(headers, sheet, "sheet")
    check_size(sheets[name].height - headers[name].position - 1, 1)
    grid = sheets[name].to_python(preserve_errors=True)[headers[name].position :]
    if len(grid) < 2:
        return Table(pd.DataFrame())
    header, *rows = (list(map(_value, row)) for row in grid)
    cells = without_empty_rows(pd.DataFrame(rows, dtype=object))
    for position, column in cells.items():
        if (typed := settled(column)).dtype.kind in "if":
            cells[position] = typed
    return Table(under_header(cells, header))


def _value(cell: object) -> object:
    """Whole numbers as integers, and errors and truth values as the words that the sheet shows."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell
    if isinstance(cell, CellError):
        return cell.value
    return str(cell) if isinstance(cell, bool) else cell
