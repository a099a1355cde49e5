"""Matching without replacement, from short lists that are extended when they run out."""

from typing import Any, NamedTuple

import numpy as np

from genmatch.distance.neighbours.links import MASK, PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import Block, tie_cutoff
from genmatch.distance.neighbours.pool import Pool, fill, scan, set_free
from genmatch.distance.neighbours.tree import PARENT, Tree
from genmatch.distance.neighbours.walk import (
    Queries,
    Scratch,
    Supply,
    exact_distance,
    find_nearest,
    new_scratch,
)
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel

# How many points a unit can remember from a walk after its first list has run out.
REFILL = 8
Choice = tuple[int, float]


class Units(NamedTuple):
    """The units behind the queries and points, for matching without replacement."""

    queries: Ints  # each seeker's query, in the order in which seekers win ties
    starts: Ints  # point p holds the partners `starts[p]` up to `starts[p + 1]`
    ranks: Ints  # the order in which partners win ties, rising within a point
    leaves: Ints  # each point's leaf
    fewest: int  # a seeker with fewer partners than this keeps none
    in_rounds: bool  # whether all seekers take one partner before any takes another


class Greedy(NamedTuple):
    """What one greedy matching works on, and its working state."""

    tree: Tree
    queries: Queries
    supply: Supply
    block: Block
    scratch: Scratch
    units: Units
    starts: Ints  # query q lists the entries `starts[q]` up to `starts[q + 1]`
    points: Ints
    distances: Floats
    n_refilled: Ints  # by query: how many points its last walk left after the end of all lists
    taken: Ints  # by seeker and slot: a point, and the turn on which it was taken
    turns: Ints
    n_taken: Ints
    keys: Floats  # a heap of waiting seekers, by their distance when they last looked
    waiting: Ints
    tied: Ints
    pool: Pool
    table: Floats  # by query and point: any distances that take the place of the tree's
    every_point: Ints
    abandoned: Flags  # raised by another thread when the result is no longer wanted


@inner_kernel
def _list_nearest(state: Greedy, links: Ints, lane: int) -> None:
    link, n_listed = 0, 0
    for query in range(len(state.queries.points)):
        while link < len(links) and links[link, SEEKER] == query:
            # Many are taken before anyone needs their distances, so −1 marks those as unknown.
            state.points[n_listed], state.distances[n_listed] = links[link, PARTNER], -1.0
            n_listed += links[link, MASK] >> lane & 1
            link += 1
        state.starts[query + 1] = n_listed
        state.n_refilled[query] = 0


@inner_kernel
def _choose(state: Greedy, query: int, points: Ints, distances: Floats, lane: int) -> Choice:
    """Of some points, the nearest with a unit left (−1 if none), and the least distance."""
    counts, units, block = state.supply.at_point, state.units, state.block
    table, here = state.tree.points, state.queries.points[query]
    chosen, least, runner_up = -1, np.inf, np.inf
    for entry in range(len(points)):
        if counts[points[entry]]:
            if distances[entry] < 0:
                distances[entry] = exact_distance(table, points[entry], here, block.exact, lane)
            runner_up = min(runner_up, max(least, distances[entry]))
            if distances[entry] < least:
                chosen, least = points[entry], distances[entry]
    cutoff = tie_cutoff(least, block.ties, lane)
    for entry in range(len(points) if chosen >= 0 and runner_up <= cutoff else 0):
        point = points[entry]
        if counts[point] and distances[entry] <= cutoff:
            rank = units.ranks[units.starts[point + 1] - counts[point]]
            if rank < units.ranks[units.starts[chosen + 1] - counts[chosen]]:
                chosen = point
    return chosen, least


