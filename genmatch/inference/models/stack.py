"""The outcome model: a linear ridge, a kernel ridge and boosting, mixed by out-of-sample error."""

from collections.abc import Callable, Iterator

import numpy as np

from fitness.toolkit import effective_size
from genmatch.inference.models.boosting import Bins, Boosted, boost
from genmatch.inference.models.features import Features, linear_layout
from genmatch.inference.models.inputs import Inputs, blocks_of, folds_of
from genmatch.inference.models.ridge import Layout, Ridge
from genmatch.inference.models.selection import MOST_UNITS, Selection, indicators
from genmatch_core.arrays import Flags, Floats, Ints

CHUNK = 2048
# With fewer units there is nothing to learn a curve from.
FEWEST_FOR_CURVES = 12


class Stack:
    """An outcome's mean given some standardised columns, learned from the drawn units.

    Attributes
    ----------
    ridges
        Each with its share of the implied weights, and a function of weights and rows of the
        columns that gives the weighted sum of its features.
    errors
        The drawn units' residuals, without the pull of their own outcomes.
    curvature
        The share of the line's out-of-sample squared error that the mixture removes.
    """

    def __init__(
        self, inputs: Inputs, columns: Floats, outcome: Floats, drawn: Ints, *, curved: bool = True
    ) -> None:
        self.centre, self.scale = outcome[drawn[0]], 0.0
        self.ridges: list[tuple[float, Ridge, Callable[[Floats, Floats], Floats]]] = []
        self.errors, self.curvature = np.zeros(len(drawn)), 0.0
        self._parts: list[tuple[float, Callable[[Floats], Floats]]] = []
        if np.ptp(outcome[drawn]) > 0:
            self.centre, self.scale = outcome[drawn].mean(), outcome[drawn].std()
            self._fit(inputs, columns, (outcome[drawn] - self.centre) / self.scale, drawn, curved)

    def predict(self, columns: Floats) -> Floats:
        total = np.zeros(len(columns))
        for chunk in chunks(np.arange(len(columns))):
            rows = columns[chunk]
            total[chunk] = sum(share * part(rows) for share, part in self._parts if share)
        return np.asarray(self.centre + self.scale * total)

    def _fit(
        self, inputs: Inputs, columns: Floats, outcome: Floats, drawn: Ints, curved: bool
    ) -> None:
        values, weights = columns[drawn], inputs.weights[drawn] / inputs.weights[drawn].mean()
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
        if not curved or len(drawn) < FEWEST_FOR_CURVES or not folds.any():
            self.ridges, self._parts = [(1.0, line, np.matmul)], [(1.0, line.predict)]
            self.errors = self.scale * line.errors
            return

        everybody = columns[inputs.everybody]
        bins, by_fold = Bins(everybody), line.residuals_by_fold(folds)
        trees = boost(bins(values), by_fold, weights, folds)
        relevance = line.slopes[1:] ** 2 * values.var(axis=0) + trees.gains / len(drawn)
        kernel = Features(everybody, np.sqrt(relevance), len(drawn))
        raw, layout = _with_chosen_terms(
            kernel, trees, bins, values, outcome, weights, size / len(drawn)
        )
        least_noise = line.noise * min(FEWEST_FOR_CURVES / size, 1) ** 2
        curve = ridge(kernel.whitened(np.hstack(raw(values))), layout, size, least_noise)
        slopes = kernel.whitened(curve.slopes[1:], of_slopes=True)

        def on_curve(rows: Floats) -> Floats:
            terms = raw(rows)
            own = np.split(slopes, np.cumsum([block.shape[1] for block in terms[:-1]]))
            return np.asarray(sum(map(np.matmul, terms, own), curve.intercept))

        def summed(weights: Floats, rows: Floats) -> Floats:
            return kernel.whitened(np.hstack([weights @ block for block in raw(rows)]))

        residuals = np.column_stack([line.residuals, curve.residuals, trees.residuals])
        residuals *= np.sqrt(weights)[:, None]
        of_line, of_curve, of_trees = shares = _mixture(residuals)
        self.ridges = [(of_line, line, np.matmul), (1 - of_line, curve, summed)]
        self._parts = [
            (of_line + of_trees, line.predict),
            (of_curve, on_curve),
            (of_trees, lambda rows: trees.predict(bins(rows))),
        ]
        by_trees = by_fold[folds, np.arange(len(drawn))] - trees.residuals
        self.errors = self.scale * shares @ [line.errors, curve.errors, line.errors - by_trees]
        of_mixture, of_lines = np.square([residuals @ shares, residuals[:, 0]]).sum(axis=1)
        self.curvature = float(1 - (of_mixture + 1e-9) / (of_lines + 1e-9))


class OutcomeModel(Stack):
    """The model of one group's outcome. One that `levels_off` is flat beyond the group's range.

    Attributes
    ----------
    fitted
        Every unit's prediction. It is one function of the covariates for all units, fitted on or
        not, so that what a unit shares with its match cancels.
    left_out
        The same, less the pull of a unit's own outcome.
    expected
        Between the two, so that residuals from it show the noise without the line's own error.
    """

    def __init__(
        self,
        inputs: Inputs,
        outcome: Floats,
        group: Flags,
        *,
        curved: bool = True,
        levels_off: bool = False,
    ) -> None:
        self.values, self.drawn = inputs.values, inputs.drawn(group & ~np.isnan(outcome), outcome)
        super().__init__(inputs, self.values, outcome, self.drawn, curved=curved)
        if levels_off:
            own = self.values[group]
            self.values = self.values.clip(own.min(axis=0), own.max(axis=0))
        self.fitted = self.predict(self.values)
        self.expected, self.left_out = self.fitted.copy(), self.fitted.copy()
        if self.ridges:
            seen, line = outcome[self.drawn], self.ridges[0][1]
            self.left_out[self.drawn] = seen - self.errors
            self.expected[self.drawn] = seen - self.errors * line.noise_shares

    def implied_weights(self, imbalance: Floats) -> tuple[Floats, float]:
        """Each outcome's weight in `imbalance @ fitted`, and the variance of that sum's bias.

        Trees are not linear in the outcome, so the kernel ridge stands in for them. The bias is
        that of the richest ridge, which is the last.
        """
        weights, bias = np.zeros(len(imbalance)), 0.0
        for share, ridge, summed in self.ridges:
            total = np.zeros(len(ridge.centre))
            for chunk in chunks(np.flatnonzero(imbalance)):
                total += summed(imbalance[chunk], self.values[chunk])
            own, bias = ridge.implied_weights(total)
            weights[self.drawn] += share * own
        return weights, bias * self.scale**2


def _with_chosen_terms(
    kernel: Features,
    trees: Boosted,
    bins: Bins,
    values: Floats,
    outcome: Floats,
    weights: Floats,
    worth: float,
) -> tuple[Callable[[Floats], list[Floats]], Layout]:
    """The kernel's raw features with the steps and surfaces that the first units call for."""
    first = values[:MOST_UNITS]
    selection = Selection(kernel.smooth(first), outcome[:MOST_UNITS], weights[:MOST_UNITS], worth)
    steps, pairs = selection.steps(trees, bins(first)), selection.surfaces(kernel, first)

    def features(rows: Floats) -> list[Floats]:
        in_steps = [indicators(bins(rows), steps)] if len(steps) else []
        surfaces = (kernel.surface(rows, *pair) for pair in pairs)
        return [*kernel.raw(rows), *in_steps, *surfaces]

    return features, kernel.layout(len(steps), len(pairs))


def chunks(units: Ints) -> Iterator[Ints]:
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
