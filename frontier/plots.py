"""Plots of a frontier. Sizes fall from left to right, as units are pruned."""

from typing import TYPE_CHECKING

import pandas as pd

from genmatch.presentation import drawing
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from frontier.curve import Curve, Sizes

MOST_MARKED = 40


def plot_frontier(curve: "Curve", ax: "Axes | None") -> "Axes":
    ax, table = drawing.axes(ax), curve.table
    marker = "o" if len(table) <= MOST_MARKED else ""
    ax.plot(
        table.index, table["upper"], color=drawing.BLUE, marker=marker, ms=4, label="best sample"
    )
    if not table["exact"].all():
        ax.plot(table.index, table["lower"], color=drawing.GREY, ls=":", label="proven lower bound")
        ax.fill_between(
            table.index, table["lower"], table["upper"], color=drawing.BLUE, alpha=0.15, lw=0
        )
        ax.legend(frameon=False)
    ax.set_ylabel(curve.measure)
    return size_axis(ax, curve)


def plot_means(curve: "Curve", ax: "Axes | None", group: str | None, sizes: "Sizes") -> "Axes":
    group = group or ("treated" if curve.estimand in ("FSATT", "SATC") else "controls")
    require_choice("group", group, ("treated", "controls"))
    sample = curve.sample
    covariates = sample.to_balance("ATT" if curve.estimand.endswith("T") else "ATC")
    focal = covariates.focal
    reference = sample.weights[focal] @ covariates.values[focal] / sample.weights[focal].sum()
    table = (curve.means(sizes)[group] - reference) / covariates.focal_sd
    ax = drawing.axes(ax)
    ax.axhline(0, color="black", lw=0.6)
    lines = []
    for name, (colour, marker, dashes) in zip(table, drawing.styles(), strict=False):
        lines += ax.plot(
            table.index, table[name], color=colour, marker=marker, ls=dashes, ms=4, markevery=0.15
        )
    drawing.legend(ax, lines, list(table.columns))
    whole = "treated" if curve.estimand.endswith("T") else "controls"
    ax.set_ylabel(f"mean of the kept {group},\nin SDs from that of all the {whole}")
    return size_axis(ax, curve)


def plot_effects(
    curve: "Curve", effects: pd.DataFrame, outcome: object, ax: "Axes | None"
) -> "Axes":
    ax, sizes = drawing.axes(ax), effects.index
    band = effects["model_lower"], effects["model_upper"]
    ax.fill_between(sizes, *band, color=drawing.ORANGE, alpha=0.35, lw=0, label="model dependence")
    ax.plot(sizes, effects["estimate"], color=drawing.BLUE, label="estimate")
    ax.plot(sizes, effects["ci_lower"], color=drawing.BLUE, ls=":", label="confidence interval")
    ax.plot(sizes, effects["ci_upper"], color=drawing.BLUE, ls=":")
    ax.axhline(0, color="black", lw=0.6)
    ax.set_ylabel(f"{curve.estimand} on {drawing.literal(outcome)}")
    ax.legend(frameon=False)
    return size_axis(ax, curve)


def size_axis(ax: "Axes", curve: "Curve") -> "Axes":
    sizes = curve.table.index
    if sizes[-1] > 2_000 and sizes[-1] > 30 * sizes[0]:
        ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    ax.set_xlabel(curve.size_definition)
    return ax
