"""Estimated probabilities of treatment."""

from typing import Any, Protocol

import numpy as np

from genmatch.data.redundancy import DEPENDENT
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, OptionError

PROPENSITY, LOG_ODDS = "propensity", "propensity_logit"


class Classifier(Protocol):
    """A scikit-learn classifier."""

    def predict_proba(self, values: Floats, /) -> Floats: ...


def log_odds(scores: Floats) -> Floats:
    """The logit of scores, kept finite where a classifier is certain."""
    scores = scores.clip(1e-12, 1 - 1e-12)
    return np.log(scores) - np.log1p(-scores)


def propensity_scores(model: Any, values: Floats, treated: Flags, weights: Floats) -> Floats:
    """Fit a logit (`"logit"`) or a copy of a scikit-learn classifier, and predict."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(model, str) and model == "logit":
        return _logit(values, treated, weights)
    if not hasattr(model, "predict_proba"):
        raise OptionError(
            "propensity must be True, 'logit' or a scikit-learn classifier with predict_proba, "
            f"not {model!r}."
        )
    classifier = clone(model)
    # An unseeded forest would give another matching on every run.
    parameters = classifier.get_params()
    unseeded = [key for key in parameters if key.endswith("random_state")]
    classifier.set_params(**{key: 0 for key in unseeded if parameters[key] is None})
    options = {} if np.ptp(weights) == 0 else {"sample_weight": weights}
    if options and not has_fit_parameter(classifier, "sample_weight"):
        raise OptionError(
            f"{type(model).__name__}.fit takes no sample_weight, so it cannot fit a propensity "
            "score to weighted data. Choose a classifier that does."
        )
    fitted = classifier.fit(values, treated.astype(np.int64), **options)
    return np.asarray(fitted.predict_proba(values)[:, 1], dtype=np.float64)


def _logit(values: Floats, treated: Flags, weights: Floats) -> Floats:
    """Unpenalised maximum likelihood, on whitened columns so that units and repeats are harmless."""
    from sklearn.linear_model import LogisticRegression

    scaled = (values - values.mean(axis=0)) / np.where(
        np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf
    )
    spreads, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    real = spreads > DEPENDENT
    if not real.any():
        raise DataError("No covariate varies, so there is no propensity score to fit.")
    whitened = np.einsum("ij,jk->ik", scaled, axes[:, real] / np.sqrt(spreads[real]))
    model = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10, max_iter=500)
    model.fit(whitened, treated, sample_weight=weights)
    linear = np.einsum("ij,j->i", whitened, model.coef_[0]) + model.intercept_[0]
    if linear[treated].min() > linear[~treated].max():
        raise DataError(
            "The covariates separate treated units from controls perfectly, so no propensity "
            "score exists. Leave out the covariate that reveals the treatment."
        )
    return np.exp(-np.logaddexp(0, -linear))
