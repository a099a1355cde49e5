"""The columns to balance, and the scales that are fixed on them before matching."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints

Estimand = Literal["ATT", "ATC", "ATE"]
ESTIMANDS = ("ATT", "ATC", "ATE")


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def weighted_sd(values: Floats, weights: Floats, ddof: int = 1) -> Floats:
    """Each column's SD, exactly 0 where it is constant. `ddof` counts in effective units."""
    if len(values) <= 1:
        return np.zeros(values.shape[1])
    shares = weights / weights.sum()
    deviations = values - values[0]
    deviations -= shares @ deviations
    return np.sqrt(shares @ deviations**2 / (1 - ddof / effective_size(weights)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Covariates:
    """The unmatched sample, as a fitness sees it in `bind`.

    Parameters
    ----------
    values
        Finite float64, a row per unit and a column per balance term.
    treated
        Which rows are treated.
    names
        The columns' names.
    sample_weights
        Positive, one per row, with mean 1.
    estimand
        Decides the focal group: the treated (ATT), the controls (ATC) or both (ATE).
    categories
        For each category with three or more levels, the positions of its indicator columns.
    sample
        For a fitness of your own, the `genmatch.Sample` that these are the balance terms of.

    Examples
    --------
    >>> import fitness, numpy as np
    >>> covariates = fitness.Covariates(
    ...     values=np.array([[1.0], [3.0], [4.0]]),
    ...     treated=np.array([True, False, False]),
    ...     names=("x",),
    ...     sample_weights=np.ones(3),
    ... )
    >>> covariates.centred.ravel().tolist()
    [0.0, 2.0, 3.0]
    """

    values: Floats
    treated: Flags
    names: tuple[str, ...]
    sample_weights: Floats
    estimand: Estimand = "ATT"
    categories: tuple[tuple[int, ...], ...] = ()
    sample: object = None

    @cached_property
    def focal(self) -> Flags:
        """Which rows the estimand averages over."""
        if self.estimand == "ATE":
            return np.ones_like(self.treated)
        return self.treated if self.estimand == "ATT" else ~self.treated

    @property
    def centred(self) -> Floats:
        """The values less a typical focal value, so that a large offset costs no precision."""
        return self.values - self._centre

    @cached_property
    def _centre(self) -> Floats:
        return np.asarray(np.median(self.values[self.focal], axis=0))

    @cached_property
    def pooled_sd(self) -> Floats:
        """The root of the two groups' mean variance.

        Where both groups are constant it is the whole sample's SD, and 1 where that is 0 too.
        """
        pooled = np.sqrt((self._sd(self.treated) ** 2 + self._sd(~self.treated) ** 2) / 2)
        if pooled.all():
            return pooled
        overall = weighted_sd(self.values, self.sample_weights)
        return np.where(pooled > 0, pooled, np.where(overall > 0, overall, 1.0))

    @cached_property
    def focal_sd(self) -> Floats:
        """The focal group's SD; the pooled SD for ATE and where the focal SD is 0."""
        if self.estimand == "ATE":
            return self.pooled_sd
        focal = self._sd(self.focal)
        return focal if focal.all() else np.where(focal > 0, focal, self.pooled_sd)

    @cached_property
    def levels(self) -> tuple[Floats, ...]:
        """Each column's distinct values, in rising order."""
        return tuple(np.unique(column) for column in self.values.T)

    @cached_property
    def n_levels(self) -> Ints:
        """How many distinct values each column has."""
        return np.array([len(levels) for levels in self.levels])

    @cached_property
    def _by_name(self) -> "Covariates":
        order = np.argsort(self.names)
        places = np.argsort(order)
        categories = sorted(tuple(np.sort(places[list(levels)])) for levels in self.categories)
        ordered = replace(
            self,
            values=self.values.take(order, axis=1),
            names=tuple(sorted(self.names)),
            categories=tuple(categories),
        )
        # Arms set their own scales.
        vars(ordered).update(focal_sd=self.focal_sd[order], pooled_sd=self.pooled_sd[order])
        return ordered

    def _sd(self, rows: Flags) -> Floats:
        return weighted_sd(self.values[rows], self.sample_weights[rows])


def in_name_order(covariates: Covariates) -> Covariates:
    """The columns sorted by name, so that no solver's path depends on the order given."""
    return covariates._by_name
