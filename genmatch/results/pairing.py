"""Who is matched to whom, stored between cells so that massive ties stay small."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.cells import Cells
from genmatch.data.own_weights import link_tilts, own_factors, raked
from genmatch.data.sample import Sample
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError

MOST_PAIRS = 10_000_000


@dataclass(frozen=True, eq=False)
class Pairing:
    """Weighted links from seeking cells to partner cells.

    A link stands for every pair of their units, weighted by the two units' shares of their cells.
    Its seeker weighs the link's weight in it. With `tilts`, its partner weighs that many times more.
    """

    cells: Cells
    seekers: Ints
    partners: Ints
    weights: Floats
    tilts: Floats | None = None

    @staticmethod
    def joined(parts: Sequence["Pairing"]) -> "Pairing":
        """All the links of some pairings of the same cells."""
        names = "seekers", "partners", "weights", *(() if parts[0].tilts is None else ("tilts",))
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return Pairing(parts[0].cells, *columns)

    def tilted(self, factors: Floats | None, treated: Flags) -> "Pairing":
        """The same pairs, in which matches count for their own sample weights."""
        if factors is None:
            return self
        sides = treated[self.cells.first[self.seekers]] * 1
        tilts = link_tilts(self.cells, factors, self.seekers, self.partners, self.weights, sides)
        return replace(self, tilts=tilts)

    def keeping_shares(self, margins: Sequence[Ints], treated: Flags) -> "Pairing":
        """The same pairs, in which the matches of each class weigh what its seekers do."""
        if self.tilts is None or not margins:
            return self
        seekers = self.cells.first[self.seekers]
        sides = [2 * classes[seekers].astype(np.int64) + treated[seekers] for classes in margins]
        return replace(self, tilts=raked(self.tilts, self.weights, sides))

    @property
    def partner_weights(self) -> Floats:
        return self.weights if self.tilts is None else self.weights * self.tilts

    @cached_property
    def as_seeker(self) -> Floats:
        """Each unit's total weight in the pairs that it sought."""
        return self.per_unit(self.seekers, self.weights) * self.cells.shares

    @cached_property
    def as_partner(self) -> Floats:
        """Each unit's total weight as the match of others."""
        return self.per_unit(self.partners, self.partner_weights) * self.cells.shares

    @property
    def unit_weights(self) -> Floats:
        return self.as_seeker + self.as_partner

    @cached_property
    def sets(self) -> Ints:
        """For each unit, a number that it shares with all that links join it to; −1 if unused."""
        from scipy.sparse import coo_array, csgraph

        links = np.ones(len(self.seekers), dtype=bool), (self.seekers, self.partners)
        graph = coo_array(links, shape=(len(self.cells), len(self.cells)))
        of_cell = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
        return np.where(self.unit_weights > 0, of_cell[self.cells.of_unit], -1)

    @property
    def n_pairs(self) -> int:
        return int(self.cells.counts[self.seekers] @ self.cells.counts[self.partners])

    @property
    def reuses_matches(self) -> bool:
        return bool(np.bincount(self.partners, self.cells.counts[self.seekers]).max() > 1)

    def per_unit(self, ends: Ints, values: Floats) -> Floats:
        """For each unit, the sum of a value per link over the links that end in its cell."""
        totals = np.bincount(ends, values, minlength=len(self.cells))
        return np.asarray(totals[self.cells.of_unit], dtype=np.float64)

    def scatter_within_cells(self, values: Floats, unit_weights: Floats) -> float:
        """What differences between cell means leave out of the pairs' weighted sum of squares."""
        return float(unit_weights @ (values - self.cells.mean(values)[self.cells.of_unit]) ** 2)

    def split(self, cells: Cells) -> "Pairing":
        """The same pairs, as links between smaller cells."""
        parents = Cells(self.cells.of_unit[cells.first], cells.mass)
        n_links = int(parents.counts[self.seekers] @ parents.counts[self.partners])
        if n_links > MOST_PAIRS:
            raise DataError(
                f"Ties make {n_links:,} pairs, and at most {MOST_PAIRS:,} can be listed. "
                "The weights, the matched data, the balance table and estimates need no list."
            )
        seekers, links = parents.members(self.seekers)
        partners, owners = parents.members(self.partners[links])
        seekers = seekers[owners]
        weights = self.weights[links[owners]] * parents.shares[seekers] * parents.shares[partners]
        tilts = None if self.tilts is None else self.tilts[links[owners]]
        return Pairing(cells, seekers, partners, weights, tilts)

    def take(self, links: Ints) -> "Pairing":
        tilts = None if self.tilts is None else self.tilts[links]
        ends = self.seekers[links], self.partners[links]
        return Pairing(self.cells, *ends, self.weights[links], tilts)

    def between_units(self) -> "Pairing":
        """A link for every pair, ordered by seeker and then by partner."""
        pairs = self.split(Cells.of_single_units(self.cells.unit_weights))
        return pairs.take(np.lexsort([pairs.partners, pairs.seekers]))

    def unit_pairs(self) -> tuple[Ints, Ints, Floats]:
        """Every pair's seeker, partner and weight, in that order."""
        pairs = self.between_units()
        return pairs.seekers, pairs.partners, pairs.weights


def share_out(seekers: Ints, partners: Ints, mass: Floats) -> Floats:
    """Each link's weight: its seeker's mass, shared among its partners in proportion to theirs."""
    return mass[seekers] * (mass[partners] / np.bincount(seekers, mass[partners])[seekers])


def within_strata(sample: Sample, strata: Ints, estimand: Estimand) -> Pairing:
    """Each focal unit is paired with all of the other group in its stratum, if there are any."""
    cells = Cells.of_equal([strata, sample.treated], sample.weights)
    by_group = np.full((strata.max() + 1, 2), -1)
    by_group[strata, sample.treated * 1] = cells.of_unit
    controls, treated = by_group[(by_group >= 0).all(axis=1)].T
    seekers, partners = np.append(treated, controls), np.append(controls, treated)
    seeks = sample.to_balance(estimand).focal[cells.first[seekers]]
    return Pairing(cells, seekers[seeks], partners[seeks], cells.mass[seekers[seeks]])


def matched_within(sample: Sample, strata: Ints, estimand: Estimand) -> Pairing:
    """The same pairs, in which the matches in a small stratum count for their own weights."""
    factors = own_factors(sample, estimand, [[strata]])
    return within_strata(sample, strata, estimand).tilted(factors, sample.treated)
