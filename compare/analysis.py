"""A study's matchings and what is asked of them: all that its sections are written from."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

import pandas as pd

from compare.arms_score import score_arms
from compare.scoring import Score, score_within
from fitness import SMD
from genmatch import Effect, Match, MatchedArms, Sample, SearchResult, Sensitivity
from genmatch.toolkit.analysis import EstimateOptions, MatchedGroups, Outcomes, groups_of
from genmatch.toolkit.data import Source
from genmatch.toolkit.designs import Matched, as_match, unrefined
from genmatch_core.errors import Advice, Option, OptionError
from genmatch_core.storage import Json

SCORE_WORK = 1.2
# The further scores on distances need every unit's neighbours, so larger samples go without.
MOST_FOR_DISTANCES = 50_000
# The options of `estimate` that survival, event studies and negative controls take too.
SHARED_OPTIONS = ("bias_adjust", "level", "seed")
TIMES = ("time", "event", "horizon", "competing", "entry")
Matching = Match | MatchedArms


@dataclass(frozen=True, kw_only=True, eq=False)
class Question:
    """What to estimate. `outcome` is the only one of the `outcomes`, if that is a column."""

    outcomes: Mapping[Hashable, Source] = field(default_factory=dict)
    outcome: Hashable = None
    by: Sequence[Source] = ()
    time: Source = None
    event: Source = None
    horizon: float | timedelta | None = None
    competing: Source = None
    entry: Source = None
    leads: Any = None
    gammas: Sequence[float] = ()
    negative_controls: Outcomes = None
    options: Json = field(default_factory=dict)

    @property
    def subgroups(self) -> Any:
        """`by`, as the estimators take it."""
        return self.by[0] if len(self.by) == 1 else list(self.by) or None

    @property
    def times(self) -> Json:
        return {name: getattr(self, name) for name in TIMES}

    @property
    def settings(self) -> EstimateOptions:
        return EstimateOptions(**self.options)

    @property
    def shared(self) -> Json:
        return {name: getattr(self.settings, name) for name in SHARED_OPTIONS}

    def require_needs(self, sample: Sample) -> None:
        """Refuse an option that lacks another."""
        if self.leads is not None and not (sample.exact and self.outcomes):
            raise OptionError(Option("leads"), " needs a panel, and an ", Option("outcome"), ".")
        if sample.exact and (self.options.keys() - SHARED_OPTIONS or len(self.outcomes) > 1):
            allowed = Advice.joined(map(Option, SHARED_OPTIONS), ", ")
            raise OptionError("A panel takes one outcome, and of its options only ", allowed, ".")
        if sample.timing and self.negative_controls is not None:
            raise OptionError(Option("negative_controls"), " needs treatment at one point in time.")
        given = [name for name, value in self.times.items() if value is not None]
        given += [*self.options, *["by"] * bool(self.by), *["outcome"] * bool(self.outcomes)]
        needs = dict.fromkeys(self.times, "event" if sample.windows else "time") | {"time": "event"}
        if self.event is not None:
            needs |= dict.fromkeys(("by", *SHARED_OPTIONS), "event")
        for name in given:
            if (needed := needs.get(name, "outcome")) not in given:
                raise OptionError(Option(name), " needs ", Option(needed), ".")


@dataclass(frozen=True, eq=False)
class Analysis:
    """Matchings of two groups or of arms, one for each imputation. The first is the one described.

    Each of the `results` is a matching, or a search's result.
    """

    results: Sequence[Any]
    question: Question = field(default_factory=Question)
    extra: tuple[Hashable, ...] = ()  # Columns and terms that join the balance table and Table 1
    before_refining: Matched | MatchedArms | None = None  # What the first was refined from
    recorded_start: Json | None = None  # A record's score of that, if it cannot be made again
    is_hurried: bool = False  # The user has pressed Ctrl-C, so the slow steps are left out.
    is_scored: bool = True  # Against the frontier and the baselines
    effects: list[Effect] = field(default_factory=list)  # The outcomes' so far
    bounds: dict[str, Sensitivity] = field(default_factory=dict)  # By their subject in words

    @cached_property
    def matchings(self) -> list[Matching]:
        return list(map(matching_of, self.results))

    @property
    def matched(self) -> Matching:
        return self.matchings[0]

    @property
    def pooled(self) -> Any:
        """The matchings, as the estimators take them."""
        return self.matchings if self.is_imputed else self.matched

    @property
    def is_imputed(self) -> bool:
        return len(self.results) > 1

    @cached_property
    def groups(self) -> MatchedGroups:
        return groups_of(self.matched)

    @property
    def has_arms(self) -> bool:
        return self.groups.has_arms

    @property
    def sample(self) -> Sample:
        return self.groups.sample

    @property
    def matches(self) -> Mapping[Hashable, Match]:
        """The matching of each arm; or of two groups, under None."""
        matched = self.matched
        return matched.matches if isinstance(matched, MatchedArms) else {None: matched}

    @property
    def searches(self) -> Mapping[Hashable, SearchResult]:
        return searches_of(self.before_refining or self.results[0])

    @cached_property
    def start(self) -> Match | None:
        """The matching of two groups before it was refined."""
        if isinstance(self.matched, MatchedArms):
            return None
        start = matching_of(self.before_refining or self.matched)
        return unrefined(self.matched) if start is self.matched else as_match(start)  # type: ignore[arg-type]

    def tabulated(self, table: Callable[..., pd.DataFrame]) -> list[pd.DataFrame]:
        """Each imputation's balance or Table 1, with the SMDs that were optimised."""
        optimised = self.groups.design.optimised
        denominator = optimised.denominator if isinstance(optimised, SMD) else "focal"
        return [table(one, extra=self.extra, denominator=denominator) for one in self.matchings]

    @cached_property
    def balances(self) -> list[pd.DataFrame]:
        return self.tabulated(type(self.matched).balance)

    @cached_property
    def scores(self) -> dict[Hashable, list[Score]]:
        """For each of `matches`, its scores, first on the measure optimised."""
        matched = self.matched
        if isinstance(matched, MatchedArms):
            arms = score_arms(matched, None, SCORE_WORK)
            return {arm: [one, *one.related] for arm, one in arms.scores.items()}
        first = self.score(matched)
        scores = [first, *first.related]
        has_pairs = matched.pairing is not None and not matched.design.has_sets
        for name in ("ami", "pair_distance") if has_pairs else ("ami",):
            is_new = all(one.measure != name for one in scores)
            if is_new and len(matched.sample) <= MOST_FOR_DISTANCES:
                scores.append(self.score(matched, name))
        return {None: scores}

    @staticmethod
    def score(matched: Match, measure: Any = None) -> Score:
        return score_within(matched, measure, SCORE_WORK)


def matching_of(result: Matched | MatchedArms) -> Matching:
    return result if isinstance(result, MatchedArms) else as_match(result)


def searches_of(result: Matched | MatchedArms) -> Mapping[Hashable, SearchResult]:
    """The search for each arm; or for two groups, under None."""
    if isinstance(result, MatchedArms):
        return result.searches
    return {None: result} if isinstance(result, SearchResult) else {}
