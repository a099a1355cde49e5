"""Table 1: the two groups described before and after matching, as a paper shows them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Literal

import numpy as np
import pandas as pd

from fitness import SMD
from fitness.toolkit import Estimand, effective_size, weighted_sd
from genmatch.data.encoding import Columns
from genmatch.data.labels import Labels, checked_labels, labelled
from genmatch.data.sample import Sample
from genmatch.results.characteristics import (
    Level,
    Quantity,
    bound_to,
    characteristics,
    extra_items,
)
from genmatch_core.arrays import Floats

HEADINGS = (
    "Treated before", "Controls before", "SMD before", "Treated after", "Controls after", "SMD after",
)  # fmt: skip
SIZE = "Sample size"
# Times of day are shown for dates that span fewer days than this.
SHORT_SPAN = 30
Cells = list[str | float]


def table_one(
    sample: Sample,
    estimand: Estimand,
    unit_weights: Floats,
    *,
    labels: Labels | None,
    extra: Hashable | Iterable[Hashable],
    denominator: Literal["focal", "pooled"],
) -> pd.DataFrame:
    """A row per number or level, under the groups' sizes."""
    smd = SMD(denominator=denominator)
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
        (weights * sample.treated, weights * ~sample.treated)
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
            stages, _smds(sample, estimand, smd, values, stages), strict=True
        ):
            row += [*(_describe(one, group) for group in stage), difference]
        rows.append(row)
    index = pd.MultiIndex.from_tuples(keys, names=["Variable", "Level"])
    table = pd.DataFrame(rows, index, list(HEADINGS))
    is_pooled = denominator == "pooled" or estimand == "ATE"
    scale = "pooled" if is_pooled else {"ATT": "treated units'", "ATC": "controls'"}[estimand]
    table.attrs = {"nested": True, "note": _note(shown, scale, is_weighted)}
    return table


def _is_weighted(weights: Floats) -> bool:
    used = weights[weights > 0]
    return bool(np.ptp(used) > 1e-9 * used.max())


def _sizes(
    stages: list[tuple[Floats, Floats]], is_weighted: bool
) -> Iterator[tuple[tuple[str, str], Cells]]:
    facts: dict[str, Callable[[Floats], str | float]] = {
        "n": lambda weights: f"{np.count_nonzero(weights):,}",
        "effective n": lambda weights: f"{effective_size(weights):,.1f}",
        "%, mean and SD": lambda weights: "weighted" if _is_weighted(weights) else "unweighted",
    }
    for name in facts if is_weighted else ["n"]:
        yield (
            (SIZE, name),
            [cell for stage in stages for cell in (*map(facts[name], stage), np.nan)],
        )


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
    sample: Sample,
    estimand: Estimand,
    smd: SMD,
    values: Floats,
    stages: list[tuple[Floats, Floats]],
) -> list[float]:
    known = ~np.isnan(values)
    if len(np.unique(sample.treated[known])) < 2:
        return [np.nan] * len(stages)
    values = values[known] - values[known][0]
    scale = smd.scale(bound_to(sample, estimand, Columns.single("", values), known))[0]
    with np.errstate(invalid="ignore"):
        means = [
            [group[known] @ values / group[known].sum() for group in stage] for stage in stages
        ]
    return [float((treated - controls) / scale) for treated, controls in means]


def _note(shown: list[Level | Quantity], scale: str, is_weighted: bool) -> str:
    note = [f"SMD is treated minus control, over the {scale} SD before matching."]
    if is_weighted:
        note.append(
            "n counts each unit once, whatever its weight. Percentages, means and SDs are "
            "weighted, so a percentage need not be n over the group's size."
        )
    with_gaps = [one for one in shown if isinstance(one, Quantity) and np.isnan(one.values).any()]
    if with_gaps:
        note.append("Numbers with missing values are described by their observed values.")
    if any(not np.isnan(one.balanced).any() for one in with_gaps):
        note.append("Where the matching filled a gap with the mean, the SMD counts that value too.")
    return " ".join(note)
