"""What a search returns."""

from dataclasses import dataclass

import pandas as pd

from genmatch.distance.space import Basis
from genmatch.evolution.budget import StopReason
from genmatch.presentation import plots, tables
from genmatch.presentation.drawing import Axes
from genmatch.results.match import Match
from genmatch_core.options import strict
from genmatch_core.storage import Json

STOPS = {
    "max_evaluations": "at the end of its budget",
    "stall": "when it no longer improved",
    "time_limit": "at its time limit",
    "exhausted": "when no candidate was left",
    "interrupted": "when it was interrupted",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SearchResult:
    """The best matching that a search found.

    Parameters
    ----------
    match
        The matching.
    fitness_name, seed
        What was minimised, and from which seed.
    loss
        The fitness of `match`; for the built-in measures, worst covariate first.
    history
        A row per generation: its `basis`, `n_evaluations` and `seconds` so far, and the first
        entry of the best `loss` overall and of that basis's (`basis_loss`), on the rows searched.
    n_evaluations
        How many distinct candidates were matched and scored.
    stop_reason
        `"max_evaluations"`, `"stall"`, `"time_limit"`, `"interrupted"` by Ctrl-C, or
        `"exhausted"` when no other candidate exists, as with a single covariate. If Ctrl-C or
        the time limit cut any restart short, that is the reason.
    settings
        The search's own options, with the defaults that it worked out.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> result = genmatch.search(sample, max_evaluations=200)
    >>> result.n_evaluations, result.stop_reason
    (200, 'max_evaluations')
    """

    match: Match
    loss: tuple[float, ...]
    fitness_name: str
    history: pd.DataFrame
    n_evaluations: int
    stop_reason: StopReason
    seed: int
    settings: Json

    @property
    def basis(self) -> Basis:
        """The basis in which the weights apply."""
        return self.match.metric.basis

    @property
    def metric_weights(self) -> pd.Series | pd.DataFrame:
        """The learned weights, of mean 1. With `basis` and `tie_tolerance` they give `match` again."""
        return self.match.metric.weights

    @property
    def tie_tolerance(self) -> float | None:
        """The radius within which matches tie, as given or as learned."""
        return self.match.metric.tie_tolerance

    @property
    def stopped(self) -> str:
        """The stop reason in words, to follow "stopped"."""
        return STOPS[self.stop_reason]

    @property
    def subsample(self) -> str:
        """The rows on which the weights were learned, in words, unless those were all."""
        n_all = len(self.match.sample)
        n_rows = self.settings.get("search_rows", n_all)
        return f" on a random {n_rows:,} of the {n_all:,} rows" if n_rows < n_all else ""

    @strict
    def plot_weights(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the learned weights."""
        return plots.weights_plot(self.metric_weights, self.match.sample.labels, ax)

    @strict
    def plot_history(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each basis's best loss against the count of evaluations."""
        return plots.history_plot(self.history, self.fitness_name, ax)

    def _repr_html_(self) -> str:
        shown = pd.DataFrame(self.metric_weights), tables.for_print(self.match.balance())
        return tables.for_notebook(repr(self), *shown)

    def __repr__(self) -> str:
        return (
            f"SearchResult({self.fitness_name} loss {self.loss[0]:.4g} in the {self.basis} basis, "
            f"after {self.n_evaluations:,} evaluations{self.subsample}; stopped {self.stopped})"
            f"\n{self.match!r}"
        )
