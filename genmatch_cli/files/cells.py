"""What the text in a column means: numbers, dates or labels. Ambiguity is an error."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta, tzinfo
from functools import cached_property
from numbers import Number

import numpy as np
import pandas as pd

from genmatch.toolkit.data import (
    ANY_DATE,
    DURATION,
    MOST_CODES_AS_TEXT,
    YEAR_FIRST,
    YEAR_LAST,
    first,
    is_text,
    looks_timed,
    require_rows,
)
from genmatch_cli.files.table import MISSING, Table, folded, tidy
from genmatch_cli.files.times import zone_with
from genmatch_cli.options import DataOptions
from genmatch_core.errors import DataError, Option, OptionError, listing
from genmatch_core.options import grouped

MISSING_NUMBER = r"\.[a-z]"
SHEET_ERROR = r"#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"
MARK_NAMES = {".": "point", ",": "comma"}
SPACES = " '’\u00a0\u202f\u2009"
CURRENCIES = "$€£¥"
ZONE = r":\d\d[\d:.]* ?(?:[AaPp][Mm] ?)?(Z|[+-]\d\d(?::?\d\d)?)$"
# Letters beside digits, but for the likes of Site1 and 2nd; or capitals that no word would have.
CODE = re.compile(
    r"\d(?!(?i:st|nd|rd|th)\b)[A-Za-z]|\b[A-Za-z]{1,2}\d|[A-Za-z][-_]?\d{3}"
    r"|[a-z][A-Z](?![a-z]{2})|[A-Z]{2}[a-z]"
)
LEAST_LONG = 1e14


def _number_pattern(mark: str) -> str:
    point, group = re.escape(mark), "," if mark == "." else r"\."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d{{0,2}}(?:[{SPACES}]\d{{3}})+"
    return rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


NUMBER = {mark: _number_pattern(mark) for mark in ".,"}


def present(column: pd.Series, na_is_label: bool = False) -> pd.Series:
    """Text without surrounding spaces, and with each spelling of a missing value as missing."""
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text.str.lower().isin(("",) if na_is_label else MISSING))


def spellings_of(text: pd.Series) -> list[list[str]]:
    """The labels, in groups that differ only in spaces or letter case, the commonest first."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return list(grouped((folded(label), label) for label in counts.index).values())


def settled(column: pd.Series) -> pd.Series:
    """Stored objects in their own type if, gaps aside, they are all of one kind."""
    if column.dtype != object or pd.api.types.infer_dtype(column) in ("string", "empty"):
        return column
    cells = column[present(column).notna()]
    kinds = set(map(type, cells))
    if any(issubclass(kind, list | dict | np.ndarray) for kind in kinds):
        raise DataError(f"Column {column.name!r} holds lists, where it needs one value in a row.")
    if not kinds or bool in kinds:
        return column
    if all(issubclass(kind, Number) for kind in kinds):
        is_whole = float not in kinds and all(abs(one) < 2**63 and one % 1 == 0 for one in cells)
        cells = cells.map(int).astype("Int64") if is_whole else cells.astype(np.float64)
    elif all(issubclass(kind, date) for kind in kinds):
        zone = getattr(cells.iloc[0], "tzinfo", None)
        cells = pd.to_datetime(cells, utc=True).dt.tz_convert(zone)
    elif all(issubclass(kind, time | timedelta) for kind in kinds):
        cells = pd.to_timedelta(cells.map(lambda one: str(one) if isinstance(one, time) else one))
    else:
        return column
    return cells.reindex(column.index)


