"""The functions of the covariates whose means spreading balances.

Each is scaled by the root of its penalty. With penalties λ and gaps g, the program weighs Σ λ g²
against Σw², as a squared bias against a variance. So λ is how much of the outcome is expected to
lie along a feature, beside its noise, once the outcome's model has taken its part.
"""

import numpy as np

from fitness import Covariates, Matchings, Measure
from genmatch.data.cells import Cells
from genmatch.refinement.quadratics import QUADRATICS, MeanGaps
from genmatch.refinement.shares import Features
from genmatch_core.arrays import Floats, Ints

# The penalties of all means together, of all distribution functions, and of the score's.
OF_MEANS, OF_SHAPES, OF_SCORE = 6.0, 0.5, 1.0
# They fall with the seekers' mean odds of being seekers, in which none counts for more than this.
HIGHEST_LOG_ODDS = 4.0
# A number's distribution function is read at this many quantiles, and the score's at this many.
N_CUTS, N_SCORE_CUTS = 8, 12
# The score's steps are smoothed over this share of its SD, so that its last digits cannot matter.
SCORE_BANDWIDTH = 0.3
# A measure is followed in so many directions over all numbers, and in no fewer for each.
MOST_DIRECTIONS, FEWEST_DIRECTIONS = 200, 8
# A value counts as at most this many SDs out, so that a fill value cannot overflow.
FURTHEST = 1e4


def confounding_score(values: Floats, treated: Floats, weights: Floats) -> Floats:
    from sklearn.linear_model import LogisticRegression

    x = values[:, np.ptp(values, axis=0) > 0]
    z = (x - x.mean(0)) / x.std(0)
    levels = (np.arange(8) + 0.5) / 8
    steps = [
        v[:, None] <= np.unique(np.quantile(v, levels, method="inverted_cdf"))
        for v in x.T
        if len(np.unique(v)) > 2
    ]
    basis = np.hstack([z.clip(-4, 4), *steps])
    model = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10)
    return model.fit(basis, treated, weights).decision_function(basis)


def usual_features(covariates: Covariates, score: Floats, target: Floats, rows: Ints) -> Features:
    """The means, distribution functions and score of some rows, less the target's."""
    seekers, n_terms = np.flatnonzero(target), len(covariates.names)
    units, shares = np.append(rows, seekers), target[seekers] / target.sum()
    # Where partners are scarce, balance rests on a few of them, and costs more than it is worth.
    log_odds = np.where(covariates.treated, score, -score)[seekers]
    scarcity = 1 + shares @ np.exp(np.minimum(log_odds, HIGHEST_LOG_ODDS))

    def centred(values: Floats, penalty: float) -> Features:
        gaps = values[: len(rows)] - shares @ values[len(rows) :]
        return np.asarray(gaps * np.sqrt(penalty / scarcity), dtype=np.float32)

    def cuts(column: Floats, n_cuts: int) -> Floats:
        levels = (np.arange(n_cuts) + 0.5) / n_cuts
        return np.quantile(column[seekers], levels, method="inverted_cdf")

    standardised = (covariates.centred[units] / covariates.focal_sd).clip(-FURTHEST, FURTHEST)
    parts = [centred(standardised, OF_MEANS / n_terms)]
    for column in covariates.values.T[covariates.n_levels > 2]:
        steps = column[units, None] <= np.unique(cuts(column, N_CUTS))
        parts.append(centred(steps, OF_SHAPES / N_CUTS / n_terms))
    width = SCORE_BANDWIDTH * (score[seekers].std() + 0.01)
    steps = np.tanh((score[units, None] - cuts(score, N_SCORE_CUTS)) / width) / 2
    return np.hstack([*parts, centred(steps, OF_SCORE / N_SCORE_CUTS)])


class MeasureFeatures:
    """Features whose squared gaps stand for a measure, and which follow its worst terms."""

    def __init__(self, measure: Measure, covariates: Covariates, cells: Cells) -> None:
        self._cells, self._treated = cells, covariates.treated
        self._gaps = QUADRATICS[type(measure)](measure, covariates, cells.first)
        self._statistic, self._first_loss = measure.statistic(covariates), 0.0

    def about(self, target: Floats, loads: Floats, used: Ints) -> Features:
        """The used cells' features, in whose unit the first loads given have a loss of 1.

        `target` and `loads` are the seekers' and the partners' weights by cell, each summing to 1.
        """
        cells, gaps, both = self._cells, self._gaps, target + loads
        matching = Matchings.from_weights(both[cells.of_unit] * cells.shares, self._treated)
        statistics = self._statistic(matching)[0]
        if isinstance(gaps, MeanGaps):
            values = gaps.values.clip(-FURTHEST, FURTHEST) * np.sqrt(gaps.weights(statistics))
            parts, loss = [values[used] - target @ values], np.sum(((loads - target) @ values) ** 2)
        else:
            sizes, is_treated = np.diff(gaps.edges), self._treated[cells.first]
            matrices, parts, loss = np.empty(sizes @ sizes), [], 0.0
            gaps.fill(
                matrices,
                gaps.masses(both * is_treated),
                gaps.masses(both * ~is_treated),
                statistics,
            )
            n_directions = max(MOST_DIRECTIONS // max(np.sum(sizes > 3), 1), FEWEST_DIRECTIONS)
            for matrix, bins in zip(
                np.split(matrices, np.cumsum(sizes**2)),
                (gaps.bins - gaps.edges[:-1]).T,
                strict=False,
            ):
                matrix = matrix.reshape(bins.max() + 1, -1)
                sought, gap = np.bincount(bins, target), np.bincount(bins, loads - target)
                loss += gap @ matrix @ gap
                values, vectors = np.linalg.eigh(matrix)
                roots = (vectors * np.sqrt(values.clip(0)))[:, -n_directions:]
                parts.append((roots - sought @ roots).astype(np.float32)[bins[used]])
        self._first_loss = self._first_loss or max(float(loss), 1e-10)
        return np.hstack(parts, dtype=np.float32) / np.float32(np.sqrt(self._first_loss))
