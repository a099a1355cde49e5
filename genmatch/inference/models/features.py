"""Features whose inner products are a low-rank kernel: lines, curves, products and local bumps."""

import numpy as np
from scipy import linalg, special

from genmatch.data.redundancy import DEPENDENT, correlation
from genmatch.inference.models.ridge import Layout
from genmatch_core.arrays import Floats, Ints

KNOTS, N_WAVES, N_CROSSED_WAVES = (0.1, 0.35, 0.65, 0.9), 6, 4
# Only the most relevant columns get curves, and products with each other.
MOST_CURVED, MOST_CROSSED = 16, 10
FEWEST_LANDMARKS, MOST_LANDMARKS, UNITS_PER_LANDMARK = 60, 200, 10
LENGTH = 2.5
# In the bumps' distance, the least relevant column counts for this share of the most relevant.
LEAST_RELEVANCE = 0.02


def standardised(values: Floats) -> Floats:
    """The columns that vary and repeat no other, with mean 0 and SD 1.

    The values of a two-valued column lie 2 apart, however rare one is. Each column's sign and
    place follow from its values, so a model owes nothing to how the user ordered or coded them.
    """
    repeats = 1 - correlation(values) ** 2 < DEPENDENT
    scaled = values[:, repeats.diagonal() & ~np.triu(repeats, 1).any(axis=0)]
    scaled -= scaled.min(axis=0)
    scaled /= scaled.max(axis=0)
    is_binary = ((scaled == 0) | (scaled == 1)).all(axis=0)
    scaled -= scaled.mean(axis=0)
    scaled /= np.where(is_binary, 0.5, scaled.std(axis=0))
    skews = np.einsum("ij,ij->i", scaled, scaled) @ scaled
    scaled *= np.where(skews < 0, -1, 1)
    return np.ascontiguousarray(scaled[:, np.argsort(np.abs(skews), kind="stable")])


def linear_layout(n_columns: int) -> Layout:
    return Layout(np.arange(n_columns), np.zeros(n_columns, dtype=np.int64))


class Curve:
    """One column's splines, which go on as lines, and its waves in rank, which level off."""

    def __init__(self, column: Floats) -> None:
        ordered = np.sort(column)
        self.levels = np.unique(ordered[np.linspace(0, len(column) - 1, 65).astype(int)])
        below, up_to = (np.searchsorted(ordered, self.levels, side) for side in ("left", "right"))
        self.ranks = (below + up_to) / (2 * len(column))
        self.knots = np.interp(KNOTS, self.ranks, self.levels)
        orders = np.arange(1, N_WAVES + 1)
        self.heights = np.cos(np.pi * self.ranks[:, None] * orders) / orders
        self.rises = np.diff(self.heights, axis=0, append=0)
        line = np.column_stack([np.ones(len(column)), column])
        self.trend = np.linalg.lstsq(line, self._hinges(column))[0]
        self.spread = max(np.sqrt(self.splines(column).var(axis=0).sum()), 1e-3)

    def splines(self, column: Floats) -> Floats:
        return np.asarray(self._hinges(column) - self.trend[0] - column[:, None] * self.trend[1])

    def waves(self, column: Floats, n_waves: int = N_WAVES) -> Floats:
        places = np.interp(column, self.levels, np.arange(len(self.levels)))
        below = places.astype(np.int64)
        heights, rises = self.heights[below, :n_waves], self.rises[below, :n_waves]
        return np.asarray(heights + (places - below)[:, None] * rises)

    def _hinges(self, column: Floats) -> Floats:
        return np.abs(column[:, None] - self.knots)


