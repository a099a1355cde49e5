"""The functions of the expression language, in R's, numpy's and pandas' spellings.

A method is listed with its dot, and takes its column first.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from genmatch.data.columns import check_size
from genmatch.data.treatment import spelling
from genmatch.data.values import NA, Type, Value, compare, in_one_type, logical, of_levels
from genmatch_core.options import require_choice

Function = Callable[..., Value]
ZERO = Value(0.0)


def either(decisive: int, left: Value, right: Value) -> Value:
    """`|` and `&`. One true side settles "or", and one false side "and", whatever the other is."""
    first, second = left.as_logical(), right.as_logical()
    is_settled = np.logical_or(first == decisive, second == decisive)
    return logical(is_settled == decisive, missing=np.isnan(first + second) & ~is_settled)


def negation(value: Value) -> Value:
    return Value(1 - value.as_logical(), Type.LOGICAL)


def is_among(value: Value, choices: Value) -> Value:
    items = choices.data if choices.type == Type.LIST else [choices]
    if not all(item.is_constant for item in items):
        raise choices.refusal("but the choices must be constants, as in c(1, 2).")
    return reduce(partial(either, 1), (compare(operator.eq, value, item) for item in items))


def is_between(value: Value, left: Value, right: Value, inclusive: Value | None = None) -> Value:
    ends = inclusive.data if inclusive else "both"
    require_choice("inclusive", ends, ("both", "left", "right", "neither"))
    above = compare(operator.ge if ends in ("both", "left") else operator.gt, value, left)
    below = compare(operator.le if ends in ("both", "right") else operator.lt, value, right)
    return either(0, above, below)


def is_missing(value: Value) -> Value:
    return logical(pd.isna(value.data))


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    sides = in_one_type(yes, no)
    model = sides[1] if yes.is_na else sides[0]
    has_levels = model.type in (Type.CATEGORY, Type.TEXT)
    condition = test.as_numbers()
    choices = (np.asarray(side.data, dtype=object if has_levels else None) for side in sides)
    chosen = pd.Series(np.where(condition, *choices))
    chosen = chosen.mask(np.broadcast_to(np.isnan(condition), len(chosen)))
    # Codes keep their meaning only if no other column's are mixed in.
    labels = [side.labels for side in (yes, no) if not side.is_constant] or [{}]
    model = of_levels(chosen) if has_levels else replace(model, data=chosen)
    return replace(model, labels=labels[0] if labels[0] == labels[-1] else {})


def select(condlist: Value, choicelist: Value, default: Value = ZERO) -> Value:
    for test, choice in reversed(list(zip(condlist.data, choicelist.data, strict=True))):
        default = ifelse(test, choice, default)
    return default


def fill(values: Value, value: Value) -> Value:
    return ifelse(is_missing(values), value, values)


def factor(value: Value, levels: Value | None = None) -> Value:
    """A category. Labelled codes keep their labels."""
    column = value.data.astype("category")
    if value.type == Type.LOGICAL:
        column = column.cat.rename_categories(bool)
    if levels is not None:
        order = [level.data for level in levels.data]
        if not column.dropna().isin(order).all():
            raise levels.refusal(f"which lacks some of the levels of {value.name}.")
        column = column.cat.set_categories(order)
    return of_levels(column.cat.as_unordered())


def as_numeric(value: Value) -> Value:
    """A date stays one, since its number would depend on an origin."""
    if value.type != Type.CATEGORY:
        return value if value.type == Type.DATE else Value(value.as_numbers())
    if not (value.labels or set(map(spelling, value.levels)) <= {"true", "false"}):
        raise value.refusal("with no order to count. Compare it with a level, or order its levels.")
    return Value(value.as_codes())


def as_date(value: Value) -> Value:
    """The text itself, which becomes a date when it meets a column of them."""
    if value.type != Type.TEXT:
        raise value.refusal("but only text in quotes, like '2020-01-31', can be made a date.")
    return value


def extreme(function: Callable[[Any, Any], Any], *values: Value, **options: Value) -> Value:
    """`pmin` and `pmax`."""
    if _option("na.rm", options):
        function = np.fmin if function is np.minimum else np.fmax
    alike = in_one_type(*values)
    if alike[0].type == Type.DATE:
        return replace(alike[0], data=reduce(function, (value.data for value in alike)))
    return Value(reduce(function, (value.as_numbers() for value in alike)))


def log(value: Value, base: Value | None = None) -> Value:
    return Value(np.log(value.as_numbers()) / (np.log(base.as_numbers()) if base else 1))


def rounded(value: Value, digits: Value | None = None) -> Value:
    decimals = digits.as_numbers() if digits else 0
    if decimals % 1:
        raise TypeError("round takes a whole number of digits.")
    return Value(np.round(value.as_numbers(), int(decimals)))


def digitize(value: Value, bins: Value) -> Value:
    column, cuts = value.as_numbers(), [cut.as_numbers() for cut in bins.data]
    return Value(pd.Series(np.digitize(column, cuts)).mask(column.isna()))


def clip(value: Value, lower: Value = NA, upper: Value = NA) -> Value:
    for bound, function in ((lower, np.maximum), (upper, np.minimum)):
        value = value if bound.is_na else extreme(function, value, bound)
    return value


def summary(
    method: str, ddof: int | None, value: Value, /, *given: Value, **options: Value
) -> Value:
    """One number from a column's known values."""
    if ddof is not None and "ddof" in options:
        ddof = options.pop("ddof").data
    _option("na.rm", options)
    if len(given) != (method == "quantile"):
        raise TypeError(f"{method} has the wrong number of arguments. For rows, use pmin or pmax.")
    is_date = value.type == Type.DATE and method in ("min", "max", "mean", "median", "quantile")
    column = pd.Series(value.data if is_date else value.as_numbers())
    keywords = {} if ddof is None else {"ddof": ddof}
    result = float(getattr(column, method)(*(item.as_numbers() for item in given), **keywords))
    return replace(value, data=result) if is_date else Value(result)


