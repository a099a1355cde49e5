"""Replacing a folder's results, all or none. The caller holds the folder's lock.

The new files are written to a hidden draft, and listed in its journal. The old files then move into
the draft, and the new ones move out, so the folder never holds some of each. Removing the journal
commits the write: until then, `settle` moves everything back.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from genmatch_core.errors import listing, warn
from genmatch_core.storage import Json, write_atomically

DRAFT, JOURNAL = ".genmatch-draft", "journal"
# The SHA-256 of each file that we wrote in the folder, by name.
MANIFEST = ".genmatch-files"


def replace_files(folder: Path, files: Mapping[str, str | bytes], stale: Iterable[str]) -> None:
    """Take out the `stale` files, and put in the new ones, whose names must then be free."""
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
        warn(
            f"Earlier results that may have been edited are kept in {kept}: "
            f"{listing(names, len(names))}."
        )


def json_in(path: Path) -> Json:
    """A file's JSON object, which is empty if the file is absent or holds something else."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _sha256(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
