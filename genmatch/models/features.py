"""A regression's features: lines, splines, products and local bumps, and a curve's whole basis."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from genmatch.data.redundancy import DEPENDENT, correlation
from genmatch.models.ridge import Layout
from genmatch.models.terms import Term, evaluate
from genmatch_core.arrays import Floats

KNOTS = (0.1, 0.35, 0.65, 0.9)
# Only the most relevant columns get curves, and products with each other.
MOST_CURVED, MOST_CROSSED = 16, 10
FEWEST_LANDMARKS, MOST_LANDMARKS, UNITS_PER_LANDMARK = 60, 200, 10
# A bump's width, in the SDs of a distance that weighs each column by its relevance.
LENGTH = 2.5
# In that distance, the least relevant column counts for this share of the most relevant.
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
    return scaled.take(np.argsort(np.abs(skews), kind="stable"), axis=1)


def layout_of(*families: Sequence[int]) -> Layout:
    """From each family's list of the widths of its groups."""
    widths = np.array([width for family in families for width in family], dtype=np.int64)
    of_groups = np.repeat(np.arange(len(families)), list(map(len, families)))
    return Layout(np.repeat(np.arange(len(widths)), widths), of_groups)


class Curve:
    """One column's linear splines, less their linear trend."""

    def __init__(self, column: Floats) -> None:
        ordered = np.sort(column)
        self.levels = np.unique(ordered[np.linspace(0, len(column) - 1, 65).astype(int)])
        below, up_to = (np.searchsorted(ordered, self.levels, side) for side in ("left", "right"))
        self.ranks = (below + up_to) / (2 * len(column))
        self.knots = np.interp(KNOTS, self.ranks, self.levels)
        line = np.column_stack([np.ones(len(column)), column])
        self.trend = np.linalg.lstsq(line, np.abs(column[:, None] - self.knots))[0]
        self.spread = 1.0
        self.spread = max(np.sqrt(self.splines(column).var(axis=0).sum()), 1e-3)

    def splines(self, column: Floats) -> Floats:
        hinges = np.abs(column[:, None] - self.knots)
        return np.asarray((hinges - self.trend[0] - column[:, None] * self.trend[1]) / self.spread)

    def normal_scores(self, column: Floats) -> Floats:
        return np.interp(column, self.levels, special.ndtri(self.ranks))


class Features:
    """The map from standardised covariates to features, fixed on some units in random order.

    `ranked` has the most relevant column first. `widths` are those of lines, splines and products.
    """

    def __init__(self, values: Floats, relevance: Floats) -> None:
        relevance = relevance / max(relevance.max(), 1e-12) + LEAST_RELEVANCE
        self.ranked = ranked = np.argsort(-relevance.round(6), kind="stable")
        varied = [at for at in ranked if len(np.unique(values[:, at])) > 2]
        self.curves = {at: Curve(values[:, at]) for at in varied[:MOST_CURVED]}
        pairs = combinations_with_replacement(ranked[:MOST_CROSSED], 2)
        crossed = [(one, other) for one, other in pairs if one != other or one in self.curves]
        self.pairs = np.array(crossed, dtype=np.int64).reshape(-1, 2)
        self.widths = [1] * values.shape[1], [len(KNOTS)] * len(self.curves), [1] * len(self.pairs)
        self.scales = np.sqrt(1.5 * relevance / relevance.sum()) / LENGTH
        n_landmarks = np.clip(len(values) // UNITS_PER_LANDMARK, FEWEST_LANDMARKS, MOST_LANDMARKS)
        self.landmarks = self._placed(values[:n_landmarks])
        among = self.bumps(values[:n_landmarks]) + 1e-6 * np.eye(len(self.landmarks))
        self.whitening = np.linalg.inv(np.linalg.cholesky(among)).T

    def smooth(self, values: Floats) -> Floats:
        """The lines, splines and products."""
        splines = (curve.splines(values[:, at]) for at, curve in self.curves.items())
        products = values[:, self.pairs[:, 0]] * values[:, self.pairs[:, 1]]
        return np.hstack([values, *splines, products])

    def bumps(self, values: Floats) -> Floats:
        """Matérn's kernel of order 3/2. Times `whitening`, their inner products are that kernel."""
        # The kernel is flat at 0, so the cancellation in these squares costs it no digits.
        placed, marks = self._placed(values), self.landmarks
        rows = np.column_stack([placed, (placed**2).sum(axis=1), np.ones(len(placed))])
        squares = rows @ np.vstack([-2 * marks.T, np.ones(len(marks)), (marks**2).sum(axis=1)])
        distances = np.sqrt(np.abs(squares, out=squares), out=squares)
        bumps = distances + 1
        bumps *= np.exp(np.negative(distances, out=distances), out=distances)
        return np.asarray(bumps)

    def _placed(self, values: Floats) -> Floats:
        """Where units lie for the bumps: at normal scores, so that a long tail isolates nobody."""
        placed = values.copy()
        for at, curve in self.curves.items():
            placed[:, at] = curve.normal_scores(values[:, at])
        return placed * self.scales


class Basis:
    """The map from standardised covariates to features, scaled on some units of all groups.

    The square of a line fitted to the outcome lets a curve bend as a link function would.
    Confounding runs along a line fitted to the treatment. That line gets a prior variance of its
    own, so that shrinking many small slopes does not remove it.
    """

    def __init__(
        self, units: Floats, relevance: Floats, of_outcome: list[Floats], of_treatment: list[Floats]
    ) -> None:
        self.units, self.features = units, Features(units, relevance)
        slopes = np.column_stack([*of_outcome, *of_treatment])
        self._slopes = slopes / np.maximum((units @ slopes).std(axis=0), 1e-9)
        self._centres = (units @ self._slopes).mean(axis=0)
        self._n_outcome, self._n_treatment = len(of_outcome), len(of_treatment)
        self.terms: list[Term] = []
        self._term_scales = np.zeros(0)

    @property
    def layout(self) -> Layout:
        counts = self._n_outcome, self._n_treatment, self._n_treatment, len(self.terms)
        bumps = [len(self.features.landmarks)]
        return layout_of(bumps, *self.features.widths, *([1] * count for count in counts))

    def add(self, terms: list[Term]) -> None:
        self.terms += terms
        self._term_scales = np.maximum(evaluate(self.terms, self.units).std(axis=0), 1e-9)

    def sharp(self, values: Floats) -> Floats:
        return evaluate(self.terms, values) / self._term_scales

    def raw(self, values: Floats) -> Floats:
        """The features, with the bumps yet to be whitened."""
        scores = values @ self._slopes - self._centres
        along = scores**2 / np.sqrt(2), scores[:, self._n_outcome :]
        smooth = self.features.bumps(values), self.features.smooth(values)
        return np.hstack([*smooth, *along, self.sharp(values)])

    def whitened(self, raw: Floats, *, of_slopes: bool = False) -> Floats:
        """Features from raw ones, or a sum of them; or else the slopes that raw features need.

        This costs more for a row than all else, so it is best left to a sum or to the slopes.
        """
        whitening, result = self.features.whitening, raw.copy()
        bumps = raw[..., : len(whitening)]
        result[..., : len(whitening)] = bumps @ (whitening.T if of_slopes else whitening)
        return result
