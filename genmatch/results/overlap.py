"""Overlap: where focal units have no counterpart, and the balance that this rules out.

Fix the focal units' weights. The other group's mean lies within its own range however it is
weighted, which bounds the SMD. Its distribution function is 0 below that range, 1 above it, and
flat between neighbouring values. So KS is at least the focal share on either side, and half of the
share between any two neighbours. Weights can attain either bound, for one column at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fitness.toolkit import ESTIMANDS, Estimand
from genmatch.data.missing import FILLED
from genmatch.data.named import score_of
from genmatch.data.propensity import PROPENSITY
from genmatch.data.sample import Sample
from genmatch.results.characteristics import Level, Quantity, characteristics, smd_scales
from genmatch.results.concerns import HANDFUL, POOR_SMD
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Advice, DataError, Option
from genmatch_core.options import require_choice

COLUMNS = ("variable", "where", "group", "n", "share", "least_smd", "least_ks", "matters")
NOUNS = {"treated": ("treated unit", "control"), "controls": ("control", "treated unit")}
# A run of units without a counterpart is no accident if like groups would show one this rarely.
CHANCE = 0.001
# Shares of a group, and a count that is many in a group of any size.
SOME, MANY, MOST_ORDINARY, MANY_UNITS = 0.05, 0.1, 0.2, 100
DEEP = 0.5


class Region(NamedTuple):
    """Values that the other group lacks, and the units that have them.

    A hole's `depth` is how far its furthest unit is from a counterpart, in the group's SDs.
    """

    where: str
    units: Flags
    kind: Literal["level", "tail", "hole"]
    depth: float = 0.0


@dataclass(frozen=True, eq=False)
class OverlapFinding:
    """A region, with the units of one group in it and what they mean for balance."""

    variable: str
    where: str
    group: str
    n: int
    share: float
    least_smd: float
    least_ks: float
    matters: bool
    units: Flags
    way_out: Option


def overlap_table(
    sample: Sample, estimand: Estimand, unit_weights: Floats | None = None
) -> pd.DataFrame:
    """A row per finding. With a matching's weights, `n_kept` counts those units that it uses."""
    require_choice("estimand", estimand, ESTIMANDS)
    findings = _findings(sample, estimand, sample.weights)
    table = pd.DataFrame({name: [getattr(one, name) for one in findings] for name in COLUMNS})
    if unit_weights is not None:
        table.insert(4, "n_kept", [np.count_nonzero(unit_weights[one.units]) for one in findings])
    return table.astype({"n": np.int64, "matters": bool}).set_index(["variable", "where"])


def overlap_concerns(sample: Sample, estimand: Estimand, unit_weights: Floats) -> list[str]:
    """What matters among the focal units that a matching keeps, in words."""
    # An ATE's weights also count each unit's use as a match, which is no part of the target.
    weights = sample.weights * (unit_weights > 0) if estimand == "ATE" else unit_weights
    findings = [one for one in _findings(sample, estimand, weights) if one.matters]
    if not findings:
        return []
    sentences = [_in_words(one, sample) for one in findings[:3]]
    if rest := findings[3:]:
        sentences.append(f"The overlap table lists {len(rest)} more.")
    lack = f"Overlap is lacking. {' '.join(sentences)}"
    if findings[0].share > 1 - 1e-9:
        return [f"{lack} These data cannot tell the treatment's effect from that variable's."]
    ways_out = {one.way_out.name: one.way_out for one in reversed(findings[:3])}.values()
    options = Advice.joined(ways_out, " or ")
    return [
        Advice(
            f"{lack} Such units are compared with units unlike them. To drop them, use ", options,
            "; the estimand is then the effect among those that remain.",
        )
    ]  # fmt: skip


def overlap_scores(sample: Sample) -> Floats | None:
    """The sample's propensity score, or else a logit's. None if the groups separate perfectly."""
    if sample.propensity is None and not np.ptp(sample.distance.values, axis=0).any():
        return np.full(len(sample), np.average(sample.treated, weights=sample.weights))
    try:
        return score_of(sample).values
    except DataError:
        return None


def _in_words(finding: OverlapFinding, sample: Sample) -> str:
    own, other = NOUNS[finding.group]
    units = f"1 {own}" if finding.n == 1 else f"{finding.n:,} {own}s"
    share = f"{finding.share:.1%}" if finding.share >= 0.001 else "under 0.1%"
    group = sample.treated == (finding.group == "treated")
    # The overlap table's shares are of the whole group, before any unit is dropped or reweighted.
    if not np.isclose(finding.share, np.average(finding.units, weights=sample.weights * group)):
        share += " of their group after matching"
    text = (
        f"{units} ({share}) {'has' if finding.n == 1 else 'have'} {finding.variable!r} "
        f"{finding.where}, and no {other} does"
    )
    name, least = ("SMD", finding.least_smd) if finding.least_smd > 0 else ("KS", finding.least_ks)
    if not least >= 0.001:
        return f"{text}."
    return f"{text}: while they stay, its {name} cannot fall below {np.floor(least * 1e3) / 1e3:g}."


