"""The genome, island, race and plan of a search over balance and effective size together."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import compress, groupby

import numpy as np
from deap import tools

from fitness import Loss, Matchings
from fitness.toolkit import loss_rows
from genmatch.distance.neighbours.metrics import Metrics
from genmatch.distance.problem import Problem
from genmatch.distance.space import Basis
from genmatch.evolution.budget import SearchBudget
from genmatch.evolution.genome import Genome
from genmatch.evolution.island import Individual, Island, LexicographicLoss, select_best
from genmatch.evolution.plan import Plan
from genmatch.evolution.race import Race
from genmatch.evolution.workers import Workers
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import kernel

# The radius gene runs to 1 from this, and below 0 stands for no radius.
LEAST_RADIUS_GENE = -0.25


@dataclass(frozen=True, kw_only=True)
class FrontGenome(Genome):
    """A metric's genes; with a `widest` radius, a gene for it; then a position in `n_matches`.

    The radius is a share of `widest` times the weights' geometric mean. So the region of ties
    keeps its volume however uneven the weights are, and never takes in most of a large sample.
    """

    n_matches: tuple[int, ...]
    widest: float

    @cached_property
    def bounds(self) -> Floats:
        metric = Genome(n_axes=self.n_axes, full_matrix=self.full_matrix, tie_tolerance=None)
        radius = [[LEAST_RADIUS_GENE, 1.0]] if self.widest else []
        return np.column_stack([metric.bounds, *radius, [0, len(self.n_matches)]])

    def encode(self, matrix: Floats) -> Floats:
        """A row for each number of matches, without a radius."""
        plain = np.append(super().encode(matrix), [0.0] if self.widest else [])
        return np.array([np.append(plain, step + 0.5) for step in range(len(self.n_matches))])

    def fingerprints(self, genes: Floats) -> list[int]:
        whole = np.column_stack([genes[:, :-1], self.matches(genes)])
        if self.widest:
            whole[:, -2] = whole[:, -2].clip(min=0)
        return super().fingerprints(whole)

    def decode(self, genes: Floats) -> Metrics:
        metrics = super().decode(genes)
        if not self.widest:
            return metrics
        weights = metrics.weights
        pivots = np.einsum("lcc->lc", weights) ** 2 if self.full_matrix else weights
        typical = (pivots ** (1 / self.n_axes)).prod(axis=1)
        return Metrics(weights, self.widest * typical * genes[:, -2].clip(min=0) ** 2)

    def matches(self, genes: Floats) -> Ints:
        """Each row's number of matches."""
        return np.take(self.n_matches, genes[:, -1].astype(np.int64), mode="clip")


class ParetoLoss(LexicographicLoss):
    """Focal units dropped, loss, and minus the size. Dropping fewer dominates, whatever the rest."""

    def dominates(self, other: LexicographicLoss, obj: slice = slice(None)) -> bool:
        dropped, loss, size = self.wvalues
        others = other.wvalues
        if dropped != others[0]:
            return dropped > others[0]
        return loss >= others[1] and size >= others[2] and self.wvalues != others


def undominated(wvalues: Floats) -> Flags:
    """Which rows no other dominates; of equal rows, the first."""
    dropped, losses, sizes = -wvalues[:, 0], -wvalues[:, 1], wvalues[:, 2]
    order = np.lexsort([-sizes, losses, dropped])
    largest_before = np.maximum.accumulate(np.append(0.0, sizes[order][:-1]))
    flags = np.empty(len(order), dtype=bool)
    flags[order] = sizes[order] > largest_before
    return flags & (dropped == dropped.min())


def select_nsga2(individuals: list[Individual], count: int) -> list[Individual]:
    """DEAP's NSGA-II selection, among those that drop the fewest focal units first."""
    chosen: list[Individual] = []
    ranked = select_best(individuals, len(individuals))
    for _, group in groupby(ranked, lambda one: one.fitness.wvalues[0]):
        if len(chosen) < count:
            chosen += tools.selNSGA2(list(group), count - len(chosen), nd="log")
    # Tournaments then favour good balance, which is the harder end of the front to reach.
    return select_best(chosen, count)


