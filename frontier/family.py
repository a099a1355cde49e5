"""What every family of frontiers has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from numbers import Real
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from fitness import Covariates
from fitness.toolkit import Estimand, in_name_order
from frontier.blocks import Blocks
from genmatch import Design, Match, Sample
from genmatch.toolkit.data import Cells, counts_own_weights, own_factors
from genmatch.toolkit.designs import FOCAL_NOUNS, Exact, Imported, Pairing, tie_ranks
from genmatch.toolkit.distance import on_support
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.budgets import Budget
from genmatch_core.errors import DataError, Option, OptionError

# Bounds meet when they differ by no more than this share of the measure's natural scale.
EXACT = 1e-9
# A solver's tolerances can lift a bound this share of that scale above the truth.
SOLVER_TOLERANCE = 1e-6
GRID_POINTS = 10
# The largest size at some balance is sought until it is known to this share.
SIZE_PRECISION = 0.01
# Ranking sorts every column, so all scopes of a sample share one ranking.
_RANKS: "WeakKeyDictionary[Sample, Ints]" = WeakKeyDictionary()


class Form(StrEnum):
    """A kind of feasible set. The first three keep every focal unit."""

    SUBSETS = "subsets"  # of the other group, equally weighted
    UNITS = "units"  # the same, for a measure that ignores weights
    WEIGHTS = "weights"  # of the other group, with at least an effective size
    PRUNING = "pruning"  # units of both groups
    DISJOINT = "disjoint"  # pairs that share no unit

    @property
    def prunes_focal(self) -> bool:
        return self in (Form.PRUNING, Form.DISJOINT)


@dataclass(frozen=True, eq=False)
class Scope:
    """The units that a frontier works on.

    `focal_weights` is positive for the focal units that a SATT frontier keeps. `available` marks
    the units of the other group that it may choose. In each of the `strata`, these carry the focal
    units' share of the weight. `within` is the design that sets the strata and the support.
    `matched` is a matching that is being scored, which the feasible set must contain.
    """

    sample: Sample
    estimand: Estimand
    focal_weights: Floats
    available: Flags
    strata: Ints | None = None
    within: Design | None = None
    matched: Match | None = None

    @classmethod
    def of(
        cls,
        sample: Sample,
        estimand: Estimand,
        kept: Flags | None = None,
        within: Design | None = None,
    ) -> Self:
        focal = sample.to_balance(estimand).focal
        kept = np.ones_like(focal) if kept is None else kept
        available = kept if estimand == "ATE" else ~focal & kept
        return cls(sample, estimand, sample.weights * (focal & kept), available).confined(within)

    def confined(self, design: Design | None) -> Self:
        """The units on a design's support, in those of its strata that hold both groups."""
        own = Exact(on=list(self.sample.exact)) if self.sample.exact else None
        if (design := (design and design.confining) or own) is None:
            return self
        if (strata := design.strata(self.sample)) is None:
            strata = np.zeros(len(self.sample), dtype=np.int64)
        kept = on_support(self.sample, design.options) & self.units
        for group in (self.sample.treated, ~self.sample.treated, self.focal_weights > 0):
            kept &= np.isin(strata, strata[kept & group])
        if not kept.any():
            raise DataError(
                "No stratum holds both groups. Name fewer columns in ", Option("exact"), "."
            )
        return replace(
            self,
            focal_weights=self.focal_weights * kept,
            available=self.available & kept,
            strata=strata if np.ptp(strata[kept]) else None,
            within=design,
        )

    @property
    def units(self) -> Flags:
        return self.available | (self.focal_weights > 0)

    @property
    def groups(self) -> list[Self]:
        """A scope for each group that is weighted: for ATE both, and else only this one."""
        if self.estimand != "ATE":
            return [self]
        treated = self.sample.treated
        return [replace(self, available=self.available & own) for own in (treated, ~treated)]

    @property
    def covariates(self) -> Covariates:
        return in_name_order(self.sample.to_balance(self.estimand))

    @property
    def is_whole(self) -> bool:
        """Whether it holds every focal unit, at its sample weight."""
        return np.allclose(self.focal_weights, self.sample.weights * self.covariates.focal, atol=0)

    @property
    def ranks(self) -> Ints:
        """Of equally good units, those of lower rank are kept first."""
        if self.sample not in _RANKS:
            _RANKS[self.sample] = tie_ranks(self.sample)
        return _RANKS[self.sample]

    @property
    def stratum_of(self) -> Ints:
        """Each unit's stratum, which is 0 where there are none."""
        return np.zeros(len(self.sample), dtype=np.int64) if self.strata is None else self.strata

    @cached_property
    def focal(self) -> Ints:
        return self.by_rank(self.focal_weights > 0)

    @cached_property
    def pool(self) -> Ints:
        """The available units, stratum by stratum."""
        pool = self.by_rank(self.available)
        return pool[np.argsort(pd.factorize(self.stratum_of[pool])[0], kind="stable")]

    @cached_property
    def blocks(self) -> Blocks:
        """The pool's strata, with the focal units' shares of them."""
        codes, strata = pd.factorize(self.stratum_of[self.pool])
        totals = np.bincount(self.stratum_of, self.focal_weights)[strata]
        return Blocks(offsets(np.bincount(codes)), totals / totals.sum())

    @cached_property
    def focal_shares(self) -> Floats:
        return self.focal_weights[self.focal] / self.focal_weights[self.focal].sum()

    @cached_property
    def factors(self) -> Floats | None:
        """Each available unit's w / E[w | covariates], or None where all of them are 1.

        Weights that are chosen from the covariates stand for the population only times these.
        """
        sample = self.sample
        if not counts_own_weights(sample) or not np.ptp(sample.weights[self.available]):
            return None
        alike = [self._group_strata, *sample.covariates.values.T]
        cells = Cells.of_equal(alike, sample.weights)
        modelled = own_factors(sample, self.estimand, [alike])
        totals = cells.counts if modelled is None else cells.total(modelled)
        factors = sample.weights * (totals / cells.total(sample.weights))[cells.of_unit]
        factors[~self.available] = 1
        return None if np.allclose(factors, 1, rtol=1e-9) else factors

    def tilted(self, matched: Match) -> Match:
        """A solver's weights times the `factors`, with each group's total kept in each stratum."""
        if self.factors is None:
            return matched
        strata, weights = self._group_strata, matched.unit_weights * self.factors
        used = np.flatnonzero(weights)
        before, after = (np.bincount(strata, one) for one in (matched.unit_weights, weights))
        weights[used] *= before[strata[used]] / after[strata[used]]
        return replace(matched, unit_weights=weights)

    @property
    def _group_strata(self) -> Ints:
        return self.sample.treated + 2 * self.stratum_of

    @property
    def focal_noun(self) -> str:
        return FOCAL_NOUNS[self.estimand]

    @property
    def pool_noun(self) -> str:
        return {"ATT": "controls", "ATC": "treated units", "ATE": "groups"}[self.estimand]

    @property
    def whole(self) -> Match:
        """Every unit in scope, at its own weight."""
        return self.match(self.with_pool(self.sample.weights[self.pool]))

    def by_rank(self, chosen: Flags) -> Ints:
        """Some units in an order that does not depend on the order of the rows."""
        units = np.flatnonzero(chosen)
        return units[np.argsort(self.ranks[units])]

    def shares_of(self, matched: Match) -> Floats:
        weights = matched.unit_weights[self.pool]
        return np.asarray(weights / weights.sum())

    def with_pool(self, pool_weights: Floats) -> Floats:
        """Every unit's weight, given those of the pool."""
        weights = self.focal_weights.copy()
        weights[self.pool] = pool_weights
        return weights

    def weighing(self, pool_weights: Floats) -> Match:
        """Every focal unit, and the pool at these weights, scaled to the same total."""
        scale = self.focal_weights.sum() / pool_weights.sum()
        return self.match(self.with_pool(pool_weights * scale))

    def match_of(self, kept: Flags) -> Match:
        """Some units at their sample weights, scaled so that the groups agree in each stratum."""
        weights, treated = self.sample.weights * kept, self.sample.treated
        if self.strata is not None:
            wanted = np.bincount(self.strata, weights * self.covariates.focal)
            for group in (treated & kept, ~treated & kept):
                strata = self.strata[group]
                weights[group] *= wanted[strata] / np.bincount(strata, weights[group])[strata]
        return self.match(weights)

    def match(self, unit_weights: Floats, pairing: Pairing | None = None) -> Match:
        """A matching to measure. `FrontierProblem` gives it its design."""
        design = Imported(estimand=self.estimand)
        return Match.of_units(self.sample, design, unit_weights, pairing, "pruned")


