"""Every public callable has a docstring. One with options explains them, and has an example."""

import doctest
import inspect
import re
from unittest.mock import patch

import pytest
from matplotlib import pyplot

import compare
import fitness
import frontier
import genmatch
from frontier.measures.registry import REGISTERED
from genmatch.designs.registry import DESIGNS
from tests.public import public_callables

PUBLIC = public_callables(genmatch, frontier, compare, fitness)
every_callable = pytest.mark.parametrize("name", PUBLIC)


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", docstring, re.S | re.M)
    return found[1] if found else ""


def has_options(name):
    """False for a method that takes only axes and at most one more argument."""
    arguments = inspect.signature(PUBLIC[name]).parameters.keys() - {"self", "ax"}
    return name.count(".") == 1 or len(arguments) > 1


@every_callable
def test_the_docstring_has_every_parameter_and_the_result(name):
    public = PUBLIC[name]
    docstring = inspect.getdoc(public)
    assert docstring
    if not (has_options(name) or section(docstring, "Parameters")):
        return
    entries = re.findall(r"^\S[^:\n]*", section(docstring, "Parameters"), re.M)
    documented = [one.strip() for entry in entries for one in entry.split(",")]
    signature = inspect.signature(public)
    assert sorted(documented) == sorted(set(signature.parameters) - {"self"})
    if not inspect.isclass(public) and signature.return_annotation is not None:
        assert section(docstring, "Returns")


@every_callable
def test_every_option_is_spelled_out_with_its_type(name):
    for parameter in inspect.signature(PUBLIC[name]).parameters.values():
        if parameter.name != "self":
            assert parameter.kind is not parameter.VAR_KEYWORD
            assert parameter.annotation is not parameter.empty
            assert str(parameter.annotation) not in ("typing.Any", "Any"), parameter


@every_callable
def test_the_example_runs(name, tmp_path, monkeypatch, few_rounds):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    with patch.dict(DESIGNS), patch.dict(REGISTERED):
        outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    pyplot.close("all")
    assert outcome.attempted or not has_options(name)
    assert not outcome.failed
