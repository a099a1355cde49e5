"""`MatchedGroups`: a matching as every estimate sees it, whatever its design and number of arms."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np

from genmatch.data.cells import Cells, number_distinct
from genmatch.data.encoding import Columns
from genmatch.data.imputations import require_same
from genmatch.data.sample import Sample
from genmatch.data.timing import FIRST, LAST, Cohort
from genmatch.results.design import Design
from genmatch.results.match import Match, Matched, as_match
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, MatchingError, OptionError

Found = TypeVar("Found")


@dataclass(frozen=True, kw_only=True, eq=False)
class MatchedGroups:
    """Groups that are each weighted to stand for one target. An estimand only sets the target.

    Of two groups the controls come first. The `estimand` begins with FS once units are lost.
    """

    sample: Sample
    design: Design
    levels: tuple[Hashable, ...]
    codes: Ints  # Each unit's position in `levels`
    focal: Flags  # The units whose effect was asked for, matched or not
    target: Floats  # The weights of those that remain
    weights: Floats  # Each unit's weight in its own group
    pairing: Pairing | None  # From the target's units to their matches in every other group
    estimand: str
    concerns: tuple[str, ...] = ()
    match: Match | None = None  # None for arms

    @classmethod
    def of(cls, matched: Match, concerns: tuple[str, ...] = ()) -> Self:
        sample, pairing = matched.sample, matched.pairing
        focal = sample.to_balance(matched.requested_estimand).focal
        is_both = focal.all() and pairing is not None
        target = pairing.as_seeker if pairing and is_both else matched.unit_weights * focal
        if matched.design.is_for_overlap:
            # Unlike e (1 − e), its stand-in (treated − e)² has no first-order error from the score's.
            shares = target / np.bincount(sample.treated, target)[sample.treated * 1]
            target = shares**2 / sample.weights
        return cls(
            sample=sample,
            design=matched.design,
            levels=("control", "treated"),
            codes=sample.treated.astype(np.int64),
            focal=focal,
            target=target,
            weights=matched.unit_weights,
            pairing=pairing,
            estimand=matched.estimand,
            concerns=concerns,
            match=matched,
        )

    @property
    def has_arms(self) -> bool:
        return self.match is None

    @cached_property
    def restarts(self) -> list[Self]:
        """The matchings of two groups that the search's other restarts lead to."""
        others = []
        for design in self.design.restarts:
            with suppress(DataError, OptionError), warnings.catch_warnings(action="ignore"):
                others += [self.of(design.apply(self.match.sample))] if self.match else []
        return others

    @cached_property
    def members(self) -> Flags:
        """A row per group, which marks its units."""
        return np.asarray(self.codes == np.arange(len(self.levels))[:, None])

    @cached_property
    def shares(self) -> Floats:
        """A row per group, in which its weights add up to 1."""
        weights = self.weights * self.members
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def supplying(self) -> list[int]:
        """The groups from which matches come."""
        return [code for code, members in enumerate(self.members) if self.focal[~members].any()]

    @property
    def contrasts(self) -> list[tuple[int, int]]:
        """Every two groups, the later one first."""
        return [(arm, versus) for arm in range(len(self.levels)) for versus in range(arm)]

    @property
    def pairs(self) -> list[tuple[Hashable, Hashable]]:
        """The levels in each of `contrasts`."""
        return [(self.levels[arm], self.levels[versus]) for arm, versus in self.contrasts]

    @property
    def n_target(self) -> int:
        return int(np.count_nonzero(self.target))

    @property
    def sizes(self) -> Ints:
        """How many units of each group are used."""
        return np.bincount(self.codes[self.weights > 0], minlength=len(self.levels))

    def label(self, code: int) -> str:
        """A group's level of the treatment, as the data spell it."""
        if self.has_arms:
            return str(self.levels[code])
        return self.sample.treated_level if code else self.sample.control_level

    def noun(self, code: int) -> str:
        if self.has_arms:
            return f"units of the arm {self.levels[code]!r}"
        return "treated units" if code else "controls"

    def count(self, units: Flags) -> str:
        """How many of these units are in each group, in words."""
        counts = zip(self.levels, self.members[:, units].sum(axis=1), strict=True)
        if self.has_arms:
            return ", ".join(f"{n} in {level!r}" for level, n in counts)
        return ", ".join(reversed([f"{n} {level}" for level, n in counts]))

    def pairs_into(self, code: int) -> Pairing | None:
        """The links to one group's units."""
        if (pairing := self.pairing) is None:
            return None
        sides = self.codes[pairing.cells.first[pairing.partners]]
        return pairing.take(np.flatnonzero(sides == code))

    def within(self, members: Flags) -> Self:
        """The target's members with all of their matches or, without pairs, every group's members."""
        return self if members.all() else self._part(members, members | (self.pairing is not None))

    def observed(self, known: Flags) -> Self:
        """The pairs in which both units are known. A unit left without a match leaves the target."""
        if known[self.weights > 0].all() and (self.pairing or not self.sample.exact):
            return self
        part = self._part(known, known)
        feasible = f"FS{self.estimand.removeprefix('FS')}"
        return part if part.n_target == self.n_target else replace(part, estimand=feasible)

    def _part(self, seeking: Flags, supplying: Flags) -> Self:
        if self.pairing is None:
            target, weights = self.target * seeking, self.weights * seeking
            if self.sample.exact:
                # Each period's remaining controls take on the weight of its remaining target.
                strata = number_distinct(map(self.sample.column, self.sample.exact), len(target))
                controls = weights - target
                wanted, held = (np.bincount(strata, part)[strata] for part in (target, controls))
                target = target * (held > 0)
                weights = target + controls * wanted / held.clip(1e-300)
            return replace(self, target=target, weights=weights)
        pairing, n_groups = self.pairing, len(self.levels)
        cells = Cells.of_equal([pairing.cells.of_unit, seeking, supplying], self.sample.weights)
        pairing = pairing.split(cells)
        is_kept = seeking[cells.first][pairing.seekers] & supplying[cells.first][pairing.partners]
        needs = pairing.seekers * n_groups + self.codes[cells.first][pairing.partners]
        before = np.bincount(needs, pairing.weights, len(cells) * n_groups)
        after = np.bincount(needs, pairing.weights * is_kept, len(before))
        stays = ~((before > 0) & (after == 0)).reshape(-1, n_groups).any(axis=1)
        links = np.flatnonzero(is_kept & stays[pairing.seekers])
        kept = pairing.take(links)
        # The matches that remain in a group share out all of their seeker's weight.
        kept = replace(kept, weights=kept.weights * before[needs[links]] / after[needs[links]])
        target = self.target * stays[cells.of_unit]
        return replace(self, target=target, weights=target + kept.as_partner, pairing=kept)


