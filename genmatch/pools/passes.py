"""What each pass over a pool does with one partition, and how the results are joined."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array

from genmatch.data.columns import MOST_COLUMNS, MOST_ROWS
from genmatch.data.kinds import Kind, read_column
from genmatch.data.sample import Sample
from genmatch.data.treatment import EVIDENT, spelling
from genmatch.distance.across import AcrossGroups
from genmatch.distance.options import MatchOptions
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.pools.partitions import VALUES_AT_ONCE
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option


class Summary(NamedTuple):
    """Of some rows: the complete ones' count and moments, and the complete treated ones."""

    n_rows: int
    n_complete: int
    mean: pd.Series
    scatter: pd.DataFrame
    treated: pd.DataFrame
    levels: pd.Series


class Nearest(NamedTuple):
    """By treated unit, its nearest controls' distances and positions; and the rows to keep."""

    distances: Floats
    positions: Ints
    rows: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns any rows of a pool into numbers, without knowing the other rows."""

    treatment: Hashable
    treated: Hashable | None
    covariates: list[Hashable]
    categorical: list[Hashable]
    ruled: list[Hashable]
    missing: str
    n_nearest: int

    @property
    def names(self) -> list[Hashable]:
        return list(dict.fromkeys([self.treatment, *self.covariates, *self.ruled]))

    def is_treated(self, column: pd.Series) -> Flags:
        words = EVIDENT if self.treated is None else [spelling(self.treated)]
        levels = [x for x in column.dropna().unique() if spelling(x) in words or x == self.treated]
        return np.asarray(column.isin(levels).to_numpy(bool))

    def encoded(self, rows: pd.DataFrame) -> tuple[Flags, dict[str, Any]]:
        """Which rows are complete, and the covariates as numbers and indicators."""
        is_complete = np.ones(len(rows), dtype=bool)
        columns: dict[str, Any] = {}
        for name in self.names:
            variable = read_column(rows, name)
            values, is_complete = variable.values, is_complete & ~variable.unknown
            if self.missing == "raise" and not is_complete.all():
                raise DataError(
                    f"The pool has missing values in {name!r}. Fill them in, or pass ",
                    Option("missing", "drop"), ".",
                )  # fmt: skip
            if name not in self.covariates or variable.unknown.all():
                continue
            if variable.has_levels or variable.kind == Kind.ID or name in self.categorical:
                codes, levels = pd.factorize(values)
                if len(levels) > MOST_COLUMNS:
                    raise DataError(
                        f"{name!r} has too many levels. Name it in ", Option("exact"), "."
                    )
                spelled = (str(level).strip().removesuffix(".0") for level in levels)
                columns |= {f"{name}[{level}]": codes == at for at, level in enumerate(spelled)}
            elif variable.kind == Kind.DATE:
                columns[str(name)] = (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(
                    "1D"
                )
            else:
                columns[str(name)] = variable.numbers()
        return is_complete, columns

    def summarise(self, partition: pd.DataFrame) -> list[Summary]:
        summaries = []
        for rows in _blocks(partition, len(self.covariates)):
            is_complete, columns = self.encoded(rows)
            values = _matrix(columns, list(columns), is_complete)
            mean = values.sum(axis=1) / max(values.shape[1], 1)
            values -= mean[:, None]
            treated = rows[is_complete & self.is_treated(rows[self.treatment])]
            self.require_few(len(treated))
            moments = (
                pd.Series(mean, list(columns)),
                pd.DataFrame(values @ values.T, *[[*columns]] * 2),
            )
            levels = rows[self.treatment].drop_duplicates()[:10]
            summaries.append(Summary(len(rows), values.shape[1], *moments, treated, levels))
        return summaries

    def require_few(self, n_treated: int) -> None:
        if n_treated * self.n_nearest > MOST_ROWS:
            raise DataError(
                f"The pool has {n_treated:,} treated units or more, and with {self.n_nearest} controls "
                f"each they could pass the limit of {MOST_ROWS:,} rows. Check ", Option("treated"),
                ", or ask for fewer controls.",
            )  # fmt: skip


def pooled_moments(summaries: Sequence[Summary]) -> tuple[pd.Series, Floats]:
    """The mean and covariance of all complete rows. A level that a block lacks is 0 in it."""
    means = pd.DataFrame([one.mean for one in summaries]).fillna(0.0).sort_index(axis=1)
    counts, names = np.array([one.n_complete for one in summaries]), means.columns
    mean = counts @ means / counts.sum()
    between = (means - mean).to_numpy()
    within = (one.scatter.reindex(index=names, columns=names, fill_value=0.0) for one in summaries)
    scatter = sum(one.to_numpy() for one in within) + between.T @ (between * counts[:, None])
    return mean, scatter / counts.sum()


@dataclass(frozen=True, eq=False)
class Seekers:
    """The treated units, in the pool's metric. `widths` are calipers on its encoded columns."""

    reader: Reader
    treated: pd.DataFrame
    mean: pd.Series
    transform: Floats
    widths: Mapping[str, float]
    rules: MatchOptions

    def nearest(self, partition: pd.DataFrame, first: int) -> Nearest:
        """In a partition whose first row has this position in the pool."""
        partition = partition.set_axis(range(first, first + len(partition)))
        return merged([self._in_block(rows) for rows in _blocks(partition, len(self.mean))])

    def _in_block(self, rows: pd.DataFrame) -> Nearest:
        reader, n_treated, n_nearest = self.reader, len(self.treated), self.reader.n_nearest
        is_treated = reader.is_treated(rows[reader.treatment])
        units = pd.concat([self.treated, rows.loc[~is_treated, reader.names]])
        is_complete, columns = reader.encoded(units)
        units, values = units[is_complete], _matrix(columns, self.mean.index, is_complete)
        if len(units) == n_treated:
            nothing = np.full((n_treated, n_nearest), -1)
            return Nearest(np.full(nothing.shape, np.inf), nothing, rows[is_treated])
        # The rules need a sample, in which this covariate only tells the units apart.
        limited = {(name, 0): values[self.mean.index.get_loc(name)] for name in self.widths}
        frame = {name: units[name].array for name in reader.ruled} | limited
        frame |= {("", 1): np.arange(len(units)), ("", 2): np.arange(len(units)) < n_treated}
        with warnings.catch_warnings(action="ignore"):
            sample = Sample(pd.DataFrame(frame), ("", 2), [("", 1)])
        values -= self.mean.to_numpy()[:, None]
        space = Space(values.T @ self.transform, np.zeros(len(values)))
        seekers, positions = np.arange(n_treated), units.index.to_numpy(np.int64)
        across = AcrossGroups(Problem(sample, self.rules), space, seekers, hash_array(positions))
        listed, distances = across.cheapest(seekers, np.zeros(len(units)), n_nearest)
        positions = np.append(positions, -1)[listed]
        return Nearest(distances, positions, rows[is_treated | rows.index.isin(positions.ravel())])


