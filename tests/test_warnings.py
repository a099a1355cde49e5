"""A warning points at the user's line."""

import pytest

from genmatch_core.errors import MatchingWarning, warn

LIBRARY = """
import contextlib, functools

@contextlib.contextmanager
def managed():
    warn("entered")
    yield

class Result:
    @functools.cached_property
    def value(self):
        with managed():
            warn("computed")
"""


def test_a_warning_under_a_cached_property_or_a_context_manager_names_the_caller():
    module = {"__name__": "genmatch.result", "warn": warn}
    exec(LIBRARY, module)
    with pytest.warns(MatchingWarning) as caught:
        _ = module["Result"]().value
    assert [one.filename for one in caught] == [__file__] * 2
