"""A study's options from a TOML file, as the words that would have been typed."""

import tomllib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from genmatch_core.errors import OptionError, suggestion

PATHS = ("file", "out", "distance", "weights-from", "checkpoint")


def words_in(path: Path, options: Sequence[Any], typed: Collection[Any]) -> Iterator[str]:
    """For each option that was not `typed`. Paths are relative to the file."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OptionError(f"{path} cannot be read as TOML: {error}.") from error
    known = {name.lstrip("-"): one for one in options for name in (*one.opts, *one.secondary_opts)}
    known["file"] = known.pop("path")
    del known["config"]
    for key, value in settings.items():
        if (option := known.get(flag := key.replace("_", "-"))) is None:
            raise OptionError(f"{path} has the unknown key {key!r}. {suggestion(flag, known)}")
        if option in typed:
            continue
        if not isinstance(value, bool):
            text = str(path.parent / _text(value)) if flag in PATHS else _text(value)
            yield text if flag == "file" else f"--{flag}={text}"
        elif flag == "bias-adjust":
            yield f"--{flag}" if value else f"--no-{flag}"
        elif option.secondary_opts or option.default is False:
            opposite = {*option.opts, *option.secondary_opts} - {f"--{flag}"}
            yield from [f"--{flag}"] if value else opposite
        else:
            raise OptionError(f"In {path}, {key!r} needs a value, and not true or false.")


def _text(value: object) -> str:
    """Lists have commas between their items, and tables are lists of name=value."""
    if isinstance(value, dict):
        ends = {name: one if isinstance(one, list) else [one] for name, one in value.items()}
        value = [f"{name}={':'.join(map(str, one))}" for name, one in ends.items()]
    if not isinstance(value, list):
        return str(value)
    return ",".join(f'"{one}"' if "," in str(one) and '"' not in one else str(one) for one in value)
