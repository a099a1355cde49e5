"""Weights that flow along the pairs that a matching's calipers and other rules allow.

Samples use the links on which the matching would spread, and some others from further off. Bounds
hold over every allowed pair, listed or not.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from frontier.blocks import Blocks
from frontier.family import Scope
from frontier.optimised.feasible import Routes, evened
from genmatch import Match
from genmatch.toolkit.designs import Pairing
from genmatch.toolkit.distance import AcrossGroups, Neighbours, Problem, Space, near_links
from genmatch_core.arrays import Floats, Ints, offsets

# Near and far links each number about this many in all, within these limits for each unit.
N_LINKS, FEWEST_LISTED, MOST_LISTED = 40_000, 4, 100
# A matching with more pairs than this, which only ties can give, is scored without its rules.
MOST_OWN_PAIRS = 2_000_000
# Levels are stretched over this range, beside which the distances that break their ties are small.
LEVELS_RANGE = 1e10
NEARLY = 0.99


def has_allowed_pairs(matched: Match | None) -> bool:
    """Whether the matching has rules for single pairs, and pairs from which to start."""
    if matched is None or (pairs := matched.pairing) is None or pairs.n_pairs > MOST_OWN_PAIRS:
        return False
    design = matched.design
    has_other_rules = design.has_sets or design.supplied or matched.sample.windows
    return bool(design.options.of_single_pairs) and not has_other_rules


@dataclass(frozen=True, eq=False)
class AllowedPairs(Routes):
    """A source is a seeker, with the weight that its matches have in the matching.

    For ATE, each unit's own weight is one more source, after those, with a link to itself.
    `pairs` has the seekers' links, and `start` the matching's flows. `forward` finds partners among
    all allowed pairs, and `reverse` finds seekers.
    """

    is_free = False

    pairs: Pairing
    start: Floats
    forward: Neighbours
    reverse: Neighbours

    @classmethod
    def of(cls, scope: Scope, matched: Match, capacities: Floats) -> Self:
        assert matched.pairing is not None
        sample, pool, n_units = scope.sample, scope.pool, len(scope.sample)
        whole = matched.pairing.between_units()
        own = whole.take(np.flatnonzero(scope.available[whole.partners]))
        seekers = scope.by_rank(own.as_seeker > 0)
        problem = Problem(sample, matched.design.options, [np.arange(n_units)])

        def neighbours(coordinates: Floats, units: Ints, others: Ints) -> Neighbours:
            space = Space(coordinates, np.zeros(coordinates.shape[1]))
            return Neighbours(problem.points(space, sample.treated[seekers[0]]), units, others)

        distance = AcrossGroups(problem, matched.metric.space(), seekers)
        near = near_links(distance, own, _n_listed(len(seekers)))[0]
        # Random links let weight cross the graph in few steps, and reach every possible partner.
        random = np.random.default_rng(0).random((n_units, 2))[scope.ranks]
        far = neighbours(random, pool, seekers).cheapest(
            np.arange(len(pool)), np.zeros(len(seekers)), _n_listed(len(pool))
        )[0]
        places = np.zeros(n_units, dtype=np.int64)
        places[seekers], places[pool] = np.arange(len(seekers)), np.arange(len(pool))
        own_keys, near_keys = (
            places[one.seekers] * len(pool) + places[one.partners] for one in (own, near)
        )
        far_keys = far * len(pool) + np.arange(len(pool))[:, None]
        keys = np.union1d(near_keys[scope.available[near.partners]], far_keys[far >= 0])
        sources, partners = np.divmod(keys, len(pool))
        flows = np.bincount(keys.searchsorted(own_keys), own.partner_weights, len(keys)) * 1.0
        by_seeker = np.bincount(sources, flows) / own.as_seeker[seekers]
        tilts = None if own.tilts is None else by_seeker[sources]
        pairs = Pairing(own.cells, seekers[sources], pool[partners], flows, tilts)

        selves = np.flatnonzero(whole.as_seeker[pool])
        sources = np.append(sources, len(seekers) + np.arange(len(selves)))
        flows = np.append(flows, whole.as_seeker[pool[selves]])
        flows /= flows.sum()
        blocks = Blocks(offsets(np.bincount(sources)), np.bincount(sources, flows) * 1.0)
        # A tree on the calipers' columns rules out most seekers at once.
        limited = np.hstack([problem.constraints.caliper_values, random[:, :1]])
        limited /= np.ptp(limited, axis=0).clip(1e-300)
        searches = neighbours(limited, seekers, pool), neighbours(limited, pool, seekers)
        partners = np.append(partners, selves)
        return cls(scope.blocks, capacities, blocks, partners, pairs, flows, *searches)

    @cached_property
    def even(self) -> Floats:
        return evened(self, self.start)

    @cached_property
    def largest(self) -> float:
        """Short of the most even flows, where the curve is vertical and no bracket is narrow."""
        return max(1 / self.square(self.loads(self.start)), NEARLY * self.even_size)

    def over_all_pairs(self, levels: Floats, costs: Floats) -> list[tuple[Floats, Floats]]:
        """Costs bounded the levels only along listed links. Lower the levels, or raise the costs."""
        n_seekers = self.sources.of_unit[len(self.pairs.seekers) - 1] + 1
        lowered = np.append(_least(self.forward, n_seekers, costs), levels[n_seekers:])
        raised = np.maximum(costs, -_least(self.reverse, len(costs), -levels[:n_seekers]))
        return [(lowered, costs), (levels, raised)]

    def pairing(self, flows: Floats) -> Pairing:
        """The pairs in use."""
        pairs, paired = self.pairs, flows[: len(self.pairs.seekers)]
        weights = paired * (pairs.weights.sum() / paired.sum())
        weights = weights if pairs.tilts is None else weights / pairs.tilts
        return replace(pairs, weights=weights).take(np.flatnonzero(weights))


def _least(neighbours: Neighbours, n_units: int, values: Floats) -> Floats:
    """For each unit, a bound on the values of all the others that it may be paired with."""
    unit = (np.ptp(values) or 1e-9) / LEVELS_RANGE
    found = neighbours.cheapest(np.arange(n_units), (values - values.min()) / unit, 1)[0][:, 0]
    # The distance, which is under 100, may have hidden a slightly lower value.
    return np.append(values - 100 * unit, np.inf)[found]


def _n_listed(n_listing: int) -> int:
    return int(np.clip(N_LINKS // n_listing, FEWEST_LISTED, MOST_LISTED))
