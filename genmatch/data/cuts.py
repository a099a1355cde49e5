"""Cut points and caliper widths as numbers on a column's own line, and the bins that cuts make."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_integer_dtype, is_list_like, is_numeric_dtype

from fitness.toolkit import MOST_DISCRETE_LEVELS, l1
from genmatch.data.cells import combine_codes
from genmatch.data.kinds import Kind
from genmatch.data.named import Named, look_up
from genmatch.data.rounding import as_decimals, without_fill_values
from genmatch.data.sample import Sample
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.errors import Option, OptionError, listing, unknown_name
from genmatch_core.options import require_choice, require_count, require_non_negative

Cut: TypeAlias = float | str | date | timedelta | np.datetime64 | np.timedelta64
DAY = pd.Timedelta(days=1)
UNFIXED_UNITS = ("Y", "M", "generic")
WIDTH_OVER_BLUR = 1000
N_RANDOM_BINNINGS = 51
FEWEST_BINS, MOST_BINS = 2, 12
MOST_CUTS = 10_000_000

BinRule: TypeAlias = str | int | Sequence[Cut] | Floats
BinRules: TypeAlias = BinRule | Mapping[Hashable, BinRule]
Coded: TypeAlias = tuple[NDArray[np.integer | np.bool_], int]


def storable(given: Any) -> Any:
    """A copy of widths or cut points, by column or not, whose JSON form means the same."""
    if isinstance(given, Mapping):
        return {name: storable(own) for name, own in given.items()}
    if is_list_like(given):
        return [storable(item) for item in given]
    if isinstance(given, np.timedelta64) and np.datetime_data(given.dtype)[0] in UNFIXED_UNITS:
        raise OptionError(f"{given!r} has no fixed length. Give a number of days.")
    return pd.Timedelta(given) if isinstance(given, timedelta | np.timedelta64) else given


def width_number(named: Named, option: str, width: object) -> float:
    """A caliper's width, in days if it is a duration."""
    is_timed = option == "raw_caliper" and named.kind in (Kind.DATE, Kind.DURATION)
    if is_timed and (days := _days(width)) is not None:
        width = days
    require_non_negative(option, width, of=f" on {named.name!r}")
    assert isinstance(width, Real)
    if option == "raw_caliper" and float(width) < WIDTH_OVER_BLUR * _blur(named):
        raise _too_long(named, option)
    return float(width)


def for_cutting(named: Named, column: Floats) -> Floats:
    """A column in which a single-precision 0.7 does not lie below a cut at 0.7."""
    return np.maximum(column, as_decimals(column)) if named.is_single else column


def require_sharp(named: Named, cuts: Sequence[Cut] | Floats) -> None:
    """Refuse cuts on whose wrong side rounding would put a long whole number."""
    if named.variable is None or not (blur := _blur(named)):
        return
    whole = named.variable.values.dropna().to_numpy()
    floats = whole.astype(np.float64)
    for cut in storable(list(cuts)):
        exact = int(cut) if isinstance(cut, Integral) else float(cut)
        for value in whole[np.abs(floats - exact) <= 2 * blur].tolist():
            if (value >= exact) != (float(value) >= exact - 4 * EPSILON * abs(exact)):
                raise _too_long(named, "bins")


def _blur(named: Named) -> float:
    """How far the allowance for rounding reaches among whole numbers; 0 if not to the next."""
    if named.variable is None or named.kind != Kind.NUMBER:
        return 0.0
    if not is_integer_dtype(named.variable.values):
        return 0.0
    blur = float(4 * EPSILON * np.abs(without_fill_values(named.numbers()[:, 0])).max())
    return blur if blur >= 0.5 else 0.0


def _too_long(named: Named, option: str) -> OptionError:
    fault = f" cannot tell apart the whole numbers in {named.name!r}, which are as long as ids."
    way_out = " Subtract the least from them, or match on them with ", Option("exact"), "."
    return OptionError(Option(option), fault, *way_out)


