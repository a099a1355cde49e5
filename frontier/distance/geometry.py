"""The fixed distance of a frontier, and nearest neighbours under it."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args
from weakref import WeakValueDictionary

import numpy as np
from scipy.spatial.distance import cdist

from fitness.toolkit import weighted_sd
from genmatch import Sample
from genmatch.toolkit.data import Cells, correlation
from genmatch.toolkit.designs import MetricWeights
from genmatch.toolkit.distance import (
    PARTNER,
    RELATIVE_TIE,
    SEEKER,
    Basis,
    Index,
    Metric,
    OwnDistance,
    Points,
    Space,
    Supplied,
    axis_order,
    entries,
    inverse_root,
    least_in_rows,
    typical,
    with_weights,
)
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import require_choice

Distance = Basis | OwnDistance | Supplied
Covariance = Literal["total", "pooled"]

# Seekers are few when they are under this share of their group.
FEW = 0.25
_PLAIN: "WeakValueDictionary[int, Geometry]" = WeakValueDictionary()


class NearestLinks(NamedTuple):
    """Links between cells, from each seeker to all of its tied nearest partners."""

    seekers: Ints
    partners: Ints
    distances: Floats

    def plus(self, other: "NearestLinks") -> "NearestLinks":
        parts: Any = map(np.append, self, other)
        return NearestLinks(*parts)


class Geometry:
    """A sample's units as points, under a distance that is fitted once to all of them.

    Neighbours come from the same one of the `strata`. These lie `far` apart along a last axis, which
    is more than all distances within them together.
    """

    # The user's own distance, if there is one in place of coordinates; and if it forbids any pair.
    table: Floats | None = None
    forbids = False

    def __init__(
        self,
        sample: Sample,
        distance: Basis,
        metric_weights: MetricWeights,
        covariance: Covariance,
        strata: Ints | None = None,
    ) -> None:
        require_choice("distance", distance, get_args(Basis))
        require_choice("covariance", covariance, ("total", "pooled"))
        metric = Metric.of(sample, distance, metric_weights)
        values, transform = metric.columns, metric.transform * metric.scale
        if covariance == "pooled":
            transform = with_weights(_pooled_transform(sample, distance), metric.values)
        axes = axis_order(sample)
        values, transform = values.take(axes, axis=1), transform[np.ix_(axes, axes)]
        self.sample = sample
        self.strata = np.zeros(len(sample), dtype=np.int64) if strata is None else strata
        self.cells = Cells.of_equal_rows(values, [sample.treated, self.strata], sample.weights)
        self.scale = float(np.linalg.norm(values.std(axis=0)[:, None] * transform, axis=0).max())
        if self.scale == 0:
            raise OptionError(Option("metric_weights"), " leave no distance between any two units.")
        # The tree works at a scale near 1, where float32 cannot overflow.
        self._space = Space.of(values[self.cells.first], transform / self.scale)
        self.coordinates: Floats = self._space.coordinates * self.scale
        self._of_group: dict[bool, NearestLinks] = {}
        self.n_axes = self.coordinates.shape[1]
        widest = float(np.linalg.norm(np.ptp(self.coordinates, axis=0)) + self.scale)
        self.far = 2 * len(sample) * widest
        if self.strata.any():
            apart = self.far * self.strata[self.cells.first]
            self.coordinates = np.column_stack([self.coordinates, apart])

    @staticmethod
    def plain(sample: Sample) -> "Geometry":
        """Mahalanobis distance. While one is in use for a sample, its neighbours are shared."""
        return _PLAIN.get(id(sample)) or _PLAIN.setdefault(
            id(sample), Geometry(sample, "mahalanobis", None, "total")
        )

    def at(self, units: Ints) -> Floats:
        """Some units' coordinates."""
        return self.coordinates[self.cells.of_unit[units]]

    def between(self, units: Ints, others: Ints) -> Floats:
        """The matrix of distances from some units to others."""
        distances: Floats = cdist(self.at(units), self.at(others))
        return np.minimum(distances, self.far, out=distances)

    def along(self, cells: Ints, others: Ints) -> Floats:
        """The distance from each cell to the one listed beside it."""
        gaps = self.coordinates[cells] - self.coordinates[others]
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))

    def rounding(self, distances: Any) -> Any:
        """How far apart two distances of this size can be and still be equal."""
        return 2 * (np.linalg.norm(self._space.noise) * self.scale + RELATIVE_TIE * distances)

    def neighbours(self, seekers: Ints, partners: Ints) -> NearestLinks:
        """The links from some units' cells to their nearest among some of the other group.

        Unless the seekers are few, their whole group's links to all the others are found, once.
        Those then serve wherever their ends are kept.
        """
        treated = self.sample.treated[self.cells.first]
        seeks, is_partner = np.zeros((2, len(treated)), dtype=bool)
        seeks[self.cells.of_unit[seekers]] = is_partner[self.cells.of_unit[partners]] = True
        if (side := bool(self.sample.treated[seekers[0]])) not in self._of_group:
            if seeks.sum() < FEW * (treated == side).sum():
                return self._search(seeks, is_partner)
            self._of_group[side] = self._search(treated == side, treated != side)
        links = self._of_group[side]
        serves = seeks[links.seekers] & is_partner[links.partners]
        links = NearestLinks(links.seekers[serves], links.partners[serves], links.distances[serves])
        seeks[links.seekers] = False
        return links.plus(self._search(seeks, is_partner)) if seeks.any() else links

    def _search(self, seeks: Flags, is_partner: Flags) -> NearestLinks:
        cells = self.cells
        strata = self.strata[cells.first]
        points = Points(coordinates=self._space.coordinates, counts=cells.counts, strata=strata)
        index = Index(points, np.flatnonzero(seeks), np.flatnonzero(is_partner))
        links = index.renumbered(index.links(self._space.euclidean(), 1))
        starts, stops = links[:, SEEKER], links[:, PARTNER]
        return NearestLinks(starts, stops, self.along(starts, stops))

    def nearest(self, seekers: Ints, partners: Ints) -> Floats:
        """Each seeker's distance to its nearest partner."""
        return self.least(self.neighbours(seekers, partners))[self.cells.of_unit[seekers]]

    def least(self, neighbours: NearestLinks) -> Floats:
        """By cell, the shortest of its links."""
        least = np.full(len(self.cells), np.inf)
        np.minimum.at(least, neighbours.seekers, neighbours.distances)
        return least

    def across(self, kept: Flags) -> NearestLinks:
        """The links from every kept unit to its nearest kept units in the other group."""
        treated = self.sample.treated
        groups = np.flatnonzero(kept & treated), np.flatnonzero(kept & ~treated)
        return self.neighbours(*groups).plus(self.neighbours(*groups[::-1]))

    @cached_property
    def across_all(self) -> NearestLinks:
        return self.across(np.ones(len(self.sample), dtype=bool))

    def average_imbalance(self, kept: Flags) -> float:
        """The kept units' mean distance to the other group (King, Lucas and Nielsen 2017)."""
        return float(self.least(self.across(kept))[self.cells.of_unit[kept]].mean())

    def levels(self, distances: Floats) -> Ints:
        """Number distances upwards, with one number for those that are equal up to rounding."""
        order = np.argsort(distances)
        rising = distances[order]
        levels = np.empty(len(order), dtype=np.int64)
        levels[order] = np.cumsum(np.diff(rising, prepend=rising[0]) > self.rounding(rising))
        return levels

    def overlap(self, focal: Flags) -> Flags:
        """The other group, and the focal units that are the nearest of some unit in it."""
        chosen = np.zeros(len(self.cells), dtype=bool)
        chosen[self.across_all.partners] = True
        return ~focal | chosen[self.cells.of_unit]


