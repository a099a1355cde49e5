"""Plots of a matching, of the search that found it, and of survival curves."""

import textwrap
from collections.abc import Callable, Hashable, Iterator, Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from fitness import Covariates
from genmatch.data.labels import labelled
from genmatch.presentation.drawing import BLUE, GREY, VERMILION, Axes, axes, legend, literal, styles
from genmatch_core.arrays import Flags, Floats
from genmatch_core.options import require_choice

LONGEST_LABEL = 40
# The characters that fit under one of two panels.
PANEL_LINE = 24
MOST_STEPS = 300
N_BINS = 30
STAGES = ("before", "after")
AXIS_LABELS = {
    "smd": "absolute SMD",
    "ks": "KS statistic",
    "hellinger": "squared Hellinger distance",
}
GROUP_NAMES = {"treated": "Treated", "control": "Controls"}
CURVE_AXES = {
    "survival": ("Share without the event", "lower left"),
    "incidence": ("Cumulative incidence", "upper left"),
}
MOST_CURVE_STEPS = 2000
# The numbers at risk, in points beneath the axes.
TABLE_TOP, ROW_HEIGHT = 44, 13


def _shortened(label: str) -> str:
    """Without its middle, since a level comes last."""
    half = LONGEST_LABEL // 2
    return literal(label if len(label) <= LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}")


def _rows(ax: "Axes | None", names: pd.Index, labels: Mapping[str, str]) -> "Axes":
    """Axes with a labelled row for each name, the first on top."""
    ax = axes(ax, height=1.3 + 0.22 * len(names))
    ax.set_yticks(range(len(names)), list(map(_shortened, labelled(names, labels).values())))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y", lw=0.3)
    return ax


def love_plot(
    balance: pd.DataFrame, measure: str, labels: Mapping[str, str], ax: "Axes | None"
) -> "Axes":
    """Of two groups, or of arms if the table has a level for them."""
    require_choice("measure", measure, AXIS_LABELS)
    values = balance[[f"{measure}_before", measure]].abs()
    names = values.iloc[:, 0].groupby(level=-1, sort=False).max().sort_values(ascending=False).index
    ax, rows = _rows(ax, names, labels), np.arange(len(names))
    if values.index.nlevels == 1:
        before, after = values.loc[names].to_numpy().T
        ax.plot(before, rows, "o", color=VERMILION, mfc="none", label="before", clip_on=False)
        ax.plot(after, rows, "s", color=BLUE, ms=5, label="after", clip_on=False)
        ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    else:
        arms, lines = values.index.unique("arm"), []
        shifts = np.linspace(-0.4, 0.4, len(arms) + 2)[1:-1]
        for arm, shift, (colour, marker, _) in zip(arms, shifts, styles(), strict=False):
            for x, fill in zip(values.xs(arm).loc[names].values.T, ("none", colour), strict=True):
                lines += ax.plot(x, rows + shift, marker, c=colour, mfc=fill, ms=5, clip_on=False)
        legend(ax, lines, [f"{arm}, {when}" for arm in arms for when in STAGES])
    if measure == "smd":
        ax.axvline(0.1, color=GREY, ls=":")
    ax.set_xlim(left=0)
    ax.set_xlabel(AXIS_LABELS[measure])
    return ax


def _groups(
    treated: Flags, before: Floats, after: Floats
) -> Iterator[tuple[Floats, bool, bool, dict[str, Any]]]:
    """Each group's shares at each stage, whether it is the treated, whether after, and its style."""
    for is_treated, noun, colour in ((True, "treated", BLUE), (False, "controls", VERMILION)):
        for weights, when in zip((before, after), STAGES, strict=True):
            weights = weights * (treated == is_treated)
            style = {"color": colour, "label": f"{noun}, {when}"}
            yield weights / weights.sum(), is_treated, when == "after", style


