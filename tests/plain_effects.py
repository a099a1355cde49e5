"""Plain numpy versions of every default estimate, from the formulas in docs/methods.md.

`pairs[i, j]` is the weight of focal unit i's pair with j. Each estimator returns the estimate and
its standard error.
"""

import numpy as np
import statsmodels.api as sm
from scipy import stats

from tests import plain, plain_weights

NEIGHBOURS = 2


def with_constant(x):
    return np.column_stack([np.ones(len(x)), x])


def hat(x, weights):
    """The matrix that takes outcomes to every unit's weighted least-squares prediction."""
    design, roots = with_constant(x), np.sqrt(weights)
    return design @ np.linalg.pinv(design * roots[:, None], rcond=1e-10) * roots


def unit_effects(pairs, treated, x, given=None):
    """The matrix that takes outcomes to each focal unit's bias-adjusted effect, times its weight."""
    matrix, identity = np.zeros_like(pairs), np.eye(len(pairs))
    given = pairs if given is None else given
    for seeks, sign in ((treated, 1), (~treated, -1)):
        residuals = identity - hat(x, given.sum(axis=0) * ~seeks)
        for i, j in np.argwhere(pairs * seeks[:, None]):
            matrix[i] += sign * (pairs[i, j] * residuals[i] - given[i, j] * residuals[j])
    return matrix


def neighbourhoods(distances, treated):
    """Row i marks unit i, its nearest own-group units and their ties."""
    own = np.where(treated[:, None] == treated, distances, np.inf)
    return plain.ties_with(own, np.sort(own, axis=1)[:, [NEIGHBOURS]])


def corrected_abadie_imbens(pairs, treated, x, y, u, distances, population=True, noisy=None):
    """Abadie and Imbens (2006, 2011), with K as each match's weight in the adjusted estimate."""
    given = plain_weights.given(pairs, x, treated, u)
    a, effects = pairs.sum(axis=1), unit_effects(pairs, treated, x, given)
    estimate = (effects @ y).sum() / a.sum()
    k = np.where(treated, 1, -1) * effects.sum(axis=0) - a
    noisy = y if noisy is None else noisy
    variances = [
        np.cov(noisy[near], aweights=u[near]) for near in neighbourhoods(distances, treated)
    ]
    if not population:
        return estimate, np.sqrt(variances @ (a + k) ** 2) / a.sum()
    between = ((effects @ y - a * estimate) ** 2).sum()
    within = variances @ (k**2 + 2 * a * k - (given**2).sum(axis=0))
    # Adjusted weights can be the smaller ones, but the error never falls below the effects' spread.
    return estimate, np.sqrt(between + max(within, 0)) / a.sum()


def nearest(distances, treated, estimand, n_matches=1, u=None):
    u = np.ones(len(treated)) if u is None else u
    allowed = np.ones_like(distances, dtype=bool)
    return plain.match_with_replacement(distances, treated, estimand, n_matches, allowed, u)


