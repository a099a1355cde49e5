"""Reading an outcome, and what every estimator needs to know about it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from genmatch.data.columns import as_numbers, count_by_group
from genmatch.data.sample import Sample
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, listing, warn

# An outcome is usual within the range of the matched units, or of all but these two tails.
TAIL = 0.05
# Errors rest on powers of the outcome up to the sixth, which float64 must hold.
LARGEST = 1e50


class Estimated(NamedTuple):
    estimate: float
    se: float
    method: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """How a difference in means is estimated.

    `regressors` has a row per unit, and is None without bias adjustment. `corrected` allows for
    the noise of that regression in the Abadie-Imbens variance.
    """

    regressors: Floats | None
    variance_neighbors: int
    of_population: bool
    corrected: bool


def check_outcome(sample: Sample, outcome: Hashable, constrained: Iterable[Hashable]) -> Floats:
    """The units' outcomes, NaN where missing. A column that shapes the design is refused."""
    column = sample.column(outcome)
    if outcome == sample.treatment:
        raise DataError(f"The outcome {outcome!r} is the treatment. Name another column.")
    if outcome in (*sample.variables, *constrained):
        raise DataError(
            f"The outcome {outcome!r} is among the covariates or constraints, and balancing it "
            "would hide the effect. Remove it from them."
        )
    values = as_numbers(column)
    size = np.nanmax(np.abs(values), initial=0)
    if size and not 1 / LARGEST < size < LARGEST:
        raise DataError(
            f"The outcome {outcome!r} reaches a size of {size:.3g}, at which its variance cannot be "
            "computed. Change its units, or if that is a code for a missing value, make it missing."
        )
    return values


def is_zero_or_one(outcome: Floats) -> bool:
    """Whether every known outcome is, matched or not: models learn from them all."""
    return bool(np.isin(outcome[~np.isnan(outcome)], (0, 1)).all())


def outcome_values(matched: Match, outcome: Hashable, needed: Flags | None = None) -> Floats:
    """An outcome that must be observed for the `needed` units, by default the matched ones."""
    values = check_outcome(matched.sample, outcome, matched.design.columns)
    kind = "matched units" if needed is None else "of the units needed"
    if (gaps := np.isnan(values) & (matched.unit_weights > 0 if needed is None else needed)).any():
        raise DataError(
            f"The outcome {outcome!r} is missing for {gaps.sum()} {kind} "
            f"({count_by_group(gaps, matched.sample.treated)}). Impute it, or match again "
            "without the rows that lack it: ",
            Option("require", outcome),
            ".",
        )
    return values


def strays_of(matched: Match, outcome: Floats) -> Flags:
    """The unmatched units whose outcomes lie far beyond what is usual in their group.

    They say little about the target, but a single one can decide a fit by least squares.
    """
    strays, treated = np.zeros(len(outcome), dtype=bool), matched.sample.treated
    for group in (treated, ~treated):
        known = np.sort(outcome[group & ~np.isnan(outcome)])
        median = known[len(known) // 2]
        # Where most outcomes have one value, it is the others that show what is usual.
        others = known[known != median]
        n_outer = min(ceil(TAIL * len(others)), (len(others) - 1) // 2)
        middle = others[n_outer : len(others) - n_outer]
        usual = np.r_[outcome[group & (matched.unit_weights > 0)], middle, median]
        reach = np.ptp(usual)
        strays |= group & ((outcome < usual.min() - reach) | (outcome > usual.max() + reach))
    return strays


def warn_unreached(sample: Sample, unreached: Flags) -> None:
    names = [name for name, flag in zip(sample.covariates.names, unreached, strict=False) if flag]
    if names:
        warn(
            f"The matches vary too little in {listing(names)} for the bias adjustment to correct "
            "every difference there."
        )
