"""Measures by name."""

from collections.abc import Callable, Mapping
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
from genmatch_core.errors import OptionError
from genmatch_core.options import require_choice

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


def resolve(fitness: FitnessLike) -> Fitness:
    """The fitness that a name, an instance or a plain function stands for."""
    if isinstance(fitness, str):
        require_choice("fitness", fitness, MEASURES)
        return MEASURES[fitness]
    if isinstance(fitness, type):
        raise OptionError(f"fitness needs an instance, not a class: pass {fitness.__name__}().")
    if isinstance(fitness, Fitness):
        return fitness
    if callable(fitness):
        return FunctionFitness(fitness)
    raise OptionError(
        "fitness must be a name, a function of the matched pairs or an object with a bind "
        f"method, not {fitness!r}."
    )


def is_built_in(fitness: object) -> bool:
    """Whether this is one of our measures. A subclass is not: it may compute anything."""
    return type(fitness) in map(type, MEASURES.values())


def name_of(fitness: Fitness) -> str:
    """What to call a fitness in a result."""
    return str(getattr(fitness, "name", type(fitness).__name__))
