"""`genmatch rebuild`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import genmatch
from compare.toolkit import Analysis, beside_stored, estimates_in
from genmatch import Match
from genmatch.toolkit.analysis import (
    KIND,
    VERSION,
    EstimateOptions,
    first_options,
    in_imputation,
    recorded_search,
    release_advice,
)
from genmatch.toolkit.designs import unrefined
from genmatch_cli.arguments import Rebuild
from genmatch_cli.commands.results import RUN_FILES, idle_files, load_groups, question_of, run_page
from genmatch_cli.delivery import deliver
from genmatch_cli.files.exports import row_files
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.legacy import legacy_of
from genmatch_cli.files.study import Study
from genmatch_cli.options import DataOptions, OutcomeOptions, TableOptions
from genmatch_cli.terminal import Printer
from genmatch_core.errors import DataError, MatchingError, OptionError, listing, warn
from genmatch_core.storage import Json, reporting_damage, require_format

Options = TypeVar("Options", DataOptions, OutcomeOptions, TableOptions)


@contextmanager
def reading_record(path: Path) -> Iterator[Json]:
    """A record's contents. Whatever their shape breaks is reported as damage."""
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a {KIND} file: {error}") from error
    require_format(stored, KIND, VERSION, path)
    with reporting_damage(path):
        yield stored


def main(args: Rebuild) -> None:
    with reading_record(args.record) as stored:
        if absent := [key for key in ("input", "estimate_options", "gammas") if key not in stored]:
            raise DataError(
                f"{args.record} lacks {listing(absent)}, so `genmatch run` did not write it as it is."
            )
        source = _source(stored["input"], args.record, args.path)
        study, analysis = _rebuilt(stored, source)
        estimates = estimates_in(stored)
    idle = idle_files(study, analysis.question, analysis.has_arms)
    folder = Folder(args.output, RUN_FILES, source.path, args.record, idle=idle)
    if study.file_hash != stored["input"].get("sha256"):
        warn(
            f"{source.path} has changed since the run. The matching is the same, but ids, outcomes "
            "and so the effect may differ."
        )
    printer = Printer(args.output, is_brief=not args.verbose)
    page = run_page(study, analysis, folder, printer)
    page.sections.append(beside_stored(estimates, stored.get("genmatch"), page.record))
    printer.is_brief &= not page.sections[-1].blocks  # Stored results that differ are all shown.
    deliver(page, printer, folder, partial(row_files, study, analysis.matchings), "run.json")


def _rebuilt(stored: Json, source: DataOptions) -> tuple[Study, Analysis]:
    has_arms = stored["design"] == "arms"
    rules = first_options(stored["matches"][0] if has_arms else stored)
    try:
        study, datasets = load_groups(
            source, rules | {"estimand": "ATT"}, has_arms,
            legacy=legacy_of(stored), tables=_options(TableOptions, stored["input"]),
            asked=_options(OutcomeOptions, stored["input"]),
        )  # fmt: skip
    except MatchingError as error:
        raise type(error)(error, release_advice(stored)) from error
    each, matchings = [stored, *(stored.get("later_imputations") or [])], []
    if len(each) != len(datasets):
        raise DataError(
            f"The record has {len(each)} imputations, but the file has {len(datasets)}."
        )
    for position, (record, groups) in enumerate(zip(each, datasets, strict=True)):
        with in_imputation(position, len(each)):
            matchings.append(genmatch.rebuild(record, groups))
    first: Any = matchings[0]
    if isinstance(first, Match):
        first = unrefined(first) or first
        first = recorded_search(stored, first) or first
    # A damaged history would otherwise surface only when the new record is made.
    genmatch.record(first)
    # Format 1 did not record that it adjusted linearly.
    implied = {"bias_adjust": True} if stored["format_version"] == 1 else {}
    said = EstimateOptions(**implied | stored["estimate_options"])
    gammas = list(map(float, stored["gammas"]))
    question = question_of(study, dict(said.acting_on(matchings[0])), gammas)
    return study, Analysis(matchings, question, study.extra, first, stored.get("unrefined_score"))


def _options(kind: type[Options], stored: Json) -> Options:
    return kind(**{one.name: stored[one.name] for one in fields(kind) if one.name in stored})


def _source(stored: Json, record: Path, path: Path | None) -> DataOptions:
    source = _options(DataOptions, stored)
    if source.example is not None:
        if path is not None:
            raise OptionError(
                f"{record} is a run on the bundled {source.example} data, so it takes no file."
            )
        return source
    # A record that was only printed holds the path as it was typed.
    places = record.parent / stored["path"], Path(stored["path"])
    path = path or next(filter(Path.exists, places), None)
    if path is None:
        raise DataError(f"The data are no longer at {places[0]}. Give their file after the record.")
    return replace(source, path=path)
