"""`Arms`: a treatment with several levels, and the matching of each to one target."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar, Unpack, cast

import numpy as np
import pandas as pd

from fitness.toolkit import FitnessLike
from genmatch.arms.matched import MatchedArms
from genmatch.arms.target import ArmSample, in_arm, losses
from genmatch.data.columns import ArrowStream, own_frame
from genmatch.data.derived import require_whole_pool
from genmatch.data.encoding import variables_of
from genmatch.data.kinds import read_column, read_levels
from genmatch.data.missing import DROP_OR_FILL, refuse_missing
from genmatch.data.propensity import PROPENSITY, Model, score_column
from genmatch.data.sample import CohortKeywords, Sample, covariate_items
from genmatch.data.treatment import spelling
from genmatch.designs.nearest import Nearest, NearestKeywords, match
from genmatch.designs.paired import NO_REASONS
from genmatch.distance.options import MatchKeywords, MatchOptions, match_options
from genmatch.evolution.genetic import SearchResult, search
from genmatch.evolution.options import SearchKeywords
from genmatch.evolution.race import Observer
from genmatch.results.characteristics import smd_scales
from genmatch.results.design import Design
from genmatch.results.match import Match, as_match, counted
from genmatch_core.arrays import Flags, Ints
from genmatch_core.errors import (
    ConcernWarning,
    DataError,
    MatchingWarning,
    Option,
    OptionError,
    listing,
    suggestion,
    warn,
)
from genmatch_core.options import as_list, forwards_to, strict
from genmatch_core.progress import showing

Result = TypeVar("Result", Match, SearchResult)
# A search with this time limit scores its first generation, and stops.
NO_TIME = 1e-9
MOST_ARMS, FEWEST_UNITS = 20, 5


class ArmSearchKeywords(SearchKeywords, total=False):
    progress: bool | Observer | None
    seed: int


class Arms:
    """Units in two or more arms, each of which is to be matched to one target.

    Parameters
    ----------
    data, covariates, balance, missing, sample_weights, require, cluster, survey_strata, labels
        As in `Sample`.
    treatment
        The column whose levels are the arms. A category keeps its order; others are sorted.
    focal
        The level whose units are the target. By default the target is everybody.
    propensity
        As in `Sample`. Each arm has its own score, which tells it from the rest of the target.

    Attributes
    ----------
    levels, focal
        The arms in order, and the focal one as the data spell it, or None.
    notices
        What was unusual in the data.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    >>> genmatch.Arms(data, "arm", ["age", "educ"], focal=2)
    Arms(0: 260, 1: 150, 2: 35; the target is the arm 2; covariates 'age', 'educ')
    """

    @forwards_to(Sample.__init__)
    def __init__(
        self,
        data: pd.DataFrame | ArrowStream,
        treatment: Hashable,
        covariates: Iterable[Hashable],
        *,
        focal: Hashable = None,
        **options: Unpack[CohortKeywords],
    ) -> None:
        data, covariates = own_frame(data), as_list(covariates)
        balance = options["balance"] = as_list(options.get("balance"))
        model = None if (propensity := options.pop("propensity", None)) is False else propensity
        levels, codes = read_arms(data, treatment)
        at = None if focal is None else position_of(focal, levels, treatment)
        require_sizes(codes, levels, treatment, "rows")
        if model is not None and PROPENSITY in balance:
            fault = " cannot name the propensity score, as each arm has its own."
            raise OptionError(Option("balance"), fault)
        if score_column(model):
            column = Option("propensity", model)
            raise OptionError(column, " is one column, and each arm needs a score of its own.")
        # `Sample`'s own errors about missing values would speak of two groups.
        matched_on, extra = covariate_items(data, covariates, balance, model)
        names = variables_of(matched_on + extra)
        unknown = {name: read_column(data, name).unknown for name in names}
        if (policy := options.get("missing", "raise")) == "raise":
            refuse_missing(unknown, None, DROP_OR_FILL)
        elif policy == "drop":
            is_complete = ~np.any(list(unknown.values()), axis=0)
            require_sizes(codes[is_complete], levels, treatment, "complete rows")
        # Any split in two lets one sample check and encode all arms.
        split = data.copy(deep=False)
        split[treatment] = np.where(codes < 0, np.nan, codes == (at or 0))
        self._whole = whole = Sample(split, treatment, covariates, treated=1, **options)
        whole._set(_data=data)
        require_whole_pool(whole, "effects of arms")
        self.treatment, self.levels = treatment, tuple(levels.tolist())
        self.focal: Hashable = None if at is None else self.levels[at]
        self._row_codes: Ints = codes
        self._codes: Ints = codes[whole.rows]
        require_sizes(self._codes, levels, treatment, "complete rows")
        self._target: Flags = np.ones(len(whole), dtype=bool) if at is None else whole.treated
        self._parts = dict(self._split(model))
        of_scores = [
            in_arm(level, notice)
            for level, part in self._parts.items()
            for notice in part.notices
            if notice not in whole.notices
        ]
        self.notices = (*whole.notices, *of_scores)
        for notice in of_scores:
            warn(notice)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{level!r}: {self._in(level).sum()}" for level in self.levels)
        return (
            f"Arms({sizes}; the target is {self.target}; "
            f"covariates {listing(self._whole.covariates.names, 12)})"
        )

    @property
    def target(self) -> str:
        """Whom every arm is matched to, in words."""
        return "everybody" if self.focal is None else f"the arm {self.focal!r}"

    @forwards_to(match)
    @showing("Matching")
    def match(self, **options: Unpack[NearestKeywords]) -> MatchedArms:
        """Give each unit of the target its nearest units in every arm but its own.

        Parameters
        ----------
        basis, metric_weights, distance, tie_tolerance, n_matches, order, caliper, raw_caliper, exact
            As in `genmatch.match`, for every arm.
        min_matches, differ, forbidden, common_support, seed
            The same.
        replace
            The same. `False` needs a focal arm.
        estimand
            Refused, as `focal` decides it.

        Returns
        -------
        MatchedArms
            Weights under which every arm stands for the same units.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> genmatch.Arms(data, "arm", ["age", "educ"]).match(n_matches=2).estimand
        'ATE'
        """
        self._rules(options)
        return self.apply(Nearest(**options))

    @strict
    @showing("Matching")
    def apply(self, design: Design) -> MatchedArms:
        """Match every arm to the target by any design that makes pairs or sets.

        Parameters
        ----------
        design
            A matching's `design`, or one of your own, for ATT: the target's units are its treated.
            Unless it reuses matches or forms sets, it needs a focal arm.

        Returns
        -------
        MatchedArms
            Weights under which every arm stands for the same units.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> design = genmatch.match_full(genmatch.Sample(data, "treat", ["age", "educ"])).design
        >>> genmatch.Arms(data, "arm", ["age", "educ"]).apply(design).estimand
        'ATE'
        """
        if not isinstance(design, Design):
            raise OptionError(f"Expected a design, such as a Match's .design, not {design!r:.60}.")
        self._require_fit(design.options)
        matches = self._each(lambda _, part: design.apply(part), NO_REASONS)
        if any(matched.pairing is None for matched in matches.values()):
            fault = " gives only weights, and arms need pairs or sets."
            raise OptionError(Option("design", design.name), fault)
        return self._settled(matches, NO_REASONS.copy(), {})

    @forwards_to(search)
    def search(
        self, fitness: FitnessLike = "smd", **options: Unpack[ArmSearchKeywords]
    ) -> MatchedArms:
        """Search, for each arm, for the metric whose matching balances it best with the target.

        Parameters
        ----------
        fitness, basis, full_matrix, tie_tolerance, population, search_rows, restarts
            As in `genmatch.search`.
        n_jobs, device, progress
            As in `genmatch.search`.
        max_evaluations, stall, time_limit
            The same, for each arm. After Ctrl-C, the arms that remain get one generation.
        n_matches, min_matches, replace, order, caliper, raw_caliper, exact, differ, forbidden
            As in `match`.
        common_support, seed
            The same.
        estimand
            Refused, as `focal` decides it.

        Returns
        -------
        MatchedArms
            The best matching of each arm, with its search in `searches`.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> list(genmatch.Arms(data, "arm", ["age", "educ"]).search(max_evaluations=64).searches)
        [0, 1, 2]
        """
        rules, withdrawn = self._rules(options), NO_REASONS.copy()
        if len(self._parts) > 1:
            # Whom the rules leave without a match does not depend on the metric.
            plain = Nearest(**vars(replace(rules, replace=True, order="closest")))
            withdrawn = losses(self._each(lambda _, part: plain.apply(part), withdrawn))
            self._require_target(withdrawn)

        def search_one(_: Hashable, part: Sample) -> SearchResult:
            result = search(part, fitness, **options)
            if result.stop_reason == "interrupted":
                options["time_limit"] = NO_TIME
            return result

        searches = self._each(search_one, withdrawn)
        matches = {level: result.match for level, result in searches.items()}
        matched = self._settled(matches, withdrawn, searches)
        for concern in matched.concerns:
            warn(concern, category=ConcernWarning)
        return matched

    def _in(self, level: Hashable) -> Flags:
        return np.asarray(self._codes == self.levels.index(level))

    def _split(self, model: Model | None) -> Iterator[tuple[Hashable, ArmSample]]:
        """Each arm, with the units of the target that are not in it and so need a match."""
        whole, groups = self._whole, [self._in(level) for level in self.levels]
        # All arms share the SMD's denominators.
        sd = partial(smd_scales, whole.balance.values, whole.weights, groups)
        scales = {"focal_sd": sd(self._target), "pooled_sd": sd(None)}
        for level, own in zip(self.levels, groups, strict=True):
            if level != self.focal:
                units = np.flatnonzero(self._target | own)
                part = ArmSample(whole, units, ~own[units], scales)
                quietly = warnings.catch_warnings(action="ignore", category=MatchingWarning)
                with _naming(level), quietly:
                    part = part if model is None else part.with_propensity(model)
                yield level, part

    def _rules(self, given: MatchKeywords) -> MatchOptions:
        """Check the options, and list any iterator among them, which the first arm would spend."""
        options = cast(MutableMapping[str, object], given)
        options.update(
            {name: list(one) for name, one in options.items() if isinstance(one, Iterator)}
        )
        rules = match_options(options)
        self._require_fit(rules, names_estimand="estimand" in options)
        return rules

    def _require_fit(self, rules: MatchOptions, names_estimand: bool = False) -> None:
        if names_estimand or rules.estimand != "ATT":
            raise OptionError(
                Option("estimand"), " does not apply to arms. The target is everybody, or the arm "
                "that ", Option("focal"), " names.",
            )  # fmt: skip
        if not rules.replace and self.focal is None:
            raise OptionError(
                Option("replace", False), " needs ", Option("focal"), ": an arm cannot stand for "
                "everybody unless its units are used repeatedly.",
            )  # fmt: skip

    def _each(
        self, step: Callable[[Hashable, Sample], Result], withdrawn: pd.Series
    ) -> dict[Hashable, Result]:
        """Each arm's step. Its losses and concerns are left to be said of the whole target."""
        flags, found = np.isin(np.arange(len(self._whole)), withdrawn.index), {}
        for level, part in self._parts.items():
            with _naming(level), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", MatchingWarning)
                found[level] = step(level, part.withdrawing(flags))
            matched = as_match(found[level])
            for one in caught:
                text = str(one.message)
                if text not in matched.notices and text not in matched.concerns:
                    warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
            # The matcher cannot know why a withdrawn unit has no match.
            reasons = matched.reasons
            reasons.update(withdrawn.reindex(part.units[reasons.index]).set_axis(reasons.index))
        return found

    def _settled(
        self,
        matches: dict[Hashable, Match],
        withdrawn: pd.Series,
        searches: dict[Hashable, SearchResult],
    ) -> MatchedArms:
        """Match again, without the units that any arm lost, until all arms have the same target."""
        designs = {level: matched.design for level, matched in matches.items()}
        while not (matched := MatchedArms(self, matches, withdrawn, searches))._agrees:
            if len(matched.reasons) == len(withdrawn):
                raise OptionError(
                    "The arms lose different units of the target, and this design cannot leave a "
                    "given unit out. Choose one that keeps them all, or a genmatch.PairingDesign."
                )
            withdrawn = matched.reasons
            self._require_target(withdrawn)
            matches = self._each(lambda level, part: designs[level].apply(part), withdrawn)
        if not matched._kept[self._target].all():
            warn(matched.notices[-1])
        return matched

    def _require_target(self, withdrawn: pd.Series) -> None:
        left = np.delete(self._codes, np.union1d(withdrawn.index, np.flatnonzero(~self._target)))
        # With everybody as the target, an arm's matching needs a unit from outside that arm.
        if len(np.unique(left)) < (2 if self.focal is None else 1):
            raise DataError(
                f"{'Too few units' if len(left) else 'No unit'} of the target can be matched in "
                f"every arm: {counted(withdrawn)}. Loosen the constraints."
            )


