"""What a name in a caliper, a stratum or a support stands for: a column, a term or the score."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from genmatch.data.formula import Term
from genmatch.data.kinds import Kind, Variable
from genmatch.data.missing import filled_numbers, refuse_missing
from genmatch.data.propensity import LOG_ODDS, PROPENSITY, Score, log_odds
from genmatch.data.sample import Sample
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, OptionError

_logits: WeakKeyDictionary[Sample, Score] = WeakKeyDictionary()


class Named(NamedTuple):
    """The units' values under a name: a column of the data, or else encoded columns."""

    name: Hashable
    kind: Kind
    unknown: Flags
    variable: Variable | None = None
    encoded: Floats | None = None

    @property
    def is_unordered(self) -> bool:
        return self.kind in (Kind.LABEL, Kind.ID)

    @property
    def is_single(self) -> bool:
        return self.variable is not None and self.variable.is_single

    def numbers(self) -> Floats:
        """Its values, a column or several, in which all unknown ones stand at the same place."""
        if self.variable is not None:
            return filled_numbers(self.variable.numbers())[:, None]
        assert self.encoded is not None
        if not self.unknown.any():
            return self.encoded
        columns = np.where(self.unknown, np.nan, self.encoded.T)
        return np.column_stack([filled_numbers(column) for column in columns])

    def identities(self) -> list[pd.Series | Floats | Flags]:
        """Columns on which two units agree only if their values are the same."""
        if self.variable is not None:
            return [self.variable.values]
        return [*self.numbers().T, self.unknown]

    def require_order(self, option: str) -> None:
        """Refuse an option that needs distances between values that have none."""
        if self.is_unordered:
            fault = f" cannot apply to {self.name!r}, which holds {self.kind}. Match on it with "
            otherwise = ", or convert it to numbers, dates or an ordered category."
            raise OptionError(Option(option), fault, Option("exact"), otherwise)


def look_up(sample: Sample, name: Hashable) -> Named:
    """A covariate, a term, one encoded column, the score, or any other column of the data."""
    # Records hold every name as text.
    name = next((own for own in sample.variables if str(own) == str(name)), name)
    known = np.zeros(len(sample), dtype=bool)
    if name not in sample.variables:
        for columns in (sample.balance, sample.distance):
            if positions := columns.find(name):
                values, term = columns.values[:, positions], term_named(sample, name)
                inputs = [sample._variable(own) for own in term.variables] if term else []
                is_timed = any(one.kind in (Kind.DATE, Kind.DURATION) for one in inputs)
                kind = Kind.DURATION if is_timed else Kind.NUMBER
                if term and str(name) not in columns.names and np.isin(values, (0, 1)).all():
                    kind = Kind.LABEL
                unknown = np.any([known, *(one.unknown for one in inputs)], axis=0)
                return Named(name, kind, unknown, encoded=values)
        if is_score(sample, name):
            scores = score_of(sample).values[:, None]
            scores = log_odds(scores) if name == LOG_ODDS else scores
            return Named(name, Kind.NUMBER, known, encoded=scores)
    variable = sample._variable(name)
    if name not in sample.variables:
        refuse_missing(
            {name: variable.unknown},
            sample.treated,
            "Name it in ", Option("require"), " to drop those rows, or in ", Option("balance"),
            " to keep them, and choose a policy with ", Option("missing"), ".",
        )  # fmt: skip
    return Named(name, variable.kind, variable.unknown, variable)


def is_score(sample: Sample, name: Hashable) -> bool:
    """Whether a name stands for the score. Without one in the sample, a column of that name wins."""
    if name not in (PROPENSITY, LOG_ODDS):
        return False
    return sample.propensity is not None or name not in sample.data.columns


def score_of(sample: Sample) -> Score:
    """The sample's propensity score, or else a logit's, which stays out of the distance."""
    if sample._score is not None:
        return sample._score
    if sample not in _logits:
        _logits[sample] = Score.fit("logit", sample.distance, sample.treated, sample.weights)
    return _logits[sample]


def term_named(sample: Sample, name: Hashable) -> Term | None:
    """The term with this text, or from which this encoded column came."""
    sources = {sample.balance.sources[position] for position in sample.balance.find(name)}
    return next((term for term in sample._terms if term.text in sources), None)


def exact_columns(sample: Sample, names: list[Hashable]) -> Iterator[pd.Series | Floats | Flags]:
    """Columns on which two units agree only if they agree on all of these names."""
    for name in names:
        if name == sample.treatment:
            raise DataError(f"No unit can be matched exactly on the treatment, {name!r}.")
        yield from look_up(sample, name).identities()


def has_finite(sample: Sample, name: Hashable) -> Flags:
    """The units that count towards an SD. A certain treatment has no finite log-odds."""
    if name == LOG_ODDS and is_score(sample, name):
        return ~score_of(sample).certain
    return np.ones(len(sample), dtype=bool)
