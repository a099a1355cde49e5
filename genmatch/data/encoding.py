"""Columns and formula terms as named float64 columns."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genmatch.data.columns import first, is_text
from genmatch.data.formula import Term
from genmatch.data.kinds import NUMERIC, Kind, Variable, looks_timed
from genmatch.data.limits import check_size
from genmatch.data.missing import filled_levels, filled_numbers
from genmatch.data.terms import evaluate
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option, listing

MOST_LEVELS = 500
MOST_CODES_AS_TEXT = 10
AS_CATEGORY = (
    "If it really is a category, say so with ",
    Option("categorical", python=".astype('category')"),
    ".",
)


@dataclass(frozen=True, eq=False)
class Columns:
    """Encoded columns, each with the covariate or term that it came from."""

    values: Floats
    names: tuple[str, ...]
    sources: tuple[str, ...]

    @classmethod
    def join(cls, parts: Sequence["Columns"]) -> Self:
        names = [name for part in parts for name in part.names]
        check_size(len(parts[0].values), len(names))
        if repeated := {name for name in names if names.count(name) > 1}:
            raise DataError(f"Two encoded columns are named {listing(repeated)}. Rename one.")
        values = np.ascontiguousarray(np.hstack([part.values for part in parts]))
        sources = tuple(source for part in parts for source in part.sources)
        return cls(values, tuple(names), sources)

    @classmethod
    def single(cls, name: str, values: Floats) -> Self:
        return cls(values[:, None], (name,), (name,))

    def take(self, positions: Sequence[int]) -> "Columns":
        if list(positions) == list(range(len(self.names))):
            return self
        return Columns(
            self.values.take(list(positions), axis=1),
            tuple(self.names[position] for position in positions),
            tuple(self.sources[position] for position in positions),
        )

    def of_units(self, units: Ints) -> Self:
        return replace(self, values=self.values[units])

    def find(self, name: Hashable) -> list[int]:
        """The positions of one encoded column, or of all that came from one covariate."""
        return [
            position
            for position, labels in enumerate(zip(self.names, self.sources, strict=True))
            if str(name) in labels
        ]

    @property
    def categories(self) -> tuple[tuple[int, ...], ...]:
        """The positions of each full set of indicators."""
        groups = [self.find(source) for source in dict.fromkeys(self.sources)]
        return tuple(
            tuple(group)
            for group in groups
            if len(group) > 1 and _is_partition(self.values[:, group])
        )


def variables_of(items: Iterable[Hashable]) -> list[Hashable]:
    """The columns of the data that some columns and terms need."""
    needed = (item.variables if isinstance(item, Term) else [item] for item in items)
    return list(dict.fromkeys(name for names in needed for name in names))


def encode_all(
    covariates: list[Hashable], extra: list[Hashable], variables: Mapping[Hashable, Variable]
) -> tuple[Columns, list[Columns]]:
    """The covariates, and the further columns to balance. A number with gaps gains a marker."""
    for name, variable in variables.items():
        if variable.unknown.all():
            raise DataError(f"Column {name!r} has no values at all. Leave it out.")
    encoded: list[Columns] = []
    for item in (*covariates, *extra):
        encoded.append(_encode(item, variables, sum(len(part.names) for part in encoded)))
    parts, others = encoded[: len(covariates)], encoded[len(covariates) :]
    of_covariates = variables_of(covariates)
    for name, variable in variables.items():
        if not variable.has_levels and variable.unknown.any():
            marker = Columns.single(f"{name}[missing]", variable.unknown.astype(np.float64))
            (parts if name in of_covariates else others).append(marker)
    return Columns.join(parts), others


def _encode(item: Hashable, variables: Mapping[Hashable, Variable], n_before: int) -> Columns:
    """A number as itself, and a category as an indicator per level (one, for two levels)."""
    if isinstance(item, Term):
        values, names = evaluate(item, variables, n_before)
    elif variables[item].has_levels:
        _refuse_timed(variables[item].values)
        labels = filled_levels(variables[item]).cat
        n_levels = len(labels.categories)
        check_size(len(labels.codes), n_before + (1 if n_levels == 2 else n_levels))
        values = (labels.codes.to_numpy()[:, None] == np.arange(n_levels)).astype(np.float64)
        names = [f"{item}[{level}]" for level in labels.categories]
    else:
        return Columns.single(str(item), filled_numbers(variables[item].numbers()))
    if len(names) == 2 and _is_partition(values):
        values, names = values[:, 1:], names[1:]
    return Columns(values, tuple(names), (str(item),) * len(names))


def check_encodable(variables: Iterable[Variable], n_rows: int) -> None:
    """Refuse variables that should not become indicators, or would become too many."""
    widths = [_n_levels(variable) for variable in variables]
    check_size(n_rows, sum(1 if width == 2 else width for width in widths))


def _n_levels(variable: Variable) -> int:
    """Refuse labels that are more probably damaged numbers, or ids, than a category."""
    column, present = variable.values, ~variable.unknown
    is_text_id = variable.kind == Kind.ID and pd.api.types.infer_dtype(column) not in NUMERIC
    if not (variable.has_levels or is_text_id):
        return 1
    n_levels = column.nunique()
    if is_text(column):
        codes, levels = pd.factorize(column)
        is_number = np.append(pd.to_numeric(pd.Series(levels), errors="coerce").notna(), False)
        words = present & ~is_number[codes]
        if words.any() and (
            words.sum() < present.sum() / 2 or is_number.sum() > MOST_CODES_AS_TEXT
        ):
            raise DataError(
                f"Column {column.name!r} looks like numbers, but {first(column, words)}. "
                "Correct that. ",
                *AS_CATEGORY,
            )
        if not words.any() and n_levels > MOST_CODES_AS_TEXT:
            raise DataError(
                f"Column {column.name!r} holds {n_levels} different numbers as text. "
                "Convert it with ",
                Option("numeric", python="pandas.to_numeric"),
                ". ",
                *AS_CATEGORY,
            )
        if is_text_id:
            _refuse_timed(column)
            raise DataError(
                f"Column {column.name!r} looks like an id: it has {n_levels} different values in "
                f"{present.sum()} rows. Leave it out. ",
                *AS_CATEGORY,
            )
    if n_levels > MOST_LEVELS:
        raise DataError(
            f"Column {column.name!r} has {n_levels} levels, and the limit is {MOST_LEVELS}. "
            "Merge levels, or leave it out of the covariates and match on it with ",
            Option("exact"),
            ".",
        )
    return n_levels


def _refuse_timed(column: pd.Series) -> None:
    if is_text(column) and looks_timed(column):
        raise DataError(
            f"Column {column.name!r} looks like dates or durations, such as "
            f"{str(column.dropna().iloc[0])!r}, but cannot be read as them in just one way. Write "
            "every value like 2020-01-31, or as a number, or convert them with ",
            Option("date_format", python="pandas.to_datetime or pandas.to_timedelta"),
            ". ",
            *AS_CATEGORY,
        )


def _is_partition(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=1) == 1).all())
