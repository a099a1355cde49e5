"""Measures by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType

from numpy.typing import ArrayLike

from fitness.core.function import FunctionFitness, Pairs
from fitness.core.protocol import Fitness, Measure
from fitness.measures.hellinger import Hellinger
from fitness.measures.ks import KS
from fitness.measures.ks_pvalue import KSPValue
from fitness.measures.mean_difference import MeanDifference
from fitness.measures.pvalues import PValues
from fitness.measures.smd import SMD
from fitness.measures.t_pvalue import TPValue
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice, strict
from genmatch_core.storage import Json

FitnessLike = str | Fitness | Callable[[Pairs], ArrayLike]

MEASURES: Mapping[str, Measure] = MappingProxyType(
    {
        measure.name: measure
        for measure in (
            PValues(),
            TPValue(),
            KSPValue(),
            MeanDifference(),
            SMD(),
            KS(),
            Hellinger(),
        )
    }
)


@strict
def resolve(fitness: FitnessLike) -> Fitness:
    """The fitness that a name, an instance or a plain function stands for.

    Parameters
    ----------
    fitness
        A name in `MEASURES`, an object with a `bind` method, or a function of `Pairs`.

    Returns
    -------
    Fitness
        An object with a `bind` method.

    Examples
    --------
    >>> import fitness
    >>> fitness.resolve("ks")
    KS(aggregate='sorted')
    """
    if isinstance(fitness, str):
        require_choice("fitness", fitness, MEASURES)
        return MEASURES[fitness]
    if isinstance(fitness, type):
        raise OptionError(
            Option("fitness"), f" needs an instance, not a class: pass {fitness.__name__}()."
        )
    if isinstance(fitness, Fitness):
        return fitness
    if callable(fitness):
        return FunctionFitness(fitness)
    raise OptionError(
        Option("fitness"),
        " must be a name, a function of the matched pairs or an object with a bind "
        f"method, not {fitness!r}.",
    )


def is_built_in(fitness: object) -> bool:
    """Whether this is one of our measures. A subclass is not: it may compute anything."""
    return type(fitness) in map(type, MEASURES.values())


def name_of(fitness: Fitness) -> str:
    """What to call a fitness in a result."""
    return str(getattr(fitness, "name", type(fitness).__name__))


def measure_to_json(measure: Measure | None) -> Json | None:
    """A measure's name and, if it is built in, its options."""
    if measure is None:
        return None
    return {"name": measure.name, **(vars(measure) if is_built_in(measure) else {"own": True})}


def measure_from_json(stored: Json | None) -> Measure | None:
    """The built-in measure that `measure_to_json` describes. A user's own is code, and not stored."""
    if not stored or stored.get("own") or stored["name"] not in MEASURES:
        return None
    measure = MEASURES[stored["name"]]
    return replace(measure, **{option: stored[option] for option in vars(measure)})