class HoldsGroups(Protocol):
    """Matched arms."""

    @property
    def groups(self) -> MatchedGroups: ...


Matchings: TypeAlias = Matched | HoldsGroups | Sequence[Matched | HoldsGroups]
# One for each imputation.
Datasets: TypeAlias = Sequence[MatchedGroups]


def groups_of(matched: Matched | HoldsGroups | MatchedGroups) -> MatchedGroups:
    groups = getattr(matched, "groups", matched)
    if isinstance(groups, MatchedGroups):
        return groups
    match = as_match(matched)  # type: ignore[arg-type]
    return MatchedGroups.of(match, match.concerns)


def datasets_of(matchings: Matchings) -> list[MatchedGroups]:
    """One matching, or one for each imputation of the same rows."""
    if not isinstance(matchings, Sequence):
        return [groups_of(matchings)]
    if (count := len(datasets := list(map(groups_of, matchings)))) < 2:
        raise DataError(f"Pooling needs a matching for at least 2 imputations, not {count}.")
    require_same("rows", {at: groups.sample.data.index for at, groups in enumerate(datasets, 1)})
    if len({groups.levels for groups in datasets}) > 1:
        raise DataError("The imputations must have the same levels of the treatment.")
    return datasets


@contextmanager
def in_imputation(position: int, n_imputations: int) -> Iterator[None]:
    """Say which data set an error is about, if there are several."""
    try:
        yield
    except MatchingError as error:
        if n_imputations == 1:
            raise
        raise type(error)(f"In imputation {position + 1} of {n_imputations}: ", error) from error


def in_each(find: Callable[..., Found], *by_imputation: Sequence[Any]) -> list[Found]:
    """`map`, with errors that name their imputation."""
    found = []
    for position, arguments in enumerate(zip(*by_imputation, strict=True)):
        with in_imputation(position, len(by_imputation[0])):
            found.append(find(*arguments))
    return found


def at_index_dates(groups: MatchedGroups) -> MatchedGroups:
    """A matching of risk sets, in which a control has a row for each index date that it was given.

    The treated come first and then each pair's control. The last balance column is the date.
    """
    if not groups.sample.windows:
        return groups
    whole, pairs = groups.sample, groups.pairing and groups.pairing.between_units()
    cohort = cast(Cohort, whole.timing)
    firsts, lasts = (whole.column(name).to_numpy() for name in (FIRST, LAST))
    if pairs is None or not np.all(
        (firsts[pairs.partners] <= lasts[pairs.seekers]) & (lasts[pairs.seekers] <= lasts[pairs.partners])
        & whole.treated[pairs.seekers]
    ):  # fmt: skip
        raise DataError("This matching does not pair the treated with controls in their risk sets.")
    treated = np.flatnonzero(whole.treated)
    units = np.append(treated, pairs.partners)
    dates = cohort.onsets[whole.rows[np.append(treated, pairs.seekers)]]
    # Models of the outcome see the index date, on which risks may depend.
    sample, dated = whole.subsample(units, scored=False), Columns.single("index date", dates)
    sample._set(balance=Columns.join([sample.balance, dated]), windows={})
    ends = treated.searchsorted(pairs.seekers), np.arange(len(treated), len(units))
    pairs = Pairing(Cells.of_single_units(sample.weights), *ends, pairs.weights, pairs.tilts)
    return replace(
        groups, sample=sample, codes=groups.codes[units], focal=sample.treated, pairing=pairs,
        target=pairs.as_seeker, weights=pairs.unit_weights,
    )  # fmt: skip
