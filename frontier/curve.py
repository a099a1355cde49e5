"""`Curve`: a frontier's table, and the samples on it."""

import warnings
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from frontier import plots
from frontier.effects import effect_row
from frontier.family import Family, Form, Point
from frontier.problem import FrontierProblem, budget_for
from genmatch import Match, estimate
from genmatch.toolkit.analysis import (
    AllEstimateKeywords,
    Alternative,
    BiasAdjust,
    EstimateKeywords,
    rosenbaum_bounds,
)
from genmatch.toolkit.presentation import Axes, for_notebook
from genmatch_core.budgets import Budget
from genmatch_core.errors import MatchingWarning, Option, OptionError
from genmatch_core.options import as_list, forwards_to, require_count, strict
from genmatch_core.progress import showing

Sizes = float | Iterable[float] | None

MOST_SIZES_TO_DESCRIBE = 60
# Sizes added where a curve of subsets bends.
MOST_ADDED = 6
# A default curve's sizes share the work of so many, up to this much for each so many units.
SIZES_PER_CURVE, CURVE_WORK, UNITS_PER_CURVE_WORK = 12, 5.0, 20_000
# A straight line may miss the curve by this share of its whole rise.
MOST_ERROR = 0.01


class Curve:
    """The best balance at each size, as `frontier.compute` returns it.

    Parameters
    ----------
    problem
        The measure and the feasible set.
    sizes, time_limit
        As in `frontier.compute`.
    budget
        The work for each size, or what is left of the time limit for all of them.
    around
        Without `sizes`, those to start from instead of the usual grid.

    Attributes
    ----------
    measure
        What is minimised.
    estimand
        `"FSATT"` if treated units are pruned or were trimmed, otherwise `"SATT"`.
    size_definition
        What a size counts.
    cut_points
        For a binned measure, each covariate's cut points.

    Examples
    --------
    >>> import frontier, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> frontier.compute(sample, "ami").table.columns.tolist()
    ['lower', 'upper', 'exact']
    """

    def __init__(
        self,
        problem: FrontierProblem,
        sizes: Sizes,
        time_limit: float | None,
        budget: Budget,
        around: Iterable[float] | None = None,
    ) -> None:
        family, scope = problem.family, problem.family.scope
        self._problem, self._family, self._time_limit = problem, family, time_limit
        self.sample = scope.sample
        self.measure = problem.measure.label
        self.size_definition = family.size_definition
        self.notices = family.notices
        self.cut_points = family.cut_points
        whole, prunes_focal = scope.whole, problem.form.prunes_focal
        self.estimand = ("FS" if prunes_focal or whole.n_lost else "S") + scope.estimand
        if not prunes_focal and len(whole.reasons):
            self.notices += (
                f"{len(whole.reasons)} {scope.focal_noun} are left out, as outside the overlap "
                f"set, alone in a stratum or unmatched, so the estimand is {self.estimand}.",
            )
        if problem.ignores_own_weights and not problem.pair_rules:
            self.notices += (
                "The table is of weights that are chosen freely. Its samples count each unit's own "
                "sample weight too, and so their balance and size differ from it.",
            )

        self._work = None if budget.is_timed else budget.left
        self._points: dict[float, Point] = {}
        most_work = CURVE_WORK * max(1, len(self.sample) / UNITS_PER_CURVE_WORK)
        if sizes is None and not budget.is_timed:
            budget = budget_for(None, min(SIZES_PER_CURVE * budget.left, most_work))
        swept, lower, upper = family.sweep()
        self._swept = pd.DataFrame({"lower": lower, "upper": upper}, index=swept)
        if sizes is not None:
            wanted = sorted(set(self.spread_sizes(sizes)))
            self._swept = self._swept[self._swept.index.isin(wanted) & family.meet(lower, upper)]
            unsolved = [size for size in wanted if size not in self._swept.index]
            self._points = problem.solve_all(unsolved, budget)
            return
        unsolved = family.default_sizes().tolist() if around is None else sorted(set(around))
        if family.takes_fractions:
            self._swept = problem.trace(min(unsolved), budget)
            return
        seeks_knee = not len(swept) or problem.form is Form.UNITS
        self._points = problem.solve_in_turn(unsolved, budget.share(0.75 if seeks_knee else 1))
        for n_left in range(MOST_ADDED * seeks_knee, 0, -1):
            if not budget.left or (size := most_doubtful(self.table["upper"], family)) is None:
                break
            self._points[size] = problem.solve(size, budget.share(1 / n_left))

    @property
    def table(self) -> pd.DataFrame:
        """By size: a proven `lower` bound, the `upper` value of a sample, and whether they meet.

        A size that `match_at` solves later enters the table then.
        """
        table = self._swept
        if self._points:
            bounds = {size: (point.lower, point.upper) for size, point in self._points.items()}
            solved = pd.DataFrame.from_dict(bounds, "index", columns=["lower", "upper"])
            parts = [table.drop(solved.index, errors="ignore"), solved]
            table = pd.concat([part for part in parts if len(part)]).sort_index()
        exact = self._family.meet(table["lower"], table["upper"])
        return table.assign(exact=exact).rename_axis("size")

    @property
    def monotone(self) -> pd.DataFrame:
        """The paper's frontier: the rows whose sample is no worse than any larger one."""
        table = self.table
        return table[self._family.meet(table["upper"][::-1].cummin()[::-1], table["upper"])]

    @strict
    @showing("Computing the frontier")
    def match_at(self, size: float) -> Match:
        """The sample whose value is `upper`. A size that the table lacks is solved first.

        Of equally balanced weights it has the most even, and of subsets one with close controls.
        Other ties go by a fixed hash of the covariates, and then of the index labels. The order of
        the rows, and the other sizes that were solved, are irrelevant.

        Under sample weights, each chosen weight is then multiplied by w / E[w | covariates], as a
        match's is. The sample's balance and size then differ from the table's.
        """
        size = self._family.checked_size(size)
        if rules := self._problem.pair_rules:
            raise OptionError(
                "This frontier's samples would break the matching's ", Option(rules[0]),
                ". Take the score's best sample, which keeps it, or use frontier.compute.",
            )  # fmt: skip
        if self._family.takes_fractions and size in self._swept.index.difference(self._points):
            self._points[size] = self._problem.on_path(size)
        if size in self._points:
            return self._problem.for_population(self._points[size].match)
        point = self._problem.solve_all([size], budget_for(self._time_limit, self._work))[size]
        if size not in self._swept.index or not self._family.meet(*self._swept.loc[size]):
            self._points[size] = point
        return self._problem.for_population(point.match)

    @strict
    def spread_sizes(self, sizes: Sizes = None, most: int = MOST_SIZES_TO_DESCRIBE) -> list[float]:
        """The given sizes, or some of the table's, denser where they are small.

        Parameters
        ----------
        sizes
            Sizes to check and return.
        most
            Without `sizes`, the most to take from the table.

        Returns
        -------
        list
            The sizes, as plain numbers.

        Examples
        --------
        >>> import frontier, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> curve = frontier.compute(sample, "ami", sizes=[300, 445])
        >>> curve.spread_sizes()
        [300, 445]
        """
        require_count("most", most)
        if sizes is not None:
            if most != MOST_SIZES_TO_DESCRIBE:
                fault = " cannot act when ", Option("sizes"), " is given."
                raise OptionError(Option("most"), *fault)
            if not (listed := as_list(sizes)):
                raise OptionError(Option("sizes"), " is empty. Leave it out for the default sizes.")
            return [self._family.checked_size(size) for size in listed]
        table = self.table
        is_solved = table["exact"] | table.index.isin(self._points)
        known = table.index[is_solved | self._family.takes_fractions]
        if len(known) > most:
            wanted = np.linspace(known[0] ** 0.5, known[-1] ** 0.5, most) ** 2
            known = known[known.searchsorted(wanted.round()).clip(max=len(known) - 1)].unique()
        return list(known.tolist())

    @strict
    @showing("Computing the frontier")
    def means(self, sizes: Sizes = None) -> pd.DataFrame:
        """Covariate means under the column groups `treated` and `controls`, with a row per size.

        The sizes are by default those of `spread_sizes()`.
        """
        columns, rows = self.sample.to_balance(), {}
        for size in self.spread_sizes(sizes):
            weights = self.match_at(size).unit_weights * [columns.treated, ~columns.treated]
            rows[size] = (weights @ columns.values / weights.sum(axis=1, keepdims=True)).ravel()
        labels = pd.MultiIndex.from_product([("treated", "controls"), columns.names])
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="size"), labels)

    @forwards_to(estimate)
    @showing("Estimating the effects")
    def effects(
        self,
        outcome: Hashable,
        sizes: Sizes = None,
        *,
        bias_adjust: BiasAdjust = False,
        **options: Unpack[EstimateKeywords],
    ) -> pd.DataFrame:
        """By size: the estimate, its confidence interval and its model-dependence interval.

        Parameters
        ----------
        outcome
            The outcome's column.
        sizes
            By default, `spread_sizes()`.
        bias_adjust
            The default is the paper's plain difference in means, since adjusting would hide what
            pruning does.
        variance_neighbors, target, contrast, quantile, method, level, n_subsamples, seed
            As in `genmatch.estimate`.

        Returns
        -------
        pandas.DataFrame
            A row per size.

        Examples
        --------
        >>> import frontier, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> curve = frontier.compute(sample, "ami", sizes=[300, 445])
        >>> round(curve.effects("re78")["estimate"][445])
        1794
        """
        keywords: AllEstimateKeywords = {**options, "bias_adjust": bias_adjust}
        return self._by_size(sizes, lambda matched: effect_row(matched, outcome, keywords))

    @strict
    @showing("Bounding the effects")
    def sensitivity(
        self,
        outcome: Hashable,
        sizes: Sizes = None,
        *,
        gamma: float = 2.0,
        alternative: Alternative | None = "two-sided",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """By size: Rosenbaum's bounds at `gamma`, and the critical Γ.

        The frontier must be of disjoint pairs: `pair_distance` with `replace=False`.

        Parameters
        ----------
        outcome, sizes
            As in `effects`.
        gamma
            The factor by which hidden bias may multiply the odds of treatment.
        alternative, alpha
            As in `genmatch.sensitivity`.

        Returns
        -------
        pandas.DataFrame
            A row per size.

        Examples
        --------
        >>> import frontier, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> curve = frontier.compute(sample, "pair_distance", replace=False, sizes=150)
        >>> curve.sensitivity("re78").index.tolist()
        [150]
        """
        sizes = self.spread_sizes(sizes)

        def row(matched: Match) -> dict[str, object]:
            bounds = rosenbaum_bounds(matched, outcome, [gamma], alternative, alpha)
            return {"critical_gamma": bounds["critical_gamma"], **bounds["table"].iloc[0]}

        return self._by_size(sizes, row)

    @forwards_to(estimate)
    def plot_effects(
        self,
        outcome: Hashable,
        ax: "Axes | None" = None,
        sizes: Sizes = None,
        *,
        bias_adjust: BiasAdjust = False,
        **options: Unpack[EstimateKeywords],
    ) -> "Axes":
        """Draw `effects`.

        Parameters
        ----------
        outcome, sizes, bias_adjust
            As in `effects`.
        ax
            The matplotlib axes to draw on; by default new ones.
        variance_neighbors, target, contrast, quantile, method, level, n_subsamples, seed
            As in `genmatch.estimate`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> import frontier, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> curve = frontier.compute(sample, "ami", sizes=[300, 445])
        >>> curve.plot_effects("re78").get_ylabel()
        'FSATT on re78'
        """
        effects = self.effects(outcome, sizes, bias_adjust=bias_adjust, **options)
        return plots.plot_effects(self, effects, outcome, ax)

    @strict
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the frontier, shading between its bounds."""
        return plots.plot_frontier(self, ax, never_falls=self._family.takes_fractions)

    @strict
    def plot_means(
        self,
        ax: "Axes | None" = None,
        *,
        group: Literal["treated", "controls"] | None = None,
        sizes: Sizes = None,
    ) -> "Axes":
        """Draw one group's covariate means along the frontier.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on; by default new ones.
        group
            By default, the group that is pruned.
        sizes
            By default, `spread_sizes()`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> import frontier, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> curve = frontier.compute(sample, "ami", sizes=[300, 445])
        >>> curve.plot_means().get_xlabel()
        'number of units kept'
        """
        return plots.plot_means(self, ax, group, sizes)

    def __repr__(self) -> str:
        table = self.table
        title = (
            f"Frontier of {self.measure} ({self.estimand}) by the {self.size_definition}: "
            f"{table['exact'].sum()} of {len(table)} sizes exact"
        )
        return "\n".join([title, table.to_string(max_rows=20), *self.notices])

    def _repr_html_(self) -> str:
        title, shown = repr(self).partition("\n")[0], self.table.loc[self.spread_sizes(most=20)]
        return for_notebook("\n".join([title, *self.notices]), shown)

    def _by_size(self, sizes: Sizes, row: Callable[[Match], dict[str, object]]) -> pd.DataFrame:
        # The smallest samples have no standard error, which the table shows as NaN.
        with warnings.catch_warnings(action="ignore", category=MatchingWarning):
            rows = {size: row(self.match_at(size)) for size in self.spread_sizes(sizes)}
        return pd.DataFrame.from_dict(rows, "index").rename_axis("size")


def most_doubtful(values: pd.Series, family: Family) -> float | None:
    """The size at which a straight line between known ones could mislead most, if any does.

    A curve that bends upwards lies below that line, and above those of the stretches beside it.
    """
    sizes, heights = values.index.to_numpy(float), values.to_numpy()
    if len(sizes) < 3:
        return None
    slopes, widths = np.diff(heights) / np.diff(sizes), np.diff(sizes)
    bends = np.maximum(np.diff(slopes), 0)
    errors = np.minimum(np.append(np.inf, bends), np.append(bends, np.inf)) * widths / 2
    errors = np.minimum(errors, np.abs(np.diff(heights)) / 2)
    harmless = max(MOST_ERROR * np.ptp(heights), family.negligible, 1e-9 * family.scale)
    for stretch in np.argsort(-errors, kind="stable"):
        if errors[stretch] <= harmless:
            break
        low, high = sizes[stretch : stretch + 2]
        if low < (size := round(family.size_between(low, high))) < high:
            return size
    return None
