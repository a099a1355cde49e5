"""Plain numpy versions of matching and estimation, written for clarity alone."""

import numpy as np


def squared_distances(x, basis="mahalanobis", weights=None, sample_weights=None):
    """Every pair's squared distance, by the textbook formulas."""
    x = np.asarray(x, dtype=float)
    n, k = x.shape
    gaps = x[:, None, :] - x[None, :, :]
    if basis == "standardized":
        u = np.ones(n) if sample_weights is None else sample_weights
        variance = np.average((x - np.average(x, 0, u)) ** 2, 0, u) * n / (n - 1)
        axes = gaps / np.sqrt(variance)
    elif basis == "cholesky":
        axes = gaps @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(x.T)))).T
    else:
        values, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(x.T)))
        keep = values > 1e-10
        root = vectors[:, keep] @ np.diag(values[keep] ** -0.5) @ vectors[:, keep].T
        axes = (gaps / x.std(0, ddof=1)) @ root
    weights = np.ones(k) if weights is None else np.asarray(weights, dtype=float)
    matrix = np.diag(weights) if weights.ndim == 1 else weights
    return np.einsum("ija,ija->ij", axes @ matrix, axes)


def ties_with(distances, cut, radius=0.0):
    return distances <= cut * (1 + 1e-12) + radius + 1e-22


def focal_rows(treated, estimand):
    return np.flatnonzero({"ATT": treated, "ATC": ~treated, "ATE": treated | True}[estimand])


def match_with_replacement(distances, treated, estimand, n_matches, allowed, u, radius=0.0):
    """W[i, j]: the weight of focal unit i's pair with j."""
    pairs = np.zeros_like(distances)
    for i in focal_rows(treated, estimand):
        row = np.where(allowed[i] & (treated != treated[i]), distances[i], np.inf)
        cut = np.sort(row)[n_matches - 1]
        if np.isfinite(cut):
            chosen = ties_with(row, cut, radius)
            pairs[i] = u[i] * u * chosen / u[chosen].sum()
    return pairs


def match_without_replacement(distances, treated, estimand, n_matches, allowed, u, ranks, order):
    """The same matrix for greedy matching; `ranks` settles equal distances."""
    pairs = np.zeros_like(distances)
    for seeks in {"ATT": [treated], "ATC": [~treated], "ATE": [treated, ~treated]}[estimand]:
        possible = allowed & seeks[:, None] & ~seeks[None, :]
        possible &= possible.sum(axis=1, keepdims=True) >= n_matches
        costs, taken = np.where(possible, distances, np.inf), np.zeros_like(possible)

        def open_costs(costs=costs, taken=taken):
            is_open = (taken.sum(axis=1) < n_matches)[:, None] & ~taken.any(axis=0)
            return np.where(is_open, costs, np.inf)

        while order == "closest" and np.isfinite(open_costs().min()):
            closest = np.argwhere(ties_with(open_costs(), open_costs().min()))
            taken[tuple(min(closest, key=lambda pair: tuple(ranks[pair])))] = True
        taken[taken.sum(axis=1) < n_matches] = False
        for i in np.argsort(ranks) if order == "closest" else range(len(treated)):
            if np.isfinite(open_costs()[i]).sum() >= n_matches:
                for _ in range(n_matches):
                    row = open_costs()[i]
                    taken[i, min(np.flatnonzero(ties_with(row, row.min())), key=ranks.item)] = True
        for i in np.flatnonzero(taken.any(axis=1)):
            pairs[i] = u[i] * u * taken[i] / u[taken[i]].sum()
    return pairs


def by_treated(pairs, treated):
    """Fold W[focal, match] into W[treated, control]."""
    return (pairs + pairs.T) * (treated[:, None] & ~treated)


def matrix_of(matched):
    """A Match on a default index as W[treated, control]."""
    table, n = matched.pairs, len(matched.sample.data)
    matrix = np.zeros((n, n))
    np.add.at(matrix, (table["treated"], table["control"]), table["weight"])
    return matrix


def abadie_imbens(pairs, treated, x, y, u, distances, *, adjust, neighbours, population, radius):
    """The estimate and its standard error, unit by unit."""
    own, used = pairs.sum(axis=1), pairs.sum(axis=0)
    differences = y[:, None] - y[None, :]
    for group in (treated, ~treated):
        if adjust and used[group].any():
            roots = np.sqrt(used * group)
            design = np.column_stack([np.ones(len(y)), (x - x.mean(0)) / x.std(0)])
            fitted = design @ np.linalg.lstsq(design * roots[:, None], y * roots, rcond=1e-9)[0]
            differences[:, group] -= fitted[:, None] - fitted[group]
    effects = np.where(treated[:, None], differences, -differences)
    estimate = (pairs * effects).sum() / pairs.sum()

    variances = np.full(len(y), (pairs * (effects - estimate) ** 2).sum() / pairs.sum() / 2)
    for i in range(len(y) if neighbours else 0):
        row = np.where((treated == treated[i]) & (np.arange(len(y)) != i), distances[i], np.inf)
        near = ties_with(row, np.sort(row)[neighbours - 1], radius) | (np.arange(len(y)) == i)
        variances[i] = np.cov(y[near], aweights=u[near])
    if not population:
        return estimate, np.sqrt(variances @ (own + used) ** 2) / own.sum()
    between = (((pairs * effects).sum(axis=1) - own * estimate) ** 2).sum()
    within = variances @ (used**2 + 2 * own * used - (pairs**2).sum(axis=0))
    return estimate, np.sqrt(between + within) / own.sum()


def ks_statistic(a, a_weights, b, b_weights):
    points = np.concatenate([a, b])[:, None]
    gaps = (a <= points) @ a_weights / a_weights.sum() - (b <= points) @ b_weights / b_weights.sum()
    return np.abs(gaps).max()


def rule_of_thumb(values):
    sd, iqr = np.std(values, ddof=1), np.subtract(*np.percentile(values, [75, 25]))
    return 1.06 * (min(sd, iqr / 1.349) if iqr else sd) * len(values) ** -0.2


def kernel_hellinger(a, a_weights, a_width, b, b_weights, b_width):
    reach = 9 * max(a_width, b_width)
    low, high = min(a.min(), b.min()) - reach, max(a.max(), b.max()) + reach
    grid = np.arange(low, high, min(a_width, b_width) / 8)[:, None]
    f, g = (
        np.exp(-0.5 * ((grid - values) / width) ** 2) @ weights
        for values, weights, width in ((a, a_weights, a_width), (b, b_weights, b_width))
    )
    return ((np.sqrt(f / f.sum()) - np.sqrt(g / g.sum())) ** 2).sum() / 2


def discrete_hellinger(a, a_weights, b, b_weights):
    levels = np.union1d(a, b)[:, None]
    p, q = (a == levels) @ a_weights, (b == levels) @ b_weights
    return ((np.sqrt(p / p.sum()) - np.sqrt(q / q.sum())) ** 2).sum() / 2
