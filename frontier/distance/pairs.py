"""The mean distance within pairs, as focal units are pruned."""

from functools import cached_property

import numpy as np

from fitness.joint.energy import mean_distances
from frontier.distance.geometry import Geometry
from frontier.family import Family, Point, Scope
from genmatch import Match
from genmatch.data.cells import Cells
from genmatch.distance.assignment import whole_costs
from genmatch.results.pairing import Pairing, share_out
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Deadline
from genmatch_core.errors import DataError

MOST_DISTANCES = 100_000_000
MOST_SIZES_TO_ASSIGN = 300


class PairDistance(Family):
    """Each kept focal unit counts once, with the weighted mean distance to its matches."""

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        self.scope, self.geometry, self.scale = scope, geometry, geometry.scale

    def value(self, matched: Match) -> float:
        if (pairing := matched.pairing) is None:
            raise DataError(
                "pair_distance needs pairs, and this matching has only weights. "
                "Score it on 'ami', or build it with Match.from_pairs."
            )
        points = self.geometry.cells.of_unit
        if (points != points[pairing.cells.first][pairing.cells.of_unit]).any():
            # The cells are strata of unlike units, whose pairs must be measured one by one.
            pairing = Pairing(Cells.of_single_units(matched.sample.weights), *pairing.unit_pairs())
        cells = points[pairing.cells.first]
        distances = self.geometry.along(cells[pairing.seekers], cells[pairing.partners])
        totals = pairing.per_unit(pairing.seekers, pairing.weights * distances)
        weights = pairing.per_unit(pairing.seekers, pairing.weights)
        return float(np.mean(totals[weights > 0] / weights[weights > 0]))

    def unmatched_value(self) -> float:
        """The mean distance over all possible pairs."""
        treated = self.scope.sample.treated
        one, other = (self.geometry.at(np.flatnonzero(group)) for group in (treated, ~treated))
        return float(mean_distances(other, one, np.full(len(one), 1 / len(one))).mean())

    def _match(self, cells: Cells, seekers: Ints, partners: Ints) -> Match:
        pairing = Pairing(cells, seekers, partners, share_out(seekers, partners, cells.mass))
        return self.scope.match(pairing.unit_weights, pairing)


class WithReplacement(PairDistance):
    """Keep the focal units whose nearest matches are nearest."""

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        super().__init__(scope, geometry)
        self.size_definition = f"number of {scope.focal_noun} matched, with replacement"
        self.sizes = np.arange(1, len(scope.focal) + 1)
        is_ate = scope.estimand == "ATE"
        self.links = geometry.across_all if is_ate else geometry.neighbours(scope.focal, scope.pool)
        distances = geometry.least(self.links)[geometry.cells.of_unit[scope.focal]]
        order = np.argsort(geometry.levels(distances), kind="stable")
        self.units, self.means = scope.focal[order], np.cumsum(distances[order]) / self.sizes

    def sweep(self) -> tuple[Ints, Floats, Floats]:
        return self.sizes, self.means, self.means

    def default_sizes(self) -> Ints:
        return self.sizes[:0]

    def solve(self, size: int, deadline: Deadline, start: Match | None = None) -> Point:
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


class WithoutReplacement(PairDistance):
    """The min-cost assignment of a given number of disjoint pairs."""

    size_definition = "number of disjoint pairs"

    def __init__(self, scope: Scope, geometry: Geometry) -> None:
        super().__init__(scope, geometry)
        self.sizes = np.arange(1, min(len(scope.focal), len(scope.pool)) + 1)
        if len(scope.focal) * len(scope.pool) > MOST_DISTANCES:
            raise DataError(
                f"Assigning {len(scope.focal):,} units to {len(scope.pool):,} needs more than "
                f"{MOST_DISTANCES:,} distances. Pass replace=True, whose frontier bounds this one."
            )

    def default_sizes(self) -> Ints:
        return self.sizes if len(self.sizes) <= MOST_SIZES_TO_ASSIGN else self.grid(self.sizes)

    @cached_property
    def _largest(self) -> tuple[Ints, Ints, Floats]:
        """The units of the largest assignment. They hold a best assignment of every size."""
        from scipy.optimize import linear_sum_assignment

        focal, pool, between = self.scope.focal, self.scope.pool, self.geometry.between
        rows, columns = linear_sum_assignment(whole_costs(between(focal, pool), in_place=True))
        return focal[rows], pool[columns], between(focal[rows], pool[columns])

    def solve(self, size: int, deadline: Deadline, start: Match | None = None) -> Point:
        from scipy.optimize import linear_sum_assignment

        focal, pool, distances = self._largest
        # The focal units to prune are absorbed by columns that are cheaper than any pair.
        absorbing = np.full((len(focal), len(focal) - size), -1.0)
        rows, columns = linear_sum_assignment(np.hstack([whole_costs(distances), absorbing]))
        rows, columns = rows[columns < len(pool)], columns[columns < len(pool)]
        mean = float(distances[rows, columns].mean())
        cells = Cells.of_single_units(self.scope.sample.weights)
        return Point(mean, mean, self._match(cells, focal[rows], pool[columns]))
