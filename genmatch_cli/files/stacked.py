"""Files that stack imputed data sets."""

from dataclasses import replace

import numpy as np
import pandas as pd

import genmatch
from genmatch.toolkit.data import stacked_by
from genmatch_cli.files.table import Table
from genmatch_core.errors import DataError, Option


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
