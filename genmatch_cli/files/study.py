"""From the data options to a Sample."""

import hashlib
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import genmatch
from genmatch.toolkit.analysis import check_outcome, in_imputation
from genmatch.toolkit.data import (
    VALUE_LABELS,
    affirmative,
    as_numbers,
    column_of,
    first,
    row_names,
    stacked_by,
    variables_of,
)
from genmatch.toolkit.designs import characteristics, extra_items, match_options
from genmatch_cli.files.cells import Interpreter
from genmatch_cli.files.formats import read_table
from genmatch_cli.files.legacy import (
    INTERPRETERS,
    as_formerly_given,
    as_formerly_read,
    formerly_treated,
)
from genmatch_cli.files.table import Table, folded, ids_in, position_of
from genmatch_cli.files.usage import Usage, model_of, names_in
from genmatch_cli.files.variables import Use
from genmatch_cli.options import DataOptions, OutcomeOptions, TableOptions
from genmatch_cli.values import require_outcome, split
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.options import require_choice

EXAMPLES = {"lalonde": genmatch.datasets.lalonde, "lalonde-cps": genmatch.datasets.lalonde_cps}
FILE_OPTIONS = ("sheet", "encoding", "decimal", "date_format", "na_is_label")
USUAL_TABLES = TableOptions()


@dataclass(frozen=True, eq=False)
class Study:
    """A sample, with the file's own columns beside it. Both are indexed by the rows' ids.

    `outcome` is the only one of the `outcomes`, if that is a column. In stacked imputations, this
    is the first, and the others are `later`.
    """

    sample: genmatch.Sample
    options: DataOptions
    table: Table
    interpreter: Interpreter
    positions: Mapping[Hashable, int]
    legacy: int | None
    tables: TableOptions
    extra: tuple[Hashable, ...]
    asked: OutcomeOptions
    outcomes: tuple[str, ...]
    outcome: str | None
    by: tuple[str, ...]
    later: tuple["Study", ...] = ()

    @property
    def original(self) -> pd.DataFrame:
        names = {position: name for name, position in self.positions.items()}
        columns = [
            self.interpreter.plain(column, names.get(position))
            for position, (_, column) in enumerate(self.table.rows.items())
        ]
        rows, data = pd.concat(columns, axis=1), self.sample.data
        if timing := self.sample.timing:
            added = data.columns.difference(timing.source.columns, sort=False)
            rows = pd.concat([rows.iloc[timing.origins].set_axis(data.index), data[added]], axis=1)
        if self.options.id is not None:
            rows.isetitem(position_of(self.options.id, self.table.header), data.index)
        return rows.set_axis(data.index)

    @property
    def file_hash(self) -> str | None:
        """The SHA-256 of the bytes that were read."""
        return self.table.sha256

    @property
    def inferred(self) -> list[str]:
        """A sentence for each decimal mark, date order, spelling or layout that had to be inferred."""
        return [*self.table.inferred, *self.interpreter.inferred]


def load(
    options: DataOptions,
    design: Mapping[str, Any] | None = None,
    also: Collection[str] = (),
    *,
    legacy: int | None = None,
    may_idle: Collection[str] = (),
    tables: TableOptions = USUAL_TABLES,
    asked: OutcomeOptions | None = None,
    make: Callable[..., genmatch.Sample] = genmatch.Sample,
    scheduler: str | None = None,
) -> Study:
    """Read the columns that the data options, the design's options and `also` name.

    An option that cannot act is refused, unless it `may_idle` because it acts on another file.
    `legacy` is for a stored run, from `legacy_of`. Only a command that has `asked` takes several
    outcomes or imputations. `make` is called for each imputation, in their order.
    """
    further = asked or OutcomeOptions()
    options = replace(options, treatment=further.onset or options.treatment)
    options = _completed(as_formerly_given(options, legacy))
    sampling = [name for name in ("cluster", "survey_strata") if getattr(options, name)]
    require_outcome(options.outcome or further.time, sampling)
    if further.shortlist is None:
        table = _table(options, also, further)
    else:
        table = read_pool(options, design or {}, further.shortlist, scheduler)
    if not legacy and further.imputation is None:
        refuse_stacked(table, can_pool=asked is not None)
    elif not legacy:
        options = replace(options, id=options.id or row_names(further.imputation, table.header))
    usage = Usage(table.header, options, design or {}, also, tables, asked, legacy)
    if make is not genmatch.Sample:
        usage.groupings.append(usage.treatment)
    make = partial(_timed, further) if usage.is_timed else make
    parts = unstacked(as_formerly_read(table, usage), further.imputation, options.id)
    studies = []
    for position, part in enumerate(parts):
        with in_imputation(position, len(parts)):
            data, interpreter = _variables(part, usage)
            if not legacy:
                _refuse_idle(usage, interpreter, {*may_idle, *part.acted})
                if further.onset is None:
                    _refuse_totals(data[usage.treatment])
            sample = _sample(make, data, usage, _labels(tables, part, usage, data))
        studies.append(
            Study(
                sample, options, part, interpreter, usage.positions, legacy or None, tables,
                tuple(usage.extra), further, tuple(usage.outcomes), usage.outcome, tuple(usage.by),
            )
        )  # fmt: skip
    return replace(studies[0], later=tuple(studies[1:]))


