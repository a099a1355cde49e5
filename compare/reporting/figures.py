"""The report's own figures."""

import textwrap
from collections.abc import Mapping
from math import ceil
from typing import TYPE_CHECKING

from compare.plots import plot_score
from compare.reporting import words
from compare.scoring import Score
from genmatch import Match, Survival
from genmatch.toolkit.presentation import literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The characters that fit under one of two panels.
PANEL_LINE = 24


def n_rows(names: list[str]) -> int:
    return ceil(len(names) / 2)


def distributions(matched: Match, names: list[str], figure: "Figure") -> None:
    for position, name in enumerate(names):
        ax = matched.plot_distribution(name, figure.add_subplot(n_rows(names), 2, position + 1))
        ax.legend([], []).remove()
        ax.locator_params("x", nbins=3)
        # Unescaped first, so that no line ends between a dollar sign and its backslash.
        lines = textwrap.wrap(ax.get_xlabel().replace(r"\$", "$"), PANEL_LINE)
        ax.set(xlabel="\n".join(map(literal, lines)), ylabel="", yticks=[0, 0.5, 1])
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )


def survival(lives: Survival, labels: Mapping[str, str], figure: "Figure") -> None:
    time, event = (
        literal(words.shown_name(name, labels)) for name in (lives.time, lives.hazard_ratio.outcome)
    )
    ax = lives.plot(figure.subplots())
    ax.set(xlabel=time, ylabel=f"{ax.get_ylabel().partition(' (')[0]} ({event})")


def on_frontier(score: Score, start: Match | None, figure: "Figure") -> None:
    ax = plot_score(score, figure.subplots(), {}, start=start)
    ax.set_ylabel(literal(words.measure_name(score.measure)))
