"""The report's own figures."""

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from compare.analysis import Analysis
from compare.plots import mark_score
from compare.reporting import words
from compare.scoring import Score
from genmatch import Match
from genmatch.presentation.drawing import literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FRONTIER_WORK = 2.0
N_RISING = 6


def n_rows(names: list[str]) -> int:
    return ceil(len(names) / 2)


def distributions(matched: Match, names: list[str], figure: "Figure") -> None:
    for position, name in enumerate(names):
        ax = matched.plot_distribution(name, figure.add_subplot(n_rows(names), 2, position + 1))
        ax.legend([], []).remove()
        ax.locator_params("x", nbins=3)
        ax.set(ylabel="", yticks=[0, 0.5, 1])
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )


def frontier(analysis: Analysis, figure: "Figure") -> None:
    score = analysis.scores[0]
    beside = {"before refining": analysis.start} if analysis.start else {}
    curve = replace(score, work=FRONTIER_WORK).curve(_sizes_to_draw(score))
    ax = mark_score(score, curve.plot(figure.subplots()), beside)
    ax.set_ylabel(literal(words.measure_name(score.measure)))


def _sizes_to_draw(score: Score) -> list[float] | None:
    """The matching's own, and a few where the frontier rises above it; or all, if they are cheap."""
    family = score.problem.family
    if len(family.sweep()[0]):
        return None
    rising = np.geomspace(score.larger_size, family.largest, N_RISING)
    shares = np.minimum(np.append(rising, score.size / 2) / family.largest, 1)
    return [score.size, *map(family.size_at, shares.tolist())]
