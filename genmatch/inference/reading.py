"""Reading a column as an outcome."""

from collections.abc import Hashable, Iterable

import numpy as np

from genmatch.data.columns import as_numbers
from genmatch.data.sample import Sample
from genmatch.inference.groups import HoldsGroups, MatchedGroups, groups_of
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

# Errors rest on powers of the outcome up to the sixth, which float64 must hold.
LARGEST = 1e50


def check_outcome(sample: Sample, outcome: Hashable, constrained: Iterable[Hashable]) -> Floats:
    """The units' outcomes, NaN where missing. A column that shapes the design is refused."""
    require_untimed(sample)
    column = sample.column(outcome)
    require_later(sample, outcome, constrained)
    return in_range(as_numbers(column), outcome)


def require_untimed(sample: Sample) -> None:
    """Refuse an outcome that would ignore when treatment started."""
    if sample.timing and (sample.exact or sample.windows):
        raise DataError(sample.timing.analysis)


def require_later(sample: Sample, outcome: Hashable, constrained: Iterable[Hashable]) -> None:
    if outcome == sample.treatment:
        raise DataError(f"The outcome {outcome!r} is the treatment. Name another column.")
    if outcome in (*sample.variables, *constrained):
        raise DataError(
            f"The outcome {outcome!r} is among the covariates or constraints, and balancing it "
            "would hide the effect. Remove it from them."
        )


def in_range(values: Floats, outcome: Hashable) -> Floats:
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


def outcome_values(
    matched: Match | HoldsGroups | MatchedGroups, outcome: Hashable, needed: Flags | None = None
) -> Floats:
    """An outcome that must be observed for the `needed` units, by default the matched ones."""
    groups = MatchedGroups.of(matched) if isinstance(matched, Match) else groups_of(matched)
    values = check_outcome(groups.sample, outcome, groups.design.columns)
    kind = "matched units" if needed is None else "of the units needed"
    if (missing := np.isnan(values) & (groups.weights > 0 if needed is None else needed)).any():
        raise DataError(
            f"The outcome {outcome!r} is missing for {missing.sum()} {kind} "
            f"({groups.count(missing)}). Impute it, or match again without the rows that lack it: ",
            Option("require", outcome),
            ".",
        )
    return values
