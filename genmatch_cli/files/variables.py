"""A file's column as the variable that its role needs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from genmatch.toolkit.data import (
    ValueLabels,
    affirmative,
    as_numbers,
    is_categorical,
    is_text,
    spelling,
)
from genmatch_cli.files.cells import Interpreter, present, settled
from genmatch_cli.files.table import folded, tidy
from genmatch_core.errors import DataError, Option, listing

# "number" and "label" are what the user declared. A "presence" matters only where it is missing.
Role = Literal[
    "treatment", "outcome", "weight", "number", "label", "stratum", "covariate", "presence"
]


@dataclass(frozen=True, kw_only=True)
class Use:
    """What is known of a column in use, besides its cells.

    A grouping's values name groups. `is_stored` marks the run of an earlier release.
    """

    role: Role
    is_grouping: bool
    missing_codes: Collection[str]
    value_labels: ValueLabels
    is_ordinal: bool
    is_in_expression: bool
    is_stored: bool


def _has_code(column: pd.Series, code: str) -> pd.Series:
    """Which cells hold this code, as the same number or the same text."""
    number = pd.to_numeric(code, errors="coerce")
    if column.dtype in (np.float32, pd.Float32Dtype()):
        return column.eq(np.float32(number)).fillna(False).astype(bool)
    text = column.astype("string[pyarrow]").str.strip().str.lower()
    is_number = pd.to_numeric(text.str.replace(",", "."), errors="coerce").eq(number).fillna(False)
    # In text, 99.000 may be ninety-nine thousand.
    if is_text(column):
        is_number &= ~text.str.contains(r"[.,]\d{3}$", na=False)
    return (is_number | text.isin([code.lower()])).astype(bool)


def _without_codes(column: pd.Series, use: Use, interpreter: Interpreter) -> pd.Series:
    for code in use.missing_codes:
        if (is_gap := _has_code(column, code)).any():
            interpreter.gaps.add((column.name, code))
            column = column.mask(is_gap)
    return column


def variable(
    column: pd.Series, use: Use, interpreter: Interpreter, focal: str | None
) -> tuple[pd.Series, ValueLabels]:
    """The values, and the labels of the codes that they hold or stand for."""
    column = _without_codes(column, use, interpreter)
    if use.role == "label" and is_text(column) and not use.value_labels:
        return interpreter.labels(column).astype("category"), {}
    codes = column = settled(column)
    labels = {code: tidy(label) for code, label in use.value_labels.items()}
    if labels and use.role not in ("number", "presence"):
        column = _labelled(column, use, interpreter)
    elif is_text(column):
        column = _interpreted(column, use, interpreter)
    if use.role == "label":
        column = column.astype("category")
    elif use.role == "number" and (codes.dtype.kind in "fi" or column.dtype.kind == "i"):
        column = codes if codes.dtype.kind in "fi" else column
    elif use.role in ("number", "weight"):
        column = pd.Series(as_numbers(codes if labels else column), column.index)
    elif use.role == "outcome" and is_categorical(column):
        return _outcome(column, codes, labels, use)
    elif use.role == "treatment" and use.is_grouping and is_categorical(column):
        if labels and focal is not None and folded(focal) not in map(folded, column.dropna()):
            column = codes
        elif use.is_stored and focal is None:
            # Such a run knows two arms as 0 and 1.
            with suppress(DataError):
                return _outcome(column, codes, labels, use)
    return column, labels


def _outcome(
    column: pd.Series, codes: pd.Series, labels: ValueLabels, use: Use
) -> tuple[pd.Series, ValueLabels]:
    """Yes and no as 1 and 0, whatever their codes; or else labelled codes of 0 and 1."""
    levels = column.dropna().unique()
    if (yes := affirmative(levels)) is None:
        if labels and set(codes.dropna()) == {0, 1}:
            return codes, labels
        advice = (" Name it in ", Option("numeric"), " to use its codes.")
        raise DataError(
            f"The outcome {column.name!r} must be numbers, or yes and no, but it holds "
            f"{listing(levels)}.",
            *(advice if labels else ()),
        )
    numbers = {level: float(spelling(level) == yes) for level in levels}
    is_yes, words = column.map(numbers).astype(np.float64), {at: key for key, at in numbers.items()}
    if (
        labels
        and use.is_in_expression
        and not use.is_stored
        and (is_yes != codes)[codes.notna()].any()
    ):
        raise DataError(
            f"As an outcome, {column.name!r} is 1 for {words[1]!r}, but an expression would see "
            f"other codes. Write that outcome as {column.name} == {words[1]!r}."
        )
    return is_yes, words


def _interpreted(column: pd.Series, use: Use, interpreter: Interpreter) -> pd.Series:
    """Text as values. In strata, 007 and 7 are different codes, and so are 1.1 and 1.10."""
    if use.role in ("stratum", "presence"):
        return interpreter.codes(column, may_be_constant=use.role == "presence")
    values = _without_codes(interpreter.typed(column), use, interpreter)
    if use.is_grouping and use.role != "number" and values.dtype.kind in "fi":
        spellings = present(column)[values.notna()].drop_duplicates()
        numbers = values[spellings.index]
        if (repeated := numbers[numbers.duplicated()]).size:
            if use.role == "treatment":
                return interpreter.codes(column)
            raise DataError(
                f"Column {column.name!r} is both a quantity and a grouping, and "
                f"{listing(spellings[numbers == repeated.iloc[0]])} would be one number. Name it in ",
                Option("categorical"),
                " to keep them apart, or in ",
                Option("numeric"),
                " if they are the same.",
            )
    return values


def _labelled(column: pd.Series, use: Use, interpreter: Interpreter) -> pd.Series:
    """A column whose values all have labels is a category. Among numbers, a label is ambiguous."""
    codes = sorted(column.dropna().unique())
    labels = {code: tidy(use.value_labels[code]) for code in codes if code in use.value_labels}
    if len(labels) == len(codes):
        if use.is_ordinal:
            # A level that no row has is still a step.
            declared = pd.Series(sorted(use.value_labels), name=column.name)
            steps = _without_codes(declared, use, interpreter).dropna()
            labels = {code: tidy(use.value_labels[code]) for code in steps}
        levels = list(dict.fromkeys(labels.values()))
        return column.map(labels).astype(pd.CategoricalDtype(levels, ordered=use.is_ordinal))
    if not labels or is_text(column) or use.role in ("label", "treatment"):
        return column
    meanings = listing(f"{code:.15g} = {label}" for code, label in labels.items())
    raise DataError(
        f"Column {column.name!r} holds numbers, but also the labelled {meanings}. If a code "
        "marks a gap, declare it, as in ",
        Option("missing_codes", f"{column.name}={next(iter(labels)):.15g}"),
        ". If the codes are real values, pass ",
        Option("numeric", column.name),
        ".",
    )
