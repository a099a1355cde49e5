"""From the data options to a Sample."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

import genmatch
from genmatch.toolkit import (
    VALUE_LABELS,
    as_numbers,
    characteristics,
    check_outcome,
    column_of,
    extra_items,
    first,
    in_imputation,
    row_names,
)
from genmatch_cli.files.cells import Interpreter
from genmatch_cli.files.formats import read_table
from genmatch_cli.files.legacy import FirstInterpreter, as_formerly_read, formerly_treated
from genmatch_cli.files.names import folded, position_of
from genmatch_cli.files.stacked import refuse_stacked, unstacked
from genmatch_cli.files.table import Table, ids_in
from genmatch_cli.files.usage import Usage, names_in
from genmatch_cli.files.variables import Use, variable
from genmatch_cli.options import DataOptions, OutcomeOptions, TableOptions
from genmatch_cli.values import require_outcome, split
from genmatch_core.errors import DataError, Option, OptionError, listing, warn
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
    names: Mapping[int, Hashable]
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
        columns = [
            self.interpreter.plain(column, self.names.get(position))
            for position, (_, column) in enumerate(self.table.rows.items())
        ]
        if self.options.id is not None:
            position = position_of(self.options.id, self.table.header)
            columns[position] = pd.Series(
                self.sample.data.index, columns[position].index, name=columns[position].name
            )
        return pd.concat(columns, axis=1).set_axis(self.sample.data.index)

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
    may_evaluate: bool = True,
    *,
    legacy: int | None = None,
    may_idle: Collection[str] = (),
    tables: TableOptions = USUAL_TABLES,
    asked: OutcomeOptions | None = None,
    make: Callable[..., genmatch.Sample] = genmatch.Sample,
) -> Study:
    """Read the columns that the data options, the design's options and `also` name.

    An option that cannot act is refused, unless it `may_idle` because it acts on another file.
    `legacy` is for a stored run, from `legacy_of`. Only a command that has `asked` takes several
    outcomes or imputations. `make` is called for each imputation, in their order.
    """
    options, further = _completed(options), asked or OutcomeOptions()
    if legacy == 1:
        # That release accepted idle options, and stored utf-8 for no encoding.
        may_idle = (*FILE_OPTIONS, "categorical", "numeric")
        options = replace(options, encoding=None) if options.encoding == "utf-8" else options
    sampling = [name for name in ("cluster", "survey_strata") if getattr(options, name)]
    require_outcome(options.outcome or further.time, sampling)
    table = _table(options, also, further, may_idle)
    if further.imputation is not None:
        options = replace(options, id=options.id or row_names(further.imputation, table.header))
    elif not legacy:
        refuse_stacked(table, can_pool=asked is not None)
    usage = Usage(table.header, options, design or {}, also, tables, asked)
    if usage.code and not may_evaluate:
        raise OptionError(
            f"The record has formula terms, which run as code: {listing(usage.code, len(usage.code))}. "
            "If you trust them, pass ", Option("trust_formula"), ".",
        )  # fmt: skip
    if make is not genmatch.Sample:
        usage.groupings.append(usage.treatment)
    if legacy:
        table = as_formerly_read(
            table, [table.header[at] for at in usage.positions.values()], legacy
        )
    parts = (
        [table] if further.imputation is None else unstacked(table, further.imputation, options.id)
    )
    names = {position: name for name, position in usage.positions.items()}
    studies = []
    for position, part in enumerate(parts):
        with in_imputation(position, len(parts)):
            data, interpreter = _variables(part, usage, may_idle, legacy)
            if not legacy:
                _refuse_totals(data[usage.treatment])
            sample = _sample(make, data, usage, _labels(tables, part, usage), legacy)
        studies.append(
            Study(
                sample, options, part, interpreter, names, legacy or None, tables,
                tuple(usage.extra), further, tuple(usage.outcomes), usage.outcome, tuple(usage.by),
            )
        )  # fmt: skip
    return replace(studies[0], later=tuple(studies[1:]))


def _table(
    options: DataOptions, also: Iterable[str], asked: OutcomeOptions, may_idle: Collection[str]
) -> Table:
    if options.path is None:
        _refuse_idle(options, FILE_OPTIONS, may_idle, "the bundled data")
        return Table(EXAMPLES[str(options.example)]())
    items = [item for item in (options.outcome, asked.by, asked.time, asked.event) if item]
    wanted = [*names_in(options, also), *items, *split(items)]
    return read_table(options.path, wanted, options.encoding, options.sheet, may_idle)


def _variables(
    table: Table, usage: Usage, may_idle: Collection[str], legacy: int | None
) -> tuple[pd.DataFrame, Interpreter]:
    """The columns in use, under the names that the user gave them, and by any ids."""
    options, positions, roles = usage.options, usage.positions, usage.roles(may_idle)
    is_first_release, value_labels = legacy == 1, {}
    columns = {name: table.column(name).rename(name) for name in positions}
    evidence = [
        columns[name]
        for name, position in positions.items()
        if roles.get(position) not in ("label", "stratum", "presence")
    ]
    interpreter = (FirstInterpreter if is_first_release else Interpreter)(
        [column for _, column in table.rows.items()] if is_first_release else evidence,
        table.separator, options.decimal, options.date_format, options.na_is_label,
    )  # fmt: skip
    cased = usage.named_in("keep_case")
    interpreter.keeps_case = {name for name, position in positions.items() if position in cased}
    codes = {item: _missing_code(item, usage) for item in split(options.missing_codes)}
    data = pd.DataFrame(index=table.rows.index)
    for name, position in positions.items():
        use = Use(
            role=roles.get(position, "covariate"),
            is_grouping=name in usage.groupings and not is_first_release,
            missing_codes=[code for code, names in codes.values() if name in names],
            value_labels=table.value_labels.get(table.header[position], {}),
            is_ordinal=table.header[position] in table.ordinal,
            is_in_expression=position in usage.in_expressions,
            is_stored=bool(legacy),
        )
        data[name], value_labels[name] = variable(columns[name], use, interpreter, options.treated)
    data.attrs[VALUE_LABELS] = {name: labels for name, labels in value_labels.items() if labels}
    for item, (code, names) in codes.items():
        if not any((name, code) in interpreter.gaps for name in names):
            raise OptionError(
                Option("missing_codes", item),
                " does not apply to any value in the columns in use. Correct it, or leave it out.",
            )
    for position in cased - {positions[name] for name in interpreter.cased}:
        raise OptionError(
            Option("keep_case"), f" names {table.header[position]!r}, which has no labels that "
            "differ only in case. Remove it there.",
        )  # fmt: skip
    # The last two describe a text file as a whole, whichever of its columns are in use.
    idle = ["date_format"] if table.separator else ["date_format", "decimal", "na_is_label"]
    _refuse_idle(options, idle, {*may_idle, *interpreter.acted}, "any column in use")
    if options.id is not None:
        data.index = ids_in(table.column(options.id))
    for sentence in (*table.inferred, *interpreter.inferred):
        warn(sentence)
    return data, interpreter


def _sample(
    make: Callable[..., genmatch.Sample],
    data: pd.DataFrame,
    usage: Usage,
    labels: object,
    legacy: int | None,
) -> genmatch.Sample:
    # The whole file was checked for that, unless a stored run took it as one sample.
    data.attrs["stacked"] = False
    treated: Hashable = usage.options.treated
    if legacy and treated is None and make is genmatch.Sample:
        treated = formerly_treated(data, usage.treatment)
    passed = ("missing", "sample_weights", "propensity", "cluster", "survey_strata")
    sample = make(
        data,
        usage.treatment,
        usage.covariates,
        balance=usage.balance,
        treated=treated,
        require=usage.required(legacy) or None,
        labels=labels,
        **{name: getattr(usage.options, name) for name in passed},
    )
    for name in usage.outcome_columns:
        check_outcome(sample, name, usage.constrained)
    # What cannot be evaluated or tabulated is refused now, and not after a long search.
    for text in () if legacy else usage.expressions:
        values = column_of(sample, text, text)
        if text not in usage.by:
            as_numbers(values)
    if usage.extra:
        list(characteristics(sample, extra_items(sample, usage.extra)))
    return sample


def _labels(tables: TableOptions, table: Table, usage: Usage) -> dict[Hashable, str]:
    """The file's labels and then the user's, under the names that the user gave the columns."""
    header, positions = table.header, usage.positions
    labels = {
        name: label
        for name, position in positions.items()
        if (label := table.variable_labels.get(header[position], "").strip())
    }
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


def _missing_code(item: str, usage: Usage) -> tuple[str, Collection[Hashable]]:
    """An item's code, and the columns in which that is missing: all, unless it names one."""
    name, _, code = item.rpartition("=")
    return code.strip(), usage.spellings(name, "missing_codes") if name else usage.positions


