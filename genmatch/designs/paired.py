"""The bases of the designs that pair units by a distance."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from genmatch.data.cells import Cells
from genmatch.data.named import is_score, score_of
from genmatch.data.propensity import LOG_ODDS, PROPENSITY
from genmatch.data.sample import Sample, require_no_windows, require_sample
from genmatch.distance.constraints import on_support, pair_table
from genmatch.distance.metric import Metric, MetricWeights
from genmatch.distance.options import Caliper, MatchOptions, PairRules, match_options
from genmatch.distance.problem import Problem
from genmatch.distance.space import Basis, Space
from genmatch.distance.table import OwnDistance, Supplied
from genmatch.results.design import (
    Design,
    in_words,
    named_in_words,
    score_in_words,
    sources_in_words,
)
from genmatch.results.match import FOCAL_NOUNS, Match, announced, with_exact_shares
from genmatch.results.pairing import Pairing, share_out
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.options import as_list
from genmatch_core.storage import Json, jsonable

if TYPE_CHECKING:
    from genmatch.distance.matcher import Matcher

DISTANCES = {
    "mahalanobis": "Mahalanobis distance",
    "cholesky": "Mahalanobis distance (in its Cholesky form)",
    "standardized": "Euclidean distance between standardised covariates",
    "rank": "rank-based Mahalanobis distance",
    "euclidean": "Euclidean distance",
}
SCORES: dict[Hashable, str] = {
    PROPENSITY: "the propensity score",
    LOG_ODDS: "the logit of the propensity score",
}
ORDERS = {
    "closest": "closest pair first",
    "data": "in data order",
    "largest": "those with the largest estimated probability of being in their own group first",
    "optimal": "at the least total distance",
}
NO_REASONS = pd.Series(index=np.arange(0), dtype=object)
ENDS = ["seeker", "partner"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Paired(PairRules, Design):
    """Focal units take their nearest allowed matches."""

    # Why a unit that had allowed matches is dropped.
    shortage: ClassVar[str] = "its possible matches were all taken"

    __eq__ = Design.__eq__

    @cached_property
    def options(self) -> MatchOptions:
        return match_options(vars(self))

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        if self.has_sets:
            require_no_windows(sample)
        warn_if_ties_are_idle(self.options, getattr(self, "tie_tolerance", None))
        problem = Problem(sample, self.options, (), self.matches_on_score, self.table(sample))
        return self.solve(problem)

    def solve(self, problem: Problem) -> Match:
        """Match a sample whose constraints are already worked out."""
        metric = self.metric(problem.sample)
        space = metric.space(problem.cells.first)
        if problem.table is not None:
            space = replace(space, noise=0 * space.noise)  # No rounding of coordinates makes ties.
        matcher = matcher_of(problem, space)
        return self._matched(problem, self.pair(matcher, metric), lambda: matcher)

    def _matched(
        self, problem: Problem, pairing: Pairing, matcher: Callable[[], "Matcher"]
    ) -> Match:
        if not self.has_sets:
            pairing = pairing.tilted(problem.factors, problem.sample.treated)
        pairing = with_exact_shares(pairing, problem.sample, self)
        matched = Match(
            sample=problem.sample,
            design=self,
            unit_weights=pairing.unit_weights,
            reasons=self._reasons(problem, pairing, matcher),
            pairing=pairing,
        )
        return announced(matched)

    def _reasons(
        self, problem: Problem, pairing: Pairing, matcher: Callable[[], "Matcher"]
    ) -> pd.Series:
        """By unit, why it was dropped."""
        lost = problem.sample.to_balance(self.estimand).focal & (pairing.as_seeker == 0)
        dropped = np.flatnonzero(lost | ~problem.constraints.eligible)
        if not len(dropped):
            return NO_REASONS.copy()
        reasons = pd.Series(self.shortage, index=dropped, dtype=object)
        reasons.update(matcher().unmatchable())
        for name, supported in reversed(problem.constraints.supports.items()):
            reasons.loc[np.flatnonzero(~supported)] = f"outside the common support on {name}"
        return reasons

    def pair(self, matcher: "Matcher", metric: Metric) -> Pairing:
        """Who is matched to whom."""
        from genmatch.distance.neighbours.links import PARTNER, SEEKER

        problem = matcher.problem
        radius = metric.tie_radius if problem.options.replace else 0.0
        block = matcher.space.euclidean(radius)
        found = [direction.links(block) for direction in matcher.directions]
        if not problem.options.replace:
            seekers, partners, weights, _ = matcher.assign(block, range(1), found)
            units = Cells.of_single_units(problem.sample.weights)
            return Pairing(units, seekers, partners, weights)
        by_direction = zip(matcher.directions, found, strict=True)
        links = np.concatenate([direction.index.renumbered(own) for direction, own in by_direction])
        seekers, partners = links[:, SEEKER].copy(), links[:, PARTNER].copy()
        weights = share_out(seekers, partners, problem.cells.mass)
        return Pairing(problem.cells, seekers, partners, weights)

    def metric_of(self, sample: Sample, basis: Basis, weights: MetricWeights) -> Metric:
        """A metric that is fitted to the units on the common support."""
        is_limited = self.common_support is not False
        units = on_support(sample, self.options) if is_limited else None
        return Metric.of(sample, basis, weights, getattr(self, "tie_tolerance", None), units)

    def may_reuse(self, pairing: Pairing) -> bool:
        return self.options.replace

    def describe_pairing(self, sample: Sample) -> str:
        """How many matches each unit took, and how."""
        options = self.options
        count = "one match" if options.n_matches == 1 else f"{options.n_matches} matches"
        varies = options.fewest_matches < options.n_matches
        if varies:
            count = f"from {options.min_matches} to {count}"
        sought = f"We sought {count} for each {FOCAL_NOUNS[options.estimand].removesuffix('s')}"
        if options.replace:
            return f"{sought}, with replacement; equally near matches shared the weight."
        if options.n_matches > 1 and (varies or options.order == "largest"):
            sought += ", one in each round"
        order = "in order of date" if sample.windows else ORDERS[options.order]
        return f"{sought}, without replacement, {order}."

    def describe_pairs(self, sample: Sample) -> str:
        return self.describe_pairing(sample) + self.describe_rules(sample)

    def notices(self, matched: Match) -> tuple[str, ...]:
        return score_of(matched.sample).notices if self._fits_score(matched.sample) else ()

    def _fits_score(self, sample: Sample) -> bool:
        """Whether a rule or the order needs a score that the sample lacks."""
        options = self.options
        return sample.propensity is None and (
            options.order == "largest" or any(is_score(sample, name) for name in options.columns)
        )

    def describe_rules(self, sample: Sample) -> str:
        """The constraints as further sentences, if there are any."""
        options, rules = self.options, []
        if exact := as_list(options.exact):
            rules.append(f"agree exactly on {named_in_words(exact, sample)}")
        if differ := as_list(options.differ):
            rules.append(f"differ in {named_in_words(differ, sample)}")
        rules += _calipers(options.caliper, " SD", sample)
        rules += _calipers(options.raw_caliper, "", sample)
        if options.forbidden is not None:
            rules.append("avoid a list of forbidden pairs")
        if options.common_support is not False:
            rules.append("lie on the common support")
        sentences = f" Pairs had to {in_words(rules)}." if rules else ""
        if self._fits_score(sample):
            sentences += (
                " The propensity score came from a logistic regression on the covariates, and was "
                "not part of the distance."
            )
        return sentences

    def to_json(self) -> Json:
        stored = super().to_json()
        if self.forbidden is not None:
            pairs = pair_table(self.forbidden, "forbidden")
            labels = zip(pairs["treated"], pairs["control"], strict=True)
            stored["options"]["forbidden"] = jsonable(list(labels))
        return stored

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        calipers = options.keys() & {"caliper", "raw_caliper"}
        options = options | {name: _widths(options[name]) for name in calipers}
        if options.get("forbidden"):
            options["forbidden"] = _labels(options["forbidden"], sample)
        return cls(**options)


@dataclass(frozen=True, kw_only=True, eq=False)
class OnMetric(Paired):
    """Its distance is a basis with weights on it, or else the user's own."""

    basis: Basis = "mahalanobis"
    metric_weights: MetricWeights = None
    distance: OwnDistance | Supplied | None = None

    def __post_init__(self) -> None:
        if self.distance is not None:
            object.__setattr__(self, "distance", Supplied.of(self.distance))
            if self.basis != "mahalanobis" or self.metric_weights is not None:
                idle = Option("basis" if self.metric_weights is None else "metric_weights")
                raise OptionError(Option("distance"), " takes the place of ", idle, ". Give one.")
        super().__post_init__()

    @property
    def supplied(self) -> Supplied | None:
        return cast(Supplied | None, self.distance)

    def to_json(self) -> Json:
        stored = super().to_json()
        for idle in ("basis", "metric_weights") if self.supplied else ("distance",):
            del stored["options"][idle]
        return stored

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        own = {"distance": Supplied(options["distance"])} if "distance" in options else {}
        return super().from_json(options | own, sample)

    def metric(self, sample: Sample) -> Metric:
        return self.metric_of(sample, self.basis, self.metric_weights)

    def describe_distance(self, sample: Sample) -> str:
        """The columns and the distance, to follow "matching on"."""
        if self.supplied:
            return f"a distance that we supplied, and checked the balance of {sources_in_words(sample)}"
        weighted = "the" if self.metric_weights is None else "a weighted"
        return f"{covariates_in_words(sample)}, by {weighted} {DISTANCES[self.basis]}"


