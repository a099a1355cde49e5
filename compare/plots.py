"""Plots that set matchings beside each other and beside the frontier."""

from typing import TYPE_CHECKING, Any

import numpy as np

import frontier
from frontier.measures import PER_COVARIATE, STATISTICS_BEHIND
from frontier.plots import size_axis
from genmatch.presentation import drawing
from genmatch_core.errors import OptionError
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from compare.comparison import Comparison
    from compare.scoring import Score


def plot_score(score: "Score", ax: Any, time_limit: float) -> Any:
    ax = score.curve(time_limit=time_limit).plot(ax)
    ax.plot([score.size] * 2, [score.upper, score.value], color=drawing.VERMILION, lw=1)
    ax.plot(score.size, score.value, "D", color=drawing.VERMILION, label="this matching", zorder=3)
    ax.legend(frameon=False)
    return ax


def plot_solutions(comparison: "Comparison", measure: str, ax: Any, time_limit: float) -> Any:
    require_choice("measure with a frontier", measure, PER_COVARIATE)
    rows, matched = (
        comparison.table.query("measure == @measure"),
        next(iter(comparison.matches.values())),
    )
    if matched.requested_estimand == "ATE":
        raise OptionError("ATE reweights both groups, so these measures have no frontier for it.")
    sizes = rows["effective_size"]
    n_available = int((~matched.sample.to_balance(matched.requested_estimand).focal).sum())
    curve = frontier.compute(
        matched.sample,
        measure,
        estimand=matched.requested_estimand,
        weighted=True,
        sizes=np.geomspace(max(sizes.min() * 0.8, 1), n_available, 12).clip(1, n_available),
        time_limit=time_limit,
    )
    ax = curve.plot(ax)
    handles, labels = ax.get_legend_handles_labels()
    styled = zip(rows.groupby("solution", sort=False), drawing.styles(), strict=False)
    for (name, own), (colour, marker, _) in styled:
        handles += ax.plot(
            own["effective_size"], own["value"], marker, color=colour, mfc="none", mew=1.4
        )
        labels.append(f"{name} (drops units)" if own["n_dropped"].any() else name)
    drawing.legend(ax, handles, labels)
    ax.set_yscale(
        "symlog", linthresh=rows["value"][rows["value"] > 0].min() if rows["value"].any() else 1
    )
    ax.set_ylim(bottom=0)
    return size_axis(ax, curve)


def plot_heatmap(comparison: "Comparison", ax: Any) -> Any:
    values = comparison.summary[comparison.table["measure"].unique()]
    goodness = values.apply(lambda column: column.rank(ascending=column.name in STATISTICS_BEHIND))
    ax = drawing.axes(ax, 1.5 + 0.9 * values.shape[1], 1.5 + 0.35 * len(values))
    ax.imshow(goodness, cmap="Blues", aspect="auto", vmin=0.5, vmax=len(values) + 0.5)
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        colour = "white" if goodness.iat[row, column] > 0.6 * len(values) else "black"
        text = "" if np.isnan(value) else f"{value:.3g}"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    ax.set_xticks(
        range(values.shape[1]), map(drawing.literal, values.columns), rotation=30, ha="right"
    )
    ax.set_yticks(range(len(values)), map(drawing.literal, values.index))
    ax.set(xlabel="judged on (darker is better; median over seeds)", ylabel="optimised for")
    return ax


def plot_estimates(comparison: "Comparison", ax: Any) -> Any:
    if comparison.outcome is None:
        raise OptionError("There are no estimates to draw. Pass outcome= to compare.measures.")
    solutions = comparison.table.drop_duplicates(["solution", "seed"]).groupby(
        "solution", sort=False
    )
    ax = drawing.axes(ax, height=1.2 + 0.4 * len(solutions))
    for position, (_, own) in enumerate(solutions):
        heights = position + np.linspace(-0.4, 0.4, len(own) + 2)[1:-1]
        colour = drawing.GREY if own["seed"].isna().all() else drawing.BLUE
        ax.hlines(heights, own["ci_lower"], own["ci_upper"], color=colour, lw=1)
        ax.plot(own["estimate"], heights, "o", color=colour, ms=4)
    ax.axvline(0, color="black", lw=0.6)
    ax.set_yticks(range(len(solutions)), [drawing.literal(name) for name, _ in solutions])
    ax.yaxis.set_inverted(True)
    ax.set_xlabel(
        f"effect on {drawing.literal(comparison.outcome)}, with 95% intervals; a line per seed"
    )
    return ax
