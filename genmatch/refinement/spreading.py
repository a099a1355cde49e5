"""Each seeker shares its weight among the allowed partners near it.

One solution of the program in `shares.py` usually serves. Where it stretches the pairs too far, or
leaves the user's measure short of its goal, the program is solved again with that term dearer.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fitness import KS, Covariates, Hellinger, Measure
from fitness.toolkit import as_matchings, effective_size, in_name_order
from genmatch.data.own_weights import raked
from genmatch.distance.problem import Problem
from genmatch.distance.space import Space
from genmatch.refinement.candidates import Candidates
from genmatch.refinement.features import MeasureFeatures, confounding_score, usual_features
from genmatch.refinement.objective import Objective
from genmatch.refinement.shares import Program, solve
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.threads import one_thread

# A seeker lists this many units, or down to the fewest where all lists would pass the most links.
MOST_NEAR, FEWEST_NEAR, MOST_LINKS = 100, 16, 2_000_000
# Distances this close are tied.
TIE = 1e-8
# The cost of the median listed link, and the penalty on squared shares: about ten pairs a seeker.
DISTANCE_COST, EVENNESS = 0.4, 0.6
# A share is a whole number of these steps of its seeker's largest. A power of 2 divides exactly.
N_STEPS = 256
# A measure of distributions is taken to this share of the start's, or as near as the rounds get.
GOAL = 0.35
# A measure's penalty begins at this multiple of Σw², and grows by this factor in each round.
FIRST_PENALTY, GROWTH, MOST_ROUNDS = 0.5, 1.6, 12


@one_thread()
def spread_out(
    problem: Problem,
    transform: Floats,
    start: Pairing,
    strata: Ints | None,
    measure: Measure,
    max_stretch: float,
) -> Pairing | None:
    """The spread pairs, or None if none are found that keep the measure and the stretch."""
    sample, cells = problem.sample, problem.cells
    covariates = in_name_order(sample.to_balance(problem.options.estimand))
    score = confounding_score(covariates.values, covariates.treated, covariates.sample_weights)
    space, treated_seeks = (
        Space.of(problem.cell_values, transform),
        problem.cell_is_treated[start.seekers],
    )
    sides = [
        Side(
            problem,
            space,
            start.take(np.flatnonzero(treated_seeks == group)),
            strata,
            covariates,
            score,
            measure,
        )
        for group in np.unique(treated_seeks)
    ]
    focal = cells.total(start.as_seeker)
    objective, own_loss = (
        Objective(measure.behind, covariates, cells.first, focal),
        measure.bind(covariates),
    )

    def losses(pairs: Pairing) -> list[Floats]:
        ends = cells.first[pairs.seekers], cells.first[pairs.partners]
        own = own_loss(as_matchings(*ends, pairs.weights, sample.treated, tilts=pairs.tilts))[0]
        return [*objective.losses(objective.statistics(cells.total(pairs.unit_weights))), own]

    first_losses, nearest = losses(start), start.weights @ _distances(space, start)
    goal = GOAL if isinstance(measure, KS | Hellinger) else 1.0
    best, least, closeness = None, np.inf, 1.0
    for n_rounds in range(MOST_ROUNDS):
        for _ in range(MOST_ROUNDS):
            pairs = _joined([side.solve(closeness) for side in sides])
            if (
                max_stretch == np.inf
                or pairs.weights @ _distances(space, pairs) <= max_stretch * nearest
            ):
                break
            closeness *= 2
        else:
            break
        now = list(zip(losses(pairs), first_losses, strict=True))
        if all(tuple(loss) <= tuple(first) for loss, first in now):
            share = max(loss[0] / (first[0] or 1.0) for loss, first in now)
            if share < 0.99 * least:
                best, least = pairs, share
            if share <= goal:
                break
        for side in sides:
            side.press_measure(FIRST_PENALTY * GROWTH**n_rounds)
    return best


class Side:
    """The program of one group's seekers. For ATE, balancing each side balances everybody."""

    def __init__(
        self,
        problem: Problem,
        space: Space,
        start: Pairing,
        strata: Ints | None,
        covariates: Covariates,
        score: Floats,
        measure: Measure,
    ) -> None:
        cells, self._covariates, self._measure = problem.cells, covariates, measure
        self._links, distances = _near_links(problem, space, start)
        own, self._rows, n_links = np.unique(
            self._links.seekers, return_inverse=True, return_counts=True
        )
        self._used, partners = np.unique(self._links.partners, return_inverse=True)
        starts, self._mass = offsets(n_links), cells.total(start.as_seeker)
        further = distances**2 - np.minimum.reduceat(distances, starts[:-1])[self._rows] ** 2
        untied = further[further > TIE * distances]
        further /= np.median(untied) if len(untied) else 1.0
        capacities, weights = cells.counts * 1.0, self._mass[own]
        if problem.factors is not None:
            # A seeker's partners weigh more in all where their own sample weights are high.
            capacities, nearness = cells.total(problem.factors), np.exp(-8 * further)
            tilts = np.divide(
                *(
                    np.bincount(self._rows, nearness * total[self._links.partners])
                    for total in (capacities, cells.counts)
                )
            )
            tilts = raked(tilts, weights, [0 * own if strata is None else strata[cells.first[own]]])
            self._links, weights = replace(self._links, tilts=tilts[self._rows]), weights * tilts
        self._usual = usual_features(covariates, score, start.as_seeker, cells.first[self._used])
        self._program = Program(
            starts=starts,
            partners=partners,
            costs=DISTANCE_COST * further,
            weights=weights * effective_size(start.as_seeker) / weights.sum(),
            capacities=capacities[self._used],
            features=self._usual,
            evenness=EVENNESS,
        )

    def solve(self, closeness: float) -> Pairing:
        """The pairs, with distance this many times dearer than usual."""
        program, rows = self._program, self._rows
        shares = solve(program._replace(costs=closeness * program.costs))
        steps = np.rint(N_STEPS * shares / np.maximum.reduceat(shares, program.starts[:-1])[rows])
        weights = self._mass[self._links.seekers] / np.bincount(rows, steps)[rows] * steps
        self._pairs = replace(self._links, weights=weights).take(np.flatnonzero(steps))
        return self._pairs

    def press_measure(self, penalty: float) -> None:
        """Add the measure to the program, where the last pairs left it worst."""
        by_unit = self._pairs.as_partner
        loads, target = (
            self._links.cells.total(by_unit) / by_unit.sum(),
            self._mass / self._mass.sum(),
        )
        scale = np.float32(np.sqrt(penalty / effective_size(by_unit)))
        added = [scale * terms.about(target, loads, self._used) for terms in self._measure_features]
        self._program = self._program._replace(features=np.hstack([self._usual, *added]))

    @cached_property
    def _measure_features(self) -> list[MeasureFeatures]:
        return [
            MeasureFeatures(part, self._covariates, self._links.cells)
            for part in self._measure.behind
        ]


