"""Estimators of the ATT without matching. Each takes covariates, treatment, outcome and weights."""

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist

N_FOLDS = 4
BOOSTING = {
    "learning_rate": 0.1, "num_leaves": 6, "min_data_in_leaf": 8, "max_bin": 63,
    "verbose": -1, "num_threads": 1, "force_col_wise": True,
}  # fmt: skip


def _standardised(x):
    return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)


def _difference(y, t, u, control_weights):
    return np.average(y[t], weights=u[t]) - np.average(y[~t], weights=control_weights)


def entropy_balancing(x, t, y, u):
    """Hainmueller (2012), on means, with a slight ridge for where they cannot be equal."""
    z = _standardised(x)
    gaps = z[~t] - np.average(z[t], axis=0, weights=u[t])

    def weights(prices):
        return special.softmax(gaps @ prices + np.log(u[~t]))

    def dual(prices):
        value = special.logsumexp(gaps @ prices, b=u[~t]) + 5e-5 * prices @ prices
        return value, weights(prices) @ gaps + 1e-4 * prices

    found = optimize.minimize(dual, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B")
    return _difference(y, t, u, weights(found.x))


def energy_balancing(x, t, y, u):
    """Huling and Mak (2024): the weights nearest to the treated in energy distance."""
    z, target = _standardised(x), u[t] / u[t].sum()
    across = cdist(z[~t], z[t]) @ target
    gram = across[:, None] + across - cdist(z[~t], z[~t]) - target @ cdist(z[t], z[t]) @ target
    root = linalg.cholesky(gram + 1 + 1e-8 * np.eye(len(gram)))
    wanted = linalg.solve_triangular(root, np.ones(len(gram)), trans="T")
    return _difference(y, t, u, optimize.nnls(root, wanted)[0])


def boosted_aipw(x, t, y, u):
    """Cross-fitted LightGBM for the score, capped at 0.95, and for what a ridge leaves of y."""
    import lightgbm

    def boosted(rows, labels, objective, n_rounds):
        data = lightgbm.Dataset(x[rows], labels[rows], weight=u[rows])
        return lightgbm.train({**BOOSTING, "objective": objective}, data, n_rounds).predict(x)

    folds, z = np.random.default_rng(0).permutation(len(t)) % N_FOLDS, _standardised(x)
    score, fitted = np.zeros((2, len(t)))
    for fold in range(N_FOLDS):
        held, seen = folds == fold, (folds != fold) & ~t
        score[held] = boosted(~held, t * 1, "binary", 30)[held].clip(max=0.95)
        centred, mean = z - z[seen].mean(axis=0), y[seen].mean()
        gram = centred[seen].T @ centred[seen] + x.shape[1] * np.eye(x.shape[1])
        line = mean + centred @ np.linalg.solve(gram, y[seen] @ centred[seen])
        fitted += np.where(t, 1 / N_FOLDS, held) * (line + boosted(seen, y - line, "l2", 100))
    return _difference(y - fitted, t, u, (u * score / (1 - score))[~t])


RIVALS = {"AIPW": boosted_aipw, "entropy": entropy_balancing, "energy": energy_balancing}
