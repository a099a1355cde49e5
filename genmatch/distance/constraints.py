"""Calipers, exact strata, forbidden pairs and common support, fixed before any distance is."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitness.core.covariates import weighted_sd
from genmatch.data.cells import number_distinct
from genmatch.data.sample import Sample
from genmatch.distance.options import Caliper, MatchOptions
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.errors import DataError, OptionError, listing
from genmatch_core.options import as_list, require_non_negative


class Constraints:
    """Which pairs of a sample's units are allowed.

    Attributes
    ----------
    off_support
        For each unit, the column whose common support it lies outside, or `""`.
    eligible
        The units on the common support.
    strata
        Each unit's exact stratum.
    caliper_values, limits, caliper_names
        A column, its largest allowed difference and its covariate, for each caliper.
    forbidden
        Pairs of units, the treated one first.
    """

    def __init__(self, sample: Sample, options: MatchOptions) -> None:
        options = options.by_column(sample)
        self.off_support = off_support(sample, options)
        self.eligible: Flags = self.off_support == ""
        self.exact_names = as_list(options.exact)
        self.strata = number_distinct(exact_columns(sample, self.exact_names), len(sample))
        calipers = [
            *self._calipers(sample, options.caliper, "caliper"),
            *self._calipers(sample, options.raw_caliper, "raw_caliper"),
        ]
        self.caliper_names = [name for name, _, _ in calipers]
        self.caliper_values = (
            np.array([values for _, values, _ in calipers]).reshape(-1, len(sample)).T
        )
        self.limits: Floats = np.array([limit for _, _, limit in calipers], dtype=np.float64)
        self.forbidden = _forbidden(sample, options.forbidden)

    def distinguishing_columns(self) -> list[Any]:
        """Columns on which two units agree only if the same pairs are allowed to both."""
        columns = [self.eligible, self.strata, *self.caliper_values.T]
        if len(self.forbidden):
            named = np.full(len(self.strata), -1)
            named[self.forbidden] = self.forbidden
            columns.append(named)
        return columns

    def _calipers(
        self, sample: Sample, caliper: Caliper, option: str
    ) -> Iterator[tuple[str, Floats, float]]:
        widths: Any = {} if caliper is None else caliper
        for name, width in widths.items():
            require_non_negative(option, width, of=f" on {name!r}")
            for values in sample.numbers(name).values.T:
                limit = float(width)
                if option == "caliper" and np.isfinite(limit):
                    inside = values[self.eligible, None], sample.weights[self.eligible]
                    limit *= weighted_sd(*inside, ddof=0)[0]
                # 0.8 − 0.6 exceeds 0.2 in floating point, and must still pass a caliper of 0.2.
                yield str(name), values, limit + 2 * EPSILON * np.abs(values).max()


def locate_pairs(sample: Sample, treated: Any, controls: Any) -> Ints:
    """The units behind pairs of labels, a row per pair; −1 where a group lacks the label."""
    found = []
    for labels, group in ((treated, sample.treated), (controls, ~sample.treated)):
        ids = sample.ids[group].to_flat_index()
        wanted = pd.Index(list(labels), tupleize_cols=False)
        repeated = ids.duplicated(keep=False)
        if len(ambiguous := ids[repeated].intersection(wanted)):
            raise DataError(
                f"The labels {listing(ambiguous)} each mean several rows. "
                "Give each row its own, with data.reset_index()."
            )
        found.append(
            np.append(np.flatnonzero(group)[~repeated], -1)[ids[~repeated].get_indexer(wanted)]
        )
    return np.column_stack(found)


def pair_table(pairs: Any, option: str) -> pd.DataFrame:
    """Pairs as a DataFrame with `treated` and `control` columns, from one or from tuples."""
    if isinstance(pairs, pd.DataFrame):
        if {"treated", "control"} <= set(pairs.columns):
            return pairs
    elif pd.api.types.is_list_like(pairs):
        rows = list(pairs)
        if all(pd.api.types.is_list_like(row) and len(row) == 2 for row in rows):
            return pd.DataFrame([tuple(row) for row in rows], columns=["treated", "control"])
    raise OptionError(
        f"{option} must be a list of (treated, control) index labels, or a DataFrame with the "
        "columns 'treated' and 'control'."
    )


def _forbidden(sample: Sample, forbidden: Any) -> Ints:
    if forbidden is None:
        return np.zeros((0, 2), dtype=np.int64)
    table = pair_table(forbidden, "forbidden")
    known = set(sample.data.index)
    if unknown := [label for label in (*table["treated"], *table["control"]) if label not in known]:
        raise DataError(f"forbidden names labels that the data lack: {listing(unknown)}.")
    pairs = locate_pairs(sample, table["treated"], table["control"])
    # Either order is accepted. Two units of one group could never be matched anyway.
    swapped = table[(pairs < 0).any(axis=1)]
    pairs = np.vstack([pairs, locate_pairs(sample, swapped["control"], swapped["treated"])])
    return pairs[(pairs >= 0).all(axis=1)]


def exact_columns(sample: Sample, names: list[Hashable]) -> Iterator[Any]:
    for name in names:
        if name == sample.treatment:
            raise DataError(f"No unit can be matched exactly on the treatment, {name!r}.")
        if name in sample.data.columns:
            yield sample.complete_column(name)
        else:
            yield from sample.numbers(name).values.T


def off_support(sample: Sample, options: MatchOptions) -> NDArray[np.object_]:
    """For each unit, the column whose common support it lies outside, or `""`."""
    names = as_list(options.by_column(sample).common_support)
    outside = np.full(len(sample), "", dtype=object)
    for name in reversed(dict.fromkeys(names)):
        values = sample.numbers(name).values
        groups = values[sample.treated], values[~sample.treated]
        low = np.maximum(*(group.min(axis=0) for group in groups))
        high = np.minimum(*(group.max(axis=0) for group in groups))
        outside[((values < low) | (values > high)).any(axis=1)] = str(name)
    if names and len(np.unique(sample.treated[outside == ""])) < 2:
        columns = listing(np.unique(outside[outside != ""]))
        raise DataError(f"No unit can be matched: the groups have no common support on {columns}.")
    return outside