def _option(name: str, options: dict[str, Value]) -> bool:
    if unknown := options.keys() - {name}:
        raise TypeError(f"there is no option {unknown.pop()!r}.")
    return name in options and bool(options[name].data)


def elementwise(function: np.ufunc, *values: Value) -> Value:
    if len(values) != function.nin:
        raise TypeError(f"{function.__name__} takes {function.nin} argument(s), and no more.")
    if function in (np.minimum, np.maximum, np.fmin, np.fmax):
        return extreme(function, *values)
    numbers = [value.as_numbers() for value in values]
    result = function(*numbers)
    if result.dtype == np.bool_:
        return logical(result, missing=reduce(np.logical_or, map(np.isnan, numbers)))
    return Value(result)


def transform(name: str, value: Value, /, *given: Value, **options: Value) -> Value:
    """One of formulaic's scalings or bases. A basis' columns are counted before they are made."""
    from formulaic.transforms import TRANSFORMS

    def constant(item: Value) -> Any:
        return [constant(inner) for inner in item.data] if item.type == Type.LIST else item.data

    column, arguments = value.as_numbers(), list(map(constant, given))
    keywords = {key: constant(item) for key, item in options.items()}
    if name not in BASES:
        known = column.dropna()
        scaled = pd.Series(TRANSFORMS[name](known, *arguments, **keywords), known.index)
        return Value(scaled.reindex(column.index))
    for size in (*arguments, *keywords.values()):
        if isinstance(size, int):
            check_size(len(column), size)
    return Value(TRANSFORMS[name](column, *arguments, **keywords), Type.BASIS)


def _spelled(*groups: tuple[str, Function]) -> dict[str, Function]:
    return {name: function for names, function in groups for name in names.split()}


