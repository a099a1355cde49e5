"""A matching of risk sets, in which a control has a row for each index date that it was given."""

from dataclasses import replace
from typing import cast

import numpy as np

from genmatch.data.cells import Cells
from genmatch.data.cohort import FIRST, LAST, Cohort
from genmatch.data.encoding import Columns
from genmatch.inference.groups import MatchedGroups
from genmatch.results.pairing import Pairing
from genmatch_core.errors import DataError


def at_index_dates(groups: MatchedGroups) -> MatchedGroups:
    """The treated and then each pair's control, as a sample whose last balance column is the date."""
    if not groups.sample.windows:
        return groups
    whole, pairs = groups.sample, groups.pairing and groups.pairing.between_units()
    cohort = cast(Cohort, whole.timing)
    firsts, lasts = (whole.column(name).to_numpy() for name in (FIRST, LAST))
    if pairs is None or not np.all(
        (firsts[pairs.partners] <= lasts[pairs.seekers]) & (lasts[pairs.seekers] <= lasts[pairs.partners])
        & whole.treated[pairs.seekers]
    ):  # fmt: skip
        raise DataError("This matching does not pair the treated with controls in their risk sets.")
    treated = np.flatnonzero(whole.treated)
    units = np.append(treated, pairs.partners)
    dates = cohort.onsets[whole.rows[np.append(treated, pairs.seekers)]]
    # Models of the outcome see the index date, on which risks may depend.
    sample, dated = whole.subsample(units, scored=False), Columns.single("index date", dates)
    sample._set(balance=Columns.join([sample.balance, dated]), windows={})
    ends = treated.searchsorted(pairs.seekers), np.arange(len(treated), len(units))
    pairs = Pairing(Cells.of_single_units(sample.weights), *ends, pairs.weights, pairs.tilts)
    return replace(
        groups, sample=sample, codes=groups.codes[units], focal=sample.treated, pairing=pairs,
        target=pairs.as_seeker, weights=pairs.unit_weights,
    )  # fmt: skip
