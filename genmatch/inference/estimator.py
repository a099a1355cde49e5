"""One contrast of one outcome: its value under each adjustment, and its standard error."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from genmatch.inference import contrasts
from genmatch.inference.adjustment import squared_predictions
from genmatch.inference.influence import Influenced, Sampling
from genmatch.inference.means import GroupMeans
from genmatch.inference.options import Contrast, EstimateOptions
from genmatch.inference.outcome import is_zero_or_one, strays_of
from genmatch.inference.published import published
from genmatch.inference.subsampling import subsampled_se
from genmatch.inference.weighting import Weighting, supplying
from genmatch.results.design import Inference
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option

# With fewer events or non-events in a group, in effective units, the published errors fail.
FEW_EVENTS = 5
# A count of k rare events has the variance k plus this, so that 0 events still allow about 3.4.
ADDED_EVENTS = 3


class Inferred(NamedTuple):
    value: float
    se: float
    df: float
    method: str


class Estimator:
    """Ratios are on the log scale throughout, and pairs of means list the treated's first.

    Attributes
    ----------
    outcome, offset
        The contrast is `offset` plus a function of the groups' means of `outcome`, which is the
        outcome less `origin`, but for quantiles and SDs.
    """

    def __init__(self, matched: Match, values: Floats, options: EstimateOptions) -> None:
        self.matched, self.values, self.options = matched, values, options
        self.method = options.method_for(matched)
        self.is_modelled = options.adjustment in ("flexible", "regressor")
        self.is_binary = is_zero_or_one(values)
        self.plain = Weighting.plain(matched)
        weighted = values, matched.unit_weights, matched.sample.treated
        contrasts.require_ratio(options.contrast, *weighted)
        self.outcome, self.offset = values, 0.0
        if options.contrast == "quantile":
            self.outcome, self.offset = contrasts.quantile_difference(*weighted, options.quantile)
        elif options.contrast == "sd":
            self.outcome, self.offset = contrasts.sd_difference(*weighted)
        self.is_mean = options.contrast not in ("quantile", "sd")
        self.is_risk = self.is_binary and self.is_mean
        # A large origin would cost a difference its digits, but a user's model may need it.
        self.origin, is_own = 0.0, options.adjustment == "regressor"
        self.is_shifted = options.contrast == "difference" and not (self.is_binary or is_own)
        if self.is_shifted:
            self.origin = values[matched.unit_weights > 0].min()
            self.outcome = values - self.origin

    def contrast_of(self, means: Floats) -> float:
        return self.offset + contrasts.on_scale(self.options.contrast, means)[0]

    @cached_property
    def means(self) -> Floats:
        """The means of `outcome`, under the adjustment that was asked for."""
        if not (self.is_modelled or self.is_bounded):
            return self._weighting.means(self.outcome)
        return np.array([mean.value for mean in self.influenced_means])

    @property
    def outcome_means(self) -> Floats:
        """The means of the outcome as it was measured, under the same adjustment."""
        if self.is_mean:
            return self.means + self.origin
        if not (self.is_modelled or (self.is_binary and self.options.adjustment == "linear")):
            return self._weighting.means(self.values)
        return np.array([mean.value for mean in self.group_means(self.values).adjusted()])

    @cached_property
    def influenced_means(self) -> list[Influenced]:
        """`means` with their influence values."""
        if self.is_modelled or self.is_bounded:
            return self.group_means(self.outcome).adjusted()
        return self.group_means(self.outcome).weighted(self._weighting.weights, self.means)

    @cached_property
    def influenced(self) -> Influenced:
        """The contrast with its influence values, from which `sampling` gives any variance."""
        slopes = self._slopes
        usual = self.values[~self.strays]
        parts = allowing_for_rarity(self.influenced_means, usual, self.options.contrast)
        return Influenced.combined(self.contrast_of(self.means), slopes, parts)

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.of(self.matched)

    @cached_property
    def strays(self) -> Flags:
        """The units that neither a model nor an allowance for rare values learns from."""
        return strays_of(self.matched, self.values)

    def group_means(self, outcome: Floats) -> GroupMeans:
        return self._means_of(np.where(self.strays, np.nan, outcome))

    def _means_of(self, outcome: Floats) -> GroupMeans:
        return GroupMeans(self.matched, outcome, self.options, self.sampling)

    @cached_property
    def linear_means(self) -> Floats:
        """Under the linear adjustment. Risks that it takes out of [0, 1] are NaN."""
        means = self._linear.means(self.outcome)
        return np.where(self.is_risk & (np.abs(means - 0.5) > 0.5), np.nan, means)

    @property
    def is_bounded(self) -> bool:
        """Whether the linear adjustment has to move the odds, because it breaks the risks."""
        return self.options.adjustment == "linear" and bool(np.isnan(self.linear_means).any())

    @property
    def has_few_events(self) -> bool:
        risks, sizes = self.plain.means(self.values), self.matched.effective_sizes
        return self.is_risk and bool((np.minimum(risks, 1 - risks) * sizes < FEW_EVENTS).any())

    @property
    def keeps_published(self) -> bool:
        """Whether a published formula was named, and so stands even where events are few."""
        if self.options.variance_neighbors is not None:
            return True
        risks = self.plain.means(self.values)
        has_value = not self.is_bounded and bool((risks * (1 - risks)).any())
        return (
            self.options.published_option is not None and self.method != "influence" and has_value
        )

    def inferred(self) -> Inferred:
        """The contrast and its error, by the method that fits."""
        value = self.contrast_of(self.means)
        fails = self.is_bounded or self.has_few_events
        if self.method == "influence" or (fails and not self.keeps_published):
            target = "" if self.options.target == "population" else ", sample"
            method = f"influence values{self.sampling.description}{target}"
            return Inferred(value, *self.sampling.error(self.influenced), method)
        treated = self.matched.sample.treated
        if self.method == "subsampling":
            n_draws, seed = self.options.n_subsamples, self.options.seed
            se = subsampled_se(self.matched, self.outcome, self._in_subsample, n_draws, seed)
            return Inferred(value, se, np.inf, f"subsampling, {n_draws} draws")
        scaled = self.outcome * np.where(treated, *np.abs(self._slopes))
        regressors = self._regressors if self.options.adjustment == "linear" else None
        gap, se, method = published(self.matched, scaled, regressors, self.method, self.options)
        if self.options.contrast == "difference" and not self.is_binary:
            value = gap
        if self.is_bounded or (fails and se == 0):
            raise DataError(
                "The published formula gives these risks no valid interval: they leave [0, 1], or "
                "their standard error is 0. Leave out ", Option("variance_neighbors"), ".",
            )  # fmt: skip
        return Inferred(value, se, np.inf, method)

    @cached_property
    def _slopes(self) -> Floats:
        value, slopes = contrasts.on_scale(self.options.contrast, self.means)
        if not np.isfinite(value):
            raise DataError(
                "The bias adjustment takes one group's mean to 0 or below, so it has no ratio. Pass ",
                Option("bias_adjust", False),
                ".",
            )
        return slopes

    def _in_subsample(self, matched: Match, units: Ints) -> float:
        outcome = self.outcome[units]
        if self.is_modelled:
            outcome = np.where(strays_of(matched, self.values[units]), np.nan, outcome)
            means = GroupMeans(matched, outcome, self.options, Sampling.of(matched))
            return float(self._slopes @ means.adjusted_values())
        weighting = Weighting.plain(matched)
        if self.options.adjustment == "linear":
            weighting = Weighting.linear(matched, self._regressors[units], by_pairs=self._by_pairs)
        return float(self._slopes @ weighting.means(outcome))

    @property
    def _weighting(self) -> Weighting:
        return self._linear if self.options.adjustment == "linear" else self.plain

    @cached_property
    def _linear(self) -> Weighting:
        return Weighting.linear(self.matched, self._regressors, by_pairs=self._by_pairs)

    @property
    def _by_pairs(self) -> bool:
        usual: Inference = self.matched.design.inference(self.matched.pairing)
        is_open = self.method in ("influence", "subsampling")
        return (usual if is_open else self.method) == "abadie_imbens"

    @cached_property
    def _regressors(self) -> Floats:
        values = self.matched.sample.covariates.values
        if self.is_mean and not self.is_binary:
            return values
        return np.hstack(
            [values, squared_predictions(values, self.values, supplying(self.matched))]
        )


def allowing_for_rarity(
    means: list[Influenced], outcome: Floats, contrast: Contrast
) -> list[Influenced]:
    """Means whose variance allows for rare values that the sample may have missed."""
    if contrast in ("quantile", "sd"):
        return means
    if is_zero_or_one(outcome):
        return _with_rare_events(means, contrast)
    return _with_rare_departures(means, outcome) if contrast == "difference" else means


def _with_rare_events(risks: list[Influenced], contrast: Contrast) -> list[Influenced]:
    """Risks whose variance allows for the events that a small count may have missed."""
    if contrast == "odds_ratio":
        return risks
    # On the log scale a rare event's interval is wide enough already.
    least = -1 if contrast == "difference" else 0
    return [
        risk.widened(
            ADDED_EVENTS * (max(2 * risk.value - 1, least) * risk.weights @ risk.weights) ** 2
        )
        for risk in risks
    ]


def _with_rare_departures(means: list[Influenced], outcome: Floats) -> list[Influenced]:
    """The same for an outcome that mostly has one value, as a cost that is mostly 0 does."""
    known = outcome[~np.isnan(outcome)]
    gaps = known - np.median(known)
    share = np.count_nonzero(gaps) / len(gaps)
    if not 0 < share < 0.5:
        return means
    of_one = float(np.mean(gaps**2) / share * (1 - 2 * share) ** 2)
    return [
        one.widened(ADDED_EVENTS * of_one * float(one.weights @ one.weights) ** 2) for one in means
    ]
