"""The weights of the largest effective size within linear limits.

They minimise Σw². Given a price on each limit the best weights have a closed form, and their cost
bounds Σw² from below whatever the prices. Newton's method finds the prices.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve_triangular

from frontier.cardinality.limits import Found, MeanLimits
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.budgets import Budget

# The weights aim this far inside each limit, so that rounding cannot carry them over it.
MARGIN = 1e-10
PRECISION = 2e-13
MOST_STEPS = 200


def most_even(
    limits: MeanLimits, pool: Flags, strata: Ints, target: Floats, budget: Budget
) -> Found:
    """Weights on the pool that sum to 1, and give each stratum its share of the target."""
    shares = np.bincount(strata, target).astype(np.float64)
    pool = pool & (shares[strata] > 0)
    held, strata = np.unique(strata[pool], return_inverse=True)
    weights, bound = np.zeros(len(pool)), float(pool.sum())
    while True:
        masses, differences, tolerances = limits.rows()
        offsets = masses[:, pool].toarray() - (masses @ target)[:, None]
        gaps = spsolve_triangular(differences.tocsr(), offsets)
        weights[pool], reach = _solve(gaps, tolerances, strata, shares[held], budget)
        bound = min(bound, reach)
        if limits.hold(target - weights):
            return Found(weights, max(bound, 1 / float(weights @ weights)))
        if bound < 1 or not budget.left or not limits.watch(target - weights):
            return Found(None, bound)


def _solve(
    gaps: Floats, tolerances: Floats, strata: Ints, shares: Floats, budget: Budget
) -> tuple[Floats, float]:
    """The weights of least Σw² with |gaps @ w| ≤ tolerances, and a bound on their size."""
    aims = np.maximum(tolerances - MARGIN, 0)

    def priced(prices: Floats) -> tuple[Floats, float]:
        costs = prices @ gaps
        weights = _nearest_weights(-costs, strata, shares)
        return weights, weights @ (weights / 2 + costs) - np.abs(prices) @ aims

    prices, damping = np.zeros(len(gaps)), 1e-6
    weights, value = priced(prices)
    for _ in range(MOST_STEPS):
        slopes = gaps @ weights
        misses = np.where(
            prices == 0, np.abs(slopes) - aims, np.abs(slopes - np.sign(prices) * aims)
        )
        # No weights that sum to 1 cost more than 1/2, so beyond that none are feasible.
        if misses.max() <= PRECISION or value > 1 or not budget.left:
            break
        live = np.flatnonzero((prices != 0) | (misses > 0))
        signs = np.sign(np.where(prices == 0, slopes, prices))[live]
        used = np.flatnonzero(weights)
        curvature = _scatter(signs[:, None] * gaps[np.ix_(live, used)], strata[used])
        budget.spend(3e5 + 5 * gaps.size + len(live) ** 2 * (len(used) / 10 + len(live)))
        rises, before = signs * slopes[live] - aims[live], np.abs(prices[live])
        while damping < 1e6:
            root = cholesky(curvature + damping * len(used) * np.eye(len(live)))
            wanted = root @ before + solve_triangular(root, rises, trans="T")
            tried = np.zeros(len(prices))
            tried[live] = signs * nnls(root, wanted, maxiter=100 * len(live))[0]
            tried_weights, tried_value = priced(tried)
            if tried_value >= value * (1 - 1e-13):
                prices, weights, value = tried, tried_weights, tried_value
                damping = max(damping / 10, 1e-10)
                break
            damping *= 10
        else:
            break
    return weights, 1 / max(2 * (value - np.abs(prices) @ (tolerances - aims)), 1 / len(weights))


def _scatter(rows: Floats, strata: Ints) -> Floats:
    """The rows' sums of products about their strata's means."""
    members = csr_array((np.ones(len(strata)), (strata, np.arange(len(strata)))))
    centred = rows.T - (members @ rows.T / np.bincount(strata).clip(1)[:, None])[strata]
    return np.asarray(centred.T @ centred)


def _nearest_weights(point: Floats, strata: Ints, shares: Floats) -> Floats:
    """The nearest weights of at least 0 with these totals by stratum."""
    used = np.ones(len(point), dtype=bool)
    while True:
        levels = (np.bincount(strata, point * used) - shares) / np.bincount(strata, used)
        weights = (point - levels[strata]) * used
        if weights.min() >= 0:
            return np.asarray(weights)
        used &= weights > 0
