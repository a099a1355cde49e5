"""A file's column as the variable that its role needs."""

from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd

from genmatch.data.columns import as_numbers, is_categorical, is_text
from genmatch.data.treatment import treated_rows
from genmatch_cli.files.cells import Interpreter, present
from genmatch_cli.files.names import folded, tidy
from genmatch_cli.terminal import warn
from genmatch_core.errors import DataError, listing

Role = Literal["treatment", "outcome", "number", "label", "stratum", "covariate"]


def variable(
    column: pd.Series,
    role: Role,
    value_labels: Mapping[Any, str],
    interpreter: Interpreter,
    treated: str | None,
) -> pd.Series:
    codes = column
    if value_labels and role != "number":
        column = _labelled(column, value_labels)
    elif is_text(column):
        # As strata, 007 and 7 are different codes.
        is_code = role == "stratum" and not present(column).str.contains("[.,]").any()
        column = (interpreter.labels if role == "label" or is_code else interpreter.typed)(column)
    if role == "label":
        return column.astype("category")
    if role == "number":
        return pd.Series(as_numbers(column), column.index)
    if role not in ("treatment", "outcome") or not is_categorical(column):
        return column
    if role == "treatment" and treated is not None:
        return (
            column if not value_labels or folded(treated) in map(folded, column.dropna()) else codes
        )
    try:
        is_yes = pd.Series(treated_rows(column, None) * 1.0, column.index)
    except DataError:
        if value_labels and set(codes.dropna()) == {0, 1}:
            return codes
        if role == "treatment":
            return column
        raise DataError(
            f"The outcome {column.name!r} must be numbers, or yes and no, but it holds "
            f"{listing(column.dropna().unique())}."
            + " Name it in --numeric to use its codes."
            * bool(value_labels)
        ) from None
    return is_yes.where(column.notna())


def _labelled(column: pd.Series, by_code: Mapping[Any, str]) -> pd.Series:
    """A column with value labels is a category, unless some of its values have none."""
    codes = sorted(column.dropna().unique())
    if set(codes) <= set(by_code):
        named = {code: tidy(by_code[code]) for code in codes}
        return column.map(named).astype(pd.CategoricalDtype(list(dict.fromkeys(named.values()))))
    if not is_text(column) and (marked := [code for code in codes if code in by_code]):
        meanings = listing(f"{code:g} = {by_code[code]}" for code in marked)
        warn(f"Column {column.name!r} is used as numbers, including the labelled {meanings}.")
    return column
