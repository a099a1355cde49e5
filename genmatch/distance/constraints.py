"""Which pairs are allowed, and the common support, fixed before any distance is."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fitness.toolkit import weighted_sd
from genmatch.data.cells import number_distinct
from genmatch.data.cuts import storable, width_number, window_numbers
from genmatch.data.kinds import Kind
from genmatch.data.named import Named, exact_columns, has_finite, look_up
from genmatch.data.rounding import as_decimals, caliper_limit, decimals_if_decisive
from genmatch.data.sample import Sample
from genmatch.distance.options import LabelPairs, MatchOptions, Width, Window
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError, listing
from genmatch_core.options import as_list

# The kernels read this limit as allowing any difference but none.
MUST_DIFFER = -np.inf
RISK_SET = "in its risk set"


class Limit(NamedTuple):
    """The largest difference that a pair may have in some values, or `MUST_DIFFER`.

    `when_seeking` takes the place of the values for the unit that seeks the match.
    """

    name: str
    values: Floats
    limit: float
    when_seeking: Floats | None = None

    @property
    def rule(self) -> str:
        """Where the matches must be, as the reason for dropping a unit puts it."""
        if self.limit == MUST_DIFFER:
            return f"with another {self.name}"
        return RISK_SET if self.name == RISK_SET else f"within the caliper on {self.name}"


class Constraints:
    """Which pairs of a sample's units are allowed.

    `eligible` units are on all `supports`. Each of the `calipers` has a column in `caliper_values`,
    and an entry in `limits`.
    """

    def __init__(self, sample: Sample, options: MatchOptions) -> None:
        options = options.by_column(sample)
        self.supports, self.eligible = _supports(sample, options)
        self.exact_names = list(dict.fromkeys([*as_list(options.exact), *sample.exact]))
        agreed = [*exact_columns(sample, self.exact_names), *sample.set_apart]
        self.strata = number_distinct(agreed, len(sample))
        self.calipers = self._calipers(sample, options)
        for name, window in named_windows(options):
            self.calipers += _one_sided(look_up(sample, name), window)
        for name, window in sample.windows.items():
            rules = _one_sided(look_up(sample, name), window)
            self.calipers += [rule._replace(name=RISK_SET) for rule in rules]
        for name in as_list(options.differ):
            levels = number_distinct(look_up(sample, name).identities(), len(sample))
            self.calipers.append(Limit(str(name), levels.astype(np.float64), MUST_DIFFER))
        if sample.conventions.canonical:
            # An idle rule would still tell identical units apart, and so change a refinement.
            self.calipers = [one for one in self.calipers if self._binds(one, sample.treated)]
        columns = np.array([caliper.values for caliper in self.calipers])
        self.caliper_values = columns.reshape(-1, len(sample)).T
        self.limits: Floats = np.array([one.limit for one in self.calipers], dtype=np.float64)
        self.forbidden = forbidden_units(sample, options.forbidden)

    def sought_by(self, seeks: Flags) -> Floats:
        """`caliper_values`, in which the units that seek matches stand for their windows."""
        values = self.caliper_values.copy()
        for column, caliper in enumerate(self.calipers):
            if caliper.when_seeking is not None:
                values[seeks, column] = caliper.when_seeking[seeks]
        return values

    def allows(self, seekers: Ints, partners: Ints) -> Flags:
        """For every pair of some units and some others, whether it keeps the rules."""
        allowed = self.strata[seekers, None] == self.strata[partners]
        sought = self.sought_by(np.isin(np.arange(len(self.strata)), seekers))
        for values, limit in zip(sought.T, self.limits, strict=True):
            gaps = np.abs(values[seekers, None] - values[partners])
            allowed &= gaps > 0 if limit == MUST_DIFFER else gaps <= limit
        for one, other in (self.forbidden.T, self.forbidden.T[::-1]):
            at = np.array(
                [pd.Index(seekers).get_indexer(one), pd.Index(partners).get_indexer(other)]
            )
            allowed[*at[:, (at >= 0).all(axis=0)]] = False
        return allowed

    def distinguishing_columns(self) -> list[Flags | Ints | Floats]:
        """Columns on which two units agree only if the same pairs are allowed to both."""
        columns: list[Flags | Ints | Floats] = [self.eligible, self.strata, *self.caliper_values.T]
        if len(self.forbidden):
            named = np.full(len(self.strata), -1)
            named[self.forbidden] = self.forbidden
            columns.append(named)
        return columns

    def _binds(self, rule: Limit, treated: Flags) -> bool:
        """Whether a rule excludes any pair within a stratum."""
        if rule.limit == MUST_DIFFER:
            levels = number_distinct([self.strata, rule.values], len(treated))
            return bool(np.isin(levels[treated], levels[~treated]).any())
        sought = rule.values if rule.when_seeking is None else rule.when_seeking
        return max(sought.max() - rule.values.min(), rule.values.max() - sought.min()) > rule.limit

    def _calipers(self, sample: Sample, options: MatchOptions) -> list[Limit]:
        calipers, on_missing = [], []
        for option, name, given in named_widths(options):
            named = look_up(sample, name)
            width = width_number(named, option, given)
            named.require_order(option)
            own = sample.covariates.find(name)
            source = sample.covariates.sources[own[0]] if own else str(name)
            for values in named.numbers().T:
                scale = 1.0
                if option == "caliper" and np.isfinite(width):
                    inside = self.eligible & has_finite(sample, name)
                    scale = weighted_sd(values[inside, None], sample.weights[inside], ddof=0)[0]
                elif named.is_single:
                    values = decimals_if_decisive(values, width)
                calipers.append(Limit(source, values, caliper_limit(values, width * scale)))
            if np.isfinite(width) and named.unknown.any():
                on_missing.append(Limit(source, named.unknown.astype(np.float64), 0.0))
        # An unknown value meets a caliper only against another unknown.
        for rule in on_missing:
            if not any(kept.limit < 1 and (kept.values == rule.values).all() for kept in calipers):
                calipers.append(rule)
        return calipers


def named_widths(options: MatchOptions) -> Iterator[tuple[str, Hashable, Width]]:
    """Each caliper's option, column and width, once `by_column` has named the columns."""
    for option in ("caliper", "raw_caliper"):
        for name, width in () if (widths := getattr(options, option)) is None else widths.items():
            if not isinstance(width, tuple | list):
                yield option, name, width
            elif option == "caliper":
                raise OptionError(
                    Option(option), f" on {name!r} takes one number, in SDs. Give a low and a ",
                    "high end in the column's own units, with ", Option("raw_caliper"), ".",
                )  # fmt: skip


