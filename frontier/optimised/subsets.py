"""From fractional weights to a good subset of controls."""

from dataclasses import dataclass, field
from itertools import combinations
from math import comb

import numpy as np

from frontier.blocks import Blocks
from frontier.optimised.objective import SubsetObjective
from genmatch_core.arrays import Flags, Floats
from genmatch_core.budgets import Budget

MOST_TO_ENUMERATE = 5_000
MOST_PASSES = 30
MOST_ANNEALING_STEPS = 20_000
FIRST_HEAT = 1.0
SWAP_OVERHEAD = 20_000


def rounded(weights: Floats, size: int, blocks: Blocks, generator: np.random.Generator) -> Flags:
    """A subset that holds each control with a probability of `size` times its weight."""
    odds = np.minimum(size * weights, 1 - 1e-12)
    draws = generator.random(len(weights))
    # Pareto sampling: the order of these keys gives a fixed size and nearly those probabilities.
    keys = odds / (1 - odds) * (1 - draws) / np.maximum(draws, 1e-300)
    return blocks.cheapest(-keys, size)


@dataclass(eq=False)
class LocalSearch:
    """Replaces one control at a time, and remembers the `best` subset and its value, `upper`.

    It swaps towards the summary `goal`, and ends at the budget or once the value is `enough`.
    """

    objective: SubsetObjective
    blocks: Blocks
    goal: Floats
    enough: float
    generator: np.random.Generator
    budget: Budget
    upper: float = field(default=np.inf, init=False)
    best: Flags = field(init=False)

    def descend(self, start: Flags) -> None:
        """Make the best replacement for each control in turn, until none helps."""
        chosen = start.copy()
        for _ in range(MOST_PASSES):
            if not self._pass(chosen, 0.0)[0]:
                break

    def anneal(self) -> None:
        """Leave the best subset by random replacements that grow ever more careful."""
        if not self.budget.left:
            return
        chosen = self.best.copy()
        margin = self._pass(chosen, 0.0)[1]
        n_passes = min(MOST_ANNEALING_STEPS // chosen.sum(), 3 * len(chosen) // 10)
        allowed = self.budget.left
        for share_left in np.linspace(1, 0, n_passes, endpoint=False):
            # Cooling keeps up with the budget, so that the search does not stop while hot.
            share_left = min(share_left, 1.2 * self.budget.left / max(allowed, 1e-9) - 0.2)
            if share_left <= 0:
                break
            self._pass(chosen, FIRST_HEAT * share_left * margin)
        self.descend(chosen)

    def _pass(self, chosen: Flags, temperature: float) -> tuple[int, float]:
        """How many controls were replaced, and by what margin the typical one beat its rival."""
        objective, share = self.objective, 1 / chosen.sum()
        n_swaps, margins = 0, [0.0]
        work = SWAP_OVERHEAD + objective.swap_work + 3 * len(chosen)
        self.budget.spend(objective.work(chosen.sum()))
        summary = objective.summary(chosen * share)
        self._note(summary, chosen)
        for leaving in self.generator.permutation(np.flatnonzero(chosen)):
            if self.upper <= self.enough or chosen.all() or not self.budget.left:
                break
            self.budget.spend(work)
            without = summary - share * objective.column(leaving)
            penalties = objective.penalties(without, share, self.goal)
            own = penalties[leaving]
            rivals = np.where(_barred(chosen, leaving, self.blocks), np.inf, penalties)
            entering = rivals.argmin()
            if rivals[entering] == np.inf:
                continue
            margins.append(abs(rivals[entering] - own))
            if temperature:
                rivals[leaving] = own
                near = np.flatnonzero(rivals <= min(own, rivals[entering]) + 12 * temperature)
                noise = temperature * self.generator.gumbel(size=len(near))
                entering = near[(rivals[near] - noise).argmin()]
            elif rivals[entering] >= own - 1e-12 * abs(own):
                continue
            if entering != leaving:
                chosen[leaving], chosen[entering] = False, True
                summary, n_swaps = without + share * objective.column(int(entering)), n_swaps + 1
                self._note(summary, chosen)
        return n_swaps, float(np.median(margins))

    def _note(self, summary: Floats, chosen: Flags) -> None:
        if (value := self.objective.value(summary)) < self.upper:
            self.upper, self.best = value, chosen.copy()


def _barred(chosen: Flags, leaving: int, blocks: Blocks) -> Flags:
    """The controls that cannot take one's place."""
    return chosen if len(blocks) == 1 else chosen | (blocks.of_unit != blocks.of_unit[leaving])


def drawn_closer(
    objective: SubsetObjective, start: Flags, blocks: Blocks, remoteness: Floats, budget: Budget
) -> Flags:
    """Replace controls, the furthest first, by the closest that leave the balance as good."""
    chosen, share = start.copy(), 1 / start.sum()
    goal = summary = objective.summary(chosen * share)
    limit = objective.value(goal) + 1e-12 * objective.scale
    members = np.flatnonzero(chosen & (remoteness > remoteness[~chosen].min(initial=np.inf)))
    for leaving in members[np.argsort(-remoteness[members], kind="stable")]:
        if not budget.left:
            break
        budget.spend(SWAP_OVERHEAD + objective.swap_work + 3 * len(chosen))
        without = summary - share * objective.column(leaving)
        penalties = objective.penalties(without, share, goal)
        allowed = ~_barred(chosen, leaving, blocks) & (penalties <= penalties[leaving] + 1e-14)
        entering = int(np.where(allowed, remoteness, np.inf).argmin())
        if allowed[entering] and remoteness[entering] < remoteness[leaving]:
            swapped = without + share * objective.column(entering)
            if objective.value(swapped) <= limit:
                chosen[leaving], chosen[entering], summary = False, True, swapped
    return chosen


def enumerated(
    objective: SubsetObjective, size: int, blocks: Blocks, budget: Budget
) -> Flags | None:
    """The best of all subsets, or None if they are too many or the budget runs out."""
    n_controls, best, least = objective.n_controls, None, np.inf
    n_listed = min(size, n_controls - size)
    if n_listed > 10 or comb(n_controls, n_listed) * max(1, n_controls // 100) > MOST_TO_ENUMERATE:
        return None
    for listed in combinations(range(n_controls), n_listed):
        if best is not None and not budget.left:
            return None
        budget.spend(SWAP_OVERHEAD + objective.work(size))
        chosen = np.full(n_controls, n_listed != size)
        chosen[list(listed)] = n_listed == size
        if (np.bincount(blocks.of_unit, chosen) != blocks.quotas(size)).any():
            continue
        if (value := objective.value(objective.summary(chosen / size))) < least:
            best, least = chosen, value
    return best
