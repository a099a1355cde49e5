"""Text with separators between its fields. Rows that could be split in two ways are refused."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd
import pyarrow
import webencodings  # type: ignore[import-untyped]
from pyarrow import csv as arrow_csv

from genmatch.toolkit.data import MOST_ROWS, check_size
from genmatch_cli.files.table import (
    Table,
    codec_named,
    find_header,
    is_blank,
    tidy,
    under_header,
    without_empty_rows,
)
from genmatch_core.errors import DataError

SEPARATORS = ",;\t|"
HEAD_CHARACTERS = 2_000_000
LINE_END = r"\r\n|\r|\n"


def read_delimited(data: bytes, wanted: Sequence[str], encoding: str | None) -> Table:
    codec = codec_named(encoding or "utf-8")
    text, _ = webencodings.decode(data, webencodings.Encoding(codec.name, codec), "strict")
    separator, header, end = _header(text[:HEAD_CHARACTERS], wanted)
    first_line = len(re.findall(LINE_END, text[:end])) + 1
    body = _unpadded(_unescaped(text[end:], separator), separator).encode()
    del text
    if not header or not body.strip():
        return Table(pd.DataFrame())
    if max(body.count(b"\n"), body.count(b"\r")) >= MOST_ROWS:
        check_size(_count_rows(body, separator), 1)
    cells, n_fields = _split(body, separator, len(header))

    def line_of(row: int) -> int:
        above = cells.loc[: row - 1]
        return first_line + row + sum(int(above[at].str.count(LINE_END).sum()) for at in above)

    if b'"' in body and (swallowing := _swallowing_cell(cells, separator, len(header))):
        row, cell = swallowing
        raise DataError(
            f"Line {line_of(row)} opens a quotation mark that takes in the rows up to line "
            f"{line_of(row) + len(cell.splitlines()) - 1}. Remove the mark, or close it."
        )
    cells = without_empty_rows(cells)
    n_fields, inferred = n_fields[cells.index], []
    overflows = pd.Series(False, cells.index)
    for position in cells.columns[len(header) :]:
        overflows |= ~is_blank(cells[position])
    # Between commas, a further field in every row may be the half of a number such as 2,5.
    may_have_row_names = separator != "," or body.startswith(b'"')
    has_one_more = overflows.any() and (n_fields == len(header) + 1).all()
    if has_one_more and may_have_row_names and cells[0].is_unique:
        header = ["", *header]
        inferred = ["Every row has one more field than the header, so the first is its row name."]
    else:
        n_named = max((at + 1 for at, name in enumerate(header) if tidy(name)), default=0)
        if (ragged := overflows | (n_fields < n_named)).any():
            row = ragged.idxmax()
            raise DataError(
                f"Line {line_of(row)} has {n_fields[row]} fields, but the header has "
                f"{len(header)}: {', '.join(cells.loc[row].dropna())[:80]!r}. Remove it if it is a "
                "note, and put quotes around any value that holds the separator."
            )
    return Table(under_header(cells, header), separator, inferred=tuple(inferred))


def _header(head: str, wanted: Sequence[str]) -> tuple[str, list[str], int]:
    """The separator under which a row holds the most wanted names, that row, and where it ends."""
    csv.field_size_limit(HEAD_CHARACTERS)
    lines = io.StringIO(head, newline="")

    def rows_by(separator: str) -> Iterator[list[str]]:
        lines.seek(0)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    found = {separator: find_header(rows_by(separator), wanted) for separator in f"{SEPARATORS} "}
    separator = max(SEPARATORS, key=lambda one: found[one][:2])
    # Titles and names hold spaces too, so spaces must do strictly better.
    if found[" "].n_wanted > max(found[separator].n_wanted, 1):
        separator = " "
    header = next(islice(rows_by(separator), found[separator].position, None), [])
    return separator, header, lines.tell()


def _unescaped(text: str, separator: str) -> str:
    """Text with doubled quotes, if it escapes them with a backslash as R's write.table does."""
    if '\\"' not in text:
        return text
    ends = rf"[^{re.escape(separator)}\r\n]"
    # In standard quoting, a backslash can stand before a quote too: at the end of a path, say.
    standard = rf'(?<!{ends}) *"(?:[^"]++|"")*+" *(?!{ends})'
    if separator != " " and '\\"' not in re.sub(standard, "", text):
        return text
    escaping = rf'(?<!{ends})( *"(?:\\"|[^"])*)"(?!{ends})'
    return re.sub(escaping, lambda field: field[1].replace('\\"', '""') + '"', text)


def _unpadded(text: str, separator: str) -> str:
    """Text without the spaces before its fields, which would hide a field's opening quote."""
    head, mark = text[:HEAD_CHARACTERS], re.escape(separator)
    is_padded = 2 * head.count(f"{separator} ") > head.count(separator)
    if separator == " " or is_padded or (' "' in text and re.search(f'{mark} +"', text)):
        return re.sub(rf'(?<![^{mark}\r\n])(?: *+("(?:[^"]++|"")*+")| +)', r"\1", text)
    return text


def _count_rows(body: bytes, separator: str) -> int:
    """How many rows there are, holding only a block of them at a time."""
    blocks = arrow_csv.open_csv(
        pyarrow.BufferReader(body),
        arrow_csv.ReadOptions(autogenerate_column_names=True, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=lambda _: "skip"
        ),
        arrow_csv.ConvertOptions(include_columns=["f0"], column_types={"f0": pyarrow.string()}),
    )
    return sum(block.num_rows for block in blocks)


def _split(body: bytes, separator: str, width: int) -> tuple[pd.DataFrame, pd.Series]:
    """Every row's cells as text, and its number of fields, which need not be `width`."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def parsed(source: bytes, n_fields: int) -> pd.DataFrame:
        names = list(map(str, range(n_fields)))
        table = arrow_csv.read_csv(
            pyarrow.BufferReader(source),
            # Rows have numbers only without threads, and a cell cannot be longer than a block.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**28),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
        return table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")).rename(columns=int)

    parts = [parsed(body, width)]
    aside = [row for rows in others.values() for row in rows]
    parts[0].index = pd.RangeIndex(len(parts[0]) + len(aside)).delete(aside)
    for n_fields, rows in list(others.items()):
        parts.append(parsed("\n".join(rows.values()).encode(), n_fields).set_axis(list(rows)))
    counts = pd.concat([pd.Series(part.shape[1], part.index) for part in parts])
    return pd.concat(parts).sort_index(), counts


def _swallowing_cell(cells: pd.DataFrame, separator: str, width: int) -> tuple[int, str] | None:
    """The first cell that holds whole rows, with its row. A value may merely span lines."""
    found = []
    for _, column in cells.items():
        for row, cell in column[column.str.contains("[\r\n]", na=False)].items():
            n_further = sum(bool(line.strip()) for line in cell.splitlines()[1:])
            if cell.count(separator) >= n_further * (width - 1) > 0:
                found.append((row, cell))
    return min(found, default=None)