def merged(parts: Sequence[Nearest]) -> Nearest:
    """Ties go by a hash of the position, since the pool's own order may follow the outcome."""
    distances = np.hstack([part.distances for part in parts])
    positions = np.hstack([part.positions for part in parts])
    hashes = hash_array(positions.ravel(), categorize=False).reshape(positions.shape)
    best = np.lexsort([hashes, distances])[:, : parts[0].distances.shape[1]]
    kept, rows = np.take_along_axis(positions, best, 1), pd.concat([part.rows for part in parts])
    is_beaten = rows.index.isin(positions.ravel()) & ~rows.index.isin(kept.ravel())
    return Nearest(np.take_along_axis(distances, best, 1), kept, rows[~is_beaten])


def _blocks(partition: pd.DataFrame, width: int) -> Iterator[pd.DataFrame]:
    n_blocks = max(round(len(partition) * width / VALUES_AT_ONCE), 1)
    for block in range(n_blocks):
        yield partition.iloc[
            len(partition) * block // n_blocks : len(partition) * (block + 1) // n_blocks
        ]


def _matrix(columns: Mapping[str, Any], names: Sequence[str], is_kept: Flags) -> Floats:
    """A row for each named column."""
    values = np.zeros((len(names), np.count_nonzero(is_kept)))
    for row, name in zip(values, names, strict=True):
        row[:] = np.asarray(columns[name])[is_kept] if name in columns else 0
    return values
