"""The columns that a run's outcomes need, and the imputed data sets in a stacked file."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

import genmatch
from genmatch.toolkit import STACKED, expression_in, handles_gaps
from genmatch_cli.files.names import folded
from genmatch_cli.files.table import Table
from genmatch_cli.values import split
from genmatch_core.errors import DataError, Option


def outcomes_in(text: str | None, in_header: Collection[str]) -> list[str]:
    """The outcomes in a list, unless all of it is one column's name."""
    if text is None:
        return []
    return [text] if folded(text) in in_header else split([text]) or [text]


def columns_in(item: str, in_header: Collection[str]) -> list[Hashable]:
    """A column itself, or those of an expression."""
    term = None if folded(item) in in_header else expression_in(item)
    return [item] if term is None else list(term.variables)


def needed_in(item: str, in_header: Collection[str]) -> list[Hashable]:
    """The columns without which a row has no value. A gap in `died.notna()` is an answer."""
    term = None if folded(item) in in_header else expression_in(item)
    return [] if term is not None and handles_gaps(term) else columns_in(item, in_header)


def row_names(imputation: str, header: list[str]) -> str | None:
    """The column in which mice or Stata names the rows, if the file has it."""
    name = STACKED.get(folded(imputation))
    return name if name in header else None


def unstacked(table: Table, imputation: str, id: str | None) -> list[Table]:
    """A table for each imputation."""
    names = [imputation, *filter(None, [id]), *{"_mi_miss"}.intersection(table.header)]
    keys = pd.DataFrame({name: table.column(name) for name in names})
    keys[0] = np.arange(len(keys))
    return [
        replace(table, rows=table.rows.iloc[one[0].to_numpy()])
        for one in genmatch.imputations(keys, imputation, id=id)
    ]


def refuse_stacked(table: Table) -> None:
    """Each row would count once for every imputation."""
    for name in STACKED:
        if name in table.header and table.column(name).nunique() > 1:
            raise DataError(
                f"The file stacks imputed data sets, which {name!r} numbers. Pass ",
                Option("imputation", name), " to match in each and pool the effects.",
            )  # fmt: skip
