"""Full matching with limits on the sets' sizes, as a linear program over the allowed pairs.

Each unit's count of pairs lies between two bounds. That is a flow problem, so the program's vertices
are whole, and the cheapest holds no pair that both of its units could spare: it is a set of stars.
"""

from typing import NamedTuple

import numpy as np

from genmatch.data.cells import Cells
from genmatch.distance.assignment.all_pairs import Edges, without_bridges
from genmatch.distance.assignment.sides import LONGEST_DISTANCE, Neighbours, dealt, merged, rescaled
from genmatch.distance.assignment.transport import heed
from genmatch.distance.neighbours.index import Points
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, MatchingError, Option

# Costs are at most 1, and a pair that would save less than this is left out.
TOLERANCE = 1e-9
OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "solver": "simplex",
    "dual_feasibility_tolerance": TOLERANCE,
}
DUAL_SIMPLEX, PRIMAL_SIMPLEX = 1, 4


class Sizes(NamedTuple):
    """The fewest and the most controls in a set, and the most treated units."""

    min_controls: int
    max_controls: float
    max_treated: float


class AllPairs:
    """Every allowed pair. The nodes are the treated units, which are its rows, and then the controls."""

    capacity, strategy = 1.0, DUAL_SIMPLEX

    def __init__(self, edges: Edges, min_controls: int) -> None:
        self.is_usable = np.bincount(edges.rows) >= min_controls
        sizes = len(self.is_usable), edges.columns.max() + 1
        self.rows, self.columns = (Cells.of_single_units(np.ones(size)) for size in sizes)
        kept = self.is_usable[edges.rows]
        self._ends = np.array([edges.rows[kept], edges.columns[kept] + sizes[0]])
        self._costs = edges.distances[kept] / (edges.distances.max() or 1)

    def candidates(self, prices: Floats) -> tuple[Ints, Floats]:
        return self._ends, self._costs


class BestPairs:
    """The pair of least reduced cost at each node, found in a tree. Identical units are one node."""

    # With a capacity, a pair that is in use could hide the best of the others.
    capacity, strategy = np.inf, PRIMAL_SIMPLEX

    def __init__(self, points: Points, treated: Ints, controls: Ints, min_controls: int) -> None:
        points = rescaled(points, 1)
        self.rows, self.columns = rows, columns = merged(points, treated), merged(points, controls)
        ends = treated[rows.first], controls[columns.first]
        self._sides = {1: Neighbours(points, *ends), -1: Neighbours(points, ends[1], ends[0])}
        nearest = self._sides[1].cheapest(
            np.arange(len(rows)), np.zeros(len(columns)), min_controls
        )
        self.is_usable = np.append(columns.counts, 0)[nearest[0]].sum(axis=1) >= min_controls

    def candidates(self, prices: Floats) -> tuple[Ints, Floats]:
        prices[np.flatnonzero(~self.is_usable)] = -np.inf
        ends, costs = [], []
        for order, side in self._sides.items():
            own, others = np.split(np.arange(len(prices)), [len(self.rows)])[::order]
            charges = (prices[others].max() - prices[others]) * LONGEST_DISTANCE
            best, distances = side.cheapest(own - own[0], charges, 1)
            ends.append(np.array([own, others[best[:, 0]]])[::order])
            costs.append(distances[:, 0] / LONGEST_DISTANCE)
        return np.hstack(ends), np.hstack(costs)


def bounded_stars(pairs: AllPairs | BestPairs, sizes: Sizes, abandoned: Flags) -> tuple[Ints, Ints]:
    """The treated units and controls of the stars that hold the most units at the least distance."""
    rows, columns = pairs.rows, pairs.columns
    if pairs.is_usable.any():
        most_treated = sizes.max_treated if sizes.min_controls == 1 else 1.0
        least = np.append(rows.counts * sizes.min_controls, columns.counts)
        most = np.append(rows.counts * sizes.max_controls, columns.counts * most_treated)
        one, other = _cheapest(pairs, least, most, abandoned)
        is_short = (np.bincount(one, minlength=len(rows)) < least[: len(rows)]) & pairs.is_usable
        if sizes.min_controls == 1 or not is_short.any():
            return without_bridges(dealt(rows, one), dealt(columns, other - len(rows)))
    raise DataError(
        "There are too few allowed controls to give each treated unit its own ",
        Option("min_controls", sizes.min_controls), ". Lower it, or loosen the constraints.",
    )  # fmt: skip


def _cheapest(pairs: AllPairs | BestPairs, least: Ints, most: Floats, abandoned: Flags) -> Ints:
    """The ends of the edges that leave the nodes least short of their bounds, and then cost least.

    The program starts without edges, and takes in those that its prices show would help.
    """
    import highspy

    solver, n_nodes = highspy.Highs(), len(least)
    for option, value in (OPTIONS | {"simplex_strategy": pairs.strategy}).items():
        solver.setOptionValue(option, value)
    nodes, ones = np.arange(n_nodes), np.ones(n_nodes)
    solver.addRows(n_nodes, least, most, 0, [], [], [])
    # Falling short by one costs more than any chain of swaps could save.
    solver.addCols(n_nodes, n_nodes * ones, 0 * ones, np.inf * ones, n_nodes, nodes, nodes, ones)
    listed, as_key = np.zeros((2, 0), dtype=np.int64), np.array([n_nodes, 1])
    while True:
        heed(abandoned)
        solver.run()
        if (status := solver.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise MatchingError(f"HiGHS could not solve the full matching: {status.name}.")
        solution = solver.getSolution()
        ends, costs = pairs.candidates(prices := np.array(solution.row_dual))
        reduced = costs - prices[ends[0]] - prices[ends[1]]
        helpful = np.flatnonzero(reduced < -TOLERANCE)
        if not len(helpful := helpful[~np.isin(as_key @ ends[:, helpful], as_key @ listed)]):
            return listed.repeat(np.rint(solution.col_value[n_nodes:]).astype(np.int64), axis=1)
        new = helpful[_best_at_nodes(ends[:, helpful], reduced[helpful], listed.shape[1])]
        n_new = len(new)
        solver.addCols(
            n_new, costs[new], np.zeros(n_new), np.full(n_new, pairs.capacity),
            2 * n_new, 2 * np.arange(n_new), ends[:, new].T.ravel(), np.ones(2 * n_new),
        )  # fmt: skip
        listed = np.hstack([listed, ends[:, new]])


def _best_at_nodes(ends: Ints, costs: Floats, seed: int) -> Ints:
    """A cheapest edge at each node. Equal nodes draw among equal edges, so as not to take the same."""
    chosen = []
    for side in ends:
        lowest = np.full(side.max() + 1, np.inf)
        np.minimum.at(lowest, side, costs)
        best = np.random.default_rng(seed).permutation(np.flatnonzero(costs == lowest[side]))
        chosen.append(best[np.unique(side[best], return_index=True)[1]])
    return np.union1d(*chosen)
