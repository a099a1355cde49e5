"""`estimate`: the treatment effect in a matched sample, by the method that fits its design."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from scipy import special

from genmatch.inference import contrasts
from genmatch.inference.abadie_imbens import abadie_imbens
from genmatch.inference.adjustment import squared_predictions
from genmatch.inference.estimated_score import with_estimated_score
from genmatch.inference.outcome import Estimated, Settings, outcome_values
from genmatch.inference.regression import clustered, robust
from genmatch.inference.subsampling import subsampled_se
from genmatch.results.match import Match
from genmatch_core.arrays import Floats
from genmatch_core.errors import MatchingWarning, OptionError
from genmatch_core.options import require_choice, require_count, require_share

Contrast = Literal["difference", "ratio", "quantile", "sd"]
CONTRASTS = ("difference", "ratio", "quantile", "sd")
DEFAULT_NEIGHBOURS = 2
METHODS = ("abadie_imbens", "clustered", "regression", "subsampling")


@dataclass(frozen=True, kw_only=True)
class Effect:
    """An estimated treatment effect.

    Attributes
    ----------
    se
        The standard error; for a ratio, that of its logarithm.
    unadjusted
        The same contrast between the weighted groups, without bias adjustment.
    estimand
        Whose effect it is; `"FSATT"` and its like mean that focal units were dropped.
    contrast, method
        What is compared, and how the standard error was computed.
    """

    outcome: Hashable
    estimand: str
    contrast: str
    estimate: float
    se: float
    unadjusted: float
    level: float
    bias_adjusted: bool
    method: str

    @property
    def is_ratio(self) -> bool:
        return self.contrast.endswith("ratio")

    @property
    def ci(self) -> tuple[float, float]:
        """The normal confidence interval at `level`, on the log scale for a ratio."""
        margin = NormalDist().inv_cdf((1 + self.level) / 2) * self.se
        if self.is_ratio:
            return self.estimate / float(np.exp(margin)), self.estimate * float(np.exp(margin))
        return self.estimate - margin, self.estimate + margin

    @property
    def p_value(self) -> float:
        """The two-sided p-value of no effect."""
        distance = np.log(self.estimate) if self.is_ratio else self.estimate
        if self.se == 0:
            return float(distance == 0)
        return float(2 * special.ndtr(-abs(distance / self.se)))

    def __repr__(self) -> str:
        low, high = self.ci
        return (
            f"{self.estimand} on {self.outcome}, {self.contrast}: {self.estimate:.6g}\n"
            f"standard error{' of the log' * self.is_ratio} {self.se:.4g} ({self.method})\n"
            f"{100 * self.level:g}% interval {low:.6g} to {high:.6g}"
        )


def estimate(
    matched: Match,
    outcome: Hashable,
    *,
    bias_adjust: bool = True,
    variance_neighbors: int | None = None,
    target: Literal["population", "sample"] = "population",
    contrast: Contrast = "difference",
    quantile: float = 0.5,
    method: str | None = None,
    level: float = 0.95,
    n_subsamples: int = 200,
    seed: int = 0,
) -> Effect:
    """Estimate the effect of treatment on an outcome.

    Parameters
    ----------
    outcome
        A column of the sample's data. It may be missing only in rows that are unused.
    bias_adjust
        Correct, by linear regression, for the differences in covariates that matching leaves
        (Abadie and Imbens 2011).
    variance_neighbors
        How many own-group neighbours give each unit's outcome variance in the Abadie-Imbens
        standard error; 0 assumes one constant variance. A count gives the published formula. The
        default is two neighbours, with a correction for the noise of the bias adjustment.
    target
        Whether the error is about the effect in the `"population"` or in this `"sample"`.
    contrast, quantile
        The `"difference"` or `"ratio"` of means, which for a 0/1 outcome are risks; the difference
        at a `"quantile"`; or the difference in `"sd"`.
    method
        By default `"abadie_imbens"` with replacement, adjusted for an estimated propensity score;
        `"clustered"` on the matched set without replacement; and robust `"regression"` for strata
        and weights. `"subsampling"` matches again on `n_subsamples` draws from `seed`.
    level
        The coverage of `Effect.ci`.
    """
    values = outcome_values(matched, outcome)
    check_estimate_options(
        variance_neighbors=variance_neighbors, target=target, contrast=contrast, quantile=quantile,
        method=method, level=level, n_subsamples=n_subsamples, seed=seed,
    )  # fmt: skip
    sample = matched.sample
    weighted = values, matched.unit_weights, sample.treated
    is_binary = np.isin(values[matched.unit_weights > 0], (0, 1)).all()
    regressors = sample.covariates.values if bias_adjust else None
    if regressors is not None and (is_binary or contrast in ("quantile", "sd")):
        groups = {"ATT": [~sample.treated], "ATC": [sample.treated]}
        supplying = groups.get(matched.requested_estimand, [sample.treated, ~sample.treated])
        regressors = np.hstack([regressors, squared_predictions(regressors, values, supplying)])
    settings = Settings(
        regressors=regressors,
        variance_neighbors=DEFAULT_NEIGHBOURS if variance_neighbors is None else variance_neighbors,
        of_population=target == "population",
        corrected=variance_neighbors is None and regressors is not None,
    )
    chosen = _checked_method(matched, method)
    estimator = fitting_method(matched) if chosen == "subsampling" else chosen

    def point(of: Match, transformed: Floats, units: Any = slice(None)) -> float:
        own = None if regressors is None else regressors[units]
        quick = replace(settings, regressors=own, variance_neighbors=0, of_population=False)
        return _difference(of, transformed[units], quick, estimator).estimate

    if contrast == "ratio":
        linear = contrasts.log_ratio(*weighted, lambda part: point(matched, part))
        label = "risk ratio" if is_binary else "mean ratio"
    elif contrast == "quantile":
        linear = contrasts.quantile_difference(*weighted, quantile)
        label = f"difference at the {quantile:g} quantile"
    elif contrast == "sd":
        linear, label = contrasts.sd_difference(*weighted), "difference in SD"
    else:
        linear = contrasts.difference(*weighted)
        label = "risk difference" if is_binary else "difference in means"

    effect, se, described = _difference(matched, linear.outcome, settings, estimator)
    if chosen == "subsampling":
        se = subsampled_se(
            matched,
            linear.outcome,
            lambda of, units: point(of, linear.outcome, units),
            n_subsamples,
            seed,
        )
        described = f"subsampling, {n_subsamples} draws"
    if np.isnan(se) or min(matched.n_treated, matched.n_controls) < 2:
        se = np.nan
        message = "There are too few matched units for a standard error, so it is NaN."
        warnings.warn(message, MatchingWarning, stacklevel=2)
    finish = np.exp if contrast == "ratio" else float
    return Effect(
        outcome=outcome,
        estimand=matched.estimand,
        contrast=label,
        estimate=float(finish(linear.offset + effect)),
        se=se,
        unadjusted=float(finish(linear.unadjusted)),
        level=level,
        bias_adjusted=bool(bias_adjust),
        method=described,
    )


def check_estimate_options(**options: Any) -> None:
    """Refuse any of `estimate`'s options that no matching could make valid."""
    if options.get("method") == "bootstrap":
        raise OptionError(
            "The bootstrap is invalid for matching estimators (Abadie and Imbens 2008). "
            "Use method='subsampling'."
        )
    if options.get("quantile", 0.5) != 0.5 and options.get("contrast") != "quantile":
        raise OptionError("A quantile is estimated only with contrast='quantile'.")
    choices = {"target": ("population", "sample"), "contrast": CONTRASTS, "method": METHODS}
    for name, value in options.items():
        if value is None and name in ("method", "variance_neighbors"):
            continue
        if name in choices:
            require_choice(name, value, choices[name])
        elif name in ("level", "quantile"):
            require_share(name, value)
        elif name in ("variance_neighbors", "n_subsamples", "seed"):
            require_count(name, value, least=2 * (name == "n_subsamples"))


def fitting_method(matched: Match) -> str:
    """The inference that a matching's design calls for."""
    if matched.pairing is None or matched.design in ("exact", "coarsened"):
        return "regression"
    if matched.design == "full":
        return "clustered"
    if matched.requested_estimand == "ATE":
        # Even without replacement a unit appears twice: seeking, and as a match.
        return "abadie_imbens"
    reuses = matched.options.replace if matched.options else matched.pairing.reuses_matches
    return "abadie_imbens" if reuses else "clustered"


def _checked_method(matched: Match, method: str | None) -> str:
    if method is None:
        return fitting_method(matched)
    if matched.pairing is None and method in ("abadie_imbens", "clustered"):
        raise OptionError(f"method={method!r} needs pairs, and this matching has only weights.")
    return method


def _difference(matched: Match, outcome: Floats, settings: Settings, method: str) -> Estimated:
    if method != "abadie_imbens":
        return (robust if method == "regression" else clustered)(matched, outcome, settings)
    on_score = matched.design == "propensity"
    return (with_estimated_score if on_score else abadie_imbens)(matched, outcome, settings)
