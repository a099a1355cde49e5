"""What every stored file shares: a format version, plain JSON, and writing that is all or nothing."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genmatch_core.errors import DataError, MatchingError

Json = dict[str, Any]


def stamped(kind: str, format_version: int, **contents: object) -> Json:
    """Contents, under the name and version of their format."""
    stamp = {"format": kind, "format_version": format_version, "genmatch": version("genmatch")}
    return stamp | contents


def require_format(stored: object, kind: str, format_version: int, path: Path | str) -> None:
    """Refuse another kind of file, or one from a later release."""
    if not isinstance(stored, Mapping) or stored.get("format") != kind:
        raise DataError(f"{path} is not a {kind} file.")
    if stored.get("format_version") not in range(1, format_version + 1):
        raise DataError(
            f"{path} has format version {stored.get('format_version')}, and this release reads "
            f"up to version {format_version}. Upgrade genmatch."
        )


@contextmanager
def reporting_damage(source: Path | str) -> Iterator[None]:
    """Report any error that a stored file's unexpected shape causes as damage to the file."""
    try:
        yield
    except MatchingError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise DataError(f"{source} is damaged: {type(error).__name__} {error}.") from error


def write_atomically(path: Path, contents: str | bytes) -> None:
    """Replace a file in one step, so that a kill leaves the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as stream:
            stream.write(contents.encode() if isinstance(contents, str) else contents)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
