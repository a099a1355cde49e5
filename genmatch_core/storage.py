"""What every stored file shares: a format version, plain JSON, and writing that is all or nothing."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genmatch_core.errors import DataError

Json = dict[str, Any]
DRAFT = ".genmatch-draft-"


def stamped(kind: str, format_version: int, **contents: object) -> Json:
    """Contents, under the name and version of their format."""
    return {
        "format": kind,
        "format_version": format_version,
        "genmatch": version("genmatch"),
        **contents,
    }


def require_format(stored: object, kind: str, format_version: int, path: Path | str) -> None:
    """Refuse another kind of file, or one from a later release."""
    if not isinstance(stored, Mapping) or stored.get("format") != kind:
        raise DataError(f"{path} is not a {kind} file.")
    if stored.get("format_version") not in range(1, format_version + 1):
        raise DataError(
            f"{path} has format version {stored.get('format_version')}, and this release reads "
            f"up to version {format_version}. Upgrade genmatch."
        )


def write_atomically(path: Path, contents: str | bytes) -> None:
    """Replace a file in one step, so that a kill leaves the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        _write_to_disk(draft, contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_together(folder: Path, files: Mapping[str, str | bytes], stale: Iterable[str]) -> None:
    """Write some files and remove others, so that a kill leaves all of the old or all of the new.

    Each name briefly becomes a link through one pointer, which is turned from the old files to the
    new in a single rename. Nothing else in the folder is moved. Where the file system has no links,
    the finished files are renamed one after another.
    """
    names = list(dict.fromkeys([*stale, *files]))
    draft = folder / f"{DRAFT}{uuid.uuid4().hex}"
    try:
        (draft / "new").mkdir(parents=True)
        for name, contents in files.items():
            _write_to_disk(draft / "new" / name, contents)
        has_links = _prepare_links(folder, draft, names)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    try:
        if has_links:
            for name in names:
                (draft / "links" / name).replace(folder / name)
            (draft / "next").replace(draft / "current")
    finally:
        chosen = draft / ("current" if has_links else "new")
        for name in names:
            if (chosen / name).exists():
                (chosen / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)
    in_use = {
        folder / path.readlink().parent.parent for path in folder.iterdir() if path.is_symlink()
    }
    for left_by_a_kill in set(folder.glob(f"{DRAFT}*")) - in_use:
        shutil.rmtree(left_by_a_kill, ignore_errors=True)


def _prepare_links(folder: Path, draft: Path, names: list[str]) -> bool:
    """Make every link in advance, so that only renames remain. False if links cannot be made."""
    (draft / "old").mkdir()
    (draft / "links").mkdir()
    try:
        (draft / "current").symlink_to("old")
        (draft / "next").symlink_to("new")
        for name in names:
            (draft / "links" / name).symlink_to(Path(draft.name, "current", name))
            if (folder / name).exists():
                (draft / "old" / name).hardlink_to((folder / name).resolve())
    except OSError:
        return False
    return os.name == "posix"  # Windows cannot rename over a link to a folder.


def _write_to_disk(path: Path, contents: str | bytes) -> None:
    with path.open("wb") as stream:
        stream.write(contents.encode() if isinstance(contents, str) else contents)
        stream.flush()
        os.fsync(stream.fileno())


def jsonable(value: object) -> Any:
    """Options and results as strict JSON's types. NaN becomes null, and infinity text."""
    if isinstance(value, pd.DataFrame):
        return jsonable(value.to_dict("index"))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(jsonable, value), key=str)
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        return [jsonable(item) for item in value]
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else float(value) if np.isfinite(value) else str(value)
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if is_dataclass(value):
        return {field.name: jsonable(getattr(value, field.name)) for field in fields(value)}
    return value if isinstance(value, str | int | None) else str(value)


def digest(*arrays: ArrayLike) -> str:
    """A short hash of numbers, on enough digits to tell them apart and few enough to be portable."""
    hashed = hashlib.sha256()
    for array in arrays:
        fractions, exponents = np.frexp(np.asarray(array, dtype=np.float64) + 0.0)
        hashed.update(np.ldexp(np.rint(fractions * 2**30), exponents).tobytes())
    return hashed.hexdigest()[:24]
