"""Samples in which treatment starts over time. A unit has a row for each part that it can play.

A panel's rows are unit-periods: those that start treatment, and those that could have.

In a cohort, pairs must come from one risk set. A person has at most two rows: one as treated, and one
as a control for the whole of their untreated time. Two one-sided calipers keep a control to the index
dates within that time.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from genmatch.data.cells import number_distinct
from genmatch.data.columns import as_numbers, first, get_column, is_text, require_rows
from genmatch.data.expressions import column_in, columns_of
from genmatch.data.kinds import Variable, read_column
from genmatch.data.missing import DROP, Policy
from genmatch.data.treatment import assignment_of
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Advice, DataError, Option, listing, plain, warn
from genmatch_core.options import require_count, require_flag

HISTORY = "treatment_history"
# Months and years differ in length, but a step this many times the shortest has skipped a period.
UNEVEN = 1.5
BY_LEAD = Advice("A panel's effects need ", Option("leads", python="genmatch.event_study"), ".")
STOPPED = " Units that stopped treatment still counted as treated, so effects are of starting it."
TREATED, PERSON = "is_treated", "person_number"
# The first and last risk sets that a row is in, numbered by date. A treated row is in only its own.
FIRST, LAST = "first_risk_set", "last_risk_set"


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel(Timing):
    """`order` sorts the source's rows by unit and period, and `units` and `is_on` follow it.

    `places` has each of the sample's rows in that order, and `lagged` each varying column's lags.
    """

    order: Ints
    places: Ints
    units: Ints
    is_on: Flags
    lags: int
    lagged: dict[Hashable, list[str]]
    varying: list[Hashable]

    def with_lags(self, items: Iterable[Hashable]) -> list[Hashable]:
        return [name for item in items for name in self.lagged.get(item, [item])]

    def require_held(self, name: Hashable) -> None:
        if isinstance(name, Hashable) and name in self.varying:
            raise DataError(
                f"{name!r} varies within units, so a panel holds it only as a covariate's lags, such "
                f"as '{name}_lag1'. Clusters and survey strata must never change."
            )

    def change(self, values: Floats, lead: int) -> Floats:
        """From the period before each row to a lead. It is NaN for a control that is treated by then.

        `values` follow `order`.
        """
        now, n_on = self.places, self.is_on.cumsum()
        then = (now + lead).clip(0, len(values) - 1)
        is_seen = (then == now + lead) & (self.units[then] == self.units[now])
        is_seen &= self.is_on[now] | (n_on[then] <= n_on[now])
        return np.where(is_seen, values[then] - values[now - 1], np.nan)


def stack_periods(
    data: pd.DataFrame, unit: Hashable, time: Hashable, treatment: Hashable,
    treated: Hashable | None, named: list[Hashable], lags: int, score: Hashable,
) -> tuple[pd.DataFrame, Panel]:  # fmt: skip
    """The sample's rows. Of the columns that vary within units, they hold only the `named` ones' lags."""
    require_count("lags", lags)
    keys = {name: read_column(data, name) for name in (unit, time, treatment)}
    for name, key in keys.items():
        require_rows(key.values, key.unknown, f"Every row needs {name!r}")
    units = number_distinct([keys[unit].values], len(data))
    order, periods = _in_order(units, keys[unit].values, keys[time])
    units, levels = units[order], keys[treatment]
    is_on = assignment_of(levels.values, treated, levels.value_labels)[0][order]
    n_earlier = np.arange(len(units)) - units.searchsorted(units)
    is_open = (n_earlier == 0) | ~np.roll(is_on, 1)
    if (is_early := is_on & is_open & (n_earlier < lags)).all(where=is_on & is_open):
        raise DataError("No unit starts treatment late enough for ", Option("lags", lags), ".")
    if is_early.any():
        warn(
            "Units that are treated before they have the earlier periods that ", Option("lags", lags),
            f" needs cannot be matched then: {first(keys[unit].values.iloc[order], is_early)}.",
        )  # fmt: skip
    places, back = np.flatnonzero(is_open & (n_earlier >= lags)), range(1, lags + 1)
    history = number_distinct([is_on[places - lag] for lag in back], len(places))
    strata = number_distinct([periods[places], history], len(places))
    is_needed = np.isin(strata, strata[is_on[places]])
    places, history = places[is_needed], history[is_needed]
    varying = [
        name for name in data.columns.unique()
        if name not in (*keys, score) and _varies(get_column(data, name).iloc[order], n_earlier)
    ]  # fmt: skip
    lagged = {name: [f"{name}_lag{lag}" for lag in back] for name in named if name in varying}
    columns: dict[str, object] = {HISTORY: history} if history.any() else {}
    exact = (time, *columns)
    for name, names in lagged.items():
        columns |= {one: data[name].array[order[places - lag]] for lag, one in enumerate(names, 1)}
    panel = Panel(
        source=data, origins=order[places], exact=exact, order=order, places=places, units=units,
        is_on=is_on, lags=lags, lagged=lagged, varying=varying,
        options={"unit": unit, "time": time, "lags": lags},
        description=f"The data were a panel of {units[-1] + 1:,} units ({unit}) over "
        f"{periods.max() + 1:,} periods ({time}), and sizes count unit-periods. A unit that started "
        "treatment was compared only with units that stayed untreated in that period and had its "
        f"treatment history over the {lags} before, from which the covariates came."
        + STOPPED * bool((~is_on & ~is_open).any())
        + f" We left out {is_early.sum():,} starts with a shorter history." * bool(is_early.any()),
        analysis=BY_LEAD,
    )  # fmt: skip
    return with_columns(data.drop(columns=varying).iloc[panel.origins], columns), panel


def _in_order(units: Ints, names: pd.Series, time: Variable) -> tuple[Ints, Ints]:
    """The rows by unit and period, and their periods, counted from 0. Gaps are refused."""
    if is_text(times := time.values):
        months = pd.to_datetime(times, format="%Y-%m", errors="coerce")
        time = time if months.hasnans else Variable.of(months)
    distinct, periods = np.unique(time.numbers(), return_inverse=True)
    steps = np.diff(distinct)
    order = np.lexsort([periods, units])
    after_gap = np.append(False, steps > UNEVEN * steps.min(initial=np.inf))[periods[order]]
    moves = np.where(np.diff(units[order], prepend=-1), 1, np.diff(periods[order], prepend=0))
    for wrong, fault, way_out in (
        (moves == 0, "has a period twice", "Keep one row for each."),
        (moves > 1, "skips a period", "Add the missing rows, or leave such units out."),
        (after_gap, "skips a period, as all do,", "If that is meant, number the periods."),
    ):
        if wrong.any():
            unit = f"The {names.name!r} {plain(names.iloc[order[wrong.argmax()]])!r}"
            raise DataError(f"{unit} {fault} where {first(times.iloc[order], wrong)}. {way_out}")
    return order, periods[order]


def _varies(column: pd.Series, n_earlier: Ints) -> bool:
    try:
        codes = pd.factorize(column)[0]
    except TypeError:  # It holds lists, which no sample could use.
        return True
    return bool((codes != np.roll(codes, 1))[n_earlier > 0].any())


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort(Timing):
    """By row of the sample's data: the `onsets`, and the `ends` of follow-up, which for a control
    may be censored. Times that were dates or durations are `in_days`. The `future` columns tell
    what happened after an index date."""

    onsets: Floats
    ends: Floats
    is_censored: Flags
    in_days: bool
    future: set[Hashable]

    def require_known(self, names: Iterable[Hashable]) -> None:
        if later := [name for name in names if name in self.future]:
            raise DataError(
                f"Risk sets cannot be matched on {listing(later)}, which is unknown at the index date "
                "and would choose controls by their future. Remove it from the covariates and rules."
            )


def stack_people(
    data: pd.DataFrame, onset: Hashable, exit: Hashable, entry: Hashable, censor_at_onset: bool,
    missing: Policy,
) -> tuple[pd.DataFrame, Cohort]:  # fmt: skip
    """The treated people's rows by date, and then those of everybody who is in any risk set."""
    require_flag("censor_at_onset", censor_at_onset)
    columns = [column_in(data, name) for name in (onset, exit, entry) if name is not None]
    if not columns[0].count():
        raise DataError(f"Nobody has a time in {onset!r}, so nobody is treated.")
    for column in columns[1:] if missing == "raise" else ():
        require_rows(column, column.isna(), f"Every person needs {column.name!r}", " ", DROP, ".")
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
    # A column that two of the times use is their origin, as in "began - born" and "left - born".
    used = Counter(name for time in (onset, exit, entry) for name in {*columns_of(data, time)})
    own_columns = (name for at in (onset, exit) for name in columns_of(data, at) if used[name] == 1)
    later = "were censored then" if censor_at_onset else "stayed controls"
    cohort = Cohort(
        source=data, origins=origins, windows={FIRST: (-np.inf, 0), LAST: (0, np.inf)},
        options={"onset": onset, "exit": exit, "entry": entry, "censor_at_onset": censor_at_onset},
        onsets=onsets[origins], ends=np.where(is_censored, onsets[origins] - early, exits[origins]),
        is_censored=is_censored, in_days=kinds != {""}, future={onset, exit, LAST, *own_columns},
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