@dataclass(eq=False)
class Interpreter:
    """Reads columns of text, or of text among stored values.

    Only the `evidence` columns can settle a decimal mark. `inferred` collects what was inferred,
    `acted` the options that had something to act on, and `gaps` each column's missing codes that
    it holds. The columns of `keeps_case` merge no letter cases, and `cased` collects those in which
    that mattered.
    """

    table: Table
    evidence: Sequence[Hashable]
    options: DataOptions
    inferred: list[str] = field(default_factory=list)
    acted: set[str] = field(default_factory=set)
    gaps: set[tuple[Hashable, str]] = field(default_factory=set)
    marks: dict[Hashable, str] = field(default_factory=dict)
    keeps_case: set[Hashable] = field(default_factory=set)
    cased: set[Hashable] = field(default_factory=set)
    keeps_codes_apart = True

    def labels(self, column: pd.Series, *, may_be_constant: bool = False) -> pd.Series:
        """Labels that differ only in spaces or letter case become the commonest. Codes do not."""
        self.acted.add("na_is_label")
        text = present(column, self.options.na_is_label)
        alike = spellings_of(text)
        spelling = {label: tidy(group[0]) for group in alike for label in group}
        if not (groups := [group for group in alike if len(group) > 1]):
            return text.map(spelling)
        if column.name in self.keeps_case:
            self.cased |= {column.name} if any(map(_differ_in_case, groups)) else set()
            return text.map({label: tidy(label) for label in spelling})
        codes = set(filter(CODE.search, spelling))
        merged, apart = [], []
        for group in groups:
            are_codes = 2 * len(codes) > len(spelling) or codes.intersection(group)
            if are_codes and len(set(map(tidy, group))) > 1:
                spelling |= {label: tidy(label) for label in group}
                apart.append(group)
            else:
                merged.append(group)
        is_constant = len(set(spelling.values())) == 1
        if is_constant and _differ_in_case(groups[0]) and not may_be_constant:
            raise DataError(
                f"Column {column.name!r} holds only {listing(groups[0])}, which differ in nothing "
                "but case. Pass ", Option("keep_case", column.name), " to keep them apart, or "
                "spell them alike if they are one label.",
            )  # fmt: skip
        for found, reading in ((merged, "one label"), (apart, "different codes")):
            if found:
                others = f", and likewise in {len(found) - 1} more cases" if found[1:] else ""
                self.inferred.append(
                    f"Column {column.name!r} is read with {listing(found[0])} as {reading}{others}."
                )
        return text.map(spelling)

    def codes(self, column: pd.Series, *, may_be_constant: bool = False) -> pd.Series:
        """Labels, among which Stata's lettered gaps are missing."""
        _refuse_sheet_errors(text := present(column))
        is_gap = text.str.fullmatch(MISSING_NUMBER, na=False)
        return self.labels(column.mask(is_gap), may_be_constant=may_be_constant)

    def typed(self, column: pd.Series) -> pd.Series:
        """Numbers if most values are numbers, dates if most are dates, and otherwise labels."""
        if (plain := _plain_numbers(column, self.options.decimal)) is not None:
            self.acted.add("decimal")
            return plain
        stored, text = _stored_and_text(column)
        if stored.empty and not pd.Series(text.unique()).str.contains(r"[\d#]", na=False).any():
            return self.labels(column)
        if _are(stored, date).any():  # R's Inf, as for an event that never came
            _require_all(~stored.isin([np.inf, -np.inf]), column, "dates")
        bare = _bare(text)
        fits = _fitting_marks(bare.dropna(), self.options.decimal)
        is_number = _joined(max(fits.values(), key=pd.Series.sum), _are(stored, Number))
        if 2 * is_number.sum() > len(is_number) or _is_number_like(bare.dropna(), stored):
            _require_all(is_number, column, "numbers")
            self.acted.add("decimal")
            mark = self.marks[column.name] = self._mark(bare, fits)
            digits = _canonical(bare, mark).str.lstrip("+").astype("float64[pyarrow]")
            values = pd.Series(digits.to_numpy(np.float64, na_value=np.nan), text.index)
            values = values / np.where(text.str.endswith("%", na=False), 100, 1)
            if values.abs().max() >= LEAST_LONG and stored.empty:
                exact = _canonical(text[values.notna()], mark)
                if exact.str.fullmatch(r"[+-]?\d+").all():
                    whole = pd.Series([int(one) for one in exact], exact.index, dtype=object)
                    return _long(whole, values).rename(column.name)
            return _joined(values, stored.astype(np.float64)).rename(column.name)
        filled = text.dropna().str.lower()
        is_date = filled.str.fullmatch(ANY_DATE).astype(bool)
        is_duration = filled.str.fullmatch(DURATION).astype(bool)
        if self.options.date_format is not None and not is_duration.any() and looks_timed(filled):
            is_date[:] = True
        if 2 * (is_date.sum() + _are(stored, date).sum()) > len(filled) + len(stored):
            _require_all(_are(stored, date), column, "dates")
            dates = _joined(self._dates(text), pd.to_datetime(stored, utc=True))
            return dates.dt.tz_convert(self._zone(text.dropna(), dates)).rename(column.name)
        is_stored = _are(stored, time, timedelta)
        if is_stored.any() or 2 * is_duration.sum() > len(filled) + len(stored):
            is_gap = filled.str.fullmatch(f"{MISSING_NUMBER}|nat").astype(bool)
            _require_all(_joined(is_duration | is_gap, is_stored), column, "durations")
            spelled = _joined(filled[is_duration].astype(object), stored.map(str))
            return pd.to_timedelta(spelled).reindex(column.index).rename(column.name)
        _refuse_sheet_errors(text)
        return self.labels(column)

    def plain(self, column: pd.Series, name: Hashable) -> pd.Series:
        """A column as it was given, but with the numbers that were read from it written plainly."""
        if pd.api.types.is_float_dtype(column) and (column.dropna().abs() < 2**53).all():
            # Statistical formats store whole numbers as floats.
            return column.astype("Int64") if (column.dropna() % 1 == 0).all() else column
        if name not in self.marks:
            return column
        text = _stored_and_text(column)[1].dropna()
        text = text[text.str.fullmatch(NUMBER[self.marks[name]])]
        return column.mask(column.index.isin(text.index), _canonical(text, self.marks[name]))

    def _mark(self, bare: pd.Series, fits: dict[str, pd.Series]) -> str:
        possible = [mark for mark in fits if fits[mark].all()]
        marked = bare.str.contains("[.,]", na=False).to_numpy(bool)
        if self.options.decimal or not marked.any():
            return possible[0]
        has_commas = bare.str.contains(",", regex=False).any()
        if possible == ["."] and not has_commas:
            return "."
        if len(possible) == 1:
            mark, reason = possible[0], "its own values show"
        # Elsewhere in a comma-separated file, "3,4" may be a list rather than a number.
        elif self._shared_mark == "." or (self._shared_mark == "," and self.table.separator != ","):
            mark, reason = self._shared_mark, "other columns in use show"
        elif self._shared_mark is None and self.table.separator == "," and not has_commas:
            mark, reason = ".", "commas separate the fields"
        else:
            where = f"In column {bare.name!r}, {first(bare, marked)}"
            fault = f"{where}, which could have a decimal mark or a thousands separator."
            marks = Option("decimal", "."), " or ", Option("decimal", ",")
            raise DataError(fault, " Name the decimal mark: ", *marks)
        example = bare[marked].iloc[:1]
        self.inferred.append(
            f"Column {bare.name!r} is read with a decimal {MARK_NAMES[mark]}, as {reason}: "
            f"{example.iloc[0]!r} is {_canonical(example, mark).iloc[0]}."
        )
        return mark

    def _evidence(self) -> list[pd.Series]:
        return [self.table.column(str(name)) for name in self.evidence]

    @cached_property
    def _shared_mark(self) -> str | None:
        """The decimal mark, if the columns that can be read in only one way agree on it."""
        marks = set()
        for column in filter(is_text, self._evidence()):
            text = _stored_and_text(column.iloc[:5_000])[1]
            fits = _fitting_marks(_bare(text).dropna(), None)
            possible = [mark for mark in fits if fits[mark].all()]
            marks.update(possible if len(possible) == 1 else [])
        return marks.pop() if len(marks) == 1 else None

    def _zone(self, text: pd.Series, dates: pd.Series) -> tzinfo | None:
        """The zone in which these dates show the times that the text has, if it has offsets."""
        is_zoned = text.str.fullmatch(f".*{ZONE}").to_numpy(bool)
        if not is_zoned.any():
            return None
        rule = f"Column {text.name!r} has dates with a time zone"
        require_rows(text, ~is_zoned, rule, " Give a zone to all of them, or to none.")
        offsets = text.str.replace(f"^.*?{ZONE}", r"\1", regex=True)
        spans = {
            offset: pd.Timestamp(f"2000-01-01T00:00{offset}").utcoffset()
            for offset in offsets.unique()
        }
        return zone_with(dates[text.index], pd.to_timedelta(offsets.map(spans)))

    def _dates(self, text: pd.Series) -> pd.Series:
        def parsed(pattern: str, source: pd.Series) -> pd.Series:
            return pd.to_datetime(source, format=pattern, errors="coerce", utc=True)

        def year_first(source: pd.Series, pattern: str = "mixed") -> pd.Series:
            # Left to itself, the parser takes a month above 12 for the day.
            is_swapped = source.str.contains(r"^\d{4}[-/.](?:1[3-9]|[2-9]\d)")
            return parsed(pattern, source.where(source.str.contains(r"\d{4}") & ~is_swapped))

        text = text.mask(text.str.fullmatch(MISSING_NUMBER, na=False))
        if self.options.date_format is not None:
            self.acted.add("date_format")
            try:
                readings = {"": parsed(self.options.date_format, text)}
            except ValueError as error:
                raise OptionError(Option("date_format"), f" cannot be used: {error}") from error
        elif text.str.fullmatch(YEAR_LAST).any():
            readings = {}
            pattern = "mixed" if text.str.contains("[AaPp][Mm]").any() else "ISO8601"
            for order, parts in (("day", r"\3-\2-\1"), ("month", r"\3-\1-\2")):
                iso = text.str.replace(r"^(\d+)[-/.](\d+)[-/.](\d{4})", parts, regex=True)
                readings[order] = year_first(iso.where(iso.str.fullmatch(YEAR_FIRST)), pattern)
        else:
            # SAS writes a colon between the date and the time.
            readings = {"": year_first(text.str.replace(r"^(\w+\d{4}):", r"\1 ", regex=True))}
        whole = [order for order in readings if readings[order].count() == text.count()]
        if len(whole) == 1 and whole[0]:
            self.inferred.append(
                f"Column {text.name!r} is read with the {whole[0]} first, as only that order fits "
                "all of its dates."
            )
        if whole and readings[whole[0]].equals(readings[whole[-1]]):
            return readings[whole[0]]
        if whole:
            wrong = readings["day"] != readings["month"]
        else:
            wrong = max(readings.values(), key=pd.Series.count).isna()
        where = first(text, (wrong & text.notna()).to_numpy(bool))
        fault = f"has dates, but {where}, which cannot be read in just one way."
        way_out = " Correct it, or give a format, as in ", Option("date_format", "%d/%m/%Y"), "."
        raise DataError(f"Column {text.name!r} {fault}", *way_out)


