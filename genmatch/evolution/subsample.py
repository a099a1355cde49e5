"""A large sample's search learns its weights on some rows, and tries only the best on all."""

import time
import warnings
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fitness.toolkit import as_matchings, loss_rows, rounded
from genmatch.data.derived import seen_by, with_units
from genmatch.designs.nearest import Genetic, plain_match
from genmatch.distance.problem import Problem
from genmatch.evolution.budget import FEWEST_EVALUATIONS, affordable_evaluations
from genmatch.evolution.plan import Plan
from genmatch.results.match import Match
from genmatch_core.arrays import Ints

# The fewest rows that the default takes, and that a user may ask for.
FEWEST_ROWS, FEWEST_GIVEN = 10_000, 20
# A rare group keeps this many units, if it has them and they are under half of the rows.
FEWEST_IN_GROUP = 1_000
# Where thinning would leave strata with fewer units than this, whole strata are drawn instead.
FEWEST_IN_STRATUM = 20


class Finalist(NamedTuple):
    """A matching of all rows, after what ranks it."""

    n_lost: int
    loss: tuple[float, ...]
    match: Match

    @classmethod
    def of(cls, matched: Match, plan: Plan) -> Self:
        assert matched.pairing is not None
        pairs, sample = matched.pairing, plan.sample
        ends = pairs.cells.first[pairs.seekers], pairs.cells.first[pairs.partners]
        listed = as_matchings(*ends, pairs.weights, sample.treated, tilts=pairs.tilts)
        loss = plan.fitness.bind(seen_by(plan.fitness, sample, plan.options.estimand))
        return cls(matched.n_lost, tuple(rounded(loss_rows(loss(listed), 1))[0].tolist()), matched)


def on_subsample(whole: Plan, n_rows: int | None) -> tuple[Plan, list[Finalist]]:
    """The plan to run; and if it has fewer rows, the plain matchings of all, which it must beat."""
    started, n_rows = time.perf_counter(), n_rows or _default_rows(whole)
    if n_rows >= len(whole.sample):
        return whole, []
    part = with_units(whole.sample, _drawn(whole.problem, n_rows))
    with warnings.catch_warnings(action="ignore"):
        plain = [
            Finalist.of(_on_all_rows(whole.design(basis, genes.tobytes()), whole), whole)
            for basis in whole.bases
            for genes in whole.plain_genes(basis)
        ]
    limits = whole.limits
    if limits.time_limit is not None:
        # The learned weights will need one more matching of all rows.
        spent = (time.perf_counter() - started) * (1 + 1 / len(plain))
        limits = replace(limits, time_limit=max(limits.time_limit - spent, 0.0))
    return replace(whole, sample=part, limits=limits, search_rows=n_rows), plain


def _on_all_rows(design: Genetic, plan: Plan) -> Match:
    """Mahalanobis matching is made once, for this and for the baselines."""
    is_unweighted = not plan.genome.full_matrix and design.tie_tolerance is None
    if design.basis != "mahalanobis" or not is_unweighted:
        return design.solve(plan.problem)
    plain = plain_match(plan.sample, plan.options)
    assert plain.pairing is not None
    return replace(plain, design=design, pairing=plain.pairing.split(plan.problem.cells))


def _default_rows(plan: Plan) -> int:
    """The most rows on which a search can afford the fewest evaluations that are worth making."""
    n_rows, share = len(plan.sample), len(plan.problem.cells) / len(plan.sample)
    while n_rows * share > FEWEST_ROWS:
        sizes = share * _group_sizes(plan.problem, n_rows)  # Identical units cost as one.
        if affordable_evaluations(sizes, plan.options.estimand, plan.genome) >= FEWEST_EVALUATIONS:
            break
        n_rows = 1_000 * (n_rows // 1_100)
    return n_rows


def _drawn(problem: Problem, n_rows: int) -> Ints:
    """About so many units, evenly spaced in the seeded order of ties, which ignores row order."""
    order = np.argsort(problem.ranks)
    strata, treated = problem.constraints.strata[order], problem.sample.treated[order]
    if n_rows < FEWEST_IN_STRATUM * strata.max():
        firsts = np.sort(np.unique(strata, return_index=True)[1])
        kept = strata[_spaced(firsts, len(firsts) * n_rows // len(order) + 1)]
        return np.sort(order[np.isin(strata, kept)])
    units = map(_spaced, (order[~treated], order[treated]), _group_sizes(problem, n_rows))
    return np.sort(np.concatenate(list(units)))


def _group_sizes(problem: Problem, n_rows: int) -> Ints:
    """Of the controls and the treated: in proportion, but for a rare group."""
    counts = np.bincount(problem.sample.treated)
    fewest = min(counts.min(), FEWEST_IN_GROUP, n_rows // 2)
    rare = max(counts.min() * n_rows // counts.sum(), fewest)
    return np.array([rare, n_rows - rare])[:: 1 if counts[0] <= counts[1] else -1]


def _spaced(items: Ints, count: int) -> Ints:
    return items[np.arange(count) * len(items) // count]
