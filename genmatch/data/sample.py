"""A study's units, checked and converted once."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import FrozenInstanceError, replace
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd

from fitness import Covariates
from fitness.toolkit import Estimand
from genmatch.data.cells import number_distinct
from genmatch.data.columns import ArrowStream, check_size, own_frame
from genmatch.data.conventions import Conventions
from genmatch.data.encoding import Columns, check_encodable, encode_all, variables_of
from genmatch.data.formula import Term, parse_formula, parse_terms
from genmatch.data.imputations import require_unstacked
from genmatch.data.kinds import Variable, read_column
from genmatch.data.labels import Labels, checked_labels, labels_in
from genmatch.data.missing import POLICIES, Policy
from genmatch.data.propensity import PROPENSITY, Classifier, Model, Score, score_column
from genmatch.data.redundancy import find_originals
from genmatch.data.timing import PERSON, TREATED, Panel, Timing, stack_people, stack_periods
from genmatch.data.units import SampleWeights, Units, weights_in
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError, listing, warn
from genmatch_core.options import as_list, forwards_to, require_choice, strict
from genmatch_core.progress import showing


class CohortKeywords(TypedDict, total=False):
    """The options of `Sample` but for `treated`, for other constructors to hand on."""

    balance: Iterable[Hashable] | None
    missing: Policy
    sample_weights: SampleWeights
    propensity: bool | Model | None
    require: Hashable | Iterable[Hashable]
    cluster: Hashable
    survey_strata: Hashable
    labels: Labels | None


class SampleKeywords(CohortKeywords, total=False):
    treated: Hashable | None


class Sample:
    """Treated and control units with their covariates. The outcome plays no part in it.

    A sample cannot be changed once it is made.

    Parameters
    ----------
    data
        A DataFrame with any index; results name units by its labels. A polars frame or an Arrow
        table is read too, and its rows count from 0.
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
        `"raise"` refuses missing values in the columns used, `"drop"` lists their rows as dropped, and
        `"indicator"` fills a number with its mean and adds a column that marks the filled rows.
    sample_weights
        A column, or a positive number per row. They are scaled to mean 1.
    propensity
        `True` or `"logit"`, or a scikit-learn classifier, adds the fitted probability of treatment
        to the distance as the column `"propensity"`. Other text names a column of ready-made scores.
    require
        Further columns or expressions without which `"drop"` and `"indicator"` drop a row.
    cluster, survey_strata
        Columns for the clusters, such as schools, in which units were sampled or treated, and for
        the strata in which those are nested. Every standard error then allows for them.
    labels
        What Table 1 and the plots show for a column or term, as in `{"educ": "Years of school"}`.
        They add to any in `data.attrs`, where `pandas.read_spss` leaves a file's own.

    Attributes
    ----------
    rows
        The positions in `data` of the units. All arrays here have one entry per unit.
    covariates, distance, balance
        The encoded covariates; those that the distance uses; and all columns to balance.
    treated, weights
        Which units are treated, and their sample weights.
    treated_level, control_level
        The treatment's two levels as text, such as `"1"`, `"yes"` or `"Placebo (1)"`.
    propensity, propensity_model
        Any fitted score, and the model that gave it.
    variables
        The columns of the data that the covariates and balance terms use.
    excluded, n_excluded_treated, n_excluded_controls
        By position in `data`, why each incomplete row was dropped; and their counts.
    timing, exact, windows
        For a panel or risk sets: how the rows were made, and the rules that bind in every design.
    notices
        What was unusual in the data. Each is also issued as a `MatchingWarning`.

    Examples
    --------
    >>> import genmatch
    >>> genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ"], balance=["re74"])
    Sample(185 treated, 260 controls; treat: 1 versus 0; covariates 'age', 'educ')
    """

    treatment: Hashable
    missing: Policy
    cluster: Hashable
    survey_strata: Hashable
    variables: tuple[Hashable, ...]
    rows: Ints
    treated: Flags
    treated_level: str
    control_level: str
    weights: Floats
    excluded: pd.Series
    n_excluded_treated: int
    n_excluded_controls: int
    covariates: Columns
    distance: Columns
    balance: Columns
    propensity: Floats | None
    propensity_model: str | Classifier | None
    notices: tuple[str, ...]
    labels: dict[str, str]
    _data: pd.DataFrame
    _read: dict[Hashable, Variable]
    _items: tuple[list[Hashable], list[Hashable]]
    _terms: tuple[Term, ...]
    _units: Units
    _originals: Ints
    _others: list[Columns]
    _balances_score: bool
    _data_notices: tuple[str, ...]
    _score: Score | None
    _bound: dict[Estimand, Covariates]
    conventions: Conventions = Conventions()
    timing: Timing | None = None
    exact: tuple[Hashable, ...] = ()
    windows: Mapping[str, tuple[float, float]] = {}

    @strict
    @showing("Preparing the sample")
    def __init__(
        self,
        data: pd.DataFrame | ArrowStream,
        treatment: Hashable,
        covariates: Iterable[Hashable],
        *,
        treated: Hashable | None = None,
        balance: Iterable[Hashable] | None = None,
        missing: Policy = "raise",
        sample_weights: SampleWeights = None,
        propensity: bool | Model | None = None,
        require: Hashable | Iterable[Hashable] = None,
        cluster: Hashable = None,
        survey_strata: Hashable = None,
        labels: Labels | None = None,
    ) -> None:
        require_choice("missing", missing, POLICIES)
        data = own_frame(data)
        check_size(len(data), 1)
        require_unstacked(data)
        model = None if propensity is False else propensity
        named, balance = as_list(covariates), as_list(balance)
        matched_on, extra = covariate_items(data, named, balance, model)
        names = variables_of([*matched_on, *extra])
        if treatment in names:
            raise DataError(f"The treatment {treatment!r} cannot be a covariate too. Remove it.")
        read = {name: read_column(data, name) for name in names}
        check_encodable(read.values(), len(data))
        groupings = {"cluster": cluster, "survey_strata": survey_strata}
        for option, name in groupings.items():
            if not pd.api.types.is_hashable(name):
                fault = f" must name one column, not be a {type(name).__name__}."
                raise OptionError(Option(option), fault)
        needed = *as_list(require), cluster, survey_strata, score_column(model)
        required = [name for name in needed if name is not None]
        units = Units.of(data, treatment, treated, sample_weights, read, required, missing)
        variables = {name: variable.take(units.rows) for name, variable in read.items()}
        self._set(treatment=treatment, missing=missing, **groupings, variables=tuple(names))
        self._set(_data=data, _read=read, _balances_score=PROPENSITY in balance)
        repeats = _repeats(named, data.index[units.rows], units.treated)
        self._encode(matched_on, extra, variables, units, model, *repeats)
        known = (*data.columns, *self.balance.names, *self.distance.names)
        self._set(labels=labels_in(data) | checked_labels(labels, known))
        for notice in self.notices:
            warn(notice)

    @classmethod
    @forwards_to(__init__)
    def from_formula(
        cls, formula: str, data: pd.DataFrame | ArrowStream, **options: Unpack[SampleKeywords]
    ) -> Self:
        """A sample from an R-style formula.

        Parameters
        ----------
        formula
            The treatment, `~`, and a sum of columns and terms.
        data, treated, balance, missing, sample_weights, propensity, require, cluster, survey_strata, labels
            As in `Sample`.

        Returns
        -------
        Sample
            The units, with a covariate for each term.

        Examples
        --------
        >>> import genmatch
        >>> genmatch.Sample.from_formula("treat ~ age + sqrt(re74)", genmatch.datasets.lalonde())
        Sample(185 treated, 260 controls; treat: 1 versus 0; covariates 'age', 'sqrt(re74)')
        """
        return cls(data, *parse_formula(formula), **options)

    @classmethod
    @forwards_to(__init__)
    def from_panel(
        cls,
        data: pd.DataFrame | ArrowStream,
        *,
        unit: Hashable,
        time: Hashable,
        treatment: Hashable,
        covariates: Iterable[Hashable],
        lags: int = 1,
        **options: Unpack[SampleKeywords],
    ) -> Self:
        """A sample of the periods in which units start treatment, or could have, for `event_study`.

        In every design, matches share their period and their treatment over the lags before it.

        Parameters
        ----------
        data, unit, time
            Long data, with a row for each unit in each period from its first to its last. Periods
            are numbers, dates, ordered categories, or months written as 2020-01.
        treatment
            A column with two levels: whether the unit is treated in that period. It may stop again.
        covariates, balance
            Columns, which may include the outcome. One that varies within units enters as
            `name_lag1` and so on, and any other enters once.
        lags
            How many earlier periods are matched on.
        treated, missing, sample_weights, propensity, require, cluster, survey_strata, labels
            As in `Sample`. The clusters are the units, unless larger ones are named.

        Returns
        -------
        Sample
            Its rows keep their index labels, and hold no outcome or covariate of their own period.

        Examples
        --------
        >>> import genmatch
        >>> long = {"firm": [1, 1, 2, 2], "year": [1, 2, 1, 2], "union": [0, 1, 0, 0], "pay": [5, 7, 4, 5]}
        >>> genmatch.Sample.from_panel(genmatch.datasets.lalonde()[:4].assign(**long), unit="firm",
        ...                            time="year", treatment="union", covariates=["pay"])
        Sample(1 treated, 1 controls; union: 1 versus 0; covariates 'pay_lag1')
        """
        named, balance = as_list(covariates), as_list(options.get("balance"))
        treated, score = options.get("treated"), score_column(options.get("propensity"))
        rows, panel = stack_periods(
            own_frame(data), unit, time, treatment, treated, named + balance, lags, score
        )
        panel.require_held(options.get("cluster"))
        panel.require_held(options.get("survey_strata"))
        options["balance"] = panel.with_lags(balance)
        return cls._timed(rows, treatment, panel.with_lags(named), panel, unit, dict(options))

    @classmethod
    @forwards_to(__init__)
    def from_risk_sets(
        cls,
        data: pd.DataFrame | ArrowStream,
        *,
        covariates: Iterable[Hashable],
        onset: Hashable,
        exit: Hashable,
        entry: Hashable = None,
        censor_at_onset: bool = True,
        **options: Unpack[CohortKeywords],
    ) -> Self:
        """A sample in which people who start treatment are matched to those still untreated then.

        `survival` follows each set from that index date. If the onset is of a disease, `estimate`
        with `contrast="odds_ratio"` gives an exposure's conditional odds ratio.

        Parameters
        ----------
        data, covariates
            A row per person, and columns that were fixed before anybody's onset.
        onset, exit, entry
            Numbers, dates or durations on one scale: when treatment started, or missing if it never
            did; when follow-up ended; and when it began, if not at once for everybody.
        censor_at_onset
            Whether a control's follow-up ends when that person starts treatment.
        balance, missing, sample_weights, propensity, require, cluster, survey_strata, labels
            As in `Sample`. The clusters are the people, unless larger ones are named.

        Returns
        -------
        Sample
            A person has a row as treated, one as a control, or both, under their index label.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("trained = educ.where(treat == 1)")
        >>> genmatch.Sample.from_risk_sets(data, covariates=["re74"], onset="trained", exit="age")
        Sample(185 treated, 441 controls; is_treated: True versus False; covariates 're74')
        """
        missing = options.get("missing", "raise")
        rows, cohort = stack_people(own_frame(data), onset, exit, entry, censor_at_onset, missing)
        options["require"] = [*as_list(options.get("require")), exit, *as_list(entry)]
        sample = cls._timed(rows, TREATED, covariates, cohort, PERSON, dict(options))
        cohort.require_known(sample.variables)
        sample.labels.setdefault(TREATED, f"onset ({sample.labels.get(str(onset), onset)})")
        return sample

    @classmethod
    def _timed(
        cls, rows: pd.DataFrame, treatment: Hashable, covariates: Iterable[Hashable], timing: Timing,
        unit: Hashable, options: dict[str, Any],
    ) -> Self:  # fmt: skip
        source, labels = timing.source, options.pop("labels", None)
        if (weights := options.get("sample_weights")) is not None:
            options["sample_weights"] = weights_in(source, weights)[timing.origins]
        if options.get("cluster") is None:
            options["cluster"] = unit
        sample = cls(rows, treatment, covariates, **options)
        known = (*source.columns, *rows.columns, *sample.balance.names, *sample.distance.names)
        labels = sample.labels | checked_labels(labels, known)
        sample._set(timing=timing, exact=timing.exact, windows=timing.windows, labels=labels)
        return sample

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        n_treated = int(self.treated.sum())
        return (
            f"Sample({n_treated} treated, {len(self) - n_treated} controls; {self._contrast}; "
            f"covariates {listing(self.covariates.names, 12)})"
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"A Sample cannot be changed. Make a new one to set {name!r}.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __setstate__(self, state: dict[str, object]) -> None:
        self._set(**state)

    @property
    def data(self) -> pd.DataFrame:
        """Every row and column that was given, as a copy."""
        return self._data.copy(deep=False)

    @property
    def ids(self) -> pd.Index:
        """The units' index labels."""
        return self._data.index[self.rows]

    @property
    def clusters(self) -> Ints | None:
        """A number for each unit's cluster, if any. One label in two survey strata is two clusters."""
        names = [name for name in (self.survey_strata, self.cluster) if name is not None]
        return None if self.cluster is None else number_distinct(map(self.column, names), len(self))

    @strict
    def with_propensity(self, model: Model = "logit") -> Self:
        """The same sample, with the score from a logit, a classifier or a column in place of any other.

        The score is the distance's column `"propensity"`.
        """
        scored = copy(self)._assemble(self._units, self.covariates, self._others, model)
        for notice in scored.notices:
            if notice not in self.notices:
                warn(notice)
        return scored

    @strict
    def subsample(self, units: Ints, *, scored: bool = True) -> Self:
        """Some of the units, under the same encoding.

        Parameters
        ----------
        units
            Their positions among this sample's units.
        scored
            Whether any score is fitted again, or left out.

        Returns
        -------
        Sample
            A sample of the same data, with only these units.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ"])
        >>> sample.subsample([0, 1, 200])
        Sample(2 treated, 1 controls; treat: 1 versus 0; covariates 'age', 'educ')
        """
        covariates, *others = (one.of_units(units) for one in (self.covariates, *self._others))
        model = self.propensity_model if scored else None
        return copy(self)._assemble(self._units.take(units), covariates, others, model)

    @strict
    def reassigned(self, treated: Flags, name: Hashable, outcome: Floats) -> Self:
        """The same units with another treatment and one more column, as a simulation draws them.

        Parameters
        ----------
        treated
            Whether each unit is now treated.
        name, outcome
            The new column's name, and its value for each unit.

        Returns
        -------
        Sample
            A sample with the same covariates, in which any score is fitted again.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ"])
        >>> sample.reassigned(~sample.treated, "y", sample.weights)
        Sample(260 treated, 185 controls; treat: True versus False; covariates 'age', 'educ')
        """
        if treated.all() or not treated.any():
            raise DataError("Every unit was drawn into the same group.")
        data = self._data.iloc[self.rows].copy()
        data[self.treatment] = treated
        data[name] = outcome
        read = {own: self._variable(own) for own in self.variables if own != name}
        rows, weights = np.arange(len(self)), self.weights / self.weights.mean()
        units = Units(rows, treated.copy(), weights, self.excluded[:0], "True", "False")
        drawn = copy(self)
        drawn._set(_data=data, _read=read)
        model = "logit" if score_column(self.propensity_model) else self.propensity_model
        return drawn._assemble(units, self.covariates, self._others, model)

    @strict
    def to_balance(self, estimand: Estimand = "ATT") -> Covariates:
        """The balance columns, as a fitness takes them. `estimand` decides the focal group."""
        if estimand not in self._bound:
            # Copies, since kernels would compile a second time for read-only arrays.
            self._bound[estimand] = Covariates(
                values=self.balance.values.copy(),
                treated=self.treated.copy(),
                names=self.balance.names,
                sample_weights=self.weights.copy(),
                estimand=estimand,
                categories=self.balance.categories,
            )
        return self._bound[estimand]

    @strict
    def column(self, name: Hashable) -> pd.Series:
        """The units' values in any column of the data, with blank text as missing and ISO text as dates."""
        return self._variable(name).values

    @strict
    def overlap(self, estimand: Estimand = "ATT") -> pd.DataFrame:
        """The table of `Match.overlap` before any matching. `estimand` decides the focal group."""
        from genmatch.results.overlap import overlap_table  # It imports this module.

        return overlap_table(self, estimand)

    @property
    def _contrast(self) -> str:
        return f"{self.treatment}: {self.treated_level} versus {self.control_level}"

    def _variable(self, name: Hashable) -> Variable:
        if isinstance(self.timing, Panel):
            self.timing.require_held(name)
        if not pd.api.types.is_hashable(name) or name not in self._read:
            self._read[name] = read_column(self._data, name)
        return self._read[name].take(self.rows)

    @property
    def set_apart(self) -> list[Flags]:
        """Columns on which pairs must agree, whatever the options."""
        return []

    def _encode(
        self, matched_on: list[Hashable], extra: list[Hashable], variables: dict[Hashable, Variable],
        units: Units, model: Model | None, *notices: str,
    ) -> None:  # fmt: skip
        encoded, others = encode_all(matched_on, extra, variables)
        originals, redundant = find_originals(encoded)
        self._set(
            _items=(matched_on, extra),
            _terms=tuple(item for item in (*matched_on, *extra) if isinstance(item, Term)),
            _originals=originals,
            _data_notices=(*redundant, *notices),
        )
        self._assemble(units, encoded, others, model)

    def _assemble(
        self, units: Units, covariates: Columns, others: list[Columns], model: Model | None
    ) -> Self:
        """Finish a sample that nobody has seen yet: fit its score, and lay its columns out."""
        is_original = self._originals == np.arange(len(self._originals))
        distance = covariates.take(np.flatnonzero(is_original).tolist())
        balanced, score = list(others), None
        if name := score_column(model):
            score = Score.given(read_column(self._data, name).take(units.rows).values)
        elif model is not None:
            score = Score.fit(model, distance, units.treated, units.weights)
        if score is not None:
            column = Columns.single(PROPENSITY, score.values)
            distance = Columns.join([distance, column])
            if self._balances_score and PROPENSITY not in self.variables:
                balanced.append(column)
        self._set(
            **vars(units),
            covariates=covariates,
            distance=distance,
            balance=Columns.join([covariates, *balanced]) if balanced else covariates,
            propensity=score.values if score else None,
            propensity_model=score.model if score else None,
            notices=self._data_notices + (score.notices if score else ()),
            _units=units,
            _others=others,
            _score=score,
            _bound={},
        )
        return self

    def _keep_score(self, whole: "Sample", units: Ints) -> None:
        """Give some units of a sample the score that was fitted on all of it."""
        if (score := whole._score) is not None:
            score = replace(score, values=score.values[units], certain=score.certain[units])
            distance = whole.distance.of_units(units)
            self._set(distance=distance, propensity=score.values, _score=score)

    def _set(self, **attributes: object) -> None:
        for value in attributes.values():
            array = value.values if isinstance(value, Columns) else value
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        vars(self).update(attributes)