def on_estimated_score(treated, x, y, estimand, known=False):
    """Abadie and Imbens (2016), theorems 1 and 2, for a logit and one match."""
    if estimand == "ATC":
        estimate, se = on_estimated_score(~treated, x, y, "ATT", known)
        return -estimate, se
    n, design = len(y), with_constant(x)
    score = sm.Logit(treated * 1.0, design).fit(disp=0, tol=1e-13).predict()
    distances = (score[:, None] - score) ** 2
    pairs = nearest(distances, treated, estimand)
    a, k, residuals = pairs.sum(axis=1), pairs.sum(axis=0), y.copy()
    for group in (treated, ~treated):
        if k[group].any():
            fit = hat(x, k * group)
            residuals[group] = ((y - fit @ y) / np.sqrt(np.maximum(1 - np.diag(fit), 0.1)))[group]
    estimate, se = corrected_abadie_imbens(
        pairs, treated, x, y, np.ones(n), distances, noisy=residuals
    )
    if known:
        return estimate, se

    inverse = np.linalg.inv(design.T * score * (1 - score) @ design / n)
    of_other_group = np.where(treated, 1 - score, score)
    shares = ((a + k) * of_other_group if estimand == "ATE" else k) / a.sum()
    near = neighbourhoods(distances, treated)
    terms = np.array([np.cov(design[one].T, residuals[one])[-1, :-1] for one in near])
    terms *= shares[:, None]
    c, derivative = terms.sum(axis=0), np.zeros(design.shape[1])
    if estimand == "ATT":
        close = nearest(plain.squared_distances(x), treated, "ATT")
        own = (unit_effects(close, treated, x) @ y)[treated]
        derivative = (own - own.mean()) * (1 - score[treated]) @ design[treated] / treated.sum()
    gain = (c + derivative) @ inverse @ (c + derivative) - derivative @ inverse @ derivative
    # The part of c'I⁻¹c that is only the noise of its terms is given back.
    noise = min((NEIGHBOURS + 1) * np.trace(terms @ inverse @ terms.T), c @ inverse @ c)
    return estimate, np.sqrt(se**2 - (gain - noise) / n)


def is_focal(treated, estimand):
    return np.isin(np.arange(len(treated)), plain.focal_rows(treated, estimand))


def regression(weights, treated, x, y, estimand, sets=None, population=True):
    """Each group's own regression, at the focal mean; HC3 by leaving each unit out."""
    focal = weights * is_focal(treated, estimand)
    focal = focal / focal.sum()
    effects, influence = np.zeros(len(y)), np.zeros(len(y))
    for group, sign in ((treated, 1), (~treated, -1)):
        fit = hat(x, weights * group)
        effects += sign * fit @ y
        for i in np.flatnonzero(weights * group):
            without = hat(x, weights * group * (np.arange(len(y)) != i))
            change = sign * focal @ (fit - without) @ y
            influence[i] = change if sets is None else change * np.sqrt(1 - fit[i, i])
    estimate = focal @ effects
    if population:
        influence += focal * (effects - estimate)
    return estimate, np.linalg.norm(influence if sets is None else np.bincount(sets, influence))


def with_squared_predictions(x, y, treated, estimand):
    supplying = {"ATT": [~treated], "ATC": [treated], "ATE": [treated, ~treated]}[estimand]
    return np.column_stack([x, *((hat(x, group * 1.0) @ y) ** 2 for group in supplying)])


def weighted_quantile(values, weights, level):
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(weights[order]) / weights.sum() >= level - 1e-10)]


def quantile_and_influence(y, weights, level):
    """The sparsity is a difference quotient, at Hall and Sheather's (1988) bandwidth."""
    z, size = stats.norm.ppf(level), weights.sum() ** 2 / (weights**2).sum()
    width = (1.96**2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / size) ** (1 / 3)
    low, middle, high = (
        weighted_quantile(y, weights, at) for at in (level - width, level, level + width)
    )
    above = y > middle
    return middle, (above - np.average(above, weights=weights)) * (high - low) / (2 * width)


def sd_and_influence(y, weights):
    squares = (y - np.average(y, weights=weights)) ** 2
    variance = np.average(squares, weights=weights)
    return np.sqrt(variance), (squares - variance) / (2 * np.sqrt(variance))


def signed_rank_p_value(differences, odds):
    """Rosenbaum (2002), section 4.3, in the normal approximation."""
    ranks, chance = stats.rankdata(np.abs(differences)) * (differences != 0), odds / (1 + odds)
    sd = np.sqrt(chance * (1 - chance) * (ranks**2).sum())
    return stats.norm.sf(ranks[differences > 0].sum(), chance * ranks.sum(), sd)


def hodges_lehmann(differences, odds):
    """The shift at which the signed-rank statistic, a count of Walsh averages, meets its mean."""
    averages = ((differences[:, None] + differences) / 2)[np.triu_indices(len(differences))]
    return np.quantile(averages, 1 / (1 + odds), method="averaged_inverted_cdf")
