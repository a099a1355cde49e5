"""What a fitness is, and the part that the built-in measures share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from genmatch_core.arrays import Floats
from genmatch_core.errors import FitnessError
from genmatch_core.options import require_choice

Loss = Callable[[Matchings], ArrayLike]
Statistic = Callable[[Matchings], Floats]
Aggregate = Literal["sorted", "mean", "max"]

# Summation order leaves noise below this, and noise must not rank matchings.
DECIMALS, SIGNIFICANT_BITS = 12, 40


@runtime_checkable
class Fitness(Protocol):
    """Anything that can score a batch of matchings."""

    def bind(self, covariates: Covariates) -> Loss:
        """Precompute once, and return a function that gives a loss, or a row of them, per matching.

        Losses are minimised, and rows are compared lexicographically.
        """


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """A fitness with a statistic per covariate, whose magnitude is the loss.

    Subclass it and write `statistic`. The `name` is the class's unless you set one. For options of
    your own, write `__init__` or decorate the class with `@dataclass(frozen=True)`.

    Parameters
    ----------
    aggregate
        `"sorted"` keeps every covariate's loss, worst first; `"mean"` and `"max"` keep one number.

    Examples
    --------
    >>> import fitness, genmatch
    >>> class Squares(fitness.Measure):
    ...     def statistic(self, covariates):
    ...         squares = (covariates.centred / covariates.focal_sd) ** 2
    ...         return lambda batch: (
    ...             fitness.means(squares, batch.treated) - fitness.means(squares, batch.controls)
    ...         )
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.search(sample, Squares(aggregate="max"), max_evaluations=100).fitness_name
    'Squares'
    """

    name: ClassVar[str]
    label: ClassVar[str]
    aggregate: Aggregate = "sorted"

    def __init_subclass__(cls) -> None:
        # A subclass may compute anything, so it never goes by its parent's name.
        cls.name = vars(cls).get("name", cls.__name__)
        cls.label = vars(cls).get("label", cls.name)

    def __post_init__(self) -> None:
        require_choice("aggregate", self.aggregate, ("sorted", "mean", "max"))

    @abstractmethod
    def statistic(self, covariates: Covariates) -> Statistic:
        """A function that gives the statistic with a row per matching and a column per term."""

    @property
    def behind(self) -> tuple["Measure", ...]:
        """The statistics of the two distributions on which it rests; for most, itself."""
        return (self,)

    def bind(self, covariates: Covariates) -> Statistic:
        statistic = self.statistic(covariates)
        return lambda matchings: self.summarise(statistic(matchings))

    def summarise(self, statistics: Floats) -> Floats:
        """Turn rows of statistics into rows of losses."""
        losses = np.abs(statistics)
        if losses.ndim != 2:
            raise FitnessError(
                f"The statistic of {self.name} has shape {losses.shape}. It needs a row per "
                "matching and a column per term."
            )
        if self.aggregate == "mean":
            return losses.mean(axis=1, keepdims=True)
        if self.aggregate == "max":
            return losses.max(axis=1, keepdims=True)
        losses.sort(axis=1)
        return losses[:, ::-1]


def loss_rows(returned: object, n_matchings: int) -> Floats:
    """Check what a loss function returned, and give it a row per matching."""
    try:
        losses = np.asarray(returned, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise FitnessError(
            "A fitness must give every matching a number, or the same count of numbers."
        ) from error
    if losses.ndim not in (1, 2) or len(losses) != n_matchings or losses.size == 0:
        raise FitnessError(
            f"The fitness returned shape {losses.shape} for {n_matchings} matchings. "
            "It must give each matching one number or one flat sequence of numbers."
        )
    if np.isnan(losses).any():
        raise FitnessError(
            "The fitness returned NaN or None, which cannot be ranked. "
            "Return infinity for a matching that should lose."
        )
    return losses.reshape(n_matchings, -1)


def rounded(losses: Floats) -> Floats:
    """Losses without the bits that the order of a sum decides."""
    fractions, exponents = np.frexp(losses)
    return np.ldexp(np.rint(fractions * 2.0**SIGNIFICANT_BITS), exponents - SIGNIFICANT_BITS)
