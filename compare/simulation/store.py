"""Finished replications on disk, so that a study survives a kill.

The file has a JSON object per line: first the study's options, then one per replication.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from genmatch.toolkit.data import Conventions
from genmatch.toolkit.search import writing
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.storage import Json, require_format, stamped, write_atomically

KIND, VERSION = "genmatch study", 2
OPENING = f'{{"format": "{KIND}"'.encode()


def read_study(path: Path) -> tuple[Json, list[Json]]:
    """The options and the replications. A last line that a kill cut short is left out."""
    try:
        *lines, unfinished = path.read_bytes().split(b"\n")
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    if not lines and OPENING.startswith(unfinished[: len(OPENING)]):
        raise DataError(
            f"{path} is cut short inside its header, so it holds no replications. Delete it to "
            "start again."
        )
    if not lines or KIND.encode() not in lines[0]:
        raise DataError(f"{path} is not a {KIND} file.")
    header = _entry(path, lines[0], 1, {"options"})
    require_format(header, KIND, VERSION, path)
    fields = {"design", "replication", "results"}
    options = header["options"] | {"conventions": vars(Conventions.saved_in(header["options"]))}
    if header["format_version"] == 1:
        options["estimate options"] = {"bias_adjust": True, **options.get("estimate options", {})}
    return options, [_entry(path, line, at, fields) for at, line in enumerate(lines[1:], start=2)]


def _entry(path: Path, line: bytes, number: int, fields: set[str]) -> Json:
    with suppress(ValueError):
        if isinstance(entry := json.loads(line), dict) and fields <= entry.keys():
            return entry
    what = "the file to start again" if number == 1 else "that line, and its replication is redone"
    raise DataError(f"{path} is damaged at line {number}. Delete {what}.")


def began_with(path: Path | None) -> tuple[Conventions, bool]:
    """A saved study's conventions, and whether its default adjustment was linear, as in format 1."""
    if path is None or not path.exists():
        return Conventions(), False
    conventions = Conventions.saved_in(read_study(path)[0])
    with path.open("rb") as stream:
        return conventions, json.loads(stream.readline())["format_version"] == 1


def resume(path: Path, options: Json, recurs: Callable[[Json], bool]) -> list[Json]:
    """The replications already finished, after starting the file or checking its options.

    A fitted score's last digits, and so the designs' hashes, can differ between releases and
    machines. A design is therefore also recognised if its first saved replication `recurs`.
    """
    options = json.loads(json.dumps(options))
    if not path.exists():
        with writing(path):
            write_atomically(path, json.dumps(stamped(KIND, VERSION, options=options)) + "\n")
        return []
    stored, records = read_study(path)
    changed = [name for name in options if options[name] != stored.get(name)]
    if changed == ["designs"] and list(dict(options["designs"])) == list(dict(stored["designs"])):
        first = {record["design"]: record for record in reversed(records)}
        doubtful = [design[0] for design in options["designs"] if design not in stored["designs"]]
        if all(name in first and recurs(first[name]) for name in doubtful):
            changed = []
    if changed:
        fault = f"{path} holds a study with other {changed[0]}, so it cannot be resumed."
        way_out = " Restore those options, or choose another ", Option("checkpoint"), "."
        raise OptionError(fault, *way_out)
    with writing(path):
        os.truncate(path, path.read_bytes().rindex(b"\n") + 1)
    return records


def append(path: Path, record: Json) -> bool:
    """Whether it could be saved. After a failure nothing may follow the partial line."""
    try:
        with path.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(record) + "\n")
    except OSError as error:
        warn(f"{path} cannot be written: {error.strerror}. The study goes on without saving.")
        return False
    return True
