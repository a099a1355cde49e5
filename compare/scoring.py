"""`score`: how far a matching lies from the best one of its size."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Unpack, cast, overload

import numpy as np
import pandas as pd

from compare import advice
from compare.arms_score import ArmsScore, score_arms
from compare.front_score import FrontScore, front_score
from compare.planting import planted_errors
from compare.plots import plot_score
from fitness import MEASURES, Hellinger, Measure
from fitness.toolkit import Unstored, name_of
from frontier import Curve, FrontierMeasure, compute
from frontier.toolkit import (
    PER_COVARIATE,
    REGISTERED,
    FrontierProblem,
    Geometry,
    MeasureKeywords,
    MeasureLike,
    Point,
    Sizes,
    budget_for,
    frontier_of,
    is_p_value,
    resolve,
)
from genmatch import Front, Match, MatchedArms
from genmatch.toolkit.designs import Matched, as_match
from genmatch.toolkit.presentation import Axes, for_notebook
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget
from genmatch_core.errors import MatchingWarning, OptionError
from genmatch_core.options import forwards_to, require_non_negative, strict
from genmatch_core.progress import showing
from genmatch_core.threads import one_thread

SCORE_WORK = 2.5
# A bracket within this share of the matching's value is narrow enough to judge by.
NARROW = 0.1
# Each size of a score's curve has this share of the score's work.
SHARE_PER_SIZE = 0.1
# Many matchings share the work of this many scores.
N_SOLVED = 8
# Closeness is exact up to this many rows, and beyond that rests on about this many matches.
MOST_MEASURED, N_MEASURED = 50_000, 5_000
AROUND = np.array([1.5, 2, 3, 5])
NO_FRONTIER = "Overlap weights choose their own population, for which there is no frontier."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score:
    """A matching beside the frontier at its own size: lower <= upper <= value.

    Parameters
    ----------
    matched, measure
        What is scored, and on what.
    value
        The matching's own imbalance.
    lower, upper, exact
        A proven bound on any sample of this size, the imbalance of `best`, and whether they meet.
    size, size_definition
        The size at which they are compared, and what it counts.
    best
        The best sample found, which is the matching itself if none is better. It keeps the
        matching's constraints. Of equally balanced weights, it has those nearest to the matching's.
    notes
        How the question was read, where that is not evident.
    related
        For `pvalues`, the score of the second statistic behind it.
    problem
        The measure and the feasible set.
    time_limit, work
        The user's limit, and without one the work allowed, for `larger`, `curve` and `plot`.
    refining
        What makes the refinement, where that is not `genmatch.refine` of `matched`.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> score = compare.score(genmatch.match(sample), "ami")
    >>> score.lower <= score.upper <= score.value
    True
    """

    matched: Match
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
    problem: FrontierProblem
    time_limit: float | None
    work: float
    refining: Callable[[], Match | None] | None = None

    @property
    def gap(self) -> float:
        """How much better `best` is. No sample is better by more than `value − lower`."""
        return self.value - self.upper

    @cached_property
    def verified(self) -> bool:
        """Whether the bracket is narrow enough to judge by: a tenth of `value`, or negligible.

        Bins that tell no samples apart verify nothing.
        """
        family = self.problem.family
        is_narrow = self.upper - self.lower <= max(NARROW * self.value, family.negligible)
        return (self.exact or is_narrow) and family.tells_apart

    @property
    def advice(self) -> str:
        """One sentence on what to do."""
        return advice.advice(self)

    @cached_property
    def offers(self) -> dict[str, Match]:
        """The `matching`, and any `refined`, `best` and `larger` that keep its focal units."""
        refined = self.refining() if self.refining else advice.try_refining(self.matched)
        offers = {"matching": self.matched} | ({"refined": refined} if refined else {})
        if self.problem.form.prunes_focal:
            return offers
        return offers | {"best": self.best, "larger": self.larger}

    @cached_property
    def expected_error(self) -> pd.DataFrame:
        """The offers' `bias`, `se` and `rmse` over planted outcomes, in SDs of their noise."""
        return planted_errors(self.problem.family.scope.covariates, self.offers)

    @property
    def recommended(self) -> Match:
        """The offer to use: the matching, unless another's expected error is 5% less."""
        return self.offers[advice.chosen(self.expected_error)]

    @cached_property
    @one_thread()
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
    @one_thread()
    @showing("Looking for a larger sample")
    def larger(self) -> Match:
        """The largest sample found that is as well balanced, and keeps the constraints."""
        problem, family = self.problem, self.problem.family
        found = self.best
        if not problem.pair_rules:
            budget = Budget.of(self.time_limit, self.work)
            found = family.widest(self.value, self.size, found, budget)
        if (size := family.size_of(found)) <= self.size * (1 + 1e-9):
            return self.matched
        return found if found is self.best else problem.named(found, size, exact=False)

    @property
    def larger_size(self) -> float:
        """The size of `larger`."""
        larger = self.larger
        return self.size if larger is self.matched else self.problem.family.size_of(larger)

    @property
    def size_efficiency(self) -> float:
        """`size / larger_size`."""
        return self.size / self.larger_size

    @property
    def interval_ratio(self) -> float:
        """The standard error with `larger` over the matching's, if equal noise were all that varied.

        That error is √(1/n₁ + 1/n₀), for the groups' effective sizes. Real intervals usually shrink
        less: no choice of matches removes the spread of effects, or extra noise among focal units.
        """
        larger, own = (np.reciprocal(one.effective_sizes) for one in (self.larger, self.matched))
        return float(np.sqrt(larger.sum() / own.sum()))

    @cached_property
    @one_thread()
    def closeness(self) -> pd.Series:
        """For the `matching`, `best` and `larger`: how far the matches lie from those they stand for.

        It is the mean, by weight, of each match's Mahalanobis distance to the nearest focal unit
        that is kept, and so needs no pairs. For ATE the units of both groups are matches. Above
        50,000 rows it is estimated from a fixed draw of about 5,000 matches.
        """
        scope, sample = self.problem.family.scope, self.matched.sample
        geometry, focal = Geometry.plain(sample), scope.covariates.focal
        samples = {"matching": self.matched, "best": self.best, "larger": self.larger}
        is_match = ~focal | focal.all()
        shares = [one.unit_weights / (one.unit_weights @ is_match) for one in samples.values()]
        # Each match is measured with a chance that follows its weight, and then counts inversely.
        n_drawn = N_MEASURED if len(sample) > MOST_MEASURED else 1e300
        chances = np.minimum(n_drawn * np.max(shares, axis=0), 1) * is_match
        used = scope.ranks < chances * len(sample)

        @cache
        def distances(kept_focal: bytes) -> Floats:
            kept, found = np.frombuffer(kept_focal, dtype=bool), np.zeros(len(sample))
            for group in (sample.treated, ~sample.treated):
                seekers, sought = np.flatnonzero(used & group), np.flatnonzero(kept & ~group)
                if len(seekers) and len(sought):
                    found[seekers] = geometry.nearest(seekers, sought)
            return found

        def mean_distance(weights: Floats) -> float:
            to_focal = distances((focal & (weights > 0)).tobytes())
            return float(np.average(to_focal[used], weights=weights[used] / chances[used]))

        return pd.Series({name: mean_distance(one.unit_weights) for name, one in samples.items()})

    @strict
    @showing("Computing the frontier")
    def curve(self, sizes: Sizes = None, time_limit: float | None = None) -> Curve:
        """The frontier on which the matching was scored.

        Parameters
        ----------
        sizes
            By default, all that are cheap, or else some around the matching's own and the knee.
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
        return self._curve(sizes, time_limit, self.size / 2)

    def _curve(self, sizes: Sizes, time_limit: float | None, smallest: float) -> Curve:
        family = self.problem.family
        if sizes is None and family.takes_fractions:
            # The curve builds on that search, and must not depend on which was asked for first.
            _ = self.larger
        time_limit = self.time_limit if time_limit is None else time_limit
        around = None
        if sizes is None and not len(family.sweep()[0]):
            shares = np.minimum(np.append(smallest, self.size * AROUND) / family.largest, 1)
            around = [self.size, family.largest, *map(family.size_at, shares.tolist())]
        budget = budget_for(time_limit, self.work * SHARE_PER_SIZE)
        return Curve(self.problem, sizes, time_limit, budget, around)

    @strict
    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        beside: Mapping[str, Matched] | None = None,
        time_limit: float | None = None,
    ) -> "Axes":
        """Draw the frontier near the matching, with the path from plain matching to the refined one.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on; by default new ones.
        beside
            Other matchings of the sample to draw, by their labels.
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
        return plot_score(self, ax, beside or {}, time_limit)

    def _repr_html_(self) -> str:
        rows = {one.measure: advice.in_figures(one) for one in (self, *self.related)}
        said = "\n".join([self.advice, f"Size is the {self.size_definition}.", *self.notes])
        return for_notebook(said, pd.DataFrame.from_dict(rows, "index"))

    def __repr__(self) -> str:
        brackets = (one._bracket() for one in (self, *self.related))
        return "\n".join([*brackets, *self.notes, advice.trade_off(self), self.advice])

    def _bracket(self) -> str:
        value, best, gap, size = advice.in_figures(self).values()
        return (
            f"{self.measure} {value}; the best possible is {best} (gap {gap}) at size {size}, the "
            f"{self.size_definition}"
        )


