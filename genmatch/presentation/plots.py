"""Plots of one matching, and of the search that found it."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitness import Covariates
from genmatch.data.labels import labelled
from genmatch.presentation import drawing
from genmatch.presentation.drawing import BLUE, GREY, VERMILION, literal
from genmatch_core.arrays import Flags, Floats
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LONGEST_LABEL = 40
MOST_STEPS = 300
N_BINS = 30
AXIS_LABELS = {
    "smd": "absolute SMD",
    "ks": "KS statistic",
    "hellinger": "squared Hellinger distance",
}


def _shortened(label: str) -> str:
    """Without its middle, since a level comes last."""
    half = LONGEST_LABEL // 2
    return literal(label if len(label) <= LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}")


def _rows(ax: "Axes | None", names: pd.Index, labels: Mapping[str, str]) -> "Axes":
    """Axes with a labelled row for each name, the first on top."""
    ax = drawing.axes(ax, height=1.3 + 0.22 * len(names))
    ax.set_yticks(range(len(names)), list(map(_shortened, labelled(names, labels).values())))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y", lw=0.3)
    return ax


def love_plot(
    balance: pd.DataFrame, measure: str, labels: Mapping[str, str], ax: "Axes | None"
) -> "Axes":
    require_choice("measure", measure, AXIS_LABELS)
    values = balance[[f"{measure}_before", measure]].abs()
    values = values.sort_values(f"{measure}_before", ascending=False)
    ax = _rows(ax, values.index, labels)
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
    covariates: Covariates,
    weights: Floats,
    name: Hashable,
    labels: Mapping[str, str],
    ax: "Axes | None",
) -> "Axes":
    require_choice("covariate", str(name), covariates.names)
    ax = drawing.axes(ax)
    position = covariates.names.index(str(name))
    column, levels = covariates.values[:, position], covariates.levels[position]
    treated = covariates.treated
    ax.set_xlabel(_shortened(labelled(covariates.names, labels)[str(name)]))
    if np.isin(levels, (0, 1)).all():
        return _share_bars(column, covariates, weights, ax)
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
    ax.set_ylabel("cumulative share")
    ax.legend(frameon=False, fontsize="small")
    return ax


def _share_bars(column: Floats, covariates: Covariates, weights: Floats, ax: "Axes") -> "Axes":
    treated = covariates.treated
    for group, label, colour, shift in (
        (treated, "treated", BLUE, -0.19),
        (~treated, "controls", VERMILION, 0.19),
    ):
        for place, (used, when) in enumerate(
            ((covariates.sample_weights, "before"), (weights, "after"))
        ):
            ax.bar(
                place + shift, np.average(column, weights=used * group), 0.34, color=colour,
                edgecolor=colour, fill=when == "after", ls="-" if when == "after" else ":",
                lw=1.2, label=f"{label}, {when}",
            )  # fmt: skip
    ax.set_xticks([0, 1], ["before", "after"])
    ax.set_ylabel("share")
    ax.margins(y=0.25)
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="upper center")
    return ax


def overlap_plot(
    scores: Floats | None, treated: Flags, before: Floats, after: Floats, ax: "Axes | None"
) -> "Axes":
    """Mirrored histograms. No scores means that the groups separate perfectly."""
    ax = drawing.axes(ax)
    if scores is None:
        scores = treated.astype(np.float64)
        ax.text(
            0.5, 0.75, "No overlap: the covariates separate\nthe two groups perfectly.",
            transform=ax.transAxes, ha="center",
        )  # fmt: skip
    margin = 0.0 if np.ptp(scores) > 1e-9 else 0.01
    edges = np.linspace(scores.min() - margin, scores.max() + margin, N_BINS + 1)
    for group, label, colour, sign in (
        (treated, "treated", BLUE, 1),
        (~treated, "controls", VERMILION, -1),
    ):
        for weights, when in ((before, "before"), (after, "after")):
            shares = np.histogram(scores, edges, weights=weights * group)[0] / (weights @ group)
            is_after = when == "after"
            ax.stairs(
                sign * shares, edges, fill=is_after, color=colour, alpha=0.4 if is_after else 1,
                lw=0 if is_after else 1.2, label=f"{label}, {when}",
            )  # fmt: skip
    low = max(scores[treated].min(), scores[~treated].min())
    high = min(scores[treated].max(), scores[~treated].max())
    if low <= high:
        ax.axvline(low, color=GREY, ls=":", label="range of both groups")
        ax.axvline(high, color=GREY, ls=":")
    ax.axhline(0, color=GREY, lw=0.6)
    ax.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.3g}")
    ax.set(xlabel="propensity score", ylabel="share of the group")
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def weights_plot(
    weights: pd.Series | pd.DataFrame, labels: Mapping[str, str], ax: "Axes | None"
) -> "Axes":
    is_matrix = isinstance(weights, pd.DataFrame)
    shown = pd.Series(np.diag(weights), weights.index) if is_matrix else weights
    shown = shown.sort_values(ascending=False)
    ax = _rows(ax, shown.index, labels)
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
