"""The user's own distance, as a table of treated units by controls."""

from collections.abc import Callable
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from genmatch.data.sample import Sample
from genmatch.distance.protocol import Lists
from genmatch_core.arrays import Flags, Floats, Ints, turns
from genmatch_core.errors import DataError, Option, OptionError, listing
from genmatch_core.storage import digest

OwnDistance: TypeAlias = pd.DataFrame | Callable[[pd.DataFrame, pd.DataFrame], Any]
DISTANCE = Option("distance")
MOST_ENTRIES, ROWS_AT_ONCE = 50_000_000, 128


class Supplied(str):
    """The user's distance under a name for it, which is all that a record holds."""

    given: OwnDistance | None = None

    @classmethod
    def of(cls, given: object) -> "Supplied":
        if isinstance(given, Supplied):
            return given
        if isinstance(given, pd.DataFrame):
            given = given.copy()
            supplied = cls(f"table {digest(_numbers(given).clip(-1, 1e200))}")
        elif callable(given):
            supplied = cls(f"function {getattr(given, '__name__', type(given).__name__)}")
        else:
            raise OptionError(
                DISTANCE, " must be a DataFrame of treated units by controls, or a function of "
                f"their two frames, not {given!r:.40}. For a distance by name, use ", Option("basis"), ".",
            )  # fmt: skip
        supplied.given = given
        return supplied

    def table(self, sample: Sample) -> Floats:
        """A row for each treated unit and a column for each control, in the sample's order."""
        if self.given is None:
            raise DataError(f"A record does not hold your distance ({self}). Match again with it.")
        if sample not in _latest or _latest[sample][0] is not self:
            _latest[sample] = self, _table(sample, self.given)
        return _latest[sample][1]


# Each sample's latest table, so that the user's function is called once for a matching.
_latest: WeakKeyDictionary[Sample, tuple[Supplied, Floats]] = WeakKeyDictionary()


def _table(sample: Sample, given: OwnDistance) -> Floats:
    treated, controls = sample.ids[sample.treated], sample.ids[~sample.treated]
    if len(treated) * len(controls) > MOST_ENTRIES:
        raise DataError(
            DISTANCE, f" would have {len(treated):,} by {len(controls):,} entries, and the limit "
            f"is {MOST_ENTRIES:,}. Match on covariates, or one stratum at a time.",
        )  # fmt: skip
    found: Any = given
    if not isinstance(given, pd.DataFrame):
        rows = sample.data.iloc[sample.rows]
        found = given(rows[sample.treated], rows[~sample.treated])
    table = _numbers(found)
    if isinstance(found, pd.DataFrame):
        table = table[_places(found.index, treated, "row", "treated units")]
        table = table.take(_places(found.columns, controls, "column", "controls"), axis=1)
    if table.shape != (len(treated), len(controls)):
        raise DataError(
            DISTANCE, f" returned the shape {table.shape}. It needs a row for each of the "
            f"{len(treated):,} treated units, and a column for each of the {len(controls):,} controls.",
        )  # fmt: skip
    for fault, is_wrong in (("missing", np.isnan(table)), ("negative", table < 0)):
        if is_wrong.any():
            pairs = (f"({treated[i]}, {controls[j]})" for i, j in np.argwhere(is_wrong)[:5])
            raise DataError(
                DISTANCE, f" is {fault} for {is_wrong.sum():,} pairs of a treated unit and a "
                f"control, beginning with {', '.join(pairs)}. Give 0 or more, or inf to forbid a pair.",
            )  # fmt: skip
    return table


def _numbers(table: Any) -> Floats:
    try:
        if isinstance(table, pd.DataFrame):
            return table.to_numpy(np.float64, na_value=np.nan)
        return np.array(table, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(DISTANCE, f" must hold numbers: {error}.") from error


def _places(labels: pd.Index, ids: pd.Index, side: str, noun: str) -> Ints:
    """Labels are compared as text if they must be, since a file's header has no types."""
    labels, ids = labels.to_flat_index(), ids.to_flat_index()
    if not ids.isin(labels).all():
        labels, ids = labels.map(str), ids.map(str)
    for index, where in ((ids, f"The sample's {noun}"), (labels, f"The distance's {side}s")):
        if index.has_duplicates:
            repeated = listing(index[index.duplicated()].unique())
            raise DataError(f"{where} repeat the labels {repeated}. Give each its own.")
    if ((places := labels.get_indexer(ids)) < 0).any():
        raise DataError(
            DISTANCE, f" has no {side} for {(places < 0).sum():,} of the {noun}: "
            f"{listing(ids[places < 0])}. It needs a row for each treated unit, and a column for "
            "each control.",
        )  # fmt: skip
    return places


def entries(table: Floats, treated: Flags, units: Ints, others: Ints) -> Floats:
    """The distances between units, whichever is treated, and infinity within a group. Both broadcast."""
    place, is_first = turns(treated.astype(np.int64)), treated[units]
    if (is_first == is_first.any()).all() and (treated[others] != is_first.any()).all():
        return (table if is_first.any() else table.T)[place[units], place[others]]
    is_across = is_first != treated[others]
    rows, columns = np.where(is_first, units, others), np.where(is_first, others, units)
    return np.where(is_across, table[place[rows] * is_across, place[columns] * is_across], np.inf)


def typical(table: Floats) -> float:
    """The median of the rows' least positive distances: a scale that no penalty sways."""
    least = table.min(axis=1, where=table > 0, initial=np.inf)
    return float(np.median(least[least < np.inf])) if (least < np.inf).any() else 1.0


class Tabulated:
    """The `Distance` from a matrix's rows to its columns. Infinity forbids a pair."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix

    def along(self, seekers: Ints, partners: Ints) -> Floats:
        return self._matrix[seekers, partners]

    def cheapest(self, seekers: Ints, prices: Floats, length: int) -> Lists:
        listed = np.full((len(seekers), length), -1)
        for start in range(0, len(seekers), ROWS_AT_ONCE):
            own = seekers[start : start + ROWS_AT_ONCE]
            costs = self._matrix[own] + prices
            rows, columns = least_in_rows(costs, length)
            # Among equal offers each row starts at its own column, so that tied rows list apart.
            order = np.lexsort([(columns - own[rows]) % len(prices), costs[rows, columns], rows])
            is_listed = (places := turns(rows)) < length
            listed[start + rows[is_listed], places[is_listed]] = columns[order[is_listed]]
        return listed, np.where(listed < 0, np.inf, self.along(seekers[:, None], listed))


def least_in_rows(
    costs: Floats, count: int, widened: Callable[[Floats], Floats] = lambda last: last
) -> tuple[Ints, Ints]:
    """The places of each row's `count` least finite costs, and of those up to the last, `widened`."""
    last = min(count, costs.shape[1]) - 1
    limits = widened(np.partition(costs, last)[:, last, None])
    rows, columns = np.nonzero(costs <= np.minimum(limits, np.finfo(float).max))
    return rows, columns
