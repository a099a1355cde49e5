"""`Curve`: a frontier's table, and the samples on it."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from fitness import Matchings, means
from frontier.effects import effect_row
from frontier.family import Family, Point
from frontier.measures import Gauge
from genmatch import Match, sensitivity
from genmatch.presentation.tables import for_notebook
from genmatch_core.budgets import Deadline
from genmatch_core.errors import MatchingWarning, OptionError
from genmatch_core.options import require_non_negative

SECONDS_PER_SIZE = 8.0
MOST_SECONDS = 30.0
MOST_SIZES_TO_DESCRIBE = 60


class Curve:
    """The best balance at each size.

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
    """

    def __init__(
        self,
        family: Family,
        gauge: Gauge,
        prunes_focal: bool,
        sizes: list[Any] | None,
        time_limit: float | None,
    ) -> None:
        scope = family.scope
        self.sample, self.measure = scope.sample, gauge.yardstick.label
        self.size_definition, self.notices = family.size_definition, family.notices
        self.cut_points = gauge.bins.cut_points if hasattr(gauge, "bins") else None
        whole = scope.whole
        self.estimand = f"{'F' * (prunes_focal or whole.n_lost > 0)}S{scope.estimand}"
        if not prunes_focal and len(whole.reasons):
            self.notices += (
                f"{len(whole.reasons)} {scope.focal_noun} are left out, as outside the overlap "
                f"set or unmatched, so the estimand is {self.estimand}.",
            )
        if time_limit is not None:
            require_non_negative("time_limit", time_limit)
        self._family, self._time_limit = family, time_limit
        self._points: dict[Any, Point] = {}

        swept, lower, upper = family.sweep()
        self._swept = pd.DataFrame({"lower": lower, "upper": upper}, index=swept)
        if sizes is None:
            unsolved = family.default_sizes().tolist()
        else:
            if not sizes:
                raise OptionError("sizes is empty. Leave it out for the default sizes.")
            wanted = sorted({family.checked_size(size) for size in sizes})
            self._swept = self._swept[self._swept.index.isin(wanted) & family.meet(lower, upper)]
            unsolved = [size for size in wanted if size not in self._swept.index]
        deadline = self._deadline(len(unsolved))
        for position, size in enumerate(unsolved):
            self._points[size] = family.solve(size, deadline.share(1 / (len(unsolved) - position)))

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

    def match_at(self, size: Any) -> Match:
        """The sample whose value is `upper`, solving the size first if need be.

        Of equally good units, those that come first in a fixed hash of their covariates, and then
        of their index labels, are kept. The order of the rows is irrelevant.
        """
        size = self._family.checked_size(size)
        if size in self._points:
            return self._points[size].match
        point = self._family.solve(size, self._deadline(1))
        if size not in self._swept.index or not self._family.meet(*self._swept.loc[size]):
            self._points[size] = point
        return point.match

    def spread_sizes(self, sizes: Any = None, most: int = MOST_SIZES_TO_DESCRIBE) -> list[Any]:
        """The given sizes, or at most `most` of the table's, denser where they are small."""
        if sizes is not None:
            return [self._family.checked_size(size) for size in np.atleast_1d(sizes).tolist()]
        table = self.table
        known = table.index[table["exact"] | table.index.isin(self._points)]
        if len(known) > most:
            wanted = np.linspace(known[0] ** 0.5, known[-1] ** 0.5, most) ** 2
            known = known[known.searchsorted(wanted.round()).clip(max=len(known) - 1)].unique()
        return list(known.tolist())

    def means(self, sizes: Any = None) -> pd.DataFrame:
        """Covariate means by size, under the column groups `treated` and `controls`."""
        columns, rows = self.sample.balance, {}
        for size in self.spread_sizes(sizes):
            kept = Matchings.from_weights(self.match_at(size).unit_weights, self.sample.treated)
            rows[size] = np.append(
                means(columns.values, kept.treated), means(columns.values, kept.controls)
            )
        labels = pd.MultiIndex.from_product([("treated", "controls"), columns.names])
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="size"), labels)

    def effects(
        self, outcome: Hashable, sizes: Any = None, *, bias_adjust: bool = False, **options: Any
    ) -> pd.DataFrame:
        """By size: the estimate, its confidence interval and its model-dependence interval.

        The default is the paper's plain difference in means, since adjusting would hide what
        pruning does. Other options are those of `genmatch.estimate`.
        """
        options["bias_adjust"] = bias_adjust
        return self._by_size(sizes, lambda matched: effect_row(matched, outcome, options))

    def sensitivity(
        self, outcome: Hashable, sizes: Any = None, *, gamma: float = 2.0, **options: Any
    ) -> pd.DataFrame:
        """By size: Rosenbaum's bounds at `gamma`, and the critical Γ.

        The frontier must be of disjoint pairs: `pair_distance` with `replace=False`. Other options
        are those of `genmatch.sensitivity`; the `alternative` is that of the largest size.
        """
        largest = sensitivity(
            self.match_at(max(self.spread_sizes(sizes))), outcome, gammas=[1], **options
        )
        options["alternative"] = largest.alternative

        def row(matched: Match) -> dict[str, Any]:
            bounds = sensitivity(matched, outcome, gammas=[gamma], **options)
            return {"critical_gamma": bounds.critical_gamma, **bounds.table.iloc[0]}

        return self._by_size(sizes, row)

    def plot_effects(
        self, outcome: Hashable, ax: Any = None, sizes: Any = None, **options: Any
    ) -> Any:
        """Draw `effects`. Returns the matplotlib axes."""
        from frontier.plots import plot_effects

        return plot_effects(self, self.effects(outcome, sizes, **options), outcome, ax)

    def plot(self, ax: Any = None) -> Any:
        """Draw the frontier, shading between its bounds. Returns the matplotlib axes."""
        from frontier.plots import plot_frontier

        return plot_frontier(self, ax)

    def plot_means(self, ax: Any = None, *, group: str | None = None, sizes: Any = None) -> Any:
        """Draw one group's covariate means along the frontier, by default the pruned group's."""
        from frontier.plots import plot_means

        return plot_means(self, ax, group, sizes)

    def __repr__(self) -> str:
        table = self.table
        title = (
            f"Frontier of {self.measure} ({self.estimand}) by the {self.size_definition}: "
            f"{table['exact'].sum()} of {len(table)} sizes exact"
        )
        return "\n".join([title, table.to_string(max_rows=20), *self.notices])

    def _repr_html_(self) -> str:
        title, table = repr(self).partition("\n")[0], self.table
        return for_notebook(
            "\n".join([title, *self.notices]), table.loc[self.spread_sizes(most=20)]
        )

    def _by_size(self, sizes: Any, row: Callable[[Match], dict[str, Any]]) -> pd.DataFrame:
        # The smallest samples have no standard error, which the table shows as NaN.
        with warnings.catch_warnings(action="ignore", category=MatchingWarning):
            rows = {size: row(self.match_at(size)) for size in self.spread_sizes(sizes)}
        return pd.DataFrame.from_dict(rows, "index").rename_axis("size")

    def _deadline(self, n_sizes: int) -> Deadline:
        default = min(SECONDS_PER_SIZE * n_sizes, MOST_SECONDS)
        return Deadline.after(default if self._time_limit is None else self._time_limit)
