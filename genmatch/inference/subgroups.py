"""Subgroups of the target: who is in each, and how well each is balanced."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from genmatch.data.columns import first, is_text
from genmatch.data.expressions import Source, column_of, name_of
from genmatch.inference.groups import MatchedGroups, in_imputation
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
    """The subgroups of one `by`. Each data set has a row of `codes`: positions in `levels`, or −1.

    `is_declared` says that they are a covariate or are matched exactly, and so need no indicators.
    """

    name: Hashable
    levels: list[Hashable]
    codes: list[Ints]
    is_column: bool
    is_exact: bool
    is_declared: bool

    @classmethod
    def all_of(cls, datasets: list[MatchedGroups], by: By) -> list[Self]:
        sources = [by] if isinstance(by, pd.Series) else as_list(by)
        splits = [cls.of(datasets, source) for source in sources]
        if len({split.name for split in splits}) < len(splits):
            raise OptionError(Option("by"), " names the same subgroups twice. Give each once.")
        return splits

    @classmethod
    def of(cls, datasets: list[MatchedGroups], by: Source) -> Self:
        sample, name, columns = datasets[0].sample, name_of(by, "subgroup"), []
        is_column = not isinstance(by, pd.Series) and by in sample.data.columns
        if is_column and by == sample.treatment:
            raise DataError(Option("by"), f" names the treatment {by!r}. Name a covariate.")
        for position, groups in enumerate(datasets):
            with in_imputation(position, len(datasets)):
                columns.append(_labels(groups, by, name))
        labels = _categories(pd.concat(columns), name)
        codes = np.split(labels.codes.astype(np.int64), np.cumsum(list(map(len, columns)))[:-1])
        is_exact = is_column and by in as_list(datasets[0].design.options.exact)
        is_declared = is_exact or (is_column and by in sample.covariates.sources)
        return cls(name, labels.categories.tolist(), codes, is_column, is_exact, is_declared)

    def indicators(self, position: int) -> Floats:
        """Those that the covariates and strata lack, by which matches across subgroups show."""
        levels = np.arange(0 if self.is_declared else len(self.levels))
        return np.asarray(1.0 * (self.codes[position][:, None] == levels))

    def part(self, groups: MatchedGroups, position: int, level: Hashable) -> MatchedGroups:
        members = self.codes[position] == self.levels.index(level)
        part = groups.within(members)
        if part.sizes.min() < 2 or not groups.members[:, members].any(axis=1).all():
            raise DataError(
                f"The subgroup {level!r} of {self.name!r} is empty or too small. The sample has "
                f"{groups.count(members)} in it, and its matching has "
                f"{groups.count(part.weights > 0)}. Each group needs at least 2. Merge it with another."
            )
        return part

    def smds(self, part: MatchedGroups, position: int) -> pd.Series:
        """One subgroup's SMDs, over the whole sample's SDs. An arm is compared with the target."""
        sample, indicators = part.sample, self.indicators(position)
        values = np.hstack([sample.balance.values, indicators])
        values -= values[0]
        levels = self.levels[: indicators.shape[1]]
        names = [*sample.balance.names, *(f"{self.name}[{level}]" for level in levels)]
        index, means = pd.Index(names, name="covariate"), part.shares @ values
        if part.has_arms:
            scale = smd_scales(values, sample.weights, [part.focal], None)
            differences = means[part.supplying] - np.average(values, 0, part.target)
            arms = [part.levels[code] for code in part.supplying]
            index = pd.MultiIndex.from_product([arms, index], names=["arm", "covariate"])
        else:
            scale = replace(sample.to_balance(part.design.options.estimand), values=values).focal_sd
            differences = means[1] - means[0]
        smds = pd.Series((differences / scale).ravel().round(12), index)
        return smds[~index.duplicated()]  # The indicators may be balance terms already.

    def imbalance(self, smds: dict[Hashable, pd.Series], among: str) -> Iterator[Advice]:
        """A concern, if any subgroup's absolute SMDs are poor."""
        poor = [
            f"{column.max():.2f} for {column.idxmax()!r} in {level!r}"
            for level, by_arm in smds.items()
            if (column := by_arm.groupby(level="covariate", sort=False).max()).max() > POOR_SMD
        ]
        within: tuple[str | Option, ...] = ()
        if not self.is_column:
            within = (
                "Make the subgroups a column, and match within them with ",
                Option("exact"),
                ". ",
            )
        elif not self.is_exact:
            within = "Match within the subgroups, with ", Option("exact", [self.name]), ". "
        if poor:
            yield Advice(
                f"Not every subgroup of {self.name!r} is itself balanced{among}: the largest SMD is "
                f"{', and '.join(poor)}. ", *within,
                "To balance a covariate in each, add its interaction with the subgroups to ",
                Option("balance"), ", and search or refine.",
            )  # fmt: skip


def averaged(each: list[pd.Series]) -> pd.Series:
    """The mean over imputations, whose terms may differ."""
    return pd.concat(each, axis=1, sort=False).mean(axis=1)


def _labels(groups: MatchedGroups, by: Source, name: Hashable) -> pd.Series:
    column = column_of(groups.sample, by, name)
    if groups.sample.missing == "indicator" and column.hasnans:
        return pd.Series(_categories(column, name).add_categories(NO_VALUE).fillna(NO_VALUE))
    if (missing := column.isna().to_numpy() & (groups.weights > 0)).any():
        raise DataError(
            f"Every matched unit needs a subgroup in {name!r}, but {first(column, missing)}. Give "
            "the missing values a label of their own, or leave those rows out before matching."
        )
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
