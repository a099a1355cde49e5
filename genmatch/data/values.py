"""The values in an expression, and the rules by which one kind may stand for another.

A rule that refuses raises `TypeError`, to which the caller adds the expression.
"""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from genmatch.data.labels import ValueLabels, codes_of
from genmatch.data.treatment import spelling
from genmatch_core.errors import listing

TRUTHS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))


class Type(StrEnum):
    """What a value holds, as messages name it."""

    NUMBER = "numbers"
    LOGICAL = "TRUE or FALSE"
    DATE = "dates"
    DURATION = "durations"
    CATEGORY = "categories"
    TEXT = "text"
    LIST = "a list"
    BASIS = "several columns"


@dataclass(frozen=True, eq=False)
class Value:
    """A constant, or a Series with a value for each row.

    Logicals are 0, 1 or NaN, dates and durations are days, and categories are categorical.
    `read_date` turns text into days on the same line as these dates, in their time zone.
    """

    data: Any
    type: Type = Type.NUMBER
    name: str = ""
    labels: ValueLabels = field(default_factory=dict)
    read_date: Callable[[str], float] | None = None
    filled: str | None = None

    @property
    def levels(self) -> list[Hashable]:
        """A category's levels, less any that stands in for missing values."""
        return [level for level in self.data.cat.categories if level != self.filled]

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.data, pd.Series)

    @property
    def is_na(self) -> bool:
        return isinstance(self.data, float) and bool(np.isnan(self.data))

    @cached_property
    def truths(self) -> dict[Hashable, float]:
        """0 or 1 for each level, if they spell no and yes."""
        levels = {level: spelling(level) for level in self.levels}
        pair = next((pair for pair in TRUTHS if set(levels.values()) <= set(pair)), None)
        return {level: pair.index(word) for level, word in levels.items()} if pair else {}

    @cached_property
    def codes(self) -> dict[Hashable, Any]:
        """What each level stands for: its code in the file, its truth, or the number it spells."""
        levels = self.levels
        if self.labels:
            return codes_of(levels, self.labels)
        numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
        spelled = dict(zip(levels, numbers, strict=True)) if numbers.notna().all() else {}
        return self.truths or spelled

    def refusal(self, problem: str) -> TypeError:
        what = f"is {self.type}" if self.type in (Type.TEXT, Type.LIST) else f"holds {self.type}"
        if self.type == Type.CATEGORY:
            what += f" ({listing(self.levels, 5)})"
        return TypeError(f"{self.name} {what}, {problem}")

    def as_codes(self) -> Any:
        """Numbers, with a category as its codes. A level for filled values takes their mean."""
        if self.type != Type.CATEGORY:
            return self.data if self.type == Type.NUMBER else self.as_numbers()
        if not self.codes or not all(isinstance(code, Real) for code in self.codes.values()):
            raise self.refusal("which have no numeric codes. Compare it with a level, in quotes.")
        codes = self.data.astype(object).map(self.codes).astype(np.float64)
        return codes.mask(codes.isna() & self.data.notna(), codes.mean())

    def as_numbers(self) -> Any:
        """Numbers for arithmetic. A category has them only if it means no and yes, as 0 and 1."""
        if self.type in (Type.NUMBER, Type.LOGICAL, Type.DURATION):
            return float(self.data) if self.is_constant else self.data.astype(np.float64)
        if self.type == Type.DATE:
            raise self.refusal("not numbers. Subtract another date from it, which gives days.")
        if self.type != Type.CATEGORY:
            raise self.refusal("not numbers.")
        is_binary = self.codes and set(self.codes.values()) <= {0, 1}
        if not is_binary or (self.truths and self.truths != self.codes):
            raise self.refusal("not numbers or TRUE and FALSE. Compare it with a level, using ==.")
        return self.as_codes()

    def as_logical(self) -> Any:
        numbers = self.as_numbers()
        if not np.all((numbers == 0) | (numbers == 1) | np.isnan(numbers)):
            raise self.refusal("but &, | and ! need TRUE or FALSE. Write (a > 0) & (b > 0).")
        return numbers

    def levels_equal_to(self, constant: "Value") -> list[Hashable]:
        """A category's levels with this label or code. There may be none, but only if it is declared."""
        if constant.type == Type.LOGICAL:
            self.as_numbers()
        if constant.type == Type.TEXT and constant.data in self.data.cat.categories:
            return [constant.data]
        levels = [
            level for level, code in self.codes.items() if constant.data in (code, spelling(code))
        ]
        is_declared = constant.data in (*self.labels, *self.labels.values()) and self.codes
        if not (levels or is_declared or (self.truths and constant.type == Type.LOGICAL)):
            raise self.refusal(f"and {constant.name} is none of its levels.")
        return levels


