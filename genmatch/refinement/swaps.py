"""One pass over the pairs, moving each to the partner that lowers a priced loss the most.

The loss is a sum of squares, one term per column, so a move's cost can be abandoned as soon as its
partial sum is too large.
"""

from typing import NamedTuple

import numpy as np

from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel

# A move must win by this share, so that rounding noise never chooses between equal moves.
MARGIN = 1e-9
# The most by which the log of a partner's own factor may differ from that of the link's first one.
FACTOR_SLACK = 0.2


class Links(NamedTuple):
    """Weighted pairs of cells. A seeker's are adjacent, from `starts[row]` on."""

    starts: Ints
    partners: Ints
    weights: Floats  # shares of the total
    loads: Floats  # what the partners weigh, on the same scale
    log_factors: Floats  # of the first partners
    distances: Floats
    fewest_partners: Ints  # by seeker, in units


class Pool(NamedTuple):
    """The cells as partners. A cell of weight w adds w² × `crowding` to its group's Σw²."""

    loads: Floats
    crowding: Floats
    log_factors: Floats
    counts: Ints
    groups: Ints
    holders: Ints  # without replacement: the link that holds each cell, or −1. Otherwise empty.


class Means(NamedTuple):
    """Terms (scale × gap)², where each gap is the cells' weighted sum of a column of `values`."""

    values: Floats
    scales: Floats
    gaps: Floats  # already scaled


class Shapes(NamedTuple):
    """Terms m' M m, where m is a column's signed mass by bin. All bins are laid end to end.

    Row b of a column's M starts at `matrices[rows[b]]`, and `slopes` is M m.
    """

    bins: Ints  # by cell and column
    signs: Floats  # by group and column
    edges: Ints
    rows: Ints
    matrices: Floats
    diagonal: Floats
    slopes: Floats
    terms: Floats


class Prices(NamedTuple):
    """What distance, and each group's Σw², cost in loss; and how much more of each is allowed."""

    distance: float
    crowding: Floats
    spare_distance: Floats  # one entry, so that it can change
    spare_crowding: Floats


@inner_kernel
def _shape_term(shapes: Shapes, column: int, old: int, new: int, moved: float) -> float:
    """A column's term once `moved` has gone from one cell's bin to another's."""
    source, target = np.uint64(shapes.bins[old, column]), np.uint64(shapes.bins[new, column])
    if source == target:
        return float(shapes.terms[column])
    shared = shapes.matrices[shapes.rows[source] + np.int64(target) - shapes.edges[column]]
    curvature = shapes.diagonal[source] + shapes.diagonal[target] - 2 * shared
    slope = shapes.slopes[target] - shapes.slopes[source]
    return float(shapes.terms[column] + moved * (2 * slope + moved * curvature))


@inner_kernel
def _move(means: Means, shapes: Shapes, old: int, new: int, weight: float, group: int) -> None:
    for column in range(len(means.gaps)):
        change = means.values[new, column] - means.values[old, column]
        means.gaps[column] += weight * means.scales[column] * change
    for column in range(len(shapes.terms)):
        moved = weight * shapes.signs[group, column]
        source, target = shapes.bins[old, column], shapes.bins[new, column]
        if moved == 0 or source == target:
            continue
        shapes.terms[column] = _shape_term(shapes, column, old, new, moved)
        first = np.uint64(shapes.edges[column])
        leaves, arrives = np.uint64(shapes.rows[source]), np.uint64(shapes.rows[target])
        for place in range(np.uint64(shapes.edges[column + 1] - shapes.edges[column])):
            change = shapes.matrices[arrives + place] - shapes.matrices[leaves + place]
            shapes.slopes[first + place] += moved * change


@inner_kernel
def _is_partner(links: Links, row: int, cell: int) -> bool:
    for link in range(links.starts[row], links.starts[row + 1]):  # noqa: SIM110
        if links.partners[link] == cell:
            return True
    return False


