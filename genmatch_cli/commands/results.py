"""Printing and saving one matching, for `run` and `rebuild`."""

import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import genmatch
from compare import Score
from compare.toolkit import Analysis, answer, prose, render, sections, words
from genmatch.toolkit import DISTANCES, EstimateOptions, first_options, for_print, overlap_for_print
from genmatch_cli.commands.imputed import IMPUTATION_FILES, describe_imputed, stacked_files
from genmatch_cli.commands.outcomes import (
    OUTCOME_FILES,
    TABLES,
    effect_facts,
    present_further,
    survival_files,
)
from genmatch_cli.files.exports import MATCH_FILES, as_csv, match_files
from genmatch_cli.files.folder import RECORD_KEYS, Files, Folder
from genmatch_cli.files.study import Study
from genmatch_cli.options import OutputOptions
from genmatch_cli.terminal import Printer, announce, as_advised, as_json, records
from genmatch_core.errors import warn
from genmatch_core.storage import Json

CUT_SHORT = (
    "The search was interrupted, so this is only the best matching that it had found. It was cut "
    "short before scoring; `genmatch rebuild` on its record does the rest."
)
ARM_FILES = ("effects.csv", "means.csv", "covariance.csv")
RUN_FILES = (
    "run.json",
    *MATCH_FILES,
    *OUTCOME_FILES,
    *IMPUTATION_FILES,
    *ARM_FILES[1:],
    "sensitivity.csv",
    "report.html",
)
SCORE_FACTS = (
    "measure",
    "value",
    "lower",
    "upper",
    "exact",
    "verified",
    "gap",
    "size",
    "size_definition",
    "notes",
    "advice",
)


def idle_files(study: Study, gammas: object = None, *, has_arms: bool = False) -> list[str]:
    """The files of a run that this one will not write."""
    is_written = {
        "effects": study.outcomes and (has_arms or study.outcome is None),
        "arms": has_arms and study.outcome,
        "subgroups": study.asked.by,
        "survival": study.asked.time,
        "pooled_balance": study.later,
        "sensitivity": gammas,
    }
    return [name for key, value in is_written.items() if not value for name in RECORD_KEYS[key]]


def score_facts(score: Score) -> Json:
    return {fact: getattr(score, fact) for fact in SCORE_FACTS}


def present(
    study: Study,
    analysis: Analysis,
    gammas: list[float],
    folder: Folder,
    output: OutputOptions,
    *,
    hurry: bool = False,
) -> None:
    """Show the analysis, and write it with its record, whichever of its steps fail.

    `hurry` leaves out the slow steps, for a user who has just pressed Ctrl-C.
    """
    printer = Printer(output)
    summary, make_files = analysed(study, analysis, gammas, folder, output, printer, hurry=hurry)
    folder.save(printer, make_files)
    printer.finish(summary)


def analysed(
    study: Study,
    analysis: Analysis,
    gammas: list[float],
    folder: Folder,
    output: OutputOptions,
    printer: Printer,
    *,
    hurry: bool,
) -> tuple[Json, Callable[[], Files]]:
    """Print each step, and return the record with a function that makes the files."""
    summary = _summary(study, analysis, gammas, folder)
    files: Files = {}
    with printer.attempt("describe the matching"):
        summary |= _describe(analysis, printer)
    summary |= describe_imputed(analysis.further, printer)
    if hurry:
        summary["warnings"] = (CUT_SHORT, *analysis.matched.concerns)
    else:
        announce("Scoring the matching", output)
        with printer.attempt("score the matching"):
            summary |= _score(analysis, printer)
        with printer.attempt("compare with the baselines"):
            summary["warnings"] = analysis.concerns
            printer.table("Beside simpler matchings", analysis.beside_baselines)
    estimated = False
    if not (hurry and analysis.estimate_options.get("method") == "subsampling"):
        n_failures = len(printer.failures)
        with printer.attempt("estimate the effect"):
            summary |= _estimate(analysis, printer)
        present_further(analysis.further, printer, summary, files)
        estimated = len(printer.failures) == n_failures
    bounds = None
    if gammas:
        with printer.attempt("bound the effect"):
            bounds = genmatch.sensitivity(analysis.matched, study.outcome, gammas=gammas)
            summary["sensitivity"] = {**vars(bounds), "table": records(bounds.table)}
            files["sensitivity.csv"] = as_csv(bounds.table)
            title = f"Rosenbaum's bounds ({bounds.test}, {bounds.alternative})"
            printer.table(title, sections.bounds_table(bounds))
            printer.say(prose.hidden_bias(bounds, analysis.effect if summary["effect"] else None))
    opening: dict[str, str] = {}
    concerns = (*(f"The run could not {step}." for step in printer.failures), *summary["warnings"])
    with printer.attempt("sum up the results"):
        _describe_search(analysis, printer)
        opening = answer.answer(analysis, scored=bool(summary["scores"]), estimated=estimated)
        concerns += answer.effect_concerns(analysis) if estimated else ()
        printer.open_with(opening, concerns)
    for concern in summary["warnings"]:
        warn(concern)
    if folder.path is not None:
        with printer.attempt("draw the report"):
            is_whole = not (hurry or printer.failures)
            files["report.html"] = render(
                sections.page(analysis, bounds)
                if is_whole
                else sections.short_page(analysis, opening, concerns),
                as_advised,
            )
    summary["failed"] = list(printer.failures)

    def make_files() -> Files:
        further = analysis.further
        rows = (
            stacked_files(study, further) if study.later else match_files(study, analysis.matched)
        )
        return rows | files | survival_files(further, summary) | {"run.json": as_json(summary)}

    return summary, make_files


