"""The missing-value policies."""

from typing import Literal

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers, count_by_group, is_categorical
from genmatch_core.arrays import Flags
from genmatch_core.errors import DataError

Policy = Literal["raise", "drop", "indicator"]
POLICIES = ("raise", "drop", "indicator")


def refuse_gaps(gaps: pd.DataFrame, treated: Flags, way_out: str) -> None:
    """Raise if any column has a gap, counting the gaps in each group."""
    counts = [
        f"{name!r} ({count_by_group(gaps[name].to_numpy(), treated)})"
        for name in gaps.columns
        if gaps[name].any()
    ]
    if counts:
        raise DataError(f"Values are missing in {', '.join(counts)}. {way_out}")


def drop_reasons(gaps: pd.DataFrame) -> pd.Series:
    """For each incomplete row, by position, the first column that it lacks."""
    flags = gaps.to_numpy()
    rows = np.flatnonzero(flags.any(axis=1))
    reasons = np.array([f"missing {name}" for name in gaps.columns], dtype=object)
    return pd.Series(reasons[flags[rows].argmax(axis=1)], index=rows, dtype=object)


def fill(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fill the gaps, and return an indicator for each number that had any.

    A number takes its mean. A category gains a level, which is its own indicator.
    """
    filled, indicators = frame.copy(), pd.DataFrame(index=frame.index)
    for name, column in frame.items():
        gaps = column.isna().to_numpy()
        if gaps.all():
            raise DataError(f"Column {name!r} has no values at all. Leave it out.")
        if not gaps.any():
            continue
        if is_categorical(column):
            labels = column.astype("category").cat.remove_unused_categories()
            filled[name] = labels.cat.set_categories(
                list(dict.fromkeys([*labels.cat.categories, "missing"]))
            ).fillna("missing")
        else:
            values = as_numbers(column)
            filled[name] = np.where(gaps, np.nanmean(values), values)
            indicators[f"{name}[missing]"] = gaps.astype(np.float64)
    return filled, indicators