class FrontIsland(Island):
    """NSGA-II in one basis. `candidates` are all those among whom it last selected."""

    genome: FrontGenome
    candidates: list[Individual]
    loss_type = ParetoLoss
    default_select = staticmethod(select_nsga2)

    @cached_property
    def waiting(self) -> Floats:
        return np.zeros((0, self.genome.bounds.shape[1]))

    def breed(self, n_children: int) -> Floats:
        """Children with one number of matches. Others wait, as a full batch is far cheaper each."""
        while True:
            matches = self.genome.matches(self.waiting)
            counts = np.bincount(matches, minlength=1)
            if counts.max() >= n_children:
                break
            self.waiting = np.vstack([self.waiting, super().breed(self.size)])
        ready = np.flatnonzero(matches == counts.argmax())[:n_children]
        children = self.waiting[ready]
        self.waiting = np.delete(self.waiting, ready, axis=0)
        return children

    def admit(self, genes: Floats, n_survivors: int) -> int:
        # Candidates with one number of matches are evaluated together.
        order = np.argsort(self.genome.matches(genes), kind="stable")
        return super().admit(genes[order], n_survivors)

    def contenders(self, wvalues: Floats, n_survivors: int) -> Flags:
        return np.ones(len(wvalues), dtype=bool)

    def survivors(self, candidates: list[Individual], n_survivors: int) -> list[Individual]:
        self.candidates = candidates
        return list(self.toolbox.select(candidates, min(n_survivors, len(candidates))))


class FrontRace(Race):
    """Its hall of fame is the Pareto front of all bases."""

    def finalists(self) -> list[Island]:
        """One basis may be best at small sizes and another at large, so all on the front run on."""
        bases = {one.basis for one in self.hall_of_fame}
        return [island for island in self.running if island.basis in bases] or self.running

    def honour(self, island: Island) -> bool:
        assert isinstance(island, FrontIsland)
        n_known, everybody = len(self.hall_of_fame), [*self.hall_of_fame, *island.candidates]
        flags = undominated(np.array([one.fitness.wvalues for one in everybody]))
        self.hall_of_fame = select_best(list(compress(everybody, flags)), len(flags))
        return bool(flags[n_known:].any())

    def n_survivors(self, island: Island) -> int:
        return max(island.size // 2, 2)


@dataclass(frozen=True, kw_only=True, eq=False)
class FrontPlan(Plan):
    """Its `options` ask for one match, and `with_matches` gives the problem for more."""

    genome: FrontGenome
    island_type = FrontIsland
    race_type = FrontRace

    def evaluation(
        self, basis: Basis, loss: Loss, workers: Workers, budget: SearchBudget
    ) -> Callable[[Floats], Floats]:
        make = partial(self.evaluator, basis, LossAndSize(loss, self.problem), workers, budget)
        evaluator = cache(lambda n_matches: make(with_matches(self.problem, n_matches)))

        def evaluate(genes: Floats) -> Floats:
            matches = self.genome.matches(genes)
            rows: list[Floats] = []
            for n_matches in np.unique(matches).tolist():
                own = genes[matches == n_matches]
                rows.append(evaluator(n_matches)(self.genome.decode(own)).reshape(-1, 3))
                if len(rows[-1]) < len(own):
                    break
            return np.concatenate(rows)

        return evaluate


def with_matches(problem: Problem, n_matches: int) -> Problem:
    """The same cells and constraints, with another number of matches."""
    other = copy(problem)
    other.options = replace(problem.options, n_matches=n_matches)
    return other


@dataclass(frozen=True)
class LossAndSize:
    """Two losses: a fitness's first, and minus the effective size of those who serve as matches."""

    loss: Loss
    problem: Problem

    def __call__(self, matchings: Matchings) -> Floats:
        sizes = np.zeros(len(matchings))
        for treated_seek in self.problem.directions:
            group = matchings.controls if treated_seek else matchings.treated
            sizes += _effective_sizes(*group, self._concentrations)
        return np.column_stack([loss_rows(self.loss(matchings), len(matchings))[:, 0], -sizes])

    @cached_property
    def _concentrations(self) -> Floats:
        """With replacement a row stands for its cell, whose units share its weight by their own."""
        weights, cells = self.problem.sample.weights, self.problem.cells
        if not self.problem.options.replace:
            return np.ones(len(weights))
        shares = weights / cells.mass[cells.of_unit]
        return np.bincount(cells.of_unit, shares**2).astype(np.float64)[cells.of_unit]


@kernel
def _effective_sizes(starts: Ints, rows: Ints, weights: Floats, concentrations: Floats) -> Floats:
    sizes = np.empty(len(starts) - 1)
    by_row = np.zeros(len(concentrations))
    for matching in range(len(sizes)):
        entries = range(starts[matching], starts[matching + 1])
        for entry in entries:
            by_row[rows[entry]] += weights[entry]
        total = squares = 0.0
        for entry in entries:
            row = rows[entry]
            total += by_row[row]
            squares += by_row[row] ** 2 * concentrations[row]
            by_row[row] = 0.0
        sizes[matching] = total**2 / squares
    return sizes
