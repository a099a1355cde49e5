"""Table 1: the groups described before and after matching, as a paper shows them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size, weighted_sd
from genmatch.data.labels import Labels, checked_labels, labelled
from genmatch.data.sample import Sample
from genmatch.results.characteristics import (
    Level,
    Quantity,
    characteristics,
    extra_items,
    smd_scales,
)
from genmatch_core.arrays import Flags, Floats
from genmatch_core.options import require_choice

SIZE = "Sample size"
# Times of day are shown for dates that span fewer days than this.
SHORT_SPAN = 30
Cells = list[str | float]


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
    """A row per number or level, under the groups' sizes."""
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
        for stage, difference in zip(
            stages, _smds(values, sample.weights, groups, stages), strict=True
        ):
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
