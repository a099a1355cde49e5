"""A formula's term as encoded columns, which are counted before they are made."""

import ast
import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from genmatch.data.columns import first
from genmatch.data.evaluator import Evaluator, evaluating
from genmatch.data.formula import Term
from genmatch.data.kinds import Variable
from genmatch.data.limits import check_size
from genmatch.data.missing import filled_levels
from genmatch.data.values import Type, Value
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError


def evaluate(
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
        table = model_matrix(
            f"0 + {':'.join(context)}",
            pd.DataFrame(index=range(len(index))),
            context=context,
            na_action="ignore",
            ensure_full_rank=False,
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
    return values, [
        re.sub(r"(?<![^:])_(\d+)_", lambda place: names[int(place[1])], str(name))
        for name in table.columns
    ]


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
