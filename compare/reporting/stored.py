"""The section that sets a record's estimates beside those of its rebuilt matching."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pandas as pd

from compare.reporting.blocks import Section, Table, records
from genmatch.toolkit.presentation import significant
from genmatch_core.storage import Json, jsonable

ESTIMATES = ["effect", "effects", "subgroups", "survival", "survival_subgroups", "sensitivity"]
ESTIMATES += ["event_study"]
# A smaller share than this is rounding, which differs between machines.
SAME = 1e-4


def estimates_in(record: Json) -> pd.DataFrame:
    """Each estimate and its standard error, under a name that every release gives it."""
    rows = dict(row for key in ESTIMATES for row in _rows(jsonable(record.get(key)), key))
    return pd.DataFrame.from_dict(rows, "index", float, ["estimate", "se"]).rename_axis("result")


def _rows(part: object, name: str) -> Iterator[tuple[str, tuple[object, object]]]:
    if isinstance(part, list):
        for row in part:
            # A row's labels come before its numbers.
            labels = (str(row[key]) for key in takewhile("estimate".__ne__, row))
            yield f"{name}: {', '.join(labels)}", (row["estimate"], row["se"])
    elif isinstance(part, dict):
        if "critical_gamma" in part:
            yield "critical gamma", (part["critical_gamma"], None)
        elif "estimate" in part:
            yield name, (part["estimate"], part["se"])
        elif "table" in part:
            yield from _rows(part["table"], name)
        else:
            for key, inner in part.items():
                yield from _rows(inner, key.replace("_", " "))


def beside_stored(stored: pd.DataFrame, release: object, record: Json) -> Section:
    table = stored.add_prefix("stored_").join(now := estimates_in(record))
    is_same = np.isclose(stored, now.reindex(stored.index), SAME, 0, equal_nan=True).all(axis=1)
    if is_same.all():
        return Section()
    shown = table[~is_same].map(significant, na_action="ignore").rename_axis("Result")
    headings = ["Stored estimate", "Stored error", "Estimate now", "Error now"]
    return Section(
        "Beside the stored results",
        [Table(shown.set_axis(headings, axis=1))],
        concerns=[
            f"The matching is the record's, but {len(shown)} of the {len(stored)} results that "
            f"genmatch {release} stored differ now, as the estimator or the outcomes have changed. "
            "They are shown beside the new ones."
        ],
        record={"stored_results": records(table)},
    )
