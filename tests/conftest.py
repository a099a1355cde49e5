import gc
import signal
import sys

import matplotlib
import pytest

matplotlib.use("Agg")
# Compiling kernels and importing make millions of objects, which the usual thresholds rescan often.
gc.set_threshold(200_000, 50, 100)


def pytest_collection_modifyitems(items):
    """The longest files go early, so that no worker is left alone with one at the end.

    test_install.py stays late, since it borrows the kernels that the others have compiled.
    """
    early = ("test_examples.py", "test_options.py", "test_enumeration.py")
    items.sort(key=lambda item: early.index(item.path.name) if item.path.name in early else 9)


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
