"""R-style formulas, and their expressions, parsed with R's precedence into Python's syntax trees.

Formulaic expands a formula's sums and products, and sees none of its calls. The trees are never
compiled. `ast.unparse` spells them, which gives each term one name.
"""

import ast
import math
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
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
PYTHON_BINARY = BINARY | {sign: (0, op) for sign, (at, op) in BINARY.items() if at == COMPARISON}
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


@dataclass(frozen=True)
class Term:
    """A formula's term that is more than a column's name: the product of its factors.

    `typed` has each factor with the user's own brackets.
    """

    text: str
    factors: tuple[ast.expr, ...] = field(compare=False, repr=False)
    typed: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(sorted({name for factor in self.factors for name in columns_in(factor)}))

    def __str__(self) -> str:
        return self.text


def parse_formula(formula: str) -> tuple[Hashable, list[Hashable]]:
    """The treatment's name, and the right-hand side's columns and terms."""
    left, tilde, right = formula.partition("~")
    treatment = parse_terms(left) if tilde and left.strip() else []
    if len(treatment) != 1 or isinstance(treatment[0], Term):
        raise OptionError(
            f"A formula has one treatment column, then ~, then the covariates; {formula!r} does "
            "not. For example: 'treat ~ age + I(age**2)'."
        )
    return treatment[0], parse_terms(right)


def parse_terms(text: str) -> list[Hashable]:
    """The columns, by name, and the other terms in a sum of terms."""
    from formulaic import Formula

    parser, outline = Parser(text), ""
    factors: dict[str, str] = {}
    while token := parser.peek():
        if token == ".":
            raise OptionError("Name the covariates: '.' would take in ids and outcomes too.")
        if re.fullmatch(rf"[-+*/:()^]|\*\*|%in%|{NUMBER}", token):
            outline += f" {parser.take().replace('**', '^')} "
        elif token == "{" or re.fullmatch(NAME, token):
            tokens, spelled = list(parser.tokens), _spelled(parser.operand())
            factors.setdefault(spelled, " ".join(tokens[: len(tokens) - len(parser.tokens)]))
            outline += f" _{list(factors).index(spelled)} "
        else:
            raise OptionError(
                f"{text!r} must be a plain sum of terms, but has {token!r}. Put a calculation "
                "inside I(), as in I(age > 30)."
            )
    _refuse_idle_power(outline, text)
    typed = {f"_{at}": factor for at, factor in enumerate(factors.values())}
    try:
        terms = [term for term in Formula(outline) if term.degree > 0]
        products = [tuple(typed[factor.expr] for factor in term.factors) for term in terms]
    except Exception as error:  # The parser raises Python's own errors beside its own.
        raise OptionError(
            f"{text!r} is neither a column nor a formula, which joins terms with + - * : or /. Put "
            "a calculation inside I(), as in I(age / 10)."
        ) from error
    return list(map(_item, products))


def as_python(term: Term) -> Hashable:
    """The term as releases up to 0.2.0 read it, if they could."""
    try:
        return _item(term.typed, is_python=True) if re.search("[&|]", term.text) else term
    except OptionError:
        return term


def _refuse_idle_power(outline: str, text: str) -> None:
    """A power makes interactions among the terms of a sum, so it does nothing to a single term."""
    n_brackets = 1
    while n_brackets:
        outline, n_brackets = re.subn(r"\(([^()+*]*)\)", r"\1", outline)
    if re.search(r"\w\s*\^", outline):
        raise OptionError(
            f"In {text!r}, a power would leave its term as it is. Write it as I(age**2)."
        )


def _item(typed: tuple[str, ...], is_python: bool = False) -> Hashable:
    factors = tuple(Parser(text, is_python=is_python).operand() for text in typed)
    if len(factors) == 1 and isinstance(factors[0], ast.Name):
        return factors[0].id.strip("`")
    term = Term(":".join(map(_spelled, factors)), factors, typed)
    if not term.variables:
        raise OptionError(f"The term {term.text!r} uses no column.")
    return term


def _spelled(factor: ast.expr) -> str:
    if isinstance(factor, ast.Name):
        name = factor.id.strip("`")
        return name if name.isidentifier() else f"`{name}`"
    code = ast.unparse(factor)
    return code if re.fullmatch(r"[\w.]+\(.*\)", code) else f"{{{code}}}"
