"""From what the user names as an outcome to its checked values."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers
from genmatch.data.expressions import Source, column_of, name_of, term_of
from genmatch.data.sample import Sample
from genmatch.inference.groups import HoldsGroups, MatchedGroups, groups_of
from genmatch.inference.subgroups import listed
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, OptionError, listing

# Errors rest on powers of the outcome up to the sixth, which float64 must hold.
LARGEST = 1e50
Outcomes: TypeAlias = Source | Iterable[Source] | Mapping[Hashable, Source]


def named(outcomes: Outcomes) -> dict[Hashable, Source]:
    """Each outcome under the name that results give it."""
    if isinstance(outcomes, pd.DataFrame | Mapping):
        items = list(outcomes.items())
    else:
        items = [(name_of(one, f"outcome {at}"), one) for at, one in enumerate(listed(outcomes), 1)]
    if not items:
        raise OptionError(Option("outcomes"), " must name at least one outcome.")
    names = [name for name, _ in items]
    if not all(map(pd.api.types.is_hashable, names)):
        raise OptionError(Option("outcomes"), " must be columns, expressions or Series.")
    if repeated := {name for name in names if names.count(name) > 1}:
        raise OptionError(f"Several outcomes are named {listing(repeated)}. Give each once.")
    return dict(items)


def values_of(groups: MatchedGroups, source: Source, name: Hashable) -> Floats:
    return in_range(as_numbers(column_of(groups.sample, source, name)), name)


def require_outcome(groups: MatchedGroups, source: Source) -> None:
    """An outcome may use covariates, as a change score does, but not only those."""
    sample, constrained = groups.sample, groups.design.columns
    require_untimed(sample)
    if isinstance(source, pd.Series):
        return
    if (term := term_of(sample._data, source)) is None:
        require_later(sample, source, constrained)
    elif set(term.variables) <= {sample.treatment, *sample.variables, *constrained}:
        raise DataError(
            f"The outcome {source!r} uses only the treatment, covariates and constraints, so "
            "its difference is an imbalance and no effect. Name something measured later."
        )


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
        fault = f"The outcome {outcome!r} is missing for {missing.sum()} {kind} ({groups.count(missing)})"
        way_out = "Impute it, or match again without the rows that lack it: "
        raise DataError(f"{fault}. {way_out}", Option("require", outcome), ".")
    return values
