"""The convex program that shares each seeker's weight among its listed partners.

Seeker i has weight aᵢ and gives partner j, of capacity mⱼ, the share sᵢⱼ. With the loads
Lⱼ = Σᵢ aᵢ sᵢⱼ, and features Φ that are centred on the seekers' mean, the shares minimise

    Σᵢ aᵢ Σⱼ (cᵢⱼ sᵢⱼ + ½ ρ sᵢⱼ² / mⱼ)  +  ½ Σⱼ Lⱼ² / mⱼ  +  ½ ‖Φ' L‖².

The dual has a price uⱼ for crowding and θ for imbalance. At the prices p = u + Φθ each seeker's
shares are mⱼ (τᵢ − cᵢⱼ − pⱼ)₊ / ρ, where τᵢ makes them add up to 1. The dual is smooth and strongly
convex, and is solved by Newton's method with conjugate gradients.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genmatch_core.arrays import Floats, Ints
from genmatch_core.kernels import summing_kernel

Features = NDArray[np.float32]

# The solver stops at this Newton decrement per seeker, far below what rounding the shares costs.
TOLERANCE = 1e-14
MOST_STEPS, MOST_HALVINGS, MOST_CONJUGATE_STEPS = 400, 40, 100
# The preconditioner is estimated from about this many products, or from what a few steps cost.
GRAM_WORK = 1e8


class Program(NamedTuple):
    """The terms above. A seeker's links are adjacent, from `starts[i]` on."""

    starts: Ints
    partners: Ints
    costs: Floats
    weights: Floats
    capacities: Floats
    features: Features
    evenness: float  # ρ


class _Point(NamedTuple):
    """The dual at some prices."""

    prices: Floats
    value: float
    gradient: Floats
    shares: Floats


def solve(program: Program) -> Floats:
    """Each link's share of its seeker's weight."""
    n_partners, total = len(program.capacities), program.weights.sum()
    prices = np.zeros(sum(program.features.shape))
    prices[:n_partners] = total / program.capacities.sum()
    point = _evaluate(program, prices)
    for _ in range(MOST_STEPS):
        step = _newton_step(program, point)
        if -point.gradient @ step <= TOLERANCE * total:
            break
        point = _line_search(program, point, step)
    return point.shares


def _line_search(program: Program, point: _Point, step: Floats) -> _Point:
    """Near the lowest point along a step. Halving alone would stall short of each new link."""
    fall, short, long, length = -point.gradient @ step, 0.0, 1.0, 1.0
    for _ in range(MOST_HALVINGS):
        trial = _evaluate(program, point.prices + length * step)
        slope = trial.gradient @ step
        if slope > 0 and trial.value > point.value - 1e-4 * length * fall:
            long = length
        elif slope < -fall / 2 and length < 1:
            short = length
        else:
            break
        length = (short + long) / 2
    return trial


def _evaluate(program: Program, prices: Floats) -> _Point:
    crowding, imbalance = np.split(prices, [len(program.capacities)])
    total, shares, loads = _share(program, crowding + _times(program.features, imbalance))
    carried = program.capacities * crowding
    gradient = np.append(carried - loads, imbalance - sum_rows(program.features, loads))
    value = (carried @ crowding + imbalance @ imbalance) / 2 - total
    return _Point(prices, value, gradient, shares)


def _newton_step(program: Program, point: _Point) -> Floats:
    """By conjugate gradients, preconditioned by the Hessian's diagonal for u and its block for θ."""
    from scipy.linalg import cho_factor, cho_solve

    capacities, features = program.capacities, program.features
    n_partners, used = len(capacities), np.flatnonzero(point.shares)
    links = np.searchsorted(used, program.starts), program.partners[used]
    rates = program.weights / program.evenness
    diagonal = capacities + _response_diagonal(*links, rates, capacities)
    factor = cho_factor(_gram(*links, rates, capacities, features), check_finite=False)

    def hessian(step: Floats) -> Floats:
        crowding, imbalance = np.split(step, [n_partners])
        response = _response(*links, rates, capacities, crowding + _times(features, imbalance))
        return np.append(capacities * crowding + response, imbalance + sum_rows(features, response))

    def precondition(slope: Floats) -> Floats:
        by_feature = cho_solve(factor, slope[n_partners:], check_finite=False)
        return np.append(slope[:n_partners] / diagonal, by_feature)

    descent = -point.gradient
    step, scaled = np.zeros(len(descent)), precondition(descent)
    direction, remaining = scaled, descent @ scaled
    enough = 0.01 * remaining
    for _ in range(MOST_CONJUGATE_STEPS):
        if remaining <= enough:
            break
        curved = hessian(direction)
        length = remaining / (direction @ curved)
        step, descent = step + length * direction, descent - length * curved
        scaled, before = precondition(descent), remaining
        remaining = descent @ scaled
        direction = scaled + remaining / before * direction
    return step


