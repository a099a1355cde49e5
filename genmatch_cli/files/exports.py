"""The contents of result files: tables, pictures and a matching's rows."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genmatch import Match, to_html, to_latex, to_markdown
from genmatch.toolkit import MOST_PAIRS, Pairing, disjoint_sets, for_print, is_categorical
from genmatch_cli.files.cells import NUMBER
from genmatch_cli.files.folder import Files
from genmatch_cli.files.study import Study
from genmatch_core.arrays import Ints
from genmatch_core.errors import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TIED_PAIRS = 100_000
MATCH_FILES = (
    "matched.csv",
    "pairs.csv",
    "links.csv",
    "dropped.csv",
    "balance.csv",
    "balance.tex",
    "balance.md",
    "table_one.csv",
    "table_one.tex",
    "table_one.md",
    "table_one.html",
)
HTML_HEAD = '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>Table 1</title>'


def as_csv(frame: pd.DataFrame, *, index: bool = True) -> str:
    """CSV in which no text can be taken for a formula: such text gets a leading apostrophe."""
    flat = frame.reset_index(allow_duplicates=True) if index else frame
    columns = [_defused(column) if is_categorical(column) else column for _, column in flat.items()]
    header = _defused(pd.Series([str(name) for name in flat.columns]))
    # With both characters as the line's end, a lone carriage return in a cell gets quoted.
    return str(
        pd.concat(columns, axis=1).to_csv(index=False, header=list(header), lineterminator="\r\n")
    )


def _defused(column: pd.Series) -> pd.Series:
    text = column.astype(object).map(str, na_action="ignore").astype("string[pyarrow]")
    # pandas 2.2 anchors a pattern without grouping it, so each alternative would keep one anchor.
    is_harmless = text.str.strip().str.fullmatch(f"(?:{NUMBER['.']}|-)")
    is_risky = text.str.contains(r"^(?:\s*[=+\-@]|[\t\r])") & ~is_harmless
    return text.mask(is_risky.fillna(False), "'" + text)


def as_png(draw: Callable[["Axes"], object], width: float = 7.2, height: float = 4.2) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    draw(figure.subplots())
    figure.savefig(stream := io.BytesIO(), format="png", dpi=150)
    return stream.getvalue()


def match_files(study: Study, matched: Match) -> Files:
    """The matched rows with all of their columns, the pairs, the dropped rows and the balance."""
    extras = {"weight": matched.weights}
    files: Files = {}
    if (pairing := matched.pairing) is not None:
        if (sets := disjoint_sets(matched)) is not None:
            extras["set"] = _numbered(matched, sets)
        if pairing.n_pairs > min(MOST_PAIRS, max(MOST_TIED_PAIRS, 2 * len(pairing.seekers))):
            extras["group"] = _numbered(matched, pairing.cells.of_unit)
            files["links.csv"] = as_csv(_links(matched, pairing, extras["group"]), index=False)
            warn(
                f"Ties make {pairing.n_pairs:,} pairs. In place of pairs.csv, links.csv lists them "
                "between the groups of identical rows in matched.csv."
            )
        else:
            files["pairs.csv"] = as_csv(matched.pairs.join(matched.distances), index=False)
    balance, table_one = matched.balance(extra=study.extra), matched.table_one(extra=study.extra)
    return files | {
        "matched.csv": matched_rows(study, extras),
        "dropped.csv": as_csv(matched.dropped),
        "balance.csv": as_csv(balance),
        "balance.tex": to_latex(for_print(balance)),
        "balance.md": to_markdown(for_print(balance)),
        "table_one.csv": as_csv(table_one),
        "table_one.tex": to_latex(table_one),
        "table_one.md": to_markdown(table_one),
        "table_one.html": f"{HTML_HEAD}{to_html(table_one)}</html>\n",
    }


def matched_rows(study: Study, extras: dict[str, pd.Series]) -> str:
    """As CSV, the file's rows that have a `weight`, with that and the matching's other columns."""
    original, weights = study.original, extras["weight"]
    if study.options.id is None:
        extras = {"row": weights.index.to_series(), **extras}
    taken = {str(name).casefold() for name in original.columns}
    for name, column in extras.items():
        free = name
        while free in taken:
            free = f"match_{free}"
        if free != name:
            warn(
                f"The data have a column {name!r}, so the matching's own is {free!r} in matched.csv."
            )
        original.insert(0 if name == "row" else original.shape[1], free, column)
    return as_csv(original[weights > 0], index=False)


def _numbered(matched: Match, of_unit: Ints) -> pd.Series:
    """For each matched row, its unit's code, renumbered from 1."""
    used = matched.unit_weights > 0
    numbers = pd.Series(pd.NA, matched.sample.data.index, "Int64")
    numbers.iloc[matched.sample.rows[used]] = pd.factorize(of_unit[used])[0] + 1
    return numbers


def _links(matched: Match, pairing: Pairing, groups: pd.Series) -> pd.DataFrame:
    """The total weight of the pairs between each group of treated rows and each of controls."""
    units = pd.DataFrame(
        {"group": groups.iloc[matched.sample.rows].array, "treated": matched.sample.treated}
    )
    cells = units.groupby(pairing.cells.of_unit).first()
    treated_seeks = cells["treated"].to_numpy()[pairing.seekers]
    group = cells["group"].array
    links = pd.DataFrame(
        {
            "treated_group": group[np.where(treated_seeks, pairing.seekers, pairing.partners)],
            "control_group": group[np.where(treated_seeks, pairing.partners, pairing.seekers)],
            "weight": pairing.weights,
        }
    )
    return links.groupby(["treated_group", "control_group"], as_index=False).sum()