NA = Value(np.nan)


def of_levels(column: pd.Series) -> Value:
    return Value(column.astype("category"), Type.CATEGORY)


def in_one_type(*values: Value) -> list[Value]:
    """Values that are compared or chosen among: as dates, as labels, or else as numbers."""
    known = [value for value in values if not value.is_na]
    types = {value.type for value in known}
    if date := next((value for value in known if value.type == Type.DATE), None):
        if not types <= {Type.DATE, Type.TEXT}:
            raise date.refusal("so it goes only with dates, or with text like '2020-01-31'.")
        assert date.read_date is not None
        days = (date.read_date(v.data) if v.type == Type.TEXT else v.data for v in values)
        return [replace(date, data=data) for data in days]
    if types and types <= {Type.CATEGORY, Type.TEXT}:
        return list(values)
    labels = next((value.labels for value in known if value.labels), {})
    shared = types.pop() if len(types) == 1 else Type.NUMBER
    numbers = []
    for value in values:
        if value.type == Type.TEXT and (code := codes_of([value.data], labels)):
            value = Value(code[value.data])
        data = value.as_numbers() if Type.LOGICAL in types else value.as_codes()
        numbers.append(Value(data, shared, labels=labels))
    return numbers


def compare(test: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    """A comparison, which is missing where either side is."""
    if left.is_na or right.is_na:
        raise TypeError("a comparison with NA is always missing. Write is.na(x).")
    order = -1 if left.is_constant and not right.is_constant else 1
    column, other = (left, right)[::order]
    sides = _comparable(column, other, test in (operator.eq, operator.ne))[::order]
    return logical(test(*sides), missing=pd.isna(left.data) | pd.isna(right.data))


def logical(truth: Any, missing: Any = False) -> Value:
    data = np.where(missing, np.nan, truth)
    return Value(pd.Series(data) if data.ndim else float(data), Type.LOGICAL)


def _comparable(column: Value, other: Value, is_equality: bool) -> list[Any]:
    """Two sides that Python's own comparison treats rightly."""
    is_labels = column.type == Type.CATEGORY and other.type in (Type.CATEGORY, Type.TEXT)
    if column.type == Type.CATEGORY and other.is_constant:
        if is_equality:
            return [column.data.isin(column.levels_equal_to(other)), True]
        if column.data.cat.ordered and (is_labels or not column.labels):
            levels = column.levels_equal_to(other)
            return [column.data.cat.codes, column.data.cat.categories.get_loc(*levels)]
    if not is_labels:
        return [value.data for value in in_one_type(column, other)]
    if other.type == Type.CATEGORY:
        if column.labels and other.labels:
            shared = column.labels.keys() & other.labels.keys()
            if any(column.labels[code] != other.labels[code] for code in shared):
                raise column.refusal(f"and {other.name} labels the same codes otherwise.")
        if is_equality and set(column.levels) & set(other.levels):
            return [column.data.astype(object), other.data.astype(object)]
        if column.data.cat.ordered and column.data.dtype == other.data.dtype:
            return [column.data.cat.codes, other.data.cat.codes]
        if column.codes and other.codes and bool(column.labels) == bool(other.labels):
            return [column.as_codes(), other.as_codes()]
    problem = "no level in common" if is_equality else "no order in common"
    raise column.refusal(f"which have {problem} with {other.name}.")
