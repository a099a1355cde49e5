"""Exact matching."""

from collections.abc import Hashable
from dataclasses import dataclass

from fitness.toolkit import Estimand
from genmatch.data.cells import number_distinct
from genmatch.data.named import exact_columns
from genmatch.data.sample import Sample
from genmatch.designs.stratified import Stratified
from genmatch.distance.options import Names
from genmatch.results.audit import Audit
from genmatch.results.design import in_words, labels_of, sources_in_words
from genmatch.results.match import Match
from genmatch_core.arrays import Ints
from genmatch_core.options import as_list, strict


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
        names = (
            in_words(labels_of(self.columns, sample)) if self.columns else sources_in_words(sample)
        )
        return f"We used exact matching on {names}."


@strict
def match_exact(sample: Sample, on: Names | None = None, *, estimand: Estimand = "ATT") -> Match:
    """Match every unit to all that agree with it on some columns.

    Parameters
    ----------
    sample
        The units, with their covariates.
    on
        Any columns of the data; by default all covariates.
    estimand
        As in `match`.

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
