"""Every matching of a genetic front beside the frontier."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from frontier.toolkit import MeasureLike, OverWeights
from genmatch import Front, Match
from genmatch.toolkit.presentation import drawing, tables
from genmatch.toolkit.search import plot_front
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget
from genmatch_core.errors import MatchingWarning
from genmatch_core.options import require_non_negative, strict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from compare.scoring import Score

# The front's matchings share the work of this many scores.
N_SOLVED = 8
COLUMNS = ["value", "lower", "upper", "size", "larger_size"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FrontScore:
    """A genetic front beside the frontier, as `compare.score` returns it.

    Parameters
    ----------
    front, measure
        What is scored, and on what.
    table
        By the front's effective size: the matching's `value`; a proven `lower` bound on any sample
        of its size, and the `upper` value that some sample reaches; the `gap` from `upper` to
        `value`; the matching's `size` as the frontier counts it; the `larger_size` at which some
        sample is as well balanced; and `size_efficiency`, the ratio of the two.
    size_definition
        What `size` and `larger_size` count.
    notes
        How the question was read, where that is not evident.
    related
        For `pvalues`, the score of the second statistic behind it.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> table = compare.score(genmatch.search_front(sample, max_evaluations=50)).table
    >>> bool((table["lower"] <= table["value"]).all())
    True
    """

    front: Front
    measure: str
    table: pd.DataFrame
    size_definition: str
    notes: tuple[str, ...] = ()
    related: tuple["FrontScore", ...] = ()

    @strict
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the genetic front above the frontier."""
        table = self.table
        ax = plot_front(table["value"], self.measure, self.front.size_definition, ax)
        ax.plot(table.index, table["upper"], ".-", color=drawing.BLUE, label="best sample")
        ax.plot(table.index, table["lower"], ":", color=drawing.GREY, label="proven lower bound")
        ax.legend(frameon=False)
        return ax

    def _repr_html_(self) -> str:
        return tables.for_notebook("\n".join([self._title, *self.notes]), self.table)

    def __repr__(self) -> str:
        table = self.table.to_string(max_rows=20)
        return "\n".join([self._title, table, *map(repr, self.related), *self.notes])

    @property
    def _title(self) -> str:
        return (
            f"{len(self.table)} matchings beside the frontier of {self.measure}, whose size is the "
            f"{self.size_definition}"
        )


def score_front(
    front: Front,
    measure: MeasureLike | None,
    work: float,
    time_limit: float | None = None,
    **options: object,
) -> FrontScore:
    """One frontier serves all matchings where they share a feasible set. Else each has its own."""
    from compare.scoring import score_within

    def score(matched: Match, share: float) -> "Score":
        # The limit applies once to a score, and once more to its larger size.
        seconds = time_limit and time_limit * share / 2
        return score_within(matched, measure, work * min(share * N_SOLVED, 1), seconds, **options)

    if time_limit is not None:
        require_non_negative("time_limit", time_limit)
    with warnings.catch_warnings(action="ignore", category=MatchingWarning):
        matches = [design.apply(front.sample) for design in front.designs]
    first = score(matches[-1], 1 / N_SOLVED)
    firsts = [first, *first.related]
    if all(map(serves_all, firsts)):
        seconds = time_limit and time_limit / 1.1 / len(firsts)
        found = [on_one_frontier(one, matches, Budget.of(seconds, work)) for one in firsts]
        notes = first.notes
    else:
        scores = [*(score(matched, 1 / len(matches)) for matched in matches[:-1]), first]
        found = [
            np.array([[getattr(one, column) for column in COLUMNS] for one in on_measure])
            for on_measure in zip(*([one, *one.related] for one in scores), strict=True)
        ]
        notes = tuple(note for note in first.notes if all(note in one.notes for one in scores))
    main, *related = (
        FrontScore(
            front=front,
            measure=one.measure,
            table=_table(rows, front),
            size_definition=one.size_definition,
        )
        for one, rows in zip(firsts, found, strict=True)
    )
    return replace(main, notes=notes, related=tuple(related))


def _table(rows: Floats, front: Front) -> pd.DataFrame:
    table = pd.DataFrame(rows, front.table.index, COLUMNS)
    table.insert(3, "gap", table["value"] - table["upper"])
    return table.assign(size_efficiency=table["size"] / table["larger_size"])


def serves_all(score: "Score") -> bool:
    """Whether its frontier holds every matching under the same options.

    With replacement all keep the same focal units, so all are weights on the same others.
    """
    options, problem, family = score.matched.design.options, score.problem, score.problem.family
    has_one_target = options.replace and options.estimand != "ATE"
    follows_matching = family.keeps_pairs or family.counts_own_weights
    is_free = family.takes_fractions and not (problem.pair_rules or follows_matching)
    return has_one_target and is_free


def on_one_frontier(score: "Score", matches: Iterable[Match], budget: Budget) -> Floats:
    """For each matching, the `COLUMNS` on the score's weighted frontier, which is traced once."""
    family = cast(OverWeights, score.problem.family)
    values, sizes = np.array([(family.value(one), family.size_of(one)) for one in matches]).T
    reached = score.problem.trace(sizes.min(), budget)["upper"]
    lower, upper = np.minimum(np.transpose([family.bounds(size) for size in sizes]), values)
    # Mixing two samples mixes their norms, size^(-1/2). Where flat, the largest size is taken.
    larger = np.interp(values, reached.cummax(), reached.index**-0.5, left=np.inf) ** -2.0
    return np.column_stack([values, np.minimum(lower, upper), upper, sizes, larger.clip(sizes)])
