"""Expressions as text, parsed with R's precedence into Python's syntax trees.

The trees are never compiled. `ast.unparse` spells them, which gives each term one name.
"""

import ast
import math
import re
from collections.abc import Iterator
from typing import Any

from genmatch_core.errors import OptionError

NUMBER = r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.])"
TEXT = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
NAME = r"`[^`]*`|[\w.]+"
TOKEN = re.compile(rf"{NUMBER}|{TEXT}|{NAME}|%[a-z/]*%|\*\*|//|[<>=!~]=|\S")
# Each operator's precedence and node.
COMPARISON, POWER = 4, 9
BINARY: dict[str, tuple[int, Any]] = {
    "|": (1, ast.BitOr), "&": (2, ast.BitAnd),
    "==": (4, ast.Eq), "!=": (4, ast.NotEq), "~=": (4, ast.NotEq),
    "<": (4, ast.Lt), "<=": (4, ast.LtE), ">": (4, ast.Gt), ">=": (4, ast.GtE), "in": (4, ast.In),
    "+": (5, ast.Add), "-": (5, ast.Sub),
    "*": (6, ast.Mult), "/": (6, ast.Div), "%": (6, ast.Mod), "//": (6, ast.FloorDiv),
    "%%": (7, ast.Mod), "%/%": (7, ast.FloorDiv), "%in%": (7, ast.In),
    "^": (9, ast.Pow), "**": (9, ast.Pow),
}  # fmt: skip
PYTHON_BINARY = BINARY | {
    sign: (0, kind) for sign, (at, kind) in BINARY.items() if at == COMPARISON
}
UNARY = {"!": (3, ast.Invert), "~": (8, ast.Invert), "-": (8, ast.USub), "+": (8, ast.UAdd)}
CONSTANTS = {
    "TRUE": True, "True": True, "FALSE": False, "False": False, "NA": None, "None": None, "np.nan": None,
    "np.inf": math.inf, "np.pi": math.pi, "np.e": math.e,
}  # fmt: skip
# A dotted name before a bracket is one of these functions, or else a column and its method.
DOTTED_FUNCTION = re.compile(r"(np|is|as|contr)\.\w+")


class Parser:
    """Precedence climbing over the tokens of a formula or an expression.

    With `is_python`, as for a stored run, `&` and `|` bind before comparisons.
    """

    def __init__(self, text: str, noun: str = "a formula", is_python: bool = False) -> None:
        self.text, self.noun, self.tokens = text, noun, TOKEN.findall(text)
        self.is_python = is_python

    def peek(self, ahead: int = 0) -> str:
        return str(self.tokens[ahead]) if ahead < len(self.tokens) else ""

    def take(self, expected: str | None = None) -> str:
        """The next token, which is empty at the end."""
        token = self.tokens.pop(0) if self.tokens else ""
        if expected not in (None, token):
            raise self.unexpected(token)
        return str(token)

    def unexpected(self, token: str) -> OptionError:
        advice = " To compare, write ==." if token == "=" else ""
        problem = f"{token!r} is out of place" if token else "it ends too soon"
        return OptionError(f"{self.text!r} is neither a column nor {self.noun}: {problem}.{advice}")

    def expression(self, weakest: int = 0) -> ast.expr:
        """As much as is joined by operators of at least this precedence."""
        left: ast.expr
        if self.peek() in UNARY:
            precedence, operator = UNARY[self.take()]
            left = ast.UnaryOp(operator(), self.expression(precedence))
        else:
            left = self.operand()
        previous, binary = None, PYTHON_BINARY if self.is_python else BINARY
        while self.peek() in binary and binary[self.peek()][0] >= weakest:
            precedence, kind = binary[self.take()]
            if precedence == previous == binary["=="][0]:
                raise OptionError(f"{self.text!r} chains comparisons. Write (a < b) & (b < c).")
            right, previous = self.expression(precedence + (precedence != POWER)), precedence
            for side in (left, right) if self.is_python and kind in (ast.BitOr, ast.BitAnd) else ():
                if isinstance(side, ast.Constant):
                    side.kind = "logical"
            if issubclass(kind, ast.cmpop):
                left = ast.Compare(left, [kind()], [right])
            else:
                left = ast.BinOp(left, kind(), right)
        return left

    def operand(self) -> ast.expr:
        """A constant, a column, a call or a bracket, with any methods that follow it."""
        node: ast.expr
        token = self.take()
        if token in ("(", "{", "["):
            items = self._items({"(": ")", "{": "}", "[": "]"}[token])
            node = {"[": ast.List, "(": ast.Tuple, "{": ast.Set}[token](items)
            node = items[0] if len(items) == 1 and token != "[" else node
        elif re.fullmatch(TEXT, token):
            node = ast.Constant(re.sub(r"\\(.)", r"\1", token[1:-1]))
        elif re.fullmatch(NUMBER, token):
            node = ast.Constant(float(token) if re.search("[.eE]", token) else int(token))
        elif not re.fullmatch(NAME, token):
            raise self.unexpected(token)
        elif self.peek() != "(":
            node = ast.Name(token)
        elif "." not in token or DOTTED_FUNCTION.fullmatch(token):
            node = self._call(ast.Name(re.sub(r"^as\.", "as_", token)))
        else:
            column, _, method = token.rpartition(".")
            node = self._call(ast.Attribute(ast.Name(column), method))
        while re.fullmatch(r"\.\w+", self.peek()):
            node = self._call(ast.Attribute(node, self.take()[1:]))
        return node

    def _call(self, function: ast.expr) -> ast.Call:
        self.take("(")
        items = self._items(")", has_keywords=ast.unparse(function) != "I")
        keywords = [item for item in items if isinstance(item, ast.keyword)]
        return ast.Call(function, [item for item in items if item not in keywords], keywords)

    def _items(self, closing: str, has_keywords: bool = False) -> list[Any]:
        items: list[Any] = []
        while self.peek() != closing:
            if has_keywords and self.peek(1) == "=":
                name, _ = self.take(), self.take()
                items.append(ast.keyword(name, self.expression()))
            else:
                items.append(self.expression())
            if self.peek() != closing:
                self.take(",")
        self.take()
        return items


def parts_of(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """A call's function and arguments, with `x.f(y)` as `.f(x, y)`."""
    if isinstance(call.func, ast.Attribute):
        if call.func.attr == "astype":
            return "as_" + "".join(map(ast.unparse, call.args)).strip("'"), [call.func.value]
        return f".{call.func.attr}", [call.func.value, *call.args]
    name = ast.unparse(call.func)
    # Contrasts change nothing, since every level is kept.
    is_contrast = re.compile(r"contr\.|Treatment\b|Sum\b").match
    return name, [node for node in call.args if name != "C" or not is_contrast(ast.unparse(node))]


def columns_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and node.id not in CONSTANTS:
        yield node.id.strip("`")
    elif isinstance(node, ast.Call):
        for child in (*parts_of(node)[1], *node.keywords):
            yield from columns_in(child)
    else:
        for inner in ast.iter_child_nodes(node):
            yield from columns_in(inner)
