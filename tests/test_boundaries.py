"""A design declares its abilities, so that no code needs to know which design it has."""

import ast
from pathlib import Path

import pytest

import frontier  # noqa: F401  It defines designs.
import genmatch
import genmatch.designs.registry

ROOT = Path(__file__).parent.parent
SOURCES = [
    path
    for package in ("genmatch", "frontier", "compare", "genmatch_cli")
    for path in (ROOT / package).rglob("*.py")
]


def kinds_of(design):
    return {name for kind in design.__subclasses__() for name in (kind.__name__, *kinds_of(kind))}


def type_tests(source):
    """The lines that compare something with a design's class."""
    kinds, lines = kinds_of(genmatch.Design), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            compared = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchClass):
            compared = [node.cls]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            compared = node.args[1:]
        else:
            continue
        parts = (part for one in compared for part in ast.walk(one))
        if any(getattr(part, "id", getattr(part, "attr", None)) in kinds for part in parts):
            lines.append(node.lineno)
    return lines


@pytest.mark.parametrize(
    "line",
    ["isinstance(d, Refined | int)", "kind is not Genetic", "type(d) in (toolkit.Weights,)"],
)
def test_the_check_finds_a_test_of_type(line):
    assert type_tests(line) == [1]


def test_no_source_tests_a_designs_type():
    found = {str(path.relative_to(ROOT)): type_tests(path.read_text("utf-8")) for path in SOURCES}
    assert {path: lines for path, lines in found.items() if lines} == {}
