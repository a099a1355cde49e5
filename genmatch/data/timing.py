"""What panels and risk sets share: a unit enters the sample once for each part that it can play."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from genmatch_core.arrays import Ints
from genmatch_core.errors import Advice, DataError, listing


@dataclass(frozen=True, kw_only=True, eq=False)
class Timing:
    """How the rows of a sample were made from data in which treatment starts over time."""

    source: pd.DataFrame
    origins: Ints  # The position there of each of the sample's rows
    options: Mapping[str, object]  # Those of `from_panel` or `from_risk_sets`, for the record
    exact: tuple[Hashable, ...] = ()  # Columns on which pairs agree in every design
    windows: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # One-sided calipers
    description: str  # For a methods paragraph
    analysis: Advice  # How to estimate an effect


def with_columns(data: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    if taken := [name for name in columns if name in data.columns]:
        raise DataError(f"The sample adds columns named {listing(taken)}. Rename the data's own.")
    return data.assign(**columns)
