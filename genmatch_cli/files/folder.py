"""The folder of results."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from genmatch import Match
from genmatch.data.columns import is_categorical
from genmatch_cli.files.cells import NUMBER
from genmatch_cli.files.study import Study
from genmatch_cli.options import OutputOptions
from genmatch_cli.terminal import warn
from genmatch_core.errors import DataError, OptionError
from genmatch_core.storage import write_atomically

MATCH_FILES = (
    "matched.csv",
    "pairs.csv",
    "dropped.csv",
    "balance.csv",
    "balance.tex",
    "balance.md",
)
MAIN_FILES = ("run.json", "frontier.csv", "score.json", "comparison.csv")


class Folder:
    """Checks, before any work is done, that these files can be written without losing anything."""

    def __init__(self, output: OutputOptions, names: tuple[str, ...], *inputs: Path | None) -> None:
        self.path, self.names, self.overwrite = output.out, names, output.overwrite
        if self.path is None:
            return
        if self.path.exists() and not self.path.is_dir():
            raise OptionError(f"--out needs a folder, but {self.path} is a file.")
        for target in self._existing():
            if any(
                source is not None and source.exists() and target.samefile(source)
                for source in inputs
            ):
                raise OptionError(
                    f"The results would replace the input {target}. Choose another --out."
                )
        if others := [
            name for name in MAIN_FILES if name not in names and (self.path / name).exists()
        ]:
            raise OptionError(
                f"{self.path} holds another command's {others[0]}. Choose another --out."
            )
        self._refuse_to_replace()
        self.path.mkdir(parents=True, exist_ok=True)

    def write(self, contents: Mapping[str, str | bytes]) -> None:
        """Write the files, and remove earlier ones that would not belong with them."""
        assert self.path is not None
        self._refuse_to_replace()
        for stale in self._existing():
            if stale.name not in contents:
                stale.unlink()
        for name, content in contents.items():
            write_atomically(self.path / name, content)

    def _existing(self) -> list[Path]:
        assert self.path is not None
        return [self.path / name for name in self.names if (self.path / name).exists()]

    def _refuse_to_replace(self) -> None:
        if not self.overwrite and (existing := self._existing()):
            raise OptionError(
                f"{self.path} already holds {', '.join(one.name for one in existing)}. Choose another "
                "--out, or pass --overwrite."
            )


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
    is_risky = text.str.contains(r"^\s*[=+\-@]|^[\t\r]") & ~text.str.strip().str.fullmatch(
        f"{NUMBER['.']}|-"
    )
    return text.mask(is_risky.fillna(False), "'" + text)


def as_png(draw: Callable[[Any], Any], width: float = 7.2, height: float = 4.2) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    draw(figure.subplots())
    figure.savefig(stream := io.BytesIO(), format="png", dpi=150)
    return stream.getvalue()


def match_files(study: Study, matched: Match) -> dict[str, str | bytes]:
    """The matched rows with all of their columns, the pairs, the dropped rows and the balance."""
    original, weights = study.original, matched.weights
    extras = {"weight": weights}
    if matched.pairing is not None and matched.design.has_sets:
        extras["set"] = pd.Series(pd.NA, weights.index, "Int64")
        used = matched.unit_weights > 0
        extras["set"].iloc[matched.sample.rows[used]] = (
            pd.factorize(matched.pairing.sets[used])[0] + 1
        )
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
    files: dict[str, str | bytes] = {
        "matched.csv": as_csv(original[weights > 0], index=False),
        "dropped.csv": as_csv(matched.dropped),
        "balance.csv": as_csv(matched.balance()),
        "balance.tex": matched.balance_latex(),
        "balance.md": matched.balance_markdown(),
    }
    if matched.pairing is not None:
        try:
            files["pairs.csv"] = as_csv(matched.pairs, index=False)
        except DataError as error:
            warn(f"pairs.csv is left out. {error}")
    return files