BASES = ("poly", "bs", "cr", "cs", "cc")
UFUNCS = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.nout == 1 and not function.signature
}
PLAIN_UFUNCS = "abs exp expm1 exp2 floor log10 log1p log2 sign sin cos tan tanh sqrt trunc"
SUMMARIES = ("mean", "median", "min", "max", "sum", "quantile")
FACTORS = ("C", "factor", "as_factor", "as_category")
COMPARISONS = {f".{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
ALIASES = {
    ".abs": np.abs, "ceiling": np.ceil, "np.fix": np.trunc, "pow .pow": np.power, ".add": np.add,
    ".sub": np.subtract, ".mul": np.multiply, ".div": np.divide, ".mod": np.mod,
}  # fmt: skip
AS_NUMBERS = ("as_numeric", "as_integer", "as_float", "as_int")
# These see the missing values that a formula fills everywhere else.
SEE_MISSING: dict[str, Function] = _spelled(
    ("is.na .isna .isnull np.isnan", is_missing),
    (".notna .notnull", lambda value: negation(is_missing(value))),
    ("np.isfinite", lambda value: logical(np.isfinite(value.data))),
    (".fillna .combine_first", fill),
    ("np.nan_to_num", lambda value, nan=ZERO: fill(value, nan)),
    ("np.fmin", partial(elementwise, np.fmin)),
    ("np.fmax", partial(elementwise, np.fmax)),
    ("np.nanstd", partial(summary, "std", 0)),
    *((f"np.nan{name}", partial(summary, name, None)) for name in SUMMARIES),
)
FUNCTIONS: dict[str, Function] = _spelled(
    *((f"np.{name}", partial(elementwise, function)) for name, function in UFUNCS.items()),
    *((name, partial(elementwise, UFUNCS[name])) for name in PLAIN_UFUNCS.split()),
    *((f"{name} .{name} np.{name}", partial(summary, name, None)) for name in SUMMARIES),
    *((name, partial(transform, name)) for name in (*BASES, "scale", "center", "standardize")),
    *((name, factor) for name in FACTORS),
    *((names, partial(elementwise, function)) for names, function in ALIASES.items()),
    *((name, partial(compare, test)) for name, test in COMPARISONS.items()),
    ("I np.array np.asarray .to_numpy", lambda value: value),
    ("as_Date as_POSIXct", as_date),
    ("c", lambda *values: Value(values, Type.LIST)),
    ("log", log),
    ("round .round np.round np.around", rounded),
    ("sd .std", partial(summary, "std", 1)),
    ("var .var", partial(summary, "var", 1)),
    ("np.std", partial(summary, "std", 0)),
    ("np.var", partial(summary, "var", 0)),
    ("np.average", partial(summary, "mean", None)),
    ("np.ptp", lambda value: Value(float(np.ptp(value.as_numbers().dropna())))),
    ("np.percentile", lambda x, q: summary("quantile", None, x, Value(q.as_numbers() / 100))),
    ("np.digitize", digitize),
    (".rank", lambda value: Value(value.as_numbers().rank())),
    ("pmin", partial(extreme, np.minimum)),
    ("pmax", partial(extreme, np.maximum)),
    (".clip np.clip", clip),
    ("ifelse np.where", ifelse),
    ("np.select", select),
    (".replace", lambda value, old, new: ifelse(is_among(value, old), new, value)),
    (".where", lambda value, cond, other=NA: ifelse(cond, value, other)),
    (".mask", lambda value, cond, other=NA: ifelse(cond, other, value)),
    (".isin np.isin", is_among),
    (".between", is_between),
    ("as_numeric as_float np.float64", as_numeric),
    ("as_integer as_int", lambda value: elementwise(np.trunc, as_numeric(value))),
) | SEE_MISSING  # fmt: skip
COMPARING = (".isin", "np.isin", ".between", *COMPARISONS)
# Any other function takes a covariate's dates as numbers.
KEEPING_DATES = {
    *SEE_MISSING, *COMPARING, *SUMMARIES, *(f".{name}" for name in SUMMARIES), "I", "ifelse",
    "as_numeric", "np.where", ".where", ".mask", "pmin", "pmax", "np.minimum", "np.maximum",
    ".clip", "np.clip",
}  # fmt: skip
