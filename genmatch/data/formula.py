"""R-style formulas. Formulaic expands their sums and products, and sees none of their calls."""

import ast
import re
from collections.abc import Hashable
from dataclasses import dataclass, field

from genmatch.data.syntax import NAME, NUMBER, Parser, columns_in
from genmatch_core.errors import OptionError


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
