"""Shortest augmenting paths over short lists, for rows and columns that each hold several units."""

from typing import NamedTuple

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel


class Lists(NamedTuple):
    """Row r lists the entries `first[r]` up to `last[r]`, cheapest first.

    An entry's floor is its distance plus its column's price when it was listed. Prices only rise,
    so no column that a row leaves out can cost it less than its bound.
    """

    first: Ints
    last: Ints
    bounds: Floats
    columns: Ints
    distances: Floats
    floors: Floats


class Flow(NamedTuple):
    """Arcs that join `amounts` units of a row to as many of a column, and what is left of both.

    Each column's arcs form a chain, from `heads` along `nexts`. The last head chains the unused.
    """

    rows: Ints
    columns: Ints
    amounts: Ints
    distances: Floats
    nexts: Ints
    heads: Ints
    waiting: Ints
    room: Ints
    prices: Floats


class Search(NamedTuple):
    """The state of Dijkstra's algorithm. Marks hold the number of the search that last came by."""

    lengths: Floats  # by column
    row_marks: Ints
    arcs: Ints  # by row: the arc through which it was reached, or −1 for the source
    column_marks: Ints
    entries: Ints  # by column: the entry through which it was reached, and that entry's row
    parents: Ints
    settled: Ints
    heap: Ints
    places: Ints  # each column's place in the heap


@inner_kernel
def _rise(search: Search, place: int, column: int) -> None:
    heap, lengths = search.heap, search.lengths
    while place and lengths[column] < lengths[heap[(place - 1) >> 1]]:
        heap[place] = heap[(place - 1) >> 1]
        search.places[heap[place]] = place
        place = (place - 1) >> 1
    heap[place] = column
    search.places[column] = place


@inner_kernel
def _pop(search: Search, n_left: int) -> int:
    """Remove the first of `n_left + 1` columns: sink the hole, then fill it with the last."""
    heap, lengths = search.heap, search.lengths
    first, place = heap[0], 0
    while 2 * place + 1 < n_left:
        child = 2 * place + 1
        child += (child + 1 < n_left) & (lengths[heap[child + 1]] < lengths[heap[child]])
        heap[place] = heap[child]
        search.places[heap[place]] = place
        place = child
    _rise(search, place, heap[n_left])
    return first


@inner_kernel
def _shortest_path(
    lists: Lists, flow: Flow, penalties: Floats, search: Search, source: int, mark: int
) -> tuple[int, int]:
    """The path's last row, and the entry of a column with room or −1 if that row opts out.

    The columns that were nearer than the path's end go up in price by the difference.
    """
    prices, lengths, marks = flow.prices, search.lengths, search.column_marks
    shortest, last_row, last_entry = np.inf, source, -1
    n_heaped = n_settled = 0
    row, arc, base = source, -1, 0.0
    while True:
        if search.row_marks[row] != mark:
            search.row_marks[row] = mark
            search.arcs[row] = arc
            offer = base + min(lists.bounds[row], penalties[row])
            if offer < shortest:
                shortest, last_row, last_entry = offer, row, -1
            for entry in range(np.uint64(lists.first[row]), np.uint64(lists.last[row])):
                if base + lists.floors[entry] > shortest:
                    break
                column = np.uint64(lists.columns[entry])
                offer = base + lists.distances[entry] + prices[column]
                if offer > shortest or (marks[column] == mark and offer >= lengths[column]):
                    continue
                if flow.room[column]:
                    if offer < shortest or last_entry < 0:
                        shortest, last_row, last_entry = offer, row, int(np.int64(entry))
                    continue
                if marks[column] != mark:
                    marks[column] = mark
                    search.places[column] = n_heaped
                    n_heaped += 1
                lengths[column] = offer
                search.entries[column] = entry
                search.parents[column] = row
                _rise(search, search.places[column], np.int64(column))
        arc = flow.nexts[arc] if arc >= 0 else -1
        if arc < 0:
            if not n_heaped or lengths[search.heap[0]] >= shortest:
                break
            n_heaped -= 1
            search.settled[n_settled] = _pop(search, n_heaped)
            arc = flow.heads[search.settled[n_settled]]
            n_settled += 1
        row, held = flow.rows[arc], flow.columns[arc]
        base = lengths[held] - prices[held] - flow.distances[arc]
    for held in search.settled[:n_settled]:
        prices[held] += shortest - lengths[held]
    return last_row, last_entry


@inner_kernel
def _add(flow: Flow, row: int, column: int, distance: float, amount: int) -> None:
    """Change what a row holds of a column, making or removing their arc as needed."""
    before, arc = -1, flow.heads[column]
    while arc >= 0 and flow.rows[arc] != row:
        before, arc = arc, flow.nexts[arc]
    if arc < 0:
        arc = flow.heads[-1]
        flow.heads[-1] = flow.nexts[arc]
        flow.nexts[arc] = flow.heads[column]
        flow.heads[column] = arc
        flow.rows[arc], flow.columns[arc], flow.distances[arc] = row, column, distance
    flow.amounts[arc] += amount
    flow.room[column] -= amount
    if not flow.amounts[arc]:
        if before < 0:
            flow.heads[column] = flow.nexts[arc]
        else:
            flow.nexts[before] = flow.nexts[arc]
        flow.nexts[arc] = flow.heads[-1]
        flow.heads[-1] = arc


@kernel
def augment(
    lists: Lists, flow: Flow, penalties: Floats, search: Search, mark: int, abandoned: Flags
) -> int:
    """Send every waiting unit along its shortest path, and return the last mark used.

    A path may end with a row that gives up a unit: for good if it pays its penalty, or else at
    its list's bound, and then the unit waits for a longer list.
    """
    sources = flow.waiting.copy()
    flow.waiting.fill(0)
    for source in range(len(sources)):
        while sources[source] and not abandoned[0]:
            mark += 1
            last_row, entry = _shortest_path(lists, flow, penalties, search, source, mark)
            amount, arc = sources[source], search.arcs[last_row]
            if entry >= 0:
                amount = min(amount, flow.room[lists.columns[entry]])
            while arc >= 0:
                amount = min(amount, flow.amounts[arc])
                arc = search.arcs[search.parents[flow.columns[arc]]]
            sources[source] -= amount
            if entry < 0 and lists.bounds[last_row] < penalties[last_row]:
                flow.waiting[last_row] += amount
            row = last_row
            while True:
                if entry >= 0:
                    _add(flow, row, lists.columns[entry], lists.distances[entry], amount)
                if row == source:
                    break
                column = flow.columns[search.arcs[row]]
                _add(flow, row, column, 0.0, -amount)
                row, entry = search.parents[column], search.entries[column]
    return mark


@kernel
def spread_evenly(homes: Ints, owners: Ints, starts: Ints, choices: Ints, counts: Ints) -> None:
    """Move leaves, in place, to equally near cells of centres with smaller stars, until none can.

    A leaf's cell is its owner, whose nearest cells are its `choices`, from `starts[owner]` on.
    """
    loads = np.zeros(len(counts), dtype=np.int64)
    for home in homes:
        loads[home] += 1
    has_moved = True
    while has_moved:
        has_moved = False
        for leaf in range(len(homes)):
            home = best = homes[leaf]
            for choice in choices[starts[owners[leaf]] : starts[owners[leaf] + 1]]:
                if loads[choice] // counts[choice] < loads[best] // counts[best]:
                    best = choice
            largest_star = (loads[home] - 1) // counts[home] + 1
            if largest_star > loads[best] // counts[best] + 1:
                homes[leaf] = best
                loads[home] -= 1
                loads[best] += 1
                has_moved = True
