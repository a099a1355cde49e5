"""The options that `match` and `search` share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from fitness.core.covariates import ESTIMANDS, Estimand
from genmatch_core.errors import OptionError
from genmatch_core.options import require_choice, require_count, require_options

Order = Literal["closest", "data", "optimal"]
Caliper = float | Mapping[Hashable, float] | None


@dataclass(frozen=True, kw_only=True)
class MatchOptions:
    """Who is matched to whom, whatever the distance.

    Parameters
    ----------
    estimand
        Who seeks matches: the treated (`"ATT"`), the controls (`"ATC"`) or both (`"ATE"`).
    n_matches
        How many matches each needs. A unit that cannot have them all is dropped, and listed.
    replace
        Whether a unit may be the match of several others.
    order
        Without replacement: `"closest"` pair first, focal units in `"data"` order, or the
        `"optimal"` assignment, which has the least total distance.
    caliper, raw_caliper
        The largest difference allowed within a pair, in whole-sample SDs or in raw units: one
        number for every covariate, or a number per named column.
    exact
        Columns on which a pair must agree. They need not be covariates.
    forbidden
        Pairs of index labels that may not be matched.
    common_support
        Drop units outside the range that both groups cover, before anything else. Name the
        columns, or pass `True` for the propensity score if there is one and otherwise every
        covariate.
    seed
        Settles equal distances without replacement, and drives a search.
    """

    estimand: Estimand = "ATT"
    n_matches: int = 1
    replace: bool = True
    order: Order = "closest"
    caliper: Caliper = None
    raw_caliper: Caliper = None
    exact: Any = None
    forbidden: Any = None
    common_support: Any = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("estimand", self.estimand, ESTIMANDS)
        require_choice("order", self.order, ("closest", "data", "optimal"))
        require_count("n_matches", self.n_matches)
        require_count("seed", self.seed, least=0)
        if self.replace not in (True, False):
            raise OptionError(f"replace must be True or False, not {self.replace!r}.")
        if self.replace and self.order != "closest":
            raise OptionError(f"order={self.order!r} applies only with replace=False.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        require_options(keywords, [field.name for field in fields(cls)])
        return cls(**keywords)
