"""Deciding which units are treated."""

import re
from collections.abc import Collection, Hashable
from typing import NamedTuple

import pandas as pd

from genmatch.data.labels import ValueLabels, codes_of
from genmatch_core.arrays import Flags
from genmatch_core.errors import DataError, Option, listing

# Each treated spelling with its opposites. 1/2 is absent: surveys code "yes" both ways.
EVIDENT = {
    "1": ("0",),
    "true": ("false",),
    "yes": ("no",),
    "y": ("n",),
    "t": ("f", "c"),
    "treated": ("control", "controls", "untreated"),
    "treatment": ("control",),
    "exposed": ("unexposed",),
}
CONTROL_WORDS = re.compile(
    r"\b(controls?|placebo|sham|usual care|comparison|no|not|none|nothing|never|without"
    r"|non-? ?(?:smok|us|particip|treat|expos|member|recipi)\w*|un(?:treat|expos|vaccinat)ed)\b|^0$"
)
FOR_ARMS = (" To compare several arms, use ", Option("arms", python="genmatch.Arms"), ".")


class Level(NamedTuple):
    """A treatment's level. Unless a file labels it, its label and its code are the same."""

    label: str
    code: str

    def __str__(self) -> str:
        return self.label if self.label == self.code else f"{self.label} ({self.code})"


def assignment_of(
    column: pd.Series, treated: Hashable | None, labels: ValueLabels
) -> tuple[Flags, str, str]:
    """Which rows are treated, and the names of that level and the other. Missing rows are not."""
    values = list(column.dropna().unique())
    # Values that differ only in spelling are one level.
    levels = {spelling(value): _level(value, labels) for value in reversed(values)}
    if len(levels) != 2:
        raise DataError(
            f"The treatment {column.name!r} needs exactly two levels, but has {len(levels)}"
            + (f": {listing(values)}." if values else "."),
            *(FOR_ARMS if len(levels) > 2 else ()),
        )
    if treated is None:
        chosen, problem = _evident(levels)
    else:
        given = spelling(treated)
        chosen = [spelling(value) for value in values if value == treated]
        chosen += [key for key in levels if key == given]
        chosen += [key for key, level in levels.items() if given in map(spelling, level)]
        problem = f"{treated!r} is not a level, so it is not known which level"
    if not chosen:
        shown = [str(_level(value, labels)) for value in values] if labels else values
        fault = f"{problem} of {column.name!r} means treated: its levels are {listing(shown)}."
        raise DataError(fault, " Name one with ", Option("treated", python="treated="), ".")
    rows = column.isin([value for value in values if spelling(value) == chosen[0]])
    treated_level = levels.pop(chosen[0])
    return rows.to_numpy(bool), str(treated_level), str(*levels.values())


def affirmative(words: Collection[object]) -> str | None:
    """Of two words, the spelling of the one that evidently means yes or treated."""
    spellings = set(map(spelling, words))
    if len(spellings) != 2:
        return None
    return next((word for word in spellings if spellings & set(EVIDENT.get(word, ()))), None)


def _evident(levels: dict[str, Level]) -> tuple[list[str], str]:
    """The treated level if the labels say it, and codes of 0 and 1 agree; or else the problem."""
    labels = {key: spelling(level.label) for key, level in levels.items()}
    word = affirmative(labels.values())
    by_label = [key for key, label in labels.items() if label == word]
    if {level.code for level in levels.values()} == {"0", "1"}:
        by_label = by_label or [key for key in labels if not CONTROL_WORDS.search(labels[key])]
        if [levels[key].code for key in by_label] == ["0"]:
            return [], "The labels contradict the codes, so it is not known which level"
    return by_label if len(by_label) == 1 else [], "It is not evident which level"


def _level(value: Hashable, labels: ValueLabels) -> Level:
    code = codes_of([value], labels).get(value, value)
    label = labels.get(code, value)
    return Level(*(f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in (label, code)))


def spelling(level: object) -> str:
    return str(level).strip().casefold().removesuffix(".0")
