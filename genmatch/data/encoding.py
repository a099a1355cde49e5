"""Columns and formula terms as named float64 columns."""

import ast
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from genmatch.data.columns import check_size, first, is_text
from genmatch.data.expressions import Evaluator, evaluating
from genmatch.data.formula import Term
from genmatch.data.kinds import NUMERIC, Kind, Variable, looks_timed
from genmatch.data.missing import filled_levels, filled_numbers
from genmatch.data.values import Type, Value
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option, listing

MOST_LEVELS = 500
MOST_CODES_AS_TEXT = 10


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
        names, sources = (tuple(own[at] for at in positions) for own in (self.names, self.sources))
        return Columns(self.values.take(list(positions), axis=1), names, sources)

    def of_units(self, units: Ints) -> Self:
        return replace(self, values=self.values[units])

    def find(self, name: Hashable) -> list[int]:
        """The positions of one encoded column, or of all that came from one covariate."""
        labels = zip(self.names, self.sources, strict=True)
        return [position for position, own in enumerate(labels) if str(name) in own]

    @property
    def categories(self) -> tuple[tuple[int, ...], ...]:
        """The positions of each full set of indicators."""
        groups = (tuple(self.find(source)) for source in dict.fromkeys(self.sources))
        return tuple(at for at in groups if len(at) > 1 and _is_partition(self.values[:, at]))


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
        values, names = _encode_term(item, variables, n_before)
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


def _encode_term(
    term: Term, variables: Mapping[Hashable, Variable], n_before: int
) -> tuple[Floats, list[str]]:
    """A term's columns and their names, with every level of a category."""
    from formulaic import model_matrix

    used = {name: variables[name] for name in term.variables}
    evaluator = Evaluator(used, fills=True, is_covariate=True)
    index = next(iter(used.values())).values.index
    with evaluating(f"The term {term.text!r}"):
        factors, widths = zip(*(_factor(evaluator(node)) for node in term.factors), strict=True)
        width = math.prod(widths)
        check_size(len(index), n_before + (1 if width == 2 else width))
        context = {f"_{at}_": factor for at, factor in enumerate(factors)}
        formula, rows = f"0 + {':'.join(context)}", pd.DataFrame(index=range(len(index)))
        table = model_matrix(
            formula, rows, context=context, na_action="ignore", ensure_full_rank=False
        )
        values = np.asarray(table, dtype=np.float64)
    for column in values.T:
        if (wrong := ~np.isfinite(column)).any():
            where = first(pd.Series(column, index), wrong)
            raise DataError(f"The term {term.text!r} is not finite: {where}.")
    names = [
        node.id.strip("`") if isinstance(node, ast.Name) else ast.unparse(node)
        for node in term.factors
    ]
    restore = partial(re.sub, r"(?<![^:])_(\d+)_", lambda place: names[int(place[1])])
    return values, [restore(str(name)) for name in table.columns]


def _factor(value: Value) -> tuple[Any, int]:
    """What formulaic takes for a factor, and how many columns it will make of that."""
    if value.type == Type.BASIS:
        basis = getattr(value.data, "__wrapped__", value.data)
        return value.data, len(basis) if isinstance(basis, dict) else np.shape(basis)[-1]
    if value.is_constant:
        raise TypeError("it does not give a value for each row.")
    if value.type != Type.CATEGORY:
        return value.data, 1
    levels = filled_levels(Variable.of(value.data))
    return levels, len(levels.cat.categories)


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
        has_many_numbers = words.sum() < present.sum() / 2 or is_number.sum() > MOST_CODES_AS_TEXT
        if words.any() and has_many_numbers:
            fault = f"looks like numbers, but {first(column, words)}. Correct that"
            raise _no_category(column, fault)
        if not words.any() and n_levels > MOST_CODES_AS_TEXT:
            fault = f"holds {n_levels} different numbers as text. Convert it with "
            raise _no_category(column, fault, Option("numeric", python="pandas.to_numeric"))
        if is_text_id:
            _refuse_timed(column)
            counts = f"it has {n_levels} different values in {present.sum()} rows"
            raise _no_category(column, f"looks like an id: {counts}. Leave it out")
    if n_levels > MOST_LEVELS:
        fault = f"Column {column.name!r} has {n_levels} levels, and the limit is {MOST_LEVELS}."
        way_out = " Merge levels, or leave it out of the covariates and match on it with "
        raise DataError(fault, way_out, Option("exact"), ".")
    return n_levels


def _refuse_timed(column: pd.Series) -> None:
    if is_text(column) and looks_timed(column):
        raise _no_category(
            column,
            f"looks like dates or durations, such as {str(column.dropna().iloc[0])!r}, but cannot be "
            "read as them in just one way. Write every value like 2020-01-31, or as a number, or "
            "convert them with ",
            Option("date_format", python="pandas.to_datetime or pandas.to_timedelta"),
        )


def _no_category(column: pd.Series, *fault: str | Option) -> DataError:
    declare = Option("categorical", python=".astype('category')")
    way_out = ". If it really is a category, say so with ", declare, "."
    return DataError(f"Column {column.name!r} ", *fault, *way_out)


def _is_partition(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=1) == 1).all())