def named_windows(options: MatchOptions) -> Iterator[tuple[Hashable, Window]]:
    """Each one-sided caliper's column and ends."""
    if isinstance(widths := options.raw_caliper, Mapping | pd.Series):
        for name, width in widths.items():
            if isinstance(width, tuple | list):
                yield name, storable(width)


def _one_sided(named: Named, window: Window) -> list[Limit]:
    """A window as two calipers on ranks, each so wide that it binds on one side only.

    Ranks are whole, so shifting them rounds nothing. Unknown values have the rank −1.
    """
    named.require_order("raw_caliper")
    low, high = window_numbers(named, window)
    if (low, high) == (-np.inf, np.inf):
        return []
    limits = []
    for values in (as_decimals(named.numbers()) if named.is_single else named.numbers()).T:
        levels = np.unique(values[~named.unknown])
        # 0.1 + 0.7 falls short of 0.8 in floating point, and must still reach it.
        inexact = np.abs(values) * (levels != levels.round()).any()
        first = np.searchsorted(levels, values + low - 2 * EPSILON * (inexact + abs(low)))
        beyond = values + high + 2 * EPSILON * (inexact + abs(high))
        last = np.searchsorted(levels, beyond, side="right") - 1
        ranks, first, last = np.where(
            named.unknown, -1.0, [levels.searchsorted(values), first, last]
        )
        reach = len(levels) + 1.0
        limits.append(Limit(str(named.name), ranks, reach, when_seeking=first + reach))
        limits.append(Limit(str(named.name), ranks, reach, when_seeking=last - reach))
    return limits


def locate_pairs(sample: Sample, treated: Iterable[Hashable], controls: Iterable[Hashable]) -> Ints:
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
        units = np.append(np.flatnonzero(group)[~repeated], -1)
        found.append(units[ids[~repeated].get_indexer(wanted)])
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
        Option(option),
        " must be a list of (treated, control) index labels, or a DataFrame with the "
        "columns 'treated' and 'control'.",
    )


def forbidden_units(sample: Sample, forbidden: LabelPairs | None) -> Ints:
    """The forbidden pairs as units, the treated one first."""
    if forbidden is None:
        return np.zeros((0, 2), dtype=np.int64)
    table = pair_table(forbidden, "forbidden")
    known = set(sample.data.index)
    if unknown := [label for label in (*table["treated"], *table["control"]) if label not in known]:
        raise DataError(
            Option("forbidden"), f" names labels that the data lack: {listing(unknown)}."
        )
    pairs = locate_pairs(sample, table["treated"], table["control"])
    # Either order is accepted. Two units of one group could never be matched anyway.
    swapped = table[(pairs < 0).any(axis=1)]
    pairs = np.vstack([pairs, locate_pairs(sample, swapped["control"], swapped["treated"])])
    return pairs[(pairs >= 0).all(axis=1)]


def on_support(sample: Sample, options: MatchOptions) -> Flags:
    return _supports(sample, replace(options, caliper=None, raw_caliper=None).by_column(sample))[1]


def _supports(sample: Sample, options: MatchOptions) -> tuple[dict[Hashable, Flags], Flags]:
    """The units on each named column's common support, and those on all of them."""
    supports = {name: _supported(sample, name) for name in as_list(options.common_support or None)}
    inside, narrowing = np.ones(len(sample), dtype=bool), []
    for name, supported in supports.items():
        if (inside & ~supported).any():
            narrowing.append(str(name))
        inside &= supported
    if narrowing and len(np.unique(sample.treated[inside])) < 2:
        columns = listing(sorted(narrowing))
        raise DataError(f"No unit can be matched: the groups have no common support on {columns}.")
    return supports, inside


def _supported(sample: Sample, name: Hashable) -> Flags:
    """Labels and missing values must occur in both groups, and numbers lie in the range of both."""
    named, groups = look_up(sample, name), (sample.treated, ~sample.treated)
    if named.kind == Kind.ID:
        named.require_order("common_support")
    labels = named.identities() if named.is_unordered else [named.unknown]
    levels = number_distinct(labels, len(sample))
    inside: Flags = np.isin(levels, np.intersect1d(levels[groups[0]], levels[groups[1]]))
    if named.is_unordered:
        return inside
    values = named.numbers()
    for group in groups:
        known = values[group & ~named.unknown]
        low, high = known.min(axis=0, initial=np.inf), known.max(axis=0, initial=-np.inf)
        inside &= named.unknown | ((values >= low) & (values <= high)).all(axis=1)
    return inside
