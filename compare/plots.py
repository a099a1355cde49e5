"""Plots that set matchings beside each other and beside the frontier."""

import warnings
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from compare.methods import baseline
from fitness import MEASURES
from frontier import Curve
from frontier.toolkit import PER_COVARIATE, Form, FrontierProblem, is_p_value, resolve
from genmatch import Match
from genmatch.toolkit.designs import Matched, as_match, unrefined
from genmatch.toolkit.presentation import Axes, drawing, significant
from genmatch_core.arrays import Floats
from genmatch_core.budgets import Budget
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice

if TYPE_CHECKING:
    from compare.comparison import Comparison
    from compare.scoring import Score

WORK_PER_SIZE = 0.3
# A figure reaches this factor beyond the matchings in it.
MARGIN = 1.25
# A comparison that is drawn both alone and in its report solves its frontier once.
_CURVES: "WeakKeyDictionary[Comparison, dict[tuple[str, float | None], Curve]]"
_CURVES = WeakKeyDictionary()


def plot_score(
    score: "Score",
    ax: "Axes | None",
    beside: Mapping[str, Matched],
    time_limit: float | None = None,
    start: Match | None = None,
) -> "Axes":
    """The frontier near the matching, with the steps that led to it. `start` is its unrefined one."""
    family, steps = score.problem.family, _steps(score, start)
    others = {label: as_match(other) for label, other in beside.items()}
    for label, other in others.items():
        if not other.sample.ids.equals(family.scope.sample.ids):
            raise OptionError(Option("beside"), f" holds {label!r}, a matching of another sample.")
    shown = [*steps.values(), *others.values()]
    sizes, values = np.array([(family.size_of(one), family.value(one)) for one in shown]).T
    curve = score._curve(None, time_limit, sizes.min() / MARGIN)
    ax = curve.plot(ax)
    handles, labels = ax.get_legend_handles_labels()
    ax.plot(sizes[: len(steps)], values[: len(steps)], color=drawing.GREY, lw=0.8)
    ax.plot([score.size] * 2, [score.upper, score.value], ":", color=drawing.VERMILION, lw=1)
    for one, *place, marker in zip(shown, sizes, values, cycle("s^vPX"), strict=False):
        style = ("D", drawing.VERMILION) if one is score.matched else (marker, drawing.GREY)
        handles += ax.plot(*place, style[0], color=style[1], zorder=3, clip_on=False)
    drawing.legend(ax, handles, [*labels, *steps, *others])
    return _near(ax, curve, np.append(sizes, score.larger_size), values)


def _steps(score: "Score", start: Match | None) -> dict[str, Match]:
    """Plain matching, the search and the refinement, as far as this frontier holds them."""
    matched, problem, steps = score.matched, score.problem, {}
    is_searched = matched.design.origin.is_searched
    if matched.pairing is not None:
        if is_searched:
            with warnings.catch_warnings(action="ignore"):
                plain = baseline("mahalanobis", matched.sample, matched.design.options)
            steps["plain matching"] = plain
        if start := start or unrefined(matched):
            steps["after the search" if is_searched else "before refining"] = start
    steps["this matching"] = matched
    if refined := score.offers.get("refined"):
        steps["if refined"] = refined
    return {
        label: one
        for label, one in steps.items()
        if problem.family.takes_fractions or problem.measure.feasible_set(one)[1] is problem.form
    }


def _near(ax: "Axes", curve: Curve, sizes: Floats, values: Floats) -> "Axes":
    """Show only the region of some matchings. Roots keep small imbalances apart from 0."""
    solved = curve.table["upper"]
    right, left = sizes.min() / MARGIN, min(sizes.max() * MARGIN, solved.index[-1] * 1.02)
    top = max(values.max() * MARGIN, 2 * np.interp(sizes.max(), solved.index, solved)) or 1.0
    ax.set_yscale(
        "function", functions=(lambda y: np.sign(y) * np.abs(y) ** 0.5, lambda y: y * np.abs(y))
    )
    ax.set_yticks(sorted({float(f"{top * share**2:.1g}") for share in np.linspace(0, 0.85, 4)}))
    ax.yaxis.set_major_formatter("{x:g}")
    scale = "log" if left > 30 * right else "linear"
    ax.set(xscale=scale, xlim=(left, right), ylim=(-top / 2_000, top))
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
    sizes, values = rows[["effective_size", "value"]].to_numpy(float).T
    smallest = np.clip(sizes.min() / MARGIN, 1, problem.family.largest)
    curves = _CURVES.setdefault(comparison, {})
    if (measure, time_limit) not in curves:
        curves[measure, time_limit] = Curve(problem, None, time_limit, budget, [smallest])
    ax = (curve := curves[measure, time_limit]).plot(ax)
    handles, labels = ax.get_legend_handles_labels()
    styled = zip(rows.groupby("solution", sort=False), drawing.styles(), strict=False)
    for (name, own), (colour, marker, _) in styled:
        places = own["effective_size"], own["value"]
        handles += ax.plot(*places, marker, color=colour, mfc="none", mew=1.4)
        labels.append(f"{name} (drops units)" if own["n_dropped"].any() else name)
    drawing.legend(ax, handles, labels)
    return _near(ax, curve, sizes, values)


def plot_heatmap(comparison: "Comparison", ax: "Axes | None") -> "Axes":
    values = comparison.summary[comparison.table["measure"].unique()]
    p_values = [name for name, fitness in MEASURES.items() if is_p_value(fitness)]
    # Shades would rank p-values that all read alike.
    values = values.drop(columns=[name for name in p_values if (values[name] < 1e-4).all()])
    goodness = values.apply(lambda column: column.rank(ascending=column.name in p_values))
    ax = drawing.axes(ax, 1.5 + 0.9 * values.shape[1], 1.5 + 0.35 * len(values))
    ax.imshow(goodness, cmap="Blues", aspect="auto", vmin=0.5, vmax=len(values) + 0.5)
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        colour = "white" if goodness.iat[row, column] > 0.6 * len(values) else "black"
        text = "" if np.isnan(value) else "<0.0001" if 0 < value < 1e-4 else significant(value, 3)
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    headings = map(drawing.literal, values.columns)
    ax.set_xticks(range(values.shape[1]), headings, rotation=30, ha="right")
    ax.set_yticks(range(len(values)), map(drawing.literal, values.index))
    ax.set(xlabel="judged on (darker is better; median over seeds)", ylabel="optimised for")
    return ax


def plot_estimates(comparison: "Comparison", ax: "Axes | None") -> "Axes":
    if comparison.outcome is None:
        way_out = " Compare again with ", Option("outcome"), "."
        raise OptionError("There are no estimates to draw.", *way_out)
    runs = comparison.table.drop_duplicates(["solution", "seed"])
    solutions = runs.groupby("solution", sort=False)
    ax = drawing.axes(ax, height=1.2 + 0.4 * len(solutions))
    for position, (_, own) in enumerate(solutions):
        heights = position + np.linspace(-0.4, 0.4, len(own) + 2)[1:-1]
        colour = drawing.GREY if own["seed"].isna().all() else drawing.BLUE
        ax.hlines(heights, own["ci_lower"], own["ci_upper"], color=colour, lw=1)
        ax.plot(own["estimate"], heights, "o", color=colour, ms=4)
    ax.axvline(0, color="black", lw=0.6)
    ax.set_yticks(range(len(solutions)), [drawing.literal(name) for name, _ in solutions])
    ax.yaxis.set_inverted(True)
    outcome = drawing.literal(comparison.outcome)
    ax.set_xlabel(f"effect on {outcome}, with 95% intervals; a line per seed")
    return ax
