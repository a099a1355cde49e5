"""Reading a file as an earlier release did, so that its stored run rebuilds to the same matching.

`legacy` is 1 for release 0.1.0, 2 for release 0.2.0, and None for this one.
"""

import re
from collections.abc import Hashable
from dataclasses import replace
from datetime import UTC, timezone, tzinfo

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from genmatch.toolkit.data import ANY_DATE, VALUE_LABELS, affirmative, is_categorical, looks_timed
from genmatch_cli.files.cells import Interpreter, present, spellings_of
from genmatch_cli.files.table import Table, tidy
from genmatch_cli.files.usage import Usage
from genmatch_cli.options import DataOptions
from genmatch_core.errors import listing, warn
from genmatch_core.storage import Json


def legacy_of(stored: Json) -> int | None:
    """Which release's reading a run record needs. Release 0.2.0 stored True or False."""
    legacy = stored["input"].get("legacy", True)
    return (1 if legacy else 2) if isinstance(legacy, bool) else legacy


def as_formerly_given(options: DataOptions, legacy: int | None) -> DataOptions:
    """Release 0.1.0 stored utf-8 for no encoding. Both releases took the term `(x)^2` as `x`."""
    if legacy and options.formula:
        formula = re.sub(r"(\([^()+*]*\))\s*(?:\^|\*\*)\s*\d+", _without_power, options.formula)
        options = replace(options, formula=formula)
    is_default = legacy == 1 and options.encoding == "utf-8"
    return replace(options, encoding=None) if is_default else options


def _without_power(power: re.Match[str]) -> str:
    depth = sum((sign in "({") - (sign in ")}") for sign in power.string[: power.start()])
    return power[0] if depth else power[1]


def as_formerly_read(table: Table, usage: Usage) -> Table:
    """The table with the values that a stored run saw, and a warning where those were wrong."""
    if not usage.legacy:
        return table
    in_use = {table.header[position] for position in usage.positions.values()}
    former = {
        name: column.set_axis(table.rows.index)
        for name, column in table.formerly().items()
        if name in in_use and list(map(str, column)) != list(map(str, table.column(name)))
    }
    rows, value_labels = table.rows.copy(deep=False), dict(table.value_labels)
    for name, column in former.items():
        rows[name], value_labels[name] = column, column.attrs
    if former:
        warn(
            f"The stored run ignored the missing codes, date format or time zone of "
            f"{listing(former)}, and so does its rebuilding. Run the analysis again to use them."
        )
    for name in value_labels.keys() & in_use if usage.legacy == 1 else ():
        is_labelled = rows[name].dropna().isin(list(value_labels[name]))
        if is_labelled.any() and not is_labelled.all() and infer_dtype(rows[name]) != "string":
            labels = listing(value_labels[name].values())
            warn(f"Column {name!r} is used as numbers, with {labels}.")
            del value_labels[name]
    return replace(table, rows=rows, value_labels=value_labels)


def formerly_treated(data: pd.DataFrame, treatment: Hashable) -> Hashable:
    """Of a labelled treatment, earlier releases took an evident label or else code 1, unasked."""
    column, labels = data[treatment], data.attrs[VALUE_LABELS].get(treatment)
    if not labels:
        return None
    return (affirmative(column.dropna().unique()) or labels.get(1)) if is_categorical(column) else 1


class SecondInterpreter(Interpreter):
    """Release 0.2.0 took dates to be in UTC, unless all had one offset."""

    def _zone(self, text: pd.Series, dates: pd.Series) -> tzinfo:
        zone = super()._zone(text, dates)
        return zone if isinstance(zone, timezone) else UTC


class FirstInterpreter(Interpreter):
    """Release 0.1.0 merged all letter cases, and knew no durations, time zones or long integers."""

    keeps_codes_apart = False

    def _evidence(self) -> list[pd.Series]:
        return [column for _, column in self.table.rows.items()]

    def labels(self, column: pd.Series, *, may_be_constant: bool = False) -> pd.Series:
        text = present(column, self.options.na_is_label)
        return text.map({label: tidy(group[0]) for group in spellings_of(text) for label in group})

    def codes(self, column: pd.Series, *, may_be_constant: bool = False) -> pd.Series:
        has_mark = present(column).str.contains("[.,]").any()
        return self.typed(column) if has_mark else super().codes(column)

    def typed(self, column: pd.Series) -> pd.Series:
        text = present(column).dropna().str.lower()
        is_date = text.str.fullmatch(ANY_DATE) & ~text.str.contains(r"^[^: ]*\d{4}:")
        is_all_text = infer_dtype(column) == "string"
        if is_all_text and looks_timed(text) and 2 * is_date.sum() <= len(text):
            return self.labels(column).astype("category")
        values = super().typed(column)
        is_long = infer_dtype(values) == "integer"
        return values.astype("Float64").astype(np.float64) if is_long else values

    def _zone(self, text: pd.Series, dates: pd.Series) -> tzinfo:
        return UTC


INTERPRETERS: dict[int | None, type[Interpreter]] = {1: FirstInterpreter, 2: SecondInterpreter}
