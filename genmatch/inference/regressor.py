"""A user's scikit-learn regressor, cross-fitted."""

from typing import Any

import numpy as np

from genmatch.inference.options import Regressor
from genmatch.models.inputs import Inputs, folds_of
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError


class CrossFitted:
    """Seeded clones, each fitted without one fold. A unit has no share in one that saw it."""

    def __init__(
        self, regressor: Regressor, values: Floats, outcome: Floats, inputs: Inputs, drawn: Ints
    ) -> None:
        from sklearn.base import clone

        seeded = clone(regressor)
        # A splitter such as KFold has a random state too, but no parameters to set it through.
        for part in (seeded, *seeded.get_params().values()):
            if getattr(part, "random_state", 0) is None:
                part.random_state = inputs.seed % 2**32
        keyword = _weight_keyword(seeded) if np.ptp(inputs.weights) else None
        folds = folds_of(inputs.related(drawn, outcome[drawn]), len(drawn))
        n_folds = folds.max() + 1
        fitted = np.zeros((n_folds, len(values)))
        shares = np.full(fitted.shape, 1 / n_folds)
        shares[:, drawn] = folds == np.arange(n_folds)[:, None]
        for fold in range(n_folds):
            seen = drawn[folds != fold]
            weights = {keyword: inputs.weights[seen]} if keyword else {}
            try:
                model = clone(seeded).fit(values[seen], outcome[seen], **weights)
                unseen = shares[fold] > 0
                fitted[fold, unseen] = np.ravel(model.predict(values[unseen]))
            except (TypeError, ValueError) as error:
                fault = f" failed on a fold of {len(seen):,} units: {error}"
                raise DataError("The regressor of ", Option("bias_adjust"), fault) from error
        if not np.isfinite(fitted).all():
            raise DataError(
                "The regressor of ", Option("bias_adjust"), " predicts NaN or infinity."
            )
        self.predictions, self.shares, self.drawn = fitted, shares, drawn

    def for_pairs(self, pairing: Pairing | None) -> Floats:
        """A unit is predicted by the same clones as its matches, so that what they share cancels."""
        shares = self.shares.copy()
        if pairing is not None:
            sought = pairing.per_unit(pairing.seekers, pairing.weights)
            follows = sought > 0
            follows[self.drawn] = False
            for row in shares:
                of_matches = pairing.weights * pairing.cells.mean(row)[pairing.partners]
                row[follows] = pairing.per_unit(pairing.seekers, of_matches)[follows]
                row[follows] /= sought[follows]
        return np.asarray((shares * self.predictions).sum(axis=0))


def _weight_keyword(regressor: Any) -> str:
    """The keyword through which `fit` hands sample weights to the model inside."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(regressor, "steps"):
        name, last = regressor.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if hasattr(regressor, "refit"):  # A search over parameters
        return _weight_keyword(regressor.estimator)
    if isinstance(regressor, TransformedTargetRegressor):
        inner = regressor.regressor
        return "sample_weight" if inner is None else _weight_keyword(inner)
    # An ensemble hands its keywords on to its members, which refuse those that they cannot take.
    if has_fit_parameter(regressor, "sample_weight") or hasattr(regressor, "estimators"):
        return "sample_weight"
    raise OptionError(
        f"{type(regressor).__name__} takes no sample weights, and would be biased without them. Give ",
        Option("bias_adjust"), " a regressor that does, or leave it out.",
    )  # fmt: skip