class Features:
    """The map from standardised covariates to features, fixed on some units in random order."""

    def __init__(self, values: Floats, relevance: Floats, n_fitted: int) -> None:
        relevance = relevance / max(relevance.max(), 1e-12) + LEAST_RELEVANCE
        ranked = np.argsort(-relevance.round(6), kind="stable")
        varied = [at for at in ranked if len(np.unique(values[:, at])) > 2]
        self.curves = {at: Curve(values[:, at]) for at in varied[:MOST_CURVED]}
        self.pairs = np.array(
            [
                (one, other)
                for position, one in enumerate(ranked[:MOST_CROSSED])
                for other in ranked[position:MOST_CROSSED]
                if one != other or one in self.curves
            ],
            dtype=np.int64,
        ).reshape(-1, 2)
        self.curved_pairs = self.pairs[
            (self.pairs[:, 0] != self.pairs[:, 1]) & np.isin(self.pairs, varied).any(axis=1)
        ]
        self.scales = np.sqrt(1.5 * relevance / relevance.sum()) / LENGTH
        n_landmarks = np.clip(n_fitted // UNITS_PER_LANDMARK, FEWEST_LANDMARKS, MOST_LANDMARKS)
        self.landmarks = self._placed(values[:n_landmarks])
        among = self._bumps(values[:n_landmarks]) + 1e-6 * np.eye(len(self.landmarks))
        self._whitening = linalg.inv(linalg.cholesky(among))
        first = values.shape[1] + len(self.pairs) + (len(KNOTS) + N_WAVES) * len(self.curves)
        self._of_bumps = slice(first, first + len(self.landmarks))

    def smooth(self, values: Floats) -> Floats:
        """The lines, splines and products."""
        return np.hstack(self._smooth(values))

    def raw(self, values: Floats) -> list[Floats]:
        """The features in blocks of columns, with the bumps yet to be whitened."""
        waves = (curve.waves(values[:, at]) for at, curve in self.curves.items())
        return [*self._smooth(values), *waves, self._bumps(values)]

    def whitened(self, raw: Floats, *, of_slopes: bool = False) -> Floats:
        """Features from raw ones, or a sum of them; or else the slopes that raw features need.

        This costs more for a row than all else, so it is best left to a sum or to the slopes.
        """
        whitening, result = self._whitening.T if of_slopes else self._whitening, raw.copy()
        result[..., self._of_bumps] = raw[..., self._of_bumps] @ whitening
        return result

    def _smooth(self, values: Floats) -> list[Floats]:
        splines = (curve.splines(values[:, at]) / curve.spread for at, curve in self.curves.items())
        return [values, *splines, values[:, self.pairs[:, 0]] * values[:, self.pairs[:, 1]]]

    def margin(self, values: Floats, at: int) -> Floats:
        """A column's first waves, which stay bounded beyond the data. Two values have one wave."""
        if at in self.curves:
            orders = np.arange(1, N_CROSSED_WAVES + 1)
            return self.curves[at].waves(values[:, at], N_CROSSED_WAVES) * np.sqrt(orders)
        return values[:, [at]] * np.eye(1, N_CROSSED_WAVES)

    def surface(self, values: Floats, one: int, other: int) -> Floats:
        """The products of two columns' waves, and a fold along each diagonal."""
        first, second = self.margin(values, one), self.margin(values, other)
        products = (first[:, :, None] * second[:, None, :]).reshape(len(values), -1)
        folds = np.abs(first[:, :1] + second[:, :1] * [1, -1])
        return np.hstack([products, folds * (one in self.curves and other in self.curves)])

    def _placed(self, values: Floats) -> Floats:
        """Where units lie for the bumps: at normal scores, so that a long tail isolates nobody."""
        placed = values.copy()
        for at, curve in self.curves.items():
            placed[:, at] = np.interp(values[:, at], curve.levels, special.ndtri(curve.ranks))
        return placed * self.scales

    def _bumps(self, values: Floats) -> Floats:
        """Matérn's kernel of order 3/2."""
        # The kernel is flat at 0, so the cancellation in these squares costs it no digits.
        placed, marks = self._placed(values), self.landmarks
        own = np.column_stack([placed, (placed**2).sum(axis=1), np.ones(len(placed))])
        squares = own @ np.vstack([-2 * marks.T, np.ones(len(marks)), (marks**2).sum(axis=1)])
        distances = np.sqrt(np.abs(squares, out=squares), out=squares)
        bumps = distances + 1
        bumps *= np.exp(np.negative(distances, out=distances), out=distances)
        return np.asarray(bumps)

    def layout(self, n_steps: int, n_surfaces: int) -> Layout:
        """That of these features, followed by some steps and some surfaces."""
        n_curves = len(self.curves)
        n_groups = [len(self.scales), n_curves, len(self.pairs), n_curves, 1, n_steps, n_surfaces]
        by_family = [1, len(KNOTS), 1, N_WAVES, len(self.landmarks), 1, N_CROSSED_WAVES**2 + 2]
        widths: Ints = np.repeat(by_family, n_groups)
        families = np.repeat(np.arange(len(n_groups)), n_groups)
        return Layout(np.repeat(np.arange(len(widths)), widths), families)
