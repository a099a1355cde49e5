"""The one evaluator of expressions, for a formula's terms and for outcomes alike."""

import ast
import operator
import re
import warnings
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd

from genmatch.data import functions
from genmatch.data.columns import as_numbers, first, per_row
from genmatch.data.formula import CONSTANTS, Parser, Term, parts_of
from genmatch.data.functions import SEE_MISSING
from genmatch.data.kinds import Kind, Variable, read_column
from genmatch.data.missing import FILLED, filled_level, filled_levels, filled_numbers
from genmatch.data.rounding import as_decimals
from genmatch.data.values import NA, Type, Value, compare, in_one_type, logical, of_levels
from genmatch_core.errors import DataError, OptionError, suggestion

if TYPE_CHECKING:
    from genmatch.data.sample import Sample

DAY, MICROSECONDS_A_DAY = pd.Timedelta(days=1), 86_400e6
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Mod: operator.mod, ast.FloorDiv: operator.floordiv, ast.Pow: operator.pow,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip
Source: TypeAlias = Hashable | pd.Series
GIVES_MISSING = re.compile(r"\b(NA|None|np\.nan)\b|\.(where|mask)\(")


@contextmanager
def evaluating(subject: str) -> Iterator[None]:
    """Name the expression in any refusal. Results that are not finite are checked afterwards."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except Exception as error:  # A function that is given the wrong things can raise anything.
        raise DataError(f"{subject} cannot be evaluated: ", error) from error


@dataclass(frozen=True)
class Evaluator:
    """Gives a syntax tree its value.

    With `fills`, missing values are filled as in the covariates. With `is_covariate`, numbers are
    taken as they are stored, and a date counts as its days from the earliest: a covariate's origin
    does not matter. In a comparison or an outcome it would, and a single-precision 0.7 is 0.7.
    """

    variables: Mapping[str, Variable]
    fills: bool = False
    is_covariate: bool = False

    def __call__(self, node: ast.expr) -> Value:
        return replace(self._value(node), name=ast.unparse(node))

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name) if name not in CONSTANTS:
                return self._column(self.variables[name.strip("`")])
            case ast.Name(name):
                return _constant(CONSTANTS[name])
            case ast.Constant(constant, kind):
                return _constant(bool(constant) if kind == "logical" else constant)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return Value(tuple(map(self, items)), Type.LIST)
            case ast.UnaryOp(ast.Invert(), operand):
                return functions.negation(self(operand))
            case ast.UnaryOp(sign, operand):
                return Value(OPERATORS[type(sign)](self._days(self(operand)).as_numbers()))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as joint, right):
                return functions.either(int(isinstance(joint, ast.BitOr)), self(left), self(right))
            case ast.BinOp(left, operation, right):
                return self._arithmetic(OPERATORS[type(operation)], self(left), self(right))
            case ast.Compare(left, [ast.In()], [right]):
                # In R, a missing value is simply not among the choices.
                return logical(functions.is_among(self._exact(left), self._exact(right)).data == 1)
            case ast.Compare(left, [test], [right]):
                return compare(OPERATORS[type(test)], self._exact(left), self._exact(right))
        assert isinstance(node, ast.Call)
        return self._call(node)

    @property
    def _exact(self) -> Self:
        return replace(self, is_covariate=False)

    def _days(self, value: Value) -> Value:
        return Value(value.data) if self.is_covariate and value.type == Type.DATE else value

    def _column(self, variable: Variable) -> Value:
        column, labels = variable.values.reset_index(drop=True), variable.value_labels
        if variable.has_levels or variable.kind == Kind.ID:
            if not (self.fills and column.hasnans):
                return replace(of_levels(column), labels=labels)
            levels = of_levels(filled_levels(variable).reset_index(drop=True))
            return replace(levels, labels=labels, filled=filled_level(column.dropna().unique()))
        value = Value(None, Type.DURATION if variable.kind == Kind.DURATION else Type.NUMBER)
        if variable.kind == Kind.DATE:
            origin = self._origin()
            column = _in_utc(column) - origin
            value = Value(None, Type.DATE, read_date=partial(_days_to, variable, origin))
        numbers = as_numbers(column.set_axis(variable.values.index))
        if variable.is_single and not self.is_covariate:
            numbers = as_decimals(numbers)
        numbers = filled_numbers(numbers) if self.fills else numbers
        return replace(value, data=pd.Series(numbers), labels=labels)

    def _origin(self) -> pd.Timestamp:
        """The earliest date, in UTC. All columns count from it, so that they subtract."""
        dates = [column.values for column in self.variables.values() if column.kind == Kind.DATE]
        zones = {str(column.dt.tz) for column in dates}
        if "None" in zones and zones - {"None", "UTC"}:
            raise TypeError("some of its dates have a time zone, and others none. Give all a zone.")
        return pd.Series([_in_utc(column).min() for column in dates]).min()

    def _arithmetic(self, operation: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
        types = {left.type, right.type}
        if Type.DATE not in types or operation not in (operator.add, operator.sub):
            return Value(operation(self._days(left).as_numbers(), self._days(right).as_numbers()))
        if operation is operator.sub and types <= {Type.DATE, Type.TEXT}:
            days = operator.sub(*(date.data for date in in_one_type(left, right)))
            are_columns = all(side.name.strip("`") in self.variables for side in (left, right))
            if are_columns or not self.is_covariate:
                # To the microsecond, so that equal stays are equal wherever they start.
                days = np.round(days * MICROSECONDS_A_DAY) / MICROSECONDS_A_DAY
            return Value(days, Type.DURATION)
        date, shift = (left, right) if left.type == Type.DATE else (right, left)
        # A column of plain numbers beside a date is most often a date that lost its format.
        is_shifted = date is left and (shift.is_constant or shift.type == Type.DURATION)
        if operation is operator.sub and not is_shifted:
            raise shift.refusal(
                f"and {date.name} dates, so they do not subtract. If both are dates, convert it."
            )
        return replace(date, data=operation(date.data, shift.as_numbers()))

    def _call(self, call: ast.Call) -> Value:
        name, nodes = parts_of(call)
        if name not in functions.FUNCTIONS:
            offer = suggestion(name, functions.FUNCTIONS)
            raise TypeError(f"there is no function {name}(). {offer}")
        inner = self._exact if name in functions.COMPARING else self
        inner = replace(inner, fills=self.fills and name not in functions.SEE_MISSING)
        arguments = list(map(inner, nodes))
        options = {str(keyword.arg): inner(keyword.value) for keyword in call.keywords}
        if name not in functions.KEEPING_DATES:
            arguments = list(map(self._days, arguments))
        if name in functions.AS_NUMBERS and (steps := self._steps(nodes[0])) is not None:
            return steps
        result = functions.FUNCTIONS[name](*arguments, **options)
        if name in functions.FACTORS and self.fills and arguments[0].type != Type.CATEGORY:
            missing = replace(self, fills=False)(nodes[0]).data.isna()
            return _with_filled_level(result, missing, is_column=isinstance(nodes[0], ast.Name))
        return result

    def _steps(self, node: ast.expr) -> Value | None:
        """An ordered column's levels, counted from 1. Outside a covariate, codes come first."""
        variable = self.variables.get(ast.unparse(node).strip("`"))
        if variable is None or variable.kind != Kind.ORDERED:
            return None
        if variable.value_labels and not self.is_covariate:
            return None
        steps = variable.numbers() + 1
        return Value(pd.Series(filled_numbers(steps) if self.fills else steps))


