"""Dates and durations that a file stores as counts of days or seconds."""

from datetime import UTC, datetime, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

DAY = 86_400
# Seconds from 1970 to the years 1 and 10000, between which Python has dates.
EARLIEST, LATEST = -62_135_596_800, 253_402_300_800


def from_counts(
    counts: pd.Series, seconds: float, epoch: str | None = None, zone: tzinfo | None = None
) -> pd.Series:
    """Dates, from counts of so many `seconds` since the `epoch`; without one, durations.

    A count that is no date, such as an infinite one, stays a number. That refuses the column only
    if it is in use, and can be declared missing.
    """
    start = np.datetime64(epoch or "1970-01-01", "us")
    since_1970 = counts * seconds + start.astype(np.int64) / 1e6
    local = since_1970 + (zone.utcoffset(datetime(9999, 1, 1)).total_seconds() if zone else 0)  # type: ignore[union-attr]
    fits = since_1970.between(EARLIEST, LATEST, "left") & local.between(EARLIEST, LATEST, "left")
    spans = np.round(counts.where(fits).to_numpy() * (seconds * 1e6)).astype("timedelta64[us]")
    times = pd.Series(spans if epoch is None else start + spans, counts.index)
    if zone is not None:
        times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
    is_beyond = counts.notna() & ~fits
    return times.astype(object).mask(is_beyond, counts) if is_beyond.any() else times


def zone_with(moments: pd.Series, offsets: pd.Series) -> tzinfo:
    """A zone that has each offset at its moment, as one with summer time can; failing that, UTC.

    All such zones show the same times for these moments, so it does not matter which it is.
    """
    distinct = offsets.drop_duplicates()
    if len(distinct) == 1:
        return timezone(distinct.iloc[0])
    examples = [(moments[row].to_pydatetime(warn=False), span) for row, span in distinct.items()]
    shown = moments.dt.tz_localize(None) + offsets
    for zone in map(ZoneInfo, sorted(available_timezones())):
        is_possible = all(moment.astimezone(zone).utcoffset() == span for moment, span in examples)
        if is_possible and moments.dt.tz_convert(zone).dt.tz_localize(None).eq(shown).all():
            return zone
    return UTC
