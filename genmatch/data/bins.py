"""Coarsening the covariates into the bins of a multivariate histogram."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from fitness.toolkit import MOST_DISCRETE_LEVELS, l1
from genmatch.data.cells import combine_codes
from genmatch.data.cuts import Cut, cut_numbers, for_cutting, require_sharp
from genmatch.data.kinds import Kind
from genmatch.data.named import look_up
from genmatch.data.rounding import without_fill_values
from genmatch.data.sample import Sample
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.errors import Option, OptionError, unknown_name
from genmatch_core.options import require_choice, require_count

N_RANDOM_BINNINGS = 51
FEWEST_BINS, MOST_BINS = 2, 12
MOST_CUTS = 10_000_000

BinRule: TypeAlias = str | int | Sequence[Cut] | Floats
BinRules: TypeAlias = BinRule | Mapping[Hashable, BinRule]
Coded: TypeAlias = tuple[NDArray[np.integer | np.bool_], int]


@dataclass(frozen=True, eq=False)
class Bins:
    """Each unit's bin, and each column's cut points. A value on a cut point lies above it."""

    of_unit: Ints
    cut_points: dict[str, Floats]
    by_column: Sequence[Coded] = ()

    @classmethod
    def of(cls, sample: Sample, bins: BinRules) -> Self:
        """Bins by one rule, or by a dict of rules in which columns left out take `"sturges"`.

        A rule is a count of equal-width bins, `"sturges"` for 1 + log2(n) of them, or the cut
        points. `"median"` is the binning whose L1 is the median among random ones (Iacus, King
        and Porro 2011).
        """
        rules = rules_by_name(sample, bins)
        if (n_cuts := sum(rule for rule in rules.values() if isinstance(rule, int))) > MOST_CUTS:
            raise OptionError(
                Option("bins"), f" asks for {n_cuts:,} bins, and the limit is {MOST_CUTS:,}."
            )
        cuts: dict[str, Floats] = {}
        coded: list[Coded] = []
        for name, rule in rules.items():
            named, columns = look_up(sample, name), sample.covariates
            if named.kind == Kind.ORDERED:
                column = named.numbers()[:, 0]
            else:
                column = columns.values[:, columns.names.index(name)].copy()
            if isinstance(rule, int):
                cuts[name] = _equal_widths(column, rule)
            else:
                cuts[name] = cut_numbers(named, column, rule)
                column = for_cutting(named, column)
            require_sharp(named, cuts[name] if isinstance(rule, int) else rule)
            coded.append(_codes(column, cuts[name], computed=isinstance(rule, int)))
            if _is_shared_list(sample, bins) and np.ptp(column) and not np.ptp(coded[-1][0]):
                raise OptionError(
                    Option("bins"), f" leaves all of {name!r} in one bin, so it would not be "
                    "matched on. Give the cut points by covariate.",
                )  # fmt: skip
            if len(cuts[name]) and named.unknown.any():
                coded.append((named.unknown, 2))
        return cls(combine_codes(coded, len(sample)), cuts, coded)

    def __len__(self) -> int:
        return int(self.of_unit.max()) + 1

    def totals(self, weights: Floats | Flags) -> Floats:
        return np.asarray(np.bincount(self.of_unit, weights), dtype=np.float64)

    def histograms(self, weights: Floats, treated: Flags) -> tuple[Floats, Floats]:
        """The shares of the treated, and of the controls, in each bin."""
        one, other = self.totals(weights * treated), self.totals(weights * ~treated)
        return one / one.sum(), other / other.sum()

    def overlap(self, treated: Flags) -> Flags:
        return ((self.totals(treated) > 0) & (self.totals(~treated) > 0))[self.of_unit]


def rules_by_name(sample: Sample, bins: BinRules) -> dict[str, int | Sequence[Cut] | Floats]:
    """A count or cut points for each encoded column, or for a named ordered category as a whole."""
    columns = sample.covariates
    if isinstance(bins, str) and bins == "median":
        return dict(zip(columns.names, _median_rules(sample), strict=True))
    if not isinstance(bins, Mapping):
        rule, is_shared = _checked(bins, len(sample)), _is_shared_list(sample, bins)
        flags = (is_shared and np.isin(column, (0, 1)).all() for column in columns.values.T)
        return {name: 2 if flag else rule for name, flag in zip(columns.names, flags, strict=True)}
    rules = dict.fromkeys(columns.names, _checked("sturges", len(sample)))
    for name, given in bins.items():
        if not (own := [columns.names[position] for position in columns.find(name)]):
            raise unknown_name("bins", name, "covariate", columns.sources)
        named, rule = look_up(sample, name), _checked(given, len(sample))
        if not isinstance(rule, int) and len(rule):
            named.require_order("bins")
        if named.kind == Kind.ORDERED and not isinstance(given, str):
            rules = {other: kept for other, kept in rules.items() if other not in own}
            own = [str(name)]
        rules |= dict.fromkeys(own, rule)
    return rules


def _is_shared_list(sample: Sample, bins: BinRules) -> bool:
    is_list = is_list_like(bins) and not isinstance(bins, Mapping) and bool(np.size(bins))  # type: ignore[arg-type]
    return is_list and sample.conventions.cuts_every_column


def _checked(rule: BinRule, n_units: int) -> int | Sequence[Cut] | Floats:
    if isinstance(rule, str):
        require_choice("bins", rule, ("sturges",))
        return int(np.ceil(np.log2(n_units) + 1))
    if isinstance(rule, int) or not is_list_like(rule):
        require_count("bins", rule)
        return int(rule)  # type: ignore[arg-type]
    return rule


def _equal_widths(column: Floats, count: int) -> Floats:
    return np.linspace(column.min(), column.max(), count + 1)[1:-1]


def _codes(column: Floats, cuts: Floats, *, computed: bool = False) -> Coded:
    # A value that is on a cut point up to rounding falls the same way in any units.
    sizes = np.where(np.isfinite(cuts), np.abs(cuts), 0)
    if computed:
        sizes = np.maximum(sizes, np.abs(without_fill_values(column)).max())
    codes = np.searchsorted(cuts - 4 * EPSILON * sizes, column, side="right")
    return codes.astype(np.min_scalar_type(len(cuts))), len(cuts) + 1


def _median_rules(sample: Sample) -> list[int | Floats]:
    """Numbers with few values keep them; each other column draws a count of equal-width bins."""
    values, n_units = sample.covariates.values, len(sample)
    levels = sample.to_balance().levels[: values.shape[1]]
    midpoints = [(some[1:] + some[:-1]) / 2 for some in levels]
    few = [at for at, some in enumerate(levels) if len(some) <= MOST_DISCRETE_LEVELS]
    # In order of name, so that the order of the columns does not change the draws.
    many = sorted(set(range(len(levels))) - set(few), key=sample.covariates.names.__getitem__)
    fixed = combine_codes((_codes(values[:, at], midpoints[at]) for at in few), n_units)

    @cache
    def coded(position: int, count: int) -> Coded:
        column = values[:, position].copy()
        return _codes(column, _equal_widths(column, count), computed=True)

    def imbalance(counts: Ints) -> float:
        columns = [(fixed, int(fixed.max()) + 1), *map(coded, many, counts.tolist())]
        bins = Bins(combine_codes(columns, n_units), {})
        return round(l1(*bins.histograms(sample.weights, sample.treated)), 12)

    shape = N_RANDOM_BINNINGS if many else 1, len(many)
    draws = np.random.default_rng(0).integers(FEWEST_BINS, MOST_BINS + 1, shape)
    counts = dict(zip(many, sorted(draws, key=imbalance)[len(draws) // 2].tolist(), strict=True))
    return [counts.get(position, cuts) for position, cuts in enumerate(midpoints)]
