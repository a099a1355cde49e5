"""From the data options to a Sample."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

import genmatch
from fitness.core.errors import DataError, OptionError, require_choice
from genmatch.data.columns import first, is_text, listing
from genmatch.data.encoding import variables_of
from genmatch.data.formula import Term, parse_formula, parse_terms
from genmatch.data.propensity import LOG_ODDS, PROPENSITY
from genmatch.data.treatment import treated_rows
from genmatch.inference.outcome import check_outcome, constrained_columns
from genmatch_cli.files.cells import Interpreter, labels, present
from genmatch_cli.files.formats import Table, read_table
from genmatch_cli.files.names import folded, position_of, tidy
from genmatch_cli.options import DataOptions
from genmatch_cli.terminal import warn
from genmatch_cli.values import split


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
    categorical, numeric = split(options.categorical), split(options.numeric)
    constrained = constrained_columns(design or {})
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
    named += [
        name
        for name in constrained
        if folded(name) in in_header or not (name in generated or "[" in str(name))
    ]

    positions = {name: position_of(name, header) for name in named}
    _refuse_double_roles(
        positions, treatment, options.outcome, variables_of([*covariates, *balance])
    )
    interpreter = Interpreter(table, options.decimal, options.date_format)
    as_labels = {position_of(name, header) for name in categorical}
    as_codes = {
        position_of(name, header)
        for name in (*numeric, options.outcome, options.sample_weights, *also)
        if name
    }
    only_strata = set((design or {}).get("exact") or ()) - set(
        variables_of([*covariates, *balance])
    )
    data = pd.DataFrame(index=table.rows.index)
    for name, position in positions.items():
        column = table.rows.iloc[:, position].rename(name)
        if position not in as_codes and (by_code := table.value_labels.get(header[position])):
            column = _labelled(column, by_code, name == treatment, options.treated)
        elif is_text(column):
            column = _typed(column, interpreter, position in as_labels, name in only_strata)
        data[name] = column.astype("category") if position in as_labels else column
    if (
        options.outcome is not None
        and is_text(data[options.outcome])
        and data[options.outcome].nunique() == 2
    ):
        outcome = data[options.outcome]
        data[options.outcome] = pd.Series(_yes(outcome) * 1.0, data.index).where(outcome.notna())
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


def _refuse_double_roles(
    positions: dict[Any, int], treatment: str, outcome: str | None, covariates: list[Any]
) -> None:
    """Two spellings can name one column, which the library could not know."""
    for role, name in (("treatment", treatment), ("outcome", outcome)):
        others = [
            other for other in (treatment, *covariates) if other in positions and other != name
        ]
        if name is not None and positions[name] in [positions[other] for other in others]:
            raise DataError(
                f"The {role} {name!r} is also named as a covariate or the treatment. Remove it there."
            )


def _typed(
    column: pd.Series, interpreter: Interpreter, is_label: bool, is_stratum: bool
) -> pd.Series:
    text = present(column)
    # Leading zeros mark codes, in which 007 and 7 differ; as quantities they are still numbers.
    if is_label or (is_stratum and not text.str.contains("[.,]").any()):
        return labels(column)
    return interpreter.typed(column)


def _labelled(
    column: pd.Series, by_code: dict[Any, str], is_treatment: bool, treated: str | None
) -> pd.Series:
    """A column with value labels is a category, unless some of its values have none."""
    codes = column.dropna().unique()
    named = column.map({code: tidy(label) for code, label in by_code.items()})
    if not set(codes) <= set(by_code):
        if marked := [
            f"{code:g} = {by_code[code]}"
            for code in codes
            if code in by_code and not isinstance(code, str)
        ]:
            warn(
                f"Column {column.name!r} is used as numbers, including the labelled {listing(marked)}."
            )
        return column
    if is_treatment and treated is not None:
        return named if folded(treated) in map(folded, named.dropna().unique()) else column
    if is_treatment:
        try:
            treated_rows(named, None)
        except DataError:
            return column if set(codes) == {0, 1} else named
        return named
    return named.astype(
        pd.CategoricalDtype(list(dict.fromkeys(tidy(by_code[code]) for code in sorted(codes))))
    )


def _yes(outcome: pd.Series) -> Any:
    try:
        return treated_rows(outcome, None)
    except DataError:
        raise DataError(
            f"The outcome {outcome.name!r} must be numbers, or yes and no, but it holds "
            f"{listing(outcome.dropna().unique())}."
        ) from None
