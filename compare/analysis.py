"""Everything that is said about one matching, computed once for the terminal and the report."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from math import isclose
from typing import Literal

import numpy as np
import pandas as pd

from compare.advice import trade_off
from compare.methods import BASELINES, baseline, first_loss
from compare.outcomes import Further
from compare.scoring import Score, score_within
from fitness import KS, SMD
from genmatch import Decomposition, Effect, Match, SearchResult, estimate
from genmatch.toolkit import (
    AllEstimateKeywords,
    Cells,
    Matched,
    as_match,
    pooled,
    split_effect,
    unrefined,
)
from genmatch_core.arrays import Flags
from genmatch_core.errors import DataError, MatchingError

SCORE_WORK = 1.2


@dataclass(frozen=True, eq=False)
class Analysis:
    """A matching, or a search's, with its checks and its effect.

    If `result` was then refined, everything is said of the `refined` matching, beside the first.
    The `extra` columns and terms join the balance table and Table 1. With imputations, the matching
    is the first one's, and the effect is pooled over all that are in `further`.
    """

    result: Matched
    outcome: Hashable | None = None
    estimate_options: AllEstimateKeywords = field(default_factory=AllEstimateKeywords)
    refined: Match | None = None
    extra: tuple[Hashable, ...] = ()
    further: Further = field(default_factory=Further)

    def __post_init__(self) -> None:
        as_match(self.result)

    @property
    def search(self) -> SearchResult | None:
        return self.result if isinstance(self.result, SearchResult) else None

    @property
    def matched(self) -> Match:
        return self.refined or as_match(self.result)

    @cached_property
    def start(self) -> Match | None:
        """The matching before it was refined."""
        return as_match(self.result) if self.refined else unrefined(self.matched)

    @cached_property
    def start_score(self) -> Score | None:
        """That matching's score, on the measure of the first of `scores`."""
        if self.start is None:
            return None
        return score_within(self.start, self.matched.design.optimised, SCORE_WORK)

    @property
    def denominator(self) -> Literal["focal", "pooled"]:
        optimised = self.matched.design.optimised
        return optimised.denominator if isinstance(optimised, SMD) else "focal"

    @cached_property
    def balance(self) -> pd.DataFrame:
        return self.matched.balance(extra=self.extra, denominator=self.denominator)

    @cached_property
    def table_one(self) -> pd.DataFrame:
        return self.matched.table_one(extra=self.extra, denominator=self.denominator)

    @cached_property
    def overlap(self) -> pd.DataFrame:
        return self.matched.overlap()

    @cached_property
    def flow(self) -> pd.DataFrame:
        """How many rows of each group were given, dropped for each reason, unused and matched."""
        matched, sample = self.matched, self.matched.sample

        def count(units: slice | Flags | pd.Index) -> list[int]:
            treated = sample.treated[units]
            return [int(treated.sum()), int((~treated).sum())]

        incomplete = [sample.n_excluded_treated, sample.n_excluded_controls]
        rows = {
            "in the data": np.add(count(slice(None)), incomplete).tolist(),
            "dropped: incomplete": incomplete,
        }
        for reason, units in matched.reasons.groupby(matched.reasons):
            rows[f"dropped: {reason}"] = count(units.index)
        unused = matched.unit_weights == 0
        unused[matched.reasons.index] = False
        rows |= {"not used as a match": count(unused), "matched": count(matched.unit_weights > 0)}
        table = pd.DataFrame.from_dict(rows, "index", columns=["treated", "controls"])
        return table[table.any(axis=1)]

    @cached_property
    def effect(self) -> Effect | None:
        if self.outcome is None:
            return None
        matchings = self.further.matchings or (self.matched,)
        return pooled([estimate(one, self.outcome, **self.estimate_options) for one in matchings])

    @cached_property
    def needed_no_model(self) -> bool:
        """Exact matches leave the flexible adjustment nothing to do."""
        effect = self.effect
        return (
            effect is not None
            and effect.adjustment == "flexible"
            and isclose(effect.estimate, effect.unadjusted, rel_tol=1e-10)
            and all(map(_is_exact, self.further.matchings or (self.matched,)))
        )

    @cached_property
    def decomposition(self) -> Decomposition | None:
        """The split of the effect, where units were dropped and their outcomes allow one."""
        if self.effect is None or self.further.is_imputed:
            return None
        if not self.matched.composition()["left"].notna().any():
            return None
        try:
            return split_effect(self.matched, self.effect)
        except MatchingError:
            return None

    @cached_property
    def scores(self) -> list[Score]:
        """On the measure that was optimised, and on the distances."""
        matched = self.matched
        own = score_within(matched, None, SCORE_WORK)
        scores = [own, *own.related]
        names = (
            ["ami"]
            if matched.pairing is None or matched.design.has_sets
            else ["ami", "pair_distance"]
        )
        done = [one.measure for one in scores]
        return scores + [
            score_within(matched, name, SCORE_WORK) for name in names if name not in done
        ]

    @property
    def verdict(self) -> tuple[str, ...]:
        """What follows the table of scores: notes, the size that is possible, and what to do."""
        first = self.scores[0]
        return (*first.notes, trade_off(first), first.advice)

    @cached_property
    def baselines(self) -> dict[str, Match]:
        """Plain matchings under the same constraints. One that cannot be had is left out."""
        matched, found = self.matched, {}
        for name in BASELINES:
            try:
                with warnings.catch_warnings(action="ignore"):
                    found[name] = baseline(name, matched.sample, matched.design.options)
            except DataError:
                continue
        return found

    @cached_property
    def beside_baselines(self) -> pd.DataFrame:
        rows = {}
        start = {"before refining": self.start} if self.start else {}
        for name, matched in {"this matching": self.matched, **start, **self.baselines}.items():
            rows[name] = {
                "largest SMD": first_loss(matched, SMD()),
                "largest KS": first_loss(matched, KS()),
                "effective treated": round(matched.effective_sizes[0]),
                "effective controls": round(matched.effective_sizes[1]),
                "dropped": matched.n_lost,
            }
        return pd.DataFrame.from_dict(rows, "index")

    @cached_property
    def concerns(self) -> tuple[str, ...]:
        """Reasons not to trust the result, a baseline that beats the search among them."""
        found = [*self.matched.concerns, *self.further.concerns]
        search, measure = self.search, self.matched.design.optimised
        if search is not None and search.stop_reason in ("interrupted", "time_limit"):
            cause = "was interrupted" if search.stop_reason == "interrupted" else "ran out of time"
            found.append(
                f"The search {cause}, so this is only the best matching that it had found."
            )
        if measure is not None:
            own = first_loss(self.matched, measure)
            for name, plain in self.baselines.items():
                if (
                    plain.n_lost <= self.matched.n_lost
                    and (rival := first_loss(plain, measure)) < own - 1e-9
                ):
                    found.append(
                        f"The {name} baseline beats the search on the {measure.label}, with "
                        f"{rival:.4g} against {own:.4g}. Search longer, or add a propensity score."
                    )
        return tuple(found)


def _is_exact(matched: Match) -> bool:
    """Whether each combination of the covariates' values has the same share of both groups."""
    sample, weights = matched.sample, matched.unit_weights
    cells = Cells.of_equal_rows(sample.balance.values, (), weights)
    treated, controls = (
        cells.total(weights * group) / (weights @ group)
        for group in (sample.treated, ~sample.treated)
    )
    return np.allclose(treated, controls, rtol=1e-9, atol=0)
