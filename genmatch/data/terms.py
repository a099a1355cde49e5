"""Evaluating a formula's term, after counting the columns that it would make."""

import ast
import math
import re
import warnings
from bisect import bisect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import permutations
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers, first, is_categorical
from genmatch.data.formula import Term
from genmatch.data.kinds import Kind, Variable
from genmatch.data.limits import check_size
from genmatch.data.missing import filled_levels, filled_numbers
from genmatch.data.rounding import as_decimals
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError

MICROSECONDS_A_DAY = 86_400e6
AS_IN_NUMPY = "sqrt log1p expm1 log2 floor trunc sign sin cos tan tanh mean median".split()  # noqa: SIM905
R_NAMES: dict[str, object] = {name: getattr(np, name) for name in AS_IN_NUMPY} | {
    "TRUE": True,
    "FALSE": False,
    "ceiling": np.ceil,
    "ifelse": lambda test, yes, no: pd.Series(np.where(test, yes, no)),
    "log": lambda values, base=None: np.log(values) / (1 if base is None else np.log(base)),
    "pmin": lambda *columns: reduce(np.minimum, columns),
    "pmax": lambda *columns: reduce(np.maximum, columns),
    "sd": lambda values: np.std(values, ddof=1),
    "as_numeric": lambda values: values * 1.0,
    "as_integer": lambda values: np.trunc(values * 1.0),
}
# Formulaic's functions whose whole-number arguments say how many columns to make.
BASES = ("poly", "bs", "cr", "cs", "cc", "hashed")
FACTORS = ("C", "factor", "as_factor")
ASKS_ABOUT_GAPS = re.compile(r"fillna|(is|not)(na|null)|isnan|isfinite|nan\w+|f(min|max)")


