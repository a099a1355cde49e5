"""Evaluating a formula's term, after counting the columns that it would make."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers, first, is_categorical
from genmatch.data.formula import Term
from genmatch.data.kinds import Kind, Variable
from genmatch.data.limits import check_size
from genmatch.data.missing import filled_levels, filled_numbers
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError

MICROSECONDS_A_DAY = 86_400e6
AS_IN_NUMPY = "sqrt log1p expm1 log2 floor trunc sign sin cos tan tanh mean median".split()  # noqa: SIM905
R_NAMES: dict[str, object] = {name: getattr(np, name) for name in AS_IN_NUMPY} | {
    "TRUE": True,
    "FALSE": False,
    "ceiling": np.ceil,
    "ifelse": lambda test, yes, no: pd.Series(np.where(test, yes, no)),
    "pmin": np.minimum,
    "pmax": np.maximum,
    "sd": lambda values: np.std(values, ddof=1),
    "as_numeric": lambda values: values * 1.0,
    "as_integer": lambda values: np.trunc(values * 1.0),
}
# Formulaic's functions whose whole-number arguments say how many columns to make.
BASES = ("poly", "bs", "cr", "cs", "cc", "hashed")


def evaluate(
    term: Term, variables: Mapping[Hashable, Variable], n_before: int
) -> tuple[Floats, list[str]]:
    """A term's columns and their names, with every level of a category."""
    from formulaic import Formula, model_matrix

    index = next(iter(variables.values())).values.index
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            inputs = _inputs({str(name): variables[name] for name in term.variables})
            dates = {str(name) for name in term.variables if variables[name].kind == Kind.DATE}
            (parsed,) = Formula(f"0 + {term.text}")
            factors = {
                f"_{at}_": inputs[factor.expr]
                if factor.eval_method.value == "lookup"
                else _run(factor.expr, inputs, dates, len(index))
                for at, factor in enumerate(parsed.factors)
            }
            width = math.prod(map(_width, factors.values()))
            check_size(len(index), n_before + (1 if width == 2 else width))
            table = model_matrix(
                f"0 + {':'.join(factors)}",
                pd.DataFrame(index=range(len(index))),
                context=factors,
                na_action="ignore",
                ensure_full_rank=False,
            )
            values = np.asarray(table, dtype=np.float64)
    except Exception as error:  # A term is the user's own code, and can raise anything.
        raise DataError(f"The term {term.text!r} cannot be evaluated: ", error) from error
    for column in values.T:
        if (wrong := ~np.isfinite(column)).any():
            where = first(pd.Series(column, index), wrong)
            raise DataError(f"The term {term.text!r} is not finite: {where}.")
    return values, [
        re.sub(r"(?<![^:])_(\d+)_", lambda found: parsed.factors[int(found[1])].expr, str(name))
        for name in table.columns
    ]


def _inputs(variables: Mapping[str, Variable]) -> dict[str, pd.Series]:
    """Categories, and floats, which cannot overflow. Dates share an origin, so they subtract."""
    dates = (one.values.min() for one in variables.values() if one.kind == Kind.DATE)
    origin = min(dates, default=None)
    inputs = {}
    for name, variable in variables.items():
        if variable.has_levels:
            inputs[name] = filled_levels(variable).reset_index(drop=True)
        else:
            is_date = variable.kind == Kind.DATE
            values = variable.values - origin if is_date else variable.values
            inputs[name] = pd.Series(filled_numbers(as_numbers(values)))
    return inputs


def _run(code: str, inputs: Mapping[str, pd.Series], dates: set[str], n_rows: int) -> object:
    """The value of one factor, which sees the data and a few functions, and not the caller."""
    from formulaic.transforms import TRANSFORMS

    scope = {**TRANSFORMS, **R_NAMES, "factor": TRANSFORMS["C"], "as_factor": TRANSFORMS["C"]}
    scope |= {name: _limited(scope[name], n_rows) for name in BASES if name in scope}
    scope |= {**inputs, "_inputs": inputs, "_counted": _counted, "_elapsed": _elapsed}
    tree = ast.parse(
        re.sub(r"`([^`]*)`", lambda found: f"_inputs[{found[1]!r}]", code), mode="eval"
    )
    tree = ast.fix_missing_locations(_Arithmetic(dates).visit(tree))
    return eval(compile(tree, "<formula>", "eval"), scope)


@dataclass
class _Arithmetic(ast.NodeTransformer):
    """Makes sums and differences of truth values, and of dates, mean what they do in R."""

    dates: set[str]

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        spellings = {*self.dates, *(f"_inputs[{name!r}]" for name in self.dates)}
        of_dates = {ast.unparse(node.left), ast.unparse(node.right)} <= spellings
        self.generic_visit(node)
        if of_dates and isinstance(node.op, ast.Sub):
            return _call("_elapsed", node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left, node.right = _call("_counted", node.left), _call("_counted", node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _call("_counted", node.operand)
        return node


def _call(function: str, argument: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), [argument], [])


def _elapsed(days: pd.Series) -> pd.Series:
    """Days to the microsecond, so that equal stays are equal wherever they start."""
    return (days * MICROSECONDS_A_DAY).round() / MICROSECONDS_A_DAY


def _counted(operand: Any) -> object:
    """Truth values as 0 and 1. numpy would add them as a logical or."""
    return operand * 1.0 if getattr(operand, "dtype", None) == np.bool_ else operand


def _limited(basis: Any, n_rows: int) -> Callable[..., object]:
    def limited(*arguments: object, **keywords: object) -> object:
        for size in (*arguments[1:], *map(keywords.get, ("degree", "df", "levels"))):
            if isinstance(size, Integral):
                check_size(n_rows, int(size))
        return basis(*arguments, **keywords)

    return limited


def _width(factor: Any) -> int:
    """How many columns formulaic will make of a factor."""
    values = getattr(factor, "__wrapped__", factor)
    if isinstance(values, dict):
        return len(values)
    if np.ndim(values) != 1:
        return int(np.shape(values)[-1]) if np.ndim(values) else 1
    column, declared = pd.Series(values), getattr(factor, "__formulaic_metadata__", None)
    is_declared = declared is not None and declared.kind.value == "categorical"
    return column.nunique() if is_declared or is_categorical(column) else 1