@inner_kernel
def _nearest_free(state: Greedy, query: int, lane: int, remembers: bool) -> Choice:
    """A query's nearest point with a unit left: from its list, or else by walking the tree.

    What a walk finds can be remembered only while no unit is given back.
    """
    if len(state.table):
        return _choose(state, query, state.every_point, state.table[query], lane)
    tree, queries, block, scratch = state.tree, state.queries, state.block, state.scratch
    refill = len(state.points) - (query + 1) * REFILL
    first, last = state.starts[query], state.starts[query + 1]
    if remembers and state.n_refilled[query]:
        first, last = refill, refill + state.n_refilled[query]
    points, distances = state.points[first:last], state.distances[first:last]
    choice = _choose(state, query, points, distances, lane)
    if choice[0] >= 0 or first == last:
        return choice
    need, shortlist = len(state.pool.best) if remembers else 1, scratch.hits[:0]
    if len(state.pool.points):
        shortlist = state.pool.listed[: scan(state.pool, tree, queries, block, query, lane, need)]
        if not len(shortlist):
            return choice
    n_hits = len(shortlist)
    if 0 < n_hits <= need:  # Nothing is left for float64 to rule out.
        for hit in range(n_hits):
            scratch.hits[hit], scratch.masks[hit] = shortlist[hit], 1
    else:
        n_hits = find_nearest(
            tree, queries, state.supply, block, scratch, query, 1 << lane, need, shortlist
        )
    points, distances = scratch.hits, scratch.distances
    n_kept = 0
    for hit in range(n_hits):
        points[n_kept], distances[n_kept] = points[hit], -1.0
        n_kept += scratch.masks[hit] != 0
    if remembers and n_kept <= REFILL:
        for hit in range(n_kept):
            state.points[refill + hit], state.distances[refill + hit] = points[hit], -1.0
        points, distances = state.points[refill:], state.distances[refill:]
        state.n_refilled[query] = n_kept
    return _choose(state, query, points[:n_kept], distances[:n_kept], lane)


@inner_kernel
def _adjust(state: Greedy, point: int, change: int) -> None:
    supply, pool = state.supply, state.pool
    supply.at_point[point] += change
    node = stratum = state.units.leaves[point]
    while node >= 0:
        supply.under_node[node] += change
        stratum, node = node, state.tree.nodes[node, PARENT]
    if len(pool.points) and supply.at_point[point] == max(change, 0):
        set_free(pool, stratum, point, change > 0)


@inner_kernel
def _give_back(state: Greedy, seeker: int) -> None:
    for slot in range(state.n_taken[seeker]):
        _adjust(state, state.taken[seeker, slot], 1)
    state.n_taken[seeker] = 0


@inner_kernel
def _push(keys: Floats, waiting: Ints, place: int, key: float, seeker: int) -> None:
    while place and key < keys[(place - 1) >> 1]:
        keys[place], waiting[place] = keys[(place - 1) >> 1], waiting[(place - 1) >> 1]
        place = (place - 1) >> 1
    keys[place], waiting[place] = key, seeker


@inner_kernel
def _pop(keys: Floats, waiting: Ints, n_left: int) -> int:
    """Remove the first of `n_left + 1` entries: sink the hole, then fill it with the last."""
    first, place = waiting[0], 0
    while 2 * place + 1 < n_left:
        child = 2 * place + 1
        child += (child + 1 < n_left) & (keys[child + 1] < keys[child])
        keys[place], waiting[place] = keys[child], waiting[child]
        place = child
    _push(keys, waiting, place, keys[n_left], waiting[n_left])
    return first


@inner_kernel
def _match_one_lane(
    state: Greedy, lane: int, closest_first: bool, n_matches: int, turn: int
) -> int:
    """Fill `state.taken` up to `n_matches` each, and return the next turn."""
    n_seekers, units = len(state.taken), state.units
    # Those who gave their partners back take no part in later rounds.
    n_held = units.fewest if n_matches > units.fewest else 0
    has_first_pass = closest_first or units.in_rounds
    keys, waiting, n_taken, tied = state.keys, state.waiting, state.n_taken, state.tied
    n_waiting = 0
    # Closest first, everyone looks before anybody is near enough to take.
    level = -1.0 if closest_first else np.inf
    n_tied = n_seekers if has_first_pass else 0
    is_last_round = False
    for seeker in range(n_seekers):
        tied[seeker] = seeker
    while True:
        for position in range(n_tied):
            if state.abandoned[0]:
                return turn
            seeker = tied[position]
            query = units.queries[seeker]
            while n_held <= n_taken[seeker] < n_matches:
                point, distance = _nearest_free(state, query, lane, not is_last_round)
                if point < 0:
                    if is_last_round:
                        _give_back(state, seeker)
                    break
                if distance > level:
                    _push(keys, waiting, n_waiting, distance, seeker)
                    n_waiting += 1
                    break
                state.taken[seeker, n_taken[seeker]] = point
                state.turns[seeker, n_taken[seeker]] = turn
                n_taken[seeker] += 1
                turn += 1
                _adjust(state, point, -1)
        if n_waiting:
            # Taking partners only raises distances, so nobody is closer than the first key.
            level = tie_cutoff(keys[0], state.block.ties, lane)
            n_tied = 0
            while n_waiting and keys[0] <= level:
                n_waiting -= 1
                seeker = _pop(keys, waiting, n_waiting)
                _push(keys[n_seekers:], waiting[n_seekers:], n_tied, float(seeker), seeker)
                n_tied += 1
            # The arrays' second halves are a heap that puts the tied seekers in order of rank.
            for position in range(n_tied):
                tied[position] = _pop(keys[n_seekers:], waiting[n_seekers:], n_tied - position - 1)
        elif is_last_round or (has_first_pass and not 1 < n_matches == units.fewest):
            return turn
        else:
            is_last_round = True
            level = np.inf
            n_tied = n_seekers
            for seeker in range(n_seekers):
                tied[seeker] = seeker
                if n_taken[seeker] < n_matches:
                    _give_back(state, seeker)


