"""A user's cut points and caliper widths, as numbers on a column's own line."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from genmatch.data.kinds import ISO_DATE, Kind
from genmatch.data.named import Named
from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError, listing
from genmatch_core.options import require_non_negative

Cut: TypeAlias = float | str | date | timedelta | np.datetime64 | np.timedelta64
DAY = pd.Timedelta(days=1)


def storable(given: Any) -> Any:
    """A copy of widths or cut points, by column or not, whose JSON form means the same."""
    if isinstance(given, Mapping):
        return {name: storable(own) for name, own in given.items()}
    if is_list_like(given):
        return [storable(item) for item in given]
    return pd.Timedelta(given) if isinstance(given, timedelta | np.timedelta64) else given


def width_number(named: Named, option: str, width: object) -> float:
    """A caliper's width, in days if it is a duration."""
    is_timed = option == "raw_caliper" and named.kind in (Kind.DATE, Kind.DURATION)
    if is_timed and (days := _days(width)) is not None:
        width = days
    require_non_negative(option, width, of=f" on {named.name!r}")
    assert isinstance(width, Real)
    return float(width)


def cut_numbers(named: Named, column: Floats, cuts: Sequence[Cut] | Floats) -> Floats:
    """Cut points in rising order, on the line on which `column` holds the named values."""
    numbers = []
    cuts = storable(list(cuts))
    for cut in cuts:
        try:
            numbers.append(_cut_number(named, column, cut))
        except (TypeError, ValueError) as error:
            raise OptionError(
                Option("bins"),
                f" cannot cut {named.name!r}, which holds {named.kind}, at {cut!r}: {error}.",
            ) from error
    counts_days = named.kind == Kind.DATE and numbers and all(map(_is_number, cuts))
    if counts_days and min(numbers) > np.nanmax(column):
        raise OptionError(
            Option("bins"),
            f" cuts the dates in {named.name!r} at numbers, which count days from the earliest, and "
            "all lie past the latest. Give dates, such as '2020-01-31'.",
        )
    return np.unique(np.array(numbers, dtype=np.float64))


def _cut_number(named: Named, column: Floats, cut: Any) -> float:
    if pd.isna(cut):
        raise ValueError("cut points must be numbers, dates or levels")
    if named.variable is not None and named.kind == Kind.ORDERED:
        return _step(named.variable.values.cat.categories, cut)
    if named.variable is not None and named.kind == Kind.DATE and not _is_number(cut):
        dates = named.variable.values
        earliest = int(dates.argmin())
        return float(column[earliest] + (_moment(cut, dates) - dates.iloc[earliest]) / DAY)
    if named.kind == Kind.DURATION and (length := _days(cut)) is not None:
        return length
    if not isinstance(cut, Real | str | Decimal) or np.isnan(float(cut)):
        raise TypeError("cut points must be numbers")
    return float(cut)


def _is_number(cut: object) -> bool:
    """JSON holds infinity as text."""
    return isinstance(cut, Real) or str(cut) in ("inf", "-inf")


def _step(levels: pd.Index, cut: Any) -> float:
    """The position of the first level that lies on or above a cut."""
    if is_numeric_dtype(levels) and levels.is_monotonic_increasing:
        return float(np.searchsorted(levels, float(cut)))
    if str(cut) not in (spelled := [str(level) for level in levels]):
        raise ValueError(f"its levels are {listing(levels)}")
    return spelled.index(str(cut))


def _moment(cut: Any, dates: pd.Series) -> pd.Timestamp:
    """A cut without a time zone is in that of the dates."""
    if isinstance(cut, str) and not ISO_DATE.fullmatch(cut):
        raise ValueError("write dates as 2020-01-31")
    moment = pd.Timestamp(cut)
    if moment.tz is None:
        return moment.tz_localize(dates.dt.tz, ambiguous=True, nonexistent="shift_forward")
    if dates.dt.tz is None:
        raise ValueError("the cut has a time zone, and the dates have none")
    return moment


def _days(length: object) -> float | None:
    """A duration, or text such as "30 days". Bare digits are none: pandas reads nanoseconds."""
    is_spelled = isinstance(length, str) and re.search(r"\d\s*[A-Za-z]", length)
    if not (is_spelled or isinstance(length, timedelta)):
        return None
    duration = pd.to_timedelta(str(length), errors="coerce")
    return None if pd.isna(duration) else float(duration / DAY)
