"""R-style formulas and terms, parsed by formulaic."""

import ast
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from genmatch_core.errors import OptionError

NOT_COLUMNS = ("np", "contr", "TRUE", "FALSE")


@dataclass(frozen=True)
class Term:
    """A formula's term that is more than a column's name."""

    text: str
    variables: tuple[Hashable, ...]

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
    from formulaic import Formula, SimpleFormula

    # Python would read ^ as exclusive or, and cannot read R's as.factor.
    spellings = {"^": "**", "as.": "as_"}
    source = re.sub(
        r"(`[^`]*`|'[^']*'|\"[^\"]*\")|\^|\bas\.(?=\w+\()",
        lambda found: found[1] or spellings[found[0]],
        text,
    )
    if "." in re.split(r"[\s+\-*:()]+", re.sub(r"`[^`]*`", "", source)):
        raise OptionError("Name the covariates: '.' would take in ids and outcomes too.")
    outside_calls, n_calls = re.sub(r"`[^`]*`|\{[^}]*\}", "x", source), 1
    while n_calls:
        outside_calls, n_calls = re.subn(r"[\w.]+\((?:[^()]|\([^()]*\))*\)", "x", outside_calls)
    if re.search(r"\w\s*\*\*", outside_calls):
        raise OptionError(
            f"In {text!r}, a power would leave its term as it is. Write it as I(age**2)."
        )
    try:
        parsed = Formula(source)
    except Exception as error:  # The parser raises Python's own errors beside its own.
        reason = str(error).splitlines()[0]
        raise OptionError(f"{text!r} is neither a column nor a formula: {reason}") from error
    if not isinstance(parsed, SimpleFormula):
        raise OptionError(f"{text!r} must be a plain sum of terms, without ~ or |.")
    return [_item(term) for term in parsed if term.degree > 0]


def _item(term: Any) -> Hashable:
    names = [factor.expr for factor in term.factors if factor.eval_method.value == "lookup"]
    if len(term.factors) == len(names) == 1:
        return names[0]
    text = ":".join(
        f"`{factor.expr}`"
        if factor.expr in names and not factor.expr.isidentifier()
        else factor.expr
        if factor.expr in names or re.fullmatch(r"[\w.]+\(.*\)", factor.expr)
        else f"{{{factor.expr}}}"
        for factor in term.factors
    )
    code = [factor.expr for factor in term.factors if factor.eval_method.value == "python"]
    return Term(text, tuple(sorted({*names, *(name for one in code for name in _columns_in(one))})))


def _columns_in(code: str) -> list[str]:
    """The names in a Python expression that are neither functions nor modules."""
    quoted = re.findall(r"`([^`]*)`", code)
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]*`", "(0)", code), mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return quoted + [name for name in names if name not in NOT_COLUMNS]
