"""The mean distance within pairs, as focal units are pruned."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from fitness.toolkit import mean_distances
from frontier.distance.assignment import Assignments, assign_all
from frontier.distance.geometry import Geometry
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch.toolkit.data import Cells, pair_factors
from genmatch.toolkit.designs import Pairing, share_out
from genmatch_core.arrays import Floats, Ints, turns
from genmatch_core.budgets import Budget
from genmatch_core.errors import DataError, Option

MOST_DISTANCES = 100_000_000
MOST_SIZES_TO_ASSIGN = 300
GREEDY_ROUNDS = 8


def pairs_of(matched: Match) -> Pairing:
    if matched.pairing is None:
        raise DataError(
            "pair_distance needs pairs, and this matching has only weights. "
            "Score it on 'ami', or build it with Match.from_pairs."
        )
    return matched.pairing


class PairFamily(Family):
    """Each kept focal unit counts once, with the weighted mean distance to its matches."""

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        self.scope, self.geometry, self.scale = scope, geometry, geometry.scale

    def value(self, matched: Match) -> float:
        pairing = pairs_of(matched)
        points = self.geometry.cells.of_unit
        if (points != points[pairing.cells.first][pairing.cells.of_unit]).any():
            # The cells are strata of unlike units, whose pairs must be measured one by one.
            pairing = Pairing(Cells.of_single_units(matched.sample.weights), *pairing.unit_pairs())
        cells = points[pairing.cells.first]
        distances = self.geometry.along(cells[pairing.seekers], cells[pairing.partners])
        totals = pairing.per_unit(pairing.seekers, pairing.weights * distances)
        weights = pairing.per_unit(pairing.seekers, pairing.weights)
        return float(np.mean(totals[weights > 0] / weights[weights > 0]))

    def size_of(self, matched: Match) -> float:
        return int(np.count_nonzero(pairs_of(matched).as_seeker))

    def unmatched_value(self) -> float:
        """The mean distance over all possible pairs."""
        if (table := self.geometry.table) is not None:
            return float(table.mean(where=table < np.inf))
        treated = self.scope.sample.treated
        one, other = (
            self.geometry.at(np.flatnonzero(group))[:, : self.geometry.n_axes]
            for group in (treated, ~treated)
        )
        return float(mean_distances(other, one, np.full(len(one), 1 / len(one))).mean())

    def _match(self, cells: Cells, seekers: Ints, partners: Ints) -> Match:
        pairing = Pairing(cells, seekers, partners, share_out(seekers, partners, cells.mass))
        treated, strata = self.scope.sample.treated, self.scope.strata
        pairing = pairing.tilted(self._factors, treated)
        pairing = pairing.keeping_shares([] if strata is None else [strata], treated)
        return self.scope.match(pairing.unit_weights, pairing)

    @cached_property
    def _factors(self) -> Floats | None:
        return pair_factors(self.scope.sample, self.scope.estimand, self.scope.strata)


class WithReplacement(PairFamily):
    """Keep the focal units whose nearest matches are nearest."""

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        super().__init__(scope, geometry)
        self.size_definition = f"number of {scope.focal_noun} matched, with replacement"
        is_ate = scope.estimand == "ATE"
        self.links = geometry.across_all if is_ate else geometry.neighbours(scope.focal, scope.pool)
        distances = geometry.least(self.links)[geometry.cells.of_unit[scope.focal]]
        focal, distances = scope.focal[distances < np.inf], distances[distances < np.inf]
        self.sizes = np.arange(1, len(focal) + 1)
        order = np.argsort(geometry.levels(distances), kind="stable")
        self.units, self.means = focal[order], np.cumsum(distances[order]) / self.sizes

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        return self.sizes, self.means, self.means

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        # Each cell splits in two: its units that seek, and the rest.
        whole, seeks = self.geometry.cells, np.zeros(len(self.scope.sample), dtype=bool)
        seeks[self.units[:size]] = True
        cells = Cells.of_equal([whole.of_unit, seeks], whole.unit_weights)
        halves = np.full((len(whole), 2), -1)
        halves[whole.of_unit, seeks * 1] = cells.of_unit
        seekers = np.repeat(halves[self.links.seekers, 1], 2)
        partners = halves[self.links.partners].ravel()
        present = (seekers >= 0) & (partners >= 0)
        mean = float(self.means[size - 1])
        return Point(mean, mean, self._match(cells, seekers[present], partners[present]))


class WithoutReplacement(PairFamily):
    """The min-cost assignment of a given number of disjoint pairs."""

    size_definition = "number of disjoint pairs"

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        super().__init__(scope, geometry)
        counts = (np.bincount(geometry.strata[units]) for units in (scope.focal, scope.pool))
        self.sizes = np.arange(1, np.minimum(*counts).sum() + 1)
        if len(scope.focal) * len(scope.pool) > MOST_DISTANCES:
            raise DataError(
                f"Assigning {len(scope.focal):,} units to {len(scope.pool):,} needs more than "
                f"{MOST_DISTANCES:,} distances. Pass ",
                Option("replace", True),
                ", whose frontier bounds this one.",
            )
        self._largest: tuple[Ints, Ints, Assignments] | None = None
        if geometry.table is not None:  # Only the assignment shows how many pairs it allows.
            self._largest = self._assign_all(Budget.of(None, np.inf))
            self.sizes = self.sizes[: self._largest and len(self._largest[0])]

    def default_sizes(self) -> Ints:
        return self.sizes if len(self.sizes) <= MOST_SIZES_TO_ASSIGN else self.grid(self.sizes)

    def solve(self, size: int, budget: Budget, start: Match | None = None) -> Point:
        """Only a time limit can stop the assignment, and then greedy pairs stand in for it."""
        # The units of the largest assignment hold a best assignment of every size.
        self._largest = self._largest or self._assign_all(budget.whole)
        if self._largest is not None:
            focal, pool, assignments = self._largest
            if size == len(focal):
                return self._point(focal, pool)
            if pairs := assignments.of_size(size, budget):
                return self._point(focal[pairs[0]], pool[pairs[1]])
        else:
            focal, pool = self._greedy
        closest = np.argsort(self._distances(focal, pool), kind="stable")[:size]
        return self._point(focal[closest], pool[closest], float(self._nearest[:size].mean()))

    def _assign_all(self, budget: Budget) -> tuple[Ints, Ints, Assignments] | None:
        """The largest assignment's focal units, their matches, and the choices among those."""
        pairs = assign_all(self.geometry, self.scope.focal, self.scope.pool, budget)
        if pairs is None:
            return None
        focal, pool = self.scope.focal[pairs[0]], self.scope.pool[pairs[1]]
        return focal, pool, Assignments(self.geometry.between(focal, pool))

    @cached_property
    def _nearest(self) -> Floats:
        """The smaller group's distances with replacement, rising, which no pairs can beat."""
        return np.sort(self.geometry.nearest(*sorted([self.scope.focal, self.scope.pool], key=len)))

    @cached_property
    def _greedy(self) -> tuple[Ints, Ints]:
        """Pairs made in rounds, in which each unit goes to the first that has it as its nearest."""
        waiting, free, paired, partners = self.scope.focal, self.scope.pool, [], []
        strata = self.geometry.strata
        for _ in range(GREEDY_ROUNDS):
            if len(waiting) and len(free):
                tree = KDTree(self.geometry.at(free))
                nearest = tree.query(self.geometry.at(waiting), eps=1)[1]
                taken, first = np.unique(nearest, return_index=True)
                allowed = strata[waiting[first]] == strata[free[taken]]
                taken, first = taken[allowed], first[allowed]
                paired.append(waiting[first])
                partners.append(free[taken])
                waiting, free = np.delete(waiting, first), np.delete(free, taken)
        places = (strata[units] * len(strata) + turns(strata[units]) for units in (waiting, free))
        _, own, theirs = np.intersect1d(next(places), next(places), return_indices=True)
        return np.concatenate([*paired, waiting[own]]), np.concatenate([*partners, free[theirs]])

    def _distances(self, focal: Ints, pool: Ints) -> Floats:
        cell_of = self.geometry.cells.of_unit
        return self.geometry.along(cell_of[focal], cell_of[pool])

    def _point(self, focal: Ints, pool: Ints, lower: float | None = None) -> Point:
        mean = float(self._distances(focal, pool).mean())
        cells = Cells.of_single_units(self.scope.sample.weights)
        return Point(mean if lower is None else lower, mean, self._match(cells, focal, pool))