@dataclass(frozen=True)
class Point:
    """A proven lower bound at one size, and a matching whose value is `upper`."""

    lower: float
    upper: float
    match: Match


class Family(ABC):
    """One measure over one kind of feasible set."""

    scope: Scope
    sizes: Ints  # every size that can be had, rising
    size_definition: str
    scale: float = 1.0
    negligible: float = 0.0  # a difference in the measure that nobody would act on
    takes_fractions: bool = False
    takes_any_start: bool = False  # whether `solve` can start from a sample of another size
    keeps_pairs: bool = False  # whether its samples have pairs that keep the matching's rules
    counts_own_weights: bool = False  # whether its samples stand for the population as they are
    tells_apart: bool = True  # whether samples can differ enough for a score to mean anything
    notices: tuple[str, ...] = ()
    cut_points: dict[str, Floats] | None = None
    setup_work: float = 0.0  # operations that the first solve cannot do without

    @abstractmethod
    def value(self, matched: Match) -> float:
        """The measure, for any matching of the sample."""

    @abstractmethod
    def solve(self, size: Any, budget: Budget, start: Match | None = None) -> Point:
        """The best sample of one size. `start` is a matching in the feasible set, to improve on."""

    @property
    def largest(self) -> float:
        """The largest size."""
        return int(self.sizes[-1])

    def point(self, kept: Flags, lower: float | None = None) -> Point:
        """The focal units with some of the pool, which are the best unless a bound is given."""
        matched = self.scope.match(self.scope.with_pool(kept * 1.0))
        value = self.value(matched)
        return Point(value if lower is None else lower, value, matched)

    def least_work(self, size: float) -> float:
        """The operations in which a size can be bracketed at all."""
        return 0.0

    def unmatched_value(self) -> float:
        """The measure before any unit in scope is pruned or reweighted."""
        return self.value(self.scope.whole)

    def size_of(self, matched: Match) -> float:
        """The size of a sample that `solve` or `widest` gave."""
        return int(np.count_nonzero(matched.unit_weights[self.scope.pool]))

    def reach(self, size: Any, value: float, budget: Budget) -> Match | None:
        """A sample of this size that is as well balanced as `value`, if one is found."""
        point = self.solve(size, budget)
        return point.match if self.meet(value, point.upper) else None

    def widest(self, value: float, size: float, known: Match, budget: Budget) -> Match:
        """The largest sample found that reaches a value, which the `known` one of this size does."""
        swept, _, upper = self.sweep()
        if (best := swept[self.meet(value, upper)].max(initial=0)) > size:
            return self.solve(int(best), budget).match
        if len(swept):
            return known

        tried = high = self.largest
        while size < tried <= high and budget.left:
            share = budget.reserving(self.least_work(tried)).share(0.3)
            # A size that cannot be bracketed in the time left is not shown to be as good.
            if not share.left or (found := self.reach(tried, value, share)) is None:
                high = tried
            else:
                size, known = tried, found
            tried = self.size_between(size, high)
            if tried == high or 1_000 < high <= size * (1 + SIZE_PRECISION):
                break
        return known

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        """The sizes whose lower and upper values come from one cheap pass, with those values."""
        return np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros(0)

    def default_sizes(self) -> Ints:
        """The sizes to solve one by one when the user names none."""
        return self.grid(self.sizes[~np.isin(self.sizes, self.sweep()[0])])

    def grid(self, sizes: Ints) -> Ints:
        """A few of some sizes, evenly spaced in logs, with the focal group's size among them."""
        if len(sizes) <= 2 * GRID_POINTS:
            return sizes
        n_focal = len(self.scope.focal)
        smallest = np.clip(min(n_focal, sizes[-1]) // 4, sizes[0], sizes[-1])
        wanted = np.append(np.geomspace(smallest, sizes[-1], GRID_POINTS).round(), n_focal)
        return np.unique(sizes[np.searchsorted(sizes, wanted).clip(max=len(sizes) - 1)])

    def meet(self, lower: Any, upper: Any) -> Any:
        """Whether bounds are equal, up to rounding."""
        return upper - lower <= EXACT * self.scale

    def checked_bound(self, lower: float, feasible: float) -> float:
        """A bound, less the solver's tolerance where that lifts it above a feasible value."""
        if not lower <= feasible + SOLVER_TOLERANCE * max(self.scale, feasible):
            raise RuntimeError(
                f"The bound {lower} exceeds the feasible value {feasible}. A measure of your own "
                "must be convex and at least 0, with a true gradient. For any other, report this."
            )
        return float(min(lower, feasible))

    def size_at(self, share: float) -> float:
        """The size that is nearest to a share of the largest."""
        wanted = max(share * self.largest, float(self.sizes[0]))
        if self.takes_fractions:
            return wanted
        # Only the whole sample maps to the whole sample, where there are no sizes near it.
        sizes = self.sizes[:-1] if share < 1 and len(self.sizes) == 2 else self.sizes
        return int(sizes[np.abs(sizes - wanted).argmin()])

    def size_between(self, low: float, high: float) -> float:
        """A size near the geometric middle of two others, or `high` if there is none."""
        middle = np.sqrt(low * high)
        between = self.sizes[(low < self.sizes) & (self.sizes < high)]
        return int(between[np.abs(between - middle).argmin()]) if len(between) else high

    def checked_size(self, size: object) -> float:
        """A size as a plain number, or an error that names the sizes that can be had."""
        first, last = self.sizes[0], self.largest
        if isinstance(size, int | float | np.number) and not isinstance(size, bool):
            if size in self.sizes:
                return int(size)
            if self.takes_fractions and first <= size <= last:
                return float(size)
        if self.takes_fractions or len(self.sizes) == last - first + 1 > 1:
            kind = "any number" if self.takes_fractions else "a whole number"
            possible = f"{kind} from {first} to {last}"
        else:
            wanted = float(size) if isinstance(size, Real) else 0.0
            nearest = np.argsort(np.abs(self.sizes - wanted))
            possible = " or ".join(map(str, np.sort(self.sizes[nearest[:GRID_POINTS]])))
        raise OptionError(
            f"This frontier has no size {size!r}. Its size is the {self.size_definition}, which "
            f"can be {possible}."
        )