def _findings(sample: Sample, estimand: Estimand, weights: Floats) -> list[OverlapFinding]:
    """Those that matter first, and then the largest. Focal units without weight do not count."""
    has_unbalanced_score = sample.propensity is not None and PROPENSITY not in sample.balance.names
    shown = list(characteristics(sample, [PROPENSITY] if has_unbalanced_score else []))
    groups = {"treated": sample.treated, "controls": ~sample.treated}
    focal = {"ATT": ["treated"], "ATC": ["controls"], "ATE": list(groups)}[estimand]
    found = []
    for group in focal:
        own, others = groups[group] & (weights > 0), ~groups[group]
        for one in shown:
            if not (regions := list(_regions(one, own, others))):
                continue
            least_smd, least_ks = _least(sample, estimand, one, weights * own, others)
            for region in regions:
                n = int(region.units.sum())
                share = float(weights[region.units].sum() / weights[own].sum())
                matters = _matters(region, n, share, least_smd, _shortest_run(own, others))
                found.append(
                    OverlapFinding(
                        one.variable, region.where, group, n, share, least_smd, least_ks, matters,
                        region.units, _way_out(one, region),
                    )
                )  # fmt: skip
    return sorted(found, key=lambda one: (not one.matters, -one.share))


def _shortest_run(own: Flags, others: Flags, n_places: int = 1) -> float:
    """How many units in a row, with none of the other group among them, are beyond chance."""
    return float(np.log(CHANCE / n_places) / np.log(own.sum() / (own.sum() + others.sum())))


def _matters(region: Region, n: int, share: float, least_smd: float, shortest_run: float) -> bool:
    if region.kind == "level":
        return n >= HANDFUL or least_smd > POOR_SMD
    if region.kind == "hole":
        return share >= MANY and region.depth >= DEEP
    if n > 2 and least_smd > POOR_SMD:
        return True
    is_telling = n >= shortest_run and (share >= SOME or n >= MANY_UNITS)
    return n >= HANDFUL and (is_telling or share >= MOST_ORDINARY)


def _way_out(one: Level | Quantity, region: Region) -> Option:
    name = one.variable if isinstance(one, Level) else one.source
    if region.kind == "hole":
        return Option("caliper", {name: 0.1})
    if region.kind == "level" and region.where != FILLED:
        return Option("exact", [name])
    return Option("common_support", python=f"common_support={[name]}")


def _regions(one: Level | Quantity, own: Flags, others: Flags) -> Iterator[Region]:
    if isinstance(one, Level):
        if not (one.has & others).any() and (units := one.has & own).any():
            yield Region(FILLED if one.is_missing else f"= {one.level}", units, "level")
        return
    values = one.values
    known = ~np.isnan(values)
    own, theirs = own & known, np.unique(values[others & known])
    if not own.any():
        return
    if one.is_binary:
        for value in {0, 1}.difference(theirs):
            if (units := own & (values == value)).any():
                yield Region(f"= {value}", units, "level")
        return
    if not len(theirs):
        yield Region("observed", own, "tail")
        return
    under, over = ("below", "above") if one.origin is None else ("before", "after")
    if (units := own & (values < theirs[0])).any():
        yield Region(f"{under} {_value(one, theirs[0])}", units, "tail")
    if (units := own & (values > theirs[-1])).any():
        yield Region(f"{over} {_value(one, theirs[-1])}", units, "tail")
    ordered = np.sort(values[own])
    counts = np.searchsorted(ordered, theirs[1:]) - np.searchsorted(ordered, theirs[:-1], "right")
    fewest = max(HANDFUL, SOME * own.sum(), _shortest_run(own, others, len(theirs)))
    for at in np.flatnonzero(counts >= fewest):
        low, high = theirs[at : at + 2]
        where = f"between {_value(one, low)} and {_value(one, high)}"
        units = own & (values > low) & (values < high)
        furthest = np.minimum(values[units] - low, high - values[units]).max()
        yield Region(where, units, "hole", float(furthest / (ordered.std() or theirs.std())))


def _value(quantity: Quantity, value: float) -> str:
    if quantity.origin is not None:
        return quantity.moment(value, with_time=quantity.has_times)
    text = f"{value:,.2f}".removesuffix(".00") if abs(value) >= 1000 else f"{value:.6g}"
    return f"{text} days" if quantity.is_duration else text


def _least(
    sample: Sample, estimand: Estimand, one: Level | Quantity, weights: Floats, others: Flags
) -> tuple[float, float]:
    """The least SMD and KS of a column, over all weights for the other group."""
    if estimand == "ATE":  # Both groups are reweighted, so neither's distribution is fixed.
        return np.nan, np.nan
    values = one.has.astype(np.float64) if isinstance(one, Level) else one.balanced
    scale = smd_scales(values[:, None], sample.weights, [~others, others], ~others)[0]
    theirs, own = np.unique(values[others]), np.flatnonzero(weights)
    own = own[np.argsort(values[own])]
    ordered, shares = values[own], weights[own] / weights.sum()
    gap = max(shares @ (theirs[0] - ordered), shares @ (ordered - theirs[-1]), 0.0)
    cumulative = np.concatenate([[0.0], np.cumsum(shares)])
    below = cumulative[np.searchsorted(ordered, theirs)]
    up_to = cumulative[np.searchsorted(ordered, theirs, "right")]
    within = (below[1:] - up_to[:-1]).max(initial=0.0) / 2
    return float(gap / scale), float(max(below[0], cumulative[-1] - up_to[-1], within))
