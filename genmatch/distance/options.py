"""The options that `match` and `search` share."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any, Literal, Self, TypeAlias, TypedDict, get_args

import numpy as np
import pandas as pd

from fitness.toolkit import ESTIMANDS, Estimand
from genmatch.data.cuts import storable
from genmatch.data.named import look_up
from genmatch.data.propensity import PROPENSITY
from genmatch.data.sample import Sample
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import as_list, require_choice, require_count, require_flag

Order = Literal["closest", "data", "largest", "optimal"]
Names: TypeAlias = Hashable | Iterable[Hashable]
Width: TypeAlias = float | timedelta | np.timedelta64 | str
Window: TypeAlias = tuple[Width, Width] | list[Width]
Caliper: TypeAlias = Width | Mapping[Hashable, Width | Window] | None
LabelPairs: TypeAlias = Iterable[tuple[Hashable, Hashable]] | pd.DataFrame

UNCHANGING = (type(None), str, int, float)


class RuleKeywords(TypedDict, total=False):
    """`PairRules` but for the seed, for functions that hand them on."""

    estimand: Estimand
    caliper: Caliper
    raw_caliper: Caliper
    exact: Names | None
    differ: Names | None
    forbidden: LabelPairs | None
    common_support: bool | Names


class MatchKeywords(RuleKeywords, total=False):
    n_matches: int
    min_matches: int | None
    replace: bool
    order: Order


@dataclass(frozen=True, kw_only=True, eq=False)
class PairRules:
    """Who seeks matches, and which pairs are allowed."""

    estimand: Estimand = "ATT"
    caliper: Caliper = None
    raw_caliper: Caliper = None
    exact: Names | None = None
    differ: Names | None = None
    forbidden: LabelPairs | None = None
    common_support: bool | Names = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("estimand", self.estimand, ESTIMANDS)
        require_count("seed", self.seed, least=0)
        # Options are read again for the record, by when the caller may have changed or spent them.
        for name, value in vars(self).items():
            if not isinstance(value, UNCHANGING):
                own = list(value) if isinstance(value, Iterator) else copy(value)
                object.__setattr__(self, name, own)
        if not (self.raw_caliper is None or isinstance(self.raw_caliper, pd.Series)):
            object.__setattr__(self, "raw_caliper", storable(self.raw_caliper))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns that the rules name."""
        calipers = self.caliper, self.raw_caliper
        by_name = (dict(widths) for widths in calipers if isinstance(widths, Mapping | pd.Series))
        support = None if isinstance(self.common_support, bool) else self.common_support
        named = *by_name, self.exact, self.differ, support
        return tuple(name for names in named for name in as_list(names))

    @property
    def of_single_pairs(self) -> tuple[str, ...]:
        """The options in use that rule out single pairs, which weights and subsets cannot keep."""
        names = "caliper", "raw_caliper", "differ", "forbidden"
        return tuple(name for name in names if getattr(self, name) is not None)

    def by_column(self, sample: Sample) -> Self:
        """The same rules, naming the columns that one number, or True, stands for."""
        if self.caliper is None and self.raw_caliper is None and self.common_support is False:
            return self
        every = as_list(dict.fromkeys([*sample.covariates.sources, *sample.distance.sources]))

        def widths(caliper: Caliper) -> Caliper:
            if caliper is None or isinstance(caliper, Mapping | pd.Series):
                return caliper
            if isinstance(caliper, tuple | list):
                raise OptionError(
                    f"The caliper {caliper} names no column. Give one number, or a dict by column, ",
                    "as in ", Option("raw_caliper", {"day": (-30, 0)}), ".",
                )  # fmt: skip
            # Labels have no distances of their own, so the width applies to their indicators.
            names: list[Hashable] = []
            for source in every:
                indicators = [sample.covariates.names[at] for at in sample.covariates.find(source)]
                names += indicators if look_up(sample, source).is_unordered else [source]
            return dict.fromkeys(names, caliper)

        support = self.common_support
        if support is True:
            support = every if sample.propensity is None else [PROPENSITY]
        return replace(
            self,
            caliper=widths(self.caliper),
            raw_caliper=widths(self.raw_caliper),
            common_support=support if support is False else as_list(support),
        )


@dataclass(frozen=True, kw_only=True)
class MatchOptions(PairRules):
    """Who is matched to whom, whatever the distance.

    Parameters
    ----------
    estimand, n_matches, min_matches, replace, order, seed
        As in `match`.
    caliper, raw_caliper, exact, differ, forbidden, common_support
        As in `match`.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> shared = genmatch.MatchOptions(n_matches=2, exact=["married"])
    >>> genmatch.match(sample, **vars(shared)).n_treated
    185
    """

    n_matches: int = 1
    min_matches: int | None = None
    replace: bool = True
    order: Order = "closest"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("order", self.order, get_args(Order))
        require_count("n_matches", self.n_matches)
        require_flag("replace", self.replace)
        if self.replace and self.order != "closest":
            raise OptionError(
                Option("order", self.order), " applies only with ", Option("replace", False), "."
            )
        if self.min_matches is not None:
            require_count("min_matches", self.min_matches)
        fewest, most = Option("min_matches", self.min_matches), Option("n_matches", self.n_matches)
        if self.fewest_matches > self.n_matches:
            raise OptionError(
                fewest, " is more than ", most, ", which is the most that a unit takes."
            )
        if self.fewest_matches < self.n_matches and self.order == "optimal":
            raise OptionError(
                fewest, " gives out matches in rounds, and ", Option("order", "optimal"),
                " all at once. Choose another order, or use full matching with ",
                Option("max_controls", self.n_matches), ".",
            )  # fmt: skip

    @property
    def fewest_matches(self) -> int:
        """The matches without which a focal unit is dropped."""
        return self.n_matches if self.min_matches is None else self.min_matches


def match_options(keywords: Mapping[str, Any]) -> MatchOptions:
    own = (field.name for field in fields(MatchOptions))
    return MatchOptions(**{name: keywords[name] for name in own if name in keywords})
