"""Measures by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NoReturn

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
# The package `frontier` keeps its measures' classes here, so that their names serve as fitnesses.
WITH_FRONTIER: dict[str, Any] = {}


@dataclass(frozen=True)
class Unstored:
    """What a record or a pickle keeps of a user's own fitness."""

    name: str

    def bind(self, covariates: object) -> NoReturn:
        raise OptionError(
            f"{self.name} is code of your own, which was not stored with the matching. Pass it "
            "again as ", Option("fitness"), ".",
        )  # fmt: skip


@strict
def resolve(fitness: FitnessLike) -> Fitness:
    """The fitness that a name, an instance or a plain function stands for.

    Parameters
    ----------
    fitness
        A name in `MEASURES` or `frontier.MEASURES`, an object with a `bind` method, or a
        function of `Pairs`.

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
        if fitness not in WITH_FRONTIER:
            require_choice("fitness", fitness, MEASURES)
        return MEASURES.get(fitness) or WITH_FRONTIER[fitness]()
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


def aim_of(fitness: Fitness) -> str:
    """What a fitness minimises, as a sentence names it."""
    if not isinstance(fitness, Measure):
        return f"loss {name_of(fitness)}"
    return f"{'mean' if fitness.aggregate == 'mean' else 'largest'} {fitness.label}"


def measure_to_json(measure: Fitness | None) -> Json | None:
    """A measure's name and, if it is built in, its options."""
    if measure is None:
        return None
    return {"name": name_of(measure), **(vars(measure) if is_built_in(measure) else {"own": True})}


def measure_from_json(stored: Json | None) -> Fitness | None:
    """The measure that `measure_to_json` describes. Of a user's own, only the name is left."""
    if not stored:
        return None
    if stored.get("own") or stored["name"] not in MEASURES:
        return Unstored(stored["name"])
    measure = MEASURES[stored["name"]]
    return replace(measure, **{option: stored[option] for option in vars(measure)})
