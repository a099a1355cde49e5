"""Which of a table's columns a command uses, and for what."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from genmatch.toolkit.data import (
    LOG_ODDS,
    PROPENSITY,
    Term,
    expression_in,
    handles_gaps,
    parse_formula,
    parse_terms,
    variables_of,
)
from genmatch.toolkit.designs import match_options
from genmatch_cli.files.table import folded, position_of
from genmatch_cli.options import DataOptions, OutcomeOptions, TableOptions
from genmatch_cli.values import split
from genmatch_core.errors import DataError, MatchingError, Option, OptionError, warn
from genmatch_core.options import as_list

# "number" and "label" are what the user declared. A "presence" matters only where it is missing.
Role = Literal[
    "treatment", "outcome", "weight", "number", "label", "stratum", "covariate", "presence"
]


def names_in(options: DataOptions, also: Iterable[str]) -> list[Any]:
    """The names that are columns whatever the header holds, starting with the treatment's."""
    treatment, covariates = model_of(options)
    numbers = options.sample_weights, options.propensity_column
    sampling = options.cluster, options.survey_strata
    names = [treatment, *variables_of(covariates), *also, *split(options.require)]
    return [name for name in (*names, *numbers, *sampling) if name is not None]


def model_of(options: DataOptions) -> tuple[Any, list[Any]]:
    if options.formula is not None:
        return parse_formula(options.formula)
    return options.treatment, split(options.covariates)