def _constant(constant: object) -> Value:
    types = {str: Type.TEXT, bool: Type.LOGICAL}
    return NA if constant is None else Value(constant, types.get(type(constant), Type.NUMBER))


def _in_utc(dates: pd.Series) -> pd.Series:
    return dates.dt.tz_convert(None) if dates.dt.tz else dates


def _days_to(dates: Variable, origin: pd.Timestamp, text: str) -> float:
    moment = dates.moment(text)
    return float(((moment.tz_convert(None) if moment.tz else moment) - origin) / DAY)


def _with_filled_level(factor: Value, missing: pd.Series, is_column: bool) -> Value:
    """A level for the filled values, where they would stand.

    A computed factor, such as `k > 1`, gains none if the filled value is one of its own levels.
    """
    column = factor.data.astype(object)
    levels = sorted(column[~missing].unique())
    if not missing.any() or (not is_column and column[missing].isin(levels).all()):
        return factor
    levels.insert(bisect(levels, column[missing].iloc[0]), FILLED)
    column = column.mask(missing, FILLED).astype(pd.CategoricalDtype(levels))
    return Value(column, Type.CATEGORY, filled=FILLED)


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


def term_of(data: pd.DataFrame, source: Source) -> Term | None:
    """The expression that a source spells, unless it is a Series or a column's name."""
    return None if isinstance(source, str) and source in data.columns else expression_in(source)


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
    if (term := term_of(sample._data, source)) is None:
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
    return list(term.variables) if (term := term_of(data, source)) else [source]


def column_in(data: pd.DataFrame, source: Source) -> pd.Series:
    """Every row's value in a column or an expression, or its number in a Series."""
    if isinstance(source, pd.Series):
        return per_row(data, source, str(name_of(source, "The Series")))
    if (term := term_of(data, source)) is None:
        return read_column(data, source).values
    variables = {name: read_column(data, name) for name in term.variables}
    return values_of(term, variables).rename(source)


def handles_gaps(term: Term) -> bool:
    """Whether an expression asks about missing values, or fills them."""
    calls = (node for node in ast.walk(*term.factors) if isinstance(node, ast.Call))
    return any(parts_of(call)[0] in SEE_MISSING for call in calls)
