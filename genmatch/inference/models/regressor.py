"""A user's scikit-learn regressor, cross-fitted."""

import numpy as np

from genmatch.inference.models.inputs import Inputs, folds_of
from genmatch.inference.options import Regressor
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option


def cross_fitted(
    regressor: Regressor, values: Floats, outcome: Floats, inputs: Inputs, drawn: Ints
) -> Floats:
    """Every unit's prediction, by seeded clones that were not fitted on its outcome."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    seeded = clone(regressor)
    for name, value in seeded.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            seeded.set_params(**{name: inputs.seed % 2**32})
    is_weighted = np.ptp(inputs.weights) > 0 and has_fit_parameter(seeded, "sample_weight")
    folds = folds_of(inputs.related(drawn, outcome[drawn]), len(drawn))
    others, fitted = np.delete(np.arange(len(values)), drawn), np.zeros(len(values))
    for fold in range(folds.max() + 1):
        seen, unseen = drawn[folds != fold], drawn[folds == fold]
        weights = {"sample_weight": inputs.weights[seen]} if is_weighted else {}
        try:
            model = clone(seeded).fit(values[seen], outcome[seen], **weights)
            fitted[unseen] = np.ravel(model.predict(values[unseen]))
            fitted[others] += np.ravel(model.predict(values[others])) / (folds.max() + 1)
        except ValueError as error:
            raise DataError(
                "The regressor of ", Option("bias_adjust"),
                f" failed on a fold of {len(seen):,} units: {error}",
            ) from error  # fmt: skip
    if not np.isfinite(fitted).all():
        raise DataError("The regressor of ", Option("bias_adjust"), " predicts NaN or infinity.")
    return fitted
