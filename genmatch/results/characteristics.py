"""The units' characteristics as a reader knows them (every level, real dates), and their Table 1."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size, weighted_sd
from genmatch.data.encoding import Columns, check_encodable, encode_all, variables_of
from genmatch.data.formula import Term, parse_terms
from genmatch.data.kinds import Kind, Variable
from genmatch.data.labels import Labels, checked_labels, labelled
from genmatch.data.missing import FILLED, filled_level
from genmatch.data.named import score_of
from genmatch.data.propensity import PROPENSITY
from genmatch.data.sample import Sample
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import as_list, require_choice

SIZE = "Sample size"
# Times of day are shown for dates that span fewer days than this.
SHORT_SPAN = 30
Cells = list[str | float]


@dataclass(frozen=True, eq=False)
class Level:
    """Which units have one level of a variable, or lack its value."""

    variable: str
    level: str
    has: Flags
    is_missing: bool = False


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number for each unit, NaN where unknown. `balanced` is the balance table's own column.

    Dates are in days from `origin`. `source` is the column or term that it came from.
    """

    variable: str
    source: str
    values: Floats
    balanced: Floats
    origin: pd.Timestamp | None = None
    is_duration: bool = False

    @cached_property
    def is_binary(self) -> bool:
        is_plain = self.origin is None and not self.is_duration
        values = self.values
        return is_plain and bool(((values == 0) | (values == 1) | np.isnan(values)).all())

    def moment(self, days: float, *, with_time: bool) -> str:
        """A value as a date."""
        assert self.origin is not None
        moment = self.origin.as_unit("s") + pd.Timedelta(round(days * 86_400), "s").as_unit("s")
        if with_time:
            return f"{moment:%Y-%m-%d %H:%M}"
        return f"{moment + pd.Timedelta(12, 'h').as_unit('s'):%Y-%m-%d}"

    @cached_property
    def has_times(self) -> bool:
        """Whether its dates have times of day."""
        assert self.origin is not None
        return self.origin != self.origin.normalize() or bool(np.nanmax(self.values % 1) > 0)


def characteristics(sample: Sample, extra: Iterable[Hashable] = ()) -> Iterator[Level | Quantity]:
    """Those behind the balance terms, in their order, and then those of the `extra_items`."""
    items = {str(item): item for item in (*sample.variables, *sample._terms)}
    for source in dict.fromkeys(sample.balance.sources):
        if source in items or source == PROPENSITY:
            yield from _of_item(sample, items.get(source, source), is_declared=True)
    for item in extra:
        yield from _of_item(sample, item, is_declared=False)


def extra_items(sample: Sample, extra: Hashable | Iterable[Hashable]) -> list[Hashable]:
    """The columns and terms in `extra` that the sample does not balance already."""
    items: list[Hashable] = []
    columns = sample._data.columns
    for item in as_list(extra):
        is_formula = isinstance(item, str) and item not in columns and re.search(r"[(:*+`{]", item)
        items += parse_terms(item) if is_formula else [item]
    for name in variables_of([item for item in items if not _is_score(sample, item)]):
        sample._variable(name)
        if name == sample.treatment:
            raise OptionError(Option("extra"), f" uses the treatment, {name!r}. Remove it there.")
    return [item for item in dict.fromkeys(items) if str(item) not in sample.balance.sources]


def encode_known(sample: Sample, item: Hashable) -> tuple[Columns, Flags]:
    """An extra item's columns on the units whose values are known, and which units those are.

    As in the sample, a label's missing values are a level of their own.
    """
    known = np.ones(len(sample), dtype=bool)
    if _is_score(sample, item):
        return Columns.single(PROPENSITY, score_of(sample).values.copy()), known
    variables = {name: sample._variable(name) for name in variables_of([item])}
    check_encodable(variables.values(), len(sample))
    if _as_label(sample, item) is None:
        known = ~_unknown(sample, item)
    if not known.any():
        raise OptionError(Option("extra"), f" names {str(item)!r}, which has no values at all.")
    rows = np.flatnonzero(known)
    columns, _ = encode_all([item], [], {name: one.take(rows) for name, one in variables.items()})
    return columns, known


def smd_scales(values: Floats, weights: Floats, groups: list[Flags], focal: Flags | None) -> Floats:
    """Each column's SD in the focal units, or else the root of the groups' mean variance.

    An SD of 0 gives way to the pooled SD, then to the whole sample's, and then to 1.
    """
    sds = [weighted_sd(values[members], weights[members]) for members in groups]
    scales = np.sqrt(np.mean(np.square(sds), axis=0))
    if focal is not None:
        focal_sd = weighted_sd(values[focal], weights[focal])
        scales = np.where(focal_sd > 0, focal_sd, scales)
    overall = weighted_sd(values, weights)
    return np.where(scales > 0, scales, np.where(overall > 0, overall, 1.0))