def _gram(
    starts: Ints, partners: Ints, rates: Floats, capacities: Floats, features: Features
) -> Floats:
    """About I plus the features' scatter among each seeker's partners, from some of the links.

    Half the squared difference between two of a seeker's partners estimates their variance.
    """
    width, counts = features.shape[1], np.diff(starts)
    stride = (
        min(int(len(partners) * width**2 / GRAM_WORK), len(partners) // (4 * width), width // 8) + 1
    )
    links = np.arange(0, len(partners), stride)
    seekers = np.searchsorted(starts, links, side="right") - 1
    following = np.where(links + 1 < starts[seekers + 1], links + 1, starts[seekers])
    one, other = partners[links], partners[following]
    room = np.minimum(capacities[one], capacities[other]) * (1 - 1 / counts[seekers])
    scaled = (features[one] - features[other]) * np.sqrt(stride * rates[seekers] * room / 2)[
        :, None
    ]
    gram = scaled.T @ scaled
    return np.asarray(gram + np.diag(1 + 1e-12 * np.diag(gram)))


@summing_kernel
def _share(program: Program, prices: Floats) -> tuple[float, Floats, Floats]:
    """The seekers' least total cost at these prices, their shares, and the partners' loads."""
    starts, partners, capacities = program.starts, program.partners, program.capacities
    total, shares, loads = 0.0, np.zeros(len(partners)), np.zeros(len(prices))
    longest = len(prices)
    links, costs, room = np.empty(longest, np.int64), np.empty(longest), np.empty(longest)
    for seeker in range(len(program.weights)):
        # τ only falls as links that cost more than it are dropped (Michelot's projection).
        n_kept, level, capacity, spent = 0, np.inf, 0.0, program.evenness
        for link in range(starts[seeker], starts[seeker + 1]):
            cost = program.costs[link] + prices[partners[link]]
            if cost < level:
                links[n_kept], costs[n_kept], room[n_kept] = link, cost, capacities[partners[link]]
                capacity += room[n_kept]
                spent += room[n_kept] * cost
                level = spent / capacity
                n_kept += 1
        n_before = 0
        while n_kept != n_before:
            n_before, n_kept, capacity, spent = n_kept, 0, 0.0, program.evenness
            for at in range(n_before):
                if costs[at] <= level:
                    links[n_kept], costs[n_kept], room[n_kept] = links[at], costs[at], room[at]
                    capacity += room[at]
                    spent += room[at] * costs[at]
                    n_kept += 1
            level = spent / capacity
        for at in range(n_kept):
            share = room[at] * (level - costs[at]) / program.evenness
            shares[links[at]] = share
            loads[partners[links[at]]] += program.weights[seeker] * share
            total += program.weights[seeker] * share * (level + costs[at]) / 2
    return total, shares, loads


@summing_kernel
def _response(
    starts: Ints, partners: Ints, rates: Floats, capacities: Floats, rises: Floats
) -> Floats:
    """How far the loads fall when the prices rise, while the same links stay in use."""
    falls = np.zeros(len(capacities))
    for seeker in range(len(rates)):
        capacity, rise = 0.0, 0.0
        for partner in partners[starts[seeker] : starts[seeker + 1]]:
            capacity += capacities[partner]
            rise += capacities[partner] * rises[partner]
        rise /= capacity
        for partner in partners[starts[seeker] : starts[seeker + 1]]:
            falls[partner] += rates[seeker] * capacities[partner] * (rises[partner] - rise)
    return falls


def _response_diagonal(starts: Ints, partners: Ints, rates: Floats, capacities: Floats) -> Floats:
    room, counts = capacities[partners], np.diff(starts)
    others = 1 - room / np.repeat(np.add.reduceat(room, starts[:-1]), counts)
    return np.asarray(
        np.bincount(partners, np.repeat(rates, counts) * room * others, len(capacities))
    )


@summing_kernel
def _times(features: Features, vector: Floats) -> Floats:
    """Φ v in double precision, without a copy of Φ."""
    products = np.zeros(len(features))
    for row in range(len(features)):
        total = 0.0
        for column in range(len(vector)):
            total += features[row, column] * vector[column]
        products[row] = total
    return products


@summing_kernel
def sum_rows(features: Features, weights: Floats) -> Floats:
    """Φ' w, likewise."""
    totals = np.zeros(features.shape[1])
    for row in range(len(features)):
        if weights[row] != 0:
            for column in range(len(totals)):
                totals[column] += features[row, column] * weights[row]
    return totals
