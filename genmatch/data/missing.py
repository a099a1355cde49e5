"""The missing-value policies: which rows stay, and what stands in for a missing value."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain, count, filterfalse
from typing import Literal

import numpy as np
import pandas as pd

from genmatch.data.columns import count_by_group
from genmatch.data.kinds import Variable
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Advice, DataError, Option

Policy = Literal["raise", "drop", "indicator"]
POLICIES = ("raise", "drop", "indicator")
FILLED = "missing"
DROP = Advice("Pass ", Option("missing", "drop"), " to leave those rows out")
DROP_OR_FILL = Advice(DROP, ", or ", Option("missing", "indicator"), ".")
Unknown = Mapping[Hashable, Flags]


def exclusions(
    policy: Policy, essential: Unknown, required: Unknown, fillable: Unknown, treated: Flags
) -> pd.Series:
    """For each row that the policy drops, by position, the first column that it lacks."""
    if policy == "drop":
        return _reasons({**essential, **required, **fillable})
    for name, absent in {**essential, **required}.items():
        if absent.any() and (policy == "raise" or name not in required):
            fault = f"{name!r} is missing in {absent.sum()} of {len(absent)} rows. "
            raise DataError(fault, DROP, ".")
    if policy == "raise":
        refuse_missing(fillable, treated, DROP_OR_FILL)
    return _reasons({**essential, **required})


def refuse_missing(unknown: Unknown, treated: Flags | None, *way_out: str | Option) -> None:
    """Raise if any column lacks values, and count those: by group, if there are two."""
    counts = [
        f"{name!r} ({count_by_group(absent, treated)})"
        for name, absent in unknown.items()
        if absent.any()
    ]
    if counts:
        raise DataError(f"Values are missing in {', '.join(counts)}. ", *way_out)


def filled_numbers(values: Floats) -> Floats:
    """Numbers with their mean in place of the missing, or zeros if all are."""
    if not (unknown := np.isnan(values)).any():
        return values
    return np.where(unknown, 0.0 if unknown.all() else np.nanmean(values), values)


def filled_level(levels: Iterable[Hashable]) -> str:
    """The name for missing values, which is none of the real levels."""
    names = chain([FILLED, "(no value)"], map("(no value {})".format, count(2)))
    return next(filterfalse(set(levels).__contains__, names))


def filled_levels(variable: Variable) -> pd.Series:
    """The levels in use, with one more for any missing values."""
    labels = variable.values.astype("category").cat.remove_unused_categories()
    if not labels.hasnans:
        return labels
    filled = filled_level(labels.cat.categories)
    return labels.cat.add_categories([filled]).fillna(filled)


def _reasons(unknown: Unknown) -> pd.Series:
    flags = np.array(list(unknown.values()))
    rows = np.flatnonzero(flags.any(axis=0))
    reasons = np.array([f"missing {name}" for name in unknown], dtype=object)
    return pd.Series(reasons[flags[:, rows].argmax(axis=0)], index=rows, dtype=object)
