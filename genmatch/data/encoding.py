"""Columns and formula terms as named float64 columns."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers, first, is_categorical, is_text
from genmatch.data.formula import Term
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, listing

MOST_ROWS, MOST_COLUMNS, MOST_VALUES = 10_000_000, 1_000, 300_000_000
MOST_LEVELS = 500
MOST_CODES_AS_TEXT = 10
FEWEST_IDS = 20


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
        return Columns(
            np.ascontiguousarray(self.values[:, list(positions)]),
            tuple(self.names[position] for position in positions),
            tuple(self.sources[position] for position in positions),
        )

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


def encode(item: Hashable, frame: pd.DataFrame) -> Columns:
    """A number as itself, and a category as an indicator per level (one, for two levels)."""
    if isinstance(item, Term):
        table = item.evaluate(frame)
        for _, column in table.items():
            if (wrong := ~np.isfinite(column.to_numpy())).any():
                raise DataError(f"The term {item.text!r} is not finite: {first(column, wrong)}.")
        values, names = table.to_numpy(), [str(name) for name in table.columns]
    elif is_categorical(frame[item]):
        labels = frame[item].astype("category").cat.remove_unused_categories().cat
        values = (labels.codes.to_numpy()[:, None] == np.arange(len(labels.categories))) * 1.0
        names = [f"{item}[{level}]" for level in labels.categories]
    else:
        return Columns.single(str(item), as_numbers(frame[item]))
    if len(names) == 2 and _is_partition(values):
        values, names = values[:, 1:], names[1:]
    return Columns(values, tuple(names), (str(item),) * len(names))


def check_labels(column: pd.Series) -> None:
    """Refuse labels that are more probably damaged numbers, or ids, than a category."""
    if not is_categorical(column):
        return
    n_levels, present = column.nunique(), column.notna().to_numpy()
    way_out = "If it really is a category, convert it with .astype('category')."
    if is_text(column):
        codes, levels = pd.factorize(column)
        is_number = np.append(pd.to_numeric(pd.Series(levels), errors="coerce").notna(), False)
        words = present & ~is_number[codes]
        if words.any() and (
            words.sum() < present.sum() / 2 or is_number.sum() > MOST_CODES_AS_TEXT
        ):
            raise DataError(
                f"Column {column.name!r} looks like numbers, but {first(column, words)}. "
                f"Correct that. {way_out}"
            )
        if not words.any() and n_levels > MOST_CODES_AS_TEXT:
            raise DataError(
                f"Column {column.name!r} holds {n_levels} different numbers as text. "
                f"Convert it with pandas.to_numeric. {way_out}"
            )
        if n_levels >= FEWEST_IDS and n_levels > present.sum() / 2:
            raise DataError(
                f"Column {column.name!r} looks like an id: it has {n_levels} different values in "
                f"{present.sum()} rows. Leave it out. {way_out}"
            )
    if n_levels > MOST_LEVELS:
        raise DataError(
            f"Column {column.name!r} has {n_levels} levels, and the limit is {MOST_LEVELS}. "
            "Merge levels, or leave it out of the covariates and match on it with exact=."
        )


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a sample that is too large, before any memory is spent on it."""
    for count, most, what in (
        (n_rows, MOST_ROWS, "rows"),
        (n_columns, MOST_COLUMNS, "encoded columns"),
        (n_rows * n_columns, MOST_VALUES, "values (rows times encoded columns)"),
    ):
        if count > most:
            raise DataError(
                f"The sample has {count:,} {what}, and the limit is {most:,}. Use fewer rows or "
                "covariates, or merge the levels of categories."
            )


def _is_partition(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=1) == 1).all())