def _is_score(sample: Sample, item: Hashable) -> bool:
    return isinstance(item, str) and item == PROPENSITY and sample.propensity is not None


def _unknown(sample: Sample, item: Hashable) -> Flags:
    unknown = [sample._variable(name).unknown for name in variables_of([item])]
    return reduce(np.logical_or, unknown, np.zeros(len(sample), dtype=bool))


def _as_label(sample: Sample, item: Hashable) -> tuple[Hashable, Variable] | None:
    """The variable whose levels an item is: a label, or complete codes in `C()` or `factor()`."""
    if not isinstance(item, Term):
        variable = sample._variable(item)
        return (item, variable) if variable.has_levels else None
    if len(item.variables) == 1 and re.fullmatch(r"(C|(as_)?factor)\((\w+|`[^`]*`)\)", item.text):
        variable = sample._variable(item.variables[0])
        if variable.has_levels or not variable.unknown.any():
            return item.variables[0], variable
    return None


def _levels(name: Hashable, variable: Variable) -> Iterator[Level]:
    """Codes in the order of their numbers, and then any missing values, apart from every level."""
    column = variable.values.astype("category").cat.remove_unused_categories().cat
    levels, codes = [str(level) for level in column.categories], column.codes.to_numpy()
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    is_sorted = variable.kind != Kind.ORDERED and levels == sorted(levels)
    for code in numbers.sort_values(kind="stable").index if is_sorted else numbers.index:
        yield Level(str(name), levels[code], codes == code)
    if variable.unknown.any():
        yield Level(str(name), filled_level(levels), variable.unknown, is_missing=True)


def _of_item(sample: Sample, item: Hashable, *, is_declared: bool) -> Iterator[Level | Quantity]:
    if _is_score(sample, item):
        scores = score_of(sample).values
        yield Quantity(PROPENSITY, PROPENSITY, scores, scores)
        return
    if is_declared:
        columns, known = sample.balance, ~_unknown(sample, item)
    else:
        columns, known = encode_known(sample, item)
    if label := _as_label(sample, item):
        yield from _levels(*label)
        return
    variable = None if isinstance(item, Term) else sample._variable(item)
    for at in np.flatnonzero(np.array(columns.sources) == str(item)):
        name, values = columns.names[at], np.full(len(sample), np.nan)
        column = np.ascontiguousarray(columns.values[:, at])
        values[known] = column[known] if is_declared else column
        origin = None
        if variable is not None and variable.kind == Kind.DATE:
            # A subsample keeps its parent's origin, so the days are counted again.
            values, origin = variable.numbers(), variable.values.min()
        is_duration = variable is not None and variable.kind == Kind.DURATION
        balanced = column if is_declared else values
        yield Quantity(name, str(item), values, balanced, origin, is_duration)
        if not known.all():
            yield Level(name, FILLED, ~known, is_missing=True)


@dataclass(frozen=True, eq=False)
class Groups:
    """The table's columns: each group's units by its heading, and how the groups are compared.

    The SMD is over the SD of the `focal` units, or the pooled SD if there are none. A signed SMD
    is the first group minus the second; any other is the largest between two groups.
    """

    members: Mapping[str, Flags]
    focal: Flags | None
    focal_name: str
    is_signed: bool = False


def table_one(
    sample: Sample,
    groups: Groups,
    unit_weights: Floats,
    labels: Labels | None,
    extra: Hashable | Iterable[Hashable],
    denominator: Literal["focal", "pooled"],
) -> pd.DataFrame:
    """The groups before and after matching: a row per number or level, under their sizes."""
    require_choice("denominator", denominator, ("focal", "pooled"))
    if denominator == "pooled" or groups.focal is None:
        groups = replace(groups, focal=None, focal_name="pooled")
    # A label that is named both as itself and in C() is shown once.
    distinct = {
        (one.variable, one.level if isinstance(one, Level) else None): one
        for one in characteristics(sample, extra_items(sample, extra))
    }
    shown = list(distinct.values())
    variables = dict.fromkeys(one.variable for one in shown)
    known = (*sample._data.columns, *variables, *sample.balance.names)
    words = sample.labels | checked_labels(labels, known)
    names = labelled(variables, words)
    stages = [
        [weights * members for members in groups.members.values()]
        for weights in (sample.weights, unit_weights)
    ]
    is_weighted = any(_is_weighted(group) for stage in stages for group in stage)
    keys, rows = map(list, zip(*_sizes(stages, is_weighted), strict=True))
    for one in shown:
        if isinstance(one, Level):
            level = words.get(f"{one.variable}[{one.level}]", one.level)
            values: Floats = one.has.astype(np.float64)
        else:
            level, values = _statistic(one), one.balanced
        keys.append((names[one.variable], level))
        row: Cells = []
        smds = _smds(values, sample.weights, groups, stages)
        for stage, difference in zip(stages, smds, strict=True):
            row += [*(_describe(one, group) for group in stage), difference]
        rows.append(row)
    index = pd.MultiIndex.from_tuples(keys, names=["Variable", "Level"])
    headings = [*groups.members, "SMD" if groups.is_signed else "Largest SMD"]
    columns = [f"{heading} {when}" for when in ("before", "after") for heading in headings]
    table = pd.DataFrame(rows, index, columns)
    table.attrs = {"nested": True, "note": _note(shown, groups, is_weighted)}
    return table


