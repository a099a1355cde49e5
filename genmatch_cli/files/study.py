"""From the data options to a Sample."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pandas as pd

import genmatch
from genmatch.toolkit import (
    LOG_ODDS,
    PROPENSITY,
    Term,
    characteristics,
    check_outcome,
    extra_items,
    first,
    in_imputation,
    match_options,
    parse_formula,
    parse_terms,
    variables_of,
)
from genmatch_cli.files.cells import Interpreter
from genmatch_cli.files.formats import read_table
from genmatch_cli.files.names import folded, position_of
from genmatch_cli.files.outcomes import (
    columns_in,
    needed_in,
    outcomes_in,
    refuse_stacked,
    row_names,
    unstacked,
)
from genmatch_cli.files.table import Table
from genmatch_cli.files.variables import Role, Use, variable
from genmatch_cli.options import DataOptions, OutcomeOptions, TableOptions
from genmatch_cli.values import require_outcome, split
from genmatch_core.errors import DataError, Option, OptionError, listing, warn
from genmatch_core.options import as_list, require_choice

EXAMPLES = {"lalonde": genmatch.datasets.lalonde, "lalonde-cps": genmatch.datasets.lalonde_cps}
FILE_OPTIONS = ("sheet", "encoding", "decimal", "date_format", "na_is_label")
USUAL_TABLES = TableOptions()
NOTHING_FURTHER = OutcomeOptions()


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
    legacy: bool
    tables: TableOptions = USUAL_TABLES
    extra: tuple[Hashable, ...] = ()
    asked: OutcomeOptions = NOTHING_FURTHER
    outcomes: tuple[str, ...] = ()
    outcome: str | None = None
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
    also: Iterable[str] = (),
    may_evaluate: bool = True,
    *,
    legacy: bool = False,
    may_idle: Collection[str] = (),
    tables: TableOptions = USUAL_TABLES,
    asked: OutcomeOptions | None = None,
    imputed: Table | None = None,
    make: Callable[..., genmatch.Sample] = genmatch.Sample,
) -> Study:
    """Read the columns that the data options, the design's options and `also` name.

    An option that cannot act is refused, unless it `may_idle` because it acts on another file.
    `legacy` reads as version 1 of the run record did, which refused less and guessed more.
    Only a command that has `asked` takes several outcomes. `imputed` is one data set of the file.
    """
    if legacy:
        may_idle = (*FILE_OPTIONS, "categorical", "numeric")
        # That version stored this for no encoding.
        if options.encoding == "utf-8":
            options = replace(options, encoding=None)
    options = _completed(options)
    treatment: Any = options.treatment
    covariates: list[Any] = split(options.covariates)
    if options.formula is not None:
        treatment, covariates = parse_formula(options.formula)
    design = design or {}
    constrained = match_options(design).columns
    required: list[Any] = split(options.require)
    groupings = [name for name in (options.cluster, options.survey_strata) if name is not None]
    further = asked or NOTHING_FURTHER
    beside = [item for item in (further.by, further.time, further.event) if item is not None]
    require_outcome(
        options.outcome or further.time,
        [name for name in ("cluster", "survey_strata") if getattr(options, name)],
    )
    named: list[Any] = [
        treatment,
        *variables_of(covariates),
        options.sample_weights,
        *also,
        *required,
        *groupings,
    ]
    named = [name for name in named if name is not None]
    if options.path is None:
        _refuse_idle(options, FILE_OPTIONS, may_idle, "the bundled data")
        table = Table(EXAMPLES[str(options.example)]())
    else:
        wanted = [*named, *as_list(options.outcome), *split(as_list(options.outcome)), *beside]
        table = imputed or read_table(
            options.path, wanted, options.encoding, options.sheet, may_idle
        )
    header = table.header
    in_header = set(map(folded, header))
    if further.imputation is not None and imputed is None:
        options = replace(options, id=options.id or row_names(further.imputation, header))
        sets, studies = unstacked(table, further.imputation, options.id), []
        for position, one in enumerate(sets):
            with in_imputation(position, len(sets)):
                studies.append(
                    load(
                        options, design, also, may_evaluate, tables=tables, asked=asked, imputed=one
                    )
                )
        return replace(studies[0], later=tuple(studies[1:]))
    if asked is not None and not (legacy or imputed):
        refuse_stacked(table)
    outcomes = outcomes_in(options.outcome, in_header) if asked else as_list(options.outcome)
    used = {item: columns_in(item, in_header) if asked else [item] for item in (*outcomes, *beside)}
    expressions = [item for item, columns in used.items() if columns != [item]]
    outcome_columns = [item for item in outcomes if item not in expressions]
    outcome = outcomes[0] if len(outcomes) == len(outcome_columns) == 1 else None
    named += chain(*used.values())
    balance = [term for item in split(options.balance) for term in _balance_terms(item, in_header)]
    extra = [term for item in split(tables.extra) for term in _balance_terms(item, in_header)]
    if not may_evaluate and (
        terms := [str(item) for item in (*covariates, *balance, *extra) if isinstance(item, Term)]
        + expressions
    ):
        raise OptionError(
            f"The record has formula terms, which run as code: {listing(terms, len(terms))}. "
            "If you trust them, pass ",
            Option("trust_formula"),
            ".",
        )
    generated = {PROPENSITY, LOG_ODDS, *map(str, [*covariates, *balance])}
    named += [
        name
        for name in variables_of([*balance, *extra])
        if name != PROPENSITY or not options.propensity
    ]
    named += [
        name
        for name in constrained
        if folded(name) in in_header or not (name in generated or "[" in str(name))
    ]

    positions = {name: position_of(name, header) for name in named}
    variables = variables_of([*covariates, *balance])
    _refuse_double_roles(header, variables, treatment=treatment, id=options.id)
    checked = {positions[name] for name in variables_of(extra) if name in positions}
    for name in outcome_columns:
        _refuse_double_roles(header, variables, treatment=treatment, outcome=name, id=options.id)
        if positions[name] in checked:
            raise OptionError(
                Option("extra"), f" uses the outcome {name!r}, whose difference is the effect and "
                "no imbalance. Remove it there.",
            )  # fmt: skip
    compared = [*as_list(design.get("exact")), *as_list(design.get("differ"))]
    exact = [name for name in compared if name in positions]
    measured = match_options({**design, "exact": (), "differ": ()}).columns
    subgroups = [] if further.by in (None, *expressions) else [further.by]
    computed = [used[item] for item in (*outcomes, further.time, further.event) if item is not None]
    computed += [used[item] for item in expressions]
    quantities = [name for name in chain(*computed) if name not in (*exact, *groupings)]
    named_as: dict[Role, list[Any]] = {
        "presence": [name for name in required if positions[name] not in checked],
        "stratum": [*exact, *groupings, *subgroups],
        "covariate": [*variables, *measured, *quantities],
        "outcome": [*outcome_columns, further.event],
        "treatment": [treatment],
        "weight": [options.sample_weights, *also],
    }
    # A later role overrides an earlier one.
    roles = {
        positions[name]: role
        for role, names in named_as.items()
        for name in names
        if name in positions
    }
    roles |= _declared_roles(options, header, positions.values(), may_idle)
    arms = [] if make is genmatch.Sample else [treatment]
    grouping = [*exact, *groupings, *subgroups, *arms]
    data, interpreter = _variables(table, positions, roles, grouping, options, legacy)
    for name in split(options.keep_case):
        if "keep_case" not in may_idle and position_of(name, header) not in (
            positions[own] for own in interpreter.cased
        ):
            raise OptionError(
                Option("keep_case"), f" names {name!r}, which is not in use, or has no labels "
                "that differ only in case. Remove it there.",
            )  # fmt: skip
    idle = {"decimal", "date_format", "na_is_label"} - interpreter.acted
    # These two describe a text file as a whole, whichever of its columns are in use.
    idle -= {"decimal", "na_is_label"} if table.separator else set()
    _refuse_idle(options, sorted(idle), may_idle, "any column in use")
    if options.id is not None:
        data.index = ids_in(table.column(options.id))

    if options.missing == "drop":
        # Several outcomes each keep their own gaps.
        needed = (name for item in beside for name in needed_in(item, in_header))
        essential = [outcome, *needed, *constrained]
        required += [name for name in essential if name in positions]
        required = [name for name in dict.fromkeys(required) if name not in variables]
    for sentence in (*table.inferred, *interpreter.inferred):
        warn(sentence)
    sample = make(
        data,
        treatment,
        covariates,
        treated=options.treated,
        balance=balance,
        missing=options.missing,
        sample_weights=options.sample_weights,
        propensity=options.propensity,
        require=required or None,
        cluster=options.cluster,
        survey_strata=options.survey_strata,
        labels=_labels(tables, table, positions),
    )
    for name in outcome_columns:
        check_outcome(sample, name, constrained)
    # What cannot be tabulated is refused now, and not after a long search.
    if extra:
        list(characteristics(sample, extra_items(sample, extra)))
    names = {position: name for name, position in positions.items()}
    return Study(
        sample,
        options,
        table,
        interpreter,
        names,
        legacy,
        tables,
        tuple(extra),
        further,
        tuple(outcomes),
        outcome,
    )


def _labels(
    tables: TableOptions, table: Table, positions: Mapping[Hashable, int]
) -> dict[Hashable, str]:
    """The file's labels and then the user's, under the names that the user gave the columns."""
    header = table.header
    own = {
        name: table.variable_labels.get(header[at], "").strip() for name, at in positions.items()
    }
    labels = {name: label for name, label in own.items() if label}
    for item in split(tables.labels):
        # The name may be a term, and the label a sentence, with an equals sign of its own.
        found = re.fullmatch(r'((?:\(.*?\)|\[.*?\]|[^=])+?)\s*=\s*(?:"(.*)"|(.*))', item)
        if found is None:
            raise OptionError(
                Option("labels"), f" takes name=text items, not {item!r}. Put double quotes "
                "around text that has a comma.",
            )  # fmt: skip
        name, label = found[1], found[2] or found[3]
        names: list[Hashable] = [name]
        if folded(name) in map(folded, header):
            names = [own for own, at in positions.items() if at == position_of(name, header)]
            _require_in_use("labels", name, bool(names))
        labels |= dict.fromkeys(names, label)
    return labels


def _variables(
    table: Table,
    positions: Mapping[Hashable, int],
    roles: Mapping[int, Role],
    grouping: Collection[Hashable],
    options: DataOptions,
    legacy: bool,
) -> tuple[pd.DataFrame, Interpreter]:
    """The columns in use, under the names that the user gave them."""
    header, rows = table.header, table.rows
    quantities = [
        at for at in positions.values() if roles.get(at) not in ("label", "stratum", "presence")
    ]
    evidence = [rows.iloc[:, at] for at in (range(len(header)) if legacy else quantities)]
    interpreter = Interpreter(
        evidence, table.separator, options.decimal, options.date_format, options.na_is_label, legacy
    )
    kept = {position_of(name, header) for name in split(options.keep_case)}
    interpreter.keeps_case = {name for name, at in positions.items() if at in kept}
    codes = _missing_codes(options, table, positions.values())
    data = pd.DataFrame(index=rows.index)
    for name, position in positions.items():
        use = Use(
            role=roles.get(position, "covariate"),
            is_grouping=name in grouping,
            missing_codes=[code for _, code, columns in codes if position in columns],
            value_labels=table.value_labels.get(header[position], {}),
            is_ordinal=header[position] in table.ordinal,
        )
        column = rows.iloc[:, position].rename(name)
        data[name] = variable(column, use, interpreter, options.treated)
    for item, code, columns in codes:
        if not any((name, code) in interpreter.gaps for name in data if positions[name] in columns):
            raise OptionError(
                Option("missing_codes", item),
                " does not apply to any value in the columns in use. Correct it, or leave it out.",
            )
    return data, interpreter


def _declared_roles(
    options: DataOptions, header: list[str], in_use: Collection[int], may_idle: Collection[str]
) -> dict[int, Role]:
    declared: dict[int, Role] = {}
    meanings: dict[str, Role] = {"numeric": "number", "categorical": "label"}
    for option, role in meanings.items():
        for name in split(getattr(options, option)):
            position = position_of(name, header)
            if option not in may_idle:
                _require_in_use(option, name, position in in_use)
                if declared.get(position, role) != role:
                    raise OptionError(
                        Option("numeric"), " and ", Option("categorical"), f" both name {name!r}."
                    )
            declared[position] = role
    return declared


def _missing_codes(
    options: DataOptions, table: Table, in_use: Collection[int]
) -> list[tuple[str, str, Collection[int]]]:
    """Each item, its code, and the columns in which that marks a gap: all, unless it names one."""
    codes: list[tuple[str, str, Collection[int]]] = []
    for item in split(options.missing_codes):
        name, _, code = item.rpartition("=")
        positions = [position_of(name, table.header)] if name else list(in_use)
        _require_in_use("missing_codes", name, positions[0] in in_use)
        codes.append((item, code.strip(), positions))
    return codes


def _require_in_use(option: str, name: str, is_in_use: bool) -> None:
    if not is_in_use:
        raise OptionError(Option(option), f" names {name!r}, which is not in use. Remove it there.")


def _refuse_idle(
    options: DataOptions, idle: Iterable[str], may_idle: Collection[str], what: str
) -> None:
    for name in idle:
        if getattr(options, name) and name not in may_idle:
            raise OptionError(Option(name), f" does not apply to {what}. Leave it out.")


def ids_in(column: pd.Series, *, unique: bool = True) -> pd.Index:
    """Ids as text, so that leading zeros and long numbers survive."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    ids = column.astype("string[pyarrow]").str.strip()
    # The apostrophe is the one that our own files put before text that looks like a formula.
    ids = ids.str.replace(r"^'([=+\-@])", r"\1", regex=True)
    if (blank := ids.fillna("").eq("").to_numpy(bool)).any():
        raise DataError(
            f"Every row needs an id in {column.name!r}, but row {column.index[blank.argmax()]} has none."
        )
    if unique and (repeated := ids.duplicated().to_numpy()).any():
        raise DataError(
            f"The ids in {column.name!r} must differ, but {first(ids, repeated)} again."
        )
    return pd.Index(ids.astype(object), name=column.name)


def _completed(options: DataOptions) -> DataOptions:
    if (options.path is None) == (options.example is None):
        raise OptionError("Give either a data file or ", Option("example", "lalonde"), ".")
    if options.decimal is not None:
        require_choice("decimal mark", options.decimal, (".", ","))
    if options.formula is not None and (options.treatment or options.covariates):
        raise OptionError(
            Option("formula"),
            " takes the place of ",
            Option("treatment"),
            " and ",
            Option("covariates"),
            ". Give one or the other.",
        )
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


def _balance_terms(item: str, in_header: set[str]) -> list[Hashable]:
    is_name = folded(item) in in_header or not re.search(r"[():*+^]", item)
    return [item] if is_name else parse_terms(item)


def _refuse_double_roles(header: list[str], covariates: list[Any], **single: str | None) -> None:
    """Two spellings can name one column, which the library could not know."""
    in_header = set(map(folded, header))
    taken = {
        position_of(name, header): "among the covariates"
        for name in covariates
        if folded(name) in in_header
    }
    for role, name in single.items():
        if name is not None:
            if (position := position_of(name, header)) in taken:
                raise DataError(f"The {role} {name!r} is also {taken[position]}. Remove it there.")
            taken[position] = f"the {role}"
