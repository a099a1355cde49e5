"""A matching while its partners are being re-chosen."""

from dataclasses import replace

import numpy as np

from fitness import Matchings
from fitness.toolkit import as_matchings
from genmatch.distance.across import AcrossGroups
from genmatch.distance.neighbours.lists import STEP
from genmatch.distance.problem import Problem
from genmatch.distance.protocol import Lists
from genmatch.distance.space import Space
from genmatch.refinement.swaps import Links, Pool
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints, offsets


class State:
    """Links between a problem's cells, in an order that does not depend on the order of the rows.

    A link keeps its seeker and its weight, so ties that share a unit's weight go on doing so.
    Its partner's weight stays too, so it moves only to units that count about as much for their own
    sample weights as its first partner did.

    Attributes
    ----------
    rows
        Each link's seeker, counted among the seekers.
    focal
        Each cell's share of the weight that seeks matches.
    """

    def __init__(self, problem: Problem, space: Space, start: Pairing, reuses: bool) -> None:
        self.problem, cells = problem, problem.cells
        least_ranks = np.full(len(cells), len(cells.of_unit))
        np.minimum.at(least_ranks, cells.of_unit, problem.ranks)
        self._ranks = ranks = np.argsort(np.argsort(least_ranks))
        self._start = start = start.take(np.lexsort([ranks[start.partners], ranks[start.seekers]]))
        self._seekers, self._weights = start.seekers, start.weights
        partners = start.partners.copy()
        log_factors = np.zeros(len(cells))
        if start.tilts is not None and problem.factors is not None:
            log_factors = np.log(cells.total(problem.factors) / cells.counts)
        _, first_links, self.rows, n_links = np.unique(
            ranks[self._seekers], return_index=True, return_inverse=True, return_counts=True
        )
        self._listing = self._seekers[first_links]
        self._distance = AcrossGroups(problem, space, self._listing, ranks)
        n_partners = np.bincount(self.rows, cells.counts[partners]).astype(np.int64)
        self.links = Links(
            starts=offsets(n_links),
            partners=partners,
            weights=self._weights / self._weights.sum(),
            loads=start.partner_weights / self._weights.sum(),
            log_factors=log_factors[partners],
            distances=np.rint(self._distance.along(self._seekers, partners) / STEP) * STEP,
            fewest_partners=np.minimum(n_partners, problem.options.n_matches),
        )
        self.focal = np.asarray(np.bincount(self._seekers, self.links.weights, len(cells)), float)
        holders = np.full(0 if reuses else len(cells), -1)
        if not reuses:
            holders[partners] = np.arange(len(partners))
        self.pool = Pool(
            loads=np.zeros(len(cells)),
            crowding=cells.total(cells.shares**2),
            log_factors=log_factors,
            counts=cells.counts,
            groups=problem.cell_is_treated.astype(np.int64),
            holders=holders,
        )
        self.count_loads()

    def cheapest(self, prices: Floats, length: int) -> Lists:
        """For each seeker, the cells of least distance plus price."""
        return self._distance.cheapest(self._listing, prices, length)

    def merged(self, one: Lists, other: Lists) -> Lists:
        """Both lists as one, nearest first and without repeats."""
        cells, distances = np.hstack([one[0], other[0]]), np.hstack([one[1], other[1]])
        order = np.lexsort([self._ranks[cells], distances])
        cells = np.take_along_axis(cells, order, 1)
        cells[:, 1:][cells[:, 1:] == cells[:, :-1]] = -1
        return cells, np.take_along_axis(distances, order, 1)

    def count_loads(self) -> None:
        """Add up each cell's weight afresh, so that no rounding error builds up."""
        as_partner = np.bincount(self.links.partners, self.links.loads, len(self.focal))
        self.pool.loads[:] = self.focal + as_partner

    @property
    def distance(self) -> float:
        """The mean distance within pairs."""
        return float((self.links.weights * self.links.distances).sum())

    @property
    def crowding(self) -> Floats:
        """The controls' and the treated units' Σw², which is 1 over their effective size."""
        squares = self.pool.loads**2 * self.pool.crowding
        return np.asarray(np.bincount(self.pool.groups, squares, 2), float)

    @property
    def matchings(self) -> Matchings:
        """The pairs, as a fitness takes them."""
        first, treated = self.problem.cells.first, self.problem.sample.treated
        ends = first[self._seekers], first[self.links.partners]
        return as_matchings(*ends, self._weights, treated, tilts=self._start.tilts)

    def pairing(self, partners: Ints) -> Pairing:
        """The links, with these partners."""
        return replace(self._start, partners=partners)
