"""Timing, peak memory and the table of targets that the benchmarks share."""

import multiprocessing
import os
import resource
import shutil
import subprocess
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")


def timed(function, *arguments, **options):
    """The seconds that a call takes, and its result."""
    with warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        result = function(*arguments, **options)
    return time.perf_counter() - started, result


def _processor_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def processor_timed(function, *arguments, **options):
    """The processor seconds of a call and of the programs that it runs, and its result."""
    started = _processor_seconds()
    _, result = timed(function, *arguments, **options)
    return _processor_seconds() - started, result


def run_r(code):
    """What some R code prints."""
    return subprocess.run([RSCRIPT, "-e", code], check=True, capture_output=True, text=True).stdout


def peak_megabytes():
    # Linux's ru_maxrss starts from the parent's peak, which VmHWM does not.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2


def _with_peak(function, arguments):
    return function(*arguments), peak_megabytes()


def isolated(function, *arguments):
    """A call's result in a fresh process, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def show(title, rows):
    print(
        f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}",
        flush=True,
    )


class Targets:
    """Measured figures, each beside its target."""

    def __init__(self):
        self.rows = []

    def at_most(self, what, measured, target):
        self._add(what, measured, f"<= {target:g}", measured <= target)

    def at_least(self, what, measured, target):
        self._add(what, measured, f">= {target:g}", measured >= target)

    def _add(self, what, measured, target, is_met):
        self.rows.append(
            {
                "": what,
                "measured": float(measured),
                "target": target,
                "result": "met" if is_met else "MISSED",
            }
        )

    def show(self):
        show("Targets", self.rows)
