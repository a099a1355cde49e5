"""`genmatch rebuild`."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import genmatch
from compare.analysis import Analysis
from genmatch.inference.options import EstimateOptions
from genmatch.records import KIND, VERSION, recorded_search
from genmatch_cli.commands.results import RUN_FILES, present
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, OutputOptions
from genmatch_cli.terminal import warn
from genmatch_core.errors import DataError, OptionError, listing
from genmatch_core.storage import require_format


def read_record(path: Path) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise DataError(f"{path} is not a {KIND} file: {error}") from error
    require_format(stored, KIND, VERSION, path)
    if absent := [
        key for key in ("input", "options", "estimate_options", "gammas") if key not in stored
    ]:
        raise DataError(
            f"{path} lacks {listing(absent)}, so `genmatch run` did not write it as it is."
        )
    return stored


def main(record: Path, path: Path | None, trust_formula: bool, output: OutputOptions) -> None:
    stored = read_record(record)
    known = {field.name for field in fields(DataOptions)}
    source = DataOptions(
        **{name: value for name, value in stored["input"].items() if name in known}
    )
    if source.example is None:
        source = replace(source, path=path or Path(str(source.path)))
    elif path is not None:
        raise OptionError(
            f"{record} is a run on the bundled {source.example} data, so it takes no file."
        )
    folder = Folder(output, RUN_FILES, source.path, record)
    study = load(source, stored["options"], may_evaluate=trust_formula)
    matched = genmatch.rebuild(stored, study.sample)
    if study.file_hash != stored["input"].get("sha256"):
        warn(
            f"{source.path} has changed since the run. The matching is the same, but ids, outcomes "
            "and so the effect may differ."
        )
    result = recorded_search(stored, matched) or matched
    # Format 1 accepted options that could not act.
    idle = EstimateOptions(**stored["estimate_options"]).idle(matched)
    options: Any = {
        key: value for key, value in stored["estimate_options"].items() if key not in idle
    }
    analysis = Analysis(result, study.outcome, options)
    present(study, analysis, genmatch.record(result), stored["gammas"], folder, output)
