"""Choices that changed between releases, and that stored matchings depend on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """Today's by default. A sample has earlier ones only to replay what was stored under them.

    Attributes
    ----------
    own_weights
        A match counts for its own sample weight.
    exact_shares
        Doing so leaves each exact stratum's total as it was.
    canonical
        Ties and searches ignore the index's dtype, the covariates' order and rules that allow
        every pair.
    shortlists
        Optimal matching lists only the pairs that it needs. Otherwise it weighs all of them, which
        settles equal totals differently.
    cuts_every_column
        One list of cut points for all covariates leaves none of them in a single bin.
    current_encoding
        In terms, `&` and `|` bind as in R and not as in Python; and missing values do not share
        the indicator of a level named `missing`.
    """

    own_weights: bool = True
    exact_shares: bool = True
    canonical: bool = True
    shortlists: bool = True
    cuts_every_column: bool = True
    current_encoding: bool = True

    @classmethod
    def saved_in(cls, options: Mapping[str, Any]) -> Self:
        """Those of a checkpoint or a study. Files that list none are from 0.2.0 or earlier."""
        if "conventions" in options:
            return cls(**options["conventions"])
        return cls(
            own_weights="own weights" in options,
            exact_shares=False,
            canonical=False,
            cuts_every_column=False,
            current_encoding=False,
        )
