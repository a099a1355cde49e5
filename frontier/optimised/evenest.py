"""Of the weights whose gaps lie within limits, the most even, or those nearest to an anchor.

They minimise Σ (w − anchor)² / capacity. Given a price on each gap the best weights have a closed
form, and their cost bounds that sum from below whatever the prices. Newton's method finds the prices.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import nnls

from frontier.optimised.feasible import Routes, project_capped
from frontier.optimised.gaps import Gaps
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# In a gap's natural size: the weights aim this far inside each limit, and may pass it by rounding.
MARGIN, ROUNDING = 1e-10, 8e-12
MOST_STEPS = 200
N_SHRINKINGS = 5


class Evenest(NamedTuple):
    """The weights within the limits and their size, or None and 0; and each gap's price.

    Without an anchor, no weights within the limits have a size above `bound`.
    """

    weights: Floats | None
    size: float
    limits: Floats
    prices: Floats
    bound: float


def most_even(
    gaps: Gaps,
    routes: Routes,
    limits: Floats,
    budget: Budget,
    prices: Floats | None = None,
    anchor: Floats | float = 0.0,
) -> Evenest:
    """The routes must be free. There is a limit for each gap, and `prices` are a warm start."""
    blocks, capacities, scales = routes.strata, routes.capacities, gaps.scales[::2]
    limits = np.minimum(limits, 1e30)
    aims, rounding = np.maximum(limits - MARGIN * scales, 0), ROUNDING * scales
    near_enough = np.where(aims > 0, MARGIN * scales, rounding) / 2

    def priced(prices: Floats) -> tuple[Floats, Floats, float]:
        budget.spend(1e5 + 2 * gaps.work(0) + 15 * len(capacities))
        point = anchor - capacities * gaps.costs(prices)
        weights = project_capped(point, capacities, 2.0, blocks.edges, blocks.shares)
        found = gaps.gaps(gaps.summary(weights))
        distance = routes.square(weights - anchor) / 2
        return weights, found, distance + prices @ found - np.abs(prices) @ aims

    prices, damping = np.zeros(len(limits)) if prices is None else prices, 1e-6
    weights, found, value = priced(prices)
    for _ in range(MOST_STEPS):
        misses = np.where(prices == 0, np.abs(found) - aims, np.abs(found - np.sign(prices) * aims))
        # No weights cost as much as 1 / capacity, so beyond that none are feasible.
        if (misses <= near_enough).all() or value * capacities.min() > 1 or not budget.left:
            break
        live, used = _live(gaps, prices, misses), capacities * (weights > 0)
        signs = np.sign(np.where(prices == 0, found, prices))[live]
        scaling = signs / scales[live]
        curvature = gaps.scatter(live, used, blocks) * np.outer(scaling, scaling)
        budget.spend(5e5 + gaps.scatter_work(len(live)))
        rises, before = (signs * found[live] - aims[live]) / scales[live], prices[live] / scaling
        while damping < 1e6 and budget.left:
            budget.spend(len(live) ** 3 / 2)
            tried = np.zeros(len(prices))
            damped = curvature + damping * used.sum() * np.eye(len(live))
            tried[live] = scaling * _newton_step(damped, rises, before)
            if (trial := priced(tried))[2] >= value - 1e-13 * abs(value):
                prices, (weights, found, value), damping = tried, trial, max(damping / 10, 1e-10)
                break
            damping *= 10
        else:
            break
    bound = 1 / max(2 * float(value - np.abs(prices) @ (limits - aims)), 1 / routes.largest)
    if (np.abs(found) > limits + rounding).any():
        return Evenest(None, 0.0, limits, prices, bound)
    size = routes.size(weights)
    return Evenest(weights, size, limits, prices, max(bound, size))


def nearest(
    gaps: Any, routes: Routes, even: Evenest, size: float, anchor: Floats | None, budget: Budget
) -> Floats:
    """Of the weights of this size within the limits of `even`, those nearest to any anchor.

    A price on Σw² only shrinks the anchor, so the search is for how far to shrink it.
    """
    wide, _, limits, prices, _ = even
    assert wide is not None
    kept, low, high, near, share = 1.0, 0.0, 1.0, wide, 0.0
    for _ in range(N_SHRINKINGS):
        if anchor is None or not budget.left:
            break
        weights, _, _, prices, _ = most_even(gaps, routes, limits, budget, prices, kept * anchor)
        if weights is None:
            break
        if size * routes.square(weights) > 1:
            high, near = kept, weights
        elif kept == 1:
            return weights
        else:
            low, wide = kept, weights
        share = routes.share_reaching(size, near, wide)
        kept = high + share * (low - high)
    return near + share * (wide - near)


def _live(gaps: Gaps, prices: Floats, misses: Floats) -> Ints:
    """The gaps with a price, and the worst of a covariate's others between each two of those."""
    broken = np.flatnonzero((misses > 0) & (prices == 0))
    broken = broken[np.argsort(-misses[broken], kind="stable")]
    priced = np.flatnonzero(prices)
    stretches = np.searchsorted(np.union1d(priced, gaps.edges), broken, side="right")
    return np.union1d(priced, broken[np.unique(stretches, return_index=True)[1]])


def _newton_step(curvature: Floats, rises: Floats, before: Floats) -> Floats:
    """The prices of at least 0 that maximise the quadratic model about those before."""
    try:
        root = cholesky(curvature, check_finite=False)
    except LinAlgError:
        return np.zeros(len(before))
    wanted = root @ before + solve_triangular(root, rises, trans="T", check_finite=False)
    return np.asarray(nnls(root, wanted, maxiter=100 * len(before))[0])
