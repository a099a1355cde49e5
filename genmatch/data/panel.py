"""Long data as a sample of unit-periods: those that start treatment, and those that could have."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genmatch.data.cells import number_distinct
from genmatch.data.columns import first, get_column
from genmatch.data.kinds import read_column
from genmatch.data.timing import Timing, with_columns
from genmatch.data.treatment import assignment_of
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Advice, DataError, Option, warn
from genmatch_core.options import require_count

HISTORY = "treatment_history"
# Months and years differ in length, but a step this many times the shortest has skipped a period.
UNEVEN = 1.5
BY_LEAD = Advice("A panel's effects need ", Option("leads", python="genmatch.event_study"), ".")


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
        """From the period before each row to a lead. It is NaN for a control that is treated by then."""
        now, values, n_on = self.places, values[self.order], self.is_on.cumsum()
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
        if key.unknown.any():
            raise DataError(f"Every row needs {name!r}, but {first(key.values, key.unknown)}.")
    units = number_distinct([keys[unit].values], len(data))
    order, periods = _in_order(units, keys[time].values, keys[time].numbers(), unit)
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
        + f" We left out {is_early.sum():,} starts with a shorter history." * bool(is_early.any()),
        analysis=BY_LEAD,
    )  # fmt: skip
    return with_columns(data.drop(columns=varying).iloc[panel.origins], columns), panel


def _in_order(units: Ints, times: pd.Series, numbers: Floats, unit: Hashable) -> tuple[Ints, Ints]:
    """The rows by unit and period, and their periods, counted from 0. Gaps are refused."""
    distinct, periods = np.unique(numbers, return_inverse=True)
    steps = np.diff(distinct)
    is_after_gap = np.append(False, steps > UNEVEN * steps.min(initial=np.inf))[periods]
    order = np.lexsort([periods, units])
    moves = np.where(np.diff(units[order], prepend=-1), 1, np.diff(periods[order], prepend=0))
    for wrong, fault, way_out in (
        (moves == 0, f"A {unit!r} has a period twice", "Keep one row for each."),
        (moves > 1, f"A {unit!r} skips a period", "Add the missing rows, or leave such units out."),
        (is_after_gap[order], "Every unit skips a period", "If that is meant, number the periods."),
    ):
        if wrong.any():
            raise DataError(f"{fault} where {first(times.iloc[order], wrong)}. {way_out}")
    return order, periods[order]


def _varies(column: pd.Series, n_earlier: Ints) -> bool:
    try:
        codes = pd.factorize(column)[0]
    except TypeError:  # It holds lists, which no sample could use.
        return True
    return bool((codes != np.roll(codes, 1))[n_earlier > 0].any())
