"""Identical units merged into cells, so that heavy ties cost nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from genmatch_core.arrays import Floats, Ints, offsets


def number_distinct(columns: Iterable[Any], n_rows: int) -> Ints:
    """Give equal rows the same number, counting up from 0 in order of first appearance."""
    return combine_codes(map(_coded, columns), n_rows)


def _coded(column: Any) -> tuple[Any, int]:
    if isinstance(column, np.ndarray) and column.dtype == bool:
        return column, 2
    if isinstance(column, np.ndarray) and column.dtype == np.int64 and not column.any():
        return column, 1
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    return codes, len(levels)


def combine_codes(columns: Iterable[tuple[Any, int]], n_rows: int) -> Ints:
    """The same, for columns that are already codes, each given with its count of levels.

    Once every row stands alone, no further column is read.
    """
    combined, n_combined = np.zeros(n_rows, dtype=np.int64), 1
    for codes, n_levels in columns:
        if n_combined * n_levels >= 2**62:
            combined, distinct = pd.factorize(combined)
            n_combined = len(distinct)
            if n_combined == n_rows:
                return np.arange(n_rows)
        if n_levels == n_rows and np.bincount(codes).max() == 1:
            return np.arange(n_rows)
        combined *= n_levels
        combined += codes
        n_combined *= n_levels
    return np.asarray(pd.factorize(combined)[0], dtype=np.int64) if n_combined > 1 else combined


@dataclass(frozen=True, eq=False)
class Cells:
    """A partition of weighted units."""

    of_unit: Ints
    unit_weights: Floats

    @classmethod
    def of_equal(cls, columns: Iterable[Any], unit_weights: Floats) -> Self:
        return cls(number_distinct(columns, len(unit_weights)), unit_weights)

    @classmethod
    def of_equal_rows(cls, values: Floats, others: Iterable[Any], unit_weights: Floats) -> Self:
        """`of_equal` for a matrix's columns and some others. One key per row is tried first."""
        keys = np.einsum("ij,j->i", values, np.exp(np.cos(np.arange(values.shape[1]))))
        rising = np.sort(keys)
        if (rising[1:] > rising[:-1]).all():
            return cls.of_single_units(unit_weights)
        cells = cls.of_equal([keys, *others], unit_weights)
        if (values.take(cells.first[cells.of_unit], axis=0) == values).all():
            return cells
        return cls.of_equal([cells.of_unit, *values.T], unit_weights)

    @classmethod
    def of_single_units(cls, unit_weights: Floats) -> Self:
        return cls(np.arange(len(unit_weights)), unit_weights)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.of_unit)

    @cached_property
    def mass(self) -> Floats:
        return self.total(self.unit_weights)

    @cached_property
    def shares(self) -> Floats:
        """Each unit's share of its cell's weight."""
        return self.unit_weights / self.mass[self.of_unit]

    @cached_property
    def first(self) -> Ints:
        first = np.full(len(self), len(self.of_unit))
        np.minimum.at(first, self.of_unit, np.arange(len(self.of_unit)))
        return first

    def total(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.of_unit, values), dtype=np.float64)

    def mean(self, values: Floats) -> Floats:
        """Each cell's weighted mean, which is exact where its units agree."""
        anchors = values[self.first]
        return anchors + self.total(self.shares * (values - anchors[self.of_unit]))

    def members(self, cells: Ints) -> tuple[Ints, Ints]:
        """Every unit of some cells, and for each unit its cell's position in `cells`."""
        by_cell, sizes = np.argsort(self.of_unit, kind="stable"), self.counts[cells]
        owners = np.repeat(np.arange(len(cells)), sizes)
        within = np.arange(len(owners)) - offsets(sizes)[owners]
        return by_cell[offsets(self.counts)[cells[owners]] + within], owners