@kernel
def sweep(
    links: Links,
    listed: Ints,
    distances: Floats,
    pool: Pool,
    means: Means,
    shapes: Shapes,
    prices: Prices,
) -> int:
    """Move links in place, each to one of its seeker's `listed` cells. Returns how many moved."""
    without, steps = np.empty(len(means.gaps)), np.empty(len(means.gaps))
    loads, crowding, n_moved = pool.loads, pool.crowding, 0
    for row in range(len(listed)):
        n_spare = -links.fewest_partners[row]
        for link in range(links.starts[row], links.starts[row + 1]):
            n_spare += pool.counts[links.partners[link]]
        for link in range(links.starts[row], links.starts[row + 1]):
            old, weight, share = links.partners[link], links.loads[link], links.weights[link]
            group, loss = pool.groups[old], 0.0
            for column in range(len(means.gaps)):
                loss += means.gaps[column] ** 2
                steps[column] = weight * means.scales[column]
                without[column] = means.gaps[column] - steps[column] * means.values[old, column]
            for term in shapes.terms:
                loss += term
            relief = crowding[old] * weight * (2 * loads[old] - weight)
            margin = MARGIN * (loss + share * prices.distance * distances[row, 0] + weight**2)
            least, chosen, chosen_crowding = loss - margin, -1, 0.0
            for place in range(listed.shape[1]):
                new, further = (
                    listed[row, place],
                    share * (distances[row, place] - links.distances[link]),
                )
                cost = prices.distance * further
                if (
                    further > prices.spare_distance[0]
                    or cost - prices.crowding[group] * relief > least
                ):
                    break
                if new < 0 or new == old or (len(pool.holders) and pool.holders[new] >= 0):
                    continue
                if abs(pool.log_factors[new] - links.log_factors[link]) > FACTOR_SLACK:
                    continue
                crowded = crowding[new] * weight * (2 * loads[new] + weight) - relief
                if crowded > prices.spare_crowding[group]:
                    continue
                cost += prices.crowding[group] * crowded
                for column in range(len(steps)):
                    if cost >= least:
                        break
                    cost += (
                        without[column] + steps[column] * means.values[np.uint64(new), column]
                    ) ** 2
                for column in range(len(shapes.terms)):
                    if cost >= least:
                        break
                    cost += _shape_term(
                        shapes, column, old, new, weight * shapes.signs[group, column]
                    )
                keeps_enough = n_spare + pool.counts[new] >= pool.counts[old]
                if cost < least and keeps_enough and not _is_partner(links, row, new):
                    least, chosen, chosen_crowding = cost - margin, place, crowded
            if chosen < 0:
                continue
            new = listed[row, chosen]
            _move(means, shapes, old, new, weight, group)
            prices.spare_distance[0] -= share * (distances[row, chosen] - links.distances[link])
            prices.spare_crowding[group] -= chosen_crowding
            loads[old] -= weight
            loads[new] += weight
            if len(pool.holders):
                pool.holders[old] = -1
                pool.holders[new] = link
            n_spare += pool.counts[new] - pool.counts[old]
            links.partners[link] = new
            links.distances[link] = distances[row, chosen]
            n_moved += 1
    return n_moved


@kernel
def exchange(links: Links, rows: Ints, listed: Ints, distances: Floats, holders: Ints) -> float:
    """Without replacement, let equally heavy links trade partners where that brings them nearer.

    Balance does not change. `rows` has each link's seeker. Returns the distance saved.
    """
    saved = 0.0
    for link in range(len(rows)):
        row = rows[link]
        for place in range(listed.shape[1]):
            if distances[row, place] >= links.distances[link]:
                break
            old, new = links.partners[link], listed[row, place]
            other = holders[new] if new >= 0 else -1
            if other < 0 or rows[other] == row or links.weights[other] != links.weights[link]:
                continue
            if links.loads[other] != links.loads[link]:
                continue
            allowance = links.distances[link] + links.distances[other] - distances[row, place]
            for theirs in range(listed.shape[1]):
                if distances[rows[other], theirs] >= allowance * (1 - MARGIN):
                    break
                if listed[rows[other], theirs] == old:
                    saved += links.weights[link] * (allowance - distances[rows[other], theirs])
                    links.partners[link], links.partners[other] = new, old
                    holders[new], holders[old] = link, other
                    links.distances[link] = distances[row, place]
                    links.distances[other] = distances[rows[other], theirs]
                    break
    return saved
