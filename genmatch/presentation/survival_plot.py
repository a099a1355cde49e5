"""Survival curves, above their numbers at risk."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genmatch.presentation.drawing import GREY, axes, legend, literal, styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAMES = {"treated": "Treated", "control": "Controls"}
AXES = {
    "survival": ("Share without the event", "lower left"),
    "incidence": ("Cumulative incidence", "upper left"),
}
MOST_STEPS = 2000
# In points beneath the axes.
TABLE_TOP, ROW_HEIGHT = 44, 13


def survival_plot(
    curves: pd.DataFrame, time: Hashable, event: Hashable, horizon: float, ax: "Axes | None"
) -> "Axes":
    groups = list(curves.index.unique("group"))
    names = list(NAMES.values()) if groups == list(NAMES) else groups
    ax = axes(ax, height=4.2 + 0.2 * len(groups))
    shown = curves.columns[0]
    end = curves.index.get_level_values("time").max()
    ax.set_xlim(0, end)
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= end]

    def write(text: str, x: float, row: int, colour: str, shift: float = 0) -> None:
        ax.annotate(
            text, (x, 0), (shift, -TABLE_TOP - row * ROW_HEIGHT), ax.get_xaxis_transform(),
            "offset points", annotation_clip=False, color=colour, fontsize="small",
            ha="right" if shift else "center",
        )  # fmt: skip

    write("At risk", 0, 0, GREY, -22)
    for row, (group, (colour, _, dashes)) in enumerate(zip(groups, styles(), strict=False), 1):
        curve, label = curves.xs(group), literal(names[row - 1])
        steps = np.unique(np.linspace(0, len(curve) - 1, MOST_STEPS).round().astype(int))
        drawn = curve.iloc[steps]
        ax.step(drawn.index, drawn[shown], dashes, where="post", color=colour, label=label)
        ax.fill_between(
            drawn.index, drawn["low"], drawn["high"], step="post", color=colour, alpha=0.15, lw=0
        )
        write(label, 0, row, colour, -22)
        at_risk = curve["at_risk"].reindex(ticks, method="bfill").fillna(0)
        for tick, count in at_risk.items():
            write(f"{count:,.0f}", tick, row, colour)
    ax.axvline(horizon, color=GREY, linestyle=":", linewidth=1, label="Horizon")
    title, corner = AXES[shown]
    ax.set(xlabel=literal(time), ylabel=f"{title} ({literal(event)})")
    place = "best" if len(curves) < MOST_STEPS else corner
    legend(ax, ax.lines[-len(groups) - 1 :], [*names, "Horizon"], loc=place)
    return ax
