"""`genmatch compare`."""

from functools import partial

import typer

import compare
from compare.toolkit import comparison_page, estimates_table, render, sizes_table
from genmatch_cli import values
from genmatch_cli.commands.run import check_effect
from genmatch_cli.files.exports import as_csv, as_png
from genmatch_cli.files.folder import Files, Folder
from genmatch_cli.files.study import load
from genmatch_cli.invocation import given_in
from genmatch_cli.options import DataOptions, MatchingOptions, Names, OutputOptions, SearchOptions
from genmatch_cli.terminal import Printer, as_advised, records, wants_progress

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
    check_effect(study, options, {}, [])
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
    printer = Printer(output)
    summary = comparison.summary
    judged_on = list(comparison.table["measure"].unique())
    printer.table(
        "Each solution on each measure (worst covariate; median over seeds)", summary[judged_on]
    )
    printer.table("Size", sizes_table(comparison))
    if study.outcome is not None:
        printer.table("Effect", estimates_table(comparison))
    with printer.attempt("sum up the comparison"):
        report = comparison_page(comparison)
        printer.open_with(report.answer, report.concerns)

    def files() -> Files:
        found: Files = {
            "comparison.csv": as_csv(comparison.table, index=False),
            "summary.csv": as_csv(summary),
        }
        with printer.attempt("draw the comparison"):
            found["heatmap.png"] = as_png(comparison.plot_heatmap, 8, 5)
            if options.get("estimand") != "ATE":
                found["frontier.png"] = as_png(partial(comparison.plot_frontier, "smd"))
            if study.outcome is not None:
                found["estimates.png"] = as_png(comparison.plot_estimates, height=5)
        with printer.attempt("draw the report"):
            found["report.html"] = render(comparison_page(comparison), as_advised)
        return found

    folder.save(printer, files)
    printer.finish({"summary": records(summary), "table": records(comparison.table)})
