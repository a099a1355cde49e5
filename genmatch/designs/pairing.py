"""The public base of designs that choose their own pairs."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from genmatch.data.cells import Cells
from genmatch.data.sample import Sample
from genmatch.designs.paired import OnMetric
from genmatch.distance.metric import Metric
from genmatch.results.pairing import Pairing, share_out
from genmatch_core.errors import DataError

if TYPE_CHECKING:
    from genmatch.distance.matcher import Matcher

ENDS = ["seeker", "partner"]


@dataclass(frozen=True, kw_only=True, eq=False)
class PairingDesign(OnMetric):
    """A design that chooses among the pairs which calipers, strata and other rules allow.

    A subclass sets `name`, writes `choose` and `describe`, and is given to `register_design`. One
    that never reuses a match declares the field `replace: bool = False`.

    Parameters
    ----------
    estimand, caliper, raw_caliper, exact, differ, forbidden, common_support, seed
        As in `match`.
    basis, metric_weights, distance
        As in `match`; they give each pair's distance.

    Examples
    --------
    >>> import genmatch
    >>> class Nearest2(genmatch.PairingDesign):
    ...     name = "nearest 2"
    ...
    ...     def choose(self, allowed, sample):
    ...         return allowed.sort_values("distance", kind="stable").groupby("seeker").head(2)
    ...
    ...     def describe(self, matched):
    ...         return f"We took two matches each.{self.describe_rules(matched.sample)}"
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> len(Nearest2(exact=["married"]).apply(sample).pairs)
    370
    """

    shortage = "the design chose none of its allowed matches"

    @abstractmethod
    def choose(self, allowed: pd.DataFrame, sample: Sample) -> pd.DataFrame:
        """The rows to keep. A focal unit's matches then share its weight.

        `allowed` has a row per pair: the positions in the sample of the focal `seeker` and of its
        `partner`, and their `distance`. Its order follows `seed`, and not the order of the data.
        """

    def pair(self, matcher: "Matcher", metric: Metric) -> Pairing:
        sample, scale = matcher.problem.sample, metric.scale
        sides = (one.optimal.allowed() for one in matcher.directions if len(one.matchable))
        allowed = pd.concat(sides, ignore_index=True)
        chosen = self.choose(allowed.assign(distance=allowed["distance"] * scale), sample)
        if not (isinstance(chosen, pd.DataFrame) and {*ENDS} <= {*chosen.columns}):
            raise DataError(f"{type(self).__name__}.choose must return rows of its first argument.")
        kept = allowed.merge(chosen := chosen[ENDS].drop_duplicates())
        if not 0 < len(kept) == len(chosen):
            raise DataError(
                f"{type(self).__name__}.choose returned {len(chosen):,} pairs, of which {len(kept):,} "
                "are allowed. It must return at least one, and only allowed ones."
            )
        seekers, partners = kept[ENDS].to_numpy().T.copy()
        weights = share_out(seekers, partners, sample.weights)
        return Pairing(Cells.of_single_units(sample.weights), seekers, partners, weights)
