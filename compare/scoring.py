"""`score`: how far a matching lies from the best one of its size."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, overload

import numpy as np

from compare.front_score import FrontScore, score_front
from fitness import MEASURES, Hellinger, Measure
from frontier import Curve
from frontier.curve import Sizes
from frontier.design import OnFrontier
from frontier.designs.balanced import Balanced
from frontier.distance.geometry import Covariance, Distance
from frontier.measures.measure import FrontierMeasure
from frontier.measures.registry import (
    REGISTERED,
    STATISTICS_BEHIND,
    MeasureLike,
    frontier_of,
    resolve,
)
from frontier.problem import Problem
from genmatch import Front, Match
from genmatch.data.bins import BinRules
from genmatch.distance.metric import MetricWeights
from genmatch.results.match import Matched, as_match
from genmatch_core.budgets import Budget
from genmatch_core.options import strict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCORE_WORK = 4.0
# The larger size is sought until it is known to this share.
SIZE_PRECISION = 0.01
AROUND = np.array([0.5, 0.75, 1.25, 1.5, 2, 3, 5])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score:
    """A matching beside the frontier at its own size: lower <= upper <= value.

    Parameters
    ----------
    measure
        What is scored.
    value
        The matching's own imbalance.
    lower, upper, exact
        A proven bound on any sample of this size, the imbalance of `best`, and whether they meet.
    size, size_definition
        The size at which they are compared, and what it counts.
    best
        The best sample found, which is the matching itself if none is better.
    notes
        How the question was read, where that is not evident.
    related
        For `pvalues`, the score of the second statistic behind it.
    problem
        The measure and the feasible set.
    time_limit, work
        The user's limit, and without one the work allowed, for `larger_size`, `curve` and `plot`.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> score = compare.score(genmatch.match(sample), "ami")
    >>> score.lower <= score.upper <= score.value
    True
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
    problem: Problem
    time_limit: float | None
    work: float

    @property
    def gap(self) -> float:
        """How much better `best` is. No sample is better by more than `value − lower`."""
        return self.value - self.upper

    @cached_property
    def before(self) -> float:
        """The imbalance without matching."""
        return self.problem.family.unmatched_value()

    @property
    def share_achieved(self) -> float:
        """The share of the way from `before` to `upper` that the matching went.

        It is negative if matching made things worse, and NaN if no sample of this size helps.
        """
        if self.problem.family.meet(self.upper, self.before):
            return 1.0 if self.problem.family.meet(self.upper, self.value) else np.nan
        return (self.before - self.value) / (self.before - self.upper)

    @cached_property
    def larger_size(self) -> float:
        """The largest size at which a sample was found that is as well balanced."""
        family, budget = self.problem.family, Budget.of(self.time_limit, self.work)
        sizes, _, upper = family.sweep()
        if len(sizes):
            return int(sizes[family.meet(self.value, upper)].max(initial=int(self.size)))
        low: float = self.size
        high: float = int(family.sizes[-1])
        tried: float = high
        while low < tried and budget.left:
            share = budget.reserving(family.least_work(tried)).share(0.3)
            # A size that cannot be bracketed in the time left is not shown to be as good.
            is_as_good = share.left > 0 and family.reaches(tried, self.value, share)
            low, high = (tried, high) if is_as_good else (low, tried)
            if high <= low * (1 + SIZE_PRECISION) and (family.takes_fractions or high > 1_000):
                break
            tried = (low * high) ** 0.5
            tried = tried if family.takes_fractions else min(max(int(tried), low + 1), high - 1)
        return low

    @strict
    def curve(self, sizes: Sizes = None, time_limit: float | None = None) -> Curve:
        """The frontier on which the matching was scored.

        Parameters
        ----------
        sizes
            By default, all that are cheap, or else some around the matching's own.
        time_limit
            Seconds for all sizes. By default it is the score's own limit, if it has one.

        Returns
        -------
        frontier.Curve
            The frontier over the same feasible set.

        Examples
        --------
        >>> import compare, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> score = compare.score(genmatch.match(sample), "ami")
        >>> score.curve([100, 200]).table.index.tolist()
        [100, 200]
        """
        family = self.problem.family
        time_limit = self.time_limit if time_limit is None else time_limit
        if sizes is None and not len(family.sweep()[0]):
            around = (self.size * AROUND).round().clip(family.sizes[0], family.sizes[-1])
            sizes = [self.size, *family.sizes[family.sizes.searchsorted(around)].tolist()]
        return Curve(self.problem, sizes, time_limit, Budget.of(time_limit, self.work))

    @strict
    def plot(self, ax: "Axes | None" = None, *, time_limit: float | None = None) -> "Axes":
        """Draw the matching on its frontier.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on; by default new ones.
        time_limit
            Seconds for all sizes. By default it is the score's own limit, if it has one.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> import compare, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> score = compare.score(genmatch.match(sample), "ami")
        >>> score.plot().get_ylabel()
        'ami'
        """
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


