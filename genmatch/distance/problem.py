"""What stays the same for every metric that is tried on a sample."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pandas.util import hash_array, hash_pandas_object

from genmatch.data.cells import Cells
from genmatch.data.named import score_of
from genmatch.data.own_weights import own_factors
from genmatch.data.sample import Sample
from genmatch.distance.constraints import Constraints
from genmatch.distance.options import MatchOptions
from genmatch.distance.space import Space
from genmatch_core.arrays import Flags, Floats, Ints, offsets
from genmatch_core.errors import DataError, Option

if TYPE_CHECKING:
    from genmatch.distance.neighbours.index import Points

# Searching among fewer values than this is quicker than ordering the rows.
FEW_LEVELS = 8


class Problem:
    """A sample with its options, its constraints and its cells of interchangeable units.

    `keep_apart` lists further columns on which the units of a cell must agree. With `on_score`,
    the distance is the propensity score alone.
    """

    def __init__(
        self,
        sample: Sample,
        options: MatchOptions,
        keep_apart: Iterable[Any] = (),
        on_score: bool = False,
    ) -> None:
        self.sample, self.options = sample, options
        self.on_score = on_score
        self.constraints = Constraints(sample, options)
        values = sample.distance.values
        others = [sample.treated, *keep_apart, *self.constraints.distinguishing_columns()]
        self.cells = Cells.of_equal_rows(values, others, sample.weights)
        has_repeats = len(self.cells) < len(values)
        self.cell_values = values.take(self.cells.first, axis=0) if has_repeats else values
        self.cell_is_treated: Flags = sample.treated[self.cells.first]
        # For each direction of matching, whether the treated are the ones that seek.
        self.directions = {"ATT": [True], "ATC": [False], "ATE": [True, False]}[options.estimand]
        for treated_seek in self.directions:
            n_partners = self.cells.counts[self.cells_of_group(not treated_seek)].sum()
            if n_partners < options.fewest_matches:
                raise DataError(
                    f"Each unit needs {options.fewest_matches} matches, but there are only "
                    f"{n_partners} {'controls' if treated_seek else 'treated units'}. Lower ",
                    Option("n_matches" if options.min_matches is None else "min_matches"),
                    ".",
                )

    def cells_of_group(self, treated: bool) -> Ints:
        """One group's cells on the common support."""
        eligible = self.constraints.eligible[self.cells.first]
        return np.flatnonzero(eligible & (self.cell_is_treated == treated))

    def points(self, space: Space, treated_seek: bool) -> "Points":
        """The cells, at their coordinates in a space, under the constraints on one direction."""
        from genmatch.distance.neighbours.index import Points  # It starts numba.

        constraints, first = self.constraints, self.cells.first
        forbidden = self.cells.of_unit[constraints.forbidden]
        coordinates = space.coordinates
        if len(constraints.limits):
            calipers = constraints.sought_by(self.sample.treated == treated_seek)
            coordinates = np.hstack([coordinates, calipers[first]])
        return Points(
            coordinates=coordinates,
            counts=self.cells.counts,
            strata=constraints.strata[first],
            limits=constraints.limits,
            forbidden=np.concatenate([forbidden, forbidden[:, ::-1]]),
        )

    @cached_property
    def factors(self) -> Floats | None:
        """How much each unit counts, as a match, for its own sample weight."""
        sample, strata = self.sample, self.constraints.strata
        alike = [[strata], [strata, *sample.covariates.values.T]]
        return own_factors(sample, self.options.estimand, alike, self.on_score)

    @cached_property
    def ranks(self) -> Ints:
        return tie_ranks(self.sample, self.options.seed)

    def turns(self, seekers: Ints) -> Ints:
        """The order in which some units choose their matches, or win ties."""
        if self.options.order == "largest":
            # A control's score is its probability of being one.
            scores = score_of(self.sample).values[seekers]
            falling = np.where(self.sample.treated[seekers], -scores, scores)
            order = np.argsort(falling)
            is_tied = not np.diff(falling[order]).all()
            return np.lexsort([self.ranks[seekers], falling]) if is_tied else order
        return np.argsort(seekers if self.options.order == "data" else self.ranks[seekers])


def tie_ranks(sample: Sample, seed: int = 0) -> Ints:
    """The order in which units win ties: a seeded hash of the covariates, then of the label.

    Values enter by rank and columns by name, so row order, column order and units are irrelevant.
    """
    names = sample.distance.names
    texts = np.array([f"{seed}:{text}" for text in (*names, "")], dtype=object)
    *salts, label_salt = hash_array(texts, categorize=False)
    of_values = np.zeros(len(sample), dtype=np.uint64)
    for name, column, salt in zip(names, sample.distance.values.T, salts, strict=True):
        # An estimated score says nothing new, and its last digits depend on row order.
        if name in sample.covariates.names:
            of_values += hash_array(_levels(column).astype(np.uint64) + salt)
    order = np.argsort(of_values)
    if not np.diff(of_values[order]).all():
        ids = sample.ids.map(repr) if sample.ids.dtype == object else sample.ids
        of_labels = hash_array(hash_pandas_object(ids).to_numpy() + label_salt)
        order = np.lexsort([of_labels, of_values])
    ranks = np.empty(len(sample), dtype=np.int64)
    ranks[order] = np.arange(len(sample))
    return ranks


def _levels(column: Floats) -> Ints:
    """Each value's place among the distinct ones."""
    rising = np.sort(column)
    is_new = rising[1:] != rising[:-1]
    if np.count_nonzero(is_new) < FEW_LEVELS:
        return rising[1:][is_new].searchsorted(column, side="right")
    levels = np.empty(len(column), dtype=np.int64)
    levels[column.argsort()] = offsets(is_new)
    return levels
