"""Plots of one matching, and of the search that found it."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitness import Covariates
from genmatch.presentation import drawing
from genmatch.presentation.drawing import BLUE, GREY, VERMILION, literal
from genmatch_core.arrays import Floats
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LONGEST_LABEL = 40
MOST_STEPS = 300
AXIS_LABELS = {
    "smd": "absolute SMD",
    "ks": "KS statistic",
    "hellinger": "squared Hellinger distance",
}


def _rows(ax: "Axes | None", names: pd.Index) -> "Axes":
    """Axes with a labelled row for each name, the first on top."""
    ax = drawing.axes(ax, height=1.3 + 0.22 * len(names))
    labels = [
        name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…" for name in names
    ]
    ax.set_yticks(range(len(names)), [literal(label) for label in labels])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y", lw=0.3)
    return ax


def love_plot(balance: pd.DataFrame, measure: str, ax: "Axes | None") -> "Axes":
    require_choice("measure", measure, AXIS_LABELS)
    values = balance[[f"{measure}_before", measure]].abs()
    values = values.sort_values(f"{measure}_before", ascending=False)
    ax = _rows(ax, values.index)
    rows = range(len(values))
    ax.plot(
        values.iloc[:, 0], rows, "o", color=VERMILION, mfc="none", label="before", clip_on=False
    )
    ax.plot(values.iloc[:, 1], rows, "s", color=BLUE, ms=5, label="after", clip_on=False)
    if measure == "smd":
        ax.axvline(0.1, color=GREY, ls=":")
    ax.set_xlim(left=0)
    ax.set_xlabel(AXIS_LABELS[measure])
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def distribution_plot(
    covariates: Covariates, weights: Floats, name: Hashable, ax: "Axes | None"
) -> "Axes":
    require_choice("covariate", str(name), covariates.names)
    ax = drawing.axes(ax)
    position = covariates.names.index(str(name))
    column, levels = covariates.values[:, position], covariates.levels[position]
    treated = covariates.treated
    shown = levels[
        np.linspace(0, len(levels) - 1, min(len(levels), MOST_STEPS)).round().astype(int)
    ]
    places = np.searchsorted(shown, column)
    margin = 0.04 * (np.ptp(shown) or 1)
    steps = np.concatenate([[shown[0] - margin], shown, [shown[-1] + margin]])
    for group, label, colour in ((treated, "treated", BLUE), (~treated, "controls", VERMILION)):
        for used, when, style in (
            (covariates.sample_weights, "before", ":"),
            (weights, "after", "-"),
        ):
            shares = np.cumsum(np.bincount(places, used * group, len(shown))) / (used @ group)
            width = 2.4 if label == "treated" and when == "after" else 1.2
            ax.step(
                steps,
                [0, *shares, 1],
                style,
                where="post",
                color=colour,
                lw=width,
                label=f"{label}, {when}",
            )
    ax.set(xlabel=literal(name), ylabel="cumulative share")
    ax.legend(frameon=False, fontsize="small")
    return ax


def weights_plot(weights: pd.Series | pd.DataFrame, ax: "Axes | None") -> "Axes":
    is_matrix = isinstance(weights, pd.DataFrame)
    shown = pd.Series(np.diag(weights), weights.index) if is_matrix else weights
    shown = shown.sort_values(ascending=False)
    ax = _rows(ax, shown.index)
    ax.barh(range(len(shown)), shown, color=BLUE, height=0.6)
    ax.set_xlabel(f"{'diagonal of the weight matrix' if is_matrix else 'metric weight'} (mean 1)")
    return ax


def history_plot(history: pd.DataFrame, name: str, ax: "Axes | None") -> "Axes":
    ax = drawing.axes(ax, height=3.2)
    for (basis, own), (colour, marker, dashes) in zip(
        history.groupby("basis"), drawing.styles(), strict=False
    ):
        ax.step(
            own["n_evaluations"], own["basis_loss"], where="post", label=basis,
            color=colour, ls=dashes, marker=marker, markevery=[-1], ms=4,
        )  # fmt: skip
    if (history["basis_loss"] > 0).all():
        ax.set_yscale("log")
    ax.set(xlabel="candidates evaluated", ylabel=f"best {literal(name)} loss")
    ax.legend(frameon=False)
    return ax