@kernel
def match_greedily(
    tree: Tree,
    queries: Queries,
    full_supply: Supply,
    block: Block,
    units: Units,
    links: Ints,
    chosen_lanes: Ints,
    n_matches: int,
    closest_first: bool,
    pool: Pool,
    table: Floats,
    abandoned: Flags,
) -> Ints:
    """For each of some lanes, each seeker's partners or a row of −1. No partner is used twice.

    With `closest_first` the closest free pair is joined until none is left. Seekers that are
    still short then give their partners back. In a last round, which is the only one otherwise,
    each waiting seeker in turn takes its nearest free partners, or none if there are too few.

    With `units.in_rounds` all seekers take a first partner, then a second, and so on. Only those
    short of `units.fewest` give theirs back, and the others' rows may end in −1.
    """
    n_seekers, n_queries = len(units.queries), len(queries.points)
    n_entries = len(links) + 1 + n_queries * REFILL
    supply = Supply(full_supply.at_point.copy(), full_supply.under_node.copy())
    partners = np.full((len(chosen_lanes), n_seekers, n_matches), -1, dtype=np.int64)
    state = Greedy(
        tree, queries, supply, block, new_scratch(tree, len(pool.best)), units,
        starts=np.zeros(n_queries + 1, dtype=np.int64),
        points=np.empty(n_entries, dtype=np.int64),
        distances=np.empty(n_entries),
        n_refilled=np.empty(n_queries, dtype=np.int64),
        taken=np.empty((n_seekers, n_matches), dtype=np.int64),
        turns=np.empty((n_seekers, n_matches), dtype=np.int64),
        n_taken=np.empty(n_seekers, dtype=np.int64),
        keys=np.empty(2 * n_seekers + 1),
        waiting=np.empty(2 * n_seekers + 1, dtype=np.int64),
        tied=np.empty(n_seekers, dtype=np.int64),
        pool=pool,
        table=table,
        every_point=np.arange(table.shape[1]),
        abandoned=abandoned,
    )  # fmt: skip
    for position in range(len(chosen_lanes)):
        lane = chosen_lanes[position]
        for own, full in zip(supply, full_supply):  # noqa: B905
            for place in range(len(own)):
                own[place] = full[place]
        state.n_taken.fill(0)
        fill(pool, tree, block, lane)
        _list_nearest(state, links, lane)
        n_turns: Any = np.int64(0)  # Numba would compile the callee again for a literal 0.
        for goal in range(1 if units.in_rounds else n_matches, n_matches + 1):
            n_turns = _match_one_lane(state, lane, closest_first, goal, n_turns)
            if goal == units.fewest:
                state.n_refilled.fill(0)
        # A point's units go out in order of rank, to seekers in the order in which they came.
        by_turn = np.full(n_turns, -1, dtype=np.int64)
        for seeker in range(n_seekers):
            for slot in range(state.n_taken[seeker]):
                by_turn[state.turns[seeker, slot]] = seeker * n_matches + slot
        for turn in range(n_turns - 1, -1, -1):
            if by_turn[turn] >= 0:
                seeker, slot = by_turn[turn] // n_matches, by_turn[turn] % n_matches
                point = state.taken[seeker, slot]
                supply.at_point[point] += 1
                partners[position, seeker, slot] = units.starts[point + 1] - supply.at_point[point]
    return partners
