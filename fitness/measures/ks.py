"""The Kolmogorov-Smirnov statistic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitness.core.covariates import Covariates
from fitness.core.matchings import Matchings
from fitness.core.protocol import DECIMALS, Measure, Statistic
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.kernels import light_kernel


@dataclass(frozen=True, kw_only=True)
class KS(Measure):
    """max over x of |F_treated(x) − F_controls(x)|, for the weighted distribution functions.

    Parameters
    ----------
    aggregate
        As in `Measure`.

    Examples
    --------
    >>> import fitness, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, fitness.KS(aggregate="mean"), max_evaluations=100)
    >>> len(result.loss)
    1
    """

    name = "ks"
    label = "Kolmogorov-Smirnov statistic"

    def statistic(self, covariates: Covariates) -> Statistic:
        # For ATE a group is also compared with everybody, so no run of values is one side's own.
        return largest_gaps(
            covariates.values, None if covariates.estimand == "ATE" else covariates.treated
        )


def steps(column: Floats, treated: Flags | None) -> Ints:
    """Rank a column as coarsely as any weighting's KS statistic allows.

    While only one group's distribution function rises the gap moves one way, so a run of values
    that belong to one group needs a single step. Without groups, every value is a step.
    """
    # Hashing finds the few levels that most columns have faster than sorting does.
    level_of, levels = pd.factorize(column, sort=True)
    if treated is None:
        return np.asarray(level_of)
    owner = np.zeros(len(levels), dtype=np.int64)
    owner[level_of[treated]] = 1
    owner[level_of[~treated]] |= 2
    return offsets((owner[1:] != owner[:-1]) | (owner[1:] == 3))[level_of]


def step_slots(values: Floats, treated: Flags | None) -> tuple[NDArray[np.uint32], Ints]:
    """Each value's step, with all columns' steps laid end to end, and where each column starts."""
    slots, edges = np.empty(values.shape, dtype=np.uint32), [0]
    for position, column in enumerate(values.T):
        ranks = steps(np.ascontiguousarray(column), treated)
        slots[:, position] = ranks + edges[-1]
        edges.append(edges[-1] + ranks.max() + 1)
    return slots, np.array(edges)


def largest_gaps(values: Floats, treated: Flags | None) -> Statistic:
    """A function that gives the KS statistic of each column."""
    slots, edges = step_slots(values, treated)

    def gaps(matchings: Matchings) -> Floats:
        return _largest_gaps(slots, edges, *matchings.treated, *matchings.controls).round(DECIMALS)

    return gaps


@light_kernel
def _add_mass(
    slots: NDArray[np.uint32], rows: Ints, weights: Floats, sign: float, mass: Floats
) -> None:
    total = 0.0
    for weight in weights:
        total += weight
    scale = sign / total
    for entry in range(len(rows)):
        row, share = np.uint64(rows[entry]), weights[entry] * scale
        for column in range(slots.shape[1]):
            mass[slots[row, column]] += share


@light_kernel
def _largest_gaps(
    slots: NDArray[np.uint32],
    edges: Ints,
    treated_starts: Ints,
    treated_rows: Ints,
    treated_weights: Floats,
    control_starts: Ints,
    control_rows: Ints,
    control_weights: Floats,
) -> Floats:
    result = np.zeros((len(treated_starts) - 1, slots.shape[1]))
    mass = np.zeros(edges[-1])
    for matching in range(len(result)):
        first, last = treated_starts[matching], treated_starts[matching + 1]
        _add_mass(slots, treated_rows[first:last], treated_weights[first:last], 1.0, mass)
        first, last = control_starts[matching], control_starts[matching + 1]
        _add_mass(slots, control_rows[first:last], control_weights[first:last], -1.0, mass)
        for column in range(slots.shape[1]):
            gap, largest = 0.0, 0.0
            for slot in range(np.uint64(edges[column]), np.uint64(edges[column + 1])):
                gap += mass[slot]
                mass[slot] = 0.0
                largest = max(largest, abs(gap))
            result[matching, column] = largest
    return result
