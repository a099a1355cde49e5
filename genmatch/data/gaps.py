"""Expressions that see to gaps themselves, such as `wage.fillna(0)` and `died.notna()`."""

import ast
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from genmatch.data.columns import first, is_text
from genmatch.data.formula import Term
from genmatch.data.kinds import Kind, Variable
from genmatch.data.terms import ASKS_ABOUT_GAPS, AsInR, Inputs, function_name, run_code
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError

HANDLES_GAPS = re.compile(rf"{ASKS_ABOUT_GAPS.pattern}|combine_first")


def handles_gaps(term: Term) -> bool:
    """Whether an expression asks about gaps, or fills them."""
    calls = (node for node in ast.walk(_tree(term)) if isinstance(node, ast.Call))
    return any(HANDLES_GAPS.fullmatch(function_name(call)) for call in calls)


def evaluate_with_gaps(term: Term, variables: Mapping[Hashable, Variable], text: str) -> Floats:
    """Its values, which are missing where they rest on a gap that it did not see to."""
    index = next(iter(variables.values())).values.index
    rows = _Rows(_Unfilled({str(name): one for name, one in variables.items()}), len(index))
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(rows.value(_tree(term)), dtype=np.float64)
            gaps = rows.gaps(_tree(term))
    except Exception as error:  # An expression is the user's own code, and can raise anything.
        raise DataError(f"{text!r} cannot be evaluated: ", error) from error
    if values.shape != gaps.shape:
        raise DataError(f"{text!r} does not give one number for each row.")
    if (wrong := ~np.isfinite(values) & ~gaps).any():
        raise DataError(f"{text!r} is not finite: {first(pd.Series(values, index), wrong)}.")
    return np.where(gaps, np.nan, values)


def _tree(term: Term) -> ast.expr:
    code = re.sub(r"`([^`]*)`", lambda found: f"_[{found[1]!r}]", term.text)
    return ast.parse(code, mode="eval").body


class _Unfilled(Inputs):
    """A formula's inputs, with nothing standing in for a gap."""

    def with_gaps(self, name: str) -> pd.Series:
        variable = self.variables[name]
        if variable.kind == Kind.ID and is_text(variable.values):
            return variable.values.reset_index(drop=True)
        return super().with_gaps(name)

    def filled(self, name: str) -> pd.Series:
        if self.variables[name].kind == Kind.ORDERED:
            return self.variables[name].values.reset_index(drop=True)
        return self.with_gaps(name)

    def steps(self, name: str) -> pd.Series:
        return pd.Series(self.variables[name].numbers() + 1)


@dataclass
class _Rows:
    """Follows gaps through code by R's rules, since a comparison with NaN is merely false."""

    inputs: _Unfilled
    n_rows: int

    def value(self, node: ast.expr) -> np.ndarray:
        return np.asarray(run_code(ast.unparse(node), self.inputs, self.n_rows))

    def gaps(self, node: ast.AST) -> Flags:
        if (name := AsInR(self.inputs, {}).column_in(node)) is not None:
            return self.inputs.variables[name].unknown
        match node:
            case ast.Call():
                return self._of_call(node)
            case ast.Lambda():
                return self._of_any([])
            case ast.Attribute(attr="nan"):
                return ~self._of_any([])
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as operator, right):
                # One false side settles "and", and one true side settles "or".
                decisive = isinstance(operator, ast.BitOr)
                settles = [~self.gaps(one) & (self.value(one) == decisive) for one in (left, right)]
                return self._of_any([left, right]) & ~np.logical_or(*settles)
        return self._of_any(list(ast.iter_child_nodes(node)))

    def _of_any(self, nodes: list[ast.AST]) -> Flags:
        return reduce(np.logical_or, map(self.gaps, nodes), np.zeros(self.n_rows, bool))

    def _of_call(self, call: ast.Call) -> Flags:
        function, value = function_name(call), self.value(call)
        if value.ndim == 0:
            return self._of_any([])
        operands = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) != "np":
            operands.insert(0, call.func.value)
            if function in ("where", "mask"):
                own, test, other = [*operands, ast.parse("np.nan", mode="eval").body][:3]
                operands = [test, own, other] if function == "where" else [test, other, own]
        if function in ("ifelse", "where", "mask"):
            test, yes, no = operands
            chosen: Flags = np.where(self.value(test), self.gaps(yes), self.gaps(no))
            return self.gaps(test) | chosen
        gaps = self._of_any(list(operands))
        if not HANDLES_GAPS.fullmatch(function):
            return gaps
        subject, *fillers = operands
        is_empty = pd.isna(self.value(subject))
        if is_empty.ndim == 1 and (self.gaps(subject) & ~is_empty).any():
            raise ValueError(f"apply {function} to the column itself, before it is compared.")
        for filler in fillers if is_empty.ndim == 1 else ():
            # A filler's own comparison hides its gaps.
            hidden = self.gaps(filler) & ~pd.isna(self.value(filler))
            value = np.where(is_empty & hidden, np.nan, value)
        remaining: Flags = gaps & pd.isna(value)
        return remaining
