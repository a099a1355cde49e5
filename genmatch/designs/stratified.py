"""Matching within strata: of equal values, of coarsened ones, or of the propensity score."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.cells import number_distinct
from genmatch.data.cuts import BinRules, Bins, rules_by_name, storable
from genmatch.data.named import exact_columns, score_of
from genmatch.data.sample import Sample, require_no_windows, require_sample
from genmatch.distance.options import Names
from genmatch.results.audit import Audit
from genmatch.results.design import (
    Design,
    Inference,
    named_in_words,
    score_in_words,
    sources_in_words,
)
from genmatch.results.match import FOCAL_NOUNS, Match, announced, with_exact_shares
from genmatch.results.pairing import Pairing, matched_within
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option
from genmatch_core.options import as_list, require_count, strict
from genmatch_core.progress import showing


@dataclass(frozen=True, kw_only=True, eq=False)
class Stratified(Design):
    """Each focal unit is matched to all of the other group in its stratum."""

    has_sets = True

    @abstractmethod
    def classes(self, sample: Sample) -> Ints:
        """Each unit's stratum, counting from 0, before the sample's own strata divide them."""

    def strata(self, sample: Sample) -> Ints:
        classes, own = self.classes(sample), super().strata(sample)
        return classes if own is None else number_distinct([classes, own], len(sample))

    @property
    def confining(self) -> Design:
        return self

    def apply(self, sample: Sample) -> Match:
        require_sample(sample)
        require_no_windows(sample)
        strata = self.strata(sample)
        if set_apart := sample.set_apart:
            strata = number_distinct([strata, *set_apart], len(sample))
        pairing = matched_within(sample, strata, self.estimand)
        if not len(pairing.weights):
            raise DataError(
                f"No unit can be matched: none of the {strata.max() + 1} strata holds both groups. "
                "Use fewer columns, or coarser bins."
            )
        pairing = with_exact_shares(pairing, sample, self)
        reason = "its stratum lacks the other group"
        return announced(Match.of_units(sample, self, pairing.unit_weights, pairing, reason))

    def inference(self, pairing: Pairing | None) -> Inference:
        return "regression"


@dataclass(frozen=True, kw_only=True, eq=False)
class Exact(Stratified):
    """The design of `match_exact`."""

    name = "exact"
    on: Names | None = None

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(as_list(self.on))

    def classes(self, sample: Sample) -> Ints:
        return number_distinct(exact_columns(sample, self._names(sample)), len(sample))

    def confirm(self, matched: Match) -> None:
        if matched.pairing is not None:
            Audit(matched.sample, matched.pairing).exact(self._names(matched.sample))

    def _names(self, sample: Sample) -> list[Hashable]:
        return as_list(dict.fromkeys(sample.covariates.sources) if self.on is None else self.on)

    def describe(self, matched: Match) -> str:
        sample = matched.sample
        names = named_in_words(self.columns, sample) if self.columns else sources_in_words(sample)
        return f"We used exact matching on {names}."


@strict
def match_exact(sample: Sample, on: Names | None = None, *, estimand: Estimand = "ATT") -> Match:
    """Match every unit to all that agree with it on some columns.

    Parameters
    ----------
    sample, estimand
        As in `match`.
    on
        Any columns of the data; by default all covariates.

    Returns
    -------
    Match
        The strata that hold both groups.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_exact(sample, ["married", "nodegr"]).n_controls
    260
    """
    return Exact(on=None if on is None else as_list(on), estimand=estimand).apply(sample)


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
    sample, estimand
        As in `match`.
    bins
        `"sturges"`, `"median"`, a count of equal-width bins, or a dict of counts or cut points by
        covariate. A value on a cut point lies in the bin above it. Dates are cut at dates or ISO
        text, and an ordered category at its levels. One list of cut points applies to every
        covariate but those of 0 and 1, which are matched exactly.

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


@dataclass(frozen=True, kw_only=True, eq=False)
class Subclass(Stratified):
    """The design of `match_subclass`."""

    name = "subclass"
    references = (
        "Rosenbaum, P. R. and Rubin, D. B. (1984). Reducing bias in observational studies using "
        "subclassification on the propensity score. Journal of the American Statistical "
        "Association 79(387), 516-524.",
    )
    n_subclasses: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("n_subclasses", self.n_subclasses)

    def classes(self, sample: Sample) -> Ints:
        scores = score_of(sample).values
        focal = np.sort(scores[sample.to_balance(self.estimand).focal])
        if len(focal) < self.n_subclasses:
            raise DataError(
                Option("n_subclasses", self.n_subclasses),
                f" is more than the {len(focal)} {FOCAL_NOUNS[self.estimand]}. Lower it.",
            )
        # Whole numbers say exactly which quantiles fall on a unit, which then lies above the cut.
        places = np.arange(1, self.n_subclasses) * (len(focal) - 1)
        below, part = np.divmod(places, self.n_subclasses)
        cuts = focal[below] + (focal[below + 1] - focal[below]) * (part / self.n_subclasses)
        return np.searchsorted(cuts, scores, side="right")

    def coordinates(self, sample: Sample) -> Floats:
        return score_of(sample).values[:, None]

    def confirm(self, matched: Match) -> None:
        if matched.pairing is not None and not matched.sample.exact:
            Audit(matched.sample, matched.pairing).intervals(score_of(matched.sample).values)

    def notices(self, matched: Match) -> tuple[str, ...]:
        sample = matched.sample
        notices = score_of(sample).notices if sample.propensity is None else ()
        n_held = len(np.unique(self.classes(sample)[sample.to_balance(self.estimand).focal]))
        if n_held < self.n_subclasses:
            notices += (f"Tied scores leave {n_held} of the {self.n_subclasses} subclasses.",)
        return notices

    def describe(self, matched: Match) -> str:
        return (
            f"We cut the propensity score into {self.n_subclasses} subclasses (Rosenbaum and Rubin "
            f"1984), at its quantiles among the {FOCAL_NOUNS[self.estimand]}. The score came from "
            f"{score_in_words(matched.sample)}."
        )


@strict
@showing("Matching")
def match_subclass(sample: Sample, n_subclasses: int = 6, *, estimand: Estimand = "ATT") -> Match:
    """Match every unit to all in its subclass of the propensity score (Rosenbaum and Rubin 1984).

    Parameters
    ----------
    sample
        The units. The score is the sample's own, or else a logit's on its covariates.
    n_subclasses
        How many. The cuts are quantiles of the focal units' scores, counting each unit once.
    estimand
        As in `match`.

    Returns
    -------
    Match
        The subclasses that hold both groups. The focal units of any other are dropped.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_subclass(sample, 5).data()["set"].nunique()
    5
    """
    return Subclass(n_subclasses=n_subclasses, estimand=estimand).apply(sample)
