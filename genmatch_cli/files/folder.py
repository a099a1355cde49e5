"""The folder of results."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genmatch import Match, to_html, to_latex, to_markdown
from genmatch.toolkit import MOST_PAIRS, Pairing, disjoint_sets, for_print, is_categorical
from genmatch_cli.files.cells import NUMBER
from genmatch_cli.files.study import Study
from genmatch_cli.options import OutputOptions
from genmatch_cli.terminal import Printer
from genmatch_core.arrays import Ints
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.storage import write_atomically, write_together

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Files = dict[str, str | bytes]
OUT = Option("out")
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
MAIN_FILES = ("run.json", "front.csv", "frontier.csv", "score.json", "comparison.csv")


class Folder:
    """Checks, before any work is done, that these files can be written without losing anything."""

    def __init__(self, output: OutputOptions, names: tuple[str, ...], *inputs: Path | None) -> None:
        self.path = output.out
        self.names = names
        self.overwrite = output.overwrite
        if self.path is None:
            if self.overwrite:
                raise OptionError(Option("overwrite"), " needs ", OUT, ".")
            return
        try:
            _try_writing(self.path)
        except OSError as error:
            raise OptionError(
                Option("out", self.path), f" cannot be written as a folder: {error.strerror}."
            ) from error
        sources = [source for source in inputs if source is not None and source.exists()]
        for target in self._existing():
            if target.is_dir():
                raise _choose_another(f"{target} is a folder, where a result would go.")
            if any(map(target.samefile, sources)):
                raise _choose_another(f"The results would replace the input {target}.")
        for name in MAIN_FILES:
            if name not in names and (self.path / name).exists():
                raise _choose_another(f"{self.path} holds another command's {name}.")
        self._refuse_to_replace()

    def write(self, contents: Files) -> None:
        """Write the files, and remove earlier ones that would not belong with them."""
        assert self.path is not None
        self._refuse_to_replace()
        stale = [name for name in self.names if os.path.lexists(self.path / name)]
        write_together(self.path, contents, stale)

    def save(self, printer: Printer, make_files: Callable[[], Files]) -> None:
        """Write the files if a folder was named. A failure waits until the result is printed."""
        if self.path is not None:
            with printer.attempt(f"write the results to {self.path}"):
                self.write(make_files())
                printer.say(f"\nThe results are in {self.path}.")

    def _existing(self) -> list[Path]:
        assert self.path is not None
        return [self.path / name for name in self.names if (self.path / name).exists()]

    def _refuse_to_replace(self) -> None:
        if not self.overwrite and (existing := self._existing()):
            held = ", ".join(path.name for path in existing)
            raise OptionError(
                f"{self.path} already holds {held}. Choose another ", OUT, ", or pass ",
                Option("overwrite"), ".",
            )  # fmt: skip


def _choose_another(fault: str) -> OptionError:
    return OptionError(f"{fault} Choose another ", OUT, ".")


def _try_writing(folder: Path) -> None:
    """Write a file in the folder, or in the one that would hold it, and leave no trace."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    with TemporaryDirectory(prefix=".", dir=nearest) as trial:
        inner = Path(trial, *(part for part in folder.relative_to(nearest).parts if part != ".."))
        write_atomically(inner / "trial", "trial")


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
