"""A file's rows, and finding them by the names that the user gave."""

import codecs
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import pandas as pd

from genmatch.toolkit.data import first
from genmatch_core.errors import Advice, DataError, Option, OptionError, listing, suggestion

MOST_TITLE_ROWS = 200
# What matched.csv shows for the cells of a column that cannot be read.
UNREADABLE = "#UNREADABLE"
ValueLabels = Mapping[float | str, str]
INVISIBLE = str.maketrans("", "", "\ufeff\u200b\0")
BY_SHEET = Advice("Choose one with ", Option("sheet"), ".")
MISSING = ("", ".", "na", "n/a", "#n/a", "nan", "null", "<na>")


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows, numbered from 1, as the file has them.

    `separator` is that of a text file. `value_labels` are by column name and code, and `ordinal`
    names the columns whose labels have an order. `inferred` says what the reader had to infer.
    `variable_labels` are the file's own descriptions of its columns. `unreadable` says why a column
    cannot be used, and `formerly` gives the columns that earlier releases read otherwise. `acted`
    names the options that apply to this kind of file, and `attrs` go to the sample's data.
    """

    rows: pd.DataFrame
    separator: str | None = None
    value_labels: Mapping[str, ValueLabels] = field(default_factory=dict)
    ordinal: frozenset[str] = frozenset()
    inferred: tuple[str, ...] = ()
    sha256: str | None = None
    acted: frozenset[str] = frozenset()
    variable_labels: Mapping[str, str] = field(default_factory=dict)
    unreadable: Mapping[str, DataError] = field(default_factory=dict)
    attrs: Mapping[str, object] = field(default_factory=dict)
    formerly: Callable[[], Mapping[str, pd.Series]] = dict

    def __post_init__(self) -> None:
        self.rows.index = pd.RangeIndex(1, len(self.rows) + 1, name="row")

    @property
    def header(self) -> list[str]:
        return list(self.rows.columns)

    def column(self, name: str) -> pd.Series:
        column = self.rows.iloc[:, position_of(name, self.header)]
        if (fault := self.unreadable.get(str(column.name))) is not None:
            raise DataError(f"Column {name!r} cannot be used: ", fault)
        return column


class Header(NamedTuple):
    """A row that may be the header, with how many wanted names and filled cells it has."""

    n_wanted: int = 0
    n_filled: int = 0
    position: int = 0


def find_header(rows: Iterable[Sequence[object]], wanted: Sequence[str]) -> Header:
    """The first row with the most wanted names. Failing any, the fullest, for the error to list."""
    names, best = set(map(folded, wanted)), Header()
    for position, row in enumerate(islice(rows, MOST_TITLE_ROWS)):
        cells = [folded(cell) for cell in row if str(cell).strip()]
        header = Header(len(names.intersection(cells)), len(cells), position)
        if header[:2] > best[:2]:
            best = header
    return best


def choose(headers: Mapping[str, Header], sheet: str | None, noun: str) -> str:
    """Which of a file's tables to read: the one that was named, or that has the wanted columns."""
    if not headers:
        raise DataError(f"The file holds no {noun}.")
    if sheet is not None:
        if sheet not in headers:
            raise OptionError(f"There is no {noun} {sheet!r}. {suggestion(sheet, headers)}")
        return sheet
    most = max(header.n_wanted for header in headers.values())
    fitting = [name for name, header in headers.items() if header.n_wanted == most]
    if len(fitting) > 1 and most:
        raise DataError(f"The {noun}s {listing(fitting)} all have those columns. ", BY_SHEET)
    return fitting[0]


def is_blank(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]").str.strip().fillna("").eq("").astype(bool)


def without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    empty = cells
    for position in cells.columns:
        empty = empty[is_blank(empty[position])]
        if empty.empty:
            return cells
    return cells.drop(empty.index)


def under_header(cells: pd.DataFrame, header: Sequence[object]) -> pd.DataFrame:
    """The cells under their names, without the columns that have neither a name nor a value."""
    names = list(map(tidy, header))
    kept = [at for at, name in enumerate(names) if name or not is_blank(cells[at]).all()]
    return cells[kept].set_axis([names[at] for at in kept], axis=1)


def ids_in(column: pd.Series, *, unique: bool = True) -> pd.Index:
    """Ids as text, so that leading zeros and long numbers survive."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    ids = column.astype("string[pyarrow]").str.strip()
    # The apostrophe is the one that our own files put before text that looks like a formula.
    ids = ids.str.replace(r"^'([=+\-@])", r"\1", regex=True)
    if (blank := ids.fillna("").eq("").to_numpy(bool)).any():
        row = column.index[blank.argmax()]
        raise DataError(f"Every row needs an id in {column.name!r}, but row {row} has none.")
    if unique and (repeated := ids.duplicated().to_numpy()).any():
        where = first(ids, repeated)
        raise DataError(f"The ids in {column.name!r} must differ, but {where} again.")
    return pd.Index(ids.astype(object), name=column.name)


def tidy(text: object) -> str:
    """Text without stray, doubled or invisible spaces."""
    return " ".join(unicodedata.normalize("NFC", str(text)).translate(INVISIBLE).split())


def folded(text: object) -> str:
    """Text without what only spells it differently: case, wide letters, a closing full stop."""
    return re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", tidy(text)).casefold())


def position_of(name: str, header: Sequence[str]) -> int:
    """The column of that name or, failing that, the one that differs only in spaces or case."""
    for form in (tidy, folded):
        found = [position for position, own in enumerate(header) if form(own) == form(name)]
        if len(found) == 1:
            return found[0]
        if found:
            places = " and ".join(str(position + 1) for position in found)
            raise DataError(f"Columns {places} are both named {name!r}. Rename one of them.")
    offer = suggestion(name, [own for own in header if own])
    raise DataError(f"There is no column {name!r}. {offer}")


def codec_named(encoding: str) -> codecs.CodecInfo:
    try:
        return codecs.lookup(encoding)
    except LookupError:
        fault = " is not a known encoding, such as cp1252 or latin-1."
        raise OptionError(Option("encoding", encoding), fault) from None
