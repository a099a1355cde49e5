"""Finished replications on disk, so that a study survives a kill.

The file has a JSON object per line: first the study's options, then one per replication.
"""

import json
import os
from pathlib import Path
from typing import Any

from genmatch_core.errors import DataError, OptionError
from genmatch_core.storage import require_format, stamped, write_atomically

KIND, VERSION = "genmatch study", 1


def read_study(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The options and the replications. A last line that a kill cut short is left out."""
    try:
        header, *records = map(json.loads, path.read_bytes().split(b"\n")[:-1])
    except (OSError, ValueError) as error:
        raise DataError(f"{path} is not a readable {KIND} file: {error}") from error
    require_format(header, KIND, VERSION, path)
    return header["options"], records


def resume(path: Path, options: dict[str, Any]) -> list[dict[str, Any]]:
    """The replications already finished, after starting the file or checking its options."""
    options = json.loads(json.dumps(options))
    if not path.exists():
        write_atomically(path, json.dumps(stamped(KIND, VERSION, options=options)) + "\n")
        return []
    stored, records = read_study(path)
    if changed := [name for name in options if options[name] != stored.get(name)]:
        raise OptionError(
            f"{path} holds a study with other {changed[0]}, so it cannot be resumed. "
            "Restore those options, or choose another file."
        )
    os.truncate(path, path.read_bytes().rindex(b"\n") + 1)
    return records


def append(path: Path, record: dict[str, Any]) -> None:
    with path.open("a", encoding="utf-8") as stream:
        stream.write(json.dumps(record) + "\n")
