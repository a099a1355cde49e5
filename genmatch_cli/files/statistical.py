"""Stata, SPSS and SAS files."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from genmatch.toolkit.data import as_numbers, check_size
from genmatch_cli.files.cells import settled
from genmatch_cli.files.table import Table, codec_named
from genmatch_cli.files.times import DAY, from_counts
from genmatch_core.errors import Option, OptionError

# The reader takes iconv's names, most of which are Python's with hyphens.
ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}
EPOCH = "1960-01-01"
# Display formats, with the seconds in their unit and the day from which they count, if any.
# Stata's weeks, months, quarters and years stay numbers, so that differences keep their unit.
Formats = dict[str, tuple[float, str | None]]
STATA: Formats = {r"%-?t?d.*": (DAY, EPOCH), r"%-?t[cC].*": (0.001, EPOCH)}
SPSS: Formats = {
    "[AEJS]?DATE|DATETIME|YMDHMS|(Q|MO|WK)YR": (1, "1582-10-14"),
    "[DM]?TIME": (1, None),
}
SAS: Formats = {
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYMON|MON(YY|NAME|TH)|QTRR?|YEAR|DAY"
    "|(WEEK|WORD)DAT[EX]|WEEK(DAY|U|V|W)|DOWNAME|JUL(IAN|DAY)|(E|B|IS)8601DA|NLDATE.*"
    "|EURDF(D[DEN]|DWN|M[NY]|W[DK]X)": (DAY, EPOCH),
    "DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601(D[TNZX]|LX)|NLDATM.*"
    "|EURDFDT": (1, EPOCH),
    "TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|(E|B|IS)8601(T[MZX]|LZ)|NLTIM.*": (1, None),
}
STATA_CLOCK = r"%-?t[cC][HhMmSsAaPp:._!]+"
LEAP_SECONDS = sorted(
    [f"{year}-01" for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
    + [f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
)


def read_statistical(data: bytes, reader: str, encoding: str | None) -> Table:
    if encoding is not None:
        codec = codec_named(encoding).name
        if codec.startswith(("utf-16", "utf-32")):
            raise OptionError(Option("encoding", encoding), " cannot apply to this kind of file.")
        encoding = ICONV_NAMES.get(codec, codec.replace("_", "-"))

    def read(**options: object) -> Any:
        return getattr(pyreadstat, reader)(io.BytesIO(data), encoding=encoding, **options)

    _, declared = read(metadataonly=True, **{"user_missing": True} if reader == "read_sav" else {})
    check_size(declared.number_rows or 0, 1)
    # The reader's own conversion knows few formats, wraps durations and fails on one odd date.
    frame, about = read(disable_datetime_conversion=True)
    formats, timed = {"read_dta": STATA, "read_sav": SPSS}.get(reader, SAS), {}
    for name, kind in about.readstat_variable_types.items():
        style = about.original_variable_types.get(name) or ""
        if kind != "string" and (times := _times(frame[name], style, formats)) is not None:
            frame[name] = timed[name] = times
        elif kind == "float":
            # The reader widens single precision, in which 999.9 is not the 999.9 that users type.
            frame[name] = frame[name].astype("float32")
    value_labels = {
        name: {
            code: label
            for code, label in labels.items()
            # Among numbers, a letter is one of Stata's missing values.
            if isinstance(code, str) == (about.readstat_variable_types[name] == "string")
            and not any(one["lo"] <= code <= one["hi"] for one in declared.missing_ranges.get(name, []))
        }
        for name, labels in about.variable_value_labels.items()
        if name not in timed
    }  # fmt: skip
    return Table(
        frame,
        value_labels=value_labels,
        ordinal=frozenset(name for name in frame if about.variable_measure.get(name) == "ordinal"),
        variable_labels={name: text for name, text in about.column_names_to_labels.items() if text},
        formerly=partial(_formerly, read, timed) if timed else dict,
    )


def _times(column: pd.Series, style: str, formats: Formats) -> pd.Series | None:
    """Dates or durations, if that is what the display format shows."""
    for pattern, (seconds, epoch) in formats.items():
        if re.fullmatch(rf"(?:{pattern})[\d.]*", style if formats is STATA else style.upper()):
            counts = column.astype(np.float64)
            if re.fullmatch(STATA_CLOCK, style) and counts.abs().max() * seconds < 366 * DAY:
                epoch = None
            elif re.match("%-?tC", style):  # This clock counts leap seconds.
                leaps = (np.array(LEAP_SECONDS, "M8[ms]") - np.datetime64(EPOCH)).astype(float)
                leaps += 1_000 * np.arange(len(leaps))
                counts -= 1_000 * np.searchsorted(leaps, counts, "right")
            return from_counts(counts, seconds, epoch)
    return None


def _formerly(read: Callable[..., Any], timed: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """The columns in which the reader's own conversion, which release 0.2.0 used, differs."""
    former = {name: settled(column) for name, column in read(usecols=list(timed))[0].items()}
    return {
        name: column
        for name, column in former.items()
        if column.dtype.kind != "m"
        and not np.array_equal(as_numbers(column), as_numbers(settled(timed[name])), equal_nan=True)
    }
