"""Reading a treatment as arms."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from genmatch.data.kinds import Kind, read_column
from genmatch.data.treatment import spelling
from genmatch_core.arrays import Ints
from genmatch_core.errors import DataError, Option, OptionError, listing, suggestion

MOST_ARMS, FEWEST_UNITS = 20, 5


def read_arms(data: pd.DataFrame, treatment: Hashable) -> tuple[pd.Index, Ints]:
    """The levels in order, and each row's position among them, or −1 if it has no arm."""
    variable = read_column(data, treatment)
    # A level is named as the data spell it, even if it is a date.
    column = (
        data[treatment].mask(variable.unknown) if variable.kind == Kind.DATE else variable.values
    )
    arms = pd.Categorical(column)
    blanks = [level for level in arms.categories if not str(level).strip()]
    arms = arms.remove_categories(blanks) if blanks else arms
    levels = arms.categories
    if len(levels) < 2:
        raise DataError(
            f"The treatment {treatment!r} needs at least two levels, but has {len(levels)}"
            + (f": {listing(levels)}." if len(levels) else ".")
        )
    if not isinstance(column.dtype, pd.CategoricalDtype):
        if len(levels) > MOST_ARMS:
            raise DataError(
                f"The treatment {treatment!r} has {len(levels):,} distinct values, and each would be "
                f"an arm. Cut it into at most {MOST_ARMS} groups first."
            )
        if (alike := levels.map(spelling).duplicated(keep=False)).any():
            raise DataError(
                f"The treatment {treatment!r} has the levels {listing(levels[alike])}, which differ "
                "only in spelling. Give each arm one spelling."
            )
    return levels, arms.codes.astype(np.int64)


def position_of(focal: Hashable, levels: pd.Index, treatment: Hashable) -> int:
    """Which of the levels is the focal one."""
    if not pd.api.types.is_hashable(focal):
        raise OptionError(Option("focal"), f" must be one level, not a {type(focal).__name__}.")
    found = [at for at, level in enumerate(levels) if level == focal]
    found = found or [at for at, level in enumerate(levels) if spelling(level) == spelling(focal)]
    if len(found) != 1:
        raise OptionError(
            Option("focal", focal), f" is not a level of {treatment!r}. {suggestion(focal, levels)}"
        )
    return found[0]


def require_sizes(codes: Ints, levels: pd.Index, treatment: Hashable, noun: str) -> None:
    """Refuse an arm that is empty, or too small to stand for anybody."""
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    if (small := counts < FEWEST_UNITS).any():
        way_out = "Join it to another arm, or leave its rows out."
        if noun != "rows":
            way_out = "Fill in its missing values, or leave its rows out."
        elif not counts[small][0]:
            way_out = "Remove the level, as with .cat.remove_unused_categories()."
        raise DataError(
            f"The arm {listing(levels[small][:1])} of {treatment!r} has {counts[small][0] or 'no'} "
            f"{noun}, and each arm needs at least {FEWEST_UNITS}. {way_out}"
        )
