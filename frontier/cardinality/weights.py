"""The weights of the largest effective size within linear limits.

They minimise Σw²/base, and so are the base times a function of the covariates. Given a price on
each limit the best weights have a closed form, and their cost bounds that sum from below whatever
the prices. Newton's method finds the prices.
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
    limits: MeanLimits, pool: Flags, strata: Ints, target: Floats, base: Floats, budget: Budget
) -> Found:
    """Weights on the pool that sum to 1, and give each stratum its share of the target.

    The bound is on their effective size only if the base is even.
    """
    shares = np.bincount(strata, target).astype(np.float64)
    pool = pool & (shares[strata] > 0)
    held, strata = np.unique(strata[pool], return_inverse=True)
    weights, bound = np.zeros(len(pool)), float(pool.sum())
    base = base[pool] / base[pool].min()
    while True:
        masses, differences, tolerances = limits.rows()
        offsets = masses[:, pool].toarray() - (masses @ target)[:, None]
        gaps = spsolve_triangular(differences.tocsr(), offsets)
        weights[pool], reach = _solve(gaps, tolerances, strata, shares[held], base, budget)
        bound = min(bound, reach)
        if limits.hold(target - weights):
            return Found(weights, max(bound, 1 / float(weights @ weights)))
        if bound < 1 or not budget.left or not limits.watch(target - weights):
            return Found(None, bound)


def _solve(
    gaps: Floats, tolerances: Floats, strata: Ints, shares: Floats, base: Floats, budget: Budget
) -> tuple[Floats, float]:
    """The weights of least Σw²/base with |gaps @ w| ≤ tolerances, and a bound on its inverse."""
    aims = np.maximum(tolerances - MARGIN, 0)

    def priced(prices: Floats) -> tuple[Floats, float]:
        costs = prices @ gaps
        weights = _nearest_weights(-costs, strata, shares, base)
        return weights, weights @ (weights / base / 2 + costs) - np.abs(prices) @ aims

    prices, damping = np.zeros(len(gaps)), 1e-6
    weights, value = priced(prices)
    for _ in range(MOST_STEPS):
        slopes = gaps @ weights
        misses = np.where(
            prices == 0, np.abs(slopes) - aims, np.abs(slopes - np.sign(prices) * aims)
        )
        # No base is under 1, so no weights cost more than 1/2. Beyond that none are feasible.
        if misses.max() <= PRECISION or value > 1 or not budget.left:
            break
        live = np.flatnonzero((prices != 0) | (misses > 0))
        signs = np.sign(np.where(prices == 0, slopes, prices))[live]
        used = np.flatnonzero(weights)
        curvature = _scatter(signs[:, None] * gaps[np.ix_(live, used)], strata[used], base[used])
        budget.spend(3e5 + 5 * gaps.size + len(live) ** 2 * (len(used) / 10 + len(live)))
        rises, before = signs * slopes[live] - aims[live], np.abs(prices[live])
        while damping < 1e6:
            root = cholesky(curvature + damping * base[used].sum() * np.eye(len(live)))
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
    return weights, 1 / max(2 * (value - np.abs(prices) @ (tolerances - aims)), 1 / base.sum())


def _scatter(rows: Floats, strata: Ints, base: Floats) -> Floats:
    """The rows' sums of products about their strata's means, weighted by the base."""
    members = csr_array((base, (strata, np.arange(len(strata)))))
    centred = rows.T - (members @ rows.T / np.bincount(strata, base).clip(1)[:, None])[strata]
    centred *= np.sqrt(base)[:, None]
    return np.asarray(centred.T @ centred)


def _nearest_weights(point: Floats, strata: Ints, shares: Floats, base: Floats) -> Floats:
    """The base times the point's excess over a level, with these totals by stratum."""
    used = base.copy()
    while True:
        levels = (np.bincount(strata, point * used) - shares) / np.bincount(strata, used)
        weights = (point - levels[strata]) * used
        if weights.min() >= 0:
            return np.asarray(weights)
        used *= weights > 0
