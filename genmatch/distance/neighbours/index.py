"""One set of points that seek neighbours among another."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import Block
from genmatch.distance.neighbours.shortlists import (
    Mapper,
    no_shortlists,
    repays_sweep,
    shortlisted,
    sweep_cost,
)
from genmatch.distance.neighbours.sweep import Offers
from genmatch.distance.neighbours.tree import FIRST, LARGE_LEAF, LAST, SMALL_LEAF, build_tree
from genmatch.distance.neighbours.walk import Queries, Shortlists, Supply, count_allowed, find_links
from genmatch.distance.stopping import never, stoppable
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.errors import DataError, Option

MOST_LINKS = 50_000_000
# More links than this are counted before they are stored.
MOST_UNCOUNTED = 10_000_000
# What a link takes at the peak of making a matching.
BYTES_PER_LINK = 90
# How many seekers try the walk, before it is chosen or not.
N_TRIED = 8
# Among this many axes boxes rule out so little that a sweep is quicker with few of them.
FEWEST_WIDE_AXES = 16


def require_memory(n_pairs: int, bytes_each: int, *remedy: str | Option) -> None:
    """Refuse pairs for which the system would not grant memory. Asking for it uses none."""
    try:
        np.empty((n_pairs, bytes_each), dtype=np.uint8)
    except MemoryError:
        raise DataError(
            f"{n_pairs:,} pairs need about {n_pairs * bytes_each / 1e9:.1f} GB of memory, which "
            "is more than this process may have. ", *remedy,
        ) from None  # fmt: skip


@dataclass(frozen=True, kw_only=True, eq=False)
class Points:
    """Coordinates with counts, and the rules for which of them may be joined."""

    coordinates: Floats  # the distance's axes, followed by a column for each of `limits`
    counts: Ints
    strata: Ints
    limits: Floats = field(default_factory=lambda: np.zeros(0))  # the largest differences allowed
    # Pairs of points, listed in both orders.
    forbidden: Ints = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))

    @classmethod
    def unconstrained(cls, coordinates: Floats, counts: Ints) -> Self:
        return cls(coordinates=coordinates, counts=counts, strata=np.zeros_like(counts))


class Index:
    """Finds, for each of the `seekers`, its nearest among the `partners`.

    Both are positions in `points`, and are kept in the order that the kernels number them.
    Once `is_late`, a long walk ends with `OutOfTimeError`. A finer tree repays its making
    where there are `many_metrics`.
    """

    def __init__(
        self,
        points: Points,
        seekers: Ints,
        partners: Ints,
        is_late: Callable[[], bool] = never,
        many_metrics: bool = False,
    ) -> None:
        self.is_late = is_late
        coordinates, strata = points.coordinates, points.strata
        n_axes = coordinates.shape[1] - len(points.limits)
        may_sweep = repays_sweep(len(seekers), len(partners), n_axes)
        least_leaf = LARGE_LEAF if n_axes < FEWEST_WIDE_AXES else n_axes**2
        if many_metrics or len(points.limits) or not may_sweep:
            least_leaf = SMALL_LEAF
        self.tree, self.partners = build_tree(coordinates, partners, n_axes, strata, least_leaf)
        # Seekers that follow each other then walk the same branches, which stay in the cache.
        queried, self.seekers = build_tree(coordinates, seekers, n_axes, strata, least_leaf)
        counts = points.counts[self.partners]
        below, nodes = offsets(counts), self.tree.nodes
        self.supply = Supply(counts, below[nodes[:, LAST]] - below[nodes[:, FIRST]])
        banned = self._banned(points) if len(points.forbidden) else points.forbidden
        self.queries = Queries(
            points=queried.points,
            strata=strata[self.seekers],
            limits=points.limits,
            forbidden_starts=offsets(np.bincount(banned[:, 0], minlength=len(seekers))),
            forbidden=banned[:, 1].copy(),
        )

    def _banned(self, points: Points) -> Ints:
        """The forbidden pairs of a seeker and a partner, in the kernels' numbering and in order."""
        as_query, as_point = np.full((2, len(points.strata)), -1)
        as_query[self.seekers] = np.arange(len(self.seekers))
        as_point[self.partners] = np.arange(len(self.partners))
        queries, partners = as_query[points.forbidden[:, 0]], as_point[points.forbidden[:, 1]]
        banned = np.column_stack([queries, partners])[np.lexsort([partners, queries])]
        return banned[(banned >= 0).all(axis=1)]

    def shortlists(
        self, block: Block, need: int, which: Ints, map_lanes: Mapper | None = None
    ) -> Shortlists:
        """For some seekers in rising order, shortlists that spare them the walk, where that pays."""
        tree = self.tree
        if not self._sweeping_pays(block, need, which):
            return no_shortlists(len(self.seekers))
        free = Offers(self.supply.at_point, np.zeros(len(tree.points)), np.zeros(len(tree.nodes)))
        return shortlisted(tree, self.queries, free, block, need, which, map_lanes, self.is_late)

    def _sweeping_pays(self, block: Block, need: int, which: Ints) -> bool:
        """For several metrics, that depends on how much the tree rules out for a few seekers."""
        if not repays_sweep(len(which), len(self.partners), len(block.screen), need):
            return False
        if len(block.ties) == 1:
            return True
        tried = which[:: len(which) // N_TRIED + 1].copy()
        *_, n_terms = find_links(
            self.tree, self.queries, self.supply, block, need, tried, 0, MOST_LINKS,
            no_shortlists(len(self.seekers)), np.zeros(1, dtype=bool),
        )  # fmt: skip
        sweeps = len(block.ties) * sweep_cost(self.tree, len(which), need)
        return bool(sweeps < n_terms * len(which) / len(tried))

    def links(
        self,
        block: Block,
        need: int,
        which: Ints | None = None,
        shortlists: Shortlists | None = None,
        n_expected: int = 0,
    ) -> Ints:
        """The links of some seekers, by default all, in the kernels' numbering."""
        which = np.arange(len(self.seekers)) if which is None else which
        if not len(which):
            return np.zeros((0, 3), dtype=np.int64)
        most = MOST_LINKS * len(which) // len(self.seekers)
        most = max(most, n_expected, 2 * need * len(which))
        walk = partial(find_links, self.tree, self.queries, self.supply, block, need, which)
        listed = shortlists or self.shortlists(block, need, which)
        work = len(which) * len(self.partners) * (len(block.screen) + need)
        room = max(MOST_UNCOUNTED, n_expected)
        links, n_links, _ = stoppable(partial(walk, room, most, listed), work, self.is_late)
        if n_links > most:
            raise DataError(
                f"Ties make more than {MOST_LINKS:,} pairs of distinct units. Lower ",
                Option("tie_tolerance"),
                ", or give weight to a covariate that tells the units apart.",
            )
        if len(links) == n_links:
            return links
        del links
        require_memory(n_links, BYTES_PER_LINK, "Lower ", Option("tie_tolerance"), ".")
        return stoppable(partial(walk, n_links, most, listed), work, self.is_late)[0]

    def renumbered(self, links: Ints) -> Ints:
        """Rewrite links, in place, to hold positions in `points`."""
        links[:, SEEKER] = self.seekers[links[:, SEEKER]]
        links[:, PARTNER] = self.partners[links[:, PARTNER]]
        return links

    def can_have(self, need: int, which: Ints, limits: Floats) -> Ints:
        """Those of some seekers that have `need` units within these calipers."""
        queries = self.queries._replace(limits=limits)
        return which[count_allowed(self.tree, queries, self.supply, which, need, 2**62) >= need]

    def n_allowed(self, which: Ints, most: int) -> Ints:
        """How many units each of some seekers may be joined to, until the total passes `most`."""
        return count_allowed(self.tree, self.queries, self.supply, which, most + 1, most)
