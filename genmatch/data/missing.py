"""The missing-value policies: which rows stay, and what stands in for a gap."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain, count, filterfalse
from typing import Literal

import numpy as np
import pandas as pd

from genmatch.data.columns import count_by_group
from genmatch.data.kinds import Variable
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

Policy = Literal["raise", "drop", "indicator"]
POLICIES = ("raise", "drop", "indicator")
FILLED = "missing"
Gaps = Mapping[Hashable, Flags]


def exclusions(
    policy: Policy, essential: Gaps, required: Gaps, fillable: Gaps, treated: Flags
) -> pd.Series:
    """For each row that the policy drops, by position, the first column that it lacks."""
    drop = Option("missing", "drop")
    if policy == "drop":
        return _reasons({**essential, **required, **fillable})
    for name, absent in {**essential, **required}.items():
        if absent.any() and (policy == "raise" or name not in required):
            problem = f"{name!r} is missing in {absent.sum()} of {len(absent)} rows."
            raise DataError(f"{problem} Pass ", drop, " to leave those rows out.")
    if policy == "raise":
        fill = Option("missing", "indicator")
        refuse_gaps(fillable, treated, "Pass ", drop, " to leave those rows out, or ", fill, ".")
    return _reasons({**essential, **required})


def refuse_gaps(gaps: Gaps, treated: Flags, *way_out: str | Option) -> None:
    """Raise if any column has a gap, counting the gaps in each group."""
    counts = [
        f"{name!r} ({count_by_group(absent, treated)})"
        for name, absent in gaps.items()
        if absent.any()
    ]
    if counts:
        raise DataError(f"Values are missing in {', '.join(counts)}. ", *way_out)


def filled_numbers(values: Floats) -> Floats:
    """Numbers with their mean in each gap."""
    gaps = np.isnan(values)
    if gaps.all():
        return np.zeros(len(values))
    return np.where(gaps, np.nanmean(values), values) if gaps.any() else values


def filled_level(levels: Iterable[Hashable]) -> str:
    """The name for missing values, which is none of the real levels."""
    names = chain([FILLED, "(no value)"], map("(no value {})".format, count(2)))
    return next(filterfalse(set(levels).__contains__, names))


def filled_levels(variable: Variable) -> pd.Series:
    """The levels in use, with one more for any gaps."""
    labels = variable.values.astype("category").cat.remove_unused_categories()
    if not labels.hasnans:
        return labels
    filled = filled_level(labels.cat.categories)
    return labels.cat.add_categories([filled]).fillna(filled)


def _reasons(gaps: Gaps) -> pd.Series:
    flags = np.array(list(gaps.values()))
    rows = np.flatnonzero(flags.any(axis=0))
    reasons = np.array([f"missing {name}" for name in gaps], dtype=object)
    return pd.Series(reasons[flags[:, rows].argmax(axis=0)], index=rows, dtype=object)
