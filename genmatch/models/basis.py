"""All the features of a curve: smooth ones, those along a score, and the chosen terms."""

import numpy as np

from genmatch.models.features import Features, layout_of
from genmatch.models.ridge import Layout
from genmatch.models.terms import Term, evaluate
from genmatch_core.arrays import Floats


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
