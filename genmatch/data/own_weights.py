"""How much a match counts for its own sample weight.

Matching gives the matches the focal units' distribution of the matching variable z. At any z,
though, they are drawn from the sample and not from the population, and the ratio of those two
densities is w / E[w | z, group]. Multiplying by w alone would count twice the part that z explains.

An error in E[w | z] is a function of z. It costs balance, which can be seen and adjusted for, and
leaves the outcome's distribution at each z right.
"""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitness.toolkit import Estimand
from genmatch.data.cells import Cells
from genmatch.data.sample import Sample
from genmatch_core.arrays import Flags, Floats, Ints

# So many units of a group that are alike stand for the population there without any model.
ENOUGH_ALIKE = 10
# Classes of n units leave about 1/n of the bias. From this mean size on, exact balance is kept.
ENOUGH_ON_AVERAGE = 5
# A curve has three coefficients, and is fitted only with this many units for each curve.
UNITS_PER_CURVE = 30
# Raking ends when every total is right to this share, and gives up after this many rounds.
RAKED, MOST_RAKINGS = 1e-11, 1_000


def counts_own_weights(sample: Sample) -> bool:
    return sample.conventions.own_weights and bool(np.ptp(sample.weights))


def own_factors(
    sample: Sample, estimand: Estimand, alike: Sequence[Iterable[ArrayLike]], on_score: bool = False
) -> Floats | None:
    """Each possible match's w / E[w | z, group], or None where all of them are 1.

    Each entry of `alike` lists the columns that define some classes, the finest last. The factors
    average 1 in a large class, so that what is matched exactly stays balanced exactly.
    """
    if not counts_own_weights(sample):
        return None
    weights, treated, values = sample.weights, sample.treated, sample.covariates.values
    classes = [Cells.of_equal([treated, *columns], weights) for columns in alike]
    if _need_no_model(classes[-1], treated):
        return None
    if on_score:
        assert sample.propensity is not None
        score = sample.propensity.clip(1e-9, 1 - 1e-9)
        values = np.log(score / (1 - score))[:, None]
    factors = np.ones(len(sample))
    for group in {"ATT": [~treated], "ATC": [treated], "ATE": [treated, ~treated]}[estimand]:
        own = weights[group] / weights[group].mean()
        if np.ptp(own):
            # Single precision, so that the order of the rows leaves no trace.
            factors[group] = own / _expected(values[group], own).astype(np.float32)
    for cells in classes:
        trust = np.minimum((cells.counts - 1) / (ENOUGH_ALIKE - 1), 1)
        factors /= ((cells.total(factors) / cells.counts) ** trust)[cells.of_unit]
    return factors if (factors != 1).any() else None


def pair_factors(
    sample: Sample, estimand: Estimand, strata: Ints | None = None, on_score: bool = False
) -> Floats | None:
    """`own_factors` for pairs that are chosen by their covariates, within any exact strata."""
    columns = list(sample.covariates.values.T)
    alike = [columns] if strata is None else [[strata], [strata, *columns]]
    return own_factors(sample, estimand, alike, on_score)


def link_tilts(
    cells: Cells, factors: Floats, seekers: Ints, partners: Ints, weights: Floats, sides: Ints
) -> Floats:
    """For each link, what its partner weighs in it, as a multiple of the link's weight.

    It is the mean factor of the seeker's partners, who already share in proportion to their
    weights. A side is one direction of one matching, or one stratum of that, and keeps its total.
    """
    owners = pd.factorize(sides * len(cells) + seekers)[0]
    totals = np.bincount(owners, cells.total(factors)[partners])
    tilts = (totals / np.bincount(owners, cells.counts[partners]))[owners]
    return raked(tilts, weights, [sides])


def raked(tilts: Floats, weights: Floats, margins: Sequence[Ints]) -> Floats:
    """Rescale the links' tilts until they leave every class of every margin its total weight.

    One margin takes one round. Where several do not settle, only tilts near 1 satisfy them all.
    """
    totals = [np.bincount(classes, weights)[classes] for classes in margins]
    for _ in range(MOST_RAKINGS):
        before = tilts
        for classes, total in zip(margins, totals, strict=True):
            tilts = tilts * total / np.bincount(classes, weights * tilts)[classes]
        if len(margins) < 2 or np.abs(tilts / before - 1).max() < RAKED:
            return tilts
    return np.ones(len(tilts))


def _need_no_model(classes: Cells, treated: Flags) -> bool:
    """Whether both groups' classes are large on average, or show that they decide the weights."""
    n_classes, n_units = np.bincount(treated[classes.first]), np.bincount(treated)
    if (ENOUGH_ON_AVERAGE * n_classes <= n_units).all():
        return True
    weights = classes.unit_weights
    is_decided = (weights == weights[classes.first][classes.of_unit]).all()
    return bool(is_decided and (2 * n_classes <= n_units).all())


def _expected(values: Floats, weights: Floats) -> Floats:
    """A gamma regression on linear splines. Its equations say that w / E[w] shifts no mean."""
    from sklearn.linear_model import GammaRegressor

    curved = values[:, ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)]
    if 0 < UNITS_PER_CURVE * curved.shape[1] <= len(values):
        knots = np.quantile(curved, [1 / 3, 2 / 3], axis=0)
        values = np.hstack([values, *(np.abs(curved - knot) for knot in knots)])
    values = values[:, np.ptp(values, axis=0) > 0]
    if not values.size:
        return np.ones(len(weights))
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    model = GammaRegressor(alpha=2 / len(weights), solver="newton-cholesky", tol=1e-12)
    # A fit that stops short is still a function of z alone.
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.fit(values, weights).predict(values))