def _table(options: DataOptions, also: Iterable[str], asked: OutcomeOptions) -> Table:
    if options.path is None:
        return Table(EXAMPLES[str(options.example)]())
    items = [item for item in (options.outcome, asked.by, asked.unit, *asked.sources) if item]
    wanted = [*names_in(options, also), *items, *split(items)]
    return read_table(options.path, wanted, options.encoding, options.sheet)


def _variables(table: Table, usage: Usage) -> tuple[pd.DataFrame, Interpreter]:
    """The columns in use, under the names that the user gave them, and by any ids."""
    options, positions, roles = usage.options, usage.positions, usage.roles()
    evidence = [name for name in positions if roles[name] not in ("label", "stratum", "presence")]
    interpreter = INTERPRETERS.get(usage.legacy, Interpreter)(table, evidence, options)
    interpreter.keeps_case = usage.named_in("keep_case")
    data, value_labels = pd.DataFrame(index=table.rows.index), {}
    for name in positions:
        data[name], value_labels[name] = Use(name, roles[name], usage, interpreter).variable()
    data.attrs.update(table.attrs)
    data.attrs[VALUE_LABELS] = {name: labels for name, labels in value_labels.items() if labels}
    if options.id is not None:
        data.index = ids_in(table.column(options.id))
    for sentence in (*table.inferred, *interpreter.inferred):
        warn(sentence)
    return data, interpreter


def _sample(
    make: Callable[..., genmatch.Sample], data: pd.DataFrame, usage: Usage, labels: object
) -> genmatch.Sample:
    # The whole file was checked for that, unless a stored run took it as one sample.
    data.attrs["stacked"] = False
    treated: Hashable = usage.options.treated
    if usage.legacy and treated is None and make is genmatch.Sample:
        treated = formerly_treated(data, usage.treatment)
    passed = ("missing", "sample_weights", "cluster", "survey_strata")
    sample = make(
        data,
        usage.treatment,
        usage.covariates,
        balance=usage.balance,
        treated=treated,
        require=usage.required() or None,
        labels=labels,
        propensity=usage.options.propensity_column or usage.options.propensity,
        **{name: getattr(usage.options, name) for name in passed},
    )
    if usage.is_timed:
        return sample
    for name in usage.outcome_columns:
        check_outcome(sample, name, usage.constrained)
    usage.keep_outcomes(lambda text: column_of(sample, text, text))
    # What cannot be evaluated or tabulated is refused now, and not after a long search.
    for text in () if usage.legacy else usage.expressions:
        values = column_of(sample, text, text)
        if text not in usage.by:
            as_numbers(values)
    if usage.extra:
        list(characteristics(sample, extra_items(sample, usage.extra)))
    return sample


def _timed(
    asked: OutcomeOptions, data: pd.DataFrame, treatment: str, covariates: Any, **options: Any
) -> genmatch.Sample:
    options["covariates"] = covariates
    if asked.unit is not None:
        options |= {"unit": asked.unit, "time": asked.time, "lags": asked.lags}
        return genmatch.Sample.from_panel(data, treatment=treatment, **options)
    del options["treated"]
    options |= {"exit": asked.time, "entry": asked.entry, "censor_at_onset": asked.censor_at_onset}
    return genmatch.Sample.from_risk_sets(data, onset=treatment, **options)


def _labels(
    tables: TableOptions, table: Table, usage: Usage, data: pd.DataFrame
) -> dict[Hashable, str]:
    """The file's labels and then the user's, under the names that the user gave the columns."""
    header, positions = table.header, usage.positions
    labels = {
        name: label
        for name, position in positions.items()
        if (label := table.variable_labels.get(header[position], "").strip())
    }
    for name, meanings in data.attrs[VALUE_LABELS].items():
        # Nothing else would say whether the event is "Dead" or "Alive".
        is_event = usage.roles()[name] == "outcome" and 1 in meanings
        if is_event and not affirmative(meanings.values()):
            labels[name] = f"{labels.get(name, name)} = {meanings[1]}"
    for item in split(tables.labels):
        # The name may be a term, and the label a sentence, with an equals sign of its own.
        parts = re.fullmatch(r'((?:\(.*?\)|\[.*?\]|[^=])+?)\s*=\s*(?:"(.*)"|(.*))', item)
        if parts is None:
            raise OptionError(
                Option("labels"), f" takes name=text items, not {item!r}. Put double quotes "
                "around text that has a comma.",
            )  # fmt: skip
        is_column = folded(parts[1]) in map(folded, header)
        names = usage.spellings(parts[1], "labels") if is_column else [parts[1]]
        labels |= dict.fromkeys(names, parts[2] or parts[3])
    return labels


