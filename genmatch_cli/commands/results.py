"""Printing and saving one matching, for `run` and `rebuild`."""

from dataclasses import asdict
from typing import Any

import pandas as pd

import genmatch
from compare import Score
from compare.analysis import Analysis, scores_table
from compare.reporting.page import render
from genmatch.presentation.tables import for_print, significant
from genmatch_cli.files.folder import MATCH_FILES, Folder, as_csv, match_files
from genmatch_cli.files.study import Study
from genmatch_cli.options import OutputOptions
from genmatch_cli.terminal import Printer, as_json, records, warn

RUN_FILES = (*MATCH_FILES, "sensitivity.csv", "run.json", "report.html")
SCORE_FACTS = (
    "measure",
    "value",
    "lower",
    "upper",
    "exact",
    "gap",
    "size",
    "size_definition",
    "notes",
)


def score_facts(score: Score) -> dict[str, Any]:
    return {fact: getattr(score, fact) for fact in SCORE_FACTS}


def present(
    study: Study,
    analysis: Analysis,
    stored: dict[str, Any],
    gammas: list[float],
    folder: Folder,
    output: OutputOptions,
) -> None:
    """Show the analysis, and write it with its record."""
    matched, effect, printer = analysis.matched, analysis.effect, Printer(output)
    bounds = genmatch.sensitivity(matched, study.outcome, gammas=gammas) if gammas else None
    for concern in analysis.concerns:
        warn(concern)
    _print(analysis, bounds, printer)
    search, options = analysis.search, study.options
    summary = {
        **stored,
        "input": {
            **asdict(options),
            "path": options.path and str(options.path.resolve()),
            "sha256": study.file_hash,
        },
        "estimate_options": analysis.estimate_options,
        "gammas": gammas,
        "estimand": matched.estimand,
        "basis": stored["options"].get("basis"),
        "metric_weights": matched.metric.weights if "basis" in stored["options"] else None,
        "stop_reason": search and search.stop_reason,
        "flow": analysis.flow,
        "balance": analysis.balance,
        "scores": list(map(score_facts, analysis.scores)),
        "effect": effect and {**asdict(effect), "ci": effect.ci, "p_value": effect.p_value},
        "decomposition": analysis.decomposition,
        "sensitivity": bounds and {**vars(bounds), "table": records(bounds.table)},
        "notices": matched.notices,
        "warnings": analysis.concerns,
    }
    if folder.path is not None:
        files = {**match_files(study, matched), "report.html": render(analysis)}
        files |= {"sensitivity.csv": as_csv(bounds.table)} if bounds else {}
        folder.write({**files, "run.json": as_json(summary)})
        printer.say(f"\nThe results are in {folder.path}. Start with report.html.")
    printer.finish(summary)


def _print(analysis: Analysis, bounds: genmatch.Sensitivity | None, printer: Printer) -> None:
    matched, search, effect = analysis.matched, analysis.search, analysis.effect
    if search is not None:
        printer.say(
            f"Genetic search on {search.fitness_name}: {search.n_evaluations:,} candidates in "
            f"{search.history['seconds'].iloc[-1]:.1f} s; it stopped {search.stopped}."
        )
    printer.table(f"Sample ({matched.estimand})", analysis.flow)
    if (composition := matched.composition())["left"].notna().any():
        printer.table("Who remained, against who left", composition)
    if matched.design.optimised is not None:
        weights = pd.DataFrame(matched.metric.weights).rename(columns={"metric_weight": "weight"})
        printer.table(f"Learned weights, in the {matched.metric.basis} basis", weights)
    printer.table("Balance", for_print(analysis.balance))
    printer.table("Beside plain baselines", analysis.beside_baselines)
    printer.table(
        "Against the frontier: the best balance at the same size", scores_table(analysis.scores)
    )
    for note in analysis.scores[0].notes:
        printer.say(note)
    if effect is not None:
        printer.heading("Effect")
        printer.say(effect)
        if effect.bias_adjusted:
            printer.say(f"without bias adjustment {significant(effect.unadjusted, 6)}")
        if analysis.decomposition is not None:
            printer.say(analysis.decomposition)
    if bounds is not None:
        printer.table(f"Rosenbaum's bounds ({bounds.test}, one-sided)", bounds.table)
        printer.say(
            f"The greatest p-value reaches {bounds.alpha} at gamma = {bounds.critical_gamma:.2f}."
        )
