"""What a model of the outcome may see: covariates, balance terms, exact strata and subgroups.

A column that only says who may be matched, as a caliper's does, is no evidence about the outcome.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from genmatch.data.cells import Cells, number_distinct
from genmatch.data.named import look_up
from genmatch.inference.influence import Sampling, further_strata
from genmatch.inference.subgroups import Subgroups
from genmatch.models.inputs import MOST_VALUES, Inputs
from genmatch_core.arrays import Flags, Floats, Ints

# Each level of a stratum gets an indicator, up to the first count, or in a small sample the second.
FEW_LEVELS, MOST_LEVELS = 50, 300


class Predictors:
    """One data set's columns, prepared once for all of its outcomes and subgroups."""

    def __init__(self, subgroups: Subgroups, seed: int) -> None:
        self.subgroups, self.groups, self.seed = subgroups, subgroups.whole, seed
        self.sampling = Sampling.of(self.groups)

    @cached_property
    def values(self) -> Floats:
        sample = self.groups.sample
        columns = [sample.balance.values]
        most_labels = np.clip(MOST_VALUES // len(sample), FEW_LEVELS, MOST_LEVELS)
        for name in further_strata(self.groups):
            codes = number_distinct(look_up(sample, name).identities(), len(sample))
            if codes.max() < most_labels:
                levels = sample.column(name).astype(str).factorize(sort=True)[0]
                columns.append(1.0 * (levels[:, None] == np.arange(levels.max() + 1)))
            if codes.max() >= FEW_LEVELS:
                columns += _level_means(codes, sample.balance.values, self.groups.members)
        return np.hstack([*columns, self.subgroups.indicators])

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.values, self.groups.sample.weights, self.sampling.clusters, self.seed)

    @cached_property
    def cells(self) -> Cells:
        return Cells.of_equal(self.values.T, self.groups.sample.weights)


def _level_means(codes: Ints, covariates: Floats, members: Flags) -> list[Floats]:
    """Each group's means by level. Beside them, slopes are those within levels (Mundlak 1978)."""
    frame = pd.DataFrame(covariates)
    of_all = frame.groupby(codes).transform("mean")
    return [
        frame[group].reindex(frame.index).groupby(codes).transform("mean").fillna(of_all).to_numpy()
        for group in members
    ]
