"""A value for each unit, from a column, an expression or a Series."""

import ast
import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from genmatch.data.columns import first, per_row
from genmatch.data.evaluator import Evaluator, evaluating
from genmatch.data.formula import Term
from genmatch.data.functions import SEE_MISSING
from genmatch.data.kinds import Variable, read_column
from genmatch.data.syntax import Parser, parts_of
from genmatch.data.values import Type
from genmatch_core.errors import DataError, OptionError

if TYPE_CHECKING:
    from genmatch.data.sample import Sample

Source: TypeAlias = Hashable | pd.Series
GIVES_MISSING = re.compile(r"\b(NA|None|np\.nan)\b|\.(where|mask)\(")


def expression_in(text: object) -> Term | None:
    """The expression that some text spells, unless it can only be meant as a column's name."""
    if not (isinstance(text, str) and re.search(r"[-+*/^(<>=&|!~%`]", text)):
        return None
    parser = Parser(text, "an expression")
    try:
        term = Term(text, (parser.expression(),))
        parser.take("")
    except OptionError as error:
        raise DataError(error) from error
    return term if term.variables else None


def term_of(sample: "Sample", source: Hashable) -> Term | None:
    is_column = isinstance(source, str) and source in sample._data.columns
    return None if is_column else expression_in(source)


def name_of(source: Source, unnamed: str) -> Hashable:
    if not isinstance(source, pd.Series):
        return source
    name: Hashable = source.name
    return unnamed if name is None else name


def column_of(sample: "Sample", source: Source, name: Hashable) -> pd.Series:
    """The units' values, some of which may be missing. An expression gives numbers or categories."""
    if isinstance(source, pd.Series):
        rows = pd.Series(np.arange(len(source), dtype=float), index=source.index)
        data, units = sample.data, sample.rows
        if timing := sample.timing:
            data, units = timing.source, timing.origins[units]
        aligned = per_row(data, rows, repr(name)).iloc[units]
        values = source.array.take(aligned.fillna(-1).to_numpy(np.int64), allow_fill=True)
        return Variable.of(pd.Series(values, index=sample.ids, name=name)).values
    if (term := term_of(sample, source)) is None:
        return sample.column(source)
    variables = {column: sample._variable(column) for column in term.variables}
    return values_of(term, variables).rename(name)


def values_of(term: Term, variables: Mapping[str, Variable]) -> pd.Series:
    """An expression's value in each row, which is missing where it would be in R."""
    index = next(iter(variables.values())).values.index
    with evaluating(repr(term.text)):
        value = Evaluator(variables)(*term.factors)
        if value.is_constant and value.type != Type.BASIS:
            raise TypeError("it does not give a value for each row.")
        is_category = value.type == Type.CATEGORY and not value.truths
        column: pd.Series = (value.data if is_category else value.as_numbers()).set_axis(index)
    # NaN from complete inputs, as in log(-1), is a mistake and no missing value.
    may_be_missing = np.any([variable.unknown for variable in variables.values()], axis=0)
    may_be_missing |= bool(GIVES_MISSING.search(term.text))
    wrong = (column.isna() & ~may_be_missing) | column.isin([np.inf, -np.inf])
    if wrong.any():
        raise DataError(f"{term.text!r} is not finite: {first(column, wrong.to_numpy())}.")
    return column


def columns_of(data: pd.DataFrame, source: Source) -> list[Hashable]:
    """The names that a column, an expression or a Series reads."""
    if isinstance(source, pd.Series):
        return [source.name]
    is_column = isinstance(source, str) and source in data.columns
    return [source] if is_column or not (term := expression_in(source)) else list(term.variables)


def column_in(data: pd.DataFrame, source: Source) -> pd.Series:
    """Every row's value in a column or an expression, or its number in a Series."""
    if isinstance(source, pd.Series):
        return per_row(data, source, str(name_of(source, "The Series")))
    if (names := columns_of(data, source)) == [source] or not (term := expression_in(source)):
        return read_column(data, source).values
    return values_of(term, {str(name): read_column(data, name) for name in names}).rename(source)


def handles_gaps(term: Term) -> bool:
    """Whether an expression asks about missing values, or fills them."""
    calls = (node for node in ast.walk(*term.factors) if isinstance(node, ast.Call))
    return any(parts_of(call)[0] in SEE_MISSING for call in calls)