def _refuse_totals(treatment: pd.Series) -> None:
    """Last rows whose treatments no other row has would otherwise pass for further arms."""
    is_alone = treatment.notna() & ~treatment.duplicated(keep=False)
    if is_alone.any() and is_alone.is_monotonic_increasing and treatment[~is_alone].nunique() > 1:
        raise DataError(
            f"At the end of {treatment.name!r}, {first(treatment, is_alone.to_numpy())}, which no "
            "other row does. Remove it if it is a row of totals or a note, and else correct it."
        )


def _refuse_idle(usage: Usage, interpreter: Interpreter, acted: set[str]) -> None:
    for option in FILE_OPTIONS:
        if getattr(usage.options, option) and option not in acted | interpreter.acted:
            raise OptionError(Option(option), " does not apply to these data. Leave it out.")
    for item, (code, names) in usage.missing_codes.items():
        if not any((name, code) in interpreter.gaps for name in names):
            fault = " does not apply to any value in the columns in use."
            raise OptionError(Option("missing_codes", item), fault, " Correct it, or leave it out.")
    for name in split(usage.options.keep_case):
        if interpreter.cased.isdisjoint(usage.spellings(name, "keep_case")):
            fault = f" names {name!r}, whose labels do not differ in case alone."
            raise OptionError(Option("keep_case"), fault)


def _completed(options: DataOptions) -> DataOptions:
    if (options.path is None) == (options.example is None):
        raise OptionError("Give either a data file or ", Option("example", "lalonde"), ".")
    if options.propensity and options.propensity_column:
        fitted = Option("propensity")
        raise OptionError(Option("propensity_column"), " takes the place of ", fitted, ".")
    if options.decimal is not None:
        require_choice("decimal mark", options.decimal, (".", ","))
    if options.formula is not None and (options.treatment or options.covariates):
        raise OptionError(
            Option("formula"), " takes the place of ", Option("treatment"), " and ",
            Option("covariates"), ". Give one or the other.",
        )  # fmt: skip
    if options.example is not None:
        require_choice("example", options.example, tuple(EXAMPLES))
        options = replace(options, outcome=options.outcome or "re78")
        if options.formula is None:
            covariates = options.covariates or list(genmatch.datasets.LALONDE_COVARIATES)
            treatment = options.treatment or "treat"
            options = replace(options, treatment=treatment, covariates=covariates)
    if options.formula is None and not (options.treatment and split(options.covariates)):
        example = Option("treatment", "treat"), " ", Option("covariates", "age,educ")
        raise OptionError("Name the columns, as in ", *example, ".")
    return options


def read_pool(
    options: DataOptions, design: Mapping[str, Any], n_nearest: int, scheduler: str | None
) -> Table:
    """A Parquet pool's shortlist. Its rows gain their number there, and the hash is of them alone."""
    (treatment, covariates), rules = model_of(options), match_options(design)
    rows = genmatch.shortlist(
        str(options.path), treatment, variables_of(covariates), n_nearest=n_nearest,
        treated=options.treated, categorical=split(options.categorical), missing=options.missing,  # type: ignore[arg-type]
        exact=rules.exact, caliper=rules.caliper, raw_caliper=rules.raw_caliper, scheduler=scheduler,
    )  # fmt: skip
    rows.insert(0, "pool_row", rows.index + 1, allow_duplicates=True)
    hashes = pd.util.hash_pandas_object(rows.astype(str)).to_numpy()
    return Table(rows, sha256=hashlib.sha256(hashes.tobytes()).hexdigest(), attrs=rows.attrs)


def unstacked(table: Table, imputation: str | None, id: str | None) -> list[Table]:
    """A table for each imputation, or else the one table."""
    if imputation is None:
        return [table]
    marks = [name for name in table.header if name.lower().endswith("_mi_miss")]
    keys = pd.DataFrame({name: table.column(name) for name in (imputation, id, *marks) if name})
    keys[0] = np.arange(len(keys))
    return [
        replace(table, rows=table.rows.iloc[rows[0].to_numpy()])
        for rows in genmatch.imputations(keys, imputation, id=id)
    ]


def refuse_stacked(table: Table, can_pool: bool) -> None:
    """As one sample, each unit would count once for every imputation."""
    if (name := stacked_by(table.rows)) is not None:
        raise DataError(
            f"The file stacks imputed data sets, which {name!r} numbers. ",
            "Pass " if can_pool else "Keep the rows of one for this command, or use genmatch run ",
            Option("imputation", name), " to match in each and pool the effects. If no unit is "
            "repeated, rename that column.",
        )  # fmt: skip