def cut_numbers(named: Named, column: Floats, cuts: Sequence[Cut] | Floats) -> Floats:
    """Cut points in rising order, on the line on which `column` holds the named values."""
    numbers = []
    cuts = storable(list(cuts))
    for cut in cuts:
        try:
            numbers.append(_cut_number(named, column, cut))
        except (TypeError, ValueError, OverflowError) as error:
            fault = f" cannot cut {named.name!r}, which holds {named.kind}, at {cut!r}: {error}."
            raise OptionError(Option("bins"), fault) from error
    counts_days = named.kind == Kind.DATE and numbers and all(map(_is_number, cuts))
    if counts_days and min(numbers) > np.nanmax(column):
        raise OptionError(
            Option("bins"),
            f" cuts the dates in {named.name!r} at numbers, which count days from the earliest, and "
            "all lie past the latest. Give dates, such as '2020-01-31'.",
        )
    return np.unique(np.array(numbers, dtype=np.float64))


def _cut_number(named: Named, column: Floats, cut: Any) -> float:
    if pd.isna(cut):
        raise ValueError("cut points must be numbers, dates or levels")
    if named.variable is not None and named.kind == Kind.ORDERED:
        return _step(named.variable.values.cat.categories, cut)
    if named.variable is not None and named.kind == Kind.DATE and not _is_number(cut):
        dates = named.variable.values
        earliest = int(dates.argmin())
        return float(column[earliest] + (named.variable.moment(cut) - dates.iloc[earliest]) / DAY)
    if named.kind == Kind.DURATION and (length := _days(cut)) is not None:
        return length
    if not isinstance(cut, Real | str | Decimal) or np.isnan(float(cut)):
        raise TypeError("cut points must be numbers")
    return float(cut)


def window_numbers(named: Named, window: Sequence[object]) -> tuple[float, float]:
    """The least and the greatest difference that a one-sided caliper allows, durations in days."""
    is_timed = named.kind in (Kind.DATE, Kind.DURATION)
    ends = [days if is_timed and (days := _days(end)) is not None else end for end in window]
    numbers = [float(end) for end in ends if isinstance(end, Real) and not isinstance(end, bool)]
    if not (len(window) == len(numbers) == 2 and numbers[1] - numbers[0] >= 0):
        needed = f"a low and then a high number{' or duration' if is_timed else ''}"
        fault = f" on {named.name!r} needs {needed}, not {tuple(window)!r}."
        raise OptionError(Option("raw_caliper"), fault)
    if numbers[1] - numbers[0] < WIDTH_OVER_BLUR * _blur(named):
        raise _too_long(named, "raw_caliper")
    return numbers[0], numbers[1]


def _is_number(cut: object) -> bool:
    """JSON holds infinity as text."""
    return isinstance(cut, Real) or str(cut) in ("inf", "-inf")


def _step(levels: pd.Index, cut: Any) -> float:
    """The position of the first level that lies on or above a cut."""
    if is_numeric_dtype(levels) and levels.is_monotonic_increasing:
        return float(np.searchsorted(levels, float(cut)))
    if str(cut) not in (spelled := [str(level) for level in levels]):
        raise ValueError(f"its levels are {listing(levels)}")
    return spelled.index(str(cut))


def _days(length: object) -> float | None:
    """A duration, or text such as "30 days". Bare digits are none: pandas reads nanoseconds."""
    is_spelled = isinstance(length, str) and re.search(r"\d\s*[A-Za-z]", length)
    if not (is_spelled or isinstance(length, timedelta)):
        return None
    duration = pd.to_timedelta(str(length), errors="coerce")
    return None if pd.isna(duration) else float(duration / DAY)


@dataclass(frozen=True, eq=False)
class Bins:
    """A multivariate histogram: each unit's bin, and each column's cuts. A value on one lies above it."""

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
            fault = f" asks for {n_cuts:,} bins, and the limit is {MOST_CUTS:,}."
            raise OptionError(Option("bins"), fault)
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
