"""The arms' sample flow and balance table."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from genmatch_core.arrays import Ints
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import as_list

if TYPE_CHECKING:
    from genmatch.arms.matched import MatchedArms


def flow_of(matched: "MatchedArms") -> pd.DataFrame:
    arms = matched.arms

    def count(codes: Ints) -> Ints:
        """Rows without an arm have the code −1, and are counted last."""
        return np.bincount(codes % (len(arms.levels) + 1), minlength=len(arms.levels) + 1)

    rows = {"in the data": count(arms._row_codes)}
    for reason, own in matched._row_reasons.groupby(matched._row_reasons):
        rows[f"dropped: {reason}"] = count(arms._row_codes[own.index])
    rows["in the target"] = count(arms._codes[matched._kept])
    rows["with weight"] = count(arms._codes[matched._unit_weights > 0])
    rows["effective size"] = np.append(matched.effective_sizes, 0).round().astype(np.int64)
    table = pd.DataFrame.from_dict(rows, "index", columns=[*arms.levels, "(no arm)"])
    return table.loc[table.any(axis=1), table.any()]


def balance_of(
    matched: "MatchedArms",
    extra: Hashable | Iterable[Hashable],
    denominator: Literal["focal", "pooled"],
) -> pd.DataFrame:
    extra = as_list(extra)
    if denominator == "pooled" and extra:
        raise OptionError(
            Option("extra"), " columns share only the target's SD among the arms. Leave out ",
            Option("denominator"), ".",
        )  # fmt: skip
    tables = {
        level: _from_the_arm(one.balance(extra=extra, denominator=denominator))
        for level, one in matched.against_target.items()
    }
    return pd.concat(tables, names=["arm"])


def _from_the_arm(balance: pd.DataFrame) -> pd.DataFrame:
    """A two-group table, turned to read arm minus target. Tests go: the groups may share units."""
    columns: dict[str, pd.Series] = {}
    for when in ("", "_before"):
        columns |= {
            f"smd{when}": 0.0 - balance[f"smd{when}"],
            f"ks{when}": balance[f"ks{when}"],
            f"hellinger{when}": balance[f"hellinger{when}"],
            f"variance_ratio{when}": 1 / balance[f"variance_ratio{when}"],
            f"mean_arm{when}": balance[f"mean_control{when}"],
            f"mean_target{when}": balance[f"mean_treated{when}"],
        }
    return pd.DataFrame(columns).assign(smd_denominator=balance["smd_denominator"])
