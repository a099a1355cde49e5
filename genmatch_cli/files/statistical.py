"""Stata, SPSS and SAS files."""

import io

import pandas as pd
import pyreadstat

from genmatch.toolkit import check_size
from genmatch_cli.files.names import codec_named
from genmatch_cli.files.table import Table
from genmatch_core.errors import Option, OptionError

# The reader takes iconv's names, most of which are Python's with hyphens.
ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}


def read_statistical(data: bytes, reader: str, encoding: str | None) -> Table:
    if encoding is not None:
        codec = codec_named(encoding).name
        if codec.startswith(("utf-16", "utf-32")):
            raise OptionError(Option("encoding", encoding), " cannot apply to this kind of file.")
        encoding = ICONV_NAMES.get(codec, codec.replace("_", "-"))
    read = getattr(pyreadstat, reader)
    _, about = read(io.BytesIO(data), encoding=encoding, metadataonly=True)
    check_size(about.number_rows or 0, 1)
    frame, about = read(io.BytesIO(data), encoding=encoding)
    # The reader turns durations into times of day, which lose whole days.
    if times := [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "time"]:
        stored, _ = read(
            io.BytesIO(data), encoding=encoding, usecols=times, disable_datetime_conversion=True
        )
        for name in times:
            frame[name] = pd.to_timedelta(stored[name], unit="ms" if reader == "read_dta" else "s")
    # The reader widens single precision, in which 999.9 is not the 999.9 that users type.
    for name in frame.select_dtypes(float):
        if about.readstat_variable_types[name] == "float":
            frame[name] = frame[name].astype("float32")
    if reader == "read_sav":
        _, declared = read(
            io.BytesIO(data), encoding=encoding, metadataonly=True, user_missing=True
        )
        for name, labels in about.variable_value_labels.items():
            gaps = declared.missing_ranges.get(name, [])
            about.variable_value_labels[name] = {
                code: label
                for code, label in labels.items()
                if not any(gap["lo"] <= code <= gap["hi"] for gap in gaps)
            }
    ordinal = frozenset(name for name in frame if about.variable_measure.get(name) == "ordinal")
    labels = {name: text for name, text in about.column_names_to_labels.items() if text}
    return Table(
        frame, value_labels=about.variable_value_labels, ordinal=ordinal, variable_labels=labels
    )