@overload
def score(
    matched: Matched,
    measure: MeasureLike | None = ...,
    *,
    time_limit: float | None = ...,
    bins: BinRules | None = ...,
    distance: Distance | None = ...,
    metric_weights: MetricWeights = ...,
    covariance: Covariance | None = ...,
) -> Score: ...
@overload
def score(
    matched: Front,
    measure: MeasureLike | None = ...,
    *,
    time_limit: float | None = ...,
    bins: BinRules | None = ...,
    distance: Distance | None = ...,
    metric_weights: MetricWeights = ...,
    covariance: Covariance | None = ...,
) -> FrontScore: ...
@strict
def score(
    matched: Matched | Front,
    measure: MeasureLike | None = None,
    *,
    time_limit: float | None = None,
    bins: BinRules | None = None,
    distance: Distance | None = None,
    metric_weights: MetricWeights = None,
    covariance: Covariance | None = None,
) -> Score | FrontScore:
    """Compare a matching with the frontier, over a feasible set that contains it.

    Parameters
    ----------
    matched
        Any `Match`, or a search's result. A `genmatch.Front` gives a `FrontScore`.
    measure
        A frontier measure. By default it is the one that was optimised, and else `smd`.
    time_limit
        Seconds, after which the bracket reached is returned. By default the solvers count their
        work instead, and the score does not depend on the machine.
    bins, distance, metric_weights, covariance
        As in `frontier.compute`.

    Returns
    -------
    Score
        The matching's value, the best possible at its size, and a sample that reaches that.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> score = compare.score(genmatch.match(sample), "ami")
    >>> score.exact, score.size_definition
    (True, 'number of units kept')
    """
    if isinstance(matched, Front):
        return score_front(
            matched, measure, SCORE_WORK, time_limit,
            bins=bins, distance=distance, metric_weights=metric_weights, covariance=covariance,
        )  # fmt: skip
    return score_within(
        as_match(matched), measure, SCORE_WORK, time_limit,
        bins=bins, distance=distance, metric_weights=metric_weights, covariance=covariance,
    )  # fmt: skip


def score_within(
    matched: Match,
    measure: MeasureLike | None,
    work: float,
    time_limit: float | None = None,
    **options: object,
) -> Score:
    """`score`, with another amount of work for its default budget."""
    budget = Budget.of(time_limit, work)
    measures, notes = _measures_to_score(matched, measure)
    scores = []
    for position, one in enumerate(measures):
        share = budget.share(1 / (len(measures) - position))
        scores.append(_score(matched, resolve(one, **options), share, work / len(measures)))
    first, *others = scores
    return replace(first, notes=(*notes, *first.notes), related=tuple(others))


def _measures_to_score(
    matched: Match, measure: MeasureLike | None
) -> tuple[list[MeasureLike], list[str]]:
    notes, design, own = [], matched.design, matched.design.optimised
    can_be_scored = frontier_of(own) or type(own) in STATISTICS_BEHIND
    if own is not None and can_be_scored and measure in (None, own.name):
        measure = own
    elif (
        measure is None
        and isinstance(design, OnFrontier | Balanced)
        and design.measure in REGISTERED
    ):
        measure = design.minimised
    elif measure is None:
        measure = "ami" if matched.requested_estimand == "ATE" else "smd"
        cause = (
            "No built-in measure was optimised" if own is None else f"{own.name} has no frontier"
        )
        notes.append(f"{cause}, so {measure} is scored.")
    if isinstance(measure, str):
        measure = MEASURES.get(measure, measure)
    if isinstance(measure, Measure) and (behind := STATISTICS_BEHIND.get(type(measure))):
        names = " and ".join(one.name for one in behind)
        notes.append(f"P-values have no frontier, so what lies behind them is scored: {names}.")
        return [one(aggregate=measure.aggregate) for one in behind], notes
    if type(measure) is Hellinger and measure.bandwidth == "refit":
        measure = replace(measure, bandwidth="fixed")
        notes.append("A refitted bandwidth has no frontier, so the fixed one is scored.")
    return [measure], notes


def _score(matched: Match, measure: FrontierMeasure, budget: Budget, work: float) -> Score:
    scope, form, size = measure.feasible_set(matched)
    family = measure.family(scope, form)
    problem = Problem(measure, form, family)
    problem.require_time([size], budget)
    value = family.value(matched)
    point = problem.solve(size, budget.reserving(family.least_work(size)), start=matched)
    best, upper = (point.match, point.upper) if point.upper < value else (matched, value)
    notes = family.notices
    if matched.n_lost and not form.prunes_focal:
        kept = f"{len(scope.focal)} {scope.focal_noun}"
        notes += (f"The frontier is that of the {kept} kept; {matched.n_lost} were dropped.",)
    if form.prunes_focal and best.n_lost > matched.n_lost:
        notes += (
            f"The better sample drops {best.n_lost} focal units, so its estimand is {best.estimand}.",
        )
    return Score(
        measure=measure.label,
        value=value,
        lower=family.checked_bound(point.lower, upper),
        upper=float(upper),
        exact=bool(family.meet(point.lower, upper)),
        size=size,
        size_definition=family.size_definition,
        best=best,
        notes=notes,
        problem=problem,
        time_limit=budget.meter.time_limit,
        work=work,
    )
