"""Each unit's outcome variance, from its nearest neighbours in its own group."""

import numpy as np

from fitness.core.arrays import Flags, Floats
from genmatch.matching.metric import Metric
from genmatch.matching.result import Match
from genmatch.matching.space import Space
from genmatch.neighbours.cells import Cells
from genmatch.neighbours.index import Index, Points
from genmatch.neighbours.links import PARTNER, SEEKER


def local_variances(
    matched: Match, outcome: Floats, observed: Flags, wanted: Flags, n_neighbours: int
) -> Floats:
    """The variance over each wanted unit, its neighbours and their ties; NaN if it has none.

    Neighbours are found by the matching's own metric, whatever its calipers and strata, among the
    units whose outcome is observed (Abadie and Imbens 2006).
    """
    sample = matched.sample
    metric = matched.metric or Metric.of(sample)
    usable = observed if matched.on_support is None else observed & matched.on_support
    cells = Cells.of_equal([usable, sample.treated, *sample.distance.values.T], sample.weights)
    space = Space.of(sample.distance.values[cells.first], metric.transform)
    points = Points.unconstrained(space.coordinates, cells.counts)

    found = [np.zeros((0, 3), dtype=np.int64)]
    for group in (sample.treated, ~sample.treated):
        if len(seekers := np.unique(cells.of_unit[wanted & group])):
            index = Index(points, seekers, np.unique(cells.of_unit[usable & group]))
            # A unit is its own nearest neighbour.
            links = index.links(space.euclidean(metric.tie_radius), n_neighbours + 1)
            found.append(index.renumbered(links))
    seekers, partners = np.vstack(found)[:, [SEEKER, PARTNER]].T

    def pooled(values: Floats) -> Floats:
        return np.bincount(seekers, values, len(cells))[cells.of_unit[wanted]].astype(np.float64)

    means = cells.mean(outcome)
    scatter = cells.total(sample.weights * (outcome - means[cells.of_unit]) ** 2)
    gaps, mass = means[partners] - means[seekers], cells.mass[partners]
    total = pooled(mass)
    squares = pooled(scatter[partners] + mass * gaps**2) - pooled(mass * gaps) ** 2 / total
    # The divisor that is unbiased under sample weights; it is n − 1 without them.
    divisor = total - pooled(cells.total(sample.weights**2)[partners]) / total
    alone = pooled(cells.counts[partners] * 1.0) < 2
    variances = np.zeros(len(sample))
    variances[wanted] = np.maximum(squares, 0) / np.where(alone, np.nan, divisor)
    return variances
