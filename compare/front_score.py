"""Every matching of a genetic front beside the frontier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from genmatch import Front
from genmatch.toolkit.presentation import Axes, drawing, tables
from genmatch.toolkit.search import plot_front
from genmatch_core.options import strict

if TYPE_CHECKING:
    from compare.scoring import Score

COLUMNS = ["value", "lower", "upper", "gap", "size", "larger_size", "size_efficiency"]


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


def front_score(front: Front, scores: Sequence["Score"]) -> FrontScore:
    """From the score of each of its matchings."""
    rows = [[getattr(score, column) for column in COLUMNS] for score in scores]
    related = zip(*(score.related for score in scores), strict=True)
    last = scores[-1]
    return FrontScore(
        front=front,
        measure=last.measure,
        table=pd.DataFrame(rows, front.table.index, COLUMNS, float),
        size_definition=last.size_definition,
        notes=tuple(note for note in last.notes if all(note in one.notes for one in scores)),
        related=tuple(front_score(front, others) for others in related),
    )