class ScoreKeywords(MeasureKeywords, total=False):
    time_limit: float | None


@overload
def score(
    matched: Matched, measure: MeasureLike | None = ..., **options: Unpack[ScoreKeywords]
) -> Score: ...
@overload
def score(
    matched: Front, measure: MeasureLike | None = ..., **options: Unpack[ScoreKeywords]
) -> FrontScore: ...
@overload
def score(
    matched: MatchedArms, measure: MeasureLike | None = ..., **options: Unpack[ScoreKeywords]
) -> ArmsScore: ...
@forwards_to(compute)
@showing("Scoring")
def score(
    matched: Matched | Front | MatchedArms,
    measure: MeasureLike | None = None,
    **options: Unpack[ScoreKeywords],
) -> Score | FrontScore | ArmsScore:
    """Compare a matching with the frontier, over a feasible set that contains it.

    Parameters
    ----------
    matched
        Any `Match`, or a search's result. A `genmatch.Front` gives a `FrontScore`, and matched
        arms an `ArmsScore`.
    measure
        A frontier measure. By default it is the one that was optimised, and else `smd`.
    time_limit
        Seconds, after which the bracket reached is returned. By default the solvers count their
        work instead, and the score does not depend on the machine.
    bins, distance, metric_weights, covariance
        As in `frontier.compute`. Without them, `pair_distance` takes any that the matching was given.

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
    if isinstance(matched, MatchedArms):
        return score_arms(matched, measure, SCORE_WORK, **options)
    if isinstance(matched, Front):
        with warnings.catch_warnings(action="ignore", category=MatchingWarning):
            matches = [design.apply(matched.sample) for design in matched.designs]
        return front_score(matched, score_each(matches, measure, SCORE_WORK, **options))
    return score_within(as_match(matched), measure, SCORE_WORK, **options)


@one_thread()
@showing("Scoring")
def score_within(
    matched: Match,
    measure: MeasureLike | None,
    work: float,
    time_limit: float | None = None,
    **options: object,
) -> Score:
    """`score`, with another amount of work for its default budget."""
    if matched.design.is_for_overlap:
        raise OptionError(NO_FRONTIER)
    budget = Budget.of(time_limit, work)
    measures, notes = _measures_to_score(matched, measure)
    own, is_plain = matched.design.origin.supplied, all(one is None for one in options.values())
    if own and is_plain and measure == "pair_distance":
        options["distance"] = None if own.given is None else own  # A record does not hold it.
        which = "your own" if options["distance"] else "the Mahalanobis"
        notes.append(f"Pairs are measured by {which} distance.")
    scores = []
    for position, one in enumerate(measures):
        share = budget.share(1 / (len(measures) - position))
        scores.append(_score(matched, resolve(one, **options), share, work / len(measures)))
    first, *others = scores
    return replace(first, notes=(*notes, *first.notes), related=tuple(others))


def score_each(
    matches: Sequence[Match],
    measure: MeasureLike | None,
    work: float,
    time_limit: float | None = None,
    **options: object,
) -> list[Score]:
    """Matchings under the same options. Where one frontier holds them all, it is traced once."""

    def score(matched: Match, share: float) -> Score:
        # The limit applies once to a score, and once more to its larger size.
        seconds = time_limit and time_limit * share / 2
        return score_within(matched, measure, work * min(share * N_SOLVED, 1), seconds, **options)

    if time_limit is not None:
        require_non_negative("time_limit", time_limit)
    last = score(matches[-1], 1 / N_SOLVED)
    if not all(map(_serves_all, shared := [last, *last.related])):
        return [*(score(matched, 1 / len(matches)) for matched in matches[:-1]), last]
    seconds = time_limit and time_limit * 0.8 / len(shared)
    found = [_on_its_frontier(one, matches, Budget.of(seconds, work)) for one in shared]
    return [replace(one, related=tuple(others)) for one, *others in zip(*found, strict=True)]


def _serves_all(score: Score) -> bool:
    """With replacement all matchings keep the same focal units, so all are weights on the others."""
    options, problem, family = score.matched.design.options, score.problem, score.problem.family
    has_one_target = options.replace and options.estimand != "ATE"
    follows_matching = problem.pair_rules or family.keeps_pairs or family.counts_own_weights
    return has_one_target and family.takes_fractions and not follows_matching


def _on_its_frontier(score: Score, matches: Sequence[Match], budget: Budget) -> list[Score]:
    """They have no work of their own, so `larger` too is read from the traced path."""
    problem, sizes = score.problem, list(map(score.problem.family.size_of, matches))
    problem.trace(min(sizes), budget)
    return [
        _beside(matched, problem, size, problem.on_path(size), score.notes, None, 0.0)
        for matched, size in zip(matches, sizes, strict=True)
    ]


def _measures_to_score(
    matched: Match, measure: MeasureLike | None
) -> tuple[list[MeasureLike], list[str]]:
    notes, design, own = [], matched.design, matched.design.optimised
    can_be_scored = frontier_of(own) or is_p_value(own)
    if own is not None and can_be_scored and measure in (None, name_of(own)):
        measure = cast(MeasureLike, own)
    elif measure is None and (solved := design.frontier_measure) and solved[0] in REGISTERED:
        measure = resolve(solved[0], **solved[1])
    elif measure is None:
        measure = "smd"
        if own is None:
            cause = "No built-in measure was optimised"
        elif isinstance(own, Unstored):
            cause = f"{own.name} was not stored with the matching"
        else:
            cause = f"{name_of(own)} has no frontier"
        notes.append(f"{cause}, so {measure} is scored.")
    if isinstance(measure, str):
        measure = MEASURES.get(measure, measure)
    if isinstance(measure, Measure) and is_p_value(measure):
        names = " and ".join(one.name for one in measure.behind)
        notes.append(f"P-values have no frontier, so what lies behind them is scored: {names}.")
        return list(measure.behind), notes
    if type(measure) is Hellinger and measure.bandwidth == "refit":
        measure = replace(measure, bandwidth="fixed")
        notes.append("A refitted bandwidth has no frontier, so the fixed one is scored.")
    return [measure], notes


def _refined(matched: Match, problem: FrontierProblem) -> Match:
    """The matching's refinement on the scored measure, if it has one in the same feasible set."""
    measure, family = problem.measure, problem.family
    if not (measure.fitness and measure.name in PER_COVARIATE):
        return matched
    if (refined := advice.try_refining(matched, measure.fitness(**vars(measure)), False)) is None:
        return matched
    if family.scope.estimand != "ATE":
        # Summed over other pairs, the focal units' weights differ in their last digit.
        focal = family.scope.covariates.focal
        weights = np.where(focal, matched.unit_weights, refined.unit_weights)
        refined = replace(refined, unit_weights=weights)
    _, form, size = measure.feasible_set(refined)
    is_same_set = form is problem.form and size == family.size_of(matched)
    return refined if family.takes_fractions or is_same_set else matched


