"""The arms' sample flow, balance table and Love plot."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from genmatch.presentation import drawing
from genmatch.presentation.plots import AXIS_LABELS, _rows
from genmatch.presentation.tables import BALANCE_HEADINGS, for_print
from genmatch_core.arrays import Ints
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import as_list, require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from genmatch.arms.matched import MatchedArms

HEADINGS = {"mean_arm": "Arm mean", "mean_target": "Target mean"} | {
    name: heading for name, heading in BALANCE_HEADINGS.items() if not name.startswith("mean")
}


def flow_of(matched: "MatchedArms") -> pd.DataFrame:
    arms = matched.arms

    def count(codes: Ints) -> Ints:
        """A gap, whose code is −1, comes last."""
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


def arms_for_print(balance: pd.DataFrame) -> pd.DataFrame:
    """The columns of the arms' balance table that a paper shows."""
    shown = for_print(balance, HEADINGS).rename_axis(["Arm", "Covariate"])
    shown.attrs["nested"] = True
    return shown


def love_plot(
    balance: pd.DataFrame, measure: str, labels: Mapping[str, str], ax: "Axes | None"
) -> "Axes":
    require_choice("measure", measure, AXIS_LABELS)
    values = balance[[f"{measure}_before", measure]].abs()
    worst = values.iloc[:, 0].groupby(level="covariate", sort=False).max()
    names = worst.sort_values(ascending=False).index
    ax, levels, legend = _rows(ax, names, labels), values.index.unique("arm"), []
    shifts = np.linspace(-0.4, 0.4, len(levels) + 2)[1:-1]
    for level, shift, (colour, marker, _) in zip(levels, shifts, drawing.styles(), strict=False):
        own = values.xs(level).loc[names]
        for column, when, fill in zip(own, ("before", "after"), ("none", colour), strict=True):
            rows = np.arange(len(names)) + shift
            ax.plot(own[column], rows, marker, color=colour, mfc=fill, ms=5, clip_on=False)
            legend.append(f"{level}, {when}")
    drawing.legend(ax, ax.lines[-len(legend) :], legend)
    if measure == "smd":
        ax.axvline(0.1, color=drawing.GREY, ls=":")
    ax.set_xlim(left=0)
    ax.set_xlabel(AXIS_LABELS[measure])
    return ax