@contextmanager
def _naming(level: Hashable) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(in_arm(level, ""), error) from error


def read_arms(data: pd.DataFrame, treatment: Hashable) -> tuple[pd.Index, Ints]:
    """The levels in order, and each row's position among them, or −1 if it has no arm."""
    column = read_levels(data, treatment).values
    arms = pd.Categorical(column)
    blanks = [level for level in arms.categories if not str(level).strip()]
    arms = arms.remove_categories(blanks) if blanks else arms
    levels = arms.categories
    if len(levels) < 2:
        raise DataError(
            f"The treatment {treatment!r} needs at least two levels, but has {len(levels)}"
            + (f": {listing(levels)}." if len(levels) else ".")
        )
    if not isinstance(column.dtype, pd.CategoricalDtype):
        if len(levels) > MOST_ARMS:
            raise DataError(
                f"The treatment {treatment!r} has {len(levels):,} distinct values, and each would be "
                f"an arm. Cut it into at most {MOST_ARMS} groups first."
            )
        if (alike := levels.map(spelling).duplicated(keep=False)).any():
            raise DataError(
                f"The treatment {treatment!r} has the levels {listing(levels[alike])}, which differ "
                "only in spelling. Give each arm one spelling."
            )
    return levels, arms.codes.astype(np.int64)


def position_of(focal: Hashable, levels: pd.Index, treatment: Hashable) -> int:
    if not pd.api.types.is_hashable(focal):
        raise OptionError(Option("focal"), f" must be one level, not a {type(focal).__name__}.")
    found = [at for at, level in enumerate(levels) if level == focal]
    found = found or [at for at, level in enumerate(levels) if spelling(level) == spelling(focal)]
    if len(found) != 1:
        offer = suggestion(focal, levels)
        raise OptionError(Option("focal", focal), f" is not a level of {treatment!r}. {offer}")
    return found[0]


def require_sizes(codes: Ints, levels: pd.Index, treatment: Hashable, noun: str) -> None:
    """Refuse an arm that is empty, or too small to stand for anybody."""
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    if (small := counts < FEWEST_UNITS).any():
        way_out = "Join it to another arm, or leave its rows out."
        if noun != "rows":
            way_out = "Fill in its missing values, or leave its rows out."
        elif not counts[small][0]:
            way_out = "Remove the level, as with .cat.remove_unused_categories()."
        raise DataError(
            f"The arm {listing(levels[small][:1])} of {treatment!r} has {counts[small][0] or 'no'} "
            f"{noun}, and each arm needs at least {FEWEST_UNITS}. {way_out}"
        )