def _near_links(problem: Problem, space: Space, start: Pairing) -> tuple[Pairing, Floats]:
    """The start's links and those to each seeker's nearest units, in order, with their distances.

    Units that tie for the end of a list are all left out, so that no order decides among them.
    """
    cells, seekers = problem.cells, np.unique(start.seekers)
    n_near = int(np.clip(MOST_LINKS // cells.counts[seekers].sum(), FEWEST_NEAR, MOST_NEAR))
    candidates = Candidates(problem, space, seekers, np.arange(len(cells)))
    listed, distances = candidates.cheapest(np.zeros(len(cells)), n_near + 1)
    beyond = np.where(cells.counts[listed].cumsum(axis=1) > n_near, distances, np.inf)
    rows, places = np.nonzero(distances < beyond.min(axis=1, keepdims=True) - TIE)
    keys = np.append(seekers[rows], start.seekers) * len(cells)
    keys, kept = np.unique(
        keys + np.append(listed[rows, places], start.partners), return_index=True
    )
    links = Pairing(cells, *np.divmod(keys, len(cells)), np.ones(len(keys)))
    return links, np.append(distances[rows, places], _distances(space, start))[kept]


def _distances(space: Space, pairs: Pairing) -> Floats:
    squares = sum((axis[pairs.seekers] - axis[pairs.partners]) ** 2 for axis in space.coordinates.T)
    return np.sqrt(squares)


def _joined(sides: list[Pairing]) -> Pairing:
    names = "seekers", "partners", "weights", *(() if sides[0].tilts is None else ("tilts",))
    return Pairing(
        sides[0].cells, *(np.concatenate([getattr(side, name) for side in sides]) for name in names)
    )
