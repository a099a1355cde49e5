"""Estimated probabilities of treatment."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers, count_by_group, first
from genmatch.data.encoding import Columns
from genmatch.data.redundancy import principal_axes
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, OptionError, listing

PROPENSITY, LOG_ODDS = "propensity", "propensity_logit"
LEAST_SCORE = 1e-12
MOST_STEPS = 200
UNITS_IN_CACHE = 4_096


class Classifier(Protocol):
    """A scikit-learn classifier."""

    def predict_proba(self, values: Floats, /) -> Floats: ...


# Text other than "logit" names a column of ready-made scores.
Model: TypeAlias = str | Literal[True] | Classifier


def score_column(model: object) -> str | None:
    """The column that holds the score, if it is not fitted."""
    return model if isinstance(model, str) and model != "logit" else None


def log_odds(scores: Floats) -> Floats:
    """The logit of scores, kept finite where a classifier is certain."""
    scores = scores.clip(LEAST_SCORE, 1 - LEAST_SCORE)
    return np.log(scores) - np.log1p(-scores)


@dataclass(frozen=True, eq=False)
class Score:
    """A model's probabilities. `certain` marks the units whose log-odds are infinite."""

    model: str | Classifier
    values: Floats
    certain: Flags
    notices: tuple[str, ...] = ()

    @classmethod
    def given(cls, column: pd.Series) -> Self:
        values = as_numbers(column)
        if (is_wrong := ~((values >= 0) & (values <= 1))).any():
            raise DataError(
                Option("propensity", column.name), " needs a probability of treatment from 0 to 1 "
                f"for each unit, but {first(column, is_wrong)}.",
            )  # fmt: skip
        return cls(str(column.name), values, np.minimum(values, 1 - values) < LEAST_SCORE)

    @classmethod
    def fit(cls, model: Model, columns: Columns, treated: Flags, weights: Floats) -> Self:
        """Fit a logit, or a copy of a scikit-learn classifier."""
        if model is True or isinstance(model, str):
            values, certain = _logit(columns.values, treated, weights)
            return cls("logit", values, certain, _separation(columns, treated, certain))
        values = _classify(model, columns.values, treated, weights)
        return cls(model, values, np.minimum(values, 1 - values) < LEAST_SCORE)


def seeded_clone(model: object, seed: int) -> Any:
    """An unseeded forest, or shuffled folds, would give another result on every run."""
    from sklearn.base import clone

    seeded = clone(model)
    # A splitter such as KFold has a random state too, but no parameters to set it through.
    for part in (seeded, *seeded.get_params().values()):
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed
    return seeded


def _classify(model: Classifier, values: Floats, treated: Flags, weights: Floats) -> Floats:
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(model, "predict_proba"):
        raise OptionError(
            Option("propensity"), " must be True, 'logit', a scikit-learn classifier, or the name of "
            f"a column of the data that holds the scores, not a {type(model).__name__}.",
        )  # fmt: skip
    classifier = seeded_clone(model, 0)
    options = {} if np.ptp(weights) == 0 else {"sample_weight": weights}
    if options and not has_fit_parameter(classifier, "sample_weight"):
        raise OptionError(
            f"{type(model).__name__}.fit takes no sample_weight, so it cannot fit a propensity "
            "score to weighted data. Choose a classifier that does."
        )
    fitted = classifier.fit(values, treated.astype(np.int64), **options)
    return np.asarray(fitted.predict_proba(values)[:, 1], dtype=np.float64)


def _logit(values: Floats, treated: Flags, weights: Floats) -> tuple[Floats, Flags]:
    """Maximum likelihood by Newton's method, and the units whose log-odds run off without end.

    The columns are whitened, so that their units and any repeats are harmless.
    """
    scaled = np.array(values.T, order="C")
    varies = np.ptp(scaled, axis=1) > 0
    scaled -= scaled.mean(axis=1, keepdims=True)
    sd = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) / len(values))
    scaled /= np.where(varies, sd, np.inf)[:, None]
    whitening, _, _ = principal_axes(scaled @ scaled.T / len(values))
    if not whitening.size:
        raise DataError("No covariate varies, so there is no propensity score to fit.")
    axes = np.ones((whitening.shape[1] + 1, len(values)))
    np.matmul(whitening.T, scaled, out=axes[:-1])
    shares, signs = weights / weights.sum(), np.where(treated, 1.0, -1.0)
    # A margin is the log-odds of the unit's own group.
    coefficients, margins = np.zeros(len(axes)), np.zeros(len(values))
    loss, misses, variances = _misfit(margins, shares)
    for _ in range(MOST_STEPS):
        gradient = axes @ (shares * signs * misses)
        step = np.linalg.lstsq(_information(axes, shares * variances), gradient, rcond=1e-15)[0]
        has_settled, change = gradient @ step < 1e-13, step @ axes * signs
        while (misfit := _misfit(margins + change, shares))[0] > loss + 1e-12:
            step /= 2
            change /= 2
        loss, misses, variances = misfit
        coefficients += step
        margins += change
        if margins.compress(treated).min() + margins.compress(~treated).min() > 0:
            raise DataError(
                "The covariates separate treated units from controls perfectly, so no propensity "
                "score exists. Leave out the covariate that reveals the treatment."
            )
        if has_settled:
            break
    # Unlike BLAS, this rounds every unit alike, so that equal rows get equal scores.
    linear = np.full(len(values), coefficients[-1])
    for column, slope in zip(scaled, whitening @ coefficients[:-1], strict=True):
        linear += slope * column
    # Once the likelihood has settled, only log-odds with no finite optimum still move.
    return _misfit(-linear, shares)[1], np.abs(change) > 0.01


def _misfit(margins: Floats, shares: Floats) -> tuple[float, Floats, Floats]:
    """The mean log loss, and each unit's probability of the other group, with its variance."""
    odds = np.exp(-np.abs(margins))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    loss = shares @ (np.log1p(odds) - np.minimum(margins, 0))
    return float(loss), np.where(margins < 0, likelier, rarer), likelier * rarer


def _information(axes: Floats, weights: Floats) -> Floats:
    information, roots = np.zeros((len(axes), len(axes))), np.sqrt(weights)
    for start in range(0, len(weights), UNITS_IN_CACHE):
        part = axes[:, start : start + UNITS_IN_CACHE] * roots[start : start + UNITS_IN_CACHE]
        information += part @ part.T
    return information


def _separation(columns: Columns, treated: Flags, certain: Flags) -> tuple[str, ...]:
    if not certain.any():
        return ()
    rest = columns.values[~certain]
    reveals = (rest == rest[:1]).all(axis=0) & (np.ptp(columns.values, axis=0) > 0)
    names = [name for name, flag in zip(columns.names, reveals, strict=True) if flag]
    cause = f"Column {listing(names)}" if names else "A combination of the covariates"
    return (
        f"{cause} reveals the group of {certain.sum()} units ({count_by_group(certain, treated)}), "
        "so their propensity score is 0 or 1. The SD of the score's logit leaves them out.",
    )