def evaluate(
    term: Term, variables: Mapping[Hashable, Variable], n_before: int
) -> tuple[Floats, list[str]]:
    """A term's columns and their names, with every level of a category."""
    from formulaic import Formula, model_matrix

    index = next(iter(variables.values())).values.index
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            inputs = Inputs({str(name): variables[name] for name in term.variables})
            (parsed,) = Formula(f"0 + {term.text}")
            factors = {
                f"_{at}_": inputs.filled(factor.expr)
                if factor.eval_method.value == "lookup"
                else run_code(factor.expr, inputs, len(index))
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


@dataclass
class Inputs:
    """A term's columns: categories, and floats, which cannot overflow."""

    variables: Mapping[str, Variable]

    @property
    def origin(self) -> pd.Timestamp:
        """Dates share an origin, so that they subtract."""
        dates = (one.values.min() for one in self.variables.values() if one.kind == Kind.DATE)
        return pd.Timestamp(min(dates))

    def with_gaps(self, name: str) -> pd.Series:
        variable = self.variables[name]
        if variable.has_levels:
            return variable.values.astype(object).reset_index(drop=True)
        is_date = variable.kind == Kind.DATE
        return pd.Series(as_numbers(variable.values - self.origin if is_date else variable.values))

    def filled(self, name: str) -> pd.Series:
        if self.variables[name].has_levels:
            return filled_levels(self.variables[name]).reset_index(drop=True)
        return pd.Series(filled_numbers(self.with_gaps(name).to_numpy()))

    def steps(self, name: str) -> pd.Series:
        """An ordered category's levels, counted from 1."""
        return pd.Series(filled_numbers(self.variables[name].numbers() + 1))

    def threshold(self, name: str, given: Any) -> Any:
        """A constant with which a column is compared, on that column's line."""
        variable = self.variables[name]
        if variable.kind == Kind.DATE:
            if not isinstance(given, str):
                raise TypeError(f"{name!r} holds dates, so compare it with one, like '2020-01-31'.")
            return (variable.moment(given) - self.origin) / pd.Timedelta(days=1)
        if variable.is_single and isinstance(given, float):
            single = np.array([given], np.float32).astype(np.float64)
            return float(single[0]) if as_decimals(single)[0] == given else given
        return given


def run_code(code: str, inputs: Inputs, n_rows: int) -> object:
    """The value of one factor, which sees the data and a few functions, and not the caller."""
    from formulaic.transforms import TRANSFORMS

    scope = {**TRANSFORMS, **R_NAMES, **dict.fromkeys(FACTORS, TRANSFORMS["C"])}
    scope |= {name: _limited(scope[name], n_rows) for name in BASES if name in scope}
    tree = ast.parse(re.sub(r"`([^`]*)`", lambda found: f"_[{found[1]!r}]", code), mode="eval")
    tree = ast.fix_missing_locations(AsInR(inputs, scope).visit(tree))
    return eval(compile(tree, "<formula>", "eval"), scope)


@dataclass
class AsInR(ast.NodeTransformer):
    """Puts the columns into a factor's code, so that truth values, dates and gaps act as in R."""

    inputs: Inputs
    scope: dict[str, object]
    sees_gaps: bool = False

    def visit(self, node: ast.AST) -> Any:
        if (name := self.column_in(node)) is None:
            return super().visit(node)
        return self._bound((self.inputs.with_gaps if self.sees_gaps else self.inputs.filled)(name))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        of_dates = self._kind(node.left) == self._kind(node.right) == Kind.DATE
        self.generic_visit(node)
        if of_dates and isinstance(node.op, ast.Sub):
            return self._call(_elapsed, node)
        if convert := OPERANDS.get(type(node.op)):
            node.left, node.right = self._call(convert, node.left), self._call(convert, node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if convert := OPERANDS.get(type(node.op)):
            node.operand = self._call(convert, node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        for column, other in permutations([node.left, node.comparators[0]]):
            if (name := self.column_in(column)) is not None and isinstance(other, ast.Constant):
                other.value = self.inputs.threshold(name, other.value)
        self.generic_visit(node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function, argument = function_name(node), next(iter(node.args), node)
        if function in ("as_numeric", "as_integer") and self._kind(argument) == Kind.ORDERED:
            return self._bound(self.inputs.steps(str(self.column_in(argument))))
        gaps = self._gaps_in(argument) if function in FACTORS and node.args else []
        saw_gaps = self.sees_gaps
        self.sees_gaps |= _asks_about_gaps(node)
        # A column may share its name with a function.
        callee = node.func if isinstance(node.func, ast.Name) else self.visit(node.func)
        arguments = [self.visit(one) for one in node.args]
        keywords = [self.visit(one) for one in node.keywords]
        self.sees_gaps = saw_gaps
        if np.any(gaps):
            is_column = self.column_in(argument) is not None
            apart = partial(_gaps_apart, gaps=np.any(gaps, axis=0), always=is_column)
            arguments[0] = self._call(apart, arguments[0])
        return ast.Call(self._bound(_without_output), [callee, *arguments], keywords)

    def _gaps_in(self, node: ast.expr) -> list[Flags]:
        """Where the numbers in some code were filled, unless it sees to the gaps itself."""
        parts = list(ast.walk(node))
        if any(map(_asks_about_gaps, parts)):
            return []
        used = [self.inputs.variables[name] for name in map(self.column_in, parts) if name]
        return [variable.unknown for variable in used if not variable.has_levels]

    def column_in(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(name) | ast.Subscript(ast.Name("_"), ast.Constant(str(name))):
                return name if name in self.inputs.variables else None
        return None

    def _kind(self, node: ast.AST) -> Kind | None:
        name = self.column_in(node)
        return None if name is None else self.inputs.variables[name].kind

    def _bound(self, value: object) -> ast.expr:
        name = f"_bound_{len(self.scope)}"
        self.scope[name] = value
        return ast.Name(name, ast.Load())

    def _call(self, function: Callable[..., object], *arguments: ast.expr) -> ast.expr:
        return ast.Call(self._bound(function), list(arguments), [])


def function_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _asks_about_gaps(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(ASKS_ABOUT_GAPS.fullmatch(function_name(node)))


def _without_output(function: Callable[..., object], /, *given: object, **named: object) -> object:
    """Call a function. numpy's would take one argument too many as the place for their result."""
    if isinstance(function, np.ufunc) and (len(given) != function.nin or "out" in named):
        raise TypeError(f"{function.__name__} takes {function.nin} argument(s), and no more.")
    return function(*given, **named)


def _gaps_apart(values: pd.Series, gaps: Flags, always: bool) -> pd.Series:
    """Levels, with one for the gaps where their filled value would stand.

    A computed factor, such as `k > 1`, gains none if the filled value is one of its own levels.
    """
    values = pd.Series(values)
    levels = sorted(values[~gaps].unique())
    if not always and values[gaps].isin(levels).all():
        return values
    levels.insert(bisect(levels, values[gaps].iloc[0]), "missing")
    return values.astype(object).mask(gaps, "missing").astype(pd.CategoricalDtype(levels))


def _elapsed(days: pd.Series) -> pd.Series:
    """Days to the microsecond, so that equal stays are equal wherever they start."""
    return (days * MICROSECONDS_A_DAY).round() / MICROSECONDS_A_DAY


def _counted(operand: Any) -> object:
    """Truth values as 0 and 1. numpy would add them as a logical or."""
    return operand * 1.0 if getattr(operand, "dtype", None) == np.bool_ else operand


def _truth(operand: Any) -> object:
    """0 and 1 as truth values, since a boolean column arrives as numbers."""
    is_float = getattr(operand, "dtype", None) == np.float64
    if is_float and not np.isin(operand, (0, 1)).all():
        raise TypeError("&, | and ~ need true or false in every row. Write (a > 0) & (b > 0).")
    return operand == 1 if is_float else operand


OPERANDS: dict[type, Callable[[Any], object]] = {
    **dict.fromkeys([ast.Add, ast.Sub, ast.USub], _counted),
    **dict.fromkeys([ast.BitAnd, ast.BitOr, ast.Invert], _truth),
}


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
