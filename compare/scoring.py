"""`score`: how far a matching lies from the best one of its size."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitness import MEASURES, Hellinger, Measure
from fitness.core.covariates import effective_size
from frontier import Curve
from frontier.family import Family, Scope
from frontier.measures import DISTANCES, STATISTICS_BEHIND, Gauge, Yardstick
from genmatch import Match, SearchResult
from genmatch.results.match import as_match
from genmatch_core.budgets import Deadline
from genmatch_core.errors import OptionError
from genmatch_core.options import require_non_negative

DEFAULT_SECONDS = 4.0
# The larger size is sought until it is known to this share.
SIZE_PRECISION = 0.01
AROUND = np.array([0.5, 0.75, 1.25, 1.5, 2, 3, 5])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score:
    """A matching beside the frontier at its own size: lower <= upper <= value.

    Attributes
    ----------
    value
        The matching's own imbalance.
    lower, upper, exact
        A proven bound on any sample of this size, the imbalance of `best`, and whether they meet.
    size, size_definition
        The size at which they are compared, and what it counts.
    notes
        How the question was read, where that is not evident.
    related
        For `pvalues`, the score of the second statistic behind it.
    """

    measure: str
    value: float
    lower: float
    upper: float
    exact: bool
    size: float
    size_definition: str
    best: Match
    notes: tuple[str, ...] = ()
    related: tuple["Score", ...] = ()
    family: Family
    gauge: Gauge
    time_limit: float

    @property
    def gap(self) -> float:
        """How much better `best` is. No sample is better by more than `value − lower`."""
        return self.value - self.upper

    @cached_property
    def before(self) -> float:
        """The imbalance without matching."""
        return self.family.unmatched_value()

    @property
    def share_achieved(self) -> float:
        """The share of the way from `before` to `upper` that the matching went.

        It is negative if matching made things worse, and NaN if no sample of this size helps.
        """
        if self.family.meet(self.upper, self.before):
            return 1.0 if self.family.meet(self.upper, self.value) else np.nan
        return (self.before - self.value) / (self.before - self.upper)

    @cached_property
    def larger_size(self) -> float:
        """The largest size at which a sample was found that is as well balanced."""
        family, deadline = self.family, Deadline.after(self.time_limit)
        sizes, _, upper = family.sweep()
        if len(sizes):
            return int(sizes[family.meet(self.value, upper)].max(initial=int(self.size)))
        low, high = self.size, int(family.sizes[-1])
        tried: Any = high
        while low < tried and deadline.left:
            is_as_good = family.reaches(tried, self.value, deadline.share(0.3))
            low, high = (tried, high) if is_as_good else (low, tried)
            if high <= low * (1 + SIZE_PRECISION) and (family.takes_fractions or high > 1_000):
                break
            tried = (low * high) ** 0.5
            tried = tried if family.takes_fractions else min(max(int(tried), low + 1), high - 1)
        return low

    def curve(self, sizes: Any = None, time_limit: float | None = None) -> Curve:
        """The frontier on which the matching was scored, by default at sizes around its own."""
        family = self.family
        if sizes is None and not len(family.sweep()[0]):
            around = (self.size * AROUND).round().clip(family.sizes[0], family.sizes[-1])
            sizes = [self.size, *around.tolist()]
        prunes_focal = self.gauge.name in DISTANCES
        return Curve(family, self.gauge, prunes_focal, sizes, time_limit or self.time_limit)

    def plot(self, ax: Any = None, *, time_limit: float = DEFAULT_SECONDS) -> Any:
        """Draw the matching on its frontier. Returns the matplotlib axes."""
        from compare.plots import plot_score

        return plot_score(self, ax, time_limit)

    def __repr__(self) -> str:
        reach = (
            f"is {self.upper:.4g}"
            if self.exact
            else f"lies in [{self.lower:.6g}, {self.upper:.6g}]"
        )
        summary = (
            f"{self.measure} {self.value:.4g}; the best possible {reach} (gap {self.gap:.4g}) "
            f"at size {self.size:.6g}, the {self.size_definition}"
        )
        return "\n".join([summary, *map(repr, self.related), *self.notes])


def score(
    matched: Match | SearchResult,
    measure: str | Measure | None = None,
    *,
    time_limit: float = DEFAULT_SECONDS,
    **yardstick: Any,
) -> Score:
    """Compare a matching with the frontier, over a feasible set that contains it.

    Parameters
    ----------
    matched
        Any `Match`, or a search's result.
    measure
        A frontier measure. By default it is the one that the search optimised, and else `smd`.
    time_limit
        Seconds, after which the bracket reached is returned.
    **yardstick
        `bins`, `distance`, `metric_weights` and `covariance`, as in `frontier.compute`.
    """
    matched = as_match(matched)
    require_non_negative("time_limit", time_limit)
    measures, notes = _measures_to_score(matched, measure)
    first, *others = (
        _score(
            matched,
            Yardstick.from_keywords(one, yardstick).on(matched.sample),
            time_limit / len(measures),
        )
        for one in measures
    )
    return replace(first, notes=(*notes, *first.notes), related=tuple(others))


def _measures_to_score(
    matched: Match, measure: str | Measure | None
) -> tuple[list[str | Measure], list[str]]:
    optimised, notes = matched.design.optimised, []
    if measure is None and optimised is None:
        measure = "ami" if matched.requested_estimand == "ATE" else "smd"
        notes.append(f"No built-in measure was optimised, so {measure} is scored.")
    elif optimised is not None and measure in (None, optimised.name):
        measure = optimised
    if not isinstance(measure, str | Measure):
        raise OptionError(f"measure must be one name, or a built-in measure, not {measure!r}.")
    name = measure.name if isinstance(measure, Measure) else measure
    if name in STATISTICS_BEHIND:
        behind = STATISTICS_BEHIND[name]
        aggregate = measure.aggregate if isinstance(measure, Measure) else "sorted"
        notes.append(
            f"P-values have no frontier, so what lies behind them is scored: {' and '.join(behind)}."
        )
        return [replace(MEASURES[one], aggregate=aggregate) for one in behind], notes
    if isinstance(measure, Hellinger) and measure.bandwidth == "refit":
        measure = replace(measure, bandwidth="fixed")
        notes.append("A refitted bandwidth has no frontier, so the fixed one is scored.")
    return [measure], notes


def _score(matched: Match, gauge: Gauge, time_limit: float) -> Score:
    deadline = Deadline.after(time_limit)
    family, size = _feasible_set(matched, gauge)
    value, point = family.value(matched), family.solve(size, deadline, start=matched)
    if point.lower > value + 1e-6 * family.scale:
        raise RuntimeError(f"The bound {point.lower} exceeds a feasible {value}. Report this.")
    best, upper = (point.match, point.upper) if point.upper < value else (matched, value)
    notes = family.notices
    if matched.n_lost and gauge.name not in DISTANCES:
        kept = f"{len(family.scope.focal)} {family.scope.focal_noun}"
        notes += (f"The frontier is that of the {kept} kept; {matched.n_lost} were dropped.",)
    if gauge.name in DISTANCES and best.n_lost > matched.n_lost:
        notes += (
            f"The better sample drops {best.n_lost} focal units, so its estimand is {best.estimand}.",
        )
    return Score(
        measure=gauge.yardstick.label,
        value=value,
        lower=float(min(point.lower, upper)),
        upper=float(upper),
        exact=bool(family.meet(point.lower, upper)),
        size=size,
        size_definition=family.size_definition,
        best=best,
        notes=notes,
        family=family,
        gauge=gauge,
        time_limit=time_limit,
    )


def _feasible_set(matched: Match, gauge: Gauge) -> tuple[Family, Any]:
    """A family that contains the matching, and the matching's size in it."""
    sample, estimand, weights = matched.sample, matched.requested_estimand, matched.unit_weights
    focal = sample.to_balance(estimand).focal
    if gauge.name in DISTANCES:
        size, pairing, is_disjoint = int(np.count_nonzero(weights)), matched.pairing, False
        if gauge.name == "pair_distance" and pairing is not None:
            size = int(np.count_nonzero(pairing.as_seeker))
            may_reuse = matched.design.may_reuse(pairing)
            is_disjoint = not may_reuse and estimand != "ATE" and pairing.n_pairs == size
        scope = Scope.of(sample, estimand)
        return gauge.family(scope, prunes_focal=True, weighted=False, replace=not is_disjoint), size
    if estimand == "ATE":
        raise OptionError(
            f"The {gauge.name} frontier holds one group fixed and reweights the other, but ATE "
            "reweights both. Score 'ami' or 'pair_distance', or ATT and ATC matchings apart."
        )
    chosen = weights[~focal & (weights > 0)]
    is_weighted = bool(np.ptp(chosen) > 1e-12 * chosen.max())
    scope = Scope(sample, estimand, weights * focal, ~focal)
    family = gauge.family(scope, prunes_focal=False, weighted=is_weighted)
    return family, min(effective_size(chosen), len(chosen)) if is_weighted else len(chosen)