def _summary(study: Study, analysis: Analysis, gammas: list[float], folder: Folder) -> Json:
    """The record, with a blank for what each later step finds."""
    stored = genmatch.record(analysis.matched)
    stored["search"] = analysis.search and genmatch.record(analysis.search)["search"]
    basis = first_options(stored).get("basis")
    return {
        **stored,
        "input": input_facts(study, folder),
        "estimate_options": EstimateOptions(**analysis.estimate_options).acting_on(
            analysis.matched
        ),
        "gammas": gammas,
        "estimand": analysis.matched.estimand,
        "basis": basis,
        "metric_weights": analysis.matched.metric.weights if basis else None,
        "stop_reason": analysis.search and analysis.search.stop_reason,
        **dict.fromkeys(
            ("flow", "balance", "table_one", "overlap", "effect", "decomposition", "sensitivity")
        ),
        **dict.fromkeys((*TABLES, "survival", "pooled_balance")),
        "scores": [],
        "notices": analysis.matched.notices,
        "warnings": (),
    }


def input_facts(study: Study, folder: Folder) -> Json:
    return {
        **asdict(study.options),
        **asdict(study.tables),
        **asdict(study.asked),
        "path": study.options.path and _seen_from(folder.path, study.options.path),
        "sha256": study.file_hash,
        "legacy": study.legacy,
        "inferred": study.inferred,
    }


def _seen_from(folder: Path | None, path: Path) -> str:
    if folder is None:
        return str(path)
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    # No relative path leads to another drive.
    is_reachable = path.anchor == folder.anchor
    return Path(os.path.relpath(path, folder)).as_posix() if is_reachable else path.name


def _describe(analysis: Analysis, printer: Printer) -> Json:
    matched = analysis.matched
    printer.table(f"Sample ({matched.estimand})", analysis.flow)
    for notice in matched.design.notices(matched):
        printer.say(notice)
    if (composition := matched.composition())["left"].notna().any():
        printer.table(
            "Who remained, against who left", sections.composition_table(composition, analysis)
        )
    printer.table("Balance", for_print(analysis.balance))
    if (overlap := analysis.overlap)["matters"].any():
        printer.table("Units with no counterpart", overlap_for_print(overlap[overlap["matters"]]))
    else:
        printer.say("\nOverlap: no level or range of note lacks counterparts in the other group.")
    return {
        "flow": analysis.flow,
        "balance": analysis.balance,
        "table_one": records(analysis.table_one),
        "overlap": records(overlap),
    }


def _describe_search(analysis: Analysis, printer: Printer) -> None:
    matched, search = analysis.matched, analysis.search
    if matched.design.optimised is not None:
        title = f"Weights in the {DISTANCES[matched.metric.basis]}"
        printer.table(title, sections.learned_weights(analysis).to_frame())
    if search is not None:
        printer.say(
            f"{prose.search_sentence(search)} It took {search.history['seconds'].iloc[-1]:.1f} s."
        )


def _score(analysis: Analysis, printer: Printer) -> Json:
    title = "Against the frontier: the best balance at the same size"
    printer.table(title, sections.frontier_table(analysis))
    printer.say(
        "The gap is how much better a sample of that size could be. "
        f"Size is the {analysis.scores[0].size_definition} for the first measure."
    )
    for note in analysis.verdict:
        printer.say(note)
    start = analysis.start_score
    return {
        "scores": list(map(score_facts, analysis.scores)),
        "unrefined_score": start and score_facts(start),
    }


def _estimate(analysis: Analysis, printer: Printer) -> Json:
    if (effect := analysis.effect) is None:
        return {}
    printer.heading("Effect")
    printer.say(
        f"The {effect.contrast} for {effect.outcome} is {words.effect_in_words(effect)}. "
        f"{sections.effect_details(effect, analysis.needed_no_model)} "
        f"{prose.error_sentence(effect)}"
    )
    if analysis.decomposition is not None:
        printer.say(analysis.decomposition)
    return {
        "effect": effect_facts(effect),
        "decomposition": analysis.decomposition,
    }