def _differ_in_case(labels: list[str]) -> bool:
    spellings = set(map(tidy, labels))
    return len({one.casefold() for one in spellings}) < len(spellings)


def _stored_and_text(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells that the file stores with a type, and the others."""
    if pd.api.types.infer_dtype(column) == "string":
        return column.iloc[:0].astype(object), present(column)
    is_stored = column.notna() & ~_are(column, str, bool)
    return column[is_stored], present(column[~is_stored])


def _plain_numbers(column: pd.Series, decimal: str | None) -> pd.Series | None:
    """Arrow's quick reading of a column, where no other reading is possible."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    try:
        numbers = column.mask(column.isin(("", "NA"))).astype("float64[pyarrow]")
    except ValueError:
        return None
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    is_ordinary = 0 < numbers.count() == np.count_nonzero(np.abs(values) < LEAST_LONG)
    pointed = column.head(0) if decimal == "." else column[column.str.contains(".", regex=False)]
    may_group = len(pointed) and (decimal or pointed.head(100).str.fullmatch(NUMBER[","]).all())
    is_plain = is_ordinary and not may_group
    return pd.Series(values, column.index, name=column.name) if is_plain else None


def _long(whole: pd.Series, floats: pd.Series) -> pd.Series:
    """Whole numbers with all their digits. Past 64 bits, only if floats would merge some."""
    if whole.abs().max() < 2**63:
        return whole.astype("Int64").reindex(floats.index)
    return whole.reindex(floats.index) if floats.nunique() < whole.nunique() else floats


def _are(cells: pd.Series, *kinds: type) -> pd.Series:
    return cells.map(lambda cell: isinstance(cell, kinds)).astype(bool)


def _joined(from_text: pd.Series, from_stored: pd.Series) -> pd.Series:
    return pd.concat([from_text, from_stored]).sort_index() if len(from_stored) else from_text


def _require_all(fits: pd.Series, column: pd.Series, kind: str) -> None:
    if not fits.all():
        wrong = column.index.isin(fits.index[~fits])
        fault = f"Column {column.name!r} looks like {kind}, but {first(present(column), wrong)}."
        declare = " Correct that, declare it in ", Option("missing_codes")
        as_labels = ", or name the column in ", Option("categorical"), " if its values are labels."
        raise DataError(fault, *declare, *as_labels)


def _refuse_sheet_errors(text: pd.Series) -> None:
    if (wrong := text.str.fullmatch(SHEET_ERROR, na=False).to_numpy(bool)).any():
        fault = f"In column {text.name!r}, {first(text, wrong)}, a spreadsheet's error."
        raise DataError(fault, " Correct that, or declare it in ", Option("missing_codes"), ".")


def _bare(text: pd.Series) -> pd.Series:
    """Would-be numbers without their units, and with Stata's lettered gaps as missing."""
    is_gap = text.str.lower().str.fullmatch(MISSING_NUMBER).fillna(False)
    text = text.mask(is_gap).str.replace("−", "-")
    if not text.str.contains(f"[{CURRENCIES}%(]").any():
        return text
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    # A unit is dropped only if every value has the same one.
    for unit in f"{CURRENCIES}%":
        if text.dropna().str.contains(unit, regex=False).all():
            return text.str.replace(rf"[{SPACES}]?{re.escape(unit)}[{SPACES}]?", "", regex=True)
    return text


def _is_number_like(bare: pd.Series, stored: pd.Series) -> bool:
    """Whether most values are numbers in some style, or very many are, as with "<0.5" or "60 kg"."""
    number = f"[{CURRENCIES}]?(?:{NUMBER['.']}|{NUMBER[',']}) ?[{CURRENCIES}%]?"
    measurements = bare[bare.str.fullmatch(f"[<>≤≥~]? ?{number}(?: ?[A-Za-z/]{{1,6}})?")]
    numbers = stored[_are(stored, Number)]
    return bool(
        2 * (bare.str.fullmatch(number).sum() + len(numbers)) > len(bare) + len(stored)
        or measurements.nunique() + numbers.nunique() > MOST_CODES_AS_TEXT
    )


def _fitting_marks(text: pd.Series, decimal: str | None) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(NUMBER[mark]).astype(bool) for mark in decimal or ".,"}


def _canonical(text: pd.Series, mark: str) -> pd.Series:
    grouping = "," if mark == "." else "."
    return text.str.replace(f"[{SPACES}{grouping}]", "", regex=True).str.replace(mark, ".")
