"""People who start treatment over time, as a sample whose pairs must come from one risk set.

A person has at most two rows: one as treated, and one as a control for the whole of their untreated
time. Two one-sided calipers keep a control to the index dates within that time.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers, first
from genmatch.data.expressions import column_in
from genmatch.data.timing import Timing, with_columns
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Advice, DataError, Option
from genmatch_core.options import require_flag

TREATED, PERSON = "is_treated", "person_number"
# The first and last risk sets that a row is in, numbered by date. A treated row is in only its own.
FIRST, LAST = "first_risk_set", "last_risk_set"


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort(Timing):
    """By row of the sample's data: the `onsets`, and the `ends` of follow-up, which for a control
    may be censored. Times that were dates or durations are `in_days`."""

    onsets: Floats
    ends: Floats
    is_censored: Flags
    in_days: bool


def stack_people(
    data: pd.DataFrame, onset: Hashable, exit: Hashable, entry: Hashable, censor_at_onset: bool
) -> tuple[pd.DataFrame, Cohort]:
    """The treated people's rows by date, and then those of everybody who is in any risk set."""
    require_flag("censor_at_onset", censor_at_onset)
    columns = [column_in(data, name) for name in (onset, exit, entry) if name is not None]
    if not columns[0].count():
        raise DataError(f"Nobody has a time in {onset!r}, so nobody is treated.")
    if len(kinds := {one.dtype.kind if one.dtype.kind in "Mm" else "" for one in columns}) > 1:
        raise DataError(f"{onset!r} and the other times must be all numbers, dates or durations.")
    for column in columns if kinds == {""} else ():
        as_numbers(column)  # It names the column that holds anything else.
    onsets, exits, *given = np.split(as_numbers(pd.concat(columns).rename(onset)), len(columns))
    entries = given[0] if given else np.full(len(data), -np.inf)
    for wrong, column, fault in (
        (onsets > exits, columns[0], f"{onset!r} is after {exit!r}"),
        (onsets < entries, columns[0], f"{onset!r} is before {entry!r}"),
        (exits < entries, columns[1], f"{exit!r} is before {entry!r}"),
    ):
        if wrong.any():
            raise DataError(f"{fault} where {first(column, wrong)}. Mend or leave out such rows.")
    treated = onsets.argsort(kind="stable")[: columns[0].count()]
    dates, own = np.unique(onsets[treated], return_inverse=True)
    # Controls may leave on the index date only if the treated can, or either would have immortal time.
    starts_first = bool((onsets == exits).any())
    firsts = dates.searchsorted(np.nan_to_num(entries, nan=-np.inf))
    lasts = dates.searchsorted(exits, "right" if starts_first else "left") - 1
    lasts[treated] = own - 1
    origins = np.append(treated, controls := np.flatnonzero(firsts <= lasts))
    if not len(controls):
        raise DataError(f"Nobody is at risk and untreated at any time in {onset!r}.")
    is_treated = np.arange(len(origins)) < len(treated)
    is_censored = ~is_treated & ~np.isnan(onsets[origins]) & bool(censor_at_onset)
    # Where treatment comes before that date's events, so does the censoring that it brings.
    steps = np.diff(np.unique(np.append(dates, exits[~np.isnan(exits)])))
    early = starts_first * steps.min(initial=1) / 2
    added = {
        TREATED: is_treated,
        PERSON: origins + 1,
        FIRST: np.append(own, firsts[controls]) + 1,
        LAST: np.append(own, lasts[controls]) + 1,
    }
    later = "were censored then" if censor_at_onset else "stayed controls"
    cohort = Cohort(
        source=data, origins=origins, windows={FIRST: (-np.inf, 0), LAST: (0, np.inf)},
        options={"onset": onset, "exit": exit, "entry": entry, "censor_at_onset": censor_at_onset},
        onsets=onsets[origins], ends=np.where(is_censored, onsets[origins] - early, exits[origins]),
        is_censored=is_censored, in_days=kinds != {""},
        description=f"Of {len(data):,} people, each of the {len(treated):,} with an onset ({onset}) was "
        "compared only with people who were at risk and without an onset at that time, which was the "
        f"index date of them all. In any follow-up from that date, controls with a later onset {later}.",
        analysis=Advice(
            "Risk sets are followed from their index dates, with ",
            Option("event", python="genmatch.survival"), ". For cases and their controls, pass ",
            Option("contrast", "odds_ratio"), ".",
        ),
    )  # fmt: skip
    return with_columns(data.iloc[origins], added), cohort
