"""Which rows of the data become units, in which group and with what weight."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like

from genmatch.data.columns import per_row, require_rows
from genmatch.data.expressions import column_in
from genmatch.data.kinds import Variable, read_column, read_levels
from genmatch.data.missing import Policy, exclusions
from genmatch.data.treatment import assignment_of
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option

SampleWeights: TypeAlias = Hashable | ArrayLike


@dataclass(frozen=True, eq=False)
class Units:
    """The rows that stay, and an account of those that do not."""

    rows: Ints
    treated: Flags
    weights: Floats
    excluded: pd.Series
    treated_level: str
    control_level: str
    n_excluded_treated: int = 0
    n_excluded_controls: int = 0

    @classmethod
    def of(
        cls,
        data: pd.DataFrame,
        treatment: Hashable,
        treated_level: Hashable | None,
        sample_weights: SampleWeights,
        variables: Mapping[Hashable, Variable],
        require: list[Hashable],
        policy: Policy,
    ) -> Self:
        assignment, weights = read_levels(data, treatment), weights_in(data, sample_weights)
        treated, *names = assignment_of(assignment.values, treated_level, assignment.value_labels)
        excluded = exclusions(
            policy,
            essential={treatment: assignment.unknown, "sample weight": np.isnan(weights)},
            required={name: column_in(data, name).isna().to_numpy() for name in require},
            fillable={name: variable.unknown for name, variable in variables.items()},
            treated=treated,
        )
        lost = excluded.index.to_numpy(np.int64)
        rows = np.delete(np.arange(len(data)), lost)
        if treated[rows].all() or not treated[rows].any():
            raise DataError(
                f"Dropping incomplete rows leaves {treated[rows].sum()} treated units and "
                f"{(~treated[rows]).sum()} controls.",
                *([" Try ", Option("missing", "indicator"), "."] if policy == "drop" else []),
            )
        kept = weights[rows]
        weights = kept / kept.mean() if np.ptp(kept) else np.ones(len(rows))
        n_lost = int(treated[lost].sum()), int((~treated & ~assignment.unknown)[lost].sum())
        return cls(rows, treated[rows], weights, excluded, names[0], names[1], *n_lost)

    def take(self, units: Ints) -> Self:
        weights = self.weights[units] / self.weights[units].mean()
        return replace(self, rows=self.rows[units], treated=self.treated[units], weights=weights)


def weights_in(data: pd.DataFrame, given: SampleWeights) -> Floats:
    if given is None:
        return np.ones(len(data))
    is_name = not is_list_like(given)
    numbers = read_column(data, cast(Hashable, given)).values if is_name else given
    weights = per_row(data, numbers, "sample_weights")
    way_out = " Remove such rows first."
    require_rows(weights, weights <= 0, "Sample weights must be positive", way_out)
    return weights.to_numpy()
