"""Subgroups of the target: who is in each, and how well each is balanced."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from genmatch.data.columns import is_text, require_rows
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.inference.groups import Datasets, MatchedGroups, in_each
from genmatch.results.characteristics import smd_scales
from genmatch.results.concerns import POOR_SMD
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import Advice, DataError, Option, OptionError
from genmatch_core.options import as_list

By: TypeAlias = Source | Iterable[Source]
MOST_SUBGROUPS = 30
NO_VALUE = "(no value)"


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Those of one `by` in one data set, with each unit's position in `levels`, or −1, as `codes`.

    Without a `name`, everybody is in the one level None.
    """

    whole: MatchedGroups
    name: Hashable = None
    levels: Sequence[Hashable] = (None,)
    codes: Ints | int = 0
    is_column: bool = False

    @property
    def is_exact(self) -> bool:
        return self.is_column and self.name in as_list(self.whole.design.options.exact)

    @cached_property
    def indicators(self) -> Floats:
        """Those that the covariates and strata lack, by which matches across subgroups show."""
        is_covariate = self.is_column and self.name in self.whole.sample.covariates.sources
        if self.name is None or self.is_exact or is_covariate:
            return np.zeros((len(self.whole.codes), 0))
        return np.asarray(1.0 * np.equal.outer(self.codes, range(len(self.levels))))

    def part(self, groups: MatchedGroups, level: Hashable) -> MatchedGroups:
        if self.name is None:
            return groups
        members = np.asarray(self.codes == self.levels.index(level))
        part = groups.within(members)
        if part.sizes.min() < 2 or not groups.members[:, members].any(axis=1).all():
            raise DataError(
                f"The subgroup {level!r} of {self.name!r} is empty or too small. The sample has "
                f"{groups.count(members)} in it, and its matching has "
                f"{groups.count(part.weights > 0)}. Each group needs at least 2. Merge it with another."
            )
        return part

    def smds(self, part: MatchedGroups) -> pd.Series:
        """One subgroup's SMDs, over the whole sample's SDs. An arm is compared with the target."""
        values, scale, index = self._terms
        means = part.shares @ values
        differences = means[1] - means[0]
        if part.has_arms:
            differences = means[part.supplying] - part.target @ values / part.target.sum()
            arms = [part.levels[code] for code in part.supplying]
            index = pd.MultiIndex.from_product([arms, index], names=["arm", "covariate"])
        smds = pd.Series((differences / scale).ravel().round(12), index)
        return smds[~index.duplicated()]  # The indicators may be balance terms already.

    @cached_property
    def _terms(self) -> tuple[Floats, Floats, pd.Index]:
        """The columns whose balance is shown, their SDs and their names."""
        whole, sample = self.whole, self.whole.sample
        values = np.hstack([sample.balance.values, self.indicators])
        values -= values[0]
        if whole.has_arms:
            scale = smd_scales(values, sample.weights, [whole.focal], None)
        else:
            covariates = sample.to_balance(whole.design.options.estimand)
            scale = replace(covariates, values=values).focal_sd
        names = [*sample.balance.names, *(f"{self.name}[{level}]" for level in self.levels)]
        return values, scale, pd.Index(names[: values.shape[1]], name="covariate")

    def imbalance(self, smds: dict[Hashable, pd.Series], among: str) -> Iterator[Advice]:
        """A concern, if any subgroup's absolute SMDs are poor."""
        poor = [
            f"{column.max():.2f} for {column.idxmax()!r} in {level!r}"
            for level, by_arm in smds.items()
            if (column := by_arm.groupby(level="covariate", sort=False).max()).max() > POOR_SMD
        ]
        within: tuple[str | Option, ...] = ()
        if not self.is_column:
            within = "Make the subgroups a column, and match on it with ", Option("exact"), ". "
        elif not self.is_exact:
            within = "Match within the subgroups, with ", Option("exact", [self.name]), ". "
        if poor:
            yield Advice(
                f"Not every subgroup of {self.name!r} is itself balanced{among}: the largest SMD is "
                f"{', and '.join(poor)}. ", *within,
                "To balance a covariate in each, add its interaction with the subgroups to ",
                Option("balance"), ", and search or refine.",
            )  # fmt: skip


def splits_of(datasets: Datasets, by: By) -> list[list[Subgroups]]:
    """For each source in `by`, its subgroups in each data set."""
    sample, splits = datasets[0].sample, {}
    for source in listed(by):
        is_column = not isinstance(source, pd.Series) and source in sample.data.columns
        if (name := name_of(source, "subgroup")) in splits:
            raise OptionError(Option("by"), " names the same subgroups twice. Give each once.")
        if is_column and source == sample.treatment:
            raise DataError(Option("by"), f" names the treatment {name!r}. Name a covariate.")
        columns = in_each(partial(_labels, by=source, name=name), datasets)
        labels = _categories(pd.concat(columns), name)
        codes = np.split(labels.codes.astype(np.int64), np.cumsum(list(map(len, columns)))[:-1])
        splits[name] = [
            Subgroups(groups, name, labels.categories.tolist(), own, is_column)
            for groups, own in zip(datasets, codes, strict=True)
        ]
    return list(splits.values())


def listed(sources: By) -> list[Source]:
    return [sources] if isinstance(sources, pd.Series) else as_list(sources)


def mean_smds(splits: Iterable[Subgroups], parts: Iterable[MatchedGroups]) -> pd.Series:
    """The mean over imputations, whose terms may differ."""
    return pd.concat(list(map(Subgroups.smds, splits, parts)), axis=1, sort=False).mean(axis=1)


def _labels(groups: MatchedGroups, by: Source, name: Hashable) -> pd.Series:
    column = column_of(groups.sample, by, name)
    if groups.sample.missing == "indicator" and column.hasnans:
        return pd.Series(_categories(column, name).add_categories(NO_VALUE).fillna(NO_VALUE))
    missing = column.isna() & (groups.weights > 0)
    way_out = (
        " Give the missing values a label of their own, or leave those rows out before matching."
    )
    require_rows(column, missing, f"Every matched unit needs a subgroup in {name!r}", way_out)
    return column


def _categories(column: pd.Series, name: Hashable) -> pd.Categorical:
    labels = pd.Categorical(column.convert_dtypes() if column.dtype.kind == "f" else column)
    if len(labels.categories) > MOST_SUBGROUPS:
        raise DataError(
            f"{name!r} has {len(labels.categories):,} values, and ", Option("by"),
            f" takes at most {MOST_SUBGROUPS}. Group them, as the expression 'age > 50' does.",
        )  # fmt: skip
    if len(labels.categories) < 2:
        raise DataError(f"{name!r} has only one value, so there are no subgroups to compare.")
    # Text that spells numbers keeps their order: 2 comes before 10.
    numbers = pd.to_numeric(pd.Series(labels.categories.astype(str)), errors="coerce")
    if is_text(column) and numbers.notna().all():
        return labels.reorder_categories(labels.categories[numbers.argsort(kind="stable")])
    return labels
