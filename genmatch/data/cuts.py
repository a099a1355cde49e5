"""A user's cut points and caliper widths, as numbers on a column's own line."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype, is_list_like, is_numeric_dtype

from genmatch.data.kinds import Kind
from genmatch.data.named import Named
from genmatch.data.rounding import as_decimals, without_fill_values
from genmatch_core.arrays import EPSILON, Floats
from genmatch_core.errors import Option, OptionError, listing
from genmatch_core.options import require_non_negative

Cut: TypeAlias = float | str | date | timedelta | np.datetime64 | np.timedelta64
DAY = pd.Timedelta(days=1)
UNFIXED_UNITS = ("Y", "M", "generic")
WIDTH_OVER_BLUR = 1000


def storable(given: Any) -> Any:
    """A copy of widths or cut points, by column or not, whose JSON form means the same."""
    if isinstance(given, Mapping):
        return {name: storable(own) for name, own in given.items()}
    if is_list_like(given):
        return [storable(item) for item in given]
    if isinstance(given, np.timedelta64) and np.datetime_data(given.dtype)[0] in UNFIXED_UNITS:
        raise OptionError(f"{given!r} has no fixed length. Give a number of days.")
    return pd.Timedelta(given) if isinstance(given, timedelta | np.timedelta64) else given


def width_number(named: Named, option: str, width: object) -> float:
    """A caliper's width, in days if it is a duration."""
    is_timed = option == "raw_caliper" and named.kind in (Kind.DATE, Kind.DURATION)
    if is_timed and (days := _days(width)) is not None:
        width = days
    require_non_negative(option, width, of=f" on {named.name!r}")
    assert isinstance(width, Real)
    if option == "raw_caliper" and float(width) < WIDTH_OVER_BLUR * _blur(named):
        raise _too_long(named, option)
    return float(width)


def for_cutting(named: Named, column: Floats) -> Floats:
    """A column in which a single-precision 0.7 does not lie below a cut at 0.7."""
    return np.maximum(column, as_decimals(column)) if named.is_single else column


def require_sharp(named: Named, cuts: Sequence[Cut] | Floats) -> None:
    """Refuse cuts on whose wrong side rounding would put a long whole number."""
    if named.variable is None or not (blur := _blur(named)):
        return
    whole = named.variable.values.dropna().to_numpy()
    floats = whole.astype(np.float64)
    for cut in storable(list(cuts)):
        exact = int(cut) if isinstance(cut, Integral) else float(cut)
        for value in whole[np.abs(floats - exact) <= 2 * blur].tolist():
            if (value >= exact) != (float(value) >= exact - 4 * EPSILON * abs(exact)):
                raise _too_long(named, "bins")


def _blur(named: Named) -> float:
    """How far the allowance for rounding reaches among whole numbers; 0 if not to the next."""
    if named.variable is None or named.kind != Kind.NUMBER:
        return 0.0
    if not is_integer_dtype(named.variable.values):
        return 0.0
    blur = float(4 * EPSILON * np.abs(without_fill_values(named.numbers()[:, 0])).max())
    return blur if blur >= 0.5 else 0.0


def _too_long(named: Named, option: str) -> OptionError:
    return OptionError(
        Option(option),
        f" cannot tell apart the whole numbers in {named.name!r}, which are as long as ids. "
        "Subtract the least from them, or match on them with ",
        Option("exact"),
        ".",
    )


def cut_numbers(named: Named, column: Floats, cuts: Sequence[Cut] | Floats) -> Floats:
    """Cut points in rising order, on the line on which `column` holds the named values."""
    numbers = []
    cuts = storable(list(cuts))
    for cut in cuts:
        try:
            numbers.append(_cut_number(named, column, cut))
        except (TypeError, ValueError, OverflowError) as error:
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
        return float(column[earliest] + (named.variable.moment(cut) - dates.iloc[earliest]) / DAY)
    if named.kind == Kind.DURATION and (length := _days(cut)) is not None:
        return length
    if not isinstance(cut, Real | str | Decimal) or np.isnan(float(cut)):
        raise TypeError("cut points must be numbers")
    return float(cut)


def window_numbers(named: Named, window: Sequence[object]) -> tuple[float, float]:
    """The least and the greatest difference that a one-sided caliper allows, durations in days."""
    is_timed = named.kind in (Kind.DATE, Kind.DURATION)
    ends = [days if is_timed and (days := _days(end)) is not None else end for end in window]
    numbers = [float(end) for end in ends if isinstance(end, Real) and not isinstance(end, bool)]
    if not (len(window) == len(numbers) == 2 and numbers[1] - numbers[0] >= 0):
        raise OptionError(
            Option("raw_caliper"),
            f" on {named.name!r} needs a low and then a high number"
            f"{' or duration' if is_timed else ''}, not {tuple(window)!r}.",
        )
    if numbers[1] - numbers[0] < WIDTH_OVER_BLUR * _blur(named):
        raise _too_long(named, "raw_caliper")
    return numbers[0], numbers[1]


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


def _days(length: object) -> float | None:
    """A duration, or text such as "30 days". Bare digits are none: pandas reads nanoseconds."""
    is_spelled = isinstance(length, str) and re.search(r"\d\s*[A-Za-z]", length)
    if not (is_spelled or isinstance(length, timedelta)):
        return None
    duration = pd.to_timedelta(str(length), errors="coerce")
    return None if pd.isna(duration) else float(duration / DAY)
