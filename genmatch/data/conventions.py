"""Choices that changed between releases, and that stored matchings depend on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """Today's by default. A sample has earlier ones only to replay what was stored under them."""

    # A match counts for its own sample weight, and that leaves each exact stratum's total as it was.
    own_weights: bool = True
    exact_shares: bool = True
    # Ties and searches ignore the index's dtype, the covariates' order and rules that allow all pairs.
    canonical: bool = True
    # Optimal matching lists only the pairs that it needs. Weighing all settles equal totals otherwise.
    shortlists: bool = True
    # One list of cut points for all covariates leaves none of them in a single bin.
    cuts_every_column: bool = True
    # `&` and `|` bind as in R, and missing values do not share the indicator of a level `missing`.
    current_encoding: bool = True

    @classmethod
    def saved_in(cls, options: Mapping[str, Any]) -> Self:
        """Those of a checkpoint or a study. Files that list none are from 0.2.0 or earlier."""
        if "conventions" in options:
            return cls(**options["conventions"])
        return cls.of_early_releases("own weights" in options, shortlists=True)

    @classmethod
    def of_early_releases(cls, own_weights: bool, *, shortlists: bool) -> Self:
        """Up to 0.2.0, no other convention held."""
        none = dict.fromkeys(vars(cls()), False)
        return cls(**none | {"own_weights": own_weights, "shortlists": shortlists})
