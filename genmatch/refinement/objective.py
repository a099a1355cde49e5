"""What a refinement must not worsen, and the sum of squares by which it improves that."""

from typing import NamedTuple

import numpy as np

from fitness import Covariates, Group, Matchings, Measure
from genmatch.refinement.quadratics import QUADRATICS, MeanGaps, expand
from genmatch.refinement.swaps import Means, Shapes
from genmatch_core.arrays import Floats, Ints, offsets


class Comparison(NamedTuple):
    """Two distributions to set side by side: which groups' weights each takes, controls first.

    A side that takes neither is the focal units' own distribution.
    """

    one: tuple[float, float]
    other: tuple[float, float]


BETWEEN_GROUPS = Comparison((0, 1), (1, 0))
AGAINST_EVERYBODY = Comparison((0, 1), (0, 0)), Comparison((1, 0), (0, 0))


class Objective:
    """Some statistics of a matching whose cells have given loads.

    For ATE the groups are compared with each other, and each with the units that they stand for.
    """

    def __init__(
        self, measures: tuple[Measure, ...], covariates: Covariates, rows: Ints, focal: Floats
    ) -> None:
        self._rows, self._focal, self._groups = rows, focal, covariates.treated[rows] * 1
        self._comparisons = [BETWEEN_GROUPS]
        if covariates.estimand == "ATE":
            self._comparisons += AGAINST_EVERYBODY
        self._measures = [(measure, measure.statistic(covariates)) for measure in measures]
        self._parts = [
            (QUADRATICS[type(measure)](measure, covariates, rows), comparison)
            for measure in measures
            for comparison in self._comparisons
        ]
        self._lay_out()
        self._units = np.full(len(self._parts), np.inf)

    def _lay_out(self) -> None:
        values, signs, bins = [np.zeros((len(self._rows), 0))], [np.zeros((2, 0))], []
        sizes: list[int] = []
        for part, comparison in self._parts:
            sign = np.subtract(comparison.one, comparison.other)
            if isinstance(part, MeanGaps):
                values.append(part.values * sign[self._groups, None])
            else:
                bins.append(part.bins + sum(sizes))
                signs.append(np.repeat(sign[:, None], part.bins.shape[1], axis=1))
                sizes += np.diff(part.edges).tolist()
        n_bins = np.array(sizes, dtype=np.int64)
        self._values, self._signs = np.hstack(values), np.hstack(signs)
        self._bins = np.hstack([np.zeros((len(self._rows), 0), dtype=np.int64), *bins])
        self._edges, starts = offsets(n_bins), offsets(np.repeat(n_bins, n_bins))
        self._matrix_rows, self._matrices = starts[:-1], np.zeros(starts[-1])
        self._diagonal = (
            starts[:-1] + np.arange(len(starts) - 1) - np.repeat(self._edges[:-1], n_bins)
        )

    @property
    def work(self) -> int:
        """Roughly how many operations one candidate move takes."""
        return self._values.shape[1] + 3 * self._bins.shape[1]

    def statistics(self, loads: Floats) -> list[Floats]:
        """By measure, a row of statistics per comparison."""
        sides = [self._sides(loads, comparison) for comparison in self._comparisons]
        one, other = (self._group(weights) for weights in zip(*sides, strict=True))
        return [statistic(Matchings(one, other)) for _, statistic in self._measures]

    def losses(self, statistics: list[Floats]) -> list[Floats]:
        """The losses that must not rise: each measure's, and for ATE its worse group's."""
        losses = []
        for (measure, _), own in zip(self._measures, statistics, strict=True):
            between, *against = measure.summarise(own)
            losses += [between, max(against, key=tuple)] if against else [between]
        return losses

    def quadratic(self, loads: Floats, statistics: list[Floats]) -> tuple[Means, Shapes]:
        """The sum of squares about these loads, in which every part now counts 1."""
        none, first_bin = np.zeros(0), 0
        scales, gaps, slopes, terms = [none], [none], [none], [none]
        for at, own in enumerate(np.vstack(statistics)):
            part, comparison = self._parts[at]
            one, other = self._sides(loads, comparison)
            if isinstance(part, MeanGaps):
                gap = np.einsum("i,ij->j", one - other, part.values)
                weights = part.weights(own)
                scales.append(np.sqrt(weights / self._unit(at, (weights * gap**2).sum())))
                gaps.append(scales[-1] * gap)
                continue
            rows = self._matrix_rows[first_bin : first_bin + part.edges[-1]]
            matrices = self._matrices[rows[0] : rows[0] + (np.diff(part.edges) ** 2).sum()]
            one, other = part.masses(one), part.masses(other)
            part.fill(matrices, one, other, own)
            slope, term = expand(part.edges, rows - rows[0], matrices, one - other)
            unit = self._unit(at, term.sum())
            matrices /= unit
            slopes.append(slope / unit)
            terms.append(term / unit)
            first_bin += part.edges[-1]
        shapes = Shapes(
            bins=self._bins,
            signs=self._signs,
            edges=self._edges,
            rows=self._matrix_rows,
            matrices=self._matrices,
            diagonal=self._matrices[self._diagonal],
            slopes=np.concatenate(slopes),
            terms=np.concatenate(terms),
        )
        return Means(self._values, np.concatenate(scales), np.concatenate(gaps)), shapes

    def _unit(self, part: int, total: float) -> float:
        """A part's recent least sum. Its present one would make every setback cheapen the next."""
        self._units[part] = max(min(total, 1.05 * self._units[part]), 1e-16)
        return float(self._units[part])

    def gradient(self, means: Means, shapes: Shapes) -> Floats:
        """How fast the sum of squares rises with each cell's load."""
        of_shapes = (shapes.slopes[shapes.bins] * shapes.signs[self._groups]).sum(axis=1)
        return 2 * (np.einsum("ij,j->i", means.values, means.scales * means.gaps) + of_shapes)

    def _sides(self, loads: Floats, comparison: Comparison) -> tuple[Floats, Floats]:
        one, other = (
            loads * np.array(side)[self._groups] if any(side) else self._focal
            for side in comparison
        )
        return one, other

    def _group(self, weights: tuple[Floats, ...]) -> Group:
        used = [np.flatnonzero(own) for own in weights]
        return Group(
            offsets(np.array(list(map(len, used)))),
            self._rows[np.concatenate(used)],
            np.concatenate([own[cells] for own, cells in zip(weights, used, strict=True)]),
        )
