"""An outcome that is one number per unit, and its contrasts: of means, quantiles, SDs or odds."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from math import ceil
from statistics import NormalDist

import numpy as np
import pandas as pd

from fitness.toolkit import effective_size
from genmatch.data.timing import LAST
from genmatch.inference.adjustment import weighted_means
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.influence import Influenced
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import (
    ADDED_EVENTS,
    Linearised,
    Outcome,
    is_zero_or_one,
    with_rare_events,
)
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

# The usual range of an outcome leaves out this share at each end.
TAIL = 0.05
# Numbers that data sets use for a missing value: -1, 9, -99, 998, 888, 999.9 and their like.
_DIGITS = [f"{'9' * n}{end}" for n in range(1, 8) for end in (5, 6, 7, 8, 9, 9.9, 9.99)]
_DIGITS += [digit * n for n in range(2, 8) for digit in "678"]
CODES = np.r_[-9:0, 9, np.outer([1, -1], list(map(float, _DIGITS))).ravel()].astype(np.float32)
MOST_STEPS = 50
# Above this share of the pairs, controls that serve several cases of one date are a concern.
MOST_SHARED = 0.2


class Column(Outcome):
    measured: Floats

    def __init__(
        self, groups: MatchedGroups, name: Hashable, values: Floats, options: EstimateOptions
    ) -> None:
        self.groups, self.name, self.measured, self.options = groups, name, values, options
        self.known = ~np.isnan(values)
        self.is_risk = self.is_mean and is_zero_or_one(values)
        if options.contrast in ("ratio", "odds_ratio"):
            self.link = options.contrast
        self.label = {
            "difference": "risk difference" if self.is_risk else "difference in means",
            "ratio": "risk ratio" if self.is_risk else "mean ratio",
            "odds_ratio": "odds ratio",
            "quantile": f"difference at the {options.quantile:g} quantile",
            "sd": "difference in SD",
        }[options.contrast]

    def linearised(self, groups: MatchedGroups) -> Linearised:
        used = [self.measured[shares > 0] for shares in groups.shares]
        way_out = " Estimate the difference: ", Option("contrast", "difference"), "."
        if self.link == "ratio" and any(values.min() < 0 or not values.any() for values in used):
            needs = "an outcome that is never negative, and not always 0 in any group"
            raise DataError(f"A ratio needs {needs}.", *way_out)
        if self.link == "odds_ratio" and any(set(np.unique(values)) != {0, 1} for values in used):
            fault = "An odds ratio needs a 0/1 outcome that takes both values in each group."
            raise DataError(fault, *way_out)
        # A large origin would cost a difference its digits, but a user's model may need it.
        origin, needs_origin = 0.0, self.is_risk or self.options.adjustment == "regressor"
        if self.link == "difference" and not needs_origin:
            origin = self.measured[self.known & (self.groups.weights > 0)].min()
        return Linearised(self.measured - origin, np.full(len(groups.levels), origin))

    @cached_property
    def outliers(self) -> Flags:
        """The unmatched units whose outcomes lie far beyond what is usual in their group.

        They say little about the target, but a single one can decide a fit by least squares.
        """
        outliers, values = np.zeros(len(self.known), dtype=bool), self.measured
        for members in self.groups.members & self.known:
            matched = values[members & (self.groups.weights > 0)]
            outliers |= members & _is_far(values, np.append(_middle(values[members]), matched))
        return outliers

    def allowing_for_rarity(self, mean: Influenced, groups: MatchedGroups, code: int) -> Influenced:
        """Also for an outcome that mostly has one value, as a cost that is mostly 0 does."""
        usual = self.measured[self.known & ~self.outliers]
        if not self.is_mean:
            return mean
        if is_zero_or_one(usual):
            return with_rare_events(mean, self.link)
        departures = usual - np.median(usual)
        share = np.count_nonzero(departures) / len(departures)
        if self.link != "difference" or not 0 < share < 0.5:
            return mean
        square = float(np.mean(departures**2) / share * (1 - 2 * share) ** 2)
        return mean.widened(ADDED_EVENTS * square * float(mean.weights @ mean.weights) ** 2)

    def concerns(self, groups: MatchedGroups) -> Iterator[str]:
        if len(codes := self.measured[self._looks_coded & (groups.weights > 0)]):
            yield (
                f"Among the matched outcomes, {_counted(codes)} looks like a code for a missing "
                "value. It was used as given. If it is a code, make it missing."
            )
        if self.options.is_modelled and self.outliers.any():
            yield (
                "The adjustment does not learn from unmatched units whose outcomes lie far beyond the "
                f"matched ones': {_counted(self.measured[self.outliers])}. If that is a code, make "
                "it missing."
            )

    @cached_property
    def _looks_coded(self) -> Flags:
        """Values that are spelled as codes are, and that stand apart from the others or repeat."""
        distinct, counts = np.unique(self.measured[self.known], return_counts=True)
        is_code = np.isin(distinct.clip(-1e9, 1e9).astype(np.float32), CODES)
        if not is_code.any() or len(others := distinct[~is_code]) < 2:
            return np.zeros(len(self.known), dtype=bool)
        codes, margin = distinct[is_code], max(2 * np.diff(others).max(), np.ptp(others) / 5)
        is_apart = (codes < others[0] - margin) | (codes > others[-1] + margin)
        is_only_negative = (codes < 0) & (distinct[1] >= 0) & (len(others) > 10)
        nearby = (others.searchsorted(codes)[:, None] + np.arange(-20, 20)).clip(0, len(others) - 1)
        is_heaped = counts[is_code] > 2 * counts[~is_code][nearby].max(axis=1)
        return np.isin(self.measured, codes[is_apart | is_only_negative | is_heaped])


def _middle(values: Floats) -> Floats:
    """The median, and all but the tails of the values that differ from it."""
    ordered = np.sort(values)
    median = ordered[len(ordered) // 2]
    # Where most outcomes have one value, it is the others that show what is usual.
    others = ordered[ordered != median]
    n_outer = min(ceil(TAIL * len(others)), (len(others) - 1) // 2)
    return np.append(others[n_outer : len(others) - n_outer], median)


def _is_far(values: Floats, usual: Floats) -> Flags:
    return (values < usual.min() - np.ptp(usual)) | (values > usual.max() + np.ptp(usual))


def _counted(values: Floats) -> str:
    counts = pd.Series(np.sort(values)).value_counts()
    shown = [f"{value:g} in {n:,} row{'s' * (n > 1)}" for value, n in counts.head(3).items()]
    return ", ".join(shown) + (f" and {counts.iloc[3:].sum():,} more" if len(counts) > 3 else "")


class Quantile(Column):
    is_mean = False

    def linearised(self, groups: MatchedGroups) -> Linearised:
        """The quantile's slope is a difference quotient, at Hall and Sheather's bandwidth."""
        normal, level, values = NormalDist(), self.options.quantile, self.measured
        score, linearised, quantiles = normal.inv_cdf(level), np.zeros(len(values)), []
        for members, shares in zip(groups.members, groups.shares, strict=True):
            used, weights = values[shares > 0], shares[shares > 0]
            width = 1.96 ** (2 / 3) * (1.5 * normal.pdf(score) ** 2 / (2 * score**2 + 1)) ** (1 / 3)
            width /= effective_size(weights) ** (1 / 3)
            levels = np.clip([level - width, level, level + width], 0, 1)
            # The allowance keeps rounding in the weights from moving a quantile to the next value.
            low, middle, high = np.quantile(
                used, np.maximum(levels - 1e-12, 0), weights=weights, method="inverted_cdf"
            )
            if low == high or (weights @ (used == middle) > width and (used == middle).sum() > 2):
                raise DataError(
                    f"Many outcomes equal {middle:g}, the {level:g} quantile of one group, so it has no "
                    "standard error. Choose another quantile, or estimate the share at or below it."
                )
            above = np.where(self.known, values > middle, np.nan) - weights @ (used > middle)
            linearised[members] = above[members] * (high - low) / (levels[2] - levels[0])
            quantiles.append(middle)
        return Linearised(linearised, np.array(quantiles))


class Spread(Column):
    is_mean = False

    def linearised(self, groups: MatchedGroups) -> Linearised:
        squares = (self.measured - weighted_means(groups.shares, self.measured)[groups.codes]) ** 2
        sds = np.sqrt(weighted_means(groups.shares, squares))
        of_unit = sds[groups.codes]
        return Linearised((squares - of_unit**2) / np.where(of_unit > 0, 2 * of_unit, np.inf), sds)


class ConditionalOdds(Outcome):
    """The conditional odds ratio of an exposure, between cases and the controls from their risk sets.

    A set whose controls weigh alike is one stratum of a conditional logistic regression. Any other is a
    mixture of such strata: the case with its heaviest control, with its two heaviest, and so on. Each has
    an unbiased score, and the mixture gives every control its weight. Sets from different dates have
    uncorrelated scores, even if they share people, so a set's influence is put on its case.
    """

    label, is_mean, is_influence = "conditional odds ratio", False, True

    def __init__(
        self, groups: MatchedGroups, name: Hashable, values: Floats, options: EstimateOptions
    ) -> None:
        self.name, self.exposure, self.known = name, values, ~np.isnan(values)
        self.adjusts = options.adjustment != "none"

    def linearised(self, groups: MatchedGroups) -> Linearised:
        covariates = [groups.sample.balance.values] * self.adjusts
        return self._fit(groups, np.column_stack([self.exposure, *covariates]))

    def unadjusted(self, groups: MatchedGroups) -> Linearised | None:
        return self._fit(groups, self.exposure[:, None]) if self.adjusts else None

    def concerns(self, groups: MatchedGroups) -> Iterator[str]:
        assert groups.pairing is not None
        cases, controls, _ = groups.pairing.unit_pairs()
        uses = groups.sample.rows[controls], groups.sample.column(LAST).to_numpy()[cases]
        if pd.MultiIndex.from_arrays(uses).duplicated().mean() > MOST_SHARED:
            yield (
                "Many controls serve several cases of one date, so the interval may be too narrow. "
                "Match without replacement."
            )

    def _fit(self, groups: MatchedGroups, values: Floats) -> Linearised:
        assert groups.pairing is not None
        pairs = groups.pairing.between_units()
        pairs = pairs.take(np.lexsort([-pairs.partner_weights, pairs.seekers]))
        cases, weights = pairs.seekers, pairs.partner_weights

        def so_far(terms: Floats, step: int = 1) -> Floats:
            """Running sums within sets, from the heaviest control or backwards from the lightest."""
            sums = pd.DataFrame(terms[::step]).groupby(cases[::step]).cumsum()
            return np.asarray(sums.to_numpy()[::step].reshape(terms.shape))

        # Each pair stands for the stratum that ends with it.
        next_weights = np.append(weights[1:] * (cases[1:] == cases[:-1]), 0)
        mixture = (weights - next_weights) * (1 + so_far(np.ones(len(cases))))
        mixture *= groups.target[cases] / np.bincount(cases, mixture)[cases]
        design = values[pairs.partners] - values[cases]
        design /= (scales := np.sqrt(np.mean(design**2, axis=0)).clip(1e-300))
        slopes = np.zeros(len(scales))
        for _ in range(MOST_STEPS):
            odds = np.exp((design @ slopes).clip(max=300))
            totals = 1 + so_far(odds)
            means = so_far(design * odds[:, None]) / totals[:, None]
            expected = odds * so_far(mixture / totals, -1)
            information = design.T * expected @ design - means.T * mixture @ means
            inverse = np.linalg.pinv(information, 1e-12)
            slopes += (step := -inverse @ (mixture @ means)) / max(np.abs(step).max(), 1)
            # The slope of a covariate in which few sets differ may be infinite, at no cost to ours.
            is_settled = max(abs(step[0]), -step @ (mixture @ means)) < 1e-10
            if is_settled and inverse[0, 0] * information[0, 0] > 0.5:
                influence = -np.bincount(cases, mixture * (means @ inverse[0]), len(values))
                estimates = np.array([0, slopes[0] / scales[0]])
                return Linearised.of_influence(groups, estimates, influence / scales[0])
        raise DataError(
            f"The odds ratio of {self.name!r} is not finite: too few sets differ in it, in one "
            "direction or in both.", *(" Try ", Option("bias_adjust", False), ".") * self.adjusts,
        )  # fmt: skip
