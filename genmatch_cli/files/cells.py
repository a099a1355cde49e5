"""What the text in a column means: numbers, dates or labels. Ambiguity is an error."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from genmatch.data.columns import first, is_text
from genmatch.data.encoding import MOST_CODES_AS_TEXT
from genmatch_cli.files.formats import Table
from genmatch_cli.files.names import MISSING, folded, tidy
from genmatch_core.errors import DataError, OptionError

MISSING_NUMBER = r"\.[a-z]"
SPACES = " '’\u00a0\u202f\u2009"
CURRENCIES = "$€£¥"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
TIME = r"(?:[ Tt]\d{1,2}:\d\d.*)?"
ISO_DATE = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{TIME}"
NUMERIC_DATE = rf"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?{TIME}"
WORDY_DATE = (
    rf"(?:\d\d?[-. ]*(?:{MONTHS})[a-z]*|(?:{MONTHS})[a-z]*\.? \d\d?)[-., ]*\d\d(?:\d\d)?{TIME}"
)


def _number_pattern(mark: str) -> str:
    point, group = re.escape(mark), "," if mark == "." else r"\."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d{{0,2}}(?:[{SPACES}]\d{{3}})+"
    return rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


NUMBER = {mark: _number_pattern(mark) for mark in ".,"}


def present(column: pd.Series, missing: tuple[str, ...] = MISSING) -> pd.Series:
    """Text without surrounding spaces, and with each spelling of a missing value as missing."""
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text.str.lower().isin(missing))


class Interpreter:
    """Reads a table's text columns, taking the decimal mark from the file as a whole."""

    def __init__(
        self, table: Table, decimal: str | None, date_format: str | None, na_is_label: bool = False
    ) -> None:
        self.table, self.decimal, self.date_format = table, decimal, date_format
        self.na_is_label = na_is_label

    def labels(self, column: pd.Series) -> pd.Series:
        """Labels that differ only in spaces or letter case become the commonest of them."""
        text = present(column, ("",) if self.na_is_label else MISSING)
        counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        spelling: dict[str, str] = {}
        return text.map(
            {label: spelling.setdefault(folded(label), tidy(label)) for label in counts.index}
        )

    def typed(self, column: pd.Series) -> pd.Series:
        """Numbers if most values are numbers, dates if most are dates, and otherwise labels."""
        text = present(column)
        bare = _bare(text)
        fits = _fitting_marks(bare.dropna(), self.decimal)
        is_number = max(fits.values(), key=pd.Series.sum)
        if 2 * is_number.sum() > len(is_number) or _is_number_like(bare.dropna()):
            if not is_number.all():
                wrong = text.index.isin(is_number.index[~is_number])
                raise DataError(
                    f"Column {column.name!r} looks like numbers, but {first(text, wrong)}. Correct "
                    "that, or name the column in --categorical if its values are labels."
                )
            values = _canonical(bare, self._mark(bare, fits)).astype(np.float64)
            return values / np.where(text.str.endswith("%").fillna(False), 100, 1)
        is_date = text.dropna().str.lower().str.fullmatch(f"{ISO_DATE}|{NUMERIC_DATE}|{WORDY_DATE}")
        return self._dates(text) if 2 * is_date.sum() > len(is_date) else self.labels(column)

    def for_output(self, column: pd.Series, was_read_as_numbers: bool) -> pd.Series:
        """A column as it was given, except that what are surely numbers are written plainly."""
        if pd.api.types.is_float_dtype(column) and (column.dropna().abs() < 2**53).all():
            # Statistical formats store whole numbers as floats.
            return column.astype("Int64") if (column.dropna() % 1 == 0).all() else column
        if not is_text(column) or pd.api.types.infer_dtype(column) != "string":
            return column
        text = present(column)
        if was_read_as_numbers:
            fits = _fitting_marks(text.dropna(), self.decimal)
            if not any(fit.all() for fit in fits.values()):
                return column
            return _canonical(text, self._mark(text, fits)).fillna(column)
        has_marks = self.table.separator != "," and text.str.contains("[.,]").any()
        if has_marks and (self.decimal or self._file_mark) == ",":
            is_numeric = text.dropna().str.fullmatch(NUMBER[","]).all()
            return _canonical(text, ",").fillna(column) if is_numeric else column
        return column

    def _mark(self, bare: pd.Series, fits: dict[str, pd.Series]) -> str:
        possible = [mark for mark in fits if fits[mark].all()]
        marked = bare.str.contains("[.,]").fillna(False).to_numpy(bool)
        if len(possible) == 1 or not marked.any():
            return possible[0]
        separator, has_commas = self.table.separator, bare.str.contains(",").any()
        # Elsewhere in a comma-separated file, "3,4" may be a list rather than a number.
        if self._file_mark == "." or (self._file_mark == "," and separator != ","):
            return self._file_mark
        if self._file_mark is None and separator == "," and not has_commas:
            return "."
        raise DataError(
            f"In column {bare.name!r}, {first(bare, marked)}, which could have a decimal mark or a "
            "thousands separator. Name the decimal mark: --decimal . or --decimal ,"
        )

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark, if the columns that can be read in only one way agree on it."""
        marks = set()
        for _, column in self.table.rows.items():
            if pd.api.types.infer_dtype(column) == "string":
                fits = _fitting_marks(_bare(present(column.iloc[:5_000])).dropna(), None)
                possible = [mark for mark in fits if fits[mark].all()]
                marks.update(possible if len(possible) == 1 else [])
        return marks.pop() if len(marks) == 1 else None

    def _dates(self, text: pd.Series) -> pd.Series:
        def parsed(pattern: str, source: pd.Series = text) -> pd.Series:
            return pd.to_datetime(source, format=pattern, errors="coerce", utc=True)

        if self.date_format is not None:
            try:
                readings = [parsed(self.date_format)]
            except ValueError as error:
                raise OptionError(f"--date-format cannot be used: {error}") from error
        elif text.str.fullmatch(NUMERIC_DATE).any():
            ordered = (
                text.str.replace(r"^(\d+)[-/.](\d+)[-/.](\d{4})", order, regex=True)
                for order in (r"\3-\2-\1", r"\3-\1-\2")
            )
            readings = [
                parsed("ISO8601", one.where(one.str.fullmatch(ISO_DATE))) for one in ordered
            ]
        else:
            readings = [parsed("mixed", text.where(text.str.contains(r"\d{4}")))]
        whole = [reading for reading in readings if reading.count() == text.count()]
        if len(whole) == 1 or (whole and whole[0].equals(whole[1])):
            return whole[0]
        wrong = whole[0] != whole[1] if whole else max(readings, key=pd.Series.count).isna()
        raise DataError(
            f"Column {text.name!r} has dates, but {first(text, (wrong & text.notna()).to_numpy(bool))}, "
            "which cannot be read in just one way. Correct it, or give a format, as in "
            "--date-format %d/%m/%Y."
        )


def _bare(text: pd.Series) -> pd.Series:
    """Would-be numbers without their units, and with Stata's lettered gaps as missing."""
    text = text.mask(text.str.lower().str.fullmatch(MISSING_NUMBER).fillna(False)).str.replace(
        "−", "-"
    )
    if not text.str.contains(f"[{CURRENCIES}%(]").any():
        return text
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    # A unit is dropped only if every value has the same one.
    for unit in f"{CURRENCIES}%":
        if text.dropna().str.contains(unit, regex=False).all():
            return text.str.replace(rf"[{SPACES}]?{re.escape(unit)}[{SPACES}]?", "", regex=True)
    return text


def _is_number_like(bare: pd.Series) -> bool:
    """Whether most values are numbers in some style, or very many are, as with "<0.5" or "60 kg"."""
    number = f"[{CURRENCIES}]?(?:{NUMBER['.']}|{NUMBER[',']}) ?[{CURRENCIES}%]?"
    n_measurements = bare[
        bare.str.fullmatch(f"[<>≤≥~]? ?{number}(?: ?[A-Za-z/]{{1,6}})?")
    ].nunique()
    return bool(
        2 * bare.str.fullmatch(number).sum() > len(bare) or n_measurements > MOST_CODES_AS_TEXT
    )


def _fitting_marks(text: pd.Series, decimal: str | None) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(NUMBER[mark]).astype(bool) for mark in decimal or ".,"}


def _canonical(text: pd.Series, mark: str) -> pd.Series:
    grouping = "," if mark == "." else "."
    return text.str.replace(f"[{SPACES}{grouping}]", "", regex=True).str.replace(mark, ".")