class Usage:
    """The options' names, lists and expressions, read against a header.

    `positions` gives each name's column, under the spelling that the user gave it. Only a command
    that has `asked` takes several outcomes, or expressions for them.
    """

    def __init__(
        self,
        header: list[str],
        options: DataOptions,
        design: Mapping[str, Any],
        also: Collection[str],
        tables: TableOptions,
        asked: OutcomeOptions | None,
        legacy: int | None,
    ) -> None:
        self.header, self.options, self._design, self._also = header, options, design, also
        self._names, self._asked = set(map(folded, header)), asked or OutcomeOptions()
        self.legacy = legacy
        self.treatment, self.covariates = model_of(options)
        self.is_timed = bool(self._asked.unit or self._asked.onset)
        self.balance, self.extra = self._terms(options.balance), self._terms(tables.extra)
        self.variables = variables_of([*self.covariates, *self.balance])
        self.outcomes = self._items(options.outcome) if asked else as_list(options.outcome)
        is_single = len(self.outcomes) == 1 and not self.is_timed
        self.keep_outcomes(self._term_in)
        self.by = self._items(self._asked.by)
        self._times, self._controls = self._asked.sources, split(self._asked.negative_controls)
        self.expressions = {
            item: term
            for item in (*self.outcomes, *self._controls, *self.by, *self._times)
            if asked and (term := self._term_in(item)) is not None
        }
        self.outcome_columns = [item for item in self.outcomes if item not in self.expressions]
        self.outcome = self.outcome_columns[0] if is_single and self.outcome_columns else None
        self.constrained = match_options(design).columns
        self.positions = {name: position_of(name, header) for name in self._in_use()}
        compared = [*as_list(design.get("exact")), *as_list(design.get("differ"))]
        sampling = options.cluster, options.survey_strata, self._asked.unit
        self._strata = [*compared, *filter(None, sampling)]
        self.groupings = [*self._strata, *self.by]
        self._refuse_double_roles()

    def keep_outcomes(self, check: Callable[[str], object]) -> None:
        """Leave out a stored run's outcomes that are now refused, so that the others rebuild."""
        for text in list(self.outcomes) if self.legacy else ():
            try:
                check(text)
            except MatchingError as error:
                warn(error, " Only its stored result is shown.")
                self.outcomes.remove(text)

    @property
    def in_expressions(self) -> set[int]:
        return self._positions_of(self._columns_in(self.expressions))

    def required(self) -> list[Hashable]:
        """The columns, besides the covariates, and the expressions without which a row is dropped."""
        required: list[Any] = split(self.options.require)
        if self.options.missing != "drop":
            return required
        # Several outcomes each keep their missing values.
        needed: list[Any] = [*self.by, *self._times]
        if self.legacy:
            # That release dropped a row for any column of an expression, or else for none.
            terms = self.expressions
            needed = self._columns_in(
                item for item in needed if not (item in terms and handles_gaps(terms[item]))
            )
        names = dict.fromkeys([*required, self.outcome, *needed, *self.constrained])
        known = {*self.positions, *needed} - {*self.variables}
        return [name for name in names if name in known]

    def roles(self) -> dict[Hashable, Role]:
        """Each name's role. A later role overrides an earlier one."""
        numeric, labels = self.named_in("numeric"), self.named_in("categorical")
        if (both := numeric & labels) and not self.legacy:
            options = Option("numeric"), " and ", Option("categorical")
            raise OptionError(*options, f" both name {both.pop()!r}.")
        measured = match_options({**self._design, "exact": (), "differ": ()}).columns
        sources = *self.outcomes, *self._controls, *self._times, *self.expressions
        computed = self._columns_in(sources)
        quantities = [name for name in computed if name not in self._strata]
        named: dict[Role, list[Any]] = {
            "presence": split(self.options.require),
            "stratum": self.groupings,
            "covariate": [*self.variables, *measured, *quantities],
            "weight": [self.options.sample_weights, self.options.propensity_column, *self._also],
            "outcome": [*self.outcome_columns, self._asked.event, self._asked.competing],
            "treatment": [] if self._asked.onset else [self.treatment],
            "number": [*numeric],
            "label": [*labels],
        }
        tabulated = self._positions_of(variables_of(self.extra))
        roles = {
            position: role
            for role, names in named.items()
            for position in self._positions_of(names)
            if role != "presence" or position not in tabulated
        }
        return {name: roles.get(at, "covariate") for name, at in self.positions.items()}

    @cached_property
    def missing_codes(self) -> dict[str, tuple[str, Collection[Hashable]]]:
        """Each item's code, and the columns in which that is missing: all, unless it names one."""
        parts = {item: item.rpartition("=") for item in split(self.options.missing_codes)}
        return {
            item: (code.strip(), self.spellings(name, "missing_codes") if name else self.positions)
            for item, (name, _, code) in parts.items()
        }

    def named_in(self, option: str) -> set[Hashable]:
        """The columns that an option lists."""
        listed = split(getattr(self.options, option))
        return {spelling for name in listed for spelling in self.spellings(name, option)}

    def spellings(self, name: str, option: str) -> list[Hashable]:
        """The names under which a column is in use, as it must be if an option names it."""
        position = position_of(name, self.header)
        names = [spelling for spelling, at in self.positions.items() if at == position]
        if names or self.legacy:
            return names
        raise OptionError(Option(option), f" names {name!r}, which is not in use. Remove it there.")

    def _in_use(self) -> list[Any]:
        generated = {PROPENSITY, LOG_ODDS, *map(str, [*self.covariates, *self.balance])}
        balanced = variables_of([*self.balance, *self.extra])

        def is_column(name: Hashable) -> bool:
            is_generated = name in generated or re.search(r"\[|_lag\d+$", str(name))
            return self._has(name) or not is_generated

        return [
            *names_in(self.options, self._also),
            *as_list(self._asked.unit),
            *self._columns_in([*self.outcomes, *self._controls, *self.by, *self._times]),
            *(name for name in balanced if name != PROPENSITY or not self.options.propensity),
            *filter(is_column, self.constrained),
        ]

    def _has(self, name: object) -> bool:
        return folded(name) in self._names

    def _term_in(self, item: str) -> Term | None:
        term = None if self._has(item) else expression_in(item)
        for name in term.variables if term else ():
            position_of(name, self.header)
        return term

    def _items(self, text: str | None) -> list[str]:
        """The items of a list, unless all of it is one column's name."""
        return as_list(text) if text is None or self._has(text) else split([text]) or [text]

    def _terms(self, given: list[str] | None) -> list[Hashable]:
        terms: list[Hashable] = []
        for item in split(given):
            is_name = self._has(item) or not re.search(r"[():*+^]", item)
            terms += [item] if is_name else parse_terms(item)
        return terms

    def _columns_in(self, items: Iterable[str]) -> list[Hashable]:
        terms = self.expressions
        return list(chain(*(terms[item].variables if item in terms else [item] for item in items)))

    def _positions_of(self, names: Iterable[Hashable]) -> set[int]:
        return {self.positions[name] for name in names if name in self.positions}

    def _refuse_double_roles(self) -> None:
        """Two spellings can name one column, which the library could not know."""
        taken = dict.fromkeys(self._positions_of(self.variables), "among the covariates")
        outcomes = [("outcome", name) for name in self.outcome_columns if not self._asked.unit]
        for role, name in (("treatment", self.treatment), *outcomes, ("id", self.options.id)):
            if name is None:
                continue
            position = position_of(name, self.header)
            if taken.setdefault(position, f"the {role}") != f"the {role}":
                raise DataError(f"The {role} {name!r} is also {taken[position]}. Remove it there.")
            if role == "outcome" and position in self._positions_of(variables_of(self.extra)):
                raise OptionError(
                    Option("extra"), f" uses the outcome {name!r}, whose difference is the effect "
                    "and no imbalance. Remove it there.",
                )  # fmt: skip
