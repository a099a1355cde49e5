"""`measures`: which balance measure suits these data, and does the conclusion depend on it?"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Unpack, cast

import numpy as np
import pandas as pd

import genmatch
from compare import plots
from compare.methods import BASELINES, baseline, first_loss, named_measures, refined_names
from compare.planting import WORTH_CHANGING, planted_errors
from compare.scoring import Score, score_each
from fitness import MEASURES, Fitness, Hellinger
from fitness.toolkit import FitnessLike
from frontier.toolkit import MeasureLike, frontier_of, is_p_value
from genmatch import Match, Sample, estimate, search
from genmatch.toolkit.analysis import check_outcome
from genmatch.toolkit.data import require_sample
from genmatch.toolkit.designs import match_options, size_of_matches
from genmatch.toolkit.presentation import Axes, for_notebook
from genmatch.toolkit.search import SearchKeywords, default_evaluations
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.options import as_list, forwards_to, require_count, require_non_negative, strict
from genmatch_core.progress import Counter, counting, showing
from genmatch_core.storage import Json

FACTS = ("value", "lower", "upper", "size", "gap", "exact")
SCORE_WORK = 1.0
MOST_EVALUATIONS = 8_000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Every solution on every measure.

    Parameters
    ----------
    table
        A row per `solution`, `seed` and `measure`. `value` is the worst covariate's, which for
        p-values is the smallest p. Where the measure has a frontier, `lower`, `upper`, `gap`,
        `exact` and `size` are those of `compare.score`, and `standing` is the share of the way from
        no matching to `lower`. `expected_error` is the RMSE over planted outcomes, as in a score.
        With an outcome, `estimate_sd` is the spread of a solution's estimates over its seeds.
    matches
        Each matching, by (solution, seed). A baseline's seed is None.
    outcome
        The column on which effects were estimated, if any.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["black", "married"])
    >>> found = compare.measures(sample, "smd", outcome="re78", seeds=1, max_evaluations=20)
    >>> found.matches["smd", 0].n_treated
    185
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
        others = ["effective_size", "n_dropped", "expected_error", "estimate", "se", "estimate_sd"]
        medians = table.groupby("solution", sort=False)[table.columns.intersection(others)].median()
        return values.reindex(medians.index)[table["measure"].unique()].join(medians)

    @property
    def ranking(self) -> pd.DataFrame:
        """The searched solutions, best first, by their medians over seeds. No outcome enters it.

        Those whose `expected_error` is within 5% of the least are `as_accurate`. They come first,
        in order of `standing`, which is their worst against any frontier, that of `worst_on`.
        """
        rows = self.table.dropna(subset="seed")
        errors = rows.groupby("solution", sort=False)["expected_error"].median()
        standings = rows.groupby(["solution", "measure"])["standing"].median().fillna(np.inf)
        rising = standings.sort_values(kind="stable").reset_index("measure")
        worst = rising.groupby("solution").first()
        ranking = errors.to_frame().assign(
            as_accurate=WORTH_CHANGING * errors < errors.min(),
            standing=worst["standing"].clip(upper=1),
            worst_on=worst["measure"],
        )
        order = np.lexsort([-ranking["standing"], errors.where(~ranking["as_accurate"], 0)])
        return ranking.iloc[order]

    @property
    def recommendation(self) -> str:
        """One sentence on which measure to use, if it makes any difference.

        Only a gain of 5% in the expected error decides it, since a seed can reorder the standings.
        """
        if len(ranking := self.ranking) < 2:
            return "Fewer than two measures were compared, so there is none to choose."
        errors, is_accurate = ranking["expected_error"].sort_index(), ranking["as_accurate"]
        if is_accurate.all():
            return (
                f"The measure makes no difference here: on planted effects the errors of all "
                f"{len(errors)} lie within {max(1 - errors.min() / errors.max(), 0.01):.0%}, so "
                f"{'keep the default, smd' if 'smd' in errors else 'use any of them'}."
            )
        if is_accurate.get("smd"):
            return (
                f"Keep the default, smd: on planted effects no measure's error is "
                f"{1 - WORTH_CHANGING:.0%} lower, and that of {errors.idxmax()} is "
                f"{errors.max() / errors['smd'] - 1:.0%} higher."
            )
        rival = "smd" if "smd" in errors else errors.idxmax()
        better = errors[is_accurate & (errors <= WORTH_CHANGING * errors[rival])]
        return (
            f"Use {' or '.join(better.index)}: on planted effects the error is at least "
            f"{1 - better.max() / errors[rival]:.0%} below that of {rival}, and the matching goes "
            f"at least {ranking['standing'][better.index].min():.0%} of the way to every frontier."
        )

    @strict
    @showing("Computing the frontier")
    def plot_frontier(
        self, measure: str = "smd", ax: "Axes | None" = None, *, time_limit: float | None = None
    ) -> "Axes":
        """Draw the solutions on one measure's weighted frontier, which holds them all.

        Parameters
        ----------
        measure
            `"mean_difference"`, `"smd"`, `"ks"` or `"hellinger"`.
        ax
            The matplotlib axes to draw on; by default new ones.
        time_limit
            Seconds for the frontier. By default its solver counts work instead.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> import compare, genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["black", "married"])
        >>> found = compare.measures(sample, "smd", outcome="re78", seeds=1, max_evaluations=20)
        >>> found.plot_frontier().get_ylabel()
        'largest smd'
        """
        return plots.plot_solutions(self, measure, ax, time_limit)

    @strict
    def plot_heatmap(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each solution's value on each measure, darker where it is better."""
        return plots.plot_heatmap(self, ax)

    @strict
    def plot_estimates(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a forest plot of the estimates."""
        return plots.plot_estimates(self, ax)

    def __repr__(self) -> str:
        return f"{self.summary.to_string(float_format='{:.4g}'.format)}\n{self.recommendation}"

    def _repr_html_(self) -> str:
        return for_notebook(f"{self.recommendation}\nMedians over seeds", self.summary)


@forwards_to(search)
def measures(
    sample: Sample,
    measures: FitnessLike | Iterable[FitnessLike] | Mapping[str, FitnessLike] | None = None,
    *,
    outcome: Hashable | None = None,
    seeds: int | Iterable[int] = 1,
    refine: bool | None = None,
    score_time_limit: float | None = None,
    progress: Counter | bool | None = None,
    **search_options: Unpack[SearchKeywords],
) -> Comparison:
    """Search and refine under each measure, beside three plain baselines, and recommend one.

    Parameters
    ----------
    sample
        The units, with their covariates.
    measures
        A list or dict of fitnesses to optimise; by default the seven built-in ones. Every solution
        is judged on those seven and on any others given.
    outcome
        A column on which to estimate each solution's effect. It plays no part in the matching.
    seeds
        How many seeds, or a list of them.
    refine
        By default each solution is the refined search. `False` leaves it unrefined, and `True`
        gives both, as `"ks"` and `"ks refined"`.
    score_time_limit
        Seconds for each comparison with a frontier. By default its solver counts work instead.
    progress
        As in `genmatch.search`, but a function gets the counts of finished and of all solutions.
    estimand, n_matches, min_matches, replace, order
        As in `genmatch.search`.
    caliper, raw_caliper, exact, differ, forbidden, common_support
        As in `genmatch.search`. They apply to the baselines too.
    basis, full_matrix, tie_tolerance, population, search_rows, restarts, n_jobs, device
        As in `genmatch.search`.
    max_evaluations, stall, time_limit
        The limits of each search. By default it has at most 8,000 evaluations, since more make
        little difference once it is refined.

    Returns
    -------
    Comparison
        Every solution on every measure.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["black", "married"])
    >>> found = compare.measures(sample, "smd", outcome="re78", seeds=1, max_evaluations=20)
    >>> found.summary.index.tolist()
    ['unmatched', 'mahalanobis', 'propensity', 'smd']
    """
    require_sample(sample)
    seeds = _listed_seeds(seeds)
    if score_time_limit is not None:
        require_non_negative("score_time_limit", score_time_limit)
    rules = match_options(search_options)
    if outcome is not None:
        check_outcome(sample, outcome, rules.columns)
    if search_options.get("max_evaluations") is None:
        usual = default_evaluations(sample, rules)
        search_options["max_evaluations"] = min(usual, MOST_EVALUATIONS)
    fitnesses = named_measures(measures)
    rows = {}
    matches: dict[tuple[str, int | None], Match] = {}
    searched = refined_names(fitnesses, refine is not None and refine)
    solutions: list[tuple[str, int | None]] = [(name, None) for name in BASELINES]
    solutions += [(name, seed) for name in (*fitnesses, *searched) for seed in seeds]
    with counting("Solutions", progress) as count:
        for position, (name, seed) in enumerate(solutions):
            try:
                if seed is None:
                    matched = baseline(name, sample, rules)
                elif name in searched:
                    matched = genmatch.refine(matches[searched[name], seed])
                else:
                    result = search(sample, fitnesses[name], seed=seed, **search_options)
                    if result.stop_reason == "interrupted":
                        raise KeyboardInterrupt
                    matched = genmatch.refine(result) if refine is None else result.match
                rows[name, seed] = _described(matched, outcome, adjusts=name != "unmatched")
            except DataError as error:
                # A baseline can fail for reasons of its own, such as a score that separates.
                if name not in ("unmatched", "propensity"):
                    raise
                warn(f"The {name} baseline is left out. ", error)
                continue
            matches[name, seed] = matched
            count(position + 1, len(solutions))
    errors = planted_errors(sample.to_balance(rules.estimand), dict(enumerate(matches.values())))
    judged = {
        measure: _judged(list(matches.values()), judge, score_time_limit)
        for measure, judge in {**MEASURES, **fitnesses}.items()
    }
    table = pd.DataFrame(
        {"solution": name, "seed": seed, "measure": measure, **on_measure[at], **rows[name, seed]}
        | {"expected_error": errors["rmse"][at]}
        for at, (name, seed) in enumerate(matches)
        for measure, on_measure in judged.items()
    ).astype({"seed": "Int64", "exact": "boolean"})
    if outcome is not None:
        spreads = table.drop_duplicates(["solution", "seed"]).groupby("solution")["estimate"].std()
        table["estimate_sd"] = table["solution"].map(spreads)
    return Comparison(table, matches, outcome)


def _listed_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        require_count("seeds", seeds)
        return list(range(seeds))
    listed = as_list(seeds)
    for seed in listed:
        require_count("seeds", seed, least=0)
    if not listed or len(set(listed)) < len(listed):
        raise OptionError(Option("seeds"), f" must list different seeds, not {listed}.")
    return listed


def _described(matched: Match, outcome: Hashable | None, adjusts: bool) -> dict[str, object]:
    row: dict[str, object] = {
        "effective_size": size_of_matches(matched),
        "n_dropped": matched.n_lost,
        "estimand": matched.estimand,
    }
    if outcome is None:
        return row
    effect = estimate(matched, outcome, bias_adjust=None if adjusts else False)
    low, high = effect.ci
    return {**row, "estimate": effect.estimate, "se": effect.se, "ci_lower": low, "ci_upper": high}


@showing("Scoring")
def _judged(matches: list[Match], judge: Fitness, time_limit: float | None) -> list[Json]:
    if not frontier_of(judge) or (isinstance(judge, Hellinger) and judge.bandwidth == "refit"):
        losses = np.array([first_loss(matched, judge) for matched in matches])
        return [{"value": value} for value in (np.exp(-losses) if is_p_value(judge) else losses)]
    # The first is the unmatched sample, which keeps none of the others' constraints.
    scores: list[Score] = []
    for some in filter(None, (matches[:1], matches[1:])):
        seconds = time_limit and time_limit * len(some)
        scores += score_each(some, cast(MeasureLike, judge), SCORE_WORK, seconds)
    return [
        {fact: getattr(one, fact) for fact in FACTS}
        | {"standing": replace(one, upper=one.lower).share_achieved}
        for one in scores
    ]
