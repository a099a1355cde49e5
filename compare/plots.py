"""Plots that set matchings beside each other and beside the frontier."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from fitness import MEASURES
from frontier import Curve
from frontier.toolkit import PER_COVARIATE, Form, FrontierProblem, is_p_value, resolve, size_axis
from genmatch.toolkit.designs import Matched, as_match
from genmatch.toolkit.presentation import drawing, significant
from genmatch_core.budgets import Budget
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from compare.comparison import Comparison
    from compare.scoring import Score

WORK_PER_SIZE = 0.3
# A comparison that is drawn both alone and in its report solves its frontier once.
_CURVES: "WeakKeyDictionary[Comparison, dict[tuple[str, float | None], Curve]]"
_CURVES = WeakKeyDictionary()


def mark_score(score: "Score", ax: "Axes", beside: Mapping[str, Matched]) -> "Axes":
    """Add the matchings to axes that show their frontier."""
    ax.plot([score.size] * 2, [score.upper, score.value], color=drawing.VERMILION, lw=1)
    ax.plot(score.size, score.value, "D", color=drawing.VERMILION, label="this matching", zorder=3)
    family = score.problem.family
    for (label, other), marker in zip(beside.items(), cycle("s^v"), strict=False):
        matched = as_match(other)
        if not matched.sample.ids.equals(family.scope.sample.ids):
            raise OptionError(Option("beside"), f" holds {label!r}, a matching of another sample.")
        place = family.size_of(matched), family.value(matched)
        ax.plot(*place, marker, color=drawing.GREY, label=drawing.literal(label), zorder=3)
    ax.legend(frameon=False)
    return ax


def plot_solutions(
    comparison: "Comparison", measure: str, ax: "Axes | None", time_limit: float | None
) -> "Axes":
    require_choice("measure", measure, PER_COVARIATE)
    rows = comparison.table.query("measure == @measure")
    matched = next(iter(comparison.matches.values()))
    budget = Budget.of(time_limit, WORK_PER_SIZE)
    problem = FrontierProblem.of(
        matched.sample, resolve(measure), matched.requested_estimand, Form.WEIGHTS, trim=False
    )
    family = problem.family
    smallest = np.clip(rows["effective_size"].min() * 0.8, family.sizes[0], family.largest)
    around = (
        np.geomspace(smallest, family.largest, 8).round().clip(family.sizes[0], family.sizes[-1])
    )
    curves = _CURVES.setdefault(comparison, {})
    if (measure, time_limit) not in curves:
        curves[measure, time_limit] = Curve(
            problem, None, time_limit, budget, around.tolist(), most_added=4
        )
    curve = curves[measure, time_limit]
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


def plot_heatmap(comparison: "Comparison", ax: "Axes | None") -> "Axes":
    values = comparison.summary[comparison.table["measure"].unique()]
    p_values = [name for name, fitness in MEASURES.items() if is_p_value(fitness)]
    goodness = values.apply(lambda column: column.rank(ascending=column.name in p_values))
    ax = drawing.axes(ax, 1.5 + 0.9 * values.shape[1], 1.5 + 0.35 * len(values))
    ax.imshow(goodness, cmap="Blues", aspect="auto", vmin=0.5, vmax=len(values) + 0.5)
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        colour = "white" if goodness.iat[row, column] > 0.6 * len(values) else "black"
        text = "" if np.isnan(value) else "<0.0001" if 0 < value < 1e-4 else significant(value, 3)
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    ax.set_xticks(
        range(values.shape[1]), map(drawing.literal, values.columns), rotation=30, ha="right"
    )
    ax.set_yticks(range(len(values)), map(drawing.literal, values.index))
    ax.set(xlabel="judged on (darker is better; median over seeds)", ylabel="optimised for")
    return ax


def plot_estimates(comparison: "Comparison", ax: "Axes | None") -> "Axes":
    if comparison.outcome is None:
        raise OptionError(
            "There are no estimates to draw. Compare again with ", Option("outcome"), "."
        )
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
