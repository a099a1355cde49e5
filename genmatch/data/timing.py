"""What panels and risk sets share: a unit enters the sample once for each part that it can play."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from genmatch_core.arrays import Ints
from genmatch_core.errors import Advice, DataError, listing


@dataclass(frozen=True, kw_only=True, eq=False)
class Timing:
    """How the rows of a sample were made from data in which treatment starts over time.

    Attributes
    ----------
    source, origins
        The data that were given, and the position there of each of the sample's rows.
    options
        Those of `from_panel` or `from_risk_sets`, for the record.
    exact, windows
        Rules that bind in every design: columns on which pairs agree, and one-sided calipers.
    description, analysis
        The sentences for a methods paragraph, and those that say how to estimate an effect.
    """

    source: pd.DataFrame
    origins: Ints
    options: Mapping[str, object]
    exact: tuple[Hashable, ...] = ()
    windows: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    description: str
    analysis: Advice


def with_columns(data: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    if taken := [name for name in columns if name in data.columns]:
        raise DataError(f"The sample adds columns named {listing(taken)}. Rename the data's own.")
    return data.assign(**columns)
