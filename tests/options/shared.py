"""The data and the checks that the trials of functions and of commands share."""

# ruff: noqa: E501
import inspect
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
import typer

import compare
import fitness
import frontier
import genmatch
from genmatch_cli.app import app
from tests.public import public_callables

PUBLIC = public_callables(genmatch, fitness, frontier, compare)
COMMANDS = typer.main.get_command(app).commands
NAMES = ["x", "y", "z"]


def cohort(n=40):
    rng = np.random.default_rng(5)
    treat = (np.arange(n) % 5 < 2).astype(int)
    x, y, z, extra, noise = rng.normal(size=(5, n))
    x, y = (x + 0.8 * treat).round(2), (3 * y + 2 * x).round(2)
    return pd.DataFrame({
        "treat": treat, "x": x, "y": y, "z": np.exp(z).round(2), "extra": extra.round(2),
        "out": (9 + x + x * x + treat + noise).round(2), "other": (noise + extra).round(2),
        "site": rng.integers(2, size=n), "grade": rng.integers(3, size=n),
        "w": rng.integers(1, 4, size=n), "gappy": np.where(np.arange(n) % 9, extra, np.nan).round(2),
        "flipped": 1 - treat, "seen": np.sign(np.arange(n) % 9),
        "onset": np.where(treat, 1 + np.arange(n) / 10, np.nan),
    })  # fmt: skip


DATA = cohort()
# Each row of the data as a unit over four periods. The treated start in the third or the fourth.
LONG = pd.concat([DATA.assign(unit=DATA.index, period=k, treat=DATA["treat"] * (k > 1 + DATA["site"]), out=DATA["out"] + np.sin(k * DATA["y"])) for k in range(4)], ignore_index=True).eval("flipped = 1 - treat")  # fmt: skip
STACKED = pd.concat([DATA.assign(x=DATA["x"] + k * DATA["extra"] / 9, m=k, person=DATA.index + 7) for k in (1, 2)]).eval("_mi_m = 3 - m")  # fmt: skip


def asks_for_workers(call):
    asked = []
    start, build = threading.Thread.start, joblib.Parallel.__init__

    def in_this_process(parallel, n_jobs=None, **settings):
        asked.append(n_jobs == 2)
        build(parallel, 1, **settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda thread: asked.append(True) or start(thread))
        patch.setattr(joblib.Parallel, "__init__", in_this_process)
        call(n_jobs=2)
    return any(asked)


def options_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        one.name
        for one in parameters
        if one.default is not one.empty or one.kind == one.VAR_KEYWORD
    ]


def entry(table, owner, option):
    found = table.get(f"{owner}:{option}", table.get(option))
    assert found is not None, f"Add a trial of {option!r} to the table."
    return found
