"""Terms that are too many to fit at once, chosen forwards: sharp steps, and surfaces in two columns.

Boosting finds a step but shrinks it, and a smooth kernel blurs it. As a ridge's feature it keeps its
height, and the implied weights balance it (Friedman and Popescu 2008).
"""

import numpy as np
from scipy import linalg, special

from genmatch.inference.models.boosting import N_BINS, Boosted, Codes
from genmatch.inference.models.features import Features
from genmatch_core.arrays import Floats, Ints

N_ROUNDS, MOST_UNITS = 10, 4000
MOST_STEPS, MOST_SURFACES, N_SCREENED = 12, 5, 8
# The chance that noise alone passes for one given step, of very many, and for any of the surfaces.
STEP_LEVEL, SURFACE_LEVEL = 6e-5, 0.1


class Selection:
    """What some columns, and the terms chosen so far, leave of an outcome.

    Each unit is worth `worth` independent ones.
    """

    def __init__(self, columns: Floats, outcome: Floats, weights: Floats, worth: float) -> None:
        self.roots, self.worth = np.sqrt(weights), worth
        self.basis: Floats = np.zeros((len(outcome), 0))
        self.left = self.roots * outcome
        self._take(self.roots[:, None] * np.column_stack([np.ones(len(outcome)), columns]))

    def steps(self, trees: Boosted, codes: Codes) -> Ints:
        candidates = _first_splits(trees)
        terms = indicators(codes, candidates).T[:, None, :]
        return candidates[self._forwards(terms, STEP_LEVEL, MOST_STEPS)]

    def surfaces(self, features: Features, values: Floats) -> Ints:
        """Pairs of columns. Only those whose waves go most with what is left are tried in full."""
        pairs = features.curved_pairs
        if not len(pairs):
            return pairs
        columns, places = np.unique(pairs, return_inverse=True)
        waves = np.hstack([features.margin(values, at) for at in columns])
        moments = (waves.T * (self.roots * self.left)) @ waves
        squares = (waves.T**2 * self.roots**2) @ waves**2 + 1e-6
        width = waves.shape[1] // len(columns)
        gains = (moments**2 / squares).reshape(len(columns), width, -1, width).sum(axis=(1, 3))
        promise = gains[tuple(places.reshape(-1, 2).T)]
        order = np.argsort(-(promise / max(promise.max(), 1e-300)).round(6), kind="stable")
        tried = pairs[order[:N_SCREENED]]
        terms = np.array([features.surface(values, *pair).T for pair in tried])
        return tried[self._forwards(terms, SURFACE_LEVEL / len(pairs), MOST_SURFACES)]

    def _forwards(self, terms: Floats, level: float, most: int) -> list[int]:
        """Add the most telling term while it passes the level. Each is some rows of `terms`."""
        chosen: list[int] = []
        terms = terms * self.roots
        rows, newest = terms.reshape(-1, len(self.roots)), self.basis
        critical = special.chdtri(np.maximum(terms.any(axis=2).sum(axis=1), 1), level)
        while len(chosen) < min(most, len(terms)):
            rows -= rows @ newest @ newest.T
            moments = terms @ self.left
            gram = terms @ terms.swapaxes(1, 2) + 1e-6 * np.eye(terms.shape[1])
            explained = (moments * np.linalg.solve(gram, moments[..., None])[..., 0]).sum(axis=1)
            shares = (explained / (self.left @ self.left + 1e-6)).round(9)
            margins = shares * (len(self.left) - self.basis.shape[1]) * self.worth - critical
            if margins.max() <= 0:
                break
            chosen.append(int(margins.argmax()))
            newest = self._take(terms[chosen[-1]].T)
        return chosen

    def _take(self, columns: Floats) -> Floats:
        """Regress on columns that the basis has been taken from, and return their own basis."""
        added: Floats = linalg.orth(columns, 1e-8)
        self.left = self.left - added @ (self.left @ added)
        self.basis = np.hstack([self.basis, added])
        return added


def indicators(codes: Codes, steps: Ints) -> Floats:
    """A column per step, which is two conditions: a column, a cut, and 1 for above or 0 for below."""
    columns, cuts, sides = np.moveaxis(steps, 2, 0)
    holds = (codes[:, columns] > cuts) == sides.astype(bool)
    return np.asarray(holds[:, :, 0] & holds[:, :, 1], dtype=np.float64)


def _first_splits(trees: Boosted) -> Ints:
    """Each of the first three splits of the early trees, alone and beneath the root."""
    splits = np.stack([trees.columns, trees.cuts], axis=-1)[:, :N_ROUNDS, 1:4].reshape(-1, 3, 2)
    everywhere = 0, N_BINS, 0
    steps: set[tuple[tuple[int, ...], ...]] = set()
    for root, *children in splits.tolist():
        steps |= {((*split, 1), everywhere) for split in (root, *children)}
        for side, child in enumerate(children):
            steps |= {((*root, side), (*child, above)) for above in (0, 1)}
    return np.array(sorted(steps), dtype=np.int64).reshape(-1, 2, 3)
