"""Frontier measures by name and by exact type. A subclass may compute anything, so it is neither."""

from dataclasses import replace
from typing import cast

from fitness import MEASURES, Measure
from fitness.toolkit import WITH_FRONTIER, is_built_in
from frontier.measures.binned import L1, L2, BinnedHellinger
from frontier.measures.covariates import (
    HellingerDistances,
    KSStatistics,
    MeanDifferences,
    StandardisedDifferences,
)
from frontier.measures.distances import AverageImbalance, EnergyDistance, PairDistance
from frontier.measures.measure import FrontierMeasure
from genmatch.toolkit.designs import in_words
from genmatch_core.errors import Option, OptionError, suggestion
from genmatch_core.options import register

MeasureLike = str | Measure | FrontierMeasure

REGISTERED: dict[str, type[FrontierMeasure]] = WITH_FRONTIER
REGISTERED |= {
    measure.name: measure
    for measure in (
        *(AverageImbalance, PairDistance, L1, L2, BinnedHellinger, EnergyDistance),
        *(MeanDifferences, StandardisedDifferences, KSStatistics, HellingerDistances),
    )
}
PER_COVARIATE = tuple(name for name, measure in REGISTERED.items() if measure.fitness)


def register_measure(measure: type[FrontierMeasure]) -> type[FrontierMeasure]:
    """Give a measure a frontier, under its name.

    Parameters
    ----------
    measure
        A subclass of `FrontierMeasure`, with a `name` of its own.

    Returns
    -------
    type
        The same class, so that this can be a decorator.

    Examples
    --------
    >>> import frontier
    >>> @frontier.register_measure
    ... class Squares(frontier.FrontierMeasure):
    ...     name = "squares"
    ...
    ...     def moments(self, sample):
    ...         return sample.balance.values**2
    >>> "squares" in frontier.MEASURES
    True
    """
    register(measure, FrontierMeasure, REGISTERED, "frontier measure")
    return measure


def frontier_of(fitness: object) -> type[FrontierMeasure] | None:
    """The registered measure that a search's fitness is, or that names its exact type."""
    return next((one for one in REGISTERED.values() if type(fitness) in (one, one.fitness)), None)


def is_p_value(fitness: object) -> bool:
    """Whether a search's measure is a test, which other statistics lie behind."""
    return is_built_in(fitness) and type(cast(Measure, fitness).behind[0]) is not type(fitness)


def resolve(measure: MeasureLike, **options: object) -> FrontierMeasure:
    """The registered measure that a name or an instance stands for, with the options not None."""
    found = _instance(measure)
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        users = [name for name, one in REGISTERED.items() if option in one.__dataclass_fields__]
        if found.name not in users:
            raise OptionError(
                Option(option), f" applies to {in_words(users)}, not to {found.name}."
            )
    return replace(found, **given)


def _instance(measure: MeasureLike) -> FrontierMeasure:
    if isinstance(measure, str):
        if measure in REGISTERED:
            return REGISTERED[measure]()
        if measure not in MEASURES:
            offer = suggestion(measure, REGISTERED)
            raise OptionError("Unknown ", Option("measure"), f" {measure!r}. {offer}")
        measure = MEASURES[measure]
    if isinstance(measure, Measure) and is_p_value(measure):
        raise OptionError(
            "P-values have no frontier, since they depend on pairing and sample size. Use the "
            f"statistic behind them: {' or '.join(repr(one.name) for one in measure.behind)}."
        )
    if isinstance(measure, FrontierMeasure) and type(measure) in REGISTERED.values():
        return measure
    if isinstance(measure, Measure) and (registered := frontier_of(measure)):
        return registered.of_fitness(measure)
    if isinstance(measure, Measure | FrontierMeasure):
        raise OptionError(
            f"{type(measure).__name__} has no frontier, since it is not registered, and a subclass "
            "may compute anything. Name one of frontier.MEASURES, or give it a frontier with "
            "frontier.register_measure."
        )
    raise OptionError(Option("measure"), f" must be one name or one measure, not {measure!r}.")
