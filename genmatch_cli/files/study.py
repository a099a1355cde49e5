"""From the data options to a Sample."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

import genmatch
from genmatch.data.columns import first
from genmatch.data.encoding import variables_of
from genmatch.data.formula import Term, parse_formula, parse_terms
from genmatch.data.propensity import LOG_ODDS, PROPENSITY
from genmatch.distance.options import match_options
from genmatch.inference.outcome import check_outcome
from genmatch_cli.files.cells import Interpreter
from genmatch_cli.files.formats import Table, read_table
from genmatch_cli.files.names import folded, position_of
from genmatch_cli.files.variables import Role, variable
from genmatch_cli.options import DataOptions
from genmatch_cli.values import split
from genmatch_core.errors import DataError, OptionError, listing
from genmatch_core.options import require_choice


@dataclass(frozen=True, eq=False)
class Study:
    """A sample, with the file's own columns beside it. Both are indexed by the rows' ids."""

    sample: genmatch.Sample
    options: DataOptions
    interpreter: Interpreter
    numeric_positions: set[int]

    @property
    def outcome(self) -> str | None:
        return self.options.outcome

    @property
    def original(self) -> pd.DataFrame:
        columns = [
            self.interpreter.for_output(column, position in self.numeric_positions)
            for position, (_, column) in enumerate(self.interpreter.table.rows.items())
        ]
        if self.options.id is not None:
            position = position_of(self.options.id, list(self.interpreter.table.rows.columns))
            columns[position] = pd.Series(
                self.sample.data.index, columns[position].index, name=columns[position].name
            )
        return pd.concat(columns, axis=1).set_axis(self.sample.data.index)

    @property
    def file_hash(self) -> str | None:
        path = self.options.path
        return None if path is None else hashlib.sha256(path.read_bytes()).hexdigest()


def load(
    options: DataOptions,
    design: Mapping[str, Any] | None = None,
    also: Iterable[str] = (),
    may_evaluate: bool = True,
) -> Study:
    """Read the columns that the data options, the design's options and `also` name."""
    options = _completed(options)
    treatment: Any = options.treatment
    covariates: list[Any] = split(options.covariates)
    if options.formula is not None:
        treatment, covariates = parse_formula(options.formula)
    constrained = match_options(design or {}).columns
    named: list[Any] = [
        treatment,
        *variables_of(covariates),
        options.outcome,
        options.sample_weights,
        *also,
    ]
    named = [name for name in named if name is not None]
    if options.path is None:
        table = Table(genmatch.datasets.lalonde())
    else:
        table = read_table(options.path, named, options.encoding, options.sheet)
    header = list(table.rows.columns)
    in_header = set(map(folded, header))
    balance = [term for item in split(options.balance) for term in _balance_terms(item, in_header)]
    if not may_evaluate and (
        terms := [str(item) for item in (*covariates, *balance) if isinstance(item, Term)]
    ):
        raise OptionError(
            f"The record has formula terms, which run as code: {listing(terms, len(terms))}. "
            "If you trust them, pass --trust-formula."
        )
    generated = {PROPENSITY, LOG_ODDS, *map(str, [*covariates, *balance])}
    named += [
        name for name in variables_of(balance) if name != PROPENSITY or not options.propensity
    ]
    if not options.propensity and PROPENSITY in constrained and PROPENSITY not in in_header:
        raise OptionError("There is no propensity score to constrain. Pass --propensity.")
    named += [
        name
        for name in constrained
        if folded(name) in in_header or not (name in generated or "[" in str(name))
    ]

    positions = {name: position_of(name, header) for name in named}
    variables = variables_of([*covariates, *balance])
    _refuse_double_roles(
        header, variables, treatment=treatment, outcome=options.outcome, id=options.id
    )
    named_as: dict[Role, list[Any]] = {
        "stratum": [name for name in (design or {}).get("exact") or () if name in positions],
        "covariate": variables,
        "outcome": [options.outcome],
        "treatment": [treatment],
        "number": [*split(options.numeric), options.sample_weights, *also],
        "label": split(options.categorical),
    }
    # A later role overrides an earlier one.
    roles = {
        position_of(name, header): role
        for role, names in named_as.items()
        for name in names
        if name is not None and (name in positions or role in ("number", "label"))
    }
    interpreter = Interpreter(table, options.decimal, options.date_format, options.na_is_label)
    data = pd.DataFrame(index=table.rows.index)
    for name, position in positions.items():
        column, value_labels = (
            table.rows.iloc[:, position].rename(name),
            table.value_labels.get(header[position], {}),
        )
        data[name] = variable(
            column, roles.get(position, "covariate"), value_labels, interpreter, options.treated
        )
    if options.id is not None:
        data.index = ids_in(table.rows.iloc[:, position_of(options.id, header)])

    sample = genmatch.Sample(
        data,
        treatment,
        covariates,
        treated=options.treated,
        balance=balance,
        missing=options.missing,  # type: ignore[arg-type]
        sample_weights=options.sample_weights,
        propensity=options.propensity,
        require=options.outcome if options.missing == "drop" else None,
    )
    if options.outcome is not None:
        check_outcome(sample, options.outcome, constrained)
    numbers = {at for name, at in positions.items() if pd.api.types.is_float_dtype(data[name])}
    return Study(sample, options, interpreter, numbers)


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
        raise OptionError("Give either a data file or --example lalonde.")
    if options.decimal is not None:
        require_choice("decimal mark", options.decimal, (".", ","))
    if options.formula is not None and (options.treatment or options.covariates):
        raise OptionError(
            "--formula takes the place of --treatment and --covariates. Give one or the other."
        )
    if options.example is not None:
        require_choice("example", options.example, ("lalonde",))
        options = replace(options, outcome=options.outcome or "re78")
        if options.formula is None:
            covariates = options.covariates or list(genmatch.datasets.LALONDE_COVARIATES)
            options = replace(
                options, treatment=options.treatment or "treat", covariates=covariates
            )
    if options.formula is None and not (options.treatment and split(options.covariates)):
        raise OptionError("Name the columns, as in --treatment treat --covariates age,educ.")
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
