"""Full matching with limits on the sets' sizes, as a linear program over the allowed pairs.

Each unit's count of pairs lies between two bounds. That is a flow problem, so the program's vertices
are whole, and the cheapest holds no pair that both of its units could spare: it is a set of stars.
"""

from typing import NamedTuple

import numpy as np

from genmatch.distance.assignment.all_pairs import Edges
from genmatch.distance.assignment.transport import heed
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


class Sizes(NamedTuple):
    """The fewest and the most controls in a set, and the most treated units."""

    min_controls: int
    max_controls: float
    max_treated: float


def bounded_stars(edges: Edges, sizes: Sizes, abandoned: Flags) -> Ints:
    """The edges of the stars that hold the most units at the least distance. Rows are treated."""
    n_allowed = np.bincount(edges.rows)
    usable = np.flatnonzero(n_allowed[edges.rows] >= sizes.min_controls)
    ends = np.array([edges.rows[usable], edges.columns[usable] + len(n_allowed)])
    is_treated = np.arange(len(n_allowed) + edges.columns.max() + 1) < len(n_allowed)
    least = np.where(is_treated, sizes.min_controls, 1.0)
    most_treated = sizes.max_treated if sizes.min_controls == 1 else 1.0
    most = np.where(is_treated, sizes.max_controls, most_treated)
    costs = edges.distances[usable] / (edges.distances.max() or 1)
    chosen = _cheapest(ends, costs, least, most, abandoned)

    counts = np.bincount(ends[:, chosen].ravel(), minlength=len(least))
    n_short = np.count_nonzero(
        (counts < least)[: len(n_allowed)] & (n_allowed >= sizes.min_controls)
    )
    if not len(usable) or (n_short and sizes.min_controls > 1):
        raise DataError(
            "There are too few allowed controls to give each treated unit its own ",
            Option("min_controls", sizes.min_controls), ". Lower it, or loosen the constraints.",
        )  # fmt: skip
    # A pair of equal units costs nothing, and so may join two stars.
    for edge in chosen[(counts[ends[:, chosen]] > 1).all(axis=0)]:
        if (counts[ends[:, edge]] > 1).all():
            counts[ends[:, edge]] -= 1
            usable[edge] = -1
    kept = usable[chosen]
    return kept[kept >= 0]


def _cheapest(ends: Ints, costs: Floats, least: Floats, most: Floats, abandoned: Flags) -> Ints:
    """The edges that leave the nodes least short of their bounds, and then cost the least.

    The program starts without edges, and takes in those that its prices show would help.
    """
    import highspy

    solver, n_nodes = highspy.Highs(), len(least)
    for option, value in OPTIONS.items():
        solver.setOptionValue(option, value)
    nodes, ones = np.arange(n_nodes), np.ones(n_nodes)
    solver.addRows(n_nodes, least, most, 0, [], [], [])
    # Falling short by one costs more than any chain of swaps could save.
    solver.addCols(n_nodes, n_nodes * ones, 0 * ones, np.inf * ones, n_nodes, nodes, nodes, ones)
    listed = np.zeros(0, dtype=np.int64)
    while True:
        heed(abandoned)
        solver.run()
        if (status := solver.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise MatchingError(f"HiGHS could not solve the full matching: {status.name}.")
        solution = solver.getSolution()
        prices = np.array(solution.row_dual)
        reduced = costs - prices[ends[0]] - prices[ends[1]]
        reduced[listed] = 0.0
        if not len(helpful := np.flatnonzero(reduced < -TOLERANCE)):
            return listed[np.array(solution.col_value)[n_nodes:] > 0.5]
        new = helpful[_best_at_nodes(ends[:, helpful], reduced[helpful], len(listed))]
        n_new = len(new)
        solver.addCols(
            n_new, costs[new], np.zeros(n_new), np.ones(n_new),
            2 * n_new, 2 * np.arange(n_new), ends[:, new].T.ravel(), np.ones(2 * n_new),
        )  # fmt: skip
        listed = np.append(listed, new)


def _best_at_nodes(ends: Ints, costs: Floats, seed: int) -> Ints:
    """A cheapest edge at each node. Equal nodes draw among equal edges, so as not to take the same."""
    chosen = []
    for side in ends:
        lowest = np.full(side.max() + 1, np.inf)
        np.minimum.at(lowest, side, costs)
        best = np.random.default_rng(seed).permutation(np.flatnonzero(costs == lowest[side]))
        chosen.append(best[np.unique(side[best], return_index=True)[1]])
    return np.union1d(*chosen)
