"""Coarsened exact matching."""

from dataclasses import dataclass

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.bins import BinRules, Bins, rules_by_name
from genmatch.data.cuts import storable
from genmatch.data.sample import Sample
from genmatch.designs.stratified import Stratified
from genmatch.results.audit import Audit
from genmatch.results.design import Design, sources_in_words
from genmatch.results.match import Match
from genmatch_core.arrays import Ints
from genmatch_core.options import strict


@dataclass(frozen=True, kw_only=True, eq=False)
class Coarsened(Stratified):
    """The design of `match_coarsened`."""

    name = "coarsened"
    references = (
        "Iacus, S. M., King, G. and Porro, G. (2011). Multivariate matching methods that are "
        "monotonic imbalance bounding. Journal of the American Statistical Association 106(493), "
        "345-361.",
    )
    bins: BinRules = "sturges"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bins", storable(self.bins))

    def confirm(self, matched: Match) -> None:
        # The median binning is drawn at random, and so promises no bin in particular.
        if matched.pairing is not None and self.bins != "median":
            Audit(matched.sample, matched.pairing).bins(rules_by_name(matched.sample, self.bins))

    def classes(self, sample: Sample) -> Ints:
        return Bins.of(sample, self.bins).of_unit

    def margins(self, sample: Sample) -> list[Ints]:
        # Fixing every joint bin's total would cancel the sample weight of a unit that is alone in it.
        bins = [codes.astype(np.int64) for codes, _ in Bins.of(sample, self.bins).by_column]
        return bins if (own := Design.strata(self, sample)) is None else [*bins, own]

    def describe(self, matched: Match) -> str:
        names = sources_in_words(matched.sample)
        bins = "bins of our own choosing"
        if self.bins == "sturges":
            bins = "equal-width bins, counted by Sturges' rule"
        elif self.bins == "median":
            bins = "the random binning that gave the median imbalance"
        elif isinstance(self.bins, int):
            bins = f"{self.bins} equal-width bins"
        return f"We used coarsened exact matching (Iacus, King and Porro 2011) on {names}, with {bins}."


@strict
def match_coarsened(
    sample: Sample, bins: BinRules = "sturges", *, estimand: Estimand = "ATT"
) -> Match:
    """Coarsened exact matching (Iacus, King and Porro 2011).

    Parameters
    ----------
    sample
        The units, with their covariates.
    bins
        `"sturges"`, `"median"`, a count of equal-width bins, or a dict of counts or cut points by
        covariate. A value on a cut point lies in the bin above it. Dates are cut at dates or ISO
        text, and an ordered category at its levels. One list of cut points applies to every
        covariate but those of 0 and 1, which are matched exactly.
    estimand
        As in `match`.

    Returns
    -------
    Match
        The bins that hold both groups.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_coarsened(sample, {"age": [25], "educ": 2, "re74": 1}).estimand
    'ATT'
    """
    return Coarsened(bins=bins, estimand=estimand).apply(sample)
