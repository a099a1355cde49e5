"""What `run`, `rebuild` and `front` share: reading a study, and presenting its matching."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

import genmatch
from compare.toolkit import Analysis, Page, Question, Section, study_page
from genmatch import Arms, Match, Sample
from genmatch.toolkit.analysis import first_options
from genmatch_cli.files.exports import MATCH_FILES
from genmatch_cli.files.folder import RECORD_KEYS, Folder
from genmatch_cli.files.study import Study, load
from genmatch_cli.options import DataOptions
from genmatch_cli.terminal import Printer, announce
from genmatch_cli.values import numbers, split
from genmatch_core.storage import Json

OPTIONAL_FILES = (name for names in RECORD_KEYS.values() for name in names)
RUN_FILES = tuple(dict.fromkeys(("run.json", "report.html", *MATCH_FILES, *OPTIONAL_FILES)))


def load_groups(
    source: DataOptions, design: Json, has_arms: bool, **options: Any
) -> tuple[Study, Sequence[Sample | Arms]]:
    """The study, and what to match in each imputation. For arms, `treated` is the focal level."""
    if not has_arms:
        study = load(source, design, **options)
        return study, [one.sample for one in (study, *study.later)]
    made: list[Arms] = []

    def make(data: pd.DataFrame, treatment: str, *named: Any, treated: str, **rest: Any) -> Sample:
        # A file may label values that no row has.
        if isinstance(data[treatment].dtype, pd.CategoricalDtype):
            data[treatment] = data[treatment].cat.remove_unused_categories()
        made.append(Arms(data, treatment, *named, focal=treated, **rest))
        return made[-1]._whole

    return load(source, design, make=make, **options), made


def question_of(study: Study, options: Json, gammas: Sequence[float] = ()) -> Question:
    asked = study.asked
    # A panel and risk sets have read the times already.
    time, entry = (None, None) if study.sample.timing else (asked.time, asked.entry)
    leads = [int(lead) if lead.is_integer() else lead for lead in numbers(asked.leads, "leads")]
    return Question(
        outcomes={name: name for name in study.outcomes}, outcome=study.outcome, by=study.by,
        time=time, event=asked.event, horizon=asked.horizon, competing=asked.competing, entry=entry,
        leads=leads or None, gammas=gammas, options=options,
        negative_controls=split(asked.negative_controls) or None,
    )  # fmt: skip


def idle_files(study: Study, question: Question, has_arms: bool = False) -> list[str]:
    """The files of a run that this one will not write."""
    is_written = {
        "effects": study.outcomes and (has_arms or study.outcome is None) and not study.asked.unit,
        "event_study": study.outcomes and study.asked.unit,
        "arms": has_arms and study.outcome,
        "subgroups": study.by,
        "survival": question.event,
        "survival_subgroups": question.event and study.by,
        "pooled_balance": study.later,
        "sensitivity": question.gammas,
    }
    return [name for key, value in is_written.items() if not value for name in RECORD_KEYS[key]]


def run_page(study: Study, analysis: Analysis, folder: Folder, printer: Printer) -> Page:
    """The study's sections, whichever of them fail, after one with what rebuilds it."""
    announce("Checking the matching, and estimating", printer.output)
    page = study_page(analysis, printer.attempt)
    record = _design_facts(analysis) | {
        "input": _input_facts(study, folder),
        "estimate_options": analysis.question.settings.acting_on(analysis.matched),
        "gammas": list(analysis.question.gammas),
    }
    concerns = [f"The run could not {step}." for step in printer.failures]
    page.sections.insert(0, Section(concerns=concerns, record=record))
    return page


def _design_facts(analysis: Analysis) -> Json:
    """What rebuilds the matchings, of which the record itself is the first."""
    stored, *later = map(genmatch.record, analysis.matchings)
    if isinstance(matched := analysis.matched, Match):
        search, basis = analysis.searches.get(None), first_options(stored).get("basis")
        stored |= {
            "search": search and genmatch.record(search)["search"],
            "stop_reason": search and search.stop_reason,
            "basis": basis,
            "metric_weights": matched.metric.weights if basis else None,
        }
    return stored | ({"later_imputations": later} if later else {})


def _input_facts(study: Study, folder: Folder) -> Json:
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
