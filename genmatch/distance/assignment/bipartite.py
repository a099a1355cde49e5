"""One group's units and the other's, as the two sides of an optimal matching."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from genmatch.distance.assignment.all_pairs import (
    COST_STEPS,
    Edges,
    blocks_of,
    pairs_along,
    stars_along,
)
from genmatch.distance.assignment.bounded import AllPairs, BestPairs, Sizes, bounded_stars
from genmatch.distance.assignment.one_axis import in_axis_order
from genmatch.distance.assignment.pairs import FEW_PAIRS, allows_all, complete_sets, least_pairs
from genmatch.distance.assignment.stars import cover
from genmatch.distance.assignment.transport import require_few_pairs
from genmatch.distance.neighbours.index import MOST_LINKS, Index, Points
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import Block
from genmatch.distance.neighbours.walk import distances_along
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.distance.stopping import stoppable
from genmatch.distance.table import entries
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option

# Solving can take as long, for each possible pair, as this many products in a distance.
WORK_PER_PAIR = 1_000
# What an edge takes at the peak of solving.
BYTES_PER_EDGE = 120
# Beside a point this many typical distances away, matched distances must span this many steps.
FAR_OUTLIER, FEWEST_STEPS = 1e4, 8
# In a table their mean must span this many, so that the total is the least to 1 part in as many.
FEWEST_MEAN_STEPS = 1_000


@dataclass(frozen=True, eq=False)
class Bipartite:
    """The seekers that can be matched and their partners, each in order of rank."""

    problem: Problem
    space: Space
    points: Points
    index: Index
    matchable: Ints
    ranked_seekers: Ints
    ranked_partners: Ints

    def assign(self, block: Block, lanes: range) -> Ints:
        """By lane and by seeker, a row of partners or of −1."""
        n_seekers, n_matches = len(self.ranked_seekers), self.problem.options.n_matches
        n_pairs = n_seekers * n_matches * len(self.ranked_partners)
        points, weighs_all = self.points, self._weighs_all
        has_edges = weighs_all or (n_pairs <= FEW_PAIRS and not allows_all(points))
        seekers, partners = self._cells

        def solve_lane(lane: int, abandoned: Flags) -> Ints:
            weighted = _weighted(points, block.exact[lane])
            if has_edges:
                solve = partial(pairs_along, self._edges(block, lane), n_matches=n_matches)
            else:
                solve = partial(least_pairs, weighted, seekers, partners, n_matches, abandoned)
            if weighs_all:
                return complete_sets(solve, np.zeros_like(seekers), n_matches)
            chosen = complete_sets(solve, points.strata[seekers], n_matches)
            return in_axis_order(weighted, seekers, partners, chosen)

        chosen = stoppable(
            lambda abandoned: [solve_lane(lane, abandoned) for lane in lanes if not abandoned[0]],
            len(lanes) * n_pairs * WORK_PER_PAIR,
            self.index.is_late,
        )
        for own in chosen:
            self._require_resolution(np.nonzero(own >= 0)[0], own[own >= 0])
        return np.append(self.ranked_partners, -1)[np.array(chosen)]

    def full_sets(self, sizes: Sizes | None) -> Ints:
        """Each unit's set in the optimal full matching. One that is left alone is unmatched."""

        def solve(abandoned: Flags) -> tuple[Ints, Ints]:
            if sizes is None:
                if self._weighs_all:
                    return stars_along(self._edges())
                return cover(self.points, *self._cells, abandoned)
            order = 1 if self.problem.sample.treated[self.ranked_seekers[0]] else -1
            pairs: AllPairs | BestPairs
            if n_pairs > FEW_PAIRS and not self._weighs_all:
                treated, controls = self._cells[::order]
                pairs = BestPairs(self.points, treated, controls, sizes.min_controls)
            else:
                *ends, distances = self._edges()
                pairs = AllPairs(
                    Edges(ends[order < 0], ends[order > 0], distances), sizes.min_controls
                )
            first, second = bounded_stars(pairs, sizes, abandoned)[::order]
            return first, second

        n_pairs = len(self.ranked_seekers) * len(self.ranked_partners)
        # HiGHS fixes its count of workers once in each thread, so it gets a thread of its own.
        work = n_pairs * WORK_PER_PAIR if sizes is None else np.inf
        rows, columns = stoppable(solve, work, self.index.is_late)
        self._require_resolution(rows, columns)
        sets = np.arange(len(self.problem.sample)) + len(self.problem.sample)
        stars = blocks_of(rows, columns)
        sets[self.ranked_seekers[rows]] = sets[self.ranked_partners[columns]] = stars
        return sets

    def allowed(self) -> pd.DataFrame:
        """Every allowed pair of units, with its distance."""
        rows, columns, distances = self._edges()
        ends = {"seeker": self.ranked_seekers[rows], "partner": self.ranked_partners[columns]}
        return pd.DataFrame({**ends, "distance": distances})

    def _require_resolution(self, rows: Ints, columns: Ints) -> None:
        """Distances are rounded to a share of the longest, which a far outlier makes too coarse."""
        if (table := self.problem.table) is not None:
            ends = self.ranked_seekers[rows], self.ranked_partners[columns]
            mean = entries(table, self.problem.sample.treated, *ends).mean()
            longest = table.max(initial=0, where=table < np.inf)
            if 0 < mean < FEWEST_MEAN_STEPS * longest / COST_STEPS:
                raise DataError(
                    Option("distance"), f" holds {longest:.3g}, beside which optimal matching cannot "
                    f"tell apart distances near {mean:.3g}. To forbid a pair, give it inf.",
                )  # fmt: skip
        if table is not None or (diameter := self._stretched_diameter) is None:
            return
        points, (seekers, partners) = self.space.coordinates, self._cells
        lengths = np.linalg.norm(points[seekers[rows]] - points[partners[columns]], axis=1)
        lengths = lengths[lengths > 1e-14 * diameter]
        if len(lengths) and np.median(lengths) < FEWEST_STEPS * diameter / COST_STEPS:
            columns_of = self.problem.sample.distance
            middle = np.median(columns_of.values, axis=0)
            gaps = np.abs(columns_of.values - middle)
            at = (gaps.max(axis=0) / np.maximum(np.median(gaps, axis=0), 1e-300)).argmax()
            raise DataError(
                f"{columns_of.names[at]!r} holds {columns_of.values[gaps[:, at].argmax(), at]:.6g}, so "
                "far from its other values that optimal matching cannot tell their distances apart. "
                "If that is a code for a missing value, make it missing; otherwise take logarithms."
            )

    @cached_property
    def _stretched_diameter(self) -> float | None:
        """The points' range, if a far outlier sets it."""
        points = self.space.coordinates
        diameter, some = float(np.ptp(points)), points[:: len(points) // 50 + 1]
        typical = np.median(np.abs(some - some[len(some) // 2]).sum(axis=1))
        return diameter if diameter > FAR_OUTLIER * typical else None

    @property
    def _weighs_all(self) -> bool:
        return self.problem.table is not None or not self.problem.sample.conventions.shortlists

    @property
    def _cells(self) -> tuple[Ints, Ints]:
        cell_of = self.problem.cells.of_unit
        return cell_of[self.ranked_seekers], cell_of[self.ranked_partners]

    def _edges(self, block: Block | None = None, lane: int = 0) -> Edges:
        """Every allowed pair, by position in `ranked_seekers` and `ranked_partners`."""
        if self.problem.table is not None:
            matrix = self.problem.between(*self._cells)
            rows, columns = np.nonzero(matrix < np.inf)
            require_few_pairs(len(rows) * self.problem.options.n_matches, BYTES_PER_EDGE)
            return Edges(rows, columns, matrix[rows, columns])
        rows, columns = self._allowed_pairs
        seekers, partners = self._cells
        ends, exact = (seekers[rows], partners[columns]), (block or self.space.euclidean()).exact
        return Edges(rows, columns, distances_along(self.space.coordinates, *ends, exact, lane))

    @cached_property
    def _allowed_pairs(self) -> tuple[Ints, Ints]:
        from scipy.sparse import csr_array

        cells, index = self.problem.cells, self.index
        n_allowed = index.n_allowed(self.matchable, MOST_LINKS)
        n_pairs = int(cells.counts[index.seekers[self.matchable]] @ n_allowed)
        require_few_pairs(n_pairs * self.problem.options.n_matches, BYTES_PER_EDGE)
        everywhere = self.space.euclidean(tie_radius=np.inf)
        links = index.renumbered(index.links(everywhere, 1, self.matchable, n_expected=n_pairs))
        ends = links[:, SEEKER], links[:, PARTNER]
        joined = csr_array((np.ones(len(links), dtype=bool), ends), shape=(len(cells), len(cells)))
        seekers, partners = self._cells
        allowed = joined[seekers][:, partners]
        allowed.sort_indices()
        rows, columns = allowed.nonzero()
        return rows.astype(np.int64), columns.astype(np.int64)


def _weighted(points: Points, factor: Floats) -> Points:
    """The points, moved so that a row of weights, or a matrix's factor, becomes Euclidean."""
    n_axes = factor.shape[1]
    is_diagonal = len(factor) < n_axes
    if is_diagonal and (factor == 1).all():
        return points
    axes, rest = np.hsplit(points.coordinates, [n_axes])
    # Unlike BLAS, einsum rounds every row alike, so that equal rows stay equal.
    axes = axes * np.sqrt(factor) if is_diagonal else np.einsum("ij,jk", axes, factor)
    return replace(points, coordinates=np.hstack([axes, rest]))