def warn_if_ties_are_idle(options: MatchOptions, tie_tolerance: object) -> None:
    """R's defaults pass a tolerance either way, and the manual has always let them."""
    if tie_tolerance and not options.replace:
        warn(Option("tie_tolerance"), " has no effect with ", Option("replace", False), ".")


def matcher_of(problem: Problem, space: Space) -> "Matcher":
    from genmatch.distance.matcher import Matcher  # It starts numba.

    return Matcher(problem, space)


def covariates_in_words(sample: Sample) -> str:
    """The columns of the distance, for a methods paragraph."""
    covariates = sources_in_words(sample)
    if sample.propensity is None:
        return covariates
    return f"{covariates}, together with a propensity score from {score_in_words(sample, 'them')}"


def _calipers(caliper: Caliper, unit: str, sample: Sample) -> list[str]:
    if caliper is None:
        return []
    given = caliper if isinstance(caliper, Mapping | pd.Series) else {"every covariate": caliper}
    widths = {
        SCORES[name] if is_score(sample, name) else named_in_words([name], sample): width
        for name, width in given.items()
    }
    return [
        f"have the match's {str(name).removeprefix('the ')} minus the focal unit's between "
        f"{in_words(map(_spelled, width))}"
        if isinstance(width, tuple | list)
        else f"differ by at most {_spelled(width)}{unit} on {name}"
        for name, width in widths.items()
    ]