def distribution_plot(
    covariates: Covariates,
    weights: Floats,
    name: Hashable,
    labels: Mapping[str, str],
    ax: "Axes | None",
) -> "Axes":
    require_choice("covariate", str(name), covariates.names)
    ax = axes(ax)
    position = covariates.names.index(str(name))
    column, levels = covariates.values[:, position], covariates.levels[position]
    groups = _groups(covariates.treated, covariates.sample_weights, weights)
    ax.set_xlabel(_shortened(labelled(covariates.names, labels)[str(name)]))
    if np.isin(levels, (0, 1)).all():
        for shares, is_treated, is_after, style in groups:
            place, dashes = is_after + (-0.19 if is_treated else 0.19), "-" if is_after else ":"
            outline = {"edgecolor": style["color"], "ls": dashes, "lw": 1.2}
            ax.bar(place, shares @ column, 0.34, fill=is_after, **outline, **style)
        ax.set_xticks([0, 1], STAGES)
        ax.set_ylabel("share")
        ax.margins(y=0.25)
        ax.legend(frameon=False, fontsize="small", ncols=2, loc="upper center")
        return ax
    positions = np.linspace(0, len(levels) - 1, min(len(levels), MOST_STEPS))
    shown = levels[positions.round().astype(int)]
    places = np.searchsorted(shown, column)
    margin = 0.04 * (np.ptp(shown) or 1)
    steps = np.concatenate([[shown[0] - margin], shown, [shown[-1] + margin]])
    for shares, is_treated, is_after, style in groups:
        heights = [0, *np.cumsum(np.bincount(places, shares, len(shown))), 1]
        width = 2.4 if is_treated and is_after else 1.2
        ax.step(steps, heights, "-" if is_after else ":", where="post", lw=width, **style)
    ax.set_ylabel("cumulative share")
    ax.legend(frameon=False, fontsize="small")
    return ax


def distributions_plot(draw: Callable[[str, "Axes"], "Axes"], names: list[str], ax: "Axes") -> None:
    """Panels that take the place of the axes, two to a row, under one legend."""
    figure = ax.figure
    ax.remove()
    for position, name in enumerate(names, 1):
        ax = draw(name, figure.add_subplot(ceil(len(names) / 2), 2, position))
        ax.legend([], []).remove()
        ax.locator_params("x", nbins=3)
        # Unescaped first, so that no line ends between a dollar sign and its backslash.
        lines = textwrap.wrap(ax.get_xlabel().replace(r"\$", "$"), PANEL_LINE)
        ax.set(xlabel="\n".join(map(literal, lines)), ylabel="", yticks=[0, 0.5, 1])
    handles, labels = ax.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=2, frameon=False)


def overlap_plot(
    scores: Floats | None, treated: Flags, before: Floats, after: Floats, ax: "Axes | None"
) -> "Axes":
    """Mirrored histograms. No scores means that the groups separate perfectly."""
    ax = axes(ax)
    if scores is None:
        scores = treated.astype(np.float64)
        ax.text(
            0.5, 0.75, "No overlap: the covariates separate\nthe two groups perfectly.",
            transform=ax.transAxes, ha="center",
        )  # fmt: skip
    margin = 0.0 if np.ptp(scores) > 1e-9 else 0.01
    edges = np.linspace(scores.min() - margin, scores.max() + margin, N_BINS + 1)
    for shares, is_treated, is_after, style in _groups(treated, before, after):
        heights = np.histogram(scores, edges, weights=shares if is_treated else -shares)[0]
        style |= {"fill": True, "alpha": 0.4, "lw": 0} if is_after else {"lw": 1.2}
        ax.stairs(heights, edges, **style)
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
    ax = axes(ax, height=3.2)
    styled = zip(history.groupby("basis"), styles(), strict=False)
    for (basis, own), (colour, marker, dashes) in styled:
        ax.step(
            own["n_evaluations"], own["basis_loss"], where="post", label=basis,
            color=colour, ls=dashes, marker=marker, markevery=[-1], ms=4,
        )  # fmt: skip
    if (history["basis_loss"] > 0).all():
        ax.set_yscale("log")
    ax.set(xlabel="candidates evaluated", ylabel=f"best {literal(name)} loss")
    ax.legend(frameon=False)
    return ax


def survival_plot(
    curves: pd.DataFrame, time: Hashable, event: Hashable, horizon: float, ax: "Axes | None"
) -> "Axes":
    """Survival curves, above their numbers at risk."""
    groups = list(curves.index.unique("group"))
    names = list(GROUP_NAMES.values()) if groups == list(GROUP_NAMES) else groups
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
        steps = np.unique(np.linspace(0, len(curve) - 1, MOST_CURVE_STEPS).round().astype(int))
        drawn = curve.iloc[steps]
        ax.step(drawn.index, drawn[shown], dashes, where="post", color=colour, label=label)
        band = drawn["low"], drawn["high"]
        ax.fill_between(drawn.index, *band, step="post", color=colour, alpha=0.15, lw=0)
        write(label, 0, row, colour, -22)
        at_risk = curve["at_risk"].reindex(ticks, method="bfill").fillna(0)
        for tick, count in at_risk.items():
            write(f"{count:,.0f}", tick, row, colour)
    ax.axvline(horizon, color=GREY, linestyle=":", linewidth=1, label="Horizon")
    title, corner = CURVE_AXES[shown]
    ax.set(xlabel=literal(time), ylabel=f"{title} ({literal(event)})")
    place = "best" if len(curves) < MOST_CURVE_STEPS else corner
    legend(ax, ax.lines[-len(groups) - 1 :], [*names, "Horizon"], loc=place)
    return ax
