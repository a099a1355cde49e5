"""What a search over balance and effective size returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genmatch.data.sample import Sample
from genmatch.designs.nearest import Genetic
from genmatch.evolution.budget import StopReason
from genmatch.evolution.result import STOPS
from genmatch.presentation import drawing, tables
from genmatch.presentation.drawing import Axes
from genmatch.results.match import Match
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import require_non_negative, strict
from genmatch_core.storage import Json

SIZE_DEFINITIONS = {
    "ATT": "effective number of controls",
    "ATC": "effective number of treated units",
    "ATE": "sum of both groups' effective sizes",
}
# Sizes that differ by this share are equal up to rounding.
SAME_SIZE = 1e-10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Front:
    """The matchings that no other found beats in both balance and effective size.

    Parameters
    ----------
    sample
        The units that were matched.
    table
        A row per matching, by rising effective size and so by rising `loss`, which is the
        fitness's first entry; with its `n_matches`, `tie_tolerance` and `basis`, and `n_dropped`,
        the count of focal units that every matching on the front drops.
    designs
        Each row's design, with its metric weights.
    fitness_name, seed, n_evaluations, stop_reason, settings
        As in `SearchResult`.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> front = genmatch.search_front(sample, "ks", max_evaluations=200)
    >>> front.table.columns.tolist()
    ['loss', 'n_matches', 'tie_tolerance', 'basis', 'n_dropped']
    """

    sample: Sample
    table: pd.DataFrame
    designs: tuple[Genetic, ...]
    fitness_name: str
    n_evaluations: int
    stop_reason: StopReason
    seed: int
    settings: Json

    @property
    def size_definition(self) -> str:
        """What a size counts."""
        return SIZE_DEFINITIONS[self.designs[0].estimand]

    @strict
    def match_at(self, size: float) -> Match:
        """The best-balanced matching on the front whose effective size is at least `size`.

        Its design gives it again without a search.
        """
        require_non_negative("size", size)
        sizes = np.sort(self.table.index)
        if len(sizes) != len(self.designs):
            raise OptionError("Rows were removed from the front's table. Change only a copy of it.")
        position = int(np.searchsorted(sizes, size * (1 - SAME_SIZE)))
        if position == len(sizes):
            # Rounded down, so that the number shown can be asked for.
            largest = np.floor(sizes[-1] * 100 * (1 + SAME_SIZE)) / 100
            raise OptionError(
                f"No matching on the front has a size of {size:g}: the largest {self.size_definition} "
                f"is {largest:.10g}. Ask for less, or search with a higher ", Option("max_matches"), ".",
            )  # fmt: skip
        matched = self.designs[position].apply(self.sample)
        for concern in matched.concerns:
            warn(concern)
        return matched

    @strict
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each matching's loss against its effective size."""
        return plot_front(self.table["loss"], f"{self.fitness_name} loss", self.size_definition, ax)

    def _repr_html_(self) -> str:
        return tables.for_notebook(repr(self).partition("\n")[0], self.table)

    def __repr__(self) -> str:
        return (
            f"Front of {self.fitness_name} by the {self.size_definition}: {len(self.table)} of "
            f"{self.n_evaluations:,} candidates; stopped {STOPS[self.stop_reason]}\n"
            f"{self.table.to_string(max_rows=20)}"
        )


def plot_front(losses: pd.Series, measure: str, size_definition: str, ax: "Axes | None") -> "Axes":
    """Steps, since a size between two matchings gets the larger. Sizes fall as on a frontier."""
    ax = drawing.axes(ax)
    ax.step(losses.index, losses, "D-", color=drawing.VERMILION, ms=3, lw=1, label="genetic front")
    ax.xaxis.set_inverted(True)
    ax.set(xlabel=size_definition, ylabel=drawing.literal(measure))
    return ax
