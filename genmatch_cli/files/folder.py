"""The folder of results, in which we replace or remove only what we wrote."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from genmatch.toolkit.analysis import KIND
from genmatch_cli.options import OutputOptions
from genmatch_core.errors import MatchingError, Option, OptionError, listing, warn
from genmatch_core.storage import Json, write_atomically

Files = dict[str, str | bytes]
OUT = Option("out")
LOCK, MOST_WAIT = ".genmatch-lock", 10.0
# Each marks a folder as holding one command's results.
MAIN_FILES = ("run.json", "front.csv", "frontier.csv", "score.json", "comparison.csv")
# Releases up to 0.2.0 left no manifest. A run wrote these files only if its record has that key.
RECORD_KEYS = {
    "effects": ("effects.csv",),
    "arms": ("means.csv", "covariance.csv"),
    "subgroups": ("subgroups.csv", "subgroup_balance.csv"),
    "survival": ("survival.csv", "curves.csv", "survival.png"),
    "survival_subgroups": ("survival_subgroups.csv",),
    "event_study": ("event_study.csv", "event_study.png"),
    "pooled_balance": ("pooled_balance.csv",),
    "sensitivity": ("sensitivity.csv",),
    "table_one": ("table_one.csv", "table_one.tex", "table_one.md", "table_one.html"),
}
DRAFT, JOURNAL = ".genmatch-draft", "journal"
# The SHA-256 of each file that we wrote in the folder, by name.
MANIFEST = ".genmatch-files"


class Folder:
    """Checks, before any work is done, that these files can be written without losing anything.

    `names` are all that the command ever writes, with its main file first. It does not expect to
    write the `idle` ones this time.
    """

    def __init__(
        self,
        output: OutputOptions,
        names: tuple[str, ...],
        *inputs: Path | None,
        idle: Collection[str] = (),
    ) -> None:
        self.path, self.overwrite, self.names = output.out, output.overwrite, names
        self.inputs = [source for source in inputs if source is not None and source.exists()]
        if self.path is None:
            if self.overwrite:
                raise OptionError(Option("overwrite"), " needs ", OUT, ".")
            return
        try:
            _try_writing(self.path)
        except OSError as error:
            fault = f" cannot be written as a folder: {error.strerror}."
            raise OptionError(Option("out", self.path), fault) from error
        self._lock = FileLock(self.path / LOCK, timeout=MOST_WAIT)
        if (self.path / DRAFT).exists():
            with self.locked():
                settle(self.path)
        # Only very many ties bring links.csv.
        self._stale(self.path, [name for name in names if name not in (*idle, "links.csv")])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only command that writes in the folder."""
        if self.path is None:
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with self._lock:
                yield
        except Timeout:
            raise _choose_another(f"Another command is writing to {self.path}.") from None

    def write(self, contents: Files) -> None:
        """Write the files, and remove the earlier results. Any that were edited are set aside."""
        assert self.path is not None
        with self.locked():
            settle(self.path)
            stale = self._stale(self.path, contents)
            # The main file leaves first and arrives last, so a folder that has it is complete.
            ordered = sorted(contents.items(), key=lambda file: file[0] == self.names[0])
            try:
                replace_files(self.path, dict(ordered), stale)
            except OSError as error:
                name = f" ({Path(error.filename).name})" if error.filename2 else ""
                cause = f"{error.strerror or error}{name}"
                raise MatchingError(f"{cause}. The folder is as it was.") from error

    def _stale(self, folder: Path, planned: Collection[str]) -> list[str]:
        """The earlier results, after checking that the `planned` files may take their place."""
        for name in MAIN_FILES:
            if name not in self.names and (folder / name).exists():
                raise _choose_another(f"{folder} holds another command's {name}.")
        present = [name for name in self.names if os.path.lexists(folder / name)]
        ours = self._written_in(folder)
        stale = [name for name in present if name in ours]
        for target in (folder / name for name in present if name in ours or name in planned):
            if target.is_dir():
                raise _choose_another(f"{target} is a folder, where a result would go.")
            if target.exists() and any(map(target.samefile, self.inputs)):
                raise _choose_another(f"The results would replace the input {target}.")
        if foreign := [name for name in present if name in planned and name not in ours]:
            raise OptionError(
                f"{folder} already holds {', '.join(foreign)}, which genmatch did not write and "
                "will not replace. Move what is in the way, or choose another ", OUT, ".",
            )  # fmt: skip
        if stale and not self.overwrite:
            raise OptionError(
                f"{folder} already holds {', '.join(stale)}. Choose another ", OUT, ", or pass ",
                Option("overwrite"), ".",
            )  # fmt: skip
        return stale

    def _written_in(self, folder: Path) -> set[str]:
        """The manifest's names. Without one, a main file vouches for what its command writes."""
        listed = set(json_in(folder / MANIFEST))
        if "run.json" in self.names and "run.json" not in listed:
            record = json_in(folder / "run.json")
            if record.get("format") == KIND:
                absent = (names for key, names in RECORD_KEYS.items() if not record.get(key))
                return set(self.names).difference(*absent)
        main = self.names[0]
        is_unlisted = main not in (*listed, "run.json") and (folder / main).exists()
        return set(self.names) if is_unlisted else listed


