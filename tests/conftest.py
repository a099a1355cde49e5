import gc
import signal
import sys

import matplotlib
import pytest

from tests import shortcuts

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
    gc.freeze()  # What collection made lives to the end, and need not be scanned again.


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def small_budgets(monkeypatch):
    shortcuts.shrink_budgets(monkeypatch)


@pytest.fixture
def few_rounds(monkeypatch):
    shortcuts.spread_in_few_rounds(monkeypatch)


@pytest.fixture
def no_figures(monkeypatch):
    shortcuts.skip_figures(monkeypatch)


@pytest.fixture
def no_scores(monkeypatch):
    shortcuts.skip_scores(monkeypatch, shortcuts.stock_score())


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
