"""From what the user names as an outcome to its values."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

import pandas as pd

from genmatch.data.columns import as_numbers
from genmatch.data.expressions import Source, column_of, name_of, term_of
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.reading import in_range, require_later, require_untimed
from genmatch.inference.subgroups import listed
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError, listing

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
    if (term := term_of(sample, source)) is None:
        require_later(sample, source, constrained)
    elif set(term.variables) <= {sample.treatment, *sample.variables, *constrained}:
        raise DataError(
            f"The outcome {source!r} uses only the treatment, covariates and constraints, so "
            "its difference is an imbalance and no effect. Name something measured later."
        )