def _choose_another(fault: str) -> OptionError:
    return OptionError(f"{fault} Choose another ", OUT, ".")


def _try_writing(folder: Path) -> None:
    """Write a file in the folder, or in the one that would hold it, and leave no trace."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    with TemporaryDirectory(prefix=".", dir=nearest) as trial:
        inner = Path(trial, *(part for part in folder.relative_to(nearest).parts if part != ".."))
        write_atomically(inner / "trial", "trial")


def replace_files(folder: Path, files: Mapping[str, str | bytes], stale: Iterable[str]) -> None:
    """Take out the `stale` files and put in the new ones, all or none. The caller holds the lock.

    The new files are written to a hidden draft, and listed in its journal. The old files then move into
    the draft, and the new ones move out, so the folder never holds some of each. Removing the journal
    commits the write: until then, `settle` moves everything back.
    """
    draft, stale = folder / DRAFT, list(stale)
    new, old = draft / "new", draft / "old"
    others = {name: sha for name, sha in json_in(folder / MANIFEST).items() if name not in stale}
    try:
        old.mkdir(parents=True)
        for name, contents in files.items():
            write_atomically(new / name, contents)
        hashes = {name: _sha256(new / name) for name in files}
        write_atomically(new / MANIFEST, json.dumps(others | hashes, indent=2))
        write_atomically(draft / JOURNAL, json.dumps(hashes | {MANIFEST: _sha256(new / MANIFEST)}))
        for name in (*stale, MANIFEST):
            if os.path.lexists(folder / name):
                (folder / name).replace(old / name)
        for name in (MANIFEST, *files):
            (new / name).replace(folder / name)
        (draft / JOURNAL).unlink()
    finally:
        settle(folder)


def settle(folder: Path) -> None:
    """Undo a write that was cut short, or tidy up after a whole one."""
    draft = folder / DRAFT
    new, old = draft / "new", draft / "old"
    if (draft / JOURNAL).exists():
        for name, sha in reversed(json_in(draft / JOURNAL).items()):
            if not (new / name).exists() and _sha256(folder / name) == sha:
                (folder / name).replace(new / name)
        for path in list(old.iterdir()):
            if not os.path.lexists(folder / path.name):
                path.replace(folder / path.name)
        (draft / JOURNAL).unlink()
    if old.exists():
        _discard(old, folder)
    shutil.rmtree(draft, ignore_errors=True)


def _discard(old: Path, folder: Path) -> None:
    """Delete the replaced files that are as we wrote them, and keep the others in a subfolder."""
    written = json_in(old / MANIFEST)
    for path in list(old.iterdir()):
        if _sha256(path) in {written.get(path.name), _sha256(folder / path.name)} - {None}:
            path.unlink()
    (old / MANIFEST).unlink(missing_ok=True)
    if names := sorted(os.listdir(old)):
        kept = next(path for n in count(1) if not os.path.lexists(path := folder / f"earlier-{n}"))
        old.replace(kept)
        edited = listing(names, len(names))
        warn(f"Earlier results that may have been edited are kept in {kept}: {edited}.")


def json_in(path: Path) -> Json:
    """A file's JSON object, which is empty if the file is absent or holds something else."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _sha256(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