def require_sample(sample: object) -> None:
    """Refuse anything but a `Sample`; a DataFrame is the usual slip."""
    if not isinstance(sample, Sample):
        raise DataError(
            f"Expected a genmatch.Sample, not a {type(sample).__name__}. "
            "Make one with genmatch.Sample(data, treatment=..., covariates=[...])."
        )


def require_no_windows(sample: Sample) -> None:
    """Refuse risk sets, for a design that forms sets or weights across index dates."""
    if sample.windows:
        raise DataError(
            "Risk sets need a design that takes each one's nearest controls, such as ",
            Option("design", "nearest", python="genmatch.match"), ", which takes ", Option("exact"), ".",
        )  # fmt: skip


def covariate_items(
    data: pd.DataFrame, covariates: list[Hashable], balance: list[Hashable], model: Model | None
) -> tuple[list[Hashable], list[Hashable]]:
    """The columns and terms to match on, and the further ones to balance, each once."""
    if not covariates:
        raise OptionError("Name at least one covariate.")
    if model is not None and score_column(model) != PROPENSITY and PROPENSITY in data.columns:
        raise DataError(
            f"The data have a column {PROPENSITY!r}, the fitted score's name. Rename it."
        )
    extra: list[Hashable] = []
    for item in balance:
        if model is None or item != PROPENSITY:
            is_formula = isinstance(item, str) and item not in data.columns
            extra += parse_terms(str(item)) if is_formula else [item]
    matched_on = list(dict.fromkeys(covariates))
    return matched_on, [item for item in dict.fromkeys(extra) if item not in matched_on]


def _repeats(covariates: list[Hashable], ids: pd.Index, treated: Flags) -> list[str]:
    notices = [
        f"Column {str(name)!r} is named twice, and counts once."
        for name in dict.fromkeys(covariates)
        if covariates.count(name) > 1
    ]
    if ids[treated].has_duplicates or ids[~treated].has_duplicates:
        notices.append(
            "The index repeats labels, so a label in the results can mean several rows. "
            "data.reset_index() gives each row its own."
        )
    return notices
