"""Variances and covariances around each unit, from its nearest neighbours in its own group."""

import numpy as np

from genmatch.data.cells import Cells
from genmatch.distance.neighbours.index import Index, Points
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Flags, Floats


class Neighbourhoods:
    """Each wanted unit, with its nearest own-group units and their ties (Abadie and Imbens 2006).

    They are found by the matching's own metric, whatever its calipers and strata, among the units
    whose outcome is observed.
    """

    def __init__(
        self, matched: MatchedGroups, observed: Flags, wanted: Flags, n_neighbours: int
    ) -> None:
        assert matched.match is not None
        sample, metric = matched.sample, matched.match.metric
        usable = observed & metric.units
        columns = [usable, sample.treated, *sample.distance.values.T]
        self.cells = cells = Cells.of_equal(columns, sample.weights)
        space = metric.space(cells.first)
        points = Points.unconstrained(space.coordinates, cells.counts)
        found = [np.zeros((0, 3), dtype=np.int64)]
        for group in (sample.treated, ~sample.treated):
            if len(seekers := np.unique(cells.of_unit[wanted & group])):
                index = Index(points, seekers, np.unique(cells.of_unit[usable & group]))
                # A unit is its own nearest neighbour.
                links = index.links(space.euclidean(metric.tie_radius), n_neighbours + 1)
                found.append(index.renumbered(links))
        self.seekers, self.partners = np.vstack(found)[:, [SEEKER, PARTNER]].T
        self.wanted, self.total = wanted, self._pooled(cells.mass[self.partners], wanted)
        # The divisor that is unbiased under sample weights; it is n − 1 without them.
        squares = self._pooled(cells.total(sample.weights**2)[self.partners], wanted)
        alone = self._pooled(cells.counts[self.partners] * 1.0, wanted) < 2
        self.divisor = np.where(alone, np.nan, self.total - squares / self.total)

    def covariance(self, one: Floats, other: Floats) -> Floats:
        """For each unit: 0 if it is not wanted, and NaN if it has no neighbour."""
        cells, partners, mass = self.cells, self.partners, self.cells.mass[self.partners]
        means = cells.mean(one), cells.mean(other)
        within = (one - means[0][cells.of_unit]) * (other - means[1][cells.of_unit])
        gaps = [mean[partners] - mean[self.seekers] for mean in means]
        products = cells.total(cells.unit_weights * within)[partners] + mass * gaps[0] * gaps[1]
        shifts = [self._pooled(mass * gap, self.wanted) for gap in gaps]
        result = np.zeros(len(one))
        centred = self._pooled(products, self.wanted) - shifts[0] * shifts[1] / self.total
        result[self.wanted] = centred / self.divisor
        return result

    def _pooled(self, values: Floats, wanted: Flags) -> Floats:
        totals = np.bincount(self.seekers, values, len(self.cells))
        return totals[self.cells.of_unit[wanted]].astype(np.float64)
