"""What stays the same for every metric that is tried on a sample."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from genmatch.data.cells import Cells
from genmatch.data.named import score_of
from genmatch.data.own_weights import pair_factors
from genmatch.data.redundancy import CONSTANT
from genmatch.data.sample import Sample
from genmatch.data.timing import Cohort
from genmatch.distance.constraints import Constraints
from genmatch.distance.options import MatchOptions
from genmatch.distance.space import Space
from genmatch.distance.table import entries
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError

if TYPE_CHECKING:
    from genmatch.distance.neighbours.index import Points


class Problem:
    """A sample with its options, its constraints and its cells of interchangeable units.

    `keep_apart` lists further columns on which the units of a cell must agree. With `on_score`,
    the distance is the propensity score alone. A `table` is the user's own distance, of treated
    units by controls, under which every unit is a cell.
    """

    def __init__(
        self,
        sample: Sample,
        options: MatchOptions,
        keep_apart: Iterable[Any] = (),
        on_score: bool = False,
        table: Floats | None = None,
    ) -> None:
        self.on_score, self.table = on_score, table
        self.sample, self.options = sample, _by_date(sample, options) if sample.windows else options
        self.constraints = Constraints(sample, options)
        values = sample.distance.values
        others = [sample.treated, *keep_apart, *self.constraints.distinguishing_columns()]
        others += [] if table is None else [np.arange(len(sample))]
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

    def between(self, seekers: Ints, partners: Ints) -> Floats:
        """The `table` from some cells of one group to some of the other, infinite where ruled out."""
        assert self.table is not None
        seekers, partners = self.cells.first[seekers], self.cells.first[partners]
        matrix = entries(self.table, self.sample.treated, seekers[:, None], partners)
        matrix[~self.constraints.allows(seekers, partners)] = np.inf
        return matrix

    @cached_property
    def factors(self) -> Floats | None:
        """How much each unit counts, as a match, for its own sample weight."""
        strata = self.constraints.strata
        return pair_factors(self.sample, self.options.estimand, strata, self.on_score)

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


def _by_date(sample: Sample, options: MatchOptions) -> MatchOptions:
    """Risk sets choose in the order of their rows, which is by date.

    A later set that chose first would take the controls who live long.
    """
    cast(Cohort, sample.timing).require_known(options.columns)
    has_rounds = not options.replace and options.fewest_matches < options.n_matches
    if options.estimand != "ATT" or options.order not in ("closest", "data") or has_rounds:
        raise OptionError(
            "In risk sets the treated take their nearest matches in order of date, which rules out "
            "optimal matching. Use ", Option("design", "nearest", python="genmatch.match"),
            ", with no other ", Option("estimand"), " or ", Option("order"), ", and no rounds under ",
            Option("min_matches"), ".",
        )  # fmt: skip
    return options if options.replace else replace(options, order="data")


def tie_ranks(sample: Sample, seed: int = 0) -> Ints:
    """The order in which units win ties: a seeded hash of the covariates, then of the label.

    Values enter by rank and columns by name, so row order, column order and units are irrelevant.
    """
    # An estimated score says nothing new, and its last digits depend on row order.
    covariates, originals = sample.covariates, sample._originals
    # Which of two copies the distance keeps depends on their order, so both count.
    is_canonical = sample.conventions.canonical
    counted = originals != CONSTANT if is_canonical else originals == np.arange(len(originals))
    texts = np.array([f"{seed}:{text}" for text in (*covariates.names, "")], dtype=object)
    salts = hash_array(texts, categorize=False)
    of_values = np.zeros(len(sample), dtype=np.uint64)
    for at in np.flatnonzero(counted):
        levels = np.unique(covariates.values[:, at], return_inverse=True)[1]
        of_values += hash_array(levels.astype(np.uint64) + salts[at])
    order = np.argsort(of_values)
    if not np.diff(of_values[order]).all():
        ids = sample.ids
        if is_canonical:
            ids = _by_value(ids)
        elif ids.dtype == object:
            ids = ids.map(repr)
        of_labels = hash_array(hash_pandas_object(ids).to_numpy() + salts[-1])
        order = np.lexsort([of_labels, of_values])
    ranks = np.empty(len(sample), dtype=np.int64)
    ranks[order] = np.arange(len(sample))
    return ranks


def _by_value(labels: pd.Index) -> pd.Index:
    """Labels in one dtype, however they are held: 7, 7.0 and "7" all become the integer."""
    if labels.nlevels > 1:
        levels = map(labels.get_level_values, range(labels.nlevels))
        return pd.MultiIndex.from_arrays(list(map(_by_value, levels)))
    labels = pd.Index(labels.to_numpy()).infer_objects()
    if labels.dtype.kind not in "iuf":
        texts = labels.astype("string")
        with suppress(TypeError, ValueError):
            labels = pd.to_numeric(texts.astype(object))
        if labels.dtype.kind not in "iuf":
            return texts
    is_whole = labels.dtype.kind != "f" or (labels % 1 == 0).all()
    return labels.astype(np.int64 if is_whole else np.float64)


def axis_order(sample: Sample) -> Ints:
    """The distance's columns by name, where a repeated one takes the first name of its copies."""
    names, originals = sample.distance.names, sample._originals
    if not sample.conventions.canonical:
        return np.arange(len(names))
    first_names = pd.Series(sample.covariates.names, dtype=object).groupby(originals).min()
    of_covariates = first_names.drop(CONSTANT, errors="ignore").argsort().to_numpy()
    return np.append(of_covariates, np.arange(len(of_covariates), len(names)))
