"""Every matching of a genetic front beside the frontier."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from frontier.toolkit import PER_COVARIATE, MeasureLike
from genmatch import Front, Match
from genmatch.toolkit.presentation import drawing, tables
from genmatch.toolkit.search import plot_front
from genmatch_core.arrays import Floats
from genmatch_core.errors import MatchingWarning
from genmatch_core.options import require_non_negative, strict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from compare.scoring import Score

# The frontier is solved at this many of the front's sizes, and as many more up to its largest.
N_SOLVED = 8
# A line through two sizes is followed for this many times their distance, as it magnifies error.
FURTHEST = 4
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
    if all(_serves_all(one, matches[-1]) for one in firsts):
        seconds = time_limit and time_limit / 1.1 / len(firsts)
        found = [_on_one_frontier(one, front, matches, seconds) for one in firsts]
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


def _serves_all(score: "Score", matched: Match) -> bool:
    """With replacement all keep the same focal units, so all are weights on the same others."""
    options, problem = matched.design.options, score.problem
    is_convex = problem.measure.name in PER_COVARIATE
    has_one_target = options.replace and options.estimand != "ATE"
    follows_matching = problem.family.keeps_pairs or problem.family.counts_own_weights
    is_free = problem.family.takes_fractions and not (problem.pair_rules or follows_matching)
    return has_one_target and is_convex and is_free


def _on_one_frontier(
    score: "Score", front: Front, matches: list[Match], time_limit: float | None
) -> Floats:
    """Solve a few sizes, and bound the others.

    Weights that sum to 1 have a norm of size^(-1/2). A mixture of two has at most the mixture of
    their norms, and of their values. So the frontier is convex in the norm: it lies below each
    chord, and above the chord's continuation.
    """
    family, sizes = score.problem.family, front.table.index.to_numpy()
    values = np.array([family.value(matched) for matched in matches])
    largest = int(family.sizes[-1])
    own = np.quantile(sizes, np.linspace(0, 1, N_SOLVED), method="nearest")
    spread = np.linspace(sizes[0], largest, N_SOLVED + 3)
    solved = score.curve(np.append(own, spread).clip(1, largest).tolist(), time_limit).table
    known = solved.index.to_numpy(float)
    # What a larger size reaches, a smaller may have too.
    reached = np.minimum.accumulate(solved["upper"].to_numpy()[::-1])[::-1]
    bounds = solved["lower"].to_numpy()

    norms, known_norms = sizes**-0.5, known**-0.5
    upper = np.minimum(np.interp(-norms, -known_norms, reached, right=np.inf), values)
    lower = np.where(known <= sizes[:, None], bounds, 0.0).max(axis=1)
    for near in range(len(known)):
        for far in (near - 1, near + 1):
            if 0 <= far < len(known) and (step := known_norms[near] - known_norms[far]):
                beyond = (norms - known_norms[near]) / step
                line = bounds[near] + beyond * (bounds[near] - reached[far])
                lower = np.maximum(lower, np.where((beyond >= 0) & (beyond <= FURTHEST), line, 0))
    # Where the frontier is flat, interpolation takes the last, and so the largest, size.
    larger = np.interp(values, reached, known_norms, left=np.inf) ** -2.0
    return np.column_stack(
        [values, np.minimum(lower, upper), upper, sizes, np.maximum(larger, sizes)]
    )
