"""Plots of a frontier. Sizes fall from left to right, as units are pruned."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from fitness.toolkit import Estimand
from genmatch.toolkit.presentation import Axes, drawing
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from frontier.curve import Curve, Sizes

MOST_MARKED = 40
# Sizes that are nearer than the axis over this are joined, as no eye can part them.
RESOLUTION = 1_000


def plot_frontier(curve: "Curve", ax: "Axes | None", never_falls: bool) -> "Axes":
    """Between solved sizes, only what the bounds prove is drawn.

    A curve that never falls lies between two staircases, or is dense enough for a line.
    Of any other, nothing is known there.
    """
    ax, table = drawing.axes(ax), curve.table
    sizes, lower, upper = table.index.to_numpy(float), table["lower"], table["upper"]
    if never_falls and len(sizes) > MOST_MARKED:
        ax.plot(sizes, upper, color=drawing.BLUE, label="best sample")
        ax.fill_between(sizes, lower, upper, color=drawing.BLUE, alpha=0.2, label="proven range")
    elif never_falls:
        floor, ceiling = lower.cummax().to_numpy(), upper[::-1].cummin()[::-1].to_numpy()
        edges = sizes.repeat(2)[1:-1]
        band = floor.repeat(2)[:-2], ceiling.repeat(2)[2:]
        ax.plot(sizes, upper, "o", color=drawing.BLUE, ms=4, label="best sample")
        ax.fill_between(edges, *band, color=drawing.BLUE, alpha=0.2, label="proven range")
    else:
        is_apart = np.diff(sizes) > np.maximum(1, sizes[-1] / RESOLUTION)
        breaks = np.flatnonzero(is_apart) + 1
        is_alone = np.append(True, is_apart) & np.append(is_apart, True)
        marked = np.insert(is_alone | (len(sizes) <= MOST_MARKED), breaks, False)
        line = (np.insert(np.asarray(part), breaks, np.nan) for part in (sizes, upper))
        ax.plot(
            *line, "o-", color=drawing.BLUE, markevery=marked.tolist(), ms=4, label="best sample"
        )
        if len(wide := table[~table["exact"]]):
            ax.vlines(
                wide.index, wide["lower"], wide["upper"], color=drawing.GREY, label="proven range"
            )
    if never_falls or not table["exact"].all():
        ax.legend(frameon=False)
    ax.set_ylabel(curve.measure)
    return size_axis(ax, curve)


def plot_means(curve: "Curve", ax: "Axes | None", group: str | None, sizes: "Sizes") -> "Axes":
    group = group or ("treated" if curve.estimand in ("FSATT", "SATC") else "controls")
    require_choice("group", group, ("treated", "controls"))
    sample = curve.sample
    covariates = sample.to_balance(cast(Estimand, curve.estimand[-3:]))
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
    whole = {"T": "treated", "C": "controls", "E": "units"}[curve.estimand[-1]]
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
