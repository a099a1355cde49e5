"""The contents of result files: tables, pictures and a matching's rows."""

import io
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from compare.toolkit import Analysis, File, stacked, table_files
from genmatch import Match, MatchedArms
from genmatch.toolkit.data import is_categorical
from genmatch.toolkit.designs import MOST_PAIRS, Pairing, disjoint_sets
from genmatch.toolkit.presentation import Axes
from genmatch_cli.files.cells import NUMBER
from genmatch_cli.files.folder import RECORD_KEYS, Files
from genmatch_cli.files.study import Study
from genmatch_core.arrays import Ints
from genmatch_core.errors import warn
from genmatch_core.options import grouped
from genmatch_core.threads import in_threads

MOST_TIED_PAIRS, ROWS_AT_ONCE = 100_000, 30_000
ROW_FILES = ("matched.csv", "pairs.csv", "links.csv", "dropped.csv")
MATCH_FILES = (*ROW_FILES, "balance.csv", "balance.tex", "balance.md", *RECORD_KEYS["table_one"])


def encoded(file: File) -> str | bytes:
    if isinstance(file, pd.DataFrame):
        return as_csv(file, index=file.index.names != [None])
    return file if isinstance(file, str) else as_png(file)


def as_csv(frame: pd.DataFrame, *, index: bool = True) -> str:
    """CSV in which no text can be taken for a formula: such text gets a leading apostrophe."""
    flat = frame.reset_index(allow_duplicates=True) if index else frame

    def lines(first: int) -> str:
        columns = (_cells(column) for _, column in flat.iloc[first : first + ROWS_AT_ONCE].items())
        rows = compute.binary_join_element_wise(*columns, ",", null_handling="replace")
        return "\r\n".join(rows.to_pylist())

    header = ",".join(_cells(pd.Series([str(name) for name in flat.columns])).to_pylist())
    return "\r\n".join([header, *in_threads(lines, range(0, len(flat), ROWS_AT_ONCE)), ""])


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        cells = pa.array(column).cast(pa.string())
        if column.dtype.kind != "f":
            return cells
        is_whole = compute.ascii_is_decimal(compute.ascii_ltrim(cells, "-"))
        return compute.if_else(is_whole, compute.binary_join_element_wise(cells, ".0", ""), cells)
    if is_categorical(column) and not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(str, na_action="ignore")
    text = column.astype("string[pyarrow]")
    is_special = text.str.contains(r'^\s*[=+\-@]|^\t|[,"\r\n]', na=False).to_numpy(bool)
    if is_special.any():
        text = text.copy()
        text[is_special] = _escaped(text[is_special], is_categorical(column)).array
    return pa.array(text).cast(pa.string())


def _escaped(text: pd.Series, may_be_formula: bool) -> pd.Series:
    # pandas 2.2 anchors a pattern without grouping it, so each alternative would keep one anchor.
    is_harmless = text.str.strip().str.fullmatch(f"(?:{NUMBER['.']}|-)")
    is_risky = text.str.contains(r"^(?:\s*[=+\-@]|[\t\r])") & ~is_harmless & may_be_formula
    text = text.mask(is_risky, "'" + text)
    return text.mask(text.str.contains('[,"\r\n]'), '"' + text.str.replace('"', '""') + '"')


def as_png(draw: Callable[["Axes"], object]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    draw(figure.subplots())
    figure.savefig(stream := io.BytesIO(), format="png", dpi=150)
    return stream.getvalue()


def match_files(study: Study, matched: Match) -> Files:
    """The `MATCH_FILES` of a matching that has no report."""
    tables = table_files(Analysis([matched], extra=study.extra))
    return row_files(study, [matched]) | {name: encoded(one) for name, one in tables.items()}


def row_files(study: Study, matchings: Sequence[Match | MatchedArms]) -> Files:
    """The files that hold rows of the data, in which any imputations are stacked."""
    each = list(map(_rows, (study, *study.later), matchings))
    by_name = grouped(
        (name, (number, table))
        for number, files in enumerate(each, 1)
        for name, table in files.items()
    )
    return {
        name: encoded(stacked(dict(tables)) if study.later else tables[0][1])
        for name, tables in by_name.items()
    }


def _rows(study: Study, matched: Match | MatchedArms) -> dict[str, pd.DataFrame]:
    extras, files = {"weight": matched.weights}, {"dropped.csv": matched.dropped}
    matches = matched.matches.values() if isinstance(matched, MatchedArms) else [matched]
    pairings = [one.pairing for one in matches if one.pairing is not None]
    n_pairs = sum(pairing.n_pairs for pairing in pairings)
    n_links = sum(len(pairing.seekers) for pairing in pairings)
    has_many = n_pairs > min(MOST_PAIRS, max(MOST_TIED_PAIRS, 2 * n_links))
    if isinstance(matched, MatchedArms):
        if has_many:
            warn(
                f"Ties make {n_pairs:,} pairs, so pairs.csv is left out. matched.csv has the weights."
            )
        else:
            files["pairs.csv"] = matched.pairs
    elif pairings:
        if (sets := disjoint_sets(matched)) is not None:
            extras["set"] = _numbered(matched, sets)
        if has_many:
            extras["group"] = _numbered(matched, pairings[0].cells.of_unit)
            files["links.csv"] = _links(matched, pairings[0], extras["group"])
            warn(
                f"Ties make {n_pairs:,} pairs. In place of pairs.csv, links.csv lists them between "
                "the groups of identical rows in matched.csv."
            )
        else:
            files["pairs.csv"] = matched.pairs.join(matched.distances)
    return files | {"matched.csv": _matched_rows(study, extras)}


def _matched_rows(study: Study, extras: dict[str, pd.Series]) -> pd.DataFrame:
    """The file's rows that have a `weight`, with that and the matching's other columns."""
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
    return original[weights > 0].reset_index(drop=True)


def _numbered(matched: Match, of_unit: Ints) -> pd.Series:
    """For each matched row, its unit's code, renumbered from 1."""
    used = matched.unit_weights > 0
    numbers = pd.Series(pd.NA, matched.sample.data.index, "Int64")
    numbers.iloc[matched.sample.rows[used]] = pd.factorize(of_unit[used])[0] + 1
    return numbers


def _links(matched: Match, pairing: Pairing, groups: pd.Series) -> pd.DataFrame:
    """The total weight of the pairs between each group of treated rows and each of controls."""
    firsts = pairing.cells.first
    group = groups.array[matched.sample.rows[firsts]]
    treated_seeks = matched.sample.treated[firsts[pairing.seekers]]
    ends = {
        "treated_group": group[np.where(treated_seeks, pairing.seekers, pairing.partners)],
        "control_group": group[np.where(treated_seeks, pairing.partners, pairing.seekers)],
    }
    links = pd.DataFrame(ends).assign(weight=pairing.weights)
    return links.groupby(list(ends), as_index=False).sum()
