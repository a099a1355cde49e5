"""Samples that come from another: under earlier conventions, as a part, or as a pool's shortlist."""

from collections.abc import Hashable
from copy import copy
from dataclasses import replace

from fitness import Covariates, Fitness
from fitness.toolkit import Estimand, is_built_in
from genmatch.data.conventions import Conventions
from genmatch.data.formula import as_python
from genmatch.data.missing import FILLED
from genmatch.data.sample import Sample
from genmatch_core.arrays import Ints
from genmatch_core.errors import OptionError, warn

# What a shortlist says of its pool travels under this key of the table's `attrs`.
SHORTLIST = "shortlist"


def under(sample: Sample, conventions: Conventions) -> Sample:
    if conventions != (before := sample.conventions):
        sample = copy(sample)
        sample._set(conventions=conventions)
        if before.current_encoding and not conventions.current_encoding:
            _encode_as_formerly(sample)
    return sample


def _encode_as_formerly(sample: Sample) -> None:
    former: dict[Hashable, Hashable] = {
        term: read for term in sample._terms if (read := as_python(term)) != term
    }
    variables = {name: sample._variable(name) for name in sample.variables}
    merged = {
        name: replace(variable, values=variable.values.fillna(FILLED))
        for name, variable in variables.items()
        if variable.has_levels and variable.unknown.any() and variable.values.eq(FILLED).any()
    }
    faults = [f"read {term} with Python's precedence" for term in former.values()]
    faults += [f"took missing values of {name!r} for its level {FILLED!r}" for name in merged]
    if faults:
        warn(f"The stored run {' and '.join(faults)}, and so does this. Run the analysis again.")
        matched_on, extra = ([former.get(item, item) for item in items] for items in sample._items)
        model = sample.propensity_model
        sample._encode(matched_on, extra, variables | merged, sample._units, model)


def seen_by(fitness: Fitness, sample: Sample, estimand: Estimand = "ATT") -> Covariates:
    """What a fitness binds to. A user's own gets a copy, which leads back to the sample."""
    covariates = sample.to_balance(estimand)
    if not is_built_in(fitness):
        vars(covariates := copy(covariates)).update(sample=sample)
    return covariates


def with_units(sample: Sample, units: Ints) -> Sample:
    """Some units, which keep any score that was fitted on all."""
    part = sample.subsample(units, scored=False)
    part._set(balance=sample.balance.of_units(units))
    part._keep_score(sample, units)
    return part


def shortlist_of(sample: Sample) -> dict[str, int]:
    """`n_nearest`, and the count `n_left` of rows that stayed in the pool; or nothing."""
    return dict(sample._data.attrs.get(SHORTLIST, {}))


def require_whole_pool(sample: Sample, estimand: str) -> None:
    """Refuse an estimand that is about the controls, where they were chosen for being near."""
    if estimand not in ("ATT", "FSATT") and shortlist_of(sample).get("n_left"):
        raise OptionError(
            f"A shortlist holds only the controls near the treated, so it cannot give the {estimand}."
        )
