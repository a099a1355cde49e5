"""A user's plain function of one matching's pairs, as a fitness."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from fitness.core.protocol import Loss
from genmatch_core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Pairs:
    """One matching, with a row per pair.

    Parameters
    ----------
    weights
        Each pair's weight. A unit tied between three matches has three rows of weight 1/3.
    treated_rows, control_rows
        The two units' positions in `covariates.values`.
    covariates
        The sample before matching, for fixed scales such as `focal_sd`.
    treated_weights, control_weights
        What each pair's units weigh in their groups, for comparing the groups. They differ from
        `weights` only under sample weights.

    Examples
    --------
    >>> import fitness, numpy as np
    >>> covariates = fitness.Covariates(
    ...     values=np.array([[1.0], [3.0], [4.0]]),
    ...     treated=np.array([True, False, False]),
    ...     names=("x",),
    ...     sample_weights=np.ones(3),
    ... )
    >>> pairs = fitness.Pairs(np.array([0]), np.array([1]), np.ones(1), covariates)
    >>> (pairs.treated - pairs.controls).tolist()
    [[-2.0]]
    """

    treated_rows: Ints
    control_rows: Ints
    weights: Floats
    covariates: Covariates
    treated_weights: Floats = None  # type: ignore[assignment]
    control_weights: Floats = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name in ("treated_weights", "control_weights"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, self.weights)

    @property
    def treated(self) -> Floats:
        """The balance terms of each pair's treated unit."""
        return self.covariates.values[self.treated_rows]

    @property
    def controls(self) -> Floats:
        """The balance terms of each pair's control."""
        return self.covariates.values[self.control_rows]


@dataclass(frozen=True)
class FunctionFitness:
    """Calls a function once per matching, and keeps the order of the losses that it returns."""

    function: Callable[[Pairs], ArrayLike]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def bind(self, covariates: Covariates) -> Loss:
        def one(matchings: Matchings, index: int) -> Any:
            treated, of_treated = matchings.treated.of(index)
            controls, of_controls = matchings.controls.of(index)
            weights = of_treated
            if matchings.pair_weights is not None:
                weights = matchings.treated._replace(weights=matchings.pair_weights).of(index)[1]
            return self.function(
                Pairs(treated, controls, weights, covariates, of_treated, of_controls)
            )

        return lambda matchings: [one(matchings, index) for index in range(len(matchings))]
