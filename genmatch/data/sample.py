"""A study's units, checked and converted once."""

import warnings
from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from fitness import Covariates
from fitness.core.covariates import Estimand
from genmatch.data import missing as gaps_in
from genmatch.data.columns import first, get_column, is_categorical, per_row
from genmatch.data.encoding import Columns, check_labels, check_size, encode, variables_of
from genmatch.data.formula import parse_formula, parse_terms
from genmatch.data.propensity import LOG_ODDS, PROPENSITY, log_odds, propensity_scores
from genmatch.data.redundancy import find_originals
from genmatch.data.treatment import treated_rows
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, MatchingWarning, OptionError, listing
from genmatch_core.options import as_list, require_choice


class Sample:
    """Treated and control units with their covariates. The outcome plays no part in it.

    Parameters
    ----------
    data
        A DataFrame with any index; results name units by its labels.
    treatment
        A column with two levels.
    covariates
        The columns of the distance, which are balanced too. Categories and text become an
        indicator per level, booleans 0/1, and dates days.
    treated
        The treated level, where it is not evident as it is in 0/1, True/False or yes/no.
    balance
        Further columns or formula terms to balance, which stay out of the distance.
    missing
        `"raise"` refuses gaps in the columns used, `"drop"` lists incomplete rows as dropped, and
        `"indicator"` fills a number with its mean and adds a column that marks the gap.
    sample_weights
        A column, or a positive number per row. They are scaled to mean 1.
    propensity
        `True` or `"logit"`, or a scikit-learn classifier, adds the fitted probability of treatment
        to the distance as the column `"propensity"`.
    require
        Further columns, such as the outcome, without which `missing="drop"` drops a row.

    Attributes
    ----------
    rows
        The positions in `data` of the units. All arrays here have one entry per unit.
    covariates, distance, balance
        The encoded covariates; those that the distance uses; and all columns to balance.
    notices
        What was unusual in the data. Each is also issued as a `MatchingWarning`.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        treatment: Hashable,
        covariates: Iterable[Hashable],
        *,
        treated: Hashable | None = None,
        balance: Iterable[Hashable] | None = None,
        missing: gaps_in.Policy = "raise",
        sample_weights: Any = None,
        propensity: Any = None,
        require: Any = None,
    ) -> None:
        if not isinstance(data, pd.DataFrame):
            raise DataError(f"data must be a pandas DataFrame, not a {type(data).__name__}.")
        require_choice("missing", missing, gaps_in.POLICIES)
        check_size(len(data), 1)
        self.data, self.treatment, self.missing = data.copy(), treatment, missing
        named = as_list(covariates)
        matched_on = list(dict.fromkeys(named))
        if not matched_on:
            raise OptionError("Name at least one covariate.")
        has_score = propensity is not None and propensity is not False
        if has_score and PROPENSITY in data.columns:
            raise DataError(
                f"The data have a column {PROPENSITY!r}, the fitted score's name. Rename it."
            )
        extra = [item for item in self._terms(balance, has_score) if item not in matched_on]
        self.variables = tuple(variables_of([*matched_on, *extra]))
        if treatment in self.variables:
            raise DataError(f"The treatment {treatment!r} cannot be a covariate too. Remove it.")

        frame = self._complete_rows(treated, sample_weights, as_list(require))
        self._frame, indicators = gaps_in.fill(frame)
        parts = [encode(item, self._frame) for item in matched_on]
        others = [encode(item, self._frame) for item in extra]
        of_covariates = {f"{name}[missing]" for name in variables_of(matched_on)}
        for name, marks in indicators.items():
            column = Columns.single(name, marks.to_numpy())
            (parts if name in of_covariates else others).append(column)
        self.covariates = Columns.join(parts)

        self.originals, notices = find_originals(self.covariates)
        kept = np.flatnonzero(self.originals == np.arange(len(self.originals))).tolist()
        if not kept:
            raise DataError(
                f"Every covariate ({listing(self.covariates.names)}) is constant, so there is "
                "nothing to match on."
            )
        self.distance = self.covariates.take(kept)
        self.propensity: Floats | None = None
        self.propensity_model: Any = None
        if has_score:
            score = self._fit_score(propensity)
            others += [score] if PROPENSITY in as_list(balance) else []
        self.balance = Columns.join([self.covariates, *others])

        notices += [
            f"Column {str(name)!r} is named twice, and counts once."
            for name in matched_on
            if named.count(name) > 1
        ]
        if self.ids[self.treated].has_duplicates or self.ids[~self.treated].has_duplicates:
            notices.append(
                "The index repeats labels, so a label in the results can mean several rows. "
                "data.reset_index() gives each row its own."
            )
        self.notices = tuple(notices)
        for notice in notices:
            warnings.warn(notice, MatchingWarning, stacklevel=2)
        self._bound: dict[Estimand, Covariates] = {}

    @classmethod
    def from_formula(cls, formula: str, data: pd.DataFrame, **options: Any) -> Self:
        """A sample from a formula such as `"treat ~ age + I(age**2) + educ:re74"`.

        A formula is Python code, so never build one from text that you do not trust. Other
        options are those of `Sample`.
        """
        treatment, covariates = parse_formula(formula)
        return cls(data, treatment, covariates, **options)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        n_treated = int(self.treated.sum())
        return (
            f"Sample({n_treated} treated, {len(self) - n_treated} controls; "
            f"covariates {listing(self.covariates.names, 12)})"
        )

    @property
    def ids(self) -> pd.Index:
        """The units' index labels."""
        return self.data.index[self.rows]

    def with_propensity(self, model: Any = "logit") -> Self:
        """The same sample, with this model's propensity score in the distance."""
        scored = copy(self)
        scored._fit_score(model)
        return scored

    def subsample(self, units: Ints, *, scored: bool = True) -> Self:
        """Some of the units, under the same encoding. Any score is fitted again, or left out."""
        part = copy(self)
        part.rows, part.treated, part._bound = self.rows[units], self.treated[units], {}
        part.weights, part._frame = (
            self.weights[units] / self.weights[units].mean(),
            self._frame.iloc[units],
        )
        part.covariates, part.distance, part.balance = (
            replace(columns, values=columns.values[units])
            for columns in (self.covariates, self.distance, self.balance)
        )
        if self.propensity is None:
            return part
        part.distance, part.propensity = (
            part.distance.take(range(len(part.distance.names) - 1)),
            None,
        )
        return part.with_propensity(self.propensity_model) if scored else part

    def reassigned(self, treated: Flags, name: Hashable, outcome: Floats) -> Self:
        """The same units with another treatment and one more column, as a simulation draws them."""
        if treated.all() or not treated.any():
            raise DataError("Every unit was drawn into the same group.")
        drawn = copy(self)
        drawn.data = self.data.iloc[self.rows].copy()
        drawn.data[self.treatment], drawn.data[name] = treated, outcome
        drawn.rows, drawn.treated, drawn.excluded = np.arange(len(self)), treated, self.excluded[:0]
        drawn.n_excluded_treated = drawn.n_excluded_controls = 0
        return drawn.subsample(drawn.rows)

    def _fit_score(self, model: Any) -> Columns:
        covariates = self.distance.take(
            range(len(self.distance.names) - (self.propensity is not None))
        )
        self.propensity_model = "logit" if model is True else model
        self.propensity = propensity_scores(
            self.propensity_model, covariates.values, self.treated, self.weights
        )
        score = Columns.single(PROPENSITY, self.propensity)
        self.distance = Columns.join([covariates, score])
        return score

    def to_balance(self, estimand: Estimand = "ATT") -> Covariates:
        """The balance columns, as a fitness takes them."""
        if estimand not in self._bound:
            self._bound[estimand] = Covariates(
                values=self.balance.values,
                treated=self.treated,
                names=self.balance.names,
                sample_weights=self.weights,
                estimand=estimand,
                categories=self.balance.categories,
            )
        return self._bound[estimand]

    def column(self, name: Hashable) -> pd.Series:
        """The units' values in any column of the data, gaps included."""
        return get_column(self.data, name).iloc[self.rows]

    def numbers(self, name: Hashable) -> Columns:
        """The encoded columns of a covariate, a term, the score, or any column of the data."""
        for columns in (self.balance, self.distance):
            if positions := columns.find(name):
                return columns.take(positions)
        if name == LOG_ODDS and self.propensity is not None:
            return Columns.single(LOG_ODDS, log_odds(self.propensity))
        if name in self.variables:
            return encode(name, self._frame)
        return encode(name, self.complete_column(name).to_frame(name))

    def complete_column(self, name: Hashable) -> pd.Series:
        """A column whose gaps, if it has any, the missing-value policy covers."""
        column = self.column(name)
        if name not in self.variables:
            way_out = "Drop those rows, or name it in balance= and choose a policy with missing=."
            gaps_in.refuse_gaps(column.isna().to_frame(name), self.treated, way_out)
        return column

    def _terms(self, balance: Iterable[Hashable] | None, has_score: bool) -> list[Hashable]:
        terms: list[Hashable] = []
        for item in as_list(balance):
            if not (has_score and item == PROPENSITY):
                is_formula = isinstance(item, str) and item not in self.data.columns
                terms += parse_terms(item) if is_formula else [item]
        return list(dict.fromkeys(terms))

    def _complete_rows(
        self, treated_level: Hashable | None, sample_weights: Any, require: list[Hashable]
    ) -> pd.DataFrame:
        """Apply the missing-value policy, fix the units, and return their variables."""
        data = self.data
        assignment = get_column(data, self.treatment)
        treated = treated_rows(assignment, treated_level)
        weights = _weight_column(data, sample_weights)
        frame = pd.DataFrame({name: get_column(data, name).array for name in self.variables})
        frame.index = data.index
        for _, column in frame.items():
            check_labels(column)
        widths = (column.nunique() if is_categorical(column) else 1 for _, column in frame.items())
        check_size(len(data), sum(width - (width == 2) for width in widths))

        required = pd.DataFrame(
            {
                self.treatment: assignment.isna().to_numpy(),
                "sample weight": weights.isna().to_numpy(),
                **{name: get_column(data, name).isna().to_numpy() for name in require},
            }
        )
        gaps = frame.isna().reset_index(drop=True)
        if self.missing != "drop":
            for name, absent in required.items():
                if absent.any():
                    raise DataError(
                        f"{name!r} is missing in {absent.sum()} of {len(data)} rows. "
                        "Pass missing='drop' to leave those rows out."
                    )
        if self.missing == "raise":
            way_out = "Pass missing='drop' to leave those rows out, or missing='indicator'."
            gaps_in.refuse_gaps(gaps, treated, way_out)
        self.excluded: pd.Series = gaps_in.drop_reasons(
            pd.concat([required, gaps], axis=1) if self.missing == "drop" else required
        )
        self.rows: Ints = np.delete(np.arange(len(data)), self.excluded.index)
        self.treated: Flags = treated[self.rows]
        excluded = np.array(self.excluded.index, dtype=np.int64)
        assigned = ~required.iloc[:, 0].to_numpy()[excluded]
        self.n_excluded_treated = int(treated[excluded].sum())
        self.n_excluded_controls = int((assigned & ~treated[excluded]).sum())
        if self.treated.all() or not self.treated.any():
            raise DataError(
                f"Dropping incomplete rows leaves {self.treated.sum()} treated units and "
                f"{(~self.treated).sum()} controls. Try missing='indicator'."
            )
        kept_weights = weights.to_numpy()[self.rows]
        self.weights: Floats = (
            kept_weights / kept_weights.mean() if np.ptp(kept_weights) else np.ones(len(self.rows))
        )
        return frame.iloc[self.rows]


def require_sample(sample: object) -> None:
    """Refuse anything but a `Sample`; a DataFrame is the usual slip."""
    if not isinstance(sample, Sample):
        raise DataError(
            f"Expected a genmatch.Sample, not a {type(sample).__name__}. "
            "Make one with genmatch.Sample(data, treatment=..., covariates=[...])."
        )


def _weight_column(data: pd.DataFrame, sample_weights: Any) -> pd.Series:
    if sample_weights is None:
        return pd.Series(1.0, index=data.index)
    given = sample_weights if is_list_like(sample_weights) else get_column(data, sample_weights)
    weights = per_row(data, given, "sample_weights")
    if (wrong := (weights <= 0).to_numpy()).any():
        raise DataError(
            f"Sample weights must be positive, but {first(weights, wrong)}. Remove such rows first."
        )
    return weights
