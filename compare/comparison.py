"""`measures`: does the conclusion depend on the balance measure that was optimised?"""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compare.methods import BASELINES, baseline, first_loss, named_measures
from compare.scoring import score
from fitness import MEASURES
from fitness.registry import is_built_in
from frontier.measures import PER_COVARIATE, STATISTICS_BEHIND
from genmatch import Match, Sample, estimate, search
from genmatch.data.sample import require_sample
from genmatch.distance.options import match_options
from genmatch.inference.outcome import check_outcome
from genmatch.presentation.tables import for_notebook
from genmatch_core.errors import DataError, MatchingWarning, OptionError
from genmatch_core.options import require_count

BOUNDS = ("lower", "upper", "gap", "exact", "size")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Every solution on every measure.

    Attributes
    ----------
    table
        A row per `solution`, `seed` and `measure`. `value` is the worst covariate's, which for
        p-values is the smallest p. Where the measure has a frontier, `lower`, `upper`, `gap`,
        `exact` and `size` are those of `compare.score`. With an outcome, `estimate_sd` is the
        spread of a solution's estimates over its seeds.
    matches
        Each matching, by (solution, seed). A baseline's seed is None.
    """

    table: pd.DataFrame
    matches: Mapping[tuple[str, int | None], Match]
    outcome: Hashable | None

    @property
    def summary(self) -> pd.DataFrame:
        """A row per solution, with medians over its seeds."""
        table = self.table
        values = table.pivot_table(
            "value", "solution", "measure", "median", sort=False, dropna=False
        )
        others = ["effective_size", "n_dropped", "estimate", "se", "estimate_sd"]
        medians = table.groupby("solution", sort=False)[table.columns.intersection(others)].median()
        return values.reindex(medians.index)[table["measure"].unique()].join(medians)

    def plot_frontier(
        self, measure: str = "smd", ax: Any = None, *, time_limit: float = 5.0
    ) -> Any:
        """Draw the solutions on one measure's weighted frontier, which holds them all."""
        from compare.plots import plot_solutions

        return plot_solutions(self, measure, ax, time_limit)

    def plot_heatmap(self, ax: Any = None) -> Any:
        """Draw each solution's value on each measure, darker where it is better."""
        from compare.plots import plot_heatmap

        return plot_heatmap(self, ax)

    def plot_estimates(self, ax: Any = None) -> Any:
        """Draw a forest plot of the estimates."""
        from compare.plots import plot_estimates

        return plot_estimates(self, ax)

    def __repr__(self) -> str:
        return str(self.summary.to_string(float_format="{:.4g}".format))

    def _repr_html_(self) -> str:
        return for_notebook("Medians over seeds", self.summary)


def measures(
    sample: Sample,
    measures: Any = None,
    *,
    outcome: Hashable | None = None,
    seeds: Any = 3,
    score_time_limit: float = 2.0,
    progress: Callable[[int, int], None] | None = None,
    **search_options: Any,
) -> Comparison:
    """Search under each measure over several seeds, beside three plain baselines.

    Parameters
    ----------
    measures
        A list or dict of fitnesses to optimise; by default the seven built-in ones. Every solution
        is judged on those seven and on any others given.
    outcome
        A column on which to estimate each solution's effect. It plays no part in the matching.
    seeds
        How many seeds, or a list of them.
    score_time_limit
        Seconds for each comparison with a frontier.
    progress
        Called with the counts of finished and of all solutions.
    **search_options
        For `genmatch.search`. Those that say who may be matched apply to the baselines too.
    """
    require_sample(sample)
    if "seed" in search_options:
        raise OptionError("Pass seeds=, a count or a list, rather than seed=.")
    if np.isscalar(seeds):
        require_count("seeds", seeds)
    if outcome is not None:
        check_outcome(sample, outcome, match_options(search_options).columns)
    fitnesses, rows, matches = named_measures(measures), [], {}
    judges = {**MEASURES, **fitnesses}
    seeds = range(seeds) if np.ndim(seeds) == 0 else seeds
    solutions = [
        *((name, None) for name in BASELINES),
        *((name, seed) for name in fitnesses for seed in seeds),
    ]
    for position, (name, seed) in enumerate(solutions):
        try:
            if seed is None:
                matched = baseline(name, sample, match_options(search_options))
            else:
                matched = search(sample, fitnesses[name], seed=seed, **search_options).match
            own = _described(matched, outcome, adjusts=name != "unmatched")
        except DataError as error:
            # A baseline can fail for reasons of its own, such as a score that separates.
            if name not in ("unmatched", "propensity"):
                raise
            warnings.warn(
                f"The {name} baseline is left out. {error}", MatchingWarning, stacklevel=2
            )
            continue
        matches[name, seed] = matched
        for measure, judge in judges.items():
            judged = _judged(matched, judge, score_time_limit)
            rows.append({"solution": name, "seed": seed, "measure": measure, **judged, **own})
        if progress is not None:
            progress(position + 1, len(solutions))
    table = pd.DataFrame(rows).astype({"seed": "Int64", "exact": "boolean"})
    if outcome is not None:
        spreads = table.drop_duplicates(["solution", "seed"]).groupby("solution")["estimate"].std()
        table["estimate_sd"] = table["solution"].map(spreads)
    return Comparison(table, matches, outcome)


def _described(matched: Match, outcome: Hashable | None, adjusts: bool) -> dict[str, Any]:
    sizes = matched.effective_sizes
    row: dict[str, Any] = {
        "effective_size": {"ATT": sizes[1], "ATC": sizes[0], "ATE": sum(sizes)}[
            matched.requested_estimand
        ],
        "n_dropped": matched.n_lost,
        "estimand": matched.estimand,
    }
    if outcome is None:
        return row
    effect = estimate(matched, outcome, bias_adjust=adjusts)
    low, high = effect.ci
    return {**row, "estimate": effect.estimate, "se": effect.se, "ci_lower": low, "ci_upper": high}


def _judged(matched: Match, judge: Any, time_limit: float) -> dict[str, Any]:
    name = judge.name if is_built_in(judge) else None
    has_frontier = name in PER_COVARIATE and getattr(judge, "bandwidth", "fixed") == "fixed"
    if has_frontier and matched.requested_estimand != "ATE":
        scored = score(matched, judge, time_limit=time_limit)
        return {"value": scored.value, **{bound: getattr(scored, bound) for bound in BOUNDS}}
    loss = first_loss(matched, judge)
    value = np.exp(-loss) if name in STATISTICS_BEHIND else loss
    return {"value": value, **dict.fromkeys(BOUNDS, np.nan), "exact": None}
