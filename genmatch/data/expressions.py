"""A value for each unit, from a column, an expression or a Series."""

import re
from collections.abc import Hashable
from typing import TypeAlias

import numpy as np
import pandas as pd

from genmatch.data.columns import per_row
from genmatch.data.formula import Term, parse_terms
from genmatch.data.gaps import evaluate_with_gaps, handles_gaps
from genmatch.data.kinds import Variable
from genmatch.data.sample import Sample
from genmatch.data.terms import evaluate
from genmatch_core.errors import DataError

Source: TypeAlias = Hashable | pd.Series


def expression_in(text: object) -> Term | None:
    """The term that some text spells, unless it can only be meant as a column's name."""
    if not (isinstance(text, str) and re.search(r"[-+*/^(<>=]", text)):
        return None
    try:
        (term,) = parse_terms(f"I(1.0 * ({text}))")
    except (ValueError, SyntaxError) as error:
        raise DataError(f"{text!r} is neither a column nor an expression of columns.") from error
    return term if isinstance(term, Term) and term.variables else None


def name_of(source: Source, unnamed: str) -> Hashable:
    if not isinstance(source, pd.Series):
        return source
    name: Hashable = source.name
    return unnamed if name is None else name


def column_of(sample: Sample, source: Source, name: Hashable) -> pd.Series:
    """The units' values, with their gaps. An expression has those that it does not see to."""
    if isinstance(source, pd.Series):
        rows = pd.Series(np.arange(len(source), dtype=float), index=source.index)
        found = per_row(sample.data, rows, repr(name)).iloc[sample.rows]
        values = source.array.take(found.fillna(-1).to_numpy(np.int64), allow_fill=True)
        return Variable.of(pd.Series(values, index=sample.ids, name=name)).values
    if (term := term_of(sample, source)) is None:
        return sample.column(source)
    variables = {own: Variable.of(sample.column(own)) for own in term.variables}
    if handles_gaps(term):
        return pd.Series(evaluate_with_gaps(term, variables, str(source)), sample.ids, name=name)
    known = np.flatnonzero(~np.any([one.unknown for one in variables.values()], axis=0))
    values = np.full(len(sample), np.nan)
    if len(known):
        columns, _ = evaluate(term, {own: one.take(known) for own, one in variables.items()}, 0)
        if columns.shape[1] != 1:
            raise DataError(f"{source!r} gives {columns.shape[1]} numbers for each row, not one.")
        values[known] = columns[:, 0]
    return pd.Series(values, index=sample.ids, name=name)


def term_of(sample: Sample, source: Hashable) -> Term | None:
    is_column = isinstance(source, str) and source in sample.data.columns
    return None if is_column else expression_in(source)
