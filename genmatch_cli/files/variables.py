"""A file's column as the variable that its role needs."""

from collections.abc import Hashable
from contextlib import suppress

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
from genmatch_cli.files.usage import Role, Usage
from genmatch_core.errors import DataError, Option, listing


class Use:
    """A column in use, with what the file and the options say of it.

    A grouping's values name groups. `is_stored` marks the run of an earlier release.
    """

    def __init__(self, name: Hashable, role: Role, usage: Usage, interpreter: Interpreter) -> None:
        table, position = interpreter.table, usage.positions[name]
        self.role, self.interpreter = role, interpreter
        self.cells = table.column(str(name)).rename(name)
        self.is_grouping = name in usage.groupings and interpreter.keeps_codes_apart
        self.missing_codes = [code for code, where in usage.missing_codes.values() if name in where]
        declared = table.value_labels.get(table.header[position], {})
        self.labels = {code: tidy(label) for code, label in declared.items()}
        self.is_ordinal = table.header[position] in table.ordinal
        self.is_in_expression, self.is_stored = position in usage.in_expressions, bool(usage.legacy)

    def variable(self) -> tuple[pd.Series, ValueLabels]:
        """The values, and the labels of the codes that they hold or stand for."""
        column = self._without_codes(self.cells)
        if self.role == "label" and is_text(column) and not self.labels:
            return self.interpreter.labels(column).astype("category"), {}
        codes = column = settled(column)
        labels, focal = self.labels, self.interpreter.options.treated
        if labels and self.role not in ("number", "presence"):
            column = self._labelled(column)
        elif is_text(column):
            column = self._interpreted(column)
        if self.role == "label":
            column = column.astype("category")
        elif self.role == "number" and (codes.dtype.kind in "fi" or column.dtype.kind == "i"):
            column = codes if codes.dtype.kind in "fi" else column
        elif self.role in ("number", "weight"):
            column = pd.Series(as_numbers(codes if labels else column), column.index)
        elif self.role == "outcome" and is_categorical(column):
            return self._outcome(column, codes)
        elif self.role == "treatment" and self.is_grouping and is_categorical(column):
            if labels and focal is not None and folded(focal) not in map(folded, column.dropna()):
                column = codes
            elif self.is_stored and focal is None:
                # Such a run knows two arms as 0 and 1.
                with suppress(DataError):
                    return self._outcome(column, codes)
        return column, labels

    def _without_codes(self, column: pd.Series) -> pd.Series:
        for code in self.missing_codes:
            if (is_gap := _has_code(column, code)).any():
                self.interpreter.gaps.add((column.name, code))
                column = column.mask(is_gap)
        return column

    def _outcome(self, column: pd.Series, codes: pd.Series) -> tuple[pd.Series, ValueLabels]:
        """Yes and no as 1 and 0, whatever their codes; or else labelled codes of 0 and 1."""
        levels, labels = column.dropna().unique(), self.labels
        if (yes := affirmative(levels)) is None:
            if labels and set(codes.dropna()) == {0, 1}:
                return codes, labels
            advice = (" Name it in ", Option("numeric"), " to use its codes.")
            rule = f"The outcome {column.name!r} must be numbers, or yes and no"
            raise DataError(f"{rule}, but it holds {listing(levels)}.", *(advice if labels else ()))
        numbers = {level: float(spelling(level) == yes) for level in levels}
        is_yes = column.map(numbers).astype(np.float64)
        words = {number: level for level, number in numbers.items()}
        codes_are_seen = labels and self.is_in_expression and not self.is_stored
        if codes_are_seen and (is_yes != codes)[codes.notna()].any():
            raise DataError(
                f"As an outcome, {column.name!r} is 1 for {words[1]!r}, but an expression would see "
                f"other codes. Write that outcome as {column.name} == {words[1]!r}."
            )
        return is_yes, words

    def _interpreted(self, column: pd.Series) -> pd.Series:
        """Text as values. In strata, 007 and 7 are different codes, and so are 1.1 and 1.10."""
        if self.role in ("stratum", "presence"):
            return self.interpreter.codes(column, may_be_constant=self.role == "presence")
        values = self._without_codes(self.interpreter.typed(column))
        if self.is_grouping and self.role != "number" and values.dtype.kind in "fi":
            spellings = present(column)[values.notna()].drop_duplicates()
            numbers = values[spellings.index]
            if (repeated := numbers[numbers.duplicated()]).size:
                if self.role == "treatment":
                    return self.interpreter.codes(column)
                alike = listing(spellings[numbers == repeated.iloc[0]])
                fault = f"is both a quantity and a grouping, and {alike} would be one number."
                apart = " Name it in ", Option("categorical"), " to keep them apart"
                merged = ", or in ", Option("numeric"), " if they are the same."
                raise DataError(f"Column {column.name!r} {fault}", *apart, *merged)
        return values

    def _labelled(self, column: pd.Series) -> pd.Series:
        """A column whose values all have labels is a category. Among numbers, a label is ambiguous."""
        codes = sorted(column.dropna().unique())
        labels = {code: self.labels[code] for code in codes if code in self.labels}
        if len(labels) == len(codes):
            if self.is_ordinal:
                # A level that no row has is still a step.
                declared = pd.Series(sorted(self.labels), name=column.name)
                steps = self._without_codes(declared).dropna()
                labels = {code: self.labels[code] for code in steps}
            levels = list(dict.fromkeys(labels.values()))
            return column.map(labels).astype(pd.CategoricalDtype(levels, ordered=self.is_ordinal))
        if not labels or is_text(column) or self.role in ("label", "treatment"):
            return column
        meanings = listing(f"{code:.15g} = {label}" for code, label in labels.items())
        fault = f"Column {column.name!r} holds numbers, but also the labelled {meanings}."
        code = Option("missing_codes", f"{column.name}={next(iter(labels)):.15g}")
        if_real = " If the codes are real values, pass ", Option("numeric", column.name), "."
        raise DataError(fault, " If a code marks a gap, declare it, as in ", code, ".", *if_real)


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
