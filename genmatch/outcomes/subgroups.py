"""Subgroups of the focal units: their balance, their effects and the differences between those."""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fitness import SMD, Matchings
from genmatch.data.columns import count_by_group, first, is_text
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.inference.effect import Effect, effect_of
from genmatch.inference.estimator import Estimator
from genmatch.inference.influence import Influenced, Sampling
from genmatch.inference.means import GroupMeans
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import strays_of
from genmatch.outcomes.parts import subgroup
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option
from genmatch_core.options import as_list

MOST_SUBGROUPS = 30


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Each unit's position among the `levels`, or −1.

    `is_declared` says that they are a covariate or are matched exactly, and so need no indicators.
    """

    name: Hashable
    levels: list[Hashable]
    codes: Ints
    is_declared: bool
    is_column: bool

    @classmethod
    def of(cls, matched: Match, by: Source) -> Self:
        sample, name = matched.sample, name_of(by, "subgroup")
        column = column_of(sample, by, name)
        if not isinstance(by, pd.Series) and by == sample.treatment:
            raise DataError(Option("by"), f" names the treatment {by!r}. Name a covariate.")
        if (gaps := column.isna().to_numpy() & (matched.unit_weights > 0)).any():
            raise DataError(
                f"Every matched unit needs a subgroup in {name!r}, but {first(column, gaps)}. Give "
                "the gaps a label of their own, or leave those rows out before matching."
            )
        labels = pd.Categorical(column.convert_dtypes() if column.dtype.kind == "f" else column)
        if len(labels.categories) > MOST_SUBGROUPS:
            raise DataError(
                f"{name!r} has {len(labels.categories):,} values, and ", Option("by"),
                f" takes at most {MOST_SUBGROUPS}. Group them, as the expression 'age > 50' does.",
            )  # fmt: skip
        if len(labels.categories) < 2:
            raise DataError(f"{name!r} has only one value, so there are no subgroups to compare.")
        if is_text(column):
            # Codes that are numerals keep their order: 2 comes before 10.
            numbers = pd.to_numeric(pd.Series(labels.categories), errors="coerce")
            if numbers.notna().all():
                order = np.argsort(numbers.to_numpy(), kind="stable")
                labels = labels.reorder_categories(labels.categories[order])
        declared = *sample.covariates.sources, *as_list(matched.design.options.exact)
        is_column = not isinstance(by, pd.Series) and by in sample.data.columns
        is_declared = not isinstance(by, pd.Series) and by in declared
        codes = labels.codes.astype(np.int64)
        return cls(name, labels.categories.tolist(), codes, is_declared, is_column)

    @cached_property
    def indicators(self) -> Floats:
        return 1.0 * (self.codes[:, None] == np.arange(len(self.levels)))

    def parts(self, matched: Match, having: str = "") -> dict[Hashable, Match]:
        """Each subgroup's part of a matching."""
        parts, treated = {}, matched.sample.treated
        for code, level in enumerate(self.levels):
            members = self.codes == code
            parts[level] = part = subgroup(matched, members)
            if min(part.n_treated, part.n_controls) < 2 or not np.ptp(treated[members] * 1):
                raise DataError(
                    f"The subgroup {level!r} of {self.name!r} is empty or too small. The sample "
                    f"has {count_by_group(members, treated)} in it, and its matching has "
                    f"{count_by_group(part.unit_weights > 0, treated)}{having}. Each group needs "
                    "at least 2. Merge it with another, or remove its rows and its category."
                )
        return parts

    def smds(self, parts: dict[Hashable, Match]) -> pd.DataFrame:
        """A column of SMDs for each subgroup, over the whole sample's SDs.

        Unless the subgroups are declared, further rows show matches from outside them.
        """
        whole = next(iter(parts.values()))
        covariates = whole.sample.to_balance(whole.requested_estimand)
        if not self.is_declared:
            covariates = replace(
                covariates,
                values=np.hstack([covariates.values, self.indicators]),
                names=(*covariates.names, *(f"{self.name}[{level}]" for level in self.levels)),
            )
        statistic = SMD().statistic(covariates)
        smds = {
            level: statistic(Matchings.from_weights(part.unit_weights, covariates.treated))[0]
            for level, part in parts.items()
        }
        table = pd.DataFrame(smds, index=pd.Index(covariates.names, name="covariate"))
        return table[~table.index.duplicated()]  # The indicators may be balance terms already.


class Compared(NamedTuple):
    """Each subgroup's effect, and the later ones' differences from the first, with their covariance."""

    effects: list[Effect]
    differences: list[Effect]
    covariance: Floats


def compare_subgroups(
    subgroups: Subgroups,
    whole: Match,
    parts: dict[Hashable, Match],
    outcome: Hashable,
    values: Floats,
    options: EstimateOptions,
    sampling: Sampling,
) -> Compared:
    """A control that subgroups share has an influence on each, so their errors are related."""
    estimators: list[_SubgroupEstimator] = []
    fitted: list[GroupMeans] = []
    strays, origin = strays_of(whole, values), values[whole.unit_weights > 0].min()
    for part in parts.values():
        if sampling.clusters is not None:
            Sampling.of(part)  # Refuses a subgroup that lies in one cluster.
        estimators.append(
            _SubgroupEstimator(part, values, options, strays, origin, sampling, subgroups, fitted)
        )
    effects = [effect_of(estimator, outcome) for estimator in estimators]
    reference, *others = (estimator.influenced for estimator in estimators)
    differences = []
    for effect, own in zip(effects[1:], others, strict=True):
        gap = Influenced.combined(own.value - reference.value, np.array([1, -1]), [own, reference])
        se, df = sampling.error(gap)
        value = float(np.exp(gap.value)) if effect.is_ratio else gap.value
        contrast = "ratio" if effect.is_ratio else "difference"
        differences.append(replace(effect, contrast=contrast, estimate=value, se=se, df=df))
    contrasts = np.column_stack([-np.ones(len(others)), np.eye(len(others))])
    covariance = contrasts @ sampling.covariance([reference, *others]) @ contrasts.T
    return Compared(effects, differences, covariance)


class _SubgroupMeans(GroupMeans):
    """The outcome's model knows the subgroups, so that it can correct for matches across them."""

    indicators: Floats

    @cached_property
    def _values(self) -> Floats:
        return np.hstack([super()._values, self.indicators])


class _SubgroupEstimator(Estimator):
    """Always gives influence values, and shares its outcome models with the other subgroups."""

    def __init__(
        self,
        part: Match,
        values: Floats,
        options: EstimateOptions,
        strays: Flags,
        origin: float,
        sampling: Sampling,
        subgroups: Subgroups,
        fitted: list[GroupMeans],
    ) -> None:
        super().__init__(part, values, options)
        self.method, self.sampling, self._fitted = "influence", sampling, fitted
        self._indicators = subgroups.indicators[:, : 0 if subgroups.is_declared else None]
        self.strays = strays
        if self.is_shifted:
            self.origin = origin
            self.outcome = values - self.origin

    def _means_of(self, outcome: Floats) -> GroupMeans:
        for earlier in self._fitted:
            if np.array_equal(earlier.outcome, outcome, equal_nan=True):
                shared = copy(earlier)
                shared.matched = self.matched
                return shared
        means = _SubgroupMeans(self.matched, outcome, self.options, self.sampling)
        means.indicators = self._indicators
        self._fitted.append(means)
        return means

    @cached_property
    def _regressors(self) -> Floats:
        return np.hstack([super()._regressors, self._indicators])