def _is_weighted(weights: Floats) -> bool:
    used = weights[weights > 0]
    return bool(np.ptp(used) > 1e-9 * used.max())


def _sizes(
    stages: list[list[Floats]], is_weighted: bool
) -> Iterator[tuple[tuple[str, str], Cells]]:
    facts: dict[str, Callable[[Floats], str | float]] = {
        "n": lambda weights: f"{np.count_nonzero(weights):,}",
        "effective n": lambda weights: f"{effective_size(weights):,.1f}",
        "%, mean and SD": lambda weights: "weighted" if _is_weighted(weights) else "unweighted",
    }
    for name in facts if is_weighted else ["n"]:
        cells = [cell for stage in stages for cell in (*map(facts[name], stage), np.nan)]
        yield (SIZE, name), cells


def _statistic(quantity: Quantity) -> str:
    if quantity.origin is not None:
        return "mean (SD in days)"
    if quantity.is_duration:
        return "mean (SD), days"
    return "n (%)" if quantity.is_binary else "mean (SD)"


def _describe(one: Level | Quantity, weights: Floats) -> str:
    """One group's cell, from its known values."""
    values = one.has.astype(np.float64) if isinstance(one, Level) else one.values
    used = (weights > 0) & ~np.isnan(values)
    if not used.any():
        return ""
    values, weights = values[used], weights[used]
    mean = float(np.average(values, weights=weights))
    if isinstance(one, Level) or one.is_binary:
        return f"{np.count_nonzero(values):,} ({mean:.1%})"
    decimals = _decimals(one.values)
    centre = f"{round(mean, decimals) + 0.0:,.{decimals}f}"
    if one.origin is not None:
        is_short = float(np.nanmax(one.values)) < SHORT_SPAN
        centre = one.moment(mean, with_time=one.has_times and is_short)
    if len(values) == 1:
        return centre
    return f"{centre} ({weighted_sd(values[:, None], weights)[0]:,.{decimals}f})"


def _decimals(values: Floats) -> int:
    """Enough to show three figures of the SD, and the same in all of a row's cells."""
    scale = np.nanstd(values) if np.nanmax(values) > np.nanmin(values) else abs(np.nanmax(values))
    return max(0, 2 - int(np.floor(np.log10(scale)))) if scale else 0


def _smds(
    values: Floats, weights: Floats, groups: Groups, stages: list[list[Floats]]
) -> list[float]:
    known = ~np.isnan(values)
    members = [group[known] for group in groups.members.values()]
    if not all(group.any() for group in members):
        return [np.nan] * len(stages)
    values = values[known] - values[known][0]
    focal = None if groups.focal is None else groups.focal[known]
    scale = smd_scales(values[:, None], weights[known], members, focal)[0]
    with np.errstate(invalid="ignore"):
        means = np.array(
            [[group[known] @ values / group[known].sum() for group in stage] for stage in stages]
        )
    differences = means[:, 0] - means[:, 1] if groups.is_signed else np.ptp(means, axis=1)
    return list(differences / scale)


def _note(shown: list[Level | Quantity], groups: Groups, is_weighted: bool) -> str:
    difference = (
        "treated minus control" if groups.is_signed else "the largest difference between two arms"
    )
    note = [f"SMD is {difference}, over the {groups.focal_name} SD before matching."]
    if is_weighted:
        note.append(
            "n counts each unit once, whatever its weight. Percentages, means and SDs are "
            "weighted, so a percentage need not be n over the group's size."
        )
    incomplete = [one for one in shown if isinstance(one, Quantity) and np.isnan(one.values).any()]
    if incomplete:
        note.append("Numbers with missing values are described by their observed values.")
    if any(not np.isnan(one.balanced).any() for one in incomplete):
        note.append(
            "Where the matching filled a missing value with the mean, the SMD counts that value too."
        )
    return " ".join(note)
