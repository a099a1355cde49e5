"""Each seeker shares its weight among the allowed partners near it.

One solution of the program in `shares.py` usually serves. Where it stretches the pairs too far, or
leaves the user's measure short of its goal, the program is solved again with that term dearer.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fitness import KS, Hellinger, Loss, Measure
from fitness.toolkit import MomentGaps, as_matchings, effective_size, in_name_order
from genmatch.data.own_weights import raked
from genmatch.distance.across import AcrossGroups
from genmatch.distance.problem import Problem
from genmatch.distance.protocol import Distance
from genmatch.distance.space import Space
from genmatch.refinement.confounding import confounding_score
from genmatch.refinement.features import MeasureFeatures, cluster_features, usual_features
from genmatch.refinement.objective import Objective
from genmatch.refinement.shares import Program, solve
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.errors import Option, warn
from genmatch_core.threads import one_thread

# A seeker lists this many units, or down to the fewest where all lists would pass the most links.
MOST_NEAR, FEWEST_NEAR, MOST_LINKS = 100, 16, 2_000_000
# The tails of a distribution may need partners from further off, which small samples can afford.
MOST_FAR, MOST_FAR_LINKS = 500, 100_000
# Distances this close are tied.
TIE = 1e-8
# The cost of the median listed link, and the penalty on squared shares: about ten pairs a seeker.
DISTANCE_COST, EVENNESS = 0.4, 0.6
# Seekers beyond so many for each effective partner add no information, and so no weight on balance.
MOST_LOAD = 3
# In risk sets, reuse costs this many times less. Controls are reused because they live long.
UNCROWDED = 1e4
# A share is a whole number of these steps of its seeker's largest. A power of 2 divides exactly.
N_STEPS = 256
# A measure of distributions is taken to this share of the start's, or as near as the rounds get.
GOAL = 0.35
# A measure's penalty rises from the first of these multiples of Σw² to the second.
FIRST_PENALTY, LAST_PENALTY = 0.5, 20.0
# If the measure is still worse than at the start, these are tried too.
LAST_RESORTS = 100.0, 500.0, 2_500.0
# The rise takes so many rounds, or down to the fewest where together they would pass this many links.
MOST_ROUNDS, FEWEST_ROUNDS, LINKS_IN_ROUNDS = 9, 3, 3_000_000
# Under `max_stretch`, the cost of distance is doubled until it is this many times the usual.
MOST_CLOSENESS = 4096
# The partners whose own sample weights set a seeker's tilt lie about this far, beside the median.
TILTING_REACH = 1 / 8
# Tilts are raked to the 0/1 columns so many times. The program removes what imbalance is left.
N_RAKINGS = 10


class Spreading:
    """One refinement. For ATE each group is balanced against the other, and so against everybody."""

    def __init__(
        self,
        problem: Problem,
        space: Space,
        start: Pairing,
        strata: Ints | None,
        measure: Measure,
    ) -> None:
        self.problem, self.start, self.strata, self.measure = problem, start, strata, measure
        self.is_on_shapes = isinstance(measure, KS | Hellinger | MomentGaps)
        self.distance = AcrossGroups(problem, space, np.unique(start.seekers))
        self.covariates = in_name_order(problem.sample.to_balance(problem.options.estimand))

    @one_thread()
    def run(self, max_stretch: float) -> Pairing | None:
        """The spread pairs, or None if none are found that improve the measure within the stretch."""
        start, first_losses = self.start, self._losses(self.start)
        if not any(loss.any() for loss in first_losses):
            return None
        del self._judges  # A large sample needs their memory for the program.
        score = confounding_score(self.covariates)
        groups = self.problem.cell_is_treated[start.seekers]
        sides = [
            Side(self, start.take(np.flatnonzero(groups == group)), score)
            for group in np.unique(groups)
        ]
        if max_stretch == np.inf:
            del self.distance
        if (best := self._best(sides, first_losses, max_stretch)) is None:
            warn(
                "No sharing of weight kept the balance measure as low as it was",
                *[" within ", Option("max_stretch")] * (max_stretch < np.inf),
                ", so each unit keeps whole partners, and the estimate can move with the seed.",
            )
        return best

    def _best(
        self, sides: "list[Side]", first_losses: list[Floats], max_stretch: float
    ) -> Pairing | None:
        n_links = sum(side.n_links for side in sides)
        n_rounds = np.clip(LINKS_IN_ROUNDS // n_links, FEWEST_ROUNDS, MOST_ROUNDS)
        goal = GOAL if self.is_on_shapes else 1.0
        best, least, closeness = None, np.inf, 1
        for penalty in (0, *np.geomspace(FIRST_PENALTY, LAST_PENALTY, n_rounds), *LAST_RESORTS):
            if least <= (1.0 if penalty in LAST_RESORTS else goal):
                break
            for side in sides if penalty else ():
                side.press_measure(penalty)
            while self._is_too_far(pairs := _solve(sides, closeness), max_stretch):
                if (closeness := 2 * closeness) > MOST_CLOSENESS:
                    return best
            losses = list(zip(self._losses(pairs), first_losses, strict=True))
            share = max(now[0] / (first[0] or 1.0) for now, first in losses)
            if share < 0.99 * least and all(tuple(now) <= tuple(first) for now, first in losses):
                best, least = pairs, share
        return best

    def _is_too_far(self, pairs: Pairing, max_stretch: float) -> bool:
        if max_stretch == np.inf:
            return False
        limit = max_stretch * self.start.weights @ _lengths(self.distance, self.start)
        return bool(pairs.weights @ _lengths(self.distance, pairs) > limit)

    @cached_property
    def _judges(self) -> tuple[Objective, Loss]:
        cells, covariates = self.problem.cells, self.covariates
        focal = cells.total(self.start.as_seeker)
        objective = Objective(self.measure.behind, covariates, cells.first, focal)
        return objective, self.measure.bind(covariates)

    def _losses(self, pairs: Pairing) -> list[Floats]:
        """Those that must not rise: of the statistics behind the measure, and its own."""
        cells, (objective, own_loss) = pairs.cells, self._judges
        ends = cells.first[pairs.seekers], cells.first[pairs.partners]
        listed = as_matchings(*ends, pairs.weights, self.covariates.treated, tilts=pairs.tilts)
        behind = objective.losses(objective.statistics(cells.total(pairs.unit_weights)))
        return [*behind, np.asarray(own_loss(listed))[0]]


class Side:
    """The program of one group's seekers."""

    def __init__(self, whole: Spreading, start: Pairing, score: Floats) -> None:
        cells, factors, self._whole = start.cells, whole.problem.factors, whole
        n_seeking = int(np.count_nonzero(start.as_seeker))
        n_near = int(np.clip(MOST_LINKS // n_seeking, FEWEST_NEAR, MOST_NEAR))
        if whole.is_on_shapes:
            n_near = max(n_near, min(MOST_FAR_LINKS // n_seeking, MOST_FAR))
        links, distances = near_links(whole.distance, start, n_near)
        seekers, rows, n_links = np.unique(links.seekers, return_inverse=True, return_counts=True)
        self._used, partners = np.unique(links.partners, return_inverse=True)
        starts, self._mass = offsets(n_links), cells.total(start.as_seeker)
        further = distances**2 - np.minimum.reduceat(distances, starts[:-1])[rows] ** 2
        untied = further[further > TIE * distances]
        further /= np.median(untied) if len(untied) else 1.0
        capacities, weights = cells.counts * 1.0, self._mass[seekers]
        if factors is not None:
            # Partners share by their own sample weights, and weigh more in all where those are high.
            capacities, nearness = cells.total(factors), np.exp(-further / TILTING_REACH)
            tilts = np.add.reduceat(nearness * capacities[links.partners], starts[:-1])
            tilts /= np.add.reduceat(nearness * cells.counts[links.partners], starts[:-1])
            strata = 0 * seekers if whole.strata is None else whole.strata[cells.first[seekers]]
            # A metric that weighs a 0/1 column heavily makes strata of it, which no shares cross.
            binary = whole.covariates.values[cells.first[seekers]].T[whole.covariates.n_levels == 2]
            for classes in [1 * (one > one.min()) for one in binary] * N_RAKINGS + [strata]:
                tilts = raked(tilts, weights, [classes])
            links, weights = replace(links, tilts=tilts[rows]), weights * tilts
        self._links, self._rows, self.n_links = links, rows, len(rows)
        usual = usual_features(whole.covariates, score, start.as_seeker, cells.first[self._used])
        # Over time, balancing units would favour the controls that are treated later.
        sample = whole.problem.sample
        clusters = None if sample.timing else sample.clusters
        even = cluster_features(clusters, cells, self._mass, self._used)
        self._usual = np.hstack([usual, even]) if even.size else usual
        size = min(effective_size(start.as_seeker), MOST_LOAD * effective_size(start.as_partner))
        room = UNCROWDED if sample.windows else 1
        self._program = Program(
            starts=starts,
            partners=partners,
            costs=DISTANCE_COST * further,
            weights=weights * size / weights.sum(),
            capacities=room * capacities[self._used],
            features=self._usual,
            evenness=room * EVENNESS,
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
        loads = self._links.cells.total(by_unit) / by_unit.sum()
        target = self._mass / self._mass.sum()
        scale = np.float32(np.sqrt(penalty / effective_size(by_unit)))
        added = [scale * terms.about(target, loads, self._used) for terms in self._measure_features]
        self._program = self._program._replace(features=np.hstack([self._usual, *added]))

    @cached_property
    def _measure_features(self) -> list[MeasureFeatures]:
        covariates, cells = self._whole.covariates, self._links.cells
        return [MeasureFeatures(part, covariates, cells) for part in self._whole.measure.behind]


def near_links(distance: Distance, start: Pairing, n_near: int) -> tuple[Pairing, Floats]:
    """The start's links and those to each seeker's nearest units, in order, with their distances.

    Units that tie for the end of a list are all left out, so that no order decides among them.
    """
    cells, seekers = start.cells, np.unique(start.seekers)
    listed, distances = distance.cheapest(seekers, np.zeros(len(cells)), n_near + 1)
    beyond = np.where(cells.counts[listed].cumsum(axis=1) > n_near, distances, np.inf)
    rows, places = np.nonzero(distances < beyond.min(axis=1, keepdims=True) - TIE)
    keys = np.append(seekers[rows], start.seekers) * len(cells)
    keys += np.append(listed[rows, places], start.partners)
    keys, kept = np.unique(keys, return_index=True)
    links = Pairing(cells, *np.divmod(keys, len(cells)), np.ones(len(keys)))
    return links, np.append(distances[rows, places], _lengths(distance, start))[kept]


def _lengths(distance: Distance, pairs: Pairing) -> Floats:
    return distance.along(pairs.seekers, pairs.partners)


def _solve(sides: list[Side], closeness: float) -> Pairing:
    """All sides' pairs together."""
    return Pairing.joined([side.solve(closeness) for side in sides])
