"""`genmatch front`."""

from dataclasses import replace
from functools import partial
from math import ceil

import pandas as pd

import compare
import genmatch
from compare.toolkit import Analysis, Page, Table, Text, words
from genmatch_cli import values
from genmatch_cli.arguments import Front
from genmatch_cli.commands.results import RUN_FILES, idle_files, question_of, run_page
from genmatch_cli.commands.run import check_question
from genmatch_cli.delivery import deliver
from genmatch_cli.files.exports import row_files
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import load
from genmatch_cli.terminal import Printer, announce, as_json, wants_progress
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import require_count, require_non_negative

FILES = ("front.csv", "front.png", *RUN_FILES)
FACTS = ("fitness_name", "size_definition", "n_evaluations", "stop_reason", "seed")
MOST_PRINTED = 20


def main(args: Front) -> None:
    at, seed, output = args.at, args.seed, args.output
    require_count("seed", seed, least=0)
    options = values.keywords(args.given, args.constraints, args.search, args.front_search)
    options["seed"] = seed
    for name in sorted(options.keys() & {"n_matches", "min_matches"}):
        fault = " is not fixed: the number of matches evolves along a front."
        raise OptionError(Option(name), fault, " Limit it with ", Option("max_matches"), ".")
    effect_options = values.effect_keywords(args.given, args.inference, seed)
    if at is not None:
        require_non_negative("at", at)
    elif effect_options or args.source.outcome is not None:
        name = next(iter(effect_options), "outcome")
        raise OptionError(Option(name), " needs one matching. Choose it with ", Option("at"), ".")
    study = load(args.source, options)
    question = question_of(study, effect_options)
    idle = RUN_FILES if at is None else idle_files(study, question)
    folder = Folder(output, FILES, args.source.path, idle=idle)
    question.require_needs(study.sample)
    check_question(study.sample, question, options)
    front = genmatch.search_front(study.sample, progress=wants_progress(output), **options)

    printer, hurry = Printer(output), front.stop_reason == "interrupted"
    section = words.summary_section(front, study.sample, FACTS)
    table, section.files["front.png"] = front.table, front.plot
    if hurry:
        warn("The search was interrupted, so this is the front so far, and it is not scored.")
    else:
        announce("Scoring the front", output)
        with printer.attempt("score the front"):
            score = compare.score(front)
            table, section.files["front.png"] = table.join(score.table), score.plot
            section.record |= {"measure": score.measure, "notes": score.notes}
            said = f"Each value of {score.measure} is beside the frontier's bounds."
            section.add(*map(Text, (said, *score.notes)))
    section.add(_shown(table))
    section.keep("front", table)
    page, rows = Page("", [section]), []
    if at is not None:
        with printer.attempt(f"give the matching of size {at:g}"):
            analysis = Analysis([front.match_at(at)], question, is_hurried=hurry)
            chosen, rows = run_page(study, analysis, folder, printer), analysis.matchings
            section.record["at"] = chosen.record | {"failed": list(printer.failures)}
            section.files["run.json"] = as_json(section.record["at"])
            unrecorded = (replace(one, record={}) for one in chosen.sections)
            page = Page(chosen.title, [section, *unrecorded])
    deliver(page, printer, folder, partial(row_files, study, rows))


def _shown(table: pd.DataFrame) -> Table:
    step = ceil(len(table) / MOST_PRINTED)
    shown = table.iloc[sorted({*range(0, len(table), step), len(table) - 1})]
    shown = shown.drop(columns=["n_dropped", "size", "gap"], errors="ignore")
    title = "Front" if step == 1 else f"Front ({len(shown)} of {len(table)} matchings)"
    # Rounded down, so that each size shown gives its own row's matching.
    return Table(shown.rename(lambda size: f"{size * 100 // 1 / 100:.2f}"), title)