def _pooled_transform(sample: Sample, distance: str) -> Floats:
    if distance != "mahalanobis":
        needed = Option("distance", "mahalanobis")
        raise OptionError(Option("covariance", "pooled"), " applies only to ", needed, ".")
    values, n_units = sample.distance.values, len(sample)
    within = values.copy()
    for group in (sample.treated, ~sample.treated):
        within[group] -= within[group][0]
        within[group] -= within[group].mean(axis=0)
    related = correlation(within)
    if np.linalg.matrix_rank(related, 1e-10) < np.linalg.matrix_rank(correlation(values), 1e-10):
        raise DataError(
            "Some combination of the covariates is constant within each group but differs between "
            "them, so the pooled covariance has no inverse. Use ",
            Option("covariance", "total"),
            ".",
        )
    sd = weighted_sd(within, np.ones(n_units), ddof=2)
    return inverse_root(related, sd)


class TabulatedGeometry(Geometry):
    """Every unit is a cell, and has no coordinates. Units that cannot be paired are `far` apart."""

    table: Floats

    def __init__(self, sample: Sample, table: Floats, strata: Ints | None) -> None:
        self.sample, self.cells = sample, Cells.of_single_units(sample.weights)
        self.strata = np.zeros(len(sample), dtype=np.int64) if strata is None else strata
        is_together = self.strata[sample.treated, None] == self.strata[~sample.treated]
        self.forbids, self.scale = bool(np.isinf(table[is_together]).any()), typical(table)
        self.table = np.where(is_together, table, np.inf)
        if np.isinf(self.table).all():
            raise DataError(Option("distance"), " forbids every pair.")
        self.far = 2 * len(sample) * (table.max(initial=0, where=table < np.inf) + self.scale)

    def between(self, units: Ints, others: Ints) -> Floats:
        return np.minimum(self.along(units[:, None], others), self.far)

    def along(self, cells: Ints, others: Ints) -> Floats:
        return entries(self.table, self.sample.treated, cells, others)

    def rounding(self, distances: Any) -> Any:
        return 2 * RELATIVE_TIE * distances

    def neighbours(self, seekers: Ints, partners: Ints) -> NearestLinks:
        distances = self.along(seekers[:, None], partners)
        rows, columns = least_in_rows(distances, 1, lambda least: least * (1 + RELATIVE_TIE))
        return NearestLinks(seekers[rows], partners[columns], distances[rows, columns])
