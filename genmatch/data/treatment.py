"""Deciding which units are treated."""

from collections.abc import Hashable

import pandas as pd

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
FOR_ARMS = (" To compare several arms, use ", Option("arms", python="genmatch.Arms"), ".")


def treated_rows(column: pd.Series, treated: Hashable | None) -> Flags:
    """Which rows of a two-level column are treated. Missing rows are not."""
    levels = list(column.dropna().unique())
    spellings = {level: spelling(level) for level in levels}
    distinct = set(spellings.values())
    if len(distinct) != 2:
        raise DataError(
            f"The treatment {column.name!r} needs exactly two levels, but has {len(distinct)}"
            + (f": {listing(levels)}." if levels else "."),
            *(FOR_ARMS if len(distinct) > 2 else ()),
        )
    if treated is None:
        chosen = [one for one in distinct if distinct & set(EVIDENT.get(one, ()))]
        problem = "It is not evident which level"
    else:
        chosen = [spellings[level] for level in levels if level == treated]
        chosen = chosen or [one for one in distinct if one == spelling(treated)]
        problem = f"{treated!r} is not a level, so it is not known which level"
    if not chosen:
        raise DataError(
            f"{problem} of {column.name!r} means treated: its levels are {listing(levels)}. "
            "Name one with ",
            Option("treated", python="treated="),
            ".",
        )
    return column.isin([level for level in levels if spellings[level] == chosen[0]]).to_numpy(bool)


def spelling(level: object) -> str:
    return str(level).strip().casefold().removesuffix(".0")


def level_name(level: object) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level).strip()
