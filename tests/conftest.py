import gc
import signal
import sys

import matplotlib
import pytest

matplotlib.use("Agg")
# Compiling kernels and importing make millions of objects, which the usual thresholds rescan often.
gc.set_threshold(200_000, 50, 100)


# The first two files need different kernels, so two workers do not compile the same ones. The long
# files follow, so that no worker is left alone with one at the end. test_install.py is the last of
# these, since it borrows the kernels that the others have compiled.
FIRST_FILES = (
    "tests/genmatch/test_fast_path.py",
    "tests/frontier/test_enumeration.py",
    "tests/test_examples.py",
    "tests/options/test_commands.py",
    "tests/compare/test_score.py",
    "tests/genmatch/test_refine.py",
    "tests/options/test_functions.py",
    "tests/test_install.py",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def small_budgets(monkeypatch):
    """Every step still runs, but default searches are short and the frontier's brackets wider."""
    monkeypatch.setattr("genmatch.evolution.budget.MOST_WORK", 0)
    monkeypatch.setattr("genmatch_core.budgets.OPERATIONS_PER_UNIT", 1e7)


@pytest.fixture
def hears_ctrl_c():
    """A shell starts a background job with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()
