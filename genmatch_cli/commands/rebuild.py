"""`genmatch rebuild`."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import genmatch
from compare.toolkit import Analysis
from genmatch.toolkit import (
    KIND,
    VERSION,
    EstimateOptions,
    first_options,
    recorded_search,
    unrefined,
)
from genmatch_cli.commands import arms
from genmatch_cli.commands.imputed import rebuild_later
from genmatch_cli.commands.outcomes import further_of
from genmatch_cli.commands.results import RUN_FILES, idle_files, present
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.legacy import legacy_of
from genmatch_cli.files.study import Study, load
from genmatch_cli.options import DataOptions, OutcomeOptions, OutputOptions, TableOptions
from genmatch_core.errors import DataError, MatchingError, OptionError, listing, warn
from genmatch_core.storage import Json, require_format


@contextmanager
def reading_record(path: Path) -> Iterator[Json]:
    """A record's contents. Whatever their shape breaks is reported as damage."""
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a {KIND} file: {error}") from error
    require_format(stored, KIND, VERSION, path)
    try:
        yield stored
    except MatchingError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise DataError(f"{path} is damaged: {type(error).__name__} {error}.") from error


def main(record: Path, path: Path | None, trust_formula: bool, output: OutputOptions) -> None:
    with reading_record(record) as stored:
        if absent := [key for key in ("input", "estimate_options", "gammas") if key not in stored]:
            raise DataError(
                f"{record} lacks {listing(absent)}, so `genmatch run` did not write it as it is."
            )
        source = _source(stored["input"], record, path)
        rebuilt = arms.rebuilt if stored["design"] == "arms" else _rebuilt
        study, show = rebuilt(stored, source, trust_formula)
    idle = idle_files(study, stored["gammas"], has_arms=stored["design"] == "arms")
    folder = Folder(output, RUN_FILES, source.path, record, idle=idle)
    if study.file_hash != stored["input"].get("sha256"):
        warn(
            f"{source.path} has changed since the run. The matching is the same, but ids, outcomes "
            "and so the effect may differ."
        )
    show(folder, output)


def _rebuilt(
    stored: Json, source: DataOptions, trust_formula: bool
) -> tuple[Study, Callable[[Folder, OutputOptions], None]]:
    """The study, and what presents its matching."""
    tables = TableOptions(stored["input"].get("labels"), stored["input"].get("extra"))
    asked = OutcomeOptions(*(stored["input"].get(one.name) for one in fields(OutcomeOptions)))
    study = load(
        source,
        first_options(stored),
        may_evaluate=trust_formula,
        legacy=legacy_of(stored),
        tables=tables,
        asked=asked,
    )
    matched = genmatch.rebuild(stored, study.sample)
    start = unrefined(matched)
    result = recorded_search(stored, start or matched) or start or matched
    # A damaged history would otherwise surface only when the new record is made.
    genmatch.record(result)
    # Format 1 left the linear adjustment unsaid, and accepted options that could not act.
    said = {"bias_adjust": True, **stored["estimate_options"]}
    options = EstimateOptions(**said).acting_on(matched)
    further = further_of(study, [matched, *rebuild_later(stored, study)], dict(options))
    gammas = list(map(float, stored["gammas"]))
    refined = matched if start else None
    analysis = Analysis(result, study.outcome, options, refined, study.extra, further)
    if stored["format_version"] == 1:
        analysis = _as_in_format_1(analysis, stored)
    return study, partial(present, study, analysis, gammas)


def _as_in_format_1(analysis: Analysis, stored: Json) -> Analysis:
    """Format 1 used a published formula however few the events, and so does naming one."""
    effect, matched = analysis.effect, analysis.matched
    if effect is not None and effect.method.startswith("influence"):
        options = analysis.estimate_options.copy()
        options["method"] = options.get("method") or matched.design.inference(matched.pairing)
        with warnings.catch_warnings(action="ignore"):
            analysis = replace(analysis, estimate_options=options)
            effect = analysis.effect
    if effect is not None and effect.method.startswith("influence"):
        warn(
            f"The record's effect, {stored['effect']['estimate']:.4g} with a standard error of "
            f"{stored['effect']['se']:.4g}, has an impossible risk or no interval. It is replaced."
        )
    if stored["gammas"]:
        warn(
            "The record's bounds on hidden bias took their direction from the data, which "
            "understates their p-values. They are replaced by two-sided ones."
        )
    return analysis


def _source(stored: Json, record: Path, path: Path | None) -> DataOptions:
    known = {field.name for field in fields(DataOptions)}
    source = DataOptions(**{name: value for name, value in stored.items() if name in known})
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
