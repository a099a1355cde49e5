"""Matching one problem in one space, under a block of metrics at a time."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd

from fitness import Matchings
from fitness.toolkit import as_matchings
from genmatch.data.cells import Cells, number_distinct
from genmatch.data.own_weights import link_tilts
from genmatch.distance.assignment.bipartite import Bipartite
from genmatch.distance.cuda.shortlister import Shortlister
from genmatch.distance.neighbours.greedy import Units, match_greedily
from genmatch.distance.neighbours.index import BYTES_PER_LINK, MOST_LINKS, Index, require_memory
from genmatch.distance.neighbours.links import list_pairs
from genmatch.distance.neighbours.metrics import RADIUS, RELATIVE_TIE, Block
from genmatch.distance.neighbours.pool import Pool, new_pool
from genmatch.distance.neighbours.shortlists import Mapper
from genmatch.distance.neighbours.tree import leaves_of
from genmatch.distance.neighbours.walk import Shortlists
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.distance.stopping import never, stoppable
from genmatch.distance.table import least_in_rows
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.errors import DataError, Option

# Without replacement, each unit first lists this many more neighbours than it needs.
SPARE_NEIGHBOURS = 3
# When a list runs out, this many partners are quicker to scan than to walk.
MOST_SCANNED = 600
# With at most this many partners for each one sought, lists often run out, and scanning pays.
SCARCE = 3
# The same bound for a wide metric, for which walking the tree is slower.
SCARCE_IF_WIDE = 30
# A metric is wide from this many terms.
FEWEST_WIDE_TERMS = 16


class Direction:
    """One group seeking matches in the other."""

    def __init__(
        self,
        problem: Problem,
        space: Space,
        treated_seek: bool,
        is_late: Callable[[], bool],
        many_metrics: bool,
    ) -> None:
        self.problem, self.space, self.treated_seek = problem, space, treated_seek
        self.partner_noun = "control" if treated_seek else "treated unit"
        seekers, partners = map(problem.cells_of_group, (treated_seek, not treated_seek))
        points, constraints = problem.points(space, treated_seek), problem.constraints
        self.index = index = Index(points, seekers, partners, is_late, many_metrics)
        in_stratum = index.supply.under_node[index.queries.strata]
        self._in_strata = np.flatnonzero(in_stratum >= problem.options.fewest_matches)
        self._require_few_matches()
        # Constraints do not depend on the metric, so neither does who can be matched.
        self.matchable = self._in_strata
        if len(constraints.limits) or len(constraints.forbidden):
            self.matchable = self._within(self.matchable, len(constraints.limits))
        # The user's own distances, as the index numbers their ends. Without any, this is empty.
        self._table: Floats = np.zeros((0, 0))
        if problem.table is not None:
            self._table = problem.between(index.seekers, index.partners)
            n_allowed = np.isfinite(self._table).sum(axis=1)[self.matchable]
            self.matchable = self.matchable[n_allowed >= problem.options.fewest_matches]

    def unmatchable(self) -> pd.Series:
        """By cell, the first constraint that leaves it too few matches."""
        constraints, n_matches = self.problem.constraints, self.problem.options.fewest_matches
        none = f"no {self.partner_noun}" if n_matches == 1 else f"too few {self.partner_noun}s"
        in_stratum = (
            f"{none} in its exact stratum of {', '.join(map(str, constraints.exact_names))}"
        )
        reasons = pd.Series(in_stratum, index=np.arange(len(self.index.seekers)), dtype=object)
        lost = np.setdiff1d(self._in_strata, self.matchable)
        reasons[lost] = f"{none} outside its forbidden pairs"
        for n_calipers, caliper in enumerate(constraints.calipers):
            lost = self._within(lost, n_calipers)
            reasons[lost] = f"{none} {caliper.rule}"
        if self._table.size:
            reasons[self._within(lost, len(constraints.limits))] = f"{none} at a finite distance"
        return reasons.set_axis(self.index.seekers).iloc[np.delete(reasons.index, self.matchable)]

    @cached_property
    def on_gpu(self) -> Shortlister:
        return Shortlister(self.index, self.matchable, self.need)

    @property
    def need(self) -> int:
        """How many neighbours each seeker lists."""
        options = self.problem.options
        return options.n_matches + (0 if options.replace else SPARE_NEIGHBOURS)

    def shortlists(self, block: Block, map_lanes: Mapper) -> Shortlists:
        """What `links` may take in place of the tree, for every share."""
        return self.index.shortlists(block, self.need, self._listing, map_lanes)

    @property
    def _listing(self) -> Ints:
        return self.matchable[:0] if self.problem.options.order == "optimal" else self.matchable

    def links(
        self, block: Block, share: int = 0, n_shares: int = 1, shortlists: Shortlists | None = None
    ) -> Ints:
        """For one share of the seekers, their matches; without replacement, those to try first."""
        size = len(self._listing)
        which = self.matchable[size * share // n_shares : size * (share + 1) // n_shares]
        if not self._table.size:
            return self.index.links(block, self.need, which, shortlists=shortlists)
        # Without replacement the kernel reads the table itself.
        which, radius = which if self.problem.options.replace else which[:0], block.ties[0, RADIUS]
        rows, columns = least_in_rows(
            self._table[which],
            self.need,
            lambda last: np.hypot(last * (1 + RELATIVE_TIE), radius**0.5),
        )
        return np.column_stack([which[rows], columns, np.ones_like(rows)])

    def assign(self, block: Block, lanes: range, links: Ints) -> Ints:
        """Without replacement: by lane and by seeker in turn, a row of partners or of −1."""
        options, index = self.problem.options, self.index
        if options.order == "optimal":
            return self.optimal.assign(block, lanes)
        seekers, partners, units = self.units
        task = partial(
            match_greedily, index.tree, index.queries, index.supply, block, units, links,
            np.array(lanes), options.n_matches, options.order == "closest", self._pool(block),
            self._table,
        )  # fmt: skip
        work = len(lanes) * len(seekers) * options.n_matches * len(partners) * len(block.screen)
        chosen = stoppable(task, work, index.is_late)
        return np.where(chosen < 0, -1, partners[chosen])

    @cached_property
    def optimal(self) -> Bipartite:
        seekers, partners, units = self.units
        ranked = partners[np.argsort(units.ranks)]
        points = self.problem.points(self.space, self.treated_seek)
        return Bipartite(
            self.problem, self.space, points, self.index, self.matchable, seekers, ranked
        )

    def _pool(self, block: Block) -> Pool:
        """Scanning pays where lists often run out, unless the tree can rule out nearly everything."""
        tree, n_terms = self.index.tree, len(block.screen)
        n_points, n_sought = len(tree.points), len(self.matchable) * self.problem.options.n_matches
        if n_terms >= FEWEST_WIDE_TERMS:
            pays = n_points <= SCARCE_IF_WIDE * n_sought
        else:
            pays = n_points <= min(SCARCE * n_sought, MOST_SCANNED * 2**n_terms)
            pays &= not len(self.index.queries.limits)
        is_small = n_points <= MOST_SCANNED
        return new_pool(tree, 4 if pays and not is_small else 2, pays or is_small)

    def _require_few_matches(self) -> None:
        options, index = self.problem.options, self.index
        if options.replace:
            # Identical units share a link, so this is the fewest that there can be.
            fullest = index.supply.at_point.max(initial=1)
            n_pairs = len(self._in_strata) * options.n_matches // fullest
        else:
            n_seekers = self.problem.cells.counts[index.seekers[self._in_strata]].sum()
            n_pairs = n_seekers * options.n_matches
        if n_pairs > MOST_LINKS:
            raise DataError(
                Option("n_matches", options.n_matches),
                f" asks for at least {n_pairs:,} pairs, and the limit is {MOST_LINKS:,}. Lower it.",
            )
        if options.n_matches > 1:
            require_memory(n_pairs, BYTES_PER_LINK, "Lower ", Option("n_matches"), ".")

    def _within(self, which: Ints, n_calipers: int) -> Ints:
        limits = self.problem.constraints.limits.copy()
        limits[n_calipers:] = np.inf
        return self.index.can_have(self.problem.options.fewest_matches, which, limits)

    @cached_property
    def units(self) -> tuple[Ints, Ints, Units]:
        """The seekers in turn, the partners point by point, and both as the kernel takes them."""
        cells, ranks, index = self.problem.cells, self.problem.ranks, self.index
        seekers, owners = cells.members(index.seekers[self.matchable])
        turns = self.problem.turns(seekers)
        partners, points = cells.members(index.partners)
        if len(partners) > len(index.partners):
            partners = partners[np.lexsort([ranks[partners], points])]
        starts = offsets(index.supply.at_point)
        options = self.problem.options
        in_rounds = options.fewest_matches < options.n_matches or options.order == "largest"
        units = Units(
            self.matchable[owners[turns]], starts, ranks[partners], leaves_of(index.tree),
            int(options.fewest_matches), bool(in_rounds),
        )  # fmt: skip
        return seekers[turns], partners, units


class Matcher:
    """Every direction that the estimand needs."""

    def __init__(
        self,
        problem: Problem,
        space: Space,
        is_late: Callable[[], bool] = never,
        many_metrics: bool = False,
    ) -> None:
        self.problem, self.space, self.factors = problem, space, problem.factors
        self.directions = [
            Direction(problem, space, seek, is_late, many_metrics) for seek in problem.directions
        ]
        cells = [direction.index.seekers[direction.matchable] for direction in self.directions]
        self.n_matchable = int(problem.cells.counts[np.concatenate(cells)].sum())
        if not self.n_matchable:
            counts = self.unmatchable().value_counts()
            causes = "; ".join(f"{count} with {reason}" for reason, count in counts.items())
            raise DataError(f"No unit can be matched: {causes}. Loosen that constraint.")

    def unmatchable(self) -> pd.Series:
        """By unit, the constraint that leaves it too few matches."""
        by_cell = pd.concat([direction.unmatchable() for direction in self.directions])
        units, owners = self.problem.cells.members(by_cell.index.to_numpy(np.int64))
        return pd.Series(by_cell.to_numpy()[owners], index=units, dtype=object)

    def assign(
        self, block: Block, lanes: range, links: list[Ints]
    ) -> tuple[Ints, Ints, Floats, Ints]:
        """Without replacement: some lanes' seekers, partners and weights, and where each starts."""
        sample, directions = self.problem.sample, zip(self.directions, links, strict=True)
        active = [(one, listed) for one, listed in directions if len(one.matchable)]
        partners = np.hstack([one.assign(block, lanes, listed) for one, listed in active])
        ranked = np.concatenate([one.units[0] for one, _ in active])
        starts, found = offsets((partners >= 0).sum(axis=(1, 2))), partners[:, :, 0] >= 0
        seekers, partners = np.broadcast_to(ranked, found.shape)[found], partners[found]
        is_pair = partners >= 0
        mass = sample.weights[partners] * is_pair
        weights = mass * (sample.weights[seekers] / mass.sum(axis=1))[:, None]
        return np.repeat(seekers, is_pair.sum(axis=1)), partners[is_pair], weights[is_pair], starts

    def assigned_matchings(
        self, block: Block, lanes: range, links: list[Ints]
    ) -> tuple[Matchings, Ints]:
        """Without replacement: some lanes' pairs, and how many matchable units each leaves out."""
        seekers, partners, weights, starts = self.assign(block, lanes, links)
        is_first = np.diff(seekers, prepend=-1) != 0
        is_first[starts[:-1][starts[:-1] < len(seekers)]] = True
        n_lost = self.n_matchable - np.diff(np.searchsorted(np.flatnonzero(is_first), starts))
        if self.factors is None:
            treated = self.problem.sample.treated
            return as_matchings(seekers, partners, weights, treated, starts), n_lost
        units = Cells.of_single_units(self.problem.sample.weights)
        return self._tilted(units, seekers, partners, weights, starts), n_lost

    def linked_matchings(self, links: Ints, first_lane: int, starts: Ints) -> Matchings:
        """With replacement: some lanes' pairs, which begin at `starts`."""
        problem, cells = self.problem, self.problem.cells
        listed = partial(list_pairs, links, cells.mass, first_lane=first_lane, starts=starts)
        if self.factors is None:
            return Matchings.from_pairs(starts, *listed(cells.first, problem.cell_is_treated))
        # Calling every cell treated lists the pairs by role, with the seeker first.
        seekers, partners, weights = listed(np.arange(len(cells)), np.ones(len(cells), dtype=bool))
        return self._tilted(cells, seekers, partners, weights, starts)

    def _tilted(
        self, cells: Cells, seekers: Ints, partners: Ints, weights: Floats, starts: Ints
    ) -> Matchings:
        factors, treated = self.factors, self.problem.sample.treated
        assert factors is not None
        ends = cells.first[seekers], cells.first[partners]
        sides = 2 * np.repeat(np.arange(len(starts) - 1), np.diff(starts)) + treated[ends[0]]
        if self.problem.sample.conventions.exact_shares:
            sides = number_distinct([sides, self.problem.constraints.strata[ends[0]]], len(sides))
        tilts = link_tilts(cells, factors, seekers, partners, weights, sides)
        return as_matchings(*ends, weights, treated, starts, tilts)
