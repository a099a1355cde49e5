"""The outcome model: a linear ridge, a kernel ridge and boosting, mixed by out-of-sample error."""

from collections.abc import Callable, Iterator

import numpy as np

from fitness.toolkit import effective_size
from genmatch.inference.models.boosting import binned, boost
from genmatch.inference.models.features import Features, linear_layout
from genmatch.inference.models.inputs import Inputs, blocks_of, folds_of
from genmatch.inference.models.ridge import Layout, Ridge
from genmatch.inference.models.steps import MOST_UNITS, choose_steps, indicators
from genmatch_core.arrays import Flags, Floats, Ints

CHUNK = 4096
# With fewer units there is nothing to learn a curve from.
FEWEST_FOR_CURVES = 12


class OutcomeModel:
    """An outcome's mean given the covariates, learned from the units of one group.

    Attributes
    ----------
    fitted
        Every unit's prediction. It is one function of the covariates for all units, fitted on or
        not, so that what a unit shares with its match cancels.
    expected
        The same, less the pull of a unit's own outcome, so that residuals from it show the noise.
    """

    def __init__(
        self, inputs: Inputs, outcome: Floats, group: Flags, *, curved: bool = True
    ) -> None:
        self.inputs = inputs
        self.drawn = drawn = inputs.drawn(group & ~np.isnan(outcome), outcome)
        centre, self.scale = outcome[drawn].mean(), outcome[drawn].std()
        self.fitted = self.expected = np.full(len(outcome), outcome[drawn[0]])
        self.ridges: list[tuple[float, Ridge, Callable[[Ints], Floats]]] = []
        if np.ptp(outcome[drawn]) > 0:
            fitted, errors = self._fit((outcome[drawn] - centre) / self.scale, curved)
            self.fitted = centre + self.scale * fitted
            self.expected = self.fitted.copy()
            self.expected[drawn] = outcome[drawn] - self.scale * errors

    def implied_weights(self, imbalance: Floats) -> tuple[Floats, float]:
        """Each outcome's weight in `imbalance @ fitted`, and the variance of that sum's bias.

        Trees are not linear in the outcome, so the kernel ridge stands in for them. The bias is
        that of the richest ridge, which is the last.
        """
        weights, bias = np.zeros(len(imbalance)), 0.0
        for share, ridge, features in self.ridges:
            total = np.zeros(len(ridge.centre))
            for chunk in _chunks(np.flatnonzero(imbalance)):
                total += imbalance[chunk] @ features(chunk)
            own, bias = ridge.implied_weights(total)
            weights[self.drawn] += share * own
        return weights, bias * self.scale**2

    def _fit(self, outcome: Floats, curved: bool) -> tuple[Floats, Floats]:
        """Every unit's prediction, and the drawn units' errors."""
        inputs, drawn = self.inputs, self.drawn
        values, weights = inputs.values[drawn], inputs.weights[drawn] / inputs.weights[drawn].mean()
        related = inputs.related(drawn, outcome)
        blocks, folds = blocks_of(related), folds_of(related, len(drawn))

        def ridge(features: Floats, layout: Layout, size: float, least_noise: float) -> Ridge:
            return Ridge(
                features, layout, outcome, weights * size / len(drawn), blocks, least_noise
            )

        def fit_line(size: float) -> Ridge:
            # Many columns can fit a few outcomes by chance.
            least_noise = min(values.shape[1] / size, 0.5) ** 4
            return ridge(values, linear_layout(values.shape[1]), size, least_noise)

        size = effective_size(weights)
        line = fit_line(size)
        if related is not None:
            size /= _design_effect(weights * line.residuals, related)
            line = fit_line(size)
        fitted = line.predict(inputs.values)
        if not curved or len(drawn) < FEWEST_FOR_CURVES or not folds.any():
            self.ridges = [(1.0, line, inputs.values.__getitem__)]
            return fitted, line.errors

        codes, by_fold = binned(inputs.values), line.residuals_by_fold(folds)
        trees = boost(codes[drawn], by_fold, weights, folds)
        relevance = line.slopes[1:] ** 2 * values.var(axis=0) + trees.gains / len(drawn)
        everybody = inputs.drawn(np.ones(len(fitted), dtype=bool))
        kernel = Features(inputs.values[everybody], np.sqrt(relevance), len(drawn))
        smooth = kernel.smooth(values[:MOST_UNITS])
        steps = choose_steps(trees, codes[drawn], smooth, outcome, weights, size / len(drawn))

        def features(units: Ints) -> Floats:
            return np.hstack([kernel(inputs.values[units]), indicators(codes[units], steps)])

        least_noise = line.noise * min(FEWEST_FOR_CURVES / size, 1) ** 2
        curve = ridge(features(drawn), kernel.layout(len(steps)), size, least_noise)

        residuals = np.column_stack([line.residuals, curve.residuals, trees.residuals])
        of_line, of_curve, of_trees = shares = _mixture(residuals * np.sqrt(weights)[:, None])
        self.ridges = [(of_line, line, inputs.values.__getitem__), (1 - of_line, curve, features)]
        fitted *= of_line + of_trees
        for chunk in _chunks(np.arange(len(fitted))):
            fitted[chunk] += of_curve * curve.predict(features(chunk))
            fitted[chunk] += of_trees * trees.predict(codes[chunk])
        by_trees = by_fold[folds, np.arange(len(drawn))] - trees.residuals
        return fitted, shares @ [line.errors, curve.errors, line.errors - by_trees]


def _chunks(units: Ints) -> Iterator[Ints]:
    return (units[start : start + CHUNK] for start in range(0, len(units), CHUNK))


def _design_effect(residuals: Floats, related: Ints) -> float:
    """How many related units are worth one independent unit."""
    ratio = (np.bincount(related, residuals) ** 2).sum() / max(float(residuals @ residuals), 1e-300)
    return float(np.clip(ratio, 1, len(related) / (related.max() + 1)))


def _mixture(residuals: Floats) -> Floats:
    """The shares, which add up to 1, that give the columns' mixture the least sum of squares."""
    from scipy.optimize import nnls

    scaled = residuals / max(np.linalg.norm(residuals, axis=0).min(), 1e-12)
    system = np.vstack([scaled, np.ones(residuals.shape[1])])
    shares = nnls(system, np.append(np.zeros(len(scaled)), 1))[0]
    return np.asarray(shares / shares.sum())
