"""One group's units and the other's, as the two sides of an optimal matching."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genmatch.distance.assignment import BYTES_PER_EDGE, WORK_PER_EDGE, Edges, assign_optimally
from genmatch.distance.neighbours.index import MOST_LINKS, Index, require_memory
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import Block
from genmatch.distance.neighbours.walk import distances_along
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.distance.stopping import stoppable
from genmatch_core.arrays import Flags, Ints
from genmatch_core.errors import DataError, Option


@dataclass(frozen=True, eq=False)
class Bipartite:
    """The seekers that can be matched and their partners, each in order of rank."""

    problem: Problem
    space: Space
    index: Index
    matchable: Ints
    ranked_seekers: Ints
    ranked_partners: Ints

    def assign(self, block: Block, lanes: range) -> Ints:
        """By lane and by seeker, a row of partners or of −1."""
        n_seekers, n_matches = len(self.ranked_seekers), self.problem.options.n_matches

        def solve(abandoned: Flags) -> Ints:
            edges = (self.edges(block, lane) for lane in lanes if not abandoned[0])
            return np.array([assign_optimally(one, n_seekers, n_matches) for one in edges])

        n_edges = len(self._allowed_pairs[0]) * n_matches
        chosen = stoppable(solve, len(lanes) * n_edges * WORK_PER_EDGE, self.index.is_late)
        return np.where(chosen < 0, -1, self.ranked_partners[chosen])

    def edges(self, block: Block, lane: int) -> Edges:
        """Every allowed pair, by position in `ranked_seekers` and `ranked_partners`."""
        rows, columns = self._allowed_pairs
        cell_of, points = self.problem.cells.of_unit, self.space.coordinates
        ends = cell_of[self.ranked_seekers][rows], cell_of[self.ranked_partners][columns]
        return Edges(rows, columns, distances_along(points, *ends, block.exact, lane))

    @cached_property
    def _allowed_pairs(self) -> tuple[Ints, Ints]:
        from scipy.sparse import csr_array

        cells, index = self.problem.cells, self.index
        n_allowed = index.n_allowed(self.matchable, MOST_LINKS)
        n_pairs = int(cells.counts[index.seekers[self.matchable]] @ n_allowed)
        n_edges = n_pairs * self.problem.options.n_matches
        remedy = (
            "Rule some out with ", Option("caliper", python="caliper="), " or ",
            Option("exact", python="exact="), ", or match closest pair first.",
        )  # fmt: skip
        if n_edges > MOST_LINKS:
            raise DataError(
                f"Optimal matching would weigh more than {MOST_LINKS:,} possible pairs. ", *remedy
            )
        require_memory(n_edges, BYTES_PER_EDGE, *remedy)
        everywhere = self.space.euclidean(tie_radius=np.inf)
        links = index.renumbered(index.links(everywhere, 1, self.matchable, n_expected=n_pairs))
        ends = links[:, SEEKER], links[:, PARTNER]
        joined = csr_array((np.ones(len(links), dtype=bool), ends), shape=(len(cells), len(cells)))
        allowed = joined[cells.of_unit[self.ranked_seekers]][:, cells.of_unit[self.ranked_partners]]
        allowed.sort_indices()
        rows, columns = allowed.nonzero()
        return rows.astype(np.int64), columns.astype(np.int64)
