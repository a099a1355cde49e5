"""`genmatch compare`."""

import typer

import compare
from compare.toolkit import comparison_page
from genmatch_cli import values
from genmatch_cli.commands.results import question_of
from genmatch_cli.commands.run import check_question
from genmatch_cli.delivery import deliver
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import load
from genmatch_cli.invocation import given_in
from genmatch_cli.options import DataOptions, MatchingOptions, Names, OutputOptions, SearchOptions
from genmatch_cli.terminal import Printer, wants_progress

FILES = (
    "comparison.csv",
    "summary.csv",
    "heatmap.png",
    "frontier.png",
    "estimates.png",
    "report.html",
)


def main(
    context: typer.Context,
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    output: OutputOptions,
    measures: Names,
    refine: bool,
    seeds: int,
    n_jobs: int | None,
) -> None:
    options = values.keywords(given_in(context), constraints, search)
    study = load(source, options)
    idle = () if study.outcome else ("estimates.png",)
    folder = Folder(output, FILES, source.path, idle=idle)
    check_question(study.sample, question_of(study, {}), options)
    comparison = compare.measures(
        study.sample,
        values.split(measures) or None,
        outcome=study.outcome,
        seeds=seeds,
        n_jobs=n_jobs,
        progress=wants_progress(output),
        refine=refine,
        **options,
    )
    deliver(comparison_page(comparison), Printer(output), folder)