def _rules_beyond(problem: FrontierProblem, matched: Match) -> tuple[str, ...]:
    """The matching's constraints that a better sample in the feasible set might break."""
    rules, design = matched.design.options.of_single_pairs, matched.design.origin
    rules = () if problem.family.keeps_pairs else rules
    measured_by = getattr(problem.measure, "distance", None)
    rules += ("distance",) * bool(design.supplied and design.supplied is not measured_by)
    rules += ("onset",) * bool(matched.sample.windows)
    # A sample that is better on the tolerance's own measure is within a single tolerance too.
    is_own = design.frontier_measure == (problem.measure.name, vars(problem.measure))
    if design.tolerance is not None and not (is_own and isinstance(design.tolerance, float)):
        rules += ("at_most",)
    return (*rules, "sample_weights") if problem.ignores_own_weights else rules


def _score(matched: Match, measure: FrontierMeasure, budget: Budget, work: float) -> Score:
    scope, form, size = measure.feasible_set(matched)
    family = measure.family(scope, form)
    size = family.size_of(matched) if family.takes_fractions else min(size, family.largest)
    problem = FrontierProblem(measure, form, family)
    problem = replace(problem, pair_rules=_rules_beyond(problem, matched))
    problem.require_time([size], budget)
    # Under rules for pairs the solver gives only the bound, and refining takes the rest of the time.
    share = budget.reserving(family.least_work(size)).share(0.5 if problem.pair_rules else 1)
    point, notes = problem.solve(size, share, start=matched), family.notices
    if problem.pair_rules:
        best = matched if budget.is_timed else _refined(matched, problem)
        point = Point(point.lower, family.value(best), best)
        notes += (
            f"The frontier cannot keep to {advice.rules_of(problem)}. Its bound still "
            "holds, but may be out of reach, and the best sample is only the matching or its refinement.",
        )
    if scope.estimand == "ATE" and not form.prunes_focal:
        notes += ("Each group is set against the whole sample, and the worse of the two counts.",)
    if matched.n_lost and not form.prunes_focal:
        kept = f"{len(scope.focal)} {scope.focal_noun}"
        notes += (f"The frontier is that of the {kept} kept; {matched.n_lost} were dropped.",)
    score = _beside(matched, problem, size, point, notes, budget.meter.time_limit, work)
    if form.prunes_focal and (best := score.best).n_lost > matched.n_lost:
        lost = f"drops {best.n_lost} focal units, so its estimand is {best.estimand}"
        return replace(score, notes=(*notes, f"The better sample {lost}."))
    return score


def _beside(
    matched: Match,
    problem: FrontierProblem,
    size: float,
    point: Point,
    notes: tuple[str, ...],
    time_limit: float | None,
    work: float,
) -> Score:
    family, value = problem.family, problem.family.value(matched)
    is_best = family.meet(point.upper, value)
    best, upper = (matched, value) if is_best else (point.match, point.upper)
    return Score(
        matched=matched,
        measure=problem.measure.label,
        value=value,
        lower=family.checked_bound(point.lower, upper),
        upper=float(upper),
        exact=bool(family.meet(point.lower, upper)),
        size=size,
        size_definition=family.size_definition,
        best=best,
        notes=notes,
        problem=problem,
        time_limit=time_limit,
        work=work,
    )
