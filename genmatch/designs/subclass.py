"""Subclasses of the propensity score."""

from dataclasses import dataclass

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.named import score_of
from genmatch.data.sample import Sample
from genmatch.designs.stratified import Stratified
from genmatch.results.audit import Audit
from genmatch.results.design import score_in_words, sources_in_words
from genmatch.results.match import FOCAL_NOUNS, Match
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option
from genmatch_core.options import require_count, strict
from genmatch_core.progress import showing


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
        below, part = np.divmod(
            np.arange(1, self.n_subclasses) * (len(focal) - 1), self.n_subclasses
        )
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
        origin = score_in_words(score_of(matched.sample).model, sources_in_words(matched.sample))
        return (
            f"We cut the propensity score into {self.n_subclasses} subclasses (Rosenbaum and Rubin "
            f"1984), at its quantiles among the {FOCAL_NOUNS[self.estimand]}. The score came from "
            f"{origin}."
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