def _spelled(width: object) -> str:
    return f"{width:g}" if isinstance(width, Real) else str(width)


def _widths(stored: Any) -> Any:
    """A stored caliper. JSON holds infinity, like a duration, as text."""
    if isinstance(stored, Mapping):
        return {column: _widths(width) for column, width in stored.items()}
    if isinstance(stored, list):
        return [_widths(end) for end in stored]
    return float(stored) if stored in ("inf", "-inf") else stored


def _labels(pairs: Sequence[Sequence[Hashable]], sample: Sample) -> list[list[Hashable]]:
    """JSON has no tuples or dates, so labels are found again by their JSON form."""
    by_form = {str(jsonable(label)): label for label in sample.data.index}
    return [[by_form.get(str(label), label) for label in pair] for pair in pairs]


@dataclass(frozen=True, kw_only=True, eq=False)
class PairingDesign(OnMetric):
    """A design that chooses among the pairs which calipers, strata and other rules allow.

    A subclass sets `name`, writes `choose` and `describe`, and is given to `register_design`. One
    that never reuses a match declares the field `replace: bool = False`.

    Parameters
    ----------
    estimand, caliper, raw_caliper, exact, differ, forbidden, common_support, seed
        As in `match`.
    basis, metric_weights, distance
        As in `match`; they give each pair's distance.

    Examples
    --------
    >>> import genmatch
    >>> class Nearest2(genmatch.PairingDesign):
    ...     name = "nearest 2"
    ...
    ...     def choose(self, allowed, sample):
    ...         return allowed.sort_values("distance", kind="stable").groupby("seeker").head(2)
    ...
    ...     def describe(self, matched):
    ...         return f"We took two matches each.{self.describe_rules(matched.sample)}"
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> len(Nearest2(exact=["married"]).apply(sample).pairs)
    370
    """

    shortage = "the design chose none of its allowed matches"

    @abstractmethod
    def choose(self, allowed: pd.DataFrame, sample: Sample) -> pd.DataFrame:
        """The rows to keep. A focal unit's matches then share its weight.

        `allowed` has a row per pair: the positions in the sample of the focal `seeker` and of its
        `partner`, and their `distance`. Its order follows `seed`, and not the order of the data.
        """

    def pair(self, matcher: "Matcher", metric: Metric) -> Pairing:
        sample, scale = matcher.problem.sample, metric.scale
        sides = (one.optimal.allowed() for one in matcher.directions if len(one.matchable))
        allowed = pd.concat(sides, ignore_index=True)
        chosen = self.choose(allowed.assign(distance=allowed["distance"] * scale), sample)
        if not (isinstance(chosen, pd.DataFrame) and {*ENDS} <= {*chosen.columns}):
            raise DataError(f"{type(self).__name__}.choose must return rows of its first argument.")
        kept = allowed.merge(chosen := chosen[ENDS].drop_duplicates())
        if not 0 < len(kept) == len(chosen):
            raise DataError(
                f"{type(self).__name__}.choose returned {len(chosen):,} pairs, of which {len(kept):,} "
                "are allowed. It must return at least one, and only allowed ones."
            )
        seekers, partners = kept[ENDS].to_numpy().T.copy()
        weights = share_out(seekers, partners, sample.weights)
        return Pairing(Cells.of_single_units(sample.weights), seekers, partners, weights)
