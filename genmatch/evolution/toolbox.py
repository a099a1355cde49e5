"""A user's own operators on DEAP's toolbox: seeded, and with their output checked."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from threading import RLock
from typing import Any

import numpy as np
from deap import base

from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError, suggestion

Customise = Callable[[base.Toolbox], object]
# Whatever the user registered.
Operator = Callable[..., Any]

SELECTIONS = ("select_parents", "select")
OPERATORS = (*SELECTIONS, "random", "differential", "mate", "mutate")
TOOLBOX = Option("toolbox")
_GLOBAL_RANDOMNESS = RLock()


def customised(toolbox: base.Toolbox, customise: Customise) -> set[str]:
    """Let a user's function register its operators, and return the names that it replaced."""
    if not callable(customise):
        raise OptionError(
            TOOLBOX, " must be a function that receives DEAP's toolbox and registers operators on "
            f"it, not {customise!r}.",
        )  # fmt: skip
    generator, n_genes = toolbox.generator, toolbox.bounds.shape[1]
    before = dict(vars(toolbox))
    returned = customise(toolbox)
    if isinstance(returned, base.Toolbox) and returned is not toolbox:
        raise OptionError(TOOLBOX, " must register on the toolbox that it receives, not a new one.")
    after = dict(vars(toolbox))
    replaced = {name for name in before | after if before.get(name) is not after.get(name)}
    for name in sorted(replaced):
        if name not in OPERATORS:
            raise OptionError(
                TOOLBOX, f" sets {name!r}, which is not an operator that can be replaced. ",
                suggestion(name, OPERATORS),
            )  # fmt: skip
        if not callable(after.get(name)):
            raise OptionError(TOOLBOX, f" leaves no function as {name!r}. Register one.")
        toolbox.register(name, _checked, name, after[name], generator, n_genes)
    return replaced


def _checked(
    name: str, operator: Operator, generator: np.random.Generator, n_genes: int, *arguments: Any
) -> list[object] | Floats:
    first, *others = arguments
    with _seeded(generator):
        # Operators may work in place, as DEAP's own do.
        result = operator(*(one if np.isscalar(one) else one.copy() for one in arguments))
    if name in SELECTIONS:
        return _individuals(name, result, first, *others)
    return _genes(name, result, (first if name == "random" else len(first), n_genes))


@contextmanager
def _seeded(generator: np.random.Generator) -> Iterator[None]:
    """DEAP's operators draw from the global generators, so those follow ours for a moment."""
    with _GLOBAL_RANDOMNESS:
        pythons, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
        seed = int(generator.integers(2**32))
        try:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            yield
        finally:
            random.setstate(pythons)
            np.random.set_state(numpys)  # noqa: NPY002


def _individuals(name: str, result: object, offered: Sequence[object], count: int) -> list[object]:
    chosen = list(result) if isinstance(result, Iterable) else None
    if chosen is None or not set(map(id, chosen)) <= set(map(id, offered)):
        fault = f": {name}(individuals, k) must return a list of the individuals it was given."
        raise OptionError(TOOLBOX, fault)
    if len(chosen) not in (count, min(count, len(offered))):
        raise OptionError(
            TOOLBOX, f": {name}(individuals, k) returned {len(chosen)} individuals, not k = "
            f"{count}. It was given {len(offered)}, and may choose one several times.",
        )  # fmt: skip
    # A selection without repeats has no more than it was given, so those take turns.
    return list(islice(cycle(chosen), count))


def _genes(name: str, result: object, shape: tuple[int, int]) -> Floats:
    try:
        genes = np.array(result, dtype=np.float64)
    except (TypeError, ValueError):
        genes = np.zeros(())
    if genes.shape != shape:
        found = f"shape {genes.shape}" if genes.ndim else f"a {type(result).__name__}"
        raise OptionError(
            TOOLBOX, f": {name} must return a row of genes per child, in an array of shape {shape}, "
            f"but returned {found}.",
        )  # fmt: skip
    if not np.isfinite(genes).all():
        raise OptionError(TOOLBOX, f": {name} returned genes that are not finite.")
    return genes