def _refuse_totals(treatment: pd.Series) -> None:
    """Last rows whose treatments no other row has would otherwise pass for further arms."""
    is_alone = treatment.notna() & ~treatment.duplicated(keep=False)
    if is_alone.any() and is_alone.is_monotonic_increasing and treatment[~is_alone].nunique() > 1:
        raise DataError(
            f"At the end of {treatment.name!r}, {first(treatment, is_alone.to_numpy())}, which no "
            "other row does. Remove it if it is a row of totals or a note, and else correct it."
        )


def _refuse_idle(
    options: DataOptions, idle: Iterable[str], may_idle: Collection[str], what: str
) -> None:
    for name in idle:
        if getattr(options, name) and name not in may_idle:
            raise OptionError(Option(name), f" does not apply to {what}. Leave it out.")


def _completed(options: DataOptions) -> DataOptions:
    if (options.path is None) == (options.example is None):
        raise OptionError("Give either a data file or ", Option("example", "lalonde"), ".")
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
            options = replace(
                options, treatment=options.treatment or "treat", covariates=covariates
            )
    if options.formula is None and not (options.treatment and split(options.covariates)):
        raise OptionError(
            "Name the columns, as in ",
            Option("treatment", "treat"),
            " ",
            Option("covariates", "age,educ"),
            ".",
        )
    return options
