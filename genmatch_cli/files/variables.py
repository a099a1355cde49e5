"""A file's column as the variable that its role needs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from genmatch.toolkit import as_numbers, assignment_of, is_categorical, is_text
from genmatch_cli.files.cells import Interpreter, present, settled
from genmatch_cli.files.names import folded, tidy
from genmatch_cli.files.table import ValueLabels
from genmatch_core.errors import DataError, Option, listing

# "number" and "label" are what the user declared. A "presence" matters only where it is missing.
Role = Literal[
    "treatment", "outcome", "weight", "number", "label", "stratum", "covariate", "presence"
]


@dataclass(frozen=True, kw_only=True)
class Use:
    """What is known of a column in use, besides its cells. A grouping's values name groups."""

    role: Role
    is_grouping: bool
    missing_codes: Collection[str]
    value_labels: ValueLabels
    is_ordinal: bool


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
    column: pd.Series, use: Use, interpreter: Interpreter, treated: str | None
) -> pd.Series:
    column = _without_codes(column, use, interpreter)
    if use.role == "label" and is_text(column) and not use.value_labels:
        return interpreter.labels(column).astype("category")
    codes = column = settled(column)
    if use.value_labels and use.role not in ("number", "presence"):
        column = _labelled(column, use, interpreter)
    elif is_text(column):
        column = _interpreted(column, use, interpreter)
    if use.role == "label":
        return column.astype("category")
    if use.role == "number" and codes.dtype.kind in "fi":
        return codes
    if use.role == "number" and column.dtype.kind == "i":
        return column
    if use.role in ("number", "weight"):
        return pd.Series(as_numbers(codes if use.value_labels else column), column.index)
    if use.role not in ("treatment", "outcome") or not is_categorical(column):
        return column
    if use.role == "treatment" and treated is not None:
        is_label = not use.value_labels or folded(treated) in map(folded, column.dropna())
        return column if is_label else codes
    try:
        is_yes = pd.Series(assignment_of(column, None).treated * 1.0, column.index)
    except DataError:
        if use.value_labels and set(codes.dropna()) == {0, 1}:
            return codes
        if use.role == "treatment":
            return column
        advice = (" Name it in ", Option("numeric"), " to use its codes.")
        raise DataError(
            f"The outcome {column.name!r} must be numbers, or yes and no, but it holds "
            f"{listing(column.dropna().unique())}.",
            *(advice if use.value_labels else ()),
        ) from None
    return is_yes.where(column.notna())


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
