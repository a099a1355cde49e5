"""The functions of the covariates whose means spreading balances.

Each is scaled by the root of its penalty. With penalties λ and gaps g, the program weighs Σ λ g²
against Σw², as a squared bias against a variance. So λ is how much of the outcome is expected to
lie along a feature, beside its noise.
"""

import numpy as np
from scipy import sparse

from fitness import Covariates, Matchings, Measure
from genmatch.data.cells import Cells
from genmatch.refinement.confounding import cut_numbers, quantiles
from genmatch.refinement.quadratics import QUADRATICS, BinnedGaps, MeanGaps
from genmatch.refinement.shares import Features
from genmatch_core.arrays import Floats, Ints

# The penalties of all means together, and of all distribution functions.
OF_MEANS, OF_SHAPES = 10.0, 0.5
# They fall as the seekers' mean odds rise. No log-odds count as higher than this, lest a few decide.
HIGHEST_LOG_ODDS = 4.0
# Those of the score's distribution function, and of its upper tail, where models extrapolate.
OF_SCORE, OF_TAIL = 0.6, 0.2
# The score has so many steps, smoothed over this share of its SD so that rounding cannot matter.
N_SCORE_CUTS, SCORE_BANDWIDTH = 12, 0.3
# A measure is followed in so many directions over all numbers, and in no fewer for each.
MOST_DIRECTIONS, FEWEST_DIRECTIONS = 200, 8
# A value counts as at most this many SDs out, so that a fill value cannot overflow.
FURTHEST = 1e4
# A cluster's penalty is ρ / (1 − ρ), for an intraclass correlation ρ of a third.
OF_CLUSTER = 0.5
# With more clusters than this, their features would be slow, and gain little.
MOST_CLUSTERS = 200


def usual_features(covariates: Covariates, score: Floats, target: Floats, rows: Ints) -> Features:
    """The means, distribution functions and score of some rows, less the target's."""
    seekers, n_terms = np.flatnonzero(target), np.sum(covariates.n_levels > 1)
    units, shares = np.append(rows, seekers), target[seekers] / target.sum()
    log_odds = score if covariates.treated[seekers[0]] else -score
    # Where partners are scarce, balance rests on a few of them, and costs more than it is worth.
    scarcity = 1 + shares @ np.exp(np.minimum(log_odds[seekers], HIGHEST_LOG_ODDS))

    def centred(values: Floats, penalty: float) -> Features:
        gaps = values[: len(rows)] - shares @ values[len(rows) :]
        return np.multiply(gaps, np.sqrt(penalty), out=gaps).astype(np.float32)

    standardised = covariates.centred[units] / covariates.focal_sd
    standardised.clip(-FURTHEST, FURTHEST, out=standardised)
    parts = [centred(standardised, OF_MEANS / n_terms / scarcity)]
    for column, cuts in cut_numbers(covariates, seekers):
        steps = 1.0 * (column[units, None] <= np.unique(cuts))
        parts.append(centred(steps, OF_SHAPES / len(cuts) / n_terms / scarcity))
    above = log_odds[units, None] - quantiles(log_odds[seekers], N_SCORE_CUTS)
    above /= log_odds[seekers].std() + 0.01
    parts.append(centred(np.tanh(above / SCORE_BANDWIDTH) / 2, OF_SCORE / N_SCORE_CUTS))
    parts.append(centred(above.clip(0), OF_TAIL / N_SCORE_CUTS))
    del above, standardised  # Joining the parts doubles their memory.
    return np.hstack(parts)


def cluster_features(clusters: Ints | None, cells: Cells, target: Floats, used: Ints) -> Features:
    """Some cells' shares of each cluster, less the target's. What a cluster shares is noise too."""
    if clusters is None or clusters.max() >= MOST_CLUSTERS:
        return np.zeros((len(used), 0), dtype=np.float32)
    shares = sparse.csr_array((cells.shares.astype(np.float32), (cells.of_unit, clusters)))
    gaps = shares[used].toarray() - (target @ shares / target.sum()).astype(np.float32)
    return np.asarray(gaps * np.float32(np.sqrt(OF_CLUSTER)))


class MeasureFeatures:
    """Features whose squared gaps stand for a measure, and which follow its worst terms."""

    def __init__(self, measure: Measure, covariates: Covariates, cells: Cells) -> None:
        self._cells, self._treated = cells, covariates.treated
        self._gaps = QUADRATICS[type(measure)](measure, covariates, cells.first)
        self._statistic, self._first_loss = measure.statistic(covariates), 0.0

    def about(self, target: Floats, loads: Floats, used: Ints) -> Features:
        """The used cells' features, scaled so that the first loads given have a loss of 1.

        `target` and `loads` are the seekers' and the partners' weights by cell, each summing to 1.
        """
        weights = (target + loads)[self._cells.of_unit] * self._cells.shares
        statistics = self._statistic(Matchings.from_weights(weights, self._treated))[0]
        if isinstance(gaps := self._gaps, MeanGaps):
            values = gaps.values.clip(-FURTHEST, FURTHEST) * np.sqrt(gaps.weights(statistics))
            parts, loss = [values[used] - target @ values], np.sum(((loads - target) @ values) ** 2)
        else:
            parts, loss = self._of_bins(gaps, statistics, target, loads, used)
        self._first_loss = self._first_loss or max(float(loss), 1e-10)
        return np.hstack(parts, dtype=np.float32) / np.float32(np.sqrt(self._first_loss))

    def _of_bins(
        self, gaps: BinnedGaps, statistics: Floats, target: Floats, loads: Floats, used: Ints
    ) -> tuple[list[Floats], float]:
        """Each column's leading eigenvectors, as features; and the whole sum of squares."""
        sizes, is_treated = np.diff(gaps.edges), self._treated[self._cells.first]
        matrices, parts, loss = np.empty(sizes @ sizes), [], 0.0
        masses = (gaps.masses((target + loads) * group) for group in (is_treated, ~is_treated))
        gaps.fill(matrices, next(masses), next(masses), statistics)
        n_directions = max(MOST_DIRECTIONS // max(int(np.sum(sizes > 3)), 1), FEWEST_DIRECTIONS)
        for column, entries in enumerate(np.split(matrices, np.cumsum(sizes**2)[:-1])):
            matrix = entries.reshape(sizes[column], -1)
            bins = gaps.bins[:, column] - gaps.edges[column]
            gap = np.bincount(bins, loads - target)
            loss += gap @ matrix @ gap
            values, vectors = np.linalg.eigh(matrix)
            roots = (vectors * np.sqrt(values.clip(0)))[:, -n_directions:]
            parts.append((roots - np.bincount(bins, target) @ roots).astype(np.float32)[bins[used]])
        return parts, loss
