"""A first run has a second process compile the kernels of its later steps into the shared cache."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import genmatch
from genmatch.toolkit.designs import sum_rows


@contextmanager
def compiling_ahead() -> Iterator[None]:
    if not sum_rows.awaits_caching:  # type: ignore[attr-defined]
        yield
        return
    silent = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=silent, stderr=silent) as helper:
        try:
            yield
        finally:
            helper.kill()


def _rehearse() -> None:
    """The steps that need no search for neighbours come first, as the run is compiling that."""
    import numba  # noqa: F401  Until it is imported, small kernels run as plain Python.

    import compare

    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    (matched := genmatch.match_subclass(sample)).balance()
    _ = compare.score(matched).larger
    compare.score(genmatch.refine(genmatch.Match.from_pairs(sample, [(0, 200), (1, 200)])), "ami")


if __name__ == "__main__":
    _rehearse()
